package store

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var pickedTable = engine.ControlTable{
	Name: "sysremotepicked", Key: []string{"table_id"},
	Columns: []engine.ControlColumn{integer("table_id"), integer("left_at"), integer("reached"), integer("chosen")},
}

// Picks is what shows whether the database has picked the id of a table's next captured insert.
type Picks struct {
	// Left is where the agent left the counter, and Reached the highest id picked since.
	Left, Reached int64
	// Chosen is the id of the last insert if the application chose it, and else NULL.
	Chosen change.Value
}

// PickedIDs stores the [Picks] of each inherited table with global keys.
type PickedIDs struct{ conn }

// All returns those of every table.
func (s PickedIDs) All() (map[change.TableID]Picks, error) {
	all := map[change.TableID]Picks{}
	return all, s.db.Query("SELECT table_id, left_at, reached, chosen FROM sysremotepicked", nil, func(r change.Row) error {
		all[change.TableID(r[0].Int())] = Picks{Left: r[1].Int(), Reached: r[2].Int(), Chosen: r[3]}
		return nil
	})
}

// Set stores those of a table.
func (s PickedIDs) Set(table change.TableID, p Picks) error {
	return s.put(pickedTable, change.Row{change.Int(table), change.Int(p.Left), change.Int(p.Reached), p.Chosen})
}

// Start records where the counters of some tables are left. It writes only what has changed.
func (s PickedIDs) Start(left map[change.TableID]int64) error {
	if len(left) == 0 {
		return nil
	}
	stored, err := s.All()
	for table, at := range left {
		if p := (Picks{Left: at, Reached: at, Chosen: change.NullValue()}); err == nil && stored[table] != p {
			err = s.Set(table, p)
		}
	}
	return err
}
