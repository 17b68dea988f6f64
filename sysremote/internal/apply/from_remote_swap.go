package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// splitSwaps turns deferred updates that exchange unique values into deletes and inserts, since no order of updates can repeat
// that. They come from a comparison, which does not see the steps between: a recovery, an audit or a migration.
func (tx *remoteTx) splitSwaps() error {
	s := tx.session
	// An insert that failed would leave its row deleted, so a table in which anything else is in the way is left alone.
	var tables, blocked []change.TableID
	err := tx.deferred.drain(s.Plan, func(taken *deferredChanges, t *route.Table, c *change.Change) error {
		if !slices.Contains(tables, t.ID) {
			tables = append(tables, t.ID)
		}
		if !s.Log.Recovering && !slices.Contains(blocked, t.ID) {
			if only, err := tx.onlySwaps(taken, t, c); err != nil {
				return err
			} else if !only {
				blocked = append(blocked, t.ID)
			}
		}
		return tx.deferred.add(t, c, false)
	})
	if err != nil || len(tables) == len(blocked) {
		return err
	}
	return tx.deferred.drain(s.Plan, func(taken *deferredChanges, t *route.Table, c *change.Change) error {
		stored, swaps, err := taken.swapsUniqueValue(t, c)
		if err == nil && swaps && !slices.Contains(blocked, t.ID) {
			c, err = &change.Change{Op: change.Insert, Table: t.ID, New: stored.With(c.New)}, s.delete(t, stored)
		}
		if err != nil {
			return err
		}
		return tx.deferred.add(t, c, false)
	})
}

// onlySwaps reports whether a change is part of a swap, and the remote may make it, and had seen all changes to its row.
func (tx *remoteTx) onlySwaps(taken *deferredChanges, t *route.Table, c *change.Change) (bool, error) {
	r := tx.writer.remote
	v := r.share.View(t.ID)
	stored, swaps, err := taken.swapsUniqueValue(t, c)
	if err != nil || !swaps || v == nil || r.mayBeBehind(v) || !t.Keyed(stored) {
		return false, err
	}
	if shared, err := v.FindOneForRemote(t.Identity(stored)); shared == nil || !v.MatchesColumns(stored.With(c.New)) {
		return false, err
	}
	for _, row := range []change.Row{stored, stored.With(c.New)} {
		if may, err := r.rights.MayWrite(v, row, c.New); !may {
			return false, err
		}
	}
	if taken, err := r.rights.WouldTake(t, stored, stored.With(c.New)); taken != nil || err != nil {
		return false, err
	}
	touched, err := r.unseen.touched(t.RowName(stored), r.seen)
	return !touched, err
}

// swapsUniqueValue reports whether a change is an update with rows in its way, which all have deferred updates too.
func (d *deferredChanges) swapsUniqueValue(t *route.Table, c *change.Change) (stored change.Row, swaps bool, err error) {
	if c.Op == change.Update {
		stored, err = t.Rows.FindOne(t.Identity(c.Old))
	}
	if stored = slices.Clone(stored); stored == nil {
		return nil, false, err
	}
	others, err := uniqueConflicts(t, stored.With(c.New), stored)
	swaps = len(others) > 0
	for i := 0; swaps && err == nil && i < len(others); i++ {
		swaps, err = d.updates(t, others[i].Row)
	}
	return stored, swaps, err
}
