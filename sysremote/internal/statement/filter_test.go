package statement_test

import (
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/statement"
)

var commonFilters = []string{
	"name  =  'a  b;, ) READ ONLY -- /* //'",
	"name = 'a\r\ngo\r\n''b'\n\tAND cost - -1 > 1.5e-3 + .5",
	"name ->> '$.a' = \"a  ,)\" -- it's ) ;\n  OR a$b$ = a$$ /* ' , */ AND x'00' <> ''",
	"product.follows IN (1, 2) AND follows",
}

var sqliteFilters = append([]string{"[a  ,) ']  = `b  ;`` )`", "1 /* a /* b */ + 2", `e = '\'`}, commonFilters...)

var postgresFilters = append([]string{
	"name = $$bay  7$$", "name = $é_1$ $$ ', ) ; -- // \n go \n TABLE $é_1$", `name = E'it\'s,  )\\'`,
	`U&"n\0061me" = U&'a  !0062' UESCAPE '!'`, "name = E'a' -- it's\n  '\\',  b'", "1 /* a /* b */ ) , ' */ + 2",
	"tags [1:2]  && ARRAY['a]',  'b,']", "price::numeric(5, 2) > 1 AND product.table", "a ` b",
}, commonFilters...)

func publish(t *testing.T, check statement.Checker, parts string) (*catalog.Catalog, catalog.Article) {
	t.Helper()
	c := newSite()
	if _, err := statement.Run("CREATE PUBLICATION p ("+parts+")", c, check); err != nil {
		t.Fatalf("%s\nfailed: %v", parts, err)
	}
	rebuildsOn(t, c, check)
	return c, c.Publications[0].Articles[0]
}

func TestFilterIsKeptAsItWasTyped(t *testing.T) {
	for check, filters := range map[statement.Checker][]string{lenient{}: sqliteFilters, postgres{}: postgresFilters} {
		for _, sql := range filters {
			for _, after := range []string{" ", " -- ) it's\n", " /* , */ ", " // )\r\n"} {
				typed := sql + after
				_, a := publish(t, check, "TABLE product WHERE "+typed+"SUBSCRIBE BY "+typed+"READ ONLY, TABLE cache WHERE "+typed)
				if a.Where != sql || a.SubscribeBy != sql || !a.ReadOnly {
					t.Errorf("%q became %+v", typed, a)
				}
			}
		}
	}
}

func TestFilterLosesWhatOnlyAScriptKnows(t *testing.T) {
	for typed, want := range map[string]string{
		"cost -// minus\n- 1":        "cost -\n- 1",
		"active -- only\rAND cost":   "active -- only\nAND cost",
		"active\u00a0AND\u200b cost": "active AND  cost",
		"نام\u200cخ = '\u00a0'":      "نام\u200cخ = '\u00a0'",
	} {
		if _, a := publish(t, lenient{}, "TABLE product WHERE "+typed); a.Where != want {
			t.Errorf("%q became %q, not %q", typed, a.Where, want)
		}
	}
}

func TestWhereMayBeAName(t *testing.T) {
	c := newSite()
	c.Table("cache").Name, c.Table("product").Columns[1].Name = "where", "where"
	run(t, c, `CREATE PUBLICATION where (TABLE main.where WHERE id, TABLE product (id, where) WHERE id, TABLE table WHERE read);
		ALTER PUBLICATION IF EXISTS where RENAME TO where-table; ALTER PUBLICATION where-table ALTER TABLE where WHERE 1, RENAME where;
		GRANT REMOTE TO where TYPE mail`)
	dumps(t, c, `CREATE PUBLICATION where (TABLE where WHERE 1, TABLE product (id, where) WHERE id, TABLE table WHERE read);
		GRANT REMOTE TO where TYPE mail;`)
}

func TestFiltersThatDifferOnlyInSpacingMayOverlap(t *testing.T) {
	run(t, newSite(), "CREATE PUBLICATION a (TABLE product (id, name) WHERE cost > 1); "+
		"CREATE PUBLICATION b (TABLE product WHERE cost /* net */\n > 1); "+shop+onBoth)
}

func TestDumpOfAStoredFilterThatEndsInAComment(t *testing.T) {
	c, _ := publish(t, postgres{}, "TABLE product WHERE active READ ONLY")
	c.Publications[0].Articles[0].Where = `name = E'\'' -- x'`
	fresh := newSite()
	if _, err := statement.Run(statement.Dump(c), fresh, postgres{}); err != nil || !fresh.Publications[0].Articles[0].ReadOnly {
		t.Errorf("%v:\n%s", err, statement.Dump(fresh))
	}
}
