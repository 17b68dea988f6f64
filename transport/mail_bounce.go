package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"
)

// bounceReadLimit is how much of a bounce is read: the returned email's header
// comes early, and its body may be large.
const bounceReadLimit = 64 << 10

// isBounce reports whether a mail server wrote the email, about another one.
func isBounce(header mail.Header) bool {
	kind, _, _ := header.ContentType()
	return kind == "multipart/report" || strings.Contains(strings.ToLower(header.Get("From")), "mailer-daemon")
}

// reportBounces tells of each of our emails that came back, once. The server
// does the searching, so that bounces of a person's emails are not read.
func (m *imapSession) reportBounces() error {
	if m.notify == nil {
		return nil
	}
	criteria := anyHeader("Content-Type", "multipart/report", "From", "mailer-daemon")
	criteria.Text, criteria.NotFlag = []string{nameHeader}, []imap.Flag{m.selected.handledFlag, imap.FlagDeleted}
	uids, err := m.search(criteria)
	if err != nil {
		return err
	}
	for _, uid := range uids {
		text, err := m.fetch(uid, &imap.SectionPartial{Size: bounceReadLimit})
		if ignoreRefusal(err) != nil {
			return err
		}
		if notice, ok := describeBounce(text); ok {
			m.notify(notice)
			if err := m.flag(imap.UIDSetNum(uid), m.selected.handledFlag); ignoreRefusal(err) != nil {
				return err
			}
		}
	}
	return nil
}

// describeBounce reads lines rather than MIME parts: older servers return a
// email as plain text, and the text here may be cut short.
func describeBounce(text []byte) (string, bool) {
	if !isBounce(parseHeader(text)) {
		return "", false
	}
	unfolded := strings.NewReplacer("\r\n ", " ", "\r\n\t", " ").Replace(string(text))
	fields := map[string]string{}
	for line := range strings.Lines(unfolded) {
		if key, value, ok := strings.Cut(line, ":"); ok {
			fields[strings.ToLower(key)] = strings.TrimSpace(value)
		}
	}
	name, ours := fields[strings.ToLower(nameHeader)]
	if !ours || fields["disposition"] != "" { // the latter is a read receipt
		return "", false
	}
	fate := "bounced"
	switch strings.ToLower(fields["action"]) {
	case "delayed":
		fate = "is delayed"
	case "delivered", "relayed", "expanded":
		return "", false
	}
	return printable(fmt.Sprintf("the email %s to %s %s (%s); check that address and its mailbox",
		shorten(unescape(name)), shorten(fields[strings.ToLower(toHeader)]), fate,
		shorten(cmp.Or(fields["diagnostic-code"], fields["status"], "see the bounce in the mailbox")))), true
}

// parseHeader returns as much of an email's header as is well formed.
func parseHeader(text []byte) mail.Header {
	header, _ := textproto.ReadHeader(bufio.NewReader(bytes.NewReader(text)))
	return mail.Header{Header: message.Header{Header: header}}
}
