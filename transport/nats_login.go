package transport

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"example.org/dbremote/internal/inboxname"
)

func openNATS(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	name := cmp.Or(strings.Trim(at.path, "/"), "dbremote")
	if len(name) > inboxname.MaxSize || strings.ContainsFunc(name, func(r rune) bool { return !isNATSNameChar(r) }) {
		return nil, newError(WrongAddress, fmt.Sprintf("%q cannot name a stream", name), "use only letters, digits, - and _ in the URL's path")
	}
	acct, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	var credentials *natsCredentials
	if s.KeyFile != "" {
		if credentials, err = readNATSCredentials(s.KeyFile); err != nil {
			return nil, err
		}
		if acct.hasToken = credentials.isBearer(); acct.password == "" {
			acct.user = "" // The key says who it is.
		}
	}
	l := newSessionLink(s.URL, opts, func(mon *ioMonitor) (*natsSession, error) {
		session := &natsSession{streamName: name}
		if err := session.login(mon, acct, credentials); err != nil {
			return nil, session.translateError(err)
		}
		return session, session.translateError(session.findStream())
	})
	l.fit, l.watch = (*natsSession).fit, watchNATS
	return l, nil
}

// natsDialer hands the client a connection that is already made, since the
// client would hide why dialling failed.
type natsDialer struct{ conn net.Conn }

func (d natsDialer) Dial(string, string) (net.Conn, error) { return d.conn, nil }

func (s *natsSession) login(mon *ioMonitor, acct account, credentials *natsCredentials) error {
	ctx, refuse := context.WithCancelCause(mon.ctx)
	s.ctx = ctx
	options := nats.GetDefaultOptions()
	options.Url, options.Name = "nats://"+acct.hostPort(), "dbremote"
	options.User, options.Password = acct.user, acct.password
	if acct.user == "" {
		options.Token, options.Password = acct.password, ""
	}
	if credentials != nil {
		credentials.apply(&options)
	}
	// The monitor times the session out and the reconnector replaces it, so the client must do neither.
	options.AllowReconnect, options.SkipHostLookup, options.MaxPingsOut = false, true, math.MaxInt
	options.IgnoreDiscoveredServers = true // Otherwise a refused login is tried on the cluster's other servers
	// A request that is not permitted gets no answer, only this callback.
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			refuse(err)
		}
	}
	options.ClosedCB = func(*nats.Conn) { refuse(nats.ErrConnectionClosed) }
	conn, secure, err := connectNATS(mon, acct)
	if err != nil {
		return err
	}
	if options.CustomDialer = (natsDialer{conn}); secure {
		options.Secure, options.TLSConfig = true, acct.tls
	}
	if s.conn, err = options.Connect(); err != nil {
		return err
	}
	s.js, err = jetstream.New(s.conn, jetstream.WithDefaultTimeout(24*time.Hour))
	return err
}

// connectNATS reads from the server's greeting whether it offers TLS. Left to itself,
// the client would use TLS only where the server demands it.
func connectNATS(mon *ioMonitor, acct account) (_ net.Conn, secure bool, err error) {
	conn, err := mon.dial("tcp", acct.hostPort())
	if err != nil {
		return nil, false, err
	}
	const maxGreeting = 1 << 20
	var read bytes.Buffer
	line, err := bufio.NewReader(io.TeeReader(io.LimitReader(conn, maxGreeting), &read)).ReadString('\n')
	if err != nil {
		return nil, false, err
	}
	var info struct {
		Required  bool `json:"tls_required"`
		Available bool `json:"tls_available"`
	}
	if text, isInfo := strings.CutPrefix(line, "INFO "); !isInfo || json.Unmarshal([]byte(text), &info) != nil {
		return nil, false, errProtocol(nats.ErrNoInfoReceived)
	}
	secure = info.Required || info.Available
	switch why := errors.New("its greeting names none"); {
	case secure:
	case acct.tls.RootCAs != nil:
		err = errNoTLS(why, "turn it on there, or remove the link's ca_file and set allow_cleartext: true")
	default:
		err = acct.checkCleartext(why)
	}
	return replay(&read, conn), secure, err
}
