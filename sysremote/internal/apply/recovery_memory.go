package apply

import (
	"cmp"
	"strconv"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// A Memory keeps two things at a remote, in case its consolidated site is restored: which rows have only
// left its share, and the rows of its own that were wiped out, of which that site has the exceptions.
type Memory struct {
	session *Session
	// at is the place of the consolidated site's present changes, if it is known.
	at   offsets.Offset
	gone goneRows
}

// Memory returns the session's.
func (s *Session) Memory() *Memory {
	s.memory.session = s
	return &s.memory
}

// remembers returns the consolidated site's name, or "" if this site could not tell it anything.
func (m *Memory) remembers() string {
	if parent := m.session.Plan.Catalog().Parent(); parent != nil && parent.KeepDays == 0 {
		return parent.Name
	}
	return ""
}

// place is the present one in the consolidated site's log.
func (m *Memory) place() offsets.Offset { return cmp.Or(m.at, store.Unplaced) }

// Leaves reports whether the first of some changes from above takes a row out of the share without deleting it.
func Leaves(changes []change.Change) bool {
	if changes[0].Op != change.Delete || changes[0].Flags&change.Left == 0 {
		return false
	}
	return len(changes) == 1 || changes[1].Op != change.Insert || changes[1].Flags&change.Pair == 0
}

// NoteDeletes remembers which rows some changes from above take out of the share, and forgets that of those which they delete.
// at is their place in the consolidated site's log.
func (m *Memory) NoteDeletes(changes []change.Change, at offsets.Offset) error {
	m.at = at
	for i := range changes {
		c := &changes[i]
		if c.Op != change.Delete {
			continue
		}
		if t := m.session.Plan.Table(c.Table); t != nil && t.Inherited {
			if err := m.noteGone(t, c.Old, Leaves(changes[i:])); err != nil {
				return err
			}
		}
	}
	return m.saveGone()
}

// goneRows collects the rows of one table that have left the share, or else were deleted.
type goneRows struct {
	table  change.TableID
	left   bool
	hashes []uint64
	// anyLeft caches which tables have rows that have left. Only there need a delete be looked at.
	anyLeft map[change.TableID]bool
}

func (m *Memory) noteGone(t *route.Table, row change.Row, left bool) (err error) {
	g := &m.gone
	anyLeft, known := g.anyLeft[t.ID]
	if !known || left && !anyLeft {
		if g.anyLeft == nil {
			g.anyLeft = map[change.TableID]bool{}
		}
		if anyLeft = left; !left {
			anyLeft, err = m.session.Store.LeftRows.Any(t.ID)
		}
		g.anyLeft[t.ID] = anyLeft
	}
	if !anyLeft || err != nil {
		return err
	}
	if g.table != t.ID || g.left != left {
		err = m.saveGone()
	}
	g.table, g.left, g.hashes = t.ID, left, append(g.hashes, summary.KeyHash(t.Table, row))
	return err
}

func (m *Memory) saveGone() error {
	g, parent := &m.gone, m.remembers()
	hashes := g.hashes
	if g.hashes = g.hashes[:0]; len(hashes) == 0 || parent == "" {
		return nil
	} else if g.left {
		return m.session.Store.LeftRows.Add(parent, g.table, hashes, m.place(), m.session.Now)
	}
	return m.session.Store.LeftRows.Drop(parent, g.table, hashes)
}

// noteEvicted remembers a row that is removed here, and may live on above.
func (m *Memory) noteEvicted(t *route.Table, stored change.Row) error {
	parent := m.remembers()
	if parent == "" || !t.Inherited {
		return nil
	}
	if err := m.noteGone(t, m.session.Plan.Share(parent).View(t.ID).Project(stored), true); err != nil {
		return err
	}
	return m.saveGone()
}

// noteWiped keeps a copy of a row that this site has written, and that is replaced by another or by nil.
func (m *Memory) noteWiped(t *route.Table, stored, by change.Row) error {
	parent := m.remembers()
	if parent == "" || !t.Inherited || by != nil && stored.Matches(by) {
		return nil
	}
	stream, err := m.session.Store.Peers.Get(store.Stream{Peer: parent, Channel: m.session.Plan.Arrangement(parent).ChannelOf(t.ID)})
	if err != nil {
		return err
	}
	last, err := m.session.Store.Log.Last(stream.Stream)
	if err != nil {
		return err
	}
	own := max(last.Mark.Offset, stream.LogSent.Offset)
	cells := store.CellsOf(t.Table, m.session.Plan.Share(parent).View(t.ID).Project(stored))
	return m.session.Store.WipedRows.Add(parent, store.WipedRow{Table: t.ID, Own: own, Cells: cells}, m.session.Now)
}

// takeWiped makes exceptions of the rows that were wiped out, unless the consolidated site has seen the writes to them.
// It returns, by name, up to which place in this site's log each row's changes were wiped out.
func (m *Memory) takeWiped(parent string, seen offsets.Vector) (*store.SpillMap, error) {
	places := m.session.Store.Temp.SpillMap()
	return places, m.session.Store.WipedRows.Take(func(w store.WipedRow) (bool, error) {
		t := m.session.Plan.Table(w.Table)
		if t == nil {
			return true, nil
		}
		row, gone := w.Cells.Row(t.Wide)
		if gone != "" || !hasKey(t, row) {
			return true, nil
		}
		if err := places.Put(t.RowName(row[:len(t.Columns)]), strconv.FormatInt(int64(w.Own), 10)); err != nil {
			return false, err
		}
		if w.Own <= seen[m.session.Plan.Arrangement(parent).ChannelOf(t.ID)] {
			return false, nil
		}
		stored, _, err := t.Rows.Find(t.Identity(row[:len(t.Columns)]))
		if err != nil || stored != nil && stored.Matches(row[:len(t.Columns)]) {
			return true, err
		}
		reason := parent + " had undone this here, and has since lost its own exception with a restore or a promotion"
		return true, m.session.addException(store.Conflict, m.session.siteName(), t, changeBackTo(t, stored, row), stored, reason)
	})
}
