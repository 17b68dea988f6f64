package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// engineName marks a schema dump as written in SQLite's SQL.
const engineName = "sqlite"

func (schemaManager) Engine() string { return engineName }

func (schemaManager) Dialect() sqltoken.Dialect { return syntax.Dialect() }

// An schemaExporter works out which parts of the schema a share can have.
type schemaExporter struct {
	schema *parsedSchema
	dump   engine.SchemaDump
	// hidden holds, for each table of the share by its folded name, the columns that are not in it.
	hidden map[string]nameSet
	// exported holds the tables, views and virtual tables that the remote will have.
	exported nameSet
	// copiedOnly holds the virtual tables that are not replicated, but are part of a whole copy.
	copiedOnly nameSet
}

func (s schemaManager) Export(tables []*catalog.Table) (engine.SchemaDump, error) {
	ps, err := s.db.loadSchema()
	if err != nil {
		return engine.SchemaDump{}, err
	}
	e := &schemaExporter{schema: ps, dump: engine.SchemaDump{Engine: engineName}, hidden: map[string]nameSet{}, exported: nameSet{}}
	e.copiedOnly = nameSet{}
	for _, table := range tables {
		if len(table.Columns) == 0 {
			e.copiedOnly.add(table.Name)
			continue
		}
		r := s.db.rowsOf(table)
		if err := r.bind(); err != nil {
			return e.dump, err
		}
		e.hidden[catalog.Fold(table.Name)] = r.schema.columnsOutside(table)
		e.exported.add(table.Name)
	}
	if err := e.addTables(); err != nil {
		return e.dump, err
	}
	e.addCounts(s.db.ownCounts(ps))
	if err := e.addDependants(); err != nil {
		return e.dump, err
	}
	if err := e.addPortable(); err != nil {
		return e.dump, err
	}
	e.dump.Settings, err = readSettings(s.db.conn)
	return e.dump, err
}

// columnsOutside returns the columns that the catalog's table lacks, and those generated from them.
func (s *tableSchema) columnsOutside(table *catalog.Table) nameSet {
	lacks := func(i int) bool { return s.columns[i].generated == nil && table.Column(s.columns[i].name) < 0 }
	hidden := nameSet{}
	for i, c := range s.columns {
		if slices.ContainsFunc(s.addWithSources(nil, i), lacks) {
			hidden.add(c.name)
		}
	}
	return hidden
}

func (e *schemaExporter) add(o *schemaObject, sql string) {
	e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: o.kind, Name: o.name, SQL: sql})
}

func (e *schemaExporter) leaveOut(format string, args ...any) {
	e.dump.LeftOut = append(e.dump.LeftOut, fmt.Sprintf(format, args...))
}

// byName orders objects in a way that VACUUM and a restore do not change.
func byName(objects []*schemaObject) []*schemaObject {
	slices.SortFunc(objects, func(a, b *schemaObject) int { return strings.Compare(a.name, b.name) })
	return objects
}

func (e *schemaExporter) addTables() error {
	for _, o := range byName(e.schema.ofKind(kindVirtual)) {
		if e.exported.has(o.name) {
			e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: o.kind, Name: o.name, SQL: e.virtualSQL(o), Table: o.name})
		}
	}
	for _, o := range byName(e.schema.ofKind(kindTable)) {
		if !e.exported.has(o.name) {
			continue
		}
		sql, err := e.tableSQL(o)
		if err != nil {
			return err
		}
		e.add(o, sql)
	}
	// Indexes keep their order, since the oldest may be a table's key.
	for _, o := range e.schema.ofKind(kindIndex) {
		switch {
		case o.sql == "" || !e.exported.has(o.table):
		case slices.ContainsFunc(syntax.ParseIndex(o.sql).Names(), e.hidden[catalog.Fold(o.table)].has):
			e.leaveOut("The index %s is left out: it needs a column outside the share.", o.name)
		default:
			e.add(o, syntax.Scan(o.sql).String())
		}
	}
	return nil
}

// tableSQL returns a table's own text if the remote can have all of it.
func (e *schemaExporter) tableSQL(o *schemaObject) (string, error) {
	s, err := e.schema.table(o.name)
	if err != nil {
		return "", err
	}
	hidden := e.hidden[catalog.Fold(o.name)]
	whole := len(hidden) == 0
	drop := func(c syntax.Constraint) bool {
		shared, failure := e.shares(s, c)
		if err = cmp.Or(err, failure); !shared {
			whole = false
			e.leaveOut("The constraint %s of %s is left out: it needs something outside the share.", c.Body, o.name)
		}
		return !shared
	}
	narrow := syntax.Table{Options: s.definition.Options}
	for _, c := range s.definition.Columns {
		if !hidden.has(c.Name.Name()) {
			narrow.Columns = append(narrow.Columns, c.Without(drop))
		}
	}
	narrow.Constraints = slices.DeleteFunc(slices.Clone(s.definition.Constraints), drop)
	if whole {
		return o.sql, err
	}
	dropConstraintNames(&narrow)
	return narrow.SQL(o.name), err
}

// dropConstraintNames removes the names of constraints, which often spell out other columns and tables.
func dropConstraintNames(table *syntax.Table) {
	for i := range table.Constraints {
		table.Constraints[i].Label = nil
	}
	for _, c := range table.Columns {
		for i := range c.Constraints {
			c.Constraints[i].Label = nil
		}
	}
}

// shares reports whether all that a constraint names is in the share.
func (e *schemaExporter) shares(s *tableSchema, c syntax.Constraint) (bool, error) {
	if slices.ContainsFunc(c.Names(), e.hidden[catalog.Fold(s.name)].has) {
		return false, nil
	}
	if !c.Is("FOREIGN", "REFERENCES") {
		return true, nil
	}
	name, columns := c.Parent()
	parent, err := e.schema.table(name)
	if parent == nil || !e.exported.has(name) {
		return false, err
	}
	return !slices.ContainsFunc(parent.parentColumns(columns), e.hidden[catalog.Fold(name)].has), nil
}
