package sysremote_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

// invitation returns the text of one for a remote.
func (s *site) invitation(remote string, replace bool) string {
	n := s.net
	n.Helper()
	file := filepath.Join(n.TempDir(), "invitation")
	_, err := s.Invite(n.Context(), remote, file, sysremote.InviteOptions{Replace: replace})
	n.must(err)
	text, err := os.ReadFile(file)
	n.must(err)
	return string(text)
}

func (s *site) joinKeeping(invitation string) *site {
	s.net.Helper()
	_, err := sysremote.Join(s.net.Context(), s.path, sysremote.Joining{Invitation: invitation, KeepExisting: true}, sysremote.Options{Clock: s.net})
	s.net.must(err)
	return s.open()
}

// eitherWayAnew runs a story in which a remote is made anew in its own database, by extraction and by invitation.
func eitherWayAnew(t *testing.T, story func(n *net, anew func(hq, shop *site))) {
	for name, anew := range map[string]func(hq, shop *site){
		"extract": func(hq, shop *site) {
			hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
		},
		"invite": func(hq, shop *site) { shop.joinKeeping(hq.invitation(shop.name, true)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			story(n, func(hq, shop *site) {
				clear(n.inboxes)
				n.must(shop.Close())
				anew(hq, shop)
			})
		})
	}
}

func TestRemoteMadeAnewKeepsItsWorkAndBringsNothingBack(t *testing.T) {
	eitherWayAnew(t, func(n *net, anew func(hq, shop *site)) {
		hq, shop := n.pair(counted+"; INSERT INTO t VALUES(4, 0, 0); INSERT INTO bag VALUES(100), (7)", summed, "CREATE CHANNEL other (TABLE bag)")
		shop.write("ALTER TABLE t ADD mine; UPDATE t SET mine = 'mine' WHERE id = 4")
		shop.tally(1)
		runAll(shop, hq) // It is applied, and the confirmation is lost.
		shop.tally(10)
		shop.send()
		shop.tally(100)
		shop.write("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES(5, 0, 'new', NULL)")
		hq.write("DELETE FROM t WHERE id = 3; DELETE FROM bag WHERE v = 7; UPDATE t SET b = 'hq'; UPDATE t SET a = a + 1000 WHERE id = 1")
		anew(hq, shop)
		n.settle()
		hq.has("t", "1 1111 hq; 4 0 hq; 5 0 new")
		n.equal(shop.query("SELECT id, a, b FROM t"), hq.query("SELECT * FROM t"))
		n.equal(shop.query("SELECT mine FROM t WHERE id = 4"), "mine")
		n.everywhere("bag", "1; 10; 100; 100")
		n.equal(shop.lost(), "")
		n.equal(len(hq.exceptions()), 1) // It has updated the row that the shop has deleted.
	})
}

func TestRemoteThatTheHeadOfficeHasForgottenLosesNothing(t *testing.T) {
	eitherWayAnew(t, func(n *net, anew func(hq, shop *site)) {
		hq := n.top(stocked, sysremote.Setup{})
		backup := hq.file()
		shop := hq.extract("shop")
		shop.write("INSERT INTO t VALUES(4, 'confirmed', 0); UPDATE t SET a = 'confirmed' WHERE id = 1")
		n.settle()
		hq.restore(backup)
		shop.write("INSERT INTO t VALUES(5, 'unsent', 0); UPDATE t SET b = 'unsent' WHERE id = 4; DELETE FROM t WHERE id = 2")
		anew(hq, shop)
		n.settle()
		n.equal(hq.query("SELECT * FROM t WHERE id <> 2"), "1 0 0; 3 0 0; 4 confirmed unsent; 5 unsent 0")
		n.equal(shop.query("SELECT * FROM t"), hq.query("SELECT * FROM t"))
		n.equal(strings.Count(hq.lost()+shop.lost(), "confirmed"), 1)
		n.equal(hq.query("SELECT count(*) FROM t WHERE id = 2") == "0" || shop.exceptions()[0].Operation == "delete", true)
	})
}

// forgets extracts a shop, lets story run, and restores the site to before the extraction.
func (s *site) forgets(story func(shop *site)) (shop *site) {
	backup := s.file()
	shop = s.extract("shop")
	story(shop)
	s.net.settle()
	s.restore(backup)
	s.net.Sleep(time.Minute)
	return shop
}

