package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
)

// A table that INHERITS is made whole and then tied to its parents, and is untied while tables are altered.
// So each table is created and altered by itself, as it is replicated.

func (e *exporter) addInheritance(r *relation) {
	for _, oid := range r.Inherits {
		if !e.shares(oid, 0) {
			e.leaveOut("The table %s does not inherit: its parent is outside the share.", r.catalogName())
			continue
		}
		parent := e.byOID(oid).catalogName()
		e.add(engine.Object{Kind: kindInheritance, Name: parent, Table: r.catalogName()})
		e.dump.Portable.Lack("The inheritance of %s from %s", r.catalogName(), parent)
	}
}

func (b *builder) inherit(o engine.Object) error {
	heir, parent := b.table(o.Table), b.table(o.Name)
	if heir == nil || parent == nil || slices.Contains(heir.Inherits, parent.OID) {
		return nil
	}
	if err := b.lock(heir); err != nil {
		return err
	}
	return b.runOptional(o, "ALTER TABLE "+heir.sql()+" INHERIT "+parent.sql())
}

// disinherit unties the tables that either dump ties. It comes before they are renamed.
func (alt *alterer) disinherit() error {
	here := func(name string) *relation {
		if t := find(alt.Tables, func(t engine.AlteredTable) bool { return t.Was.Name == name }); t.Here != nil {
			name = t.Here.Name
		}
		return alt.build.table(name)
	}
	for _, o := range slices.Concat(alt.From.Objects, alt.To.Objects) {
		if o.Kind != kindInheritance {
			continue
		}
		heir, parent := here(o.Table), here(o.Name)
		if heir == nil || parent == nil || !slices.Contains(heir.Inherits, parent.OID) {
			continue
		}
		if err := alt.build.lock(heir, parent); err != nil {
			return err
		}
		if err := alt.mustRunAll("ALTER TABLE " + heir.sql() + " NO INHERIT " + parent.sql()); err != nil {
			return err
		}
		heir.Inherits = slices.DeleteFunc(heir.Inherits, func(oid uint32) bool { return oid == parent.OID })
	}
	return nil
}
