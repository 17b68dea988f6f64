package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A remoteWriter makes one change of a remote, and restates its row if the remote may then have it otherwise.
type remoteWriter struct {
	session  *Session
	remote   *remote
	holds    *holdRules
	identity *identityRules
	parents  *parentRules
	children *childRules
	// offered counts, by name, the rows without a key that the remote has offered.
	offered *store.SpillMap
	// forgotten is set if the transaction's last change was the delete of a row that the remote had uploaded.
	forgotten *forgottenRow
}

func (w *remoteWriter) endTransaction() error {
	w.forgotten = nil
	if err := w.remote.rights.EndTransaction(); err != nil {
		return err
	}
	return w.children.endTransaction()
}

// write makes a change. If that cannot be done, [holdErrorOf] finds the reason in the error, and c is as far as it could be translated.
func (w *remoteWriter) write(t *route.Table, c *localChange) error {
	v, err := w.holds.checkTable(t)
	if err != nil {
		return err
	}
	if done, err := w.prepareUpload(v, c); done || err != nil {
		return err
	}
	// A row without a key is known by all its values. Once the columns have changed,
	// neither site can tell what the other has done to it.
	if row := rowOf(c.asked); !t.Keyed(row) && !v.MatchesColumns(row) {
		w.remote.resync[t.ID] = true
	}
	if c.Op != change.Insert {
		if err := w.identity.findRow(v, c); err != nil {
			return err
		}
	}
	if err := w.holds.checkMeaning(t, c.asked); err != nil {
		return err
	}
	var result writeResult
	switch c.Op {
	case change.Insert:
		result, err = w.insert(v, c)
	case change.Update:
		result, err = w.update(v, c)
	default:
		result, err = w.delete(v, c)
	}
	if err != nil {
		return err
	}
	return w.finish(t, c, result)
}

// A writeResult is what a change has come to.
type writeResult struct {
	// row is what it has left, or nil.
	row change.Row
	// asAsked is set if that is exactly what the remote has.
	asAsked bool
}

// finish remembers what the remote's later changes need, and restates what the remote may have otherwise.
func (w *remoteWriter) finish(t *route.Table, c *localChange, result writeResult) error {
	if err := w.children.noteKeyChanges(t, c, result.row); err != nil {
		return err
	}
	v := w.remote.share.View(t.ID)
	if err := w.remote.rights.Wrote(v, result.row, c.newGroup); err != nil {
		return err
	} else if v.UploadOnly() {
		return w.finishUpload(t, c, result.row)
	}
	if err := w.keepTheirs(t, c, result); err != nil {
		return err
	}
	if err := w.identity.remember(t, c, result.row); err != nil {
		return err
	}
	if err := w.noteCrossing(t, c, result.row); err != nil {
		return err
	}
	// The row has another key here, or one that is spelt otherwise. The remote may have it under both.
	if c.stored != nil && !c.stored.Matches(t.Identity(c.asked.Old)) && !w.remote.unsureOfSpelling(t, c) {
		result.asAsked = false
		if err := w.session.toPeer().Restate(t, c.stored, false); err != nil {
			return err
		}
	}
	return w.restateIfUnsure(t, c.asked, result.asAsked && !c.altered)
}

// keepTheirs keeps the remote's large values that have lost or were respelt. Our unseen writes to the row may replace them there.
func (w *remoteWriter) keepTheirs(t *route.Table, c *localChange, result writeResult) error {
	if result.asAsked || !slices.ContainsFunc(c.asked.New, delta.Large) {
		return nil
	}
	touched, err := w.remote.unseen.touched(t.RowName(rowOf(c.asked)), w.remote.seen)
	if err != nil {
		return err
	}
	return w.session.toPeer().KeepTheirs(t, c.asked.New, result.row, !touched && !w.remote.historyLost)
}

