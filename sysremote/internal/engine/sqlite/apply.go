package sqlite

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// Running a statement costs more than writing a row, so changes of the same kind share one.
const (
	// insertRows and insertValues limit one INSERT. A shorter batch is inserted minBatch rows at a time.
	insertRows   = 64
	insertValues = 512
	minBatch     = 8
	// rangeRows and rangeValues limit one UPDATE or DELETE. Across a gap of more than rangeGap rowids, a new search is quicker than a scan.
	// The pages of a batch must fit in the tenth of SQLite's cache that a large transaction leaves clean, or they are read twice.
	rangeRows   = 2048
	rangeValues = 8192
	rangeGap    = 16
	// largeValue is a size at which sharing a statement saves nothing, and costs memory.
	largeValue = 2 << 10
)

// A batchWriter makes many changes of one kind in a single statement.
type batchWriter struct {
	*boundTable
	writer rowWriter
	rowids []int64
}

func applyStored(db *database, table *catalog.Table, changes []change.Change) (int, error) {
	if len(changes) == 0 {
		return 0, nil
	}
	r := db.rowsOf(table)
	if err := r.writer.prepare(); err != nil {
		return 0, err
	}
	// When a STRICT table refuses a generated value, SQLite does not say how many rows it had written.
	oneByOne := r.writer.triggered() || r.schema.Virtual || r.schema.Strict && len(r.schema.Columns) != len(r.stored)
	for done := 0; done < len(changes); {
		size, made := 1, 0
		if !oneByOne && len(changes)-done >= minBatch {
			var err error
			if size, made, err = r.batch.apply(changes[done:]); err != nil {
				return done, err
			}
		}
		// What the batch did not make is applied row by row, which finds the change that stopped it.
		end := done + size
		for done += made; done < end; done++ {
			if ok, err := r.writer.applyOne(&changes[done]); !ok {
				return done, err
			}
		}
	}
	return len(changes), nil
}

func (w rowWriter) applyOne(c *change.Change) (ok bool, err error) {
	ok = true
	switch c.Op {
	case change.Insert:
		err = w.insert(c)
	case change.Update:
		ok, err = w.update(c.Old, c.New)
	case change.Delete:
		_, err = w.delete(c.Old)
	default:
		err = w.db.errorf("a change of kind %d cannot be applied to table %s", c.Op, w.table.Name)
	}
	if err == nil {
		return ok, nil
	}
	return false, unlessRefused(err)
}

// apply takes the changes at the start that can share a statement. It returns their number, and how many of them it made.
func (b *batchWriter) apply(changes []change.Change) (size, made int, err error) {
	within := b.db.conn.InTransaction()
	tracker, err := b.tracker()
	if err != nil {
		return 0, 0, err
	}
	var n int64
	switch op := changes[0].Op; {
	case b.writer.finder.indexed(), b.hashesChildren():
	case op == change.Insert:
		size, n, err = b.insert(changes)
	case (op == change.Update || op == change.Delete) && b.keyIsRowid():
		size, n, err = b.writeRange(changes, tracker)
	}
	if engine.AsConstraintError(b.writer.classify(err, within)) != nil {
		// OR FAIL keeps and counts the rows before a broken constraint. Other errors undo them all, and count none.
		n, err = b.db.conn.Changes(), nil
	}
	if err == nil && changes[0].Op == change.Insert {
		err = b.trackInserts(changes[:n], tracker)
	} else if err == nil {
		err = tracker.made(n, changes[0].Op)
	}
	return max(size, 1), int(n), err
}

func (b *batchWriter) trackInserts(made []change.Change, tracker *writeTracker) error {
	if tracker == nil || len(made) == 0 {
		return nil
	}
	_, given := b.writer.hiddenRowid(&made[0])
	first := b.db.conn.LastRowid() - int64(len(made)-1)
	for i := range made {
		rowid := first + int64(i)
		if alias := slices.Index(b.stored, b.schema.RowidAlias); alias >= 0 && made[i].New[alias].Present() {
			rowid = made[i].New[alias].Int()
		} else if given {
			rowid, _ = made[i].Rowid()
		}
		if err := tracker.inserted(made[i].New, rowid); err != nil {
			return err
		}
	}
	return nil
}

func (b *batchWriter) insert(changes []change.Change) (size int, made int64, err error) {
	most := min(insertRows, insertValues/len(b.stored))
	changes = changes[:min(most, len(changes))]
	if len(changes) < minBatch {
		return 0, 0, nil
	}
	like, omitted := changes[0].New, -1
	_, withRowid := b.writer.hiddenRowid(&changes[0])
	if appends, err := b.appends(changes); err != nil {
		return 0, 0, err
	} else if appends && withRowid {
		withRowid = false
	} else if appends {
		omitted = b.table.Key[0]
	}
	for b.args = b.args[:0]; size < len(changes); size++ {
		rowid, given := changes[size].Rowid()
		if changes[size].Op != change.Insert || withRowid && !given || !b.addArgs(changes[size].New, like, omitted) {
			break
		}
		if withRowid {
			b.args = append(b.args, change.Int(rowid))
		}
	}
	if size < minBatch || len(b.args) == 0 {
		return size, 0, nil
	}
	width := len(b.args) / size
	if size < most {
		size = minBatch
	}
	if omitted >= 0 {
		like = slices.Clone(like)
		like[omitted] = change.Value{}
	}
	made, err = b.db.conn.Exec(b.writer.insertSQL(like, size, withRowid), b.args[:size*width]...)
	return size, made, err
}

