package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const twoRows = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b); INSERT INTO t VALUES(1, 'a1', 'b1'), (2, 'a2', 'b2');"

// rebuilt returns the script that makes t anew with other columns.
func rebuilt(columns, values string) string {
	return "CREATE TABLE n(" + columns + "); INSERT INTO n SELECT " + values + " FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t;"
}

// schema describes all of the application's objects, in a way that their spelling does not change.
// It leaves out the defaults of required columns, which a remote may add.
func (s *site) schema() string {
	return s.query(`SELECT m.type, m.name, c.name, c.type, c."notnull", iif(c."notnull", NULL, c.dflt_value), c.pk
		FROM sqlite_master m LEFT JOIN pragma_table_xinfo(m.name) c
		WHERE m.name NOT LIKE 'sysremote%' AND m.tbl_name NOT LIKE 'sysremote%' AND m.name NOT LIKE 'sqlite%' ORDER BY 1, 2, c.cid`)
}

// agreeOnSchema settles, and requires one schema and no stop at all sites.
func (n *net) agreeOnSchema() {
	n.Helper()
	n.settle()
	for _, s := range n.sites {
		n.must(s.stopped())
		n.equal(s.schema(), n.sites[0].schema())
	}
}

// tiers returns three sites, each below the one before.
func (n *net) tiers(schema string) (hq, shop, kiosk *site) {
	hq, shop = n.pair(schema)
	return hq, shop, shop.extract("kiosk")
}

func TestSchemaChangesMeetWritesUnderTheOldSchema(t *testing.T) {
	const unchanged = "1 late b1; 2 a2 early; 3 a3 b3"
	for name, c := range map[string]struct{ script, table, want, lost string }{
		"renamed key":      {"ALTER TABLE t RENAME id TO k", "t", unchanged, ""},
		"swapped names":    {"ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b", "(SELECT id, b, a FROM t)", unchanged, ""},
		"other case":       {"ALTER TABLE t RENAME a TO A; ALTER TABLE t RENAME TO x; ALTER TABLE x RENAME TO T", "t", unchanged, ""},
		"name taken again": {"ALTER TABLE t RENAME a TO old; ALTER TABLE t ADD a DEFAULT 0", "t", "1 late b1 0; 2 a2 early 0; 3 a3 b3 0", ""},
		"table rotated":    {"ALTER TABLE t RENAME TO u; CREATE TABLE t(x); INSERT INTO t VALUES(1)", "u", unchanged, ""},
		"new column":       {"ALTER TABLE t ADD c DEFAULT 7; UPDATE t SET c = 8", "t", "1 late b1 8; 2 a2 early 8; 3 a3 b3 7", ""},
		"later trigger": {
			"CREATE TRIGGER x AFTER INSERT ON t BEGIN UPDATE t SET a = 5 WHERE id = new.id; END; INSERT INTO t VALUES(4, 0, 0)", "t", unchanged + "; 4 5 0", "",
		},
		"reordered and retyped": {rebuilt("b TEXT, id INTEGER PRIMARY KEY, a TEXT NOT NULL", "b, id, a"), "(SELECT id, a, b FROM t)", unchanged, ""},
		"required column":       {rebuilt("id INTEGER PRIMARY KEY, c NOT NULL, a, b", "id, 'x', a, b"), "t", "1 x late b1; 2 x a2 early; 3 x a3 b3", ""},
		"dropped column":        {rebuilt("id INTEGER PRIMARY KEY, a", "id, a"), "t", "1 late; 2 a2; 3 a3", "held from shop: b = 'b3'"},
		"new check": {
			rebuilt("id INTEGER PRIMARY KEY, a CHECK (a <> 'a3' AND a <> 'a2'), b", "id, replace(a, 'a2', 'ok'), b"), "t", "1 late b1; 2 ok early",
			"held from shop: id = 3, a = 'a3', b = 'b3'",
		},
		"another key": {rebuilt("id, a, b PRIMARY KEY", "*"), "t", unchanged, ""},
		"no key":      {rebuilt("id, a, b", "*"), "t", unchanged, ""},
		"new key": {
			rebuilt("k INTEGER PRIMARY KEY, id, a, b", "20 - id, *"), "(SELECT min(k, 20), id, a, b FROM t)",
			"18 2 a2 early; 19 1 late b1; 20 3 a3 b3", "",
		},
		"dropped key": {rebuilt("a, b PRIMARY KEY", "a, b"), "t", "a1 b1; a2 early; a3 b3", "held from shop: a = 'late'; held from shop: id = 3"},
		"dropped table": {
			"DROP TABLE t; CREATE TABLE u(x); INSERT INTO u VALUES(1)", "u", "1", "held from shop: a = 'late'; held from shop: id = 3, a = 'a3', b = 'b3'",
		},
	} {
		for where, above := range map[string]bool{" at hq": true, " at shop": false} {
			t.Run(name+where, func(t *testing.T) {
				n := newNet(t)
				hq, shop, kiosk := n.tiers(twoRows)
				kiosk.write("UPDATE t SET a = 'late' WHERE id = 1; INSERT INTO t VALUES(3, 'a3', 'b3')")
				hq.write("UPDATE t SET b = 'early' WHERE id = 2;" + c.script)
				// The writes meet the change either at the top or half-way.
				if kiosk.run(); above {
					shop.run()
				}
				n.agreeOnSchema()
				n.everywhere(c.table, c.want)
				n.equal(hq.lost()+strings.ReplaceAll(shop.lost(), "kiosk", "shop"), c.lost)
			})
		}
	}
}

