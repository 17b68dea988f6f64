package sqlite

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

const (
	simple     = "CREATE TABLE t(id INTEGER PRIMARY KEY, v);"
	withUnique = "CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, v); INSERT INTO t VALUES(1, 'a', 1), (2, 'b', 2);"
	keyless    = "CREATE TABLE t(a, b); INSERT INTO t VALUES(1, 1), (1, 1);"
	tree       = "PRAGMA foreign_keys = ON; CREATE TABLE t(id INTEGER PRIMARY KEY, up REFERENCES t ON UPDATE CASCADE ON DELETE SET NULL); INSERT INTO t VALUES(1, 1), (2, 1);"
)

func TestWritesAreToldAsTheyHappened(t *testing.T) {
	for name, c := range map[string]struct{ schema, script, want string }{
		"each kind of write":    {simple, "INSERT INTO t VALUES(1, 1); UPDATE t SET v = 1.0; UPDATE t SET v = v; DELETE FROM t", "+t[1 1]; t[1 1]>[1 1.0]; -t[1 1.0]"},
		"replace of two rows":   {withUnique, "REPLACE INTO t VALUES(1, 'b', 9)", "-t[2 'b' 2]; t[1 'a' 1]>[1 'b' 9]"},
		"replace with a new id": {withUnique, "REPLACE INTO t(u) VALUES('a')", "-t[1 'a' 1]; +t[3 'a' NULL]"},
		"replace with recursive triggers": {withUnique, "PRAGMA recursive_triggers = ON; PRAGMA trusted_schema = OFF; REPLACE INTO t VALUES(1, 'a', 9)",
			"-t[1 'a' 1]; +t[1 'a' 9]"},
		"update or replace by rowid": {withUnique, "UPDATE OR REPLACE t SET oid = 2 WHERE id = 1", "-t[2 'b' 2]; t[1 'a' 1]>[2 'a' 1]"},
		"ignored, then room is made": {withUnique, "INSERT OR IGNORE INTO t VALUES(3, 'a', 9); UPDATE t SET u = 'z' WHERE id = 1; INSERT INTO t VALUES(3, 'a', 9)",
			"t[1 'a' 1]>[1 'z' 1]; +t[3 'a' 9]"},
		"upsert":               {withUnique, "INSERT INTO t VALUES(4, 'a', 5) ON CONFLICT(u) DO UPDATE SET v = v + excluded.v", "t[1 'a' 1]>[1 'a' 6]"},
		"ignored among others": {withUnique, "INSERT OR IGNORE INTO t VALUES(3, 'c', 0), (4, 'a', 0), (5, 'd', 0)", "+t[3 'c' 0]; +t[5 'd' 0]"},
		"a row whose id is -1": {simple + "INSERT INTO t VALUES(-1, 0), (7, 0)", "INSERT INTO t(v) VALUES(0); REPLACE INTO t VALUES(-1, 5)", "+t[8 0]; t[-1 0]>[-1 5]"},
		"replace of a hidden rowid": {keyless, "INSERT OR IGNORE INTO t(rowid, a, b) VALUES(1, 5, 5); INSERT INTO t VALUES(5, 5); REPLACE INTO t(rowid, a, b) VALUES(2, 6, 6)",
			"+t[5 5]; -t[1 1]; +t[6 6]"},
		"replace through a default": {"CREATE TABLE t(id INTEGER PRIMARY KEY, u INT NOT NULL DEFAULT '5' UNIQUE); INSERT INTO t VALUES(1, 5)",
			"REPLACE INTO t VALUES(2, NULL)", "-t[1 5]; +t[2 5]"},
		"replace through an expression": {simple + "CREATE UNIQUE INDEX x ON t(lower(v) DESC); INSERT INTO t VALUES(1, 'a')", "REPLACE INTO t VALUES(2, 'A')", "-t[1 'a']; +t[2 'A']"},
		"partial index with an affinity": {`CREATE TABLE t(id INTEGER PRIMARY KEY, u, "end" INT); CREATE UNIQUE INDEX x ON t(u) WHERE t.end <> '1' AND u <> "x"; INSERT INTO t VALUES(1, 'a', 0)`,
			"REPLACE INTO t VALUES(2, 'a', 1); REPLACE INTO t VALUES(3, 'a', 0)", "+t[2 'a' 1]; -t[1 'a' 0]; +t[3 'a' 0]"},
		"partial index on a truth": {"CREATE TABLE t(u, live); CREATE UNIQUE INDEX x ON t(u) WHERE live IS TRUE; INSERT INTO t VALUES(1, 2)", "REPLACE INTO t VALUES(1, 3)", "-t[1 2]; +t[1 3]"},
		"key change before another table's cascade": {"PRAGMA foreign_keys = ON; CREATE TABLE p(k PRIMARY KEY); CREATE TABLE c(k REFERENCES p ON UPDATE CASCADE); INSERT INTO p VALUES(1); INSERT INTO c VALUES(1)",
			"UPDATE p SET k = 5", "p[1]>[5]; c[1]>[5]"},
		"partial index on the id":       {simple + "CREATE UNIQUE INDEX x ON t(v) WHERE id > 1; INSERT INTO t VALUES(1, 0), (2, 0)", "REPLACE INTO t(v) VALUES(0)", "-t[2 0]; +t[3 0]"},
		"a table called new":            {"CREATE TABLE new(r UNIQUE, old); INSERT INTO new VALUES(1, 1)", "REPLACE INTO new VALUES(1, 2)", "-new[1 1]; +new[1 2]"},
		"key change before its cascade": {tree, "UPDATE t SET id = 5 WHERE id = 1", "t[1 1]>[5 1]; t[2 1]>[2 5]; t[5 1]>[5 5]"},
		"the replaced row cascades to the updated one": {`PRAGMA foreign_keys = ON; CREATE TABLE t(k PRIMARY KEY, up REFERENCES t ON DELETE SET NULL); INSERT INTO t VALUES(1, NULL), (2, 1);
			CREATE TRIGGER a AFTER UPDATE ON t WHEN new.rowid = 1 BEGIN UPDATE t SET up = 2; END`, "UPDATE OR REPLACE t SET rowid = 1 WHERE k = 2",
			"t[2 1]>[2 NULL]; -t[1 NULL]; t[2 NULL]>[2 1]; t[2 1]>[2 2]"},
		"ignored key change": {tree, "UPDATE OR IGNORE t SET id = 2 WHERE id = 1; UPDATE t SET up = NULL WHERE id = 2", "t[2 1]>[2 NULL]"},
		"a BEFORE trigger writes the row": {"CREATE TABLE t(a, n); INSERT INTO t VALUES(1, 0); CREATE TRIGGER b BEFORE UPDATE OF a ON t BEGIN UPDATE t SET n = n + 1; END",
			"UPDATE t SET a = 2", "t[1 0]>[1 1]; t[1 1]>[2 1]"},
		"an AFTER trigger writes the row": {simple + "CREATE TRIGGER a AFTER INSERT ON t BEGIN UPDATE t SET v = 7; END", "INSERT INTO t VALUES(1, 0)", "+t[1 0]; t[1 0]>[1 7]"},
		"commit marks": {simple, "INSERT INTO sysremotecommit DEFAULT VALUES; INSERT INTO t VALUES(1, 1); INSERT INTO sysremotecommit DEFAULT VALUES; INSERT INTO t VALUES(2, 2)",
			"+t[1 1]; commit; +t[2 2]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.schema)
			s.write(c.script)
			equal(t, s.story(s.drain()), c.want)
			equal(t, must(s.Capture().Waiting()), 0)
		})
	}
}

