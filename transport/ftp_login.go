package transport

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net/textproto"
	"path"
	"strconv"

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
		return newFTPDialer(mon, conn, acct.tls), err
	}
	if err := text.PrintfLine("AUTH TLS"); err != nil {
		return nil, err
	}
	_, _, err = text.ReadResponse(ftp.StatusAuthOK)
	switch status := ftpStatus(err); {
	case err == nil:
		secure := tls.Client(conn, acct.tls)
		return newFTPDialer(mon, secure, acct.tls), secure.Handshake()
	case status == 0 || status == ftp.StatusNotAvailable:
		return nil, err
	case acct.scheme == "ftps":
		return nil, errNoTLS(err, "turn it on there, or use ftp: and set allow_cleartext: true to send the password unprotected")
	}
	return newFTPDialer(mon, replay(text.R, conn), nil), acct.checkCleartext(err)
}
