package sqlite

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// locate returns the database's full path. It does not open the file, since closing it would drop this process's locks on it.
func locate(path string, create bool) (string, error) {
	if path == "" || strings.ContainsRune(path, 0) {
		return "", fmt.Errorf("%q cannot be a database's path; name a SQLite file", path)
	}
	file := path
	if !filepath.IsAbs(path) {
		// Resolving links first keeps the meaning of "link/..".
		if target, err := filepath.EvalSymlinks(path); err == nil {
			file = target
		}
		var err error
		if file, err = filepath.Abs(file); err != nil {
			return "", fmt.Errorf("%s: the working folder is unusable (%w); give a full path", path, err)
		}
	}
	info, err := os.Stat(file)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && !create:
		return "", missingError{path}
	case missing:
		if _, err := os.Stat(filepath.Dir(file)); err != nil {
			return "", fmt.Errorf("%s: its folder does not exist; create the folder first", path)
		}
	case err != nil:
		return "", fmt.Errorf("%s: the database cannot be reached (%w); check the path and this user's permissions",
			path, errors.Unwrap(err))
	case info.IsDir():
		return "", fmt.Errorf("%s: this is a folder, not a database; name a SQLite file", path)
	case !info.Mode().IsRegular():
		return "", fmt.Errorf("%s: this is not a regular file; name a SQLite file", path)
	}
	return file, nil
}

// A missingError is an [fs.ErrNotExist] with a message for the operator.
type missingError struct{ path string }

func (e missingError) Error() string { return e.path + ": no such database file; check the path" }

func (e missingError) Unwrap() error { return fs.ErrNotExist }

// companionPath names a file beside the database. It follows symbolic links, as SQLite does.
func companionPath(file, suffix string) string {
	if target, err := filepath.EvalSymlinks(file); err == nil {
		file = target
	}
	return file + suffix
}

// isEmpty is also true of a missing file.
func isEmpty(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Size() == 0
}
