package sqlite

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

func (r *rows) Fill(set change.Row) (done bool, err error) {
	w := r.writer
	if err := w.prepare(); err != nil {
		return false, err
	}
	var assignments, differences []string
	values := appendPresent(nil, set)
	for n, name := range r.present(set) {
		assignments = append(assignments, fmt.Sprintf("%s = ?%d", name, n+1))
		difference := name + " IS NOT NULL"
		if values[n].Kind() != change.Null {
			difference = fmt.Sprintf("%s IS NOT ?%d COLLATE BINARY OR typeof(%[1]s) <> typeof(?%[2]d)", name, n+1)
		}
		differences = append(differences, difference)
	}
	where := " WHERE " + strings.Join(differences, " OR ")
	// A statement must name its last parameter.
	query := fmt.Sprintf("SELECT ?%d FROM %s%s LIMIT 1", len(values), r.schema.SQL(), where)
	if other, err := r.db.conn.First(query, values...); other == nil {
		return err == nil, err
	}
	// A digest and a hash index follow only the writes to single rows.
	byRow := w.triggered() || r.schema.Virtual || r.finder.indexed() || r.hashesChildren()
	if tracker, err := r.tracker(); err != nil || tracker != nil || byRow {
		return false, err
	}
	r.args = appendPresent(r.args[:0], set)
	_, err = w.exec("UPDATE OR ABORT " + r.schema.SQL() + " SET " + syntax.Commas(assignments) + where)
	// If a row is refused, the caller goes row by row, and holds that one.
	return err == nil, unlessRefused(err)
}
