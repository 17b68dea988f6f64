package sqlite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A rowWriter inserts, updates and deletes one row at a time.
type rowWriter struct {
	*boundTable
	finder rowFinder
}

// prepare must precede a write.
func (w rowWriter) prepare() error {
	if err := w.bind(); err != nil {
		return err
	}
	return w.db.tempTriggers.beforeWrite(w.table.Name)
}

// triggered reports whether a write to the table may fire a copy of a trigger.
func (w rowWriter) triggered() bool {
	return len(w.db.tempTriggers.on) > 0 && w.db.tempTriggers.on.Has(w.table.Name)
}

// conflictClause keeps the table's own ON CONFLICT clauses from replacing a row, ignoring the write or ending the
// transaction. It would also govern the statements in triggers, so where there are any, precheck is used instead.
func (w rowWriter) conflictClause() string {
	if w.triggered() {
		return ""
	}
	return " OR FAIL"
}

// needsPrecheck is also true of a virtual table, which does not say what kind of constraint a row breaks.
func (w rowWriter) needsPrecheck() bool {
	return w.schema.Virtual || w.schema.HasOnConflict && w.triggered()
}

// precheck refuses a row that would set off an ON CONFLICT clause. old is the row that is being updated, or nil.
func (w rowWriter) precheck(row, old change.Row) error {
	for i, v := range w.withDefaults(row) {
		if c := w.schema.Columns[w.stored[i]]; c.NotNull && v.Kind() == change.Null && w.stored[i] != w.schema.RowidAlias {
			return &engine.ConstraintError{Reason: "NOT NULL constraint failed: " + w.schema.Name + "." + c.Name}
		}
	}
	conflicts, err := w.finder.uniqueConflicts(row)
	for _, conflict := range conflicts {
		if !slices.Equal(conflict.Row, old) {
			names := lists.Map(conflict.Unique.Columns, func(i int) string { return w.schema.Name + "." + w.table.Columns[i].Name })
			return &engine.ConstraintError{Duplicate: true, Reason: "UNIQUE constraint failed: " + syntax.Commas(names)}
		}
	}
	return err
}

// exec runs a statement with the arguments in args.
func (w rowWriter) exec(sql string) (int64, error) {
	within := w.db.conn.InTransaction()
	var n int64
	err := w.db.stale.despite(w.table.Name, func() (err error) {
		n, err = w.db.conn.Exec(sql, w.args...)
		return err
	})
	return n, w.classify(err, within)
}

// store is exec for an insert or an update of one row.
func (w rowWriter) store(sql string) (int64, error) {
	if !w.hashesChildren() {
		return w.exec(sql)
	}
	if stored, err := w.storeReturning(sql); stored == nil {
		return 0, err
	}
	return 1, nil
}

// storeReturning returns the row as it was stored, or nil if none was.
func (w rowWriter) storeReturning(sql string) (change.Row, error) {
	within := w.db.conn.InTransaction()
	var written change.Row
	err := w.db.stale.despite(w.table.Name, func() error {
		return w.db.conn.Query(sql+" RETURNING "+w.placeAndRow(), w.args, func(row change.Row) error {
			written = slices.Clone(row)
			return nil
		})
	})
	if err != nil || written == nil {
		return nil, w.classify(err, within)
	}
	if err := w.addChild(written); err != nil {
		return nil, err
	}
	return written[len(written)-len(w.names):], nil
}

// classify returns a broken constraint as the contract's error. One that has ended the transaction stays a plain failure.
func (w rowWriter) classify(err error, within bool) error {
	if err == nil {
		return nil
	}
	if refusal := conn.Refused(err); refusal != nil && within == w.db.conn.InTransaction() {
		return refusal
	}
	return err
}

// insertSQL takes, for each of count rows, the values present in row and then the hidden rowid, if withRowid is set.
func (w rowWriter) insertSQL(row change.Row, count int, withRowid bool) string {
	clause := w.conflictClause()
	return w.cachedSQL("insert"+clause+strconv.Itoa(count)+strconv.FormatBool(withRowid), row, func() string {
		names := w.present(row)
		if withRowid {
			names = append(names, w.schema.Rowid)
		}
		if len(names) == 0 {
			return "INSERT" + clause + " INTO " + w.schema.SQL() + " DEFAULT VALUES"
		}
		values := syntax.Repeated("("+syntax.Repeated("?", len(names))+")", count)
		return fmt.Sprintf("INSERT%s INTO %s (%s) VALUES %s", clause, w.schema.SQL(), syntax.Commas(names), values)
	})
}

func (r *rows) Insert(row change.Row) (change.Row, error) {
	if err := r.writer.prepare(); err != nil {
		return nil, err
	}
	if r.schema.Rowid == "" {
		return r.writer.insertReturning(row)
	}
	if err := r.writer.insert(&change.Change{New: row}); err != nil {
		return nil, err
	}
	return r.byRowid(r.db.conn.LastRowid())
}

