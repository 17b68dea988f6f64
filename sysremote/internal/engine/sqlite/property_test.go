package sqlite

import (
	"errors"
	"flag"
	"os"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"example.org/dbremote/sysremote/internal/change"
)

// Each schema has tables t and o with columns id, a and b.
var randomSchemas = map[string]string{
	"unique":  "CREATE TABLE t(id INTEGER PRIMARY KEY, a UNIQUE, b); CREATE TABLE o(id TEXT PRIMARY KEY, a COLLATE NOCASE UNIQUE, b)",
	"keyless": "CREATE TABLE t(id, a, b); CREATE TABLE o(id REAL, a TEXT UNIQUE, b INT)",
	"clauses": `CREATE TABLE t(id INTEGER PRIMARY KEY ON CONFLICT REPLACE, a UNIQUE ON CONFLICT IGNORE, b INT NOT NULL ON CONFLICT REPLACE DEFAULT '2' UNIQUE);
		CREATE TABLE o(id, a, b UNIQUE ON CONFLICT REPLACE, PRIMARY KEY(a COLLATE NOCASE, id)) WITHOUT ROWID`,
	"indexes": `CREATE TABLE t(id INTEGER PRIMARY KEY, a, b INT); CREATE UNIQUE INDEX x ON t(upper(a)) WHERE b > '1';
		CREATE TABLE o(id INT NOT NULL UNIQUE, g AS (a || b) UNIQUE, a, b DEFAULT 1 NOT NULL)`,
	"cascades": `CREATE TABLE t(id INTEGER PRIMARY KEY, a REFERENCES t ON UPDATE CASCADE ON DELETE SET NULL, b UNIQUE);
		CREATE TABLE o(id INTEGER PRIMARY KEY, a REFERENCES t(b) ON UPDATE CASCADE ON DELETE CASCADE, b)`,
	"a child's trigger": `CREATE TABLE t(id PRIMARY KEY, a, b); CREATE TABLE o(id INTEGER PRIMARY KEY, a REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE, b);
		CREATE TRIGGER u AFTER UPDATE ON o BEGIN UPDATE t SET b = random() WHERE id = new.a; END;
		CREATE TRIGGER d AFTER DELETE ON o BEGIN UPDATE t SET b = random(); END`,
	"types": `CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT COLLATE NOCASE, b BLOB); CREATE TABLE o(id TEXT PRIMARY KEY, a VARCHAR(9), b JSON);
		CREATE TRIGGER u AFTER UPDATE OF b ON t BEGIN UPDATE t SET a = 0 WHERE id = new.id; END`,
	"triggers": `CREATE TABLE t(id INTEGER PRIMARY KEY, a UNIQUE, b); CREATE TABLE o(id, a, b);
		CREATE TRIGGER i AFTER INSERT ON t BEGIN UPDATE t SET b = random() WHERE id = new.id; INSERT INTO o VALUES(new.id, 1, 1); END;
		CREATE TRIGGER u BEFORE UPDATE OF id, a ON t BEGIN UPDATE t SET b = random() WHERE id = old.id; END;
		CREATE TRIGGER d BEFORE DELETE ON o BEGIN UPDATE o SET b = random() WHERE rowid = old.rowid; END`,
}

func randomWrite(t *rapid.T) string {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	value := func() string {
		return pick("1", "2", "3", "4", "NULL", "-1", "'a'", "'A'", "1.0", "'2'", "printf('%.3000c', 'x')", "zeroblob(3000)")
	}
	id := func() string { return pick("1", "2", "3", "4", "NULL", "-1") }
	values := func() string { return "(" + id() + ", " + value() + ", " + value() + ")" }
	or := func() string { return pick("OR REPLACE", "", "OR IGNORE", "OR FAIL") }
	where := func() string { return pick("", " WHERE id = "+id(), " WHERE a IS "+value(), " WHERE b > 1") }
	switch table := pick("t", "o"); pick("insert", "update", "insert", "update", "upsert", "delete", "rowid", "other") {
	case "insert":
		return "INSERT " + or() + " INTO " + table + "(id, a, b) VALUES " + values() + ", " + values()
	case "update":
		return "UPDATE " + or() + " " + table + " SET " + pick("id = "+id(), "id = id + 1", "a = "+value(), "b = "+value(), "a = b, b = a", "rowid = "+id()) + where()
	case "upsert":
		return "INSERT INTO " + table + "(id, a, b) VALUES " + values() + " ON CONFLICT DO UPDATE SET " + pick("b = excluded.b", "id = id + 1", "a = NULL")
	case "delete":
		return "DELETE FROM " + table + where()
	case "rowid":
		return "INSERT " + or() + " INTO " + table + "(rowid, a, b) VALUES " + values()
	default:
		return pick("SAVEPOINT s", "ROLLBACK TO s", "RELEASE s", "PRAGMA recursive_triggers = ON", "PRAGMA recursive_triggers = OFF", "VACUUM")
	}
}

