package sqlite

import (
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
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
	if !maps.Equal(dbschema.NamesOf(tables), dbschema.NamesOf(c.tables)) {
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
	for _, o := range capturesql.Objects() {
		if !ps.NameTaken(o.Kind, o.Name) {
			create = append(create, o.SQL)
		}
	}
	keep := dbschema.NameSet{}
	for _, table := range tables {
		wanted, err := capturesql.Triggers(ps, table)
		if err != nil {
			return err
		}
		if wanted == nil {
			return c.db.errorf("table %s cannot be captured: it or one of its columns is gone; run again", table.Name)
		}
		whole := capturesql.Fault(ps, table, wanted, syntax.Same) == ""
		for _, o := range wanted {
			if keep[o.Name] = whole; !whole {
				create = append(create, o.SQL)
			}
		}
	}
	outdated := lists.Filter(ps.Objects, func(o *dbschema.Object) bool { return capturesql.IsTrigger(o) && !keep.Has(o.Name) })
	create = append(create, capturesql.RenewNameLists(ps, tables)...)
	c.Use(tables)
	c.reader = nil
	return c.db.ddl.run(append(lists.Map(outdated, (*dbschema.Object).DropSQL), create...)...)
}

func (c *capture) Check() ([]engine.Drift, error) {
	ps, err := c.db.loadSchema()
	if err != nil {
		return nil, err
	}
	var drifts []engine.Drift
	for _, table := range c.tables {
		drift, err := capturesql.DriftOf(ps, table, c.tables)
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
	n, err := c.db.conn.Int("SELECT max(n) FROM main." + capturesql.Table)
	return n, c.unlessMissing(err)
}

func (c *capture) Clear() error {
	c.reader = nil
	if n, err := c.Waiting(); n == 0 {
		return err
	}
	// With no WHERE, SQLite frees whole pages instead of deleting row by row.
	_, err := c.db.conn.Exec("DELETE FROM main." + capturesql.Table)
	return err
}

// unlessMissing ignores the error if the capture table is missing, so that it counts as empty. Check reports that.
func (c *capture) unlessMissing(err error) error {
	if _, rejected := conn.Rejected(err); rejected {
		if there, err := c.db.HasControl(capturesql.Table); !there {
			return err
		}
	}
	return err
}

// SinceRestore has nothing to find: the triggers are part of every backup, so capture goes on.
func (*capture) SinceRestore(*catalog.Table, func(change.Row, bool) error) (bool, error) {
	return false, nil
}
