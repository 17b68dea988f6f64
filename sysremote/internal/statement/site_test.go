package statement_test

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/statement"
)

// newSite returns the catalog of a site made with init --empty.
func newSite() *catalog.Catalog {
	c := &catalog.Catalog{Site: "hq", Address: "hq"}
	table := func(name string, columns ...string) *catalog.Table {
		c.LastTable++
		t := &catalog.Table{ID: c.LastTable, Name: name, Key: []int{0}, AutoKey: true}
		for i, column := range columns {
			// Ids that are not positions catch a mix-up of the two.
			t.Columns = append(t.Columns, catalog.Column{ID: change.ColumnID(10 + i), Name: column})
		}
		c.Tables = append(c.Tables, t)
		return t
	}
	refer := func(t *catalog.Table, to, references string, columns ...int) {
		t.ForeignKeys = append(t.ForeignKeys, catalog.ForeignKey{Columns: columns, Table: to, References: strings.Fields(references)})
	}
	table("product", "id", "name", "price", "cost", "active").Columns[1].NotNull = true
	customer := table("customer", "id", "region", "name", "code", "last_invoice", "parent")
	refer(customer, "invoice", "id", 4)
	refer(customer, "customer", "id", 5)
	refer(table("invoice", "id", "customer", "total"), "customer", "id", 1)
	refer(table("invoice_line", "id", "invoice"), "invoice", "id", 1)
	shipment := table("shipment", "id", "sender", "receiver")
	refer(shipment, "customer", "id", 1)
	refer(shipment, "customer", "code", 2)
	stock := table("stock", "shop", "product", "qty", "counted")
	stock.Key, stock.AutoKey = []int{0, 1}, false
	refer(table("recount", "id", "shop", "product"), "stock", "shop product", 1, 2)
	journal := table("journal", "at", "text")
	journal.Key, journal.AutoKey = nil, false
	table("search", "id", "text").Unfit = "it is a virtual table"
	table(`Order "Details"`, "id", "Unit Price", "it's")
	table("table", "key", "follows", "read", "on", "go")
	table("cache*", "id")
	table("cache", "id")
	table("django_session", "id")
	table("größe", "id")
	return c
}

// newMiddleSite is north, a remote of hq that has its invoices from there.
func newMiddleSite() *catalog.Catalog {
	c := newSite()
	c.Site, c.Address, c.Depth = "north", "north", 1
	c.Peers = []*catalog.Peer{{Name: "hq", Address: "office", Consolidated: true, Terms: catalog.Terms{LinkName: "ftp"}}}
	invoice := c.Table("invoice")
	invoice.Inherited, invoice.GlobalKeys = true, true
	c.Rules = []catalog.Rule{{Table: invoice.ID, Method: catalog.BySum}}
	return c
}

// sqlite has a real database judge expressions.
type sqlite struct{}

func (sqlite) Dialect() sqltoken.Dialect { return syntax.Dialect() }

func (sqlite) Label(t *catalog.Table, expression string) error {
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return err
	}
	defer db.Close()
	var columns []string
	for _, c := range t.Columns {
		columns = append(columns, "NULL AS ["+c.Name+"]")
	}
	_, err = db.Exec(fmt.Sprintf("SELECT (%s) FROM (SELECT %s)", expression, strings.Join(columns, ", ")))
	return err
}

func (s sqlite) Condition(t *catalog.Table, expression string) error { return s.Label(t, expression) }

func (s sqlite) Resolver(t *catalog.Table, expression string) error {
	return s.Label(t, regexp.MustCompile(`:(old|local|remote)\b`).ReplaceAllString(expression, "0"))
}

func (sqlite) HasLink(name string) bool { return name == "mail" || name == "ftp" }

// lenient takes any expression, which leaves the most to the language itself.
type lenient struct{}

func (lenient) Dialect() sqltoken.Dialect { return syntax.Dialect() }

func (lenient) Condition(*catalog.Table, string) error { return nil }
func (lenient) Label(*catalog.Table, string) error     { return nil }
func (lenient) Resolver(*catalog.Table, string) error  { return nil }

func (lenient) HasLink(string) bool { return true }

// postgres takes any expression, and has it read as PostgreSQL does.
type postgres struct{ lenient }

func (postgres) Dialect() sqltoken.Dialect { return ddl.Dialect() }

func run(t *testing.T, c *catalog.Catalog, script string) statement.Effects {
	t.Helper()
	effects, err := statement.Run(script, c, sqlite{})
	if err != nil {
		t.Fatalf("%s\nfailed: %v", script, err)
	}
	return effects
}

// refused runs a script in which § marks where the error must point.
func refused(t *testing.T, c *catalog.Catalog, marked, want string) {
	t.Helper()
	before, after, _ := strings.Cut(marked, "§")
	lines := regexp.MustCompile(`\r\n|\r|\n`).Split(strings.TrimPrefix(before, "\ufeff"), -1)
	line, column := len(lines), len([]rune(lines[len(lines)-1]))+1
	_, err := statement.Run(before+after, c, sqlite{})
	e, ok := errors.AsType[*statement.Error](err)
	if !ok || e.Line != line || e.Column != column || !strings.Contains(e.Error(), want) {
		t.Errorf("%.300s\n got: %v\nwant: line %d, column %d: ...%s...", marked, err, line, column, want)
	}
}

// dumps checks the topology, whatever the layout.
func dumps(t *testing.T, c *catalog.Catalog, want string) {
	t.Helper()
	oneLine := func(text string) string {
		return strings.Join(strings.Fields(strings.ReplaceAll(text, "(\n  ", "(")), " ")
	}
	if got := oneLine(statement.Dump(c)); got != oneLine(want) {
		t.Errorf("\n got: %s\nwant: %s", got, oneLine(want))
	}
}

type failer interface {
	Fatalf(format string, args ...any)
}

func stored(t failer, c *catalog.Catalog) string {
	text, err := json.Marshal(c)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return string(text)
}

func rebuilds(t failer, c *catalog.Catalog) { rebuildsOn(t, c, lenient{}) }

func rebuildsOn(t failer, c *catalog.Catalog, check statement.Checker) {
	dump, fresh := statement.Dump(c), newSite()
	if _, err := statement.Run(dump, fresh, check); err != nil {
		t.Fatalf("the dump fails: %v\n%s", err, dump)
	}
	if got, want := stored(t, fresh), stored(t, c); got != want {
		t.Fatalf("the dump\n%s\ngives %s\n  not %s", dump, got, want)
	}
}
