package sqlite

import (
	"cmp"
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
)

// A captureReader turns entries into changes. Its state derives only from the
// entries read so far, so another process can rebuild it by reading them again.
type captureReader struct {
	db     *database
	tables map[change.TableID]*capturedTable
	// position is the rowid of the last row read. When a Read stops early, bookmark holds that row.
	position int64
	bookmark change.Row
	// total is the last entry's total_changes(), or -1.
	total int64
	// uncommitted is set if a change has been emitted since the last commit.
	uncommitted bool
	// pending are the writes that have begun and not ended, outermost first.
	pending []pendingWrite
	// delayed is the last write, if that is an update or a delete which has not been passed on yet.
	delayed delayedUpdate
	// withCandidates are the tables that have had a replaceCandidate since the last commit.
	withCandidates []*capturedTable

	// admit, if set, sees the images of each write, and says whether it is passed on. It is usually that of filter.
	admit  func(id change.TableID, before, after change.Row) (bool, error)
	filter captureFilter
	values valueFinder

	// salts holds those of the first rows, once one is needed.
	salts *[saltedRows + 1]int64

	each    func(*change.Change) (bool, error)
	change  change.Change
	stopped bool
	err     error
}

// A capturedTable is a table with the reader's state for it.
type capturedTable struct {
	*catalog.Table
	// compact is set once an entry of the table has been met.
	compact    *capturesql.CompactLayout
	candidates []replaceCandidate
	listed     bool
	// parsedPositions caches the results of parsePositions.
	parsedPositions map[string][]int
	// lastInserted is the row of the table's last write if that was an insert, and the table has counters.
	lastInserted change.Row
}

func (c *capture) Read(from int64, each func(*change.Change) (bool, error)) (position int64, end bool, err error) {
	if !c.db.conn.InTransaction() {
		return 0, false, c.db.errorf("captured changes can be read only in a transaction")
	}
	each = c.db.speller.reading(each)
	r, err := c.resume(from)
	if err != nil {
		err = c.unlessMissing(err)
		return 0, err == nil, err
	}
	r.each, r.admit, r.stopped = each, r.filter.admit, false
	if end, err = r.run(math.MaxInt64); err != nil {
		return 0, false, err
	}
	if !end {
		if r.bookmark, err = r.lastRow(); err != nil {
			return 0, false, err
		}
		c.reader = r
	}
	return r.position, end, nil
}

// resume returns a reader that has read up to from.
func (c *capture) resume(from int64) (*captureReader, error) {
	r := c.reader
	c.reader = nil
	if r != nil && r.position == from {
		// Another process may have cleared the table, and the application filled it as far again.
		if row, err := r.lastRow(); err != nil || slices.Equal(row, r.bookmark) {
			return r, err
		}
	}
	r = c.newReader()
	if _, err := r.run(from); err != nil {
		return nil, err
	}
	if r.position != from {
		return nil, c.db.errorf("%s has lost rows that were being read; have the consolidated site verify and repair its remotes",
			capturesql.Table)
	}
	return r, nil
}

// newReader returns one that starts at the first entry, and passes nothing on.
func (c *capture) newReader() *captureReader {
	r := &captureReader{db: c.db, tables: map[change.TableID]*capturedTable{}, total: -1, filter: captureFilter{db: c.db}}
	for _, table := range c.tables {
		r.tables[table.ID] = &capturedTable{Table: table}
	}
	r.values = valueFinder{db: c.db, tables: r.tables}
	r.each = func(*change.Change) (bool, error) { return true, nil }
	return r
}

func (r *captureReader) lastRow() (change.Row, error) {
	scanner, err := r.db.conn.Scan(capturesql.Table, r.position-1)
	if err != nil {
		return nil, err
	}
	return scanner.Mark()
}

// run reads until it is at that position, is stopped, or finds the end.
func (r *captureReader) run(until int64) (end bool, err error) {
	scanner, err := r.db.conn.Scan(capturesql.Table, r.position)
	if err != nil {
		return false, err
	}
	c := entryCursor{db: r.db, scanner: scanner, tables: r.tables}
	r.values.queries = nil
	for r.position < until && !r.stopped {
		e, err := c.next()
		if err == nil && e != nil && e.omits && !r.delayed.fillCause(e) {
			err = r.values.fill(e, scanner.Rowid)
		}
		if e == nil || err != nil {
			r.passDelayed()
			return true, cmp.Or(err, r.err)
		}
		r.position = scanner.Rowid
		r.handle(e)
	}
	return false, r.err
}

