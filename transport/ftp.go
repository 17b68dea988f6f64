package transport

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/textproto"
	"path"
	"slices"

	"github.com/jlaffaye/ftp"
)

// ftpSession is a fileSystem reached by FTP.
type ftpSession struct {
	conn   *ftp.ServerConn
	dialer *ftpDialer
	root   string // absolute, since listing changes the working folder
}

func (s *ftpSession) path(name string) string { return path.Join(s.root, name) }

// ftpStatus returns the code of the server's refusal, or 0.
func ftpStatus(err error) int {
	if refusal, ok := errors.AsType[*textproto.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// ignoreSuccess drops the client's complaint about a positive reply. It knows only one for each
// command, where RFC 959 and the servers have several, such as 226 and 250 after a transfer.
func ignoreSuccess(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var rest []error
		for _, one := range joined.Unwrap() {
			rest = append(rest, ignoreSuccess(one))
		}
		return errors.Join(rest...)
	}
	if ftpStatus(err)/100 == 2 {
		return nil
	}
	return err
}

func (s *ftpSession) translateError(err error) error {
	if _, known := errors.AsType[*Error](err); known {
		return err
	}
	if s.demandsResumption(err) {
		return newServerError(Refused, "the server demands that transfers reuse the login's TLS session, and gives no ticket to do so",
			"turn on TLS 1.3 or session tickets there (ProFTPD: TLSSessionTickets on), or lift the demand").withDetail(err)
	}
	if ftpStatus(err) == ftp.StatusNotLoggedIn && isCrowded(err.Error()) {
		return errBusy(err).withScope(scopeServer)
	}
	switch ftpStatus(err) {
	case ftp.StatusNotAvailable, ftp.StatusTransfertAborted, ftp.StatusCanNotOpenDataConnection:
		return errLost(err)
	case ftp.StatusFileActionIgnored, ftp.StatusActionAborted:
		return errBusy(err)
	case ftp.Status452, ftp.StatusExceededStorage:
		if mentions(err.Error(), "too large", "too big", "file size") {
			return errTooLarge(err)
		}
		return errFull(err)
	case ftp.StatusNotLoggedIn:
		return errLogin(err)
	case ftp.StatusFileUnavailable, ftp.StatusBadFileName, ftp.StatusStorNeedAccount:
		return errDenied(err)
	}
	return err
}

func (s *ftpSession) logout() { _ = s.conn.Quit() }

// demandsResumption reports whether the server turned down a data connection that had been made, with a TLS session of its own.
func (s *ftpSession) demandsResumption(err error) bool {
	status := ftpStatus(err)
	if status == 0 || s.dialer == nil || s.dialer.secureData == nil {
		return false
	}
	state := s.dialer.secureData.ConnectionState()
	const protectionRefused = 522
	return state.HandshakeComplete && !state.DidResume &&
		(status == ftp.StatusCanNotOpenDataConnection || status == protectionRefused || mentions(err.Error(), "reuse", "resum"))
}

func (s *ftpSession) findDir(dir string) error {
	err := ignoreSuccess(s.conn.ChangeDir(s.path(dir)))
	if ftpStatus(err) == ftp.StatusFileUnavailable {
		return fs.ErrNotExist
	}
	return err
}

func (s *ftpSession) makeDir(dir string) error { return ignoreSuccess(s.conn.MakeDir(s.path(dir))) }

func (s *ftpSession) create(name string, data []byte) error {
	err := ignoreSuccess(s.conn.Stor(s.path(name), bytes.NewReader(data)))
	if ftpStatus(err) == ftp.StatusActionAborted { // how vsftpd reports a full disk
		return errFull(err)
	}
	if err != nil {
		return err
	}
	// The end of a connection is the end of the file, so a cut one looks whole.
	size, err := s.size(name)
	if err == nil && size >= 0 && size != int64(len(data)) {
		return errLost(fmt.Errorf("%d of %d bytes arrived", size, len(data)))
	}
	return err
}

// size is negative if the server does not tell it.
func (s *ftpSession) size(name string) (int64, error) {
	size, err := s.conn.FileSize(s.path(name))
	if ftpStatus(err) >= ftp.StatusBadCommand { // the file is missing, or the command
		e, err := s.findInListing(name)
		return e.size, err
	}
	return size, err
}

func (s *ftpSession) findInListing(name string) (dirEntry, error) {
	entries, err := s.readDir(path.Dir(name), func(listed string) bool { return listed == path.Base(name) })
	if err != nil {
		return dirEntry{}, err
	}
	i := slices.IndexFunc(entries, func(e dirEntry) bool { return e.name == path.Base(name) })
	if i < 0 {
		return dirEntry{}, fs.ErrNotExist
	}
	return entries[i], nil
}

// detectMissing tells a missing file from a forbidden one, which FTP does not.
func (s *ftpSession) detectMissing(name string, err error) error {
	if status := ftpStatus(err); status == ftp.StatusFileUnavailable || status == ftp.StatusFileActionIgnored {
		if _, err := s.findInListing(name); err != nil {
			return err
		}
	}
	return err
}

func (s *ftpSession) rename(from, to string) error {
	return s.detectMissing(from, ignoreSuccess(s.conn.Rename(s.path(from), s.path(to))))
}

func (s *ftpSession) unlink(name string) error {
	return s.detectMissing(name, ignoreSuccess(s.conn.Delete(s.path(name))))
}

func (s *ftpSession) open(name string) (io.ReadCloser, error) {
	size, err := s.size(name)
	if err != nil {
		return nil, err
	}
	body, err := s.conn.Retr(s.path(name))
	if err != nil {
		return nil, s.detectMissing(name, err)
	}
	return &sizedBody{body, size}, nil
}

// A sizedBody fails if it ends before its size.
type sizedBody struct {
	io.ReadCloser
	left int64
}

func (b *sizedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.left -= int64(n)
	if err == io.EOF && b.left > 0 {
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

func (b *sizedBody) Close() error { return ignoreSuccess(b.ReadCloser.Close()) }