func TestAColumnMayTakeANameOfTheRowid(t *testing.T) {
	n := newNet(t)
	hq, shop, _ := n.tiers(twoRows + "CREATE INDEX by_a ON t(a)")
	// This is what RENAME COLUMN does in the versions of SQLite that allow these names.
	hq.write(`ALTER TABLE t RENAME a TO "unheard"; PRAGMA writable_schema = ON;
		UPDATE sqlite_master SET sql = replace(sql, '"unheard"', '"OID"'); PRAGMA writable_schema = RESET; CREATE TABLE u(x)`)
	shop.write("UPDATE t SET a = 'late' WHERE id = 1")
	n.agreeOnSchema()
	n.everywhere("(SELECT id, oid FROM t)", "1 late; 2 a2")
}

func TestChangesToATableThatHasNoneOfItsColumnsLeftAreHeldWhole(t *testing.T) {
	for _, key := range []string{"PRIMARY KEY", ""} {
		t.Run(key, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE t(id " + key + ", a); INSERT INTO t VALUES(1, 'a1')")
			shop.write("INSERT INTO t VALUES(2, 'a2'); DELETE FROM t WHERE id = 1")
			hq.write("DROP TABLE t; CREATE TABLE t(k " + key + ", v); INSERT INTO t VALUES('k', 'v')")
			n.everywhere("t", "k v")
			n.equal(len(hq.exceptions()), 2)
			n.equal(strings.Contains(hq.lost(), "id = 2, a = 'a2'"), true)
		})
	}
}

func TestADumpHasTheNamesThatNoRunHasSeenYet(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(twoRows, "RESOLVE UPDATE OF a ON t BY MAX")
	hq.write("ALTER TABLE t RENAME a TO z; ALTER TABLE t RENAME TO u")
	dump, err := hq.Dump()
	n.must(err)
	n.equal(strings.Contains(dump, "RESOLVE UPDATE OF z ON u BY MAX"), true)
}

func TestARenameSendsNoRows(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	hq.admin("RESOLVE UPDATE OF name ON product BY MAX")
	hq.write("ALTER TABLE product RENAME active TO listed; ALTER TABLE customer RENAME region TO area; ALTER TABLE customer RENAME TO client")
	hq.run()
	n.equal(north.receive().Changes, 0)
	dump, err := hq.Dump()
	n.must(err)
	for _, part := range []string{"WHERE listed = 1", "TABLE client SUBSCRIBE BY area", "FOLLOWS client"} {
		n.equal(strings.Contains(dump, part), true)
	}
	hq.write("UPDATE client SET area = 'north'")
	n.settle()
	north.has("line", "1 1; 2 2")
}

func TestRowsMoveBetweenSharesBeforeARename(t *testing.T) {
	n := newNet(t)
	hq, north, south := regions(n)
	hq.write("UPDATE customer SET region = 'south'; ALTER TABLE line RENAME invoice TO bill")
	n.settle()
	n.equal([]any{north.sales(), south.sales()}, []any{"//", "1,2/1,2/1,2"})
}

