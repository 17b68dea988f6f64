package statement_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/statement"
)

// In each script, § marks where the error must point.
type refusal struct{ name, script, want string }

func refuseAll(t *testing.T, cases []refusal) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { refused(t, newSite(), c.script, c.want) })
	}
}

var badSyntax = []refusal{
	{"first keyword", "§GRNAT REMOTE TO a", "did you mean GRANT?"},
	{"second keyword", "\ufeffgrant remote to a;\r\ncreate §publicaton p ()", "did you mean PUBLICATION?"},
	{"keyword left out", "GRANT REMOTE §shop", "expected TO or DBA, but found shop"},
	{"optional clause", "GRANT REMOTE TO a\r  §adress 'x'", "did you mean ADDRESS?"},
	{"clause of a table", "CREATE PUBLICATION p (TABLE größe §FOLOWS cache)", "did you mean FOLLOWS?"},
	{"clause after an expression", "CREATE PUBLICATION p (TABLE invoice WHERE §total FOLOWS customer)", "did you mean FOLLOWS?"},
	{"method", "RESOLVE UPDATE ON stock BY §lastest", "did you mean LATEST?"},
	{"TABLE left out", "CREATE PUBLICATION p (§product)", `expected ALL, TABLE or ")", but found product`},
	{"comma left out", "CREATE PUBLICATION p (TABLE product WHERE active §TABLE cache)", `"," or ")", but found TABLE`},
	{"semicolon left out", "REVOKE REMOTE FROM a\n§REVOKE REMOTE FROM b", `expected "," or ";", but found REVOKE`},
	{"cut short", "CREATE SUBSCRIPTION TO p FOR§ ; -- who", "expected a name, but found the end of the statement"},
	{"cut short in its head", "CREATE§", "but found the end of the statement"},
	{"cut short in a refused head", "REMOTE§", "expected RESET"},
	{"string for a name", "GRANT REMOTE TO §'shop'", "expected a name, but found a string"},
	{"name for a string", `CREATE SUBSCRIPTION TO p (§"north") FOR a`, "expected a string in single quotes or a number"},
	{"no expression", "CREATE PUBLICATION p (TABLE product WHERE §READ ONLY)", "expected an expression"},
	{"open expression", "CREATE PUBLICATION p (TABLE product WHERE §((1); DROP TABLE product", "never closes"},
	{"nothing to alter", shop + "ALTER REMOTE shop§", "expected ADDRESS, EXPECT, KEY"},
	{"open string", "GRANT REMOTE TO a ADDRESS §'x''", "never closed"},
	{"open name", "GRANT REMOTE TO §[a", "add a plain ]"},
	{"open comment", "GRANT REMOTE TO a §/*/", "never ends"},
	{"smart quotes", "GRANT REMOTE TO a ADDRESS §‘x’", "word processor"},
	{"Latin-1", "-- gr§\xf6\xdfe", "UTF-8"},
	{"UTF-16", "G§\x00R\x00", "UTF-8"},
	{"escape codes", "DROP PUBLICATION §\"a\x1b[2J\nb\"", `"a\x1b[2J\nb"`},
	{"other SQL", "§SELECT * FROM product", "database's own shell"},
	{"other SQL with our verb", "CREATE §TABLE t(a)", "database's own shell"},
	{"commit", shop + "§COMMIT WORK", "whole or not at all"},
}

func TestBadSyntax(t *testing.T) { refuseAll(t, badSyntax) }

func TestLimits(t *testing.T) {
	const where = "CREATE PUBLICATION p (TABLE product WHERE "
	refuseAll(t, []refusal{
		{"bytes", "§" + strings.Repeat(" ", 4<<20+1), "4 MiB"},
		{"nesting", where + strings.Repeat("(", 99) + "§" + strings.Repeat("(", 1<<20), "nested 100 deep"},
		{"tokens", "§" + where + strings.Repeat("1+", 1<<20), "50000 words"},
		{"statements", strings.Repeat("DROP PUBLICATION IF EXISTS p;", 50_000) + "§" + shop, "50000 statements"},
		{"slip in a long statement", "CREATE PUBLICATION p (" + strings.Repeat("TABLE a,", 1000) + "§TABEL a)", "did you mean TABLE?"},
		{"long name", "DROP PUBLICATION §" + strings.Repeat("a", 1<<20), `a"...`},
	})
}

