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

// A trigger runs once: where the row was written, or else at the first site above that has it. A remote that lacks
// a trigger has no remotes that got it, so each site need only know which triggers its own remotes have.

// firing says which of a table's triggers act on the present writes, and reports whether any may.
func (s *Session) firing(t *route.Table) (f engine.Firing, fires bool) {
	if len(t.Triggers) == 0 || s.author == nil || s.Log == nil || s.Log.Recovering {
		return f, false
	}
	if !s.author.Consolidated {
		f.Due = catalog.TriggersToRun(t.Table, s.author)
	}
	if s.author.Consolidated || s.author.TellsTriggers {
		f.Done = slices.DeleteFunc(catalog.TriggerNames(t.Table), func(name string) bool { return slices.Contains(f.Due, name) })
	}
	return f, len(f.Due) > 0 || catalog.FiresOnApply(t.Table)
}

func (s *Session) fires(t *route.Table) bool {
	_, fires := s.firing(t)
	return fires
}

// write calls do, which writes one row and returns what it has done, or nil. It logs that, and then what triggers have done.
func (s *Session) write(t *route.Table, do func() (*change.Change, error)) error {
	var made *change.Change
	write := func() (err error) {
		made, err = do()
		return err
	}
	var ran bool
	var err error
	if f, fires := s.firing(t); fires {
		ran, err = s.DB.Triggers().Run(t.Table, f, write, s.addEffect)
	} else {
		err = write()
	}
	if err == nil && made != nil {
		err = s.log(t, made)
	}
	if err != nil || !ran {
		return err
	}
	if made != nil {
		if err := s.addEffect(&change.Change{Table: t.ID, Old: made.New, New: made.Old}); err != nil {
			return err
		}
	}
	return s.logEffects()
}

func (s *Session) addEffect(c *change.Change) error {
	if s.effects == nil {
		s.effects = diff.New(s.Store)
	}
	t, writtenAt := s.Plan.Table(c.Table), int64(0)
	if t.Timed {
		writtenAt = s.Now.UnixMilli()
	}
	return s.effects.Add(t.Table, c.Old, c.New, writtenAt)
}

func (s *Session) logEffects() error {
	if s.effects == nil {
		return nil
	}
	return s.effects.Drain(func(c *change.Change) error {
		t := s.Plan.Table(c.Table)
		if err := s.log(t, c); err != nil {
			return err
		}
		return s.Log.TellOrigin(t, c)
	})
}

// finishTriggers logs what the triggers write that wait for the commit. It comes before the Log is closed.
func (s *Session) finishTriggers() error {
	if s.effects == nil {
		return nil
	}
	if err := s.DB.Triggers().Finish(s.addEffect); err != nil {
		return err
	}
	return s.logEffects()
}

var errOnlyTried = errors.New("the write was only tried")

// mayDelete reports whether the triggers let a row be deleted, and changes nothing.
func (s *Session) mayDelete(t *route.Table, stored change.Row) (found bool, err error) {
	err = s.write(t, func() (_ *change.Change, err error) {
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
		goes, err := w.session.mayDelete(t, stored)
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
