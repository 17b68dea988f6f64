package sysremote_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// Each of the rows has 32 bytes that do not compress, so that a message which has them all is larger than fewRows.
const (
	tableRows = 600
	fewRows   = 5 * tableRows
)

// filledSite returns a top site whose table t has rows for two shops. engine is "sqlite" or "postgres".
func (n *net) filledSite(engine, key string, statements ...string) *site {
	n.Helper()
	schema := "CREATE TABLE t(id integer " + key + ", shop integer, code text);" + series(tableRows)
	if engine == "postgres" {
		return n.postgres("hq", schema+"INSERT INTO t SELECT i, i % 2, md5(i::text) || md5((-i)::text) FROM n").top(statements...)
	}
	hq := n.top(schema+"INSERT INTO t SELECT i, i % 2, hex(randomblob(32)) FROM n", sysremote.Setup{Empty: len(statements) > 0})
	for _, statement := range statements {
		hq.admin(statement)
	}
	return hq
}

func (s *site) extractShop(engine string) *site {
	s.net.Helper()
	if engine == "postgres" {
		return s.extractInto(s.net.postgres("shop", ""), sysremote.Extraction{}).reopen(nil)
	}
	return s.extract("shop")
}

// getsFewRows has a site apply its messages, which must be small. It must then have the consolidated site's rows without asking for any.
func (s *site) getsFewRows(from *site, where string) {
	n := s.net
	n.Helper()
	size := 0
	for _, m := range n.inboxes[s.address()] {
		size += len(m.Data)
	}
	if s.run(); size > fewRows {
		n.Errorf("%s was sent %d bytes", s.name, size)
	}
	s.sameRows(from, where)
}

func (s *site) sameRows(other *site, where string) {
	s.net.Helper()
	// Each query has a text of its own, since a statement that was prepared earlier fails once the table has another column.
	order := " ORDER BY 1 -- " + rand.Text()
	got, want := strings.Split(s.query("SELECT * FROM t"+order), "; "), strings.Split(other.query("SELECT * FROM t "+where+order), "; ")
	s.net.equal(len(got), len(want))
	for i := range got {
		s.net.equal(got[i], want[i])
	}
}

func eachEnginePair(t *testing.T, scenario func(n *net, above, below string)) {
	for _, above := range []string{"sqlite", "postgres"} {
		for _, below := range []string{"sqlite", "postgres"} {
			t.Run(above+" to "+below, func(t *testing.T) { scenario(newNet(t), above, below) })
		}
	}
}

func TestOnlyTheValuesOfANewColumnThatDifferAreSent(t *testing.T) {
	eachEnginePair(t, func(n *net, above, below string) {
		hq := n.filledSite(above, "PRIMARY KEY")
		shop := hq.extractShop(below)
		for _, script := range []string{
			"ALTER TABLE t ADD a text; UPDATE t SET a = 'new' WHERE id = 7; INSERT INTO t VALUES(1000, 0, 'x', 'inserted')",
			"ALTER TABLE t ADD b integer NOT NULL DEFAULT 5; ALTER TABLE t ADD c text DEFAULT 'c';" +
				"UPDATE t SET b = 6, c = NULL WHERE id = 1",
			"ALTER TABLE t ADD d text; UPDATE t SET d = 'most' WHERE id > 3",
			"ALTER TABLE t ADD e text DEFAULT 'e'; UPDATE t SET e = NULL WHERE id <> 9",
		} {
			hq.write(script)
			hq.run()
			shop.getsFewRows(hq, "")
		}
		shop.write("INSERT INTO t(id) VALUES(2000)")
		n.everywhere("(SELECT a, b, c, d, e FROM t WHERE id = 2000) added", "NULL 5 c NULL e")
		n.equal(hq.lost()+shop.lost(), "")
	})
}

