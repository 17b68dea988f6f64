package sysremote_test

import (
	"fmt"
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
