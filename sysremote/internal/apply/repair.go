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
	j := &RowRepairer{session: s, writer: newConsolidatedWriter(s, unseen.peer), unseen: unseen, table: t, seen: seen}
	return j, unseen.Index(s.Plan, seen)
}

// InFlight reports whether our log holds something on a row that the peer had not seen.
// If it does not, the two sites have applied the same changes to the row, and it must be equal.
func (j *RowRepairer) InFlight(identity change.Row) (bool, error) {
	inFlight, err := j.unseen.columnsInFlight(j.table, identity, j.seen)
	return inFlight != 0, err
}

// Repair leaves count rows with an identity, each as wanted, and keeps what that replaces as exceptions.
// It leaves alone the columns with changes on their way up. differing returns the values of
// wanted that a stored row lacks. The error may be a [*engine.ConstraintError].
func (j *RowRepairer) Repair(identity, wanted change.Row, count int64, differing func(stored, wanted change.Row) change.Row) error {
	t := j.table
	inFlight, err := j.unseen.columnsInFlight(t, identity, j.seen)
	if err != nil {
		return err
	}
	stored, have, err := t.Rows.Find(identity)
	if err == nil && have == 1 && count == 1 && t.Keyed(identity) {
		return j.update(stored, differing(stored, wanted), inFlight)
	}
	if inFlight != 0 || have == count {
		return err
	}
	for ; err == nil && have > count; have-- {
		if stored, err = t.Rows.FindOne(identity); err == nil {
			err = j.delete(stored)
		}
	}
	for ; err == nil && have < count; have++ {
		err = j.keepDisplaced(wanted, nil, func() error { return j.writer.insert(t, wanted, 0) })
	}
	if err == nil && stored == nil {
		stored, err = t.Rows.FindOne(identity)
	}
	if err != nil || stored == nil {
		return err
	}
	return j.session.Log.Repaired(t, stored, count)
}

func (j *RowRepairer) delete(stored change.Row) error {
	if err := j.session.evict(j.table, stored); err != nil {
		return err
	}
	return j.keep(stored, nil)
}

func (j *RowRepairer) update(stored, set change.Row, except columnSet) error {
	for i := range set {
		if except.has(i) {
			set[i] = change.Value{}
		}
	}
	if stored.Matches(set) {
		return nil
	}
	updated := stored.With(set)
	if err := j.keepDisplaced(updated, stored, func() error { return j.writer.update(j.table, stored, set, 0) }); err != nil {
		return err
	}
	if err := j.keep(stored, updated); err != nil {
		return err
	}
	return j.session.Log.Repaired(j.table, updated, 1)
}

// keepDisplaced calls write, which stores row in place of replaced, and keeps the rows that make way for it.
func (j *RowRepairer) keepDisplaced(row, replaced change.Row, write func() error) error {
	t := j.table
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
			err = j.keep(other.Row, now)
		}
		if err != nil {
			return err
		}
	}
	return refused
}

// keep makes an exception of what a row was before the repair. now is nil if the row is gone.
func (j *RowRepairer) keep(was, now change.Row) error {
	undo := undoOf(j.table, was, now)
	if now != nil {
		undo.Old = j.table.Identity(now) // The repair may have changed how the key is spelt.
	}
	reason := "verify --repair put back what " + j.unseen.peer + " has"
	return j.session.addException(store.Conflict, j.session.siteName(), j.table, undo, now, reason)
}
