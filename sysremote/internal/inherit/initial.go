package inherit

import (
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The consolidated site sends only the values of a new column that differ from the definition's initial one.
// So every row must get that here, whatever this database has made of the column's default.

// findUnfilled lists the tables that have initial values, and those among them in which all such columns are new to this database.
func (a *definitionApplier) findUnfilled() error {
	for _, p := range a.pairs {
		initial := a.def.Initial[p.Defined.ID]
		if p.Here == nil || len(initial) == 0 {
			continue
		}
		a.unfilled = append(a.unfilled, p.Defined.ID)
		isHere := func(c catalog.Column) bool { return initial[c.ID] != nil }
		if !a.migrated && !slices.ContainsFunc(p.Renumbered(p.Here).Columns, isHere) {
			a.widened = append(a.widened, p.Defined.ID)
		}
	}
	return nil
}

// fillAtOnce sets the columns that nobody can have written or been sent. It logs nothing, and so comes before remotes are told of them.
func (a *definitionApplier) fillAtOnce() error {
	for _, id := range a.widened {
		t := a.next.TableByID(id)
		a.useNextCatalog()
		filler, fills := a.tx.DB.Rows(t).(engine.Filler)
		values := a.def.Initial.Row(t)
		if !fills || values == nil {
			continue
		}
		if done, err := filler.Fill(values); err != nil {
			return err
		} else if done {
			a.unfilled = slices.DeleteFunc(a.unfilled, func(other change.TableID) bool { return other == id })
		}
	}
	return nil
}

// fillByRow sets the other columns, after what this site had in them has been sent up.
func (a *definitionApplier) fillByRow() error {
	for _, id := range a.unfilled {
		t := a.tx.Plan.Describe(id)
		if values := a.def.Initial.Row(t); values != nil && t.Unfit == "" {
			if err := a.withUnsent(func(unsent apply.ShareChange) error { return unsent.Fill(id, values) }); err != nil {
				return err
			}
		}
	}
	return nil
}
