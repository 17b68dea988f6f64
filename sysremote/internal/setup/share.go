package setup

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// progressEvery is how many rows are read between two reports of progress.
const progressEvery = 4096

// scan passes on the remote's rows of a table, laid out as t is.
func (e *enrollment) scan(tx *site.Tx, v *route.View, t *catalog.Table, each func(change.Row) error) error {
	err := v.ScanShare(func(row change.Row) error {
		if e.report.Rows++; e.report.Rows%progressEvery == 0 {
			tx.Progress(site.Progress{Task: "Copying rows", Done: e.report.Rows})
			if err := tx.Err(); err != nil {
				return err
			}
		}
		return each(mapColumns(v.Table.Table, t, row))
	})
	if err != nil {
		return fmt.Errorf("copying table %s: %w", t.Name, err)
	}
	return nil
}

// scanAsChanges is scan with each row as an insert. A target gets them within a sweep, by which it knows them from rows that are new.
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
	if err := e.scan(tx, v, t, func(row change.Row) error { return each(change.Change{Op: change.Insert, Table: t.ID, New: row}) }); err != nil {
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
