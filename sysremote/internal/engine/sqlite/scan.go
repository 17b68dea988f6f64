package sqlite

import (
	"errors"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

var forms = map[affinity]engine.Form{
	noAffinity: engine.AsGiven, textAffinity: engine.AsText,
	numericAffinity: engine.AsNumber, integerAffinity: engine.AsNumber, realAffinity: engine.AsDouble,
}

func (r *rows) Form(column int) (engine.Form, error) {
	if err := r.bind(); err != nil {
		return engine.AsUnknown, err
	}
	return forms[r.schema.columns[r.stored[column]].affinity], nil
}

func (r *rows) ScanInserts(each func(change.Change) error) error {
	if err := r.bind(); err != nil {
		return err
	}
	insert := change.Change{Op: change.Insert, Table: r.table.ID}
	if !r.schema.hiddenRowid() {
		return r.Scan(func(row change.Row) error {
			insert.New = row
			return each(insert)
		})
	}
	return r.db.conn.Query("SELECT "+r.placeAndRow()+" FROM "+r.schema.sql()+" NOT INDEXED", nil, func(row change.Row) error {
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
	sql := "SELECT " + commas(slices.Concat(r.names, order)) + " FROM " + r.schema.orderedSQL()
	if place != nil {
		sql += " WHERE (" + commas(order) + ") > (" + repeated("?", len(order)) + ")"
	}
	if order != nil {
		sql += " ORDER BY " + commas(order)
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
	case s.rowid != "":
		return []string{s.rowid}
	case s.withoutRowid:
		return mapped(s.key().terms, func(k indexTerm) string { return syntax.Column(s.columns[k.column].name) + collate(k.collation) })
	}
	return nil
}

// maxPrefilter is the most parameters in a prefilter, well within SQLite's limit.
const maxPrefilter = 16_000

func (r *rows) Prime(identities []change.Row) error {
	if err := r.bind(); err != nil || len(identities) == 0 || r.schema.rowid == "" {
		return err
	}
	// What triggers write would be missing from the index.
	if err := r.db.tempTriggers.ensure(); err != nil || r.db.tempTriggers.written.has(r.table.Name) {
		return err
	}
	k := r.finder.lookup(identities[0])
	if k.complete() {
		return nil
	}
	if k.index == "" {
		if err := r.finder.emptyIndex(k); err != nil {
			return err
		}
		k.partial = true
	}
	wanted := map[int64]bool{}
	for _, identity := range identities {
		wanted[r.finder.hash(identity)] = true
	}
	where, args := r.finder.prefilter(identities)
	err := r.db.conn.Query(k.scan+where, args, func(row change.Row) (err error) {
		if hash := r.finder.hash(row[1:]); wanted[hash] {
			_, err = r.db.scratch.conn.Exec(k.add, change.Int(hash), row[0])
		}
		return err
	})
	if err == nil {
		k.prefetched = wanted
	}
	return err
}

// prefilter returns a WHERE that lets through the rows with these values, and few others.
func (f rowFinder) prefilter(identities []change.Row) (where string, args []change.Value) {
	where = " WHERE 1"
	for i, first := range identities[0] {
		if !first.Present() || i >= maxCompared || len(args)+len(identities) > maxPrefilter {
			continue
		}
		values := map[change.Value]bool{}
		for _, identity := range identities {
			values[identity[i]] = true
		}
		where += " AND (" + f.names[i] + " COLLATE BINARY IN (" + repeated("?", len(values)) + ")"
		if values[change.NullValue()] {
			where += " OR " + f.names[i] + " IS NULL"
		}
		where, args = where+")", slices.AppendSeq(args, maps.Keys(values))
	}
	return where, args
}
