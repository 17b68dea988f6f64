package catalog

import (
	"cmp"
	"slices"
)

// ActionOf returns the action that standard SQL spells so.
func ActionOf(sql string) Action {
	if action := Action(sql); action == Cascade || action == SetNull || action == SetDefault {
		return action
	}
	return NoAction
}

// NarrowedKey returns one of t's foreign keys as it is in the narrowed table, and false if a column is missing there.
func (t *Table) NarrowedKey(key ForeignKey, narrowed *Table) (ForeignKey, bool) {
	key.Inherited = false
	return t.keyIn(narrowed.Columns, key)
}

func (t *Table) keyIn(columns []Column, key ForeignKey) (ForeignKey, bool) {
	var ok bool
	key.NullColumns, _ = t.positionsIn(columns, key.NullColumns) // They are among the key's own.
	key.Columns, ok = t.positionsIn(columns, key.Columns)
	return key, ok
}

// keysIn returns the table's foreign keys in another list of columns, without those on a column that the list lacks.
func (t *Table) keysIn(columns []Column) (keys []ForeignKey) {
	for _, key := range t.ForeignKeys {
		if moved, ok := t.keyIn(columns, key); ok {
			keys = append(keys, moved)
		}
	}
	return keys
}

// keysBeside returns the foreign keys that the database describes, with what the consolidated site has said of the
// table's. The schema here may lack one of those, or its action, and this site's remotes are judged by it all the same.
func (t *Table) keysBeside(columns []Column, described []ForeignKey) []ForeignKey {
	keys, known := slices.Clone(described), t.keysIn(columns)
	for i, key := range keys {
		keys[i].Partial = slices.ContainsFunc(t.ForeignKeys, func(k ForeignKey) bool { return k.Partial && SameName(k.Table, key.Table) })
	}
	for _, inherited := range known {
		if !t.Inherited || !inherited.Inherited {
			continue
		}
		at := slices.IndexFunc(keys, func(key ForeignKey) bool { return !key.Inherited && key.sameAs(inherited) })
		if at < 0 {
			// The table that it leads to may have been renamed here.
			at = slices.IndexFunc(keys, func(key ForeignKey) bool {
				return !key.Inherited && slices.Equal(key.Columns, inherited.Columns) && !slices.ContainsFunc(known, key.sameAs)
			})
		}
		if at < 0 {
			keys = append(keys, inherited)
			continue
		}
		// A consolidated site of an earlier release names no actions.
		key := &keys[at]
		key.Inherited, key.Partial, key.OnUpdate = true, key.Partial || inherited.Partial, cmp.Or(inherited.OnUpdate, key.OnUpdate)
		if inherited.OnDelete != NoAction {
			key.OnDelete, key.NullColumns = inherited.OnDelete, inherited.NullColumns
		}
	}
	return keys
}

func (k ForeignKey) sameAs(other ForeignKey) bool {
	return SameName(k.Table, other.Table) && slices.Equal(k.Columns, other.Columns)
}
