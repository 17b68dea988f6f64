package sqlite

import (
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

func TestAuditCutsAPageThatOvergrewAfterItWasVerified(t *testing.T) {
	s := newSite(t, "CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES(1, 0), (1000000, 0)")
	auditor := s.Capture().(engine.Auditor)
	var inserts, found []change.Change
	for id := 2; id < 1500; id++ {
		inserts = append(inserts, change.Change{Op: change.Insert, New: row(id, 0)})
	}
	s.within(func() {
		check(t, auditor.Track())
		equal(t, must(s.Apply(s.tables[0], inserts)), len(inserts))
		unsure := must(auditor.Audit(func(c *change.Change) error { found = append(found, *c); return nil }))
		equal(t, len(unsure)+len(found), 0)
	})
	equal(t, s.query("SELECT count(*), sum(suspect) FROM sysremotedigest WHERE first >= x'02'"), "[6 0]")
}
