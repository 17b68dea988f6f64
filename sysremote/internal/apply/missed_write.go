package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A write that capture missed is found by an audit, which cannot tell the old values. Such an update lacks them,
// and may also name columns that have not changed. Such a delete has only the key, in any spelling that is equal to it.

// lacksOldValues reports whether a remote's update or delete was found by an audit.
func lacksOldValues(v *route.View, c *change.Change) bool {
	for i, old := range c.Old {
		if !old.Present() && (c.Op == change.Delete && v.Visible(i) || c.Op == change.Update && c.New[i].Present()) {
			return true
		}
	}
	return false
}

// unsureOfSpelling reports whether an audit has found a change, and its key was not translated. If the remote
// may have given that key another spelling, it sends the whole table next.
func (r *remote) unsureOfSpelling(t *route.Table, c *localChange) bool {
	v := r.share.View(t.ID)
	return v != nil && c.meant.plain() && !c.altered && lacksOldValues(v, c.asked)
}

// updatedUnseen returns the columns of a stored row that this site may have given values which the remote had not seen.
func (r *remote) updatedUnseen(v *route.View, stored change.Row) (columnSet, error) {
	h, err := r.unseen.history(v.Table.RowName(stored))
	if r.mayBeBehind(v) {
		return allColumns, err
	} else if !r.unseen.isAfter(h.lastUpdate, r.seen) {
		return 0, err
	}
	return h.updated, err
}

// inferOldValues fills in the old values of an update where the remote must have had the stored ones, and leaves out what is as stored.
func (r *remote) inferOldValues(v *route.View, c *localChange) error {
	updated, err := r.updatedUnseen(v, c.stored)
	c.Old, c.New = slices.Clone(c.Old), slices.Clone(c.New)
	for i, value := range c.New {
		switch {
		case !value.Present() && slices.Contains(v.Table.Key, i):
			c.Old[i] = c.stored[i] // It may be spelt otherwise.
		case !value.Present() || c.Old[i].Present():
		case value == c.stored[i]:
			c.New[i] = change.Value{}
		case !updated.has(i):
			c.Old[i] = c.stored[i]
		}
	}
	return err
}

// followsMissedWrite reports whether an update starts from a row without a key that this site has never had, so that only a write
// which capture missed can have made it. If that was an update, the remote's audit has the row's former self removed.
func (w *remoteWriter) followsMissedWrite(v *route.View, c *localChange) (bool, error) {
	r, t, old := w.remote, v.Table, c.asked.Old
	if len(t.Key) > 0 || c.altered || !c.meant.plain() || r.mayBeBehind(v) || r.resync[t.ID] || !v.MatchesColumns(old) {
		return false, nil
	}
	if v.UploadOnly() {
		made, err := r.makers.Get(t, old) // The log does not show that this site has removed the row.
		return made.Sent == 0, err
	}
	for _, name := range []string{t.RowName(old), sweepName(t)} {
		if touched, err := r.unseen.touched(name, r.seen); touched || err != nil {
			return false, err
		}
	}
	restated, err := w.session.toPeer().WillRestate(v, old)
	return !restated, err
}
