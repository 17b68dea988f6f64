package sysremote_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const pickID = "INSERT INTO t(v) VALUES(0), (0)"

// pickEverywhere has all sites insert at once for some rounds, and requires that every row reaches every site as it was made.
func (n *net) pickEverywhere(insert string, rounds int) {
	n.Helper()
	for range rounds {
		for _, s := range n.sites {
			s.write(insert)
		}
		n.settle()
	}
	n.nothingCollided()
}

func (n *net) nothingCollided() {
	n.Helper()
	n.settle()
	for _, s := range n.sites {
		n.equal(s.lost()+s.log.String(), "")
		n.equal(s.query("SELECT count(*) FROM t"), n.sites[0].query("SELECT count(*) FROM t"))
	}
}

func TestGlobalKeysNeverCollideInAGrowingTree(t *testing.T) {
	for name, setup := range map[string]sysremote.Setup{"by default": {}, "with small blocks": {KeyBlockSize: 100, KeySites: 2}} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			n.top(plain+series(150)+"INSERT INTO t SELECT i, 0 FROM n", setup)
			dice := rand.New(rand.NewPCG(1, 1))
			for step := range 120 {
				if step%10 == 0 {
					n.sites[dice.IntN(min(len(n.sites), 3))].extract(fmt.Sprint("site", step))
				}
				n.sites[dice.IntN(len(n.sites))].write(pickID)
				n.sites[dice.IntN(len(n.sites))].run()
			}
			n.nothingCollided()
			n.sites[0].has("(SELECT count(*) FROM t)", "390")
		})
	}
}

func TestFourSitesUseOnePeriodARoundInAnyShape(t *testing.T) {
	for name, parents := range map[string][]int{"star": {0, 0, 0}, "fork": {0, 1, 1}, "chain": {0, 1, 2}} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(plain, sysremote.Setup{})
			for i, parent := range parents {
				n.sites[parent].extract(fmt.Sprint("site", i))
			}
			n.pickEverywhere(pickID, 10)
			hq.has("(SELECT count(*), max(id) < 400000 FROM t)", "80 1")
		})
	}
}

func TestASiteThatIsAwayWhileIDsAreCutAnewDoesNotCollide(t *testing.T) {
	n := newNet(t)
	hq, ship := n.pair(plain)
	n.sites = n.sites[:1]
	for i := range 7 {
		hq.extract(fmt.Sprint("shop", i))
		ship.write(series(1500) + "INSERT INTO t(v) SELECT 0 FROM n")
		ship.send()
		n.inboxes["away"] = append(n.inboxes["away"], hq.take()...)
		n.pickEverywhere(pickID, 1)
	}
	hq.apply(n.inboxes["away"]...)
	n.sites = append(n.sites, ship)
	n.pickEverywhere(pickID, 2)
}

func TestAMiddleSiteAsksForMoreIDs(t *testing.T) {
	n := newNet(t)
	hq := n.top(plain, sysremote.Setup{KeyBlockSize: 100})
	middle := hq.extract("middle")
	middle.extract("kiosk")
	n.settle()
	middle.has(`(SELECT catalog ->> '$.keys' FROM sysremotesite)`, `{"start":100,"length":100,"period":800}`)
	n.pickEverywhere(pickID, 2)
}

func TestGlobalKeysSetLaterStartAboveIDsThatTheRemoteCannotSee(t *testing.T) {
	n := newNet(t)
	hq := n.top(plain+"INSERT INTO t VALUES(10000, 'hidden')", sysremote.Setup{NoGlobalKeys: true})
	hq.admin("ALTER PUBLICATION everything ALTER TABLE t WHERE v = 0")
	shop := hq.extract("shop")
	hq.has("sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'", "")
	hq.admin("SET GLOBAL AUTOINCREMENT ON t")
	n.settle()
	hq.write(pickID)
	shop.write(pickID)
	n.everywhere("t WHERE v = 0", "40000 0; 40001 0; 50000 0; 50001 0")
}

