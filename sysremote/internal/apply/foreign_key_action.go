package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// An actionPlan is the referential actions that follow from one delete or key change, to any depth.
// It is made before anything is written, since a foreign key far down may refuse.
type actionPlan struct {
	session *Session
	// cause starts the reason of each exception, as in "shop deleted a row of customer".
	cause string
	// share is that of the Log's origin, which must be told what becomes of its rows, or nil.
	share *route.Share
	// forced is set if it is too late to refuse. Children then follow a key change, and are otherwise removed.
	forced bool
	// steps holds packed changes, whose Old is the whole row. planned holds their rows' names, as references may run in a circle.
	steps   *store.Spool
	planned *store.SpillMap
	// refusing is the first foreign key that does not allow the change.
	refusing *route.Reference
}

// newActionPlan starts the plan for a row that a site updates or, if updated is nil, deletes.
func newActionPlan(s *Session, site string, t *route.Table, old, updated change.Row) *actionPlan {
	p := &actionPlan{session: s, steps: s.Store.Temp.Spool(), planned: s.Store.Temp.SpillMap()}
	if p.cause = site + " changed the key of a row of " + t.Name; updated == nil {
		p.cause = site + " deleted a row of " + t.Name
		_ = p.planned.Put(t.RowName(old), "deleted") // The first entry stays in memory.
	}
	return p
}

// nullValues returns the update that SET NULL makes, or nil if a column does not allow it.
func nullValues(r *route.Reference) change.Row {
	columns := r.Key.NullColumns
	if len(columns) == 0 {
		columns = r.Columns
	}
	set := make(change.Row, len(r.From.Columns))
	for _, i := range columns {
		if set[i] = change.NullValue(); r.From.Columns[i].NotNull {
			return nil
		}
	}
	return set
}

// add plans the action on one child. parent is what its parent becomes, or nil if that is deleted.
func (p *actionPlan) add(r *route.Reference, child, parent change.Row) error {
	v := p.view(r.From)
	follows := v != nil && v.Follows(r)
	if r.Implied && !follows {
		return nil // Nothing declared says what becomes of the child, and no share depends on it.
	}
	action := r.Key.OnDelete
	if parent != nil {
		action = r.Key.OnUpdate
		if p.forced || follows {
			action = catalog.Cascade
		}
	}
	step := change.Change{Op: change.Update, Table: r.From.ID, Old: child}
	switch nulls := nullValues(r); {
	case action == catalog.Cascade && parent != nil:
		step.New = r.PointTo(parent)
	case action == catalog.SetNull && nulls != nil:
		step.New = nulls
	case action == catalog.Cascade || p.forced:
		step.Op = change.Delete
	default:
		p.refusing = cmp.Or(p.refusing, r)
		return nil
	}
	if name := r.From.RowName(child); r.From.Keyed(child) {
		what := "deleted"
		if step.New != nil {
			what = step.New.Encode()
		}
		if earlier, err := p.planned.Get(name); err != nil || earlier == what || earlier == "deleted" {
			return err
		}
		if err := p.planned.Put(name, what); err != nil {
			return err
		}
	}
	return p.steps.Add(step.Pack())
}

func (p *actionPlan) view(t *route.Table) *route.View {
	if p.share == nil {
		return nil
	}
	return p.share.View(t.ID)
}

// addChildren plans the action on every child that a change detaches.
func (p *actionPlan) addChildren(t *route.Table, old, updated change.Row) error {
	for _, r := range t.ReferredBy {
		if !r.Readable() || !detached(r, old, updated) {
			continue
		}
		if err := r.Children(old, func(child change.Row) error { return p.add(r, child, updated) }); err != nil {
			return err
		}
	}
	return nil
}

// complete adds what follows from the steps so far. It returns a foreign key that refuses, or nil.
func (p *actionPlan) complete() (*route.Reference, error) {
	for place := int64(0); place < p.steps.Len() && p.refusing == nil; place++ {
		packed, err := p.steps.At(place)
		if err != nil {
			return nil, err
		}
		step := change.Unpack(packed)
		var updated change.Row
		if step.Op == change.Update {
			updated = step.Old.With(step.New)
		}
		if err := p.addChildren(p.session.Plan.Table(step.Table), step.Old, updated); err != nil {
			return nil, err
		}
	}
	return p.refusing, nil
}

// discard frees a plan, which may be nil, without running it.
func (p *actionPlan) discard() error {
	if p == nil {
		return nil
	}
	if err := p.steps.Clear(); err != nil {
		return err
	}
	return p.planned.Clear()
}

// abandon discards a plan, which may be nil, because of an error, and returns that. Only if the error is a reason to
// hold the change does the transaction go on, so only then does a failure to discard matter.
func (p *actionPlan) abandon(cause error) error {
	if err := p.discard(); err != nil && holdErrorOf(cause) != nil {
		return err
	}
	return cause
}

// run makes the steps of a plan, which may be nil, and keeps what they remove as exceptions.
func (p *actionPlan) run() error {
	if p == nil {
		return nil
	}
	if err := p.steps.Drain(func(packed change.Row) error { return p.runStep(change.Unpack(packed)) }); err != nil {
		return err
	}
	return p.planned.Clear()
}

func (p *actionPlan) runStep(step *change.Change) error {
	s, t := p.session, p.session.Plan.Table(step.Table)
	stored, err := t.Rows.FindOne(t.Identity(step.Old))
	if stored == nil {
		return err
	}
	stored = slices.Clone(stored)
	if err := p.restate(t, stored); err != nil {
		return err
	}
	reason := p.cause + ", and a foreign key passed that on to this row"
	if step.Op == change.Delete {
		return p.remove(t, stored, store.Conflict, reason)
	}
	updated, err := s.update(t, stored, step.New, 0)
	if refusal := engine.AsConstraintError(err); refusal != nil {
		return p.remove(t, stored, store.Held, reason+", which the table refuses: "+refusal.Reason)
	} else if err != nil {
		return err
	}
	if !hasNonNull(step.New) {
		undo := &change.Change{Op: change.Update, Old: t.Identity(updated), New: difference(updated, stored)}
		if err := s.addException(store.Conflict, s.siteName(), t, undo, updated, reason); err != nil {
			return err
		}
	}
	return p.restate(t, updated)
}

func (p *actionPlan) remove(t *route.Table, stored change.Row, kind, reason string) error {
	if err := p.session.delete(t, stored); err != nil {
		return err
	}
	return p.session.addException(kind, p.session.siteName(), t, undoOf(t, stored, nil), nil, reason)
}

// restate tells the origin of a row in its share. Followers that have just left the share are restated by the log itself.
func (p *actionPlan) restate(t *route.Table, row change.Row) error {
	v := p.view(t)
	if v == nil {
		return nil
	}
	if shared, err := v.Contains(row); !shared {
		return err
	}
	if err := p.session.parents.orphans.noteCrossing(t); err != nil {
		return err
	}
	return p.session.toPeer().Restate(t, row, false)
}
