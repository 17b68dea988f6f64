package sysremote_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// runAll has some sites run in turn.
func runAll(sites ...*site) {
	for _, s := range sites {
		s.run()
	}
}

func inEitherOrder(t *testing.T, a, b string, story func(n *net, order []string)) {
	for _, order := range [][]string{{a, b}, {b, a}} {
		t.Run(order[0], func(t *testing.T) { story(newNet(t), order) })
	}
}

// noExceptions requires that no site has kept anything.
func (n *net) noExceptions() {
	n.Helper()
	for _, s := range n.sites {
		n.equal(s.lost(), "")
	}
}

// bytesToSettle is [net.settle], and returns the bytes that were sent.
func (n *net) bytesToSettle() (bytes int) {
	for range 12 {
		for _, s := range n.sites {
			for _, m := range n.inboxes[s.address()] {
				bytes += len(m.Data)
			}
			s.run()
		}
	}
	return bytes
}

func TestSaleThatComesBackFromTwoRemotesCountsOnce(t *testing.T) {
	inEitherOrder(t, "shop", "ship", func(n *net, order []string) {
		hq, shop := n.pair(counted, summed)
		ship := hq.extract("ship")
		backup := hq.file()
		shop.tally(10)
		shop.write("INSERT INTO t VALUES(4, 0, 'new')")
		runAll(shop, hq, ship)
		shop.take()
		hq.restore(backup)
		for _, name := range order {
			hq.recover(name)
			n.settle()
		}
		shop.write("UPDATE t SET b = 'later' WHERE id = 4")
		n.recovered("1 10 0; 2 0 0; 3 0 0; 4 0 later")
		n.everywhere("bag", "10")
		n.noExceptions()
	})
}

func TestRecoverySendsWhatDiffersAndLeavesNoExceptions(t *testing.T) {
	schema := "CREATE TABLE t(id INTEGER PRIMARY KEY, v); " + series(10_000) + "INSERT INTO t SELECT i, randomblob(100) FROM n"
	eitherRestored(t, schema, "", func(n *net, s, peer *site) {
		backup := s.file()
		s.write("UPDATE t SET v = 'lost' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES(0, 'lost')")
		n.settle()
		s.restore(backup)
		s.write("UPDATE t SET v = 'since' WHERE id = 3; DELETE FROM t WHERE id = 4")
		s.recover(peer.name)
		if bytes := n.bytesToSettle(); bytes > 60_000 {
			n.Errorf("%d bytes for five rows of a megabyte", bytes)
		}
		for _, s := range n.sites {
			n.equal(s.query("SELECT id, v FROM t WHERE id < 5"), "0 lost; 1 lost; 3 since")
			n.equal(s.query("SELECT count(*) FROM t"), 9999)
		}
		n.noExceptions()
	})
}

func TestManyCapturedWritesAndEqualSalesCountOnce(t *testing.T) {
	for _, waiting := range []int{1, 3000} {
		eitherRestored(t, "CREATE TABLE t(v)", "", func(n *net, s, peer *site) {
			s.write(series(waiting) + "INSERT INTO t SELECT i FROM n")
			backup := s.file()
			s.write("INSERT INTO t VALUES('coffee')")
			n.settle()
			s.restore(backup)
			s.write(fmt.Sprintf("INSERT INTO t VALUES('%s')", map[int]string{1: "coffee", 3000: "tea"}[waiting]))
			s.recover(peer.name)
			n.settle()
			n.equal([]string{s.query("SELECT count(*) FROM t"), peer.query("SELECT count(*) FROM t")}, []int{waiting + 2, waiting + 2})
			n.noExceptions()
		})
	}
}

func TestForgottenMessageIsAppliedOrKept(t *testing.T) {
	for _, late := range []bool{false, true} {
		eitherRestored(t, counted, summed, func(n *net, s, peer *site) {
			backup := s.file()
			s.tally(1)
			n.settle()
			s.tally(10)
			s.send()
			forgotten := peer.take()
			s.restore(backup)
			if s.recover(peer.name); late {
				n.settle()
			}
			n.inboxes[peer.address()] = append(n.inboxes[peer.address()], append(forgotten, forgotten...)...)
			if late && s.name == "hq" {
				n.recovered("1 1 0; 2 0 0; 3 0 0")
				n.equal(strings.Count(peer.lost(), "v = 10"), 1)
				return
			}
			n.recovered("1 11 0; 2 0 0; 3 0 0")
			n.everywhere("bag", "1; 10")
		})
	}
}

