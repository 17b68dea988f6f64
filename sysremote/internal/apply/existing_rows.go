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
}

// Merge starts on one table, given as the consolidated site's view of it. The Log has no origin.
func (s *Session) Merge(v *route.View) *Merge {
	return &Merge{session: s, view: v, loaded: s.Store.Temp.SpillMap()}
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
	if _, err := t.Rows.Delete(t.Identity(stored)); err != nil {
		return err
	}
	return m.session.addException(store.Conflict, c.Site, t, undo, winner, "extraction replaced it with the row of "+c.Parent().Name)
}

// Close logs, as inserts, the rows that the consolidated site lacks.
func (m *Merge) Close() error {
	t := m.view.Table
	err := t.Rows.Scan(func(row change.Row) error {
		if left, err := m.loaded.AddCount(t.RowName(m.view.Project(row)), -1); left >= 0 || err != nil {
			return err
		}
		return m.session.log(t, changeTo(nil, row, 0))
	})
	if err != nil {
		return err
	}
	return m.loaded.Clear()
}
