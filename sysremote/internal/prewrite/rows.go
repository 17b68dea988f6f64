package prewrite

import (
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// rows is a table as the rules see it. It embeds no [engine.Rows], so that no method can get past it to the real table.
type rows struct {
	engine.Expressions
	own       engine.Rows
	db        *DB
	described *catalog.Table
}

func (r *rows) Form(column int) (engine.Form, error) { return r.own.Form(column) }

func (r *rows) StandsFor(column int, given, stored change.Value) (bool, error) {
	own, respells := r.own.(engine.Respeller)
	if !respells {
		return false, r.db.refuse()
	}
	return own.StandsFor(column, given, stored)
}

func (r *rows) confirm(op change.Op, identity, given change.Row) (stored change.Row, err error) {
	db := r.db
	if db.snapshot == nil {
		return nil, db.refuse()
	}
	if db.last = db.table(r.described.ID).confirm(op, identity, given, db.firing); db.last == nil {
		return nil, db.refuse()
	}
	return slices.Clone(db.last.stored), nil
}

func (r *rows) Insert(row change.Row) (change.Row, error) { return r.confirm(change.Insert, nil, row) }

func (r *rows) Rewrite(identity, set change.Row) (change.Row, error) {
	return r.confirm(change.Update, identity, set)
}

func (r *rows) Update(identity, set change.Row) (found bool, err error) {
	_, err = r.Rewrite(identity, set)
	return err == nil, err
}

func (r *rows) Delete(identity change.Row) (found bool, err error) {
	_, err = r.confirm(change.Delete, identity, nil)
	return err == nil, err
}

// readable returns a table's writes, if they and the snapshot tell what rows it has.
func (db *DB) readable(id change.TableID) (*table, error) {
	if db.snapshot == nil || db.table(id).unknown {
		return nil, db.refuse()
	}
	return db.table(id), nil
}

func (r *rows) before() engine.Rows { return r.db.snapshot.Rows(r.described) }

func (r *rows) Find(identity change.Row) (row change.Row, count int64, err error) {
	t, err := r.db.readable(r.described.ID)
	if err != nil {
		return nil, 0, err
	} else if !t.Keyed(identity) {
		return r.findByValue(t, identity)
	}
	row, written := t.keyed[t.RowName(identity)]
	if !written {
		return r.before().Find(identity)
	} else if row == nil {
		return nil, 0, nil
	}
	return slices.Clone(row), 1, nil
}

func (r *rows) FindOne(identity change.Row) (change.Row, error) {
	row, _, err := r.Find(identity)
	return row, err
}

func (r *rows) findByValue(t *table, identity change.Row) (row change.Row, count int64, err error) {
	if row, count, err = r.before().Find(identity); err != nil {
		return nil, 0, err
	}
	// The database compares values in any spelling, and only a whole row says which of several is left.
	if !identity.Whole() || row != nil && !row.Matches(identity) {
		return nil, 0, r.db.refuse()
	}
	for _, added := range t.added {
		if added.Matches(identity) {
			count++
		}
	}
	for _, removed := range t.removed {
		if removed.Matches(identity) {
			count--
		}
	}
	if count <= 0 {
		return nil, 0, nil
	}
	return slices.Clone(identity), count, nil
}

// reference returns one of the table's foreign keys, and a row that has the given values for it.
func (r *rows) reference(key catalog.ForeignKey, values change.Row) (*route.Reference, change.Row, error) {
	t := r.db.plan.Table(r.described.ID)
	at := slices.IndexFunc(t.References, func(ref *route.Reference) bool {
		return ref.Key.Table == key.Table && slices.Equal(ref.Key.Columns, key.Columns) && slices.Equal(ref.Key.References, key.References)
	})
	if at < 0 {
		return nil, nil, r.db.refuse()
	}
	child := make(change.Row, len(t.Columns))
	for i, column := range key.Columns {
		child[column] = values[i]
	}
	return t.References[at], child, nil
}

// written returns a table's written rows that are there at this point and that pass a test, in a fixed order.
func (r *rows) written(id change.TableID, passes func(change.Row) bool) (t *table, found []change.Row, err error) {
	if t, err = r.db.readable(id); err != nil {
		return nil, nil, err
	} else if len(t.added)+len(t.removed) > 0 {
		return nil, nil, r.db.refuse()
	}
	passed := map[string]change.Row{}
	for name, row := range t.keyed {
		if row != nil && passes(row) {
			passed[name] = row
		}
	}
	for _, name := range slices.Sorted(maps.Keys(passed)) {
		found = append(found, slices.Clone(passed[name]))
	}
	return t, found, nil
}

func (r *rows) Referred(key catalog.ForeignKey, values change.Row) (change.Row, error) {
	ref, child, err := r.reference(key, values)
	if err != nil {
		return nil, err
	}
	name := ref.NameOf(ref.Wanted(child))
	parents, err := r.db.readable(ref.To.ID)
	if err != nil || name == "" {
		return nil, err
	}
	if row, written := parents.keyed[name]; written {
		return slices.Clone(row), nil
	}
	if !ref.ToKey {
		_, found, err := r.written(ref.To.ID, func(row change.Row) bool { return ref.NameOf(row) == name })
		if err != nil {
			return nil, err
		} else if len(found) > 0 {
			return found[0], nil
		}
	}
	parent, err := r.before().Referred(key, values)
	if parent == nil || ref.ToKey {
		return parent, err
	} else if len(parent) != len(parents.Columns) {
		return nil, r.db.refuse()
	} else if _, written := parents.keyed[parents.RowName(parent)]; written {
		return nil, nil
	}
	return parent, nil
}

func (r *rows) Referring(key catalog.ForeignKey, values change.Row, each func(change.Row) error) error {
	ref, child, err := r.reference(key, values)
	if err != nil {
		return err
	}
	name := ref.NameOf(ref.Wanted(child))
	t, found, err := r.written(ref.From.ID, func(row change.Row) bool { return name != "" && ref.NameOf(ref.Wanted(row)) == name })
	for i := 0; err == nil && i < len(found); i++ {
		err = each(found[i])
	}
	if err != nil {
		return err
	}
	return r.before().Referring(key, values, func(row change.Row) error {
		if _, written := t.keyed[t.RowName(row)]; written {
			return nil
		}
		return each(row)
	})
}

// The rules need the following only for a decision.

func (r *rows) UniqueConflicts(change.Row) ([]engine.UniqueConflict, error) {
	return nil, r.db.refuse()
}

func (r *rows) Scan(func(change.Row) error) error { return r.db.refuse() }

func (r *rows) Orphans(catalog.ForeignKey, []change.Row) (int64, error) { return 0, r.db.refuse() }
