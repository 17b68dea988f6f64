package sqlite

import (
	"runtime"
	"testing"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

func TestTheAgentBeginsBetweenTheApplicationsTransactions(t *testing.T) {
	for _, mode := range []string{"DELETE", "WAL"} {
		s := plainSite(t, "PRAGMA journal_mode = "+mode+";"+simple)
		db := open(t, s.path, Options{})
		s.write("BEGIN; SELECT * FROM t")
		begun := make(chan error, 1)
		started := time.Now()
		go func() { begun <- db.Begin() }()
		time.Sleep(20 * time.Millisecond)
		// On a busy machine the agent may have run out of patience by now.
		if len(begun) > 0 && time.Since(started) < 250*time.Millisecond {
			t.Fatalf("in %s mode the agent has taken the lock beside a reader, whose write would now fail", mode)
		}
		s.write("COMMIT")
		check(t, <-begun)
	}
}

func TestAReaderThatStaysDoesNotKeepTheAgentOutInWALMode(t *testing.T) {
	s := plainSite(t, "PRAGMA journal_mode = WAL;"+simple)
	db := open(t, s.path, Options{BusyTimeout: 10 * time.Millisecond})
	s.write("BEGIN; SELECT * FROM t")
	check(t, db.Begin())
	check(t, db.Commit())
}

func TestOpenElsewhereSeesAnIdleConnection(t *testing.T) {
	s := plainSite(t, simple)
	sharer := s.DB.(engine.Sharer)
	equal(t, sharer.OpenElsewhere(), true)
	check(t, s.app.Close())
	equal(t, sharer.OpenElsewhere(), runtime.GOOS != "linux")
}

func TestTheAuditLooksPastWaitingChangesWithoutTheWriteLock(t *testing.T) {
	const forget = "; DELETE FROM sysremotecapture WHERE n = (SELECT max(n) FROM sysremotecapture)"
	for missed, due := range map[string]bool{"": false, "; UPDATE t SET v = 'missed' WHERE id = 7" + forget: true} {
		s := newSite(t, "CREATE TABLE t(id INTEGER PRIMARY KEY, v);"+series(1000)+"INSERT INTO t SELECT i, i FROM n")
		auditor := s.Capture().(engine.Auditor)
		s.within(func() { check(t, auditor.Track()) })
		s.write(series(600) + "INSERT INTO t(v) SELECT i FROM n; DELETE FROM t WHERE id = 500" + missed)
		check(t, s.BeginRead())
		equal(t, must(auditor.AuditDue()), due)
		check(t, s.Commit())
		equal(t, s.DB.(*database).auditor.schedule.due(), due)

		equal(t, len(s.drain()) > 600, true)
		found := 0
		s.within(func() { must(auditor.Audit(func(*change.Change) error { found++; return nil })) })
		equal(t, found > 0, due)
	}
}
