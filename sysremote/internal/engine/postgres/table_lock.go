package postgres

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
)

// A lockMode is how much of the application a table's lock shuts out. A higher one includes a lower.
type lockMode int

const (
	noWriters lockMode = iota + 1
	noReaders
)

// tableLocks are by quoted name.
type tableLocks map[string]lockMode

func (l *tableLocks) raise(table string, mode lockMode) {
	if *l == nil {
		*l = tableLocks{}
	}
	(*l)[table] = max((*l)[table], mode)
}

func (l *tableLocks) raiseAll(others tableLocks) {
	for table, mode := range others {
		l.raise(table, mode)
	}
}

// While we wait for a table, the application queues behind us, and a transaction of its own that
// holds one table and wants another may deadlock with us. So each try ends well before the server
// would look for a deadlock, and gives back all that it got.
const (
	firstLockWait      = 20 * time.Millisecond
	longestLockAttempt = 500 * time.Millisecond
)

// A tableLocker locks the application's tables until the transaction ends.
type tableLocker struct{ db *database }

// A lockAttempt locks several tables, or none.
type lockAttempt struct {
	db     *database
	wanted tableLocks
	// order starts with the tables that were last in the way, and so converges on the order in which the application takes them.
	order []string
	// wait is the wait for one table, and limit for all.
	wait, limit time.Duration
}

// lockAll locks tables until the transaction ends. It tries until the busy timeout, and takes no snapshot.
// late says that there is one already. Then we may hold rows that the application waits for, so it tries only once.
func (l tableLocker) lockAll(wanted tableLocks, late bool) error {
	a := lockAttempt{db: l.db, wanted: wanted, wait: firstLockWait, limit: longestLockAttempt}
	held := func(table string) bool { return l.db.tx.locked[table] >= wanted[table] }
	a.order = slices.DeleteFunc(slices.Sorted(maps.Keys(wanted)), held)
	if len(a.order) == 0 {
		return nil
	}
	shown, err := l.db.main.unprepared("SHOW deadlock_timeout")
	if err != nil {
		return err
	}
	// The units that Go does not know are minutes and longer.
	if timeout, err := time.ParseDuration(string(shown[0][0])); err == nil {
		a.limit = min(a.limit, timeout/2)
	}
	for deadline := time.Now().Add(l.db.options.BusyTimeout); ; time.Sleep(a.wait) {
		err := l.db.main.withSavepoint(a.try)
		if err == nil && !late {
			l.db.tx.locked.raiseAll(wanted)
		}
		if !hasCode(err, codeLockTimeout) || late {
			return err
		}
		if time.Now().After(deadline) {
			return l.db.server.staysInUse(a.order[0], err)
		}
	}
}

func (a *lockAttempt) try() error {
	// This mode stops no reader or writer, so it may wait for as long as autovacuum takes to give way.
	if err := a.db.main.exec("LOCK TABLE " + a.order[0] + " IN SHARE UPDATE EXCLUSIVE MODE"); err != nil {
		return err
	}
	end := time.Now().Add(a.limit)
	for i, table := range a.order {
		mode := "SHARE ROW EXCLUSIVE"
		if a.wanted[table] == noReaders {
			mode = "ACCESS EXCLUSIVE"
		}
		err := a.db.main.exec(lockTimeoutSQL(min(a.wait, time.Until(end))) + "; LOCK TABLE " + table + " IN " + mode + " MODE")
		if err == nil {
			continue
		}
		if i == 0 {
			a.wait = min(2*a.wait, a.limit)
		}
		a.order = slices.Insert(slices.Delete(a.order, i, i+1), 0, table)
		return err
	}
	return a.db.main.exec(lockTimeoutSQL(a.db.options.BusyTimeout))
}

func lockTimeoutSQL(wait time.Duration) string {
	return "SET LOCAL lock_timeout = " + strconv.FormatInt(min(max(wait.Milliseconds(), 1), math.MaxInt32), 10)
}

func (sv *server) staysInUse(table string, cause error) error {
	return sv.newError(engine.ErrBusy, cause, "table "+table+" must be locked for a moment, and the application's transactions "+
		"keep it in use; try again later, or raise --busy-timeout")
}

// lockOrRetry locks tables in the middle of a transaction. If they are in use, the next try starts with that.
func (l tableLocker) lockOrRetry(wanted tableLocks) error {
	if l.db.tx.forked {
		return l.db.server.retry("a table must be locked, which would shut out the other workers")
	}
	err := l.lockAll(wanted, !l.db.tx.initializing)
	if l.db.tx.initializing || !hasCode(err, codeLockTimeout) {
		return err
	}
	l.db.tx.hints.lock.raiseAll(wanted)
	return l.db.server.retry("the application is using a table that must be locked for a moment")
}

// forgetAbsent drops the hints to lock tables that are gone, or that only a failed try had made.
func (l tableLocker) forgetAbsent() error {
	for table := range l.db.tx.hints.lock {
		if there, err := l.db.main.value("SELECT to_regclass($1)", table); err != nil {
			return err
		} else if there == "" {
			delete(l.db.tx.hints.lock, table)
		}
	}
	return nil
}

// requireEarlyLock makes sure that tables were locked before the snapshot, by starting again if they were not. A row that
// was committed in between would reach the log only after its table had changed its shape.
func (l tableLocker) requireEarlyLock(tables ...string) error {
	var late []string
	for _, table := range tables {
		if l.db.tx.locked[table] == noReaders || l.db.tx.initializing {
			continue
		}
		// A name that no other connection knows was given in this transaction, which has the lock.
		err := l.db.side.runReconnecting(func() error {
			seen, err := l.db.side.value("SELECT to_regclass($1)", table)
			if seen != "" {
				late = append(late, table)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, table := range late {
		l.db.tx.hints.lock.raise(table, noReaders)
	}
	if len(late) > 0 {
		return l.db.server.retry("table " + late[0] + " must be locked before it can be altered")
	}
	return nil
}
