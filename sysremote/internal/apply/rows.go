package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// isWrite reports whether a change is an insert, an update or a delete.
func isWrite(c *change.Change) bool { return c.Op <= change.Delete }

// rowOf returns the row or identity that a change starts from.
func rowOf(c *change.Change) change.Row {
	if c.Old != nil {
		return c.Old
	}
	return c.New
}

// rowsOf returns the rows that a change concerns: one, or two if it gives a row another identity.
func rowsOf(t *route.Table, c *change.Change) []change.Row {
	if c.Op == change.Update {
		if updated := c.Old.With(c.New); t.ChangesIdentity(c.Old, updated) {
			return []change.Row{c.Old, updated}
		}
	}
	return []change.Row{rowOf(c)}
}

// identifiesRow reports whether a change says which row it means, as all do that a site logs.
// One that does not is damaged or forged, and would match any row.
func identifiesRow(t *route.Table, c *change.Change) bool {
	return hasValues(rowOf(c)) && hasKey(t, rowOf(c))
}

func hasKey(t *route.Table, row change.Row) bool {
	return !slices.ContainsFunc(t.Key, func(i int) bool { return !row[i].Present() })
}

func hasValues(row change.Row) bool { return slices.ContainsFunc(row, change.Value.Present) }

func hasNonNull(row change.Row) bool {
	return slices.ContainsFunc(row, func(v change.Value) bool { return v.Kind() > change.Null })
}

// difference returns the values of set that row does not have.
func difference(row, set change.Row) change.Row {
	differing := make(change.Row, len(set))
	for i, v := range set {
		if v != row[i] {
			differing[i] = v
		}
	}
	return differing
}

// uniqueConflicts returns the stored rows that hold a unique value of row, except the one that it is to replace.
func uniqueConflicts(t *route.Table, row, replaced change.Row) ([]engine.UniqueConflict, error) {
	others, err := t.Rows.UniqueConflicts(row)
	return slices.DeleteFunc(others, func(other engine.UniqueConflict) bool { return slices.Equal(other.Row, replaced) }), err
}

// putCounted keeps a row and a number under a name.
func putCounted(rows *store.SpillMap, name string, row change.Row, count int64) error {
	return rows.Put(name, append(change.Row{change.Int(count)}, row...).Encode())
}

// getCounted returns what putCounted has kept.
func getCounted(rows *store.SpillMap, name string) (row change.Row, count int64, found bool, err error) {
	encoded, err := rows.Get(name)
	if encoded == "" {
		return nil, 0, false, err
	}
	if row, err = change.DecodeRow(encoded); err != nil {
		return nil, 0, false, err
	}
	return row[1:], row[0].Int(), true, nil
}

// writtenRow returns what a change tells of the row that it leaves. That is nil for a delete.
func writtenRow(c *change.Change) change.Row {
	if c.Op == change.Update {
		return c.Old.With(c.New)
	}
	return c.New
}

// cloneChanges is needed because rows last only as long as the block that they were read from.
func cloneChanges(changes []change.Change) []change.Change {
	changes = slices.Clone(changes)
	for i := range changes {
		changes[i].Old, changes[i].New = slices.Clone(changes[i].Old), slices.Clone(changes[i].New)
	}
	return changes
}

// setsAny reports whether an insert or update writes any of some columns.
func setsAny(c *change.Change, columns []int) bool {
	return c.New != nil && slices.ContainsFunc(columns, func(i int) bool { return c.New[i].Present() })
}
