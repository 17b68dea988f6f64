package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A Forker is a DB that can write on several connections at once.
type Forker interface {
	// Fork opens another connection to the same database. It may be called by several goroutines at once.
	Fork() (ForkedDB, error)
	// Forkable reports whether several forks can write a table at once without locking it, and with the same outcome
	// as one after another, while its triggers fire as f says. With searches,
	// they must also be able to find rows by their whole values, in many short transactions.
	Forkable(table *catalog.Table, f Firing, searches bool) (bool, error)
	// Connection identifies the connection of its transactions to a [LockMonitor].
	Connection() (ConnectionID, error)
}

// A ConnectionID is the server's number for a connection.
type ConnectionID int64

// A ForkedDB is a further connection of a [Forker]. It reads no captured changes.
type ForkedDB interface {
	DB
	KeyHolder
	Forker
	// BeginBeside starts a write transaction that waits for no other agent. Each of its statements sees
	// all that was committed before, and so also writes of the application's that are not in the log yet.
	BeginBeside() error
	// SeeCommits makes sure that later searches find the rows which others have committed so far.
	SeeCommits()
	// Overwritten returns a number that grows whenever the transaction, or a trigger
	// in it, updates or deletes a row outside some tables. It fails if the database does not count those.
	Overwritten(except []*catalog.Table) (int64, error)
	// LockWriter keeps other agents from writing until UnlockWriter, or the end of the transaction.
	// It comes before any write to a control table.
	LockWriter() error
	UnlockWriter() error
	// BeginOnSnapshot is BeginRead on the snapshot of the Forker's present transaction, which must be from Begin.
	BeginOnSnapshot() error
	// FindAll is that of a [Batcher].
	FindAll(table *catalog.Table, keys []change.Row) ([]change.Row, error)
	// Monitor returns one that may be used beside the ForkedDB, by another goroutine.
	Monitor() LockMonitor
}

// A LockMonitor sees which connections wait for which.
type LockMonitor interface {
	// Blockers returns, for each of some connections, those that it waits for, directly or by way of others.
	Blockers(waiting []ConnectionID) (map[ConnectionID][]ConnectionID, error)
	// Interrupt makes a connection's present statement fail.
	Interrupt(ConnectionID) error
}
