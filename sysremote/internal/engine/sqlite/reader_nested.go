package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

// A pendingWrite is an update or delete whose intent has been read, and whose end has not. The entries in
// between come from the application's BEFORE triggers, which run before the row is written and make the
// old image at the end stale, or from foreign key actions, which run after it is written.
type pendingWrite struct {
	table *capturedTable
	// row is the row after the changes emitted so far, or nil if they have deleted it.
	row change.Row
	// incoming is what the row is to become, or nil for a delete.
	incoming change.Row
	time     int64
	// emitted is set if the write was emitted before its end was read.
	emitted bool
}

func (r *captureReader) beginWrite(e *entry) {
	w := pendingWrite{table: e.table, row: slices.Clone(e.old), time: e.time}
	if e.kind != capturesql.DeletesLater {
		w.incoming = slices.Clone(e.new)
		for i, v := range w.incoming {
			w.incoming[i] = r.asStored(e.table, i, v)
		}
	}
	r.pending = append(r.pending, w)
	// Rows that REPLACE removes go first, and their removal may have effects of its own.
	if e.kind == capturesql.UpdatesAtOnce && e.table.replacedBy(w.row, w.incoming) == nil {
		r.emitEarly(&r.pending[len(r.pending)-1], w.incoming)
	}
}

// emitProvenWrites emits each pending write that must have happened before e.
func (r *captureReader) emitProvenWrites(e *entry) {
	t := e.table
	for i := range r.pending {
		switch w := &r.pending[i]; {
		case w.emitted || w.table != t || w.row == nil || slices.Equal(e.old, w.row):
		case t.sameRow(e.old, w.incoming) && !t.hasCandidate(e.old):
			r.emitEarly(w, slices.Clone(e.old)) // e found the row as written
		case e.kind != capturesql.DeletesLater && t.sameRow(e.new, w.row) && !t.hasCandidate(w.row):
			r.emitEarly(w, w.incoming) // e took the place that the row has left
		}
	}
}

func (r *captureReader) emitEarly(w *pendingWrite, incoming change.Row) {
	w.emitted, w.incoming = true, incoming
	r.emitWithReplaced(w.table, w.row, incoming, w.time)
}

// updatePending applies an emitted change to the rows of the pending writes.
func (r *captureReader) updatePending(t *capturedTable, before, after change.Row) {
	for i := range r.pending {
		if w := &r.pending[i]; w.table == t && t.sameRow(w.row, before) {
			w.row = slices.Clone(after)
		}
	}
}

func (r *captureReader) endWrite(e *entry) {
	last := len(r.pending) - 1
	if last < 0 || r.pending[last].table != e.table {
		r.emitWithReplaced(e.table, e.old, e.new, e.time)
		return
	}
	w := r.pending[last]
	r.pending = r.pending[:last]
	switch {
	case !w.emitted && (w.row != nil || e.new != nil):
		r.emitWithReplaced(e.table, w.row, e.new, e.time)
	case w.emitted && w.row != nil && w.incoming != nil && e.new != nil:
		// A BEFORE trigger cannot foresee every value, such as a random default.
		corrected := slices.Clone(w.row)
		for i, v := range e.new {
			if w.row[i] == w.incoming[i] {
				corrected[i] = v
			}
		}
		r.emitWithReplaced(e.table, w.row, corrected, e.time)
	}
}
