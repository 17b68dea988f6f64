package postgres

import (
	"errors"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var errStoredOtherwise = errors.New("a row was not stored as it was given")

func (db *database) FindAll(table *catalog.Table, keys []change.Row) ([]change.Row, error) {
	r := db.rows(table)
	s, err := r.info()
	if err != nil {
		return nil, err
	}
	return r.findAll(s, keys)
}

func (r *rows) findAll(s *tableInfo, keys []change.Row) ([]change.Row, error) {
	arrays, values := s.newArrays(s.table.Key), make(change.Row, len(s.table.Key))
	for _, key := range keys {
		for i, column := range s.table.Key {
			values[i] = key[column]
		}
		if err := arrays.add(values); err != nil {
			return nil, err
		}
	}
	on := s.hasValues(s.table.Key, arrays.values())
	sql := "SELECT " + s.all() + ", u.n FROM " + arrays.from() + " JOIN " + s.only + " t ON " + on
	result, err := r.db.tx.reader().runInSavepoint(statement{sql: sql, args: arrays.args(), formats: allBinary})
	if err != nil {
		return nil, err
	}
	found := make([]change.Row, len(keys))
	for _, texts := range result.Rows {
		n, err := strconv.Atoi(string(texts[len(s.names)]))
		if err != nil {
			return nil, err
		}
		found[n-1] = s.decode(texts)
	}
	return found, nil
}

func (db *database) ApplyExactly(batches []engine.Batch) (made bool, err error) {
	// Preparing to write changes the session's settings, so it must come before the savepoint that may be rolled back.
	var steps []func() error
	for _, b := range batches {
		w, err := newBulkWriter(db, b.Table)
		if err != nil {
			return false, err
		}
		s := w.info
		netChanges, n := s.combine(b.Changes)
		if n < len(b.Changes) || s.DeferrableUniques || s.replicaTriggers || len(s.unjudged) > 0 || s.hasComputed() || db.tx.lookups.has(s) {
			return false, nil
		}
		steps = append(steps, func() error { return db.tx.noteCollision(s.name, w.applyAndCompare(netChanges, b.Outcomes)) })
	}
	err = db.main.withSavepoint(func() error {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	})
	if constraintErrorOf(err) != nil || errors.Is(err, errRowMissing) || errors.Is(err, errStoredOtherwise) {
		return false, nil //nolint:nilerr // All was taken back, and the caller goes one by one.
	}
	return err == nil, err
}

func (w bulkWriter) applyAndCompare(netChanges []netChange, outcomes []change.Row) error {
	if err := w.applyAll(netChanges); err != nil {
		return err
	}
	outcomes = slices.DeleteFunc(slices.Clone(outcomes), func(row change.Row) bool { return row == nil })
	stored, err := w.rows.findAll(w.info, outcomes)
	if err == nil && !slices.EqualFunc(stored, outcomes, slices.Equal) {
		return errStoredOtherwise
	}
	return err
}
