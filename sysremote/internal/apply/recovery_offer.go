package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// An Offer is what a remote has for its restored consolidated site: its rows as that site had last left them, and
// its own changes since. Those are sent after the rows, to be judged like any other.
type Offer struct {
	session *Session
	share   *route.Share
	uploads []change.TableID
	// unsettled holds the changes to send. applied holds those that the
	// consolidated site has applied since its restore, and which the rows are without as well.
	unsettled, applied *store.Spool
	// before holds, by name, each changed row as it was without the changes, and how many of it there were.
	before *store.SpillMap
	// names lists those rows by table.
	names map[change.TableID]*store.Spool
}

// NewOffer reads the changes from the log for the consolidated site, which has applied that log as far as seen says.
// uploads lists the tables that are UPLOAD ONLY. The session needs no Log.
func NewOffer(s *Session, streams []*store.StreamState, seen offsets.Vector, uploads []change.TableID) (*Offer, error) {
	temp := &s.Store.Temp
	o := &Offer{
		session: s, share: s.Plan.Share(streams[0].Peer), unsettled: temp.Spool(), applied: temp.Spool(), before: temp.SpillMap(),
		names: map[change.TableID]*store.Spool{}, uploads: uploads,
	}
	wiped, err := s.Memory().takeWiped(streams[0].Peer, seen)
	if err != nil {
		return nil, err
	}
	toUndo := temp.Spool()
	for _, st := range streams {
		settled, seen := st.Settlement.Settled, seen[st.Channel]
		if st.Recovery.Position == 0 {
			settled = seen
		}
		err := eachLogged(s, st.Stream, min(settled, seen), func(c loggedChange) error {
			return o.sort(c, st, c.place <= settled, c.place <= seen, wiped, toUndo)
		})
		if err != nil {
			return nil, err
		}
	}
	for place := toUndo.Len() - 1; place >= 0; place-- {
		packed, err := toUndo.Take(place)
		if err == nil {
			err = o.undo(change.UnpackNamed(packed))
		}
		if err != nil {
			return nil, err
		}
	}
	return o, cmp.Or(toUndo.Clear(), wiped.Clear())
}

// sort puts a logged change on the lists that it belongs on.
func (o *Offer) sort(c loggedChange, st *store.StreamState, settled, seen bool, wiped *store.SpillMap, toUndo *store.Spool) error {
	if c.table == nil || !isWrite(c.Change) && c.Op != change.Ask || !identifiesRow(c.table, c.Change) {
		return nil
	}
	c.Name, c.Flags = c.nameUnder(st.Recovery.Origin), c.Flags&^change.Recovered
	v, packed := o.share.View(c.Table), c.PackNamed()
	if settled {
		// It is in the log for a standby's sake. The rows tell of it, unless they have gone from here.
		if gone, err := o.hasLeft(v, st.Peer, c); !gone || err != nil {
			return err
		}
		return o.unsettled.Add(packed)
	}
	if v != nil {
		wipedAt, err := wiped.Count(c.table.RowName(rowOf(c.Change)))
		if err == nil && int64(c.place) > wipedAt {
			err = toUndo.Add(packed)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case c.Op == change.Ask:
		return nil
	case seen:
		return o.applied.Add(packed)
	}
	return o.unsettled.Add(packed)
}

func (o *Offer) hasLeft(v *route.View, peer string, c loggedChange) (bool, error) {
	if v == nil || c.Op == change.Ask {
		return c.Op != change.Ask, nil
	}
	rows := rowsOf(c.table, c.Change)
	row := rows[len(rows)-1]
	left, err := o.session.Store.LeftRows.Peers(c.Table, summary.KeyHash(c.table.Table, row))
	if err != nil || !left[peer] && !slices.Contains(o.uploads, c.Table) {
		return false, err
	}
	_, count, err := c.table.Rows.Find(c.table.Identity(row))
	return count == 0, err
}

// undo takes a change back in o.before. A value that the consolidated site has since overwritten stays.
func (o *Offer) undo(c *change.Change) error {
	v := o.share.View(c.Table)
	t := v.Table
	if c.Op == change.Ask {
		// The row may have had to give up a unique value, and a NULL in its place is not what anybody wrote.
		return o.modify(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
			for i := range row {
				if row[i].Kind() == change.Null && t.Keyed(row) {
					row[i] = change.Value{}
				}
			}
			return row, count
		})
	}
	rows := rowsOf(t, c)
	if c.Op == change.Update && len(rows) == 1 {
		return o.modify(v, c.Old, func(row change.Row, count int64) (change.Row, int64) { return o.withoutUpdate(t, row, c), count })
	}
	// What is left has made a row, removed one, or both.
	if made := rows[len(rows)-1]; c.New != nil {
		err := o.modify(v, made, func(row change.Row, count int64) (change.Row, int64) {
			if count > 0 && row.Matches(made) {
				count--
			}
			return row, count
		})
		if err != nil || c.Old == nil {
			return err
		}
	}
	return o.modify(v, c.Old, func(row change.Row, count int64) (change.Row, int64) {
		if count > 0 && t.Keyed(c.Old) {
			return row, count
		}
		return c.Old, count + 1
	})
}

