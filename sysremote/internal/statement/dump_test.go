package statement_test

import (
	"encoding/json"
	"errors"
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/statement"
)

// A {word} in a pattern stands for one of that word's patterns.
var patterns = map[string][]string{
	"statement": {
		"GRANT REMOTE TO {remote} {term} {term}", "GRANT REMOTE TO {remote}", "ALTER REMOTE {remote} {term}", "REVOKE REMOTE FROM {remote}",
		"CREATE PUBLICATION {publication} ({part})", "CREATE PUBLICATION {publication} ({part}, {part})",
		"ALTER PUBLICATION {publication} {edit}", "ALTER PUBLICATION {publication} {edit}, {edit}", "DROP PUBLICATION {publication}",
		"CREATE {claim}", "CREATE {claim}", "START {claim}", "STOP {claim}", "SYNCHRONIZE {claim}", "DROP {claim}", "ALTER {claim} SET VALUE {string}",
		"RESOLVE UPDATE {scope} BY {method}", "DROP RESOLVE UPDATE {scope}", "SET GLOBAL AUTOINCREMENT ON {table}", "DROP GLOBAL AUTOINCREMENT ON {table}",
		"CREATE CHANNEL {channel} (TABLE {table}) TYPE {string}", "CREATE CHANNEL {channel}", "DROP CHANNEL {channel}", "ALTER CHANNEL {channel} {move}",
		"CREATE MCG NAME {group} (CHANNEL {channel}) {setting}", "ALTER MCG NAME {group} {setting}", "DROP MCG NAME {group}",
		"CREATE {target} {mapping} {mapping}", "CREATE {target}", "ALTER {target} {mapping}", "ALTER {target} {mapping} {mapping}", "DROP {target}",
	},
	"channel": {"main", "if", `"-7"`},
	"group":   {"name", "synchmode"},
	"move":    {"ADD TABLE {table}", "DROP TABLE {table}", "ADD TO MCG NAME {group}", "REMOVE FROM MCG NAME {group}", "TYPE DEFAULT"},
	"setting": {"SYNCHINTERVAL 5", "SYNCHMODE ATOMIC", "SYNCHMODE IN STEP 7", "SYNCHMODE UNBRIDLED"},
	"target":  {`TARGET FOR {remote} TABLE [Order "Details"]`},
	"mapping": {`NAME "default"`, "NAME a.b", "NAME DEFAULT", "TYPE CCD CONDENSED BEFORE IMAGE PREFIX {string}", "TYPE CCD COMPLETE", "TYPE STOREDPROC",
		"TYPE TABLE", `COLUMNS ("it's" AS as, id)`, "COLUMNS DEFAULT", `EXPRESSION (':"it''s" || '':id'' || :"id"x -- c' TARGET target)`,
		"DROP EXPRESSION target", "CODEPAGE 'gbk' ([it's], id)", "CODEPAGE 'IBM037' (id)", "CODEPAGE DEFAULT (id)", "RENAME COLUMN OFF", "CONFLICT ACTION STOP"},
	"remote":      {"go", `"7--x"`, "type"},
	"publication": {"if", "[a \"b\";]", "to"},
	"term": {"TYPE {string}", "TYPE file", "ADDRESS {string}", "SEND AT '0:00'", "SEND EVERY '100:00:01'", "SEND DEFAULT",
		"MAX MESSAGE 2000", "ONE WAY KEEP 9 DAYS", "TWO WAY", "KEY BLOCKS 1", "SPELLING DJANGO", "SPELLING postgres", "SPELLING DEFAULT",
		"SPELLING DJANGO TIME ZONE 'Europe/Oslo'"},
	"table": {"customer", "invoice", "table", `[Order "Details"]`, "`cache*`", "größe"},
	"part": {"TABLE {table} {clause} {clause}", "TABLE {table} (id) {clause}", "TABLE invoice FOLLOWS customer {clause}",
		"TABLE shipment FOLLOWS customer (receiver)", "TABLE customer {clause}", "ALL TABLES", "ALL TABLES EXCEPT {string}, 'c*'"},
	"clause": {"", "READ ONLY", "WHERE follows /* , */ IN ({string}, 1)", "WHERE\nread", "SUBSCRIBE BY [it's]"},
	"edit":   {"ADD {part}", "ALTER {part}", "DROP TABLE {table}", "RENAME {publication}", "DROP ALL TABLES"},
	"claim":  {"SUBSCRIPTION TO {publication} FOR {remote}", "SUBSCRIPTION TO {publication} ({string}) FOR {remote}"},
	"scope":  {"ON {table}", "OF on, read ON table", `OF "it's" ON [Order "Details"]`},
	"method": {"SUM", "latest", "':old || ''a''''b'' -- c'"},
	"string": {"'north'", "''", "'it''s; --'", "'a\r\ngo\r\n'", "'{any}'"},
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

func expand(t *rapid.T, pattern string) string {
	return placeholder.ReplaceAllStringFunc(pattern, func(word string) string {
		if word == "{any}" {
			return strings.ReplaceAll(rapid.StringN(0, 8, -1).Draw(t, word), "'", "''")
		}
		return expand(t, rapid.SampledFrom(patterns[strings.Trim(word, "{}")]).Draw(t, word))
	})
}

func TestDumpRebuildsAnyTopology(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	subscribed, grouped, targeted := 0, 0, 0
	rapid.Check(t, func(t *rapid.T) {
		c := newSite()
		for range 100 {
			var next catalog.Catalog
			if err := json.Unmarshal([]byte(stored(t, c)), &next); err != nil {
				t.Fatal(err)
			}
			if _, err := statement.Run(expand(t, "{statement}"), &next, lenient{}); err == nil {
				c = &next
				rebuilds(t, c)
				subscribed += len(c.Subscriptions)
				grouped += len(c.Groups)
				targeted += len(c.Targets)
			}
		}
	})
	if subscribed == 0 || grouped == 0 || targeted == 0 {
		t.Errorf("the topologies had %d subscriptions, %d groups and %d targets", subscribed, grouped, targeted)
	}
}

func FuzzRun(f *testing.F) {
	for _, c := range accepted {
		f.Add(c.script)
	}
	for _, c := range slices.Concat(badSyntax, badChannels, badTargets, badPassthrough) {
		f.Add(strings.ReplaceAll(c.script, "§", ""))
	}
	for _, c := range slices.Concat(goodChannels, goodTargets) {
		f.Add(c.script)
	}
	for _, sql := range wholeSQL {
		f.Add(passing + sql + "; PASSTHROUGH STOP")
	}
	for _, sql := range slices.Concat(sqliteFilters, postgresFilters) {
		f.Add("CREATE PUBLICATION p (TABLE product WHERE " + sql + " READ ONLY)")
	}
	f.Fuzz(func(t *testing.T, script string) {
		c := newSite()
		if _, err := statement.Run(script, c, postgres{}); err == nil {
			rebuildsOn(t, c, postgres{})
		}
		c = newSite()
		effects, err := statement.Run(script, c, lenient{})
		said := strings.Join(effects.Notes, "")
		if err == nil {
			rebuilds(t, c)
			passesAgain(t, effects.Passthrough)
		} else {
			said = err.Error()
			if e, ok := errors.AsType[*statement.Error](err); !ok || e.Line < 1 || e.Column < 1 || strings.HasPrefix(e.Cause, "expected ,") {
				t.Fatalf("an error that explains nothing: %#v", err)
			}
		}
		if strings.ContainsFunc(said, unicode.IsControl) {
			t.Fatalf("not fit for a terminal: %q", said)
		}
	})
}
