package conn

import (
	"errors"
	"time"

	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/engine"
)

// Locks takes a connection's locks so that the application's transactions do not fail.
//
// One that has read and then wants to write fails at once, whatever its busy timeout, if another connection has the write lock.
// So the agent does not wait for readers with that lock, as SQLite would have it: it lets go, and tries again.
type Locks struct{ c *Conn }

// Locks returns those of the connection.
func (c *Conn) Locks() Locks { return Locks{c} }

// readersWait is how long a transaction waits for a moment without readers. There may never be one.
const readersWait = time.Second

// BeginWrite starts a transaction that has the write lock. With a rollback journal it begins between the application's
// transactions, and keeps new ones from reading. They then wait where their busy timeout counts. In WAL mode nothing can do that.
func (l Locks) BeginWrite() (err error) {
	patience := time.Now().Add(min(readersWait, l.c.busy.limit/2))
	l.retry(l.c.busy.limit, func() bool {
		if _, err = l.c.Exec("BEGIN EXCLUSIVE"); errors.Is(err, engine.ErrBusy) && time.Now().After(patience) {
			_, err = l.c.Exec("BEGIN IMMEDIATE")
		}
		return !errors.Is(err, engine.ErrBusy)
	})
	return err
}

// TruncateWAL moves the WAL's pages into the database and empties that file. It
// reports false if other connections did not allow that within the wait.
func (l Locks) TruncateWAL(wait time.Duration) (done bool) {
	c := l.c
	if c.db == 0 || c.InTransaction() {
		return false
	}
	return l.retry(wait, func() bool {
		// The passive checkpoint does the copying without keeping writers out.
		lib.Xsqlite3_wal_checkpoint_v2(c.tls, c.db, 0, lib.SQLITE_CHECKPOINT_PASSIVE, 0, 0)
		return lib.Xsqlite3_wal_checkpoint_v2(c.tls, c.db, 0, lib.SQLITE_CHECKPOINT_TRUNCATE, 0, 0) == lib.SQLITE_OK
	})
}

// retry calls try, in which no lock is waited for, until it returns true or the wait is over.
func (l Locks) retry(wait time.Duration, try func() bool) (done bool) {
	defer func(limit time.Duration) { l.c.busy.limit = limit }(l.c.busy.limit)
	l.c.busy.limit = 0
	waiting := busyWait{limit: wait}
	for tries := int32(0); !try(); tries++ {
		if !waiting.sleep(tries) {
			return false
		}
	}
	return true
}
