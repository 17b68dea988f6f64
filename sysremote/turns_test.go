package sysremote_test

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

// A slowClock ends every turn at once, and counts the pauses that let the application write.
type slowClock struct {
	*net
	pauses int
}

func (c *slowClock) Now() time.Time      { c.now = c.now.Add(time.Second); return c.now }
func (c *slowClock) Sleep(time.Duration) { c.pauses++ }

func TestTheApplicationGetsTurnsWhileALongLogIsLookedThrough(t *testing.T) {
	const blocks = 8
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES(0, 'old')")
	shop.write("UPDATE t SET v = 'shop'")
	shop.run()
	fromShop := n.inboxes["hq"]
	n.inboxes["hq"] = nil
	for i := 1; i < blocks; i++ {
		hq.write(fmt.Sprintf("INSERT INTO t VALUES(%d, 'unseen')", i))
		hq.run()
	}
	// Only the last block shows that the shop's row must be restated.
	hq.write("UPDATE t SET v = 'hq' WHERE id = 0; UPDATE t SET v = 'old' WHERE id = 0")
	hq.run()

	// The agent pauses only if the database is open elsewhere, as it is here in hq.Site.
	clock := &slowClock{net: n}
	slow, err := sysremote.Open(hq.path, sysremote.Options{Clock: clock})
	n.must(err)
	defer slow.Close()
	_, err = slow.Receive(n.Context(), [][]byte{fromShop[0].Data})
	n.must(err)
	_, err = slow.Apply(n.Context(), sysremote.ApplyOptions{})
	if n.must(err); clock.pauses < blocks-1 {
		t.Errorf("%d pauses in %d blocks", clock.pauses, blocks)
	}
	n.settle()
	n.equal(hq.query("SELECT v FROM t WHERE id = 0"), "shop")
	n.equal(shop.query("SELECT v FROM t WHERE id = 0"), "shop")
}

func TestNoPauseFollowsTheLastTransaction(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY)")
	n.settle()
	hq.write("INSERT INTO t VALUES(1)")
	hq.send()
	clock := &slowClock{net: n}
	slow, err := sysremote.Open(shop.path, sysremote.Options{Clock: clock})
	n.must(err)
	defer slow.Close()
	shop.Site = slow
	shop.receive()
	shop.has("t", "1")
	n.equal(clock.pauses, 0)
}

func TestNoPauseIsMadeWhileNobodyElseHasTheFileOpen(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells")
	}
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(separately(5))
	n.must(hq.Close())
	clock := &slowClock{net: n}
	slow, err := sysremote.Open(hq.path, sysremote.Options{Clock: clock})
	n.must(err)
	defer slow.Close()
	hq.Site = slow
	hq.send()
	n.equal(shop.receive().Changes, 5)
	n.equal(clock.pauses, 0)
}

// commits reads the counter in the header of a database with a rollback journal.
func (s *site) commits() uint32 { return binary.BigEndian.Uint32(s.file()[24:]) }

func TestAnOrdinaryRunCommitsOnceForEachDurableStep(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	n.settle()
	for _, pair := range [][2]*site{{hq, shop}, {shop, hq}} {
		from, to := pair[0], pair[1]
		from.write("INSERT INTO t(v) VALUES('a')")
		var counts []uint32
		for _, s := range []*site{from, to, from, to} {
			before := s.commits()
			s.run()
			counts = append(counts, s.commits()-before)
		}
		n.equal(counts, "[2 3 1 0]")
	}
}
