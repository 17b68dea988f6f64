package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A RowRepairer serves a verification of one table. It tells which rows can be compared with
// the peer's, and repairs them at a remote. The Session's Log has that peer as its origin.
type RowRepairer struct {
	session *Session
	writer  consolidatedWriter
	unseen  *UnseenIndex
	table   *route.Table
	seen    offsets.Vector
}

// NewRowRepairer returns one for a step of the verification. seen is how far the peer had applied our log when it logged the step.
func (s *Session) NewRowRepairer(t *route.Table, unseen *UnseenIndex, seen offsets.Vector) (*RowRepairer, error) {
	r := &RowRepairer{session: s, writer: newConsolidatedWriter(s, unseen.peer), unseen: unseen, table: t, seen: seen}
	return r, unseen.Index(s.Plan, seen)
}

// InFlight reports whether our log holds something on a row that the peer had not seen.
// If it does not, the two sites have applied the same changes to the row, and it must be equal.
func (r *RowRepairer) InFlight(identity change.Row) (bool, error) {
	inFlight, err := r.unseen.columnsInFlight(r.table, identity, r.seen)
	return inFlight != 0, err
}

// Repair leaves count rows with an identity, each as wanted, and keeps what that replaces as exceptions.
// It leaves alone the columns with changes on their way up. differing returns the values of
// wanted that a stored row lacks. The error may be a [*engine.ConstraintError].
func (r *RowRepairer) Repair(identity, wanted change.Row, count int64, differing func(stored, wanted change.Row) change.Row) error {
	t := r.table
	inFlight, err := r.unseen.columnsInFlight(t, identity, r.seen)
	if err != nil {
		return err
	}
	stored, have, err := t.Rows.Find(identity)
	if err == nil && have == 1 && count == 1 && t.Keyed(identity) {
		return r.update(stored, differing(stored, wanted), inFlight)
	}
	if inFlight != 0 || have == count {
		return err
	}
	for ; err == nil && have > count; have-- {
		if stored, err = t.Rows.FindOne(identity); err == nil {
			err = r.delete(stored)
		}
	}
	for ; err == nil && have < count; have++ {
		err = r.keepDisplaced(wanted, nil, func() error { return r.writer.insert(t, wanted, 0) })
	}
	if err == nil && stored == nil {
		stored, err = t.Rows.FindOne(identity)
	}
	if err != nil || stored == nil {
		return err
	}
	return r.session.Log.Repaired(t, stored, count)
}

func (r *RowRepairer) delete(stored change.Row) error {
	if err := r.session.evict(r.table, stored); err != nil {
		return err
	}
	return r.keep(stored, nil)
}

func (r *RowRepairer) update(stored, set change.Row, except columnSet) error {
	for i := range set {
		if except.has(i) {
			set[i] = change.Value{}
		}
	}
	if stored.Matches(set) {
		return nil
	}
	updated := stored.With(set)
	if err := r.keepDisplaced(updated, stored, func() error { return r.writer.update(r.table, stored, set, 0) }); err != nil {
		return err
	}
	if err := r.keep(stored, updated); err != nil {
		return err
	}
	return r.session.Log.Repaired(r.table, updated, 1)
}

// keepDisplaced calls write, which stores row in place of replaced, and keeps the rows that make way for it.
func (r *RowRepairer) keepDisplaced(row, replaced change.Row, write func() error) error {
	t := r.table
	others, err := uniqueConflicts(t, row, replaced)
	if err != nil {
		return err
	}
	others = slices.CompactFunc(others, func(a, b engine.UniqueConflict) bool { return slices.Equal(a.Row, b.Row) })
	refused := write()
	if refused != nil && engine.AsConstraintError(refused) == nil {
		return refused
	}
	for _, other := range others {
		now, _, err := t.Rows.Find(t.Identity(other.Row))
		if err == nil && !slices.Equal(now, other.Row) {
			err = r.keep(other.Row, now)
		}
		if err != nil {
			return err
		}
	}
	return refused
}

// keep makes an exception of what a row was before the repair. now is nil if the row is gone.
func (r *RowRepairer) keep(was, now change.Row) error {
	undo := undoOf(r.table, was, now)
	if now != nil {
		undo.Old = r.table.Identity(now) // The repair may have changed how the key is spelt.
	}
	reason := "verify --repair put back what " + r.unseen.peer + " has"
	return r.session.addException(store.Conflict, r.session.siteName(), r.table, undo, now, reason)
}
