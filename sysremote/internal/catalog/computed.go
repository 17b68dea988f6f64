package catalog

import "slices"

// A Computation is a generated column whose values the database can supply to remotes that cannot work them out.
type Computation struct {
	Column     Column `json:"column"`
	Expression string `json:"expression"`
	// Sources name the columns that it is made of.
	Sources []string `json:"sources,omitempty"`
}

// Computation returns that of a Computed column, or a zero one.
func (t *Table) Computation(name string) Computation {
	if at := slices.IndexFunc(t.Computations, func(g Computation) bool { return g.Column.Name == name }); at >= 0 {
		return t.Computations[at]
	}
	return Computation{}
}

func sameComputation(a, b Computation) bool {
	return a.Column == b.Column && a.Expression == b.Expression
}

// SameComputations reports whether two states of a table have the same.
func SameComputations(a, b *Table) bool {
	return slices.EqualFunc(a.Computations, b.Computations, sameComputation)
}

// WithComputed returns a described table's columns, followed by the Computed ones of its former state
// that are as they were. With all, the other generated columns follow too, without ids.
func WithComputed(was, described *Table, all bool) []Column {
	columns := slices.DeleteFunc(slices.Clone(described.Columns), func(c Column) bool { return c.Computed })
	for _, g := range described.Computations {
		column := g.Column
		if at := was.Column(column.Name); at >= 0 && was.Columns[at].Computed && sameComputation(g, was.Computation(column.Name)) {
			column.ID = was.Columns[at].ID
		}
		if all || column.ID != 0 {
			columns = append(columns, column)
		}
	}
	return columns
}

// SupplyComputed has a remote get the values of generated columns. It reports whether rows have become wider for that.
func SupplyComputed(c *Catalog, remote *Peer) (wider bool) {
	if remote.Computed = true; c.Computed {
		return false
	}
	c.Computed = true
	for _, t := range c.Tables {
		for _, g := range t.Computations {
			g.Column.ID = newColumnID(c, t)
			t.Columns, wider = append(t.Columns, g.Column), true
		}
	}
	return wider
}