// keyIsRowid reports whether the table's key is its rowid.
func (b *batchWriter) keyIsRowid() bool {
	return len(b.table.Key) == 1 && b.stored[b.table.Key[0]] == b.schema.RowidAlias
}

// appends reports whether SQLite would pick exactly the ids that these inserts have. Leaving the
// ids to it is faster, since it then adds each row at the end without searching the table.
func (b *batchWriter) appends(changes []change.Change) (bool, error) {
	first, _ := b.rowidOf(&changes[0])
	for i := range changes {
		if rowid, ok := b.rowidOf(&changes[i]); !ok || rowid != first+int64(i) || rowid <= 0 {
			return false, nil
		}
	}
	highest, err := highestID(b.db.conn, b.schema)
	return highest == first-1, err
}

// rowidOf returns the rowid that an insert asks for, if its statement can do without it.
func (b *batchWriter) rowidOf(c *change.Change) (rowid int64, ok bool) {
	if c.Op != change.Insert {
		return 0, false
	} else if !b.keyIsRowid() {
		return b.writer.hiddenRowid(c)
	}
	id := c.New[b.table.Key[0]]
	return id.Int(), id.Kind() == change.Integer && len(b.stored) > 1
}

// addArgs adds a row's values, except the omitted column, to the arguments, if it has the same columns as like. It
// refuses a value of the wrong type, which would end the statement without undoing or counting the rows before it.
func (b *batchWriter) addArgs(row, like change.Row, omitted int) bool {
	args := b.args
	for i := range row {
		v := &row[i]
		if v.Present() != like[i].Present() || len(v.Bytes()) > largeValue {
			return false
		}
		if !v.Present() || i == omitted {
			continue
		}
		badRowid := b.stored[i] == b.schema.RowidAlias && v.Kind() != change.Integer
		if badRowid || b.schema.Strict && !b.schema.Columns[b.stored[i]].StrictAccepts(*v) {
			return false
		}
		args = append(args, *v)
	}
	b.args = args
	return true
}

// writeRange batches updates of the same columns, or deletes, whose rowids ascend with small gaps.
func (b *batchWriter) writeRange(changes []change.Change, tracker *writeTracker) (size int, made int64, err error) {
	first, key := &changes[0], b.table.Key[0]
	b.args, b.rowids = b.args[:0], b.rowids[:0]
	for ; size < min(rangeRows, len(changes)) && len(b.args) < rangeValues; size++ {
		c := &changes[size]
		if c.Op != first.Op || c.Old[key].Kind() != change.Integer {
			break
		}
		rowid := c.Old[key].Int()
		if size > 0 && (rowid <= b.rowids[size-1] || uint64(rowid-b.rowids[size-1]) > rangeGap) {
			break
		}
		if c.Op == change.Update && (c.New[key].Present() || !b.addArgs(c.New, first.New, -1)) {
			break
		}
		b.rowids = append(b.rowids, rowid)
	}
	if size < minBatch || first.Op == change.Update && len(b.args) == 0 {
		return size, 0, nil
	}
	width := len(b.args) / size
	if size, err = tracker.readRange(b.rowids); err != nil {
		return size, 0, err
	}
	made, err = tracker.duringRange(changes, b.rowids, func() (int64, error) {
		return b.db.conn.ExecRange(b.rangeSQL(first), b.rowids[:size], b.args[:size*width])
	})
	if first.Op == change.Delete && err == nil {
		made = int64(size)
	}
	return size, made, err
}

func (b *batchWriter) rangeSQL(c *change.Change) string {
	where := func() string {
		return fmt.Sprintf(" WHERE %[1]s BETWEEN ?1 AND ?2 AND %[2]s(%[1]s)", b.schema.Rowid, conn.InBatch)
	}
	if c.Op == change.Delete {
		return b.cachedSQL("walk to delete", nil, func() string { return "DELETE FROM " + b.schema.SQL() + " NOT INDEXED" + where() })
	}
	return b.cachedSQL("walk to update", c.New, func() string {
		set := b.present(c.New)
		for i := range set {
			set[i] += fmt.Sprintf(" = %s(%s, %d)", conn.BatchValue, b.schema.Rowid, i)
		}
		return "UPDATE OR FAIL " + b.schema.SQL() + " NOT INDEXED SET " + syntax.Commas(set) + where()
	})
}
