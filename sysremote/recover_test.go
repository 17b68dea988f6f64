package sysremote_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const stocked = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b); INSERT INTO t VALUES(1, 0, 0), (2, 0, 0), (3, 0, 0)"

func (s *site) recover(peer string) {
	s.net.Helper()
	s.net.Sleep(time.Minute)
	_, err := s.Recover(s.net.Context(), peer, sysremote.RecoverOptions{})
	s.net.must(err)
}

// recovered requires that all sites have these rows of t, and nothing more to say.
func (n *net) recovered(want string) {
	n.Helper()
	n.everywhere("t", want)
	for _, s := range n.sites {
		n.must(s.stopped())
		n.equal(s.query("SELECT count(*) FROM sysremoteuser WHERE recovery_stage <> '' OR confirm_sent < log_sent"), 0)
	}
}

func TestRecoveryKeepsBothSidesWork(t *testing.T) {
	for _, channels := range []string{"", "CREATE CHANNEL bulk (TABLE t); CREATE MCG g (CHANNEL main, CHANNEL bulk) SYNCHMODE ATOMIC"} {
		for _, restored := range []int{0, 1} {
			for _, noticed := range []bool{false, true} {
				t.Run(fmt.Sprint(channels != "", restored, noticed), func(t *testing.T) {
					n := newNet(t)
					hq := n.top(stocked, sysremote.Setup{})
					if channels != "" {
						hq.admin(channels)
					}
					hq.extract("shop")
					s, peer := n.sites[restored], n.sites[1-restored]
					backup := s.file()
					s.write("INSERT INTO t VALUES(4, 'sent', 0); UPDATE t SET a = 'sent' WHERE id = 1")
					peer.write("INSERT INTO t VALUES(5, 'received', 0); DELETE FROM t WHERE id = 2")
					n.settle()
					s.restore(backup)
					s.write("INSERT INTO t VALUES(6, 'since', 0); UPDATE t SET b = 'since' WHERE id = 1; DELETE FROM t WHERE id = 3")
					peer.write("INSERT INTO t VALUES(7, 'unsent', 0)")
					if noticed {
						n.settle()
						n.refused(s.stopped(), "run here: dbremote recover "+peer.name)
						n.refused(peer.stopped(), fmt.Sprintf("run at %s: dbremote recover %s", s.name, peer.name))
					}
					s.recover(peer.name)
					n.recovered("1 sent since; 4 sent 0; 5 received 0; 6 since 0; 7 unsent 0")
					if lost := hq.lost(); strings.Contains(lost, "held") {
						t.Error(lost)
					}
					peer.write("DELETE FROM t WHERE id > 4")
					s.write("DELETE FROM t WHERE id = 1")
					n.recovered("4 sent 0")
				})
			}
		}
	}
}

func TestWhatWasUnconfirmedAtTheBackupIsAppliedOnce(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair(stocked+"; CREATE TABLE bag(v)", "RESOLVE UPDATE OF a ON t BY SUM")
	add := func(amount int) {
		shop.write(fmt.Sprintf("UPDATE t SET a = a + %d WHERE id = 1; INSERT INTO bag VALUES(%[1]d)", amount))
		shop.send()
	}
	add(1)
	backup := shop.file()
	add(10)
	n.settle()
	shop.restore(backup)
	n.Sleep(-time.Hour) // A restored machine's clock proves nothing.
	add(100)
	shop.recover("hq")
	n.recovered("1 111 0; 2 0 0; 3 0 0")
	n.everywhere("bag", "1; 10; 100")
}

func TestCapturedInsertIsNotHeldForBeingSentTwice(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	shop.write("INSERT INTO t VALUES(4, 0, 0)")
	backup := shop.file()
	n.settle()
	shop.restore(backup)
	shop.recover("hq")
	n.recovered("1 0 0; 2 0 0; 3 0 0; 4 0 0")
	n.equal(strings.Contains(hq.lost(), "held"), false)
}

func TestRecoverAtTheWrongSiteChangesNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	hq.recover("shop")
	n.recovered("1 0 0; 2 0 0; 3 0 0")
	n.equal(hq.query("SELECT epoch FROM sysremoteuser"), 0)

	backup := shop.file()
	hq.write("DELETE FROM t WHERE id > 1")
	n.settle()
	shop.restore(backup)
	hq.recover("shop")
	n.settle()
	hq.has("t", "1 0 0")
	_, err := hq.Recover(t.Context(), "shop", sysremote.RecoverOptions{})
	n.refused(err, "Run there: dbremote recover hq")

	before := shop.file()
	notes, err := shop.Recover(t.Context(), "hq", sysremote.RecoverOptions{DryRun: true})
	n.equal([]any{len(notes), err, string(shop.file()) == string(before)}, []any{2, nil, true})
	shop.recover("hq")
	n.recovered("1 0 0")
}

func TestSameBackupIsRestoredTwice(t *testing.T) {
	for restored := range 2 {
		t.Run(fmt.Sprint(restored), func(t *testing.T) {
			n := newNet(t)
			n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY)")
			s, peer := n.sites[restored], n.sites[1-restored]
			backup := s.file()
			s.write("INSERT INTO t VALUES(1)")
			for id, want := range []string{"1; 2", "1; 2; 3"} {
				n.settle()
				s.restore(backup)
				s.write(fmt.Sprintf("INSERT INTO t VALUES(%d)", id+2))
				n.settle()
				n.refused(errors.Join(s.stopped(), peer.stopped()), "restored")
				s.recover(peer.name)
				n.recovered(want)
			}
		})
	}
}

func TestIdUsedOnBothSidesOfARestoreKeepsItsLinesApart(t *testing.T) {
	for restored := range 2 {
		t.Run(fmt.Sprint(restored), func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.pair("CREATE TABLE t(id INT PRIMARY KEY, v); CREATE TABLE line(v PRIMARY KEY, t REFERENCES t)")
			s, peer := n.sites[restored], n.sites[1-restored]
			backup := s.file()
			s.write("INSERT INTO t VALUES(1, 'first'); INSERT INTO line VALUES('first', 1)")
			n.settle()
			s.restore(backup)
			s.write("INSERT INTO t VALUES(1, 'second'); INSERT INTO line VALUES('second', 1)")
			s.recover(peer.name)
			winner, loser := []string{"second", "first"}[restored], []string{"first", "second"}[restored]
			n.recovered("1 " + winner)
			n.everywhere("line", winner+" 1")
			n.equal(strings.Count(hq.lost(), loser), 2)
		})
	}
}

func TestRestoredRemoteFollowsTheSchemaThatItForgot(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked + "; CREATE TABLE old(v)")
	backup := shop.file()
	hq.write("DROP TABLE old; ALTER TABLE t RENAME a TO z; ALTER TABLE t ADD c DEFAULT 5; CREATE TABLE u(v); INSERT INTO u VALUES(1)")
	n.settle()
	shop.restore(backup)
	shop.write("UPDATE t SET a = 9 WHERE id = 1")
	shop.recover("hq")
	n.recovered("1 9 0 5; 2 0 0 5; 3 0 0 5")
	shop.has("u", "1")
	n.equal(shop.query("SELECT count(*) FROM sqlite_master WHERE name = 'old'"), 0)
}

func TestRestoredHeadOfficeIsToldOfTheSchemaThatItForgot(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(stocked)
	backup := hq.file()
	const upgrade = "ALTER TABLE t ADD c; CREATE TABLE u(v)"
	hq.write(upgrade + "; UPDATE t SET c = id; INSERT INTO u VALUES(1)")
	n.settle()
	hq.restore(backup)
	hq.recover("shop")
	n.settle()
	n.refused(hq.stopped(), "the column c of t, the table u")
	hq.write(upgrade)
	n.recovered("1 0 0 1; 2 0 0 2; 3 0 0 3")
	n.everywhere("u", "1")
}

func TestTargetsColumnIsNotTakenForAnotherAfterARestore(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked, "GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO everything FOR shop; CREATE TARGET FOR shop TABLE t")
	backup := hq.file()
	hq.write("ALTER TABLE t ADD c; UPDATE t SET c = id")
	n.settle()
	hq.restore(backup)
	hq.write("ALTER TABLE t ADD other")
	hq.recover("shop")
	n.settle()
	n.refused(hq.stopped(), "the column c of t")
	n.equal(shop.query("SELECT sum(c) FROM t"), 6)
}

