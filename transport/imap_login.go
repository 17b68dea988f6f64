package transport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
)

// handledKeyword marks our emails that were set aside, and bounces that were reported.
const handledKeyword imap.Flag = "$DbremoteKept"

func dialIMAP(mon *ioMonitor, acct account, notify func(string)) (*imapSession, error) {
	m := &imapSession{notify: notify, arrivals: make(chan struct{}, 1)}
	err := m.greet(mon, acct)
	if err == nil {
		err = m.logIn(acct)
	}
	if err == nil {
		err = m.selectMailbox(cmp.Or(strings.Trim(acct.path, "/"), "INBOX"))
	}
	return m, m.translateError(err)
}

func (m *imapSession) greet(mon *ioMonitor, acct account) error {
	updates := &imapclient.UnilateralDataHandler{Mailbox: m.onMailboxUpdate}
	options := &imapclient.Options{TLSConfig: acct.tls, UnilateralDataHandler: updates}
	conn, err := acct.dialMail(mon)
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
		if conn, err = acct.dialMail(mon); err != nil {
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

func (m *imapSession) logIn(acct account) error {
	if m.client.State() == imap.ConnStateAuthenticated {
		return nil
	}
	var err error
	if m.client.Caps().Has(imap.AuthCap(sasl.Plain)) { // unlike LOGIN, it is defined for any password
		err = m.client.Authenticate(sasl.NewPlainClient("", acct.user, acct.password))
	} else {
		err = m.client.Login(acct.user, acct.password).Wait()
	}
	if isPermanentRefusal(err) {
		return errLogin(err)
	}
	return err
}

func (m *imapSession) selectMailbox(name string) error {
	selected, err := m.client.Select(name, nil).Wait()
	if isPermanentRefusal(err) {
		return newServerError(WrongAddress, fmt.Sprintf("cannot open the mailbox %q", name),
			"create it, or correct the path of the link's receive").withDetail(err)
	}
	if err != nil {
		return err
	}
	m.uidValidity, m.handledFlag = selected.UIDValidity, imap.FlagFlagged
	if slices.Contains(selected.PermanentFlags, imap.FlagWildcard) || slices.Contains(selected.PermanentFlags, handledKeyword) {
		m.handledFlag = handledKeyword
	}
	return nil
}

// isRefusal reports whether the server refused a command, and keeps the session.
func isRefusal(err error) bool {
	answer, ok := errors.AsType[*imap.Error](err)
	return ok && answer.Type != imap.StatusResponseTypeBye
}

// isPermanentRefusal reports whether the server refused, and would do so again.
func isPermanentRefusal(err error) bool {
	refusal, ok := errors.AsType[*imap.Error](err)
	return ok && isRefusal(err) && !slices.Contains([]imap.ResponseCode{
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
