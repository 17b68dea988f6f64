package sysremote_test

import (
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

var (
	compareOnly = sysremote.VerifyOptions{}
	withRepair  = sysremote.VerifyOptions{Repair: true}
)

// damage writes unseen by capture, and leaves no digest to notice it.
func (s *site) damage(script string) {
	s.net.Helper()
	s.net.equal(s.query("SELECT count(*) FROM sysremotecapture"), 0)
	s.write(script + "; DELETE FROM sysremotecapture; DELETE FROM sysremotedigest")
}

func (s *site) startVerify(remote string, o sysremote.VerifyOptions) []string {
	s.net.Helper()
	notes, err := s.Verify(s.net.Context(), remote, o)
	s.net.must(err)
	return notes
}

// outcome returns the last verification of a remote as in "2 differ, 0 repaired", and its problems and notes.
func (s *site) outcome(remote string) string {
	s.net.Helper()
	v := s.status(remote).Verification
	text := fmt.Sprintf("%d differ, %d repaired", v.Differing, v.Repaired)
	if v.Finished == nil {
		text += ", under way"
	}
	return strings.Join(append(append([]string{text}, v.Problems...), v.Notes...), "\n")
}

// verified verifies a remote to the end, and requires that the outcome has each text.
func (s *site) verified(remote string, o sysremote.VerifyOptions, texts ...string) {
	s.net.Helper()
	s.startVerify(remote, o)
	s.net.settle()
	s.found(remote, texts...)
}

func (s *site) found(remote string, texts ...string) {
	s.net.Helper()
	got := s.outcome(remote)
	if strings.Contains(got, ", under way") && !strings.Contains(texts[0], "under way") {
		s.net.Fatalf("the verification has not finished: %s", got)
	}
	for _, text := range texts {
		if !strings.Contains("\n"+got+"\n", text) {
			s.net.Fatalf("the outcome lacks %q:\n%s", text, got)
		}
	}
}

const agreed = "\n0 differ, 0 repaired\n"

// trip runs both sites, and returns the bytes that have crossed the link.
func trip(hq, shop *site) (bytes int) {
	for _, s := range []*site{shop, hq} {
		other := map[*site]*site{shop: hq, hq: shop}[s]
		other.send()
		for _, m := range s.net.inboxes[s.address()] {
			bytes += len(m.Data)
		}
		s.receive()
	}
	return bytes
}

// cost verifies shop, and returns the round trips and bytes that it has taken.
func cost(hq, shop *site, o sysremote.VerifyOptions, between func(trip int)) (trips, bytes int) {
	hq.net.Helper()
	for hq.startVerify("shop", o); hq.status("shop").Verification.Finished == nil; trips++ {
		if trips == 15 {
			hq.net.Fatal("the verification does not finish")
		}
		if between != nil {
			between(trips)
		}
		bytes += trip(hq, shop)
	}
	return trips, bytes
}

const fiveRows = "CREATE TABLE t(id INTEGER PRIMARY KEY, v, w); INSERT INTO t VALUES(1, 1, 0), (2, 2, 0), (3, 3, 0), (4, 'a', 0), (5, 5, 0);"

func TestVerifyFindsEveryKindOfDamageAndRepairsIt(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows + "CREATE TABLE empty(id INTEGER PRIMARY KEY)")
	hq.verified("shop", compareOnly, agreed)
	n.equal(hq.status("shop").Verification, "Verified 5 rows in 2 tables by 2030-03-04 12:00 UTC: no difference.")

	shop.damage("UPDATE t SET v = 1.0 WHERE id = 1; DELETE FROM t WHERE id = 2; UPDATE t SET v = x'61' WHERE id = 4; INSERT INTO empty VALUES(9)")
	hq.damage("DELETE FROM t WHERE id = 3")
	hq.verified("shop", compareOnly, "\n5 differ", "Table t differs at shop in 4 rows (", "id = 3", "Table empty differs at shop in 1 row (id = 9).", "verify shop --repair")
	n.equal(shop.lost(), "")
	n.equal(strings.Contains(hq.log.String(), "Table t differs"), true)

	hq.startVerify("shop", withRepair)
	hq.found("shop", "5 differ, 0 repaired, under way", "A repair is under way")
	n.everywhere("t", "1 1 0; 2 2 0; 4 a 0; 5 5 0")
	hq.found("shop", "\n0 differ, 5 repaired\n")
	n.equal(hq.status("shop").Verification.Problems, "[]")
	n.equal(shop.lost(), "conflict from shop: v = 1.0; conflict from shop: v = x'61'; conflict from shop: id = 3, v = 3, w = 0; conflict from shop: id = 9")

	// What the repair has replaced can be brought back, at both sites.
	n.must(shop.retryAll())
	n.everywhere("empty", "9")
	n.equal(hq.query("SELECT quote(v) FROM t"), "1.0; 2; 3; X'61'; 5")
	hq.verified("shop", compareOnly, agreed)
}

