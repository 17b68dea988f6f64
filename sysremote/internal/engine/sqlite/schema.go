package sqlite

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// The kinds of object. The last two are tables to SQLite.
const (
	kindTable   = "table"
	kindIndex   = "index"
	kindView    = "view"
	kindTrigger = "trigger"
	kindVirtual = "virtual table"
	kindShadow  = "shadow table"
)

// A schemaObject is one row of sqlite_master.
type schemaObject struct {
	kind, name, sql string
	// table is the one that an index, a trigger or a shadow table belongs to.
	table string
	// age orders objects as they were made. Newer triggers fire first.
	age     int
	trigger syntax.Trigger
	virtual syntax.Virtual
}

// A parsedSchema is the content of sqlite_master at one moment, with what has been derived from it.
type parsedSchema struct {
	conn    *conn.Conn
	objects []*schemaObject
	// named holds all objects but triggers, which have a namespace of their own. The keys of these maps are folded names.
	named     map[string]*schemaObject
	triggers  map[string][]*schemaObject
	tables    map[string]*tableSchema
	cascading map[string][]foreignKey
	virtuals  virtualSchema
}

// A nameSet holds names as SQL compares them.
type nameSet map[string]bool

func (s nameSet) add(name string)      { s[catalog.Fold(name)] = true }
func (s nameSet) has(name string) bool { return s[catalog.Fold(name)] }

func namesOf(tables []*catalog.Table) nameSet {
	names := nameSet{}
	for _, t := range tables {
		names.add(t.Name)
	}
	return names
}

const listObjects = "SELECT type, name, tbl_name, coalesce(sql, '') FROM main.sqlite_master ORDER BY rowid"

func (db *database) loadSchema() (*parsedSchema, error) {
	// Within a transaction, no other connection's change can come into view.
	if !db.conn.InTransaction() {
		if err := db.refreshCaches(); err != nil {
			return nil, err
		}
	}
	if db.parsed != nil {
		return db.parsed, nil
	}
	// A copy of a trigger may name what is gone, and no write to its table would then compile.
	if err := db.tempTriggers.dropAll(); err != nil {
		return nil, err
	}
	rows, err := db.conn.All(listObjects)
	if err != nil {
		return nil, err
	}
	ps := &parsedSchema{conn: db.conn, named: map[string]*schemaObject{},
		triggers: map[string][]*schemaObject{}, tables: map[string]*tableSchema{}}
	for age, row := range rows {
		ps.add(&schemaObject{kind: row[0].Bytes(), name: row[1].Bytes(), table: row[2].Bytes(), sql: row[3].Bytes(), age: age})
	}
	ps.markShadows()
	if ps.isGeoPackage() {
		if err := conn.DefineSpatialFunctions(db.conn); err != nil {
			return nil, err
		}
	}
	ps.virtuals = virtualSchema{ps, map[string]*derivedIndex{}}
	if err := ps.virtuals.findDerived(); err != nil {
		return nil, err
	}
	db.parsed = ps
	return ps, nil
}

func (ps *parsedSchema) add(o *schemaObject) {
	ps.objects = append(ps.objects, o)
	if o.kind == kindTrigger {
		if isApplicationName(o.name) {
			o.trigger = syntax.ParseTrigger(o.sql)
		}
		ps.triggers[catalog.Fold(o.table)] = append(ps.triggers[catalog.Fold(o.table)], o)
		return
	}
	if virtual, ok := syntax.ParseVirtual(o.sql); ok {
		o.kind, o.virtual = kindVirtual, virtual
	}
	ps.named[catalog.Fold(o.name)] = o
}

// find returns the table, view or index of that name, or nil.
func (ps *parsedSchema) find(name string) *schemaObject { return ps.named[catalog.Fold(name)] }

// ofKind returns the application's objects of one kind, oldest first.
func (ps *parsedSchema) ofKind(kind string) []*schemaObject {
	return filtered(ps.objects, func(o *schemaObject) bool {
		return o.kind == kind && isApplicationName(o.name) && isApplicationName(o.table)
	})
}

// triggersOn returns the application's triggers on a table or view.
func (ps *parsedSchema) triggersOn(table string) []*schemaObject {
	return filtered(ps.triggers[catalog.Fold(table)], func(o *schemaObject) bool { return isApplicationName(o.name) })
}

// nameTaken reports whether a new object of that kind could not have that name.
func (ps *parsedSchema) nameTaken(kind, name string) bool {
	if kind != kindTrigger {
		return ps.find(name) != nil
	}
	return slices.ContainsFunc(ps.objects, func(o *schemaObject) bool { return o.kind == kind && catalog.SameName(o.name, name) })
}

// reachable returns these tables and all that a write to them may write, through triggers and the given foreign keys.
func (ps *parsedSchema) reachable(tables []string, children map[string][]foreignKey) nameSet {
	reached := nameSet{}
	for queue := slices.Clone(tables); len(queue) > 0; queue = queue[1:] {
		if reached.has(queue[0]) {
			continue
		}
		reached.add(queue[0])
		for _, o := range ps.triggersOn(queue[0]) {
			queue = append(queue, o.trigger.Writes...)
		}
		for _, r := range children[catalog.Fold(queue[0])] {
			queue = append(queue, r.child)
		}
	}
	return reached
}

// Fingerprint combines the schema's version, which reveals a table that was dropped and made
// again, with a digest of its text, which reveals a restored file that has the same version.
// The application's own number for its schema is a part of it too, and so is which table a contentless index is taken to follow.
func (s schemaManager) Fingerprint() (string, error) {
	digest := sha256.New()
	var buffer []byte
	err := s.db.conn.Query(listObjects, nil, func(row change.Row) error {
		buffer = row.Append(buffer[:0])
		_, err := digest.Write(buffer)
		return err
	})
	if err != nil {
		return "", err
	}
	ps, err := s.db.loadSchema()
	if err != nil {
		return "", err
	}
	for _, x := range ps.virtuals.implied() {
		digest.Write([]byte(x.name + " " + x.content.name))
	}
	version, err := s.db.conn.Int("PRAGMA schema_version")
	if err != nil {
		return "", err
	}
	own, err := s.db.conn.Int("PRAGMA user_version")
	return fmt.Sprintf("%d-%d-%x", version, own, digest.Sum(nil)[:12]), err
}

// columnNames returns the columns of a table or view.
func columnNames(c *conn.Conn, table string) ([]string, error) {
	rows, err := c.All("SELECT name FROM pragma_table_info(?, 'main')", change.String(table))
	return mapped(rows, func(row change.Row) string { return row[0].Bytes() }), err
}

// dropSQL returns the statement that drops the object.
func (o *schemaObject) dropSQL() string {
	kind := o.kind
	if kind == kindVirtual || kind == kindShadow {
		kind = kindTable
	}
	return "DROP " + strings.ToUpper(kind) + " main." + syntax.Quote(o.name)
}
