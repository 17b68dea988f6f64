// Package sqlite implements the engine contract for SQLite files. It captures changes with triggers in plain
// SQL that old versions run too, so that any program's writes are seen. docs/internals/sqlite.md explains how.
package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"example.org/dbremote/internal/fileperm"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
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
	parsed                     *dbschema.Schema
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

// errorf returns an error that names the database.
func (db *database) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", db.name, fmt.Errorf(format, args...))
}

// Facts are all false: SQLite runs in this process, has one writer at a time, and captures with triggers.
func (*database) Facts() engine.Facts { return engine.Facts{LocalTriggers: true} }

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
