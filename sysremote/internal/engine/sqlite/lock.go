package sqlite

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"example.org/dbremote/internal/fileperm"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

const lockInfix = "-" + dbschema.Prefix + "-"

// Lock uses a file of its own, which is never removed: one agent could then lock
// the old file and another a new one.
func (db *database) Lock(name string) (release func(), err error) {
	if _, err := os.Stat(db.file); err != nil {
		return nil, db.errorf("the file is gone (%w); put it back", err)
	}
	path := companionPath(db.file, lockInfix+url.QueryEscape(catalog.Fold(name))+".lock")
	// A read-only handle serves whoever may use the database, whichever user made the file.
	lock, locked := flock.New(path, flock.SetFlag(os.O_RDONLY)), false
	if err = fileperm.CreateCompanion(path, db.file); err == nil {
		locked, err = lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, db.errorf("its lock file cannot be used (%w); "+
			"give this user write permission on the database's folder, and that file the database's owner and permissions", err)
	case !locked:
		return nil, db.errorf("%w on it (%s); try again when that one has finished", engine.ErrLockHeld, name)
	}
	return func() { _ = lock.Close() }, nil
}

func removeLockFiles(db *database) (removed bool, err error) {
	folder, start := filepath.Split(companionPath(db.file, lockInfix))
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if name := entry.Name(); strings.HasPrefix(name, start) && (strings.HasSuffix(name, ".lock") || strings.HasSuffix(name, auditSuffix)) {
			removed, err = true, errors.Join(err, os.Remove(filepath.Join(folder, name)))
		}
	}
	if err != nil {
		err = db.errorf("it is no longer a site, but its lock files cannot be removed (%w); delete %s*.lock by hand", err, start)
	}
	return removed, err
}
