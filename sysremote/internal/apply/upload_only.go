package apply

import (
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// In a table that is UPLOAD ONLY, a remote has the rows that it has made, and is sent nothing: no row, and no answer.
// Its deletes only free its own space. [route.Makers] says which rows it may update.

// A forgottenRow is one that the remote has deleted, and that stays here.
type forgottenRow struct {
	// theirs is the row as the remote had it, and ours its identity here.
	theirs, ours change.Row
	name         string
}

// prepareUpload comes before every write. It reports whether that is done with: it is, if it is a delete from such a table.
// An insert straight after the delete of its key is how REPLACE saves a row, and becomes an update.
func (w *remoteWriter) prepareUpload(v *route.View, c *localChange) (done bool, err error) {
	t, last := v.Table, w.forgotten
	w.forgotten = nil
	switch {
	case !v.UploadOnly():
	case c.Op == change.Delete:
		return true, w.forget(t, c.Old)
	case c.Op == change.Insert && last != nil && c.Flags&change.Picked == 0 && t.Keyed(c.New) && t.RowName(c.New) == last.name:
		c.asked = &change.Change{Op: change.Update, Table: t.ID, Time: c.Time, Old: last.theirs, New: difference(last.theirs, c.New)}
		c.Change, c.replaces = *c.asked, true
		return false, w.remote.makers.Add(t, last.theirs, last.ours)
	}
	return false, nil
}

func (w *remoteWriter) forget(t *route.Table, theirs change.Row) error {
	makers := w.remote.makers
	ours, err := makers.Local(t, theirs)
	if ours != nil && t.Keyed(theirs) {
		var made store.Made
		if made, err = makers.Get(t, ours); made.Here > 0 {
			w.forgotten = &forgottenRow{theirs: slices.Clone(theirs), ours: ours, name: t.RowName(theirs)}
		}
	}
	if err == nil {
		_, err = makers.Forget(t, theirs)
	}
	return err
}

func formerUploadName(id change.TableID) string { return "\x00upload only " + strconv.Itoa(int(id)) }

// EndUploadOnly comes after the sweeps of tables that are no longer UPLOAD ONLY for a remote, which is the Log's origin.
// Until it has seen them, its deletes are still meant only to free its space.
func EndUploadOnly(s *Session, remote string, tables []change.TableID) error {
	if len(tables) == 0 {
		return nil
	}
	for _, id := range tables {
		if err := s.Store.Holds.Add(store.Stream{Peer: remote, Channel: s.toPeer().Channel(id)}, formerUploadName(id)); err != nil {
			return err
		}
	}
	if err := s.Log.Commit(false); err != nil {
		return err
	}
	return s.Store.Holds.SetAnswerOffset(remote, s.Log.LastCommit())
}

// onlyFreedSpace reports whether a change is a delete from a table that the remote still took to be UPLOAD ONLY.
func (h *holdRules) onlyFreedSpace(t *route.Table, c *change.Change) (bool, error) {
	if c.Op != change.Delete || !h.anyHeld {
		return false, nil
	}
	return h.isHeld(formerUploadName(t.ID))
}

// checkMaker fails if an update is to a row that the remote has not made, in a table where it may update no other.
func (w *remoteWriter) checkMaker(v *route.View, c *localChange) error {
	if !v.UploadOnly() {
		return nil
	}
	if made, err := w.remote.makers.Get(v.Table, c.stored); made.Here > 0 || err != nil {
		return err
	}
	return &holdError{reason: "the table is UPLOAD ONLY for " + w.remote.name + ", which did not make this row", stored: c.stored}
}

// knowsUploaded is [childRules.knows] for such a table. The remote's deletes do nothing to its children
// here, and it can give a new key of their parent only to those that it still has.
func (f *childRules) knowsUploaded(r *route.Reference, child change.Row, parentStays bool) (bool, error) {
	if !parentStays {
		return false, nil
	}
	made, err := f.remote.makers.Get(r.From, child)
	return made.Here > 0 && !slices.ContainsFunc(r.From.IDs(r.Columns), made.Edited), err
}

// finishUpload records whose row a change has left. row is nil if there is none.
func (w *remoteWriter) finishUpload(t *route.Table, c *localChange, row change.Row) error {
	if c.replaces && row != nil && !slices.Equal(c.stored, row) {
		// The remote may instead have freed its space and used the key again.
		reason := w.remote.name + " deleted a row that it had uploaded, and inserted another with its key, which has replaced it"
		if err := w.session.addException(store.Conflict, w.remote.name, t, undoOf(t, c.stored, row), row, reason); err != nil {
			return err
		}
	}
	asked := rowsOf(t, c.asked)
	if c.Op == change.Update && len(asked) == 1 {
		return nil
	} else if c.Op == change.Update {
		if _, err := w.remote.makers.Forget(t, asked[0]); err != nil {
			return err
		}
	}
	if row == nil {
		return w.remote.makers.AddGone(t, asked[len(asked)-1])
	}
	return w.remote.makers.Add(t, asked[len(asked)-1], row)
}

// holdUpload is [holdRules.hold] for such a table. The remote keeps its row, which must not be taken for another of that key here.
func (h *holdRules) holdUpload(t *route.Table, c *localChange, why *holdError) error {
	if c.Op == change.Delete {
		_, err := h.remote.makers.Forget(t, c.asked.Old)
		return err
	}
	if err := h.session.addException(store.Held, h.remote.name, t, &c.Change, why.stored, why.reason); err != nil {
		return err
	}
	asked := rowsOf(t, c.asked)
	if made := asked[len(asked)-1]; t.Keyed(made) && (c.Op == change.Insert || len(asked) == 2) {
		return h.remote.makers.Add(t, made, nil)
	}
	return nil
}

// recordMaker lets a remote update a row whose insert was held and has now been retried, if the table is UPLOAD ONLY for it.
func recordMaker(s *Session, site string, t *route.Table, theirs, ours change.Row) error {
	if !s.Plan.Share(site).UploadsOnly(t.ID) || ours == nil || !hasKey(t, theirs) {
		return nil
	}
	makers, err := s.Plan.Makers(site)
	if err != nil {
		return err
	}
	return makers.Add(t, theirs, ours)
}

// compareUploaded is [tableComparison.compare] for such a table. A row that the remote has sent before may have been changed or
// removed here on purpose, which the remote cannot know.
func (u *tableComparison) compareUploaded(t *route.Table, row change.Row) error {
	makers := u.remote.makers
	theirs, err := u.counts.AddCount(t.RowName(row), +1)
	if err != nil {
		return err
	}
	identity, err := makers.Local(t, row)
	if identity == nil {
		return err
	}
	made, err := makers.Get(t, identity)
	if err != nil {
		return err
	}
	stored, count, err := t.Rows.Find(identity)
	mine := row.With(identity)
	switch stored = slices.Clone(stored); {
	case err != nil:
		return err
	case theirs > made.Sent && u.recovery != nil && count >= theirs && stored.Matches(mine):
		return makers.Add(t, row, stored) // A standby may have got the row, and not yet the record of its maker.
	case theirs > made.Sent:
		fillAddedColumns(t, row)
		return u.tx.apply(t, &change.Change{Op: change.Insert, Table: t.ID, New: row})
	case made.Here == 0 || stored == nil || stored.Matches(mine):
		return nil
	}
	for _, edited := range []bool{true, false} {
		set := difference(stored, mine)
		for i, column := range t.Columns {
			if made.Edited(column.ID) != edited {
				set[i] = change.Value{}
			}
		}
		if !hasValues(set) {
			continue
		}
		c := &change.Change{Op: change.Update, Table: t.ID, Old: u.view.Project(stored).With(t.Identity(row)), New: set}
		if err := u.settle(c, stored, edited); err != nil {
			return err
		}
	}
	return nil
}