// noteCrossing tells the orphan rules of a change that was translated or dropped, or that moved a row away
// from our unseen writes to it. row is what it has left, or nil.
func (w *remoteWriter) noteCrossing(t *route.Table, c *localChange, row change.Row) (err error) {
	crossed := !c.meant.plain() || c.altered && !slices.Equal(c.New, c.asked.New) || c.Op == change.Insert && row == nil
	if !crossed && c.Op == change.Update && !w.remote.unseen.empty() && len(rowsOf(t, c.asked)) == 2 {
		crossed, err = w.remote.unseen.touched(t.RowName(c.asked.Old), w.remote.seen)
	}
	if !crossed {
		return err
	}
	return w.parents.orphans.noteCrossing(t)
}

// translateNew puts the values that an insert or update writes into this site's keys, and checks that its parents are here.
func (w *remoteWriter) translateNew(v *route.View, c *localChange) (lost []lostParent, dropped bool, err error) {
	if lost, err = w.parents.translate(v.Table, c); err != nil {
		return nil, false, err
	}
	if dropped, err = w.parents.act(c, lost); dropped || err != nil {
		return lost, dropped, err
	}
	return lost, false, w.parents.checkPresent(v, c)
}

func (w *remoteWriter) insert(v *route.View, c *localChange) (result writeResult, err error) {
	t := v.Table
	lost, dropped, err := w.translateNew(v, c)
	if err != nil {
		return result, err
	}
	keyTaken, err := w.identity.checkNewKey(t, c)
	if err != nil {
		return result, err
	}
	if !dropped {
		if result.row, err = w.store(v, c, keyTaken); err != nil {
			return result, err
		}
		if result.asAsked, err = w.restateIfDifferent(v, c, result.row, c.New); err != nil {
			return result, err
		}
	}
	// A column that the remote had not heard of has its default here, and maybe another there.
	result.asAsked = result.asAsked && v.MatchesColumns(c.New)
	return result, w.parents.keepLost(t, c, lost, result.row)
}

// store inserts a row, and returns it as stored. keyTaken says that the remote will be sent another row with its key.
func (w *remoteWriter) store(v *route.View, c *localChange, keyTaken bool) (stored change.Row, err error) {
	t := v.Table
	if stored, err = w.findOffered(v, c); stored != nil || err != nil {
		return stored, err
	}
	var refused error
	if keyTaken {
		refused = w.identity.keyError(t, c, true)
	} else if stored, refused = w.tryInsert(v, c); !isDuplicate(refused) {
		return stored, refused
	} else if stored, err = w.findRepeatedInsert(t, c.New); stored != nil || err != nil {
		return stored, err
	}
	if stored, err = w.mergeWithTwinChild(v, c); stored != nil || err != nil {
		return stored, err
	}
	if hasPickedKey(t, &c.Change) {
		if stored, err = w.mergeWithTwin(v, c); stored != nil || err != nil {
			return stored, err
		}
		if stored, err = w.insertRenumbered(v, c, keyTaken); stored != nil || err != nil {
			return stored, err
		}
	}
	return nil, w.holds.explainDuplicate(t, c.New, nil, refused)
}

// insertRenumbered inserts a row under another id if its own is taken. It returns nil if that is not the case, or not possible.
func (w *remoteWriter) insertRenumbered(v *route.View, c *localChange, keyTaken bool) (change.Row, error) {
	t := v.Table
	if other, err := t.Rows.FindOne(t.Identity(c.New)); err != nil || other == nil && !keyTaken {
		return nil, err
	}
	if done, err := w.renumber(t, c); !done {
		return nil, err
	}
	stored, err := w.tryInsert(v, c)
	if err != nil {
		return nil, w.holds.explainDuplicate(t, c.New, nil, err)
	}
	return stored, w.keepNewID(t, c, stored, "another row had it")
}

