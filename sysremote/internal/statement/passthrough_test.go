package statement_test

import (
	"reflect"
	"runtime"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/statement"
)

const passing = granted + "PASSTHROUGH ONLY FOR shop; "

// Each of these is one statement.
var wholeSQL = []string{
	"INSERT INTO t VALUES ('a; PASSTHROUGH STOP; it''s', 'c:\\')",
	`INSERT INTO t VALUES (E'\'; PASSTHROUGH STOP;')`,
	"UPDATE \"a;\" SET [b;'] = `c;` -- PASSTHROUGH STOP;\n WHERE d /* ; PASSTHROUGH STOP; */ = '“'",
	"SELECT 1 /* a /* b */ ; */ + 2",
	"SELECT 1 /* files/* */ + 2",
	"SELECT passthrough stop FROM t",
	"SELECT a // b, tags[1], ARRAY[']', ';'], x$y$ FROM t",
	"SELECT (\ngo\n) AS go",
	"CREATE TRIGGER a AFTER UPDATE OF begin ON t WHEN CASE new.a WHEN 1 THEN 1 END BEGIN\n" +
		"UPDATE u SET end = CASE WHEN 1 THEN 2 END; SELECT CASE 1 WHEN 1 THEN RAISE(ROLLBACK, 'END;') END;\nend",
	"create temp trigger a insert on t begin delete from u; end",
	"CREATE TRIGGER begin AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION f()",
	"CREATE TABLE trigger (begin, end)",
	"CREATE FUNCTION f() RETURNS trigger AS $f$ BEGIN PERFORM $$;$$; RETURN NEW; END;\nPASSTHROUGH STOP;\n$f$ LANGUAGE plpgsql",
	"DO $$ BEGIN PERFORM 1; END $$",
	"CREATE OR REPLACE FUNCTION f(a int) RETURNS int BEGIN ATOMIC SELECT CASE WHEN $1 > 0 THEN 1 END; SELECT 2; END",
	"CREATE PROCEDURE p() BEGIN ATOMIC END",
	"CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
}

func TestPassthroughKeepsAStatementWhole(t *testing.T) {
	for _, sql := range wholeSQL {
		for _, end := range []string{";", "\r\ngo\r\n", " ; -- done\n;"} {
			c := newSite()
			var got []string
			for _, s := range run(t, c, passing+sql+end+"SELECT 2"+end+"passthrough /**/ stop"+end+"GRANT REMOTE TO b").Passthrough[0].Statements {
				got = append(got, s.Text)
			}
			if want := []string{sql, "SELECT 2"}; !reflect.DeepEqual(got, want) || c.Peer("b") == nil {
				t.Errorf("got %q, want %q and a remote b", got, want)
			}
		}
	}
}

func TestPassthroughThatRunsHereIsReadAsThisEngineDoes(t *testing.T) {
	for check, statements := range map[statement.Checker][]string{
		sqlite{}:   {"SELECT[a;'] FROM t", "SELECT 1 /* a/* */ + 1", `SELECT e'\'`, "SELECT '*/', $$"},
		postgres{}: {"SELECT tags [1], tags [']']", "SELECT E'a'\n -- ;\n '\\';'", "SELECT a ` b", `SELECT U&'\0061;', U&";"`},
	} {
		effects, err := statement.Run(granted+"PASSTHROUGH FOR shop;"+strings.Join(statements, ";")+"; PASSTHROUGH STOP", newSite(), check)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, sql := range effects.Passthrough[0].Statements {
			got = append(got, sql.Text)
		}
		if !reflect.DeepEqual(got, statements) {
			t.Errorf("\n got: %q\nwant: %q", got, statements)
		}
	}
}

// SQLite ends a comment only at a line feed, and would delete every row.
func TestPassthroughCommentEndsWhereTheScriptsLineDoes(t *testing.T) {
	got := run(t, newSite(), passing+"DELETE FROM t -- one\rWHERE id = 1;\rPASSTHROUGH STOP").Passthrough[0].Statements[0].Text
	if !syntax.Scan(got).Has("WHERE") {
		t.Errorf("got %q", got)
	}
}

