package apply

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A recoveryMerge is the transaction in which a restored consolidated site takes back what it has lost, from the rows that a
// remote uploads. Each row becomes the remote's, with this site's edits made to it again. docs/internals/recovery.md gives the rules.
type recoveryMerge struct {
	session *Session
	remote  *remote
	notes   store.RecoveryNotes
	edits   *editIndex
	sources *sources
	streams []*store.StreamState
	// fresher holds the sources of the present table that have had at least as much of the lost log. Their rows stand.
	fresher sourceSet
	// assuming is set while the rows are not those that the remote has sent, but those that its silence stands for.
	assuming bool
	// partial is set if the order of the sources is in doubt, so that whatever loses by it is kept.
	partial bool
}

func newRecoveryMerge(s *Session, r *remote) (m *recoveryMerge, err error) {
	m = &recoveryMerge{session: s, remote: r, sources: newSources(s)}
	if m.notes, err = s.Store.Recoveries.Get(r.name); err != nil {
		return nil, err
	}
	if m.edits, err = newEditIndex(s, r); err != nil {
		return nil, err
	}
	former, err := s.Store.Recoveries.Get(store.Former)
	if err != nil {
		return nil, err
	}
	s.Log.Recovering, m.partial = true, former.Partial
	m.streams, err = s.Store.Peers.All()
	return m, err
}

func (m *recoveryMerge) close() error {
	m.session.Log.Recovering = false
	return m.edits.clear()
}

func (m *recoveryMerge) beginTable(t *route.Table) (err error) {
	m.fresher, err = m.sources.fresher(m.streams, m.remote.name, t)
	return err
}

// mergeRow takes a remote's row, except for the columns that were written here since the backup or that a
// fresher source has. surplus says how many more such rows the remote has sent so far than this site has.
func (m *recoveryMerge) mergeRow(u *tableComparison, row, stored change.Row, surplus int64) error {
	t := u.view.Table
	// An equal row needs nothing, unless it may be equal by chance: a SUM, or the number of rows without a key.
	mayBeChance := !m.edits.rows.Empty() && (!t.Keyed(row) || t.Summed)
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
	stored = slices.Clone(stored)
	fresher, err := m.sources.cover(m.fresher, t, stored)
	if err != nil {
		return err
	}
	if allowed, err := m.checkMoved(u, row, stored, &e); err != nil {
		return err
	} else if !allowed {
		return m.reject(u, updateTo(u.view, stored, row), stored)
	}
	if e.created && fresher == nil && !m.assuming && !stored.Matches(row) {
		if moved, err := m.moveAside(u, stored); err != nil {
			return err
		} else if moved {
			return m.mergeMissing(u, row, newEdit(t), 1)
		}
	}
	return m.mergeColumns(u, row, stored, e, fresher)
}

func (m *recoveryMerge) mergeColumns(u *tableComparison, row, stored change.Row, e edit, fresher coverage) error {
	t := u.view.Table
	taken, rejected := make(change.Row, len(row)), make(change.Row, len(row))
	for i, value := range row {
		switch written := e.columns[i]; {
		case fresher.has(i) && !m.partial || !value.Present():
		case u.mayBeBehind || fresher.has(i):
			rejected[i] = value
		case !written.Present():
			taken[i] = value
		default:
			if total, summed := addDifference(t.Columns[i], value, change.Int(0), written); summed {
				taken[i] = total
			} else if value != e.was[i] {
				rejected[i] = value
			}
		}
	}
	if c := updateTo(u.view, stored, rejected); hasValues(c.New) {
		if err := m.doubtUnlogged(t, c, stored, e); err != nil {
			return err
		}
		if err := m.reject(u, c, stored); err != nil {
			return err
		}
	}
	if c := updateTo(u.view, stored, taken); hasValues(c.New) {
		return m.take(u, c, stored, e)
	}
	return nil
}

func (m *recoveryMerge) doubtUnlogged(t *route.Table, rejected *change.Change, stored change.Row, e edit) error {
	if !e.unlogged || m.assuming {
		return nil
	}
	inBackup, err := m.edits.wasInBackup(t, stored)
	if err != nil {
		return err
	}
	return m.session.Doubts().unloggedRow(t, rejected, inBackup)
}

