package apply

import (
	"fmt"
	"slices"

	"example.org/dbremote/internal/remedy"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/store"
)

// A rebuild can hide a rename, so that a table or column counts as dropped, and what remotes have written to it is held.
// Once the rename is declared, their changes and the exceptions go to the new table or column.

// followRenames translates a remote's change by the declared renames, and returns its table.
func (a *remoteApplier) followRenames(t *route.Table, c *change.Change) *route.Table {
	declared := a.session.Plan.Catalog()
	if len(declared.Renames) == 0 || !isWrite(c) {
		return t
	}
	to := a.session.Plan.Table(declared.Renamed(catalog.Place{Table: t.ID}).Table)
	fits, moved := true, false
	translate := func(row change.Row) (translated change.Row) {
		if row != nil {
			translated = make(change.Row, len(to.Wide.Columns))
		}
		for i, v := range row {
			from := catalog.Place{Table: t.ID, Column: t.Wide.Columns[i].ID}
			place := declared.Renamed(from)
			at := to.Wide.Position(place.Column)
			if fits = fits && at >= 0; fits && v.Present() {
				translated[at], moved = v, moved || place != from
			}
		}
		return translated
	}
	old, updated := translate(c.Old), translate(c.New)
	if !fits || !moved {
		return t
	}
	c.Table, c.Old, c.New = to.ID, old, updated
	a.remote.resync[to.ID] = true // The remote has dropped these values with their table or column.
	return to
}

// asDeclared returns an exception as it is after the declared renames, and whether they concern it.
func (s *Session) asDeclared(e *store.Exception) (_ *store.Exception, renamed bool) {
	declared, translated := s.Plan.Catalog(), *e
	translated.TableID = declared.Renamed(catalog.Place{Table: e.TableID}).Table
	for _, cells := range []*store.Cells{&translated.Old, &translated.New, &translated.Kept} {
		*cells = slices.Clone(*cells)
		for i, cell := range *cells {
			from := catalog.Place{Table: e.TableID, Column: cell.Column}
			to := declared.Renamed(from)
			(*cells)[i].Column, renamed = to.Column, renamed || to != from
		}
	}
	return &translated, renamed
}

// holdWhatIsStillGone takes the values of dropped columns out of an exception, and keeps them as one of their own.
func (s *Session) holdWhatIsStillGone(e *store.Exception) error {
	t := s.Plan.Table(e.TableID)
	if t.Unfit == catalog.Gone {
		return nil
	}
	row := func(cells store.Cells) (row change.Row) {
		if len(cells) > 0 {
			row, _ = cells.Row(t.Wide)
		}
		return row
	}
	c := &change.Change{Op: e.Op, Old: row(e.Old), New: row(e.New)}
	_, err := holdDroppedColumns(s, e.Site, t, c)
	e.Old, e.New = store.CellsOf(t.Table, c.Old), store.CellsOf(t.Table, c.New)
	return err
}

func declareAndRetry(statements string) string {
	return ". If it was renamed, and this is the right name, " + remedy.SQL(statements) + ". Then retry"
}

// tableRenameAdvice ends the reason why a change to a dropped table is held. It is empty if no table can have taken its place.
func tableRenameAdvice(c *catalog.Catalog, dropped *catalog.Table) string {
	successor := catalog.LikelySuccessor(c, dropped)
	if successor == nil {
		return ""
	}
	return declareAndRetry(fmt.Sprintf("DECLARE TABLE %s RENAMED TO %s;",
		sqltoken.QuoteName(dropped.LastName()), sqltoken.QuoteName(successor.Name)))
}

// columnRenameAdvice is tableRenameAdvice for the dropped columns that a row of t.Wide has values for.
func columnRenameAdvice(t *route.Table, written change.Row) (advice string) {
	for i, old := range t.Former {
		if at, successor := len(t.Columns)+i, t.Position(old.Successor); successor >= 0 && at < len(written) && written[at].Present() {
			advice += fmt.Sprintf(" DECLARE COLUMN %s OF %s RENAMED TO %s;",
				sqltoken.QuoteName(old.Name), sqltoken.QuoteName(t.Name), sqltoken.QuoteName(t.Columns[successor].Name))
		}
	}
	if advice == "" {
		return ""
	}
	return declareAndRetry(advice[1:])
}
