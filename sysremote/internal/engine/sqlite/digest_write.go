package sqlite

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/digest"
)

// A writeTracker has the digest follow the agent's own writes to one table, and keeps them from overwriting a write that
// capture has missed. Its methods do nothing if it is nil.
type writeTracker struct {
	*digestedTable
	digest *tableDigest
	// writes are those that are about to be made.
	writes []trackedWrite
	// image and updated are memory for one row.
	image, updated change.Row
	// batch has the rows that readRange has taken.
	batch    []storedRow
	encoding conn.Encoding
}

type trackedWrite struct {
	old, updated digest.Row
	// reread holds the rowid or the key after an update, if the table may store other values than it is given.
	reread change.Row
}

// tracker returns the table's, or nil if it has no digest. The table must be bound.
func (t *boundTable) tracker() (*writeTracker, error) {
	if t.tracking == nil || t.trackingEpoch != t.db.digests.epoch {
		tracker, err := t.newTracker()
		if err != nil {
			return nil, err
		}
		t.tracking, t.trackingEpoch = tracker, t.db.digests.epoch
	}
	if t.tracking.digest == nil || t.db.tempTriggers.firing {
		return nil, nil
	}
	t.tracking.writes = t.tracking.writes[:0]
	return t.tracking, nil
}

func (t *boundTable) newTracker() (*writeTracker, error) {
	c, captured := &t.db.capture, t
	if c.table(t.table.ID) == nil {
		// A target describes its table by itself, without ids.
		at := slices.IndexFunc(c.tables, func(other *catalog.Table) bool { return t.table.ID == 0 && other.Name == t.table.Name })
		if at < 0 {
			return &writeTracker{}, nil
		}
		if captured = t.db.rowsOf(c.tables[at]).boundTable; captured.bind() != nil {
			return &writeTracker{}, t.db.digests.drop(captured.table.ID)
		}
	}
	d, err := t.db.digests.of(captured.table.ID)
	if d != nil && (!d.shape.Equal(captured.digested().shape) || !slices.Equal(captured.names, t.names)) {
		return &writeTracker{}, t.db.digests.drop(captured.table.ID) // The table is being altered, and Track comes next.
	}
	return &writeTracker{digestedTable: captured.digested(), digest: d, encoding: t.db.conn.Encoding()}, err
}

// storesAsGiven reports whether the table is sure to store exactly the values that are present in a row.
func (w *writeTracker) storesAsGiven(row change.Row) bool {
	for i := range row {
		v, a := &row[i], w.schema.Columns[w.stored[i]].Affinity
		var asGiven bool
		switch v.Kind() {
		case change.Absent, change.Blob:
			asGiven = true
		case change.Null:
			asGiven = w.stored[i] != w.schema.RowidAlias
		case change.Integer:
			asGiven = a != dbschema.TextAffinity && a != dbschema.RealAffinity
		case change.Real:
			asGiven = keepsReal(a, v.Float())
		case change.Text:
			asGiven = w.encoding == conn.UTF8 && (a <= dbschema.TextAffinity || !mayBeNumeral(v.Bytes()))
		}
		if !asGiven {
			return false
		}
	}
	return true
}

// keepsReal reports whether a column is sure to store a real as it is. NaN becomes NULL, and a whole number may become an integer.
func keepsReal(a dbschema.Affinity, f float64) bool {
	switch {
	case math.IsNaN(f), a == dbschema.TextAffinity:
		return false
	case a == dbschema.RealAffinity:
		return f != 0 // -0 loses its sign.
	}
	return a == dbschema.NoAffinity || f != math.Trunc(f)
}

// mayBeNumeral is false for most text, dates among it, at less cost than a regular expression.
func mayBeNumeral(s string) bool {
	for i := range len(s) {
		switch c := s[i]; {
		case c == '-' && i > 0 && '0' <= s[i-1] && s[i-1] <= '9', c > '9' && c != 'e' && c != 'E':
			return false
		}
	}
	return true
}

// inserted follows an insert. rowid is the new row's, if the table has such.
func (w *writeTracker) inserted(row change.Row, rowid int64) (err error) {
	if w == nil {
		return nil
	}
	if w.image = append(append(w.image[:0], row...), change.Int(rowid)); !row.Whole() || !w.storesAsGiven(row) {
		if w.image, err = w.read(w.image); err != nil || w.image == nil {
			return err
		}
	}
	w.writes = slices.Grow(w.writes[:0], 1)
	r := &w.writes[:1][0].updated
	r.Set(&w.shape, w.encoding, w.image)
	p, err := w.digest.pageFor(r.Key)
	if err == nil && p.Lists(r.Key) {
		err = w.db.auditor.missedWrite(p)
	}
	if err != nil {
		return err
	}
	return w.digest.replace(nil, r)
}

