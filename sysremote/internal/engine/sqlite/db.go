// Package sqlite implements the engine contract for SQLite files. It captures changes with triggers in plain
// SQL that old versions run too, so that any program's writes are seen. docs/internals/sqlite.md explains how.
package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/internal/fileperm"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// Options say how a database is opened.
type Options = engine.Options

const defaultBusyTimeout = 5 * time.Second

type database struct {
	openFile
	conn *conn.Conn
	// name is the path as the user gave it, and file the absolute one.
	name, file   string
	options      Options
	capture      capture
	digests      digests
	auditor      auditor
	tempTriggers tempTriggers
	stale        staleIndexes
	scratch      scratch
	journals     journals
	ddl          schemaEditor
	speller      speller
	// building is set while a schema is being built from a dump.
	building *schemaBuilder
	// sharedCounts is set if the last dump that was built has a GeoPackage's feature counts as a replicated table.
	sharedCounts bool

	// These caches are valid until another connection changes the database, which the two versions reveal.
	parsed                     *parsedSchema
	rows                       map[*catalog.Table]*rows
	dataVersion, schemaVersion int64
	// writing is set from Begin to Commit or Rollback, and altered if a schema has changed since.
	writing, altered bool
	// began is a moment before the last transaction did.
	began time.Time
}

// Open opens the database in a file. The path is never taken for a URI or for ":memory:".
func Open(path string, o Options) (engine.DB, error) {
	file, err := locate(path, o.Create && !o.ReadOnly)
	if err != nil {
		return nil, err
	}
	o.BusyTimeout = cmp.Or(o.BusyTimeout, defaultBusyTimeout)
	db := &database{name: path, file: file, options: o}
	linkParts(db)
	if o.Create && !o.ReadOnly {
		if err := fileperm.Prepare(file, o.Source); err != nil {
			return nil, db.errorf("the database cannot be created (%w); check this user's permissions on its folder",
				errors.Unwrap(err))
		}
	}
	if err := db.connect(); err != nil {
		return nil, err
	}
	return db, nil
}

func linkParts(db *database) {
	db.openFile = openFile{db: db, reopened: db.reopened}
	db.capture.db, db.tempTriggers.db, db.scratch.db, db.journals.db, db.ddl.db = db, db, db, db, db
	db.stale.db, db.speller = db, speller{db: db}
	db.digests.db, db.auditor.db, db.auditor.schedule.db = db, db, db
}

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

func (db *database) connect() error {
	if !db.options.ReadOnly {
		return connectAs(db, conn.ReadWrite)
	}
	if err := connectAs(db, conn.ReadOnly); !conn.NeedsRecovery(err) {
		return err
	}
	// Only a writer can undo what a killed one left.
	if err := connectAs(db, conn.ReadWrite); err != nil {
		return err
	}
	db.conn.Close()
	return connectAs(db, conn.ReadOnly)
}

func connectAs(db *database, mode conn.Mode) error {
	// Taken first, this is never of a later file than the connection's. If it fails, so does opening.
	opened, _ := os.Stat(db.file)
	db.opened = nil
	c, err := conn.Open(db.file, db.name, mode, db.options.BusyTimeout)
	if err != nil {
		return err
	}
	// The first of these reads the schema, and so shows whether this is a database at all.
	// Whether the application uses secure_delete cannot be seen from here, so what the agent deletes is always overwritten.
	err = c.Run("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", "PRAGMA cache_size = -8192",
		"PRAGMA temp_store = FILE", "PRAGMA main.secure_delete = ON")
	if err != nil {
		c.Close()
		return err
	}
	db.conn, db.opened, db.commits = c, opened, c.Commits()
	return nil
}

func (db *database) Close() error {
	db.scratch.close()
	db.journals.truncateWAL()
	db.conn.Close()
	return nil
}

func (db *database) Schema() engine.Schema   { return schemaManager{db} }
func (db *database) Capture() engine.Capture { return &db.capture }

// schemaManager is the database seen as an [engine.Schema].
type schemaManager struct{ db *database }

// errorf returns an error that names the database.
func (db *database) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", db.name, fmt.Errorf(format, args...))
}

// prefix starts the name of everything that the agent adds.
const prefix = "sysremote"

func hasPrefix(name, start string) bool {
	return catalog.SameName(name[:min(len(name), len(start))], start)
}

// isApplicationName reports whether an object of that name belongs to the application, and not to SQLite or the agent.
func isApplicationName(name string) bool {
	return !hasPrefix(name, prefix) && !hasPrefix(name, "sqlite_")
}

// mapped returns f of each item.
func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// filtered returns the items for which keep is true.
func filtered[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

func commas(items []string) string { return strings.Join(items, ", ") }

func repeated(item string, n int) string { return commas(slices.Repeat([]string{item}, n)) }

// Facts are all false: SQLite runs in this process, has one writer at a time, and captures with triggers.
func (*database) Facts() engine.Facts { return engine.Facts{} }

// The optional roles that this engine implements.
var (
	_ engine.IncrementalScanner = (*rows)(nil)
	_ engine.ControlHider       = schemaManager{}
	_ engine.Reindexer          = schemaManager{}
	_ engine.Auditor            = (*capture)(nil)
	_ engine.Reopener           = (*database)(nil)
	_ engine.Sharer             = (*database)(nil)
	_ engine.Recomputer         = (*capture)(nil)
	_ engine.Suspender          = (*capture)(nil)
)

// insertInto returns an INSERT with a parameter for each column.
func insertInto(table string, columns []string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, commas(columns), repeated("?", len(columns)))
}
