package apply

import (
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A Retrier makes exceptions' changes as if they were written here now, in one transaction. The Session's Log
// must have no origin, so that every peer hears of them, including the one that they came from.
type Retrier struct {
	session *Session
	// written holds what was done, with whole rows. The Time of each is its exception's id.
	written *store.Spool
	// early holds values of renamed columns whose rows are not there. The insert that lacked them may be held too, and comes next.
	early earlyValues
}

// NewRetrier returns one, which must be closed.
func (s *Session) NewRetrier() *Retrier {
	temp := &s.Store.Temp
	return &Retrier{session: s, written: temp.Spool(), early: earlyValues{updates: temp.Spool(), places: temp.SpillMap()}}
}

var errRowGone = errors.New("its row is gone; insert the row again, then retry")

// Retry makes one exception's change.
func (r *Retrier) Retry(e *store.Exception) error {
	// A remote's change that was held has fired no trigger here yet.
	if r.session.triggers().author = r.session.Plan.Catalog().Peer(e.Site); e.Kind != store.Held {
		r.session.triggers().author = nil
	}
	e, renamed := r.asDeclared(e)
	if renamed {
		if err := r.holdWhatIsStillGone(e); err != nil {
			return err
		}
	}
	t, c, err := r.session.changeOf(e)
	if err != nil || c.Op == change.Update && c.New == nil {
		return err
	}
	done := change.Change{Op: c.Op, Table: t.ID, Time: e.ID}
	if c.Op == change.Insert {
		if c.New, err = r.early.complete(t, c.New); err != nil {
			return err
		}
		fillAddedColumns(t, c.New)
		if done.New, err = r.session.insert(t, c.New, c.Time); err == nil {
			err = recordMaker(r.session, e.Site, t, c.New, done.New)
		}
	} else {
		done.Old, done.New, err = r.updateOrDelete(e, t, c)
	}
	if renamed && errors.Is(err, errRowGone) {
		return r.early.add(t, c, e.ID)
	}
	if err != nil || done.Old == nil && done.New == nil {
		return err
	}
	return r.written.Add(done.Pack())
}

func (r *Retrier) updateOrDelete(e *store.Exception, t *route.Table, c *change.Change) (stored, updated change.Row, err error) {
	s := r.session
	if hasKey(t, c.Old) {
		stored, _, err = t.Rows.Find(t.Identity(c.Old))
	} else {
		stored, err = findByOldKey(s.DB, t, c)
	}
	switch stored = slices.Clone(stored); {
	case err != nil || stored == nil && c.Op == change.Delete:
		return nil, nil, err
	case stored == nil:
		return nil, nil, errRowGone
	case c.Op == change.Delete:
		if err := r.keepNewer(e, t, stored, nil); err != nil {
			return nil, nil, err
		}
		return stored, nil, s.delete(t, stored)
	}
	resolved := resolution{set: c.New}
	unresolved := e.Kind == store.Held && (e.Site != s.siteName() || e.Late)
	if unresolved {
		// A remote's held update has not been through the conflict rules yet.
		c.Old = stored.With(c.Old)
		if resolved, err = s.conflicts().resolveUpdate(t, c, stored); err != nil {
			return nil, nil, err
		}
	}
	if updated, err = s.update(t, stored, resolved.set, c.Time); err != nil {
		return nil, nil, err
	}
	if unresolved {
		return stored, updated, s.conflicts().keepLosers(t, resolved, updated, e.Site)
	}
	return stored, updated, r.keepNewer(e, t, stored, updated)
}

// keepNewer keeps the values that a retry replaces and its exception did not show, as they were written later. updated is nil for a delete.
func (r *Retrier) keepNewer(e *store.Exception, t *route.Table, stored, updated change.Row) error {
	shown := slices.Concat(e.Kept, e.Old)
	undo, anyNewer := undoOf(t, stored, updated), false
	for i, v := range undo.New {
		ofColumn := func(c store.Cell) bool { return c.Column == t.Columns[i].ID }
		isNewer := v.Present() && !slices.ContainsFunc(shown, func(c store.Cell) bool { return ofColumn(c) && c.Value == v })
		if !slices.ContainsFunc(shown, ofColumn) {
			// A held change has replaced nothing yet, and was always going to replace what is there.
			isNewer = isNewer && e.Kind == store.Conflict && v.Kind() != change.Null
		}
		if anyNewer = anyNewer || isNewer; !isNewer && updated != nil {
			undo.New[i] = change.Value{}
		}
	}
	if !anyNewer {
		return nil
	}
	if updated != nil {
		undo.Old = t.Identity(updated)
	}
	reason := fmt.Sprintf("it was written after exception %d was found, and the retry of that has replaced it", e.ID)
	return r.session.addException(store.Conflict, r.session.siteName(), t, undo, updated, reason)
}

// Close enforces the foreign keys, as a database does for deferred ones at a commit. After an error the transaction must be given up.
func (r *Retrier) Close() error {
	if err := r.early.close(); err != nil {
		return err
	}
	if err := r.session.triggers().finish(); err != nil {
		return err
	}
	return r.written.Drain(func(packed change.Row) error {
		c := change.Unpack(packed)
		t := r.session.Plan.Table(c.Table)
		err := r.checkParents(t, c)
		if err == nil && c.Old != nil {
			err = r.runActions(t, c)
		}
		if err != nil {
			return fmt.Errorf("exception %d on %s still cannot be applied, so nothing was changed: %w", c.Time, t.Name, err)
		}
		return nil
	})
}

func (r *Retrier) checkParents(t *route.Table, c *change.Change) error {
	if c.New == nil || len(t.References) == 0 {
		return nil
	}
	row, _, err := t.Rows.Find(t.Identity(c.New))
	for _, reference := range t.References {
		if reference.ParentOf(row) == "" || reference.Key.Partial || !reference.Readable() || !changesAny(c, reference.Columns) {
			continue
		}
		if parent, err := reference.Parent(row); err != nil {
			return err
		} else if parent == nil {
			return fmt.Errorf("%s is missing; insert that row, or retry its exception together with this one", parentWords(reference))
		}
	}
	return err
}

func (r *Retrier) runActions(t *route.Table, c *change.Change) error {
	if again, _, err := t.Rows.Find(t.Identity(c.Old)); err != nil || again != nil && c.Op == change.Delete {
		return err // A later exception has inserted it again.
	}
	plan := newActionPlan(r.session, "a retry", t, c.Old, c.New)
	if err := plan.addChildren(t, c.Old, c.New); err != nil {
		return err
	}
	if refusing, err := plan.complete(); err != nil {
		return err
	} else if refusing != nil {
		return fmt.Errorf("rows of %s still refer to its row; change or delete those first", refusing.From.Name)
	}
	return plan.run()
}

// AskAgain retries a change from the consolidated site, which is the Log's origin, by asking for the row as it is now.
func (s *Session) AskAgain(e *store.Exception) error {
	t, c, err := s.changeOf(e)
	if err != nil {
		return err
	}
	return newConsolidatedWriter(s, e.Site).ask(t, rowOf(c))
}
