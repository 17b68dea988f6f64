package sqlite

import (
	"errors"
	"time"
)

func (db *database) Begin() error {
	err := db.begin(func() error { return db.conn.Locks().BeginWrite() })
	if db.writing = db.conn.InTransaction(); db.writing {
		db.journals.prepare()
	}
	return err
}

func (db *database) BeginRead() error {
	return db.begin(func() error {
		_, err := db.conn.Exec("BEGIN")
		return err
	})
}

func (db *database) begin(start func() error) error {
	if err := db.reopenIfReplaced(); err != nil {
		return err
	}
	db.began = time.Now()
	if err := start(); err != nil {
		return err
	}
	db.speller.keys.Reset()
	// Being a read, this also fixes the state that a deferred transaction sees.
	if err := db.refreshCaches(); err != nil {
		return errors.Join(err, db.Rollback())
	}
	db.noteWrites()
	return nil
}

func (db *database) Commit() error {
	if err := db.stale.refillBeforeCommit(); err != nil {
		return err
	}
	if err := db.digests.release(); err != nil {
		return err
	}
	db.journals.removeUnused()
	if err := db.unlessReplaced(); err != nil {
		return err
	}
	if _, err := db.conn.Exec("COMMIT"); err != nil {
		return err
	}
	db.digests.discard()
	db.auditor.endTransaction(true)
	if db.writing {
		db.journals.committed()
		db.noteWrites()
	}
	db.writing, db.altered = false, false
	return db.unlessReplaced()
}

// Snapshot keeps a query open across the commit. SQLite then keeps a
// read lock, so no other writer's changes can come into view.
func (db *database) Snapshot() error {
	pin, err := db.conn.Start("SELECT count(*) FROM main.sqlite_master", nil)
	if err != nil {
		return err
	}
	defer pin.Release()
	if _, err := pin.Step(); err != nil {
		return err
	}
	if err := db.Commit(); err != nil {
		return err
	}
	return db.BeginRead()
}

func (db *database) Rollback() error {
	db.stale.forget()
	db.journals.removeUnused()
	db.digests.discard()
	db.auditor.endTransaction(false)
	db.capture.reader = nil
	// The caches are dropped even if an error, such as a full disk, has rolled the transaction back already.
	if db.altered {
		db.forgetSchema()
		db.altered = false
	}
	if db.writing {
		db.scratch.markIndexesPartial()
		db.writing = false
		defer db.noteWrites()
	}
	if !db.conn.InTransaction() {
		return nil
	}
	_, err := db.conn.Exec("ROLLBACK")
	return err
}

// Version is what a continuous agent polls between its passes, so the WAL file is emptied here.
func (db *database) Version() (int64, error) {
	if err := db.reopenIfReplaced(); err != nil {
		return 0, err
	}
	db.journals.truncateIfDue()
	version, err := db.conn.Int("PRAGMA data_version")
	return db.reopened<<32 + version, err
}

// refreshCaches drops what other connections' commits have made stale.
func (db *database) refreshCaches() error {
	data, err := db.conn.Int("PRAGMA data_version")
	if err != nil || data == db.dataVersion {
		return err
	}
	version, err := db.conn.Int("PRAGMA schema_version")
	if err != nil {
		return err
	}
	db.scratch.markIndexesPartial()
	// New entries may show that an index does not follow the table that it seemed to.
	changed := version != db.schemaVersion || db.parsed != nil && len(db.parsed.Virtuals.Implied()) > 0
	db.dataVersion, db.schemaVersion = data, version
	if !changed {
		return nil
	}
	db.forgetSchema()
	// SQLite compiles against the schema that it last saw, until a query finds it out of date.
	_, err = db.conn.First("SELECT 1 FROM main.sqlite_master LIMIT 1")
	return err
}

func (db *database) forgetSchema() {
	db.parsed, db.rows, db.tempTriggers.ready = nil, nil, false
	db.scratch.forgetLookups()
	db.conn.ClearCache()
}
