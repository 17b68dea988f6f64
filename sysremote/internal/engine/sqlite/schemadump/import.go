package schemadump

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Import returns any engine's dump with the objects that SQLite is to make of it, and names what those leave out.
func Import(dump engine.SchemaDump) (_ engine.SchemaDump, leftOut []string) {
	if dump.Engine != Engine {
		dump, leftOut = engine.SchemaDump{Objects: translate(dump.Portable)}, slices.Clone(dump.Portable.Lacks)
	}
	dump.Objects = slices.Clone(dump.Objects)
	for i, o := range dump.Objects {
		stable, notes := withoutUnstableStorage(o)
		dump.Objects[i], leftOut = stable, append(leftOut, notes...)
	}
	return dump, leftOut
}

// withoutUnstableStorage returns a table of a dump so that nothing is stored which versions of SQLite compute differently, and
// says what that has changed. An earlier release may send such a table. A virtual column gives the application the same values.
func withoutUnstableStorage(o engine.Object) (_ engine.Object, notes []string) {
	if o.Kind != dbschema.KindTable {
		return o, nil
	}
	table := syntax.ParseTable(o.SQL)
	unstable := unstableColumns(table)
	indexes := func(c syntax.Constraint) bool { return c.Is("UNIQUE") && slices.ContainsFunc(c.Names(), unstable.Has) }
	for i, c := range table.Columns {
		if !unstable.Has(c.Name.Name()) {
			continue
		}
		virtual := c.Without(func(k syntax.Constraint) bool { return k.Is("UNIQUE") }).Virtual()
		names := func(k syntax.Constraint) bool { return indexes(k) && slices.Contains(k.Names(), c.Name.Name()) }
		if table.Columns[i] = virtual; !syntax.SameText(c, virtual) || slices.ContainsFunc(table.Constraints, names) {
			notes = append(notes, fmt.Sprintf("The column %s.%s is neither stored nor indexed here: versions of SQLite compute it differently.",
				o.Name, c.Name.Name()))
		}
	}
	if notes != nil || slices.ContainsFunc(table.Constraints, indexes) {
		table.Constraints = slices.DeleteFunc(table.Constraints, indexes)
		o.SQL = table.SQL(o.Name)
	}
	return o, notes
}

// unstableColumns returns the generated columns that have an unstable part, or read one that has.
func unstableColumns(table syntax.Table) dbschema.NameSet {
	isReal := func(name string) bool {
		at := table.Column(name)
		return at >= 0 && dbschema.AffinityOf(table.Columns[at].Type.String(), false) == dbschema.RealAffinity
	}
	unstable := dbschema.NameSet{}
	readsUnstable := func(t syntax.Token) bool { return t.IsName() && unstable.Has(t.Name()) }
	for known := -1; known < len(unstable); {
		known = len(unstable)
		for _, c := range table.Columns {
			if syntax.Unstable(c.Generated(), isReal) != "" || slices.ContainsFunc(c.Generated(), readsUnstable) {
				unstable.Add(c.Name.Name())
			}
		}
	}
	return unstable
}
