package enginetest

import (
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

func TestWritesAreCapturedInOrderWithWholeRows(t *testing.T) {
	for name, c := range map[string]struct{ schema, script, want string }{
		"each kind": {simple, "INSERT INTO t VALUES(1, 'a'); UPDATE t SET v = NULL; UPDATE t SET id = 2; DELETE FROM t",
			"+t[1 'a']; t[1 'a']>[1 NULL]; t[1 NULL]>[2 NULL]; -t[2 NULL]"},
		"two tables": {family, "INSERT INTO parent VALUES(3); INSERT INTO t VALUES(40, 3); INSERT INTO parent VALUES(4)", "+parent[3]; +t[40 3]; +parent[4]"},
		"no key":     {keyless, "DELETE FROM t WHERE b = 'x'; UPDATE t SET a = 3 WHERE b IS NULL", "-t[1 'x']; -t[1 'x']; t[2 NULL]>[3 NULL]"},
		"a default":  {strict, "INSERT INTO t(id) VALUES(3)", "+t[3 NULL 7]"},
		"an upsert":  {filled, "INSERT INTO t VALUES(1, 'c') ON CONFLICT(id) DO UPDATE SET v = excluded.v", "t[1 'a']>[1 'c']"},
		"what is undone": {simple, "BEGIN; INSERT INTO t VALUES(1, 'a'); ROLLBACK; BEGIN; SAVEPOINT p; INSERT INTO t VALUES(2, 'b'); " +
			"ROLLBACK TO p; INSERT INTO t VALUES(3, 'c'); COMMIT", "+t[3 'c']"},
		"a table that is not captured": {simple + "CREATE TABLE local(a bigint)", "INSERT INTO local VALUES(1); UPDATE local SET a = 2", ""},
		"a generated column": {"CREATE TABLE t(id bigint PRIMARY KEY, twice bigint GENERATED ALWAYS AS (id * 2) STORED, v text)",
			"INSERT INTO t(id, v) VALUES(1, 'a')", "+t[1 'a']"},
		"odd names": {`CREATE TABLE "Odd ""t"" ?"("select" bigint PRIMARY KEY, "a.b c" text)`, `INSERT INTO "Odd ""t"" ?" VALUES(1, 'a')`, `+Odd "t" ?[1 'a']`},
	} {
		t.Run(name, func(t *testing.T) {
			onSite(t, c.schema, func(s *site) {
				s.write(c.script)
				s.wantCaptured(c.want)
			})
		})
	}
}

func TestALongValueThatAnUpdateLeavesAloneIsCaptured(t *testing.T) {
	var long strings.Builder
	for i := range 20_000 {
		fmt.Fprint(&long, uint32(i)*2654435761) // It hardly compresses.
	}
	onSite(t, simple+"INSERT INTO t VALUES(1, '"+long.String()+"')", func(s *site) {
		s.write("UPDATE t SET id = 2")
		s.within(func() { equal(s, withoutCommits(s.read()) == fmt.Sprintf("t[1 '%s']>[2 '%[1]s']", &long), true) })
	})
}

func TestACommitIsPassedOnOnlyBetweenTransactions(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, simple)
		s.app.SetMaxIdleConns(0) // Each write has a new connection, which is what proves a commit on SQLite.
		s.write("BEGIN; INSERT INTO t VALUES(1, 'a'); INSERT INTO t VALUES(2, 'b'); COMMIT")
		s.write("INSERT INTO t VALUES(3, 'c')")
		want := "+t[1 'a']; +t[2 'b']; commit; +t[3 'c']"
		if k.mark == "" {
			want = "+t[1 'a']; +t[2 'b']; commit whole; +t[3 'c']; commit whole"
		}
		s.within(func() { equal(s, strings.Join(s.read(), "; "), want) })
	})
}

func TestAKnownTransactionEndsWithAnAtomicCommit(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, simple)
		s.write("BEGIN; INSERT INTO t VALUES(1, 'a'); INSERT INTO t VALUES(2, 'b');" + k.mark + "COMMIT")
		s.write("BEGIN;" + k.mark + "COMMIT")
		s.write("BEGIN; INSERT INTO t VALUES(3, 'c');" + k.mark + "COMMIT")
		s.within(func() {
			equal(s, strings.Join(s.read(), "; "), "+t[1 'a']; +t[2 'b']; commit whole; +t[3 'c']; commit whole")
		})
	})
}

func TestWaitingIsZeroOnlyIfNothingIsCaptured(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.write("INSERT INTO t VALUES(1, 'a')")
		s.reading(func() { equal(s, must(s.Capture().Waiting()) > 0, true) })
		s.within(func() { equal(s, must(s.Capture().Waiting()) > 0, true) })
		s.wantCaptured("+t[1 'a']")
		s.reading(func() { equal(s, must(s.Capture().Waiting()), 0) })
	})
}

func TestClearForgetsOnlyIfItIsCommitted(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.write("INSERT INTO t VALUES(1, 'a')")
		s.check(s.Begin())
		s.read()
		s.check(s.Rollback())
		s.another().wantCaptured("+t[1 'a']")
		s.write("INSERT INTO t VALUES(2, 'b')")
		s.wantCaptured("+t[2 'b']")
		s.another().wantCaptured("")
	})
}

