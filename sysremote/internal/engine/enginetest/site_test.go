package enginetest

import (
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	simple = "CREATE TABLE t(id bigint PRIMARY KEY, v text);"
	filled = simple + "INSERT INTO t VALUES(1, 'a'), (2, 'b');"
	strict = `CREATE TABLE t(id bigint PRIMARY KEY, u text UNIQUE, n bigint NOT NULL DEFAULT 7 CHECK (n > 0));
		INSERT INTO t VALUES(1, 'a', 1), (2, 'b', 2);`
	keyless = "CREATE TABLE t(a bigint, b text); INSERT INTO t VALUES(1, 'x'), (1, 'x'), (1, 'X'), (2, NULL);"
	family  = `CREATE TABLE parent(id bigint PRIMARY KEY); INSERT INTO parent VALUES(1), (2);
		CREATE TABLE t(id bigint PRIMARY KEY, up bigint REFERENCES parent(id) ON DELETE CASCADE); INSERT INTO t VALUES(10, 1), (20, 2), (30, NULL);`
)

// A site is a database with its agent's connection and its application's.
type site struct {
	*testing.T
	engine.DB
	app  *sql.DB
	open func() (engine.DB, error)
	// tables are all but those whose names start with "local".
	tables []*catalog.Table
}

func (k kind) empty(t *testing.T) *site {
	s := &site{T: t}
	s.app, s.open = k.create(t)
	t.Cleanup(func() { s.app.Close() })
	s.check(s.app.Ping())
	return s
}

// site makes a database with a schema, and captures its tables.
func (k kind) site(t *testing.T, schema string) *site {
	s := k.empty(t)
	s.write(schema)
	s = s.another()
	s.within(func() {
		s.check(store.New(s.DB).Create())
		s.install()
	})
	return s
}

// another returns the site as another process of the agent's has it.
func (s *site) another() *site {
	other := *s
	other.DB = must(s.open())
	s.Cleanup(func() { other.Close() })
	other.Capture().Use(s.tables)
	return &other
}

func (s *site) describe() {
	c := &catalog.Catalog{Tables: s.tables}
	for _, table := range s.tables {
		c.LastTable = max(c.LastTable, table.ID)
	}
	s.tables = nil
	for _, described := range must(s.Schema().Describe()) {
		if !strings.HasPrefix(described.Name, "local") {
			s.tables = append(s.tables, c.Adopt(described))
		}
	}
}

func (s *site) install() {
	s.describe()
	for _, table := range s.tables {
		table.Captured = true
	}
	s.check(s.Capture().Install(s.tables))
}

// An unexpected is the panic by which must and check end a transaction or a test.
type unexpected struct{ error }

func must[T any](v T, err error) T {
	if err != nil {
		giveUp(err)
	}
	return v
}

func (s *site) check(err error) {
	if err != nil {
		giveUp(err)
	}
}

func giveUp(err error) {
	_, file, line, _ := runtime.Caller(2)
	panic(unexpected{fmt.Errorf("%s:%d: %w", filepath.Base(file), line, err)})
}

// caught returns the error with which must or check has ended work, if any.
func caught(work func()) (err error) {
	defer func() {
		cause := recover()
		if failure, known := cause.(unexpected); known {
			err = failure.error
		} else if cause != nil {
			panic(cause)
		}
	}()
	work()
	return nil
}

func equal[T comparable](s *site, got, want T) {
	s.Helper()
	if got != want {
		s.Errorf("got  %v\nwant %v", got, want)
	}
}

// refused wants a refusal, and reports whether it is a clash.
func (s *site) refused(err error) bool {
	s.Helper()
	refusal, ok := errors.AsType[*engine.ConstraintError](err)
	if !ok || refusal.Reason == "" {
		s.Fatalf("got %v, not a refusal with a reason", err)
	}
	return refusal.Duplicate
}

// within runs work in a transaction, and again if the engine asks for that.
func (s *site) within(work func()) {
	s.Helper()
	const tries = 20
	for try := 1; ; try++ {
		err := caught(func() {
			s.check(s.Begin())
			work()
			s.check(s.Commit())
		})
		if err == nil {
			return
		} else if !errors.Is(err, engine.ErrRetry) || try == tries {
			s.Fatal(err)
		}
		s.check(s.Rollback())
	}
}

func (s *site) reading(work func()) {
	s.Helper()
	s.check(s.BeginRead())
	work()
	s.check(s.Commit())
}

// write runs a script as the application.
func (s *site) write(script string) {
	s.Helper()
	_, err := s.app.Exec(script)
	s.check(err)
}

// ask returns one value as the application sees it.
func (s *site) ask(query string) (value string) {
	s.Helper()
	s.check(s.app.QueryRow(query).Scan(&value))
	return value
}

func (s *site) table(name string) *catalog.Table {
	return (&catalog.Catalog{Tables: s.tables}).Table(name)
}

// rows is the table t.
func (s *site) rows() engine.Rows { return s.Rows(s.table("t")) }

// content returns the rows of t in a fixed order, within a transaction.
func (s *site) content() string {
	s.Helper()
	var rows []string
	s.check(s.rows().Scan(func(row change.Row) error {
		rows = append(rows, fmt.Sprint(row))
		return nil
	}))
	slices.Sort(rows)
	return strings.Join(rows, " ")
}

// wantContent looks at t in a transaction of its own.
func (s *site) wantContent(want string) {
	s.Helper()
	var got string
	s.reading(func() { got = s.content() })
	equal(s, got, want)
}

// tell returns a function for Read, which tells changes as "+t[1 2]", "t[1 2]>[1 3]", "-t[1 3]" and "commit".
func (s *site) tell(story *[]string) func(*change.Change) (bool, error) {
	return func(c *change.Change) (bool, error) {
		told := "commit"
		switch table := (&catalog.Catalog{Tables: s.tables}).TableByID(c.Table); c.Op {
		case change.Commit:
			if c.Flags == change.Atomic {
				told = "commit whole"
			}
		case change.Insert:
			told = fmt.Sprint("+", table.Name, c.New)
		case change.Update:
			told = fmt.Sprint(table.Name, c.Old, ">", c.New)
		case change.Delete:
			told = fmt.Sprint("-", table.Name, c.Old)
		}
		*story = append(*story, told)
		return true, nil
	}
}

// read reads and clears all that was captured, within a transaction.
func (s *site) read() (story []string) {
	s.Helper()
	_, end, err := s.Capture().Read(0, s.tell(&story))
	s.check(err)
	equal(s, end, true)
	s.check(s.Capture().Clear())
	return story
}

// wantCaptured drains the capture. It passes over commits, which an engine need not always prove.
func (s *site) wantCaptured(want string) {
	s.Helper()
	var story []string
	s.within(func() { story = s.read() })
	equal(s, withoutCommits(story), want)
}

func withoutCommits(story []string) string {
	return strings.Join(slices.DeleteFunc(story, func(told string) bool { return strings.HasPrefix(told, "commit") }), "; ")
}

var (
	absent = change.Value{}
	null   = change.NullValue()
	num    = change.Int[int]
	text   = change.String
)

func row(values ...change.Value) change.Row { return values }

// series is a WITH clause that gives n(i) the values 1 to last.
func series(last int) string {
	return fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) ", last)
}
