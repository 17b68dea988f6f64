package enginetest

import (
	"slices"
	"testing"
)

// These give the column v, and the text that the row has in it.
var (
	columnSpellings = map[string][]string{
		"sqlite":   {"[v]", "`v` /* a /* b */"},
		"postgres": {`U&"\0076"`, "(ARRAY [v]) [1] /* a /* b */ ' */", "(t).v"},
	}
	stringSpellings = map[string][]string{
		"sqlite":   {"'it''s  :old\r\n-- ?'"},
		"postgres": {"$q$it's  :old\r\n-- ?$q$", "E'it' -- it's\n '\\'s  :old\\r\\n-- ?'", `U&'it''s  :old\000D\000A-- ?'`},
	}
)

func TestExpressionsAreReadAsTheirEngineDoes(t *testing.T) {
	const value = "it's  :old\r\n-- ?"
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, "CREATE TABLE t(id bigint PRIMARY KEY, v text);")
		s.within(func() {
			for _, sql := range slices.Concat(columnSpellings[k.name], stringSpellings[k.name]) {
				sql += " -- the end ) '"
				holds := must(must(s.rows().Condition("'it''s  :old\r\n-- ?' = " + sql))(row(num(1), text(value))))
				labeller := must(s.rows().Label(sql))
				label, _, err := labeller.Row(row(num(1), text(value)))
				if !holds || err != nil || label != labeller.Value(value) {
					s.Errorf("%q holds: %v, and has the label %q: %v", sql, holds, label, err)
				}
			}
			for _, sql := range stringSpellings[k.name] {
				resolve := must(s.rows().Resolver(":local /* it's */ || " + sql + " || :remote -- :other"))
				equal(s, must(resolve(null, text("<"), text(">"))), text("<"+value+">"))
			}
		})
	})
}
