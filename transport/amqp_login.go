package transport

import (
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"sync/atomic"

	"github.com/Azure/go-amqp"
)

func openAMQP(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	acct, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	return amqpLink{newSessionLink(s.URL, opts, func(mon *ioMonitor) (*amqpSession, error) {
		conn, err := loginAMQP(mon, acct, s.VirtualHost)
		return &amqpSession{monitor: mon, conn: conn, prefix: strings.TrimPrefix(at.path, "/")}, err
	})}, nil
}

func loginAMQP(mon *ioMonitor, acct account, virtualHost string) (*amqp.Conn, error) {
	// The monitor times the session out, so the client must not. Nor does it then ask the broker for heartbeats.
	options := &amqp.ConnOptions{HostName: acct.host, SASLType: amqp.SASLTypeAnonymous(), IdleTimeout: -1, WriteTimeout: -1}
	if acct.user != "" || acct.password != "" {
		options.SASLType = amqp.SASLTypePlain(acct.user, acct.password)
	}
	if virtualHost != "" {
		options.HostName = "vhost:" + virtualHost
	}
	for again := false; ; again = true {
		stream, err := dialAMQP(mon, acct)
		if err != nil {
			return nil, err
		}
		conn, err := amqp.NewConn(mon.ctx, stream, options)
		switch {
		case err == nil:
			return conn, nil
		case !stream.loggedIn.Load() || !isLost(err):
			return nil, translateAMQPLoginError(err)
		case again:
			// RabbitMQ refuses a virtual host by hanging up. A bad line is not cut twice at just this point.
			return nil, newServerError(Refused, "the broker took the login, and then hung up",
				"check the link's virtual_host, and that the user has permissions there").withDetail(err)
		}
	}
}

// translateAMQPLoginError goes by the text, since the client has no types for these errors.
func translateAMQPLoginError(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "auth failed with code 0x4"): // SASL's code for a passing fault
		return errBusy(err)
	case strings.Contains(text, "auth failed"), strings.Contains(text, "no supported auth mechanism"):
		return errLogin(err)
	case strings.Contains(text, "protocol"):
		return errProtocol(err)
	}
	return translateAMQPError(err)
}

func dialAMQP(mon *ioMonitor, acct account) (*amqpStream, error) {
	if acct.scheme == "amqp" {
		if err := acct.checkCleartext(errors.New("its URL is not an amqps: one")); err != nil {
			return nil, err
		}
	}
	conn, err := mon.dial("tcp", acct.hostPort())
	if err != nil {
		return nil, err
	}
	socket := &amqpSocket{monitoredConn: conn}
	if acct.scheme == "amqp" {
		return &amqpStream{Conn: socket, socket: socket}, nil
	}
	secure := tls.Client(socket, acct.tls)
	return &amqpStream{Conn: secure, socket: socket}, secure.Handshake()
}

const (
	// emptyFrame is the heartbeat that the client sends for as long as it is connected.
	emptyFrame = "\x00\x00\x00\x08\x02\x00\x00\x00"
	// amqpHeader is what it sends once the broker has taken its login.
	amqpHeader = "AMQP\x00\x01\x00\x00"
)

// An amqpStream hides the client's heartbeats from the monitor, which would
// take them for progress and wait for ever on a broker that has fallen silent.
type amqpStream struct {
	net.Conn
	socket   *amqpSocket
	loggedIn atomic.Bool
}

func (s *amqpStream) Write(frame []byte) (int, error) {
	if string(frame) == amqpHeader {
		s.loggedIn.Store(true)
	}
	s.socket.unmonitored.Store(string(frame) == emptyFrame)
	return s.Conn.Write(frame)
}

// An amqpSocket lies below the TLS of an amqpStream, where frames cannot be told apart.
type amqpSocket struct {
	*monitoredConn
	unmonitored atomic.Bool
}

func (s *amqpSocket) Write(p []byte) (int, error) {
	if s.unmonitored.Load() {
		return s.Conn.Write(p)
	}
	return s.monitoredConn.Write(p)
}

func translateAMQPError(err error) error {
	if _, known := errors.AsType[*Error](err); known {
		return err
	}
	if refusal, ok := errors.AsType[*amqp.Error](err); ok {
		return translateAMQPRefusal(refusal)
	}
	_, connEnded := errors.AsType[*amqp.ConnError](err)
	_, sessionEnded := errors.AsType[*amqp.SessionError](err)
	_, linkEnded := errors.AsType[*amqp.LinkError](err)
	if connEnded || sessionEnded || linkEnded {
		return errLost(err)
	}
	return err
}

func translateAMQPRefusal(refusal *amqp.Error) error {
	said := errors.New(string(refusal.Condition) + " " + refusal.Description)
	switch refusal.Condition {
	case amqp.ErrCondNotFound, amqp.ErrCondResourceDeleted:
		return errNoQueue(said)
	case amqp.ErrCondUnauthorizedAccess:
		return errDenied(said)
	case amqp.ErrCondResourceLimitExceeded:
		return errFull(said)
	case amqp.ErrCondMessageSizeExceeded:
		return errTooLarge(said)
	case amqp.ErrCondConnectionForced, amqp.ErrCondDetachForced, amqp.ErrCondInternalError, amqp.ErrCondIllegalState:
		return errLost(said)
	case amqp.ErrCondResourceLocked, "com.microsoft:server-busy", "com.microsoft:timeout":
		return errBusy(said)
	}
	return newError(WrongAddress, "the broker refused the request", "check the URL's prefix, and the link's virtual_host").withDetail(said)
}

func errNoQueue(err error) *Error {
	return newError(WrongAddress, "the queue does not exist",
		"create it on the broker, or correct the URL's prefix or the site's address").withDetail(err)
}