func updateTo(v *route.View, stored, values change.Row) *change.Change {
	return &change.Change{Op: change.Update, Table: v.Table.ID, Old: v.Project(stored), New: difference(stored, values)}
}

// take applies a difference. What that replaces is the backup's, and is kept only if it may have been written since.
func (m *recoveryMerge) take(u *tableComparison, c *change.Change, stored change.Row, e edit) error {
	if err := m.doubtPartial(u); err != nil {
		return err
	}
	if e.doubtful || m.partial {
		return u.settle(c, stored, false)
	}
	return u.tx.apply(u.view.Table, c)
}

func (m *recoveryMerge) reject(u *tableComparison, c *change.Change, stored change.Row) error {
	if m.assuming {
		return nil // This site has had those values itself.
	}
	if err := m.doubtPartial(u); err != nil {
		return err
	}
	return u.settle(c, stored, true)
}

func (m *recoveryMerge) doubtPartial(u *tableComparison) error {
	if !m.partial || u.doubted {
		return nil
	}
	u.doubted = true
	return m.session.Doubts().Partial(u.view.Table)
}

// checkMoved looks at a stored row that may be outside the remote's share, of which its log says nothing.
// It reports whether the remote can have had it, as it had moved there.
func (m *recoveryMerge) checkMoved(u *tableComparison, row, stored change.Row, e *edit) (allowed bool, err error) {
	s, t := m.session, u.view.Table
	if u.view.Unfiltered() {
		return true, nil
	}
	written, inserted, err := s.Store.WrittenRows.Get(t.RowName(stored))
	if err != nil {
		return false, err
	}
	if contained, err := u.view.Contains(stored); contained || err != nil {
		// To the remote's log, a row that has moved into its share is an insert too.
		e.created = e.created && inserted
		return true, err
	}
	shared, err := s.Plan.InAnyShare(t, stored)
	if e.created, e.doubtful = inserted, written || !shared; err != nil || t.InFollows() {
		return true, err // What the row follows may be yet to come.
	}
	return u.view.Contains(stored.With(row))
}

// mergeMissing inserts a row that only the remote has, unless it was deleted here since or a fresher source lacks it.
func (m *recoveryMerge) mergeMissing(u *tableComparison, row change.Row, e edit, surplus int64) error {
	t, deleted := u.view.Table, e.written()
	if m.isCounted(t, row) {
		surplus, deleted = surplus+e.added, false
	}
	if surplus <= 0 {
		return nil
	}
	fillAddedColumns(t, row)
	insert := &change.Change{Op: change.Insert, Table: t.ID, New: row}
	if fresher, err := m.sources.cover(m.fresher, t, row); fresher != nil && m.partial {
		return m.reject(u, insert, nil)
	} else if fresher != nil || err != nil {
		return err
	}
	switch inBackup, err := m.edits.wasInBackup(t, row); {
	case err != nil:
		return err
	case inBackup:
		return m.reject(u, insert, nil)
	case deleted && e.was.Matches(row):
		return nil
	case deleted || u.mayBeBehind:
		return m.reject(u, insert, nil)
	}
	if err := m.claimKey(u, row); err != nil {
		return err
	}
	if err := m.doubtPartial(u); err != nil {
		return err
	}
	return u.tx.apply(t, insert)
}

// claimKey has a key mean the remote's row again, if this site has used it for a while.
func (m *recoveryMerge) claimKey(u *tableComparison, row change.Row) error {
	t, identity := u.view.Table, u.tx.writer.identity
	if !t.Keyed(row) {
		return nil
	}
	if used, err := identity.createdUnseen(t, t.RowName(row)); !used {
		return err
	}
	return identity.setAlias(t, row, row)
}

// assumeOutdated merges the rows that have come back from elsewhere since the summary, in the ranges that the remote has found equal.
func (m *recoveryMerge) assumeOutdated(u *tableComparison) error {
	t := u.view.Table
	outdated, ranges := m.edits.outdated[t.ID], m.notes.Scope[t.ID]
	if outdated == nil {
		return nil
	}
	m.assuming = true
	defer func() { m.assuming = false }()
	return outdated.Drain(func(identity change.Row) error {
		e, err := m.edits.logged(t, t.RowName(identity))
		if err != nil || ranges.Has(t.Table, identity) {
			return err
		}
		row, count := e.summarized, int64(1)
		if !t.Keyed(identity) {
			_, count, err = u.view.Shared(identity)
			row, count = identity, count-e.addedSince
		} else if !hasValues(row) {
			count = 0
		}
		for ; err == nil && count > 0; count-- {
			err = u.compare(t, slices.Clone(row), false)
		}
		return err
	})
}