func TestRowsThatAForgottenRemoteLacksAreHeld(t *testing.T) {
	eitherWayAnew(t, func(n *net, anew func(hq, shop *site)) {
		hq := n.top(counted+"; INSERT INTO bag VALUES(7), (7), (8); CREATE TABLE emptied(v); INSERT INTO emptied VALUES(9)", sysremote.Setup{})
		shop := hq.forgets(func(shop *site) {
			shop.write("DELETE FROM t WHERE id = 2; DELETE FROM bag WHERE rowid = 1; DELETE FROM emptied")
		})
		hq.write("INSERT INTO t VALUES(4, 0, 0)")
		anew(hq, shop)
		n.settle()
		n.equal(shop.held(), "bag v = 7; emptied v = 9; t id = 2, a = 0, b = 0; t id = 4, a = 0, b = 0")
		n.refused(shop.retryAll(), "by hand")
		n.everywhere("t", "1 0 0; 2 0 0; 3 0 0; 4 0 0")
		n.everywhere("bag", "7; 7; 8")
	})
}

func TestRowsThatOnlyAForgottenRemoteHasAreInDoubtIfAnyWasDeleted(t *testing.T) {
	for since, want := range map[string]string{"SELECT 1": "", "DELETE FROM t WHERE id = 3": "t "} {
		eitherWayAnew(t, func(n *net, anew func(hq, shop *site)) {
			hq := n.top(counted, sysremote.Setup{})
			shop := hq.forgets(func(shop *site) { shop.write("INSERT INTO t VALUES(4, 0, 0)") })
			hq.write(since)
			anew(hq, shop)
			n.everywhere("t", "1 0 0; 2 0 0; 3 0 0; 4 0 0")
			n.equal(shop.held(), want)
		})
	}
}

func TestChangesBehindAGapOutliveTheirRemote(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(stocked)
	shop.write("INSERT INTO t VALUES(4, 'lost', 0)")
	shop.send()
	hq.take()
	shop.write("INSERT INTO t VALUES(5, 'waiting', 0)")
	runAll(shop, hq)
	hq.invitation("shop", true)
	n.must(hq.retryAll())
	n.equal(hq.query("SELECT a FROM t WHERE id > 3"), "waiting")
}

func TestChangesBehindAGapAreNotKeptOnceTheirRemoteResendsThem(t *testing.T) {
	eitherWayAnew(t, func(n *net, anew func(hq, shop *site)) {
		hq, shop := n.pair(counted, summed)
		shop.tally(1)
		shop.send()
		hq.take()
		shop.tally(10)
		runAll(shop, hq)
		anew(hq, shop)
		n.everywhere("t", "1 11 0; 2 0 0; 3 0 0")
		n.noExceptions()
	})
}

func TestJoiningWithEqualRowsHoldsNone(t *testing.T) {
	const schema = stocked + "; CREATE TABLE line(id INTEGER PRIMARY KEY, t REFERENCES t); CREATE TABLE bag(v); INSERT INTO bag VALUES(1), (1), (2)"
	n := newNet(t)
	hq := n.top(schema, sysremote.Setup{})
	n.database("shop", schema+"; INSERT INTO line VALUES(9, 1); INSERT INTO bag VALUES(2), (3)").joinKeeping(hq.invitation("shop", false))
	n.everywhere("line", "9 1")
	n.everywhere("bag", "1; 1; 2; 2; 3")
	n.noExceptions()
}

func TestHeadOfficeThatHasForgottenAnAcceptanceGetsItAgain(t *testing.T) {
	n := newNet(t)
	hq := n.top(stocked, sysremote.Setup{})
	invitation := hq.invitation("shop", false)
	backup := hq.file()
	shop := n.database("shop", "").joinKeeping(invitation)
	n.settle()
	hq.restore(backup)
	shop.write("DELETE FROM t WHERE id > 1")
	shop.send()
	hq.take()
	n.settle()
	n.refused(hq.stopped(), "dbremote recover shop")
	hq.recover("shop")
	n.everywhere("t", "1 0 0")
}

func TestForgottenRemoteIsAProblemAtASiteThatKnowsOfItsRestore(t *testing.T) {
	n := newNet(t)
	hq := n.top(stocked, sysremote.Setup{})
	ship, stolen := hq.extract("ship"), hq.extract("stolen")
	hq.admin("REVOKE REMOTE FROM stolen")
	n.lose(stolen)
	shop := hq.forgets(func(*site) {})
	for _, knows := range []bool{false, true} {
		if knows {
			hq.recover(ship.name)
		}
		for _, s := range []*site{shop, stolen} {
			s.write("INSERT INTO t(a) VALUES('new')")
			s.send()
		}
		hq.runRefusing()
		n.equal(strings.Contains(hq.problems(), "extract shop shop.db --replace --existing keep"), knows)
		n.equal(strings.Contains(hq.problems(), "stolen"), false)
	}
	n.must(shop.Close())
	hq.extractInto(shop, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	n.settleRefusing()
	n.equal(hq.problems(), "[]")
}
