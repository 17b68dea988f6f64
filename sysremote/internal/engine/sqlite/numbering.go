package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// SQLite picks nothing but rowids. Where another engine has a sequence on some other column, that column may
// be NULL here, and the capture trigger gives a row that comes without a number the next one from numberTable.
const numberTable = prefix + "number"

// numbers reports whether the capture trigger fills the column of a counter that is not the key's.
func (s *tableSchema) numbers(n catalog.TableCounter) bool {
	at := s.column(n.ColumnName())
	return n.Required && s.rowid != "" && at >= 0 && at != s.rowidAlias && !s.columns[at].notNull
}

// besideKey returns the counters of a table's other columns.
func besideKey(t *catalog.Table) []catalog.TableCounter {
	return slices.DeleteFunc(t.AllCounters(), catalog.TableCounter.IsKey)
}

func (q counters) lastNumber(n catalog.TableCounter) (int64, error) {
	if q.db.parsed.find(numberTable) != nil {
		if row, err := q.db.conn.First("SELECT last FROM main."+numberTable+" WHERE name = ?", change.String(n.Name)); err != nil {
			return 0, err
		} else if row != nil {
			return row[0].Int(), nil
		}
	}
	return n.Origin, nil
}

func (q counters) setLastNumber(n catalog.TableCounter, last int64) error {
	ps, err := q.db.loadSchema()
	if err == nil && ps.find(numberTable) == nil {
		err = q.db.ddl.run("CREATE TABLE main." + numberTable + " (name TEXT PRIMARY KEY, last INTEGER) WITHOUT ROWID")
	}
	if err != nil {
		return err
	}
	_, err = q.db.conn.Exec("INSERT INTO main."+numberTable+" VALUES (?1, ?2) ON CONFLICT DO UPDATE SET last = ?2 WHERE last < ?2",
		change.String(n.Name), change.Int(last))
	return err
}

// startNumbers stores each counter that the capture triggers of some tables are going to read.
func (q counters) startNumbers(tables []*catalog.Table) error {
	for _, t := range tables {
		for _, n := range besideKey(t) {
			if err := q.setLastNumber(n, n.Origin); err != nil {
				return err
			}
		}
	}
	return nil
}

// logInsert returns the body of the AFTER INSERT trigger. It logs the row with the numbers that it then gives it.
// The log comes first, since the names of the columns are read back from it.
func (r *triggerBuilder) logInsert() string {
	image := r.image("new")
	var missing, assignments []string
	var draws strings.Builder
	for _, n := range filtered(besideKey(r.table), r.schema.numbers) {
		at, step, sign := r.table.Position(n.Column), n.Step, ""
		if step < 0 {
			step, sign = -step, "-"
		}
		value, column := image[at], syntax.Quote(r.schema.columns[r.stored[at]].name)
		where := "WHERE name = " + syntax.Text(n.Name)
		image[at] = fmt.Sprintf("coalesce(%s, (SELECT %s(last + %d) FROM %s %s))", value, sign, step, numberTable, where)
		missing, assignments = append(missing, value+" IS NULL"), append(assignments, column+" = "+image[at])
		fmt.Fprintf(&draws, "  UPDATE %s SET last = last + %d %s AND %s IS NULL;\n", numberTable, step, where, value)
	}
	body := r.log(r.tag(inserted), r.selectIf(""), image)
	if missing == nil {
		return body
	}
	return body + fmt.Sprintf("  UPDATE %s SET %s WHERE %[3]s = new.%[3]s AND (%s);\n",
		syntax.Quote(r.schema.name), commas(assignments), r.schema.rowid, strings.Join(missing, " OR ")) + draws.String()
}

// isNumbering reports whether a write is the capture trigger's own, by which the row that was
// just inserted gets the numbers that it was logged with. It must see each of the table's writes.
func (t *capturedTable) isNumbering(before, after change.Row) bool {
	if len(t.Counters) == 0 {
		return false
	}
	last := t.lastInserted
	if t.lastInserted = nil; before == nil {
		t.lastInserted = slices.Clone(after)
	}
	return before != nil && last != nil && slices.Equal(last, after) && slices.ContainsFunc(t.Counters, func(n catalog.Counter) bool {
		at := t.Position(n.Column)
		return at >= 0 && before[at].Kind() == change.Null
	})
}
