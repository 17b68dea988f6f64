package schema

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/site"
)

// errCopyApplied rolls back a transaction that has put kept-back rows in a published table.
var errCopyApplied = errors.New("a peer has filled a new table with rows that are kept back")

// InScreenedTx is [site.Writer.InTx] for work that applies a peer's changes. Those are logged for the other peers as they are
// applied, so if they make a new table a copy of one that is kept back, work is undone, and run again once the table is kept back too.
func InScreenedTx(w *site.Writer, work func(*site.Tx) error) error {
	for {
		var filled []*catalog.Table
		err := w.InTx(func(tx *site.Tx) (err error) {
			if err := work(tx); err != nil {
				return err
			}
			if filled, err = screenFilled(tx.ControlTx); err != nil || len(filled) == 0 {
				return err
			}
			if slices.ContainsFunc(filled, func(t *catalog.Table) bool { return len(t.Origins) > 0 }) {
				return errCopyApplied
			}
			return tx.EditCatalog(func(c *catalog.Catalog) { recordScreening(c, filled) })
		})
		if !errors.Is(err, errCopyApplied) {
			return err
		}
		if err := w.InTx(func(tx *site.Tx) error {
			next := tx.Catalog().Clone()
			recordScreening(next, filled)
			return Sync(tx, &Drift{Changed: true, Next: next}, SyncOptions{})
		}); err != nil {
			return err
		}
	}
}

// screenFilled returns the tables that were waiting for their first rows and now have some, as screening leaves them.
func screenFilled(tx *site.ControlTx) (filled []*catalog.Table, err error) {
	if due, err := anyFilled(tx); err != nil || !due {
		return nil, err
	}
	next := tx.Catalog().Clone()
	if _, err := Screen(tx, next); err != nil {
		return nil, err
	}
	for _, was := range awaiting(tx.Catalog(), catalog.AwaitsWrites) {
		if t := next.TableByID(was.ID); t.Screening != catalog.AwaitsWrites {
			filled = append(filled, t)
		}
	}
	return filled, nil
}

func recordScreening(c *catalog.Catalog, screened []*catalog.Table) {
	for _, verdict := range screened {
		t := c.TableByID(verdict.ID)
		t.Screening = verdict.Screening
		t.AddOrigins(verdict.Origins...)
	}
}