func TestWritesAfterASecondRestoreAreNotTakenForLate(t *testing.T) {
	eitherRestored(t, counted, summed, func(n *net, s, peer *site) {
		backup := s.file()
		s.tally(1)
		for _, amount := range []int{10, 100} {
			n.settle()
			s.restore(backup)
			s.tally(amount)
			s.send()
			n.settle()
			s.recover(peer.name)
		}
		n.recovered("1 111 0; 2 0 0; 3 0 0")
		n.everywhere("bag", "1; 10; 100")
		n.noExceptions()
	})
}

func TestRowsThatLeftOrMovedAreNotDeleted(t *testing.T) {
	inEitherOrder(t, "north", "south", func(n *net, order []string) {
		hq := n.top("CREATE TABLE t(id INTEGER PRIMARY KEY, region); INSERT INTO t VALUES(1, 'north'), (2, 'north'), (3, 'north')", sysremote.Setup{Empty: true})
		hq.admin(`CREATE PUBLICATION p (TABLE t SUBSCRIBE BY region); GRANT REMOTE TO north, south;
			CREATE SUBSCRIPTION TO p ('north') FOR north; CREATE SUBSCRIPTION TO p ('south') FOR south`)
		north, south := hq.extract("north"), hq.extract("south")
		backup := hq.file()
		hq.write("UPDATE t SET region = 'south' WHERE id = 1; UPDATE t SET region = NULL WHERE id = 2; DELETE FROM t WHERE id = 3")
		n.settle()
		hq.restore(backup)
		for _, name := range order {
			hq.recover(name)
			n.settle()
		}
		hq.has("t", "1 south; 2 north")
		north.has("t", "2 north")
		south.has("t", "1 south")
		n.noExceptions()
	})
}

func TestRowThatWasHeldInTheLostTimeIsKept(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INT PRIMARY KEY, v)")
	hq.write("INSERT INTO t VALUES(1, 'first')")
	backup := hq.file()
	shop.write("INSERT INTO t VALUES(1, 'second')")
	runAll(shop, hq, shop)
	hq.restore(backup)
	hq.recover("shop")
	n.recovered("1 first")
	n.equal(strings.Contains(shop.lost(), "second"), true)
}

func TestProofOfARestorePausesARevokedRemote(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair("CREATE TABLE t(v)")
	laptop := hq.extract("laptop")
	backup := hq.file()
	hq.admin("REVOKE REMOTE FROM laptop")
	hq.write("INSERT INTO t VALUES('before')")
	n.settle()
	hq.restore(backup)
	hq.recover("shop")
	laptop.write("INSERT INTO t VALUES('thief')")
	runAll(hq, n.sites[1], laptop, hq)
	hq.write("INSERT INTO t VALUES('secret')")
	n.settle()
	hq.has("t", "before; secret")
	laptop.has("t", "thief")
	n.refused(hq.stopped(), "unless laptop is to be revoked again, run: dbremote recover laptop")
}

func TestOtherRemotesWaitWhileOneIsAsked(t *testing.T) {
	for name, want := range map[string]string{"restored": "", "by mistake": "secret"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE t(v)")
			laptop := hq.extract("laptop")
			if backup := hq.file(); name == "restored" {
				hq.admin("REVOKE REMOTE FROM laptop")
				hq.write("INSERT INTO t VALUES('before')")
				n.settle()
				hq.restore(backup)
			}
			hq.write("INSERT INTO t VALUES('secret')")
			hq.recover("shop")
			runAll(hq, laptop)
			laptop.has("t", "")
			n.refused(hq.stopped(), "run: dbremote recover laptop")
			runAll(shop, hq)
			n.settle()
			laptop.has("t", want)
		})
	}
}

func TestSecondRestoreDuringARecoveryLosesNothing(t *testing.T) {
	// The backup is made after some runs of the first recovery, and restored some runs later.
	for _, runs := range [][2]int{{0, 4}, {1, 3}, {2, 2}, {3, 1}} {
		t.Run(fmt.Sprint(runs), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE t(v)")
			order := []*site{hq, shop, hq, shop}
			backup := hq.file()
			hq.write("INSERT INTO t VALUES(1)")
			n.settle()
			hq.restore(backup)
			hq.write("INSERT INTO t VALUES(2)")
			hq.recover("shop")
			runAll(order[:runs[0]]...)
			backup = hq.file()
			runAll(order[runs[0]:][:runs[1]]...)
			hq.restore(backup)
			hq.take()
			hq.write("INSERT INTO t VALUES(3)")
			for range 2 {
				hq.recover("shop")
				n.outwait()
			}
			n.recovered("1; 2; 3")
		})
	}
}

