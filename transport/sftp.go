package transport

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/pkg/sftp"
)

func openSFTP(at endpoint, s Settings, opts *sessionOptions) (Link, error) {
	login, err := newSSHLogin(at, s)
	if err != nil {
		return nil, err
	}
	return newFileLink(s.URL, opts, func(mon *ioMonitor) (fileSystem, error) {
		conn, err := login.connect(mon)
		if err != nil {
			return nil, err
		}
		// Writes may overtake each other, since only a whole file is renamed.
		client, err := sftp.NewClient(conn, sftp.UseConcurrentWrites(true))
		if err != nil && !mon.connectionLost.Load() {
			err = newServerError(Refused, "the server offers this user no SFTP", "ask its owner to allow it").withDetail(err)
		}
		return &sftpSession{client: client, root: at.folder(), modes: map[string]fs.FileMode{}}, err
	}), nil
}

// sftpSession is a fileSystem reached by SFTP.
type sftpSession struct {
	client *sftp.Client
	root   string
	modes  map[string]fs.FileMode // of the folders seen so far
}

// Status codes of later protocol versions, which some servers use anyway.
const sftpNoSuchPath, sftpNoSpace, sftpOverQuota = 10, 14, 15

func (s *sftpSession) path(name string) string { return path.Join(s.root, name) }

func (s *sftpSession) translateError(err error) error {
	switch {
	case errors.Is(err, sftp.ErrSSHFxConnectionLost), errors.Is(err, sftp.ErrSSHFxNoConnection):
		return errLost(io.ErrUnexpectedEOF)
	case hasStatus(err, sftpNoSpace), hasStatus(err, sftpOverQuota):
		return errFull(err)
	}
	return err
}

func hasStatus(err error, code uint32) bool {
	status, ok := errors.AsType[*sftp.StatusError](err)
	return ok && status.Code == code
}

func (s *sftpSession) logout() { s.client.Close() }

func (s *sftpSession) readDir(dir string, _ func(string) bool) ([]dirEntry, error) {
	found, err := s.client.ReadDir(s.path(dir))
	if hasStatus(err, sftpNoSuchPath) {
		return nil, fs.ErrNotExist
	}
	entries := make([]dirEntry, len(found))
	for i, info := range found {
		entries[i] = dirEntryOf(info)
	}
	if len(entries) > 0 && err == nil {
		if info, err := s.client.Stat(s.path(dir)); err == nil {
			entries = append(entries, dirEntry{name: ".", modified: info.ModTime()})
		}
	}
	return entries, err
}

func (s *sftpSession) findDir(dir string) error {
	info, err := s.client.Stat(s.path(dir))
	if hasStatus(err, sftpNoSuchPath) {
		return fs.ErrNotExist
	}
	if err == nil {
		s.modes[dir] = info.Mode()
	}
	return requireDir(info, err)
}

func (s *sftpSession) makeDir(dir string) error {
	if err := s.client.Mkdir(s.path(dir)); err != nil {
		return s.detectFullDisk(err)
	}
	// The recipient may log in as another user. Not every server has permissions.
	if s.findDir(".") == nil {
		s.modes[dir] = s.modes["."]
		_ = s.client.Chmod(s.path(dir), s.modes[dir]&inboxBits|0o700)
	}
	return nil
}

func (s *sftpSession) create(name string, data []byte) error {
	file, err := s.client.OpenFile(s.path(name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return s.detectFullDisk(err)
	}
	if mode, ok := s.modes[path.Dir(name)]; ok {
		_ = file.Chmod(mode&itemBits | 0o600)
	}
	if _, err = file.Write(data); err == nil {
		if err = file.Sync(); hasStatus(err, uint32(sftp.ErrSSHFxOpUnsupported)) {
			err = nil
		}
	}
	// OpenSSH reports only a general failure for a write that finds no room or quota.
	if hasStatus(err, uint32(sftp.ErrSSHFxFailure)) {
		err = errFull(err)
	}
	return errors.Join(err, file.Close())
}

// detectFullDisk asks whether a full disk is behind a failure that names no cause.
func (s *sftpSession) detectFullDisk(err error) error {
	if hasStatus(err, uint32(sftp.ErrSSHFxFailure)) {
		if disk, unknown := s.client.StatVFS(s.root); unknown == nil && (disk.Bavail == 0 || disk.Files > 0 && disk.Favail == 0) {
			return errFull(err)
		}
	}
	return err
}

func (s *sftpSession) rename(from, to string) error {
	if _, ok := s.client.HasExtension("posix-rename@openssh.com"); ok {
		// A server may announce the extension, and yet forbid it.
		err := s.client.PosixRename(s.path(from), s.path(to))
		if !errors.Is(err, fs.ErrPermission) && !hasStatus(err, uint32(sftp.ErrSSHFxOpUnsupported)) {
			return err
		}
	}
	return s.client.Rename(s.path(from), s.path(to))
}

func (s *sftpSession) open(name string) (io.ReadCloser, error) { return s.client.Open(s.path(name)) }

func (s *sftpSession) unlink(name string) error { return s.client.Remove(s.path(name)) }
