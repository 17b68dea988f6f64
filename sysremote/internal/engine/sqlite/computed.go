package sqlite

import (
	"math"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

// Miscomputed costs a lookup for each waiting row of a table that has something to compare.
func (c *capture) Miscomputed() (found bool, err error) {
	if c.comparedAt == c.db.dataVersion {
		return false, nil
	}
	watched, err := c.mayVary()
	if err != nil {
		return false, err
	}
	if len(watched) > 0 {
		r := c.newReader()
		r.admit = func(id change.TableID, _, after change.Row) (_ bool, err error) {
			if after == nil || found || watched[id] == nil {
				return false, nil
			}
			rows, all := c.db.rowsOf(r.tables[id].Table), watched[id]
			if err := rows.bind(); err != nil {
				return false, err
			}
			clause, args := dbschema.EveryRow, []change.Value(nil)
			if rows.keyed(after) {
				clause, args = "WHERE "+rows.byKey, rows.appendKey(nil, after)
			} else {
				delete(watched, id)
			}
			for i := 0; i < len(all) && !found && err == nil; i++ {
				found, err = all[i].DiffersIn(c.db.conn, rows.schema, clause, args...)
			}
			return false, err
		}
		_, err = r.run(math.MaxInt64)
	}
	if err = c.unlessMissing(err); err == nil && !found {
		c.comparedAt = c.db.dataVersion
	}
	return found, err
}

// mayVary returns what is to be compared in each captured table, or nothing if no change waits.
func (c *capture) mayVary() (map[change.TableID][]dbschema.Computed, error) {
	if waiting, err := c.Waiting(); waiting == 0 {
		return nil, err
	}
	ps, err := c.db.loadSchema()
	if err != nil {
		return nil, err
	}
	watched := map[change.TableID][]dbschema.Computed{}
	for _, table := range c.tables {
		varying, err := ps.Varying(table.Name)
		if err != nil {
			return nil, err
		}
		if len(varying) > 0 {
			watched[table.ID] = varying
		}
	}
	return watched, nil
}
