package statement_test

import (
	"cmp"
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/statement"
)

const (
	sales    = "CREATE PUBLICATION sales (TABLE customer SUBSCRIBE BY region, TABLE invoice FOLLOWS customer); "
	plain    = "CREATE PUBLICATION p (TABLE product); "
	shop     = "GRANT REMOTE TO shop; "
	onPlain  = plain + shop + "CREATE SUBSCRIPTION TO p FOR shop; "
	onSales  = sales + shop + "CREATE SUBSCRIPTION TO sales ('north') FOR shop; "
	twoViews = "CREATE PUBLICATION a (TABLE product (id, name) WHERE active); CREATE PUBLICATION b (TABLE product WHERE price < 5); "
	onBoth   = "CREATE SUBSCRIPTION TO a FOR shop; CREATE SUBSCRIPTION TO b FOR shop; "
)

// A script with no dump of its own must be dumped as it was written.
var accepted = []struct{ name, script, dump string }{
	{"nothing", " ;; -- only this\n go\n", " "},
	{"files as they are saved", "\ufeffgrant\u00a0Remote\u200b to SHOP // a\r\n/* b;\r\n */ ;;\r\nGO\r\ngrant remote to b -- c\r go -- d\rgrant remote to c\n\x1a",
		"GRANT REMOTE TO shop; GRANT REMOTE TO b; GRANT REMOTE TO c;"},
	{"go is also a name", "CREATE PUBLICATION go (TABLE table (key,\ngo\n)); GRANT REMOTE TO go\ngo;", "CREATE PUBLICATION go (TABLE table (key, go)); GRANT REMOTE TO go;"},
	{"quoted names", "CREATE PUBLICATION DBA.[my p] (TABLE \"DBA\".\"order \"\"details\"\"\" (`ID`, [unit price]), TABLE main.größe)",
		`CREATE PUBLICATION "my p" (TABLE "Order ""Details""" (id, "Unit Price"), TABLE größe);`},
	{"keywords as names", "RESOLVE UPDATE OF on ON table BY MIN; CREATE PUBLICATION if (TABLE table WHERE read AND follows > 0 SUBSCRIBE BY follows READ ONLY); " +
		"GRANT REMOTE TO type TYPE address; CREATE SUBSCRIPTION TO if ('for') FOR type;", ""},
	{"site names", "GRANT REMOTE TO 7-Eleven, 1e5, a_b-", `GRANT REMOTE TO "7-eleven"; GRANT REMOTE TO 1e5; GRANT REMOTE TO "a_b-";`},

	{"terms in any order", "GRANT REMOTE TO a KEY BLOCKS 3 ONE WAY KEEP 1 DAY MAX MESSAGE 1000 SEND EVERY '48:5' ADDRESS 'o''k@example.org' TYPE SMTP",
		"GRANT REMOTE TO a TYPE smtp ADDRESS 'o''k@example.org' SEND EVERY '48:05:00' MAX MESSAGE 1000 ONE WAY KEEP 1 DAYS KEY BLOCKS 3;"},
	{"midnight is a time", "GRANT REMOTE TO a SEND AT '00:00:00';", ""},
	{"a value for each remote", `GRANT REMOTE TO a, b TYPE "FILE", 'Ftp' ADDRESS 'x', 'y'`, "GRANT REMOTE TO a ADDRESS 'x'; GRANT REMOTE TO b TYPE ftp ADDRESS 'y';"},
	{"one link for all", "GRANT REMOTE TO a, b TYPE mail", "GRANT REMOTE TO a TYPE mail; GRANT REMOTE TO b TYPE mail;"},
	{"alter keeps other terms", "GRANT REMOTE TO a TYPE mail SEND AT '02:00'; ALTER REMOTE A SEND EVERY '1:00'", "GRANT REMOTE TO a TYPE mail SEND EVERY '01:00:00';"},
	{"alter unsets each term", "GRANT REMOTE TO shop TYPE m ADDRESS 'x' SEND AT '2:00' MAX MESSAGE 5000 ONE WAY KEEP 3 DAYS KEY BLOCKS 2;" +
		"ALTER REMOTE shop TYPE DEFAULT ADDRESS DEFAULT SEND DEFAULT MAX MESSAGE DEFAULT TWO WAY KEY BLOCKS DEFAULT", shop},
	{"revoke takes subscriptions", onPlain + "REVOKE REMOTE FROM shop; " + shop, plain + shop},

	{"expressions", "CREATE PUBLICATION p (TABLE product READ ONLY WHERE name IN ('a,  b)', '--;') /* ) */ AND 1-/**/-1 -- x\n SUBSCRIBE BY substr(name, 1, 2), TABLE cache)",
		"CREATE PUBLICATION p (TABLE product WHERE name IN ('a,  b)', '--;') /* ) */ AND 1-/**/-1 SUBSCRIBE BY substr(name, 1, 2) READ ONLY, TABLE cache);"},
	{"follower before its leader", "CREATE PUBLICATION p (TABLE invoice WHERE total > 0 FOLLOWS customer, TABLE customer)",
		"CREATE PUBLICATION p (TABLE invoice FOLLOWS customer WHERE total > 0, TABLE customer);"},
	{"one of two foreign keys", "CREATE PUBLICATION p (TABLE customer (id), TABLE shipment FOLLOWS customer (sender));", ""},
	{"foreign key in any order", "CREATE PUBLICATION p (TABLE recount FOLLOWS stock (product, shop), ALL TABLES)", "CREATE PUBLICATION p (TABLE recount FOLLOWS stock, ALL TABLES);"},
	{"if exists", plain + "CREATE PUBLICATION IF NOT EXISTS P (TABLE cache); ALTER PUBLICATION IF EXISTS q RENAME r; DROP PUBLICATION IF EXISTS q", plain},
	{"several edits", plain + "ALTER PUBLICATION p ADD TABLE cache, ADD TABLE stock, MODIFY TABLE product (name, id), DELETE TABLE cache, ALTER TABLE stock READ ONLY",
		"CREATE PUBLICATION p (TABLE product (id, name), TABLE stock READ ONLY);"},
	{"last table dropped", plain + "ALTER PUBLICATION p DROP TABLE product", "CREATE PUBLICATION p ();"},
	{"rename keeps subscriptions", onPlain + "ALTER PUBLICATION p RENAME TO q; ALTER PUBLICATION q RENAME Q",
		"CREATE PUBLICATION Q (TABLE product); " + shop + "CREATE SUBSCRIPTION TO Q FOR shop;"},
	{"drop takes subscriptions", onPlain + "DROP PUBLICATION p", shop},
	{"all tables edited by table", "CREATE PUBLICATION p (ALL TABLES EXCEPT 'django_*', TABLE stock); " +
		"ALTER PUBLICATION p DROP TABLE stock, DROP TABLE [cache*], ALTER TABLE cache READ ONLY, ADD TABLE django_session",
		`CREATE PUBLICATION p (TABLE cache READ ONLY, TABLE django_session, ALL TABLES EXCEPT 'django_*', 'stock', 'cache\*');`},
	{"all tables added and changed", plain + "ALTER PUBLICATION p ADD ALL TABLES EXCEPT 'stock', ALTER ALL TABLES EXCEPT 'cache', 'journal'",
		"CREATE PUBLICATION p (TABLE product, ALL TABLES EXCEPT 'cache', 'journal');"},
	{"all tables dropped", plain + "ALTER PUBLICATION p ADD ALL TABLES, ALL TABLES EXCEPT 'cache', DROP ALL TABLES", plain},

	{"values", sales + shop + "CREATE SUBSCRIPTION TO sales (-1.5e+3) FOR shop; CREATE SUBSCRIPTION TO SALES ('') FOR SHOP; CREATE SUBSCRIPTION TO sales (7) FOR shop;" +
		"DROP SUBSCRIPTION TO sales ('7') FOR shop", sales + shop + "CREATE SUBSCRIPTION TO sales ('-1.5e+3') FOR shop; CREATE SUBSCRIPTION TO sales ('') FOR shop;"},
	{"stopped", onPlain + "START SUBSCRIPTION TO p FOR shop; STOP SUBSCRIPTION TO p FOR shop;", ""},
	{"never started", onPlain + "STOP SUBSCRIPTION TO p FOR shop", onPlain},
	{"gains SUBSCRIBE BY", onPlain + "ALTER PUBLICATION p ALTER TABLE product SUBSCRIBE BY name; ALTER SUBSCRIPTION TO p FOR shop SET VALUE 1",
		"CREATE PUBLICATION p (TABLE product SUBSCRIBE BY name); " + shop + "CREATE SUBSCRIPTION TO p ('1') FOR shop;"},
	{"loses SUBSCRIBE BY", onSales + "ALTER SUBSCRIPTION TO sales ('north') FOR shop SET VALUE NULL; ALTER PUBLICATION sales ALTER TABLE customer",
		"CREATE PUBLICATION sales (TABLE customer, TABLE invoice FOLLOWS customer); " + shop + "CREATE SUBSCRIPTION TO sales FOR shop;"},
	{"overlap that a later subscription covers", twoViews + plain + shop + onBoth + "CREATE SUBSCRIPTION TO p FOR shop;", ""},
	{"overlap on the same rows", "CREATE PUBLICATION a (TABLE product (id, name) WHERE active); CREATE PUBLICATION b (TABLE product WHERE active); " + shop + onBoth, ""},
	{"overlap on the same columns", "CREATE PUBLICATION a (TABLE product (id, name) WHERE active); CREATE PUBLICATION b (TABLE product (id, name)); " + shop + onBoth, ""},

	{"rules replace", "RESOLVE UPDATE ON stock BY latest; RESOLVE UPDATE OF qty, counted ON stock BY SUM; RESOLVE UPDATE OF qty ON stock BY MAX;" +
		"ALTER RESOLVE UPDATE ON stock BY 'max(:local, ''a'') -- larger'; DROP RESOLVE UPDATE OF counted ON stock",
		"RESOLVE UPDATE ON stock BY 'max(:local, ''a'')'; RESOLVE UPDATE OF qty ON stock BY MAX;"},
	{"global keys", "SET GLOBAL AUTOINCREMENT ON invoice; SET GLOBAL AUTOINCREMENT ON cache; DROP GLOBAL AUTOINCREMENT ON cache", "SET GLOBAL AUTOINCREMENT ON invoice;"},
}

