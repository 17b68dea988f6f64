package apply

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Unsent holds the changes of a site that is about to be made anew in the same database. It goes by
// the names of tables and columns, since their ids may be others then. It lasts for one transaction.
type Unsent struct {
	changes *store.Spool
	// tables describes them as the former site had them.
	tables map[change.TableID]*catalog.Table
	// rows holds the names of their rows at the new site, once that has been asked.
	rows *store.SpillMap
}

// sentWhole marks a row that goes up as an insert, in place of its changes.
const sentWhole = "whole"

// NewUnsent returns an empty list.
func NewUnsent(st *store.Store) *Unsent {
	return &Unsent{changes: st.Temp.Spool(), tables: map[change.TableID]*catalog.Table{}}
}

// Add appends an insert, update or delete to a table of the former site, in the form in which it would go up.
func (u *Unsent) Add(t *catalog.Table, c *change.Change) error {
	u.tables[c.Table] = t
	return u.changes.Add(c.PackNamed())
}

// AddLogged appends the writes in a stream's log after a commit. own is the origin of the site's own, or 0 if they are to have no name.
func (u *Unsent) AddLogged(s *Session, stream store.Stream, after offsets.Offset, own change.Origin) error {
	return eachLogged(s, stream, after, func(c loggedChange) error {
		if !c.writesRow() {
			return nil
		}
		if c.Flags &^= change.Recovered; own != 0 {
			c.Name = c.nameUnder(own)
		}
		return u.Add(c.table.Table, c.Change)
	})
}

// each calls fits for the changes as the site's tables now are, and unfit for those that these have no place for.
func (u *Unsent) each(s *Session, fits func(*route.Table, *change.Change) error, unfit func(*catalog.Table, *change.Change) error) error {
	c := s.Plan.Catalog()
	share := s.Plan.Share(c.Parent().Name)
	for i := range u.changes.Len() {
		packed, err := u.changes.At(i)
		if err != nil {
			return err
		}
		former := change.UnpackNamed(packed)
		was := u.tables[former.Table]
		now := c.TableByID(was.ID)
		if named := c.Table(was.Name); named != nil && named.Inherited {
			now = named
		}
		var v *route.View
		if now != nil {
			v = share.View(now.ID)
		}
		if laid := layOut(was, v, former); laid != nil {
			err = fits(v.Table, laid)
		} else {
			err = unfit(was, former)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// layOut returns a change to a former table as one to a view, or nil if that lacks a column which it has a value for.
func layOut(was *catalog.Table, v *route.View, c *change.Change) *change.Change {
	if v == nil {
		return nil
	}
	laid := *c
	laid.Table = v.Table.ID
	for _, row := range []*change.Row{&laid.Old, &laid.New} {
		if *row == nil {
			continue
		}
		values := make(change.Row, len(v.Table.Columns))
		for i, value := range *row {
			at := v.Table.Column(was.Columns[i].Name)
			if fits := at >= 0 && v.Visible(at); fits {
				values[at] = value
			} else if row == &laid.New && value.Kind() > change.Null {
				return nil
			}
		}
		*row = values
	}
	if !identifiesRow(v.Table, &laid) {
		return nil
	}
	return &laid
}

// touches reports whether a change is to the named row.
func (u *Unsent) touches(s *Session, name string) (bool, error) {
	if u == nil {
		return false, nil
	}
	if u.rows == nil {
		u.rows = s.Store.Temp.SpillMap()
		note := func(t *route.Table, c *change.Change) (err error) {
			for _, row := range rowsOf(t, c) {
				if err == nil {
					err = u.rows.Put(t.RowName(row), "1")
				}
			}
			return err
		}
		if err := u.each(s, note, func(*catalog.Table, *change.Change) error { return nil }); err != nil {
			return false, err
		}
	}
	found, err := u.rows.Get(name)
	return found != "", err
}

// Send logs the changes for the consolidated site, which is the Log's origin, and asks for their rows, which may be behind here.
func (u *Unsent) Send(s *Session) error {
	parent := s.Plan.Catalog().Parent().Name
	writer := newConsolidatedWriter(s, parent)
	send := func(t *route.Table, c *change.Change) (err error) {
		if u.rows != nil {
			if state, err := u.rows.Get(t.RowName(rowOf(c))); state == sentWhole || err != nil {
				return err
			}
		}
		err = s.toPeer().Add(c)
		for _, row := range rowsOf(t, c) {
			if err == nil {
				err = writer.ask(t, row)
			}
		}
		return err
	}
	return u.each(s, send, func(t *catalog.Table, c *change.Change) error {
		return keepUnsent(s, t, c, "its table is no longer shared with "+parent+" as it was then")
	})
}

// KeepDeletes makes exceptions of the deletes, at a site whose rows will all be compared with its consolidated site's.
func (u *Unsent) KeepDeletes(s *Session) error {
	return u.changes.Drain(func(packed change.Row) error {
		if c := change.UnpackNamed(packed); c.Op == change.Delete {
			return keepUnsent(s, u.tables[c.Table], c, "the row may come back")
		}
		return nil
	})
}

func keepUnsent(s *Session, t *catalog.Table, c *change.Change, why string) error {
	return s.Store.Exceptions.Add(store.Exception{
		Time: s.Now, Kind: store.Held, Site: s.siteName(), Table: t.Name, TableID: t.ID, Op: c.Op,
		Old: store.CellsOf(t, c.Old), New: store.CellsOf(t, c.New), Reason: "it had not been sent when this site was made anew, and " + why,
	})
}
