package capturesql

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// SQLite picks nothing but rowids. Where another engine has a sequence on some other column, that column may
// be NULL here, and the capture trigger gives a row that comes without a number the next one from NumberTable.

// NumberTable holds the last number that each such column has been given.
const NumberTable = dbschema.Prefix + "number"

// IsNumbered reports whether the capture trigger fills the column of a counter that is not the key's.
func IsNumbered(s *dbschema.Table, n catalog.TableCounter) bool {
	at := s.Column(n.ColumnName())
	return n.Required && s.Rowid != "" && at >= 0 && at != s.RowidAlias && !s.Columns[at].NotNull
}

// BesideKey returns the counters of a table's other columns.
func BesideKey(t *catalog.Table) []catalog.TableCounter {
	return slices.DeleteFunc(t.AllCounters(), catalog.TableCounter.IsKey)
}

// logInsert returns the body of the AFTER INSERT trigger. It logs the row with the numbers that it then gives it.
// The log comes first, since the names of the columns are read back from it.
func (r *triggerBuilder) logInsert() string {
	image := r.image("new")
	var missing, assignments []string
	var draws strings.Builder
	for _, n := range BesideKey(r.table) {
		if !IsNumbered(r.schema, n) {
			continue
		}
		at, step, sign := r.table.Position(n.Column), n.Step, ""
		if step < 0 {
			step, sign = -step, "-"
		}
		value, column := image[at], syntax.Quote(r.schema.Columns[r.stored[at]].Name)
		where := "WHERE name = " + syntax.Text(n.Name)
		image[at] = fmt.Sprintf("coalesce(%s, (SELECT %s(last + %d) FROM %s %s))", value, sign, step, NumberTable, where)
		missing, assignments = append(missing, value+" IS NULL"), append(assignments, column+" = "+image[at])
		fmt.Fprintf(&draws, "  UPDATE %s SET last = last + %d %s AND %s IS NULL;\n", NumberTable, step, where, value)
	}
	body := r.log(r.tag(Inserted), r.selectIf(""), image)
	if missing == nil {
		return body
	}
	return body + fmt.Sprintf("  UPDATE %s SET %s WHERE %[3]s = new.%[3]s AND (%s);\n",
		syntax.Quote(r.schema.Name), syntax.Commas(assignments), r.schema.Rowid, strings.Join(missing, " OR ")) + draws.String()
}
