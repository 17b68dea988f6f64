package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Restatements are looked up and written together, from minRestateBatch up to restateBatch of them.
const minRestateBatch, restateBatch = 8, 2048

// leadingRestatements counts those that some changes start with, as far as they are of one table.
func leadingRestatements(changes []change.Change) (n int) {
	for n < len(changes) && changes[n].Op == change.Restate && changes[n].Table == changes[0].Table {
		n++
	}
	return n
}

// isPlainRestatement reports whether a restatement only says that a row is there, so that its order among others is free.
func isPlainRestatement(t *route.Table, c *change.Change) bool {
	return c.Flags == 0 && c.Count > 0 && len(c.New) == len(t.Columns) && identifiesRow(t, c) && c.New.Matches(c.Old)
}

// addsOwnChanges reports whether a restatement may mean more here than it says: see plusDifferences.
func (a *consolidatedApplier) addsOwnChanges() bool {
	return a.session.Restoring || a.awaitsDifferences()
}

// restateAll applies restatements of one table, or leaves them to the end of its sweep.
func (a *consolidatedApplier) restateAll(t *route.Table, changes []change.Change, seen offsets.Vector) error {
	if err := a.logRemoved(); err != nil {
		return err
	}
	if s := a.sweeps[t.ID]; s != nil {
		mayWait := !a.addsOwnChanges()
		var due []change.Change
		for i := range changes {
			if waits, err := s.add(&changes[i], mayWait); err != nil {
				return err
			} else if !waits {
				due = append(due, changes[i])
			}
		}
		changes = due
	}
	for batch := range slices.Chunk(changes, restateBatch) {
		if err := a.restateBatch(t, batch, seen); err != nil {
			return err
		}
	}
	return nil
}

func (a *consolidatedApplier) restateBatch(t *route.Table, changes []change.Change, seen offsets.Vector) (err error) {
	needsCare := func(c change.Change) bool { return !isPlainRestatement(t, &c) || !t.Keyed(c.Old) || c.Count > 1 }
	if len(changes) >= minRestateBatch && !a.addsOwnChanges() && !slices.ContainsFunc(changes, needsCare) {
		changes, err = a.restateDirectly(t, changes, seen)
	}
	for i := 0; err == nil && i < len(changes); i++ {
		err = a.applyChange(t, &changes[i], seen)
	}
	return err
}

// restateDirectly passes over the rows that are right already, makes what it can by the fast path, and returns the rest.
func (a *consolidatedApplier) restateDirectly(t *route.Table, changes []change.Change, seen offsets.Vector) ([]change.Change, error) {
	found, err := a.findAll(t, changes)
	if engine.AsConstraintError(err) != nil {
		return changes, nil //nolint:nilerr // Row by row, the value that was refused is found and held.
	} else if err != nil {
		return nil, err
	}
	var writes, written, rest []change.Change
	direct := !t.NeedsLog() && !catalog.FiresOnApply(t.Table)
	for i, c := range changes {
		stored := found[i]
		if stored != nil && stored.Matches(c.New) {
			continue
		}
		changed, err := a.unseen.refreshTouched(a.session.Plan, t.RowName(c.Old), seen)
		switch {
		case err != nil:
			return nil, err
		case changed:
		case !direct || stored != nil && (a.sweepFlags(t) != 0 || !stored.Matches(c.Old)):
			rest = append(rest, c)
		case stored == nil:
			writes, written = append(writes, change.Change{Op: change.Insert, Table: t.ID, New: c.New}), append(written, c)
		default:
			writes = append(writes, change.Change{Op: change.Update, Table: t.ID, Old: c.Old, New: difference(stored, c.New)})
			written = append(written, c)
		}
	}
	n, err := a.writer.applyDirectly(t, writes)
	return append(rest, written[n:]...), err
}

// findAll returns the stored row of each change, or nil.
func (a *consolidatedApplier) findAll(t *route.Table, changes []change.Change) (rows []change.Row, err error) {
	rows = make([]change.Row, len(changes))
	for i := range changes {
		rows[i] = changes[i].Old
	}
	if server, batches := a.session.DB.(engine.Batcher); batches {
		return server.FindAll(t.Table, rows)
	}
	for i := 0; err == nil && i < len(rows); i++ {
		rows[i], err = t.Rows.FindOne(rows[i])
	}
	return rows, err
}

// restate makes a row as the consolidated site has it. It skips a row that this site has changed since, as that
// site will restate it again once it has the change. The answer to a held change is never skipped.
func (a *consolidatedApplier) restate(t *route.Table, c *change.Change, seen offsets.Vector) error {
	name, isAnswer := t.RowName(c.Old), c.Flags&change.Answer != 0
	if !isAnswer {
		changed, err := a.unseen.refreshTouched(a.session.Plan, name, seen)
		if changed && err == nil {
			c, err = a.plusDifferences(t, c, seen)
		}
		if c == nil || err != nil {
			return err
		}
	}
	stored, count, err := t.Rows.Find(c.Old)
	// What a restored middle site has lost comes in sweeps. This is one of its own rows under a new id, which its remotes cannot have.
	if isRenumbered := count == 0 && t.AutoKey && a.sweeps[t.ID] == nil; isRenumbered {
		a.session.Log.Recovering = false
	}
	if isAnswer && (count != c.Count || count > 0 && !stored.Matches(c.New)) {
		a.session.countUndone(t)
	}
	if err == nil && count > 0 && c.Count > 0 && t.Keyed(c.Old) {
		if isAnswer {
			return a.writer.insert(t, c.New, 0)
		}
		if err := a.keepUncaptured(t, stored, c.New); err != nil {
			return err
		}
		return a.writer.update(t, stored, c.New, 0)
	}
	for ; err == nil && count > c.Count; count-- {
		if stored, err = t.Rows.FindOne(c.Old); err == nil && isAnswer {
			err = a.removeAnswered(t, stored)
		} else if err == nil {
			err = a.remove(t, stored)
		}
	}
	for ; err == nil && count < c.Count; count++ {
		err = a.writer.insert(t, c.New, 0)
	}
	return err
}

// removeAnswered removes a row that the consolidated site has held, or has under another key.
func (a *consolidatedApplier) removeAnswered(t *route.Table, stored change.Row) error {
	if err := a.session.Memory().noteWiped(t, stored, nil); err != nil {
		return err
	}
	if err := a.keepUncaptured(t, stored, nil); err != nil {
		return err
	}
	return a.session.evictForNow(t, stored, a.unseen.peer+" has held the row, or has it under another key")
}

func (a *consolidatedApplier) remove(t *route.Table, stored change.Row) error {
	if err := a.keepUncaptured(t, stored, nil); err != nil {
		return err
	}
	return a.session.evict(t, stored)
}

// keepUncaptured keeps what a restatement is about to replace or, if restated is
// nil, remove. It does so only in a sweep whose flags say that capture may have missed writes here.
func (a *consolidatedApplier) keepUncaptured(t *route.Table, stored, restated change.Row) error {
	if a.sweepFlags(t) == 0 || restated != nil && stored.Matches(restated) {
		return nil
	}
	undo := undoOf(t, stored, restated)
	kind, reason := store.Held, "it was written while capture was broken, and a repair put back what "
	if a.sweepFlags(t)&change.Adopting != 0 {
		if restated != nil && !hasNonNull(undo.New) {
			return nil // The table was a target until now, which left these columns empty.
		}
		kind, reason = store.Conflict, "it was in the table when that became a copy of what "
	}
	return a.session.addException(kind, a.session.siteName(), t, undo, restated, reason+a.unseen.peer+" has")
}
