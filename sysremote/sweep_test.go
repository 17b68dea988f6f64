package sysremote_test

import "testing"

func TestSweepMendsEveryKindOfDifference(t *testing.T) {
	for _, key := range []string{"PRIMARY KEY", ""} {
		for _, engine := range []string{"sqlite", "postgres"} {
			t.Run(engine+" "+key, func(t *testing.T) {
				n := newNet(t)
				hq := n.filledSite("sqlite", key)
				hq.write("UPDATE t SET code = hex(randomblob(3000)) WHERE id % 100 = 0")
				shop := hq.extractShop(engine)
				hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
				hq.write(`UPDATE t SET shop = 7 WHERE id % 20 = 0; DELETE FROM t WHERE id % 30 = 0;
					INSERT INTO t SELECT id + 1000, shop, code FROM t WHERE id < 30`)
				if key == "" {
					hq.write("INSERT INTO t SELECT * FROM t WHERE id < 5")
				}
				n.settle()
				shop.write("INSERT INTO t VALUES(2000, 0, 'on its way')")
				hq.admin("START SUBSCRIPTION TO everything FOR shop")
				hq.run()
				shop.receive()
				shop.sameRows(hq, "UNION ALL SELECT 2000, 0, 'on its way'")
				n.settle()
				shop.sameRows(hq, "")
				n.equal(hq.lost()+shop.lost(), "")
			})
		}
	}
}

func TestRemotesOfOneShareGetOneSweep(t *testing.T) {
	n := newNet(t)
	hq := n.filledSite("sqlite", "PRIMARY KEY", `CREATE PUBLICATION p (TABLE t SUBSCRIBE BY shop);
		GRANT REMOTE TO a; CREATE SUBSCRIPTION TO p (0) FOR a; GRANT REMOTE TO b; CREATE SUBSCRIPTION TO p (0) FOR b;
		GRANT REMOTE TO c; CREATE SUBSCRIPTION TO p (1) FOR c`)
	a, b, c := hq.extract("a"), hq.extract("b"), hq.extract("c")
	n.settle()
	hq.admin("SYNCHRONIZE SUBSCRIPTION TO p (0) FOR a; SYNCHRONIZE SUBSCRIPTION TO p (0) FOR b; SYNCHRONIZE SUBSCRIPTION TO p (1) FOR c")
	hq.has("(SELECT count(*) FROM sysremotelog)", "2")
	n.settle()
	a.sameRows(hq, "WHERE shop = 0")
	b.sameRows(hq, "WHERE shop = 0")
	c.sameRows(hq, "WHERE shop = 1")
}

// The first table's last block comes after the second table's first.
func TestSweepsOnTheChannelsOfAGroupOverlap(t *testing.T) {
	n := newNet(t)
	const rows = "(SELECT (SELECT count(*) FROM a) AS a, (SELECT count(*) FROM b) AS b)"
	hq, shop := n.pair("CREATE TABLE a(id INTEGER PRIMARY KEY, v); CREATE TABLE b(id INTEGER PRIMARY KEY, v); INSERT INTO a VALUES(0, 0)",
		"CREATE CHANNEL one (TABLE a); CREATE CHANNEL two (TABLE b); CREATE MCG g (CHANNEL one, CHANNEL two)")
	hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
	hq.write("DELETE FROM a;" + series(500) + "INSERT INTO a SELECT i, randomblob(2000) FROM n")
	hq.write("INSERT INTO b SELECT * FROM a")
	hq.admin("START SUBSCRIPTION TO everything FOR shop")
	n.settle()
	shop.has(rows, "500 500")
}
