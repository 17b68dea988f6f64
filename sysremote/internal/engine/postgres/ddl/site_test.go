package ddl

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/engine/sqlite"
	"example.org/dbremote/testsuite/servers"
)

// A site is a database of either engine, with as much of an agent as a schema needs.
type site interface {
	schema() schemaSide
	within(work func())
	rows(*catalog.Table) []change.Row
	insert(*catalog.Table, change.Row)
	write(script string) error
	ask(query string) string
}

type schemaSide interface {
	Describe() ([]*catalog.Table, error)
	Export([]*catalog.Table) (engine.SchemaDump, error)
	RefineTypes(engine.SchemaDump, []*catalog.Table) (engine.SchemaDump, error)
	Build(engine.SchemaDump, func() error) ([]string, error)
}

// must and check fail the test by a panic, so that they can wrap a call.
func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func mentions(t testing.TB, got any, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%v lacks %q", got, want)
		}
	}
}

type postgresSite struct {
	*Schema
	conn *pgx.Conn
}

func newPostgres(t testing.TB, script string) postgresSite {
	config := must(pgx.ParseConfig(servers.SharedPostgres(t).NewDatabase(t).OwnerURL))
	for name, value := range values.SessionSettings {
		config.RuntimeParams[name] = value
	}
	conn := must(pgx.ConnectConfig(context.Background(), config))
	t.Cleanup(func() { conn.Close(context.Background()) })
	s := postgresSite{New(conn), conn}
	check(s.write(script))
	return s
}

func (s postgresSite) schema() schemaSide        { return s.Schema }
func (s postgresSite) write(script string) error { return s.db.exec(script) }
func (s postgresSite) ask(query string) string {
	return must(s.db.queryText("SELECT (" + query + ")::text"))
}

func (s postgresSite) within(work func()) {
	check(s.db.exec("BEGIN"))
	work()
	check(s.db.exec("COMMIT"))
}

func columnList(t *catalog.Table) string {
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	return portable.List(names)
}

func (s postgresSite) rows(t *catalog.Table) (rows []change.Row) {
	list := columnList(t)
	result := s.conn.PgConn().ExecParams(context.Background(), "SELECT "+list[1:len(list)-1]+" FROM "+QuotedName(t), nil, nil, nil, nil)
	for result.NextRow() {
		var row change.Row
		for i, text := range result.Values() {
			row = append(row, values.For(t.Columns[i].Type).FromText(text))
		}
		rows = append(rows, row)
	}
	must(result.Close())
	return rows
}

func (s postgresSite) insert(t *catalog.Table, row change.Row) {
	var casts []string
	texts := make([][]byte, len(row))
	for i, v := range row {
		codec := values.For(t.Columns[i].Type)
		if casts = append(casts, fmt.Sprintf("$%d::%s", i+1, codec.Cast())); v.Kind() != change.Null {
			texts[i] = must(codec.ToText([]byte{}, v))
		}
	}
	insert := "INSERT INTO " + QuotedName(t) + columnList(t) + " OVERRIDING SYSTEM VALUE VALUES (" + strings.Join(casts, ", ") + ")"
	must(s.conn.PgConn().ExecParams(context.Background(), insert, texts, nil, nil, nil).Close())
}

type sqliteSite struct {
	db  engine.DB
	app *sql.DB
}

func newSQLite(t testing.TB, script string) sqliteSite {
	path := filepath.Join(t.TempDir(), "site.db")
	s := sqliteSite{app: must(sql.Open("sqlite", path+"?_pragma=synchronous(off)"))}
	if script != "" {
		check(s.write(script))
	}
	s.db = must(sqlite.Open(path, sqlite.Options{Create: true}))
	t.Cleanup(func() {
		s.app.Close()
		s.db.Close()
	})
	return s
}

func (s sqliteSite) schema() schemaSide                      { return s.db.Schema() }
func (s sqliteSite) insert(t *catalog.Table, row change.Row) { must(s.db.Rows(t).Insert(row)) }

func (s sqliteSite) write(script string) error {
	_, err := s.app.Exec(script)
	return err
}

func (s sqliteSite) ask(query string) (answer string) {
	check(s.app.QueryRow("SELECT CAST((" + query + ") AS TEXT)").Scan(&answer))
	return answer
}

func (s sqliteSite) within(work func()) {
	check(s.db.Begin())
	work()
	check(s.db.Commit())
}

func (s sqliteSite) rows(t *catalog.Table) (rows []change.Row) {
	check(s.db.Rows(t).Scan(func(row change.Row) error {
		rows = append(rows, slices.Clone(row))
		return nil
	}))
	return rows
}

func table(s site, name string) *catalog.Table {
	return (&catalog.Catalog{Tables: must(s.schema().Describe())}).Table(name)
}

// share returns a site's tables, without the tables and the columns ("t.c") that are hidden.
func share(s site, hidden ...string) (tables []*catalog.Table) {
	for _, t := range must(s.schema().Describe()) {
		if t.Key = nil; !slices.Contains(hidden, t.Name) {
			t.Columns = slices.DeleteFunc(t.Columns, func(c catalog.Column) bool { return slices.Contains(hidden, t.Name+"."+c.Name) })
			tables = append(tables, t)
		}
	}
	return tables
}

// blueprint returns a share's as it arrives in a message, and what stayed behind.
func blueprint(s site, tables []*catalog.Table) (plan engine.SchemaDump, leftOut []string) {
	s.within(func() {
		exported := must(s.schema().RefineTypes(must(s.schema().Export(tables)), tables))
		check(json.Unmarshal(must(json.Marshal(exported)), &plan))
		leftOut = exported.LeftOut
	})
	return plan, leftOut
}

// extract copies a share, checks that every value has arrived exactly, and returns what was left out.
func extract(t *testing.T, from, to site, hidden ...string) []string {
	t.Helper()
	tables := share(from, hidden...)
	plan, leftOut := blueprint(from, tables)
	to.within(func() {
		leftOut = append(leftOut, must(to.schema().Build(plan, func() error {
			for _, source := range tables {
				target := table(to, source.Name)
				for _, row := range from.rows(source) {
					to.insert(target, row)
				}
			}
			return nil
		}))...)
	})
	for _, source := range tables {
		equal(t, content(to, table(to, source.Name)), content(from, source))
	}
	return leftOut
}

func content(s site, t *catalog.Table) string {
	var lines []string
	for _, row := range s.rows(t) {
		lines = append(lines, fmt.Sprint([]change.Value(row)))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

// update builds a site's present blueprint at a live remote.
func update(from, to site) (leftOut []string) {
	plan, _ := blueprint(from, share(from))
	to.within(func() { leftOut = must(to.schema().Build(plan, nil)) })
	return leftOut
}
