// Package engine is the contract between replication's rules and a database.
// An engine knows its SQL and its way of capture, and nothing of peers or conflicts.
//
// Every engine keeps the roles in [DB], and those in optional.go that suit its database.
// docs/internals/engines.md says what a new engine must write.
package engine

import (
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A DB is one connection, for one goroutine at a time. What is written through
// it is not captured, starts no foreign key action, and runs nothing of the
// application's triggers that writes to a captured table, except within [Triggers.Run].
//
// Rows and changes that a DB passes to a function are valid until that function
// returns. Their Values may be kept.
type DB interface {
	Facts() Facts
	Transactions
	Control
	Capture() Capture
	Schema() Schema
	Counters() Counters
	Targets() Targets
	Triggers() Triggers
	// Rows gives access to a table. It is cheap, and valid until the schema changes.
	Rows(table *catalog.Table) Rows
	// Apply makes inserts, updates and deletes to one table, in order and as fast as it can.
	// It stops before the first one that breaks a constraint or updates a missing row, and
	// returns how many it made. To delete a missing row is to do nothing.
	// An insert keeps its [change.Change.Rowid] if the table has hidden rowids, and that one is free.
	Apply(table *catalog.Table, changes []change.Change) (int, error)
	// Lock keeps other agents, in any process, from the named work until release
	// is called or the process dies. If another has it, the error is [ErrLockHeld].
	Lock(name string) (release func(), err error)
	// Uninstall removes all that was ever added to the database, in a transaction of its own.
	// It works when capture is broken, and also removes what a killed process has left.
	// It fails, and changes nothing, if something of the application's depends on what would go.
	Uninstall(how Uninstallation) (Uninstalled, error)
	Close() error
}

// Options say how a database is opened.
type Options struct {
	// Create makes a database that is a file, if it is missing.
	Create bool
	// Source is the file that such a database's content comes from, and so its permissions. Without one it is private.
	Source string
	// ReadOnly refuses every write but those to temporary tables.
	ReadOnly bool
	// BusyTimeout is how long to wait for a lock, and for a server that says nothing. 0 means 5 seconds.
	BusyTimeout time.Duration
}

// Facts are the ways in which engines differ that matter to the rules above them.
// Those rules ask for a fact, and never which engine they run on.
type Facts struct {
	// RoundTrips is set if a call costs far more than a row, so that changes are worth collecting.
	RoundTrips bool
	// ConcurrentWrites is set if the application goes on writing during a transaction from Begin.
	// Otherwise it waits, so long work is cut into short transactions with a pause between them.
	ConcurrentWrites bool
	// LogCapture is set if capture reads the database's own log. It then sees a write only once that
	// is committed, Capture.Waiting costs as much as Capture.Read, and reading may give Capture.Check
	// more to report.
	LogCapture bool
	// Sequences is set if a key's counter takes no notice of the ids that the application chooses itself.
	Sequences bool
	// Typed is set if the database has types for what has a [catalog.Meaning], so that no spelling applies to it.
	Typed bool
	// LocalTriggers is set if a trigger's writes to tables that are not replicated run on every replicated change.
	LocalTriggers bool
}

// Transactions are a DB's, one at a time.
type Transactions interface {
	// Begin starts a transaction that sees no write of anybody else's to a captured table, except
	// those that Capture.Read passes on. With [Facts.ConcurrentWrites], any step may give [ErrRetry].
	Begin() error
	// BeginRead starts a transaction that sees one state and writes nothing.
	BeginRead() error
	// Commit ends either kind. What was written is durable when it returns.
	Commit() error
	// Snapshot commits, and goes straight on as BeginRead on exactly the state committed.
	// The transaction must have written no rows of the application's.
	Snapshot() error
	// Rollback ends the transaction, if there is one.
	Rollback() error
	// Version differs from its last result if another connection has committed since.
	Version() (int64, error)
}
