package ddl

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// An exporter works out which objects of the schema a share can have.
type exporter struct {
	relationList
	*dependencyGraph
	dump engine.SchemaDump
	// shared holds the names of the columns that the remote will have, for each table and partition.
	shared map[uint32]map[string]bool
	added  map[objectAddress]bool
}

// Export implements [engine.Schema].
func (s *Schema) Export(tables []*catalog.Table) (engine.SchemaDump, error) {
	e := &exporter{dump: engine.SchemaDump{Engine: engineName}, shared: map[uint32]map[string]bool{},
		added: map[objectAddress]bool{}}
	var err error
	if e.relationList, err = s.db.readRelations(""); err != nil {
		return e.dump, err
	}
	if e.dependencyGraph, err = s.db.readDependencies(); err != nil {
		return e.dump, err
	}
	for _, t := range tables {
		r := e.table(t.Name)
		if r == nil {
			return e.dump, fmt.Errorf("%w: %s", ErrNoTable, t.Name)
		}
		e.share(r, t)
	}
	roots := slices.DeleteFunc(slices.Clone(e.relationList), func(r *relation) bool { return !r.isTable() || !e.shares(r.OID, 0) })
	for _, r := range roots {
		e.addTable(r)
	}
	for _, r := range roots {
		for _, part := range append([]*relation{r}, e.partitions(r)...) {
			e.addTableObjects(part)
		}
		e.addInheritance(r)
		if err := e.addPortable(s.db, r, (&catalog.Catalog{Tables: tables}).Table(r.catalogName())); err != nil {
			return e.dump, err
		}
	}
	e.addViews()
	return e.dump, nil
}

// RefineTypes implements [engine.Schema]. A column's type already says all that it can hold.
func (s *Schema) RefineTypes(dump engine.SchemaDump, _ []*catalog.Table) (engine.SchemaDump, error) {
	return dump, nil
}

func (e *exporter) share(r *relation, t *catalog.Table) {
	columns := map[string]bool{}
	for _, a := range r.Columns {
		sources := []string{a.Name}
		if a.Generated != "" {
			sources = r.names(a.Sources)
		}
		columns[a.Name] = !slices.ContainsFunc(sources, func(name string) bool { return t.Column(name) < 0 })
	}
	family := append(e.partitions(r), r)
	for _, part := range family {
		if slices.ContainsFunc(part.names(part.PartitionColumns), func(name string) bool { return !columns[name] }) {
			e.leaveOut("The partitions of %s are left out: they need a column outside the share.", t.Name)
			family = []*relation{r}
			break
		}
	}
	for _, part := range family {
		e.shared[part.OID] = columns
	}
}

// shares reports whether the remote will have a table, or that column of it.
func (e *exporter) shares(table uint32, column int) bool {
	columns := e.shared[table]
	return columns != nil && (column <= 0 || columns[e.byOID(table).attribute(column).Name])
}

func (e *exporter) add(o engine.Object) { e.dump.Objects = append(e.dump.Objects, o) }

func (e *exporter) leaveOut(format string, args ...any) {
	e.dump.LeftOut = append(e.dump.LeftOut, fmt.Sprintf(format, args...))
}

func (e *exporter) leaveOutUnshared(kind, name string, r *relation) {
	e.leaveOut("The %s %s of %s is left out: it may need something outside the share, or that cannot be copied.",
		kind, name, r.catalogName())
}

// partitioning adds what a table itself needs, such as its schema, and returns its PARTITION BY if the remote can have that.
func (e *exporter) partitioning(r *relation) string {
	for _, n := range e.needs[objectAddress{Class: classRelation, OID: r.OID}] {
		if n.Class != classRelation {
			e.addPrerequisites(r, n)
		}
	}
	lacks := func(p *relation) bool { return !e.shares(p.OID, 0) }
	if r.PartitionKey == "" || slices.ContainsFunc(e.partitions(r), lacks) ||
		slices.ContainsFunc(r.PartitionColumns, func(number int) bool { return !e.shares(r.OID, number) }) {
		return ""
	}
	return " PARTITION BY " + r.PartitionKey
}

func (e *exporter) addTable(r *relation) {
	e.add(engine.Object{Kind: kindTable, Name: r.catalogName(), SQL: e.partitioning(r)})
	for _, a := range r.Columns {
		if !e.shares(r.OID, a.Number) {
			continue
		}
		if a.Generated != "" && !e.addPrerequisites(r, e.needs[objectAddress{Class: classDefault, OID: a.ExpressionOID}]...) {
			e.shared[r.OID][a.Name] = false
			e.leaveOutUnshared("generated column", a.Name, r)
			continue
		}
		e.add(engine.Object{Kind: kindColumn, Name: a.Name, Table: r.catalogName(), SQL: e.columnDefinition(r, a)})
	}
	for _, p := range e.partitions(r) {
		if e.shares(p.OID, 0) {
			parent := e.byOID(p.Parent)
			sql := p.Bound + e.partitioning(p)
			e.add(engine.Object{Kind: kindPartition, Name: p.catalogName(), Table: parent.catalogName(), SQL: sql})
		}
	}
}