func TestVerifyCostFollowsTheDifference(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, v);" + series(20000) + "INSERT INTO t SELECT i, randomblob(100) FROM n")
	for _, c := range []struct {
		damage       string
		trips, bytes int
	}{
		{"SELECT 1", 1, 3000},
		{"UPDATE t SET v = 0 WHERE id = 7", 3, 7000},
		{"UPDATE t SET v = 0 WHERE id % 500 = 0", 4, 80_000},
		{"DELETE FROM t WHERE id % 4 > 0", 4, 3_000_000},
	} {
		shop.damage(c.damage)
		if trips, bytes := cost(hq, shop, withRepair, nil); trips > c.trips || bytes > c.bytes {
			t.Errorf("%s: %d round trips and %d bytes, want at most %d and %d", c.damage, trips, bytes, c.trips, c.bytes)
		}
		n.equal(shop.query("SELECT count(*), sum(length(v)) FROM t"), "20000 2000000")
	}
	hq.found("shop", "\n0 differ, 15000 repaired\n")
}

func TestVerifyOnAPairThatNeverStopsWriting(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, v, w);" + series(600) + "INSERT INTO t SELECT i, 0, 'sound' FROM n")
	busy := func(int) {
		hq.write("UPDATE t SET v = v + 1 WHERE id % 10 = 0 OR id = 1")
		shop.write("UPDATE t SET v = v + 1 WHERE id % 10 = 5 OR id = 1")
		hq.send()
		hq.write("UPDATE t SET v = v + 1 WHERE id % 10 = 0 OR id = 1")
	}
	cost(hq, shop, compareOnly, busy)
	hq.found("shop", agreed)

	// One row is at rest, one is always being written here, and one there.
	n.settle()
	shop.damage("UPDATE t SET w = 'rot' WHERE id IN (7, 10, 15)")
	cost(hq, shop, compareOnly, busy)
	hq.found("shop", "\n3 differ", "id = 7", "id = 10", "id = 15")
	cost(hq, shop, withRepair, busy)
	hq.found("shop", "\n0 differ, 3 repaired\n")
	n.equal(shop.query("SELECT count(*) FROM t WHERE w = 'rot'"), 0)
	n.equal(shop.lost(), "conflict from shop: w = 'rot'; conflict from shop: w = 'rot'; conflict from shop: w = 'rot'")
	n.settle()
	n.equal(hq.query("SELECT v FROM t WHERE id = 15"), shop.query("SELECT v FROM t WHERE id = 25"))
}

func TestRowThatHasMadeWayIsNoDamage(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE); INSERT INTO t VALUES(1, 1), (2, 2)")
	hq.startVerify("shop", compareOnly)
	hq.send()
	shop.write("UPDATE t SET u = 5 WHERE id = 2")
	shop.run()
	hq.write("UPDATE t SET u = 5 WHERE id = 1; UPDATE t SET u = 6 WHERE id = 1")
	hq.run()
	shop.receive()
	shop.has("t", "1 6; 2 NULL") // It has asked for the row, and hq has seen its last write to it.
	n.everywhere("t", "1 6; 2 5")
	hq.found("shop", agreed)
}

func TestWriteThatIsConfirmedBeforeTheCheckArrivesIsNoDamage(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows)
	hq.startVerify("shop", compareOnly)
	hq.send()
	shop.run()
	hq.write("UPDATE t SET w = 1 WHERE id = 1")
	hq.run()
	shop.write("UPDATE t SET w = 2 WHERE id = 2")
	shop.send()
	hq.run() // Its confirmation lets shop prune the write as soon as it has come to the check.
	n.settle()
	hq.found("shop", agreed)
}

func TestExtractingAgainForgetsTheVerification(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows)
	shop.damage("DELETE FROM t")
	hq.verified("shop", compareOnly, "\n5 differ")
	hq.startVerify("shop", compareOnly)
	n.must(shop.Close())
	hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.ReplaceExisting})
	n.equal(hq.status("shop").Verification == nil, true)
}