func TestDefaultThatIsNotConstantGivesEqualRows(t *testing.T) {
	for _, below := range []string{"sqlite", "postgres"} {
		t.Run(below, func(t *testing.T) {
			n := newNet(t)
			hq := n.filledSite("postgres", "PRIMARY KEY")
			shop := hq.extractShop(below)
			hq.write("ALTER TABLE t ADD made text DEFAULT now()::text")
			hq.run()
			shop.getsFewRows(hq, "")
			hq.write("ALTER TABLE t ADD r integer DEFAULT random() * 1000, ADD n serial, ADD g integer GENERATED ALWAYS AS IDENTITY")
			hq.run()
			shop.run()
			shop.sameRows(hq, "")
		})
	}
}

func TestNewColumnOfARebuiltTable(t *testing.T) {
	const rebuild = `CREATE TABLE new__t(id integer PRIMARY KEY, shop integer, c %s, code text);
		INSERT INTO new__t SELECT id, shop, %s, code FROM t; DROP TABLE t; ALTER TABLE new__t RENAME TO t;`
	const writes = "UPDATE t SET c = 8 WHERE id = 2; INSERT INTO t VALUES(1000, 0, 9, 'x')"
	for name, script := range map[string]string{
		"one value":        fmt.Sprintf(rebuild, "integer NOT NULL", "7"),
		"written since":    fmt.Sprintf(rebuild, "integer NOT NULL CHECK (c > 0)", "7") + writes,
		"may be NULL":      fmt.Sprintf(rebuild, "integer", "7") + writes,
		"default is unfit": fmt.Sprintf(rebuild, "integer DEFAULT 0 CHECK (c > 0)", "7"),
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.filledSite("sqlite", "PRIMARY KEY")
			shop := hq.extract("shop")
			kiosk := shop.extract("kiosk")
			hq.write(script)
			hq.run()
			shop.getsFewRows(hq, "")
			if name != "default is unfit" {
				kiosk.getsFewRows(hq, "")
			}
			n.settle()
			kiosk.sameRows(hq, "")
		})
	}
}

func TestNewColumnOfATableWithoutAKey(t *testing.T) {
	eachEnginePair(t, func(n *net, above, below string) {
		hq := n.filledSite(above, "")
		hq.write("INSERT INTO t VALUES(0, 0, 'twin'), (0, 0, 'twin')")
		shop := hq.extractShop(below)
		hq.write("ALTER TABLE t ADD a integer DEFAULT 1; UPDATE t SET a = 2 WHERE id IN (0, 5); INSERT INTO t VALUES(0, 0, 'twin', 2)")
		hq.run()
		shop.getsFewRows(hq, "")
		hq.write("ALTER TABLE t ADD b integer NOT NULL DEFAULT +1; UPDATE t SET b = id")
		hq.run()
		shop.run()
		shop.sameRows(hq, "")
	})
}

func TestRowWithoutAKeyCrossesANewColumnOfItsTwins(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(code text); INSERT INTO t VALUES('twin'), ('twin')", sysremote.Setup{})
	shop := hq.extract("shop")
	shop.write("INSERT INTO t VALUES('twin')")
	hq.write("ALTER TABLE t ADD a integer; UPDATE t SET a = 1; INSERT INTO t VALUES('twin', 2)")
	hq.run()
	n.everywhere("(SELECT coalesce(a, 0), count(*) FROM t GROUP BY a) counted", "0 1; 1 2; 2 1")
}

