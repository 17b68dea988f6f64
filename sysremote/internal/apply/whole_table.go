package apply

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// SendUp logs all rows of an inherited table for the consolidated site, which is the Log's origin, to compare with its own.
// The flags are 0 or [change.Audited].
func (s *Session) SendUp(id change.TableID, flags change.Flags) error {
	knowsUnlogged, err := s.Store.UnloggedRows.Has(id, "")
	if err != nil {
		return err
	}
	v := s.Plan.Share(s.Plan.Catalog().Parent().Name).View(id)
	copies := s.Store.Temp.SpillMap()
	err = s.logWholeTable(v.Table, flags, func(send func(change.Row, change.Flags) error) error {
		return v.Table.Rows.Scan(func(row change.Row) error {
			if row = v.Project(row); knowsUnlogged {
				if unlogged, err := isUnlogged(s, v.Table, row, copies); err != nil {
					return err
				} else if unlogged {
					return send(row, change.Unlogged)
				}
			}
			return send(row, 0)
		})
	})
	if err != nil {
		return err
	}
	return copies.Clear()
}

// isUnlogged reports whether the next row of a scan was written while capture was broken. copies counts those without a key so far.
func isUnlogged(s *Session, t *route.Table, row change.Row, copies *store.SpillMap) (bool, error) {
	name := t.RowName(row)
	if len(t.Key) == 0 {
		n, err := copies.AddCount(name, +1)
		if name = store.UnloggedCopy(name, n); err != nil {
			return false, err
		}
	}
	return s.Store.UnloggedRows.Has(t.ID, name)
}

// logWholeTable logs the rows that scan sends, as a sweep. Rows whose changes are held here are
// asked for first, so that the consolidated site does not take their old values for writes.
func (s *Session) logWholeTable(t *route.Table, flags change.Flags, scan func(send func(change.Row, change.Flags) error) error) error {
	if err := s.eachRetriable(s.Plan.Catalog().Parent().Name, t.ID, s.AskAgain); err != nil {
		return err
	}
	if err := s.toPeer().Add(&change.Change{Op: change.BeginSweep, Flags: change.Answer | flags, Table: t.ID}); err != nil {
		return err
	}
	err := scan(func(row change.Row, flags change.Flags) error {
		if t.StaysHere(row) {
			return nil
		}
		return s.toPeer().Add(&change.Change{Op: change.Restate, Flags: flags, Table: t.ID, Old: t.Identity(row), New: row, Count: 1})
	})
	if err != nil {
		return err
	}
	return s.toPeer().Add(&change.Change{Op: change.EndSweep, Table: t.ID})
}

// A tableComparison takes a whole table that a remote sends up after its capture was broken, and compares it with this site's.
// Where the remote had seen all that this site did to a row, a difference is a write that capture missed, and is
// applied. Elsewhere the remote may only be behind, so its values are just kept as an exception.
type tableComparison struct {
	session *Session
	remote  *remote
	tx      *remoteTx
	// view is nil if the table has left the remote's share.
	view *route.View
	// recovery is set if the cause is that this site was restored. It then decides about each row.
	recovery *recoveryMerge
	// cause ends the words "what the remote had after".
	cause string
	// mayBeBehind is set if the remote may be behind on any row.
	mayBeBehind bool
	// audited is set if the differences are known to be the application's writes, and no loss of a table or a column.
	audited bool
	// overlaps is set once the remote has sent a row that this site has too.
	overlaps bool
	// doubted is set once the table has an exception which says that its merge is in doubt.
	doubted bool
	// sent is how many rows it has sent.
	sent int64
	// counts says how many rows of each name the remote has sent.
	counts *store.SpillMap
}

// receiveTable takes one entry of such a table. A BeginSweep without the flag Answer starts none, but asks for the table.
func (a *remoteApplier) receiveTable(t *route.Table, c *change.Change) error {
	switch u := a.comparison; {
	case c.Op == change.BeginSweep && c.Flags&change.Answer == 0:
		a.remote.resync[t.ID] = true
		return nil
	case c.Op == change.BeginSweep:
		return a.beginComparison(t, c.Flags)
	case u == nil:
		return message.ErrDamaged
	case c.Op == change.EndSweep:
		a.comparison = nil
		if err := u.findDeleted(); err != nil {
			return err
		}
		return u.counts.Clear()
	case c.Count != 1 || u.view != nil && u.view.Table.ID != t.ID:
		return message.ErrDamaged
	}
	return a.comparison.compare(t, c.New, c.Flags&change.Unlogged != 0)
}

