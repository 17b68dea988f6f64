package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// respell edits the schema's text and nothing else. So a test stores what only another build of SQLite would.
func respell(from, to string) string {
	return "PRAGMA writable_schema = ON; UPDATE sqlite_master SET sql = replace(sql, '" + from + "', '" + to + "') " +
		"WHERE name NOT LIKE 'sysremote%'; PRAGMA writable_schema = RESET;"
}

// Under the name unicodeLower, lower() knows a letter beyond ASCII.
const (
	asciiLower   = "lower(name)"
	unicodeLower = "replace(lower(name), char(201), char(233))"
	namedPeople  = "CREATE TABLE person(id INTEGER PRIMARY KEY, name);"
)

func withUnicode(script string) string {
	return respell(asciiLower, unicodeLower) + script + ";" + respell(unicodeLower, asciiLower)
}

func TestInitRefusesWhatItWouldComputeDifferently(t *testing.T) {
	n := newNet(t)
	hq := n.database("hq", plain+namedPeople+`CREATE INDEX by_name ON person(lower(name));
		CREATE TABLE "price list"(v); CREATE INDEX rounded ON "price list"(round(v, 2)); CREATE INDEX dated ON "price list"(date(v));
		CREATE VIRTUAL TABLE search USING fts5(body, content = '');`+withUnicode("INSERT INTO person VALUES(1, 'Émile')"))
	before := string(hq.file())
	_, err := sysremote.Init(n.Context(), hq.path, sysremote.Setup{Name: "hq"}, sysremote.Options{})
	for _, part := range []string{"by_name", "rounded", "dated", "--exclude person --exclude 'price list' --exclude search"} {
		n.refused(err, part)
	}
	n.equal(string(hq.file()) == before, true)
	setup := sysremote.Setup{Name: "hq", Exclude: []string{"person", "price list", "search"}}
	_, err = sysremote.Init(n.Context(), hq.path, setup, sysremote.Options{})
	n.must(err)
	n.equal(hq.open().questions(), "")
}

func TestARowThatShowsAnotherLowerStopsTheSite(t *testing.T) {
	for name, schema := range map[string]string{
		"index":         namedPeople + "CREATE INDEX x ON person(lower(name));",
		"partial index": namedPeople + "CREATE INDEX x ON person(id) WHERE lower(name) > char(220);",
		"no key":        "CREATE TABLE person(id, name); CREATE INDEX x ON person(lower(name));",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(schema)
			shop.write("INSERT INTO person VALUES(1, 'Åse')")
			n.settle()
			shop.write(withUnicode("INSERT INTO person VALUES(2, 'Émile')"))
			for range 2 {
				n.refused(shop.stopped(), "drop that index")
				shop.send()
				hq.run()
				hq.has("person", "1 Åse")
				_, err := shop.Exec(n.Context(), "-- nothing")
				n.refused(err, "index x")
			}
			hq.write("DROP INDEX x")
			shop.write("DROP INDEX x")
			n.settle()
			n.everywhere("person", "1 Åse; 2 Émile")
		})
	}
}

func TestAnUnstableIndexThatAppearsLaterLosesNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(namedPeople)
	hq.write("CREATE INDEX x ON person(round(name)); INSERT INTO person VALUES(1, 'a')")
	shop.write("INSERT INTO person VALUES(2, 'b')")
	shop.run()
	n.refused(hq.stopped(), "drop that index")
	hq.write("DROP INDEX x; CREATE TABLE price(v); CREATE INDEX y ON price(round(v))")
	n.settle()
	n.everywhere("person", "1 a; 2 b")
	n.equal(strings.Contains(hq.questions(), "index y uses round()"), true)
}

func TestATriggerDoesNotWriteAnUnstableIndexOnApply(t *testing.T) {
	n := newNet(t)
	hq := n.top(namedPeople+`CREATE TABLE own(v); CREATE INDEX x ON own(round(v, 2));
		CREATE TRIGGER copy AFTER INSERT ON person BEGIN INSERT INTO own VALUES(2.675); END`, sysremote.Setup{Exclude: []string{"own"}})
	hq.extract("shop").write("INSERT INTO person VALUES(1, 'a')")
	n.settle()
	hq.has("person", "1 a")
	hq.has("own", "")
}

func TestTheApplicationsCollationOnAPlainColumn(t *testing.T) {
	n := newNet(t)
	hidden, known := respell("RTRIM", "LOCALIZED"), respell("LOCALIZED", "RTRIM")
	hq, shop := n.pair(`CREATE TABLE a(id INTEGER PRIMARY KEY, name TEXT COLLATE RTRIM, u UNIQUE); CREATE TABLE b(name COLLATE RTRIM, n);
		INSERT INTO a VALUES(1, 'x', 1), (2, 'y', 2); INSERT INTO b VALUES('x', 1), ('y', 2);` + hidden)
	shop.write(known + `UPDATE a SET name = 'z' WHERE id = 1; REPLACE INTO a VALUES(3, 'w', 2);
		UPDATE b SET name = 'z' WHERE n = 1; DELETE FROM b WHERE n = 2;` + hidden)
	hq.write(known + "UPDATE a SET name = 'h' WHERE id = 1; ALTER TABLE a ADD nick COLLATE RTRIM;" + hidden)
	n.settle()
	hq.write(known + `CREATE TABLE c(id INTEGER PRIMARY KEY, nick COLLATE RTRIM, name TEXT COLLATE RTRIM, u UNIQUE);
		INSERT INTO c SELECT id, nick, name, u FROM a; DROP TABLE a; ALTER TABLE c RENAME TO a;` + hidden)
	hq.join("kiosk", "")
	hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR shop")
	n.settle()
	for _, s := range n.sites {
		s.write(known)
	}
	n.everywhere("(SELECT id, name, nick FROM a)", "1 z NULL; 3 w NULL")
	n.everywhere("b", "z 1")
}
