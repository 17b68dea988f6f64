package sysremote_test

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

func TestPromotionKeepsWorkInEveryStage(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	north.ringUp("everywhere")
	n.settle()
	north.ringUp("confirmed")
	south.ringUp("confirmed too")
	hq.ringUp("only at the shops")
	hq.write("UPDATE sale SET region = 'south' WHERE region = 'hq'")
	depot.ringUp("at the standby")
	for _, s := range []*site{north, south, hq, north, south} {
		s.run()
	}
	south.ringUp("on the link")
	south.run()
	north.ringUp("not sent")
	n.lose(hq)
	before := depot.file()
	notes, err := depot.Promote(n.Context(), sysremote.PromoteOptions{DryRun: true})
	n.must(err)
	n.equal(bytes.Equal(before, depot.file()), true)
	n.equal(depot.promote(), strings.Join(notes, " "))
	south.ringUp("afterwards")
	n.sold(depot, "everywhere", "confirmed", "confirmed too", "only at the shops", "at the standby", "on the link", "not sent", "afterwards")
	n.equal(north.saleNotes(), "confirmed; everywhere; not sent")
	n.equal(north.consolidated(), "depot")
	n.equal(depot.lost(), "")
}

func TestPromotionKeepsConfirmedWorkThatHasLeftTheShare(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	north.ringUp("moved away")
	north.run()
	hq.receive()
	hq.write("UPDATE sale SET region = 'archive'")
	hq.run()
	north.run()
	n.equal(north.saleNotes(), "")
	n.lose(hq)
	depot.promote()
	n.sold(depot, "moved away")
}

func TestPromotedStandbyHasLaterStatementsAndRemotes(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	hq.admin(`CREATE CHANNEL bulk (TABLE sale); CREATE CHANNEL idle (); CREATE MCG g (CHANNEL main, CHANNEL bulk, CHANNEL idle) SYNCHMODE ATOMIC;
		GRANT REMOTE TO east ADDRESS 'far east' KEY BLOCKS 2; GRANT REMOTE TO west, never; GRANT REMOTE TO sign ONE WAY KEEP 9 DAYS;
		CREATE SUBSCRIPTION TO p ('east') FOR east; CREATE SUBSCRIPTION TO p ('west') FOR west; CREATE SUBSCRIPTION TO p ('east') FOR sign;
		CREATE SUBSCRIPTION TO p ('never') FOR never; GRANT REMOTE TO books; CREATE SUBSCRIPTION TO p ('north') FOR books;
		CREATE TARGET FOR books TABLE sale NAME sold`)
	east, west, sign, books, van := hq.extract("east"), hq.invited("west"), hq.extract("sign"), hq.extract("books"), north.extract("van")
	never := hq.invited("never")
	n.lose(never)
	n.settle()
	want, err := hq.Dump()
	n.must(err)
	n.lose(hq)
	n.contains(depot.promote(), "never had not finished joining")
	got, err := depot.Dump()
	n.must(err)
	n.equal(got, strings.NewReplacer("GRANT REMOTE TO depot;\n", "", "GRANT STANDBY TO depot;\n\n", "").Replace(want))

	van.write("INSERT INTO sale(region, note) VALUES('north', 'van'); UPDATE product SET stock = stock - 1")
	for _, s := range []*site{east, west, north, depot} {
		s.ringUp(s.name)
	}
	n.sold(depot, "depot", "east", "north", "van", "west")
	n.equal(sign.saleNotes(), "east")
	n.equal(van.saleNotes(), "north; van")
	n.equal(books.query("SELECT note FROM sold ORDER BY 1"), "north; van")
	for _, s := range []*site{east, west, north, van, depot} {
		s.ringUp("again")
	}
	n.settle()
	n.equal(depot.query("SELECT count(*) FROM sale WHERE note = 'again' AND region <> 'van'"), 4)
	n.equal(strings.Count(depot.lost(), "conflict"), 0)
}

