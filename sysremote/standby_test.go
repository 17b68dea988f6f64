package sysremote_test

import (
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