func (w rowWriter) prepareInsert(row change.Row) error {
	if w.needsPrecheck() {
		if err := w.precheck(row, nil); err != nil {
			return err
		}
	}
	w.args = appendPresent(w.args[:0], row)
	return nil
}

// hiddenRowid returns the one that an insert asks for, if the table has such.
func (w rowWriter) hiddenRowid(c *change.Change) (int64, bool) {
	rowid, given := c.Rowid()
	return rowid, given && w.schema.HiddenRowid()
}

func (w rowWriter) insert(c *change.Change) error {
	if err := w.prepareInsert(c.New); err != nil {
		return err
	}
	rowid, withRowid := w.hiddenRowid(c)
	if withRowid {
		taken, err := w.byRowid(rowid)
		if err != nil {
			return err
		}
		if withRowid = taken == nil; withRowid {
			w.args = append(w.args, change.Int(rowid))
		}
	}
	if n, err := w.store(w.insertSQL(c.New, 1, withRowid)); err != nil {
		return err
	} else if n == 0 && w.db.tempTriggers.firing {
		return errSkipped
	}
	rowid = w.db.conn.LastRowid()
	if err := w.trackInsert(c.New, rowid); err != nil {
		return err
	}
	return w.finder.addToIndexes(rowid)
}

func (w rowWriter) trackInsert(row change.Row, rowid int64) error {
	tracker, err := w.tracker()
	if err != nil {
		return err
	}
	return tracker.inserted(row, rowid)
}

// tracked calls write, which gives the values of set to the row that locate has found or, if set is nil, deletes it.
func (w rowWriter) tracked(where string, set change.Row, write func() (int64, error)) (int64, error) {
	tracker, err := w.tracker()
	if err == nil {
		err = tracker.expect(where, w.args[len(appendPresent(nil, set)):], set)
	}
	if err != nil {
		return 0, err
	}
	n, err := write()
	if err != nil {
		return 0, err
	}
	if set == nil {
		return n, tracker.made(n, change.Delete)
	}
	return n, tracker.made(n, change.Update)
}

func (w rowWriter) insertReturning(row change.Row) (change.Row, error) {
	if err := w.prepareInsert(row); err != nil {
		return nil, err
	}
	stored, err := w.storeReturning(w.insertSQL(row, 1, false))
	if stored == nil && err == nil && w.db.tempTriggers.firing {
		return nil, errSkipped
	} else if stored == nil {
		return nil, err
	}
	return stored, w.trackInsert(stored, 0)
}

// locate sets args to the values present in set, and then those that pick one row with that identity. It returns the
// WHERE for the latter, or "" if there is known to be no such row, and the rowid if a hash index needs it.
func (w rowWriter) locate(identity, set change.Row) (where string, rowid int64, err error) {
	if w.keyed(identity) {
		if set != nil && w.finder.indexed() {
			rowid, err = w.db.conn.Int("SELECT "+w.schema.Rowid+" FROM "+w.schema.SQL()+" WHERE "+w.byKey,
				w.appendKey(nil, identity)...)
		}
		w.args = w.appendKey(appendPresent(w.args[:0], set), identity)
		return w.byKey, rowid, err
	}
	rowid, found, err := w.finder.searchOne(identity)
	if found {
		where = w.schema.Rowid + " = ?"
	}
	w.args = append(appendPresent(w.args[:0], set), change.Int(rowid))
	return where, rowid, err
}

func (r *rows) Update(identity, set change.Row) (bool, error) {
	if err := r.writer.prepare(); err != nil {
		return false, err
	}
	return r.writer.update(identity, set)
}

func (w rowWriter) update(identity, set change.Row) (bool, error) {
	if empty := !slices.ContainsFunc(set, change.Value.Present); empty || w.needsPrecheck() {
		old, _, err := w.finder.find(identity)
		if old == nil || empty {
			return old != nil, err
		}
		if err := w.precheck(old.With(set), old); err != nil {
			return false, err
		}
	}
	where, rowid, err := w.locate(identity, set)
	if where == "" || err != nil {
		return false, err
	}
	clause := w.conflictClause()
	sql := w.cachedSQL("update"+clause+where, set, func() string {
		return "UPDATE" + clause + " " + w.schema.SQL() + " SET " + strings.Join(w.present(set), " = ?, ") + " = ? WHERE " + where
	})
	n, err := w.tracked(where, set, func() (int64, error) { return w.store(sql) })
	if err != nil || n == 0 {
		return false, err
	}
	return true, w.finder.addToIndexes(rowid)
}

func (r *rows) Delete(identity change.Row) (bool, error) {
	if err := r.writer.prepare(); err != nil {
		return false, err
	}
	return r.writer.delete(identity)
}

func (w rowWriter) delete(identity change.Row) (bool, error) {
	where, _, err := w.locate(identity, nil)
	if where == "" || err != nil {
		return false, err
	}
	sql := w.cachedSQL(where, nil, func() string { return "DELETE FROM " + w.schema.SQL() + " WHERE " + where })
	n, err := w.tracked(where, nil, func() (int64, error) { return w.exec(sql) })
	return n > 0, err
}
