package ddl

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Describe implements [engine.Schema]. A partitioned table stands for its partitions. A column's
// Type has domains resolved; it, Collation and Default are SQL that needs no search path.
func (s *Schema) Describe() ([]*catalog.Table, error) {
	tables, _, err := s.Identify()
	return tables, err
}

// Identify is Describe, with each table's oid.
func (s *Schema) Identify() (tables []*catalog.Table, oids []uint32, err error) {
	l, err := s.db.readRelations("")
	for _, r := range l {
		if r.isTable() {
			tables, oids = append(tables, l.describe(r)), append(oids, r.OID)
		}
	}
	return tables, oids, err
}

func (l relationList) describe(r *relation) *catalog.Table {
	t := &catalog.Table{Name: r.catalogName(), Unfit: l.unfitReason(r), AutoKey: r.autoKey().Sequence != ""}
	for _, part := range append(l.partitions(r), r) {
		t.Unfit = cmp.Or(part.unknownForm(), t.Unfit)
	}
	if l.table(t.Name) != r {
		// Its name differs only in letter case from an older table's, which the catalog would take it for.
		t.Name = fmt.Sprintf("%s (%d)", t.Name, r.OID)
		return t
	}
	for _, a := range r.Columns {
		if a.Generated == "" && t.Column(a.Name) < 0 {
			t.Columns = append(t.Columns, catalog.Column{
				Name: a.Name, Type: a.Type, Collation: a.Collation, NotNull: a.NotNull, Default: a.defaultSQL(),
				Meaning: values.For(a.Type).Meaning(), Nondeterministic: a.Nondeterministic,
			})
		} else if a.Generated != "" {
			t.Computations = append(t.Computations, catalog.Computation{Expression: a.Expression, Sources: r.names(a.Sources),
				Column: catalog.Column{Name: a.Name, Type: a.Type, Meaning: values.For(a.Type).Meaning(), Computed: true}})
		}
	}
	positions := func(numbers []int) (found []int) {
		for _, name := range r.names(numbers) {
			found = append(found, t.Column(name))
		}
		return found
	}
	t.Key, t.Triggers = positions(r.key().Keys), l.describeTriggers(r)
	for _, x := range r.Indexes {
		if x.Unique || x.Exclusion {
			t.Uniques = append(t.Uniques, catalog.Unique{Columns: positions(r.uniqueColumns(x))})
		}
	}
	l.addExclusionsOfPartitions(t, r)
	for _, c := range r.Constraints {
		if target := l.referencedTable(r, c); target != nil {
			t.ForeignKeys = append(t.ForeignKeys, catalog.ForeignKey{
				Columns: positions(c.Keys), Table: target.catalogName(), References: target.names(c.TargetKeys),
				OnDelete: catalog.ActionOf(foreignKeyActions[c.OnDelete]), OnUpdate: catalog.ActionOf(foreignKeyActions[c.OnUpdate]),
				NullColumns: positions(c.someNullKeys()),
			})
		}
	}
	return t
}

// addExclusionsOfPartitions is needed because before version 17 only a partition can have an exclusion constraint.
func (l relationList) addExclusionsOfPartitions(t *catalog.Table, r *relation) {
	for _, part := range l.partitions(r) {
		for _, x := range part.Indexes {
			if !x.Exclusion {
				continue
			}
			var columns []int
			for _, name := range part.names(part.uniqueColumns(x)) {
				columns = append(columns, t.Column(name))
			}
			if !slices.ContainsFunc(t.Uniques, func(u catalog.Unique) bool { return slices.Equal(u.Columns, columns) }) {
				t.Uniques = append(t.Uniques, catalog.Unique{Columns: columns})
			}
		}
	}
}

// referencedTable returns the table that a constraint refers to, if it is an enforced foreign key
// whose columns must be equal, and are not generated.
func (l relationList) referencedTable(r *relation, c constraint) *relation {
	target := l.byOID(c.Target)
	isInCatalog := target != nil && l.table(target.catalogName()) == target
	if isInCatalog && c.Enforced && !c.Period && r.allStored(c.Keys) && target.allStored(c.TargetKeys) {
		return target
	}
	return nil
}

// someNullKeys returns the columns that a foreign key's ON DELETE sets, unless it sets all.
func (c constraint) someNullKeys() []int {
	if slices.ContainsFunc(c.Keys, func(number int) bool { return !slices.Contains(c.NullKeys, number) }) {
		return c.NullKeys
	}
	return nil
}

func (a attribute) defaultSQL() string {
	if a.Identity != "" && a.Sequence != "" {
		return "nextval(" + sqltoken.QuoteString(a.Sequence) + "::regclass)"
	}
	return cmp.Or(a.Expression, a.DomainDefault)
}

// key returns the index that identifies rows, or one without keys.
func (r *relation) key() index {
	nullable := func(number int) bool { return !r.attribute(number).NotNull }
	var key index
	for _, x := range r.Indexes {
		// The oldest stays the key when the application adds another.
		identifiesRows := x.Unique && x.Plain && r.allStored(x.Keys) && !slices.ContainsFunc(x.Keys, nullable)
		if identifiesRows && (key.OID == 0 || !key.Primary && x.OID < key.OID) {
			key = x
		}
	}
	return key
}

// autoKey returns the primary key's one column if it is an integer that a sequence picks, and else a zero one.
func (r *relation) autoKey() attribute {
	if key := r.key(); key.Primary && len(key.Keys) == 1 {
		if a := r.attribute(key.Keys[0]); a.isSerial() {
			return a
		}
	}
	return attribute{}
}

// uniqueColumns returns the columns, none of them generated, that decide whether two rows clash in x.
func (r *relation) uniqueColumns(x index) (found []int) {
	named := x.Keys
	if !x.Plain {
		named = slices.Concat(x.Keys, x.Mentions)
	}
	for _, number := range named {
		for _, source := range append([]int{number}, r.attribute(number).Sources...) {
			if r.allStored([]int{source}) && !slices.Contains(found, source) {
				found = append(found, source)
			}
		}
	}
	return found
}

// unfitReason says why the table cannot be replicated, if it cannot.
func (l relationList) unfitReason(r *relation) string {
	if other := l.table(r.catalogName()); other != r {
		return fmt.Sprintf("its name differs only in letter case from that of %s", other.catalogName())
	}
	if schema, name := splitName(r.catalogName()); schema != r.Schema || name != r.Name {
		return "the name of its schema has a dot"
	}
	for _, part := range append(l.partitions(r), r) {
		switch {
		case part.Unlogged:
			return fmt.Sprintf("%s is unlogged, so its changes cannot be decoded; ALTER TABLE %s SET LOGGED mends that",
				part.Name, part.sql())
		case part.Kind == "f":
			return fmt.Sprintf("its partition %s is a foreign table", part.Name)
		}
	}
	for _, a := range r.Columns {
		if first, _ := r.column(a.Name); first.Number != a.Number {
			return fmt.Sprintf("its columns %s and %s differ only in letter case", first.Name, a.Name)
		}
	}
	if !slices.ContainsFunc(r.Columns, func(a attribute) bool { return a.Generated == "" }) {
		return "it has no columns to replicate"
	}
	if r.RowSecurity {
		return "row security may hide rows from this role; connect as the table's owner, or as a role with BYPASSRLS"
	}
	return ""
}
