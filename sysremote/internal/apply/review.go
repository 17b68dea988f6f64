package apply

import (
	"errors"
	"fmt"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A review compares a table that a remote has sent up with its share. Where the remote had
// seen all that this site did to a row, a difference is a write that its capture missed, and
// is applied. Elsewhere it may only be behind, so its values are kept as an exception.
type review struct {
	*fromRemote
	view *route.View
	// doubtful is set if the remote may be behind on any row.
	doubtful bool
	// shares is set once the remote is known to have some row that this site has.
	shares bool
	// counts says how many rows of each name the remote has.
	counts *store.Scratch
}

// sweepOf is the name under which an [Unseen] knows the sweeps of a table. No row has it.
func sweepOf(t *route.Table) string { return "\x00sweep " + strconv.Itoa(int(t.ID)) }

// sweep takes a remote's request for a table, or a part of a table that it sends up.
func (u *updating) sweep(t *route.Table, c *change.Change) (err error) {
	switch {
	case c.Op == change.BeginSweep && c.Flags&change.Answer == 0:
		u.whole[t.ID] = 0
		return nil
	case c.Op == change.BeginSweep:
		u.review, err = u.beginReview(t)
		return err
	case u.review == nil || c.Op == change.Restate && (c.Count != 1 || u.review.view != nil && u.review.view.ID != t.ID):
		return message.ErrDamaged
	case c.Op == change.Restate:
		return u.review.compare(t, c.New, c.Flags&change.Unlogged != 0)
	}
	ended := u.review
	u.review = nil
	return errors.Join(ended.findDeleted(), ended.counts.Clear())
}

func (u *updating) beginReview(t *route.Table) (*review, error) {
	r := &review{fromRemote: u.fromRemote, view: u.share.View(t.ID), counts: u.Store.Scratch()}
	if u.merging() {
		r.doubtful = u.blind || r.view == nil || len(r.view.Digest().Stopped) > 0
		if err := u.flush(); err != nil {
			return nil, err
		}
		return r, u.beginReclaiming()
	}
	swept, err := u.unseen.touched(sweepOf(t), u.seen)
	if err != nil {
		return nil, err
	}
	_, owed := u.whole[t.ID]
	if r.doubtful = swept || owed || u.blind || r.view == nil || len(r.view.Digest().Stopped) > 0; r.doubtful && r.view != nil {
		u.whole[t.ID] = 0
	}
	return r, u.flush()
}

// count returns how many rows of a name are left after a step.
func (r *review) count(row change.Row, step int64) (int64, error) {
	name := r.view.RowName(row)
	text, err := r.counts.Get(name)
	if err != nil {
		return 0, err
	}
	n, _ := strconv.ParseInt(text, 10, 64)
	return n + step, r.counts.Put(name, strconv.FormatInt(n+step, 10))
}

// behind reports whether the remote may not have had a row as this site left it. It is then restated.
// unlogged says that the remote is known to have written it.
func (r *review) behind(row change.Row, unlogged bool) (bool, error) {
	touched, err := r.unseen.touched(r.view.RowName(row), r.seen)
	if err == nil && touched {
		return true, r.Log.Restate(r.view.Table, row, false)
	} else if err != nil || r.doubtful && !unlogged {
		return true, err
	}
	return r.Log.Restating(r.view, row)
}

func (r *review) compare(t *route.Table, wide change.Row, unlogged bool) error {
	v, row := r.view, wide[:len(t.Columns)]
	if v == nil || t.Rekeyed && !hasKey(t, row) {
		r.doubtful = true
		return r.Store.AddException(store.Exception{
			Time: r.Now, Kind: store.Conflict, Site: r.name(), Table: t.Name, TableID: t.ID, Op: change.Insert, New: store.CellsOf(t.Wide, wide),
			Reason: fmt.Sprintf("%s had this row after %s, and the table has since left its share or got another key", r.name(), r.occasion()),
		})
	}
	row = v.Project(row)
	if !v.Fits(row) && (!r.merging() || !v.Keyed(row)) {
		r.doubtful, r.whole[t.ID] = true, 0
	}
	had, err := r.count(row, +1)
	if err != nil {
		return err
	}
	stored, count, err := v.Locate(v.Identity(row))
	if err != nil {
		return err
	}
	if r.shares = r.shares || stored != nil; r.merging() {
		return r.reclaim(row, stored, had-count)
	}
	behind, err := r.behind(row, unlogged)
	if err != nil || count >= had && stored.Matches(row) {
		return err
	}
	if stored == nil || !v.Keyed(row) {
		if _, err := r.shed(t, &change.Change{Op: change.Insert, New: wide}); err != nil {
			return err
		}
		fill(t.Table, row)
		return r.settle(&change.Change{Op: change.Insert, Table: t.ID, New: row}, nil, behind)
	}
	c := &change.Change{Op: change.Update, Table: t.ID, Old: v.Project(stored), New: difference(stored, row)}
	if !behind && blanks(t, c.New) {
		if behind, err = true, r.Log.Restate(t, row, false); err != nil {
			return err
		}
	}
	return r.settle(c, stored, behind)
}

// blanks reports whether an update only empties columns. That is also how a column
// looks which the remote has dropped and added again, so it is not taken for a write.
func blanks(t *route.Table, set change.Row) bool {
	for i, v := range set {
		if v.Kind() > change.Null && v.String() != t.Columns[i].Default {
			return false
		}
	}
	return true
}

// findDeleted goes through the rows of the share that the remote did not have.
func (r *review) findDeleted() error {
	if r.view == nil || r.doubtful || r.merging() && r.Recovery.Wary {
		return nil
	}
	missing := r.Store.Spool()
	err := r.view.ScanShare(func(row change.Row) error {
		left, err := r.count(row, -1)
		if !r.view.Keyed(row) && r.merging() && err == nil {
			left, err = r.allowingForEdits(row, left)
		}
		if left >= 0 || err != nil {
			return err
		}
		return missing.Add(row)
	})
	if err != nil {
		return err
	}
	return missing.Drain(func(row change.Row) error {
		stored, _, err := r.view.Locate(r.view.Identity(row))
		if stored == nil {
			return err
		}
		// The remote is behind on such a row far more often than it has deleted it, and then nothing is lost.
		if newer, err := r.mayBeNewer(row, stored); newer || err != nil {
			return err
		}
		// A table without any of its rows was more likely lost and made again than emptied on purpose.
		lost := !r.shares && !r.merging()
		if lost {
			r.whole[r.view.ID] = 0
		}
		return r.settle(&change.Change{Op: change.Delete, Table: r.view.ID, Old: row}, stored, lost)
	})
}

func (r *review) mayBeNewer(row, stored change.Row) (bool, error) {
	if r.merging() {
		return r.stays(row, stored)
	}
	return r.behind(row, false)
}

// settle applies a difference as the remote's write, or only keeps it. What it replaces is kept too.
func (r *review) settle(c *change.Change, stored change.Row, behind bool) error {
	t := r.view.Table
	if behind {
		if c.Op == change.Update {
			c.Old = t.Identity(stored)
		}
		reason := fmt.Sprintf("%s had this after %s: it is newer, or older than a change made here", r.name(), r.occasion())
		return r.except(store.Conflict, r.name(), t, c, stored, reason)
	}
	held := r.Held
	if err := r.offer(t, c, true); err != nil || stored == nil || r.Held > held {
		return err
	}
	undo, kept := &change.Change{Op: change.Insert, New: stored}, change.Row(nil)
	if c.Op == change.Update {
		kept = stored.With(c.New)
		undo = &change.Change{Op: change.Update, Old: t.Identity(stored), New: difference(kept, stored)}
	}
	return r.except(store.Conflict, r.Plan.Catalog().Site, t, undo, kept, fmt.Sprintf("it gave way to what %s had after %s", r.name(), r.occasion()))
}

func (r *review) occasion() string {
	if r.merging() {
		return "this site was restored"
	}
	return "its capture was broken"
}

// SendUp logs all rows of an inherited table for the consolidated site, which is the Log's
// origin, to compare with its own. Rows whose changes this site has refused are asked for first.
func (s *Session) SendUp(id change.TableID) error {
	dated, err := s.Store.IsUnlogged(id, "")
	if err != nil {
		return err
	}
	return s.sendUp(s.Plan.Share(s.Plan.Catalog().Parent().Name).View(id), func(v *route.View, each func(change.Row, change.Flags) error) error {
		return v.Scan(func(row change.Row) error {
			if row = v.Project(row); dated {
				if unlogged, err := s.Store.IsUnlogged(id, v.RowName(row)); err != nil {
					return err
				} else if unlogged {
					return each(row, change.Unlogged)
				}
			}
			return each(row, 0)
		})
	})
}

func (s *Session) sendUp(v *route.View, scan func(*route.View, func(change.Row, change.Flags) error) error) error {
	err := s.eachRefused(s.Plan.Catalog().Parent().Name, v.ID, s.AskAgain)
	if err == nil {
		err = s.Log.Tell(&change.Change{Op: change.BeginSweep, Flags: change.Answer, Table: v.ID})
	}
	if err != nil {
		return err
	}
	err = scan(v, func(row change.Row, flags change.Flags) error {
		return s.Log.Tell(&change.Change{Op: change.Restate, Flags: flags, Table: v.ID, Old: v.Identity(row), New: row, Count: 1})
	})
	if err != nil {
		return err
	}
	return s.Log.Tell(&change.Change{Op: change.EndSweep, Table: v.ID})
}

// eachRefused calls each for the consolidated site's changes to a table that are held here, and that can be tried again.
func (s *Session) eachRefused(parent string, id change.TableID, each func(*store.Exception) error) error {
	for next := int64(0); ; {
		e, err := s.Store.ExceptionFrom(next)
		if e == nil {
			return err
		}
		if next = e.ID + 1; e.Site != parent || e.TableID != id || e.Kind != store.Held {
			continue
		}
		if _, _, gone := s.revive(e); gone == nil {
			if err := each(e); err != nil {
				return err
			}
		}
	}
}
