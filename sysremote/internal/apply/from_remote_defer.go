package apply

import (
	"errors"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// maxRounds bounds how often deferred changes are tried again. Each round settles at least one level of FOLLOWS.
const maxRounds = 16

// A remoteTx is a remote's present transaction. It defers the changes that only its end can decide:
// a line may be inserted before its invoice, and an invoice be deleted before its lines.
type remoteTx struct {
	session  *Session
	holds    *holdRules
	writer   *remoteWriter
	deferred *deferredChanges
}

// apply makes a change, defers it or holds it.
func (tx *remoteTx) apply(t *route.Table, c *change.Change) error {
	c, err := tx.deferred.combineWithDelete(t, c)
	if c == nil {
		return err
	}
	if blocked, err := tx.deferred.blocks(t, c); err != nil {
		return err
	} else if blocked {
		return tx.deferred.add(t, c)
	}
	return tx.write(t, c, true)
}

func (tx *remoteTx) write(t *route.Table, c *change.Change, mayDefer bool) error {
	err := tx.writer.write(t, c)
	switch why := holdErrorOf(err); {
	case why == nil:
		return err
	case mayDefer && (why.deferrable || why.byConstraint && tx.deferred.len() > 0):
		return tx.deferred.add(t, c)
	default:
		return tx.holds.hold(t, c, why)
	}
}

// end tries the deferred changes again while that gets any further, and holds the rest.
func (tx *remoteTx) end() error {
	tx.writer.atCommit = true
	defer func() { tx.writer.atCommit, tx.writer.cascaded = false, false }()
	if err := tx.retryWhileUseful(); err != nil || tx.deferred.len() == 0 {
		return err
	}
	if tx.session.Log.Recovering {
		if err := tx.drain(tx.splitSwap); err != nil {
			return err
		}
		if err := tx.retryWhileUseful(); err != nil {
			return err
		}
	}
	return tx.drain(func(_ *deferredChanges, t *route.Table, c *change.Change) error { return tx.write(t, c, false) })
}

func (tx *remoteTx) retryWhileUseful() error {
	for round := 0; round < maxRounds && tx.deferred.len() > 0; round++ {
		before := tx.deferred.len()
		err := tx.drain(func(_ *deferredChanges, t *route.Table, c *change.Change) error { return tx.apply(t, c) })
		if err != nil || tx.deferred.len() >= before {
			return err
		}
	}
	return nil
}

// drain takes all deferred changes and calls each for them in order, which may defer them again.
func (tx *remoteTx) drain(each func(taken *deferredChanges, t *route.Table, c *change.Change) error) error {
	taken := tx.deferred
	tx.deferred = newDeferredChanges(tx.session.Store)
	err := taken.spool.Drain(func(packed change.Row) error {
		c := change.Unpack(packed)
		return each(taken, tx.session.Plan.Table(c.Table), c)
	})
	return errors.Join(err, taken.effects.Clear(), taken.deletes.Clear())
}

// splitSwap defers a change again. Recovered rows may have swapped unique values, which no order of updates can
// repeat. So such an update becomes a delete and an insert.
func (tx *remoteTx) splitSwap(taken *deferredChanges, t *route.Table, c *change.Change) error {
	stored, swaps, err := taken.swapsUniqueValue(t, c)
	if err == nil && swaps {
		c, err = &change.Change{Op: change.Insert, Table: t.ID, New: stored.With(c.New)}, tx.session.delete(t, stored)
	}
	if err != nil {
		return err
	}
	return tx.deferred.add(t, c)
}

// swapsUniqueValue reports whether a change is an update with rows in its way, which all have deferred changes too.
func (d *deferredChanges) swapsUniqueValue(t *route.Table, c *change.Change) (stored change.Row, swaps bool, err error) {
	if c.Op == change.Update {
		stored, _, err = t.Rows.Find(t.Identity(c.Old))
	}
	if stored = slices.Clone(stored); stored == nil {
		return nil, false, err
	}
	others, err := uniqueConflicts(t, stored.With(c.New), stored)
	swaps = len(others) > 0
	for i := 0; swaps && err == nil && i < len(others); i++ {
		swaps, err = d.has(t, others[i].Row)
	}
	return stored, swaps, err
}

// deferredChanges is a list of changes, indexed by the names of their rows.
type deferredChanges struct {
	spool *store.Spool
	// effects holds wouldCreate or wouldChange for each row.
	effects *store.SpillMap
	// deletes gives the place in the spool of a row's last change, if that is a delete.
	deletes *store.SpillMap
}

const wouldChange, wouldCreate = "c", "n"

func newDeferredChanges(st *store.Store) *deferredChanges {
	return &deferredChanges{spool: st.Temp.Spool(), effects: st.Temp.SpillMap(), deletes: st.Temp.SpillMap()}
}

func (d *deferredChanges) len() int64 { return d.spool.Len() }

func (d *deferredChanges) has(t *route.Table, row change.Row) (bool, error) {
	effect, err := d.effects.Get(t.RowName(row))
	return effect != "", err
}

// blocks reports whether a change must wait behind a deferred one: to the same row, or creating a row that it refers to.
func (d *deferredChanges) blocks(t *route.Table, c *change.Change) (bool, error) {
	if d.effects.Empty() {
		return false, nil
	}
	for _, row := range rowsOf(t, c) {
		if has, err := d.has(t, row); has || err != nil {
			return true, err
		}
	}
	for _, reference := range t.References {
		if effect, err := d.effects.Get(reference.ParentOf(c.New)); effect == wouldCreate || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (d *deferredChanges) add(t *route.Table, c *change.Change) error {
	for i, row := range rowsOf(t, c) {
		effect, place := wouldChange, ""
		if isNewIdentity := i == 1; c.Op == change.Insert || isNewIdentity {
			effect = wouldCreate
		} else if c.Op == change.Delete {
			place = strconv.FormatInt(d.len(), 10)
		}
		if err := d.deletes.Put(t.RowName(row), place); err != nil {
			return err
		}
		for _, name := range t.Names(row) {
			known, err := d.effects.Get(name)
			if err == nil && known != wouldCreate {
				err = d.effects.Put(name, effect)
			}
			if err != nil {
				return err
			}
		}
	}
	return d.spool.Add(c.Pack())
}

// combineWithDelete turns an insert after a deferred delete of its row into one update, or into nil if the row
// is as before. Many applications save a row that way, and its followers must stay. Other changes are returned as they are.
func (d *deferredChanges) combineWithDelete(t *route.Table, c *change.Change) (*change.Change, error) {
	if c.Op != change.Insert || d.deletes.Empty() || !t.Keyed(c.New) {
		return c, nil
	}
	name := t.RowName(c.New)
	place, err := d.deletes.Get(name)
	if err != nil {
		return nil, err
	} else if place == "" {
		return c, nil
	}
	at, _ := strconv.ParseInt(place, 10, 64) // add has written it.
	packed, err := d.spool.Take(at)
	if err != nil {
		return nil, err
	}
	old := change.Unpack(packed).Old
	if err := d.deletes.Put(name, ""); err != nil || old.Matches(c.New) {
		return nil, err
	}
	return &change.Change{Op: change.Update, Table: c.Table, Time: c.Time, Old: old, New: difference(old, c.New)}, nil
}
