package sysremote_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const (
	salesSchema = `CREATE TABLE product(id INTEGER PRIMARY KEY, stock INTEGER); INSERT INTO product VALUES(1, 0);
		CREATE TABLE sale(id INTEGER PRIMARY KEY, region TEXT, note TEXT); CREATE TABLE payroll(id INTEGER PRIMARY KEY);`
	salesStatements = `CREATE PUBLICATION p (TABLE product, TABLE sale SUBSCRIBE BY region); RESOLVE UPDATE OF stock ON product BY SUM;
		GRANT REMOTE TO north, south, depot; GRANT STANDBY TO depot;
		CREATE SUBSCRIPTION TO p ('north') FOR north; CREATE SUBSCRIPTION TO p ('south') FOR south;`
)

// fleet returns a head office with a standby and two shops, which have nothing more to say.
func (n *net) fleet(statements string) (hq, depot, north, south *site) {
	n.Helper()
	hq = n.top(salesSchema, sysremote.Setup{Empty: true})
	hq.admin(salesStatements + statements)
	depot, north, south = hq.extract("depot"), hq.extract("north"), hq.extract("south")
	n.settle()
	return hq, depot, north, south
}

func (s *site) ringUp(note string) {
	s.net.Helper()
	s.write(fmt.Sprintf("BEGIN; INSERT INTO sale(region, note) VALUES('%s', '%s'); UPDATE product SET stock = stock - 1; COMMIT", s.name, note))
}

// lose takes a site away, with all that is on the link.
func (n *net) lose(s *site) {
	n.sites = slices.DeleteFunc(n.sites, func(other *site) bool { return other == s })
	clear(n.inboxes)
}

func (s *site) promote() string {
	s.net.Helper()
	s.net.Sleep(time.Minute)
	notes, err := s.Promote(s.net.Context(), sysremote.PromoteOptions{})
	s.net.must(err)
	s.net.Sleep(time.Minute)
	return strings.Join(notes, " ")
}

func (s *site) tryPromote() error {
	_, err := s.Promote(s.net.Context(), sysremote.PromoteOptions{})
	return err
}

// runRefusing is a run that may set messages aside. It returns why it did.
func (s *site) runRefusing() string {
	s.net.Helper()
	verdicts, err := s.Receive(s.net.Context(), dataOf(s.take()))
	s.net.must(err)
	s.run()
	return fmt.Sprint(slices.DeleteFunc(verdicts, func(verdict error) bool { return verdict == nil }))
}

// settleRefusing is settle while messages for a former top, or from one, are on the link.
func (n *net) settleRefusing() {
	n.Helper()
	for range 4 {
		for _, s := range n.sites {
			s.runRefusing()
		}
	}
	n.settle()
}

func (s *site) consolidated() string {
	topology, err := s.Topology()
	s.net.must(err)
	for _, p := range topology.Peers {
		if p.Consolidated {
			return p.Name
		}
	}
	return s.name
}

func (s *site) problems() string {
	status, err := s.Status()
	s.net.must(err)
	return fmt.Sprint(status.Problems)
}

func (s *site) saleNotes() string { return s.query("SELECT note FROM sale ORDER BY 1") }

// sold settles, and requires that each of the sales has counted once, and that nothing needs a person.
func (n *net) sold(top *site, notes ...string) {
	n.Helper()
	n.everywhere("product", fmt.Sprint("1 ", -len(notes)))
	n.equal(top.saleNotes(), strings.Join(slices.Sorted(slices.Values(notes)), "; "))
	for _, s := range n.sites {
		n.equal(s.problems(), "[]")
	}
}

func (n *net) contains(text, part string) {
	n.Helper()
	if !strings.Contains(text, part) {
		n.Fatalf("got %q, want it to have %q", text, part)
	}
}

