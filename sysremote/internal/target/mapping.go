package target

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A remapping takes one target from its old mapping to the one that a new definition needs.
type remapping struct {
	db          engine.Targets
	def, oldDef *catalog.TargetDefinition
	title       string
	// old is nil if the target starts afresh.
	old, next *catalog.Mapping
	// redeclared is set if the target's clauses have changed or it has been out of use. All rows are then sent again.
	redeclared bool
	notes      []string
	// renamed lists the renames that have been made in the database.
	renamed []rename
}

// A rename is of a column of a table, or of the table itself if from is empty.
type rename struct{ table, from, to string }

func newRemapping(db engine.Targets, def *catalog.TargetDefinition) *remapping {
	return &remapping{db: db, def: def, title: title(def, def.Source.Name)}
}

func (r *remapping) notef(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

// mappingOfCopy describes a plain copy as a mapping, from which a new target can start.
func mappingOfCopy(t *catalog.Table) *catalog.Mapping {
	m := &catalog.Mapping{Naming: catalog.Naming{Name: t.Name, Source: t.Name}, Key: keyIDs(t), Made: true, Copy: true}
	for _, c := range t.Columns {
		m.Columns = append(m.Columns, catalog.MappedColumn{ID: c.ID, Naming: catalog.Naming{Name: c.Name, Source: c.Name}})
	}
	return m
}

func keyIDs(t *catalog.Table) []change.ColumnID {
	return collect(t.Key, func(i int) change.ColumnID { return t.Columns[i].ID })
}

func keyNames(t *catalog.Table) []string {
	return collect(t.Key, func(i int) string { return t.Columns[i].Name })
}

// appendOnly reports whether a target only ever gains rows.
func appendOnly(m *catalog.Mapping) bool { return m.Kind == catalog.TargetCCD && !m.Condensed }

// filledNames lists the columns or parameters that get the source's values.
func filledNames(m *catalog.Mapping) []string {
	names := slices.Clone(m.Computed)
	for _, c := range m.Columns {
		if names = append(names, c.Name); c.Before != "" {
			names = append(names, c.Before)
		}
	}
	return names
}

// dropOutdatedMapping makes the target start afresh if it now has another table, kind or key.
func (r *remapping) dropOutdatedMapping() error {
	old, t, source := r.old, r.def.Target, r.def.Source
	if old == nil {
		return nil
	}
	samePlace := catalog.SameName(old.Given, t.Name) || catalog.SameName(old.Name, cmp.Or(t.Name, source.Name))
	sameLayout := old.Kind == t.Kind && old.Condensed == t.Condensed && slices.Equal(old.Key, keyIDs(source))
	if samePlace && sameLayout {
		return nil
	}
	r.old = nil
	switch {
	case old.Kind == catalog.TargetProcedure:
	case !samePlace:
		r.notef("Changes to %s are now stored in %s. The table %s keeps its rows, and is no longer updated.",
			source.Name, cmp.Or(t.Name, source.Name), old.Name)
	case old.Made && t.Kind != catalog.TargetProcedure:
		return r.moveAside(old.Name)
	}
	return nil
}

// deriveMapping sets next, from the definition and the old mapping. It changes nothing in the database.
func (r *remapping) deriveMapping() {
	t, source, old := r.def.Target, r.def.Source, r.old
	r.next = &catalog.Mapping{Kind: t.Kind, Condensed: t.Condensed, Complete: t.Complete, Key: keyIDs(source)}
	r.next.Naming = catalog.Naming{Name: cmp.Or(t.Name, source.Name), Source: source.Name, Given: t.Name}
	if old != nil {
		r.next.Made = old.Made
		tracksSource := t.Kind != catalog.TargetProcedure && t.Name == "" && catalog.SameName(old.Name, old.Source)
		r.carryName(&r.next.Naming, old.Naming, "table ", tracksSource)
	}
	r.title = title(r.def, r.next.Name)
	r.next.Computed = collect(t.Expressions, func(e catalog.TargetExpression) string { return e.Name })
	for _, c := range r.storedColumns() {
		r.next.Columns = append(r.next.Columns, r.mapColumn(c))
	}
	if old != nil {
		r.retireColumns()
	}
}

// storedColumns returns the source columns that the target stores. Without a COLUMNS clause that is
// all of them, except that an expression takes the place of the column that it is named after.
func (r *remapping) storedColumns() (columns []catalog.TargetColumn) {
	if listed := r.def.Target.Columns; len(listed) > 0 {
		return slices.DeleteFunc(slices.Clone(listed), func(c catalog.TargetColumn) bool { return r.def.Source.Position(c.Source) < 0 })
	}
	for _, c := range r.def.Source.Columns {
		if !hasName(r.next.Computed, c.Name) && !r.replacedByExpression(c.ID) {
			columns = append(columns, catalog.TargetColumn{Source: c.ID})
		}
	}
	return columns
}

// replacedByExpression reports whether an expression took a column's place before the column was renamed.
func (r *remapping) replacedByExpression(id change.ColumnID) bool {
	if r.old == nil || r.oldDef == nil || len(r.oldDef.Target.Columns) > 0 {
		return false
	}
	wasLeftOut := r.oldDef.Source.Position(id) >= 0 && r.old.Column(id) == nil
	return wasLeftOut && slices.EqualFunc(r.old.Computed, r.next.Computed, catalog.SameName)
}

func (r *remapping) mapColumn(c catalog.TargetColumn) catalog.MappedColumn {
	t, source := r.def.Target, r.def.Source.Columns[r.def.Source.Position(c.Source)].Name
	m := catalog.MappedColumn{ID: c.Source, Naming: catalog.Naming{Name: cmp.Or(c.Name, source), Source: source, Given: c.Name}}
	if old := r.old.Column(c.Source); old != nil {
		m.Optional = old.Optional
		tracksSource := t.Kind == catalog.TargetCCD || t.Kind == catalog.TargetTable && catalog.SameName(old.Name, old.Source)
		r.carryName(&m.Naming, old.Naming, "column "+r.def.Source.Name+".", tracksSource)
	} else {
		m.Optional = r.old != nil && len(t.Columns) == 0
	}
	switch {
	case t.Kind == catalog.TargetProcedure && slices.Contains(r.next.Key, c.Source):
		m.Before = oldKeyPrefix + m.Name
	case t.BeforePrefix != "" && catalog.Fold(m.Name) == m.Name:
		m.Before = r.db.Spelling(t.BeforePrefix + m.Name)
	case t.BeforePrefix != "":
		m.Before = t.BeforePrefix + m.Name
	}
	return m
}

// carryName keeps the name that a table or a column had here. The exceptions are that the target's
// clauses now give it another, or that it tracks the name of its source and that was renamed.
func (r *remapping) carryName(n *catalog.Naming, old catalog.Naming, what string, tracksSource bool) {
	if !catalog.SameName(n.Given, old.Given) {
		return
	}
	switch n.Name = old.Name; {
	case n.Source == old.Source:
	case r.def.Target.KeepNames:
		r.notef("The %s%s is now called %s. Its target has RENAME COLUMN OFF, so it stays %s here, and rows go on arriving.",
			what, old.Source, n.Source, old.Name)
	case tracksSource:
		n.Name = n.Source
	}
}

// retireColumns lists the columns or parameters that once had a source and now have none.
func (r *remapping) retireColumns() {
	lost := slices.Clone(r.old.Computed)
	for _, c := range r.old.Columns {
		if r.next.Column(c.ID) == nil {
			lost = append(lost, c.Name, c.Before)
		}
	}
	filled, newNames := filledNames(r.next), collect(r.columnRenames(), func(n rename) string { return n.to })
	for i, name := range slices.Concat(lost, r.old.Retired) {
		// If another column is being renamed to this name, the one that has it now is not the one that is filled.
		if name == "" || hasName(filled, name) && !hasName(newNames, name) {
			continue
		}
		if r.next.Retired = append(r.next.Retired, name); i < len(lost) {
			r.notef("In %s, %s has no source any more, and gets no values.", r.title, name)
		}
	}
}

// columnRenames lists the renames that the target's table needs. In a table that the agent did
// not create, it makes only those that come from the source, and none that an AS clause asks for.
func (r *remapping) columnRenames() (renames []rename) {
	for _, c := range r.next.Columns {
		old := r.old.Column(c.ID)
		if old == nil || r.next.Kind == catalog.TargetProcedure {
			continue
		}
		if fromSource := old.Source != c.Source && catalog.SameName(old.Given, c.Given); !fromSource && !r.old.Made {
			continue
		}
		for _, n := range []rename{{from: old.Name, to: c.Name}, {from: old.Before, to: c.Before}} {
			if n.from != "" && n.to != "" && !catalog.SameName(n.from, n.to) {
				renames = append(renames, n)
			}
		}
	}
	return renames
}
