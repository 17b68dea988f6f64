package sqlite

import (
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A valueFinder looks up the values that compact entries omit. Such a value is in the old image of the next entry
// that has it for the same row, and in the table if there is none. If capture has missed a write since, the value
// is wrong or absent. The change then does not fit the digest, and an audit finds what has happened.
type valueFinder struct {
	db     *database
	tables map[change.TableID]*capturedTable
	// index is the scratch database that lists the long old values of the entries up to indexed.
	index   *conn.Conn
	indexed int64
	// queries holds those that read a column as it is now. It is nil until the present transaction has extended the index.
	queries map[tableColumn]string
}

type tableColumn struct {
	table    change.TableID
	position int
}

// fill puts the omitted values into an entry that ends at a rowid. A real value that equals the mark is found like any other.
func (f *valueFinder) fill(e *entry, rowid int64) error {
	if !e.table.Keyed(e.new) {
		return nil
	}
	if f.queries == nil {
		if err := f.extendIndex(rowid); err != nil {
			return err
		}
		f.queries = map[tableColumn]string{}
	}
	for _, i := range e.table.compact.Long {
		if e.omitted(i) {
			v, err := f.find(e, i, rowid)
			if err != nil {
				return err
			}
			e.old[i], e.new[i] = v, v
		}
	}
	return nil
}

func (f *valueFinder) extendIndex(from int64) error {
	index, err := f.db.scratch.open()
	if err == nil && index != f.index {
		f.index, f.indexed = index, 0
		err = index.Run("CREATE TABLE IF NOT EXISTS old_value (name, after, PRIMARY KEY (name, after)) WITHOUT ROWID", "DELETE FROM old_value")
	}
	if err != nil {
		return err
	}
	f.indexed = max(f.indexed, from)
	c, err := f.cursor(f.indexed)
	for err == nil {
		var e *entry
		if e, err = c.next(); e == nil {
			break
		}
		// The row was written before the entries that precede its end, and its intent has the same old image.
		if err == nil && e.table != nil && e.old != nil && e.kind != capturesql.UpdateEnded {
			err = f.addToIndex(e)
		}
		f.indexed = c.scanner.Rowid
	}
	return err
}

func (f *valueFinder) cursor(after int64) (*entryCursor, error) {
	scanner, err := f.db.conn.Scan(capturesql.Table, after)
	return &entryCursor{db: f.db, scanner: scanner, tables: f.tables}, err
}

func (f *valueFinder) addToIndex(e *entry) error {
	for _, i := range e.table.compact.Long {
		passedOver := e.omits && e.omitted(i) && e.table.sameKey(e.old, e.new)
		if v := e.old[i]; len(v.Bytes()) > capturesql.OmittedLength || v == capturesql.Omitted && !passedOver {
			if _, err := f.index.Exec("REPLACE INTO old_value VALUES (?, ?)", valueName(e.table, e.old, i), change.Int(f.indexed)); err != nil {
				return err
			}
		}
	}
	return nil
}

// valueName names one column of one row.
func valueName(t *capturedTable, row change.Row, position int) change.Value {
	return change.Borrow(row.Only(t.Key).Append(change.Row{change.Int(t.ID), change.Int(position)}.Append(nil)))
}

func (f *valueFinder) find(e *entry, position int, rowid int64) (change.Value, error) {
	after, err := f.index.Value("SELECT min(after) FROM old_value WHERE name = ? AND after >= ?",
		valueName(e.table, e.new, position), change.Int(rowid))
	if err != nil {
		return change.Value{}, err
	} else if after.Kind() == change.Null {
		return f.stored(e, position)
	}
	c, err := f.cursor(after.Int())
	if err != nil {
		return change.Value{}, err
	}
	later, err := c.next()
	if later == nil || err != nil {
		return change.Value{}, err
	}
	if later.omits && later.omitted(position) && later.table.Keyed(later.new) {
		return f.find(later, position, c.scanner.Rowid)
	}
	return later.old[position], nil
}

// stored returns the value that the entry's row has now. It is absent if the row, the column or the table is gone.
func (f *valueFinder) stored(e *entry, position int) (_ change.Value, err error) {
	column := tableColumn{e.table.ID, position}
	query, known := f.queries[column]
	if !known {
		query, err = f.query(e.table, position)
		f.queries[column] = query
	}
	if query == "" || err != nil {
		return change.Value{}, err
	}
	row, err := f.db.conn.First(query, lists.Map(e.table.Key, func(i int) change.Value { return e.new[i] })...)
	if row == nil {
		return change.Value{}, err
	}
	return row[0], nil
}

// query goes by the present names, as the catalog follows a rename only after the entries have been read.
func (f *valueFinder) query(t *capturedTable, position int) (string, error) {
	ps, err := f.db.loadSchema()
	if err != nil {
		return "", err
	}
	name, renamed := capturesql.CurrentNames(ps, t.Table)
	s, err := ps.Table(name)
	if s == nil {
		return "", err
	}
	var columns []string
	for _, i := range append([]int{position}, t.Key...) {
		column := t.Columns[i].Name
		if renamed != nil {
			column = renamed[i]
		}
		if s.Column(column) < 0 {
			return "", nil
		}
		columns = append(columns, column)
	}
	byKey := strings.Join(lists.Map(columns[1:], s.EqualsSQL), " AND ")
	return "SELECT " + syntax.Column(columns[0]) + " FROM " + s.SQL() + " WHERE " + byKey, nil
}