func (a *remoteApplier) beginComparison(t *route.Table, flags change.Flags) (err error) {
	s, r := a.session, a.remote
	u := &tableComparison{
		session: s, remote: r, tx: a.tx, view: r.share.View(t.ID), counts: s.Store.Temp.SpillMap(), cause: "its capture was broken",
	}
	a.comparison, u.mayBeBehind = u, r.historyLost || u.view == nil || u.view.Stopped()
	if s.Recovery.Stage == restore.Merging {
		if err := a.beginMerge(); err != nil {
			return err
		}
		u.recovery, u.cause, u.mayBeBehind = a.recovery, "this site was restored", u.view == nil || u.view.Stopped()
		return u.recovery.beginTable(t)
	}
	u.audited = flags&change.Audited != 0
	sweepUnseen, err := r.unseen.touched(sweepName(t), r.seen)
	if u.mayBeBehind = u.mayBeBehind || sweepUnseen || r.resync[t.ID]; u.mayBeBehind && u.view != nil {
		r.resync[t.ID] = true
	}
	return err
}

// compare takes one row, which may have values of dropped columns. unlogged says that the remote is known to have written it.
func (u *tableComparison) compare(t *route.Table, wide change.Row, unlogged bool) error {
	v, row := u.view, wide[:len(t.Columns)]
	if v == nil || t.Rekeyed && !hasKey(t, row) {
		u.mayBeBehind = true
		reason := fmt.Sprintf("%s had this row after %s, and the table has since left its share or got another key",
			u.remote.name, u.cause)
		return u.session.addException(store.Conflict, u.remote.name, t, &change.Change{Op: change.Insert, New: wide}, nil, reason)
	}
	if row = v.Project(row); v.UploadOnly() {
		return u.compareUploaded(t, row)
	}
	if !v.MatchesColumns(row) && (u.recovery == nil || !t.Keyed(row)) {
		u.mayBeBehind, u.remote.resync[t.ID] = true, true
	}
	u.sent++
	theirs, err := u.counts.AddCount(t.RowName(row), +1)
	if err != nil {
		return err
	}
	stored, ours, err := v.FindForRemote(t.Identity(row))
	if err != nil {
		return err
	}
	if u.overlaps = u.overlaps || stored != nil; u.recovery != nil {
		return u.recovery.mergeRow(u, row, stored, theirs-ours)
	}
	if collides, err := u.idCollides(t, row, stored); err != nil {
		return err
	} else if collides {
		fillAddedColumns(t, row)
		return u.tx.apply(t, &change.Change{Op: change.Insert, Flags: change.Picked, Table: t.ID, New: row})
	}
	behind, err := u.isBehind(row, unlogged)
	if isNew := unlogged && len(t.Key) == 0; err != nil || !isNew && ours >= theirs && stored.Matches(row) {
		return err
	}
	if stored == nil || !t.Keyed(row) {
		if _, err := holdDroppedColumns(u.session, u.remote.name, t, &change.Change{Op: change.Insert, New: wide}); err != nil {
			return err
		}
		fillAddedColumns(t, row)
		return u.settle(&change.Change{Op: change.Insert, Table: t.ID, New: row}, nil, behind)
	}
	c := &change.Change{Op: change.Update, Table: t.ID, Old: v.Project(stored), New: difference(stored, row)}
	if !behind && !u.audited && onlyEmpties(t, c.New) {
		if behind, err = true, u.session.toPeer().Restate(t, row, false); err != nil {
			return err
		}
	}
	if unlogged && u.session.Recovery.Stage == restore.Replaying {
		if err := u.session.Doubts().unloggedRow(t, c, false); err != nil {
			return err
		}
	}
	return u.settle(c, stored, behind)
}

