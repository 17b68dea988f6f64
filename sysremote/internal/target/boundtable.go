package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A boundTable says how to find the source's rows in a target's table or CCD.
type boundTable struct {
	// schema has for its Key the columns that store the source's key, whatever the table's own primary key is.
	schema *catalog.Table
	// asStored returns a value as a column would convert it.
	asStored func(column int, v change.Value) change.Value
	// identifying holds the columns by which a row without a key is found.
	identifying []int
	// indexed is set if an index finds rows by the Key, and unique if one also refuses duplicates of it.
	indexed, unique bool
}

func newBoundTable(described *engine.TargetTable, b *binding) *boundTable {
	schema := *described.Table
	t := &boundTable{schema: &schema, asStored: described.Stored}
	var storedSources, key []int
	for _, c := range b.columns {
		storedSources, t.identifying = append(storedSources, c.source), append(t.identifying, c.field)
		if slices.Contains(b.def.Source.Key, c.source) {
			key = append(key, c.field)
		}
	}
	// An expression may give another result each time, so it identifies a row only if its operands are not stored.
	for i, e := range b.def.Target.Expressions {
		if !containsAll(storedSources, operands(e, b.def.Source)) {
			t.identifying = append(t.identifying, b.expressions[i].field)
		}
	}
	switch {
	case appendOnly(b.mapping):
		key = nil
	case key == nil && containsAll(t.identifying, described.Key):
		key = described.Key
	}
	schema.Key, schema.AutoKey = key, described.AutoKey && slices.Equal(key, described.Key)
	for _, index := range described.Indexes {
		withinKey := len(index.Columns) > 0 && containsAll(key, index.Columns)
		startsWithKey := len(index.Columns) >= len(key) && containsAll(index.Columns[:len(key)], key)
		t.unique = t.unique || index.Unique && withinKey
		t.indexed = t.indexed || t.unique || startsWithKey
	}
	return t
}

// identity returns the values by which a row is found.
func (t *boundTable) identity(row change.Row) change.Row {
	if t.schema.Keyed(row) {
		return row.Only(t.schema.Key)
	}
	identity := make(change.Row, len(row))
	for _, i := range t.identifying {
		identity[i] = t.asStored(i, row[i])
	}
	return identity
}

// rowKey is a short text for a row's identity.
func (t *boundTable) rowKey(stored change.Row) string {
	return hashIfLong(t.identity(stored).Append(nil))
}

// matches reports whether writing row would leave a stored row as it is.
func (t *boundTable) matches(stored, row change.Row) bool {
	for i, v := range row {
		if v.Present() && v != stored[i] && t.asStored(i, v) != stored[i] {
			return false
		}
	}
	return true
}

// withoutSameKey returns the values that an update from old to row must set: all but the key columns that stay the same.
func (t *boundTable) withoutSameKey(old, row change.Row) change.Row {
	set := slices.Clone(row)
	for _, i := range t.schema.Key {
		if set[i] == old[i] {
			set[i] = change.Value{}
		}
	}
	return set
}