// surplusOf returns how many more of a row this site may have than the remote has sent, as the remote cannot have them or was not
// asked. It reports false if any number may.
func (m *recoveryMerge) surplusOf(t *route.Table, row change.Row) (n int64, compared bool, err error) {
	compared = m.notes.Scope[t.ID].Has(t.Table, row)
	if m.edits.rows.Empty() {
		return 0, compared, nil
	}
	e, err := m.edits.logged(t, t.RowName(row))
	if !t.Keyed(row) {
		n = e.added
	}
	return n, compared || e.listed, err
}

// mergeAbsence deletes a row that the remote lacks, if that shows that it was deleted.
func (m *recoveryMerge) mergeAbsence(u *tableComparison, row, stored change.Row) error {
	t := u.view.Table
	e, err := m.edits.of(t, row)
	if alreadyCounted := m.isCounted(t, row) && e.written(); err != nil || e.touched && !alreadyCounted {
		return err
	}
	// A site of the first release does not know whether a row has only left its share.
	if !m.notes.Exact && !u.view.Unfiltered() {
		return nil
	}
	if had, err := m.sources.stillHad(u.view, []string{m.remote.name}, row); !had || err != nil {
		return err
	}
	if fresher, err := m.sources.cover(m.fresher, t, stored); fresher != nil {
		return m.doubtPartial(u)
	} else if err != nil {
		return err
	}
	return m.take(u, &change.Change{Op: change.Delete, Table: t.ID, Old: row}, stored, e)
}

// isCounted reports whether rows equal to this one are merged by adding this site's inserts and deletes to the remote's number.
func (m *recoveryMerge) isCounted(t *route.Table, row change.Row) bool {
	return !t.Keyed(row) && (!t.Inherited || m.session.Plan.Catalog().Parent().Upgraded)
}

// moveAside gives a row another id, and reports whether it could. The database has picked this one a second time since the restore.
func (m *recoveryMerge) moveAside(u *tableComparison, stored change.Row) (bool, error) {
	s, t := m.session, u.view.Table
	if !t.GlobalKeys || !t.AutoKey || s.PickID == nil || !s.Plan.Catalog().Keys.Holds(stored[t.Key[0]].Int()) {
		return false, nil
	}
	id, err := s.PickID(t.Table)
	if err != nil {
		return false, err
	}
	set := make(change.Row, len(stored))
	set[t.Key[0]] = change.Int(id)
	// To the other remotes it is a change of key like any other.
	s.Log.Recovering = false
	err = m.rekey(t, stored, set)
	if s.Log.Recovering = true; err != nil {
		return false, err
	}
	reason := fmt.Sprintf("%s picked the id %s again after it was restored, so the row now has %d", s.siteName(), stored[t.Key[0]], id)
	undo := &change.Change{Op: change.Update, Old: set, New: t.Identity(stored)}
	return true, s.addException(store.Conflict, s.siteName(), t, undo, stored.With(set), reason)
}

// rekey updates a row, and has all that refer to it follow.
func (m *recoveryMerge) rekey(t *route.Table, stored, set change.Row) error {
	s := m.session
	updated, err := s.update(t, stored, set, 0)
	if err != nil {
		return err
	}
	updated = slices.Clone(updated)
	if v := m.remote.share.View(t.ID); v != nil {
		if err := m.edits.addWrite(t, updateTo(v, stored, v.Project(updated))); err != nil {
			return err
		}
		if err := s.toPeer().Restate(t, updated, false); err != nil {
			return err
		}
	}
	for _, r := range t.ReferredBy {
		if !r.Readable() || r.NameOf(stored) == r.NameOf(updated) {
			continue
		}
		children := s.Store.Temp.Spool()
		if err := r.Children(stored, children.Add); err != nil {
			return err
		}
		if err := children.Drain(func(child change.Row) error { return m.rekey(r.From, child, r.PointTo(updated)) }); err != nil {
			return err
		}
	}
	return nil
}
