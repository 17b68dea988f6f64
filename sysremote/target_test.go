package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const (
	people      = "CREATE TABLE t(id integer PRIMARY KEY, a text, b text);"
	twoPeople   = people + "INSERT INTO t VALUES(1, 'a', 'b'), (2, 'c', 'd');"
	enrolShop   = "GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO everything FOR shop;"
	shopTarget  = "CREATE TARGET FOR shop TABLE t "
	alterTarget = "ALTER TARGET FOR shop TABLE t "
	resync      = "SYNCHRONIZE SUBSCRIPTION TO everything FOR shop"
	mapping     = "SELECT source_colname, target_colname, bef_targ_colname FROM %s ORDER BY 2"
)

// A targetNet makes its remote on one engine.
type targetNet struct {
	*net
	served bool
}

func onEachEngine(t *testing.T, scenario func(n targetNet)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { scenario(targetNet{net: newNet(t)}) })
	t.Run("postgres", func(t *testing.T) { scenario(targetNet{net: newNet(t), served: true}) })
}

// onSQLite is for a rule in which the engine has no part that other scenarios do not try.
func onSQLite(t *testing.T, scenario func(n targetNet)) { scenario(targetNet{net: newNet(t)}) }

// pick returns what is meant for the remote's engine.
func (n targetNet) pick(sqlite, postgres string) string {
	if n.served {
		return postgres
	}
	return sqlite
}

func (n targetNet) remote(schema string) *site {
	if n.served {
		return n.postgres("shop", schema)
	}
	return n.database("shop", schema)
}

func (n targetNet) head(schema, clauses string) *site {
	hq := n.top(schema, sysremote.Setup{}).reopen(nil)
	hq.admin(enrolShop + shopTarget + clauses)
	return hq
}

// targeted returns a pair whose shop, made of a database with a schema, has a target for t.
func (n targetNet) targeted(source, clauses, schema string) (hq, shop *site) {
	hq = n.head(source, clauses)
	return hq, hq.extractInto(n.remote(schema), sysremote.Extraction{})
}

// then writes, and lets the agents settle.
func (s *site) then(script string) {
	s.net.Helper()
	s.write(script)
	s.net.settle()
}

func (s *site) order(statements string) {
	s.net.Helper()
	s.admin(statements)
	s.net.settle()
}

func (s *site) warned(text string) {
	s.net.Helper()
	if !strings.Contains(s.log.String(), text) {
		s.net.Fatalf("%s has not warned of %q, but of: %s", s.name, text, s.log.String())
	}
}

func TestTargetWithOtherNamesAndExpressions(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(twoPeople, "NAME u COLUMNS (id AS k, a) EXPRESSION ('upper(:a) || :b' TARGET c) EXPRESSION ('7' TARGET d)", "")
		shop.has("u", "1 a Ab 7; 2 c Cd 7")
		hq.then(`INSERT INTO t VALUES(3, '''); DROP TABLE u; --', '?'); UPDATE t SET b = 'x' WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2`)
		shop.has("u", "1 a Ax 7; 3 '); DROP TABLE u; -- '); DROP TABLE U; --? 7; 9 c Cd 7")
		hq.then("DELETE FROM t WHERE id > 1")
		shop.has("u", "1 a Ax 7")
		n.equal(n.mapping(shop), "a a NULL; upper(:a) || :b c NULL; 7 d NULL; id k NULL")
		n.equal(shop.lost(), "")
	})
}

func (n targetNet) mapping(shop *site) string {
	return shop.query(strings.Replace(mapping, "%s", n.pick("", "sysremote.")+"SYSREMOTETARGETCOLUMN", 1))
}

