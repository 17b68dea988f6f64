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

// engineName marks a blueprint as written in SQLite's SQL.
const engineName = "sqlite"

func (schema) Engine() string { return engineName }

func (schema) Dialect() sqltoken.Dialect { return syntax.Dialect() }

// An exporter works out which parts of the schema a share can have.
type exporter struct {
	*layout
	plan engine.Blueprint
	// hidden holds, for each table of the share by its folded name, the columns that are not in it.
	hidden map[string]nameSet
	// exported holds the tables, views and virtual tables that the remote will have.
	exported nameSet
}

func (s schema) Export(tables []*catalog.Table) (engine.Blueprint, error) {
	l, err := s.layout()
	if err != nil {
		return engine.Blueprint{}, err
	}
	e := &exporter{layout: l, plan: engine.Blueprint{Engine: engineName}, hidden: map[string]nameSet{}, exported: nameSet{}}
	for _, table := range tables {
		r := s.access(table)
		if err := r.bind(); err != nil {
			return e.plan, err
		}
		e.hidden[catalog.Fold(table.Name)] = r.shape.outside(table)
		e.exported.add(table.Name)
	}
	if err := e.addTables(); err != nil {
		return e.plan, err
	}
	if err := e.addDependants(s.database); err != nil {
		return e.plan, err
	}
	if err := e.addPortable(); err != nil {
		return e.plan, err
	}
	e.plan.Settings, err = s.settings()
	return e.plan, err
}

// outside returns the columns that a table lacks, and those generated from them.
func (s *shape) outside(table *catalog.Table) nameSet {
	lacks := func(i int) bool { return s.columns[i].generated == nil && table.Column(s.columns[i].name) < 0 }
	hidden := nameSet{}
	for i, c := range s.columns {
		if slices.ContainsFunc(s.mention(nil, i), lacks) {
			hidden.add(c.name)
		}
	}
	return hidden
}

func (e *exporter) add(o *object, sql string) {
	e.plan.Objects = append(e.plan.Objects, engine.Object{Kind: o.kind, Name: o.name, SQL: sql})
}

func (e *exporter) leaveOut(format string, args ...any) {
	e.plan.LeftOut = append(e.plan.LeftOut, fmt.Sprintf(format, args...))
}

// byName orders objects in a way that VACUUM and a restore do not change.
func byName(objects []*object) []*object {
	slices.SortFunc(objects, func(a, b *object) int { return strings.Compare(a.name, b.name) })
	return objects
}

func (e *exporter) addTables() error {
	for _, o := range byName(e.all(kindTable)) {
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
	for _, o := range e.all(kindIndex) {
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
func (e *exporter) tableSQL(o *object) (string, error) {
	s, err := e.shape(o.name)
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
	narrow := syntax.Table{Options: s.parsed.Options}
	for _, c := range s.parsed.Columns {
		if !hidden.has(c.Name.Name()) {
			narrow.Columns = append(narrow.Columns, c.Without(drop))
		}
	}
	narrow.Constraints = slices.DeleteFunc(slices.Clone(s.parsed.Constraints), drop)
	if whole {
		return o.sql, err
	}
	dropLabels(&narrow)
	return narrow.SQL(o.name), err
}

// dropLabels removes the names of constraints, which often spell out other columns and tables.
func dropLabels(table *syntax.Table) {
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
func (e *exporter) shares(s *shape, c syntax.Constraint) (bool, error) {
	if slices.ContainsFunc(c.Names(), e.hidden[catalog.Fold(s.name)].has) {
		return false, nil
	}
	if !c.Is("FOREIGN", "REFERENCES") {
		return true, nil
	}
	name, columns := c.Parent()
	parent, err := e.shape(name)
	if parent == nil || !e.exported.has(name) {
		return false, err
	}
	return !slices.ContainsFunc(parent.referred(columns), e.hidden[catalog.Fold(name)].has), nil
}
