package apply

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// UnconfirmedChanges is a remote's own changes that a restored consolidated site may never have had. The remote
// uploads its rows as they were without them, and then sends the changes, to be judged like any other.
type UnconfirmedChanges struct {
	changes *store.Spool
	// before holds, by name, each changed row as it was without the changes, and how many of it there were.
	before *store.SpillMap
	// names lists those rows by table.
	names map[change.TableID]*store.Spool
}

// UnconfirmedChanges reads them from the log for the consolidated site, which has applied that log as far as applied says.
func (s *Session) UnconfirmedChanges(streams []*store.StreamState, applied offsets.Vector) (*UnconfirmedChanges, error) {
	p := &UnconfirmedChanges{changes: s.Store.Temp.Spool(), before: s.Store.Temp.SpillMap(), names: map[change.TableID]*store.Spool{}}
	share, toUndo := s.Plan.Share(streams[0].Peer), s.Store.Temp.Spool()
	for _, u := range streams {
		err := s.eachLogged(u.Stream, applied[u.Channel], func(t *route.Table, c *change.Change) error {
			if !isWrite(c) || !identifiesRow(t, c) {
				return nil
			}
			if err := p.changes.Add(c.Pack()); err != nil {
				return err
			}
			return toUndo.Add(c.Pack())
		})
		if err != nil {
			return nil, err
		}
	}
	for place := toUndo.Len() - 1; place >= 0; place-- {
		packed, err := toUndo.Take(place)
		if err != nil {
			return nil, err
		}
		c := change.Unpack(packed)
		if v := share.View(c.Table); v != nil {
			if p.names[c.Table] == nil {
				p.names[c.Table] = s.Store.Temp.Spool()
			}
			if err := p.undo(v, c); err != nil {
				return nil, err
			}
		}
	}
	return p, toUndo.Drain(nil)
}

// eachLogged calls each for the entries of a stream's log after a commit, in order.
func (s *Session) eachLogged(stream store.Stream, after offsets.Offset, each func(*route.Table, *change.Change) error) error {
	var block message.Block
	return s.Store.Log.Queue(stream, after, func(e store.Entry) (bool, error) {
		encoded, err := s.Store.Log.Block(e)
		if err == nil {
			err = block.Decode([]byte(encoded), s.Plan.Describe, true)
		}
		for _, tx := range block.Transactions {
			isLater := tx.Commit.Offset == 0 || tx.Commit.Offset > after
			for i := 0; isLater && err == nil && i < len(tx.Changes); i++ {
				if t := s.Plan.Table(tx.Changes[i].Table); t != nil {
					err = each(t, &tx.Changes[i])
				}
			}
		}
		return true, err
	})
}

// undo takes a change back in p.before. A value that the consolidated site has since overwritten stays.
func (p *UnconfirmedChanges) undo(v *route.View, c *change.Change) error {
	rows := rowsOf(v.Table, c)
	if c.Op == change.Update && len(rows) == 1 {
		return p.modify(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
			for i := range row {
				if c.New[i].Present() && row[i] == c.New[i] {
					row[i] = c.Old[i]
				}
			}
			return row, count
		})
	}
	// What is left has made a row, removed one, or both.
	if made := rows[len(rows)-1]; c.New != nil {
		err := p.modify(v, made, func(row change.Row, count int64) (change.Row, int64) {
			if count > 0 && row.Matches(made) {
				count--
			}
			return row, count
		})
		if err != nil || c.Old == nil {
			return err
		}
	}
	return p.modify(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
		if count > 0 && v.Table.Keyed(c.Old) {
			return row, count
		}
		return c.Old, count + 1
	})
}

// modify changes what p.before holds for the identity of a row. That starts as what the table holds.
func (p *UnconfirmedChanges) modify(v *route.View, of change.Row, modify func(row change.Row, count int64) (change.Row, int64)) error {
	t := v.Table
	name := t.RowName(of)
	row, count, found, err := getCounted(p.before, name)
	if err == nil && !found {
		if row, count, err = t.Rows.Find(t.Identity(of)); err != nil {
			return err
		}
		row, err = slices.Clone(v.Project(row)), p.names[t.ID].Add(change.Row{change.BlobOf(name)})
	}
	if err != nil {
		return err
	}
	row, count = modify(row, count)
	return putCounted(p.before, name, row, count)
}

// scan sends the rows of a view as they were without the changes.
func (p *UnconfirmedChanges) scan(v *route.View, send func(change.Row, change.Flags) error) error {
	names := p.names[v.Table.ID]
	err := v.Table.Rows.Scan(func(row change.Row) error {
		if row = v.Project(row); names != nil {
			if _, _, changed, err := getCounted(p.before, v.Table.RowName(row)); changed || err != nil {
				return err
			}
		}
		return send(row, 0)
	})
	if err != nil || names == nil {
		return err
	}
	return names.Drain(func(name change.Row) error {
		row, count, _, err := getCounted(p.before, name[0].Bytes())
		for ; err == nil && count > 0; count-- {
			err = send(row, 0)
		}
		return err
	})
}

// SendRows uploads the whole share as it was without the changes. The Log has the consolidated site as its origin.
func (p *UnconfirmedChanges) SendRows(s *Session) error {
	for _, v := range s.Plan.Share(s.Plan.Catalog().Parent().Name).Views() {
		if err := s.logUpload(v.Table, 0, func(send func(change.Row, change.Flags) error) error { return p.scan(v, send) }); err != nil {
			return err
		}
	}
	return p.before.Clear()
}

// SendWork logs the changes again. That must be in a later transaction than the rows.
func (p *UnconfirmedChanges) SendWork(s *Session) error {
	return p.changes.Drain(func(packed change.Row) error { return s.Log.AddForOrigin(change.Unpack(packed)) })
}
