package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const routes = `CREATE TABLE t(id int PRIMARY KEY, route text); INSERT INTO t VALUES(1, 'it''s  route'), (2, 'it''s route');`

// filterRunsAsTyped takes a filter, in which § stands for the column, through an extraction, a rename and a dump.
func filterRunsAsTyped(n *net, hq *site, filter string) {
	n.Helper()
	hq.admin("CREATE PUBLICATION p (TABLE t WHERE " + strings.ReplaceAll(filter, "§", "route") + " -- ) it's\n);" +
		"GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	shop := hq.extract("shop")
	hq.write("ALTER TABLE t RENAME COLUMN route TO bay")
	n.settle()
	dump, err := hq.Dump()
	n.must(err)
	if want := "WHERE " + strings.ReplaceAll(filter, "§", "bay"); !strings.Contains(dump, want) {
		n.Fatalf("the dump lacks %q:\n%s", want, dump)
	}
	publication, _, _ := strings.Cut(dump, "GRANT")
	hq.admin("DROP PUBLICATION p;" + publication + "CREATE SUBSCRIPTION TO p FOR shop; START SUBSCRIPTION TO p FOR shop")
	hq.write("INSERT INTO t VALUES(3, 'it''s  route'), (4, 'it''s route')")
	n.settle()
	n.equal(shop.query("SELECT sum(id) || ' in ' || count(*) FROM t"), "4 in 2")
}

func TestFilterRunsAsTypedOnSQLite(t *testing.T) {
	n := newNet(t)
	filterRunsAsTyped(n, n.top(routes, sysremote.Setup{Empty: true}), "§  = 'it''s  route' /* route /* */ -- route\n AND [id] - -1 > 0")
}

func TestFilterRunsAsTypedOnPostgres(t *testing.T) {
	n := newNet(t)
	filterRunsAsTyped(n, n.postgres("hq", routes).top(""), "§ = $r$it's  route$r$ /* route /* */ ) */ -- route\n"+
		" AND (ARRAY [§, ']']) [1] = E'it'\n'\\'s  route' AND §::text <> U&'\\0061, )'")
}

// The consolidated site is SQLite, and does not know the remote's engine.
func TestRemotesSQLRunsAsTyped(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		text := n.pick("'it''s  :a;\r\n.'", "$q$it's  :a$q$ || E';'\n'\\r\\n.'")
		comment := n.pick("/* :c /* */", "/* :c /* */ ; */")
		expression := n.pick("(SELECT [b ;] FROM (SELECT :a AS [b ;]))", "(ARRAY [:a])[1]") + comment + "|| " + text + " -- :d"
		hq, shop := n.targeted(twoPeople, "NAME u COLUMNS (id) EXPRESSION ('"+strings.ReplaceAll(expression, "'", "''")+"' TARGET c)", "")
		hq.order("PASSTHROUGH ONLY FOR shop; UPDATE u SET c = " + text + comment + " WHERE id = 2; PASSTHROUGH STOP")
		shop.has("u", "1 ait's  :a;\r\n.; 2 it's  :a;\r\n.")
	})
}