func TestMain(m *testing.M) {
	flag.Parse()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
	}
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

func TestRandomWritesGiveAnEqualCopy(t *testing.T) {
	for name, schema := range randomSchemas {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, "PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = ON;"+schema)
			remote := newSite(t, schema)
			rapid.Check(t, func(t *rapid.T) {
				s.write("PRAGMA recursive_triggers = OFF")
				for _, each := range []*site{s, remote} {
					check(t, each.Rollback())
					must(each.Exec("DELETE FROM t"))
					must(each.Exec("DELETE FROM o"))
					check(t, each.Capture().Clear())
				}
				for _, statement := range rapid.SliceOfN(rapid.Custom(randomWrite), 1, 60).Draw(t, "writes") {
					_, _ = s.app.Exec(statement) // Many break a constraint, as they are meant to.
				}
				_, _ = s.app.Exec("COMMIT")
				remote.replay(t, s.drain())
				equal(t, remote.content(), s.content())
			})
		})
	}
}

// Sharing statements must change nothing: not the rows, and not where Apply stops.
func TestApplyIsTheSameInRunsAsOneByOne(t *testing.T) {
	for name, columns := range map[string]string{
		"constraints": "(id INTEGER PRIMARY KEY, a UNIQUE ON CONFLICT REPLACE, b NOT NULL ON CONFLICT ROLLBACK)",
		"counter":     "(id INTEGER PRIMARY KEY AUTOINCREMENT, a UNIQUE, b)",
		"strict":      "(id INTEGER PRIMARY KEY, a INT, b ANY) STRICT",
		"function":    "(id INTEGER PRIMARY KEY, a CHECK (json(a) IS NOT 'null'), b)",
	} {
		t.Run(name, func(t *testing.T) {
			schema := "CREATE TABLE t" + columns + ";" + series(150) + "INSERT INTO t SELECT i, i, 0 FROM n; DELETE FROM t WHERE id % 50 = 0"
			together, apart := plainSite(t, schema), plainSite(t, schema)
			rapid.Check(t, func(t *rapid.T) {
				changes := slices.Concat(rapid.SliceOfN(rapid.Custom(randomRun), 1, 4).Draw(t, "runs")...)
				check(t, errors.Join(together.Begin(), apart.Begin()))
				defer func() { check(t, errors.Join(together.Rollback(), apart.Rollback())) }()
				want := 0
				for want < len(changes) && must(apart.Apply(apart.tables[0], changes[want:want+1])) == 1 {
					want++
				}
				equal(t, must(together.Apply(together.tables[0], changes)), want)
				equal(t, together.content(), apart.content())
			})
		})
	}
}

func randomRun(t *rapid.T) []change.Change {
	op := rapid.SampledFrom([]change.Op{change.Insert, change.Update, change.Delete}).Draw(t, "op")
	id := rapid.OneOf(rapid.IntRange(1, 150), rapid.IntRange(140, 151), rapid.Just(150)).Draw(t, "id")
	step := rapid.IntRange(1, 3).Draw(t, "step")
	changes := make([]change.Change, rapid.SampledFrom([]int{20, 80, 9, 1}).Draw(t, "length"))
	for i := range changes {
		key := row(id+i*step, absent{}, absent{})
		changes[i] = map[change.Op]change.Change{
			change.Insert: {Op: op, New: row(id+i*step, 1000*id+i, "new")},
			change.Update: {Op: op, Old: key, New: row(absent{}, -1000*id-i, "set")},
			change.Delete: {Op: op, Old: key},
		}[op]
	}
	if odd := changes[rapid.IntRange(0, len(changes)-1).Draw(t, "odd")]; odd.New != nil {
		odd.New[rapid.IntRange(0, 2).Draw(t, "column")] = rapid.SampledFrom(row(7.0, 149, nil, "{", absent{})).Draw(t, "value")
	}
	return changes
}
