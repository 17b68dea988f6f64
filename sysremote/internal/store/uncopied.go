package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var uncopiedTable = engine.ControlTable{
	Name: "sysremoteuncopied", Key: []string{"table_id", "n"}, Large: true,
	Columns: []engine.ControlColumn{integer("table_id"), integer("n"), blob("old_values"), blob("new_values")},
}

// Uncopied stores the changes to a table that a copy of it may lack, in case the copy takes its place.
type Uncopied struct{ conn }

// Any reports whether a table has such changes.
func (s Uncopied) Any(table change.TableID) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteuncopied WHERE table_id = ?", change.Int(table))
}

// Add stores a change by its whole rows, of which one may be nil.
func (s Uncopied) Add(table change.TableID, old, updated Cells) error {
	last, err := s.number("SELECT coalesce(max(n), 0) FROM sysremoteuncopied WHERE table_id = ?", change.Int(table))
	if err != nil {
		return err
	}
	return s.exec("INSERT INTO sysremoteuncopied VALUES(?, ?, ?, ?)", change.Int(table), change.Int(last+1), old.value(), updated.value())
}

// Each passes on a table's changes in order.
func (s Uncopied) Each(table change.TableID, each func(old, updated Cells) error) error {
	for n := 1; ; n++ {
		r, err := s.one("SELECT old_values, new_values FROM sysremoteuncopied WHERE table_id = ? AND n = ?", change.Int(table), change.Int(n))
		if r == nil {
			return err
		}
		var rows [2]Cells
		for i := range rows {
			if rows[i], err = readCells(r[i]); err != nil {
				return err
			}
		}
		if err := each(rows[0], rows[1]); err != nil {
			return err
		}
	}
}

// Drop forgets a table's changes.
func (s Uncopied) Drop(table change.TableID) error {
	return s.exec("DELETE FROM sysremoteuncopied WHERE table_id = ?", change.Int(table))
}