func TestBadRemotes(t *testing.T) {
	refuseAll(t, []refusal{
		{"bad name", "GRANT REMOTE TO §größe", "cannot name a site"},
		{"this site", "GRANT REMOTE TO a, §HQ", "is this site"},
		{"named twice", "GRANT REMOTE TO a, §A", "named twice"},
		{"unknown", shop + "REVOKE REMOTE FROM §shpo", "did you mean shop?"},
		{"revoked", shop + "REVOKE REMOTE FROM shop; ALTER REMOTE §shop TWO WAY", "no remote shop"},
		{"clause twice", "GRANT REMOTE TO a SEND EVERY '1:00' §SEND AT '2:00'", "SEND is given twice"},
		{"one address for two", "GRANT REMOTE TO a, b §ADDRESS 'x'", "one value for each"},
		{"empty address", "GRANT REMOTE TO a ADDRESS §''", "1 to 255 bytes"},
		{"line break in an address", "GRANT REMOTE TO a ADDRESS §'a\nBcc: b'", "control character"},
		{"URL as a link", "GRANT REMOTE TO a TYPE §'ftp://localhost/drop'", "configuration file"},
		{"no such time", "GRANT REMOTE TO a SEND AT §'24:00'", "time of day"},
		{"no such interval", "GRANT REMOTE TO a SEND EVERY §'1:60'", "hh:mm"},
		{"tiny message", "GRANT REMOTE TO a MAX MESSAGE §999", "from 1000"},
		{"huge message", "GRANT REMOTE TO a MAX MESSAGE §99999999999999999999", "to 2147483647"},
		{"nothing kept", "GRANT REMOTE TO a ONE WAY KEEP §0 DAYS", "from 1"},
		{"part of a block", "GRANT REMOTE TO a KEY BLOCKS §1.5", "whole number"},
	})
}

func TestBadPublications(t *testing.T) {
	const create = "CREATE PUBLICATION p ("
	refuseAll(t, []refusal{
		{"unknown table", create + "TABLE §dba.custmer)", "no table custmer; did you mean customer?"},
		{"unfit table", create + "TABLE §search)", "virtual table"},
		{"table twice", create + "TABLE cache, TABLE §CACHE)", "already"},
		{"all tables twice", create + "ALL TABLES, §ALL TABLES)", "already"},
		{"bad pattern", create + "ALL TABLES EXCEPT §'a[')", "neither a table nor a pattern"},
		{"unknown column", create + "TABLE product (id, §prise))", "did you mean price?"},
		{"column twice", create + "TABLE product (id, §ID))", "named twice"},
		{"part of the key", create + "TABLE stock (§shop, qty))", "whole key: add product"},
		{"list without a key", create + "TABLE journal (§text))", "has no key"},
		{"clause twice", create + "TABLE product WHERE 1 §WHERE 2)", "twice"},
		{"unknown column in WHERE", create + "TABLE product WHERE §activ = 1)", "did you mean active?"},
		{"unknown column in SUBSCRIBE BY", create + "TABLE customer SUBSCRIBE BY §regoin)", "did you mean region?"},
		{"name taken", plain + "CREATE PUBLICATION §P ()", "exists already"},
		{"empty name", `CREATE PUBLICATION §"" ()`, "cannot name"},
		{"renamed to another", plain + sales + "ALTER PUBLICATION p RENAME §Sales", "exists already"},
		{"unknown", sales + "DROP PUBLICATION §sale", "did you mean sales?"},
		{"added though all tables are in", create + "ALL TABLES); ALTER PUBLICATION p ADD TABLE §cache", "ALTER TABLE"},
		{"absent table altered", plain + "ALTER PUBLICATION p ALTER TABLE §cache", "ADD TABLE"},
		{"absent table dropped", plain + "ALTER PUBLICATION p DROP TABLE §cache", "not in publication"},
		{"absent ALL TABLES altered", plain + "ALTER PUBLICATION p §ALL TABLES", "ADD ALL TABLES"},
		{"absent ALL TABLES dropped", plain + "ALTER PUBLICATION p §DROP ALL TABLES", "has no ALL TABLES"},

		{"leader left out", create + "TABLE §invoice FOLLOWS customer)", "must then be in publication p"},
		{"leader dropped", sales + "ALTER PUBLICATION sales DROP TABLE §customer", "invoice follows customer"},
		{"leader excepted", create + "ALL TABLES, TABLE invoice FOLLOWS customer); §ALTER PUBLICATION p ALL TABLES EXCEPT 'c*'", "invoice follows customer"},
		{"no foreign key", create + "TABLE product FOLLOWS §customer)", "no foreign key"},
		{"two foreign keys", create + "TABLE shipment FOLLOWS §customer)", "FOLLOWS customer (sender) or FOLLOWS customer (receiver)"},
		{"wrong foreign key", create + "TABLE invoice FOLLOWS customer (§total, id))", "one for each column of its key (id)"},
		{"follows itself", create + "TABLE customer FOLLOWS §customer)", "itself"},
		{"circle with a tail", create + "TABLE invoice_line FOLLOWS invoice, TABLE §invoice FOLLOWS customer, TABLE customer FOLLOWS invoice)",
			"invoice follows customer follows invoice"},
		{"follows and subscribes", create + "TABLE invoice SUBSCRIBE BY total §FOLLOWS customer)", "both"},
		{"foreign key left out", create + "TABLE invoice (§id) FOLLOWS customer)", "add customer"},
		{"referred column left out", create + "TABLE shipment FOLLOWS customer (receiver), TABLE §customer (id))", "add code"},
	})
}

