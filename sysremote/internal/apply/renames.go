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
func (r *Retrier) asDeclared(e *store.Exception) (_ *store.Exception, renamed bool) {
	declared, translated := r.session.Plan.Catalog(), *e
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
func (r *Retrier) holdWhatIsStillGone(e *store.Exception) error {
	t := r.session.Plan.Table(e.TableID)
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
	_, err := holdDroppedColumns(r.session, e.Site, t, c)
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

// earlyValues holds retried updates of renamed columns until the inserts of their rows are retried.
type earlyValues struct {
	// The Time of each update is its exception's id. places gives each row's place among them, plus 1.
	updates *store.Spool
	places  *store.SpillMap
}

// add fails if the row has such an update already.
func (v earlyValues) add(t *route.Table, update *change.Change, exception int64) error {
	name := t.RowName(update.Old)
	if place, err := v.places.Count(name); err != nil {
		return err
	} else if place != 0 {
		return errRowGone
	}
	update.Time = exception
	if err := v.updates.Add(update.Pack()); err != nil {
		return err
	}
	_, err := v.places.AddCount(name, v.updates.Len())
	return err
}

// complete returns a row that is about to be inserted, with the values that wait for it.
func (v earlyValues) complete(t *route.Table, row change.Row) (change.Row, error) {
	name := t.RowName(row)
	place, err := v.places.Count(name)
	if place == 0 || err != nil {
		return row, err
	}
	packed, err := v.updates.Take(place - 1)
	if err != nil {
		return nil, err
	}
	_, err = v.places.AddCount(name, -place)
	return row.With(change.Unpack(packed).New), err
}

// close fails if an update still waits.
func (v earlyValues) close() error {
	err := v.updates.Drain(func(packed change.Row) error {
		return fmt.Errorf("exception %d still cannot be applied, so nothing was changed: its row is missing; "+
			"retry it together with the exception that has the row", change.Unpack(packed).Time)
	})
	if err != nil {
		return err
	}
	return v.places.Clear()
}