func TestATableThatIsKeptBackStaysSoWhenRenamed(t *testing.T) {
	n := newNet(t)
	hq := n.top(twoRows+"CREATE TABLE secret(s); CREATE TABLE cache(c)", sysremote.Setup{Exclude: []string{"secret"}})
	hq.admin("ALTER PUBLICATION everything DROP TABLE cache")
	shop := hq.extract("shop")
	hq.write("ALTER TABLE secret RENAME TO s2; ALTER TABLE cache RENAME TO c2")
	n.settle()
	shop.has("(SELECT name FROM sqlite_master WHERE name IN ('t', 's2', 'c2'))", "t")
}

func TestIndexesViewsAndTriggersFollow(t *testing.T) {
	n := newNet(t)
	hq, _, kiosk := n.tiers(twoRows + `CREATE UNIQUE INDEX x ON t(a); CREATE INDEX y ON t(a); CREATE VIEW v AS SELECT a FROM t;
		CREATE TRIGGER g BEFORE DELETE ON t BEGIN SELECT RAISE(ABORT, 'no'); END`)
	hq.write(`DROP INDEX x; DROP INDEX y; CREATE INDEX y ON t(b); DROP VIEW v; CREATE VIEW v AS SELECT b FROM t; DROP TRIGGER g; UPDATE t SET a = 0`)
	n.agreeOnSchema()
	kiosk.write("DELETE FROM t WHERE id = 2")
	kiosk.has("pragma_index_info('y')", "0 2 b")
	n.everywhere("t", "1 0 b1")
}

func TestWhatARemoteHasAddedSurvives(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	shop.write(`ALTER TABLE t ADD note; UPDATE t SET note = 'n' || id; CREATE INDEX by_note ON t(note, a); CREATE VIEW notes AS SELECT a, note FROM t;
		CREATE TABLE audit(a); CREATE TRIGGER watch AFTER UPDATE OF a ON t BEGIN INSERT INTO audit VALUES(new.a); END`)
	hq.write("ALTER TABLE t RENAME a TO c")
	n.settle()
	hq.write(rebuilt("c TEXT NOT NULL, id INTEGER PRIMARY KEY, b", "replace(c, '2', 'two'), id, b"))
	n.settle()
	shop.has("notes", "a1 n1; atwo n2")
	shop.has("audit", "atwo")
	shop.has("(SELECT name FROM pragma_index_info('by_note'))", "c; note")
	n.equal(hq.lost()+shop.lost(), "")
}

func TestOwnValuesOfRowsThatMustGoAreKept(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows + "UPDATE t SET a = NULL WHERE id = 2")
	shop.write("ALTER TABLE t ADD note; UPDATE t SET note = 'n' || id")
	hq.write(rebuilt("id INTEGER PRIMARY KEY, a NOT NULL, b", "id, coalesce(a, ''), b"))
	n.settle()
	n.must(shop.retryAll())
	shop.has("t", "1 a1 b1 n1; 2  b2 n2")
	hq.write("DROP TABLE t")
	n.settle()
	n.equal(shop.lost(), "held from shop: note = 'n1'; held from shop: note = 'n2'")
}

func TestARebuildThatARunInterruptsKeepsTheTable(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	hq.write("CREATE TABLE n(id INTEGER PRIMARY KEY, b, a); INSERT INTO n SELECT id, b, a FROM t")
	n.settle()
	shop.write("INSERT INTO t VALUES(3, 'a3', 'b3')")
	hq.write("DROP TABLE t; ALTER TABLE n RENAME TO t")
	n.agreeOnSchema()
	n.everywhere("t", "1 b1 a1; 2 b2 a2; 3 b3 a3")
}

func TestARebuildKeepsGlobalKeys(t *testing.T) {
	n := newNet(t)
	hq := n.top(twoRows, sysremote.Setup{GlobalKeys: true})
	shop := hq.extract("shop")
	for _, s := range []*site{hq, shop} {
		s.write(rebuilt("id INTEGER PRIMARY KEY, a, b", "*"))
		n.settle()
	}
	hq.write("INSERT INTO t(a) VALUES('hq')")
	shop.write("INSERT INTO t(a) VALUES('shop')")
	n.everywhere("(SELECT id / 10000 % 1000, a FROM t WHERE id > 2)", "0 hq; 1 shop")
}