func (r *captureReader) handle(e *entry) {
	if e.total.Kind() == change.Integer {
		// Old versions count in 32 bits, and nothing is proved across the wrap.
		if 0 <= e.total.Int() && e.total.Int() <= r.total {
			r.commit(0)
		}
		r.total = e.total.Int()
	}
	if e.kind == capturesql.CommitMark && len(r.pending) == 0 {
		r.commit(change.Atomic)
	}
	if e.table == nil || e.kind == capturesql.Intended {
		return
	}
	if e.table.Counted && e.time == 0 && r.position <= saltedRows {
		e.time = r.salt()
	}
	if e.kind == capturesql.UpdateEnded || e.kind == capturesql.DeleteEnded {
		r.endWrite(e)
		return
	}
	if len(r.pending) > 0 {
		r.emitProvenWrites(e)
	}
	switch e.kind {
	case capturesql.MayBeReplaced:
		r.addCandidate(e)
	case capturesql.UpdatesAtOnce, capturesql.UpdatesLater, capturesql.DeletesLater:
		r.beginWrite(e)
	default:
		r.emitWithReplaced(e.table, e.old, e.new, e.time)
	}
}

func (r *captureReader) commit(flags change.Flags) {
	r.passDelayed()
	for _, t := range r.withCandidates {
		t.candidates, t.listed = nil, false
	}
	r.withCandidates, r.pending = r.withCandidates[:0], nil
	if r.uncommitted {
		r.uncommitted = false
		r.change = change.Change{Op: change.Commit, Flags: flags}
		r.deliver()
	}
}

// emitWithReplaced emits a write, after the deletes of the rows that it
// replaced. before is nil for an insert, after for a delete.
func (r *captureReader) emitWithReplaced(t *capturedTable, before, after change.Row, time int64) {
	if t.isNumbering(before, after) {
		before = after
	}
	if len(t.candidates) > 0 {
		replaced := t.takeReplaced(before, after)
		if at := slices.IndexFunc(replaced, func(v change.Row) bool { return t.sameKey(v, after) }); at >= 0 && before == nil {
			before = replaced[at]
			replaced = slices.Delete(replaced, at, at+1)
		}
		for _, row := range replaced {
			r.emit(t, row, nil, time)
		}
	}
	r.emit(t, before, after, time)
}

func (r *captureReader) emit(t *capturedTable, before, after change.Row, time int64) {
	if len(r.pending) > 0 {
		r.updatePending(t, before, after)
	}
	r.reorder(t, before, after, time)
}

// pass turns a write into a change, and delivers that if it is admitted.
func (r *captureReader) pass(t *capturedTable, before, after change.Row, time int64) {
	if r.admit != nil && r.err == nil {
		var admitted bool
		if admitted, r.err = r.admit(t.ID, before, after); !admitted {
			r.stopped = r.stopped || r.err != nil
			return
		}
	}
	c, n := &r.change, len(t.Columns)
	*c = change.Change{Table: t.ID, Time: time}
	switch {
	case before == nil:
		c.Op, c.New = change.Insert, after[:n:n]
	case after == nil:
		c.Op, c.Old = change.Delete, before[:n:n]
	case slices.Equal(before[:n], after[:n]):
		return
	default:
		c.Op, c.Old, c.New = change.Update, before[:n:n], after[:n:n]
	}
	r.uncommitted = true
	r.deliver()
}

// deliver goes on after each has returned false, since a Read can stop only between entries.
func (r *captureReader) deliver() {
	if r.err != nil {
		return
	}
	var more bool
	if more, r.err = r.each(&r.change); !more || r.err != nil {
		r.stopped = true
	}
}

// sameRow reports whether two images have the same place in the table.
func (t *capturedTable) sameRow(a, b change.Row) bool {
	if a == nil || b == nil {
		return false
	}
	if rowid := len(t.Columns); len(a) > rowid && len(b) > rowid {
		return a[rowid] == b[rowid]
	}
	return t.sameKey(a, b)
}

func (t *capturedTable) sameKey(a, b change.Row) bool {
	return t.Keyed(a) && sameAt(t.Key, a, b)
}

func sameAt(positions []int, a, b change.Row) bool {
	for _, i := range positions {
		if a[i] != b[i] {
			return false
		}
	}
	return true
}

// isNumbering reports whether a write is the capture trigger's own, by which the row that was
// just inserted gets the numbers that it was logged with. It must see each of the table's writes.
func (t *capturedTable) isNumbering(before, after change.Row) bool {
	if len(t.Counters) == 0 {
		return false
	}
	last := t.lastInserted
	if t.lastInserted = nil; before == nil {
		t.lastInserted = slices.Clone(after)
	}
	return before != nil && last != nil && slices.Equal(last, after) && slices.ContainsFunc(t.Counters, func(n catalog.Counter) bool {
		at := t.Position(n.Column)
		return at >= 0 && before[at].Kind() == change.Null
	})
}
