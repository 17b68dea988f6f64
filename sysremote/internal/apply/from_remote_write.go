package apply

import (
	"cmp"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A remoteWriter makes one change of a remote, and restates its row if the remote may then have it otherwise.
type remoteWriter struct {
	session *Session
	remote  *remote
	holds   *holdRules
	// atCommit is set while deferred changes are tried again, and cascaded once one of them has moved followers along.
	atCommit, cascaded bool
}

// write makes a change. If that cannot be done, [holdErrorOf] finds the reason in the error.
func (w *remoteWriter) write(t *route.Table, c *change.Change) error {
	v, err := w.holds.checkTable(t)
	if err != nil {
		return err
	}
	// A row without a key is known by all its values. Once the columns have changed,
	// neither site can tell what the other has done to it.
	if !t.Keyed(rowOf(c)) && !v.MatchesColumns(rowOf(c)) {
		w.remote.resync[t.ID] = true
	}
	var stored change.Row
	if c.Op != change.Insert {
		if stored, _, err = v.FindForRemote(t.Identity(c.Old)); err != nil {
			return err
		}
	}
	if err := w.holds.checkIdentity(t, c, stored); err != nil {
		return err
	}
	var asAsked bool
	switch {
	case c.Op == change.Insert:
		asAsked, err = w.insert(v, c)
	case c.Op == change.Update && stored == nil:
		err = w.updateMissing(t, c)
	case c.Op == change.Update:
		asAsked, err = w.update(v, c, stored)
	case stored != nil:
		asAsked, err = true, w.delete(v, c, stored)
	}
	if err != nil {
		return err
	}
	// Where the key is spelt otherwise here, as under a collation, the remote may have the row in both spellings.
	if stored != nil && !stored.Matches(t.Identity(c.Old)) {
		asAsked = false
		if err := w.session.Log.Restate(t, stored, false); err != nil {
			return err
		}
	}
	return w.restateIfUnsure(t, c, asAsked)
}

func (w *remoteWriter) insert(v *route.View, c *change.Change) (asAsked bool, err error) {
	t := v.Table
	stored, err := t.Rows.Insert(c.New)
	if refusal := engine.AsConstraintError(err); refusal != nil && refusal.Duplicate {
		if repeated, err := w.isRepeatedInsert(t, c.New); repeated || err != nil {
			return true, err
		}
		return false, w.holds.duplicateError(t, c.New, nil, refusal)
	} else if err != nil {
		return false, err
	}
	// Rights are checked on the stored row, since only that has the defaults of the columns that the remote lacks.
	if denied := w.holds.checkRights(v, stored, c.New, nil, afterChange); denied != nil {
		_, err := t.Rows.Delete(t.Identity(stored))
		return false, cmp.Or(err, denied)
	}
	if err := w.session.logWrite(t, nil, stored, c.Time); err != nil {
		return false, err
	}
	asAsked, err = w.restateIfDifferent(v, stored, c.New)
	// A column that the remote had not heard of has its default here, and maybe another there.
	return asAsked && v.MatchesColumns(c.New), err
}

// isRepeatedInsert reports whether a recovery has sent a row a second time, and it is here already.
func (w *remoteWriter) isRepeatedInsert(t *route.Table, row change.Row) (bool, error) {
	stage := w.session.Recovery.Stage
	if resending := stage == store.Replaying || stage == store.Merging; !resending || !t.Keyed(row) {
		return false, nil
	}
	stored, _, err := t.Rows.Find(t.Identity(row))
	return stored != nil && stored.Matches(row), err
}

func (w *remoteWriter) update(v *route.View, c *change.Change, stored change.Row) (asAsked bool, err error) {
	s, t := w.session, v.Table
	if err := w.holds.checkRights(v, stored, c.New, stored, beforeChange); err != nil {
		return false, err
	}
	resolved, err := s.resolveUpdate(t, c, stored)
	if err != nil {
		return false, err
	}
	wanted := stored.With(resolved.set)
	if err := w.holds.checkRights(v, wanted, c.New, stored, afterChange); err != nil {
		return false, err
	}
	// A change of a followed key waits for the commit, since the transaction may go on to move the followers itself.
	if !w.atCommit {
		if err := checkFollowers(v, stored, wanted); err != nil {
			return false, err
		}
	}
	updated, err := s.update(t, stored, resolved.set, c.Time)
	if refusal := engine.AsConstraintError(err); refusal != nil && refusal.Duplicate {
		return false, w.holds.duplicateError(t, wanted, stored, refusal)
	} else if err != nil {
		return false, err
	}
	if err := s.keepLosers(t, resolved, updated, w.remote.name); err != nil {
		return false, err
	}
	if asAsked, err = w.restateIfDifferent(v, updated, c.Old.With(c.New)); err != nil {
		return false, err
	}
	return asAsked, w.cascade(v, stored, updated)
}

// updateMissing deals with an update whose row is not here.
func (w *remoteWriter) updateMissing(t *route.Table, c *change.Change) error {
	if updated := c.Old.With(c.New); w.cascaded && t.ChangesIdentity(c.Old, updated) {
		// This may be the remote's own cascade of a key change, which ours has already carried out.
		if moved, _, err := t.Rows.Find(t.Identity(updated)); err != nil || moved != nil && moved.Matches(updated) {
			return err
		}
	}
	return w.session.localDeleteWins(t, c, w.remote.name)
}

// cascade has the rows that followed a key follow the new one, to any depth.
func (w *remoteWriter) cascade(v *route.View, old, updated change.Row) error {
	return v.EachOrphan(old, updated, func(t *route.Table, identity, set change.Row) error {
		w.cascaded = true
		stored, count, err := t.Rows.Find(identity)
		for ; err == nil && count > 0; count-- {
			_, err = w.session.update(t, stored, set, 0)
		}
		refused := engine.AsConstraintError(err) != nil
		if err != nil && !refused || stored == nil {
			return err
		}
		follower := w.remote.share.View(t.ID)
		for _, row := range []change.Row{stored, stored.With(set)} {
			if err := w.session.Log.Restate(t, follower.Project(row), false); err != nil {
				return err
			}
		}
		if refused {
			return nil //nolint:nilerr // A follower that cannot move stays behind, in no share.
		}
		return w.cascade(follower, stored, stored.With(set))
	})
}

func (w *remoteWriter) delete(v *route.View, c *change.Change, stored change.Row) error {
	if err := w.holds.checkRights(v, stored, nil, stored, beforeChange); err != nil {
		return err
	}
	if err := checkFollowers(v, stored, nil); err != nil {
		return err
	}
	if err := w.session.delete(v.Table, stored); err != nil || stored.Matches(c.Old) {
		return err
	}
	return w.session.remoteDeleteWins(v.Table, stored, w.remote.name)
}

// restateIfDifferent restates a row unless it has come out as the remote asked. The row may now have an identity
// that the remote has never heard of: once its key is NULL it is known by all its values, including this site's.
func (w *remoteWriter) restateIfDifferent(v *route.View, outcome, asked change.Row) (asAsked bool, err error) {
	if outcome.Matches(asked) {
		return true, nil
	}
	return false, w.session.Log.Restate(v.Table, v.Project(outcome), false)
}

// restateIfUnsure restates a change's rows, unless the remote is sure to have them as they are here. Equal values
// do not show that: we may have changed a row and changed it back, and those changes are still on their way down.
func (w *remoteWriter) restateIfUnsure(t *route.Table, c *change.Change, asAsked bool) error {
	sure := asAsked && !w.remote.historyLost
	if sure && w.remote.unseen.empty() {
		return nil
	}
	rows := rowsOf(t, c)
	for _, row := range rows {
		touched, err := w.remote.unseen.touched(t.RowName(row), w.remote.seen)
		if err != nil {
			return err
		}
		sure = sure && !touched
	}
	for i := 0; !sure && i < len(rows); i++ {
		if err := w.session.Log.Restate(t, rows[i], false); err != nil {
			return err
		}
	}
	return nil
}
