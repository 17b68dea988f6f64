package sqlite

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

func refusal(t failer, err error) engine.ConstraintError {
	t.Helper()
	refusal, ok := errors.AsType[*engine.ConstraintError](err)
	if !ok {
		t.Fatalf("%v is no refusal", err)
	}
	return *refusal
}

const logged = `CREATE TABLE local_log(k PRIMARY KEY, n);
	CREATE TRIGGER note AFTER INSERT ON t BEGIN INSERT OR REPLACE INTO local_log VALUES("last", new.id); END;`

func TestConflictClausesDoNotSubvertWrites(t *testing.T) {
	for _, clause := range []string{"REPLACE", "IGNORE", "ROLLBACK"} {
		for _, trigger := range []string{"", logged} {
			s := newSite(t, fmt.Sprintf("CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE ON CONFLICT %[1]s, v NOT NULL ON CONFLICT %[1]s DEFAULT 7);", clause)+trigger)
			r := s.rows("t")
			s.within(func() {
				equal(t, fmt.Sprint(must(r.Insert(row(absent{}, "a", absent{})))), "[1 'a' 7]")
				must(r.Insert(row(2, "b", 2)))
				_, err := r.Insert(row(3, "a", 3))
				equal(t, refusal(t, err), engine.ConstraintError{Duplicate: true, Reason: "UNIQUE constraint failed: t.u"})
				_, err = r.Update(row(2, absent{}, absent{}), row(absent{}, "a", absent{}))
				equal(t, refusal(t, err).Duplicate, true)
				_, err = r.Insert(row(3, "c", nil))
				equal(t, refusal(t, err), engine.ConstraintError{Reason: "NOT NULL constraint failed: t.v"})
				equal(t, must(r.Update(row(2, absent{}, absent{}), row(absent{}, "b", 3))), true)
			})
			equal(t, s.content(), "t[1 'a' 7]\nt[2 'b' 3]")
		}
	}
}

func TestKeysCompareAsTheirIndex(t *testing.T) {
	s := newSite(t, "CREATE TABLE t(k, r REAL, PRIMARY KEY(k COLLATE NOCASE)) WITHOUT ROWID")
	r := s.rows("t")
	equal(t, fmt.Sprint(must(r.Insert(row("a", 1)))), "['a' 1.0]")
	equal(t, must(r.Update(row("A", absent{}), row(absent{}, absent{}))), true)
	equal(t, must(r.Update(row("b", absent{}), row(absent{}, 2))), false)
	equal(t, must(r.Delete(row("A", absent{}))), true)
}

func TestWholeValuesCompareExactlyWithAndWithoutTheHashIndex(t *testing.T) {
	for _, searches := range []int{0, 100} {
		s := newSite(t, "CREATE TABLE t(rowid COLLATE NOCASE, oid); INSERT INTO t VALUES('a', 1), ('A', 1), ('a', 1.0), ('a', 1);"+
			series(1000)+"INSERT INTO t SELECT i, i FROM n")
		r := s.rows("t")
		count := func(identity change.Row) int64 {
			_, n, err := r.Find(identity)
			check(t, err)
			return n
		}
		begin := func() {
			check(t, s.Begin())
			for i := range searches {
				equal(t, count(row(i+1, i+1))+count(row(i+1, absent{})), 2)
			}
			equal(t, s.DB.(*database).scratch.indexes, min(searches, 2))
		}
		begin()
		equal(t, count(row("a", 1)), 2)
		equal(t, must(r.Update(row("a", 1), row("b", absent{}))), true)
		must(r.Insert(row("b", 1)))
		equal(t, must(r.Delete(row("a", 1.0))), true)
		equal(t, must(r.Delete(row("a", 1.0))), false)
		equal(t, fmt.Sprint(count(row("a", 1)), count(row("b", 1)), count(row("b", absent{}))), "1 2 2")
		check(t, s.Rollback())
		begin()
		equal(t, count(row("a", 1)), 2)
		check(t, s.Commit())
		s.write("INSERT INTO t VALUES('a', 1)")
		equal(t, count(row("a", 1)), 3)
		for _, want := range []bool{true, true, true, false} {
			equal(t, must(r.Delete(row("a", 1))), want)
		}
	}
}

func TestRivals(t *testing.T) {
	s := newSite(t, `CREATE TABLE t(id INTEGER PRIMARY KEY, g AS (n * 2) UNIQUE, n INT DEFAULT 4, mail, live);
		CREATE UNIQUE INDEX x ON t(lower(mail)) WHERE live; INSERT INTO t(id, n, mail, live) VALUES(1, 4, 'a', 1), (2, 5, 'b', 0)`)
	for want, incoming := range map[string]change.Row{
		"[]":                    row(3, 6, "B", 1),
		"[{[2 5 'b' 0] {[0]}}]": row(2, nil, "A", 0),
		"[{[1 4 'a' 1] {[1]}}]": row(absent{}, absent{}, absent{}, absent{}),
		"[{[2 5 'b' 0] {[1]}} {[1 4 'a' 1] {[2 3]}}]": row(3, "5", "A", 1),
	} {
		equal(t, fmt.Sprint(must(s.rows("t").UniqueConflicts(incoming))), want)
	}
}

