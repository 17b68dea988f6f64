package sqlite

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// foreign adds to the schema what only a program with more functions, collations or modules could make.
func foreign(edit string) string {
	return "PRAGMA writable_schema = ON;" + edit + "; PRAGMA writable_schema = RESET;"
}

var fts4 = "CREATE TABLE old_content(docid INTEGER PRIMARY KEY, c0); INSERT INTO old_content VALUES(1, 'kept');" +
	foreign("INSERT INTO sqlite_master VALUES('table', 'old', 'old', 0, 'CREATE VIRTUAL TABLE old USING fts4(a)')")

func TestDescribe(t *testing.T) {
	s := plainSite(t, `CREATE TABLE auto(id integer, g AS (1), v TEXT COLLATE NOCASE NOT NULL DEFAULT 'x', gone REFERENCES nowhere, PRIMARY KEY(id DESC));
		CREATE TABLE descending(id INTEGER PRIMARY KEY DESC);
		CREATE TABLE indexed(a, b NOT NULL, c NOT NULL, UNIQUE(a)); CREATE UNIQUE INDEX z ON indexed(c, b); CREATE UNIQUE INDEX y ON indexed(b);
		CREATE VIEW w AS SELECT 1; CREATE VIRTUAL TABLE box USING rtree(id, a, b); CREATE TABLE box_notes(a); ANALYZE;`+fts4)
	told := lists.Map(s.tables, func(t *catalog.Table) string {
		return fmt.Sprint(t.Name, t.Key, t.AutoKey, t.Uniques, t.ForeignKeys, t.Unfit)
	})
	equal(t, strings.Join(told, "\n"), "auto[0] true [{[0]}] []\ndescending[0] false [{[0]}] []\nindexed[2 1] false [{[0]} {[2 1]} {[1]}] []\nbox_notes[] false [] []"+
		"\nbox[0] false [{[0]}] []\nold[0] false [{[0]}] []it needs something that only the application has (no such module: fts4)")
	equal(t, s.tables[0].Columns[1], catalog.Column{Name: "v", Type: "TEXT", Collation: "NOCASE", NotNull: true, Default: "'x'"})
}

func TestUnfitTables(t *testing.T) {
	disguise := foreign("UPDATE sqlite_master SET sql = replace(replace(sql, 'abs', 'mine'), 'NOCASE', 'mine')")
	for schema, want := range map[string]string{
		"CREATE TABLE t(a COLLATE NOCASE);":                                          "",
		"CREATE TABLE t(a COLLATE NOCASE UNIQUE);":                                   "mine",
		"CREATE TABLE t(a COLLATE NOCASE, b); CREATE INDEX x ON t(b) WHERE a > 'm';": "mine",
		"CREATE TABLE t(a); CREATE INDEX x ON t(round(a, 2));":                       "round()",
		"CREATE TABLE t(a); CREATE INDEX x ON t(a) WHERE \"DATE\"(a) > '2000';":      "date()",
		"CREATE TABLE t(a); CREATE INDEX x ON t(a -> 'b');":                          "->",
		"CREATE TABLE t(a REAL); CREATE INDEX x ON t('n' || a);":                     "a as text",
		"CREATE TABLE t(a, b AS (printf('%f', a)) STORED);":                          "stored column b",
		"CREATE TABLE t(a, b AS (sqrt(a)), c AS (b + 1) UNIQUE);":                    "sqrt()",
		"CREATE TABLE t(a, b AS (round(a)));":                                        "",
		`CREATE TABLE t(k PRIMARY KEY, a, b TEXT AS (length(a)) STORED, c AS (upper(a))) WITHOUT ROWID;
			CREATE INDEX x ON t(a ->> 'n', c DESC, CAST(k AS VARCHAR(9))) WHERE k NOT IN (1) AND (a LIKE '%É%' OR k = 4);
			CREATE INDEX y ON t(coalesce(substr(lower(a), 2), k * 2) COLLATE RTRIM, json_extract(a, '$.n'));
			INSERT INTO t VALUES(1, '{}'), (2, '{"n": "É"}'), (3, '{"n": 1.5}'), (4, NULL);`: "",
		"CREATE TABLE t(a); CREATE INDEX x ON t(a COLLATE NOCASE);": "mine",
		"CREATE TABLE t(a); CREATE INDEX x ON t(abs(a));":           "mine",
		"CREATE TABLE t(a CHECK (abs(a)));":                         "mine",
		"CREATE TABLE t(a, b AS (abs(a)));":                         "mine",
		"CREATE TABLE t(rowid, oid, _rowid_);":                      "no key",
		"CREATE TABLE t(a DEFAULT (abs(1)));":                       "",
	} {
		unfit := plainSite(t, schema+disguise).tables[0].Unfit
		contains(t, unfit, want)
		equal(t, unfit == "", want == "")
	}
}

