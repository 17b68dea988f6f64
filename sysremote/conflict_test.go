package sysremote_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	oneRow   = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b); INSERT INTO t VALUES(1, 10, 10);"
	invoices = `CREATE TABLE invoice(id INTEGER PRIMARY KEY, customer); CREATE TABLE line(id TEXT PRIMARY KEY NOT NULL, invoice REFERENCES invoice);`
	unique   = "CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, v);"
)

func TestConflicts(t *testing.T) {
	for name, c := range map[string]struct{ rule, above, below, rows, lost string }{
		"different columns":  {"", "UPDATE t SET a = 1", "UPDATE t SET b = 2", "1 1 2", ""},
		"same value":         {"", "UPDATE t SET a = 1", "UPDATE t SET a = 1", "1 1 10", "conflict from shop: a = -8"},
		"same text":          {"", "UPDATE t SET a = 'x'", "UPDATE t SET a = 'x'", "1 x 10", ""},
		"remote wins":        {"", "UPDATE t SET a = 1", "UPDATE t SET a = 2", "1 2 10", "conflict from hq: a = 1"},
		"delete above":       {"", "DELETE FROM t", "UPDATE t SET a = 2", "", "conflict from shop: a = 2"},
		"delete below":       {"", "UPDATE t SET a = 1", "DELETE FROM t", "", "conflict from hq: id = 1, a = 1, b = 10"},
		"both delete":        {"", "DELETE FROM t", "DELETE FROM t", "", ""},
		"key change above":   {"", "UPDATE t SET id = 2", "UPDATE t SET a = 2", "2 2 10", ""},
		"key change below":   {"", "UPDATE t SET a = 1", "UPDATE t SET id = 2", "2 1 10", ""},
		"changed back":       {"", "UPDATE t SET a = 1; UPDATE t SET a = 10", "UPDATE t SET a = 2", "1 2 10", ""},
		"consolidated":       {"CONSOLIDATED", "UPDATE t SET a = 1", "UPDATE t SET a = 2, b = 2", "1 1 2", "conflict from shop: a = 2"},
		"min":                {"MIN", "UPDATE t SET a = 1", "UPDATE t SET a = 2", "1 1 10", "conflict from shop: a = 2"},
		"max passes NULL":    {"MAX", "UPDATE t SET a = 1", "UPDATE t SET a = NULL", "1 1 10", "conflict from shop: a = NULL"},
		"sum of equal steps": {"SUM", "UPDATE t SET a = 9", "UPDATE t SET a = 9", "1 8 10", ""},
		"sum of money":       {"SUM", "UPDATE t SET a = 10.1", "UPDATE t SET a = 10.2", "1 10.3 10", ""},
		"sum of text":        {"SUM", "UPDATE t SET a = 9", "UPDATE t SET a = 'n/a'", "1 n/a 10", "conflict from hq: a = 9"},
		"expression":         {"':local || :remote'", "UPDATE t SET a = 1", "UPDATE t SET a = 2", "1 12 10", "conflict from hq: a = 1; conflict from shop: a = 2"},
		"expression fails":   {"'abs(:remote)'", "UPDATE t SET a = 1", "UPDATE t SET a = -9223372036854775807 - 1", "1 1 10", "held from shop: a = -9223372036854775808"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(oneRow)
			if c.rule != "" {
				hq.admin("RESOLVE UPDATE OF a ON t BY " + c.rule)
			}
			hq.write(c.above)
			shop.write(c.below)
			n.everywhere("t", c.rows)
			n.equal(hq.lost(), c.lost)
		})
	}
}

func TestLatestGoesByTheWriteThroughAMiddleSite(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	kiosk := shop.extract("kiosk")
	hq.admin("RESOLVE UPDATE ON t BY LATEST")
	n.settle()
	for _, write := range []func(){
		func() { kiosk.write("UPDATE t SET a = 'first'") },
		func() { hq.write("UPDATE t SET a = 'second', b = 'second'") },
		func() { kiosk.write("UPDATE t SET b = 'third'") },
	} {
		write()
		time.Sleep(5 * time.Millisecond) // The triggers read the machine's clock.
	}
	n.everywhere("t", "1 second third")
}