func TestOneWayRemoteGetsItsShareOnceTheLogIsGone(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked, "GRANT REMOTE TO shop ONE WAY KEEP 1 DAYS")
	hq.write("UPDATE t SET a = 'missed' WHERE id = 1")
	hq.run()
	shop.take()
	n.Sleep(72 * time.Hour)
	hq.run()
	hq.recover("shop")
	n.everywhere("t", "1 missed 0; 2 0 0; 3 0 0")
}

func TestRowsThatLeftAShareAreNotTakenForDeleted(t *testing.T) {
	n := newNet(t)
	hq := n.top(stocked, sysremote.Setup{Empty: true})
	hq.admin("CREATE PUBLICATION p (TABLE t READ ONLY); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	hq.extract("shop")
	backup := hq.file()
	hq.admin("ALTER PUBLICATION p MODIFY TABLE t WHERE id = 1 READ ONLY")
	hq.write("UPDATE t SET a = 'lost' WHERE id = 1")
	n.settle()
	hq.restore(backup)
	hq.recover("shop")
	n.recovered("1 lost 0; 2 0 0; 3 0 0")
}

func TestHeadOfficeRecoversWithEachRemote(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	ship := hq.extract("ship")
	backup := hq.file()
	shop.write("INSERT INTO t VALUES(4, 'shop', 0)")
	n.settle()
	ship.write("INSERT INTO t VALUES(5, 'ship', 0); DELETE FROM t WHERE id < 4")
	ship.send()
	hq.run()
	hq.restore(backup)
	shop.take()
	hq.recover("shop")
	hq.recover("ship")
	n.recovered("4 shop 0; 5 ship 0")
}

func TestMiddleSiteRecoversAboveFirst(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked, "RESOLVE UPDATE OF a ON t BY SUM")
	till := shop.extract("till")
	backup := shop.file()
	till.write("UPDATE t SET a = a + 1")
	n.settle()
	hq.write("UPDATE t SET a = a + 10 WHERE id = 1")
	till.write("INSERT INTO t VALUES(4, 0, 0)")
	shop.restore(backup)
	shop.recover("till")
	n.recovered("1 11 0; 2 1 0; 3 1 0; 4 0 0")
}

func TestOneWayRemoteKeepsWhatARecoveryReplaces(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked, "GRANT REMOTE TO shop ONE WAY KEEP 30 DAYS")
	backup := hq.file()
	hq.write("UPDATE t SET a = 'lost' WHERE id = 1")
	n.settle()
	hq.restore(backup)
	hq.write("UPDATE t SET a = 'since' WHERE id = 2")
	hq.recover("shop")
	n.everywhere("t", "1 0 0; 2 since 0; 3 0 0")
	n.equal(strings.Contains(shop.lost(), "a = 'lost'"), true)
	_, err := shop.Recover(t.Context(), "hq", sysremote.RecoverOptions{})
	n.refused(err, "Run there: dbremote recover shop")
}

func TestChangesOlderThanTheRecordOfTagsAreKept(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	shop.write("DELETE FROM t WHERE id = 3")
	shop.send()
	backup := shop.file()
	n.Sleep(time.Hour)
	shop.write("INSERT INTO t VALUES(3, 'again', 0)")
	n.settle()
	hq.write("DELETE FROM sysremoteheard")
	hq.write(series(2000) + fmt.Sprintf("INSERT INTO sysremoteheard SELECT 'shop', 'main', i, 1000, %d, x'' FROM n", n.now.UnixMilli()))
	shop.restore(backup)
	shop.recover("hq")
	n.recovered("1 0 0; 2 0 0; 3 again 0")
	n.equal(hq.exceptions()[0].Operation, "delete")
}

func TestValueOverwrittenOnItsWayUpOutlivesTheRestore(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	backup := hq.file()
	shop.write("UPDATE t SET a = 'first'; UPDATE t SET a = 'shop'")
	hq.write("UPDATE t SET a = 'hq' WHERE id = 1")
	hq.send()
	shop.run()
	hq.restore(backup)
	hq.take()
	hq.recover("shop")
	n.recovered("1 shop 0; 2 shop 0; 3 shop 0")
	n.equal(strings.Contains(hq.lost(), "a = 'hq'"), true)
}
