package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A Rename says that a table or a column which counts as dropped lives on as another. Changes that name it go there.
type Rename struct {
	From Place `json:"from"`
	To   Place `json:"to"`
}

// A Place is a column of a table, or the table itself if Column is 0.
type Place struct {
	Table  change.TableID  `json:"table"`
	Column change.ColumnID `json:"column,omitempty"`
}

// Renamed returns what a table or column has become, which is itself unless a rename was declared.
func (c *Catalog) Renamed(p Place) Place {
	// Each rename leads to something that was there when it was declared, so one pass in their order follows a chain.
	for _, r := range c.Renames {
		if r.From == p {
			p = r.To
		}
	}
	return p
}

// DeclareColumnRenamed records that one of a table's former columns is now another.
func DeclareColumnRenamed(c *Catalog, t *Table, from, to change.ColumnID) {
	declare(c, Place{t.ID, from}, Place{t.ID, to})
}

// DeclareTableRenamed records that a dropped table is now another. Columns go by their names, and
// those that the other lacks count as its former ones.
func DeclareTableRenamed(c *Catalog, from, to *Table) {
	c.Renames = slices.DeleteFunc(c.Renames, func(r Rename) bool { return r.From.Table == from.ID && r.To.Table != from.ID })
	declare(c, Place{Table: from.ID}, Place{Table: to.ID})
	var key []change.ColumnID
	for i, column := range slices.Concat(from.Columns, from.Former) {
		source := Place{from.ID, column.ID}
		if c.Renamed(source) != source {
			continue
		}
		var id change.ColumnID
		if at := to.Column(column.Name); at >= 0 && i < len(from.Columns) {
			id = to.Columns[at].ID
		} else {
			id = newColumnID(c, to)
			former := Column{ID: id, Name: column.Name}
			if i < min(len(from.Columns), len(to.Columns)) && from.Column(to.Columns[i].Name) < 0 {
				former.Successor = to.Columns[i].ID
			}
			to.Former = append(to.Former, former)
		}
		if declare(c, source, Place{to.ID, id}); slices.Contains(from.Key, i) {
			key = append(key, id)
		}
	}
	slices.Sort(key)
	to.Rekeyed = to.Rekeyed || from.Rekeyed || !slices.Equal(key, to.IDs(to.Key))
}

func declare(c *Catalog, from, to Place) {
	c.Renames = append(slices.DeleteFunc(c.Renames, func(r Rename) bool { return r.From == from }), Rename{from, to})
}

// LikelySuccessor returns the newer table that has most of a dropped one's columns, or nil.
func LikelySuccessor(c *Catalog, dropped *Table) (best *Table) {
	most := 0
	for _, t := range c.Tables {
		shared := len(slices.DeleteFunc(slices.Clone(dropped.Columns), func(column Column) bool { return t.Column(column.Name) < 0 }))
		if t.ID > dropped.ID && t.Unfit == "" && shared > most {
			best, most = t, shared
		}
	}
	return best
}
