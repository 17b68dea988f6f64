package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/statement"
)

// rebuilt is why the rows of a table that was dropped and created again are in doubt.
const rebuilt = "it was made anew"

// findRebuilds takes a table that has the name of a dropped one for that one, made anew, unless it has rows that
// the dropped one's remotes are not to have. A run between the steps of a rebuild has seen it under its temporary name.
func findRebuilds(c *catalog.Catalog, drifts []engine.Drift) {
	for i := range drifts {
		dropped := &drifts[i]
		if dropped.Now != nil {
			// The engine has gone by the name, if the table that it found is another by its identity.
			other := provenance.Identified(c, dropped.Now.ObjectID)
			if other != nil && other.ID != dropped.Table.ID && !provenance.MayReplace(c, other, dropped.Now, dropped.Table) {
				dropped.Now = nil
			}
			continue
		}
		at := slices.IndexFunc(drifts, func(d engine.Drift) bool { return d.Now != nil && catalog.SameName(d.Now.Name, dropped.Table.Name) })
		if at < 0 || !provenance.MayReplace(c, drifts[at].Table, drifts[at].Now, dropped.Table) {
			continue
		}
		*dropped, drifts[at].Now = rebuiltAs(dropped.Table, drifts[at].Now), nil
	}
}

// traceTables takes the next catalog's tables through renames: the captured ones by their drifts, the others by their identities.
func (d *Drift) traceTables(described []*catalog.Table, dialect sqltoken.Dialect) {
	c, moves := d.Next, slices.Concat(d.Tables, d.uncapturedRenames(described))
	for _, moved := range moves {
		if moved.Now == nil {
			c.TableByID(moved.Table.ID).Drop()
			continue
		}
		// A table that had the name, and has not moved on to another, is gone.
		other := c.Table(moved.Now.Name)
		if other != nil && !other.Captured && !slices.ContainsFunc(moves, func(m engine.Drift) bool { return m.Table.ID == other.ID }) {
			other.Drop()
		}
	}
	for _, moved := range moves {
		if moved.Now != nil {
			t := c.TableByID(moved.Table.ID)
			c.Reshape(t, moved.Now)
			statement.Rename(c, dialect, moved.Table, t)
			c.NoteRename(t, moved.Table.Name)
		}
	}
}

// uncapturedRenames returns a drift for each table without capture that has another name now. Its columns go by their names.
func (d *Drift) uncapturedRenames(described []*catalog.Table) (renames []engine.Drift) {
	for _, t := range described {
		known := provenance.Identified(d.Next, t.ObjectID)
		replaced := slices.ContainsFunc(d.Tables, func(moved engine.Drift) bool { return moved.Now != nil && moved.Now.Name == t.Name })
		if known == nil || known.Captured || known.Name == t.Name || replaced {
			continue
		}
		renames = append(renames, engine.Drift{Table: new(*known), Now: byNames(known, t)})
	}
	return renames
}