func TestForeignKeysToATableThatLeftTheShareGo(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE p(id INTEGER PRIMARY KEY); CREATE TABLE t(id INTEGER PRIMARY KEY, p REFERENCES p); INSERT INTO p VALUES(1); INSERT INTO t VALUES(1, 1)")
	hq.admin("ALTER PUBLICATION everything DROP TABLE p")
	n.settle()
	shop.write("PRAGMA foreign_keys = ON; INSERT INTO t VALUES(2, 1)")
	n.everywhere("t", "1 1; 2 1")
}

func TestChangesAtARemoteStopItUntilTheyAreUndone(t *testing.T) {
	original := rebuilt("id INTEGER PRIMARY KEY, a, b", "id, a, b")
	for cause, c := range map[string]struct{ change, undo string }{
		"column a was renamed to mine": {"ALTER TABLE t RENAME a TO mine", "ALTER TABLE t RENAME mine TO a"},
		"renamed to mine":              {"ALTER TABLE t RENAME TO mine", "ALTER TABLE mine RENAME TO t"},
		"column a has another type":    {rebuilt("id INTEGER PRIMARY KEY, a TEXT, b", "*"), original},
		"column c is NOT NULL":         {rebuilt("id INTEGER PRIMARY KEY, a, b, c NOT NULL", "*, 0"), original},
		"column d is NOT NULL":         {"ALTER TABLE t ADD d NOT NULL DEFAULT 0", "ALTER TABLE t DROP d"},
		"key (id) has changed":         {rebuilt("id INTEGER NOT NULL, a PRIMARY KEY, b", "*"), original},
		"column b is gone":             {rebuilt("id INTEGER PRIMARY KEY, a", "id, a"), "ALTER TABLE t ADD b"},
		"no longer exists":             {"DROP TABLE t", "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b)"},
	} {
		t.Run(cause, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(twoRows)
			shop.write(c.change)
			hq.write("INSERT INTO t VALUES(3, 'a3', 'b3')")
			hq.run()
			shop.run()
			n.refused(shop.stopped(), cause)
			shop.write(c.undo)
			n.everywhere("t", "1 a1 b1; 2 a2 b2; 3 a3 b3")
			n.must(shop.stopped())
		})
	}
}

func TestSchemaChangeMeetsUnsentWork(t *testing.T) {
	for name, c := range map[string]struct{ schema, below, above, rows, lost string }{
		"column added to a table without a key": {
			"CREATE TABLE t(a); INSERT INTO t VALUES(1), (3), (4)", "UPDATE t SET a = 30 WHERE a = 3; DELETE FROM t WHERE a = 4; INSERT INTO t VALUES(2)",
			"ALTER TABLE t ADD COLUMN b", "1 NULL; 2 NULL; 30 NULL", "",
		},
		"key given to a table without one": {
			"CREATE TABLE t(a); INSERT INTO t VALUES(1), (3), (4)", "UPDATE t SET a = 30 WHERE a = 3; DELETE FROM t WHERE a = 4; INSERT INTO t VALUES(2)",
			rebuilt("id INTEGER PRIMARY KEY, a", "a * 10, a"), "10 1; 30 30; 40000 2", "",
		},
		"both add one column": {
			oneRow + "INSERT INTO t VALUES(2, 0, 0)", "ALTER TABLE t ADD COLUMN phone DEFAULT 'none'; UPDATE t SET phone = 'shop' WHERE id = 1",
			"ALTER TABLE t ADD COLUMN phone; UPDATE t SET phone = 'hq' WHERE id = 2", "1 10 10 shop; 2 0 0 hq", "",
		},
		"unique index over an unsent duplicate": {
			oneRow, "INSERT INTO t VALUES(2, 10, 0), (3, 3, 3)", "CREATE UNIQUE INDEX one ON t(a)", "1 10 10; 3 3 3", "held from shop: id = 2, a = 10, b = 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(c.schema)
			shop.write(c.below)
			hq.write(c.above)
			n.everywhere("t", c.rows)
			n.equal(hq.lost(), c.lost)
		})
	}
}

