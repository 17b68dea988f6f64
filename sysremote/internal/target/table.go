package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A tableWriter writes events to a target of the kind table.
type tableWriter struct {
	binding   *binding
	rows      *rowWriter
	conflicts *conflictHandler
	// pending holds what a retry has to write. It is certainly empty unless hasPending is set.
	pending    *ledger
	hasPending bool
}

// write writes rendered events. s is the sweep that they belong to, or nil.
func (w *tableWriter) write(events []event, s *sweep) (err error) {
	if s != nil {
		err = s.writeRows(events)
	} else {
		err = w.writeChanges(events)
	}
	for i := 0; err == nil && i < len(events); i++ {
		err = w.updatePending(&events[i])
	}
	return err
}

func (w *tableWriter) writeChanges(events []event) error {
	singly := func(e *event) error { return w.conflicts.writeOrHold(e, w.writeOne) }
	for i := range events {
		e := &events[i]
		if c, ok := w.batchable(e); ok {
			w.rows.addToBatch(e, c)
		} else if err := w.rows.writeAfterBatch(e, singly); err != nil {
			return err
		}
	}
	return w.rows.flushBatch(singly)
}

// batchable returns the change for an event, if a batch would be sure to stop at it in case of a conflict that matters.
func (w *tableWriter) batchable(e *event) (change.Change, bool) {
	t, source := w.binding.table, w.binding.def.Source
	switch {
	case e.refusal != nil || !w.rows.canBatch():
	case e.op == change.Insert:
		return change.Change{Op: e.op, New: e.row}, t.unique || !t.schema.Keyed(e.row)
	case e.op == change.Update:
		c := change.Change{Op: e.op, Old: e.identity, New: t.withoutSameKey(e.identity, e.row)}
		return c, t.unique || !keyChanged(source, e.old, e.new)
	case e.op == change.Delete:
		return change.Change{Op: e.op, Old: e.identity}, source.Keyed(e.old) && w.conflicts.action() != catalog.Stop
	}
	return change.Change{}, false
}

func (w *tableWriter) writeOne(e *event) error {
	switch e.op {
	case change.Insert:
		return w.writeNewKey(e, nil)
	case change.Restate:
		return w.restate(e)
	}
	stored, err := w.rows.find(e.identity)
	switch {
	case err != nil:
		return err
	case stored == nil && e.op == change.Delete:
		e.notFound = true
		return w.conflicts.resolve(e, lacksRow, doNothing)
	case stored == nil:
		return w.conflicts.resolve(e, lacksRow, func() error { return w.writeNewKey(e, nil) })
	case e.op == change.Delete:
		return w.rows.delete(stored)
	case keyChanged(w.binding.def.Source, e.old, e.new):
		return w.writeNewKey(e, stored)
	}
	_, err = w.rows.update(stored, e.row)
	return err
}

// writeNewKey writes a row under a key that another row may have. It updates stored, or inserts if that is nil.
func (w *tableWriter) writeNewKey(e *event, stored change.Row) (err error) {
	var occupant change.Row
	if t := w.binding.table; t.schema.Keyed(e.row) {
		if occupant, err = w.rows.find(t.identity(e.row)); err != nil {
			return err
		}
	}
	switch {
	case occupant != nil && !slices.Equal(occupant, stored):
		return w.conflicts.resolve(e, hasRow, func() error {
			if err := w.overwrite(occupant, e.row); err != nil || stored == nil {
				return err
			}
			return w.rows.delete(stored)
		})
	case stored != nil:
		_, err = w.rows.update(stored, e.row)
	default:
		_, err = w.rows.insert(e.row)
	}
	return err
}

// overwrite updates a row that may have been written at this site, and keeps the values that it replaces as an exception.
func (w *tableWriter) overwrite(stored, row change.Row) error {
	updated, err := w.rows.update(stored, row)
	if err != nil || slices.Equal(stored, updated) {
		return err
	}
	local := w.rows.local.Table
	undo := change.Change{Op: change.Update, Old: local.Identity(updated), New: make(change.Row, len(stored))}
	for i, v := range stored {
		if v != updated[i] {
			undo.New[i] = v
		}
	}
	return w.conflicts.keepLocalValues(local, undo, updated, "a row of the source has taken its key")
}

// restate makes the table have as many of a row as the event says, whatever the CONFLICT ACTION.
func (w *tableWriter) restate(e *event) error {
	stored, count, err := w.rows.engine.Find(e.identity)
	switch {
	case err != nil:
		return err
	case count > 0 && e.count > 0 && w.binding.table.schema.Keyed(e.identity):
		_, err = w.rows.update(stored, e.row)
		return err
	case count <= e.count:
		return w.rows.insertEqual(e.row, e.count-count)
	}
	for ; err == nil && count > e.count; count-- {
		if stored, err = w.rows.find(e.identity); stored != nil {
			err = w.rows.delete(stored)
		}
	}
	return err
}

// updatePending notes the rows of a skipped event, and forgets those of one that was written.
// So a retry always brings a row to what the source last had, never to an older state.
func (w *tableWriter) updatePending(e *event) error {
	if w.hasPending = w.hasPending || e.skipped; !w.hasPending {
		return nil
	}
	if !w.binding.def.Source.Keyed(e.sourceRow()) {
		return w.updatePendingKeyless(e)
	}
	var count int64
	if e.skipped {
		count = 1
	}
	if e.old != nil {
		if err := w.pending.put(w.pending.keyOf(e.old), e.old, -count); err != nil || e.new == nil {
			return err
		}
	}
	return w.pending.put(w.pending.keyOf(e.new), e.new, count)
}

// updatePendingKeyless counts how many equal rows the table is short of.
func (w *tableWriter) updatePendingKeyless(e *event) error {
	if !e.skipped && !e.notFound {
		return nil
	}
	key := w.pending.keyOf(e.sourceRow())
	_, count, err := w.pending.get(key)
	switch {
	case err != nil:
		return err
	case e.op == change.Restate && e.count > 0:
		count += e.count
	case e.op == change.Insert:
		count++
	case count > 0 || !e.notFound:
		count--
	}
	return w.pending.put(key, e.sourceRow(), count)
}
