package statement_test

import (
	"regexp"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/statement"
)

func TestRewriteTellsColumnsFromOtherWords(t *testing.T) {
	// In each expression, «» marks the columns. Every other word is a column's name too.
	marked := regexp.MustCompile(`«(.*?)»`)
	for _, sql := range []string{
		"«a» = 'a' AND «ab» = 1 /* a */ OR NOT «a» -- a",
		"lower(«lower») = lower («a») AND pg_catalog.lower(«a») = «pg_catalog»",
		"CAST(«text» AS text) = «a»::text COLLATE nocase AND «nocase»",
		"«a»::double precision > «precision» AND CAST(«b» AS character varying(3)) = «varying»",
		"«date» > date '2020-01-01' AND «x» = x'ab' AND «e» = E'\\' a' AND $$ a $$ = «a»",
		"extract(year FROM «date») = «year» AND «a» > interval '1' day to second",
		"«time» AT TIME ZONE «zone» < timestamp with time zone 'now' AND «a»::timestamp with time zone > «b»",
		"CASE «a» WHEN «b» THEN «end» ELSE -«c» END",
		"«like» NOT LIKE «a» ESCAPE «b» AND «match» IS NOT NULL AND «c» IS NOT DISTINCT FROM «d»",
		"«a» NOT BETWEEN «b» AND «c» OR «a» SIMILAR TO «b» OR «a» BETWEEN SYMMETRIC «b» AND «c»",
		"trim(both 'x' FROM «both») = substring(«a» FROM «b» FOR «c»)",
		"make_interval(days => «days», hours := «hours»)",
		"«tags»[«i»] = ANY (ARRAY[«a», «b»]) AND («point»).x > 1.e5 + .5 * «e5»",
		":local + :remote - :old + «old» * «local»",
		"«end»",
		"«tags» [«i»:«n»]  =\r\n $q$ tags  $$ $q$ /* i /* n */ n */ || E'i'\n'\\' n' || U&'n' -- i\n|| «n»->>'n'",
		"true OR «a» IS NULL OR current_date > «b»",
	} {
		columns := map[string]string{}
		for _, word := range regexp.MustCompile(`\w+`).FindAllString(sql, -1) {
			columns[word] = "renamed"
		}
		dialect := ddl.Dialect()
		dialect.ColonParameters = sql[0] == ':'
		got := statement.Rewrite(dialect, marked.ReplaceAllString(sql, "$1"), "t", columns)
		if want := marked.ReplaceAllString(sql, "renamed"); got != want {
			t.Errorf("\n got: %s\nwant: %s", got, want)
		}
	}
}

func TestRewriteSpellsNames(t *testing.T) {
	columns := map[string]string{
		"a": "b", "b": "a", "t": "u", "Unit Price": `net "price"`, "k": "order", "m": "Mixed", "Twin": "upper", "twin": "twin",
	}
	for sql, want := range map[string]string{
		"a < B AND b < A":                "b < a AND a < b",
		"\"a\" + [A] + `b`":              `"b" + "b" + "a"`,
		`[unit price] = "Unit Price"`:    `"net ""price""" = "net ""price"""`,
		"k + m AND[a]":                   `"order" + "Mixed" AND"b"`,
		"T.a + main.t.t + t.other + x.a": `"New T".b + main."New T".u + "New T".other + x.a`,
		`"Twin" = Twin`:                  `"upper" = Twin`,
		"a = 'never closed":              "a = 'never closed",
		"":                               "",
	} {
		if got := statement.Rewrite(syntax.Dialect(), sql, "New T", columns); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
		}
	}
}

func TestRewriteReadsAndAvoidsUnicodeNames(t *testing.T) {
	for sql, want := range map[string]string{
		`U&"\0061" = u&"!0061" UESCAPE '!'`: `"A" = "A"`,
		`u&a`:                               `u& "A" `,
	} {
		if got := statement.Rewrite(ddl.Dialect(), sql, "t", map[string]string{"a": "A"}); got != want {
			t.Errorf("%s\n got: %s\nwant: %s", sql, got, want)
		}
	}
}

func TestRenameRewritesOneTablesFiltersAndRules(t *testing.T) {
	c := newSite()
	run(t, c, `CREATE PUBLICATION p (TABLE product WHERE name <> 'name' SUBSCRIBE BY name, TABLE customer WHERE name <> '');
		RESOLVE UPDATE OF cost ON product BY ':remote || name'`)
	after := c.Table("product")
	before := *after
	before.Columns = slices.Clone(after.Columns)
	after.Columns[1].Name = "follows"
	statement.Rename(c, syntax.Dialect(), &before, after)
	dumps(t, c, `RESOLVE UPDATE OF cost ON product BY ':remote || "follows"';
		CREATE PUBLICATION p (TABLE product WHERE "follows" <> 'name' SUBSCRIBE BY "follows", TABLE customer WHERE name <> '');`)
}

func FuzzRewrite(f *testing.F) {
	f.Add("CAST(t.a AS a) IN (SELECT [a] FROM a) || a(:a, $$a$$)::a[1]")
	f.Fuzz(func(t *testing.T, sql string) {
		for _, d := range []sqltoken.Dialect{syntax.Dialect(), ddl.Dialect()} {
			if got := statement.Rewrite(d, sql, "t", map[string]string{"a": "a"}); got != sql {
				t.Fatalf("no name changed, yet got %q", got)
			}
			renamed := map[string]string{"a": "b c"}
			if first := statement.Rewrite(d, sql, "t", renamed); statement.Rewrite(d, first, "t", renamed) != first {
				t.Fatalf("%q still has the old name", first)
			}
		}
	})
}
