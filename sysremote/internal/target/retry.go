package target

import (
	"errors"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A Retrier writes held events, oldest first, as under FORCE. It never leaves a row older than the source last had it.
type Retrier struct {
	applier *Applier
	// called holds, for each procedure and each row that it was called for, the last such event.
	called map[*receiver]map[string]event
}

// NewRetrier returns a Retrier for a session whose Log has no origin, so that what it writes counts as this site's own.
func (c *Cache) NewRetrier(session *apply.Session) *Retrier {
	t := &Retrier{applier: c.NewApplier(session, nil, nil), called: map[*receiver]map[string]event{}}
	t.applier.retrying = true
	return t
}

// Retry writes an exception that came from the consolidated site, for a table that has a target here.
func (t *Retrier) Retry(held *store.Exception) (err error) {
	r := t.applier.receivers[held.TableID]
	if err := t.applier.switchTo(r); err != nil {
		return err
	}
	if r.binding == nil {
		return errors.New(r.problem)
	}
	if !Stamped(held) {
		return nil // It is from when the table was a copy, and the target has had every row since.
	}
	e := event{op: held.Op, old: rowOf(r.def, held.Old), new: rowOf(r.def, held.New), count: 1}
	e.position = logPosition{held.Kept[0].Value.Int(), held.Kept[1].Value.Int(), held.Kept[2].Value.Int()}
	switch {
	case r.isTable():
		err = r.queuePending(&e)
	case r.def.Target.Condensed:
		var current change.Row
		if current, _, err = r.ledger.get(r.ledger.keyOf(e.sourceRow())); err == nil && r.isUpToDate(&e, current) {
			r.queue = append(r.queue, e)
		}
	case e.op != change.Restate:
		if r.queue = append(r.queue, e); r.def.Target.Kind == catalog.TargetProcedure {
			t.noteCall(r, e)
		}
	}
	if err != nil {
		return err
	}
	return r.flush()
}

// rowOf returns an exception's values as a row with the columns that the source has now.
func rowOf(def *catalog.TargetDefinition, cells store.Cells) change.Row {
	if len(cells) == 0 {
		return nil
	}
	row := defaultRow(def)
	for _, c := range cells {
		if i := def.Source.Position(c.Column); i >= 0 {
			row[i] = c.Value
		}
	}
	return row
}

// queuePending queues what a table still lacks of an event's rows, which may be nothing by now.
func (r *receiver) queuePending(e *event) error {
	rows := []change.Row{e.old, e.new}
	if e.op == change.Restate && e.new != nil {
		rows = rows[1:] // The old row of a Restate is only the key of the new one.
	}
	for _, held := range rows {
		if held == nil {
			continue
		}
		key := r.ledger.keyOf(held)
		row, count, err := r.ledger.get(key)
		switch {
		case err != nil:
			return err
		case count > 0 && r.def.Source.Keyed(held):
			r.queue = append(r.queue, event{op: change.Restate, old: r.def.Source.Identity(row), new: row, count: 1})
		case count > 0:
			r.queue = append(r.queue, slices.Repeat([]event{{op: change.Insert, new: row}}, int(count))...)
		case count < 0:
			r.queue = append(r.queue, slices.Repeat([]event{{op: change.Delete, old: row}}, int(-count))...)
		}
		if err := r.ledger.put(key, nil, 0); err != nil {
			return err
		}
	}
	return nil
}

// isUpToDate reports whether an event leaves its row as the source has it now. current is nil if the row is gone.
func (r *receiver) isUpToDate(e *event, current change.Row) bool {
	return (e.new == nil) == (current == nil) && (current == nil || r.sameForTarget(e.new, current))
}

func (t *Retrier) noteCall(r *receiver, e event) {
	if t.called[r] == nil {
		t.called[r] = map[string]event{}
	}
	if e.old != nil {
		t.called[r][r.ledger.keyOf(e.old)] = event{op: change.Delete, old: e.old, position: e.position}
	}
	t.called[r][r.ledger.keyOf(e.sourceRow())] = e
}

// Close calls each procedure once more for the rows that have changed since the events that were retried.
func (t *Retrier) Close() error {
	for _, r := range t.applier.opened {
		for _, key := range slices.Sorted(maps.Keys(t.called[r])) {
			e := t.called[r][key]
			current, _, err := r.ledger.get(key)
			switch {
			case err != nil:
				return err
			case r.isUpToDate(&e, current):
				continue
			case current == nil:
				e.op = change.Delete
			case e.new == nil:
				e.op = change.Insert
			default:
				e.op = change.Update
			}
			e.old, e.new = e.new, current
			r.queue = append(r.queue, e)
		}
		if err := r.flush(); err != nil {
			return err
		}
	}
	return t.applier.Close()
}