func TestTargetThatCannotWorkIsRefusedByName(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq := n.head(twoPeople, "")
		shop := n.remote(`CREATE TABLE narrow(id int PRIMARY KEY, a text); CREATE VIEW seen AS SELECT 1 AS id;
			CREATE TABLE strict(id int PRIMARY KEY, a text, b text, owner text NOT NULL); CREATE TABLE used(id int, a text, b text);
			INSERT INTO used VALUES(5, '', '')`)
		for clauses, want := range map[string]string{
			"NAME narrow":               "the target narrow for table t cannot work: it has no column b",
			"NAME strict":               "its column owner is NOT NULL",
			"NAME seen":                 "not of a table",
			"NAME used":                 "has rows: set Existing",
			"NAME used TYPE CCD":        "it has no column IBMSNAP_COMMITSEQ",
			"NAME used TYPE STOREDPROC": "(operation, suppression_ind, src_commit_lsn, src_trans_time, Xid, id, a, b)",
			"EXPRESSION ('nothing_such(:a)' TARGET c)": n.pick("no such function: nothing_such", "function nothing_such(text) does not exist"),
			`EXPRESSION ('"a" || :b' TARGET c)`:        n.pick("no such column: a", `column "a" does not exist`),
		} {
			hq.admin("DROP TARGET FOR shop TABLE t;" + shopTarget + clauses)
			_, err := hq.Extract(n.Context(), "shop", shop.path, sysremote.Extraction{})
			n.refused(err, want)
		}
	})
}

func TestTargetWithoutAnIndexGetsAdvice(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.head(twoPeople, ""), n.remote("CREATE TABLE t(b text, id int, a text, note text DEFAULT 'n')")
		report, err := hq.Extract(n.Context(), "shop", shop.path, sysremote.Extraction{})
		n.must(err)
		_, advice, _ := strings.Cut(strings.Join(report.Caveats, ""), "Run in its database: ")
		n.equal(advice, n.pick(`CREATE INDEX "t_key" ON "t" ("id");`, `CREATE INDEX ON "public"."t" ("id");`))
		shop.open().write(advice + "INSERT INTO t VALUES('mine', 3, 'mine', 'o')")
		hq.then("INSERT INTO t VALUES(3, 'e', 'f'); UPDATE t SET id = 4 WHERE id = 1")
		shop.has("t", "b 4 a n; d 2 c n; f 3 e o")
		n.equal(shop.lost(), "conflict from shop: b = 'mine', a = 'mine'")
	})
}

const (
	meddling = "DELETE FROM t; INSERT INTO t VALUES(3, 'mine', '')"
	meeting  = "UPDATE t SET a = 'x' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES(3, 'e', ''), (4, 'g', '')"
)

func TestTargetForcesAndSendsNothingUp(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(twoPeople, "", "")
		shop.then(meddling)
		hq.has("t", "1 a b; 2 c d")
		hq.then(meeting)
		shop.has("t", hq.query("SELECT * FROM t"))
		n.equal(hq.lost()+"|"+shop.lost(), "|conflict from shop: a = 'mine'")
	})
}

func TestTargetIgnoresConflictsUntilTheyAreRetried(t *testing.T) {
	onSQLite(t, func(n targetNet) {
		hq, shop := n.targeted(twoPeople, "CONFLICT ACTION IGNORE", "")
		shop.write(meddling)
		hq.then(meeting)
		shop.has("t", "3 mine; 4 g")
		n.equal(shop.lost(), "conflict from hq: id = 1, a = 'x', b = 'b'; conflict from hq: id = 3, a = 'e', b = ''")
		hq.then("UPDATE t SET a = 'later' WHERE id IN (1, 3)")
		n.must(shop.retryAll())
		shop.has("t", "1 later b; 3 later; 4 g")
	})
}

func TestTargetStopsAtAConflict(t *testing.T) {
	onSQLite(t, func(n targetNet) {
		hq, shop := n.targeted(twoPeople, "CONFLICT ACTION STOP", "")
		shop.write("DELETE FROM t WHERE id = 2")
		hq.write("UPDATE t SET a = 'x' WHERE id = 1")
		hq.send()
		hq.write("DELETE FROM t WHERE id = 2; INSERT INTO t VALUES(3, 'e', 'f')")
		hq.send()
		shop.receive()
		n.refused(shop.stopped(), "has no such row (a delete of id = 2), and its CONFLICT ACTION is STOP")
		shop.has("t", "1 x b")
		shop.then("INSERT INTO t VALUES(2, '', ''), (4, 'mine', '')")
		n.must(shop.stopped())
		hq.write("INSERT INTO t VALUES(4, 'g', 'h')")
		hq.send()
		shop.receive()
		n.refused(shop.stopped(), "has a row with the key already")
		hq.order(alterTarget + "CONFLICT ACTION FORCE")
		n.must(shop.stopped())
		shop.has("t", "1 x b; 3 e f; 4 g h")
	})
}

