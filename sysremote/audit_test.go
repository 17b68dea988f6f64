package sysremote_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
)

// unseen writes as a connection does that has switched triggers off.
func (s *site) unseen(script string) {
	s.net.Helper()
	s.write(script + "; DELETE FROM sysremotecapture WHERE n > " + s.query("SELECT coalesce(max(n), 0) FROM sysremotecapture"))
}

// sent has a site send, and returns the bytes that wait for its peer.
func (s *site) sent(to *site) (bytes int) {
	s.send()
	for _, m := range s.net.inboxes[to.address()] {
		bytes += len(m.Data)
	}
	return bytes
}

// same requires that all sites come to have the same rows in t.
func (n *net) same() {
	n.Helper()
	n.settle()
	const rows = "SELECT * FROM t ORDER BY 1, 2"
	for _, s := range n.sites[1:] {
		got, want := s.query(rows), n.sites[0].query(rows)
		for len(got) > 20 && len(want) > 20 && got[:20] == want[:20] {
			got, want = got[10:], want[10:]
		}
		if got != want {
			n.Fatalf("%s has ...%.200s\n%s has ...%.200s", s.name, got, n.sites[0].name, want)
		}
	}
}

// keyForms are ways to declare the key k, with SQL that makes one from the number i.
var keyForms = map[string]struct{ table, key string }{
	"integer":       {"CREATE TABLE t(k INTEGER PRIMARY KEY, a, b);", "i"},
	"text":          {"CREATE TABLE t(k TEXT PRIMARY KEY, a, b);", "printf('%08x-%d', i * 2654435761 % 4294967296, i)"},
	"nocase":        {"CREATE TABLE t(k TEXT COLLATE NOCASE PRIMARY KEY, a, b) WITHOUT ROWID;", "char(65 + i % 2 * 32 + i % 23) || i"},
	"mixed classes": {"CREATE TABLE t(k PRIMARY KEY DESC, a, b);", "CASE i % 4 WHEN 0 THEN -i WHEN 1 THEN i / -8.0 WHEN 2 THEN 'é' || i ELSE CAST(i AS BLOB) END"},
	"UTF-16":        {"PRAGMA encoding = 'UTF-16le'; CREATE TABLE t(k TEXT PRIMARY KEY, a, b);", "char(250 + i % 11) || i"},
	"composite":     {"CREATE TABLE t(k NOT NULL, a, b, c DEFAULT 'c' NOT NULL, PRIMARY KEY(c, k));", "i"},
	"none":          {"CREATE TABLE t(k, a, b);", "i"},
}

func TestEveryWriteArrivesWhetherOrNotATriggerSawIt(t *testing.T) {
	for name, form := range keyForms {
		t.Run(name, func(t *testing.T) {
			n, dice := newNet(t), rand.New(rand.NewPCG(1, 2))
			n.tiers(form.table + series(700) + "INSERT INTO t(k, a, b) SELECT " + form.key + ", i, 0 FROM n")
			for round := range 12 {
				s := n.sites[dice.IntN(len(n.sites))]
				for step := range 4 {
					some := fmt.Sprintf(" WHERE a %% 97 = %d", dice.IntN(97))
					script := []string{
						fmt.Sprintf("INSERT INTO t(k, a, b) SELECT %s, i, 1 FROM (SELECT %d AS i)", form.key, 1000+round*4+step),
						"UPDATE t SET b = b + 1" + some, "DELETE FROM t" + some,
					}[dice.IntN(3)]
					if dice.IntN(2) == 0 {
						s.unseen(script)
					} else {
						s.write(script)
					}
				}
				const state = "SELECT count(*), sum(a), sum(b * a) FROM t"
				want := s.query(state)
				n.same()
				n.equal(s.query(state), want)
			}
		})
	}
}

const notes = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b);"

func manyNotes(rows int) string {
	return notes + series(rows) + "INSERT INTO t SELECT i, hex(randomblob(30)), 0 FROM n;"
}

func TestARebuildSendsOnlyTheRowsThatChanged(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(manyNotes(3000))
	n.settle()
	hq.write(rebuilt("id INTEGER PRIMARY KEY, a, b", "*") + "UPDATE t SET a = 'hq' WHERE id IN (7, 8)")
	shop.write(rebuilt("id INTEGER PRIMARY KEY, a, b", "*") +
		"UPDATE t SET b = 1 WHERE id = 7; DELETE FROM t WHERE id IN (900, 901); INSERT INTO t VALUES(5000, 'new', 0)")
	n.equal(hq.sent(shop) < 2000 && shop.sent(hq) < 1000, true)
	n.same()
	n.equal(hq.query("SELECT * FROM t WHERE id IN (7, 900, 5000)"), "7 hq 1; 5000 new 0")
	n.equal(hq.lost()+shop.lost(), "")
}

