package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/spelling"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

// speltRows are those of a table whose values may be stored otherwise than they travel.
type speltRows struct {
	*rows
	spelt *spelling.Table
}

func (db *database) Rows(table *catalog.Table) engine.Rows {
	if spelt := db.speller.table(table); spelt != nil {
		return speltRows{db.rowsOf(table), spelt}
	}
	return db.rowsOf(table)
}

// calling returns a function that translates a row and passes it on.
func calling[T any](translate func(change.Row) (change.Row, error), f func(change.Row) (T, error)) func(change.Row) (T, error) {
	return func(row change.Row) (result T, err error) {
		if row, err = translate(row); err != nil {
			return result, err
		}
		return f(row)
	}
}

func (r speltRows) loading(each func(change.Row) error) func(change.Row) error {
	return func(row change.Row) error {
		row, err := r.spelt.Load(row)
		if err != nil {
			return err
		}
		return each(row)
	}
}

func (r speltRows) Find(identity change.Row) (row change.Row, count int64, err error) {
	if identity, err = r.spelt.Store(identity); err != nil {
		return nil, 0, unlessRefused(err)
	}
	if row, count, err = r.rows.Find(identity); err == nil {
		row, err = r.spelt.Load(row)
	}
	return row, count, err
}

func (r speltRows) FindOne(identity change.Row) (row change.Row, err error) {
	if identity, err = r.spelt.Store(identity); err != nil {
		return nil, unlessRefused(err)
	}
	if row, err = r.rows.FindOne(identity); err != nil {
		return nil, err
	}
	return r.spelt.Load(row)
}

func (r speltRows) Insert(row change.Row) (change.Row, error) {
	stored, err := calling(r.spelt.Store, r.rows.Insert)(row)
	if err != nil {
		return nil, err
	}
	return r.spelt.Load(stored)
}

func (r speltRows) Update(identity, set change.Row) (bool, error) {
	identity, set, err := r.spelt.StoreUpdate(identity, set)
	if err != nil {
		return false, err
	}
	return r.rows.Update(identity, set)
}

func (r speltRows) Delete(identity change.Row) (bool, error) {
	return calling(r.spelt.Store, r.rows.Delete)(identity)
}

func (r speltRows) UniqueConflicts(row change.Row) ([]engine.UniqueConflict, error) {
	conflicts, err := calling(r.spelt.Store, r.rows.UniqueConflicts)(row)
	for i := 0; err == nil && i < len(conflicts); i++ {
		conflicts[i].Row, err = r.spelt.Load(conflicts[i].Row)
	}
	return conflicts, unlessRefused(err)
}

func (r speltRows) Scan(each func(change.Row) error) error { return r.rows.Scan(r.loading(each)) }

func (r speltRows) ScanFrom(place change.Row, each func(change.Row) (bool, error)) (change.Row, error) {
	return r.rows.ScanFrom(place, calling(r.spelt.Load, each))
}

func (r speltRows) ScanInserts(each func(change.Change) error) error {
	return r.rows.ScanInserts(func(c change.Change) (err error) {
		if c.New, err = r.spelt.Load(c.New); err != nil {
			return err
		}
		return each(c)
	})
}

// storeAll leaves out the rows that the site cannot hold. It returns nil only for nil.
func storeAll(rows []change.Row, store func(change.Row) (change.Row, error)) ([]change.Row, error) {
	stored := slices.Clone(rows)[:0]
	for _, row := range rows {
		if row, err := store(row); err == nil {
			stored = append(stored, row)
		} else if unlessRefused(err) != nil {
			return nil, err
		}
	}
	return stored, nil
}

func (r speltRows) Prime(identities []change.Row) error {
	identities, err := storeAll(identities, r.spelt.Store)
	if err != nil {
		return err
	}
	return r.rows.Prime(identities)
}

// storeAt translates the values of some columns.
func (r speltRows) storeAt(columns []int, values change.Row) (change.Row, error) {
	row := make(change.Row, len(r.table.Columns))
	for n, i := range columns {
		row[i] = values[n]
	}
	row, err := r.spelt.Store(row)
	if err != nil {
		return nil, err
	}
	return lists.Map(columns, func(i int) change.Value { return row[i] }), nil
}

func (r speltRows) Orphans(key catalog.ForeignKey, among []change.Row) (int64, error) {
	among, err := storeAll(among, func(values change.Row) (change.Row, error) { return r.storeAt(key.Columns, values) })
	if err != nil {
		return 0, err
	}
	return r.rows.Orphans(key, among)
}

func (r speltRows) Referring(key catalog.ForeignKey, values change.Row, each func(change.Row) error) error {
	values, err := r.storeAt(key.Columns, values)
	if err != nil {
		return unlessRefused(err)
	}
	return r.rows.Referring(key, values, r.loading(each))
}

func (r speltRows) Referred(key catalog.ForeignKey, values change.Row) (change.Row, error) {
	values, err := r.storeAt(key.Columns, values)
	if err != nil {
		return nil, unlessRefused(err)
	}
	return r.rows.Referred(key, values)
}

// loadParent translates a row that a foreign key refers to. The table that refers to it may have nothing to translate.
func (s *speller) loadParent(key catalog.ForeignKey, row change.Row) (change.Row, error) {
	parent := s.table((&catalog.Catalog{Tables: s.db.capture.tables}).Table(key.Table))
	if parent == nil || len(row) != len(parent.Columns) {
		return row, nil
	}
	return parent.Load(row)
}

func (r speltRows) translated(column int) bool {
	return r.table.Spelling.Translates(r.table.Columns[column].Meaning)
}

func (r speltRows) Form(column int) (engine.Form, error) {
	switch {
	case !r.translated(column):
		return r.rows.Form(column)
	case r.table.Columns[column].Meaning == catalog.Interval:
		return engine.AsDuration, nil
	}
	return engine.AsGiven, nil
}

// stored returns one value as it is stored, but for the spelling of keys.
func (r speltRows) stored(column int, v change.Value) change.Value {
	if r.translated(column) {
		v, _ = spelling.Store(r.table.Spelling, r.table.Columns[column].Meaning, v)
	}
	return v
}

func (r speltRows) Canonical(column int, v change.Value) change.Value {
	return r.rows.Canonical(column, r.stored(column, v))
}

func (r speltRows) Compare(column int, a, b change.Value) int {
	return r.rows.Compare(column, r.stored(column, a), r.stored(column, b))
}

func (r speltRows) Condition(sql string) (func(change.Row) (bool, error), error) {
	condition, err := r.rows.Condition(sql)
	return calling(r.spelt.Store, condition), err
}

func (r speltRows) Label(sql string) (engine.Labeller, error) {
	labeller, err := r.rows.Label(sql)
	return speltLabeller{labeller, r.spelt}, err
}

// A speltLabeller gives an expression the values that the application sees.
type speltLabeller struct {
	engine.Labeller
	spelt *spelling.Table
}

func (l speltLabeller) Row(row change.Row) (string, bool, error) {
	row, err := l.spelt.Store(row)
	if err != nil {
		return "", false, err
	}
	return l.Labeller.Row(row)
}

func (r speltRows) Fill(set change.Row) (done bool, err error) {
	done, err = calling(r.spelt.Store, r.rows.Fill)(set)
	return done, unlessRefused(err)
}
