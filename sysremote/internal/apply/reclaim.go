package apply

import (
	"errors"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A reclaiming is the transaction in which a restored site takes back from a remote's rows
// what it has lost. That may be its own work, so the remote's rights do not count.
type reclaiming struct {
	*edits
	// fresher holds the shares of the remotes that have sent their rows too, and had heard from this site later.
	fresher []*route.Share
}

// merging reports whether this site was restored, and the remote sends its rows and then its own work.
func (s *Session) merging() bool { return s.Recovery.Stage == store.Merging }

func (r *fromRemote) beginReclaiming() error {
	if r.reclaiming != nil {
		return nil
	}
	edits, err := r.editsSince(r.name(), r.seen)
	if err != nil {
		return err
	}
	r.reclaiming, r.Log.Reclaiming = &reclaiming{edits: edits}, true
	users, err := r.Store.Users()
	for _, u := range users {
		share := r.Plan.Share(u.Peer)
		if u.Consolidate == "N" && u.Recovery.AsOf > r.Recovery.AsOf && share != nil && !slices.Contains(r.reclaiming.fresher, share) {
			r.reclaiming.fresher = append(r.reclaiming.fresher, share)
		}
	}
	return err
}

func (r *fromRemote) endReclaiming() error {
	ended := r.reclaiming
	if ended == nil {
		return nil
	}
	r.reclaiming, r.Log.Reclaiming = nil, false
	return ended.rows.Clear()
}

// outdated returns the views in which a fresher remote would have had a row.
func (m *reclaiming) outdated(t *route.Table, row change.Row) (views []*route.View, err error) {
	for _, share := range m.fresher {
		v := share.View(t.ID)
		if v == nil || v.Target != nil || !row.Whole() && !v.Unfiltered() {
			continue
		}
		if contained, err := v.Contains(row); err != nil {
			return nil, err
		} else if contained {
			views = append(views, v)
		}
	}
	return views, nil
}

// blindTo reports whether our log lacks entries that the peer had not seen. A restored peer has forgotten them all.
func (s *Session) blindTo(unseen *Unseen, seen offsets.Vector) bool {
	return s.Recovery.Stage == store.Replaying || unseen.prunedPast(seen)
}

// repeats reports whether an insert that a recovery sends a second time is here already.
func (r *fromRemote) repeats(v *route.View, c *change.Change) (bool, error) {
	if r.Recovery.Stage != store.Replaying && !r.merging() || !v.Keyed(c.New) {
		return false, nil
	}
	stored, _, err := v.Find(v.Identity(c.New))
	return stored != nil && stored.Matches(c.New), err
}

// reclaim takes a remote's row, except for the columns that were written here since, or that a
// fresher remote has. lacking says how many more such rows the remote has had so far than this site.
func (r *review) reclaim(row, stored change.Row, lacking int64) error {
	v := r.view
	// Only a sum or a count can be equal by chance.
	if lacking <= 0 && stored.Matches(row) && (r.reclaiming.rows.Empty() || v.Keyed(row) && len(r.Plan.Catalog().Rules) == 0) {
		return nil
	}
	e, err := r.reclaiming.of(v.Table, row)
	if err != nil {
		return err
	}
	if stored == nil || !v.Keyed(row) {
		return r.reclaimMissing(row, e, lacking)
	}
	outdated, err := r.reclaiming.outdated(v.Table, stored)
	if err != nil {
		return err
	}
	taken, lost := make(change.Row, len(row)), make(change.Row, len(row))
	for i, value := range row {
		keep := r.doubtful || slices.ContainsFunc(outdated, func(v *route.View) bool { return v.Visible(i) })
		if written := e.columns[i]; written.Present() && !keep {
			total, summed := sum(v.Columns[i], change.Int(0), value, written)
			if keep = !summed; summed {
				value = total
			}
		}
		if keep {
			lost[i] = value
		} else {
			taken[i] = value
		}
	}
	for i, set := range []change.Row{difference(stored, lost), difference(stored, taken)} {
		if !slices.ContainsFunc(set, change.Value.Present) {
			continue
		}
		if err := r.settle(&change.Change{Op: change.Update, Table: v.ID, Old: v.Project(stored), New: set}, stored, i == 0); err != nil {
			return err
		}
	}
	return nil
}

func (r *review) reclaimMissing(row change.Row, e edit, lacking int64) error {
	v, written := r.view, e.written()
	if !v.Keyed(row) && !v.Inherited {
		lacking, written = lacking+e.added, false
	}
	if lacking <= 0 {
		return nil
	}
	fill(v.Table.Table, row)
	outdated, err := r.reclaiming.outdated(v.Table, row)
	if err != nil {
		return err
	}
	return r.settle(&change.Change{Op: change.Insert, Table: v.ID, New: row}, nil, r.doubtful || written || len(outdated) > 0)
}

// allowingForEdits adds to a remote's count of equal rows those that were added here since.
func (r *review) allowingForEdits(row change.Row, count int64) (int64, error) {
	e, err := r.reclaiming.get(r.view.Table, r.view.RowName(row))
	return count + e.added, err
}

// stays reports whether a row that the remote lacks may be newer than the remote's rows.
func (r *review) stays(row, stored change.Row) (bool, error) {
	v := r.view
	e, err := r.reclaiming.of(v.Table, row)
	if err != nil {
		return false, err
	}
	outdated, err := r.reclaiming.outdated(v.Table, stored)
	counted := !v.Keyed(row) && !v.Inherited && e.written()
	return e.logged && !counted || len(outdated) > 0, err
}

// untangle lets rows exchange unique values, which no order of updates can: a
// parked update that only other parked rows are in the way of becomes a delete and an insert.
func (r *fromRemote) untangle() error {
	tangled := r.parked
	r.parked = newParking(r.Store)
	err := tangled.spool.Drain(func(entry change.Row) error {
		t, c := unpark(r.Plan, entry)
		if c.Op != change.Update {
			return r.parked.add(t, c)
		}
		stored, _, err := t.Find(t.Identity(c.Old))
		if err != nil {
			return err
		} else if stored == nil {
			return r.parked.add(t, c)
		}
		stored = slices.Clone(stored)
		if caught, err := tangled.entangles(t, stored, stored.With(c.New)); err != nil {
			return err
		} else if !caught {
			return r.parked.add(t, c)
		}
		if err := r.delete(t, stored); err != nil {
			return err
		}
		return r.parked.add(t, &change.Change{Op: change.Insert, Table: t.ID, New: stored.With(c.New)})
	})
	return errors.Join(err, tangled.names.Clear(), tangled.deletes.Clear())
}

// entangles reports whether there are rows in the way of an update, and each has a parked change.
func (p *parking) entangles(t *route.Table, stored, updated change.Row) (caught bool, err error) {
	rivals, err := t.Rivals(updated)
	for _, rival := range rivals {
		if slices.Equal(rival.Row, stored) {
			continue
		}
		if parked, err := p.names.Get(t.RowName(rival.Row)); parked == "" {
			return false, err
		}
		caught = true
	}
	return caught, err
}
