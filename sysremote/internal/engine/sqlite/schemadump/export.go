// Package schemadump turns the part of a schema that a remote may have into a dump,
// and any engine's dump into SQLite's SQL. It never writes to a database.
package schemadump

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Engine marks a schema dump as written in SQLite's SQL.
const Engine = "sqlite"

// An exporter works out which parts of the schema a share can have.
type exporter struct {
	schema *dbschema.Schema
	dump   engine.SchemaDump
	// hidden holds, for each table of the share by its folded name, the columns that are not in it.
	hidden map[string]dbschema.NameSet
	// exported holds the tables, views and virtual tables that the remote will have.
	exported dbschema.NameSet
	// copiedOnly holds the virtual tables that are not replicated, but are part of a whole copy.
	copiedOnly dbschema.NameSet
}

// Export is [engine.Schema.Export], without the settings. Each table that has columns must be in the schema.
// counts is a GeoPackage's table of feature counts if each site keeps its own, or else nil.
func Export(ps *dbschema.Schema, tables []*catalog.Table, counts *dbschema.Object) (engine.SchemaDump, error) {
	e := &exporter{schema: ps, dump: engine.SchemaDump{Engine: Engine}}
	e.hidden, e.exported, e.copiedOnly = map[string]dbschema.NameSet{}, dbschema.NameSet{}, dbschema.NameSet{}
	for _, table := range tables {
		if len(table.Columns) == 0 {
			e.copiedOnly.Add(table.Name)
			continue
		}
		s, err := ps.Table(table.Name)
		if err != nil {
			return e.dump, err
		}
		e.hidden[catalog.Fold(table.Name)] = columnsOutside(s, table)
		e.exported.Add(table.Name)
	}
	if err := e.addTables(); err != nil {
		return e.dump, err
	}
	e.addCounts(counts)
	if err := e.addDependants(); err != nil {
		return e.dump, err
	}
	err := e.addPortable()
	return e.dump, err
}

// columnsOutside returns the columns that the catalog's table lacks, and those generated from them.
func columnsOutside(s *dbschema.Table, table *catalog.Table) dbschema.NameSet {
	lacks := func(i int) bool { return s.Columns[i].Generated == nil && table.Column(s.Columns[i].Name) < 0 }
	hidden := dbschema.NameSet{}
	for i, c := range s.Columns {
		if slices.ContainsFunc(s.AddWithSources(nil, i), lacks) {
			hidden.Add(c.Name)
		}
	}
	return hidden
}

func (e *exporter) add(o *dbschema.Object, sql string) {
	e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: o.Kind, Name: o.Name, SQL: sql})
}

func (e *exporter) leaveOut(format string, args ...any) {
	e.dump.LeftOut = append(e.dump.LeftOut, fmt.Sprintf(format, args...))
}

// byName orders objects in a way that VACUUM and a restore do not change.
func byName(objects []*dbschema.Object) []*dbschema.Object {
	slices.SortFunc(objects, func(a, b *dbschema.Object) int { return strings.Compare(a.Name, b.Name) })
	return objects
}

func (e *exporter) addTables() error {
	for _, o := range byName(e.schema.OfKind(dbschema.KindVirtual)) {
		if e.exported.Has(o.Name) {
			e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: o.Kind, Name: o.Name, SQL: e.virtualSQL(o), Table: o.Name})
		}
	}
	for _, o := range byName(e.schema.OfKind(dbschema.KindTable)) {
		if !e.exported.Has(o.Name) {
			continue
		}
		sql, err := e.tableSQL(o)
		if err != nil {
			return err
		}
		e.add(o, sql)
	}
	// Indexes keep their order, since the oldest may be a table's key.
	for _, o := range e.schema.OfKind(dbschema.KindIndex) {
		switch {
		case o.SQL == "" || !e.exported.Has(o.Table):
		case slices.ContainsFunc(syntax.ParseIndex(o.SQL).Names(), e.hidden[catalog.Fold(o.Table)].Has):
			e.leaveOut("The index %s is left out: it needs a column outside the share.", o.Name)
		default:
			e.add(o, syntax.Scan(o.SQL).String())
		}
	}
	return nil
}

// tableSQL returns a table's own text if the remote can have all of it.
func (e *exporter) tableSQL(o *dbschema.Object) (string, error) {
	s, err := e.schema.Table(o.Name)
	if err != nil {
		return "", err
	}
	hidden := e.hidden[catalog.Fold(o.Name)]
	whole := len(hidden) == 0
	drop := func(c syntax.Constraint) bool {
		shared, failure := e.shares(s, c)
		if err = cmp.Or(err, failure); !shared {
			whole = false
			e.leaveOut("The constraint %s of %s is left out: it needs something outside the share.", c.Body, o.Name)
		}
		return !shared
	}
	narrow := syntax.Table{Options: s.Definition.Options}
	for _, c := range s.Definition.Columns {
		if !hidden.Has(c.Name.Name()) {
			narrow.Columns = append(narrow.Columns, c.Without(drop))
		}
	}
	narrow.Constraints = slices.DeleteFunc(slices.Clone(s.Definition.Constraints), drop)
	if whole {
		return o.SQL, err
	}
	dropConstraintNames(&narrow)
	return narrow.SQL(o.Name), err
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
func (e *exporter) shares(s *dbschema.Table, c syntax.Constraint) (bool, error) {
	if slices.ContainsFunc(c.Names(), e.hidden[catalog.Fold(s.Name)].Has) {
		return false, nil
	}
	if !c.Is("FOREIGN", "REFERENCES") {
		return true, nil
	}
	name, columns := c.Parent()
	parent, err := e.schema.Table(name)
	if parent == nil || !e.exported.Has(name) {
		return false, err
	}
	return !slices.ContainsFunc(parent.ParentColumns(columns), e.hidden[catalog.Fold(name)].Has), nil
}

// virtualSQL returns the statement that makes a replicated virtual table, without the columns outside the share.
func (e *exporter) virtualSQL(o *dbschema.Object) string {
	hidden := e.hidden[catalog.Fold(o.Name)]
	if len(hidden) == 0 {
		return o.SQL
	}
	inside, _ := syntax.Scan(o.SQL).Group()
	shared := lists.Filter(inside.Split(","), func(argument syntax.Tokens) bool {
		if argument[0].Is("+") {
			argument = argument[1:]
		}
		return argument.At(1).Is("=") || !hidden.Has(argument.At(0).Name())
	})
	arguments := syntax.Commas(lists.Map(shared, syntax.Tokens.String))
	return "CREATE VIRTUAL TABLE " + syntax.Quote(o.Name) + " USING " + o.Virtual.Module + "(" + arguments + ")"
}

// CountsColumn marks a GeoPackage's table of feature counts in a dump. Without the mark, as from the first release, it is replicated.
const CountsColumn = "feature_count"

// addCounts gives a remote that has a GeoPackage's list of layers the table to count their features in.
func (e *exporter) addCounts(counts *dbschema.Object) {
	if counts != nil && e.exported.Has("gpkg_contents") && !e.exported.Has(counts.Name) {
		e.exported.Add(counts.Name)
		e.dump.Objects = append(e.dump.Objects, engine.Object{Kind: dbschema.KindTable, Name: counts.Name, SQL: counts.SQL, Column: CountsColumn})
	}
}

// IsReplicated reports whether an object of a dump is a table whose rows are sent. A virtual table is one if it names itself as its Table.
func IsReplicated(o engine.Object) bool {
	return o.Kind == dbschema.KindTable && o.Column != CountsColumn || o.Kind == dbschema.KindVirtual && o.Table != ""
}
