// Package globalkey keeps sites from picking the same id. Each site is dealt blocks of ids, and the
// counters of its database are kept inside them. docs/keys.md describes this for users.
package globalkey

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// InUse reports whether any counter is kept in key blocks.
func InUse(c *catalog.Catalog) bool { return len(globalCounters(c)) > 0 }

func globalCounters(c *catalog.Catalog) []catalog.TableCounter {
	return slices.DeleteFunc(catalog.CountersOf(c.Tables, c.Sequences), func(n catalog.TableCounter) bool { return !n.Global })
}

// Advance keeps each counter in a block of this site's. It is due after any write of rows.
func Advance(tx *site.Tx) error {
	c := tx.Catalog()
	counters, err := read(tx, c, globalCounters(c))
	if err != nil {
		return err
	}
	left := map[change.TableID]int64{}
	for _, n := range counters {
		if err := n.keepInBlock(); err != nil {
			return err
		}
		if n.IsKey() && n.Table.Inherited {
			left[n.Table.ID] = n.at.Last
		}
	}
	return tx.Store.PickedIDs.Start(left)
}

// Picker returns [Next] for one transaction.
func Picker(tx *site.Tx) func(*catalog.Table) (int64, error) {
	return func(t *catalog.Table) (int64, error) { return Next(tx, t) }
}

// Next uses up an id of a table with global keys and an AutoKey, and returns it. No row of the table
// has it, and the database will not pick it. It is in a block of this site's, unless none is left.
func Next(tx *site.Tx, t *catalog.Table) (int64, error) {
	if t.Virtual { // It has no counter, so its next id is only free for now.
		at, err := tx.DB.Counters().Read([]catalog.TableCounter{t.KeyCounter()})
		if err != nil {
			return 0, err
		}
		return at[0].Last + 1, nil
	}
	counters, err := read(tx, tx.Catalog(), []catalog.TableCounter{t.KeyCounter()})
	if err != nil {
		return 0, err
	}
	if len(counters) == 0 {
		return 0, fmt.Errorf("no id can be drawn for table %s: the user needs the rights to read and set its sequence", t.Name)
	}
	n := counters[0]
	n.at.Written = true // The application, too, may have chosen ids that the counter has not passed.
	if err := n.keepInBlock(); err != nil {
		return 0, err
	}
	return tx.DB.Counters().Draw(n.TableCounter)
}

// Floors returns for each counter a number that another site must start above, since it may never get to see those below.
func Floors(db engine.Counters, counters []catalog.TableCounter) ([]int64, error) {
	positions, err := db.Read(counters)
	if err != nil {
		return nil, err
	}
	floors := make([]int64, len(counters))
	for i, n := range counters {
		if floors[i], err = (&counter{TableCounter: n, db: db, at: positions[i]}).floor(); err != nil {
			return nil, err
		}
	}
	return floors, nil
}

// Start moves the counters that a remote has inherited above their floors. One that has the same blocks as in
// the former catalog stays in them. Any other starts a new block, since another database may have used the present one.
func Start(tx *site.Tx, former, next *catalog.Catalog, floorOf func(catalog.TableCounter) (int64, bool)) error {
	inherited := slices.DeleteFunc(catalog.CountersOf(next.Tables, next.Sequences), func(n catalog.TableCounter) bool {
		_, given := floorOf(n)
		was, inheritedBefore := catalog.FindCounter(former, n)
		sameBlocks := was.Scale == n.Scale && former.Dealing.Given == next.Dealing.Given
		return !given || inheritedBefore && n.Global && was.Global && sameBlocks
	})
	if err := prepare(tx, inherited); err != nil {
		return err
	}
	counters, err := read(tx, next, inherited)
	for _, n := range counters {
		if floor, _ := floorOf(n.TableCounter); err == nil {
			err = n.start(floor, true)
		}
	}
	return err
}
