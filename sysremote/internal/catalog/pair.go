package catalog

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A Pair is a table as the consolidated site defines it, and the one that stands for it here.
type Pair struct {
	// Here is nil if there is none.
	Here, Defined *Table
	// Ahead is set if Here is to keep its names, which a migration at this site has given it.
	Ahead bool
	// ids holds the defined id of each of Here's columns that has a counterpart.
	ids map[change.ColumnID]change.ColumnID
}

// Pair finds what stands for each defined table and column: the one with its id, else one of
// this site's own with its name. Where both sites have migrated by themselves, each may have
// taken a rename for a drop and an addition, so there any that is left over goes by its name.
func (c *Catalog) Pair(defined []*Table, dropped []change.TableID, migrated bool) []Pair {
	pairs, taken := make([]Pair, len(defined)), map[*Table]bool{}
	for i, d := range defined {
		c.forgetAlienIDs(d)
		pairs[i] = Pair{Defined: d, Here: find(c.Tables, func(t *Table) bool { return (t.ID == d.ID || t.ID == d.Was) && t.Unfit != Gone })}
		taken[pairs[i].Here] = true
	}
	for i, d := range defined {
		p := &pairs[i]
		if p.Here == nil {
			p.Here = find(c.Tables, func(t *Table) bool {
				return SameName(t.Name, d.Name) && t.Unfit != Gone && !taken[t] && (migrated || t.Ahead || !slices.Contains(dropped, t.ID))
			})
		}
		if p.Here == nil {
			p.Here = find(c.Tables, func(t *Table) bool { return t.ID == d.ID && t.Ahead })
		}
		if p.Here != nil {
			p.ids = c.pairColumns(p.Here, d, migrated || p.Here.Ahead)
		}
	}
	return pairs
}

// forgetAlienIDs drops former ids that a promoted standby gave out, at the depth where this site gives out its own.
func (c *Catalog) forgetAlienIDs(defined *Table) {
	if uint32(defined.Was) >= c.firstID() {
		defined.Was = 0
	}
	for i, column := range defined.Columns {
		if !c.Inherits(column.Was) {
			defined.Columns[i].Was = 0
		}
	}
}

func (c *Catalog) pairColumns(here, defined *Table, migrated bool) map[change.ColumnID]change.ColumnID {
	ids, same := map[change.ColumnID]change.ColumnID{}, here.ID == defined.ID || here.ID == defined.Was
	var others []Column
	for _, d := range defined.Columns {
		switch {
		case here.ID == defined.ID && here.Position(d.ID) >= 0:
			ids[d.ID] = d.ID
		case same && here.Position(d.Was) >= 0:
			ids[d.Was] = d.ID
		default:
			others = append(others, d)
		}
	}
	for _, d := range others {
		if at := here.Column(d.Name); at >= 0 {
			if id := here.Columns[at].ID; ids[id] == 0 && (migrated || !same || !c.Inherits(id)) {
				ids[id] = d.ID
			}
		}
	}
	return ids
}

// Renumbered returns a state of Here with the ids of Defined. A column without a counterpart keeps its id.
func (p Pair) Renumbered(t *Table) *Table {
	renumbered := *t
	renumbered.ID, renumbered.Columns = p.Defined.ID, slices.Clone(t.Columns)
	for i, column := range t.Columns {
		renumbered.Columns[i].ID = cmp.Or(p.ids[column.ID], column.ID)
	}
	return &renumbered
}

// Joined returns the columns of Here that were not the consolidated site's, and are to be.
func (c *Catalog) Joined(p Pair) []Column {
	return slices.DeleteFunc(slices.Clone(p.Here.Columns), func(column Column) bool {
		return c.Inherits(column.ID) || p.ids[column.ID] == 0
	})
}

// Inherit takes in a table from the consolidated site, in place of the one that stands for it.
// Columns that this site has added keep their ids.
func (c *Catalog) Inherit(p Pair) {
	t, known := *p.Defined, p.Here
	t.Columns, t.ForeignKeys, t.Ahead = slices.Clone(t.Columns), slices.Clone(t.ForeignKeys), p.Ahead
	for i := range t.ForeignKeys {
		t.ForeignKeys[i].Inherited = true
	}
	c.Tables = slices.DeleteFunc(c.Tables, func(gone *Table) bool { return gone.ID == t.ID && gone != known })
	if known == nil {
		if c.Tables = append(c.Tables, &t); p.Ahead {
			t.Unfit, t.Dropped = Gone, true
		}
		c.freeName(&t)
		return
	}
	t.LastColumn, t.Captured, t.Dropped = known.LastColumn, known.Captured, known.Dropped
	t.Provenance, t.Replaces, t.ConvertedAt = known.Provenance, known.Replaces, known.ConvertedAt
	t.Rekeyed = known.Rekeyed || known.Captured && !SameKey(p.Renumbered(known), &t)
	for _, column := range known.Columns {
		if at := t.Position(p.ids[column.ID]); at >= 0 {
			t.Columns[at].succeed(column, p.Ahead)
		} else if !c.Inherits(column.ID) {
			t.Columns = append(t.Columns, column)
		}
	}
	if p.Ahead {
		t.Name, t.Unfit = known.Name, known.Unfit
		// What the migration has dropped stays so, even if another column now has its name.
		kept, here := slices.Clone(t.Columns), p.Renumbered(known)
		kept = slices.DeleteFunc(kept, func(column Column) bool { return here.Position(column.ID) < 0 })
		t.Key, t.Uniques = t.rearranged(kept)
		t.ForeignKeys = t.keysIn(kept)
		t.Former, t.Columns = t.formerBeside(kept), kept
	}
	t.Former = (&Table{Former: slices.Concat(t.Former, known.Former), Columns: known.Columns}).formerBeside(t.Columns)
	c.renumber(known.ID, t.ID, p.ids)
	if t.Was = known.Was; known.ID != t.ID {
		// Remotes know the table by its former id, in changes that may be on their way.
		t.Was, t.Former = known.ID, nil
		c.Tables = append(c.Tables, &Table{
			ID: known.ID, Name: known.Name + " (replaced)", Columns: known.Columns, Former: known.Former, Key: known.Key,
			Unfit: Gone, Dropped: true,
		})
	}
	*known = t
	c.freeName(known)
}

// succeed records that the consolidated site's column c replaces a column of this site's.
func (c *Column) succeed(here Column, keepName bool) {
	if c.Was = here.Was; here.ID != c.ID {
		c.Was = here.ID
	}
	if keepName {
		c.Name = here.Name
	}
}

// renumber makes publications and targets follow a table and its columns to other ids.
func (c *Catalog) renumber(from, to change.TableID, columns map[change.ColumnID]change.ColumnID) {
	follow := func(ids []change.ColumnID) {
		for i, id := range ids {
			ids[i] = cmp.Or(columns[id], id)
		}
	}
	for _, p := range c.Publications {
		for i := range p.Articles {
			a := &p.Articles[i]
			if a.Leader() == from {
				a.ReplaceLeader(to, func(id change.ColumnID) change.ColumnID { return cmp.Or(columns[id], id) })
			}
			if a.Table == from {
				a.Table = to
				follow(a.Columns)
				follow(a.Via)
			}
		}
	}
	for _, t := range c.Targets {
		if t.Table != from {
			continue
		}
		t.Table = to
		for _, id := range t.SourceColumns() {
			*id = cmp.Or(columns[*id], *id)
		}
	}
	c.ReplaceOrigin(from, to)
	c.Rules = slices.DeleteFunc(c.Rules, func(r Rule) bool { return r.Table == from })
}
