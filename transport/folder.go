package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"example.org/dbremote/internal/fileperm"
)

func openFolder(path string, opts *sessionOptions) (Link, error) {
	root, err := absolute(path, "")
	if err != nil {
		return nil, err
	}
	l := newFileLink(root, opts, func(mon *ioMonitor) (fileSystem, error) { return &localFolder{root, mon}, nil })
	l.watch = func(ctx context.Context, _ *fileInboxes, mon *ioMonitor, address string, arrived func()) error {
		return (&localFolder{root, mon}).watch(ctx, address, arrived)
	}
	return l, nil
}

// localFolder is a fileSystem on this machine: a disk, a stick or a mounted share.
type localFolder struct {
	root    string
	monitor *ioMonitor
}

func (f *localFolder) path(name string) string {
	return filepath.Join(f.root, filepath.FromSlash(name))
}

func (f *localFolder) translateError(err error) error {
	if errors.Is(err, syscall.ENOTDIR) {
		return newError(WrongAddress, "a file is where a folder should be", "move it away, or correct the link").withDetail(err)
	}
	return err
}

func (f *localFolder) logout() {}

func (f *localFolder) readDir(dir string, _ func(string) bool) ([]dirEntry, error) {
	found, err := os.ReadDir(f.path(dir))
	if err != nil {
		return nil, err
	}
	entries := make([]dirEntry, 0, len(found))
	for _, e := range found {
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue // renamed or collected meanwhile
		}
		if err != nil {
			return nil, err
		}
		f.monitor.markActive()
		entries = append(entries, dirEntryOf(info))
	}
	if info, err := os.Stat(f.path(dir)); err == nil {
		entries = append(entries, dirEntry{name: ".", modified: info.ModTime()})
	}
	return entries, nil
}

func dirEntryOf(info fs.FileInfo) dirEntry {
	// Windows calls the placeholders of cloud drives irregular, yet they read as files.
	return dirEntry{info.Name(), info.Mode().Type()&^fs.ModeIrregular == 0, info.Size(), info.ModTime()}
}

func (f *localFolder) findDir(dir string) error {
	if !filepath.IsLocal(dir) { // NUL or C:, on Windows
		return newError(WrongAddress, fmt.Sprintf("%q cannot name a folder on this system", dir), "choose another address")
	}
	return requireDir(os.Stat(f.path(dir)))
}

func requireDir(info fs.FileInfo, err error) error {
	if err == nil && !info.IsDir() {
		return errNotFolder(info.Name())
	}
	return err
}

func (f *localFolder) makeDir(dir string) error {
	if err := os.Mkdir(f.path(dir), 0o777); err != nil {
		return err
	}
	if made, err := os.OpenFile(f.path(dir), openFlags, 0); err == nil {
		fileperm.ShareWithFolder(made, inboxBits)
		made.Close()
	}
	return syncFolder(f.root)
}

func (f *localFolder) create(name string, data []byte) error {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	fileperm.ShareWithFolder(file, itemBits)
	if _, err = f.monitor.write(file, data); err == nil {
		err = file.Sync()
	}
	if isOneOf(err, []error{errors.ErrUnsupported, syscall.EINVAL}) {
		if info, statErr := file.Stat(); statErr == nil && info.Size() == int64(len(data)) {
			err = nil // a share that cannot sync stores the file when it is closed
		}
	}
	// A put that was given up must not appear later.
	return errors.Join(err, file.Close(), f.monitor.ctx.Err())
}

func (f *localFolder) rename(from, to string) error {
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(f.path(to)))
}

func (f *localFolder) open(name string) (io.ReadCloser, error) {
	file, err := os.OpenFile(f.path(name), openFlags, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !dirEntryOf(info).regular {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return throttledFile{file, f.monitor}, nil
}

func (f *localFolder) unlink(name string) error { return os.Remove(f.path(name)) }

type throttledFile struct {
	io.ReadCloser
	monitor *ioMonitor
}

func (p throttledFile) Read(into []byte) (int, error) { return p.monitor.read(p.ReadCloser, into) }
