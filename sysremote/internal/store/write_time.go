package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var writtenTable = engine.ControlTable{
	Name: "sysremotewritten", Key: []string{"name", "column_id"},
	Columns: []engine.ControlColumn{blob("name"), integer("column_id"), integer("written")},
}

var writtenRows = keyed(writtenTable)

// WriteTimes stores when each value was written whose conflicts are resolved by LATEST.
type WriteTimes struct{ conn }

// Get returns when a column of the named row was written, in Unix milliseconds, or 0 if that is not known.
func (s WriteTimes) Get(name string, column change.ColumnID) (int64, error) {
	rows, err := s.find(writtenRows, change.BlobOf(name))
	for _, row := range rows {
		if row[1] == change.Int(column) {
			return row[2].Int(), err
		}
	}
	return 0, err
}

// Set records when a column of the named row was written.
func (s WriteTimes) Set(name string, column change.ColumnID, time int64) error {
	return s.set(writtenRows, change.Row{change.BlobOf(name), change.Int(column), change.Int(time)})
}

// Drop forgets the times of a row that is gone.
func (s WriteTimes) Drop(name string) error {
	return s.remove(writtenRows, change.BlobOf(name))
}