func TestAccepted(t *testing.T) {
	for _, c := range accepted {
		t.Run(c.name, func(t *testing.T) {
			site := newSite()
			run(t, site, c.script)
			dumps(t, site, cmp.Or(c.dump, c.script))
			rebuilds(t, site)
		})
	}
}

func TestCatalogHoldsWhatWasSaid(t *testing.T) {
	c := newSite()
	run(t, c, `CREATE PUBLICATION Sales (TABLE product (price, id) WHERE name = 'a  b' READ ONLY, TABLE customer SUBSCRIBE BY "region", TABLE invoice FOLLOWS customer);
		GRANT REMOTE TO Shop TYPE FTP SEND AT '01:02:03' MAX MESSAGE 5000 ONE WAY KEEP 30 DAYS KEY BLOCKS 4;
		CREATE SUBSCRIPTION TO sales ('North') FOR SHOP; RESOLVE UPDATE OF total ON invoice BY consolidated`)
	want := newSite()
	want.Publications = []*catalog.Publication{{Name: "Sales", Articles: []catalog.Article{
		{Table: 1, Columns: []change.ColumnID{10, 12}, Where: "name = 'a  b'", ReadOnly: true},
		{Table: 2, SubscribeBy: `"region"`},
		{Table: 3, Follows: 2, Via: []change.ColumnID{11}},
	}}}
	want.Peers = []*catalog.Peer{{Name: "shop", Address: "shop", KeyBlocks: 4,
		Terms: catalog.Terms{LinkName: "ftp", SendAt: new(3723 * time.Second), MaxMessage: 5000, KeepDays: 30}}}
	want.Subscriptions = []catalog.Subscription{{Remote: "shop", Publication: "Sales", Value: new("North")}}
	want.Rules = []catalog.Rule{{Table: 3, Column: 12, Method: catalog.ByConsolidated}}
	if got, want := stored(t, c), stored(t, want); got != want {
		t.Errorf("\n got %s\nwant %s", got, want)
	}
}

