package enginetest

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// find tells a row and its count.
func (s *site) find(identity ...change.Value) string {
	s.Helper()
	found, count, err := s.rows().Find(identity)
	s.check(err)
	return fmt.Sprint(found, count)
}

func TestRowsAreFoundByTheirKey(t *testing.T) {
	onSite(t, filled, func(s *site) {
		s.within(func() {
			equal(s, s.find(num(2), absent), "[2 'b'] 1")
			equal(s, s.find(num(3), absent), "[] 0")
			equal(s, must(s.rows().Update(row(num(1), absent), row(num(5), absent))), true)
			equal(s, must(s.rows().Update(row(num(1), absent), row(absent, null))), false)
			equal(s, must(s.rows().Delete(row(num(2), absent))), true)
			equal(s, must(s.rows().Delete(row(num(2), absent))), false)
		})
		s.wantContent("[5 'a']")
	})
}

func TestEqualRowsAreCountedAndWrittenOneAtATime(t *testing.T) {
	onSite(t, keyless, func(s *site) {
		s.within(func() {
			equal(s, s.find(num(1), text("x")), "[1 'x'] 2")
			equal(s, s.find(num(2), null), "[2 NULL] 1")
			equal(s, s.find(num(2), absent), "[2 NULL] 1")
			must(s.rows().Insert(row(num(1), text("x"))))
			must(s.rows().Update(row(num(1), text("x")), row(num(9), absent)))
			must(s.rows().Delete(row(num(1), text("x"))))
			equal(s, s.find(num(1), text("x")), "[1 'x'] 1")
		})
		s.write("UPDATE t SET a = 1 WHERE a = 9")
		s.within(func() { equal(s, s.find(num(1), text("x")), "[1 'x'] 2") })
	})
}

func TestManyEqualRowsAreEachFoundOnce(t *testing.T) {
	onSite(t, "CREATE TABLE t(kind bigint, done bigint);"+series(240)+"INSERT INTO t SELECT i % 2, 0 FROM n", func(s *site) {
		s.within(func() {
			rows := s.rows()
			// The rows come back to their first value, so that those are found which were written after the search had passed.
			for _, step := range [][2]change.Value{{num(0), num(1)}, {num(1), num(0)}, {num(0), num(2)}} {
				for i := range 320 {
					identity := row(change.Int(i%2), step[0])
					equal(s, slices.Equal(must(rows.FindOne(identity)), identity), i < 240)
					equal(s, must(rows.Update(identity, row(absent, step[1]))), i < 240)
				}
			}
			for i := range 130 {
				equal(s, must(rows.Delete(row(num(1), num(2)))), i < 120)
			}
			equal(s, s.find(num(0), num(2)), "[0 2] 120")
		})
	})
}

func TestInsertReturnsTheRowAsStored(t *testing.T) {
	onSite(t, strict, func(s *site) {
		s.within(func() { equal(s, fmt.Sprint(must(s.rows().Insert(row(text("3"), absent, absent)))), "[3 NULL 7]") })
	})
}

func TestAnUpdateStoresWhatItIsGivenOrTellsWhatItStored(t *testing.T) {
	onSite(t, "CREATE TABLE t(id bigint PRIMARY KEY, price numeric(5, 2)); INSERT INTO t VALUES(1, 0)", func(s *site) {
		s.within(func() {
			identity, want := row(num(1), absent), row(num(1), change.Float(1.5))
			if rows, rewrites := s.rows().(engine.Respeller); rewrites {
				equal(s, must(rows.Rewrite(row(num(2), absent), want)) == nil, true)
				want = must(rows.Rewrite(identity, want))
			} else {
				must(s.rows().Update(identity, want))
			}
			equal(s, s.find(identity...), fmt.Sprint(want, 1))
		})
	})
}

