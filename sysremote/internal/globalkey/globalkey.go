// Package globalkey keeps sites from picking the same id. Each site is dealt blocks of ids, and the
// counters of its tables are kept inside them. docs/keys.md describes this for users.
package globalkey

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// Wanted reports whether a table should have global keys, under the site's setting.
func Wanted(c *catalog.Catalog, t *catalog.Table) bool { return c.GlobalKeys && eligible(t) }

func eligible(t *catalog.Table) bool { return t.AutoKey && !t.Excluded && t.Unfit == "" }

// InUse reports whether any table has global keys.
func InUse(c *catalog.Catalog) bool {
	return slices.ContainsFunc(c.Tables, func(t *catalog.Table) bool { return t.GlobalKeys })
}

// Deal gives key blocks to the remotes of a new catalog, and movable counters to its tables with global keys.
func Deal(tx *site.Tx, c *catalog.Catalog) error {
	needed := InUse(c)
	if c.Keys.Length == 0 && needed {
		return fmt.Errorf("%s was dealt no key blocks, so it cannot have global keys", c.Site)
	}
	for _, p := range c.Peers {
		// Blocks are dealt before they are needed, so that a remote can use them for tables of its own.
		if p.Extracted && !p.Consolidated && c.Keys.Length > 0 {
			if err := c.Deal(p); err != nil && needed {
				return err
			}
		}
	}
	return advance(tx, c)
}

// Advance keeps the counter of each table with global keys in a block of this site's. It is due after any write of rows.
func Advance(tx *site.Tx) error { return advance(tx, tx.Catalog()) }

func advance(tx *site.Tx, c *catalog.Catalog) error {
	for _, t := range c.Tables {
		if !t.GlobalKeys {
			continue
		}
		if err := Raise(tx, c, t, 0, false); err != nil {
			return err
		}
	}
	return nil
}

// Raise has a table's ids start above floor. With global keys they also start in a block of this site's.
// newBlock asks for another block than the present one, which another database may have used.
func Raise(tx *site.Tx, c *catalog.Catalog, t *catalog.Table, floor int64, newBlock bool) error {
	schema := tx.DB.Schema()
	highest, movable, err := schema.Sequence(t)
	if err == nil && !movable && t.GlobalKeys {
		movable, err = true, schema.OwnSequence(t)
	}
	if err != nil || !movable {
		return err
	}
	wanted := max(highest, floor)
	// Moving on at half a block leaves the application room until the next run.
	if t.GlobalKeys && (newBlock || c.Keys.Left(wanted) < c.Keys.Length/2) {
		next, ok := c.Keys.Next(wanted)
		if !ok {
			tx.Logger.Warnf("Table %s has an id so high that no key block lies above it, so its ids may collide with other sites'.", t.Name)
			return nil
		}
		wanted = next - 1
	}
	if wanted == highest {
		return nil
	}
	if t.GlobalKeys {
		if err := tx.Store.CounterLeaps.Add(engine.CounterLeap{Table: t, From: max(highest, floor), To: wanted}); err != nil {
			return err
		}
	}
	return schema.SetSequence(t, wanted)
}

// WarnOfOverruns warns of each table in which the application's own writes have left this site's blocks.
func WarnOfOverruns(tx *site.Tx) error {
	c, remedy := tx.Catalog(), "run the agent more often"
	if c.Depth == 1 {
		remedy += fmt.Sprintf(", or deal this site more at %s with ALTER REMOTE %s KEY BLOCKS n", c.Parent().Name, c.Site)
	}
	for _, t := range c.Tables {
		if !t.GlobalKeys {
			continue
		}
		highest, _, err := tx.DB.Schema().Sequence(t)
		if err != nil {
			return err
		}
		if c.Keys.Left(highest) < 0 && c.Keys.Left(highest-1) < 0 {
			tx.Logger.Warnf("Table %s ran over its key block of %d ids, to id %d, which another site may pick too. "+
				"Unless the application chose that id itself, %s.", t.Name, c.Keys.Length, highest, remedy)
		}
	}
	return nil
}

// Extend gives global keys to the tables that have come to pick their ids since the former catalog. No command
// is there to be refused, so a table that cannot have them goes without. local is set after a local migration.
func Extend(tx *site.Tx, former, next *catalog.Catalog, local bool) {
	// The consolidated site will soon make the same tables, and is likely to want for them what it has for the rest.
	inherited := slices.ContainsFunc(next.Tables, func(t *catalog.Table) bool { return t.Inherited && t.GlobalKeys })
	if !next.GlobalKeys && (!local || !inherited) {
		return
	}
	for _, t := range next.Tables {
		known := former.TableByID(t.ID)
		if pickedBefore := known != nil && known.AutoKey && known.Unfit == ""; pickedBefore || t.Inherited || !eligible(t) {
			continue
		}
		err := tx.DB.Schema().OwnSequence(t)
		if t.GlobalKeys = err == nil; err != nil {
			tx.Logger.Warnf("The new table %s has no global keys, so its ids may collide: %v.", t.Name, err)
		}
	}
}
