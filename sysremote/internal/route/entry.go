package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// An entryBuffer is reusable memory for the log entries that one change becomes for one view.
type entryBuffer struct {
	first, second change.Change
	old, set      change.Row
}

// setDifference sets b.set to the view's columns that an update changes, and b.old to the
// row's identity and, if wanted, their old values. It reports whether any changed.
func (b *entryBuffer) setDifference(v *View, c *change.Change, withOldValues bool) (changed bool) {
	b.setIdentity(v, c.Old)
	b.set = emptyRow(b.set, len(c.New))
	for _, i := range v.columns {
		if c.New[i] != c.Old[i] {
			b.set[i], changed = c.New[i], true
			if withOldValues {
				b.old[i] = c.Old[i]
			}
		}
	}
	return changed
}

// setIdentity sets b.old to the row's identity, and returns it.
func (b *entryBuffer) setIdentity(v *View, row change.Row) change.Row {
	b.old = emptyRow(b.old, len(row))
	if !v.Table.Keyed(row) {
		copy(b.old, v.Project(row))
	}
	for _, i := range v.Table.Key {
		b.old[i] = row[i]
	}
	return b.old
}

func emptyRow(reused change.Row, width int) change.Row {
	row := slices.Grow(reused[:0], width)[:width]
	clear(row)
	return row
}

// sendUp logs a change for the consolidated site. That gets the old values too, by which it sees conflicts.
func (d *destination) sendUp(v *View, c *change.Change) error {
	if v.Table.staysBelow(c.Old) || v.Table.staysBelow(c.New) {
		return nil
	}
	b := &d.log.entries
	b.first = change.Change{Op: c.Op, Table: c.Table, Time: c.Time, Old: v.Project(c.Old), New: v.Project(c.New)}
	if c.Op == change.Insert {
		b.first.Flags = c.Flags & (change.Picked | change.Offered)
	}
	if c.Op == change.Update {
		if !b.setDifference(v, c, true) {
			return nil
		}
		if b.first.New = b.set; !v.Table.ChangesIdentity(c.Old, c.New) {
			b.first.Old = b.old
		}
	}
	return d.appendWrite(v, c, &b.first)
}

// sendDown logs what a change means to a view. A row that enters or leaves the share
// is inserted or deleted there, and a key change is a delete and an insert.
func (d *destination) sendDown(v *View, c *change.Change) error {
	b, stays := &d.log.entries, v.hadRow && v.hasRow
	switch {
	case len(d.peers) == 0 || stays && !b.setDifference(v, c, false):
		return nil
	case v.Target != nil:
		return d.sendToTarget(v, c)
	case stays && !v.Table.ChangesIdentity(c.Old, c.New):
		return d.sendUpdate(v, c)
	}
	b.first = change.Change{Op: change.Delete, Table: c.Table}
	b.second = change.Change{Op: change.Insert, Table: c.Table, Time: c.Time}
	if v.hadRow {
		b.first.Old = b.setIdentity(v, c.Old)
	}
	if d.keepsOldRows(v, c) {
		b.first.Old = v.Project(c.Old)
	}
	if v.Table.Counted {
		b.first.Time = c.Time
	}
	if !v.hasRow {
		if deleted := c.Op == change.Delete && c.Flags&change.Left == 0; !deleted && !v.Table.replacesLink(c) {
			b.first.Flags = change.Left
		}
		return d.appendWrite(v, c, &b.first)
	}
	if b.second.New = v.Project(c.New); !v.hadRow {
		return d.append(&b.second)
	}
	b.first.Flags, b.second.Flags = change.Pair, change.Pair
	return d.appendWrite(v, c, &b.first, &b.second)
}

// sendUpdate logs the difference that the entry buffer holds.
func (d *destination) sendUpdate(v *View, c *change.Change) error {
	// A row that has only just entered the share is not at the remote to be updated.
	if pending, err := d.willRestate(v.Table, c.Old); err != nil || pending {
		return err
	}
	b, t := &d.log.entries, v.Table
	// Under SUM the old value goes too. If this site is ever restored, its log must tell the differences made since.
	for i := 0; t.Summed && i < len(b.set); i++ {
		if b.set[i].Present() && t.BySum(i) {
			b.old[i] = c.Old[i]
		}
	}
	b.first = change.Change{Op: change.Update, Table: c.Table, Time: c.Time, Old: b.old, New: b.set}
	if d.keepsOldRows(v, c) {
		b.first.Old = v.Project(c.Old)
	}
	return d.appendWrite(v, c, &b.first)
}

// keepsOldRows reports whether a change is logged with the whole old row, by which a restored site tells what a remote has changed.
// A standby is always sent that: should it take over, the changes that it has missed go up to it from the former top.
func (d *destination) keepsOldRows(v *View, c *change.Change) bool {
	return (d.log.plan.catalog.Restored || v.share.standby) && v.share.named && v.hadRow && c.Old.Whole()
}

// sendToTarget logs the whole row as it was, and what is new. A key change stays one update.
func (d *destination) sendToTarget(v *View, c *change.Change) error {
	b := &d.log.entries
	old, updated := c.Old, c.New
	b.first = change.Change{Op: change.Update, Table: c.Table, New: b.set}
	if !v.hadRow {
		b.first.Op, b.first.New, old = change.Insert, v.Project(c.New), nil
	} else if !v.hasRow {
		b.first.Op, b.first.New, updated = change.Delete, nil, nil
	}
	if d.restating {
		if restated, err := d.restateInstead(v, old, updated); restated || err != nil {
			return err
		}
	}
	b.first.Old = v.Project(old)
	return d.append(&b.first)
}

// restateInstead restates the row before and after a change, if either is to be restated anyway.
// The target does not have that row as the change found it, and would see a conflict.
func (d *destination) restateInstead(v *View, rows ...change.Row) (pending bool, err error) {
	rows = slices.DeleteFunc(rows, func(row change.Row) bool { return row == nil })
	for i := 0; i < len(rows) && !pending && err == nil; i++ {
		pending, err = d.willRestate(v.Table, v.Project(rows[i]))
	}
	for i := 0; i < len(rows) && pending && err == nil; i++ {
		err = d.restate(v.Table, rows[i], false)
	}
	return pending, err
}