func TestGrantingAgainKeepsWhatExtractionGave(t *testing.T) {
	c := newSite()
	keys := catalog.KeyBlocks{Start: 10, Length: 10, Period: 100}
	c.Peers = []*catalog.Peer{{Name: "shop", Address: "x", Extracted: true, Keys: keys, Terms: catalog.Terms{KeepDays: 3}}}
	run(t, c, "GRANT REMOTE TO shop TYPE mail")
	want := []*catalog.Peer{{Name: "shop", Address: "shop", Extracted: true, Keys: keys, Terms: catalog.Terms{LinkName: "mail"}}}
	if !reflect.DeepEqual(c.Peers, want) {
		t.Errorf("got %+v", c.Peers[0])
	}
}

func TestSynchronizeFollowsLaterStatements(t *testing.T) {
	const on = " SUBSCRIPTION TO sales ('north') FOR shop"
	started := func(publication, value string) []catalog.Subscription {
		return []catalog.Subscription{{Remote: "shop", Publication: publication, Value: &value, State: catalog.Started}}
	}
	for later, want := range map[string][]catalog.Subscription{
		"":                                   started("sales", "north"),
		"SYNCHRONIZE" + on:                   started("sales", "north"),
		"START" + on:                         started("sales", "north"),
		"ALTER PUBLICATION sales RENAME q":   started("q", "north"),
		"ALTER" + on + " SET VALUE 'island'": started("sales", "island"),
		"STOP" + on:                          nil,
		"DROP" + on:                          nil,
		"REVOKE REMOTE FROM shop":            nil,
	} {
		c := newSite()
		got := run(t, c, onSales+"SYNCHRONIZE"+on+";"+later).Synchronize
		if !reflect.DeepEqual(got, want) || want != nil && !reflect.DeepEqual(c.Subscriptions, want) {
			t.Errorf("after %q: got %+v, and the catalog has %+v", later, got, c.Subscriptions)
		}
	}
}

