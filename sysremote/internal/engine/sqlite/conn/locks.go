package conn

import (
	"errors"
	"time"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/engine"
)

// Locks takes a connection's locks so that the application's transactions do not fail.
//
// One that has read and then wants to write fails at once, whatever its busy timeout, if another connection has the write lock
// or has committed meanwhile. So the agent waits for readers before it takes that lock, where SQLite would wait with it.
type Locks struct{ c *Conn }

// Locks returns those of the connection.
func (c *Conn) Locks() Locks { return Locks{c} }

// A transaction waits only so long for a moment without readers, since there may be none.
const (
	readersWait = time.Second
	// In WAL mode it is usual that readers stay. After a wait in vain, there is no other for walWaitsEvery.
	walReadersWait, walWaitsEvery = 250 * time.Millisecond, 10 * time.Second
)

// BeginWrite starts a transaction that has the write lock, if possible between the application's transactions. With a rollback
// journal it keeps new ones from reading, so that they wait where their busy timeout counts. In WAL mode nothing can do that.
func (l Locks) BeginWrite() (err error) {
	busy, started := l.c.busy, time.Now()
	longest := busy.limit / 2
	patient := func(wait time.Duration) bool { return time.Since(started) < min(wait, longest) }
	waitsInWAL := time.Since(busy.readersStayed) > walWaitsEvery
	l.retry(busy.limit, func() bool {
		walReaders := waitsInWAL && l.hasWALReaders()
		if walReaders && patient(walReadersWait) {
			return false
		}
		if _, err = l.c.Exec("BEGIN EXCLUSIVE"); errors.Is(err, engine.ErrBusy) && !patient(readersWait) {
			_, err = l.c.Exec("BEGIN IMMEDIATE")
		}
		if walReaders && err == nil {
			busy.readersStayed = time.Now()
		}
		return !errors.Is(err, engine.ErrBusy)
	})
	return err
}

// hasWALReaders reports whether another connection is in a transaction, in WAL mode. Each holds one of the WAL's
// read locks. This tries those as a checkpoint does, so a reader that comes just then tries again by itself.
func (l Locks) hasWALReaders() bool {
	const firstReadLock = 3
	file := l.file()
	if file == 0 {
		return false
	}
	methods := at[lib.Tsqlite3_io_methods](at[lib.Tsqlite3_file](file).FpMethods)
	lock := functionAt[func(tls *libc.TLS, file uintptr, first, count, flags int32) int32](methods.FxShmLock)
	for slot := int32(firstReadLock); slot < lib.SQLITE_SHM_NLOCK; slot++ {
		if code := lock(l.c.tls, file, slot, 1, lib.SQLITE_SHM_LOCK|lib.SQLITE_SHM_EXCLUSIVE); code != lib.SQLITE_OK {
			return code == lib.SQLITE_BUSY // Without a WAL it is another error.
		}
		lock(l.c.tls, file, slot, 1, lib.SQLITE_SHM_UNLOCK|lib.SQLITE_SHM_EXCLUSIVE)
	}
	return false
}

// file returns the library's object for the database's file, or 0 if that is not open.
func (l Locks) file() uintptr {
	const pointerSize = 8
	c := l.c
	out := c.tls.Alloc(pointerSize)
	defer c.tls.Free(pointerSize)
	if c.db == 0 || lib.Xsqlite3_file_control(c.tls, c.db, 0, lib.SQLITE_FCNTL_FILE_POINTER, out) != lib.SQLITE_OK {
		return 0
	}
	if file := *at[uintptr](out); at[lib.Tsqlite3_file](file).FpMethods != 0 {
		return file
	}
	return 0
}

// TruncateWAL moves the WAL's pages into the database and empties that file. It
// reports false if other connections did not allow that within the wait.
func (l Locks) TruncateWAL(wait time.Duration) (done bool) {
	c := l.c
	if c.db == 0 || c.InTransaction() {
		return false
	}
	// To a reader that then wants to write, this is like another connection's commit.
	l.retry(wait, func() bool { return !l.hasWALReaders() })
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
