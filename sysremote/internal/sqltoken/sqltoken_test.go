package sqltoken_test

import (
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

var sqlite, postgres, mixed = syntax.Dialect(), ddl.Dialect(), sqltoken.Mixed().WithColonParameters()

// In each case, «» marks the tokens.
var cases = []struct {
	dialect sqltoken.Dialect
	marked  string
}{
	{sqlite, "«[a ']» «`b``c`» «\"d\"\"\"» «'e''\\'» «x'00'» «e»«'\\'» «'a'»\n«'b'»"},
	{sqlite, "«1» /* a /* b */ «2» -- c\r d\n«-» «-»«1e-5» «0xE»«-»«1» «.5» «a$b» «?» «?1» «:a» «@b» «$c» /* open"},
	{postgres, "«$$a  'b$$» «$t$ $$ $T$ $t$» «a$$» «$1» «E'\\''''» «'\\'» «U&'a'» «u&\"b\" uescape '!'» «u» «&»«'c'»"},
	{postgres, "«E'a' -- it's\r\n '\\''» «'b'» /**/\n«'c'» «'d'» /* a /* b */ c */ -- e\r«f»"},
	{postgres, "«a» «[»«1»«:»«n»«]»«::»«text» «`» «j»«-»«>»«>»«'k'» «$a$ never closed»"},
	{mixed, "«a»«[»«[»«1»«]»«]» «=» «[b c]» «:d» «[»«:\"e f\"»«]» «ARRAY» «[»«]» /* a /* b */ c */ /* d/* */ «1»"},
}

var unmark = strings.NewReplacer("«", "", "»", "")

func TestEachDialectCutsItsOwnForms(t *testing.T) {
	for _, c := range cases {
		sql, got, done := unmark.Replace(c.marked), "", 0
		for _, token := range c.dialect.Scan(sql) {
			got, done = got+sql[done:token.Offset]+"«"+token.Text+"»", token.End()
		}
		if got += sql[done:]; got != c.marked {
			t.Errorf("\n got: %q\nwant: %q", got, c.marked)
		}
	}
}

func TestNamesLoseTheirQuotes(t *testing.T) {
	for sql, want := range map[string]string{
		`"a""b"`: `a"b`, `[a""b]`: `a""b`, "`a``b`": "a`b", `:"a b"`: "a b", `:a`: "a",
		`U&"d\0061t\+000061\\"`: `data\`, `U&"!D83D!DE00\" UESCAPE '!'`: `😀\`,
	} {
		if got := mixed.Scan(sql); len(got) != 1 || got[0].Name() != want {
			t.Errorf("%s gives %v, named %s", sql, got, got[0].Name())
		}
	}
}

func FuzzTokensAddUpToTheSource(f *testing.F) {
	for _, c := range cases {
		f.Add(unmark.Replace(c.marked))
	}
	script := sqltoken.Dialect{BracketNames: true, SlashComments: true, InvisibleSpaces: true, DigitsStartNames: true}
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range []sqltoken.Dialect{sqlite, postgres, mixed, script} {
			addsUp(t, d, sql)
			d.Scan(sql).Rewrite(sqltoken.Reference.Name)
		}
		// SQLite's engine runs what String gives.
		tokens := sqlite.Scan(sql)
		if !slices.EqualFunc(tokens, sqlite.Scan(tokens.String()), func(a, b sqltoken.Token) bool { return a.Text == b.Text }) {
			t.Fatalf("%q reads differently", tokens.String())
		}
	})
}

func addsUp(t *testing.T, d sqltoken.Dialect, sql string) {
	var joined strings.Builder
	for token := range d.All(sql) {
		if token.Text == "" || token.Offset != joined.Len() || token.Kind == sqltoken.Word && token.Name() != token.Text {
			t.Fatalf("%+v after %q", token, joined.String())
		}
		if token.Kind == sqltoken.Unclosed {
			if opening, _ := token.Delimiters(); opening == "" || token.End() != len(sql) {
				t.Fatalf("%+v opens with %q", token, opening)
			}
		}
		joined.WriteString(token.Text)
	}
	if joined.String() != sql {
		t.Fatalf("the tokens add up to %q", joined.String())
	}
}
