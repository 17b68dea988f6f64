package catalog

import "slices"

// mayIndex returns the tables that p restricts, and of which a virtual table may be an index that the application keeps by itself.
// Nothing proves that it is none, so every table with a filter or a list of columns counts. One that is left out needs evidence.
func (c *Catalog) mayIndex(p *Publication, t *Table) (tables []*Table) {
	for _, other := range c.Tables {
		if other != t && (p.Names(other) || slices.Contains(t.Indexed, other.ID)) && c.Restricts(p, other) {
			tables = append(tables, other)
		}
	}
	return tables
}

// AwaitsUpgrades reports whether ALL TABLES passes a virtual table by because a remote's program may not know such tables.
func (c *Catalog) AwaitsUpgrades(t *Table) bool {
	return t.Virtual && !t.Inherited && !c.VirtualTables && slices.ContainsFunc(c.Peers, func(p *Peer) bool { return !p.Consolidated })
}
