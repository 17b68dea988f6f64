package target

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// A rowWriter reads and writes the rows of a target's table or CCD. The table is this site's
// own, so its writes are logged for this site's remotes, and never for its consolidated site.
type rowWriter struct {
	table   *boundTable
	session *apply.Session
	engine  engine.Rows
	// local is the table as this site's catalog has it, with its own primary key.
	local *route.Table
	// batch holds changes that wait to be written together, and batchEvents the event of each.
	batch       []change.Change
	batchEvents []*event
}

func newRowWriter(session *apply.Session, t *boundTable) *rowWriter {
	local := session.Plan.Table(session.Plan.Catalog().Table(t.schema.Name).ID)
	return &rowWriter{table: t, session: session, engine: session.DB.Rows(t.schema), local: local}
}

// canBatch is false if the table is published, since the log needs the row that each write replaces.
func (w *rowWriter) canBatch() bool { return !w.local.NeedsLog() }

func (w *rowWriter) addToBatch(e *event, c change.Change) {
	w.batch, w.batchEvents = append(w.batch, c), append(w.batchEvents, e)
}

// flushBatch writes the batch. Where a change does not go in as it is, it passes the event to singly and goes on.
func (w *rowWriter) flushBatch(singly func(*event) error) error {
	batch, events := w.batch, w.batchEvents
	w.batch, w.batchEvents = batch[:0], events[:0]
	for len(batch) > 0 {
		n, err := w.session.DB.Apply(w.table.schema, batch)
		if err != nil || n == len(batch) {
			return err
		}
		if err := singly(events[n]); err != nil {
			return err
		}
		batch, events = batch[n+1:], events[n+1:]
	}
	return nil
}

// writeAfterBatch passes an event to singly, once those before it have been written.
func (w *rowWriter) writeAfterBatch(e *event, singly func(*event) error) error {
	if err := w.flushBatch(singly); err != nil {
		return err
	}
	return singly(e)
}

func (w *rowWriter) find(identity change.Row) (change.Row, error) {
	row, _, err := w.engine.Find(identity)
	return row, err
}

// findAll returns the stored row, or nil, for each event.
func (w *rowWriter) findAll(events []event) (found []change.Row, err error) {
	schema := w.table.schema
	keys := collect(events, func(e event) change.Row { return w.table.identity(e.row) })
	lacksKey := func(key change.Row) bool { return !schema.Keyed(key) || !key[schema.Key[0]].Present() }
	if server, ok := w.session.DB.(engine.Batcher); ok && !slices.ContainsFunc(keys, lacksKey) {
		if found, err = server.FindAll(schema, keys); engine.AsConstraintError(err) == nil {
			return found, err
		}
	}
	found = make([]change.Row, len(events))
	for i := range events {
		if events[i].refusal != nil {
			continue
		}
		if found[i], err = w.find(keys[i]); err != nil {
			return nil, err
		}
	}
	return found, nil
}

var errHasRows = errors.New("the table has rows")

func (w *rowWriter) isEmpty() (bool, error) {
	err := w.engine.Scan(func(change.Row) error { return errHasRows })
	if errors.Is(err, errHasRows) {
		return false, nil
	}
	return true, err
}

// insert returns the row as it was stored.
func (w *rowWriter) insert(row change.Row) (change.Row, error) {
	stored, err := w.engine.Insert(row)
	if err != nil {
		return nil, err
	}
	return stored, w.log(change.Insert, nil, stored)
}

func (w *rowWriter) insertEqual(row change.Row, count int64) (err error) {
	for ; err == nil && count > 0; count-- {
		_, err = w.insert(row)
	}
	return err
}

// update returns the row as it was stored.
func (w *rowWriter) update(stored, row change.Row) (updated change.Row, err error) {
	if w.table.matches(stored, row) {
		return stored, nil
	}
	identity, set := w.table.schema.Identity(stored), w.table.withoutSameKey(stored, row)
	if rows, ok := w.engine.(engine.Respeller); ok {
		updated, err = rows.Rewrite(identity, set)
	} else {
		_, err = w.engine.Update(identity, set)
		updated = stored.With(row)
		for i, v := range updated {
			updated[i] = w.table.asStored(i, v)
		}
	}
	if err != nil || updated == nil {
		return stored, err
	}
	return updated, w.log(change.Update, stored, updated)
}

func (w *rowWriter) delete(stored change.Row) error {
	if _, err := w.engine.Delete(w.table.schema.Identity(stored)); err != nil {
		return err
	}
	return w.log(change.Delete, stored, nil)
}

func (w *rowWriter) log(op change.Op, old, updated change.Row) error {
	if !w.local.NeedsLog() {
		return nil
	}
	return w.session.Log.Add(&change.Change{Op: op, Table: w.local.ID, Old: old, New: updated})
}