// idCollides reports whether the remote's row and a different one here have got the same id. A rebuild of a table resets its counter.
func (u *tableComparison) idCollides(t *route.Table, row, stored change.Row) (bool, error) {
	if !t.GlobalKeys || stored == nil || stored.Matches(row) {
		return false, nil
	}
	history, err := u.remote.unseen.history(t.RowName(row))
	if err != nil {
		return false, err
	}
	m, err := u.tx.writer.identity.resolve(t, t.RowName(row))
	return m.state == replaced && !m.held && !m.aliased && history.inserts == 1, err
}

// isBehind reports whether the remote may not have had a row as this site left it, and sees to it that it gets the row.
func (u *tableComparison) isBehind(row change.Row, unlogged bool) (bool, error) {
	if unlogged && len(u.view.Table.Key) == 0 {
		return false, u.session.toPeer().Restate(u.view.Table, row, false) // It is one more, however many there are here.
	}
	touched, err := u.remote.unseen.touched(u.view.Table.RowName(row), u.remote.seen)
	if err == nil && touched {
		return true, u.session.toPeer().Restate(u.view.Table, row, false)
	} else if err != nil || u.mayBeBehind && !unlogged {
		return true, err
	}
	return u.session.toPeer().WillRestate(u.view, row)
}

// onlyEmpties reports whether an update sets nothing but NULLs and defaults. That is also how a
// column looks which the remote has dropped and added again, so it is not taken for a write.
func onlyEmpties(t *route.Table, set change.Row) bool {
	for i, v := range set {
		if !t.Columns[i].IsBlank(v) {
			return false
		}
	}
	return true
}

// findDeleted goes through the rows of the share that the remote did not send.
func (u *tableComparison) findDeleted() error {
	if u.view == nil || u.mayBeBehind {
		return nil
	}
	if u.recovery != nil {
		if err := u.recovery.assumeOutdated(u); err != nil || u.session.Recovery.Wary {
			return err
		}
	}
	t, missing := u.view.Table, u.session.Store.Temp.Spool()
	err := u.view.ScanShare(func(row change.Row) error {
		var surplus int64
		if u.recovery != nil {
			var compared bool
			var err error
			if surplus, compared, err = u.recovery.surplusOf(t, row); !compared || err != nil {
				return err
			}
		}
		if left, err := u.counts.AddCount(t.RowName(row), -1); left+surplus >= 0 || err != nil {
			return err
		}
		return missing.Add(row)
	})
	if err != nil {
		return err
	}
	// Rows without a key that were all edited in place have nothing in common with these but their number.
	u.overlaps = u.overlaps || len(t.Key) == 0 && missing.Len() == u.sent
	return missing.Drain(u.settleMissing)
}

func (u *tableComparison) settleMissing(row change.Row) error {
	t := u.view.Table
	stored, _, err := u.view.FindForRemote(t.Identity(row))
	if stored == nil {
		return err
	}
	if u.recovery != nil {
		return u.recovery.mergeAbsence(u, row, stored)
	}
	// The remote is behind on such a row far more often than it has deleted it, so no exception is made of that.
	if newer, err := u.isBehind(row, false); newer || err != nil {
		return err
	}
	// A table without any of its rows was more likely lost and made again than emptied on purpose.
	tableLost := !u.overlaps && !u.audited
	if tableLost {
		u.remote.resync[t.ID] = true
	}
	return u.settle(&change.Change{Op: change.Delete, Table: t.ID, Old: row}, stored, tableLost)
}

// settle applies a difference as the remote's write, and keeps what that replaces unless the write is certain.
// With reject, it only keeps the difference.
func (u *tableComparison) settle(c *change.Change, stored change.Row, reject bool) error {
	s, t := u.session, u.view.Table
	if reject {
		if c.Op == change.Update {
			c.Old = t.Identity(stored)
		}
		reason := fmt.Sprintf("%s had this after %s: it is newer, or older than a change made here", u.remote.name, u.cause)
		return s.addException(store.Conflict, u.remote.name, t, c, stored, reason)
	}
	heldBefore := s.Held
	if err := u.tx.apply(t, c); err != nil || stored == nil || s.Held > heldBefore || u.audited {
		return err
	}
	var now change.Row
	if c.Op == change.Update {
		now = stored.With(c.New)
	}
	reason := fmt.Sprintf("it gave way to what %s had after %s", u.remote.name, u.cause)
	return s.addException(store.Conflict, s.siteName(), t, undoOf(t, stored, now), now, reason)
}