func TestPromotedStandbyKeepsItsOwnTablesAndRemotesApart(t *testing.T) {
	n := newNet(t)
	hq := n.top(plainTable, sysremote.Setup{})
	hq.admin("GRANT REMOTE TO depot; GRANT STANDBY TO depot")
	depot, shop := hq.extract("depot"), hq.extract("shop")
	depot.write("CREATE TABLE mine(id INTEGER PRIMARY KEY, v); INSERT INTO mine VALUES(1, 'depot'); ALTER TABLE t ADD COLUMN secret")
	shop.write("CREATE TABLE private(id INTEGER PRIMARY KEY, v); INSERT INTO private VALUES(1, 'shop')")
	van := depot.extract("van")
	n.settle()
	n.lose(hq)
	van.write("INSERT INTO mine VALUES(2, 'van'); INSERT INTO t VALUES(1, 'van', 'hidden')")
	van.run()
	depot.promote()
	n.settle()
	depot.has("mine", "1 depot; 2 van")
	depot.has("t", "1 van hidden")
	shop.has("t", "1 van")
	n.equal(shop.query("SELECT count(*) FROM sqlite_master WHERE name = 'mine'"), 0)

	depot.admin("ALTER PUBLICATION everything ADD TABLE mine")
	n.everywhere("mine", "1 depot; 2 van")
	shop.has("private", "1 shop")
}

func TestRemoteTurnsWithoutHavingHeardOfTheGrant(t *testing.T) {
	n := newNet(t)
	hq, _, north, south := n.fleet("")
	hq.admin("GRANT STANDBY TO south")
	for _, s := range []*site{hq, south} {
		s.run()
	}
	n.lose(hq)
	north.ringUp("far away")
	south.promote()
	n.sold(south, "far away")
}

func TestSecondStandbyServesThePromotedOne(t *testing.T) {
	for _, northTurnsFirst := range []bool{true, false} {
		t.Run(fmt.Sprint(northTurnsFirst), func(t *testing.T) {
			n := newNet(t)
			hq, depot, north, south := n.fleet("GRANT STANDBY TO south")
			north.ringUp("at one standby")
			for _, s := range []*site{north, hq, south} {
				s.run()
			}
			n.lose(hq)
			depot.promote()
			if north.ringUp("meanwhile"); !northTurnsFirst {
				n.lose(north)
			}
			for range 6 {
				for _, s := range n.sites {
					s.run()
				}
			}
			n.lose(north)
			n.lose(depot)
			n.sites = append(n.sites, north)
			north.ringUp("last")
			if south.promote(); !northTurnsFirst {
				n.settleRefusing()
				n.equal(south.held(), "product ; sale ") // The first recovery was cut short.
				_, err := south.DiscardMatching(n.Context(), sysremote.ExceptionFilter{})
				n.must(err)
			}
			n.sold(south, "at one standby", "meanwhile", "last")
		})
	}
}

func TestOfTwoPromotedStandbysTheLaterWins(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("GRANT STANDBY TO south")
	n.lose(hq)
	depot.promote()
	south.promote()
	north.ringUp("once")
	for _, s := range []*site{depot, north, south, depot} {
		s.runRefusing()
	}
	n.refused(depot.stopped(), "south")
	n.must(south.stopped())
	n.sites = []*site{south, north}
	for range 6 {
		south.runRefusing()
		north.runRefusing()
	}
	n.equal(north.consolidated(), "south")
	n.equal(south.saleNotes(), "once")
	south.has("product", "1 -1")
}

func TestRemoteRestoredToBeforeThePromotionTurnsAgain(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	backup := north.file()
	n.lose(hq)
	depot.promote()
	north.ringUp("forgotten")
	n.settle()
	north.restore(backup)
	south.ringUp("news")
	n.settle()
	n.equal(north.consolidated(), "depot")
	north.recover("depot")
	n.sold(depot, "forgotten", "news")
}

func TestPromotedStandbyKnowsWhenValuesWereWritten(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("RESOLVE UPDATE ON sale BY LATEST")
	north.ringUp("first")
	n.settle()
	north.write("UPDATE sale SET note = 'earlier'")
	time.Sleep(20 * time.Millisecond) // Capture goes by the database's clock.
	hq.write("UPDATE sale SET note = 'later'")
	hq.run()
	depot.run()
	n.lose(hq)
	depot.promote()
	n.settle()
	n.equal(north.saleNotes()+" "+depot.saleNotes(), "later later")
}

