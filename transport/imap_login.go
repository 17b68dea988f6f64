package transport

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
)

func dialIMAP(mon *ioMonitor, acct mailAccount, notify func(string), skipped *sync.Map) (*imapSession, error) {
	m := &imapSession{inbox: cmp.Or(strings.Trim(acct.path, "/"), "INBOX"), notify: notify, skipped: skipped, arrivals: make(chan struct{}, 1)}
	err := m.greet(mon, acct.account)
	if err == nil {
		err = m.logIn(mon, acct)
	}
	if err == nil {
		err = m.selectInbox()
	}
	return m, m.translateError(err)
}

func (m *imapSession) greet(mon *ioMonitor, acct account) error {
	updates := &imapclient.UnilateralDataHandler{Mailbox: m.onMailboxUpdate}
	options := &imapclient.Options{TLSConfig: acct.tls, UnilateralDataHandler: updates}
	conn, err := acct.dial(mon)
	if err != nil {
		return err
	}
	if !acct.implicitTLS() {
		m.client, err = imapclient.NewStartTLS(conn, options)
		if !isRefusal(err) {
			return detectWrongProtocol(mon, err)
		}
		if err := acct.checkCleartext(err); err != nil {
			return err
		}
		if conn, err = acct.dial(mon); err != nil {
			return err
		}
	}
	m.client = imapclient.New(conn, options)
	return detectWrongProtocol(mon, m.client.WaitGreeting())
}

// detectWrongProtocol blames the URL for a greeting that arrived but made no sense.
func detectWrongProtocol(mon *ioMonitor, err error) error {
	_, spokeIMAP := errors.AsType[*imap.Error](err)
	if err != nil && !spokeIMAP && !mon.connectionLost.Load() && classify(err).Kind == Other {
		return errProtocol(err)
	}
	return err
}

func (m *imapSession) logIn(mon *ioMonitor, acct mailAccount) error {
	if m.client.State() == imap.ConnStateAuthenticated {
		return nil
	}
	outcome := func(err error) error {
		if isPermanentRefusal(err) {
			return acct.errLogin(err)
		}
		return m.translateError(err)
	}
	caps := m.client.Caps()
	offers := func(mechanism string) bool { return caps.Has(imap.AuthCap(mechanism)) }
	switch {
	case caps == nil:
		return errLost(errors.New("the server did not say what it offers"))
	case acct.usesToken(offers):
		return acct.logInByToken(mon, offers, func(how sasl.Client) error { return outcome(m.client.Authenticate(how)) })
	case offers(sasl.Plain): // unlike LOGIN, it is defined for any password
		return outcome(m.client.Authenticate(sasl.NewPlainClient("", acct.user, acct.password)))
	case caps.Has(imap.CapLoginDisabled) && (offers(xoauth2) || offers(sasl.OAuthBearer)):
		return errOnlyOAuth()
	}
	return outcome(m.client.Login(acct.user, acct.password).Wait())
}

// isRefusal reports whether the server refused a command, and keeps the session.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[*imap.Error](err)
	return ok && answer.Type != imap.StatusResponseTypeBye
}

// isPermanentRefusal reports whether the server refused, and would do so again.
func isPermanentRefusal(err error) bool {
	refusal, ok := errors.AsType[*imap.Error](err)
	return ok && isRefusal(err) && !isCrowded(refusal.Text) && !slices.Contains([]imap.ResponseCode{"THROTTLED",
		imap.ResponseCodeUnavailable, imap.ResponseCodeInUse, imap.ResponseCodeLimit, imap.ResponseCodeServerBug}, refusal.Code)
}

func (m *imapSession) translateError(err error) error {
	refusal, ok := errors.AsType[*imap.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Type == imap.StatusResponseTypeBye:
		return errLost(err)
	case !isPermanentRefusal(err):
		return errBusy(err)
	case refusal.Code == imap.ResponseCodeOverQuota:
		return errFull(err)
	case refusal.Code == imap.ResponseCodeNoPerm:
		return errDenied(err)
	}
	return err
}

func (m *imapSession) logout() { _ = m.client.Logout().Wait() }
