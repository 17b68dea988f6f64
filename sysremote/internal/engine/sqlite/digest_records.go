package sqlite

import (
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

// A recordReader takes the images of a table with rowids from its pages, at a third of the cost of
// a query. It asks SQLite only for a row whose record does not simply hold all its values.
type recordReader struct {
	*digestedTable
	pages *conn.PageScanner
	image change.Row
	// A record with complete values lacks no default. A row that is older than a column has no value for it, and SQLite
	// gives all such rows the same one. defaults holds those that it has given so far.
	complete int
	defaults change.Row
	plain    bool
	reals    []int
}

// records returns a reader that starts at a rowid. The table must not be written while that is in use.
// memory is as for [conn.PageScanner.Restart].
func (d *digestedTable) records(from int64, memory []byte) (*recordReader, error) {
	if d.reader == nil {
		r, err := d.newRecordReader()
		if err != nil {
			return nil, err
		}
		d.reader = r
	}
	d.reader.pages.Restart(from, memory)
	return d.reader, nil
}

func (d *digestedTable) newRecordReader() (*recordReader, error) {
	pages, err := d.db.conn.Scan(d.schema.Name, 0)
	if err != nil {
		return nil, err
	}
	r := &recordReader{digestedTable: d, pages: pages, image: make(change.Row, len(d.stored)+1), complete: 1, plain: d.hasPlainRecords()}
	for i, c := range d.schema.Columns {
		if c.DeclaredDefault != "" {
			r.complete = i + 1
		}
		if c.Affinity == dbschema.RealAffinity {
			r.reals = append(r.reals, i)
		}
	}
	r.defaults = make(change.Row, len(d.stored))
	return r, nil
}

// hasPlainRecords reports whether a record has the values of an image, in order.
func (d *digestedTable) hasPlainRecords() bool {
	return !d.schema.Virtual && d.schema.Rowid != "" && len(d.schema.Columns) == len(d.stored) && slices.IsSorted(d.stored)
}

// A storedRow is a row as its page has it or, if that is not enough, as SQLite gives it.
type storedRow struct {
	rowid  int64
	record conn.Record
	image  change.Row
	// defaults are those that the record lacks.
	defaults change.Row
}

func (s *storedRow) size() int { return len(s.record) + s.image.Size() }

// next finds the next row with a rowid from first to last.
func (r *recordReader) next(first, last int64, row *storedRow) (found bool, err error) {
	if row.record, found, err = r.pages.NextRecord(first, last); !found {
		return false, err
	}
	row.rowid, row.image, row.defaults = r.pages.Rowid, nil, nil
	length := row.record.Length(r.complete)
	if r.plain && length == r.complete {
		return true, nil
	} else if r.plain && length > 0 && r.defaults[length].Present() {
		row.defaults = r.defaults[length:r.complete]
		return true, nil
	}
	r.image[len(r.stored)] = change.Int(row.rowid)
	if row.image, err = r.read(r.image); r.plain && length > 0 && row.image != nil {
		copy(r.defaults[length:], row.image[length:r.complete])
	}
	return row.image != nil, err
}

// imageOf returns a row's image, which is valid until the next call. It does not use the connection.
func (r *recordReader) imageOf(row *storedRow) (change.Row, error) {
	if row.image != nil {
		return row.image, nil
	}
	if err := r.pages.Decode(row.record, r.image[:len(r.stored)]); err != nil {
		return nil, err
	}
	copy(r.image[r.complete-len(row.defaults):], row.defaults)
	for _, i := range r.reals {
		if v := &r.image[i]; v.Kind() == change.Integer {
			*v = change.Float(float64(v.Int()))
		}
	}
	if r.image[len(r.stored)] = change.Int(row.rowid); r.schema.RowidAlias >= 0 {
		r.image[r.schema.RowidAlias] = change.Int(row.rowid)
	}
	return r.image, nil
}

// read returns the stored image of the row that has the rowid of an image or, without rowids, its key.
func (d *digestedTable) read(image change.Row) (change.Row, error) {
	if d.schema.Rowid != "" {
		return d.db.conn.First(d.selectImages+" WHERE "+d.schema.Rowid+" = ?", image[len(d.stored)])
	}
	return d.db.conn.First(d.selectImages+" WHERE "+d.byKey, d.appendKey(nil, image)...)
}

// scanRecords is scan for a table that is in the order of its rowids.
func (d *digestedTable) scanRecords(first, end string, again bool, each func(change.Row) error) error {
	from, last := int64(math.MinInt64), int64(math.MaxInt64)
	if bound := d.shape.KeyValues(first, conn.UTF8); bound != nil {
		from = bound[0].Int()
	}
	if bound := d.shape.KeyValues(end, conn.UTF8); bound != nil {
		last = bound[0].Int() - 1
	}
	if again && d.reader != nil {
		d.reader.pages.GoTo(from)
		return d.reader.each(from, last, each)
	}
	r, err := d.records(from, nil)
	if err != nil {
		return err
	}
	return r.each(from, last, each)
}

// scanPages calls each for every row. It has a reader of its own, since each may read the table again.
func (d *digestedTable) scanPages(each func(change.Row) error) error {
	r, err := d.newRecordReader()
	if err != nil {
		return err
	}
	r.pages.Restart(math.MinInt64, nil)
	width := len(d.stored)
	return r.each(math.MinInt64, math.MaxInt64, func(image change.Row) error { return each(image[:width:width]) })
}

func (r *recordReader) each(from, last int64, each func(image change.Row) error) error {
	defer clear(r.image) // It may have a huge value.
	for row := new(storedRow); ; {
		if found, err := r.next(from, last, row); !found || err != nil {
			return err
		}
		image, err := r.imageOf(row)
		if err != nil {
			return err
		}
		if err := each(image); err != nil {
			return err
		}
	}
}