func TestAnotherProcessReadsOnFromAPosition(t *testing.T) {
	const rows = 3000
	onSite(t, simple, func(s *site) {
		s.write(series(rows) + "INSERT INTO t SELECT i, 'a' FROM n")
		var story, want []string
		for position, end := int64(0), false; !end; {
			agent := s.another()
			agent.within(func() {
				var err error
				each, goal := s.tell(&story), len(story)+rows/3
				position, end, err = agent.Capture().Read(position, func(c *change.Change) (bool, error) {
					_, err := each(c)
					return len(story) < goal, err
				})
				s.check(err)
			})
		}
		for id := range rows {
			want = append(want, fmt.Sprintf("+t[%d 'a']", id+1))
		}
		equal(s, withoutCommits(story) == withoutCommits(want), true)
	})
}

func TestTheAgentsOwnWritesAreNotCaptured(t *testing.T) {
	onSite(t, filled, func(s *site) {
		s.within(func() {
			must(s.rows().Insert(row(num(3), text("c"))))
			must(s.rows().Update(row(num(1), absent), row(absent, text("z"))))
			must(s.rows().Delete(row(num(2), absent)))
			must(s.Apply(s.table("t"), []change.Change{insert(num(4), text("d"))}))
		})
		s.write("DELETE FROM t WHERE id = 1")
		s.wantCaptured("-t[1 'z']")
	})
}

func TestATriggersEffectIsCapturedAndNotRepeated(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, simple+"CREATE TABLE audit(id bigint);"+k.afterInsert("t", "INSERT INTO audit VALUES(new.id)"))
		s.write("INSERT INTO t VALUES(1, 'a')")
		s.wantCaptured("+t[1 'a']; +audit[1]")
		s.within(func() {
			must(s.rows().Insert(row(num(2), text("b"))))
			must(s.Apply(s.table("t"), []change.Change{insert(num(3), text("c"))}))
		})
		equal(s, s.ask("SELECT count(*) FROM audit"), "1")
	})
}

func TestInstallCapturesExactlyTheTablesGiven(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.write("CREATE TABLE later(a bigint); INSERT INTO later VALUES(1)")
		s.within(func() {
			s.read()
			s.describe()
			s.check(s.Capture().Install(append(s.tables[:0:0], s.table("later"))))
		})
		s.write("INSERT INTO t VALUES(1, 'a'); UPDATE t SET v = 'b'; UPDATE later SET a = 2")
		s.wantCaptured("later[1]>[2]")
	})
}

// traced gives a drift as in "u 1:id 0:w in doubt".
func traced(d engine.Drift) string {
	if d.Now == nil {
		return "gone"
	}
	text := d.Now.Name
	for _, c := range d.Now.Columns {
		text += fmt.Sprintf(" %d:%s", c.ID, c.Name)
	}
	if d.Doubt != "" {
		text += " in doubt"
	}
	return text
}

func TestCheckNamesTheDrift(t *testing.T) {
	for script, want := range map[string]string{
		"CREATE INDEX x ON t(v)":                                       "",
		"CREATE VIEW w AS SELECT id FROM t":                            "",
		"CREATE TABLE other(a bigint)":                                 "",
		"DROP TABLE t;" + simple:                                       "t 1:id 2:v in doubt",
		"ALTER TABLE t ADD w text":                                     "t 1:id 2:v 0:w",
		"ALTER TABLE t RENAME COLUMN v TO w; ALTER TABLE t ADD v text": "t 1:id 2:w 0:v",
		"ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME id TO v; ALTER TABLE t RENAME x TO id": "t 1:v 2:id",
		"ALTER TABLE t RENAME TO u; CREATE TABLE t(a bigint)":                                     "u 1:id 2:v",
		"DROP TABLE t": "gone",
		"DROP TABLE t; CREATE TABLE t(v text PRIMARY KEY, id bigint)": "t 2:v 1:id in doubt",
	} {
		t.Run(script, func(t *testing.T) {
			onSite(t, simple, func(s *site) {
				var before string
				s.reading(func() { before = must(s.Schema().Fingerprint()) })
				s.write(script)
				s.reading(func() {
					equal(s, must(s.Schema().Fingerprint()) != before, true)
					got := ""
					for _, drift := range must(s.Capture().Check()) {
						got += traced(drift)
					}
					equal(s, got, want)
				})
				s.within(func() {
					s.read()
					s.install()
				})
				s.reading(func() { equal(s, len(must(s.Capture().Check())), 0) })
			})
		})
	}
}

func TestWritesAroundAnAddedColumnAreStillRead(t *testing.T) {
	onSite(t, simple, func(s *site) {
		s.write("INSERT INTO t VALUES(1, 'a')")
		s.write("ALTER TABLE t ADD w text")
		s.write("INSERT INTO t VALUES(2, 'b', 'new')")
		s.wantCaptured("+t[1 'a']; +t[2 'b']")
		s.within(s.install)
		s.write("DELETE FROM t WHERE id = 2")
		s.wantCaptured("-t[2 'b' 'new']")
	})
}