func TestDroppedGlobalKeysStayDropped(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain, "DROP GLOBAL AUTOINCREMENT ON t")
	hq.write("CREATE TABLE later(v)")
	n.settle()
	shop.write(pickID)
	n.everywhere("t", "1 0; 2 0")
	dump, err := hq.Dump()
	n.must(err)
	n.equal(strings.Contains(dump, "DROP GLOBAL AUTOINCREMENT ON t"), true)
}

func TestABusyRemoteCanBeDealtMore(t *testing.T) {
	n := newNet(t)
	hq := n.top(plain, sysremote.Setup{KeyBlockSize: 10})
	shop := hq.extract("shop")
	hq.extract("other")
	hq.admin("ALTER REMOTE shop KEY BLOCKS 4")
	n.settle()
	shop.write(series(35) + "INSERT INTO t(v) SELECT 0 FROM n")
	n.pickEverywhere(pickID, 1)
}

func TestLaterTablesGetGlobalKeysToo(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE first(a)")
	kiosk := shop.extract("kiosk")
	hq.write(plain)
	shop.write("CREATE TABLE own(id INTEGER PRIMARY KEY)")
	n.settle()
	n.pickEverywhere(pickID, 1)
	hq.has("(SELECT id FROM t)", "1; 2; 10000; 10001; 12500; 12501")
	shop.write("INSERT INTO own DEFAULT VALUES")
	kiosk.write("INSERT INTO own DEFAULT VALUES")
	n.settle()
	shop.has("own", "10000; 12500")
}

func TestGlobalKeysMakeNoInsertFailOnSQLite(t *testing.T) {
	for name, schema := range map[string]string{
		"the highest id":   plain + "INSERT INTO t VALUES(9223372036854775807, 0)",
		"a huge id":        plain + "INSERT INTO t VALUES(9223372036854770000, 0)",
		"negative ids":     plain + "INSERT INTO t VALUES(-5, 0)",
		"a cap on the key": "CREATE TABLE t(id INTEGER PRIMARY KEY CHECK(id BETWEEN 1 AND 100), v)",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(schema)
			for _, s := range []*site{hq, shop, hq} {
				s.write(pickID)
				n.nothingCollided()
			}
			hq.has("t WHERE id = 0", "")
		})
	}
}

func TestALowerBoundDoesNotKeepIDsFromLeaping(t *testing.T) {
	n := newNet(t)
	n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY CHECK(id >= 1), v CHECK(v <> id AND 0 < id))")
	n.pickEverywhere(pickID, 1)
}

func TestARestoredSiteSkipsIDsWithin32Bits(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	backup := shop.file()
	n.pickEverywhere(pickID, 3)
	shop.restore(backup)
	_, err := shop.Recover(n.Context(), "hq", sysremote.RecoverOptions{})
	n.must(err)
	shop.write(pickID)
	n.everywhere("(SELECT count(*), max(id) BETWEEN 10e6 AND 100e6 FROM t)", "14 1")
	n.equal(hq.lost(), "")
}

// asFormat1 gives a site that has no global keys the catalog that the first release would have stored.
func (s *site) asFormat1(keys, dealing string) {
	s.write(fmt.Sprintf(`UPDATE sysremotesite SET format = 1, catalog = json_set(json_remove(catalog, '$.key_dealing'),
		'$.keys', json('%s'), '$.dealing', json('%s'))`, keys, dealing))
}

func TestSitesOfFormat1GetGlobalKeys(t *testing.T) {
	n := newNet(t)
	hq := n.top(plain+pickID, sysremote.Setup{NoGlobalKeys: true, KeySites: 1000})
	shop := hq.extract("shop")
	hq.asFormat1(`{"length": 10000, "period": 10000000}`, `{"stride": 10000, "seats": 1000, "dealt": 1}`)
	shop.asFormat1(`{"start": 10000, "length": 10000, "period": 10000000}`, "{}")
	hq.run()
	// The shop has not heard of it yet.
	hq.write(pickID)
	shop.write(pickID)
	n.settle()
	n.pickEverywhere(pickID, 3)
	hq.has("(SELECT count(*), max(id) < 200000 FROM t)", "18 1")
}