func TestStandbyGetsEveryPublishedTableWhole(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("ALTER PUBLICATION p ALTER TABLE sale (id, region) SUBSCRIBE BY region")
	hq.write("INSERT INTO sale VALUES(1, 'nowhere', 'in no share')")
	n.settle()
	depot.has("sale", "1 nowhere in no share")
	n.equal(depot.query("SELECT count(*) FROM sqlite_master WHERE name = 'payroll'"), 0)

	hq.write("INSERT INTO payroll VALUES(7)")
	hq.admin("CREATE PUBLICATION unsubscribed (TABLE payroll WHERE id < 0); GRANT STANDBY TO north")
	n.settle()
	depot.has("payroll", "7")
	north.has("sale", "1 nowhere in no share")

	hq.admin("REVOKE STANDBY FROM north")
	n.settle()
	north.has("sale", "")
	north.has("payroll", "")
	n.refused(north.tryPromote(), "no standby")
}

func TestStandbyStatementsRefuseWhatCouldNotTakeOver(t *testing.T) {
	n := newNet(t)
	hq, _, north, _ := n.fleet("")
	for statements, why := range map[string]string{
		"GRANT STANDBY TO nobody":                                              "there is no remote",
		"REVOKE STANDBY FROM north":                                            "north is no standby",
		"ALTER REMOTE depot ONE WAY KEEP 3 DAYS":                               "both a standby and ONE WAY",
		"CREATE TARGET FOR north TABLE sale NAME sold; GRANT STANDBY TO north": "a standby and have a target",
	} {
		_, err := hq.Exec(n.Context(), statements)
		n.refused(err, why)
	}
	_, err := north.Exec(n.Context(), "GRANT REMOTE TO van; GRANT STANDBY TO van")
	n.refused(err, "only the top")
	dump, err := hq.Dump()
	n.must(err)
	n.contains(dump, "GRANT STANDBY TO depot;")
	n.refused(hq.tryPromote(), "at the top already")
	n.refused(north.tryPromote(), "GRANT STANDBY TO north")
}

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

func TestRemoteKeepsItsChangesForALaggingStandby(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	north.ringUp("first")
	for _, s := range []*site{north, hq, north} {
		s.run()
	}
	status, err := north.Status()
	n.must(err)
	n.equal(status.Log.KeptFor, "depot")
	n.equal(status.Peers[0].Backlog(), 0)
	n.contains(status.Peers[0].Advice, "the standby depot does not have yet")
	n.contains(hq.status("depot").Advice, "This standby lags")

	// The message that lets it go is lost.
	depot.run()
	hq.run()
	north.take()
	n.equal(north.run(), 0)
	n.Sleep(25 * time.Hour)
	n.settle()
	n.equal(north.query("SELECT count(*) FROM sysremotelog"), 0)

	north.ringUp("second")
	for _, s := range []*site{north, hq, north} {
		s.run()
	}
	hq.admin("REVOKE REMOTE FROM depot")
	hq.run()
	north.run()
	n.equal(north.status("hq").Advice, "")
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

func TestRevokedStandbyIsFollowedByNobody(t *testing.T) {
	for name, withdraw := range map[string]func(hq *site){
		"standby": func(hq *site) { hq.admin("REVOKE STANDBY FROM depot") },
		"remote":  func(hq *site) { hq.admin("REVOKE REMOTE FROM depot") },
		"replaced": func(hq *site) {
			_, err := hq.Extract(hq.net.Context(), "depot", hq.net.dir+"/new.db", sysremote.Extraction{Replace: true})
			hq.net.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, depot, north, south := n.fleet("")
			withdraw(hq)
			hq.run()
			north.run()
			depot.take()
			depot.promote()
			depot.run()
			// One has heard of it, and the other finds both messages in its inbox.
			n.contains(north.runRefusing(), "depot is not a peer")
			south.runRefusing()
			n.equal(north.consolidated()+" "+south.consolidated(), "hq hq")
			n.contains(hq.runRefusing(), "depot")
			n.must(hq.stopped())
		})
	}
}