func TestWholeCopy(t *testing.T) {
	s := newSite(t, `PRAGMA page_size = 1024; PRAGMA auto_vacuum = 2; PRAGMA journal_mode = WAL; PRAGMA user_version = -3; PRAGMA application_id = 77;
		CREATE TABLE note(id INTEGER PRIMARY KEY, body /* as typed */); CREATE INDEX x ON note(body); CREATE VIEW w AS SELECT * FROM note;
		CREATE VIRTUAL TABLE search USING fts5(body, content = 'note', content_rowid = id);
		CREATE TRIGGER indexed AFTER INSERT ON note BEGIN INSERT INTO search(rowid, body) VALUES(new.id, new.body); END;
		CREATE VIRTUAL TABLE box USING rtree(id, a, b); CREATE VIRTUAL TABLE words USING fts5(a);
		INSERT INTO note VALUES(1, 'old herring'); INSERT INTO words VALUES('cod');`+series(200)+"INSERT INTO box SELECT i, i, i FROM n;")
	remote := s.extract(s.tables)
	must(remote.rows("note").Insert(row(2, "fresh herring")))
	equal(t, remote.query("SELECT rowid FROM search WHERE search MATCH 'herring'"), "[1] [2]")
	for _, sql := range []string{"SELECT sql FROM sqlite_master ORDER BY name", "SELECT id FROM box WHERE a > 198", "SELECT * FROM words('cod')",
		"PRAGMA page_size", "PRAGMA auto_vacuum", "PRAGMA journal_mode", "PRAGMA user_version", "PRAGMA application_id", "PRAGMA integrity_check(box)"} {
		equal(t, remote.query(sql), s.query(sql))
	}
}

func TestNothingHiddenIsExported(t *testing.T) {
	s := plainSite(t, `CREATE TABLE secret_table(id INTEGER PRIMARY KEY);
		CREATE TABLE p(id INTEGER PRIMARY KEY, secret_code UNIQUE);
		CREATE TABLE t(id INTEGER PRIMARY KEY AUTOINCREMENT, -- secret remark
			name TEXT CONSTRAINT no_secret NOT NULL DEFAULT 'n' CHECK (name <> secret) CHECK (name <> ''),
			secret DEFAULT 'secret default', secret_twice AS (secret * 2), loud AS (upper(name)),
			boss REFERENCES secret_table ON DELETE SET NULL NOT DEFERRABLE, p REFERENCES p ON DELETE SET DEFAULT, code REFERENCES p(secret_code),
			UNIQUE(name, 'secret') CHECK (id > 0), FOREIGN KEY(secret) REFERENCES p);
		CREATE INDEX by_name ON t(name /* not secret */); CREATE INDEX i2 ON t(name) WHERE secret_twice;
		CREATE VIEW star AS SELECT * FROM t; CREATE VIEW v2 AS SELECT secret FROM star; CREATE VIEW v3 AS SELECT 1 FROM v2; CREATE VIEW v4 AS SELECT 1 FROM 'secret_table';
		CREATE VIRTUAL TABLE f1 USING fts5(secret, content = t); CREATE VIRTUAL TABLE f2 USING fts5(a); CREATE VIRTUAL TABLE names USING fts5(name, content = t);
		CREATE TRIGGER kept AFTER INSERT ON t BEGIN UPDATE t SET name = upper(name); END;
		CREATE TRIGGER t2 AFTER UPDATE OF secret ON t BEGIN SELECT 1; END; CREATE TRIGGER t3 AFTER DELETE ON t BEGIN INSERT INTO p VALUES(1, 2); END`)
	share := []*catalog.Table{s.table("t"), s.table("p")}
	for _, table := range share {
		table.Columns = slices.DeleteFunc(table.Columns, func(c catalog.Column) bool { return dbschema.HasPrefix(c.Name, "secret") })
	}
	dump := must(s.Schema().Export(share))
	equal(t, strings.Contains(string(must(json.Marshal(dump))), "secret"), false)
	equal(t, syntax.Commas(lists.Map(dump.Objects, func(o engine.Object) string { return o.Name })), "p, t, by_name, names, star, kept")
	equal(t, strings.Join(strings.Fields(dump.Objects[1].SQL), " "), `CREATE TABLE "t" ( id INTEGER PRIMARY KEY AUTOINCREMENT, `+
		`name TEXT NOT NULL DEFAULT 'n' CHECK (name <> ''), loud AS (upper(name)), boss, p REFERENCES p ON DELETE SET DEFAULT, code, CHECK (id > 0) )`)
	remote := s.extract(share)
	remote.write("PRAGMA foreign_keys = ON; INSERT INTO t(boss) VALUES(5)")
	equal(t, remote.query("SELECT * FROM star"), "[1 'N' 'N' 5 NULL NULL]")
}