func TestBadSubscriptions(t *testing.T) {
	const byRegion = "(TABLE customer SUBSCRIBE BY region, TABLE invoice (id, customer) FOLLOWS customer); "
	refuseAll(t, []refusal{
		{"value missing", sales + shop + "CREATE SUBSCRIPTION TO §sales FOR shop", "needs a value"},
		{"value unwanted", plain + shop + "CREATE SUBSCRIPTION TO §p (1) FOR shop", "takes no value"},
		{"remote not granted", plain + "CREATE SUBSCRIPTION TO p FOR §shop", "GRANT REMOTE"},
		{"twice", onPlain + "CREATE SUBSCRIPTION TO p FOR §shop", "exists already"},
		{"altered into a twin", onSales + "CREATE SUBSCRIPTION TO sales (1) FOR shop; §ALTER SUBSCRIPTION TO sales (1) FOR shop SET VALUE 'north'", "exists already"},
		{"none", plain + shop + "START SUBSCRIPTION TO p FOR §shop", "CREATE SUBSCRIPTION"},
		{"another value", onSales + "STOP SUBSCRIPTION TO sales ('North') FOR §shop", "subscribes to sales ('north')"},
		{"left without a value", onPlain + "§ALTER PUBLICATION p ADD TABLE customer SUBSCRIBE BY region; GRANT REMOTE TO b", "TO p FOR shop SET VALUE 'value'"},
		{"left with a value", onSales + "§ALTER PUBLICATION sales ALTER TABLE customer", "SET VALUE NULL"},
		{"overlap reveals a column", twoViews + shop + "CREATE SUBSCRIPTION TO a FOR shop; §CREATE SUBSCRIPTION TO b FOR shop; " + sales +
			"CREATE SUBSCRIPTION TO sales (1) FOR shop", "shop would get column price of product"},
		{"overlap reveals later columns", "CREATE PUBLICATION a (TABLE cache (id)); CREATE PUBLICATION b (TABLE cache WHERE id); " + shop +
			"CREATE SUBSCRIPTION TO a FOR shop; §CREATE SUBSCRIPTION TO b FOR shop", "any later column"},
		{"followers of other rows", onSales + "CREATE PUBLICATION b " + byRegion + "§CREATE SUBSCRIPTION TO b ('south') FOR shop", "column total of invoice"},
	})
}

