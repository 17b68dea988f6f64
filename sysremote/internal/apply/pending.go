package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// eachLogged calls each for the entries of a stream's log after a commit, in order.
func (s *Session) eachLogged(stream store.Stream, after offsets.Offset, each func(*route.Table, *change.Change) error) error {
	var block message.Block
	return s.Store.Queue(stream, after, func(e store.Entry) (bool, error) {
		encoded, err := s.Store.Block(e)
		if err == nil {
			err = block.Decode([]byte(encoded), s.Plan.Describe, true)
		}
		for _, tx := range block.Transactions {
			for i := 0; err == nil && i < len(tx.Changes) && (tx.Commit.Offset == 0 || tx.Commit.Offset > after); i++ {
				if t := s.Plan.Table(tx.Changes[i].Table); t != nil {
					err = each(t, &tx.Changes[i])
				}
			}
		}
		return true, err
	})
}

// Pending is a remote's own work that a restored consolidated site may never have had. The remote
// sends its rows as they were without it, and then the work, to be settled like any other.
type Pending struct {
	changes *store.Spool
	// before holds, for each row that the work concerns, how many there were and then their values.
	before *store.Scratch
	// names lists those rows by table.
	names map[change.TableID]*store.Spool
}

// Pending reads it from the log for the consolidated site, which has applied that as far as had.
func (s *Session) Pending(streams []*store.User, had offsets.Vector) (*Pending, error) {
	p := &Pending{changes: s.Store.Spool(), before: s.Store.Scratch(), names: map[change.TableID]*store.Spool{}}
	share, undone := s.Plan.Share(streams[0].Peer), s.Store.Spool()
	for _, u := range streams {
		err := s.eachLogged(u.Stream, had[u.Channel], func(t *route.Table, c *change.Change) error {
			if c.Op > change.Delete || !wellFormed(t, c) {
				return nil
			}
			if err := p.changes.Add(packed(c)); err != nil {
				return err
			}
			return undone.Add(packed(c))
		})
		if err != nil {
			return nil, err
		}
	}
	for place := undone.Len() - 1; place >= 0; place-- {
		entry, err := undone.Take(place)
		if err != nil {
			return nil, err
		}
		t, c := unpark(s.Plan, entry)
		if v := share.View(t.ID); v != nil {
			if p.names[t.ID] == nil {
				p.names[t.ID] = s.Store.Spool()
			}
			if err := p.undo(v, c); err != nil {
				return nil, err
			}
		}
	}
	return p, undone.Drain(nil)
}

// undo takes back what is left of a change. A value that has since been overwritten from above stays.
func (p *Pending) undo(v *route.View, c *change.Change) error {
	if c.Op == change.Update && len(rowsOf(v.Table, c)) == 1 {
		return p.edit(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
			for i := range row {
				if c.New[i].Present() && row[i] == c.New[i] {
					row[i] = c.Old[i]
				}
			}
			return row, count
		})
	}
	if made := c.New; made != nil {
		if c.Old != nil {
			made = c.Old.With(made)
		}
		err := p.edit(v, made, func(row change.Row, count int64) (change.Row, int64) {
			if count > 0 && row.Matches(made) {
				count--
			}
			return row, count
		})
		if err != nil {
			return err
		}
	}
	if c.Old == nil {
		return nil
	}
	return p.edit(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
		if count > 0 && v.Keyed(c.Old) {
			return row, count
		}
		return c.Old, count + 1
	})
}

// edit changes what is known of the rows that have the identity of one.
func (p *Pending) edit(v *route.View, one change.Row, edit func(row change.Row, count int64) (change.Row, int64)) error {
	name := v.RowName(one)
	row, count, known, err := p.get(name)
	if err == nil && !known {
		if row, count, err = v.Find(v.Identity(one)); err != nil {
			return err
		}
		row, err = slices.Clone(v.Project(row)), p.names[v.ID].Add(change.Row{change.BlobOf(name)})
	}
	if err != nil {
		return err
	}
	row, count = edit(row, count)
	return p.before.Put(name, append(change.Row{change.Int(count)}, row...).Encode())
}

func (p *Pending) get(name string) (row change.Row, count int64, known bool, err error) {
	encoded, err := p.before.Get(name)
	if encoded == "" {
		return nil, 0, false, err
	}
	if row, err = change.DecodeRow(encoded); err != nil {
		return nil, 0, false, err
	}
	return row[1:], row[0].Int(), true, nil
}

// scan calls each for the rows of a view as they were without the work.
func (p *Pending) scan(v *route.View, each func(change.Row, change.Flags) error) error {
	names := p.names[v.ID]
	err := v.Scan(func(row change.Row) error {
		if row = v.Project(row); names != nil {
			if _, _, known, err := p.get(v.RowName(row)); known || err != nil {
				return err
			}
		}
		return each(row, 0)
	})
	if err != nil || names == nil {
		return err
	}
	return names.Drain(func(name change.Row) error {
		row, count, _, err := p.get(name[0].Bytes())
		for ; err == nil && count > 0; count-- {
			err = each(row, 0)
		}
		return err
	})
}

// SendRows logs the whole share as it was without the work. The Log has the consolidated site as its origin.
func (p *Pending) SendRows(s *Session) error {
	for _, v := range s.Plan.Share(s.Plan.Catalog().Parent().Name).Views() {
		if err := s.sendUp(v, p.scan); err != nil {
			return err
		}
	}
	return p.before.Clear()
}

// SendWork logs the work again, which must be in a later transaction.
func (p *Pending) SendWork(s *Session) error {
	return p.changes.Drain(func(entry change.Row) error {
		_, c := unpark(s.Plan, entry)
		return s.Log.Tell(c)
	})
}