func TestVacuumOfATableWithoutAKeySendsNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(a, b);" + series(3000) + "INSERT INTO t SELECT hex(randomblob(30)), i FROM n")
	hq.write("DELETE FROM t WHERE b % 3 = 0")
	n.settle()
	hq.write("VACUUM; INSERT INTO t VALUES(1, 1); DELETE FROM t WHERE b = 2000")
	n.equal(hq.sent(shop) < 1000, true)
	n.same()
}

func TestTempTriggersAndReplaceLeaveTheSitesAlike(t *testing.T) {
	for name, c := range map[string]struct{ schema, script, rows string }{
		"stamp": {notes, `CREATE TEMP TRIGGER s AFTER INSERT ON main.t BEGIN UPDATE t SET b = 'stamped' WHERE id = new.id; END;
			INSERT INTO t VALUES(1, 'a', 'raw')`, "1 a stamped"},
		"same column": {notes + "INSERT INTO t VALUES(1, 'a', 0)", `CREATE TEMP TRIGGER s AFTER UPDATE ON main.t WHEN new.a = 'b'
			BEGIN UPDATE t SET a = 'c'; END; UPDATE t SET a = 'b'`, "1 c 0"},
		"no key": {"CREATE TABLE t(a, b)", `CREATE TEMP TRIGGER s AFTER INSERT ON main.t BEGIN UPDATE t SET b = 1 WHERE rowid = new.rowid; END;
			INSERT INTO t VALUES(1, 0)`, "1 1"},
		"replace": {`CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE); INSERT INTO t VALUES(1, 'a');
			CREATE TRIGGER b BEFORE INSERT ON t BEGIN UPDATE t SET u = new.u WHERE id = 1; END`, "REPLACE INTO t VALUES(2, 'b')", "2 b"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			_, shop := n.pair(c.schema)
			shop.write(c.script)
			n.everywhere("t", c.rows)
		})
	}
}

func TestAMissedWriteStaysInItsShare(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notes+"INSERT INTO t VALUES(1, 'north', 0), (2, 'south', 0), (3, 'north', 0)",
		"ALTER PUBLICATION everything ALTER TABLE t WHERE a = 'north'")
	hq.unseen("UPDATE t SET b = 1")
	n.settle()
	shop.has("t", "1 north 1; 3 north 1")
	hq.unseen("UPDATE t SET a = 'south' WHERE id = 1; UPDATE t SET a = 'north' WHERE id = 2; DELETE FROM t WHERE id = 3")
	n.settle()
	shop.has("t", "2 north 1")
}

func TestAMissedDeleteKeepsWhatTheTopHadChanged(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notes + "INSERT INTO t VALUES(1, 'a', 0), (2, 'b', 0)")
	hq.write("UPDATE t SET a = 'edited' WHERE id = 1")
	shop.unseen("DELETE FROM t WHERE id = 1")
	n.everywhere("t", "2 b 0")
	n.equal(strings.Contains(hq.lost(), "edited"), true)
}

// One run audits only a part of this database.
func TestALargeDatabaseIsAuditedOverSeveralRuns(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notes + series(2000) + "INSERT INTO t SELECT i, zeroblob(10000), 0 FROM n")
	run := func(s *site) {
		n.must(s.Close())
		s.open().run()
	}
	shop.unseen("UPDATE t SET b = 'unseen' WHERE id IN (1500, 1990)")
	hq.write("UPDATE t SET b = 'from above' WHERE id = 1990")
	run(shop)
	run(hq)
	n.equal(hq.query("SELECT count(*) FROM t WHERE b = 'unseen'"), 0)
	// A write that would overwrite a missed one has it logged first.
	run(shop)
	run(hq)
	n.equal(hq.query("SELECT id FROM t WHERE b = 'unseen'")+" "+hq.lost(), "1500 conflict from shop: b = 'unseen'")

	shop.unseen("UPDATE t SET b = 'later' WHERE id = 1200")
	for range 70 {
		run(shop)
	}
	run(hq)
	n.equal(hq.query("SELECT id FROM t WHERE b = 'later'"), 1200)
	status, err := shop.Status()
	n.must(err)
	n.equal(status.Audits[0].Checked != nil, true)
}

