package inherit

import (
	"errors"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// removedRows are a table's rows while it is altered without them. Afterwards they are those that no longer fit.
type removedRows struct {
	rows *store.Spool
	// table is how they are laid out, with the ids of the new definition.
	table *catalog.Table
}

// alter changes the database's schema to the definition's. A table whose rows are in the way is emptied first.
func (a *definitionApplier) alter() error {
	if a.migrated || a.reworded() && a.sameNames() {
		return nil
	}
	alteration, err := a.alteration()
	if err != nil {
		return err
	} else if a.reworded() {
		alteration = namesOnly(alteration)
	}
	leftOut, err := a.tx.DB.Schema().ApplyAlteration(alteration)
	for err != nil {
		misfit, ok := errors.AsType[*engine.UnfitRowsError](err)
		if !ok || slices.ContainsFunc(a.removed, func(r *removedRows) bool { return r.table == misfit.Table }) {
			return err
		}
		if err := a.removeRows(misfit.Table); err != nil {
			return err
		}
		leftOut, err = a.tx.DB.Schema().ApplyAlteration(alteration)
	}
	for _, t := range a.dropped() {
		t.Drop()
	}
	// A site that has just joined is warned of what extraction would have said, and only this once.
	say := a.tx.Logger.Info
	if len(catalog.CapturedTables(a.former)) == 0 {
		say = a.tx.Logger.Warn
	}
	for _, sentence := range leftOut {
		say(sentence)
	}
	return nil
}

// alteration says what is to become of each table, and first saves the rows that this would harm.
func (a *definitionApplier) alteration() (alteration engine.Alteration, err error) {
	alteration = engine.Alteration{From: a.last.Dump, To: a.def.Dump, KeepVersion: a.def.LocalVersion || a.former.LocalVersion}
	for _, t := range a.dropped() {
		alteration.Tables = append(alteration.Tables, engine.AlteredTable{Here: t, Was: a.lastDefined(catalog.Pair{Here: t, Defined: t})})
		err := a.tx.DB.Rows(t).Scan(func(row change.Row) error {
			return a.keepOwnValues(t, change.Insert, row, a.parent.Name+" has dropped the table")
		})
		if err != nil {
			return alteration, err
		}
	}
	for _, p := range a.pairs {
		if p.Here == nil || p.Here.Unfit == catalog.Gone {
			continue
		}
		if ownTable := !p.Here.Inherited && p.Here.ID != p.Defined.ID && p.Here.ID != p.Defined.Was; ownTable {
			continue
		}
		t := engine.AlteredTable{Here: p.Renumbered(p.Here), Was: a.lastDefined(p), Now: p.Defined, Initial: a.def.Initial.Row(p.Defined)}
		alteration.Tables = append(alteration.Tables, t)
		switch {
		case slices.ContainsFunc(t.Now.Key, func(i int) bool { return t.Here.Position(t.Now.Columns[i].ID) < 0 }):
			err = a.removeRows(t.Here) // The key is a new column, and this database would pick other values for it.
		case p.Here.Inherited && len(t.Now.Uniques) > len(t.Was.Uniques):
			// Of two rows that clash, the one that the consolidated site has not seen yet must make way.
			err = a.withUnsent(func(unsent apply.ShareChange) error { return unsent.Withdraw(p.Here.ID) })
		}
		if err != nil {
			return alteration, err
		}
	}
	return alteration, nil
}

// removeRows empties a table into a.removed.
func (a *definitionApplier) removeRows(t *catalog.Table) error {
	removed := &removedRows{rows: a.tx.Store.Temp.Spool(), table: t}
	a.removed = append(a.removed, removed)
	return EmptyTable(a.tx, t, removed.rows.Add)
}

// EmptyTable deletes a table's rows, after passing them all to visit. Nothing is logged.
func EmptyTable(tx *site.Tx, t *catalog.Table, visit func(change.Row) error) error {
	rows, identities := tx.DB.Rows(t), tx.Store.Temp.Spool()
	err := rows.Scan(func(row change.Row) error {
		if err := visit(row); err != nil {
			return err
		}
		return identities.Add(t.Identity(row))
	})
	if err != nil {
		return err
	}
	return identities.Drain(func(identity change.Row) error {
		_, err := rows.Delete(identity)
		return err
	})
}

// useNextCatalog lets the altered tables be written before capture is installed on them.
func (a *definitionApplier) useNextCatalog() {
	replicated := catalog.TablesToCapture(a.next)
	a.tx.DB.Capture().Use(slices.DeleteFunc(slices.Clone(a.next.Tables), func(t *catalog.Table) bool { return !replicated[t.ID] }))
}

// putBack returns to an altered table the rows that it takes. Each of the others is either as
// the consolidated site had it, or on its way there. So it is enough to ask for it.
func (a *definitionApplier) putBack(removed *removedRows) error {
	t, all := a.next.TableByID(removed.table.ID), removed.rows
	a.useNextCatalog()
	initial := a.def.Initial.Row(t)
	removed.rows = a.tx.Store.Temp.Spool()
	return all.Drain(func(old change.Row) error {
		row := t.Lay(removed.table, old)
		for i, c := range t.Columns {
			if !row[i].Present() && initial != nil {
				row[i] = initial[i]
			}
			if !row[i].Present() {
				row[i], _ = c.Filling()
			}
		}
		err := error(&engine.ConstraintError{Reason: "the table has a new key"})
		if !slices.ContainsFunc(t.Key, func(i int) bool { return !row[i].Present() }) {
			_, err = a.tx.DB.Rows(t).Insert(row)
		}
		refusal, refused := errors.AsType[*engine.ConstraintError](err)
		if !refused {
			return err
		}
		if err := removed.rows.Add(row); err != nil {
			return err
		}
		reason := fmt.Sprintf("the row no longer fitted the table once %s had changed that (%s)", a.parent.Name, refusal.Reason)
		return a.keepOwnValues(t, change.Update, t.Lay(removed.table, old), reason)
	})
}

func (a *definitionApplier) keepOwnValues(t *catalog.Table, op change.Op, row change.Row, reason string) error {
	session := a.tx.NewSession(nil)
	err := session.KeepOwnValues(t, op, row, reason)
	a.held += session.Held
	return err
}