func TestTargetHoldsWhatItRefusesAndRetriesTheNewest(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(people, "EXPRESSION ('"+n.pick("json(:b)", ":b::int")+"' TARGET n)",
			"CREATE TABLE t(id int PRIMARY KEY, a text UNIQUE, b text, n int)")
		shop.write("INSERT INTO t VALUES(0, 'taken', '', 0)")
		hq.then(series(40) + "INSERT INTO t SELECT i, iif(i = 7, 'taken', i), iif(i = 9, 'no number', i) FROM n")
		n.equal(shop.query("SELECT count(*), sum(n) FROM t"), "39 804")
		n.equal(shop.lost(), "held from hq: id = 7, a = 'taken', b = '7'; held from hq: id = 9, a = '9', b = 'no number'")
		n.refused(shop.retryAll(), "the target t does not take it")
		hq.then("UPDATE t SET b = '70' WHERE id = 7; UPDATE t SET b = '90' WHERE id = 9")
		shop.write("DELETE FROM t WHERE id = 0")
		n.must(shop.retryAll())
		n.equal(shop.query("SELECT * FROM t WHERE id IN (7, 9) ORDER BY id"), "7 taken 70 70; 9 9 90 90")
	})
}

func TestTargetOfATableWithoutAKey(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted("CREATE TABLE t(a integer, b text); INSERT INTO t VALUES(1, 'x'), (1, 'x'), (1, 'y'), (NULL, 'z')",
			"COLUMNS (a AS n) EXPRESSION ('upper(:b)' TARGET c)", "CREATE TABLE t(c text, n text CHECK (n <> '5'))")
		hq.then("UPDATE t SET a = 2 WHERE rowid = 1; DELETE FROM t WHERE b > 'x'; INSERT INTO t VALUES(2, 'x'), (5, 'h'), (5, 'h'), (5, 'h')")
		const rows = "SELECT * FROM t ORDER BY 1, 2"
		n.equal(shop.query(rows), "X 1; X 2; X 2")
		hq.then("DELETE FROM t WHERE rowid = (SELECT max(rowid) FROM t)")
		shop.write("CREATE TABLE u AS SELECT * FROM t; DROP TABLE t; ALTER TABLE u RENAME TO t")
		n.must(shop.retryAll())
		n.equal(shop.query(rows), "H 5; H 5; X 1; X 2; X 2")
		shop.write("DELETE FROM t WHERE n = '2'; INSERT INTO t VALUES('X', '1')")
		hq.order(resync)
		n.equal(shop.query(rows), "H 5; H 5; X 1; X 2; X 2")
	})
}

func TestTargetIsSynchronizedWithoutLosingItsOwnRows(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq := n.head(twoPeople, "")
		shop := hq.extractInto(n.remote("CREATE TABLE t(id int PRIMARY KEY, a text UNIQUE, b text); INSERT INTO t VALUES(1, 'old', 'b'), (8, 'kept', '')"),
			sysremote.Extraction{Existing: sysremote.KeepExisting})
		n.settle()
		hq.has("t", "1 a b; 2 c d")
		shop.write("UPDATE t SET b = 'drift' WHERE id = 1; UPDATE t SET id = 9 WHERE id = 2")
		hq.order(resync)
		shop.has("t", "1 a b; 2 c d; 8 kept")
		n.equal(shop.lost(), "conflict from shop: a = 'old'; conflict from shop: id = 9, a = 'c', b = 'd'")
	})
}

