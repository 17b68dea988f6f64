package store

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var wipedTable = engine.ControlTable{
	Name: "sysremotewiped", Key: []string{"id"}, Large: true,
	Columns: []engine.ControlColumn{
		integer("id"), text("user_name"), integer("table_id"), integer("own_offset"), integer("log_time"),
		blob("old_values"),
	},
}

// WipedRows stores a remote's own copy of each row that its consolidated site has put another in the place of.
// That site keeps an exception, but forgets it if it is restored.
type WipedRows struct{ conn }

// A WipedRow is one of them. Own is the last commit that this site had logged on the table's channel by then.
type WipedRow struct {
	Table change.TableID
	Own   offsets.Offset
	Cells Cells
}

// Add stores a row.
func (s WipedRows) Add(peer string, row WipedRow, now time.Time) error {
	first, err := s.first("SELECT log_time FROM sysremotewiped ORDER BY id")
	if first != nil && first[0].Int() < backupHorizon(now).Int() {
		err = s.exec("DELETE FROM sysremotewiped WHERE log_time < ?", backupHorizon(now))
	}
	if err != nil {
		return err
	}
	last, err := s.number("SELECT max(id) FROM sysremotewiped")
	if err != nil {
		return err
	}
	return s.put(wipedTable, change.Row{
		change.Int(last + 1), change.String(peer), change.Int(row.Table), change.Int(row.Own),
		change.Int(now.UnixMilli()), row.Cells.value(),
	})
}

// Take calls each for every row, and removes those for which it returns true.
func (s WipedRows) Take(each func(WipedRow) (bool, error)) error {
	const query = "SELECT id, table_id, own_offset, old_values FROM sysremotewiped WHERE id > ? ORDER BY id"
	return s.scan(query, []change.Value{change.Int(0)}, func(r change.Row) (bool, error) {
		cells, err := readCells(r[3])
		if err != nil {
			return false, err
		}
		row := WipedRow{Table: change.TableID(r[1].Int()), Own: offsets.Offset(r[2].Int()), Cells: cells}
		if taken, err := each(row); !taken || err != nil {
			return true, err
		}
		return true, s.exec("DELETE FROM sysremotewiped WHERE id = ?", r[0])
	})
}
