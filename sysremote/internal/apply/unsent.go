package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Unsent keeps a remote's own work safe while its share changes. The Session's Log has
// the consolidated site as its origin.
type Unsent struct {
	parent *fromParent
	// seen is how far the consolidated site had applied our log when it changed the share.
	seen offsets.Vector
}

// Unsent returns one. unseen belongs to the consolidated site.
func (s *Session) Unsent(unseen *Unseen, seen offsets.Vector) Unsent {
	unseen.stale = true
	return Unsent{parent: &fromParent{Session: s, unseen: unseen, share: s.Plan.Share(unseen.peer)}, seen: seen}
}

// scan calls each for every row of an inherited table, and says whether a change to it is on its way up.
func (u Unsent) scan(id change.TableID, each func(t *route.Table, row change.Row, onItsWay bool) error) error {
	v := u.parent.share.View(id)
	return v.Scan(func(row change.Row) error {
		changed, err := u.parent.changedSince(v.RowName(v.Project(row)), u.seen)
		if err != nil {
			return err
		}
		return each(v.Table, row, changed)
	})
}

// OfferRows sends up the rows that a table had before it joined the share.
func (u Unsent) OfferRows(id change.TableID) error {
	return u.scan(id, func(_ *route.Table, row change.Row, onItsWay bool) error {
		if onItsWay {
			return nil
		}
		return u.parent.Log.Offer(&change.Change{Op: change.Insert, Table: id, New: row})
	})
}

// OfferColumns sends up the values that this site's own columns had before they joined the share.
func (u Unsent) OfferColumns(id change.TableID, columns []catalog.Column) error {
	return u.scan(id, func(t *route.Table, row change.Row, _ bool) error {
		return u.parent.Log.Offer(&change.Change{Op: change.Update, Table: id, Old: unwritten(t.Table, row, columns), New: row})
	})
}

// unwritten returns a row as it would be if nobody had written some of its columns.
func unwritten(t *catalog.Table, row change.Row, columns []catalog.Column) change.Row {
	without := slices.Clone(row)
	for _, c := range columns {
		i := t.Position(c.ID)
		if v, filled := c.Filling(); filled {
			without[i] = v
		} else if row[i].String() != c.Default {
			without[i] = change.NullValue()
		}
	}
	return without
}

// OfferSince sends up a change that was made since this site's own migration, as far as it concerns
// the columns which that added, or the whole table if columns is nil. The migration may have come
// after the change at the consolidated site, and made something else of the row: so it is asked for.
func (u Unsent) OfferSince(c *change.Change, columns []catalog.Column) error {
	p := u.parent
	if columns == nil {
		return p.Log.Offer(c)
	}
	if c.New == nil {
		return nil
	}
	t := p.Plan.Table(c.Table)
	old := unwritten(t.Table, c.New, columns)
	if c.Old != nil {
		for _, column := range columns {
			old[t.Position(column.ID)] = c.Old[t.Position(column.ID)]
		}
	}
	if err := p.Log.Offer(&change.Change{Op: change.Update, Table: c.Table, Old: old, New: c.New}); err != nil {
		return err
	}
	return p.ask(t, c.New)
}

// AskMigrated asks for the rows of a table that the consolidated site's migration cannot have treated
// as this site's did: those with changes on their way up, and those whose changes were refused here.
func (u Unsent) AskMigrated(id change.TableID) error {
	p := u.parent
	err := p.eachRefused(p.unseen.peer, id, func(e *store.Exception) error {
		if err := p.AskAgain(e); err != nil {
			return err
		}
		return p.Store.DropException(e.ID)
	})
	if err != nil {
		return err
	}
	return u.scan(id, func(t *route.Table, row change.Row, onItsWay bool) error {
		if !onItsWay {
			return nil
		}
		return p.ask(t, row)
	})
}

// Ask has a row restated that this site could not keep.
func (u Unsent) Ask(id change.TableID, row change.Row) error {
	if t := u.parent.Plan.Table(id); hasKey(t, row) {
		return u.parent.ask(t, row)
	}
	return nil
}

// Withdraw removes the rows with changes on their way up, and asks for them again. The
// others are as the consolidated site has them, and so keep any rule that it has added.
func (u Unsent) Withdraw(id change.TableID) error {
	p, doomed := u.parent, u.parent.Store.Spool()
	err := u.scan(id, func(_ *route.Table, row change.Row, onItsWay bool) error {
		if !onItsWay {
			return nil
		}
		return doomed.Add(row)
	})
	if err != nil {
		return err
	}
	t := p.Plan.Table(id)
	return doomed.Drain(func(row change.Row) error {
		if err := p.ask(t, row); err != nil {
			return err
		}
		return p.delete(t, row)
	})
}