func TestAnAuditThatFindsNothingWritesNothing(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(manyNotes(300) + "CREATE TABLE other(a)")
	n.settle()
	hq.write("PRAGMA application_id = 1")
	before := hq.file()
	hq.run()
	n.equal(string(hq.file()) == string(before), true)
	n.must(os.Remove(hq.path + "-sysremote-audit.json"))
}

func TestTheDigestTakesLessThanATenth(t *testing.T) {
	for name, table := range map[string]string{
		"narrow": "CREATE TABLE t(id INTEGER PRIMARY KEY, a);" + series(60_000) + "INSERT INTO t SELECT i, i FROM n",
		"usual":  manyNotes(30_000),
		"text keys": "CREATE TABLE t(id TEXT PRIMARY KEY, a) WITHOUT ROWID;" + series(30_000) +
			"INSERT INTO t SELECT hex(randomblob(16)), i FROM n",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.pair(table)
			const size = "(SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%s')"
			n.equal(hq.query(fmt.Sprintf("SELECT "+size+" * 10 < "+size, "sysremotedigest%", "t")), 1)
		})
	}
}

// A batch of updates or deletes takes the old rows from the table's pages, where they are not always as a query gives them.
func TestTheDigestFollowsBatchesOfWrites(t *testing.T) {
	for name, c := range map[string]struct {
		columns, value, later string
		rows                  int
	}{
		"no hashes":    {columns: "a, b", value: "1", rows: 20_000},
		"whole reals":  {columns: "a REAL, b", value: "i"},
		"overflow":     {columns: "a, b", value: "printf('%.*c', i * 9, 'x')"},
		"generated":    {columns: "g AS (b + 1), a, h AS (b * 2) STORED, b", value: "i"},
		"added column": {columns: "a, b", value: "i", later: "ALTER TABLE t ADD c; ALTER TABLE t ADD d DEFAULT 7"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, " + c.columns + ");" + series(max(c.rows, 900)) +
				"INSERT INTO t(id, a, b) SELECT i - 50, " + c.value + ", 0 FROM n")
			hq.write(c.later + "; UPDATE t SET b = 1 WHERE id = 0")
			n.settle()
			hq.write("UPDATE t SET b = id WHERE id % 2 = 0; DELETE FROM t WHERE id % 4 = 1")
			hq.send()
			shop.receive()
			shop.write("PRAGMA application_id = 1")
			n.equal(shop.sent(hq) < 300, true)
			n.same()
		})
	}
}

func TestAMissedWriteToEveryRowWithoutAKeyAddsNoRows(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair("CREATE TABLE t(a, b); INSERT INTO t VALUES(1, x'00')")
	shop.unseen("UPDATE t SET b = 'written'")
	n.everywhere("t", "1 written")
}

// quiet requires that all sites come to have the rows that one has now, without any exception.
func (n *net) quiet(writer *site) {
	n.Helper()
	const rows = "SELECT * FROM t ORDER BY 1, 2"
	want := writer.query(rows)
	n.same()
	n.equal(writer.query(rows) == want, true)
	for _, s := range n.sites {
		n.equal(s.lost(), "")
	}
}

func TestRowsThatVacuumMovesIntoAGapAreNotNew(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair("CREATE TABLE t(a, b);" + series(1100) + "INSERT INTO t SELECT i, 0 FROM n; DELETE FROM t WHERE a BETWEEN 257 AND 1000")
	n.settle()
	const sent = "SELECT log_sent FROM sysremoteuser"
	before := shop.query(sent)
	shop.write("VACUUM")
	n.quiet(shop)
	n.equal(shop.query(sent), before)
}

func TestAMissedWriteThatCannotBeSpeltOutMakesNoConflict(t *testing.T) {
	for _, form := range []string{"nocase", "none"} {
		t.Run(form, func(t *testing.T) {
			n := newNet(t)
			n.tiers(keyForms[form].table + series(20) + "INSERT INTO t(k, a, b) SELECT " + keyForms[form].key + ", i, 0 FROM n")
			leaf := n.sites[len(n.sites)-1]
			for _, script := range []string{"UPDATE t SET b = NULL WHERE a = 1; DELETE FROM t WHERE a = 2", "DELETE FROM t"} {
				leaf.unseen(script)
				n.quiet(leaf)
			}
		})
	}
}

