package apply

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

const (
	// maxRounds bounds how often deferred changes are tried again. Each round settles at least one level of references.
	maxRounds = 16
	// Deferred changes may be tried before the end of their transaction, up to firstRetries and retriesPerChange
	// for each of its changes. So the cost never grows faster than the transaction.
	firstRetries, retriesPerChange = 1000, 8
)

// A remoteTx is a remote's present transaction. It defers the changes that a later one may cure:
// a line may be inserted before its invoice, and an invoice be deleted before its lines.
type remoteTx struct {
	session  *Session
	holds    *holdRules
	writer   *remoteWriter
	deferred *deferredChanges

	// changes counts those so far, held those of them that were held, and retries the early tries of deferred ones.
	changes, held, retries int64
	// firstHeld is why the first was held. If holdAll is set, all changes are held for that cause.
	firstHeld, holdAll *holdCause
}

// apply makes a change, defers it or holds it.
func (tx *remoteTx) apply(t *route.Table, c *change.Change) error {
	tx.session.Log.Name = c.Name
	if tx.changes++; tx.holdAll != nil {
		return tx.holdWithOthers(t, c)
	} else if err := tx.writer.remote.rights.Announce(t, c); err != nil {
		return err
	} else if tx.deferred.len() == 0 {
		return tx.write(t, c, true)
	}
	c, err := tx.deferred.combineWithDelete(t, c)
	if c == nil {
		return err
	}
	// An unmarked transaction may be a day's work, so changes are kept as near to their own order as possible.
	if overtakes, err := tx.deferred.wouldOvertake(t, c); err != nil {
		return err
	} else if overtakes {
		if err := tx.retryEarly(true); err != nil {
			return err
		}
	}
	if err := tx.try(t, c, true); err != nil {
		return err
	}
	// SQLite reports a cascade before the key change that it comes from.
	if awaited, err := tx.deferred.awaitsNewKey(t, c); !awaited {
		return err
	}
	return tx.retryEarly(false)
}

// postpone defers a change without trying it.
func (tx *remoteTx) postpone(t *route.Table, c *change.Change) error {
	tx.session.Log.Name = c.Name
	if err := tx.writer.remote.rights.Announce(t, c); err != nil {
		return err
	}
	c, err := tx.deferred.combineWithDelete(t, c)
	if tx.changes++; c == nil {
		return err
	}
	return tx.deferred.add(t, c, false)
}

// try is write, unless the change must wait behind a deferred one.
func (tx *remoteTx) try(t *route.Table, c *change.Change, mayDefer bool) error {
	if blocked, err := tx.deferred.blocks(t, c); err != nil {
		return err
	} else if blocked {
		return tx.deferred.add(t, c, false)
	}
	return tx.write(t, c, mayDefer)
}

func (tx *remoteTx) write(t *route.Table, c *change.Change, mayDefer bool) error {
	local := localChange{Change: *c, asked: c}
	err := tx.writer.write(t, &local)
	switch why := holdErrorOf(err); {
	case why == nil:
		return err
	case mayDefer && (why.deferrable || why.byConstraint && tx.deferred.len() > 0):
		return tx.deferred.add(t, c, why.byFollowers)
	default:
		return tx.hold(t, &local, why)
	}
}

func (tx *remoteTx) hold(t *route.Table, c *localChange, why *holdError) error {
	if tx.held++; tx.firstHeld == nil {
		tx.firstHeld = newHoldCause(t, c.asked, why)
	}
	if err := tx.holds.hold(t, c, why); err != nil {
		return err
	}
	if err := tx.writer.parents.orphans.noteCrossing(t); err != nil {
		return err
	}
	if err := tx.writer.children.noteKeyChanges(t, c, nil); err != nil {
		return err
	}
	if c.stored == nil || c.meant.state == replaced {
		return nil
	}
	return tx.writer.children.repair(t, c.stored)
}

// holdWithOthers holds a change of a transaction that is held whole.
func (tx *remoteTx) holdWithOthers(t *route.Table, c *change.Change) error {
	tx.held++
	local := localChange{Change: *c, asked: c}
	// The exception has this site's keys as far as those are known, so that a retry finds the right rows.
	v, err := tx.holds.checkTable(t)
	if err == nil && c.Op != change.Insert {
		err = tx.writer.identity.findRow(v, &local)
	}
	if err == nil && c.Op != change.Delete {
		_, err = tx.writer.parents.translate(t, &local)
	}
	if err != nil && holdErrorOf(err) == nil {
		return err
	}
	why := tx.holdAll.errorFor(t, c)
	if why.stored == nil {
		why.stored = local.stored
	}
	return tx.holds.hold(t, &local, why)
}