func TestBuildOnAnExistingDatabase(t *testing.T) {
	s := plainSite(t, `CREATE TABLE t(id INTEGER PRIMARY KEY, v, a NOT NULL, b NOT NULL DEFAULT 7, c DEFAULT CURRENT_DATE UNIQUE, d AS (id + 1) STORED, e CHECK (e IS NOT NULL));
		CREATE TABLE total(n); CREATE INDEX taken ON t(a); CREATE UNIQUE INDEX once ON t(v)`)
	dump := must(s.Schema().Export(s.tables))
	remote := plainSite(t, simple+`INSERT INTO t VALUES(1, 0), (2, 0); CREATE TABLE total(n); CREATE TABLE taken(a);
		CREATE TRIGGER count AFTER DELETE ON t BEGIN INSERT INTO total VALUES(1); END`)
	check(t, remote.Begin())
	contains(t, fmt.Sprint(build(remote.DB, dump, func() error { return nil })), "index once cannot be made")
	check(t, remote.Rollback())
	remote.within(func() {
		check(t, build(remote.DB, dump, func() error {
			_, err := remote.Rows(s.tables[0]).Delete(row(2, 0, 0, 0, 0, 0))
			return err
		}))
	})
	equal(t, remote.query("SELECT * FROM t")+remote.query("SELECT * FROM total"), "[1 0 NULL 7 NULL 2 NULL]")
	version := must(remote.Schema().Fingerprint())
	remote.within(func() { check(t, build(remote.DB, dump, func() error { return nil })) })
	equal(t, must(remote.Schema().Fingerprint()), version)
}

func TestAKeyIsGivenACounter(t *testing.T) {
	for _, columns := range []string{
		"id INTEGER PRIMARY KEY, v", "id INTEGER PRIMARY KEY ASC ON CONFLICT FAIL -- why\n NOT NULL, v",
		"[id] INTEGER NOT NULL, v, CONSTRAINT [pk] PRIMARY KEY ([id])", "id INTEGER PRIMARY KEY AUTOINCREMENT, v",
	} {
		s := newSite(t, "CREATE TABLE t("+columns+"); INSERT INTO t VALUES(5, 0)")
		s.within(func() {
			key := s.tables[0].KeyCounter()
			check(t, s.Counters().Prepare(key))
			equal(t, fmt.Sprint(s.Counters().Draw(key)), "6 <nil>")
			check(t, s.Counters().Set(key, 9999))
		})
		s.write("INSERT INTO t(v) VALUES(1)")
		equal(t, s.story(s.drain()), "+t[10000 1]")
		equal(t, s.query("PRAGMA integrity_check"), "['ok']")
		equal(t, len(must(s.Capture().Check())), 0)
	}
}

func TestTriggersOfAnIndexThatCannotBeMadeAreLeftOut(t *testing.T) {
	s := plainSite(t, `CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE VIRTUAL TABLE words USING fts5(v, content=t, tokenize=porter);
		CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO words(rowid, v) VALUES (new.id, new.v); END;
		PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, 'porter', 'own'); PRAGMA writable_schema = RESET`)
	remote := plainSite(t, "")
	remote.within(func() {
		contains(t, s.table("words").Unfit, "no such tokenizer: own")
		dump := must(s.Schema().Export(s.tables[:1]))
		contains(t, fmt.Sprint(dump.LeftOut), "trigger fill is left out")
		must(remote.Schema().Build(dump, nil))
	})
	remote.write("INSERT INTO t VALUES (1, 'a')")
}

func TestAnUnstableIndexFromAboveIsLeftOut(t *testing.T) {
	s := plainSite(t, "CREATE TABLE t(a); CREATE INDEX rounded ON t(round(a)); CREATE INDEX folded ON t(lower(a))")
	equal(t, s.extract(s.tables).query("SELECT name FROM sqlite_master WHERE type = 'index' AND tbl_name = 't'"), "['folded']")
}

func TestAnUnstableStoredColumnFromAboveIsVirtual(t *testing.T) {
	s := plainSite(t, `CREATE TABLE t(a, b AS (round(a)), c GENERATED ALWAYS AS (b + 1) STORED UNIQUE, d AS (a * 2) STORED, UNIQUE(a, b));
		CREATE INDEX x ON t(c); INSERT INTO t VALUES(1.25)`)
	remote := s.extract(s.tables)
	remote.describe()
	equal(t, remote.table("t").Unfit, "")
	equal(t, remote.query("SELECT c, d, (SELECT group_concat(hidden) FROM pragma_table_xinfo('t')) FROM t"), "[2.0 2.5 '0,2,2,3']")
}
