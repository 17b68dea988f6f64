package transport

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.org/dbremote/internal/inboxname"
)

const (
	// Unfinished files are not dot-files, which some FTP servers would hide
	// from the listing that deletes stale ones.
	tempPrefix, tempSuffix = "dbremote-", ".tmp"
	tempNameLength         = 16
	asideSuffix            = ".aside"
	// An inbox and an item take these permissions from their folder. The sticky
	// bit is not among them: the recipient deletes files that the sender owns.
	inboxBits, itemBits = fs.ModePerm | fs.ModeSetgid, fs.FileMode(0o666)
)

// A fileSystem is a link's root folder, here or on a server. Its paths are
// relative to the root, with slashes. What is missing is [fs.ErrNotExist].
type fileSystem interface {
	session
	// readDir may leave out the entries whose name is not wanted. The folder's own is called ".", if it is there.
	readDir(dir string, wanted func(name string) bool) ([]dirEntry, error)
	// findDir returns nil if there is such a folder.
	findDir(dir string) error
	makeDir(dir string) error
	// create writes a new file, as durably as it can.
	create(file string, data []byte) error
	// rename may refuse a name that is taken.
	rename(from, to string) error
	open(file string) (io.ReadCloser, error)
	unlink(file string) error
}

type dirEntry struct {
	name     string
	regular  bool
	size     int64     // negative if unknown
	modified time.Time // by the server's clock, and zero if unknown
}

// fileInboxes keeps inboxes as ROOT/ADDRESS/NAME on any fileSystem.
type fileInboxes struct {
	fileSystem
	// leftover is the unfinished file of a put that failed. All sessions of a link share it, so that the next can delete it.
	leftover *atomic.Pointer[string]
}

func newFileLink(url string, opts *sessionOptions, connect func(*ioMonitor) (fileSystem, error)) *sessionLink[*fileInboxes, *fileInboxes] {
	left := new(atomic.Pointer[string])
	return newSessionLink(url, opts, func(mon *ioMonitor) (*fileInboxes, error) {
		system, err := connect(mon)
		return &fileInboxes{system, left}, err
	})
}

// inbox returns the folder of an address, whose letter case a stick or a
// person may have changed. The error is fs.ErrNotExist if there is none yet.
func (f *fileInboxes) inbox(address string) (string, error) {
	err := f.findDir(address)
	if !errors.Is(err, fs.ErrNotExist) {
		return address, err
	}
	isInbox := func(name string) bool { return strings.EqualFold(name, address) }
	entries, err := f.readDir(".", isInbox)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "", errNoRoot()
	case err != nil && !errors.Is(err, fs.ErrPermission): // the root may hide its inboxes
		return "", err
	}
	for _, e := range entries {
		if !isInbox(e.name) {
			continue
		}
		if e.regular {
			return "", errNotFolder(e.name)
		}
		if err = f.findDir(e.name); errors.Is(err, fs.ErrNotExist) {
			err = errDenied(fmt.Errorf("%q is listed but cannot be entered", e.name))
		}
		return e.name, err
	}
	return address, fs.ErrNotExist
}

func errNoRoot() *Error {
	return newError(Unreachable, "the link's folder is not there", "mount or create it, or correct the link")
}

func errNotFolder(name string) *Error {
	return newError(WrongAddress, fmt.Sprintf("%q is a file, where a folder should be", name), "move it away, or correct the address")
}

func (f *fileInboxes) put(address, name string, data []byte) error {
	if isTemp(name) || isAside(name) {
		return newError(WrongAddress, fmt.Sprintf("the name %q would never be listed", name), "choose another")
	}
	dir, err := f.inbox(address)
	if errors.Is(err, fs.ErrNotExist) {
		// Another site may make the folder at the same moment.
		if err = f.makeDir(dir); err != nil && f.findDir(dir) == nil {
			err = nil
		}
	}
	if err != nil {
		return err
	}
	temp := path.Join(dir, newTempName())
	if left := f.leftover.Swap(&temp); left != nil {
		_ = f.unlink(*left) // If this fails, a later listing deletes it.
	}
	if err = f.create(temp, data); err == nil {
		err = f.replace(temp, path.Join(dir, name))
	}
	if err == nil || f.unlink(temp) == nil {
		f.leftover.Store(nil)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return newError(Unreachable, "the inbox went away during the transfer", "check that it is mounted, and try again").withDetail(err)
	}
	return err
}

// replace renames over a file even where the server will not, as when a put is
// repeated because its answer was lost.
func (f *fileInboxes) replace(from, to string) error {
	err := f.rename(from, to)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && f.unlink(to) == nil {
		return f.rename(from, to)
	}
	return err
}

func (f *fileInboxes) list(address string) ([]Item, error) {
	var entries []dirEntry
	dir, err := f.inbox(address)
	if err == nil {
		entries, err = f.readDir(dir, func(name string) bool { return !isAside(name) })
	}
	if err != nil {
		return nil, ignoreGone(err)
	}
	var items []Item
	clock := newFolderClock(entries)
	for _, e := range entries {
		file, age := dir+"/"+e.name, clock.age(e)
		switch {
		case !e.regular || isAside(e.name) || !inInbox(address, file):
		case isTemp(e.name):
			if age > staleAfter {
				_ = f.unlink(file) // a killed run left it, and it harms nobody if it stays
			}
		case age > settledAfter || !isCopyInProgress(e.name):
			items = append(items, Item{ID: file, Name: e.name, Size: max(e.size, 0), Recent: age <= settledAfter})
		}
	}
	slices.SortFunc(items, func(a, b Item) int { return strings.Compare(a.Name, b.Name) })
	return items, nil
}

func (f *fileInboxes) get(address string, item Item) (body io.ReadCloser, err error) {
	err = onItem(address, item, func(file string) error {
		body, err = f.open(file)
		return err
	})
	return body, err
}

func (f *fileInboxes) remove(address string, item Item) error { return onItem(address, item, f.unlink) }

func (f *fileInboxes) setAside(address string, item Item) error {
	return onItem(address, item, func(file string) error {
		// The random part keeps an earlier item of the same name.
		suffix := "." + rand.Text()[:6] + asideSuffix
		dir, name := path.Split(file)
		name = strings.ToValidUTF8(name[:min(len(name), inboxname.MaxSize-len(suffix))], "")
		return f.rename(file, dir+name+suffix)
	})
}

func onItem(address string, item Item, op func(file string) error) error {
	if !inInbox(address, item.ID) {
		return errGone()
	}
	err := op(item.ID)
	if errors.Is(err, fs.ErrNotExist) {
		return errGone()
	}
	return err
}

func inInbox(address, file string) bool {
	dir, name, _ := strings.Cut(file, "/")
	return checkName("address", dir) == nil && strings.EqualFold(dir, address) &&
		strings.Trim(name, ".") != "" && !strings.Contains(name, "/")
}

func isAside(name string) bool { return strings.EqualFold(path.Ext(name), asideSuffix) }

func newTempName() string { return tempPrefix + rand.Text()[:tempNameLength] + tempSuffix }

func isTemp(name string) bool {
	rest, prefixed := strings.CutPrefix(strings.ToLower(name), tempPrefix)
	random, suffixed := strings.CutSuffix(rest, tempSuffix)
	return prefixed && suffixed && isRandomText(random, tempNameLength)
}

// isRandomText reports whether text could be the start of a [rand.Text], in either letter case.
func isRandomText(text string, length int) bool {
	return len(text) == length && strings.Trim(strings.ToLower(text), "abcdefghijklmnopqrstuvwxyz234567") == ""
}
