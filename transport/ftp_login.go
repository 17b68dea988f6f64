package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/textproto"
	"path"
	"strconv"
	"strings"

	"github.com/jlaffaye/ftp"
)

func openFTP(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	acct, err := newAccount(at, s)
	if err != nil {
		return nil, err
	}
	return newFileLink(s.URL, opts, func(mon *ioMonitor) (fileSystem, error) {
		server := &ftpSession{root: at.folder()}
		return server, server.translateError(server.login(mon, acct))
	}), nil
}

func (s *ftpSession) login(mon *ioMonitor, acct account) error {
	dialer, err := connectFTP(mon, acct)
	if _, garbled := errors.AsType[textproto.ProtocolError](err); garbled {
		return errProtocol(err)
	} else if err != nil {
		return err
	}
	s.dialer = dialer
	// Given a TLS configuration, the client asks the server to protect the data connections too.
	if s.conn, err = ftp.Dial(acct.hostPort(), ftp.DialWithDialFunc(dialer.dial), ftp.DialWithTLS(dialer.tls)); err != nil {
		return err
	}
	if err := s.conn.Login(cmp.Or(acct.user, "anonymous"), acct.password); err != nil {
		if err := s.loginError(err); err != nil {
			return err
		}
	}
	if path.IsAbs(s.root) {
		return nil
	}
	home, err := s.conn.CurrentDir()
	s.root = path.Join(home, s.root)
	return err
}

// loginError returns nil if only the choice of UTF-8 failed, which some servers announce and then refuse.
func (s *ftpSession) loginError(err error) error {
	if classify(err).Kind != Other {
		return err
	}
	// The client drops the code of a reply to USER or OPTS.
	if code, _ := strconv.Atoi(s.dialer.lastReply.text[:min(len(s.dialer.lastReply.text), 3)]); ftpStatus(err) == 0 {
		if s.dialer.lastReply.loggedIn {
			return nil
		}
		err = &textproto.Error{Code: code, Msg: err.Error()}
	}
	if ftpStatus(err)/100 == 4 || isCrowded(err.Error()) {
		return err
	}
	return errLogin(err)
}

// connectFTP opens the control connection, with TLS if the server offers it.
// The client cannot do this itself: it hangs up on a server that does not.
func connectFTP(mon *ioMonitor, acct account) (*ftpDialer, error) {
	// Servers demand that data connections resume the login's TLS session.
	acct.tls = acct.tls.Clone()
	acct.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	conn, err := acct.dial(mon)
	if err != nil {
		return nil, err
	}
	text := textproto.NewConn(conn)
	_, _, err = text.ReadResponse(ftp.StatusReady)
	if ftpStatus(err) == ftp.StatusReadyMinute {
		_, _, err = text.ReadResponse(ftp.StatusReady)
	}
	if err != nil || acct.implicitTLS() {
		return &ftpDialer{monitor: mon, control: conn, tls: acct.tls}, err
	}
	if err := text.PrintfLine("AUTH TLS"); err != nil {
		return nil, err
	}
	_, _, err = text.ReadResponse(ftp.StatusAuthOK)
	switch status := ftpStatus(err); {
	case err == nil:
		secure := tls.Client(conn, acct.tls)
		return &ftpDialer{monitor: mon, control: secure, tls: acct.tls}, secure.Handshake()
	case status == 0 || status == ftp.StatusNotAvailable:
		return nil, err
	case acct.scheme == "ftps":
		return nil, errNoTLS(err, "turn it on there, or use ftp: and set allow_cleartext: true to send the password unprotected")
	}
	return &ftpDialer{monitor: mon, control: replay(text.R, conn)}, acct.checkCleartext(err)
}

// An ftpDialer hands the client the control connection, and then makes its data connections.
type ftpDialer struct {
	monitor *ioMonitor
	control net.Conn    // nil once the client has it
	tls     *tls.Config // nil for plain FTP

	// secureData is the last data connection, if that had TLS.
	secureData *tls.Conn
	// lastReply and listing are what the client has read, and does not pass on. The latter is nil during other transfers.
	lastReply ftpReply
	listing   *strings.Builder
}

// An ftpReply follows what the client reads from the control connection.
type ftpReply struct {
	text     string
	loggedIn bool // an earlier one said so
}

func (r *ftpReply) Write(p []byte) (int, error) {
	if len(p) > 0 {
		r.text, r.loggedIn = string(p), r.loggedIn || strings.HasPrefix(r.text, "230")
	}
	return len(p), nil
}

func (d *ftpDialer) dial(network, address string) (net.Conn, error) {
	if control := d.control; control != nil {
		d.control = nil
		return replay(strings.NewReader("220 ready\r\n"), tee(control, &d.lastReply)), nil
	}
	d.secureData = nil
	conn, err := d.monitor.dial(network, address)
	if err != nil {
		return nil, newError(Unreachable, "cannot open a data connection",
			"let the server's passive ports through the firewall").withDetail(errors.New(classify(err).detail)).withScope(scopeConnection)
	}
	conn.auxiliary = true
	var data net.Conn = conn
	if d.tls != nil {
		d.secureData = tls.Client(conn, d.tls)
		data = &ftpsDataConn{Conn: d.secureData}
	}
	if d.listing != nil {
		data = tee(data, d.listing)
	}
	return data, nil
}

func tee(conn net.Conn, to io.Writer) net.Conn { return replayedConn{conn, io.TeeReader(conn, to)} }

// ftpsDataConn is a data connection under TLS.
type ftpsDataConn struct {
	*tls.Conn
	download bool
}

func (c *ftpsDataConn) Read(p []byte) (int, error) {
	c.download = true
	return c.Conn.Read(p)
}

// Close ends an upload gently. Under TLS 1.3 the server sends tickets, and
// closing with those unread resets the connection and cuts the file short.
func (c *ftpsDataConn) Close() error {
	if !c.download && c.ConnectionState().HandshakeComplete && c.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, c.Conn)
	}
	// The server may have closed first. Its reply and the size tell how it went.
	_ = c.Conn.Close()
	return nil
}