func TestPassthroughComesInOrder(t *testing.T) {
	got := run(t, newSite(), `GRANT REMOTE TO a, b, subscription, gone;
CREATE PUBLICATION p (TABLE customer SUBSCRIBE BY region);
CREATE SUBSCRIPTION TO p (1) FOR b, a; CREATE SUBSCRIPTION TO p (2) FOR b;
PASSTHROUGH ONLY FOR subscription, A, gone;
  SELECT 'ö'; SELECT 2;
PASSTHROUGH STOP;
PASSTHROUGH FOR a; PASSTHROUGH STOP; REVOKE REMOTE FROM gone;
PASSTHROUGH FOR SUBSCRIPTION TO p; SELECT 3; PASSTHROUGH STOP;
PASSTHROUGH FOR SUBSCRIPTION TO p (2); SELECT 4; PASSTHROUGH STOP`).Passthrough
	want := []statement.Passthrough{
		{Remotes: []string{"subscription", "a"}, Only: true, Statements: []statement.SQL{{"SELECT 'ö'", 5, 3}, {"SELECT 2", 5, 15}}},
		{Remotes: []string{"a", "b"}, Statements: []statement.SQL{{"SELECT 3", 8, 36}}},
		{Remotes: []string{"b"}, Statements: []statement.SQL{{"SELECT 4", 9, 40}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got: %+v\nwant: %+v", got, want)
	}
}

var badPassthrough = []refusal{
	{"no stop", granted + "§PASSTHROUGH FOR shop; DELETE FROM t;", "never ends"},
	{"stop in a comment", granted + "§PASSTHROUGH FOR shop; DELETE FROM t; -- PASSTHROUGH STOP;", "never ends"},
	{"stop alone", "§PASSTHROUGH STOP", "no PASSTHROUGH is open"},
	{"no remote named", "PASSTHROUGH§; SELECT 1", "expected FOR or ONLY"},
	{"unknown remote", "PASSTHROUGH FOR §shop; SELECT 1; PASSTHROUGH STOP", "there is no remote"},
	{"no subscriber", "CREATE PUBLICATION p (); PASSTHROUGH FOR SUBSCRIPTION TO §p; SELECT 1; PASSTHROUGH STOP", "no remote subscribes"},
	{"nested", passing + "§PASSTHROUGH FOR shop; PASSTHROUGH STOP", "open already"},
	{"no semicolon before the stop", passing + "DELETE FROM t\n§PASSTHROUGH STOP;", "put a semicolon"},
	{"no semicolon after the stop", passing + "§PASSTHROUGH STOP\nGRANT REMOTE TO b", "and a semicolon"},
	{"begin", passing + "§BEGIN; DELETE FROM t; PASSTHROUGH STOP", "the agent's transaction"},
	{"commit", passing + "DELETE FROM t; /**/ §commit; PASSTHROUGH STOP", "the agent's transaction"},
	{"end after a trigger", passing + "CREATE TRIGGER a INSERT ON t BEGIN SELECT 1; END; §END; PASSTHROUGH STOP", "the agent's transaction"},
	{"savepoint", passing + "§SAVEPOINT a; PASSTHROUGH STOP", "the agent's transaction"},
	{"vacuum", passing + "§VACUUM; PASSTHROUGH STOP", "cannot run inside a transaction"},
	{"concurrently", passing + "§CREATE UNIQUE INDEX CONCURRENTLY i ON t (a); PASSTHROUGH STOP", "leave that word out"},
	{"command of a shell", passing + "§.read x.sql\n; PASSTHROUGH STOP", "not SQL"},
	{"open trigger", passing + "§CREATE TRIGGER a INSERT ON t BEGIN SELECT 1 END; PASSTHROUGH STOP", "has no END"},
	{"open parenthesis", passing + "§SELECT (1; PASSTHROUGH STOP", "never closes"},
	{"open string", passing + "SELECT §'a; PASSTHROUGH STOP", "never closed"},
	{"open escaped string", passing + `SELECT §E'a\'; PASSTHROUGH STOP`, "this ' is never closed"},
	{"open dollar quote", passing + "DO §$$ a; PASSTHROUGH STOP", "this $$ is never closed"},
	{"open comment", passing + "§/* PASSTHROUGH STOP", "comment never ends"},
	{"other SQL after the stop", passing + "PASSTHROUGH STOP; §DELETE FROM t", "only administration statements"},
}

func TestBadPassthrough(t *testing.T) { refuseAll(t, badPassthrough) }

func TestHugeScriptsAreRefusedInLittleMemory(t *testing.T) {
	const size = 4<<20 - 200
	fill := func(text string) string { return strings.Repeat(text, size/len(text)) }
	for want, script := range map[string]string{
		"MiB of targets":    "GRANT REMOTE TO a, b; CREATE TARGET FOR a, b TABLE product EXPRESSION ('" + fill("1") + "' TARGET x)",
		"4 MiB":             passing + fill("a") + fill("a"),
		"50000 statements":  passing + fill("a;"),
		"100 deep":          passing + "SELECT " + fill("("),
		"never ends":        passing + "SELECT " + fill("/*/* */1"),
		"50000 words":       target + "EXPRESSION ('" + fill("1+") + "' TARGET x)",
		"is never closed":   passing + "DO $b$" + fill("$a"),
		"has no END":        passing + "CREATE TRIGGER a INSERT ON t BEGIN " + fill("SELECT 1;"),
		"put PASSTHROUGH S": passing + "SELECT " + fill("begin go "),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := statement.Run(script, newSite(), lenient{})
		runtime.ReadMemStats(&after)
		if used := (after.TotalAlloc - before.TotalAlloc) >> 20; err == nil || !strings.Contains(err.Error(), want) || used > 64 {
			t.Errorf("want %q: allocated %d MiB, and got %v", want, used, err)
		}
	}
}

// passesAgain checks that each statement which was cut out of a script is one statement.
func passesAgain(t *testing.T, passed []statement.Passthrough) {
	for _, p := range passed {
		for _, sql := range p.Statements {
			if strings.Count(sql.Text, "/*") > 1 {
				continue // Whether comments nest depends on the rest of the script.
			}
			start := map[bool]string{true: passing, false: granted + "PASSTHROUGH FOR shop; "}[p.Only]
			again, err := statement.Run(start+sql.Text+"; PASSTHROUGH STOP", newSite(), lenient{})
			if err != nil || len(again.Passthrough) != 1 || again.Passthrough[0].Statements[0].Text != sql.Text {
				t.Fatalf("%q became %+v, %v", sql.Text, again.Passthrough, err)
			}
		}
	}
}
