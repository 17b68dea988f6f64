package transport

import (
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/textproto"
	"strings"
	"unicode"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"
)

// smtpSession is the sending half of a mail link.
type smtpSession struct {
	client  *smtp.Client
	monitor *ioMonitor
	from    *mail.Address
}

func dialSMTP(mon *ioMonitor, acct account, from *mail.Address) (*smtpSession, error) {
	s := &smtpSession{monitor: mon, from: from}
	err := s.greet(acct)
	if err == nil && acct.user != "" {
		err = s.logIn(acct)
	}
	return s, s.translateError(err)
}

func (s *smtpSession) greet(acct account) error {
	conn, err := acct.dialMail(s.monitor)
	if err != nil {
		return err
	}
	if acct.implicitTLS() {
		s.client = smtp.NewClient(conn)
		return s.client.Hello(addressLiteral(conn))
	}
	var refusal error
	if s.client, refusal = smtp.NewClientStartTLS(conn, acct.tls); refusal == nil {
		return s.client.Hello(addressLiteral(conn))
	}
	if classify(s.translateError(refusal)).Kind != Other {
		return refusal
	}
	// The client has hung up, and has no type for "not offered": ask again.
	if conn, err = acct.dialMail(s.monitor); err != nil {
		return err
	}
	s.client = smtp.NewClient(conn)
	if err := s.client.Hello(addressLiteral(conn)); err != nil {
		return err
	}
	if offered, _ := s.client.Extension("STARTTLS"); offered {
		return refusal
	}
	return acct.checkCleartext(refusal)
}

// addressLiteral names a client that has no host name of its own, as RFC 5321 asks.
func addressLiteral(conn net.Conn) string {
	host, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	if host, _, _ = strings.Cut(host, "%"); strings.Contains(host, ":") {
		host = "IPv6:" + host
	}
	return "[" + host + "]"
}

func (s *smtpSession) logIn(acct account) error {
	var err error
	switch {
	case s.client.SupportsAuth(sasl.Plain):
		err = s.client.Auth(sasl.NewPlainClient("", acct.user, acct.password))
	case s.client.SupportsAuth(sasl.Login):
		err = s.client.Auth(sasl.NewLoginClient(acct.user, acct.password))
	default:
		return newServerError(Refused, "the server takes no password", "use its submission port, or leave the user out of the URL")
	}
	if refusal, ok := errors.AsType[*smtp.SMTPError](err); ok && !refusal.Temporary() {
		return errLogin(err)
	}
	return err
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
	case refusal.Code == 421:
		return errLost(err)
	case status == [2]int{2, 2}, status == [2]int{3, 1}, refusal.Code == 452:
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
	return body.Close()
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
