package sqlite

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (r *rows) ScanInserts(each func(change.Change) error) error {
	if err := r.bind(); err != nil {
		return err
	}
	insert := change.Change{Op: change.Insert, Table: r.table.ID}
	if !r.schema.HiddenRowid() {
		return r.Scan(func(row change.Row) error {
			insert.New = row
			return each(insert)
		})
	}
	return r.db.conn.Query("SELECT "+r.placeAndRow()+" FROM "+r.schema.SQL()+" NOT INDEXED", nil, func(row change.Row) error {
		insert.New = row[1:]
		insert.SetRowid(row[0].Int())
		return each(insert)
	})
}

var errScanPaused = errors.New("the scan is to pause")

func (r *rows) ScanFrom(place change.Row, each func(change.Row) (bool, error)) (next change.Row, err error) {
	if err := r.bind(); err != nil {
		return nil, err
	}
	order := r.storageOrder()
	sql := "SELECT " + syntax.Commas(slices.Concat(r.names, order)) + " FROM " + r.schema.OrderedSQL()
	if place != nil {
		sql += " WHERE (" + syntax.Commas(order) + ") > (" + syntax.Repeated("?", len(order)) + ")"
	}
	if order != nil {
		sql += " ORDER BY " + syntax.Commas(order)
	}
	width := len(r.names)
	err = r.db.conn.Query(sql, place, func(row change.Row) error {
		if more, err := each(row[:width:width]); more || err != nil || order == nil {
			return err
		}
		next = slices.Clone(row[width:])
		return errScanPaused
	})
	if next != nil {
		return next, nil
	}
	return nil, err
}

// storageOrder returns the terms by which the table is stored, or nil if SQL cannot name them.
func (t *boundTable) storageOrder() []string {
	switch s := t.schema; {
	case s.Rowid != "":
		return []string{s.Rowid}
	case s.WithoutRowid:
		return lists.Map(s.Key().Terms, func(k dbschema.IndexTerm) string {
			return syntax.Column(s.Columns[k.Column].Name) + syntax.Collate(k.Collation)
		})
	}
	return nil
}

func (r *rows) Scan(each func(change.Row) error) error {
	if err := r.bind(); err != nil {
		return err
	}
	if d := r.digested(); d.hasPlainRecords() && r.db.conn.InTransaction() {
		return d.scanPages(each)
	}
	// A covering index would give the rows in an order that is slow to load.
	return r.db.conn.Query(r.selectAll()+" NOT INDEXED", nil, each)
}
