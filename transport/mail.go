package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/mail"
	"strings"
)

func openMail(at endpoint, s Settings, p *policy) (Link, error) {
	out, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	from, err := mail.ParseAddress(cmp.Or(s.From, at.user))
	if err != nil || checkText("address", from.Address) != nil {
		return nil, failure(WrongAddress, "the sender is missing, or is no mail address", "set the link's from, as in shop@example.org")
	}
	in, err := mailboxLogin(out, s)
	if err != nil {
		return nil, err
	}
	p.secrets = append(p.secrets, in.password)
	if out.user == "" {
		out.password = "" // It is the mailbox's alone, since the relay gets no login.
	}
	connect := func(w *wire) (*mailbox, error) { return openMailbox(w, in, s.Notify) }
	return &link[*smtpServer, *mailbox]{
		out: &lane[*smtpServer]{policy: p, url: s.URL, connect: func(w *wire) (*smtpServer, error) { return dialSMTP(w, out, from) }},
		in:  &lane[*mailbox]{policy: p, url: s.Receive, connect: connect},
		fit: (*smtpServer).fit,
		watch: func(ctx context.Context, w *wire, _ string, arrived func()) error {
			box, err := guard(ctx, w, func() (*mailbox, error) { return connect(w) })
			if err != nil {
				return err
			}
			return box.explain(box.watch(ctx, w, arrived))
		},
	}, nil
}

// mailboxLogin takes from the sending side what the receive URL leaves out.
func mailboxLogin(out account, s Settings) (account, error) {
	at, err := parseEndpoint(s.Receive)
	if !strings.HasPrefix(strings.ToLower(s.Receive), "imap") {
		err = failure(WrongAddress, "a mail link needs its own mailbox", "set the link's receive to imaps://USER@HOST/INBOX")
	}
	if err != nil {
		refused := classify(err)
		refused.Cause = "receive: " + refused.Cause
		return account{}, refused
	}
	at.user = cmp.Or(at.user, out.user)
	at.password = cmp.Or(at.password, out.password)
	in := account{at, out.tls.Clone(), out.allowCleartext}
	in.tls.ServerName = at.host
	return in, nil
}

// implicitTLS reports whether TLS starts with the connection, not by STARTTLS.
func (a account) implicitTLS() bool { return strings.HasSuffix(a.scheme, "s") }

func (a account) dial(w *wire) (net.Conn, error) {
	conn, err := w.dial("tcp", a.hostPort())
	if err != nil {
		return nil, err
	}
	if !a.implicitTLS() {
		return conn, nil
	}
	secure := tls.Client(conn, a.tls)
	return secure, secure.Handshake()
}

// checkRecipient admits only a bare mail address, which is safe in commands and headers.
func checkRecipient(address string) error {
	if parsed, err := mail.ParseAddress(address); err != nil || parsed.Address != address {
		return failure(WrongAddress, fmt.Sprintf("%q is not a mail address", address), "give the site an address such as shop@example.org")
	}
	return nil
}
