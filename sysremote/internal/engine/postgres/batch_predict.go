package postgres

import (
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

var errUnforeseeable = errors.New("only the write itself can tell what it stores")

// maxBufferedRow is the most bytes of one write that are foreseen. More would be copied several times, to save one round trip.
const maxBufferedRow = 1 << 20

func (b *batch) Predict(table *catalog.Table, stored, set change.Row) (change.Row, error) {
	s, err := b.db.tableInfo(table)
	if err != nil {
		return nil, err
	}
	t := b.table(s)
	if t == nil {
		return nil, errUnforeseeable
	}
	return t.predict(stored, set)
}

// predict returns the row that a write is to leave. stored is nil for an insert. It goes on after an error, to gather all that it needs.
func (t *cachedTable) predict(stored, set change.Row) (row change.Row, failed error) {
	if set.Size() > maxBufferedRow {
		return nil, errUnforeseeable
	}
	row = make(change.Row, len(set))
	copy(row, stored)
	for i, c := range t.info.table.Columns {
		var err error
		switch {
		case c.Computed:
			if failed == nil {
				row[i], err = t.computed(i, row)
			}
		case set[i].Present():
			row[i], err = storedForm(t.rows, i, set[i])
		case stored == nil:
			row[i], err = t.defaultOf(i)
		}
		if err == nil && c.NotNull && row[i].Kind() == change.Null {
			err = errUnforeseeable
		}
		if failed == nil {
			failed = err
		}
	}
	return row, failed
}

// storedForm returns a value as a column would give it back.
func storedForm(r *rows, column int, v change.Value) (change.Value, error) {
	if v.Kind() <= change.Null {
		return v, nil
	}
	codec := r.codecs[column]
	if stored, known := codec.Stored(v); known {
		return stored, nil
	}
	d := params{layout: r.layout}
	sql := "SELECT " + d.stored(column, v)
	if usual := usualForms[codec.Cast()]; usual != nil && d.err == nil && usual.MatchString(v.Bytes()) {
		return codec.FromText(d.args[0]), nil
	}
	found, err := d.ask(r.db, sql)
	if err != nil {
		return v, err
	}
	return codec.FromText(found[0][0]), nil
}

// defaultOf returns a column's default, if that is the same all through the transaction.
func (t *cachedTable) defaultOf(column int) (change.Value, error) {
	c := t.info.table.Columns[column]
	switch {
	case c.Default == "":
		return change.NullValue(), nil
	case strings.Contains(strings.ReplaceAll(c.Default, "now()", ""), "("):
		return change.Value{}, errUnforeseeable
	case slices.Contains(t.info.writing.converted, column) && t.info.codecs[column].Cast() != "timestamp with time zone":
		return change.Value{}, errUnforeseeable
	}
	found, err := new(params).ask(t.batch.db, "SELECT "+declared(c.Default, c))
	if err != nil {
		return change.Value{}, err
	}
	return t.info.codecs[column].FromText(found[0][0]), nil
}

func (t *cachedTable) computed(column int, row change.Row) (change.Value, error) {
	if t.info.computations == nil {
		t.info.computations = computedColumns(t.rows)
	}
	text, err := t.info.computations[column].value(row)
	return t.info.codecs[column].FromText(text), err
}
