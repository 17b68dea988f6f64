package sqlite

import (
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

type capture struct {
	db     *database
	tables []*catalog.Table
	// reader is kept if the last Read stopped before the end.
	reader *captureReader
	// replaced is what Replaced returns.
	replaced []change.TableID
	// comparedAt is the data version at which Miscomputed last found nothing.
	comparedAt int64
}

func (c *capture) Use(tables []*catalog.Table) {
	if !maps.Equal(namesOf(tables), namesOf(c.tables)) {
		c.db.tempTriggers.ready = false
	}
	c.tables = slices.Clone(tables)
}

func (c *capture) Install(tables []*catalog.Table) error {
	if err := (counters{c.db}).startNumbers(tables); err != nil {
		return err
	}
	ps, err := c.db.loadSchema()
	if err != nil {
		return err
	}
	var create []string
	for _, o := range captureObjects() {
		if !ps.nameTaken(o.Kind, o.Name) {
			create = append(create, o.SQL)
		}
	}
	keep := nameSet{}
	for _, table := range tables {
		wanted, err := ps.captureTriggers(table)
		if err != nil {
			return err
		}
		if wanted == nil {
			return c.db.errorf("table %s cannot be captured: it or one of its columns is gone; run again", table.Name)
		}
		whole := ps.captureFault(table, wanted, syntax.Same) == ""
		for _, o := range wanted {
			if keep[o.Name] = whole; !whole {
				create = append(create, o.SQL)
			}
		}
	}
	outdated := filtered(ps.objects, func(o *schemaObject) bool { return isCaptureTrigger(o) && !keep.has(o.name) })
	create = append(create, renewNameLists(ps, tables)...)
	c.Use(tables)
	c.reader = nil
	return c.db.ddl.run(append(mapped(outdated, (*schemaObject).dropSQL), create...)...)
}

func isCaptureTrigger(o *schemaObject) bool {
	return o.kind == kindTrigger && hasPrefix(o.name, triggerPrefix)
}

func (c *capture) Check() ([]engine.Drift, error) {
	ps, err := c.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var drifts []engine.Drift
	for _, table := range c.tables {
		drift, err := ps.drift(table, c.tables)
		if err != nil {
			return nil, err
		}
		if drift.Withhold {
			// A digest notices which changes are out of order.
			tracked, err := c.db.digests.of(table.ID)
			if drift.Withhold = tracked == nil; err != nil {
				return nil, err
			}
		}
		if !drift.Same() || drift.Doubt != "" {
			drifts = append(drifts, drift)
		}
	}
	return drifts, nil
}

func (c *capture) Waiting() (int64, error) {
	n, err := c.db.conn.Int("SELECT max(n) FROM main." + captureTable)
	return n, c.unlessMissing(err)
}

func (c *capture) Clear() error {
	c.reader = nil
	if n, err := c.Waiting(); n == 0 {
		return err
	}
	// With no WHERE, SQLite frees whole pages instead of deleting row by row.
	_, err := c.db.conn.Exec("DELETE FROM main." + captureTable)
	return err
}

// unlessMissing ignores the error if the capture table is missing, so that it counts as empty. Check reports that.
func (c *capture) unlessMissing(err error) error {
	if _, rejected := conn.Rejected(err); rejected {
		if there, err := c.db.HasControl(captureTable); !there {
			return err
		}
	}
	return err
}

// randomColumn gives each captured row a random number. By it a peer tells a change that
// a backup has brought back from an equal one that was made after the restore.
const randomColumn = "salt DEFAULT (random() >> 32)"

func (c *capture) Salt() (uint32, error) {
	salt, err := c.db.conn.Int("SELECT coalesce((SELECT salt FROM main." + captureTable + " ORDER BY n LIMIT 1), 0)")
	return uint32(salt), c.unlessMissing(err)
}

// saltedRows is how many of the captured rows pass their random number on. Three bytes of it go with the change.
const saltedRows = 1000

// salt returns that of the row which was read last.
func (r *captureReader) salt() int64 {
	if r.salts == nil && r.err == nil {
		r.salts = new([saltedRows + 1]int64)
		query, last := "SELECT n, salt FROM main."+captureTable+" WHERE n BETWEEN 0 AND ?", []change.Value{change.Int(saltedRows)}
		r.err = r.db.Query(query, last, func(row change.Row) error {
			r.salts[row[0].Int()] = row[1].Int() & (1<<20 - 1)
			return nil
		})
	}
	if r.salts == nil || r.position < 0 {
		return 0
	}
	return r.salts[r.position]
}

// SinceRestore has nothing to find: the triggers are part of every backup, so capture goes on.
func (*capture) SinceRestore(*catalog.Table, func(change.Row, bool) error) (bool, error) {
	return false, nil
}
