package store

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

var leapTable = engine.ControlTable{
	Name: "sysremoteleap", Key: []string{"table_id"},
	Columns: []engine.ControlColumn{integer("table_id"), integer("from_id"), integer("to_id")},
}

// CounterLeaps stores how global keys last moved each table's id counter, so that uninstall can move it back.
type CounterLeaps struct{ conn }

// Add records a move. One that starts where the last ended extends that.
func (s CounterLeaps) Add(leap engine.CounterLeap) error {
	last, err := s.one("SELECT from_id, to_id FROM sysremoteleap WHERE table_id = ?", change.Int(leap.Table.ID))
	if err != nil {
		return err
	}
	if last != nil && last[1].Int() == leap.From {
		leap.From = last[0].Int()
	}
	return s.put(leapTable, change.Row{change.Int(leap.Table.ID), change.Int(leap.From), change.Int(leap.To)})
}

// All returns the last move of each table that the catalog knows, and none if sysremoteleap was dropped.
func (s CounterLeaps) All(c *catalog.Catalog) (leaps []engine.CounterLeap, err error) {
	if there, err := s.db.HasControl(leapTable.Name); !there {
		return nil, err
	}
	err = s.db.Query("SELECT table_id, from_id, to_id FROM sysremoteleap", nil, func(r change.Row) error {
		if t := c.TableByID(change.TableID(r[0].Int())); t != nil {
			leaps = append(leaps, engine.CounterLeap{Table: t, From: r[1].Int(), To: r[2].Int()})
		}
		return nil
	})
	return leaps, err
}
