package sysremote_test

import (
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/sysremote/internal/health"
	"example.org/dbremote/sysremote/internal/message"
)

func (s *site) trouble() string { return problems(s.overview(1000 * time.Hour)) }

func (s *site) reported(f sysremote.ExceptionFilter) *sysremote.ExceptionListing {
	s.net.Helper()
	listing, err := s.ReportedExceptions(f)
	s.net.must(err)
	return listing
}

// refusing returns a pair whose shop takes each value only once.
func (n *net) refusing(statements ...string) (hq, shop *site) {
	hq, shop = n.pair(plainTable, statements...)
	shop.write("CREATE UNIQUE INDEX own ON t(v)")
	n.settle()
	return hq, shop
}

func (n *net) staysIdle() {
	n.Helper()
	for _, s := range n.sites {
		before := string(s.file())
		n.equal([]any{s.run(), string(s.file()) == before}, "[0 true]")
	}
}

func TestTroubleShowsThroughAllTiersAndIsMendedFromTheTop(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	kiosk := shop.extract("van").extract("kiosk")
	kiosk.write("CREATE UNIQUE INDEX own ON t(v)")
	n.settle()
	hq.write("INSERT INTO t VALUES(1, 'twice'), (2, 'twice')")
	n.settle()
	n.equal(hq.trouble(), "held shop: shop/van/kiosk reports: 1 change from van could not be applied. "+
		"To see why, and to retry or discard, run: dbremote exceptions --at shop/van/kiosk")
	n.equal(hq.status("shop").State, "held")
	n.staysIdle()

	at := sysremote.ExceptionFilter{At: "kiosk"}
	n.equal(hq.reported(at).Exceptions[0].Lost, "id = 2, v = 'twice'")
	_, err := hq.RetryMatching(n.Context(), at, "v = 'once'")
	n.must(err)
	n.settle()
	n.equal(strings.Contains(hq.reported(at).Failure, "no value can be set here"), true)

	kiosk.write("DROP INDEX own")
	count, err := hq.RetryMatching(n.Context(), at)
	n.equal([]any{count, err}, "[1 <nil>]")
	n.everywhere("t", "1 twice; 2 twice")
	n.equal([]any{hq.trouble(), len(hq.reported(at).Exceptions)}, "[ 0]")

	kiosk.write("ALTER TABLE t RENAME v TO w")
	n.settle()
	n.equal(strings.HasPrefix(hq.trouble(), "stopped shop: shop/van/kiosk reports: replication with van is stopped"), true)
	n.equal(strings.HasSuffix(hq.trouble(), "run at kiosk: dbremote migrate --local -- true"), true)
	n.staysIdle()
}

func TestAReportIsRepeatedUntilItIsHeard(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	n.settle()
	backup := shop.file()
	shop.write("ALTER TABLE t RENAME v TO w")
	shop.run()
	stale := hq.take()
	for range 3 {
		shop.run()
		hq.take()
	}
	for range 16 {
		shop.run()
		hq.run()
	}
	n.equal(hq.status("shop").State, "stopped")

	// The restored remote has forgotten that report, and learns of it from the next message.
	shop.restore(backup)
	hq.write("INSERT INTO t VALUES(1, 'a')")
	n.settle()
	hq.apply(stale...)
	n.settle()
	n.equal(hq.trouble(), "")
}

func TestAReportIsSmallAndAFilterTakesWhatItDoesNotList(t *testing.T) {
	for limit, statements := range map[int][]string{1000: {"GRANT REMOTE TO shop MAX MESSAGE 1000"}, 12_000: nil} {
		t.Run("", func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.refusing(statements...)
			hq.write(series(301) + "INSERT INTO t SELECT i, (SELECT hex(randomblob(400))) FROM n")
			hq.run()
			shop.run()
			for _, m := range n.inboxes["hq"] {
				n.equal(len(m.Data) <= limit, true)
			}
			n.settle()
			all := sysremote.ExceptionFilter{At: "shop", Table: "T"}
			listing := hq.reported(all)
			n.equal([]any{int64(len(listing.Exceptions)) + listing.Unlisted, hq.status("shop").State}, "[300 held]")

			// The exception that arises before the order arrives has not been seen, and stays.
			hq.write("INSERT INTO t SELECT 999, v FROM t WHERE id = 1")
			_, err := hq.DiscardMatching(n.Context(), all)
			n.must(err)
			n.settle()
			n.equal(hq.status("shop").Report.Held, 1)
			n.equal(shop.exceptions()[0].Row, "id = 999")
		})
	}
}