func TestOverlapThatLosesItsCover(t *testing.T) {
	for _, script := range []string{"DROP SUBSCRIPTION TO p FOR shop", "DROP PUBLICATION p", "ALTER PUBLICATION p ALTER TABLE product WHERE cost"} {
		c := newSite()
		run(t, c, twoViews+onPlain+onBoth)
		refused(t, c, "GRANT REMOTE TO b; §"+script, "would get column price")
	}
}

func TestBadRulesAndKeys(t *testing.T) {
	const by = "RESOLVE UPDATE ON stock BY §"
	refuseAll(t, []refusal{
		{"key column", "RESOLVE UPDATE OF qty, §shop ON stock BY SUM", "in the key"},
		{"no key", "RESOLVE UPDATE ON §journal BY SUM", "has no key"},
		{"unfit", "RESOLVE UPDATE ON §search BY SUM", "cannot be replicated"},
		{"bad expression", by + "':local +'", "the database refuses"},
		{"empty expression", by + "'-- none'", "one expression"},
		{"two statements", by + "'1; DROP TABLE stock'", "one expression"},
		{"two expressions", by + "'1), (2'", "one expression"},
		{"open string inside", by + "'''a'", "never closed"},
		{"absent rule altered", "ALTER RESOLVE UPDATE OF §qty ON stock BY SUM", "no rule"},
		{"absent rule dropped", "RESOLVE UPDATE OF qty ON stock BY SUM; DROP RESOLVE UPDATE ON §stock", "with OF"},
		{"ids that nobody picks", "SET GLOBAL AUTOINCREMENT ON §stock", "INTEGER PRIMARY KEY"},
		{"absent global keys", "DROP GLOBAL AUTOINCREMENT ON §invoice", "no global keys"},
	})
}

func TestRefusedAtAMiddleSite(t *testing.T) {
	for script, want := range map[string]string{
		"GRANT REMOTE TO §hq":                         "consolidated site",
		"REVOKE REMOTE FROM §hq":                      "consolidated site",
		"RESOLVE UPDATE ON §invoice BY MAX":           "run this statement there",
		"DROP RESOLVE UPDATE ON §invoice":             "run this statement there",
		"SET GLOBAL AUTOINCREMENT ON §invoice":        "run this statement there",
		"DROP GLOBAL AUTOINCREMENT ON §invoice":       "run this statement there",
		"GRANT PUBLISH TO §south":                     "init --name",
		"REVOKE PUBLISH FROM §north":                  "init --name",
		"GRANT CONSOLIDATE TO §south":                 "dbremote extract",
		"§GRANT CONSOLIDATE TO hq ADDRESS 'x'":        "init --address",
		"§GRANT CONSOLIDATE TO hq SEND AT '1:00'":     "ALTER REMOTE north",
		"REVOKE CONSOLIDATE FROM §hq":                 "REVOKE REMOTE FROM north",
		"CREATE REMOTE MESSAGE TYPE ftp ADDRESS §'x'": "init --address",
		"§DROP REMOTE MESSAGE TYPE ftp":               "hq uses this link",
		"§SET REMOTE ftp OPTION PUBLIC.host = 'x'":    "link set",
		"§REMOTE RESET shop":                          "extract --replace",
		"§GRANT CONNECT TO shop":                      "GRANT REMOTE",
	} {
		refused(t, newMiddleSite(), script, want)
	}
}

func TestErrorsKeepPasswordsBack(t *testing.T) {
	for _, script := range []string{
		"SET REMOTE ftp OPTION password = 'sesame'", "GRANT CONNECT TO a IDENTIFIED BY sesame", "GRANT REMOTE DBA TO a 'sesame'",
		"GRANT REMOTE TO a ADDRESS 'ftp://a:sesame@localhost'", "GRANT REMOTE TO a TYPE 'ftp://a:sesame@localhost'",
	} {
		if _, err := statement.Run(script, newSite(), lenient{}); err == nil || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%s: got %v", script, err)
		}
	}
}