// expect takes the row that a WHERE picks, which is about to be given the values of set or, if that is nil, deleted.
func (w *writeTracker) expect(where string, args []change.Value, set change.Row) error {
	if w == nil {
		return nil
	}
	err := w.db.conn.Query(w.selectImages+" WHERE "+where, args, func(image change.Row) error {
		w.expectImage(image, set)
		return nil
	})
	if err != nil || len(w.writes) == 0 {
		return err
	}
	_, err = w.verifyPage(w.writes[0].old.Key)
	return err
}

// duringRange is expect for the rows that readRange has taken. It calls write, and hashes them meanwhile.
func (w *writeTracker) duringRange(changes []change.Change, rowids []int64, write func() (int64, error)) (int64, error) {
	if w == nil {
		return write()
	}
	hash := sync.OnceValue(func() error {
		at := 0
		for i := range w.batch {
			for rowids[at] != w.batch[i].rowid {
				at++
			}
			image, err := w.reader.imageOf(&w.batch[i])
			if err != nil {
				return err
			}
			w.expectImage(image, changes[at].New)
		}
		return nil
	})
	go hash() //nolint:errcheck // The call below returns the same error.
	n, err := write()
	// On a busy machine the goroutine may not have started by now.
	return n, cmp.Or(hash(), err)
}

// rangeBytes bounds the rows of a batch that are held in memory.
const rangeBytes = 1 << 20

// readRange takes the rows with some ascending rowids, which are about to be written. It returns how many of the rowids it has room for.
func (w *writeTracker) readRange(rowids []int64) (int, error) {
	if w == nil {
		return len(rowids), nil
	}
	// This comes first, since it may read the table with the same reader.
	if err := w.verifyPages(rowids); err != nil {
		return 0, err
	}
	if w.db.digests.pageMemory == nil {
		w.db.digests.pageMemory = make([]byte, rangeBytes)
	}
	records, err := w.records(rowids[0], w.db.digests.pageMemory)
	if err != nil {
		return 0, err
	}
	w.batch = w.batch[:0]
	size := 0
	for i, rowid := range rowids {
		var row storedRow
		found, err := records.next(rowid, rowid, &row)
		if found {
			w.batch, size = append(w.batch, row), size+row.size()
		}
		if err != nil || size > rangeBytes {
			return i + 1, err
		}
	}
	return len(rowids), nil
}

func (w *writeTracker) expectImage(image, set change.Row) {
	w.writes = slices.Grow(w.writes, 1)[:len(w.writes)+1]
	write := &w.writes[len(w.writes)-1]
	write.old.Set(&w.shape, w.encoding, image)
	if write.reread = nil; set == nil {
		return
	}
	w.updated = append(w.updated[:0], image...)
	for i := range set {
		if v := &set[i]; v.Present() {
			if w.updated[i] = *v; w.stored[i] == w.schema.RowidAlias {
				w.updated[len(w.stored)] = *v
			}
		}
	}
	if write.updated.SetUpdated(&w.shape, w.encoding, &write.old, image, w.updated); !w.storesAsGiven(set) {
		write.reread = slices.Clone(w.updated)
	}
}

// verifyPage fails if a page that has no hash for each row differs from the table. Once a row is overwritten, that could not be told.
func (w *writeTracker) verifyPage(key []byte) (*page, error) {
	p, err := w.digest.pageFor(key)
	if err != nil || p.verified || p.Detail == digest.KeysAndHashes {
		return p, err
	}
	c := pageComparer{table: w.digestedTable, digest: w.digest}
	agrees, err := c.agrees(p)
	if p.verified = true; agrees || err != nil {
		return p, err
	}
	return p, w.db.auditor.missedWrite(p)
}

// verifyPages calls verifyPage once for each page that has some of these ascending rowids.
func (w *writeTracker) verifyPages(rowids []int64) error {
	var key []byte
	keyAt := func(i int) []byte {
		key = digest.AppendIntegerKey(key[:0], rowids[i])
		return key
	}
	for len(rowids) > 0 {
		p, err := w.verifyPage(keyAt(0))
		if err != nil {
			return err
		}
		rowids = rowids[max(sort.Search(len(rowids), func(i int) bool { return !p.Covers(keyAt(i)) }), 1):]
	}
	return nil
}

// made follows the first n of the expected writes.
func (w *writeTracker) made(n int64, op change.Op) error {
	for i := 0; w != nil && i < min(int(n), len(w.writes)); i++ {
		write := &w.writes[i]
		updated := &write.updated
		p, err := w.digest.pageFor(write.old.Key)
		if err == nil && p.Contradicts(&write.old) {
			err = w.db.auditor.missedWrite(p)
		}
		if err != nil {
			return err
		}
		if op == change.Delete {
			updated = nil
		} else if write.reread != nil {
			image, err := w.read(write.reread)
			if err != nil {
				return err
			} else if image != nil {
				updated.Set(&w.shape, w.encoding, image)
			}
		}
		if err := w.digest.replace(&write.old, updated); err != nil {
			return err
		}
	}
	return nil
}