func TestMissedUpdatesBesideInexactDeletesAreMerged(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(k TEXT, a, b, PRIMARY KEY(k COLLATE NOCASE)); INSERT INTO t VALUES('A', 1, 0), ('B', 2, 0), ('C', 3, 0)")
	hq.unseen("DELETE FROM t WHERE k = 'A'")
	shop.unseen("DELETE FROM t WHERE k = 'A'; UPDATE t SET b = 9 WHERE k = 'C'")
	n.everywhere("t", "B 2 0; C 3 9")
}

func TestARowThatATempTriggerRemovesAtOnceIsNotSent(t *testing.T) {
	for _, form := range []string{"integer", "none"} {
		t.Run(form, func(t *testing.T) {
			n := newNet(t)
			_, shop := n.pair(keyForms[form].table + series(20000) + "INSERT INTO t SELECT i * 2, 1, 0 FROM n")
			shop.write("CREATE TEMP TRIGGER done AFTER INSERT ON t BEGIN DELETE FROM t WHERE rowid = new.rowid; END;" +
				"INSERT INTO t VALUES(7, 1, 0); DROP TRIGGER done")
			n.quiet(shop)
		})
	}
}

func TestAMissedSwapOfUniqueValuesArrives(t *testing.T) {
	const swap = "UPDATE t SET a = 0 WHERE id = 1; UPDATE t SET a = 1 WHERE id = 2; UPDATE t SET a = 2 WHERE id = 1"
	n := newNet(t)
	n.tiers("CREATE TABLE t(id INTEGER PRIMARY KEY, a UNIQUE, b); INSERT INTO t VALUES(1, 1, 0), (2, 2, 0)")
	leaf := n.sites[len(n.sites)-1]
	leaf.unseen(swap)
	n.quiet(leaf)
}

func TestAMissedSwapThatCannotEndRemovesNoRow(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a UNIQUE); INSERT INTO t VALUES(1, 1), (2, 2)")
	hq.write("INSERT INTO t VALUES(3, 3)")
	shop.unseen("UPDATE t SET a = 3 WHERE id = 2; UPDATE t SET a = 2 WHERE id = 1")
	n.everywhere("t", "1 1; 2 2; 3 3")
}

func TestARowWithoutAKeyKeepsAMissedWriteThatAnUpdateFollows(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair("CREATE TABLE t(a, b); INSERT INTO t VALUES(1, x'00'), (2, x'00')")
	shop.unseen("UPDATE t SET b = 'written' WHERE a = 1")
	shop.write("UPDATE t SET a = 3 WHERE a = 1")
	n.quiet(shop)
}

func TestMissedDeletesByAKeyUnderNocaseCross(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(keyForms["nocase"].table + "INSERT INTO t VALUES('A', 1, 0), ('B', 2, 0), ('C', 3, 0)")
	hq.unseen("DELETE FROM t WHERE k = 'A'")
	shop.unseen("DELETE FROM t WHERE k = 'B'")
	n.everywhere("t", "C 3 0")
	n.quiet(shop)
}

func TestAMissedKeyChangeIsNotHeldByItsOwnUniqueValue(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair("CREATE TABLE t(k TEXT, a UNIQUE, PRIMARY KEY(k COLLATE NOCASE)); INSERT INTO t VALUES('A', 1), ('B', 2)")
	shop.unseen("UPDATE t SET k = 'Z' WHERE a = 1")
	n.quiet(shop)
}

func TestAKeyThatIsRespeltBesideAMissedDeleteArrives(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair(keyForms["nocase"].table + "INSERT INTO t VALUES('A', 1, 0), ('B', 2, 0)")
	shop.unseen("DELETE FROM t WHERE a = 1; UPDATE t SET k = 'b'")
	n.quiet(shop)
}

func TestAKeyThatIsRespeltWithItsValuesArrives(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair(keyForms["nocase"].table + "INSERT INTO t VALUES('A', 1, 0), ('B', 2, 0)")
	shop.unseen("DELETE FROM t WHERE a = 1; UPDATE t SET k = 'b', b = 5")
	n.quiet(shop)
}

func TestALargeRowAfterManySmallOnesIsAuditedOnce(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, v)")
	shop.write("INSERT INTO t VALUES(5000, randomblob(1500000))")
	hq.write("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100) INSERT INTO t SELECT i, i FROM n")
	n.everywhere("(SELECT count(*), max(length(v)) FROM t)", "101 1500000")
}
