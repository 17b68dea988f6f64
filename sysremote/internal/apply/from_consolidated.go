package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A consolidatedApplier applies whatever the consolidated site sends. Where it cannot
// do so exactly, it asks for the rows to be restated.
type consolidatedApplier struct {
	session *Session
	unseen  *UnseenIndex
	writer  consolidatedWriter
	// sweeps are those under way. On the channels of a group, several may be.
	sweeps map[change.TableID]*sweep
	// removed is a row that is out of its table, and not yet logged: the next change may show that it only gets another key.
	removed removedRow
	// migratedFirst caches whether this site has run a migration that the consolidated site has not.
	migratedFirst *bool
	// own indexes this site's changes after ownSeen, once a restored middle site needs that.
	own     *editIndex
	ownSeen offsets.Vector
}

// A removedRow is the first half of what may be a key change.
type removedRow struct {
	table *route.Table
	row   change.Row
	// isOwn is set if this site had put another row under that key, so that the consolidated site means a different one.
	isOwn bool
}

func (a *consolidatedApplier) Apply(changes []change.Change, from LogPosition) error {
	changes, err := a.fitToOwnMigration(changes)
	if err != nil {
		return err
	}
	for len(changes) > 0 {
		t := a.session.Plan.Table(changes[0].Table)
		if t.Unfit != "" { // It left the share, and has since been dropped.
			changes = changes[1:]
			continue
		}
		if n := leadingRestatements(changes); n > 0 {
			if err := a.restateAll(t, changes[:n], from.Seen); err != nil {
				return err
			}
			changes = changes[n:]
			continue
		}
		n := 0
		adds, err := a.mayHaveDifferences(t)
		if !adds && err == nil {
			n, err = a.writer.applyDirectly(t, changes)
		}
		if err != nil {
			return err
		}
		if changes = changes[n:]; len(changes) > 0 && changes[0].Table == t.ID && changes[0].Op != change.Restate {
			if err := a.applyChange(t, &changes[0], from.Seen); err != nil {
				return err
			}
			changes = changes[1:]
		}
	}
	return nil
}

func (a *consolidatedApplier) Commit() error { return nil }

func (a *consolidatedApplier) Close() error {
	if err := a.logRemoved(); err != nil {
		return err
	}
	a.session.Log.Name, a.session.Log.Recovering = change.Name{}, false
	if err := a.session.triggers().finish(); err != nil {
		return err
	}
	return a.session.Log.Close()
}

// logRemoved logs that the removed row, if there is one, has left.
func (a *consolidatedApplier) logRemoved() error {
	removed := a.removed
	if a.removed = (removedRow{}); removed.row == nil {
		return nil
	}
	return a.session.log(removed.table, &change.Change{Op: change.Delete, Flags: change.Left, Old: removed.row})
}

func (a *consolidatedApplier) applyChange(t *route.Table, c *change.Change, seen offsets.Vector) (err error) {
	endsKeyChange := c.Op == change.Insert && c.Flags&change.Pair != 0 && a.removed.table == t
	if !endsKeyChange {
		if err := a.logRemoved(); err != nil {
			return err
		}
	}
	// What is restated to a restored middle site is no news to those of its remotes that have more of its lost log.
	a.session.Log.Recovering = a.session.Restoring && !isWrite(c)
	switch a.session.Log.Name = c.Name; c.Op {
	case change.Insert:
		if endsKeyChange {
			err = a.endKeyChange(t, c)
		} else {
			err = a.writer.insert(t, c.New, c.Time)
		}
	case change.Update:
		err = a.update(t, c, seen)
	case change.Delete:
		err = a.delete(t, c, seen)
	case change.Restate:
		err = a.restate(t, c, seen)
	case change.BeginSweep:
		a.beginSweep(t, c.Flags)
	case change.EndSweep:
		err = a.endSweep(t, seen)
		delete(a.sweeps, t.ID)
	}
	if refusal := engine.AsConstraintError(err); refusal != nil {
		return a.holdOrAsk(t, c, seen, refusal)
	}
	return err
}

// holdOrAsk holds a change that the table refuses, unless the cause may be a write of
// this site's that the consolidated site has yet to judge. Then the row is asked for again.
func (a *consolidatedApplier) holdOrAsk(t *route.Table, c *change.Change, seen offsets.Vector, refusal *engine.ConstraintError) error {
	if err := a.unseen.refresh(a.session.Plan, seen); err != nil {
		return err
	}
	if row := rowOf(c); row != nil && t.Inherited && a.unseen.touchedTable(t.ID, seen) {
		return a.writer.ask(t, row)
	}
	return a.session.addException(store.Held, a.unseen.peer, t, c, nil, "this site's table refuses it: "+refusal.Reason)
}

func (a *consolidatedApplier) update(t *route.Table, c *change.Change, seen offsets.Vector) error {
	stored, err := t.Rows.FindOne(c.Old)
	if err != nil {
		return err
	} else if stored == nil {
		return a.writer.ask(t, c.Old)
	}
	stored = slices.Clone(stored)
	set, err := a.withDifferences(t, stored, c, seen)
	if err != nil {
		return err
	}
	return a.writer.update(t, stored, set, c.Time)
}

func (a *consolidatedApplier) delete(t *route.Table, c *change.Change, seen offsets.Vector) error {
	stored, err := t.Rows.FindOne(c.Old)
	if stored == nil {
		return err
	}
	var created offsets.Offset
	if t.NeedsLog() {
		if err := a.unseen.refresh(a.session.Plan, seen); err != nil {
			return err
		}
		if created, err = a.unseen.createdAt(t.RowName(c.Old), seen); err != nil {
			return err
		}
	}
	if created == 0 && c.Flags&change.Pair == 0 {
		return a.session.delete(t, stored)
	}
	stored = slices.Clone(stored)
	if err := a.writer.takeOut(t, stored); err != nil {
		return err
	}
	a.removed = removedRow{table: t, row: stored, isOwn: created != 0}
	return nil
}

// endKeyChange stores the removed row under its new key, with this site's own columns. Remotes below
// are told that it is the same row, so that their changes follow it.
func (a *consolidatedApplier) endKeyChange(t *route.Table, c *change.Change) error {
	old, row := a.removed.row, a.removed.row.With(c.New)
	if a.removed.isOwn {
		if err := a.logRemoved(); err != nil {
			return err
		}
		old = nil
	}
	if err := a.writer.replace(t, old, row, c.Time); err != nil {
		return err
	}
	a.removed = removedRow{}
	return nil
}
