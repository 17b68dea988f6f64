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

func openFolder(path string, p *policy) (Link, error) {
	root, err := absolute(path, "")
	if err != nil {
		return nil, err
	}
	l := newFileLink(root, p, func(w *wire) (fileSystem, error) { return &folder{root, w}, nil })
	l.watch = func(ctx context.Context, w *wire, address string, arrived func()) error {
		return (&folder{root, w}).watch(ctx, address, arrived)
	}
	return l, nil
}

// folder is a fileSystem on this machine: a disk, a stick or a mounted share.
type folder struct {
	root string
	wire *wire
}

func (f *folder) path(name string) string { return filepath.Join(f.root, filepath.FromSlash(name)) }

func (f *folder) explain(err error) error {
	if errors.Is(err, syscall.ENOTDIR) {
		return failure(WrongAddress, "a file is where a folder should be", "move it away, or correct the link").because(err)
	}
	return err
}

func (f *folder) goodbye() {}

func (f *folder) readDir(dir string) ([]entry, error) {
	found, err := os.ReadDir(f.path(dir))
	if err != nil {
		return nil, err
	}
	entries := make([]entry, 0, len(found))
	for _, e := range found {
		info, err := e.Info()
		if errors.Is(err, fs.ErrNotExist) {
			continue // renamed or collected meanwhile
		}
		if err != nil {
			return nil, err
		}
		f.wire.touch()
		entries = append(entries, entryOf(info))
	}
	return entries, nil
}

func entryOf(info fs.FileInfo) entry {
	// Windows calls the placeholders of cloud drives irregular, yet they read as files.
	return entry{info.Name(), info.Mode().Type()&^fs.ModeIrregular == 0, info.Size(), info.ModTime()}
}

func (f *folder) findDir(dir string) error {
	if !filepath.IsLocal(dir) { // NUL or C:, on Windows
		return failure(WrongAddress, fmt.Sprintf("%q cannot name a folder on this system", dir), "choose another address")
	}
	return asDir(os.Stat(f.path(dir)))
}

func asDir(info fs.FileInfo, err error) error {
	if err == nil && !info.IsDir() {
		return errNotFolder(info.Name())
	}
	return err
}

func (f *folder) makeDir(dir string) error {
	if err := os.Mkdir(f.path(dir), 0o777); err != nil {
		return err
	}
	if made, err := os.OpenFile(f.path(dir), openFlags, 0); err == nil {
		fileperm.ShareWithFolder(made, inboxBits)
		made.Close()
	}
	return syncFolder(f.root)
}

func (f *folder) create(name string, data []byte) error {
	file, err := os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	fileperm.ShareWithFolder(file, itemBits)
	if _, err = f.wire.write(file, data); err == nil {
		err = file.Sync()
	}
	if isOneOf(err, []error{errors.ErrUnsupported, syscall.EINVAL}) {
		if info, statErr := file.Stat(); statErr == nil && info.Size() == int64(len(data)) {
			err = nil // a share that cannot sync stores the file when it is closed
		}
	}
	// A put that was given up must not appear later.
	return errors.Join(err, file.Close(), f.wire.ctx.Err())
}

func (f *folder) rename(from, to string) error {
	if err := os.Rename(f.path(from), f.path(to)); err != nil {
		return err
	}
	return syncFolder(filepath.Dir(f.path(to)))
}

func (f *folder) open(name string) (io.ReadCloser, error) {
	file, err := os.OpenFile(f.path(name), openFlags, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, fs.ErrNotExist
	}
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !entryOf(info).regular {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return pacedFile{file, f.wire}, nil
}

func (f *folder) unlink(name string) error { return os.Remove(f.path(name)) }

type pacedFile struct {
	io.ReadCloser
	wire *wire
}

func (p pacedFile) Read(into []byte) (int, error) { return p.wire.read(p.ReadCloser, into) }
