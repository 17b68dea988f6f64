package postgres

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
)

// A forkedDB is a further connection to its parent's database.
type forkedDB struct {
	*database
	parent *database
}

func (db *database) Fork() (engine.ForkedDB, error) {
	forked, err := connect(db.server, db.options)
	if err != nil {
		return nil, err
	}
	return forkedDB{database: forked, parent: db}, nil
}

// maxSearchedBytes is the largest table that is worth scanning anew in each of a fork's transactions.
const maxSearchedBytes = 4 << 20

// Forkable refuses the constraints that the engine checks itself, which it does under a lock on the table.
// It also refuses checks and triggers that may read other rows, since a fork does not see what the others have written.
func (db *database) Forkable(table *catalog.Table, f engine.Firing, searches bool) (bool, error) {
	s, err := db.tableInfo(table)
	if err != nil || s.DeferrableUniques || len(s.unjudged) > 0 || s.checksReadTables {
		return false, err
	}
	if reads, err := (triggers{db}).mayRead(s, f); reads || err != nil {
		return false, err
	} else if !searches {
		return true, nil
	}
	small, err := db.main.value(`SELECT sum(pg_relation_size(part)) <= $2
		FROM (`+partsSQL+`) parts(part)`,
		oidText(s.OID), strconv.Itoa(maxSearchedBytes))
	return small == sqlTrue, err
}

// Connection asks the server, since a pooler makes up the number that it gives its client.
func (db *database) Connection() (engine.ConnectionID, error) {
	pid, err := db.main.value("SELECT pg_backend_pid()")
	return engine.ConnectionID(number(pid)), err
}

func (f forkedDB) BeginBeside() error {
	if f.tx.open {
		return f.server.errorf("a transaction is open already")
	}
	f.capture.forget()
	f.tx.transaction, f.tx.hints = writeTransaction(), retryHints{}
	f.tx.forked = true
	err := f.main.exec("BEGIN ISOLATION LEVEL READ COMMITTED; SET CONSTRAINTS ALL DEFERRED")
	if err == nil {
		_, err = f.capture.load()
	}
	if err != nil {
		_ = f.Rollback()
	}
	return err
}

func (f forkedDB) SeeCommits() { f.tx.lookups.forget() }

func (f forkedDB) Overwritten(except []*catalog.Table) (int64, error) {
	found, err := f.main.queryArrays(`
		SELECT current_setting('track_counts')::bool,
			coalesce(sum(pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid)), 0)
		FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't' AND relnamespace <> 'pg_catalog'::regnamespace
			AND coalesce(pg_partition_root(oid), oid) <> ALL ($1::text[]::regclass[])`, mapped(except, ddl.QuotedName))
	if err != nil {
		return 0, err
	} else if found[0][0] != sqlTrue {
		return 0, f.server.errorf("track_counts is off, so what triggers write cannot be counted")
	}
	return number(found[0][1]), nil
}

func (f forkedDB) LockWriter() error {
	f.tx.holdsWriter = true // A statement that is interrupted may have got the lock all the same.
	return f.main.exec(lockWriterSQL)
}

func (f forkedDB) UnlockWriter() error {
	err := f.main.exec(unlockWriterSQL)
	f.tx.holdsWriter = err != nil
	return err
}

func (f forkedDB) BeginOnSnapshot() error {
	if !f.parent.tx.writing || f.parent.tx.initializing || f.tx.open {
		return f.server.errorf("a fork needs a site's write transaction for its snapshot, and none of its own")
	}
	id, err := f.parent.main.value("SELECT quote_literal(pg_export_snapshot())")
	if err != nil {
		return err
	}
	f.tx.transaction = transaction{open: true}
	if err = f.main.exec(beginRead + "; SET TRANSACTION SNAPSHOT " + id); err != nil {
		_ = f.Rollback()
	}
	return err
}

// Monitor uses the side connection, for which a fork has no other use.
func (f forkedDB) Monitor() engine.LockMonitor { return lockMonitor{f.side} }

type lockMonitor struct{ session *session }

func (m lockMonitor) Blockers(waiting []engine.ConnectionID) (map[engine.ConnectionID][]engine.ConnectionID, error) {
	if err := m.session.open(); err != nil {
		return nil, err
	}
	pids := mapped(waiting, func(id engine.ConnectionID) string { return strconv.FormatInt(int64(id), 10) })
	pairs, err := m.session.query(`WITH RECURSIVE waits(waiter, blocker) AS (
			SELECT pid, unnest(pg_blocking_pids(pid)) FROM unnest($1::int[]) pid
			UNION SELECT waiter, unnest(pg_blocking_pids(blocker)) FROM waits)
		SELECT waiter, blocker FROM waits`, "{"+commas(pids)+"}")
	blockers := map[engine.ConnectionID][]engine.ConnectionID{}
	for _, pair := range pairs {
		waiter := engine.ConnectionID(number(pair[0]))
		blockers[waiter] = append(blockers[waiter], engine.ConnectionID(number(pair[1])))
	}
	return blockers, err
}

func (m lockMonitor) Interrupt(id engine.ConnectionID) error {
	if err := m.session.open(); err != nil {
		return err
	}
	_, err := m.session.value("SELECT pg_cancel_backend($1)", strconv.FormatInt(int64(id), 10))
	return err
}
