package postgres

import (
	"example.org/dbremote/sysremote/internal/engine"
)

// A forkedDB is a second connection, whose transactions start on its parent's snapshot.
type forkedDB struct {
	*database
	parent *database
}

func (db *database) Fork() (engine.ForkedDB, error) {
	db.capture.hasForked = true
	forked, err := connect(db.server, db.options)
	if err != nil {
		return nil, err
	}
	return forkedDB{database: forked, parent: db}, nil
}

func (b forkedDB) BeginBeside() error {
	if !b.parent.tx.writing || b.parent.tx.initializing || b.tx.open {
		return b.server.errorf("a branch needs a site's write transaction, and none of its own")
	}
	id, err := b.parent.main.value("SELECT quote_literal(pg_export_snapshot())")
	if err != nil {
		return err
	}
	b.capture.forget()
	b.tx.transaction = writeTransaction()
	b.tx.forked = true
	err = b.tx.start("BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT " + id + "; SET CONSTRAINTS ALL DEFERRED")
	if err == nil {
		_, err = b.capture.load()
	}
	if err != nil {
		_ = b.Rollback()
	}
	return err
}

func (b forkedDB) Rejoin(unchanged ...string) error {
	script := "SELECT pg_advisory_xact_lock(" + lockKey("write") + ")"
	for _, table := range unchanged {
		script += "; SELECT FROM " + ourName + "." + quote(table) + " FOR SHARE"
	}
	return b.main.exec(script)
}