// withoutUpdate takes an update back. Under SUM, what has come from above was added to it, so its difference is still there.
func (o *Offer) withoutUpdate(t *route.Table, row change.Row, c *change.Change) change.Row {
	for i := range row {
		switch {
		case !c.New[i].Present():
		case row[i] == c.New[i]:
			row[i] = c.Old[i]
		case t.BySum(i) && row[i].Present():
			if total, ok := addDifference(t.Columns[i], row[i], c.New[i], c.Old[i]); ok {
				row[i] = total
			}
		}
	}
	return row
}

// modify changes what o.before holds for the identity of a row. That starts as what the table holds.
func (o *Offer) modify(v *route.View, of change.Row, modify func(row change.Row, count int64) (change.Row, int64)) error {
	t := v.Table
	name := t.RowName(of)
	row, count, found, err := getCounted(o.before, name)
	if err == nil && !found {
		if row, count, err = t.Rows.Find(t.Identity(of)); err != nil {
			return err
		}
		if o.names[t.ID] == nil {
			o.names[t.ID] = o.session.Store.Temp.Spool()
		}
		row, err = slices.Clone(v.Project(row)), o.names[t.ID].Add(change.Row{change.BlobOf(name)})
	}
	if err != nil {
		return err
	}
	row, count = modify(row, count)
	return putCounted(o.before, name, row, count)
}

// Scan calls each for the rows of a view as they were without the changes.
func (o *Offer) Scan(v *route.View, each func(change.Row) error) error {
	t, names := v.Table, o.names[v.Table.ID]
	err := t.Rows.Scan(func(row change.Row) error {
		if row = v.Project(row); names != nil {
			if _, _, changed, err := getCounted(o.before, t.RowName(row)); changed || err != nil {
				return err
			}
		}
		if t.StaysHere(row) {
			return nil
		}
		return each(row)
	})
	for i := int64(0); err == nil && names != nil && i < names.Len(); i++ {
		name, failure := names.At(i)
		if failure != nil {
			return failure
		}
		var row change.Row
		var count int64
		for row, count, _, err = getCounted(o.before, name[0].Bytes()); err == nil && count > 0; count-- {
			err = each(row)
		}
	}
	return err
}

// Widen adds the rows of the changes that the consolidated site has applied. Its summary has them, and so may be equal by chance.
func (o *Offer) Widen(scope summary.Scope) error {
	for i := range o.applied.Len() {
		packed, err := o.applied.At(i)
		if err != nil {
			return err
		}
		c := change.UnpackNamed(packed)
		t := o.session.Plan.Table(c.Table)
		for _, row := range rowsOf(t, c) {
			scope[t.ID].Add(t.Table, row)
		}
	}
	return nil
}

// SendRows uploads the rows of some views that are in a scope. s has the consolidated site as the origin of its Log.
// With tell, they come after the changes which that site has applied.
func (o *Offer) SendRows(s *Session, views []*route.View, scope summary.Scope, tell bool) error {
	err := o.applied.Drain(func(packed change.Row) error {
		c := change.UnpackNamed(packed)
		if c.Flags |= change.Recovered; !tell {
			return nil
		}
		return s.toPeer().Add(c)
	})
	for i := 0; err == nil && i < len(views); i++ {
		v, ranges := views[i], scope[views[i].Table.ID]
		err = s.logWholeTable(v.Table, 0, func(send func(change.Row, change.Flags) error) error {
			if ranges.Empty() {
				return nil
			}
			return o.Scan(v, func(row change.Row) error {
				if !ranges.Has(v.Table.Table, row) {
					return nil
				}
				return send(row, 0)
			})
		})
	}
	for _, names := range o.names {
		err = cmp.Or(err, names.Clear())
	}
	return cmp.Or(err, o.before.Clear())
}

// SendWork logs the unsettled changes again, under their names. That must be in a later transaction than the rows.
func (o *Offer) SendWork(s *Session) error {
	return o.unsettled.Drain(func(packed change.Row) error { return s.toPeer().Add(change.UnpackNamed(packed)) })
}
