package sqlite

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// withoutUnstableStorage returns a table of a dump so that nothing is stored which versions of SQLite compute differently, and
// says what that has changed. An earlier release may send such a table. A virtual column gives the application the same values.
func withoutUnstableStorage(o engine.Object) (_ engine.Object, notes []string) {
	if o.Kind != kindTable {
		return o, nil
	}
	table := syntax.ParseTable(o.SQL)
	unstable := unstableColumns(table)
	indexes := func(c syntax.Constraint) bool { return c.Is("UNIQUE") && slices.ContainsFunc(c.Names(), unstable.has) }
	for i, c := range table.Columns {
		if !unstable.has(c.Name.Name()) {
			continue
		}
		virtual := c.Without(func(k syntax.Constraint) bool { return k.Is("UNIQUE") })
		for j, k := range virtual.Constraints {
			if last := len(k.Body) - 1; k.Is("GENERATED", "AS") && k.Body[last].Is("STORED") {
				virtual.Constraints[j].Body = k.Body[:last]
			}
		}
		names := func(k syntax.Constraint) bool { return indexes(k) && slices.Contains(k.Names(), c.Name.Name()) }
		if table.Columns[i] = virtual; !sameText(c, virtual) || slices.ContainsFunc(table.Constraints, names) {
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
func unstableColumns(table syntax.Table) nameSet {
	isReal := func(name string) bool {
		at := table.Column(name)
		return at >= 0 && affinityOf(table.Columns[at].Type.String(), false) == realAffinity
	}
	unstable := nameSet{}
	readsUnstable := func(t syntax.Token) bool { return t.IsName() && unstable.has(t.Name()) }
	for known := -1; known < len(unstable); {
		known = len(unstable)
		for _, c := range table.Columns {
			if syntax.Unstable(c.Generated(), isReal) != "" || slices.ContainsFunc(c.Generated(), readsUnstable) {
				unstable.add(c.Name.Name())
			}
		}
	}
	return unstable
}