func TestAHeldDeleteShowsTheRowThatItMeant(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	hq.write("DELETE FROM t; INSERT INTO t VALUES(1, 'another', 0)")
	shop.write("DELETE FROM t")
	n.settle()
	held := hq.exceptions()[0]
	n.equal(held.Row.String(), "id = 1, a = 10, b = 10")
	n.equal(held.Kept.String(), "id = 1, a = 'another', b = 0")
}

func TestBusyRowLosesNoIncrement(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	hq.write("UPDATE t SET b = 'once'")
	for range 10 {
		shop.write("UPDATE t SET a = a + 1")
		shop.run()
		shop.write("UPDATE t SET a = a + 1")
		hq.run()
	}
	n.everywhere("t", "1 30 once")
}

func TestSeenIsTheOffsetAtTheWriteAndOutlivesItsConfirmation(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(invoices + "INSERT INTO invoice VALUES(1, 'first')")
	shop.write("INSERT INTO line VALUES('for the first', 1)")
	hq.write("DELETE FROM invoice; INSERT INTO invoice VALUES(1, 'second')")
	hq.send()
	shop.run()
	late := hq.take()
	n.must(shop.Confirm(t.Context(), "hq"))
	shop.send()
	hq.receive()
	hq.apply(late...)
	n.everywhere("line", "")
	n.equal(hq.lost(), "held from shop: id = 'for the first', invoice = 1")
}

func TestTwoInvoicesWithOneIDNeverShareLines(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(invoices)
	kiosk := shop.extract("kiosk")
	hq.write("INSERT INTO invoice VALUES(1, 'hq'); INSERT INTO line VALUES('hq', 1)")
	kiosk.write("INSERT INTO invoice VALUES(1, 'kiosk'), (2, 'unrelated')")
	kiosk.send()
	shop.run()
	n.equal(hq.receive().Held, 1)
	hq.send()
	shop.run()
	kiosk.write("INSERT INTO line VALUES('kiosk', 1)")
	n.everywhere("invoice JOIN line ON invoice = invoice.id", "1 hq hq 1")
	hq.has("invoice", "1 hq; 2 unrelated")
	n.equal(shop.lost(), "held from kiosk: id = 'kiosk', invoice = 1")
}

func TestHoldEndsThoughTheRemoteGoesOnWriting(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a, b, CHECK(a + b < 30)); INSERT INTO t VALUES(1, 10, 10)")
	hq.write("UPDATE t SET a = 19")
	shop.write("UPDATE t SET b = 19")
	for i := range 6 {
		shop.run()
		shop.write(fmt.Sprint("UPDATE t SET b = ", i))
		hq.run()
	}
	n.everywhere("t", "1 19 5")
	n.equal(hq.lost(), "held from shop: b = 19; held from shop: b = 0")
}

func TestRowMakesWayByNullAndComesBack(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(unique)
	hq.write("INSERT INTO t VALUES(1, 'x', 'hq')")
	hq.send()
	shop.write("INSERT INTO t VALUES(2, 'x', 'shop')")
	shop.receive()
	shop.has("t", "1 x hq; 2 NULL shop")
	hq.write("UPDATE t SET u = 'y'")
	n.everywhere("t", "1 y hq; 2 x shop")
	n.equal(hq.lost(), "")
}

func TestKeyChangedToNullTakesAlongUnseenValues(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id TEXT PRIMARY KEY, v); INSERT INTO t VALUES('a', 1)")
	hq.write("UPDATE t SET v = 2")
	shop.write("UPDATE t SET id = NULL")
	n.everywhere("t", "NULL 2")
}

func TestEqualRowsWithoutAKeyAreCounted(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(a); INSERT INTO t VALUES(1), (1), (1)")
	hq.write("DELETE FROM t WHERE rowid = 1; INSERT INTO t VALUES(2)")
	shop.write("DELETE FROM t WHERE rowid = 3; INSERT INTO t VALUES(2)")
	n.everywhere("t", "1; 2; 2")
}

