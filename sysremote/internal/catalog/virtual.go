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

// AwaitsUpgrades reports whether ALL TABLES passes a table by because a remote's program may not know such tables.
func AwaitsUpgrades(c *Catalog, t *Table) bool {
	newKind := t.Virtual || t.OwnCollation
	return newKind && !t.Inherited && !c.VirtualTables && slices.ContainsFunc(c.Peers, func(p *Peer) bool { return !p.Consolidated })
}

// Unkept reports whether p's ALL TABLES is meant to take in a table that can be neither replicated nor kept up to date.
func (p *Publication) Unkept(t *Table) bool {
	return t.MustBeExcluded && !t.Inherited && t.Unfit != "" && t.Unfit != Gone && p.covers(t)
}

// CopiedOnly returns the virtual tables that an earlier release copied to remotes without replicating them.
// They stay part of a whole share until a person decides, since a remote would otherwise drop their triggers.
func CopiedOnly(c *Catalog) (tables []*Table) {
	for _, t := range c.Tables {
		undecided := func(p *Publication) bool { return p.covers(t) && !p.Names(t) }
		if t.Virtual && t.Unfit != Gone && AwaitsUpgrades(c, t) && slices.ContainsFunc(c.Publications, undecided) {
			tables = append(tables, t)
		}
	}
	return tables
}
