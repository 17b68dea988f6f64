package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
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
	users, err := s.Store.Users()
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