func TestFormerTopIsToldAndObeyedByNobody(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	n.lose(hq)
	depot.promote()
	depot.run()
	north.run()
	hq.take() // The first notice is lost.
	hq.write("UPDATE product SET stock = 999")
	hq.run()
	n.contains(north.runRefusing(), "hq has been replaced")
	south.runRefusing() // It finds both in its inbox.
	n.contains(depot.runRefusing(), "hq has been replaced")
	hq.run()
	n.refused(hq.stopped(), "dbremote extract hq hq.db --replace --existing keep")
	n.contains(hq.problems(), "depot")
	hq.ringUp("after it was told")
	n.equal(hq.run(), 0)
	_, err := hq.Exec(n.Context(), "GRANT REMOTE TO late")
	n.refused(err, "has taken the place of hq")
	n.sold(depot)
}

func TestFormerTopRejoinsWithItsUnsentWork(t *testing.T) {
	n := newNet(t)
	hq, depot, north, south := n.fleet("")
	hq.write("INSERT INTO sale VALUES(1, 'north', 'deleted later'), (2, 'north', 'to delete'); INSERT INTO payroll VALUES(5)")
	n.settle()
	north.ringUp("passed on to the shops")
	hq.ringUp("sent to the shops")
	for _, s := range []*site{north, hq, north, south} {
		s.run()
	}
	south.ringUp("applied only")
	hq.ringUp("logged")
	south.run()
	hq.run()
	hq.ringUp("captured")
	hq.write("DELETE FROM sale WHERE id = 2")
	n.lose(hq)
	depot.promote()
	depot.write("DELETE FROM sale WHERE id = 1")
	north.ringUp("afterwards")
	n.settle()
	hq.run()
	n.must(hq.Close())
	depot.extractInto(hq, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	all := []string{"passed on to the shops", "sent to the shops", "applied only", "logged", "captured", "afterwards"}
	n.settleRefusing()
	n.sold(depot, all...)
	n.equal(hq.saleNotes(), depot.saleNotes())
	hq.has("payroll", "5")

	// It is a standby now, and can take its place back.
	south.ringUp("last")
	n.lose(depot)
	hq.promote()
	n.sold(hq, append(all, "last")...)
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
			south.promote()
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

func TestFormerTopWaitsForARemoteThatMayHaveItsWork(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	hq.ringUp("at north too")
	hq.write("INSERT INTO sale VALUES(2, 'south', 'old')")
	hq.run()
	north.run()
	n.lose(hq)
	depot.promote()
	how := sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting}
	_, err := depot.Extract(n.Context(), "hq", hq.path, how)
	n.refused(err, "until north has turned")
	n.settle()
	depot.write("INSERT INTO sale VALUES(3, 'south', 'new')")
	n.must(hq.Close())
	depot.extractInto(hq, how)
	n.settleRefusing()
	n.everywhere("product", "1 -1")
	n.equal(hq.saleNotes(), "at north too; new; old")
	n.equal(depot.lost()+hq.lost(), "")
}

func TestFormerTopsWorkIsJudgedByTheRules(t *testing.T) {
	n := newNet(t)
	hq, depot, _, _ := n.fleet("")
	hq.write("INSERT INTO sale VALUES(1, 'north', 'a'), (2, 'north', 'a')")
	n.settle()
	hq.write("UPDATE sale SET note = 'hq'")
	n.lose(hq)
	depot.promote()
	depot.write("UPDATE sale SET note = 'depot' WHERE id = 1")
	n.settle()
	n.must(hq.Close())
	depot.extractInto(hq, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	n.settleRefusing()
	depot.has("sale", "1 north hq; 2 north hq")
	n.equal(len(depot.exceptions()), 1)
	n.contains(depot.lost(), "depot'")
}

func TestFormerTopFromABackupLosesNoRow(t *testing.T) {
	n := newNet(t)
	hq, depot, north, _ := n.fleet("")
	backup := hq.file()
	north.ringUp("after the backup")
	n.settle()
	n.lose(hq)
	depot.promote()
	n.settle()
	hq.restore(backup)
	n.lose(hq)
	hq.write("INSERT INTO sale VALUES(7, 'north', 'after the restore')")
	n.must(hq.Close())
	report, err := depot.Extract(n.Context(), "hq", hq.path, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	n.must(err)
	n.contains(fmt.Sprint(report.Caveats), "does not explain all its rows")
	hq.open()
	n.everywhere("product", "1 -1")
	n.equal(north.saleNotes(), "after the backup; after the restore")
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
