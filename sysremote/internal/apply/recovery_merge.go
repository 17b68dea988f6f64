package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A recoveryMerge is the transaction in which a restored consolidated site takes back
// what it has lost, from the tables that a remote uploads. docs/recovery.md gives the rules.
type recoveryMerge struct {
	session *Session
	edits   *editIndex
	// fresher holds the shares of the remotes that have uploaded their rows too, and had heard from this site later.
	fresher []*route.Share
}

func newRecoveryMerge(s *Session, r *remote) (*recoveryMerge, error) {
	edits, err := newEditIndex(s, r)
	if err != nil {
		return nil, err
	}
	m := &recoveryMerge{session: s, edits: edits}
	s.Log.Recovering = true
	users, err := s.Store.Peers.All()
	for _, u := range users {
		isFresher := u.Consolidate == "N" && u.Recovery.AsOf > s.Recovery.AsOf
		if share := s.Plan.Share(u.Peer); isFresher && share != nil && !slices.Contains(m.fresher, share) {
			m.fresher = append(m.fresher, share)
		}
	}
	return m, err
}

func (m *recoveryMerge) close() error {
	m.session.Log.Recovering = false
	return m.edits.rows.Clear()
}

// fresherViews returns the views in which a fresher remote would have had a row.
func (m *recoveryMerge) fresherViews(t *route.Table, row change.Row) (views []*route.View, err error) {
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

// mergeRow takes a remote's row, except for the columns that were written here since the backup or that a
// fresher remote has. surplus says how many more such rows the remote has sent so far than this site has.
func (m *recoveryMerge) mergeRow(u *upload, row, stored change.Row, surplus int64) error {
	t := u.view.Table
	// An equal row needs nothing, unless it may be equal by chance: a SUM, or the number of rows without a key.
	mayBeChance := !m.edits.rows.Empty() && (!t.Keyed(row) || len(m.session.Plan.Catalog().Rules) > 0)
	if surplus <= 0 && stored.Matches(row) && !mayBeChance {
		return nil
	}
	e, err := m.edits.of(t, row)
	if err != nil {
		return err
	}
	if stored == nil || !t.Keyed(row) {
		return m.mergeMissing(u, row, e, surplus)
	}
	fresher, err := m.fresherViews(t, stored)
	if err != nil {
		return err
	}
	taken, rejected := make(change.Row, len(row)), make(change.Row, len(row))
	for i, value := range row {
		outdated := u.mayBeBehind || slices.ContainsFunc(fresher, func(v *route.View) bool { return v.Visible(i) })
		if written := e.columns[i]; outdated {
			rejected[i] = value
		} else if !written.Present() {
			taken[i] = value
		} else if total, summed := addDifference(t.Columns[i], value, change.Int(0), written); summed {
			taken[i] = total
		} else {
			rejected[i] = value
		}
	}
	settle := func(values change.Row, reject bool) error {
		set := difference(stored, values)
		if !hasValues(set) {
			return nil
		}
		return u.settle(&change.Change{Op: change.Update, Table: t.ID, Old: u.view.Project(stored), New: set}, stored, reject)
	}
	if err := settle(rejected, true); err != nil {
		return err
	}
	return settle(taken, false)
}

// mergeMissing inserts a row that only the remote has, unless it was deleted here since or a fresher remote lacks it.
func (m *recoveryMerge) mergeMissing(u *upload, row change.Row, e edit, surplus int64) error {
	t, written := u.view.Table, e.written()
	if isCounted(t, row) {
		surplus, written = surplus+e.added, false
	}
	if surplus <= 0 {
		return nil
	}
	fillAddedColumns(t, row)
	fresher, err := m.fresherViews(t, row)
	if err != nil {
		return err
	}
	return u.settle(&change.Change{Op: change.Insert, Table: t.ID, New: row}, nil, u.mayBeBehind || written || len(fresher) > 0)
}

// mayBeNewer reports whether a row that the remote lacks may be newer than the remote's rows.
func (m *recoveryMerge) mayBeNewer(t *route.Table, row, stored change.Row) (bool, error) {
	e, err := m.edits.of(t, row)
	if err != nil {
		return false, err
	}
	fresher, err := m.fresherViews(t, stored)
	alreadyCounted := isCounted(t, row) && e.written()
	return e.touched && !alreadyCounted || len(fresher) > 0, err
}

// isCounted reports whether rows equal to this one are merged by adding this site's inserts and deletes to the remote's number.
func isCounted(t *route.Table, row change.Row) bool { return !t.Keyed(row) && !t.Inherited }

// An edit sums up what was done to a row at a restored site that a remote has not had.
// It leaves out what was recovered from other remotes.
type edit struct {
	// touched is set if the log has any entry on the row, even a restatement.
	touched bool
	// added is how many more there are of a row without a key.
	added int64
	// columns has a value for each column that was written: the difference made to it under SUM, or else NULL.
	columns change.Row
}

func (e edit) written() bool { return hasValues(e.columns) }

func (e edit) setAllWritten() {
	for i := range e.columns {
		e.columns[i] = change.NullValue()
	}
}

// An editIndex holds the edit of each row, read from the log for one remote.
type editIndex struct {
	session *Session
	rows    *store.SpillMap
}

func newEditIndex(s *Session, r *remote) (*editIndex, error) {
	x := &editIndex{session: s, rows: s.Store.Temp.SpillMap()}
	streams, err := s.Store.Peers.Streams(r.name)
	for i := 0; err == nil && i < len(streams); i++ {
		// The remote has the first changes already: they were logged again after the restore.
		skip, inBackupSweep := streams[i].Recovery.Had, false
		err = s.eachLogged(streams[i].Stream, r.seen[streams[i].Channel], func(t *route.Table, c *change.Change) (err error) {
			switch skip--; {
			case skip >= 0:
			case c.Op == change.BeginSweep:
				// If the store lists the rows that were written without capture, the sweep only restates the backup.
				inBackupSweep, err = s.Store.UnloggedRows.Has(t.ID, "")
			case c.Op == change.EndSweep:
				inBackupSweep = false
			case c.Op == change.Restate && !inBackupSweep, isWrite(c) && c.Flags&change.Recovered == 0:
				err = x.add(t, c)
			}
			return err
		})
	}
	return x, err
}

func (x *editIndex) add(t *route.Table, c *change.Change) error {
	name := t.RowName(rowOf(c))
	e, err := x.logged(t, name)
	if err != nil {
		return err
	}
	switch c.Op {
	case change.Insert:
		e.setAllWritten()
		e.added++
	case change.Delete:
		e.setAllWritten()
		e.added--
	case change.Update:
		for i, v := range c.New {
			if v.Present() {
				e.columns[i] = x.accumulate(t, i, e.columns[i], c.Old[i], v)
			}
		}
	}
	return putCounted(x.rows, name, e.columns, e.added)
}

// accumulate adds an update to the difference made so far, or returns NULL if there is none to tell. A middle site cannot
// tell it for an inherited table: its log has differences that it got back from above, which its remotes have had.
func (x *editIndex) accumulate(t *route.Table, column int, soFar, old, updated change.Value) change.Value {
	bySum := x.session.Plan.Catalog().Rule(t.ID, t.Columns[column].ID).Method == catalog.BySum
	if bySum && !t.Inherited && soFar.Kind() != change.Null {
		if total, ok := addDifference(t.Columns[column], cmp.Or(soFar, change.Int(0)), old, updated); ok {
			return total
		}
	}
	return change.NullValue()
}

// logged returns what the log says of the named row.
func (x *editIndex) logged(t *route.Table, name string) (edit, error) {
	columns, added, found, err := getCounted(x.rows, name)
	if !found {
		columns = make(change.Row, len(t.Columns))
	}
	return edit{touched: found, added: added, columns: columns}, err
}

// of returns a row's edit. A row that was written before capture worked again counts as written in every column.
func (x *editIndex) of(t *route.Table, row change.Row) (edit, error) {
	name := t.RowName(row)
	e, err := x.logged(t, name)
	if err != nil {
		return e, err
	}
	unlogged, err := x.session.Store.UnloggedRows.Has(t.ID, name)
	if unlogged {
		e.touched = true
		e.setAllWritten()
	}
	return e, err
}
