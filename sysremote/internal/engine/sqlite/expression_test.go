package sqlite

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
)

const typed = `CREATE TABLE t(n INT, s TEXT COLLATE NOCASE, "any", r REAL, twice AS (n * 2), padded COLLATE RTRIM)`

func TestConditionSeesTheDeclaredTypes(t *testing.T) {
	s := plainSite(t, typed)
	for sql, want := range map[string]bool{
		"n = '7'": true, "T.s = 'north' -- why": true, "twice = 14": true, `"any" = 7`: false, "r": false, "n IS TRUE": true,
		"CASE WHEN n IS NOT NULL THEN s END NOT LIKE 'x%' AND CAST(n AS TEXT) IN ('7')": true, "date('2020-01-01', '+1 day') > '2020'": true,
	} {
		equal(t, must(must(s.rows("t").Condition(sql))(row(7, "North", "7", nil, nil))), want)
	}
}

func TestUnusableExpressions(t *testing.T) {
	s := plainSite(t, typed)
	for sql, want := range map[string]string{
		"": "empty", "1) OR (1": "parentheses", "1; DROP TABLE t": "semicolon", "s = 'a": "quote", "n IN (SELECT 1)": "subquery", "n IN t": "no column t",
		"random() > 0": "non-deterministic", "s < date('NOW')": "time", "s < date()": "time", "s < CURRENT_DATE": "non-deterministic",
		`s = "north"`: "single quotes", "other.n = 1": "reads table other", "rowid = 1": "no column", "n = ?": "parameters",
		"count(*)": "aggregate", "mine(n)": "mine", "n n": "syntax", "n, s": "cannot be used", "s COLLATE mine = 'a'": "collation",
	} {
		_, err := s.rows("t").Condition(sql)
		contains(t, fmt.Sprint(err), want)
		_, err = s.rows("t").Label(sql)
		contains(t, fmt.Sprint(err), want)
	}
}

func TestLabels(t *testing.T) {
	s := plainSite(t, typed)
	for _, c := range []struct {
		sql, value string
		matches    bool
	}{
		{"n", "7", true}, {"[N]", " 7.0", true}, {"n", "7x", false}, {"t.s", "NORTH", true}, {"s COLLATE BINARY", "NORTH", false},
		{"any", "7", true}, {"any", "07", false}, {"r", "2.50", true}, {"twice", "14", true}, {"n % 4", "3", true},
		{"lower(s)", "north", true}, {"lower(s)", "North", false}, {"padded", "a  ", true},
	} {
		ps := must(s.rows("t").Label(c.sql))
		label, ok, err := ps.Row(row(7, "North", 7.0, 2.5, "a "))
		check(t, err)
		if !ok || (label == ps.Value(c.value)) != c.matches {
			t.Errorf("%v: the row's label is %q and the value's %q", c, label, ps.Value(c.value))
		}
		_, ok, err = ps.Row(row(nil, nil, nil, nil, nil))
		equal(t, ok || err != nil, false)
	}
}

func TestResolver(t *testing.T) {
	r := plainSite(t, typed).rows("t")
	equal(t, must(must(r.Resolver(":local + :REMOTE - :old"))(change.Int(1), change.Int(10), change.Int(100))), change.Int(109))
	equal(t, must(must(r.Resolver("':old' || :old"))(change.Int(1), change.Int(2), change.Int(3))), change.String(":old1"))
	for _, sql := range []string{":other", "n + 1", "(SELECT 1)", ":old +", "1), (2"} {
		_, err := r.Resolver(sql)
		contains(t, fmt.Sprint(err), "cannot be used")
	}
}

func TestCompareAndCanonicalAgreeWithSQLite(t *testing.T) {
	values := row(1, 1.0, 1.5, -0.5, "1", " 1 ", "1.0", "1e0", "1.5", "0x1", "a", "A", "a ", "B", "a\x00b", "a\x00c", "é", "Ā", "", []byte("a"),
		1e300, math.Inf(1), float64(1<<63), "9223372036854775807", "9223372036854775808", "9007199254740993", float64(1<<53))
	for _, encoding := range []string{"UTF-8", "UTF-16le"} {
		s := plainSite(t, "PRAGMA encoding = '"+encoding+"';"+typed)
		for _, v := range values {
			must(s.rows("t").Insert(slices.Repeat(change.Row{v}, 5)))
		}
		for i, c := range s.tables[0].Columns {
			sql := fmt.Sprintf("SELECT a.rowid - 1, b.rowid - 1, (a.%[1]s > b.%[1]s) - (a.%[1]s < b.%[1]s) FROM t AS a, t AS b", c.Name)
			check(t, s.Query(sql, nil, func(row change.Row) error {
				r, a, b, want := s.rows("t"), values[row[0].Int()], values[row[1].Int()], int(row[2].Int())
				if r.Compare(i, a, b) != want || (r.Canonical(i, a) == r.Canonical(i, b)) != (want == 0) {
					t.Errorf("%s in %s: %v against %v should give %d", c.Name, encoding, a, b, want)
				}
				return nil
			}))
		}
	}
}
