package postgres

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

const (
	// Fewer changes than minBatch are as quickly made one by one.
	minBatch = 4
	maxBatch = 1 << 16
	// minDeferredBatch is how many changes are worth a check of a whole table's deferrable constraints.
	minDeferredBatch = 256
	// Fewer changes than maxBufferedRun are left to the batch, if one has their table.
	maxBufferedRun = 256
)

var errRowMissing = errors.New("a row to be updated is missing")

// Apply makes many changes with a few statements. If those fail it goes one by one to find the
// change at fault, and takes larger batches again while all goes well.
func (db *database) Apply(table *catalog.Table, changes []change.Change) (done int, err error) {
	err = db.tx.inWrite(func() error {
		w, err := newBulkWriter(db, table)
		for err == nil && done < len(changes) {
			var n int
			if n, err = w.applySome(changes[done:min(done+w.info.batchSize, len(changes))]); n == 0 {
				break
			}
			done += n
		}
		return err
	})
	return done, err
}

// A bulkWriter makes many changes to one table with a few statements.
type bulkWriter struct {
	db   *database
	rows *rows
	info *tableInfo
}

func newBulkWriter(db *database, table *catalog.Table) (w bulkWriter, err error) {
	w = bulkWriter{db: db, rows: db.rows(table)}
	if w.info, err = w.rows.describe(); err == nil && !w.info.writesAlone() {
		err = db.tx.batch.beforeWrite(w.info, false)
	}
	if err == nil {
		_, err = w.rows.prepareTable()
	}
	return w, err
}

// applySome makes some of the changes, and none only if the first cannot be made.
func (w bulkWriter) applySome(changes []change.Change) (int, error) {
	// A huge value goes by itself, as it would be copied several times among others.
	isHuge := func(c change.Change) bool { return c.New.Size() >= memory.Huge }
	if at := slices.IndexFunc(changes, isHuge); at >= 0 {
		changes = changes[:max(at, 1)]
	}
	if w.mayCombine(len(changes)) {
		if netChanges, n := w.info.combine(changes); n >= minBatch {
			if err := w.db.tx.batch.beforeWrite(w.info, false); err != nil {
				return 0, err
			}
			err := w.db.main.withSavepoint(func() error { return w.applyAll(netChanges) })
			if err == nil {
				w.info.batchSize = min(max(w.info.batchSize, 2*n), maxBatch)
				return n, nil
			}
			if constraintErrorOf(err) == nil && !errors.Is(err, errRowMissing) {
				return 0, w.db.tx.noteCollision(w.info.name, err)
			}
			w.info.batchSize = 1
		} else {
			w.info.batchSize = max(w.info.batchSize/2, minBatch) // Combining should not look far ahead for each single change.
		}
	} else {
		w.info.batchSize = min(2*w.info.batchSize, maxBatch)
	}
	made, err := w.applyOne(&changes[0])
	if !made {
		return 0, ignoreConstraintError(err)
	}
	return 1, nil
}

func (w bulkWriter) mayCombine(count int) bool {
	if w.info.DeferrableUniques && (count < minDeferredBatch || len(w.db.tx.hints.clashes) > 0) {
		return false
	}
	if count < maxBufferedRun && w.db.tx.batch.named(w.info.name) != nil {
		return false
	}
	return count >= minBatch && !w.info.replicaTriggers && len(w.info.unjudged) == 0 && !w.db.tx.lookups.has(w.info)
}

func (w bulkWriter) applyOne(c *change.Change) (made bool, err error) {
	switch c.Op {
	case change.Insert:
		_, err = w.rows.Insert(c.New)
	case change.Update:
		return w.rows.Update(c.Old, c.New)
	default:
		_, err = w.rows.Delete(c.Old)
	}
	return err == nil, err
}

// A columnGroup is the net changes of one kind that have values for the same columns.
type columnGroup struct {
	columns    []int
	netChanges []*netChange
}

type columnGroups struct {
	all    []*columnGroup
	byMask map[string]*columnGroup
	mask   []byte
}

func (g *columnGroups) add(e *netChange) {
	g.mask = g.mask[:0]
	for i := range e.values {
		g.mask = append(g.mask, min(byte(e.values[i].Kind()), 1))
	}
	found := g.byMask[string(g.mask)]
	if found == nil {
		if found = (&columnGroup{columns: present(e.values)}); g.byMask == nil {
			g.byMask = map[string]*columnGroup{}
		}
		g.all, g.byMask[string(g.mask)] = append(g.all, found), found
	}
	found.netChanges = append(found.netChanges, e)
}