func TestVerifyCountsEqualRowsAndTellsKeysApart(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(`CREATE TABLE bag(a, b); INSERT INTO bag VALUES(1, 1), (1, 1), (2, NULL), (3, 3), (3, 3);
		CREATE TABLE firm(id TEXT COLLATE NOCASE PRIMARY KEY, v); INSERT INTO firm VALUES(NULL, 1), (NULL, 1), ('a', 2)`)
	shop.damage(`DELETE FROM bag WHERE a = 1; INSERT INTO bag VALUES(2, NULL), (2, NULL), (4, 4), (4, 4);
		DELETE FROM firm WHERE rowid = 1; UPDATE firm SET id = 'A' WHERE v = 2`)
	hq.verified("shop", compareOnly, "bag differs at shop in 3 rows", "a = 2, b = NULL", "firm differs at shop in 3 rows", "id = 'A'")
	hq.verified("shop", withRepair, "\n0 differ, 6 repaired\n")
	n.everywhere("bag", "1 1; 1 1; 2 NULL; 3 3; 3 3")
	n.everywhere("firm", "NULL 1; NULL 1; a 2")
}

func TestRepairKeepsTheRowsThatMakeWay(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, u NOT NULL UNIQUE, v); INSERT INTO t VALUES(1, 1, 0), (2, 2, 0)")
	shop.damage("UPDATE t SET u = u + 10; UPDATE t SET u = 13 - u; INSERT INTO t VALUES(9, 9, 'only here'); UPDATE t SET u = 8 WHERE id = 1; UPDATE t SET u = 2 WHERE id = 9")
	hq.verified("shop", withRepair, "\n0 differ, 3 repaired\n")
	n.everywhere("t", "1 1 0; 2 2 0")
	n.equal(strings.Contains(shop.lost(), "id = 9, u = 2, v = 'only here'"), true)
}

