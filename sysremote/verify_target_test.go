package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
)

const subscribedShop = "GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO everything FOR shop; "

func TestVerifyComparesAndRepairsATarget(t *testing.T) {
	for name, remote := range map[string]func(*net) *site{
		"sqlite":   func(n *net) *site { return n.database("shop", "") },
		"postgres": func(n *net) *site { return n.postgres("shop", "") },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(`CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT, at DATETIME, price DECIMAL(8, 2)); CREATE TABLE bag(a int);
				INSERT INTO t VALUES(1, 'a', '2024-02-29T04:05', 1.5), (2, 'b', NULL, 2), (3, 'c', NULL, 3), (4, 'd', NULL, 4);
				INSERT INTO bag VALUES(1), (1), (2)`, sysremote.Setup{})
			hq.admin(subscribedShop + `CREATE TARGET FOR shop TABLE t NAME copy
				EXPRESSION ('upper(:v)' TARGET big) EXPRESSION ('CAST(random() AS text) || :v' TARGET luck); CREATE TARGET FOR shop TABLE bag NAME sack`)
			shop := hq.extractInto(remote(n), sysremote.Extraction{})
			hq.write("UPDATE t SET v = 'on its way' WHERE id = 4")
			hq.verified("shop", sysremote.VerifyOptions{}, "0 differ, 0 repaired", "compared without luck")

			shop.write(`UPDATE copy SET big = 'wrong' WHERE id = 1; DELETE FROM copy WHERE id = 2; INSERT INTO copy(id) VALUES(9);
				INSERT INTO sack VALUES(2)`)
			hq.verified("shop", sysremote.VerifyOptions{}, "4 differ, 0 repaired", "Table t differs at shop in 3 rows (id = 1; id = 2; id = 9)")
			shop.has("(SELECT id, big FROM copy) AS c", "1 wrong; 3 C; 4 ON ITS WAY; 9 NULL")

			hq.verified("shop", withRepair, "0 differ, 4 repaired")
			shop.has("(SELECT id, big FROM copy) AS c", "1 A; 2 B; 3 C; 4 ON ITS WAY")
			shop.has("sack", "1; 1; 2")
			n.equal(hq.trouble(), "")
		})
	}
}

func TestVerifyFindsWhatAHistoryHasMissed(t *testing.T) {
	for _, clauses := range []string{"", "CONDENSED COMPLETE"} {
		t.Run(clauses, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plainTable+"; INSERT INTO t VALUES(1, 'a'), (2, 'b')", subscribedShop+"CREATE TARGET FOR shop TABLE t TYPE CCD "+clauses)
			hq.write("INSERT INTO t VALUES(3, 'c')")
			hq.verified("shop", sysremote.VerifyOptions{}, "0 differ")
			hq.damage("UPDATE t SET v = 'unseen' WHERE id = 1; DELETE FROM t WHERE id = 2")
			hq.verified("shop", sysremote.VerifyOptions{}, "2 differ, 0 repaired")
			hq.verified("shop", withRepair, "0 differ, 2 repaired")
			shop.has("(SELECT id, v, IBMSNAP_OPERATION FROM t WHERE id < 3)", "1 unseen U; 2 b D")
		})
	}
}
