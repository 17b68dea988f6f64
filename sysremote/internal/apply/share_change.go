package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// ShareChange keeps a remote's own data safe while its share changes: the rows and columns that it had before they joined
// the share, and its changes that are still on their way up. The Session's Log has the consolidated site as its origin.
type ShareChange struct {
	session *Session
	writer  consolidatedWriter
	unseen  *UnseenIndex
	// seen is how far the consolidated site had applied our log when it changed the share.
	seen offsets.Vector
}

// NewShareChange returns one. unseen belongs to the consolidated site.
func (s *Session) NewShareChange(unseen *UnseenIndex, seen offsets.Vector) ShareChange {
	unseen.stale = true
	return ShareChange{session: s, writer: newConsolidatedWriter(s, unseen.peer), unseen: unseen, seen: seen}
}

// scan calls each for the rows of an inherited table that have a change on its way up, or for those that have none.
func (u ShareChange) scan(id change.TableID, inFlight bool, each func(change.Row) error) error {
	v := u.writer.share.View(id)
	return v.Table.Rows.Scan(func(row change.Row) error {
		changed, err := u.unseen.refreshTouched(u.session.Plan, v.Table.RowName(v.Project(row)), u.seen)
		if err != nil || changed != inFlight {
			return err
		}
		return each(row)
	})
}

// OfferRows sends up the rows that a table had before it joined the share.
func (u ShareChange) OfferRows(id change.TableID) error {
	return u.scan(id, false, func(row change.Row) error {
		return u.session.toPeer().SendUp(&change.Change{Op: change.Insert, Flags: change.Offered, Table: id, New: row})
	})
}

// OfferTable is OfferRows for a table of which only the consolidated site can tell which rows are new.
func (u ShareChange) OfferTable(id change.TableID) error { return u.session.SendUp(id, 0) }

// OfferColumns sends up the values that this site's own columns had before they joined the share.
func (u ShareChange) OfferColumns(id change.TableID, columns []catalog.Column) error {
	t := u.session.Plan.Table(id)
	return t.Rows.Scan(func(row change.Row) error {
		return u.session.toPeer().SendUp(&change.Change{Op: change.Update, Table: id, Old: unwritten(t, row, columns), New: row})
	})
}

// unwritten returns a row as it would be if nobody had written some of its columns.
func unwritten(t *route.Table, row change.Row, columns []catalog.Column) change.Row {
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

// OfferSince sends up a change that was made since this site's own migration, as far as it concerns the
// columns which that added, or whole if columns is nil. The consolidated site may have had the rest of the change
// before its own migration, which may then have made something else of the row. So the row is asked for too.
func (u ShareChange) OfferSince(c *change.Change, columns []catalog.Column) error {
	if columns == nil {
		return u.session.toPeer().SendUp(c)
	}
	if c.New == nil {
		return nil
	}
	t := u.session.Plan.Table(c.Table)
	old := unwritten(t, c.New, columns)
	if c.Old != nil {
		for _, column := range columns {
			old[t.Position(column.ID)] = c.Old[t.Position(column.ID)]
		}
	}
	if err := u.session.toPeer().SendUp(&change.Change{Op: change.Update, Table: c.Table, Old: old, New: c.New}); err != nil {
		return err
	}
	return u.writer.ask(t, c.New)
}

// AskMigrated asks for the rows of a table that the consolidated site's migration cannot have treated
// as this site's did: those with changes on their way up, and those whose changes are held here.
func (u ShareChange) AskMigrated(id change.TableID) error {
	s := u.session
	err := s.eachRetriable(u.unseen.peer, id, func(e *store.Exception) error {
		if err := s.AskAgain(e); err != nil {
			return err
		}
		return s.Store.Exceptions.Drop(e.ID)
	})
	if err != nil {
		return err
	}
	return u.scan(id, true, func(row change.Row) error { return u.writer.ask(s.Plan.Table(id), row) })
}

// Fill gives the values present in set to all rows of a table. It asks for those that have changes on their way up, or are refused.
func (u ShareChange) Fill(id change.TableID, set change.Row) error {
	s := u.session
	v, rows := u.writer.share.View(id), s.Store.Temp.Spool()
	t := v.Table
	err := t.Rows.Scan(func(row change.Row) error {
		if row.Matches(set) {
			return nil
		}
		changed, err := u.unseen.refreshTouched(s.Plan, t.RowName(v.Project(row)), u.seen)
		if err != nil {
			return err
		} else if changed {
			return u.writer.ask(t, row)
		}
		return rows.Add(row)
	})
	if err != nil {
		return err
	}
	return rows.Drain(func(row change.Row) error {
		_, err := s.update(t, row, set, 0)
		if engine.AsConstraintError(err) != nil {
			return u.writer.ask(t, row.With(set))
		}
		return err
	})
}

// Ask has a row restated that this site could not keep.
func (u ShareChange) Ask(id change.TableID, row change.Row) error {
	if t := u.session.Plan.Table(id); hasKey(t, row) {
		return u.writer.ask(t, row)
	}
	return nil
}

// Withdraw removes the rows with changes on their way up, and asks for them again. The other
// rows are as the consolidated site has them, so they satisfy any constraint that it has added.
func (u ShareChange) Withdraw(id change.TableID) error {
	t, rows := u.session.Plan.Table(id), u.session.Store.Temp.Spool()
	if err := u.scan(id, true, rows.Add); err != nil {
		return err
	}
	return rows.Drain(func(row change.Row) error {
		if err := u.writer.ask(t, row); err != nil {
			return err
		}
		return u.session.evictForNow(t, row, "the row was taken out until "+u.unseen.peer+" had judged its changes by a new unique constraint")
	})
}
