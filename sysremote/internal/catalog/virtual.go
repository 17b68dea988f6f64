package catalog

import "slices"

// mayIndex returns the tables that p restricts, and of which a virtual table may be an index that the application keeps by itself.
// Nothing proves that it is none, so every table with a filter or a list of columns counts. One that is left out needs evidence.
func mayIndex(c *Catalog, p *Publication, t *Table) (tables []*Table) {
	for _, other := range c.Tables {
		if other != t && (p.Names(other) || slices.Contains(t.Indexed, other.ID)) && c.Restricts(p, other) {
			tables = append(tables, other)
		}
	}
	return tables
}

// Unkept reports whether p's ALL TABLES is meant to take in a table that can be neither replicated nor kept up to date.
func (p *Publication) Unkept(t *Table) bool {
	return t.MustBeExcluded && !t.Inherited && t.Unfit != "" && t.Unfit != Gone && p.covers(t)
}

// Risks reports whether p's ALL TABLES takes in a table that has a [Lineage.Risk].
func (p *Publication) Risks(t *Table) bool { return t.Risk != "" && t.Unfit == "" && p.covers(t) }
