package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// Each depth of the tree gives out ids from a range of its own, so that what a
// remote adds never takes an id that its consolidated site gives out later.
const idsPerDepth = 1 << 20

func (c *Catalog) firstID() uint32 { return uint32(c.Depth)*idsPerDepth + 1 }

// Inherits reports whether a column came from the consolidated site.
func (c *Catalog) Inherits(id change.ColumnID) bool { return uint32(id) < c.firstID() }

// Adopt takes in what the database says of a table. Columns that the catalog knows by
// name keep their ids, and a table or column that it does not know gets a new one.
func (c *Catalog) Adopt(described *Table) *Table {
	t := find(c.Tables, func(t *Table) bool { return t.Name == described.Name && t.Unfit != Gone })
	if t == nil {
		t = find(c.Tables, func(t *Table) bool { return SameName(t.Name, described.Name) && !t.Dropped })
	}
	if t == nil {
		c.LastTable = max(c.LastTable+1, change.TableID(c.firstID()))
		t = &Table{ID: c.LastTable, Excluded: described.Extension || MatchAny(c.Exclude, described.Name)}
		c.Tables = append(c.Tables, t)
	}
	traced := *described
	traced.Columns = slices.Clone(described.Columns)
	for i, column := range traced.Columns {
		if traced.Columns[i].ID = 0; t.Column(column.Name) >= 0 {
			traced.Columns[i].ID = t.Columns[t.Column(column.Name)].ID
		}
	}
	c.Reshape(t, &traced)
	return t
}

// Reshape makes t as the database now describes it. The described columns that t has too,
// under whatever name, carry their ids. The others get new ones.
func (c *Catalog) Reshape(t, described *Table) {
	before, columns := *t, WithComputed(t, described, c.Computed)
	for i := range columns {
		if known := t.Position(columns[i].ID); known >= 0 {
			columns[i].Was, columns[i].Fill = t.Columns[known].Was, t.Columns[known].Fill
			columns[i].Conversions = t.Columns[known].Conversions
			columns[i].Computed = columns[i].Computed || t.Translated && t.Columns[known].Computed && described.Computations == nil
			if (t.Inherited || t.Translated) && columns[i].Meaning == "" {
				columns[i].Meaning = t.Columns[known].Meaning
			}
		} else {
			columns[i].ID = newColumnID(c, t)
		}
	}
	t.Former = t.formerBeside(columns)
	keys := t.keysBeside(columns, described.ForeignKeys)
	if !t.Inherited {
		t.Key, t.Uniques = described.Key, described.Uniques
	} else {
		// The consolidated site's key and unique constraints are the ones that all sites share.
		t.Key, t.Uniques = t.rearranged(columns)
	}
	t.Triggers = described.Triggers
	if t.Generated, t.Lineage = described.Generated, described.Lineage; !t.Translated || described.Computations != nil {
		t.Computations = described.Computations
	}
	t.Name, t.Columns, t.ForeignKeys, t.AutoKey, t.Unfit = described.Name, columns, keys, described.AutoKey, described.Unfit
	t.GlobalKeys = t.GlobalKeys && t.AutoKey
	t.Rekeyed = t.Rekeyed || t.Captured && !SameKey(&before, t)
	c.freeName(t)
}

func newColumnID(c *Catalog, t *Table) change.ColumnID {
	t.LastColumn = max(t.LastColumn+1, change.ColumnID(c.firstID()))
	return t.LastColumn
}

// SameKey reports whether two states of a table identify rows by the same columns.
func SameKey(a, b *Table) bool { return slices.Equal(a.IDs(a.Key), b.IDs(b.Key)) }

// Drop records that a table no longer exists. It keeps its id, so that changes to it which are still on their way can be held.
func (t *Table) Drop() {
	t.Unfit, t.GlobalKeys, t.ForeignKeys, t.Dropped = Gone, false, nil, t.Dropped || t.Captured
}

// freeName renames any dropped table that has t's name, so that a lookup by name finds t.
func (c *Catalog) freeName(t *Table) {
	for _, other := range c.Tables {
		if other != t && other.Unfit == Gone && SameName(other.Name, t.Name) {
			other.Name += droppedSuffix
		}
	}
}

// formerBeside returns the columns that the table has or once had, and that a new list lacks.
func (t *Table) formerBeside(columns []Column) (former []Column) {
	now := Table{Columns: columns}
	added := now.Beyond(t)
	for i, column := range slices.Concat(t.Former, t.Columns) {
		if now.Position(column.ID) >= 0 || slices.ContainsFunc(former, func(c Column) bool { return c.ID == column.ID }) {
			continue
		}
		if place := i - len(t.Former); place >= 0 && len(added) > 0 {
			at := max(slices.IndexFunc(added, func(c Column) bool { return now.Position(c.ID) == place }), 0)
			column.Successor = added[at].ID
			added = slices.Delete(added, at, at+1)
		}
		former = append(former, Column{ID: column.ID, Name: column.Name, Successor: column.Successor})
	}
	return former
}

// rearranged returns the table's key and unique constraints in another list of
// columns. A constraint on a column that the list lacks is left out.
func (t *Table) rearranged(columns []Column) (key []int, uniques []Unique) {
	key, _ = t.positionsIn(columns, t.Key)
	for _, u := range t.Uniques {
		if positions, ok := t.positionsIn(columns, u.Columns); ok {
			uniques = append(uniques, Unique{Columns: positions})
		}
	}
	return key, uniques
}

func (t *Table) positionsIn(columns []Column, positions []int) (moved []int, ok bool) {
	other := Table{Columns: columns}
	for _, i := range positions {
		moved = append(moved, other.Position(t.Columns[i].ID))
	}
	if slices.Contains(moved, -1) {
		return nil, false
	}
	return moved, true
}

// Narrowed returns the table as a remote is to have it, with only some of its columns.
func (t *Table) Narrowed(keep func(column int) bool) *Table {
	n := &Table{ID: t.ID, Name: t.Name, AutoKey: t.AutoKey, Was: t.Was, Inherited: true, GlobalKeys: t.GlobalKeys}
	for i, column := range t.Columns {
		if column.Computed = false; keep(i) {
			n.Columns = append(n.Columns, column)
		}
	}
	n.Key, n.Uniques = t.rearranged(n.Columns)
	n.Counters = slices.DeleteFunc(slices.Clone(t.Counters), func(c Counter) bool { return n.Position(c.Column) < 0 })
	return n
}

// MadeHere reports whether a table is this site's own, and not one that came from above and may since have left the share.
func (c *Catalog) MadeHere(t *Table) bool { return !t.Inherited && t.ID >= change.TableID(c.firstID()) }