func TestHeldRowsAreRetriedTogetherOrNotAtAll(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(unique)
	hq.write("INSERT INTO t VALUES(1, 'x', 'hq'), (2, 'y', 'hq')")
	shop.write("INSERT INTO t VALUES(3, 'x', 'shop'), (4, 'y', 'shop'); UPDATE t SET v = 'edited' WHERE id = 4")
	n.everywhere("t", "1 x hq; 2 y hq")
	hq.write("DELETE FROM t WHERE id = 1")
	n.refused(hq.retryAll(), "exception 2 on t still cannot be applied")
	n.everywhere("t", "2 y hq")
	hq.write("DELETE FROM t")
	n.must(hq.retryAll())
	n.everywhere("t", "3 x shop; 4 y edited")
	n.equal(hq.lost(), "")
}

func TestLoserIsShownRetriedAndItsIDNeverUsedAgain(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	conflict := func(above string) {
		hq.write("UPDATE t SET a = " + above)
		shop.write("UPDATE t SET a = a || '!'")
		n.settle()
	}
	conflict("x'00ff'")
	e := hq.exceptions()[0]
	shown, err := json.Marshal([]any{e.ID, e.Table, e.Operation, e.Row, e.Lost, e.Kept})
	n.must(err)
	n.equal(string(shown), `[1,"t","update",{"id":1},{"a":{"sql":"x'00ff'"}},{"a":"10!"}]`)
	n.must(hq.Discard(t.Context(), 1))
	conflict("'mine'")
	n.refused(hq.Retry(t.Context(), 1), "no exception 1")
	n.must(hq.Retry(t.Context(), 2))
	n.everywhere("t", "1 mine 10")
}

func TestRemotesOwnUniqueIndexHoldsARowInsteadOfLooping(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	shop.write("CREATE UNIQUE INDEX mine ON t(a)")
	n.settle()
	hq.write("INSERT INTO t VALUES(2, 10, 2)")
	n.settle()
	n.equal(shop.lost(), "held from hq: id = 2, a = 10, b = 2")
	shop.write("DROP INDEX mine")
	n.must(shop.retryAll())
	n.everywhere("t", "1 10 10; 2 10 2")
}

func TestDanglingRowsAreReported(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(invoices + "INSERT INTO invoice VALUES(1, 'a'), (2, 'b')")
	shop.write("INSERT INTO line VALUES('fine', 2)")
	n.settle()
	n.equal(hq.log.String(), "")
	shop.write("INSERT INTO line VALUES('dangles', 3)")
	n.everywhere("line", "dangles 3; fine 2")
	if !strings.Contains(hq.log.String(), "line has dangling rows (1)") {
		t.Errorf("hq said %q", hq.log.String())
	}
}

// The sets of rows that the peers have not seen, and that a sweep spares, outgrow memory here.
func TestConflictBehindALargeBacklog(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain + series(70_000) + "INSERT INTO t SELECT i, 0 FROM n")
	hq.write("UPDATE t SET v = 1; UPDATE t SET v = 0 WHERE id = 70000")
	hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR shop")
	shop.write("UPDATE t SET v = 5 WHERE id = 70000")
	n.everywhere("(SELECT count(*), sum(v) FROM t)", "70000 70004")
}

// The remote skips a restatement for the sake of a change that is then held with an earlier one.
func TestChangeHeldWithAnotherStillHasItsRowRestated(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a, b, CHECK(a + b < 30)); INSERT INTO t VALUES(1, 10, 10)")
	hq.write("UPDATE t SET a = 19")
	shop.write("UPDATE t SET b = 19")
	shop.send()
	hq.receive()
	shop.write("UPDATE t SET b = 0")
	hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
	hq.write("UPDATE t SET a = 1")
	hq.admin("START SUBSCRIPTION TO everything FOR shop")
	n.everywhere("t", "1 1 10")
}

func TestKeyChangeKeepsTheRemotesOwnColumn(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow)
	shop.write("ALTER TABLE t ADD COLUMN mine; UPDATE t SET mine = 'own'")
	n.settle()
	hq.write("UPDATE t SET id = 2")
	n.settle()
	shop.has("t", "2 10 10 own")
}

func TestLatestHoldsWhileASubscriptionIsStopped(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow, "RESOLVE UPDATE ON t BY LATEST")
	hq.admin("STOP SUBSCRIPTION TO everything FOR shop")
	shop.write("UPDATE t SET a = 'earlier'")
	time.Sleep(5 * time.Millisecond) // The triggers read the machine's clock.
	hq.write("UPDATE t SET a = 'later'")
	n.everywhere("t", "1 later 10")
}
