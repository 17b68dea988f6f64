package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A row with the name "" says that its table's list is complete.
var unloggedTable = engine.ControlTable{
	Name: "sysremoteunlogged", Key: []string{"table_id", "name"},
	Columns: []engine.ControlColumn{integer("table_id"), blob("name")},
}

// UnloggedRows stores the names of the rows that were written after a restore, while capture was broken.
type UnloggedRows struct{ conn }

// Add records a row by its name.
func (s UnloggedRows) Add(table change.TableID, name string) error {
	return s.upsert(unloggedTable, nil, change.Row{change.Int(table), change.BlobOf(name)})
}

// Has reports whether a row was recorded.
func (s UnloggedRows) Has(table change.TableID, name string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteunlogged WHERE table_id = ? AND name = ?", change.Int(table), change.BlobOf(name))
}

// Drop forgets a table's rows.
func (s UnloggedRows) Drop(table change.TableID) error {
	return s.exec("DELETE FROM sysremoteunlogged WHERE table_id = ?", change.Int(table))
}