func TestVerifyKnowsTheShare(t *testing.T) {
	n := newNet(t)
	hq := n.top(`CREATE TABLE customer(id INTEGER PRIMARY KEY, region, secret); CREATE TABLE invoice(id INTEGER PRIMARY KEY, customer REFERENCES customer);
		INSERT INTO customer VALUES(1, 'north', 'x'), (2, 'south', 'y'); INSERT INTO invoice VALUES(1, 1), (2, 2), (3, NULL)`, sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION sales (TABLE customer (id, region) SUBSCRIBE BY region, TABLE invoice FOLLOWS customer);
		GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO sales ('north') FOR shop`)
	shop := hq.extract("shop")
	shop.write("ALTER TABLE customer ADD COLUMN own; UPDATE customer SET own = 'mine'")
	n.settle()
	hq.verified("shop", compareOnly, agreed)

	// A change that will be held is no damage.
	cost(hq, shop, compareOnly, func(i int) { shop.write(fmt.Sprintf("INSERT INTO customer VALUES(%d, 'south', NULL)", 10+i)) })
	hq.found("shop", agreed)

	n.settle()
	shop.damage("UPDATE customer SET region = 'rot'; INSERT INTO customer VALUES(2, 'south', 'stray'); INSERT INTO invoice VALUES(2, 2)")
	hq.verified("shop", withRepair, "\n0 differ, 3 repaired\n")
	shop.has("customer", "1 north mine")
	shop.has("invoice", "1 1")
}

func TestRepairAtAMiddleSiteFlowsDown(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows)
	shop.damage("UPDATE t SET v = 'rot' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES(9, 9, 9)")
	shop.extract("kiosk")
	shop.verified("kiosk", compareOnly, agreed)
	hq.verified("shop", withRepair, "\n0 differ, 3 repaired\n")
	n.everywhere("t", "1 1 0; 2 2 0; 3 3 0; 4 a 0; 5 5 0")
}

func TestRepairAtAMiddleSiteCountsNothingTwice(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(`CREATE TABLE invoice(id INTEGER PRIMARY KEY); CREATE TABLE line(invoice REFERENCES invoice, item);
		INSERT INTO invoice VALUES(1); INSERT INTO line VALUES(1, 'lost'), (1, 'doubled')`)
	shop.admin(`CREATE PUBLICATION sales (TABLE invoice, TABLE line FOLLOWS invoice); GRANT REMOTE TO kiosk; CREATE SUBSCRIPTION TO sales FOR kiosk`)
	kiosk := shop.extract("kiosk")
	shop.damage("UPDATE line SET item = 'doubled'")
	hq.verified("shop", withRepair, "\n0 differ, 2 repaired\n")
	n.equal(kiosk.query("SELECT item FROM line ORDER BY 1"), "doubled; lost")
	kiosk.write("DELETE FROM line; DELETE FROM invoice")
	n.everywhere("invoice", "")
}

func TestRepairThatTheRemoteRefusesLeavesTheAlarm(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows)
	shop.write("CREATE UNIQUE INDEX own ON t(v)")
	n.settle()
	hq.write("INSERT INTO t VALUES(6, 5, 0)")
	n.settle()
	hq.verified("shop", withRepair, "\n1 differ, 0 repaired\n", "(id = 6). Its table refuses the repair (\"UNIQUE constraint failed")
	shop.write("DROP INDEX own")
	hq.verified("shop", withRepair, "\n0 differ")
	n.equal(shop.query("SELECT v FROM t WHERE id = 6"), 5)
}

func TestVerifyOutlastsWhatHappensMeanwhile(t *testing.T) {
	for name, c := range map[string]struct {
		happen func(hq *site)
		want   string
	}{
		"another verify": {func(hq *site) { hq.startVerify("shop", compareOnly) }, "\n1 differ, 0 repaired\n"},
		"a new index":    {func(hq *site) { hq.write("CREATE INDEX i ON t(w); VACUUM") }, "\n1 differ, 0 repaired\n"},
		"a new column":   {func(hq *site) { hq.write("ALTER TABLE t ADD COLUMN x DEFAULT 5") }, "repaired\n"},
		"a rename":       {func(hq *site) { hq.write("ALTER TABLE t RENAME v TO other") }, "\n1 differ, 0 repaired\n"},
		"a channel":      {func(hq *site) { hq.admin("CREATE CHANNEL bulk (TABLE t)") }, "\n1 differ, 0 repaired\n"},
		"synchronizing":  {func(hq *site) { hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR shop") }, agreed},
		"a stop": {func(hq *site) {
			hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
			hq.write("UPDATE t SET w = -1")
		}, "Table t is not compared: a subscription to it is stopped."},
	} {
		for when := range 2 {
			t.Run(fmt.Sprint(name, " ", when), func(t *testing.T) {
				n := newNet(t)
				hq, shop := n.pair(fiveRows)
				shop.damage("INSERT INTO t VALUES(9, 9, 9)")
				cost(hq, shop, compareOnly, func(i int) {
					if hq.write("UPDATE t SET w = w + 1 WHERE id = 1"); i == when {
						c.happen(hq)
					}
				})
				hq.found("shop", c.want)
				n.equal(hq.status("shop").Verification.Differing <= 1, true)
			})
		}
	}
}

func TestRepairSparesASiteThatHasMigratedFirst(t *testing.T) {
	for _, first := range []string{"hq", "shop"} {
		t.Run(first, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(fiveRows)
			migrate := func(s *site) {
				n.must(s.Migrate(n.Context(), sysremote.MigrateOptions{Local: true}, func() error {
					s.write("ALTER TABLE t ADD COLUMN x; UPDATE t SET x = w, w = 'migrated'")
					return nil
				}))
			}
			sites := map[string][]*site{"hq": {hq, shop}, "shop": {shop, hq}}[first]
			hq.startVerify("shop", withRepair)
			migrate(sites[0])
			for range 5 {
				trip(hq, shop)
			}
			migrate(sites[1])
			n.settle()
			hq.found("shop", agreed)
			n.equal(shop.query("SELECT count(*) FROM t WHERE w = 'migrated'"), 5)
		})
	}
}

func TestVerifyOfChosenTablesLeavesTheOthersAlarm(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows + "CREATE TABLE u(id INTEGER PRIMARY KEY)")
	shop.damage("DELETE FROM t WHERE id = 1; INSERT INTO u VALUES(1)")
	hq.verified("shop", compareOnly, "\n2 differ")
	hq.verified("shop", sysremote.VerifyOptions{Repair: true, Tables: []string{"T"}}, "\n1 differ, 1 repaired\n", "Table u differs")
	shop.damage("DELETE FROM u")
	hq.verified("shop", compareOnly, agreed)
}

func TestVerifyRefusesWhatCannotWork(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(fiveRows, "GRANT REMOTE TO buoy ONE WAY KEEP 3 DAYS; CREATE SUBSCRIPTION TO everything FOR buoy; GRANT REMOTE TO later")
	hq.extract("buoy")
	try := func(s *site, remote string, tables ...string) error {
		_, err := s.Verify(n.Context(), remote, sysremote.VerifyOptions{Tables: tables})
		return err
	}
	n.refused(try(shop, "hq"), "run there: dbremote verify shop")
	n.refused(try(hq, "shpo"), "did you mean shop?")
	n.refused(try(hq, "later"), "has no database yet")
	n.refused(try(hq, "buoy"), "ONE WAY")
	n.refused(try(hq, "shop", "nothing"), `has no table "nothing"`)
	hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
	n.refused(try(hq, "shop"), "nothing to compare at shop. Table t is not compared: a subscription to it is stopped.")
	n.equal(hq.status("shop").Verification == nil, true)
}
