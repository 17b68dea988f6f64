package promises

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

// The samples of version2 have control tables of format 2, and messages with what only an upgraded peer is sent.
// Each test first applies the recorded messages alone, so that no resend can make up for one that is misread.

// largeText is long enough to travel as an edit, and for capture to leave it out of an update.
var largeText = strings.Repeat("Steep for three minutes. ", 800)

const stock = "SELECT group_concat(id || ' ' || name || ' ' || sold, '; ') FROM item"

// newTop returns a small site with two items, on which the statements have been run.
func newTop(n *rig.Net, schema, statements string) *rig.Site {
	hq := n.SQLite("hq", "PRAGMA page_size = 512", shopSchema, schema,
		"INSERT INTO item VALUES(1, 'tea', 0, '"+largeText+"'), (2, 'rice', 0, '')")
	hq.Do("init", "--name", "hq")
	hq.Do("sql", "-e", sumSales+"; "+statements)
	return hq
}

// inspectInbox returns the messages that wait for a site, as SQL.
func inspectInbox(site *rig.Site) string {
	return site.Do(append([]string{"inspect"}, site.Inbox()...)...).Stdout
}

// uses wants a site to have rows in some control tables, which shows that its sample covers them.
func uses(site *rig.Site, tables ...string) {
	for _, table := range tables {
		site.Want("SELECT count(*) > 0 FROM sysremote"+table, "1")
	}
}

func writeRows(n *rig.Net) {
	hq := newTop(n, "CREATE TABLE route(id INTEGER PRIMARY KEY, region TEXT)", `GRANT REMOTE TO shop, depot;
		CREATE PUBLICATION p (TABLE item, TABLE line, TABLE visit, TABLE route SUBSCRIBE BY region);
		CREATE SUBSCRIPTION TO p ('north') FOR shop; CREATE SUBSCRIPTION TO p ('south') FOR depot`)
	shop, depot := hq.Extract(n.SQLite("shop")), hq.Extract(n.SQLite("depot"))
	// A held change, and a value that has lost a conflict.
	hq.Write("INSERT INTO item VALUES(3, 'salt', 0, '')", "UPDATE item SET manual = 'lost' WHERE id = 2")
	shop.Write("UPDATE item SET manual = 'won' WHERE id = 2").Do("run")
	shop.Write("INSERT INTO item VALUES(4, 'salt', 0, 'held')")
	n.Settle(shop, hq, depot)
	// On the link: a remote's change under its name, an edit, a block in segments, and a new column's value.
	depot.Write("UPDATE item SET sold = sold + 1 WHERE id = 1").Do("run")
	hq.Do("run")
	const mixed = `BEGIN; INSERT INTO route(id, region) VALUES(%d, 'north'), (%[1]d + 1, 'south');
		UPDATE item SET manual = manual || '%[1]d' WHERE id = 1; COMMIT`
	hq.Write(fmt.Sprintf(mixed, 1)).Do("run")
	hq.Write("ALTER TABLE route ADD COLUMN stops INTEGER DEFAULT 7").Do("run")
	shop.Write("UPDATE item SET sold = sold + 10 WHERE id = 1").Do("run", "-s")
	// Logged, and not sent.
	hq.Write(fmt.Sprintf(mixed, 3)).Do("run", "-s", "--peer", "depot")
	// Only captured.
	hq.Write("UPDATE item SET name = 'green tea' WHERE id = 1", "INSERT INTO visit VALUES('today'), ('today')")
	shop.Write("INSERT INTO line(item) VALUES(1)", "UPDATE item SET sold = sold + 100 WHERE id = 1")
}

func TestVersion2Rows(t *testing.T) {
	n := openSample(t, "version2/rows", writeRows)
	hq, shop, depot := n.SQLite("hq"), n.SQLite("shop"), n.SQLite("depot")
	uses(hq, "capture", "digest", "segment", "value", "exception", "report")
	// Only the recorded digest can show this write.
	hq.Write("CREATE TEMP TABLE last AS SELECT max(n) AS n FROM sysremotecapture", "UPDATE item SET manual = 'unseen' WHERE id = 3",
		"DELETE FROM sysremotecapture WHERE n > (SELECT n FROM last)")

	shop.Do("run", "-r")
	shop.Want(stock, "1 tea 111; 2 rice 0; 3 salt 0")
	shop.Want("SELECT manual FROM item WHERE id = 1", largeText+"1")
	shop.Want("SELECT group_concat(id || ' ' || stops) FROM route", "1 7")
	hq.Do("run", "-r")
	hq.Want(stock, "1 green tea 11; 2 rice 0; 3 salt 0")

	mentions(t, hq.Do("exceptions", "--json").Stdout, `"lost"`, `"salt"`)
	hq.Do("exceptions", "retry", "2", "--set", "name='sea salt'")
	endsWell(n, []*rig.Site{hq, shop, depot}, "item", "line", "visit")
	hq.Want(stock, "1 green tea 111; 2 rice 0; 3 salt 0; 4 sea salt 0")
	depot.Want("SELECT group_concat(manual, ' ') FROM item", largeText+"13 won unseen held")
	depot.Want("SELECT (SELECT group_concat(id) FROM route) || ' ' || (SELECT count(*) FROM visit) || ' ' || count(*) FROM line", "2,4 2 1")
	shop.Want("SELECT group_concat(id) FROM route", "1,3")
	hq.Want("SELECT count(*) FROM sysremoteexception", "1")
}

