package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A Merge loads a new remote's share into a table that already has rows. The consolidated
// site's rows win, what they replace is kept as an exception, and the other rows go up.
type Merge struct {
	session *Session
	view    *route.View
	// loaded counts the consolidated site's rows of each name.
	loaded *store.SpillMap
	former Former
}

// Former is what is known of the site that the rows are from. Its zero value is for a database that was no site.
type Former struct {
	// Unsent holds its unsettled changes. Their rows are left as they are, until the consolidated site has judged them.
	Unsent *Unsent
	// InStep is set if that site has had all its other changes. Its other rows are then only old, and go without a trace.
	InStep bool
	// OutOfStep is set otherwise, unless nothing goes up from it.
	OutOfStep *store.OutOfStep
}

// Merge starts on one table, given as the consolidated site's view of it. The Log has no origin.
func (s *Session) Merge(v *route.View, former Former) *Merge {
	return &Merge{session: s, view: v, former: former, loaded: s.Store.Temp.SpillMap()}
}

// Add loads one of the consolidated site's rows.
func (m *Merge) Add(row change.Row) error {
	t := m.view.Table
	loaded, err := m.loaded.AddCount(t.RowName(row), +1)
	if err != nil {
		return err
	}
	stored, count, err := t.Rows.Find(t.Identity(row))
	if err != nil || count >= loaded && stored.Matches(row) {
		return err
	}
	// Out of step, the row may also have changes that the consolidated site has lost, and so is kept as an exception.
	if unsent, err := m.former.Unsent.touches(m.session, t.RowName(row)); err != nil || unsent && (m.former.InStep || stored == nil) {
		return err
	}
	if count < loaded && HadTable(m.former.OutOfStep, t.Name) && m.former.OutOfStep.Forgotten {
		if err := m.session.Doubts().returned(t, row); err != nil {
			return err
		}
	}
	if stored != nil && t.Keyed(row) {
		row = stored.With(row)
		if err := m.remove(stored, undoOf(t, stored, row), row); err != nil {
			return err
		}
	}
	for {
		others, err := t.Rows.UniqueConflicts(row)
		if err != nil {
			return err
		}
		if len(others) == 0 {
			_, err := t.Rows.Insert(row)
			return err
		}
		if err := m.remove(others[0].Row, undoOf(t, others[0].Row, nil), row); err != nil {
			return err
		}
	}
}

// remove deletes a stored row that is in the way of another, and keeps the change that would bring it back.
func (m *Merge) remove(stored change.Row, undo *change.Change, winner change.Row) error {
	c, t := m.session.Plan.Catalog(), m.view.Table
	if _, err := t.Rows.Delete(t.Identity(stored)); err != nil || m.former.InStep {
		return err
	}
	kind := store.Conflict
	if m.former.Unsent != nil {
		kind = store.Held // The consolidated site has lost some of the past, so either row may be the newer.
	}
	return m.session.addException(kind, c.Site, t, undo, winner, "extraction replaced it with the row of "+c.Parent().Name)
}

// Close deals with the rows that the consolidated site lacks: it logs them as inserts, unless they were deleted there.
func (m *Merge) Close() error {
	t, old, sent := m.view.Table, m.session.Store.Temp.Spool(), false
	err := t.Rows.Scan(func(row change.Row) error {
		name := t.RowName(m.view.Project(row))
		if left, err := m.loaded.AddCount(name, -1); left >= 0 || err != nil {
			return err
		}
		switch unsent, err := m.former.Unsent.touches(m.session, name); {
		case err != nil || t.StaysHere(row):
			return err
		case m.former.InStep && !unsent:
			return old.Add(t.Identity(row))
		case m.former.InStep:
			return nil
		case unsent:
			// The row goes up as it is, which has the changes in it.
			if err := m.former.Unsent.rows.Put(name, sentWhole); err != nil {
				return err
			}
		}
		sent = true
		return m.session.log(t, changeTo(nil, row, 0))
	})
	if f := m.former.OutOfStep; err == nil && sent && HadTable(f, t.Name) && f.Removed {
		err = m.session.Doubts().sentUp(t)
	}
	if err != nil {
		return err
	}
	err = old.Drain(func(identity change.Row) error {
		_, err := t.Rows.Delete(identity)
		return err
	})
	if err != nil {
		return err
	}
	return m.loaded.Clear()
}

// findOffered returns the stored row that is the same as one which a remote had before its table was shared, or nil.
// Rows without a key are matched one to one while the remote joins.
func (w *remoteWriter) findOffered(v *route.View, c *localChange) (change.Row, error) {
	t := v.Table
	if c.Flags&change.Offered == 0 || v.UploadOnly() || !t.Keyed(c.New) && !w.remote.unseen.isLoading(w.remote.seen) {
		return nil, nil
	}
	stored, count, err := v.Shared(t.Identity(c.New))
	if err != nil || t.Keyed(c.New) {
		if stored == nil || !stored.Matches(c.New) {
			return nil, err
		}
		return stored, nil
	}
	if w.offered == nil {
		w.offered = w.session.Store.Temp.SpillMap()
	}
	// Those that were inserted count too, so this site has fewer than were offered from the first that it lacks.
	if offered, err := w.offered.AddCount(t.RowName(c.New), +1); offered > count || err != nil {
		return nil, err
	}
	return stored, w.session.toPeer().Restate(t, c.New, false)
}
