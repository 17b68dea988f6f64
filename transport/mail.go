package transport

import (
	"cmp"
	"fmt"
	"net/mail"
	"strings"
	"sync"
)

func openMail(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	acct, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	out := mailAccount{account: acct}
	from, err := mail.ParseAddress(cmp.Or(s.From, at.user))
	if err != nil || checkName("address", from.Address) != nil {
		return nil, newError(WrongAddress, "the sender is missing, or is no mail address", "set the link's from, as in shop@example.org")
	}
	if s.OAuth != nil {
		if out.tokens, err = newTokenSource(s); err != nil {
			return nil, err
		}
		out.user = cmp.Or(out.user, from.Address)
	}
	in, err := imapAccount(out, s)
	if err != nil {
		return nil, err
	}
	opts.secrets = append(opts.secrets, in.password)
	if out.user == "" {
		out.password = "" // It is the mailbox's alone, since the relay gets no login.
	}
	connectOut := func(mon *ioMonitor) (*smtpSession, error) { return dialSMTP(mon, out, from) }
	skipped := new(sync.Map)
	connectIn := func(mon *ioMonitor) (*imapSession, error) { return dialIMAP(mon, in, s.Notify, skipped) }
	return &sessionLink[*smtpSession, *imapSession]{
		out:   &reconnector[*smtpSession]{sessionOptions: opts, url: s.URL, connect: connectOut},
		in:    &reconnector[*imapSession]{sessionOptions: opts, url: s.Receive, connect: connectIn},
		fit:   (*smtpSession).fit,
		watch: watchIMAP,
	}, nil
}

// imapAccount takes from the sending side what the receive URL leaves out.
func imapAccount(out mailAccount, s Settings) (mailAccount, error) {
	at, err := parseEndpoint(s.Receive)
	if !strings.HasPrefix(strings.ToLower(s.Receive), "imap") {
		err = newError(WrongAddress, "a mail link needs its own mailbox", "set the link's receive to imaps://USER@HOST/INBOX")
	}
	if err != nil {
		refused := classify(err)
		refused.Cause = "receive: " + refused.Cause
		return mailAccount{}, refused
	}
	at.user = cmp.Or(at.user, out.user)
	at.password = cmp.Or(at.password, out.password)
	in, err := newAccount(at, s)
	return mailAccount{in, out.tokens}, err
}

// checkRecipient admits only a bare mail address, which is safe in commands and headers.
func checkRecipient(address string) error {
	if parsed, err := mail.ParseAddress(address); err != nil || parsed.Address != address {
		return newError(WrongAddress, fmt.Sprintf("%q is not a mail address", address), "give the site an address such as shop@example.org")
	}
	return nil
}
