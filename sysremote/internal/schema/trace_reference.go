package schema

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
)

// traceRenamedReferences finds the columns of a rebuilt table that were renamed along with the table that they refer to, as
// customer_id becomes client_id when Django renames a model. Such a column counts as having kept its name.
func traceRenamedReferences(d *engine.Drift, all []engine.Drift) {
	for _, parent := range all {
		if parent.Now == nil || parent.Now.Name == parent.Table.Name {
			continue
		}
		for _, old := range referringColumns(d.Table, parent.Table.Name) {
			candidates := referringColumns(d.Now, parent.Now.Name)
			at := only(len(candidates), func(i int) bool {
				return candidates[i].ID == 0 && renamedAlike(old.Name, candidates[i].Name, parent.Table.Name, parent.Now.Name)
			})
			if at >= 0 && d.Now.Position(old.ID) < 0 {
				candidates[at].ID = old.ID
			}
		}
	}
}

// referringColumns returns the columns that are by themselves a foreign key to a table.
func referringColumns(t *catalog.Table, parent string) (columns []*catalog.Column) {
	for _, key := range t.ForeignKeys {
		if len(key.Columns) == 1 && catalog.SameName(key.Table, parent) {
			columns = append(columns, &t.Columns[key.Columns[0]])
		}
	}
	return columns
}

// renamedAlike reports whether a column's name has only lost words that its parent's has lost, and gained words that it has gained.
func renamedAlike(was, now, parentWas, parentNow string) bool {
	words := func(name string) []string { return strings.Split(catalog.Fold(name), "_") }
	beyond := func(name, other string) []string {
		return slices.DeleteFunc(words(name), func(w string) bool { return slices.Contains(words(other), w) })
	}
	within := func(column, parent []string) bool {
		singular, plural := strings.Join(column, ""), strings.Join(parent, "")
		return singular != "" && (plural == singular || plural == singular+"s")
	}
	return within(beyond(was, now), beyond(parentWas, parentNow)) && within(beyond(now, was), beyond(parentNow, parentWas))
}