func TestIdPickedAgainAfterARestoreIsRenumbered(t *testing.T) {
	const schema = "CREATE TABLE t(id INTEGER PRIMARY KEY, v); CREATE TABLE line(v PRIMARY KEY, t REFERENCES t)"
	eitherRestored(t, schema, "SET GLOBAL AUTOINCREMENT ON t", func(n *net, s, peer *site) {
		const insert = "INSERT INTO t(v) VALUES('%s'); INSERT INTO line VALUES('%[1]s', last_insert_rowid())"
		backup := s.file()
		s.write(fmt.Sprintf(insert, "first"))
		n.settle()
		s.restore(backup)
		s.write(fmt.Sprintf(insert, "second"))
		s.recover(peer.name)
		n.settle()
		for _, s := range n.sites {
			n.equal(s.query("SELECT t.v, line.v FROM t JOIN line ON t = id ORDER BY 1"), "first first; second second")
		}
	})
}

func TestRestoreIsNoticedOnALinkThatRunsOneWay(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(v)", "GRANT REMOTE TO shop ONE WAY KEEP 30 DAYS")
	backup := hq.file()
	for range 3 {
		hq.write("INSERT INTO t VALUES('forgotten'), ('forgotten')")
		n.settle()
	}
	hq.restore(backup)
	hq.write("INSERT INTO t VALUES('warning')")
	n.settle()
	n.refused(shop.stopped(), "dbremote recover shop")
	hq.recover("shop")
	n.everywhere("t", "warning")
}

func TestStrayCopyStaysOutOfTheRecovery(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	twin := n.database("twin", "")
	twin.name = "shop"
	n.must(os.WriteFile(twin.path, shop.file(), 0o600))
	twin.open()
	shop.write("UPDATE t SET a = 'shop' WHERE id = 1")
	twin.write("UPDATE t SET a = 'twin' WHERE id = 2")
	runAll(shop, twin, hq, shop, hq, twin, hq)
	shop.recover("hq")
	runAll(shop, twin, hq, twin, shop, hq, twin, hq)
	n.refused(twin.stopped(), "restored from a backup or copied")
	n.sites = []*site{hq, shop}
	for range 6 {
		runAll(shop, hq)
	}
	n.recovered("1 shop 0; 2 twin 0; 3 0 0")
}

func TestIdPickedAgainTakesOnlyItsOwnLinesAlong(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE line(id INTEGER PRIMARY KEY, t REFERENCES t, v); CREATE TABLE t(id INTEGER PRIMARY KEY, v)",
		sysremote.Setup{})
	hq.extract("shop")
	order := func(v string) {
		hq.write(fmt.Sprintf("INSERT INTO t(v) VALUES('%s'); INSERT INTO line(t, v) VALUES(last_insert_rowid(), '%[1]s')", v))
	}
	backup := hq.file()
	order("lost")
	n.settle()
	hq.restore(backup)
	order("since")
	hq.recover("shop")
	n.settle()
	for _, s := range n.sites {
		n.equal(s.query("SELECT t.v, line.v FROM t JOIN line ON line.t = t.id ORDER BY 1"), "lost lost; since since")
	}
}

func TestRemoteRestoredToBeforeItsHeadOfficeRecoveredRepeatsNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(v)")
	hqBackup := hq.file()
	shop.write("INSERT INTO t VALUES(1)")
	shop.run()
	shopBackup := shop.file()
	hq.write("INSERT INTO t VALUES(2)")
	n.settle()
	hq.restore(hqBackup)
	hq.recover("shop")
	n.recovered("1; 2")
	shop.restore(shopBackup)
	shop.write("INSERT INTO t VALUES(3)")
	shop.recover("hq")
	n.recovered("1; 2; 3")
}

func TestRowWrittenAsARecoveryEndsOutlivesASecondRestore(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, stock, note); INSERT INTO t VALUES(1, 100, 'old')",
		"RESOLVE UPDATE OF stock ON t BY SUM")
	backup := hq.file()
	hq.write("UPDATE t SET stock = stock - 1")
	n.settle()
	hq.restore(backup)
	hq.write("UPDATE t SET stock = stock - 2, note = 'new'")
	hq.recover("shop")
	runAll(hq, shop, hq, shop)
	backup = hq.file()
	hq.run()
	hq.write("INSERT INTO t VALUES(2, 0, 'lost')")
	hq.run()
	shop.write("UPDATE t SET stock = stock - 4")
	shop.run()
	shop.has("t", "1 93 new; 2 0 lost")
	hq.restore(backup)
	for range 2 {
		hq.recover("shop")
		n.outwait()
	}
	n.recovered("1 93 new; 2 0 lost")
}
