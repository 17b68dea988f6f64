package sqlite

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// A site is a database file with its agent's connection and its application's.
type site struct {
	testing.TB
	engine.DB
	path   string
	app    *sql.DB
	tables []*catalog.Table
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// must fails the test by a panic, so that it can wrap a call.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T comparable](t failer, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got  %v\nwant %v", got, want)
	}
}

func contains(t failer, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Fatalf("%q lacks %q", got, want)
	}
}

func application(t testing.TB, path string) *sql.DB {
	app := must(sql.Open("sqlite", path+"?_pragma=synchronous(off)"))
	app.SetMaxOpenConns(1)
	t.Cleanup(func() { app.Close() })
	return app
}

func open(t testing.TB, path string, o Options) engine.DB {
	t.Helper()
	db, err := Open(path, o)
	check(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

// plainSite makes a database that captures nothing.
func plainSite(t testing.TB, schema string) *site {
	t.Helper()
	s := &site{TB: t, path: filepath.Join(t.TempDir(), "site.db")}
	s.app = application(t, s.path)
	if schema != "" {
		s.write(schema)
	}
	s.DB = open(t, s.path, Options{Create: true})
	must(s.Exec("PRAGMA synchronous = OFF"))
	s.describe()
	return s
}

// newSite captures all tables but those whose names start with "local".
func newSite(t testing.TB, schema string) *site {
	t.Helper()
	s := plainSite(t, schema)
	s.install()
	return s
}

func (s *site) describe() {
	s.tables = slices.DeleteFunc(must(s.Schema().Describe()), func(t *catalog.Table) bool { return dbschema.HasPrefix(t.Name, "local") })
	for i, table := range s.tables {
		table.ID = change.TableID(i + 1)
	}
}

func (s *site) install() {
	s.Helper()
	s.within(func() { check(s, s.Capture().Install(s.tables)) })
}

func (s *site) within(work func()) {
	s.Helper()
	check(s, s.Begin())
	work()
	check(s, s.Commit())
}

func (s *site) write(script string) {
	s.Helper()
	_, err := s.app.Exec(script)
	check(s, err)
}

func (s *site) table(name string) *catalog.Table {
	return (&catalog.Catalog{Tables: s.tables}).Table(name)
}

func (s *site) rows(table string) engine.Rows { return s.Rows(s.table(table)) }

// query returns a query's rows as text.
func (s *site) query(sql string) string {
	s.Helper()
	var rows []string
	check(s, s.Query(sql, nil, func(row change.Row) error {
		rows = append(rows, fmt.Sprint(row))
		return nil
	}))
	return strings.Join(rows, " ")
}

// content returns every captured table, exactly and in a fixed order.
func (s *site) content() string {
	var rows []string
	for _, table := range s.tables {
		check(s, s.Rows(table).Scan(func(row change.Row) error {
			rows = append(rows, fmt.Sprint(table.Name, row))
			return nil
		}))
	}
	slices.Sort(rows)
	return strings.Join(rows, "\n")
}

func collect(into *[]change.Change, more bool) func(*change.Change) (bool, error) {
	return func(c *change.Change) (bool, error) {
		kept := *c
		kept.Old, kept.New = slices.Clone(c.Old), slices.Clone(c.New)
		*into = append(*into, kept)
		return more, nil
	}
}

// drain reads and clears all that was captured.
func (s *site) drain() (changes []change.Change) {
	s.Helper()
	s.within(func() {
		_, end, err := s.Capture().Read(0, collect(&changes, true))
		check(s, err)
		equal(s, end, true)
		check(s, s.Capture().Clear())
	})
	return changes
}

// story tells changes as "+t[1 2]; t[1 2]>[1 3]; -t[1 3]; commit".
func (s *site) story(changes []change.Change) string {
	return strings.Join(lists.Map(changes, func(c change.Change) string {
		if c.Op == change.Commit {
			return "commit"
		}
		switch name := s.byID(c.Table).Name; c.Op {
		case change.Insert:
			return fmt.Sprint("+", name, c.New)
		case change.Delete:
			return fmt.Sprint("-", name, c.Old)
		default:
			return fmt.Sprint(name, c.Old, ">", c.New)
		}
	}), "; ")
}

func (s *site) byID(id change.TableID) *catalog.Table {
	return (&catalog.Catalog{Tables: s.tables}).TableByID(id)
}

// replay applies changes as they would be sent, and demands that each finds the row exactly as it was.
func (s *site) replay(t failer, changes []change.Change) {
	t.Helper()
	check(t, s.Begin())
	for _, c := range changes {
		if c.Op == change.Commit {
			continue
		}
		table, told := s.byID(c.Table), s.story([]change.Change{c})
		if c.Old != nil {
			if found, _, err := s.Rows(table).Find(table.Identity(c.Old)); err != nil || !slices.Equal(found, c.Old) {
				t.Fatalf("%s finds %v (%v) in %s", told, found, err, s.story(changes))
			}
		}
		if n, err := s.Apply(table, []change.Change{asSent(table, c)}); n != 1 {
			t.Fatalf("%s is refused (%v) in %s", told, err, s.story(changes))
		}
	}
	check(t, s.Commit())
}

func asSent(table *catalog.Table, c change.Change) change.Change {
	if c.Op == change.Update {
		c.New = slices.Clone(c.New)
		for i := range c.New {
			if c.New[i] == c.Old[i] {
				c.New[i] = change.Value{}
			}
		}
	}
	if c.Old != nil {
		c.Old = table.Identity(c.Old)
	}
	return c
}

// extract builds a new site with these tables' rows.
func (s *site) extract(tables []*catalog.Table) *site {
	s.Helper()
	remote := plainSite(s.TB, "")
	dump := must(s.Schema().Export(tables))
	remote.within(func() {
		check(s, build(remote.DB, dump, func() error {
			for _, table := range tables {
				check(s, s.Rows(table).Scan(func(row change.Row) error {
					_, err := remote.Rows(table).Insert(row)
					return err
				}))
			}
			return s.Schema().CopyExtras(remote.DB, dump)
		}))
		remote.tables = tables
		check(s, remote.Capture().Install(tables))
	})
	return remote
}

type absent struct{}

// row makes a row of ints, floats, strings, byte slices, nil and absent{}.
func row(values ...any) change.Row {
	return lists.Map(values, func(v any) change.Value {
		switch v := v.(type) {
		case int:
			return change.Int(v)
		case float64:
			return change.Float(v)
		case string:
			return change.String(v)
		case []byte:
			return change.Bytes(v)
		case nil:
			return change.NullValue()
		default:
			return change.Value{}
		}
	})
}

func series(n int) string {
	return fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) ", n)
}

func build(db engine.DB, dump engine.SchemaDump, load func() error) error {
	_, err := db.Schema().Build(dump, load)
	return err
}
