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
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

func openNATS(at endpoint, s Settings, p *policy) (Link, error) {
	name := cmp.Or(strings.Trim(at.path, "/"), "dbremote")
	if len(name) > maxText || strings.ContainsFunc(name, func(r rune) bool { return !isPlain(r) }) {
		return nil, failure(WrongAddress, fmt.Sprintf("%q cannot name a stream", name), "use only letters, digits, - and _ in the URL's path")
	}
	acct, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	connect := func(w *wire) (*natsServer, error) {
		server := &natsServer{name: name}
		if err := server.login(w, acct); err != nil {
			return nil, server.explain(err)
		}
		return server, server.explain(server.findStream())
	}
	l := newLink(s.URL, p, connect)
	l.fit = (*natsServer).fit
	l.watch = func(ctx context.Context, w *wire, address string, arrived func()) error {
		server, err := guard(ctx, w, func() (*natsServer, error) { return connect(w) })
		if err != nil {
			return err
		}
		return server.explain(server.watch(ctx, w, address, arrived))
	}
	return l, nil
}

// natsDialer hands the client a connection that is already made, since the
// client would hide why dialling failed.
type natsDialer struct{ conn net.Conn }

func (d natsDialer) Dial(string, string) (net.Conn, error) { return d.conn, nil }

func (s *natsServer) login(w *wire, acct account) error {
	ctx, refuse := context.WithCancelCause(w.ctx)
	s.ctx = ctx
	options := nats.GetDefaultOptions()
	options.Url, options.Name = "nats://"+acct.hostPort(), "dbremote"
	options.User, options.Password = acct.user, acct.password
	if acct.user == "" {
		options.Token, options.Password = acct.password, ""
	}
	// The wire times the session, and the lane replaces it.
	options.AllowReconnect, options.SkipHostLookup, options.MaxPingsOut = false, true, math.MaxInt
	options.IgnoreDiscoveredServers = true // or a refused login is tried on the cluster's other servers
	// A request that is not permitted gets no answer, only this aside.
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			refuse(err)
		}
	}
	options.ClosedCB = func(*nats.Conn) { refuse(nats.ErrConnectionClosed) }
	conn, secure, err := connectNATS(w, acct)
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
func connectNATS(w *wire, acct account) (_ net.Conn, secure bool, err error) {
	conn, err := w.dial("tcp", acct.hostPort())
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

func (s *natsServer) findStream() (err error) {
	s.stream, err = s.js.Stream(s.ctx, s.name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		s.stream, err = s.makeStream()
	}
	if isOneOf(err, []error{nats.ErrNoResponders, jetstream.ErrJetStreamNotEnabled, jetstream.ErrJetStreamNotEnabledForAccount}) {
		return failure(Refused, "the server offers this user no JetStream", "enable it in the server's configuration").affecting(wholeServer)
	}
	if err != nil {
		return err
	}
	if flaw := s.flaw(s.stream.CachedInfo().Config); flaw != "" {
		return failure(WrongAddress, "the stream "+s.name+" "+flaw, "change the stream, or name a new one in the URL").affecting(wholeServer)
	}
	return nil
}

func (s *natsServer) makeStream() (jetstream.Stream, error) {
	config := jetstream.StreamConfig{
		Name:        s.name,
		Description: "Messages between dbremote sites",
		Subjects:    []string{s.subjects()},
		Storage:     jetstream.FileStorage,
		Discard:     jetstream.DiscardNew,
		AllowDirect: true,
	}
	if s.conn.ConnectedClusterName() != "" {
		// Direct reads save encoding, but any replica answers them, even one that lags.
		config.Replicas, config.AllowDirect = 3, false
	}
	stream, err := s.js.CreateStream(s.ctx, config)
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.ErrorCode == jsTooFewServers {
		// Settling for fewer copies is for a person to decide: a server may only be restarting.
		return nil, failure(Unreachable, "the cluster cannot keep three replicas of a new stream",
			"try again later, or make the stream yourself with fewer").because(err).affecting(wholeServer)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another site was quicker
		return s.js.Stream(s.ctx, s.name)
	}
	return stream, err
}

// flaw says why a stream that somebody else made would lose messages, or not take them.
func (s *natsServer) flaw(c jetstream.StreamConfig) string {
	switch {
	case !slices.Contains(c.Subjects, s.subjects()):
		return "lacks the subject " + s.subjects()
	case c.Storage != jetstream.FileStorage:
		return "is not kept in files"
	case c.Retention != jetstream.LimitsPolicy:
		return "does not have limits retention"
	case c.MaxAge > 0:
		return "lets messages expire"
	case (c.MaxBytes > 0 || c.MaxMsgs > 0) && c.Discard != jetstream.DiscardNew, c.MaxMsgsPerSubject > 0 && !c.DiscardNewPerSubject:
		return "discards old messages when it is full"
	case c.DenyDelete:
		return "forbids deleting"
	case c.NoAck:
		return "does not acknowledge messages"
	}
	return ""
}