func TestTargetReplacesExistingRows(t *testing.T) {
	n := targetNet{net: newNet(t)}
	n.head(twoPeople, "").extractInto(n.remote(people+"INSERT INTO t VALUES(8, '', '')"), sysremote.Extraction{Existing: sysremote.ReplaceExisting}).has("t", "1 a b; 2 c d")
}

func TestTargetConvertsCodePages(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq, shop := n.targeted(people+"INSERT INTO t VALUES(1, CAST(x'c799cc5985' AS TEXT), x'b8b4d6c6')",
			"CODEPAGE 'IBM037' (a) CODEPAGE 'GBK' (b) EXPRESSION ('length(:a || :b)' TARGET c)", "")
		hq.then("INSERT INTO t VALUES(2, NULL, CAST(x'81' AS TEXT)), (3, NULL, x'81')")
		shop.has("t", "1 Größe 复制 7")
		n.equal(shop.lost(), "held from hq: id = 2, a = NULL, b = CAST(x'81' AS TEXT); held from hq: id = 3, a = NULL, b = x'81'")
		hq.then("UPDATE t SET b = x'd6c6' WHERE id = 2; DELETE FROM t WHERE id = 3; UPDATE t SET b = x'81' WHERE id = 1")
		hq.order(resync)
		shop.has("t", "1 Größe 复制 7; 2 NULL 制 NULL")
	})
}

func TestTargetInUTF16HoldsWhatIsNoText(t *testing.T) {
	n := targetNet{net: newNet(t)}
	hq, shop := n.targeted(people, "", "PRAGMA encoding = 'UTF-16le';"+people)
	hq.then("INSERT INTO t VALUES(1, 'Größe', ''), (2, CAST(x'e9' AS TEXT), '')")
	n.equal(shop.query("SELECT hex(a) FROM t"), "47007200F600DF006500")
	n.equal(len(shop.exceptions()), 1)
}

func TestTargetFromPostgres(t *testing.T) {
	onEachEngine(t, func(n targetNet) {
		hq := n.postgres("hq", `CREATE SCHEMA sales; CREATE TYPE mood AS ENUM ('fine');
			CREATE TABLE sales.t(id serial PRIMARY KEY, price numeric(6, 2), "Day" date, m mood); INSERT INTO sales.t VALUES(1, 1.5, '2030-01-02', 'fine')`).top()
		hq.admin(enrolShop + `CREATE TARGET FOR shop TABLE sales.t EXPRESSION ('` + n.pick(`date(:Day, ''+1 day'')`, "(:Day + 1)::text") + `' TARGET next)`)
		shop := hq.extractInto(n.remote(""), sysremote.Extraction{})
		hq.then("UPDATE sales.t SET id = 2, price = 2.25")
		n.equal(shop.query("SELECT id, price, m, next FROM "+n.pick(`"sales.t"`, "sales.t")), "2 2.25 fine 2030-01-03")
	})
}

func TestTargetRoundsAnExpressionAsAnAssignmentWould(t *testing.T) {
	n := targetNet{net: newNet(t), served: true}
	hq, shop := n.targeted(people, "COLUMNS (id) EXPRESSION (':id / 3.0' TARGET third) EXPRESSION (':a' TARGET short)",
		"CREATE TABLE t(id int PRIMARY KEY, third numeric(5, 2), short varchar(2))")
	hq.then("INSERT INTO t VALUES(1, 'ab', ''), (2, 'abc', '')")
	shop.has("t", "1 0.33 ab")
	n.equal(len(shop.exceptions()), 1)
}

func TestRemotesWithOtherTargetsHaveOtherShares(t *testing.T) {
	n := targetNet{net: newNet(t)}
	hq, shop := n.targeted(twoPeople+"CREATE TABLE line(id integer PRIMARY KEY, t REFERENCES t);", "COLUMNS (id, a)", "")
	depot := hq.extract("depot")
	depot.then("UPDATE t SET a = 'x', b = 'secret'")
	shop.has("t", "1 x; 2 x")
	shop.then("PRAGMA foreign_keys = ON; INSERT INTO line VALUES(1, 2)")
	depot.has("line", "1 2")
}