func TestNotes(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"subscription of an extracted remote", plain + "CREATE SUBSCRIPTION TO p FOR old", "START SUBSCRIPTION TO p FOR old"},
		{"started in the same script", plain + "CREATE SUBSCRIPTION TO p FOR old; START SUBSCRIPTION TO p FOR old", ""},
		{"subscription that extraction starts", onPlain, ""},
		{"stopped too early", onPlain + "STOP SUBSCRIPTION TO p FOR shop", "never started"},
		{"required column left out", "CREATE PUBLICATION p (TABLE product (id))", "lacks name"},
		{"required column of a read-only table", "CREATE PUBLICATION p (TABLE product (id) READ ONLY)", ""},
		{"slip in an exception", "CREATE PUBLICATION p (ALL TABLES EXCEPT 'jurnal')", "Did you mean journal?"},
		{"exception forgotten", "CREATE PUBLICATION p (ALL TABLES EXCEPT 'stock'); ALTER PUBLICATION p ALL TABLES EXCEPT 'cache'", "now takes in stock."},
		{"address forgotten", "GRANT REMOTE TO old", "from inbox to old"},
		{"address taken", "GRANT REMOTE TO a ADDRESS 'HQ'", "hq and a have the same address"},
		{"subscriptions dropped", onPlain + "DROP PUBLICATION p", "1 in all"},
	} {
		t.Run(c.name, func(t *testing.T) {
			site := newSite()
			site.Peers = []*catalog.Peer{{Name: "old", Address: "inbox", Extracted: true}}
			notes := run(t, site, c.script).Notes
			if len(notes) != min(len(c.want), 1) || !strings.Contains(strings.Join(notes, ""), c.want) {
				t.Errorf("got %q, want %q", notes, c.want)
			}
		})
	}
}