func TestAPublicationThatCannotFollowSaysWhatToType(t *testing.T) {
	for name, c := range map[string]struct{ script, cause, statement, south string }{
		"followed table dropped": {"DROP TABLE invoice", `ALTER PUBLICATION "sales" DROP TABLE "line"`, `ALTER PUBLICATION "sales" DROP TABLE "line"`, "1 south; 2 south"},
		"foreign key lost": {
			"CREATE TABLE n(id INTEGER PRIMARY KEY, invoice); DROP TABLE line; ALTER TABLE n RENAME TO line", "table line has lost the foreign key",
			"ALTER PUBLICATION sales DROP TABLE line", "1 south; 2 south",
		},
		"filter's column dropped": {
			"CREATE TABLE n(id INTEGER PRIMARY KEY, area); INSERT INTO n VALUES(3, 'south'); DROP TABLE customer; ALTER TABLE n RENAME TO customer",
			`ALTER TABLE "customer" SUBSCRIBE BY`, "ALTER PUBLICATION sales ALTER TABLE customer SUBSCRIBE BY area", "3 south",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, north, south := regions(n)
			hq.write("UPDATE customer SET region = 'south';" + c.script)
			hq.run()
			n.refused(hq.stopped(), c.cause)
			hq.admin(c.statement)
			n.settle()
			n.must(hq.stopped())
			north.has("customer", "")
			south.has("customer", c.south)
		})
	}
}

func TestPublicationsLetGoOfWhatIsDropped(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	hq.admin("RESOLVE UPDATE OF name ON product BY MAX; RESOLVE UPDATE ON line BY MIN")
	hq.migrate(false, "DROP TABLE line; ALTER TABLE product DROP name")
	n.settle()
	dump, err := hq.Dump()
	n.must(err)
	n.equal([]bool{strings.Contains(dump, "line"), strings.Contains(dump, "RESOLVE"), strings.Contains(dump, "product (id)")}, []bool{false, false, true})
	north.has("product", "1")
}

func (s *site) dropCapture() {
	for name := range strings.SplitSeq(s.query("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 't'"), "; ") {
		s.write("DROP TRIGGER " + name)
	}
}

func TestWritesThatARemoteMissedAreFound(t *testing.T) {
	for name, c := range map[string]struct{ schema, above, below, rows, lost string }{
		"insert, update and delete": {
			twoRows, "INSERT INTO t VALUES(4, 4, 4)", "INSERT INTO t VALUES(3, 3, 3); UPDATE t SET b = 'unseen' WHERE id = 1; DELETE FROM t WHERE id = 2",
			"1 a1 unseen; 3 3 3; 4 4 4", "",
		},
		"row changed at both": {
			twoRows, "UPDATE t SET a = 'hq' WHERE id = 1", "UPDATE t SET a = 'unseen' WHERE id = 1", "1 hq b1; 2 a2 b2", "conflict from shop: a = 'unseen'",
		},
		"rebuilt above meanwhile": {
			twoRows, rebuilt("id INTEGER PRIMARY KEY, a, b", "*") + "DELETE FROM t WHERE id = 2", "SELECT 1", "1 a1 b1", "",
		},
		"equal rows": {
			"CREATE TABLE t(a); INSERT INTO t VALUES(1), (1), (2)", "SELECT 1", "DELETE FROM t WHERE rowid = 1; INSERT INTO t VALUES(2)", "1; 2; 2", "conflict from hq: a = 1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop, _ := n.tiers(c.schema)
			hq.write(c.above)
			shop.dropCapture()
			shop.write(c.below)
			n.everywhere("t", c.rows)
			n.equal(hq.lost()+shop.lost(), c.lost)
		})
	}
}

func TestATriggerAddedAtARemoteMayFireAtOnce(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	shop.write("CREATE TRIGGER x AFTER INSERT ON t BEGIN UPDATE t SET a = 5 WHERE id = new.id; END; INSERT INTO t VALUES(3, 0, 0)")
	n.everywhere("t", "1 a1 b1; 2 a2 b2; 3 5 0")
	n.equal(hq.lost()+shop.lost(), "")
}

func TestANewTableUnderAPublishedOnesOldNameIsNamed(t *testing.T) {
	n := newNet(t)
	hq, _, _ := regions(n)
	hq.write("ALTER TABLE product RENAME TO backup; CREATE TABLE product(id INTEGER PRIMARY KEY, name)")
	hq.run()
	n.equal(strings.Contains(hq.log.String(), "The new table product is in none"), true)
}
