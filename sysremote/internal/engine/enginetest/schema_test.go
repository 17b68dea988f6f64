package enginetest

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

const shop = `CREATE TABLE parent(id bigint PRIMARY KEY);
	CREATE TABLE t(id bigint PRIMARY KEY, u text NOT NULL DEFAULT 'none' UNIQUE, up bigint REFERENCES parent(id), secret bigint CHECK (secret > 0));
	CREATE INDEX by_secret ON t(secret);`

// outline tells a table's columns, key, unique constraints and foreign keys.
func outline(t *catalog.Table) string {
	var names []string
	for _, column := range t.Columns {
		names = append(names, column.Name)
	}
	keys := []string{}
	for _, key := range t.ForeignKeys {
		keys = append(keys, fmt.Sprintf("%v %s %v", key.Columns, key.Table, key.References))
	}
	return fmt.Sprint(names, t.Key, len(t.Uniques), keys, t.Unfit)
}

const wholeOutline = "[id u up secret] [0] 2 [[2] parent [id]]"

func TestDescribeFindsWhatIdentifiesARow(t *testing.T) {
	const more = `CREATE TABLE pair(a text, b bigint, PRIMARY KEY(b, a)); CREATE TABLE coded(v text, code text NOT NULL UNIQUE);
		CREATE TABLE loose(code text UNIQUE); CREATE VIEW seen AS SELECT id FROM t`
	onSite(t, shop+more, func(s *site) {
		equal(s, len(s.tables), 5)
		equal(s, outline(s.table("t")), wholeOutline)
		equal(s, fmt.Sprint(len(s.table("pair").Key), s.table("coded").Key, s.table("loose").Key), "2 [1] []")
		u := s.table("t").Columns[1]
		equal(s, u.NotNull && strings.Contains(u.Default, "'none'"), true)
	})
}

func TestFingerprintIgnoresRows(t *testing.T) {
	onSite(t, simple, func(s *site) {
		var before string
		s.reading(func() { before = must(s.Schema().Fingerprint()) })
		s.write("INSERT INTO t VALUES(1, 'a')")
		other := s.another()
		other.reading(func() { equal(s, must(other.Schema().Fingerprint()), before) })
	})
}

// export returns a blueprint as it arrives, and the text that it travels as.
func (s *site) export(tables ...*catalog.Table) (plan engine.SchemaDump, encoded string) {
	s.Helper()
	s.reading(func() { encoded = string(must(json.Marshal(must(s.Schema().Export(tables))))) })
	s.check(json.Unmarshal([]byte(encoded), &plan))
	return plan, encoded
}

// build builds a blueprint, and loads rows into t.
func (s *site) build(plan engine.SchemaDump, rows ...change.Row) {
	s.Helper()
	s.within(func() {
		must(s.Schema().Build(plan, func() error {
			s.describe()
			for _, r := range rows {
				must(s.rows().Insert(r))
			}
			return nil
		}))
		s.describe()
	})
}

func narrowed(t *catalog.Table, columns int) *catalog.Table {
	narrow := *t
	narrow.Columns, narrow.ForeignKeys = t.Columns[:columns], nil
	return &narrow
}

func TestBuildMakesWhatWasExported(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		hq, remote := k.site(t, shop), k.empty(t).another()
		plan, encoded := hq.export(hq.tables...)
		_, again := hq.another().export(hq.tables...)
		equal(hq, again, encoded)
		remote.build(plan, row(num(1), absent, null, num(5)))
		remote.build(plan)
		equal(remote, outline(remote.table("t")), wholeOutline)
		remote.wantContent("[1 'none' NULL 5]")
		_, err := remote.app.Exec("UPDATE t SET secret = 0")
		equal(remote, err != nil, true)
		remote.write("DROP INDEX by_secret")
	})
}