func (w bulkWriter) applyAll(netChanges []netChange) error {
	return w.db.main.inLocale(func() error { return w.applyInOrder(netChanges) })
}

// applyInOrder deletes first and inserts last, the order in which unique values are least likely to clash.
func (w bulkWriter) applyInOrder(netChanges []netChange) error {
	var deletes columnGroup
	var updates, inserts columnGroups
	for i := range netChanges {
		e := &netChanges[i]
		if e.deleted {
			deletes.netChanges = append(deletes.netChanges, e)
		}
		if e.insert {
			inserts.add(e)
		} else if e.values != nil {
			updates.add(e)
		}
	}
	for _, g := range append([]*columnGroup{&deletes}, updates.all...) {
		if err := w.updateOrDelete(g); err != nil {
			return err
		}
	}
	for _, g := range inserts.all {
		if err := w.copyIn(g); err != nil {
			return err
		}
	}
	for _, u := range w.info.uniques {
		if u.Deferrable {
			d := w.rows.deferredCheck(u)
			d.suspect, d.many = true, true
		}
	}
	return nil
}

// updateOrDelete updates a group's rows, or deletes them if it has no columns.
func (w bulkWriter) updateOrDelete(g *columnGroup) error {
	if len(g.netChanges) == 0 {
		return nil
	}
	key := w.info.table.Key
	arrays := w.info.writing.newArrays(slices.Concat(key, g.columns))
	values := make(change.Row, len(arrays.columns))
	for _, e := range g.netChanges {
		for i, column := range arrays.columns {
			if values[i] = e.identity[column]; i >= len(key) {
				values[i] = e.values[column]
			}
		}
		if err := arrays.add(values); err != nil {
			return err
		}
	}
	sql := w.info.updateFrom(arrays)
	results, err := w.db.main.run(statement{sql: sql, args: arrays.args(), formats: allBinary})
	if err == nil && len(g.columns) > 0 && results[0].CommandTag.RowsAffected() != int64(len(g.netChanges)) {
		return errRowMissing
	}
	return err
}

func (w bulkWriter) copyIn(g *columnGroup) (err error) {
	if len(g.columns) == 0 {
		return errRowMissing // COPY cannot say that, so they go one by one.
	}
	if !w.mayCopy(g) {
		return w.insertAll(g)
	}
	var data, text []byte
	for _, e := range g.netChanges {
		for _, i := range g.columns {
			if e.values[i].Kind() == change.Null {
				data = append(data, "\\N\t"...)
				continue
			}
			if text, err = w.info.encode(text[:0], i, e.values[i]); err != nil {
				return err
			}
			data = append(appendEscaped(data, text), '\t')
		}
		data[len(data)-1] = '\n'
	}
	sql := "COPY " + w.info.name + " (" + w.info.list("", g.columns) + ") FROM STDIN"
	if err := w.db.main.queue.flush(w.db.main); err != nil {
		return err
	}
	tag, err := w.db.main.conn.PgConn().CopyFrom(context.Background(), bytes.NewReader(data), sql)
	if err == nil && tag.RowsAffected() != int64(len(g.netChanges)) {
		return errRowMissing
	}
	return w.db.server.explain(err)
}

// mayCopy reports whether a group's values read the same in the database's own settings, as COPY can call no function on them.
func (w bulkWriter) mayCopy(g *columnGroup) bool {
	for _, i := range w.info.writing.converted {
		for _, e := range g.netChanges {
			v := e.values[i]
			namesZone := w.info.codecs[i].Cast() == "timestamp with time zone" && strings.HasSuffix(v.Bytes(), "+00:00")
			if v.Kind() > change.Null && !namesZone {
				return false
			}
		}
	}
	return true
}

func (w bulkWriter) insertAll(g *columnGroup) error {
	arrays := w.info.writing.newArrays(g.columns)
	for _, e := range g.netChanges {
		if err := arrays.add(mapped(g.columns, func(i int) change.Value { return e.values[i] })); err != nil {
			return err
		}
	}
	sql := w.info.insertFrom(arrays)
	results, err := w.db.main.run(statement{sql: sql, args: arrays.args(), formats: allBinary})
	if err == nil && results[0].CommandTag.RowsAffected() != int64(len(g.netChanges)) {
		return errRowMissing
	}
	return err
}

var escapes = [256]byte{'\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscaped(data, text []byte) []byte {
	for _, c := range text {
		if escapes[c] != 0 {
			data = append(data, '\\')
		}
		data = append(data, cmp.Or(escapes[c], c))
	}
	return data
}
