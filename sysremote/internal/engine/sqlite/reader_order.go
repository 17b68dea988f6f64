package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

// A TEMP trigger, or one that is newer than ours, fires before capture does. If it updates the row that has set it off,
// as one that stamps rows does, that update is logged before its cause. So each update waits for the next write.
// So does each delete, whose after is empty, since such a trigger may also remove the row that has just been inserted.
type delayedUpdate struct {
	table         *capturedTable
	before, after change.Row
	time          int64
}

// reorder passes on a write, and the update before it, in the order in which they happened.
func (r *captureReader) reorder(t *capturedTable, before, after change.Row, time int64) {
	d := &r.delayed
	if d.table == t && len(d.after) == 0 && before == nil && slices.Equal(after, d.before) {
		d.table = nil // Whichever came first, the table is as it was.
		return
	}
	if d.table == t && len(d.after) > 0 && after != nil && slices.Equal(after, d.before) && !slices.Equal(before, d.after) {
		r.pass(t, before, after, time)
		r.passDelayed()
		return
	}
	if r.passDelayed(); after != nil && !t.sameRow(before, after) {
		r.pass(t, before, after, time)
		return
	}
	*d = delayedUpdate{table: t, before: append(d.before[:0], before...), after: append(d.after[:0], after...), time: time}
}

// fillCause gives an update its omitted values if it has set off the delayed one, and reports whether it has.
// They are then those that the delayed update found, and no later entry has them.
func (d *delayedUpdate) fillCause(e *entry) bool {
	if d.table != e.table || len(d.after) != len(e.new) || e.kind != capturesql.Updated {
		return false
	}
	before, after := slices.Clone(e.old), slices.Clone(e.new)
	follows := true
	for i := range before {
		if e.omitted(i) {
			before[i], after[i] = d.before[i], d.before[i]
		} else if before[i] != d.after[i] {
			follows = false
		}
	}
	if follows || !slices.Equal(after, d.before) {
		return false
	}
	e.old, e.new = before, after
	return true
}

func (r *captureReader) passDelayed() {
	if d := &r.delayed; d.table != nil {
		t := d.table
		if d.table = nil; len(d.after) == 0 {
			r.pass(t, d.before, nil, d.time)
		} else {
			r.pass(t, d.before, d.after, d.time)
		}
	}
}