func TestSQLRemoteStatementsThatAgreeChangeNothing(t *testing.T) {
	for _, script := range []string{
		`GRANT PUBLISH TO "North"`, "REVOKE PUBLISH FROM dba", "GRANT CONSOLIDATE TO HQ", `GRANT CONSOLIDATE TO "hq" TYPE "FTP" ADDRESS 'office'`,
		"REVOKE CONSOLIDATE FROM other", "GRANT REMOTE DBA TO a, b", "REVOKE REMOTE DBA FROM a", "CREATE REMOTE MESSAGE TYPE file ADDRESS 'north'",
		"CREATE REMOTE TYPE smtp ADDRESS ''", "ALTER REMOTE MESSAGE TYPE ftp ADDRESS 'north'", "DROP REMOTE MESSAGE TYPE smtp",
	} {
		c := newMiddleSite()
		notes := run(t, c, script).Notes
		if len(notes) != 1 || !strings.Contains(notes[0], "changes nothing") || stored(t, c) != stored(t, newMiddleSite()) {
			t.Errorf("%s: notes %q, catalog %s", script, notes, stored(t, c))
		}
	}
}

func TestDumpLeavesOutWhatComesFromAbove(t *testing.T) {
	c := newMiddleSite()
	run(t, c, "CREATE PUBLICATION p (TABLE invoice); RESOLVE UPDATE ON stock BY SUM;"+shop)
	dumps(t, c, "RESOLVE UPDATE ON stock BY SUM; CREATE PUBLICATION p (TABLE invoice); "+shop)
}

func TestDumpTellsOfExcludedTables(t *testing.T) {
	c := newSite()
	c.Exclude = []string{"cache*", "a\nb"}
	dumps(t, c, `-- For a site made with: dbremote init --empty --exclude "cache*" --exclude "a\nb"`)
}

func TestTableThatBecameUnfitCanBeDropped(t *testing.T) {
	c := newSite()
	run(t, c, plain+"RESOLVE UPDATE ON product BY MIN; SET GLOBAL AUTOINCREMENT ON product")
	c.Table("product").Unfit = "it is a virtual table"
	run(t, c, "ALTER PUBLICATION p DROP TABLE product; DROP RESOLVE UPDATE ON product; DROP GLOBAL AUTOINCREMENT ON product")
	dumps(t, c, "CREATE PUBLICATION p ();")
}

type locked struct{ lenient }

func (locked) Condition(*catalog.Table, string) error { return os.ErrDeadlineExceeded }

func TestDatabaseErrorKeepsItsType(t *testing.T) {
	_, err := statement.Run("CREATE PUBLICATION p (TABLE product WHERE active)", newSite(), locked{})
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestExamplesOfTheManualRunInOrder(t *testing.T) {
	page, err := os.ReadFile("../../../docs/statements.md")
	if err != nil {
		t.Fatal(err)
	}
	examples := regexp.MustCompile("(?s)```sql(.*?)```").FindAllSubmatch(page, -1)
	if len(examples) == 0 {
		t.Fatal("the page has no examples")
	}
	c := newSite()
	for _, example := range examples {
		run(t, c, string(example[1]))
		rebuilds(t, c)
	}
}
