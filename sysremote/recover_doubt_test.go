package sysremote_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// held lists the tables and rows of the held exceptions.
func (s *site) held() string {
	var all []string
	for _, e := range s.exceptions() {
		if e.Kind == "held" {
			all = append(all, e.Table+" "+e.Row.String())
		}
	}
	slices.Sort(all)
	return strings.Join(all, "; ")
}

func TestLateChangeThatComesBackOtherwiseIsNotMadeAgain(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(counted, summed)
	south := hq.extract("south")
	backup := hq.file()
	hq.tally(1)
	n.settle()
	hq.tally(10)
	hq.write("INSERT INTO t VALUES(4, 0, 0)")
	runAll(hq, south)
	late := shop.take()
	hq.restore(backup)
	hq.recover("shop")
	runAll(slices.Repeat([]*site{hq, shop}, 4)...)
	shop.apply(late...)
	runAll(shop, hq, shop)
	n.equal(shop.held(), "bag v = 10; t id = 1; t id = 4")

	hq.recover("south")
	n.settle()
	n.equal(shop.held(), "bag v = 10; t id = 1")
	_, err := shop.RetryMatching(n.Context(), sysremote.ExceptionFilter{})
	n.must(err)
	n.refused(shop.retryAll(), "by hand")
	n.recovered("1 11 0; 2 0 0; 3 0 0; 4 0 0")
	n.everywhere("bag", "1; 10")
}

// recoveringWithALateMessage restores hq to before two tallies. The shop has the first, and the second is in the late messages.
func (n *net) recoveringWithALateMessage() (hq, shop *site, late []*sysremote.Message) {
	hq, shop = n.pair(counted, summed)
	backup := hq.file()
	hq.tally(1)
	n.settle()
	hq.tally(10)
	hq.send()
	late = shop.take()
	hq.restore(backup)
	hq.recover("shop")
	return hq, shop, late
}

func TestLateChangeThatNobodyElseHasIsRetriedAsADifference(t *testing.T) {
	n := newNet(t)
	hq, shop, late := n.recoveringWithALateMessage()
	hq.tally(100)
	n.settle()
	shop.apply(late...)
	n.settle()
	n.must(shop.retryAll())
	n.recovered("1 111 0; 2 0 0; 3 0 0")
	n.everywhere("bag", "1; 10; 100")
}

func TestLateMessageThatCannotBeReadHoldsItsTables(t *testing.T) {
	n := newNet(t)
	_, shop, late := n.recoveringWithALateMessage()
	n.settle()
	shop.apply(late...)
	shop.write("UPDATE sysremotelate SET payload = substr(payload, 1, length(payload) - 3) || x'ffffff'")
	n.settle()
	n.equal(shop.held(), "bag ; t ")
}

func TestCapturedWritesCountOnceThoughThePeerWasRestoredSince(t *testing.T) {
	for _, more := range []int{0, 1500} {
		eitherRestored(t, counted, summed, func(n *net, s, peer *site) {
			peerBackup := peer.file()
			s.tally(1)
			s.write("BEGIN;" + strings.Repeat("INSERT INTO bag VALUES(0);", more) + "COMMIT")
			backup := s.file()
			s.tally(10)
			n.settle()
			peer.restore(peerBackup)
			peer.recover(s.name)
			n.settle()
			s.restore(backup)
			s.tally(10)
			s.recover(peer.name)
			if n.settle(); more > 0 {
				n.equal(peer.held(), "bag ; t ")
				return
			}
			n.recovered("1 21 0; 2 0 0; 3 0 0")
			n.everywhere("bag", "1; 10; 10")
			n.noExceptions()
		})
	}
}

func TestCapturedSaleCountsOnceInABackupOfBeforeAPromotion(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	north.ringUp("a")
	backup := north.file()
	n.settle()
	n.lose(hq)
	depot.promote()
	n.settleRefusing()
	north.restore(backup)
	north.ringUp("b")
	for range 2 {
		north.recover(north.consolidated())
		depot.ringUp("")
		n.settleRefusing()
	}
	n.equal(depot.saleNotes(), "; ; a; b")
	n.everywhere("product", "1 -4")
}

func TestSecondRestoreIsInDoubtOnlyWhileSomeRemoteHadNotRecovered(t *testing.T) {
	for over, want := range map[bool]string{false: "bag ; t ", true: ""} {
		t.Run(fmt.Sprint(over), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(counted, summed)
			south := hq.extract("south")
			backup := hq.file()
			hq.tally(1)
			n.settle()
			hq.tally(10)
			runAll(hq, south)
			shop.take()
			hq.restore(backup)
			hq.tally(100)
			hq.recover("shop")
			hq.recover("south")
			if runAll(slices.Repeat([]*site{hq, shop}, 4)...); over {
				n.settle()
			}
			clear(n.inboxes)
			hq.restore(backup)
			hq.recover("shop")
			hq.recover("south")
			n.settle()
			if n.equal(hq.held(), want); over {
				n.recovered("1 111 0; 2 0 0; 3 0 0")
			}
		})
	}
}