func TestOrphans(t *testing.T) {
	s := newSite(t, `CREATE TABLE p(a COLLATE NOCASE, b INT, PRIMARY KEY(b, a)); CREATE TABLE c(x, y, FOREIGN KEY(y, x) REFERENCES P);
		INSERT INTO p VALUES('a', 1); INSERT INTO c VALUES('A', '1'), ('b', 1), ('b', 1), ('c', 1), (NULL, 2)`)
	key := s.table("c").ForeignKeys[0]
	equal(t, fmt.Sprintf("%v %s %v", key.Columns, key.Table, key.References), "[1 0] p [b a]")
	equal(t, must(s.rows("c").Orphans(key, nil)), 3)
	equal(t, must(s.rows("c").Orphans(key, []change.Row{})), 0)
	equal(t, must(s.rows("c").Orphans(key, []change.Row{row(1, "b"), row(1, "a"), row(1.0, "b")})), 2)
}

func TestWhichTriggersRunOnApply(t *testing.T) {
	s := newSite(t, simple+logged+`CREATE TABLE total(n); CREATE TABLE local_seen(v); CREATE VIEW door AS SELECT v FROM local_seen;
		CREATE TRIGGER through INSTEAD OF INSERT ON door BEGIN SELECT RAISE(ROLLBACK, 'unlucky') WHERE new.v = 13; INSERT INTO local_seen VALUES(new.v); END;
		CREATE TRIGGER knock AFTER INSERT ON t BEGIN INSERT INTO door VALUES(new.v); END;
		CREATE TRIGGER count AFTER INSERT ON t BEGIN INSERT INTO total VALUES(1); END;
		CREATE TRIGGER both AFTER INSERT ON t BEGIN INSERT INTO total VALUES(2); INSERT INTO local_seen VALUES(2); END;
		CREATE TRIGGER foreign_code AFTER INSERT ON t BEGIN INSERT INTO local_seen VALUES(ST_MinX(new.v)); END`)
	check(t, s.Begin())
	must(s.rows("t").Insert(row(9, 9)))
	check(t, s.Rollback())
	s.within(func() {
		must(s.rows("t").Insert(row(1, 10)))
		_, err := s.rows("t").Insert(row(3, 13))
		equal(t, refusal(t, err).Reason, "unlucky")
		must(s.rows("t").Insert(row(2, 20)))
	})
	equal(t, s.content(), "t[1 10]\nt[2 20]")
	equal(t, s.query("SELECT * FROM local_seen")+s.query("SELECT * FROM local_log"), "[10] [2] [20] [2]['last' 2]")
	caveats := must(s.Schema().Caveats(s.tables))
	equal(t, len(caveats), 1)
	contains(t, caveats[0], "ST_MinX")

	s.write("DROP TABLE t;" + simple)
	must(s.rows("t").Insert(row(5, 50)))
	equal(t, s.query("SELECT * FROM local_seen"), "[10] [2] [20] [2]")
}

func TestWritingATableThatChanged(t *testing.T) {
	s := newSite(t, withUnique)
	r := s.rows("t")
	must(r.Insert(row(3, "c", 3)))
	s.write("ALTER TABLE t RENAME v TO w")
	_, _, err := r.Find(row(1, absent{}, absent{}))
	contains(t, fmt.Sprint(err), "lost its column v")
}

func TestKeylessChangesInAnyOrder(t *testing.T) {
	for _, stride := range []int{1, 7, 1999, 613} {
		s := newSite(t, "CREATE TABLE t(a, b);"+series(2000)+"INSERT INTO t SELECT i, 0 FROM n")
		var changes []change.Change
		for i := range 2000 {
			a := i*stride%2000 + 1
			changes = append(changes, change.Change{Op: change.Update, Old: row(a, 0), New: row(absent{}, 1)}, change.Change{Op: change.Insert, New: row(a, 2)})
			if a%2 == 0 {
				changes = append(changes, change.Change{Op: change.Delete, Old: row(a, 1)}, change.Change{Op: change.Delete, Old: row(a, 2)})
			}
		}
		for batch := range slices.Chunk(changes, 1000) {
			s.within(func() { equal(t, must(s.Apply(s.tables[0], batch)), len(batch)) })
			s.write("INSERT INTO t VALUES(0, 3)")
		}
		equal(t, s.query("SELECT b, count(*), sum(a % 2) FROM t GROUP BY b"), "[1 1000 1000] [2 1000 1000] [3 6 0]")
		equal(t, s.DB.(*database).scratch.indexes <= 1, true)
	}
}
