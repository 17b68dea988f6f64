package sysremote_test

import (
	"bytes"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const regionsSchema = `
CREATE TABLE product(id INTEGER PRIMARY KEY, name, cost DEFAULT 'unknown', active);
CREATE TABLE customer(id INTEGER PRIMARY KEY, region TEXT COLLATE NOCASE);
CREATE TABLE invoice(id INTEGER PRIMARY KEY, customer REFERENCES customer ON UPDATE CASCADE);
CREATE TABLE line(id INTEGER PRIMARY KEY, invoice REFERENCES invoice);
INSERT INTO product VALUES(1, 'rope', 'classified', 1), (2, 'classified', 0, 0);
INSERT INTO customer VALUES(1, 'NORTH'), (2, 'south'); INSERT INTO invoice VALUES(1, 1), (2, 2); INSERT INTO line VALUES(1, 1), (2, 2)`

func regions(n *net) (hq, north, south *site) {
	hq = n.top(regionsSchema, sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION sales (TABLE product (id, name) WHERE active = 1 READ ONLY,
		TABLE customer SUBSCRIBE BY region, TABLE invoice FOLLOWS customer, TABLE line FOLLOWS invoice);
		GRANT REMOTE TO north, south; CREATE SUBSCRIPTION TO sales ('north') FOR north; CREATE SUBSCRIPTION TO sales ('south') FOR south`)
	return hq, hq.extract("north"), hq.extract("south")
}

// sales returns the ids of the site's customers, invoices and lines.
func (s *site) sales() string {
	var ids []string
	for _, table := range []string{"customer", "invoice", "line"} {
		ids = append(ids, strings.ReplaceAll(s.query("SELECT id FROM "+table+" ORDER BY 1"), "; ", ","))
	}
	return strings.Join(ids, "/")
}

func TestWritesToShares(t *testing.T) {
	for name, c := range map[string]struct {
		above, below, north, south string
		held                       int
	}{
		"customer moves":          {above: "UPDATE customer SET region = 'south' WHERE id = 1", north: "//", south: "1,2/1,2/1,2"},
		"invoice moves":           {above: "UPDATE invoice SET customer = 1", north: "1/1,2/1,2", south: "2//"},
		"orphans are in no share": {above: "DELETE FROM customer WHERE id = 1", north: "//", south: "2/2/2"},
		"text refers to a number": {above: "INSERT INTO invoice VALUES(3, '1')", north: "1/1,3/1", south: "2/2/2"},
		"line before its invoice": {below: "INSERT INTO line VALUES(3, 3); INSERT INTO invoice VALUES(3, 1)", north: "1/1,3/1,3", south: "2/2/2"},
		"deleted from the top":    {below: "DELETE FROM customer; DELETE FROM invoice; DELETE FROM line", north: "//", south: "2/2/2"},
		"followers left behind":   {below: "DELETE FROM invoice", north: "1/1/1", south: "2/2/2", held: 1},
		"key change is cascaded":  {below: "UPDATE invoice SET id = 7", north: "1/7/1", south: "2/2/2"},
		"remote cascades itself":  {below: "PRAGMA foreign_keys = ON; UPDATE customer SET id = 7", north: "7/1/1", south: "2/2/2"},
		"saved by delete and insert": {
			below: strings.Repeat("DELETE FROM customer; INSERT INTO customer VALUES(1, 'north'); DELETE FROM invoice; DELETE FROM line; INSERT INTO invoice VALUES(1, 1); INSERT INTO line VALUES(5, 1);", 20),
			north: "1/1/5", south: "2/2/2",
		},
		"key change, then its followers": {below: "UPDATE invoice SET id = 7; DELETE FROM line WHERE invoice = 1", north: "1/7/", south: "2/2/2"},
		"line for an invoice that came back as another": {
			above: "DELETE FROM invoice WHERE id = 1; DELETE FROM line; INSERT INTO invoice VALUES(1, 2); UPDATE customer SET region = 'north'",
			below: "INSERT INTO line VALUES(3, 1)", north: "1,2/1,2/", south: "//", held: 1,
		},
		"another region's row":     {below: "INSERT INTO invoice VALUES(3, 2)", north: "1/1/1", south: "2/2/2", held: 1},
		"giving a row away":        {below: "UPDATE customer SET region = 'south'", north: "1/1/1", south: "2/2/2", held: 1},
		"read only":                {below: "DELETE FROM product", north: "1/1/1", south: "2/2/2", held: 1},
		"line for a moved invoice": {above: "UPDATE invoice SET customer = 2", below: "INSERT INTO line VALUES(3, 1)", north: "1//", south: "2/1,2/1,2", held: 1},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, north, south := regions(n)
			hq.write(c.above + ";")
			north.write(c.below + ";")
			n.settle()
			n.equal([]any{north.sales(), south.sales(), len(hq.exceptions())}, []any{c.north, c.south, c.held})
			north.has("product", "1 rope")
		})
	}
}

func TestMovedCustomerArrivesInOneTransactionWithItsFollowers(t *testing.T) {
	n := newNet(t)
	hq, _, south := regions(n)
	hq.write("UPDATE customer SET region = 'south'")
	hq.write("INSERT INTO customer VALUES(3, 'south')")
	hq.send()
	var text strings.Builder
	n.must(south.Explain(dataOf(south.take()), &text))
	n.equal([]int{strings.Count(text.String(), "COMMIT"), strings.Count(text.String(), "INTO")}, []int{1, 4})
}

func TestWhatIsOutsideAShareNeverTravels(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	hq.write("UPDATE product SET cost = 'classified again'; UPDATE customer SET region = 'classified' WHERE id = 2")
	hq.send()
	n.equal(len(north.take()), 0)
	hq.admin("RESOLVE UPDATE OF cost ON product BY '''classified'''; SYNCHRONIZE SUBSCRIPTION TO sales ('north') FOR north")
	north.write("INSERT INTO product VALUES(2, 'guess')")
	n.settle()
	if bytes.Contains(north.file(), []byte("classified")) || bytes.Contains(north.file(), []byte("cost")) {
		t.Error("the remote's file holds what is not in its share")
	}
}

func TestOverlappingSubscriptionsComeAndGo(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	hq.admin("CREATE PUBLICATION directory (TABLE customer READ ONLY); CREATE SUBSCRIPTION TO directory FOR north; START SUBSCRIPTION TO directory FOR north")
	n.settle()
	n.equal(north.sales(), "1,2/1/1")
	north.write("UPDATE customer SET region = 'north'")
	n.settle()
	n.equal(hq.lost(), "held from north: region = 'north'")
	hq.admin("DROP SUBSCRIPTION TO sales ('north') FOR north")
	north.write("INSERT INTO line VALUES(5, 1)")
	n.settle()
	n.equal(north.sales(), "1,2//")
	n.equal(hq.exceptions()[1].Lost, "id = 5, invoice = 1")
}

func TestStopAndStartSpareUnsentWork(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	hq.admin("STOP SUBSCRIPTION TO sales ('north') FOR north")
	hq.write("DELETE FROM line; INSERT INTO invoice VALUES(3, 1)")
	north.write("INSERT INTO line VALUES(4, 1)")
	n.settle()
	n.equal(north.sales(), "1/1/1,4")
	hq.admin("START SUBSCRIPTION TO sales ('north') FOR north")
	north.write("INSERT INTO line VALUES(5, 1)")
	hq.send()
	north.receive()
	n.equal(north.sales(), "1/1,3/4,5")
	n.settle()
	hq.has("line", "4 1; 5 1")
}

func TestColumnsAndTablesEnterAndLeaveThroughAMiddleSite(t *testing.T) {
	n := newNet(t)
	hq, north, _ := regions(n)
	kiosk := north.extract("kiosk")
	hq.write("CREATE TABLE news(id INTEGER PRIMARY KEY, text); INSERT INTO news VALUES(1, 'hello')")
	hq.admin("ALTER PUBLICATION sales ALTER TABLE product (id, active); ALTER PUBLICATION sales ADD TABLE news")
	kiosk.write("UPDATE product SET name = 'late'")
	n.settle()
	kiosk.has("product", "1 1; 2 0")
	n.must(north.stopped())
	n.equal(north.lost(), "held from kiosk: name = 'late'")
	kiosk.write("INSERT INTO product VALUES(3, 1); INSERT INTO news VALUES(2, 'reply')")
	n.settle()
	hq.has("product WHERE id = 3", "3 NULL unknown 1")
	hq.has("news", "1 hello; 2 reply")
}

func TestTableThatJoinsAShareKeepsTheRemotesRows(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	shop.write("CREATE TABLE note(id INTEGER PRIMARY KEY, v); INSERT INTO note VALUES(1, 'shop'), (2, 'shop')")
	n.settle()
	hq.write("CREATE TABLE note(id INTEGER PRIMARY KEY, v); INSERT INTO note VALUES(1, 'hq')")
	n.everywhere("note", "1 hq; 2 shop")
	n.equal(hq.lost(), "held from shop: id = 1, v = 'shop'")
}

func TestFailedStatementsChangeNothing(t *testing.T) {
	n := newNet(t)
	hq, _, _ := regions(n)
	before, err := hq.Dump()
	n.must(err)
	_, err = hq.Exec(t.Context(), "REVOKE REMOTE FROM north; CREATE PUBLICATION p (TABLE line WHERE invoice IN (SELECT id FROM invoice))")
	n.refused(err, "line 1")
	after, err := hq.Dump()
	n.must(err)
	n.equal(after, before)
}

func TestRowOnWhichAFilterFailsIsReportedAndHoldsUpNothing(t *testing.T) {
	for _, filter := range []string{"WHERE v ->> 'to' = 'shop'", "SUBSCRIBE BY v ->> 'to'"} {
		t.Run(filter, func(t *testing.T) {
			n := newNet(t)
			value := map[byte]string{'S': "('shop')"}[filter[0]]
			hq, shop := n.pair(plain, "CREATE PUBLICATION p (TABLE t "+filter+"); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p "+value+" FOR shop")
			hq.write(`INSERT INTO t VALUES(1, '{"to": '), (2, '{"to": "shop"}')`)
			n.settle()
			shop.has("(SELECT id FROM t)", "2")
			if !strings.Contains(hq.log.String(), "fails on the row [1] of t (malformed JSON)") {
				t.Errorf("the head office said %q", hq.log.String())
			}
			held := hq.exceptions()
			if len(held) != 1 || held[0].Kind != "held" || held[0].Row.String() != "id = 1" {
				t.Fatalf("the exceptions are %v", held)
			}
			n.must(hq.Discard(t.Context(), held[0].ID))
			hq.write(`UPDATE t SET v = v || '"shop"}' WHERE id = 1`)
			n.everywhere("(SELECT id FROM t)", "1; 2")
			n.noExceptions()
		})
	}
}

func TestAFilterThatFailsIsHeldOnlyForRowsThatAreStored(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(`CREATE TABLE t(id INTEGER PRIMARY KEY, v); INSERT INTO t VALUES(1, '{"to": ')`,
		"CREATE PUBLICATION p (TABLE t WHERE v ->> 'to' = 'shop'); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	held := hq.exceptions()
	if len(held) != 1 || held[0].Row.String() != "id = 1" {
		t.Fatalf("after the extraction, the exceptions are %v", held)
	}
	n.must(hq.Discard(t.Context(), held[0].ID))
	shop.write("INSERT INTO t VALUES(7, 'no JSON')")
	n.settle()
	if held = hq.exceptions(); len(held) != 1 || held[0].Site != "shop" {
		t.Errorf("after the shop's insert, the exceptions are %v", held)
	}
}

func TestMendingAFollowerOnWhichAFilterFailedHoldsNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE a(id INTEGER PRIMARY KEY); CREATE TABLE t(id INTEGER PRIMARY KEY, a REFERENCES a, v)",
		"CREATE PUBLICATION p (TABLE a, TABLE t WHERE v ->> 'to' = 'shop' FOLLOWS a); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	hq.write(`INSERT INTO a VALUES(1); INSERT INTO t VALUES(1, 1, '{"to": ')`)
	n.settle()
	n.must(hq.Discard(t.Context(), hq.exceptions()[0].ID))
	hq.write(`UPDATE t SET v = v || '"shop"}'`)
	n.settle()
	shop.has("(SELECT id FROM t)", "1")
	n.noExceptions()
}

func TestFollowersWhoseKeyHoldsTheReferenceAreNotMovedTwice(t *testing.T) {
	for name, key := range map[string]string{"composite key": ", PRIMARY KEY(invoice, n)", "no key": ""} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(`CREATE TABLE invoice(id INTEGER PRIMARY KEY); CREATE TABLE line(invoice INT REFERENCES invoice, n INT`+key+`);
				INSERT INTO invoice VALUES(1); INSERT INTO line VALUES(1, 1), (1, 2)`, "ALTER PUBLICATION everything ALTER TABLE line FOLLOWS invoice")
			shop.write("UPDATE invoice SET id = 7; DELETE FROM line WHERE n = 2; UPDATE line SET invoice = 7")
			n.everywhere("line", "7 1")
			n.equal(hq.lost(), "")
		})
	}
}

func TestRowsWithANullKeyThatLookAlikeStayInTheirShares(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(k TEXT PRIMARY KEY, v, shared); INSERT INTO t VALUES(NULL, 1, 0), (NULL, 1, 1), (NULL, 1, 1)",
		"ALTER PUBLICATION everything ALTER TABLE t (k, v) WHERE shared")
	hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR shop")
	shop.write("DELETE FROM t WHERE rowid = (SELECT min(rowid) FROM t)")
	n.settle()
	shop.has("t", "NULL 1")
	hq.has("(SELECT shared FROM t)", "0; 1")
}

func TestInsertOnItsWayGetsTheDefaultOfAColumnThatJoinsTheShare(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, v, w DEFAULT (6 * 7))", "ALTER PUBLICATION everything ALTER TABLE t (id, v)")
	shop.write("INSERT INTO t VALUES(1, 'a')")
	hq.admin("ALTER PUBLICATION everything ALTER TABLE t")
	n.everywhere("t", "1 a 42")
}

func TestTableThatLeavesAndReturnsSendsUnsentRowsOnce(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(a)")
	shop.write("INSERT INTO t VALUES(1)")
	hq.admin("ALTER PUBLICATION everything DROP TABLE t")
	hq.admin("ALTER PUBLICATION everything ADD TABLE t")
	n.everywhere("t", "1")
}

func TestRemoteMayDropATableThatLeftItsShare(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	shop.write("INSERT INTO t VALUES(1, 'unsent')")
	hq.admin("ALTER PUBLICATION everything DROP TABLE t")
	hq.send()
	shop.run()
	shop.write("DROP TABLE t")
	n.settle()
	n.equal(hq.lost(), "held from shop: id = 1, v = 'unsent'")
}

func TestMiddleSitesOwnTableIsTakenOver(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	shop.write("CREATE TABLE note(id INTEGER PRIMARY KEY); INSERT INTO note VALUES(1)")
	kiosk := shop.extract("kiosk")
	kiosk.write("INSERT INTO note VALUES(2)")
	hq.write("CREATE TABLE note(id INTEGER PRIMARY KEY); INSERT INTO note VALUES(3)")
	n.everywhere("note", "1; 2; 3")
	n.equal(shop.lost(), "")
}
