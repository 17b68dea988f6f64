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
	conn *ftp.ServerConn
	root string // absolute, since listing changes the working folder
}

func (s *ftpSession) path(name string) string { return path.Join(s.root, name) }

// ftpStatus returns the code of the server's refusal, or 0.
func ftpStatus(err error) int {
	if refusal, ok := errors.AsType[*textproto.Error](err); ok {
		return refusal.Code
	}
	return 0
}

func (s *ftpSession) translateError(err error) error {
	if _, known := errors.AsType[*Error](err); known {
		return err
	}
	switch ftpStatus(err) {
	case ftp.StatusNotAvailable, ftp.StatusTransfertAborted, ftp.StatusCanNotOpenDataConnection:
		return errLost(err)
	case ftp.StatusFileActionIgnored, ftp.StatusActionAborted:
		return errBusy(err)
	case ftp.Status452, ftp.StatusExceededStorage:
		return errFull(err)
	case ftp.StatusNotLoggedIn:
		return errLogin(err)
	case ftp.StatusFileUnavailable, ftp.StatusBadFileName, ftp.StatusStorNeedAccount:
		return errDenied(err)
	}
	return err
}

func (s *ftpSession) logout() { _ = s.conn.Quit() }

// readDir enters the folder first: some servers list a missing one as empty,
// and take a path for a pattern.
func (s *ftpSession) readDir(dir string) ([]dirEntry, error) {
	if err := s.findDir(dir); err != nil {
		return nil, err
	}
	found, err := s.conn.List("")
	entries := make([]dirEntry, len(found))
	for i, e := range found {
		entries[i] = dirEntry{e.Name, e.Type == ftp.EntryTypeFile, int64(e.Size), e.Time}
	}
	return entries, err
}

func (s *ftpSession) findDir(dir string) error {
	err := s.conn.ChangeDir(s.path(dir))
	if ftpStatus(err) == ftp.StatusFileUnavailable {
		return fs.ErrNotExist
	}
	return err
}

func (s *ftpSession) makeDir(dir string) error { return s.conn.MakeDir(s.path(dir)) }

func (s *ftpSession) create(name string, data []byte) error {
	err := s.conn.Stor(s.path(name), bytes.NewReader(data))
	if ftpStatus(err) == ftp.StatusActionAborted { // how vsftpd reports a full disk
		return errFull(err)
	}
	if err != nil {
		return err
	}
	// The end of a connection is the end of the file, so a cut one looks whole.
	size, err := s.size(name)
	if err == nil && size != int64(len(data)) {
		return errLost(fmt.Errorf("%d of %d bytes arrived", size, len(data)))
	}
	return err
}

func (s *ftpSession) size(name string) (int64, error) {
	size, err := s.conn.FileSize(s.path(name))
	if ftpStatus(err) >= ftp.StatusBadCommand { // the file is missing, or the command
		e, err := s.findInListing(name)
		return e.size, err
	}
	return size, err
}

func (s *ftpSession) findInListing(name string) (dirEntry, error) {
	entries, err := s.readDir(path.Dir(name))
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
	return s.detectMissing(from, s.conn.Rename(s.path(from), s.path(to)))
}

func (s *ftpSession) unlink(name string) error {
	return s.detectMissing(name, s.conn.Delete(s.path(name)))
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
