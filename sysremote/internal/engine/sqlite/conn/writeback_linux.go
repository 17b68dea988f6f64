package conn

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"
	lib "modernc.org/sqlite/lib"
)

// A writeback stores a journal and its database while a large transaction goes on, so that SQLite's syncs have little left to wait for.
type writeback struct {
	running sync.Mutex
	// failed is set once the journal could not be synced. Linux reports that only once, so SQLite's own sync would succeed.
	failed bool
}

// start does nothing if the last writeback is still running.
func (w *writeback) start(journalFile, databaseFile uintptr) {
	if !w.running.TryLock() {
		return
	}
	journal, database := int(at[lib.TunixFile](journalFile).Fh), int(at[lib.TunixFile](databaseFile).Fh)
	go func() {
		defer w.running.Unlock()
		// The first and the last call are hints, and consume no error.
		_ = unix.SyncFileRange(database, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		if err := unix.Fdatasync(journal); err != nil && !errors.Is(err, unix.EINTR) {
			w.failed = true
		}
		// A journal is seldom read, and freeing its pages would otherwise delay the commit.
		_ = unix.Fadvise(journal, 0, 0, unix.FADV_DONTNEED)
	}()
}

// wait returns once the files may be closed, with the result that a sync of the journal is to have.
func (w *writeback) wait() int32 {
	w.running.Lock()
	defer w.running.Unlock()
	if w.failed {
		return lib.SQLITE_IOERR_FSYNC
	}
	return lib.SQLITE_OK
}