func (w *remoteWriter) tryInsert(v *route.View, c *localChange) (stored change.Row, err error) {
	t := v.Table
	err = w.session.triggers().write(t, func() (_ *change.Change, err error) {
		if stored, err = t.Rows.Insert(c.New); err != nil {
			return nil, err
		}
		// Rights are checked on the stored row, since only that has the defaults of the columns that the remote lacks.
		if denied := w.holds.checkOutcome(v, c, stored); denied != nil {
			_, err := t.Rows.Delete(t.Identity(stored))
			return nil, cmp.Or(err, denied)
		}
		return &change.Change{Op: change.Insert, Flags: c.Flags & change.Picked, New: stored, Time: c.Time}, nil
	})
	if err != nil {
		return nil, err
	}
	return stored, w.identity.holdContestedValues(t, nil, stored)
}

// findRepeatedInsert returns the stored row if a recovery has sent it a second time.
func (w *remoteWriter) findRepeatedInsert(t *route.Table, row change.Row) (change.Row, error) {
	if !w.session.isResending() || !t.Keyed(row) {
		return nil, nil
	}
	stored, err := t.Rows.FindOne(t.Identity(row))
	if stored == nil || !stored.Matches(row) {
		return nil, err
	}
	return stored, nil
}

func (w *remoteWriter) update(v *route.View, c *localChange) (result writeResult, err error) {
	t := v.Table
	isCascade, err := w.children.yieldCascade(t, c)
	if err != nil {
		return result, err
	} else if c.stored == nil {
		return w.updateMissing(v, c, isCascade)
	}
	if err := w.checkMaker(v, c); err != nil {
		return result, err
	}
	if lacksOldValues(v, c.asked) {
		if err := w.remote.inferOldValues(v, c); err != nil || !hasValues(c.New) {
			return writeResult{row: c.stored, asAsked: true}, err
		}
	}
	if err := w.holds.checkRights(v, c.stored, c.New, c.stored, beforeChange); err != nil {
		return result, err
	}
	if err := w.holds.checkColumns(t, c.asked, c.stored); err != nil {
		return result, err
	}
	lost, _, err := w.translateNew(v, c)
	if err != nil {
		return result, err
	}
	if taken, err := w.identity.checkNewKey(t, c); err != nil {
		return result, err
	} else if taken {
		return result, w.identity.keyError(t, c, true)
	}
	resolved, err := w.session.conflicts().resolveUpdate(t, &c.Change, c.stored)
	if err != nil {
		return result, err
	}
	if c.meant.state == moved {
		resolved.addKeyConflict(t, c.asked, c.stored)
	}
	if result.row, err = w.updateWithChildren(v, c, resolved.set); err != nil {
		return result, err
	}
	if err := w.session.conflicts().keepLosers(t, resolved, result.row, w.remote.name); err != nil {
		return result, err
	}
	if err := w.parents.keepLost(t, c, lost, result.row); err != nil {
		return result, err
	}
	result.asAsked, err = w.restateIfDifferent(v, c, result.row, c.Old.With(c.New))
	return result, err
}

func (w *remoteWriter) updateWithChildren(v *route.View, c *localChange, set change.Row) (change.Row, error) {
	t, wanted := v.Table, c.stored.With(set)
	if err := w.holds.checkOutcome(v, c, wanted); err != nil {
		return nil, err
	}
	plan, err := w.children.plan(t, c.stored, wanted)
	if err != nil {
		return nil, err
	}
	updated, err := w.session.update(t, c.stored, set, c.Time)
	if err != nil {
		return nil, plan.abandon(w.holds.explainDuplicate(t, wanted, c.stored, err))
	}
	c.altered = c.altered || !updated.Matches(wanted) // A trigger or a generated column may have changed other values too.
	if err := plan.run(); err != nil {
		return nil, err
	}
	return updated, w.identity.holdContestedValues(t, c.stored, updated)
}