// writeInstructions leaves steps of a new key, an order, a verification and a passthrough on their way to the shop.
func writeInstructions(n *rig.Net) {
	hq := newTop(n, "", "GRANT REMOTE TO shop")
	shop := hq.Extract(n.SQLite("shop"))
	hq.Do("sql", "-e", "PASSTHROUGH ONLY FOR shop; INSERT INTO missing VALUES(1); PASSTHROUGH STOP")
	n.Settle(hq, shop)
	hq.Do("exceptions", "discard", "--at", "shop", "1")
	hq.Do("sql", "-e", "ALTER REMOTE shop NEW KEY; PASSTHROUGH ONLY FOR shop; INSERT INTO visit VALUES('passed'); PASSTHROUGH STOP")
	hq.Do("verify", "shop")
	hq.Do("run")
}

func TestVersion2Instructions(t *testing.T) {
	n := openSample(t, "version2/instructions", writeInstructions)
	hq, shop := n.SQLite("hq"), n.SQLite("shop")
	uses(hq, "newkey", "verify")
	uses(shop, "exception")
	mentions(t, inspectInbox(shop), "new key", "an order", "verification", "PASSTHROUGH")
	const key = "SELECT hex(secret) FROM sysremotekey"
	former := hq.Value(key)

	shop.Do("run", "-r")
	shop.Want("SELECT day FROM visit", "passed")
	shop.Want("SELECT count(*) FROM sysremoteexception", "0")
	endsWell(n, []*rig.Site{hq, shop}, "item", "visit")
	if shop.Want(key, hq.Value(key)); hq.Value(key) == former {
		t.Error("the key has not changed")
	}
	hq.Want("SELECT sum(state ->> 'rows') || ' ' || count(state ->> 'finished') FROM sysremoteverify", "3 3")
}

// writeFetch has hq wait for the base of an edit, which it has replaced and lost. The shop's answer is on the link.
func writeFetch(n *rig.Net) {
	hq := newTop(n, "", "GRANT REMOTE TO shop")
	shop := hq.Extract(n.SQLite("shop"))
	hq.Write("UPDATE item SET manual = 'short' WHERE id = 1").Do("run")
	shop.Write("UPDATE item SET manual = manual || '!' WHERE id = 1").Do("run", "-s")
	hq.Write("DELETE FROM sysremotevalue").Do("run")
	shop.Do("run")
}

func TestVersion2Fetch(t *testing.T) {
	n := openSample(t, "version2/fetch", writeFetch)
	hq, shop := n.SQLite("hq"), n.SQLite("shop")
	mentions(t, inspectInbox(hq), "fetching a large value")
	hq.Do("run", "-r")
	hq.Want("SELECT manual FROM item WHERE id = 1", largeText+"!")
	endsWell(n, []*rig.Site{hq, shop}, "item")
}

// writeRequest loses the first of a transaction's parts. The shop's request, which names the others, is on the link.
func writeRequest(n *rig.Net) {
	hq := newTop(n, "", "GRANT REMOTE TO shop")
	shop := hq.Extract(n.SQLite("shop"))
	hq.Write("INSERT INTO visit VALUES(hex(randomblob(3000)))").Do("run", "-l", "1000")
	n.Must(os.Remove(shop.Inbox()[0]))
	shop.Do("run")
}

func TestVersion2Request(t *testing.T) {
	n := openSample(t, "version2/request", writeRequest)
	hq, shop := n.SQLite("hq"), n.SQLite("shop")
	uses(shop, "inbox")
	hq.Do("run", "-l", "1000")
	if sent := shop.Inbox(); len(sent) > 2 {
		t.Errorf("more than the missing part and the end of the log is sent again: %q", sent)
	}
	shop.Do("run", "-r")
	shop.Want("SELECT length(day) FROM visit", "6000")
	endsWell(n, []*rig.Site{hq, shop}, "visit")
}

// writeRecovery leaves a restored top site that has asked, and the shop's answer on the link.
func writeRecovery(n *rig.Net) {
	hq := newTop(n, "", "GRANT REMOTE TO shop")
	shop := hq.Extract(n.SQLite("shop"))
	sell(hq, 3) // The backup has this in capture, so it is logged twice.
	backup, err := os.ReadFile(hq.Database)
	n.Must(err)
	sell(hq, 4)
	sell(shop, 5)
	n.Settle(hq, shop)
	n.Must(os.WriteFile(hq.Database, backup, 0o600))
	hq.Do("recover", "shop")
	for range 2 {
		hq.Do("run")
		n.Try(shop.Args("run")...) // It may be stopped for a while.
	}
}