func TestBuildTranslatesWhatAnotherEngineExported(t *testing.T) {
	onEach(t, func(t *testing.T, from kind) {
		onEach(t, func(t *testing.T, to kind) {
			hq, remote := from.site(t, shop), to.empty(t).another()
			plan, _ := hq.export(hq.tables...)
			hq.reading(func() { plan = must(hq.Schema().RefineTypes(plan, hq.tables)) })
			equal(hq, plan.Engine, hq.Schema().Engine())
			remote.build(plan, row(num(1), absent, null, num(5)))
			equal(remote, outline(remote.table("t")), wholeOutline)
			remote.wantContent("[1 'none' NULL 5]")
		})
	})
}

func TestExportNamesNothingOutsideTheShare(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		hq, remote := k.site(t, shop), k.empty(t).another()
		plan, encoded := hq.export(narrowed(hq.table("t"), 3))
		if strings.Contains(encoded, "secret") || strings.Contains(encoded, "parent") {
			t.Errorf("it names too much: %s", encoded)
		}
		remote.build(plan)
		equal(remote, outline(remote.table("t")), "[id u up] [0] 2 []")
	})
}

func TestBuildAddsMissingColumnsAndKeepsRows(t *testing.T) {
	onEach(t, func(t *testing.T, k kind) {
		hq, remote := k.site(t, shop), k.empty(t).another()
		narrow, _ := hq.export(narrowed(hq.table("t"), 2))
		remote.build(narrow, row(num(1), text("a")))
		whole, _ := hq.export(hq.tables...)
		remote.build(whole)
		remote.wantContent("[1 'a' NULL NULL]")
	})
}

// withdraw has the site follow a blueprint without the last column of t.
func (s *site) withdraw() {
	was := s.table("t")
	now := was.Narrowed(func(i int) bool { return i < len(was.Columns)-1 })
	a := engine.Alteration{To: must(s.Schema().Export([]*catalog.Table{now})), Tables: []engine.AlteredTable{{Here: was, Was: was, Now: now}}}
	a.From = must(s.Schema().Export([]*catalog.Table{was}))
	// Views are the site's own.
	a.From.Objects = slices.DeleteFunc(a.From.Objects, func(o engine.Object) bool { return o.Kind == "view" })
	must(s.Schema().ApplyAlteration(a))
	s.install()
}

func TestARemovedColumnTakesItsIndexesAlong(t *testing.T) {
	onSite(t, filled+"CREATE INDEX by_v ON t(v)", func(s *site) {
		s.within(s.withdraw)
		s.wantContent("[1] [2]")
	})
}

func TestARemovedColumnThatIsNeededIsEmptied(t *testing.T) {
	onSite(t, filled+"CREATE VIEW needs AS SELECT v FROM t", func(s *site) {
		s.within(s.withdraw)
		equal(s, s.ask("SELECT count(*) || ' ' || count(v) FROM needs"), "2 0")
	})
}

func TestTheNextIdFollowsTheSequence(t *testing.T) {
	const far = 5_000_000_000
	onEach(t, func(t *testing.T, k kind) {
		s := k.site(t, "CREATE TABLE plain(v text PRIMARY KEY); CREATE TABLE t(id "+k.autoKey+", v text); INSERT INTO t(v) VALUES('a'), ('b')")
		table := s.table("t")
		equal(s, table.AutoKey && !s.table("plain").AutoKey, true)
		key := table.KeyCounter()
		sequence := func() string {
			at, err := s.Counters().Read([]catalog.TableCounter{key})
			s.check(err)
			return fmt.Sprint(at[0].Last, at[0].Movable)
		}
		s.within(func() {
			s.check(s.Counters().Prepare(key))
			s.install()
			equal(s, sequence(), "2 true")
			equal(s, fmt.Sprint(s.Counters().Highest(key, 1)), "1 true <nil>")
			equal(s, fmt.Sprint(s.Counters().Highest(key, 0)), "0 false <nil>")
			s.check(s.Counters().Set(key, far-1))
			s.check(s.Counters().Set(key, 7))
			equal(s, fmt.Sprint(s.Counters().Draw(key)), "5000000000 <nil>")
			equal(s, sequence(), "5000000000 true")
		})
		s.write("INSERT INTO t(v) VALUES('c')")
		s.wantCaptured("+t[5000000001 'c']")
		s.reading(func() { equal(s, sequence(), "5000000001 true") })
	})
}
