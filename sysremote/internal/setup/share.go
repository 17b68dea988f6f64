package setup

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// progressEvery is how many rows are read between two reports of progress.
const progressEvery = 4096

// scanShare passes on a view's rows as inserts. Those of a plain copy keep their hidden rowids.
func scanShare(v *route.View, each func(change.Change) error) error {
	numbered, ok := v.Table.Rows.(engine.RowidScanner)
	if !ok || v.Target != nil {
		return v.ScanShare(func(row change.Row) error { return each(change.Change{Op: change.Insert, New: row}) })
	}
	all := v.Unfiltered()
	return numbered.ScanInserts(func(c change.Change) error {
		if !all {
			if contained, err := v.Contains(c.New); !contained {
				return err
			}
		}
		c.New = v.Project(c.New)
		return each(c)
	})
}

// scan passes on the remote's rows of a table as inserts, laid out as t is.
func (e *enrollment) scan(tx *site.Tx, v *route.View, t *catalog.Table, each func(change.Change) error) error {
	err := scanShare(v, func(c change.Change) error {
		if e.report.Rows++; e.report.Rows%progressEvery == 0 {
			tx.Progress(site.Progress{Task: "Copying rows", Done: e.report.Rows})
			if err := tx.Err(); err != nil {
				return err
			}
		}
		c.Table, c.New = t.ID, mapColumns(v.Table.Table, t, c.New)
		return each(c)
	})
	if err != nil {
		return fmt.Errorf("copying table %s: %w", t.Name, err)
	}
	return nil
}

// scanAsChanges is scan for a remote to apply. A target gets its rows within a sweep, by which it knows them from rows that are new.
func (e *enrollment) scanAsChanges(tx *site.Tx, v *route.View, t *catalog.Table, each func(change.Change) error) error {
	bound := func(op change.Op) error {
		if v.Target == nil {
			return nil
		}
		return each(change.Change{Op: op, Table: t.ID})
	}
	if err := bound(change.BeginSweep); err != nil {
		return err
	}
	if err := e.scan(tx, v, t, each); err != nil {
		return err
	}
	return bound(change.EndSweep)
}

func mapColumns(from, to *catalog.Table, row change.Row) change.Row {
	mapped := make(change.Row, len(to.Columns))
	for i, v := range row {
		if !v.Present() {
			continue
		}
		if id := from.Columns[i].ID; i < len(mapped) && to.Columns[i].ID == id {
			mapped[i] = v
		} else {
			mapped[to.Position(id)] = v
		}
	}
	return mapped
}

var errHasRows = errors.New("the table has rows")

func hasRows(tx *site.Tx, t *catalog.Table) (bool, error) {
	err := tx.DB.Rows(t).Scan(func(change.Row) error { return errHasRows })
	if errors.Is(err, errHasRows) {
		return true, nil
	}
	return false, err
}

func everyTable(*catalog.Table) bool { return true }
