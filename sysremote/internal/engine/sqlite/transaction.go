package sqlite

import "errors"

func (db *database) Begin() error {
	err := db.begin("BEGIN IMMEDIATE")
	if db.writing = db.conn.InTransaction(); db.writing {
		db.journals.prepare()
	}
	return err
}

func (db *database) BeginRead() error { return db.begin("BEGIN") }

func (db *database) begin(sql string) error {
	if _, err := db.conn.Exec(sql); err != nil {
		return err
	}
	// Being a read, this also fixes the state that a deferred transaction sees.
	if err := db.catchUp(); err != nil {
		return errors.Join(err, db.Rollback())
	}
	return nil
}

func (db *database) Commit() error {
	db.journals.removeUnused()
	if _, err := db.conn.Exec("COMMIT"); err != nil {
		return err
	}
	if db.writing {
		db.journals.committed()
	}
	db.writing, db.altered = false, false
	return nil
}

// Snapshot keeps a query open across the commit. SQLite then only lowers the
// lock to a reader's, so no other writer's work can come into view.
func (db *database) Snapshot() error {
	pin, err := db.conn.Prepare("SELECT count(*) FROM main.sqlite_master")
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
	db.journals.removeUnused()
	// A full disk may have ended the transaction already, and what we knew of it is as stale.
	if db.altered {
		db.forgetSchema()
		db.altered = false
	}
	if db.writing {
		db.doubtLookups()
		db.writing = false
	}
	if !db.conn.InTransaction() {
		return nil
	}
	_, err := db.conn.Exec("ROLLBACK")
	return err
}

// Version is what a continuous agent polls between its passes, so the WAL file is emptied here.
func (db *database) Version() (int64, error) {
	db.journals.truncateIfDue()
	return db.conn.Int("PRAGMA data_version")
}

// catchUp forgets what other connections have made untrue.
func (db *database) catchUp() error {
	data, err := db.conn.Int("PRAGMA data_version")
	if err != nil || data == db.dataVersion {
		return err
	}
	version, err := db.conn.Int("PRAGMA schema_version")
	if err != nil {
		return err
	}
	db.doubtLookups()
	changed := version != db.schemaVersion
	db.dataVersion, db.schemaVersion = data, version
	if !changed {
		return nil
	}
	db.forgetSchema()
	// SQLite compiles against the schema that it last saw, until a query finds it out of date.
	_, err = db.conn.First("SELECT 1 FROM main.sqlite_master LIMIT 1")
	return err
}

// current makes sure that what is kept about the database is true. Within a transaction it stays so.
func (db *database) current() error {
	if db.conn.InTransaction() {
		return nil
	}
	return db.catchUp()
}

func (db *database) forgetSchema() {
	db.known, db.rows, db.copies.ready = nil, nil, false
	db.forgetLookups()
	db.conn.Forget()
}

// alter runs statements that change the schema.
func (db *database) alter(statements ...string) error {
	if len(statements) == 0 {
		return nil
	}
	db.altering()
	return db.conn.Run(statements...)
}

func (db *database) altering() {
	// If this is rolled back, another connection may reach the same schema_version by other changes.
	db.altered, db.schemaVersion = true, -1
	db.forgetSchema()
}
