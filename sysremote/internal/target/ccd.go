package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// The columns in which a CCD describes a change, and the types that the agent creates them with.
var (
	ccdColumns = []string{"IBMSNAP_COMMITSEQ", "IBMSNAP_INTENTSEQ", "IBMSNAP_OPERATION", "IBMSNAP_LOGMARKER"}
	ccdTypes   = []string{"BIGINT", "BIGINT", "CHAR(1)", "TIMESTAMP"}
)

// Positions in ccdColumns.
const (
	ccdCommit = iota
	ccdIntent
	ccdOperation
	ccdTime
)

var ccdOperations = [...]string{change.Insert: "I", change.Update: "U", change.Delete: "D", change.Restate: "I"}

// lastOfEachRow drops the events that a later one would overwrite in a condensed CCD. A Restate overwrites none.
func lastOfEachRow(events []event, keyOf func(change.Row) string) []event {
	overwritten, kept := map[string]bool{}, make([]event, 0, len(events))
	for _, e := range slices.Backward(events) {
		if key := keyOf(e.sourceRow()); !overwritten[key] {
			overwritten[key], kept = e.op != change.Restate, append(kept, e)
		}
	}
	slices.Reverse(kept)
	return kept
}

// A ccdWriter writes events to a CCD: a row for each, or in a condensed CCD a row for each key.
type ccdWriter struct {
	binding   *binding
	rows      *rowWriter
	conflicts *conflictHandler
}

func (w *ccdWriter) write(events []event) (err error) {
	t, canBatch := w.binding.table, w.rows.canBatch() && w.conflicts.action() == catalog.Force
	found := make([]change.Row, len(events))
	if canBatch && w.binding.def.Target.Condensed {
		if found, err = w.rows.findAll(events); err != nil {
			return err
		}
	}
	singly := func(e *event) error { return w.conflicts.writeOrHold(e, w.writeOne) }
	for i := range events {
		switch e, stored := &events[i], found[i]; {
		case !canBatch || e.refusal != nil:
			err = w.rows.writeAfterBatch(e, singly)
		case e.op == change.Restate:
			if stored == nil || !t.matches(stored, e.row) {
				err = w.rows.writeAfterBatch(e, singly)
			}
		case stored == nil:
			w.rows.addToBatch(e, change.Change{Op: change.Insert, New: w.withMetadata(e)})
		default:
			set := t.withoutSameKey(stored, w.withMetadata(e))
			w.rows.addToBatch(e, change.Change{Op: change.Update, Old: t.identity(stored), New: set})
		}
		if err != nil {
			return err
		}
	}
	return w.rows.flushBatch(singly)
}

func (w *ccdWriter) writeOne(e *event) (err error) {
	b, clauses := w.binding, w.binding.def.Target
	var stored change.Row
	if clauses.Condensed {
		if stored, err = w.rows.find(b.table.identity(e.row)); err != nil {
			return err
		}
	}
	write := func() (err error) {
		switch {
		case stored == nil:
			_, err = w.rows.insert(w.withMetadata(e))
		case e.op == change.Restate: // It corrects the values, and is no new change.
			_, err = w.rows.update(stored, e.row)
		default:
			_, err = w.rows.update(stored, w.withMetadata(e))
		}
		return err
	}
	exists := stored != nil && stored[b.metadata[ccdOperation]].Bytes() != ccdOperations[change.Delete]
	mustExist := clauses.Condensed && clauses.Complete && (e.op == change.Update || e.op == change.Delete)
	switch {
	case exists && e.op == change.Insert:
		return w.conflicts.resolve(e, hasRow, write)
	case !exists && mustExist:
		return w.conflicts.resolve(e, lacksRow, write)
	}
	return write()
}

// withMetadata returns an event's row with the ccdColumns filled in.
func (w *ccdWriter) withMetadata(e *event) change.Row {
	b, row := w.binding, e.row
	if e.op == change.Restate {
		row = slices.Clone(row)
	}
	b.setSequence(row, ccdCommit, e.position.commit)
	b.setSequence(row, ccdIntent, e.position.intent)
	row[b.metadata[ccdOperation]] = change.String(ccdOperations[e.op])
	b.setTime(row, ccdTime, e.position.time)
	return row
}