// columnDefinition returns what follows a column's name.
func (e *exporter) columnDefinition(r *relation, a attribute) string {
	sql := a.Declared
	if !e.addPrerequisites(r, e.needs[objectAddress{classRelation, r.OID, a.Number}]...) {
		if sql = a.Type; strings.Contains(sql, ".") {
			sql = "text"
		}
		e.leaveOut("The column %s of %s gets the type %s: its own type or collation cannot be copied.",
			a.Name, r.catalogName(), sql)
	} else if a.Collation != "" {
		sql += " COLLATE " + a.Collation
	}
	switch {
	case a.Generated != "":
		sql += " GENERATED ALWAYS AS (" + a.Expression + ")" + map[string]string{"s": " STORED"}[a.Generated]
	case a.Identity != "":
		when := map[string]string{"a": "ALWAYS", "d": "BY DEFAULT"}[a.Identity]
		sql += " GENERATED " + when + " AS IDENTITY (" + e.byAddress[objectAddress{Class: classRelation,
			OID: a.SequenceOID}].Source + ")"
	case a.Expression == "":
	case e.addPrerequisites(r, e.needs[objectAddress{Class: classDefault, OID: a.ExpressionOID}]...):
		sql += " DEFAULT (" + a.Expression + ")"
	default:
		e.leaveOutUnshared("default of the column", a.Name, r)
	}
	if a.NotNull {
		sql += notNull
	}
	return sql
}

const notNull = " NOT NULL"

func (e *exporter) addTableObjects(r *relation) {
	if !e.shares(r.OID, 0) {
		return
	}
	add := func(kind, name, sql string, needs []objectAddress) {
		if e.addPrerequisites(r, needs...) {
			e.add(engine.Object{Kind: kind, Name: name, Table: r.catalogName(), SQL: sql})
		} else {
			e.leaveOutUnshared(kind, name, r)
		}
	}
	for _, c := range r.Constraints {
		needs := e.needs[objectAddress{Class: classConstraint, OID: c.OID}]
		kind := constraintKinds[c.Kind]
		if c.Kind != "f" {
			needs = slices.Concat(needs, e.needs[objectAddress{Class: classRelation, OID: c.Index}])
		}
		add(kind, c.Name, c.SQL, needs)
	}
	for _, x := range r.Indexes {
		if !x.Backing && !x.Inherited {
			add(kindIndex, x.Name, x.withPartitionsSQL(), e.needs[objectAddress{Class: classRelation, OID: x.OID}])
		}
	}
	for _, t := range r.Triggers {
		switch _, call := cutAt(t.SQL, "EXECUTE"); {
		case t.Enabled == "D" || t.Enabled == "R":
			e.leaveOut("The trigger %s of %s is left out: the application's writes do not fire it.", t.Name, r.catalogName())
		case e.namesUnsharedColumn(r, namedIn(strings.TrimPrefix(call, "EXECUTE FUNCTION"))):
			e.leaveOutUnshared(kindTrigger, t.Name, r)
		default:
			add(kindTrigger, t.Name, t.SQL, e.needs[objectAddress{Class: classTrigger, OID: t.OID}])
		}
	}
	for _, name := range r.RulesAndPolicies {
		e.leaveOut("The %s of %s is left out: rules and policies are not copied.", name, r.catalogName())
	}
}

// withPartitionsSQL returns the statement that makes the index, on a table's partitions too.
func (x index) withPartitionsSQL() string {
	before, only := cutAt(x.SQL, "ONLY")
	return before + strings.TrimPrefix(only, "ONLY")
}

func (e *exporter) addViews() {
	for _, r := range e.relationList {
		switch {
		case r.Kind == "m":
			e.leaveOut("The materialized view %s is left out.", r.catalogName())
		case r.Kind != "v":
		case !e.addPrerequisites(nil, objectAddress{Class: classRelation, OID: r.OID}):
			e.leaveOut("The view %s is left out: it may need something outside the share, or that cannot be copied.",
				r.catalogName())
		case len(r.Triggers)+len(r.RulesAndPolicies) > 0:
			e.leaveOut("The triggers and rules of the view %s are left out.", r.catalogName())
		}
	}
}

// exported reports whether the dump has an object of a table.
func (e *exporter) exported(r *relation, name string, kinds ...string) bool {
	table := r.catalogName()
	return slices.ContainsFunc(e.dump.Objects, func(o engine.Object) bool {
		return o.Name == name && o.Table == table && slices.Contains(kinds, o.Kind)
	})
}
