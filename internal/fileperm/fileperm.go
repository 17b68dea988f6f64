// Package fileperm gives a new file its owner, group and permissions. There is one rule:
// a file is no more readable than the source of its content. A source that is not a
// file, such as a database server or standard input, counts as private.
//
// On Windows a new file has its folder's access list, and this package changes nothing.
package fileperm

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// ReadWrite is the widest limit that a file can be given.
const ReadWrite fs.FileMode = 0o666

const ownerOnly fs.FileMode = 0o600

// access says who may use a file. An id of -1 is unknown.
type access struct {
	uid, gid int
	mode     fs.FileMode
}

// OpenFile is [os.OpenFile] with O_CREATE. A file that it creates takes the source's permissions, less the umask
// and those that limit lacks. It also takes the source's owner and group, as far as this user may give them.
// An existing file stays as it is.
func OpenFile(path string, flag int, source string, limit fs.FileMode) (*os.File, error) {
	file, err := create(path, flag, source, func() fs.FileMode { return limit &^ umask() })
	if errors.Is(err, fs.ErrExist) {
		// If this is a symbolic link to nothing, the file that appears there stays private and ours.
		return os.OpenFile(path, flag|os.O_CREATE, ownerOnly)
	}
	return file, err
}

// Prepare makes an empty file, as OpenFile does, for another library to write. If there is an empty one
// already, it keeps its owner and loses the permissions that the source lacks. A file with content stays as it is.
func Prepare(path, source string) error {
	// An existing file is not opened, because closing it would drop this process's locks on it.
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return closed(OpenFile(path, os.O_WRONLY, source, ReadWrite))
	}
	if err == nil && info.Mode().IsRegular() && info.Size() == 0 && Exposes(path, source) {
		want := allowedAt(path, source)
		want.uid, want.mode = -1, want.mode&info.Mode()
		want.give(namedFile(path))
	}
	return err
}

// CreateCompanion makes an empty file that all users of the source need too, such as its
// lock file, so the umask does not apply. An existing file stays as it is.
func CreateCompanion(path, source string) error {
	err := closed(create(path, os.O_WRONLY, source, func() fs.FileMode { return ReadWrite }))
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Exposes reports whether the file's group, or everyone, may read it but not the source.
func Exposes(path, source string) bool {
	const groupOrOthersRead = 0o044
	info, err := os.Stat(path)
	if err != nil || !supported {
		return false
	}
	has := accessOf(info)
	return has.mode&^allowedAt(path, source).modeFor(has.gid)&groupOrOthersRead != 0
}

// GroupMatters reports whether a copy of the source with the same permissions, but
// this process's group, would be open to other users than the source is.
func GroupMatters(source string) bool {
	info, err := os.Stat(source)
	return err == nil && supported && accessOf(info).modeFor(os.Getegid()) != accessOf(info).mode
}

// ShareWithFolder opens a new, encrypted file or a new folder to all who may read its folder, whatever the umask.
// Of the folder's permissions it takes those in limit.
func ShareWithFolder(file *os.File, limit fs.FileMode) {
	info, err := os.Stat(filepath.Dir(file.Name()))
	if err != nil || !supported {
		return
	}
	folder := accessOf(info)
	has := folder.giveOwner(file)
	mode := info.Mode() & limit
	// A reader of the folder who could not be made the file's owner or group counts among the others.
	// The folder itself still keeps out those who may not enter it.
	groupReads := folder.mode&0o040 != 0
	if groupReads && has.gid != folder.gid || !groupReads && has.uid != folder.uid {
		mode |= 0o055 & limit
	}
	_ = file.Chmod(mode | ownerOnly)
}

// create keeps the file private until it has its group, since whoever opened it sooner could go on reading it.
func create(path string, flag int, source string, limit func() fs.FileMode) (*os.File, error) {
	file, err := os.OpenFile(path, flag|os.O_CREATE|os.O_EXCL, ownerOnly)
	if err == nil && supported {
		want := allowedAt(path, source)
		want.mode &= limit()
		want.give(file)
	}
	return file, err
}

func closed(file *os.File, err error) error {
	if err != nil {
		return err
	}
	return file.Close()
}

// allowedAt returns the widest access that a copy of the source may have at path.
func allowedAt(path, source string) access {
	info, err := os.Stat(source)
	if err != nil || !info.Mode().IsRegular() {
		return access{uid: -1, gid: -1, mode: ownerOnly}
	}
	allowed := accessOf(info)
	if hasACL(source) {
		allowed.mode &= ownerOnly // The group's bits then describe the list's mask, not the group.
	}
	// A folder that protects the source, and does not hold the copy too, counts as well.
	for folder, destination := parent(source), parent(path); !contains(folder, destination); folder = filepath.Dir(folder) {
		if info, err := os.Stat(folder); err == nil {
			entry := accessOf(info).modeFor(allowed.gid) & 0o111
			allowed.mode &= entry<<2 | entry<<1
		}
	}
	return allowed
}

// parent returns the full path of the folder in which an existing file really is.
func parent(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	return filepath.Dir(path)
}

func contains(folder, path string) bool {
	relative, err := filepath.Rel(folder, path)
	return err != nil || filepath.IsLocal(relative)
}

// modeFor returns the permissions that let in nobody new on a file of that group.
func (a access) modeFor(gid int) fs.FileMode {
	if gid == a.gid {
		return a.mode
	}
	common := a.mode & (a.mode >> 3) & 0o007
	return a.mode&0o700 | common<<3 | common
}

// give does what it may. A disk without permissions refuses all of it, which is harmless.
func (a access) give(file target) {
	_ = file.Chmod(a.modeFor(a.giveOwner(file).gid)&ReadWrite | ownerOnly)
}

// giveOwner returns the access that the file has afterwards. Only root can change an owner.
func (a access) giveOwner(file target) access {
	if file.Chown(a.uid, a.gid) != nil {
		_ = file.Chown(-1, a.gid)
	}
	info, err := file.Stat()
	if err != nil {
		return access{uid: os.Geteuid(), gid: os.Getegid()}
	}
	return accessOf(info)
}

// A target is an [os.File] or a namedFile.
type target interface {
	Chown(uid, gid int) error
	Chmod(fs.FileMode) error
	Stat() (fs.FileInfo, error)
}

type namedFile string

func (n namedFile) Chown(uid, gid int) error     { return os.Chown(string(n), uid, gid) }
func (n namedFile) Chmod(mode fs.FileMode) error { return os.Chmod(string(n), mode) }
func (n namedFile) Stat() (fs.FileInfo, error)   { return os.Stat(string(n)) }
