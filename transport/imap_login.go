package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/emersion/go-sasl"
)

// keptKeyword marks our letters that were set aside, and bounces that were reported.
const keptKeyword imap.Flag = "$DbremoteKept"

func openMailbox(w *wire, login account, notify func(string)) (*mailbox, error) {
	m := &mailbox{notify: notify, news: make(chan struct{}, 1)}
	err := m.greet(w, login)
	if err == nil {
		err = m.logIn(login)
	}
	if err == nil {
		err = m.choose(cmp.Or(strings.Trim(login.path, "/"), "INBOX"))
	}
	return m, m.explain(err)
}

func (m *mailbox) greet(w *wire, login account) error {
	options := &imapclient.Options{TLSConfig: login.tls, UnilateralDataHandler: &imapclient.UnilateralDataHandler{Mailbox: m.hear}}
	conn, err := login.dial(w)
	if err != nil {
		return err
	}
	if !login.implicitTLS() {
		m.client, err = imapclient.NewStartTLS(conn, options)
		if refusal, ok := errors.AsType[*imap.Error](err); !ok || refusal.Type == imap.StatusResponseTypeBye {
			return unlessGarbled(w, err)
		}
		if err := login.checkCleartext(err); err != nil {
			return err
		}
		if conn, err = login.dial(w); err != nil {
			return err
		}
	}
	m.client = imapclient.New(conn, options)
	return unlessGarbled(w, m.client.WaitGreeting())
}

// unlessGarbled blames the URL for a greeting that arrived but made no sense.
func unlessGarbled(w *wire, err error) error {
	if _, refusal := errors.AsType[*imap.Error](err); err != nil && !refusal && !w.broken.Load() && classify(err).Kind == Other {
		return errProtocol(err)
	}
	return err
}

func (m *mailbox) logIn(login account) error {
	if m.client.State() == imap.ConnStateAuthenticated {
		return nil
	}
	var err error
	if m.client.Caps().Has(imap.AuthCap(sasl.Plain)) { // unlike LOGIN, it is defined for any password
		err = m.client.Authenticate(sasl.NewPlainClient("", login.user, login.password))
	} else {
		err = m.client.Login(login.user, login.password).Wait()
	}
	if isFinal(err) {
		return errLogin(err)
	}
	return err
}

func (m *mailbox) choose(name string) error {
	selected, err := m.client.Select(name, nil).Wait()
	if isFinal(err) {
		return failure(WrongAddress, fmt.Sprintf("cannot open the mailbox %q", name),
			"create it, or correct the path of the link's receive").because(err).affecting(wholeServer)
	}
	if err != nil {
		return err
	}
	m.validity, m.keptFlag = selected.UIDValidity, imap.FlagFlagged
	if slices.Contains(selected.PermanentFlags, imap.FlagWildcard) || slices.Contains(selected.PermanentFlags, keptKeyword) {
		m.keptFlag = keptKeyword
	}
	return nil
}

// isFinal reports whether the server refused, and would do so again.
func isFinal(err error) bool {
	refusal, ok := errors.AsType[*imap.Error](err)
	return ok && refusal.Type != imap.StatusResponseTypeBye && !slices.Contains([]imap.ResponseCode{
		imap.ResponseCodeUnavailable, imap.ResponseCodeInUse, imap.ResponseCodeLimit, imap.ResponseCodeServerBug}, refusal.Code)
}

func (m *mailbox) explain(err error) error {
	refusal, ok := errors.AsType[*imap.Error](err)
	switch {
	case !ok:
		return err
	case refusal.Type == imap.StatusResponseTypeBye:
		return errLost(err)
	case !isFinal(err):
		return errBusy(err)
	case refusal.Code == imap.ResponseCodeOverQuota:
		return errFull(err)
	case refusal.Code == imap.ResponseCodeNoPerm:
		return errDenied(err)
	}
	return err
}

func (m *mailbox) goodbye() { _ = m.client.Logout().Wait() }

func (m *mailbox) hear(data *imapclient.UnilateralDataMailbox) {
	if data.NumMessages != nil {
		select {
		case m.news <- struct{}{}:
		default:
		}
	}
}

// watch ends each IDLE after a while, which keeps routers from forgetting the
// connection and shows that the server is alive.
func (m *mailbox) watch(ctx context.Context, w *wire, arrived func()) error {
	caps, err := guard(ctx, w, func() (imap.CapSet, error) { return m.client.Caps(), nil })
	if err != nil {
		return err
	}
	if caps != nil && !caps.Has(imap.CapIdle) {
		return errors.ErrUnsupported
	}
	for news := true; ; {
		if news {
			arrived()
		}
		idle, err := guard(ctx, w, m.client.Idle)
		if err != nil {
			return err
		}
		select {
		case <-m.news:
			news = true
		case <-time.After(maxIdle):
			news = false
		case <-m.client.Closed():
			return errLost(errors.New("the server ended the session"))
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := w.check(ctx, func() error { return errors.Join(idle.Close(), idle.Wait()) }); err != nil {
			return err
		}
	}
}
