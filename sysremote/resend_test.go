package sysremote_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

var smallMessages = sysremote.SendOptions{Limit: 2000}

// inParts is a transaction that fills many small messages.
var inParts = series(300) + "INSERT INTO t(v) SELECT randomblob(100) FROM n; INSERT INTO sysremotecommit DEFAULT VALUES;"

// separately returns a script of transactions that each fill most of a small message.
func separately(n int) string {
	return strings.Repeat("INSERT INTO t(v) VALUES(randomblob(1200)); INSERT INTO sysremotecommit DEFAULT VALUES;", n)
}

// lose takes messages out of the site's inbox by their positions, and returns what they had.
func (s *site) lose(positions ...int) (lost []string) {
	var kept, gone []*sysremote.Message
	for i, m := range s.take() {
		if slices.Contains(positions, i) {
			gone = append(gone, m)
		} else {
			kept = append(kept, m)
		}
	}
	s.net.inboxes[s.address()] = kept
	return rangesOf(gone)
}

// rangesOf names the range and the part in each message that has changes.
func rangesOf(messages []*sysremote.Message) (ranges []string) {
	for _, m := range messages {
		if h := m.Header; h.To > h.From {
			ranges = append(ranges, fmt.Sprintf("%d-%d-%d", h.From, h.To, h.Part))
		}
	}
	return ranges
}

func (s *site) arriving() []string { return rangesOf(s.net.inboxes[s.address()]) }

// runSmall receives, and sends small messages.
func (s *site) runSmall() {
	s.receive()
	s.sendWith(smallMessages, -1)
}

func (n *net) agreeOnT() {
	n.settle()
	const all = "SELECT id, hex(v) FROM t ORDER BY id"
	n.equal(n.sites[0].query(all) == n.sites[1].query(all), true)
}

func TestOnlyTheHolesAreSentAgain(t *testing.T) {
	for name, script := range map[string]string{"parts": inParts, "messages": separately(20), "both": separately(3) + inParts + separately(3)} {
		for sender, direction := range []string{"down", "up"} {
			t.Run(name+" "+direction, func(t *testing.T) {
				n := newNet(t)
				n.pair(plain)
				n.settle()
				from, to := n.sites[sender], n.sites[1-sender]
				from.write(script)
				count := from.sendWith(smallMessages, -1)
				lost := to.lose(0, 5, 6, 11, count-2)
				to.run()
				from.runSmall()
				n.equal(to.arriving(), lost)
				n.equal(from.status(to.name).Unsent, 0)

				// The loss of a resend shows at once.
				lost = to.lose(4)
				to.run()
				from.runSmall()
				n.equal(to.arriving(), lost)
				n.agreeOnT()
			})
		}
	}
}

func TestAProbeBringsOnlyTheLostLastPart(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	n.settle()
	hq.write(inParts)
	lost := shop.lose(hq.sendWith(smallMessages, -1) - 1)
	shop.run()
	hq.runSmall()
	shop.run()
	hq.runSmall()
	n.equal(shop.arriving(), lost)
	n.agreeOnT()
}

func TestAResendKeepsTheSizeOfPartsIfItMay(t *testing.T) {
	for limit, whole := range map[int]bool{1500: true, 5000: false, sysremote.DefaultMessage: false} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(plain)
			hq.write(inParts)
			first := hq.sendWith(smallMessages, -1)
			shop.lose(3, 9)
			shop.run()
			hq.receive()
			hq.sendWith(sysremote.SendOptions{Limit: limit}, -1)
			if again := len(shop.arriving()); whole && again <= first || !whole && again != 2 {
				t.Errorf("%d parts were sent again, of %d", again, first)
			}
			n.equal(shop.receive().Changes, 300)
		})
	}
}

func TestAResendGoesOnWhereItBrokeOff(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(inParts + separately(4))
	count := hq.sendWith(smallMessages, -1)
	lost := shop.lose(2, 7, count-3)
	shop.run()
	hq.receive()
	for range len(lost) + 1 {
		hq.sendWith(smallMessages, 1)
	}
	n.equal(shop.arriving(), lost)
	n.equal(hq.status("shop").Unsent, 0)
	n.agreeOnT()
}

func TestChangesThatOvertakeARequestStartNoResend(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	n.settle()
	hq.write(inParts)
	hq.sendWith(smallMessages, -1)
	lost := shop.lose(3)
	shop.write("INSERT INTO t VALUES(0, 'shop')")
	shop.run()
	hq.lose(0)
	hq.runSmall()
	n.equal(len(shop.arriving()), 0)
	hq.runSmall()
	shop.run()
	hq.runSmall()
	n.equal(shop.arriving(), lost)
	n.agreeOnT()
}

func TestMoreHolesThanARequestCanNameAreFilledAtOnce(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(separately(160))
	count := hq.sendWith(smallMessages, -1)
	var even []int
	for i := 0; i < count; i += 2 {
		even = append(even, i)
	}
	shop.lose(even...)
	shop.receive()
	shop.sendWith(sysremote.SendOptions{Limit: sysremote.MinMessage}, -1)
	if size := len(n.inboxes["hq"][0].Data); size > sysremote.MinMessage {
		t.Errorf("the request has %d bytes", size)
	}
	hq.runSmall()
	if again := len(shop.arriving()); again <= len(even) || again >= count {
		t.Errorf("%d of %d messages were sent again", again, count)
	}
	n.equal(shop.receive().Changes, 160)
}

func TestWhatWasStoredAndThenDeletedIsAskedForAgain(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(separately(3) + inParts)
	hq.sendWith(smallMessages, -1)
	shop.lose(0, 8)
	shop.run()
	shop.write("DELETE FROM sysremoteinbox")
	n.agreeOnT()
}

func TestAResendByHandLeavesNothingOut(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(inParts)
	count := hq.sendWith(smallMessages, -1)
	shop.lose(3)
	shop.run()
	hq.receive()
	n.must(hq.Resend(t.Context(), "shop", sysremote.Resending{}))
	hq.runSmall()
	n.equal(len(shop.arriving()), count)
}
