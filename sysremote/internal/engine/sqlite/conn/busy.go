package conn

import (
	"time"
	"unsafe"

	"modernc.org/libc"
	lib "modernc.org/sqlite/lib"
)

// longestPause is short, so that the agent gets the lock beside an application that writes all the time.
const longestPause = 10 * time.Millisecond

// A busyWait is the state of a connection's wait for a lock.
type busyWait struct {
	limit    time.Duration
	deadline time.Time
	// timedOut is set when a wait has run out. SQLite does not report that if it only wanted to
	// make room in its cache: it lets the cache grow, and waits again at each statement.
	timedOut bool
	// readersStayed is when the write lock was last taken beside readers in WAL mode, after waiting for them.
	readersStayed time.Time
}

func (c *Conn) waitForLocks(limit time.Duration) {
	c.busy = &busyWait{limit: limit}
	lib.Xsqlite3_busy_handler(c.tls, c.db, addressOf(onBusy), uintptr(unsafe.Pointer(c.busy)))
}

func onBusy(_ *libc.TLS, state uintptr, tries int32) (again int32) {
	if at[busyWait](state).sleep(tries) {
		return 1
	}
	return 0
}

// sleep follows a try that has failed, counted from 0, and reports whether there is time for another.
func (p *busyWait) sleep(tries int32) bool {
	if tries == 0 {
		p.deadline = time.Now().Add(p.limit)
	}
	left := time.Until(p.deadline)
	if left <= 0 {
		p.timedOut = true
		return false
	}
	time.Sleep(min(time.Duration(tries+1)*time.Millisecond, longestPause, left))
	return true
}