func TestValuesArriveExactly(t *testing.T) {
	const values = `(0.1 + 0.2), (9e999), (5e-324), (-0.0), (9007199254740993), (-9223372036854775807 - 1), (''), (x''), (NULL), (zeroblob(3)),
		('a' || char(0) || 'b'), (CAST(x'ff00fe00' AS TEXT)), ('🚢 數據'), (1), (1.0), ('1'), (randomblob(300000)),
		(CAST(x'd8d84100' AS TEXT)), (CAST(x'4100dcdc' AS TEXT)), (CAST(x'fffe4100' AS TEXT)), (CAST(x'feff0041' AS TEXT))`
	for _, encoding := range []string{"UTF-8", "UTF-16le", "UTF-16be"} {
		t.Run(encoding, func(t *testing.T) {
			s := newSite(t, "PRAGMA encoding = '"+encoding+"';"+simple)
			remote := s.extract(s.tables)
			const raw = "SELECT typeof(v), hex(v) FROM t"
			for _, script := range []string{"INSERT INTO t(v) VALUES " + values, "UPDATE t SET v = (SELECT v FROM t AS o WHERE o.id = t.id + 1)"} {
				s.write(script)
				changes := lists.Map(s.drain(), func(c change.Change) change.Change { return asSent(s.tables[0], c) })
				remote.within(func() { equal(t, must(remote.Apply(s.tables[0], changes)), len(changes)) })
				equal(t, remote.query(raw) == s.query(raw), true)
				equal(t, remote.content() == s.content(), true)
			}
			equal(t, must(remote.Capture().Waiting()), 0)
		})
	}
}