func TestValuesAreStoredAndCapturedExactly(t *testing.T) {
	want := []change.Row{
		row(change.Int(int64(math.MinInt64)), change.Float(math.Nextafter(0.3, 1)), text(""), change.BlobOf("")),
		row(num(0), null, null, null),
		row(num(1), change.Float(math.Inf(-1)), text("NULL"), change.BlobOf(`\x00`)),
		row(change.Int(int64(math.MaxInt64)), change.Float(5e-324), text("it's\t\\N\r\n🚢 "), change.BlobOf("\x00\xff")),
	}
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, "CREATE TABLE t(n bigint, f double precision, v text, b "+k.bytes+")")
		for _, r := range want {
			s.within(func() {
				equal(s, must(s.Apply(s.table("t"), []change.Change{insert(r...)})), 1)
				equal(s, fmt.Sprint(must(s.rows().Insert(r))), fmt.Sprint(r))
				equal(s, s.find(r...), fmt.Sprint(r, 2))
			})
			s.write("DELETE FROM t")
			s.wantCaptured(fmt.Sprintf("-t%v; -t%[1]v", r))
		}
	})
}

func TestARefusalChangesNothingAndTheTransactionGoesOn(t *testing.T) {
	onSite(t, strict, func(s *site) {
		s.within(func() {
			must(s.rows().Insert(row(num(3), text("c"), num(3))))
			for _, c := range []struct {
				set   change.Row
				clash bool
			}{
				{row(num(1), absent, absent), true},
				{row(num(9), text("a"), absent), true},
				{row(num(9), absent, null), false},
				{row(num(9), absent, num(0)), false},
			} {
				_, err := s.rows().Insert(c.set)
				equal(s, s.refused(err), c.clash)
				_, err = s.rows().Update(row(num(2), absent, absent), c.set)
				equal(s, s.refused(err), c.clash)
			}
			must(s.rows().Insert(row(num(4), null, num(4))))
		})
		s.wantContent("[1 'a' 1] [2 'b' 2] [3 'c' 3] [4 NULL 4]")
	})
}

func TestRivalsHoldARowsUniqueValues(t *testing.T) {
	const schema = `CREATE TABLE t(id bigint PRIMARY KEY, u text DEFAULT 'b' UNIQUE, mail text, live bigint);
		CREATE UNIQUE INDEX by_mail ON t(lower(mail)) WHERE live = 1;
		INSERT INTO t VALUES(1, 'a', NULL, 0), (2, 'b', NULL, 0), (3, NULL, 'Ann', 1);`
	onSite(t, schema, func(s *site) {
		rivals := func(values ...change.Value) string {
			var told []string
			for _, rival := range must(s.rows().UniqueConflicts(values)) {
				told = append(told, fmt.Sprint(rival.Row[0], rival.Unique.Columns[:1]))
			}
			slices.Sort(told)
			return fmt.Sprint(told)
		}
		s.within(func() {
			equal(s, rivals(num(1), text("b"), null, null), "[1 [0] 2 [1]]")
			equal(s, rivals(num(9), absent, null, null), "[2 [1]]")
			equal(s, rivals(num(9), null, text("ANN"), num(1)), "[3 [2]]")
			equal(s, rivals(num(9), null, text("ANN"), num(0)), "[]")
		})
	})
}

func TestScanLetsItsCallerUseTheDatabaseOrGiveUp(t *testing.T) {
	onSite(t, simple+"CREATE TABLE copy(id bigint);"+series(2500)+"INSERT INTO t SELECT i, 'a' FROM n", func(s *site) {
		s.within(func() {
			enough := errors.New("enough")
			equal(s, errors.Is(s.rows().Scan(func(change.Row) error { return enough }), enough), true)
			s.check(s.rows().Scan(func(r change.Row) error {
				if r[0].Int()%100 != 0 {
					return nil
				}
				equal(s, s.find(r[0], absent), fmt.Sprint(r, 1))
				_, err := s.Rows(s.table("copy")).Insert(row(r[0]))
				return err
			}))
		})
		equal(s, s.ask("SELECT count(DISTINCT id) FROM copy"), "25")
	})
}

func TestForeignKeysNeitherActNorRefuseAndOrphansAreCounted(t *testing.T) {
	onSite(t, family, func(s *site) {
		key := s.table("t").ForeignKeys[0]
		s.within(func() {
			equal(s, must(s.rows().Orphans(key, nil)), 0)
			must(s.Rows(s.table("parent")).Delete(row(num(1))))
			must(s.rows().Insert(row(num(40), num(9))))
		})
		s.wantContent("[10 1] [20 2] [30 NULL] [40 9]")
		s.reading(func() {
			equal(s, must(s.rows().Orphans(key, nil)), 2)
			equal(s, must(s.rows().Orphans(key, []change.Row{row(num(1)), row(num(2))})), 1)
		})
	})
}
