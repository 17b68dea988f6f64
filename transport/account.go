package transport

import (
	"crypto/tls"
	"io"
	"net"
	"strings"
)

// An account is what it takes to log in to a server that may or may not offer TLS: any but SFTP's.
type account struct {
	endpoint
	tls            *tls.Config
	allowCleartext bool
}

func newAccount(at endpoint, s Settings) (account, error) {
	config, err := newTLS(at.host, s.CAFile)
	return account{at, config, s.AllowCleartext}, err
}

// checkCleartext is the one rule for a server that offers no TLS: it gets no password unless the
// settings allow that. Without a password there is nothing to protect, since messages are sealed.
// A server that offers TLS and then fails at it must not come here: that is always an error.
func (a account) checkCleartext(why error) error {
	// By NATS's custom, a user name that stands alone in a URL is a token.
	hasSecret := a.password != "" || a.scheme == "nats" && a.user != ""
	if !hasSecret || a.allowCleartext {
		return nil
	}
	return errNoTLS(why, "turn TLS on there, or set allow_cleartext: true for this link in the configuration file "+
		"to send the password unprotected")
}

// A replayedConn gives a client the greeting that was read before the client took over.
type replayedConn struct {
	net.Conn
	from io.Reader
}

func replay(greeting io.Reader, conn net.Conn) net.Conn {
	return replayedConn{conn, io.MultiReader(greeting, conn)}
}

func (c replayedConn) Read(p []byte) (int, error) { return c.from.Read(p) }

// implicitTLS reports whether a mail server's TLS starts with the connection, not by STARTTLS.
func (a account) implicitTLS() bool { return strings.HasSuffix(a.scheme, "s") }

func (a account) dialMail(mon *ioMonitor) (net.Conn, error) {
	conn, err := mon.dial("tcp", a.hostPort())
	if err != nil {
		return nil, err
	}
	if !a.implicitTLS() {
		return conn, nil
	}
	secure := tls.Client(conn, a.tls)
	return secure, secure.Handshake()
}
