package sqlite

import (
	"fmt"
	"strings"
	"testing"
)

func TestStatementsBesideOneThatCannotRunKeepTheirOrder(t *testing.T) {
	var steps, want string
	for i := range 30 {
		steps += fmt.Sprintf("INSERT INTO local_seen VALUES(%d);", i)
		want += fmt.Sprintf("[%d] ", i)
	}
	s := newSite(t, `CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE TABLE local_seen(v);
		CREATE TRIGGER note AFTER INSERT ON t BEGIN
			INSERT INTO local_seen VALUES(only_the_application(new.v)); SELECT RAISE(IGNORE) WHERE new.v = 0; `+steps+` END`)
	s.within(func() {
		must(s.rows("t").Insert(row(1, 0)))
		must(s.rows("t").Insert(row(2, 20)))
	})
	equal(t, s.query("SELECT * FROM local_seen"), strings.TrimSpace(want))
}

func TestIndexIsRefusedIfAnyOfItsTriggersCannotRun(t *testing.T) {
	const schema = `CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE VIRTUAL TABLE words USING fts5(v);
		CREATE TRIGGER added AFTER INSERT ON t BEGIN INSERT INTO words(rowid, v) VALUES(new.id, new.v); END;
		CREATE TRIGGER changed AFTER UPDATE ON t `
	for trigger, want := range map[string]string{
		"BEGIN UPDATE words SET v = stem(new.v) WHERE rowid = new.id; END":                           "no such function: stem",
		"WHEN differs(old.v, new.v) BEGIN UPDATE words SET v = new.v WHERE rowid = new.id; END":      "no such function: differs",
		"WHEN old.v <> new.v COLLATE own BEGIN UPDATE words SET v = new.v WHERE rowid = new.id; END": "no such collation sequence: own",
	} {
		index := plainSite(t, schema+trigger).table("words")
		equal(t, index != nil && index.MustBeExcluded, true)
		contains(t, index.Unfit, want)
	}
	equal(t, plainSite(t, schema+"BEGIN UPDATE words SET v = new.v WHERE rowid = new.id; END").table("words") == nil, true)
}