func TestEachShareHasInitialValuesOfItsOwn(t *testing.T) {
	for _, engine := range []string{"sqlite", "postgres"} {
		t.Run(engine, func(t *testing.T) {
			n := newNet(t)
			hq := n.filledSite(engine, "PRIMARY KEY")
			hq.write("CREATE TABLE line(id integer PRIMARY KEY, t integer REFERENCES t); INSERT INTO line SELECT id, id FROM t")
			hq.admin(`CREATE PUBLICATION p (TABLE t SUBSCRIBE BY shop, TABLE line FOLLOWS t);
				GRANT REMOTE TO even; CREATE SUBSCRIPTION TO p (0) FOR even; GRANT REMOTE TO odd; CREATE SUBSCRIPTION TO p (1) FOR odd`)
			even, odd := hq.extract("even"), hq.extract("odd")
			hq.write(`ALTER TABLE t ADD a text; ALTER TABLE line ADD b text; UPDATE t SET a = 'secret' WHERE shop = 0 AND id > 2;
				UPDATE t SET shop = 0 WHERE id = 3; UPDATE line SET b = 'moved' WHERE id IN (3, 5)`)
			hq.run()
			even.getsFewRows(hq, "WHERE shop = 0")
			odd.getsFewRows(hq, "WHERE shop = 1")
			hq.write("UPDATE t SET shop = 0 WHERE id = 5")
			n.settle()
			even.has("line WHERE b IS NOT NULL", "3 3 moved; 5 5 moved")
			odd.has("line WHERE id < 8", "1 1 NULL; 7 7 NULL")
		})
	}
}

func TestColumnThatIsAddedToAPublication(t *testing.T) {
	for _, terms := range []string{"", "ONE WAY KEEP 3 DAYS"} {
		t.Run(terms, func(t *testing.T) {
			n := newNet(t)
			hq := n.filledSite("sqlite", "PRIMARY KEY")
			hq.write("ALTER TABLE t ADD a text; UPDATE t SET a = 'most' WHERE id > 2; UPDATE t SET a = 'one' WHERE id = 1")
			hq.admin("CREATE PUBLICATION p (TABLE t (id, shop, code)); GRANT REMOTE TO shop " + terms)
			hq.admin("CREATE SUBSCRIPTION TO p FOR shop")
			shop := hq.extract("shop")
			hq.admin("ALTER PUBLICATION p MODIFY TABLE t (id, shop, code, a)")
			hq.run()
			shop.getsFewRows(hq, "")
		})
	}
}

func TestRemotesWritesCrossANewColumn(t *testing.T) {
	const ownColumn = "ALTER TABLE t ADD a text; UPDATE t SET a = 'own' WHERE id = 20;"
	for name, own := range map[string]string{"new to it": "", "its own": ownColumn} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.filledSite("sqlite", "PRIMARY KEY")
			shop := hq.extract("shop")
			kiosk := shop.extract("kiosk")
			shop.write(own + `INSERT INTO t(id) VALUES(2000); UPDATE t SET code = 'edit' WHERE id IN (1, 11);
				UPDATE t SET id = id + 3000 WHERE id IN (2, 12); DELETE FROM t WHERE id = 13`)
			hq.write("ALTER TABLE t ADD a text; UPDATE t SET a = CASE WHEN id < 5 THEN 'few' ELSE 'most' END")
			hq.run()
			n.everywhere("(SELECT id, a FROM t WHERE id IN (1, 11, 13, 2000, 3002, 3012))",
				"1 few; 11 most; 2000 NULL; 3002 few; 3012 most")
			shop.sameRows(hq, "")
			kiosk.sameRows(hq, "")
			if own != "" {
				hq.has("(SELECT a FROM t WHERE id = 20)", "own")
			}
		})
	}
}

// A standby is sent the whole old row with each value, and a large value in that stands for itself by its hash.
func TestNewColumnBesideLargeValuesReachesAStandby(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(id INTEGER PRIMARY KEY, photo BLOB);"+series(3)+"INSERT INTO t SELECT i, randomblob(20000) FROM n",
		sysremote.Setup{})
	hq.admin("GRANT REMOTE TO spare; GRANT STANDBY TO spare")
	spare := hq.extract("spare")
	n.settle()
	hq.write("ALTER TABLE t ADD a; UPDATE t SET a = id")
	hq.run()
	spare.receive()
	spare.has("(SELECT id, a FROM t)", "1 1; 2 2; 3 3")
	// Each photo is kept as the base of its own row's old value, until the standby confirms.
	hq.has("(SELECT count(*) FROM sysremotevalue)", "3")
}
