package apply

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/diff"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// triggerRules see that a trigger runs once: where the row was written, or else at the first site above that has it. A remote
// that lacks a trigger has no remotes that got it, so each site need only know which triggers its own remotes have.
type triggerRules struct {
	session *Session
	// author is the peer whose writes these are, if triggers may act on them. effects adds up what those have done.
	author  *catalog.Peer
	effects *diff.Difference
}

func (s *Session) triggers() *triggerRules {
	s.triggerRules.session = s
	return &s.triggerRules
}

// firing says which of a table's triggers act on the present writes, and reports whether any may.
func (r *triggerRules) firing(t *route.Table) (f engine.Firing, fires bool) {
	if len(t.Triggers) == 0 || r.author == nil || r.session.Log == nil || r.session.Log.Recovering && !r.author.Consolidated {
		return f, false
	}
	return Firing(t.Table, r.author)
}

// Firing says which of a table's triggers act on a peer's writes outside a recovery, and reports whether any may.
func Firing(t *catalog.Table, author *catalog.Peer) (f engine.Firing, fires bool) {
	if !author.Consolidated {
		f.Due = catalog.TriggersToRun(t, author)
	}
	if author.Consolidated || author.TellsTriggers {
		f.Done = slices.DeleteFunc(catalog.TriggerNames(t), func(name string) bool { return slices.Contains(f.Due, name) })
	}
	return f, len(f.Due) > 0 || catalog.FiresOnApply(t)
}

func (r *triggerRules) fires(t *route.Table) bool {
	_, fires := r.firing(t)
	return fires
}

// write calls do, which writes one row and returns what it has done, or nil. It logs that, and then what triggers have done.
func (r *triggerRules) write(t *route.Table, do func() (*change.Change, error)) error {
	return r.writeAndLog(t, do, func(made *change.Change) error { return r.session.log(t, made) })
}

// writeAndLog is write for one that is not logged as it was made, such as either half of a key change.
func (r *triggerRules) writeAndLog(t *route.Table, do func() (*change.Change, error), log func(made *change.Change) error) error {
	var made *change.Change
	write := func() (err error) {
		made, err = do()
		return err
	}
	var ran bool
	var err error
	if f, fires := r.firing(t); fires {
		ran, err = r.session.DB.Triggers().Run(t.Table, f, write, r.addEffect)
	} else {
		err = write()
	}
	if err == nil && made != nil {
		err = log(made)
	}
	if err != nil || !ran {
		return err
	}
	if made != nil {
		if err := r.addEffect(&change.Change{Table: t.ID, Old: made.New, New: made.Old}); err != nil {
			return err
		}
	}
	return r.logEffects()
}

func (r *triggerRules) addEffect(c *change.Change) error {
	if r.effects == nil {
		r.effects = diff.New(r.session.Store)
	}
	t, writtenAt := r.session.Plan.Table(c.Table), int64(0)
	if t.Timed {
		writtenAt = r.session.Now.UnixMilli()
	}
	return r.effects.Add(t.Table, c.Old, c.New, writtenAt)
}

func (r *triggerRules) logEffects() error {
	if r.effects == nil {
		return nil
	}
	return r.effects.Drain(func(c *change.Change) error {
		t := r.session.Plan.Table(c.Table)
		if err := r.session.log(t, c); err != nil {
			return err
		}
		return r.session.toPeer().SendEffect(t, c)
	})
}

// finish logs what the triggers write that wait for the commit. It comes before the Log is closed.
func (r *triggerRules) finish() error {
	if r.effects == nil {
		return nil
	}
	if err := r.session.DB.Triggers().Finish(r.addEffect); err != nil {
		return err
	}
	return r.logEffects()
}

var errOnlyTried = errors.New("the write was only tried")

// mayDelete reports whether the triggers let a row be deleted, and changes nothing.
func (r *triggerRules) mayDelete(t *route.Table, stored change.Row) (found bool, err error) {
	err = r.write(t, func() (_ *change.Change, err error) {
		if found, err = t.Rows.Delete(t.Identity(stored)); err == nil {
			err = errOnlyTried
		}
		return nil, err
	})
	if errors.Is(err, errOnlyTried) {
		return found, nil
	}
	return false, err
}

// deleteWithTriggers deletes a row whose triggers fire. The database may then run the foreign keys'
// actions too, so the plan comes first: it keeps what it removes.
func (w *remoteWriter) deleteWithTriggers(t *route.Table, stored change.Row, plan *actionPlan) error {
	if plan != nil && plan.steps.Len() > 0 {
		goes, err := w.session.triggers().mayDelete(t, stored)
		if goes {
			err = plan.run()
		}
		if err != nil {
			return err
		}
	}
	if err := plan.discard(); err != nil {
		return err
	}
	return w.session.delete(t, stored)
}
