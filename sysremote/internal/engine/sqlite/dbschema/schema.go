// Package dbschema reads a SQLite database's schema, and works out what follows from it: each table's key and
// constraints, how its columns compare, and which virtual tables are indexes of others. It never writes.
package dbschema

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// The kinds of object. The last two are tables to SQLite.
const (
	KindTable   = "table"
	KindIndex   = "index"
	KindView    = "view"
	KindTrigger = "trigger"
	KindVirtual = "virtual table"
	KindShadow  = "shadow table"
)

// An Object is one row of sqlite_master.
type Object struct {
	Kind, Name, SQL string
	// Table is the one that an index, a trigger or a shadow table belongs to.
	Table string
	// Age orders objects as they were made. Newer triggers fire first.
	Age     int
	Trigger syntax.Trigger
	Virtual syntax.Virtual
}

// A Schema is the content of sqlite_master at one moment, with what has been derived from it.
type Schema struct {
	Conn    *conn.Conn
	Objects []*Object
	// named holds all objects but triggers, which have a namespace of their own. The keys of these maps are folded names.
	named     map[string]*Object
	Triggers  map[string][]*Object
	tables    map[string]*Table
	cascading map[string][]ForeignKey
	Virtuals  Virtuals
}

// ListObjects is the query for all objects, oldest first.
const ListObjects = "SELECT type, name, tbl_name, coalesce(sql, '') FROM main.sqlite_master ORDER BY rowid"

// Read reads the main database of a connection. It also defines the functions that a GeoPackage's triggers call.
func Read(c *conn.Conn) (*Schema, error) {
	rows, err := c.All(ListObjects)
	if err != nil {
		return nil, err
	}
	ps := &Schema{Conn: c, named: map[string]*Object{},
		Triggers: map[string][]*Object{}, tables: map[string]*Table{}}
	for age, row := range rows {
		ps.add(&Object{Kind: row[0].Bytes(), Name: row[1].Bytes(), Table: row[2].Bytes(), SQL: row[3].Bytes(), Age: age})
	}
	ps.markShadows()
	if ps.IsGeoPackage() {
		if err := conn.DefineSpatialFunctions(c); err != nil {
			return nil, err
		}
	}
	ps.Virtuals = Virtuals{ps, map[string]*DerivedIndex{}}
	if err := ps.Virtuals.findDerived(); err != nil {
		return nil, err
	}
	return ps, nil
}

func (ps *Schema) add(o *Object) {
	ps.Objects = append(ps.Objects, o)
	if o.Kind == KindTrigger {
		if IsApplicationName(o.Name) {
			o.Trigger = syntax.ParseTrigger(o.SQL)
		}
		ps.Triggers[catalog.Fold(o.Table)] = append(ps.Triggers[catalog.Fold(o.Table)], o)
		return
	}
	if virtual, ok := syntax.ParseVirtual(o.SQL); ok {
		o.Kind, o.Virtual = KindVirtual, virtual
	}
	ps.named[catalog.Fold(o.Name)] = o
}

// Find returns the table, view or index of that name, or nil.
func (ps *Schema) Find(name string) *Object { return ps.named[catalog.Fold(name)] }

// IsKind reports whether there is an object of that name and kind.
func (ps *Schema) IsKind(name, kind string) bool {
	o := ps.Find(name)
	return o != nil && o.Kind == kind
}

// OfKind returns the application's objects of one kind, oldest first.
func (ps *Schema) OfKind(kind string) []*Object {
	return lists.Filter(ps.Objects, func(o *Object) bool {
		return o.Kind == kind && IsApplicationName(o.Name) && IsApplicationName(o.Table)
	})
}

// TriggersOn returns the application's triggers on a table or view.
func (ps *Schema) TriggersOn(table string) []*Object {
	return lists.Filter(ps.Triggers[catalog.Fold(table)], func(o *Object) bool { return IsApplicationName(o.Name) })
}

// NameTaken reports whether a new object of that kind could not have that name.
func (ps *Schema) NameTaken(kind, name string) bool {
	if kind != KindTrigger {
		return ps.Find(name) != nil
	}
	return slices.ContainsFunc(ps.Objects, func(o *Object) bool { return o.Kind == kind && catalog.SameName(o.Name, name) })
}

// Reachable returns these tables and all that a write to them may write, through triggers and the given foreign keys.
func (ps *Schema) Reachable(tables []string, children map[string][]ForeignKey) NameSet {
	reached := NameSet{}
	for queue := slices.Clone(tables); len(queue) > 0; queue = queue[1:] {
		if reached.Has(queue[0]) {
			continue
		}
		reached.Add(queue[0])
		for _, o := range ps.TriggersOn(queue[0]) {
			queue = append(queue, o.Trigger.Writes...)
		}
		for _, r := range children[catalog.Fold(queue[0])] {
			queue = append(queue, r.Child)
		}
	}
	return reached
}

// ColumnNames returns the columns of a table or view.
func ColumnNames(c *conn.Conn, table string) ([]string, error) {
	rows, err := c.All("SELECT name FROM pragma_table_info(?, 'main')", change.String(table))
	return lists.Map(rows, func(row change.Row) string { return row[0].Bytes() }), err
}

// DropSQL returns the statement that drops the object.
func (o *Object) DropSQL() string {
	kind := o.Kind
	if kind == KindVirtual || kind == KindShadow {
		kind = KindTable
	}
	return "DROP " + strings.ToUpper(kind) + " main." + syntax.Quote(o.Name)
}

// Mentions reports whether the object's SQL has that name in it.
func (o *Object) Mentions(name string) bool {
	return slices.ContainsFunc(syntax.Scan(o.SQL), func(t syntax.Token) bool { return t.IsName() && catalog.SameName(t.Name(), name) })
}

// IsNamed reports whether the object has that name, in any letter case.
func (o *Object) IsNamed(name string) bool { return catalog.SameName(o.Name, name) }

// IsGeoPackage reports whether the database has a GeoPackage's list of layers.
func (ps *Schema) IsGeoPackage() bool { return ps.Find("gpkg_contents") != nil }