func TestPromotedStandbyServesEveryFormOfShare(t *testing.T) {
	n := newNet(t)
	hq := n.top(`CREATE TABLE customer(id INTEGER PRIMARY KEY, name); CREATE TABLE policy(customer, rep);
		CREATE TABLE invoice(id INTEGER PRIMARY KEY, customer REFERENCES customer); CREATE TABLE reading(id INTEGER PRIMARY KEY, v);
		CREATE VIRTUAL TABLE search USING fts5(name, content=customer, content_rowid=id);
		CREATE TRIGGER indexed AFTER INSERT ON customer BEGIN INSERT INTO search(rowid, name) VALUES(new.id, new.name); END;
		INSERT INTO customer VALUES(1, 'ann'), (2, 'bob'); INSERT INTO policy VALUES(1, 'shop'); INSERT INTO invoice VALUES(1, 1), (2, 2)`,
		sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION book (TABLE customer SUBSCRIBE BY (SELECT rep FROM policy WHERE policy.customer = customer.id),
		TABLE invoice FOLLOWS customer, TABLE reading UPLOAD ONLY);
		GRANT REMOTE TO shop, depot; GRANT STANDBY TO depot; CREATE SUBSCRIPTION TO book ('shop') FOR shop`)
	depot, shop := hq.extract("depot"), hq.extract("shop")
	shop.write("INSERT INTO reading VALUES(1, 'freed'), (2, 'kept'); DELETE FROM reading WHERE id = 1")
	n.settle()
	shop.write("INSERT INTO reading VALUES(3, 'confirmed and freed'); DELETE FROM reading WHERE id = 3")
	for _, s := range []*site{shop, hq, shop} {
		s.run()
	}
	const objects = "SELECT name FROM sqlite_master WHERE name NOT LIKE 'sysremote%' ORDER BY 1"
	before := shop.query(objects)
	n.lose(hq)
	depot.promote()
	depot.write("UPDATE policy SET customer = 2")
	shop.write("UPDATE reading SET v = 'corrected'")
	n.settle()
	shop.has("invoice", "2 2")
	depot.has("reading", "1 freed; 2 corrected; 3 confirmed and freed")
	n.equal(shop.query(objects), before)
	n.equal(depot.problems()+shop.problems(), "[][]")
}

func TestPromotedStandbyIsGivenTheSchemaChangeThatItMissed(t *testing.T) {
	n := newNet(t)
	hq := n.top(plainTable, sysremote.Setup{})
	hq.admin("GRANT REMOTE TO depot; GRANT STANDBY TO depot")
	depot, shop := hq.extract("depot"), hq.extract("shop")
	n.settle()
	const migration = "ALTER TABLE t ADD COLUMN w; CREATE TABLE later(id INTEGER PRIMARY KEY)"
	hq.write(migration + "; INSERT INTO t VALUES(1, 'v', 'w'); INSERT INTO later VALUES(1)")
	hq.run()
	shop.run()
	shop.write("INSERT INTO later VALUES(2)")
	n.lose(hq)
	depot.promote()
	n.settle()
	n.refused(depot.stopped(), "the column w of t, the table later")
	depot.write(migration)
	n.everywhere("t", "1 v w")
	n.everywhere("later", "1; 2")
	n.must(depot.stopped())
}

func TestRemoteRestoredToBeforeThePromotionCountsItsLoggedWorkOnce(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	north.ringUp("unconfirmed in the backup")
	north.run()
	backup := north.file()
	n.settle()
	n.Sleep(time.Hour)
	n.lose(hq)
	depot.promote()
	n.settle()
	n.Sleep(time.Hour)
	north.restore(backup)
	north.ringUp("since")
	south.ringUp("news")
	n.settle()
	north.recover("depot")
	n.sold(depot, "unconfirmed in the backup", "since", "news")
}
