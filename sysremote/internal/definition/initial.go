package definition

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// InitialValues are what a remote is to put in some new columns of all its rows, encoded. The other values follow as updates.
type InitialValues map[change.TableID]map[change.ColumnID][]byte

// Set takes the values that are present in a row.
func (all InitialValues) Set(t *catalog.Table, values change.Row) {
	for i, v := range values {
		if !v.Present() {
			continue
		}
		if all[t.ID] == nil {
			all[t.ID] = map[change.ColumnID][]byte{}
		}
		all[t.ID][t.Columns[i].ID] = v.Append(nil)
	}
}

// Row returns a table's values as a row that lacks the other columns, or nil if there are none.
func (all InitialValues) Row(t *catalog.Table) (row change.Row) {
	for i, c := range t.Columns {
		if v, _, ok := change.CutValue(string(all[t.ID][c.ID])); ok {
			if row == nil {
				row = make(change.Row, len(t.Columns))
			}
			row[i] = v
		}
	}
	return row
}