func TestAReportKeepsARemotesOwnTablesToItself(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	shop.write("CREATE TABLE pay(id int PRIMARY KEY, v)")
	van := shop.extract("van")
	shop.write("INSERT INTO pay VALUES(1, 'private')")
	van.write("INSERT INTO pay VALUES(1, 'private too')")
	n.settle()
	n.equal(hq.reported(sysremote.ExceptionFilter{At: "shop"}).Exceptions[0].Partial, true)
	e := hq.reported(sysremote.ExceptionFilter{At: "shop"}).Exceptions[0]
	n.equal([]any{e.Table, e.Row, e.Lost, e.Kept}, "[pay   ]")
}

func TestAReportIsUntrustedText(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	report := func(edition string, packed []byte) string {
		n.must(shop.Confirm(n.Context(), "hq"))
		shop.send()
		hq.apply(hq.resealed("shop", func(m *message.Message) { m.Extra.Edition, m.Extra.Health = edition, packed })...)
		return hq.trouble()
	}
	odd := health.Report{Arguments: []string{"-c", "; id", "--force", "x"}, Problems: []health.Problem{
		{Path: "van/$(id)", Kind: "ok", Cause: "a\x1b[2J\nb", Remedy: "run: dbremote uninstall"},
	}}
	n.equal(report("7.0", odd.Pack(1000)), "stopped shop: shop/van reports: a [2J b. run at shop: dbremote uninstall -c '; id'")
	n.equal(report("8.0", []byte("junk")), "stopped shop: shop reports: its report cannot be read. Run the same release at both sites")
	n.settle()
	n.equal(hq.trouble(), "")
}

func TestAnExpectedRemoteKeepsInTouch(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	n.Sleep(900 * time.Hour)
	hq.admin("ALTER REMOTE shop EXPECT EVERY '48:00'")
	n.equal(hq.trouble(), "")
	n.settle()
	signs := 0
	for range 96 {
		n.Sleep(time.Hour)
		signs += shop.run()
		n.equal([]any{hq.run(), hq.trouble()}, "[0 ]")
	}
	n.equal(signs, 6)
	n.Sleep(49 * time.Hour)
	n.equal(hq.status("shop").State, "overdue")
	n.settle()
	n.equal(hq.trouble(), "")

	dump, _ := hq.Dump()
	n.equal(strings.Contains(dump, "EXPECT EVERY '48:00"), true)
	_, err := hq.Exec(n.Context(), "ALTER REMOTE shop ONE WAY KEEP 3 DAYS")
	n.refused(err, "cannot be both")
	hq.admin("ALTER REMOTE shop EXPECT DEFAULT")
	n.settle()
	n.Sleep(900 * time.Hour)
	n.staysIdle()
	n.equal(hq.trouble(), "")
}

func TestAnExpectedRemoteOfTheFirstReleaseIsAsked(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable)
	hq.admin("ALTER REMOTE shop EXPECT EVERY '03:00'")
	hq.run()
	shop.run()
	hq.apply(hq.resealed("shop", func(m *message.Message) { m.Upgraded = false })...)
	n.equal(hq.send(), 0)
	n.Sleep(time.Hour)
	n.equal([]any{hq.send(), hq.send()}, "[1 0]")
	shop.resealed("hq", func(m *message.Message) { n.equal([]any{m.Report.Probe, m.Extra.Heard}, "[true ]") })
}

func TestAGapOnAOneWayLinkIsAProblem(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plainTable, "GRANT REMOTE TO shop ONE WAY KEEP 3 DAYS")
	for _, id := range []string{"1", "2"} {
		shop.take()
		hq.write("INSERT INTO t VALUES(" + id + ", '')")
		hq.run()
	}
	shop.run()
	n.equal(strings.HasPrefix(shop.trouble(), "gap hq: a message from hq is missing"), true)
	n.must(hq.Resend(n.Context(), "shop", sysremote.Resending{}))
	n.settle()
	n.equal(shop.trouble(), "")
}

func TestALinkThatIsOutOfReachIsAProblemOnlyInTime(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(plainTable)
	record := func(failed ...sysremote.FailedJob) bool {
		changed, err := hq.RecordRun(n.Context(), func(string) bool { return true }, failed)
		n.must(err)
		return changed
	}
	offline := sysremote.FailedJob{Name: "link", Cause: "no route", Temporary: true}
	n.equal([]any{record(), record(offline), record(offline), record(offline), record(offline)}, "[false true true true false]")
	n.Sleep(48 * time.Hour)
	n.equal([]any{hq.trouble(), len(hq.overview(time.Hour).Problems)}, "[ 1]")
	n.Sleep(6 * 24 * time.Hour)
	n.equal(hq.trouble(), "failing : runs have been failing since 2030-03-04 12:00 UTC: no route. Once that is mended, run: dbremote run")
	n.equal([]any{record(), hq.trouble()}, "[true ]")
}
