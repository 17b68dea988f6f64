package sqlite

import (
	"testing"

	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

func TestTriggersOutliveAColumn(t *testing.T) {
	const rows = "INSERT INTO t(k, a, b) VALUES(1, 1, 1), (2, 2, 2);"
	for name, c := range map[string]struct{ schema, before string }{
		"rowid key":       {"CREATE TABLE t(k INTEGER PRIMARY KEY, a, b);", ""},
		"hidden rowid":    {"CREATE TABLE t(k PRIMARY KEY, a UNIQUE, b);", ""},
		"no rowid":        {"CREATE TABLE t(k PRIMARY KEY, a, b) WITHOUT ROWID;", ""},
		"indexed":         {"CREATE TABLE t(k PRIMARY KEY, a, b); CREATE UNIQUE INDEX x ON t(b);", "DROP INDEX x;"},
		"in an index":     {"CREATE TABLE t(k PRIMARY KEY, a, b); CREATE UNIQUE INDEX x ON t(a + b) WHERE b > 0;", "DROP INDEX x;"},
		"written early":   {"CREATE TABLE t(k PRIMARY KEY, a, b); CREATE TRIGGER x BEFORE UPDATE ON t BEGIN DELETE FROM t WHERE 0; END;", ""},
		"once the parent": {"CREATE TABLE t(k PRIMARY KEY, a, b); CREATE UNIQUE INDEX x ON t(b); CREATE TABLE c(b REFERENCES t(b) ON UPDATE CASCADE);", "DROP TABLE c; DROP INDEX x;"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.schema+rows)
			s.write(c.before + "ALTER TABLE t DROP COLUMN b; INSERT INTO t VALUES(3, 3); UPDATE t SET k = 4 WHERE k = 3; DELETE FROM t WHERE k = 4")
			equal(t, s.story(s.drain()), "+t[3 3 NULL]; t[3 3 NULL]>[4 3 NULL]; -t[4 3 NULL]")
		})
	}
}

func TestARenamedColumnCanBeDroppedOnceTheTriggersAreMadeAnew(t *testing.T) {
	s := newSite(t, withUnique)
	s.write("ALTER TABLE t RENAME v TO w")
	equal(t, must(s.Capture().Check())[0].Doubt, "")
	s.describe()
	s.install()
	s.write("ALTER TABLE t DROP COLUMN w")
	equal(t, len(must(s.Capture().Check())[0].Now.Columns), 2)
}

func TestTriggersWithoutFallbacksAreReplacedAndRaiseNoDoubt(t *testing.T) {
	s := newSite(t, withUnique)
	db := s.DB.(*database)
	for _, o := range must(capturesql.PlainTriggers(must(db.loadSchema()), s.tables[0])) {
		s.write("DROP TRIGGER " + o.Name + ";" + o.SQL)
	}
	equal(t, len(must(s.Capture().Check())), 0)
	s.install()
	s.write("ALTER TABLE t DROP COLUMN v")
}
