package postgres

import (
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// transactions begins and ends the agent's transactions, one at a time.
type transactions struct {
	db *database
	transaction
	hints retryHints
}

// A transaction is what the engine knows of the present one.
type transaction struct {
	open, writing bool
	// holdsWriter is set while it keeps other agents from writing.
	holdsWriter bool
	// initializing is set in the transaction that makes the database a site. No log starts from
	// its snapshot, so it has none, and locks each table that it reads.
	initializing bool
	// afterSnapshot is set after Snapshot, and forked in the transaction of a forkedDB.
	afterSnapshot, forked bool
	// snapshot is in the server's words, and empty until it is first needed.
	snapshot string
	// locked holds the tables that nobody else has written since the snapshot, and nobody can.
	locked tableLocks
	// uncaptured is set once capture can tell this transaction from the application's, and
	// replica once the application's triggers are off.
	uncaptured, replica bool
	// counted holds the written tables that have a sequence. sequences is nil until it is first needed.
	counted   map[string]*catalog.Table
	sequences map[sequenceName]*ddl.Sequence
	// unchecked holds the deferrable constraints that were written under, by their indexes' oids.
	unchecked map[string]*deferredCheck
	// broken holds the unjudged foreign keys that were broken, by their oids.
	broken  map[string]brokenKey
	lookups lookups
	// wrappingKey is nil until it has been read.
	wrappingKey []byte
	// created is set if it may have added to the agent's schema.
	created bool
	// hasConverters is set by createConverters.
	hasConverters bool
	// written holds the tables that the agent has written, or has read changes to.
	written  map[string]bool
	triggers triggersTx
	// batch is nil outside one. childFetches counts the batches that have scanned a table for children.
	batch        *batch
	childFetches map[*reference]int
}

func writeTransaction() transaction {
	return transaction{
		open: true, writing: true,
		counted: map[string]*catalog.Table{}, unchecked: map[string]*deferredCheck{}, broken: map[string]brokenKey{},
		childFetches: map[*reference]int{},
	}
}

func (t *transactions) Begin() error {
	switch {
	case t.db.options.ReadOnly:
		return t.db.server.errorf("it was opened to be read only")
	case t.open:
		return t.db.server.errorf("a transaction is open already")
	}
	// The lock comes first, so that the snapshot holds the work of the agent before us.
	if err := t.start(lockWriterSQL); err != nil {
		return err
	}
	t.transaction = writeTransaction()
	t.holdsWriter = true
	if err := t.beginWriting(); err != nil {
		t.hints.lock = nil // One of them may be gone.
		_ = t.Rollback()
		return err
	}
	return nil
}

// beginWriting ends with an empty SELECT, which makes the server take the snapshot.
func (t *transactions) beginWriting() (err error) {
	if t.initializing, err = t.db.capture.begin(); err != nil {
		return err
	}
	if err := t.db.locker.forgetAbsent(); err != nil {
		return err
	}
	script := "BEGIN ISOLATION LEVEL REPEATABLE READ"
	if t.initializing {
		script = "BEGIN ISOLATION LEVEL READ COMMITTED"
	}
	if t.hints.refusedCommits <= plainRetries {
		script += "; SET CONSTRAINTS ALL DEFERRED"
	} else {
		script += "; SET CONSTRAINTS ALL IMMEDIATE"
	}
	if len(t.hints.lock) > 0 {
		if err := t.db.main.exec(script); err != nil {
			return err
		}
		if err := t.db.locker.lockAll(t.hints.lock, false); err != nil {
			return err
		}
		return t.db.main.exec("SELECT")
	}
	return t.db.main.exec(script + "; SELECT")
}

func (t *transactions) BeginRead() error {
	if t.open {
		return t.db.server.errorf("a transaction is open already")
	}
	if err := t.start(beginRead + "; SELECT"); err != nil {
		return err
	}
	t.transaction = transaction{open: true}
	t.db.capture.forget()
	return nil
}

const beginRead = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

// start runs a script outside any transaction. After a restart of the server, the locks are taken anew.
func (t *transactions) start(script string) error {
	return t.db.main.runReconnecting(func() error {
		if err := t.db.agentLocks.renew(t.db.main.conn); err != nil {
			return err
		}
		return t.db.main.exec(script)
	})
}

// snapshotSQL counts the transaction itself as running, which the server does not: a later Read may need what it writes.
const snapshotSQL = `SELECT concat(s, CASE WHEN own < pg_snapshot_xmax(s) THEN ',' || own END)
	FROM pg_current_snapshot() s, pg_current_xact_id_if_assigned() own`

// currentSnapshot returns what the present transaction sees.
func (t *transactions) currentSnapshot() (text string, err error) {
	if t.snapshot != "" {
		return t.snapshot, nil
	}
	if text, err = t.db.main.value(snapshotSQL); t.open && !t.initializing {
		t.snapshot = text
	}
	return text, err
}

// inWrite runs work in the present transaction, or else in one of its own.
func (t *transactions) inWrite(work func() error) error {
	if t.open {
		return work()
	}
	if err := t.Begin(); err != nil {
		return err
	}
	if err := work(); err != nil {
		_ = t.Rollback()
		return err
	}
	return t.Commit()
}

func (t *transactions) Commit() error {
	if !t.open {
		return t.db.server.errorf("there is no transaction to commit")
	}
	if err := t.commit("COMMIT"); err != nil {
		_ = t.Rollback()
		return err
	}
	t.finish(true)
	return nil
}

func (t *transactions) commit(script string) error {
	if failed := t.db.main.queue.failed; failed != nil {
		return failed
	}
	if !t.db.main.isOpen() || t.db.main.conn.PgConn().TxStatus() == 'E' {
		return t.db.server.newError(engine.ErrBusy, nil, "the transaction was broken off; nothing is lost, so try again later")
	}
	if t.writing {
		steps := []func() error{
			triggers{t.db}.restore, t.checkBroken, t.db.deferred.check, t.db.sequences.advanceAll, t.db.samples.refresh,
			t.handOver, t.db.capture.raiseIdleLimit, t.db.capture.persistSlot, t.markWrites,
		}
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
	}
	// Deferred triggers run now.
	err := t.db.main.exec(strings.Join(append(t.db.main.locale.enter(), script), "; "))
	if refusal := constraintErrorOf(err); refusal != nil && t.hints.refusedCommits <= plainRetries {
		t.hints.refusedCommits++ // A row of the application's may be the cause, which the next try sees.
		return t.db.server.retry(refusal.Reason)
	}
	if err == nil && t.writing {
		t.hints = retryHints{}
	}
	return err
}

// finish tidies up after the server's transaction has ended.
func (t *transactions) finish(committed bool) {
	t.db.capture.end(committed)
	if t.holdsWriter && t.db.main.exec(unlockWriterSQL) != nil {
		t.db.main.close()
	}
	t.db.snapshotReader.close()
	t.transaction = transaction{}
}

func (t *transactions) Rollback() error {
	if !t.open {
		return nil
	}
	t.db.main.queue = queue{}
	if t.db.main.inTransaction() && t.db.main.exec("ROLLBACK") != nil {
		t.db.main.close() // That rolls back too.
	}
	t.db.forgetSchema()
	t.finish(false)
	return nil
}

// Snapshot hands the transaction's view of the application's tables to another
// connection. The agent's own tables are read anew, before any other agent can write them.
func (t *transactions) Snapshot() error {
	if !t.writing || t.initializing || t.uncaptured {
		return t.db.server.errorf("a snapshot needs a site, and a write transaction that has left the application's tables alone")
	}
	if err := t.exportSnapshot(); err != nil {
		return err
	}
	if err := t.commit("COMMIT; " + beginRead + "; SELECT"); err != nil {
		return err
	}
	t.db.capture.end(true)
	t.transaction = transaction{open: true, afterSnapshot: true}
	if err := t.db.main.exec(unlockWriterSQL); err != nil {
		t.db.main.close()
		return err
	}
	if len(t.db.capture.tables) == 0 {
		return nil
	}
	// A table that is emptied or rewritten looks empty to every older snapshot.
	return t.db.snapshotReader.exec("LOCK TABLE " + commas(mapped(t.db.capture.tables, ddl.QuotedName)) + " IN ACCESS SHARE MODE")
}

func (t *transactions) exportSnapshot() error {
	id, err := t.db.main.value("SELECT quote_literal(pg_export_snapshot())")
	if err != nil {
		return err
	}
	if err := t.db.snapshotReader.open(); err != nil {
		return err
	}
	return t.db.snapshotReader.exec(beginRead + "; SET TRANSACTION SNAPSHOT " + id)
}

// reader returns the connection on which the application's rows are read.
func (t *transactions) reader() *session {
	if t.afterSnapshot {
		return t.db.snapshotReader
	}
	return t.db.main
}

// Version also changes with a commit in another database of the server.
func (t *transactions) Version() (version int64, err error) {
	read := func() error {
		snapshot, err := t.currentSnapshot()
		version = digest(snapshot)
		return err
	}
	if t.open {
		err = read()
		return version, err
	}
	err = t.db.main.runReconnecting(read)
	return version, err
}
