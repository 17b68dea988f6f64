package transport

import (
	"crypto/tls"
	"io"
	"net"
)

// An account is what it takes to log in to a server that may or may not offer TLS: any but SFTP's.
type account struct {
	endpoint
	tls            *tls.Config
	allowCleartext bool
	// hasToken is set if the login sends a secret other than the password.
	hasToken bool
}

func newAccount(at endpoint, s Settings) (account, error) {
	config, err := newTLS(at.host, s.CAFile)
	return account{endpoint: at, tls: config, allowCleartext: s.AllowCleartext, hasToken: s.OAuth != nil}, err
}

// checkCleartext is the one rule for a server that offers no TLS: it gets no password unless the
// settings allow that. Without a password there is nothing to protect, since messages are sealed.
// A server that offers TLS and then fails at it must not come here: that is always an error.
func (a account) checkCleartext(why error) error {
	// By NATS's custom, a user name that stands alone in a URL is a token.
	hasSecret := a.password != "" || a.hasToken || a.scheme == "nats" && a.user != ""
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

// implicitTLS reports whether a mail or FTP server's TLS starts with the connection, and not by a command.
// On the ports that are reserved for that, a client that waits for a plain greeting would wait for ever.
func (a account) implicitTLS() bool {
	return a.scheme == "smtps" || a.scheme == "imaps" || a.port == "465" || a.port == "993" || a.port == "990"
}

// dial connects to a mail or FTP server.
func (a account) dial(mon *ioMonitor) (net.Conn, error) {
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