func TestWidestTable(t *testing.T) {
	s := newSite(t, "CREATE TABLE t("+syntax.Commas(capturesql.ValueColumns(2000))+")")
	remote := s.extract(s.tables)
	s.write("INSERT INTO t(v0, v1999) VALUES(1, 2), (3, 4); UPDATE t SET v1998 = 'x'; REPLACE INTO t(rowid, v7) VALUES(1, 7)")
	remote.replay(t, s.drain())
	equal(t, remote.query("SELECT v7, v1998, v1999 FROM t"), "[NULL 'x' 4] [7 NULL NULL]")
}

func TestAnotherConnectionProvesACommit(t *testing.T) {
	s := newSite(t, withUnique)
	s.write("BEGIN; INSERT INTO t VALUES(3, 'c', 0); REPLACE INTO t VALUES(1, 'b', 0); COMMIT")
	must(application(t, s.path).Exec("DELETE FROM t WHERE id = 3"))
	equal(t, s.story(s.drain()), "+t[3 'c' 0]; -t[2 'b' 2]; t[1 'a' 1]>[1 'b' 0]; commit; -t[3 'c' 0]")
}

func TestAWrappedCounterProvesNothing(t *testing.T) {
	s := newSite(t, simple)
	s.write("INSERT INTO t VALUES(1, 0), (2, 0), (3, 0); UPDATE sysremotecapture SET total = CASE n WHEN 1 THEN 2147483647 WHEN 2 THEN -2147483648 ELSE 0 END")
	equal(t, s.story(s.drain()), "+t[1 0]; +t[2 0]; +t[3 0]")
}

func TestReadGoesOnWhereItStopped(t *testing.T) {
	for _, sameProcess := range []bool{true, false} {
		s := newSite(t, tree)
		s.write("REPLACE INTO t VALUES(2, 2); UPDATE t SET id = id + 5; INSERT INTO sysremotecommit DEFAULT VALUES; DELETE FROM t")
		var changes []change.Change
		db, reads := s.DB, 0
		for position, end := int64(0), false; !end; reads++ {
			if !sameProcess {
				db = open(t, s.path, Options{})
				db.Capture().Use(s.tables)
			}
			check(t, db.Begin())
			var err error
			position, end, err = db.Capture().Read(position, collect(&changes, false))
			check(t, errors.Join(err, db.Commit()))
		}
		equal(t, reads, len(changes)-1) // An update or a delete waits for the next write, and the two may come together.
		equal(t, s.story(changes), s.story(s.drain()))
	}
}

func TestIgnoredInsertsAreForgotten(t *testing.T) {
	s := newSite(t, withUnique)
	s.write(series(5000) + "INSERT OR IGNORE INTO t SELECT i + 2, 'a', i FROM n; INSERT INTO t VALUES(3, 'c', 0)")
	var changes []change.Change
	s.within(func() {
		_, _, err := s.Capture().Read(0, collect(&changes, false))
		check(t, err)
	})
	equal(t, s.story(changes), "+t[3 'c' 0]")
	equal(t, len(s.DB.(*database).capture.reader.tables[1].candidates) <= spareCandidates+3, true)
}

