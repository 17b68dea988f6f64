package route

import (
	"encoding/binary"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// Makers is the record of the rows that one remote has made in its UPLOAD ONLY tables. The remote is never told what
// became of them. So where a row has another key here, or was held, an alias says so for as long as the remote has the row.
type Makers struct {
	store    store.Makers
	remote   string
	anyAlias bool
}

// Makers returns the record of one remote.
func (p *Plan) Makers(remote string) (m *Makers, err error) {
	m = &Makers{store: p.makers, remote: remote}
	if share := p.shareOf[remote]; share != nil && share.uploads {
		m.anyAlias, err = m.store.AnyAlias(remote)
	}
	return m, err
}

// madeName is [Table.RowName], except that a row without a key keeps its name when the table gains an empty column.
func madeName(t *Table, row change.Row) string {
	if t.Keyed(row) {
		return t.RowName(row)
	}
	name := binary.AppendUvarint(nil, uint64(t.ID))
	for i, v := range row {
		if v.Kind() > change.Null && !t.Columns[i].Computed {
			name = v.Append(binary.AppendUvarint(name, uint64(t.Columns[i].ID)))
		}
	}
	return shorten(name)
}

// trackMakers notes what becomes of the rows that remotes have made. One that takes the place of a removed one is not its maker's.
func (t *Table) trackMakers(origin string, c *change.Change) error {
	if !t.uploaded || c.Old == nil {
		return nil
	} else if c.New == nil || t.ChangesIdentity(c.Old, c.New) {
		return t.plan.makers.Lose(madeName(t, c.Old), origin)
	}
	var columns int64
	for i, v := range c.New {
		if v != c.Old[i] {
			columns |= store.ColumnBit(t.Columns[i].ID)
		}
	}
	return t.plan.makers.Edit(madeName(t, c.Old), origin, columns)
}

// AnyAlias reports whether some name may mean another row at the remote than here.
func (m *Makers) AnyAlias() bool { return m.anyAlias }

// Alias returns the identity here of the row that the remote knows by a name, if that differs, or reports that its row is held.
func (m *Makers) Alias(t *Table, name string) (identity change.Row, held bool, err error) {
	if !m.anyAlias {
		return nil, false, nil
	}
	cells, found, err := m.store.Alias(m.remote, name)
	if len(cells) == 0 {
		return nil, found, err
	}
	identity = make(change.Row, len(t.Columns))
	for i := 0; i < len(cells); i += 2 {
		if at := t.Position(change.ColumnID(cells[i].Int())); at >= 0 {
			identity[at] = cells[i+1]
		}
	}
	return identity, false, err
}

// Add records a row that the remote has as theirs, and this site as ours. ours is nil if it is held.
func (m *Makers) Add(t *Table, theirs, ours change.Row) (err error) {
	var cells change.Row
	if ours != nil {
		if err := m.store.Add(m.remote, madeName(t, ours)); err != nil {
			return err
		}
		if madeName(t, ours) == madeName(t, theirs) {
			return m.dropAlias(t, theirs)
		}
		for i, v := range t.Identity(ours) {
			if v.Present() {
				cells = append(cells, change.Int(t.Columns[i].ID), v)
			}
		}
	}
	m.anyAlias = true
	return m.store.SetAlias(m.remote, t.RowName(theirs), cells)
}

// AddGone records a row that the remote has, and that this site has removed.
func (m *Makers) AddGone(t *Table, theirs change.Row) error {
	if err := m.Add(t, theirs, theirs); err != nil {
		return err
	}
	return m.store.Lose(madeName(t, theirs), m.remote)
}

// Forget records that the remote no longer has a row. It returns the identity here of that row, or nil if it was held.
func (m *Makers) Forget(t *Table, theirs change.Row) (ours change.Row, err error) {
	if ours, err = m.Local(t, theirs); err != nil {
		return nil, err
	}
	if ours != nil {
		if err := m.store.Drop(m.remote, madeName(t, ours)); err != nil {
			return nil, err
		}
	}
	if !t.Keyed(theirs) && ours != nil {
		if made, err := m.Get(t, ours); made.Sent > 0 || err != nil {
			return ours, err // The alias serves the equal rows too.
		}
	}
	return ours, m.dropAlias(t, theirs)
}

// Local returns the identity here of a row of the remote's, or nil if that is held.
func (m *Makers) Local(t *Table, theirs change.Row) (change.Row, error) {
	identity, held, err := m.Alias(t, t.RowName(theirs))
	if identity != nil || held {
		return identity, err
	}
	return t.Identity(theirs), err
}

func (m *Makers) dropAlias(t *Table, theirs change.Row) error {
	if !m.anyAlias {
		return nil
	}
	return m.store.DropAlias(m.remote, t.RowName(theirs))
}

// Get returns the record of the rows that have an identity here.
func (m *Makers) Get(t *Table, ours change.Row) (store.Made, error) {
	return m.store.Get(m.remote, madeName(t, ours))
}
