package globalkey

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// When ids are cut anew, the new blocks start between so many of the former periods above the highest id.
// Sites that have not heard of it go on in their former blocks, below that.
const leastMargin, mostMargin = 2, 8

// Deal gives key blocks to the remotes of the next catalog, and global keys to all that it shares with them.
// local is set after a migration that each site runs by itself. upgraded is set if the catalog was of format 1.
func Deal(tx *site.Tx, next *catalog.Catalog, local bool) (upgraded bool, err error) {
	former := new(catalog.Catalog)
	if tx.Plan != nil {
		former = tx.Catalog()
	}
	upgraded = catalog.UpgradeKeys(next)
	recut := catalog.DealBlocks(next)
	if err := (&chooser{tx: tx, former: former, next: next, local: local}).choose(); err != nil {
		return false, err
	}
	if err := prepare(tx, globalCounters(next)); err != nil {
		return false, err
	}
	counters, err := read(tx, next, globalCounters(next))
	for _, n := range counters {
		if err == nil {
			err = n.follow(former, next, recut)
		}
	}
	return upgraded, err
}

// follow moves a counter clear of the numbers that remotes pick by the former catalog.
func (n *counter) follow(former, next *catalog.Catalog, recut bool) error {
	was, _ := catalog.FindCounter(former, n.TableCounter)
	_, inherited := catalog.FindCounter(next, n.TableCounter)
	hadRemotes := len(catalog.Remotes(former)) > 0
	// The consolidated site has left a margin in the counters that come from there.
	dealtAnew := former.Fixed == nil && former.Dealing.Given != next.Dealing.Given
	otherBlocks := recut || !inherited && (was.Scale != n.Scale || dealtAnew)
	if was.Global && !otherBlocks || !was.Global && inherited {
		return nil
	}
	floor, err := n.floor()
	switch {
	case err != nil:
		return err
	case !hadRemotes:
		return n.start(floor, false)
	case !was.Global:
		// Remotes that had the counter already are picking the numbers that come next.
		return n.start(floor, n.Table != nil && n.Table.Captured || n.Table == nil && former.Fixed != nil)
	}
	period := was.Stretch(former.Keys.Period)
	return n.skip(floor, max(min(n.spare(floor), mostMargin*period), leastMargin*period))
}

// prepare makes global counters movable. No statement is there to be refused, so a table that cannot have global keys goes without.
func prepare(tx *site.Tx, counters []catalog.TableCounter) error {
	db := tx.DB.Counters()
	positions, err := db.Read(counters)
	for i, at := range positions {
		// A counter that stands at the end refuses inserts, where SQLite would else look for a free id.
		n := counters[i]
		if at.Movable || !n.Global || !n.IsKey() || n.Room(at.Last) == 0 {
			continue
		}
		if err := db.Prepare(n); err != nil {
			n.Table.GlobalKeys = false
			tx.Logger.Warnf("Table %s has no global keys, so its ids may collide: %v.", n.Table.Name, err)
		}
	}
	return err
}
