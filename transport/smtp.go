package transport

import (
	"errors"
	"fmt"
	"net/mail"
	"net/textproto"
	"slices"
	"strings"
	"unicode"

	"github.com/emersion/go-smtp"
)

// smtpSession is the sending half of a mail link.
type smtpSession struct {
	client  *smtp.Client
	replies *smtpReplies
	monitor *ioMonitor
	from    *mail.Address
}

// isSendingLimit recognizes a limit on the emails of an hour or a day. Providers
// give it as a final refusal, each with a code of its own, and yet it passes.
func isSendingLimit(refusal *smtp.SMTPError) bool {
	const congestion = 5 // Gmail's 5.4.5
	return refusal.EnhancedCode == smtp.EnhancedCode{5, 4, congestion} || !namesSize(refusal) && mentions(wordsOf(refusal),
		"daily", "hourly", "per day", "per hour", "per minute", "24 hour", "sending limit", "send limit", "relay limit", "rate limit", "ratelimit",
		"rate exceeded", "sending rate", "submission rate", "throttl", "too many messages", "too many mails", "too many emails", "too much mail",
		"sending quota", "submissionquota", "unusual sending activity", "message limit", "mail limit", "for today")
}

func namesSize(refusal *smtp.SMTPError) bool {
	status := [2]int(refusal.EnhancedCode[1:])
	return status == [2]int{2, 3} || status == [2]int{3, 4} || mentions(wordsOf(refusal), "size", "too large", "too big")
}

// wordsOf leaves out the addresses that a refusal repeats.
func wordsOf(refusal *smtp.SMTPError) string {
	isAddress := func(word string) bool { return strings.Contains(word, "@") }
	return strings.Join(slices.DeleteFunc(strings.Fields(refusal.Message), isAddress), " ")
}

func (s *smtpSession) translateError(err error) error {
	if _, garbled := errors.AsType[textproto.ProtocolError](err); garbled {
		return errProtocol(err)
	}
	refusal, ok := errors.AsType[*smtp.SMTPError](err)
	if !ok {
		return err
	}
	// The subject and detail of an enhanced status code, from RFC 3463.
	switch status := [2]int(refusal.EnhancedCode[1:]); {
	case refusal.Code == 421, isTimeout(refusal):
		return errLost(err)
	case isSendingLimit(refusal):
		return newError(Full, "the account has sent as many emails as it may for now",
			"try again later; if this recurs, run less often or raise -l").withDetail(err)
	case status == [2]int{2, 2}, status == [2]int{3, 1}, refusal.Code == 452,
		mentions(wordsOf(refusal), "quota", "mailbox full", "mailbox is full") && !namesSize(refusal):
		return errFull(err)
	case refusal.Temporary():
		return errBusy(err)
	case refusal.Code == 530:
		return errLogin(err)
	case status[0] == 7:
		return newError(Refused, "the server will not carry the email", "check the link's user and from, and the site's address").withDetail(err)
	case status == [2]int{2, 3}, status == [2]int{3, 4}, refusal.Code == 552:
		return errTooLarge(err)
	case status[0] == 1, refusal.Code == 550, refusal.Code == 551, refusal.Code == 553:
		return newError(WrongAddress, "the server refused a mail address", "check the site's address and the link's from").withDetail(err)
	}
	return err
}

func (s *smtpSession) logout() { _ = s.client.Quit() }

func (s *smtpSession) fit(limit int) (int, error) {
	if most, _ := s.client.MaxMessageSize(); most > 0 {
		// Relays add headers and footers, and may have the same limit.
		limit = min(limit, most-min(most/8, 32<<10))
	}
	return emailCapacity(limit), nil
}

func (s *smtpSession) put(address, name string, data []byte) error {
	if err := checkRecipient(address); err != nil {
		return err
	}
	text, err := composeEmail(s.from, address, name, data)
	if err != nil {
		return err
	}
	if most, _ := s.client.MaxMessageSize(); most > 0 && len(text) > most {
		return errTooLarge(fmt.Errorf("%d bytes as an email, where %d are allowed", len(text), most))
	}
	body, err := s.beginData(address, len(text))
	if err != nil {
		if s.client.Reset() != nil {
			s.monitor.abort()
		}
		return err
	}
	if _, err := body.Write(text); err != nil {
		// Any further command would end the email, and deliver a part of it.
		s.monitor.abort()
		return err
	}
	return declinedAtTheEnd(body.Close())
}

// declinedAtTheEnd tells a server that took a whole email and then closed, from one that tired of waiting for it.
// To send again at once, or in smaller emails, would only add to the load that the former complains of.
func declinedAtTheEnd(err error) error {
	refusal, ok := errors.AsType[*smtp.SMTPError](err)
	if !ok || refusal.Code != 421 || isTimeout(refusal) {
		return err
	}
	return errBusy(err).withScope(scopeServer).asAnswered()
}

func isTimeout(refusal *smtp.SMTPError) bool {
	return refusal.Temporary() && !isSendingLimit(refusal) && (refusal.EnhancedCode == smtp.EnhancedCode{4, 4, 2} ||
		mentions(wordsOf(refusal), "timeout", "timed out", "too slow", "lost connection"))
}

func (s *smtpSession) beginData(to string, size int) (*smtp.DataCommand, error) {
	err := s.client.Mail(s.from.Address, &smtp.MailOptions{
		Size:   int64(size),
		UTF8:   strings.ContainsFunc(s.from.Address+to, func(r rune) bool { return r > unicode.MaxASCII }),
		Return: smtp.DSNReturnHeaders, // keeps a bounce small
	})
	if err != nil {
		return nil, err
	}
	if err := s.client.Rcpt(to, nil); err != nil {
		return nil, err
	}
	return s.client.Data()
}