func TestTimedTablesLogTheTime(t *testing.T) {
	s := plainSite(t, withUnique)
	s.tables[0].Timed = true
	s.install()
	before := time.Now().UnixMilli()
	s.write("REPLACE INTO t VALUES(1, 'b', 0); DELETE FROM t")
	changes := s.drain()
	equal(t, len(changes), 3)
	for _, c := range changes {
		equal(t, before <= c.Time && c.Time <= time.Now().UnixMilli(), true)
	}
}

func TestApplicationSeesNoDifference(t *testing.T) {
	s := newSite(t, simple)
	result := must(s.app.Exec("INSERT INTO t VALUES(77, 1)"))
	equal(t, must(result.RowsAffected()), 1)
	equal(t, must(must(s.app.Exec("INSERT INTO sysremotecommit DEFAULT VALUES")).LastInsertId()), 77)
}

func TestAnEditedCaptureTableIsAnError(t *testing.T) {
	s := newSite(t, "CREATE TABLE t("+syntax.Commas(capturesql.ValueColumns(20))+")")
	s.write("INSERT INTO t DEFAULT VALUES; DELETE FROM sysremotecapture WHERE n = 2")
	check(t, s.Begin())
	_, _, err := s.Capture().Read(0, collect(new([]change.Change), true))
	contains(t, fmt.Sprint(err), "was edited")
}

func TestCheck(t *testing.T) {
	const none, doubt, reshaped = "", "in doubt", "reshaped"
	for script, want := range map[string]string{
		"VACUUM; ANALYZE; CREATE INDEX x ON t(v); CREATE VIEW w AS SELECT * FROM t":                                      none,
		"ALTER TABLE t RENAME u TO x; ALTER TABLE t RENAME x TO u; ALTER TABLE t RENAME TO z; ALTER TABLE z RENAME TO t": none,
		"CREATE TRIGGER guard BEFORE INSERT ON t BEGIN SELECT RAISE(ABORT, 'no'); END":                                   none,
		"CREATE TRIGGER stamp AFTER INSERT ON t BEGIN UPDATE t SET v = 1; END":                                           doubt,
		"CREATE TRIGGER quit AFTER INSERT ON t BEGIN SELECT RAISE(IGNORE); END":                                          doubt,
		"CREATE UNIQUE INDEX x ON t(v)":                                          doubt,
		"CREATE TABLE local_child(p REFERENCES t ON UPDATE CASCADE)":             doubt,
		"DROP TRIGGER sysremotecapture_1_after_delete":                           doubt,
		"DROP TABLE sysremotecapture":                                            doubt,
		"DROP TABLE t;" + withUnique:                                             doubt,
		"ALTER TABLE t ADD w":                                                    reshaped,
		"ALTER TABLE t RENAME v TO w":                                            reshaped,
		"ALTER TABLE t RENAME TO z":                                              reshaped,
		"DROP TABLE t; CREATE TABLE t(id INTEGER, u PRIMARY KEY, v)":             reshaped + doubt,
		"DROP TABLE t; CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, v TEXT)": reshaped + doubt,
	} {
		t.Run(script, func(t *testing.T) {
			s := newSite(t, withUnique)
			before := must(s.Schema().Fingerprint())
			s.write(script)
			equal(t, must(s.Schema().Fingerprint()) != before, true)
			got := none
			for _, drift := range must(s.Capture().Check()) {
				if !drift.Same() {
					got = reshaped
				}
				if drift.Doubt != "" {
					got += doubt
				}
			}
			equal(t, got, want)
			equal(t, len(s.drain()), 0)
			s.describe()
			s.install()
			equal(t, len(must(s.Capture().Check())), 0)
		})
	}
}

func TestInstallingAgainWritesNothing(t *testing.T) {
	s := newSite(t, tree+"CREATE TABLE other(a)")
	before := must(os.ReadFile(s.path))
	s.install()
	s.drain()
	equal(t, bytes.Equal(must(os.ReadFile(s.path)), before), true)

	s.tables = s.tables[:1]
	s.install()
	s.write("INSERT INTO other VALUES(1)")
	equal(t, must(s.Capture().Waiting()), 0)
}