func TestVersion2Recovery(t *testing.T) {
	n := openSample(t, "version2/recovery", writeRecovery)
	hq, shop := n.SQLite("hq"), n.SQLite("shop")
	mentions(t, inspectInbox(hq), "a step of a recovery")
	mentions(t, hq.Do("status").Stdout, "recovering")
	endsWell(n, []*rig.Site{hq, shop}, "item", "line", "visit")
	wantSales(hq, 3)
}

const (
	readings          = "CREATE TABLE reading(id INTEGER PRIMARY KEY, value REAL)"
	standbyAndUploads = `GRANT STANDBY TO depot;
		CREATE PUBLICATION p (TABLE item, TABLE line, TABLE visit, TABLE reading UPLOAD ONLY); CREATE SUBSCRIPTION TO p FOR shop`
)

// writeStandby loses the top site. Its last message tells the standby who has uploaded a row.
func writeStandby(n *rig.Net) {
	hq := newTop(n, readings, "GRANT REMOTE TO shop, depot; "+standbyAndUploads)
	shop, depot := hq.Extract(n.SQLite("shop")), hq.Extract(n.SQLite("depot"))
	n.Settle(hq, shop, depot)
	sell(shop, 3)
	shop.Write("INSERT INTO reading VALUES(1, 0.5)").Do("run")
	hq.Do("run")
	shop.Do("run")
	n.Must(os.Remove(hq.Database))
}

func TestVersion2Standby(t *testing.T) {
	n := openSample(t, "version2/standby", writeStandby)
	shop, depot := n.SQLite("shop"), n.SQLite("depot")
	uses(depot, "briefing")
	mentions(t, inspectInbox(depot), "which remotes have uploaded")
	depot.Do("promote")
	wantTakeover(n, depot, shop)
}

func TestVersion2Promotion(t *testing.T) {
	n := openSample(t, "version2/promotion", func(n *rig.Net) {
		writeStandby(n)
		n.SQLite("depot").Do("promote")
		n.SQLite("depot").Do("run")
	})
	shop, depot := n.SQLite("shop"), n.SQLite("depot")
	uses(depot, "former", "maker")
	shop.Do("run", "-r")
	shop.Want("SELECT user_name FROM sysremoteuser", "depot")
	wantTakeover(n, depot, shop)
}

// wantTakeover has the shop, which has made one sale and uploaded one row, go on with the promoted depot.
func wantTakeover(n *rig.Net, depot, shop *rig.Site) {
	sell(shop.Write("UPDATE reading SET value = 1.5"), 4)
	endsWell(n, []*rig.Site{depot, shop}, "item", "line", "visit")
	wantSales(depot, 2)
	depot.Want("SELECT group_concat(value) FROM reading", "1.5")
}

// writeInvitations invites a new remote, and one that is to be replaced in place with a change that it has not sent.
func writeInvitations(n *rig.Net) {
	hq := newTop(n, "", "GRANT REMOTE TO shop")
	sell(hq.Extract(n.SQLite("shop")), 3)
	sell(hq, 4)
	hq.Do("invite", "shop", "shop.invitation", "--replace")
	hq.Do("invite", "depot", "depot.invitation")
}

func TestVersion2Invitations(t *testing.T) {
	n := openSample(t, "version2/invitations", writeInvitations)
	hq, shop, depot := n.SQLite("hq"), n.SQLite("shop"), n.SQLite("depot")
	shop.Do("join", "shop.invitation", "--existing", "keep")
	depot.Do("join", "depot.invitation")
	endsWell(n, []*rig.Site{shop, depot, hq}, "item", "line", "visit")
	wantSales(depot, 2)
}

// writeFromPostgres leaves only the SQLite remote and its messages, since a replication slot cannot be kept in a file.
func writeFromPostgres(n *rig.Net) {
	hq := n.Postgres("hq", "CREATE TABLE sale(id serial PRIMARY KEY, at timestamptz, price numeric(8, 2), paid boolean, scan bytea)")
	hq.Do("init", "--name", "hq")
	hq.Extract(n.SQLite("shop", "PRAGMA page_size = 512"))
	hq.Write(`INSERT INTO sale(at, price, paid, scan) VALUES('2024-02-29 12:00+01', 2.50, true, '\x00ff')`,
		"CREATE TABLE refund(id serial PRIMARY KEY, sale integer REFERENCES sale)", "INSERT INTO refund(sale) VALUES(1)").Do("run")
}

func TestVersion2FromPostgres(t *testing.T) {
	shop := openSample(t, "version2/postgres", writeFromPostgres).SQLite("shop")
	shop.Do("run", "-r")
	shop.Want("SELECT concat_ws(' ', id, unixepoch(at), price, paid, hex(scan)) FROM sale", "1 1709204400 2.5 1 00FF")
	// The remote picks ids from the block that the definition has given it.
	shop.Write("INSERT INTO refund(sale) VALUES(1)").Want("SELECT group_concat(id > 100) FROM refund", "0,1")
}
