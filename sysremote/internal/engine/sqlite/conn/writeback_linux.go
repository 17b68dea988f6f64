package conn

import (
	"sync"

	"golang.org/x/sys/unix"
	lib "modernc.org/sqlite/lib"
)

// A writeback has the kernel start to store a journal and its database while a large transaction goes on, so that the syncs
// have little left to wait for. It is only a hint: they still do all that is needed, and report every failure.
type writeback struct {
	running sync.Mutex
}

// start does nothing if the last hint is still being carried out.
func (w *writeback) start(journal, database uintptr) {
	if !w.running.TryLock() {
		return
	}
	descriptors := [...]int32{at[lib.TunixFile](journal).Fh, at[lib.TunixFile](database).Fh}
	go func() {
		defer w.running.Unlock()
		for _, fd := range descriptors {
			_ = unix.SyncFileRange(int(fd), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
		}
	}()
}

// wait returns once the files may be closed.
func (w *writeback) wait() {
	w.running.Lock()
	defer w.running.Unlock()
}