// end settles the deferred changes, and ends the transaction. start is its place in the remote's log.
func (tx *remoteTx) end(start offsets.Offset, atomic bool) error {
	if err := tx.settle(); err != nil {
		return err
	}
	s := tx.session
	if partlyHeld := tx.held > 0 && tx.held < tx.changes; atomic && partlyHeld {
		s.HeldWhole.add(start, tx.firstHeld)
	}
	tx.changes, tx.held, tx.retries, tx.firstHeld, tx.holdAll = 0, 0, 0, nil, nil
	err := tx.writer.endTransaction()
	if s.Log.Name = (change.Name{}); err != nil || s.Plan.Catalog().Parent() == nil {
		return err
	}
	// The site above judges the transaction once more, and needs its bounds too.
	return s.Log.Commit(atomic)
}

// settle tries the deferred changes again while that gets any further, and holds the rest.
func (tx *remoteTx) settle() error {
	if tx.deferred.len() == 0 {
		return nil
	}
	tx.writer.children.atCommit = true
	if err := tx.retry(retryMode{}); err != nil {
		return err
	}
	if err := tx.splitSwaps(); err != nil {
		return err
	}
	if err := tx.retryOrHold(); err != nil || tx.deferred.len() == 0 {
		return err
	}
	// What is left waits in a circle, or in a long chain.
	if err := tx.deferred.drain(tx.session.Plan, tx.insertAheadOfParents); err != nil {
		return err
	}
	if err := tx.retryOrHold(); err != nil {
		return err
	}
	parents := tx.writer.parents
	defer func() { parents.acceptOrphans, parents.inCircle, parents.coming = false, false, nil }()
	return tx.deferred.drain(tx.session.Plan, func(taken *deferredChanges, t *route.Table, c *change.Change) error {
		parents.acceptOrphans, parents.inCircle, parents.coming = true, true, taken
		return tx.write(t, c, false)
	})
}

func (tx *remoteTx) retryOrHold() error {
	if err := tx.retry(retryMode{acceptOrphans: true}); err != nil {
		return err
	}
	return tx.retry(retryMode{acceptOrphans: true, final: true})
}

// insertAheadOfParents makes an insert with NULL in place of the parents that are yet to come, and defers the update that
// sets them. So the row is no orphan if one of them is held or renumbered. Any other change is deferred again as it is.
func (tx *remoteTx) insertAheadOfParents(taken *deferredChanges, t *route.Table, c *change.Change) error {
	row, err := taken.withoutComingParents(t, c)
	if err != nil {
		return err
	} else if row == nil {
		return tx.deferred.add(t, c, false)
	}
	insert := *c
	insert.New = row
	if blocked, err := tx.deferred.blocks(t, &insert); err != nil {
		return err
	} else if blocked {
		return tx.deferred.add(t, c, false)
	}
	if err := tx.writer.write(t, &localChange{Change: insert, asked: &insert}); holdErrorOf(err) != nil {
		return tx.deferred.add(t, c, false)
	} else if err != nil {
		return err
	}
	tx.changes++
	return tx.deferred.add(t, &change.Change{Op: change.Update, Table: t.ID, Time: c.Time, Old: row, New: difference(row, c.New)}, false)
}

// A retryMode says how deferred changes are tried again. Neither setting holds for one whose parent is yet to be created by another.
type retryMode struct {
	// acceptOrphans applies those that lack a parent at the remote too, and final holds those that still fail.
	acceptOrphans, final bool
}

func (tx *remoteTx) retryEarly(acceptOrphans bool) error {
	if tx.retries+tx.deferred.len() > firstRetries+retriesPerChange*tx.changes {
		return nil
	}
	tx.retries += tx.deferred.len()
	parents := tx.writer.parents
	parents.beforeEnd = true
	defer func() { parents.beforeEnd = false }()
	return tx.retry(retryMode{acceptOrphans: acceptOrphans})
}

func (tx *remoteTx) retry(mode retryMode) error {
	parents := tx.writer.parents
	defer func() { parents.acceptOrphans, parents.coming = false, nil }()
	for round := 0; round < maxRounds && tx.deferred.len() > 0; round++ {
		before := tx.deferred.len()
		err := tx.deferred.drain(tx.session.Plan, func(taken *deferredChanges, t *route.Table, c *change.Change) error {
			parentComes, err := taken.createsParentOf(t, c)
			if err == nil {
				c, err = tx.deferred.combineWithDelete(t, c)
			}
			if err != nil || c == nil {
				return err
			}
			parents.acceptOrphans, parents.coming = mode.acceptOrphans && !parentComes, taken
			return tx.try(t, c, !mode.final || parentComes)
		})
		if err != nil || tx.deferred.len() >= before {
			return err
		}
	}
	return nil
}