// updateMissing deals with an update whose row is not here.
func (w *remoteWriter) updateMissing(v *route.View, c *localChange, isCascade bool) (result writeResult, err error) {
	t, updated := v.Table, c.outcome()
	if isCascade && t.ChangesIdentity(c.Old, updated) {
		// This site may have moved the row along with its parent already.
		if result.row, err = t.Rows.FindOne(t.Identity(updated)); result.row != nil || err != nil {
			return result, err
		}
	}
	if isCascade && c.meant.state == deleted {
		return result, nil
	}
	if missed, err := w.followsMissedWrite(v, c); err != nil {
		return result, err
	} else if missed {
		insert := change.Change{Op: change.Insert, Table: t.ID, New: updated, Time: c.Time}
		return w.insert(v, &localChange{Change: insert, asked: &insert})
	}
	return result, w.session.conflicts().localDeleteWins(t, &c.Change, w.remote.name)
}

func (w *remoteWriter) delete(v *route.View, c *localChange) (result writeResult, err error) {
	t := v.Table
	if c.stored == nil {
		return result, w.deleteMissing(t, c)
	}
	if err := w.holds.checkRights(v, c.stored, nil, c.stored, beforeChange); err != nil {
		return result, err
	}
	plan, err := w.children.plan(t, c.stored, nil)
	if err != nil {
		return result, err
	}
	if err := w.remote.rights.Deleted(v, c.stored); err != nil {
		return result, plan.abandon(err)
	}
	if w.session.triggers().fires(t) {
		err = w.deleteWithTriggers(t, c.stored, plan)
	} else {
		err = w.session.delete(t, c.stored)
	}
	if err != nil {
		return result, plan.abandon(err)
	}
	changed := !c.stored.Matches(c.Old)
	if lacksOldValues(v, c.asked) {
		updated, err := w.remote.updatedUnseen(v, c.stored)
		if err != nil {
			return result, err
		}
		changed = updated != 0
	}
	if changed {
		if err := w.session.conflicts().remoteDeleteWins(t, c.stored, w.remote.name); err != nil {
			return result, err
		}
	}
	return writeResult{asAsked: true}, plan.run()
}

// deleteMissing keeps a delete whose row is not here, unless this site has deleted it too. It may live on under another identity.
func (w *remoteWriter) deleteMissing(t *route.Table, c *localChange) error {
	touched, err := w.remote.unseen.touched(t.RowName(c.asked.Old), w.remote.seen)
	if err != nil || !touched || c.meant.state == deleted && !c.meant.aliased {
		return err
	}
	reason := w.remote.name + " deleted a row that is no longer here as it knew it; if the row was only changed, it stays"
	return w.session.addException(store.Conflict, w.remote.name, t, &c.Change, nil, reason)
}

// restateIfDifferent restates a row unless it has come out as the remote asked. The row may now have an identity
// that the remote has never heard of: once its key is NULL it is known by all its values, including this site's.
func (w *remoteWriter) restateIfDifferent(v *route.View, c *localChange, outcome, asked change.Row) (asAsked bool, err error) {
	if !c.altered && outcome.Matches(asked) {
		return true, nil
	}
	return false, w.session.toPeer().Restate(v.Table, v.Project(outcome), false)
}

// restateIfUnsure restates a change's rows, unless the remote is sure to have them as they are here. Equal values
// do not show that: we may have changed a row and changed it back, and those changes are still on their way down.
func (w *remoteWriter) restateIfUnsure(t *route.Table, c *change.Change, asAsked bool) error {
	sure := asAsked && !w.remote.historyLost
	if sure && w.remote.unseen.empty() {
		return nil
	}
	rows := rowsOf(t, c)
	for i := 0; sure && i < len(rows); i++ {
		touched, err := w.remote.unseen.touched(t.RowName(rows[i]), w.remote.seen)
		if err != nil {
			return err
		}
		sure = !touched
	}
	for i := 0; !sure && i < len(rows); i++ {
		if err := w.session.toPeer().Restate(t, rows[i], false); err != nil {
			return err
		}
	}
	return nil
}
