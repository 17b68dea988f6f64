package ddl

import (
	"reflect"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// addPortable describes a table for the other engine, once its own objects are in the dump.
func (e *exporter) addPortable(db session, r *relation, shared *catalog.Table) error {
	t, described := portable.Table{Name: r.catalogName()}, &e.dump.Portable
	auto := r.autoKey()
	for _, a := range r.Columns {
		if !e.shares(r.OID, a.Number) {
			continue
		}
		c := portable.Column{Name: a.Name, NotNull: a.NotNull}
		c.Type, c.Size = values.For(a.Type).Portable()
		if a.Generated != "" {
			// Its value comes only when the row has been here.
			if c.NotNull = false; shared.Column(a.Name) >= 0 {
				t.Columns = append(t.Columns, c)
			} else {
				described.Lack("The generated column %s of %s", a.Name, t.Name)
			}
			continue
		}
		if c.Numbered = a.Number != auto.Number && a.NotNull && a.isSerial(); a.Number != auto.Number && !c.Numbered && a.defaultSQL() != "" {
			var err error
			if c.Default, err = portableDefault(db, a); err != nil {
				return err
			}
			if c.Default.Made == "" && c.Default.Kind == 0 && c.Default.Clock == nil && !strings.HasPrefix(a.defaultSQL(), "NULL::") {
				described.Lack("The default of the column %s of %s", a.Name, t.Name)
			}
		}
		if a.Declared != a.Type || a.Collation != "" && a.Collation != `"C"` {
			described.Lack("The domain or collation of the column %s of %s", a.Name, t.Name)
		}
		t.Columns = append(t.Columns, c)
	}
	e.portableIndexes(r, &t)
	e.portableConstraints(r, &t)
	t.AutoKey = auto.Sequence != "" && t.Key != nil
	described.Tables = append(described.Tables, t)
	return nil
}

func (e *exporter) portableIndexes(r *relation, t *portable.Table) {
	for _, x := range r.Indexes {
		if !e.exported(r, x.Name, kindIndex, kindKey) {
			continue
		}
		withoutOverlaps := x.Unique && x.Exclusion // Its rows are unique too.
		if withoutOverlaps {
			e.dump.Portable.Lack("The WITHOUT OVERLAPS of %s of %s", x.Name, t.Name)
		}
		lacks := func(name string) bool {
			return !slices.ContainsFunc(t.Columns, func(c portable.Column) bool { return c.Name == name })
		}
		if !x.Plain || !x.Tree && !withoutOverlaps || slices.ContainsFunc(r.names(x.Keys), lacks) {
			e.dump.Portable.Lack("The index %s of %s", x.Name, t.Name)
			continue
		}
		// A generated value is out of date until its row has been here, and may be there twice meanwhile.
		if x.Unique = x.Unique && r.allStored(x.Keys); x.Primary && x.Unique {
			t.Key = r.names(x.Keys)
			continue
		}
		// A deferrable index may hold a value twice until the commit, which a plain unique index would refuse.
		described := portable.Index{Name: joinName(r.Schema, x.Name), Unique: x.Unique && !x.Deferrable}
		if described.Unique != x.Unique {
			e.dump.Portable.Lack("The deferrable uniqueness of %s of %s", x.Name, t.Name)
		}
		for i, name := range r.names(x.Keys) {
			described.Columns = append(described.Columns, portable.Term{Name: name, Descending: x.Options[i]&1 != 0})
		}
		t.Indexes = append(t.Indexes, described)
	}
}

var foreignKeyActions = map[string]string{"c": "CASCADE", "r": "RESTRICT", "n": "SET NULL", "d": "SET DEFAULT"}

func (e *exporter) portableConstraints(r *relation, t *portable.Table) {
	for _, c := range r.Constraints {
		if !e.exported(r, c.Name, kindForeignKey, kindConstraint) {
			continue
		}
		target := e.referencedTable(r, c)
		if target == nil {
			e.dump.Portable.Lack("The constraint %s of %s", c.Name, t.Name)
			continue
		}
		if len(c.someNullKeys()) > 0 {
			// Standard SQL would empty the other columns too.
			c.OnDelete = ""
			e.dump.Portable.Lack("The ON DELETE action of the constraint %s of %s", c.Name, t.Name)
		}
		lacksDefault := func(column portable.Column) bool {
			a, _ := r.column(column.Name)
			return slices.Contains(c.Keys, a.Number) && a.defaultSQL() != "" && reflect.ValueOf(column.Default).IsZero()
		}
		for _, action := range []*string{&c.OnDelete, &c.OnUpdate} {
			if *action == "d" && slices.ContainsFunc(t.Columns, lacksDefault) { // It would set NULL there.
				*action = ""
				e.dump.Portable.Lack("The SET DEFAULT of the constraint %s of %s", c.Name, t.Name)
			}
		}
		t.ForeignKeys = append(t.ForeignKeys, portable.ForeignKey{
			Columns: r.names(c.Keys), Table: target.catalogName(), References: target.names(c.TargetKeys),
			OnUpdate: foreignKeyActions[c.OnUpdate], OnDelete: foreignKeyActions[c.OnDelete], Deferred: c.Deferred,
		})
	}
	for _, g := range r.Triggers {
		if e.exported(r, g.Name, kindTrigger) {
			e.dump.Portable.Lack("The trigger %s of %s", g.Name, t.Name)
		}
	}
	if slices.ContainsFunc(e.partitions(r), func(p *relation) bool { return e.shares(p.OID, 0) }) {
		e.dump.Portable.Lack("The partitioning of %s", t.Name)
	}
}
