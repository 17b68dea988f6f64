package catalog

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// CapturedTables returns the tables whose writes are captured now.
func CapturedTables(c *Catalog) []*Table {
	return slices.DeleteFunc(slices.Clone(c.Tables), func(t *Table) bool { return !t.Captured })
}

// TablesToCapture returns the tables whose writes some peer may need.
func TablesToCapture(c *Catalog) map[change.TableID]bool {
	tables := map[change.TableID]bool{}
	for _, t := range c.Tables {
		tables[t.ID] = t.Inherited && t.Unfit != Gone
	}
	// A remote without remotes of its own should not pay for capturing its private tables.
	if servesRemotes(c) {
		for _, p := range c.Publications {
			for _, a := range c.Articles(p) {
				for _, id := range a.Reads() {
					tables[id] = true
				}
			}
		}
	}
	return tables
}

// servesRemotes reports whether a site is the top of its tree, or has granted a remote.
func servesRemotes(c *Catalog) bool { return c.Depth == 0 || len(c.Peers) > 1 }
