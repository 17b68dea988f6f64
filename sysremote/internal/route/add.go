package route

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Add routes what has happened to a row, to every peer that it concerns: an insert, update or delete with whole rows.
func (l *LogWriter) Add(c *change.Change) error {
	t := l.plan.tables[c.Table]
	if t.hasCopy {
		if err := l.keepUncopied(t, c); err != nil {
			return err
		}
	}
	if t.watched && !l.Recovering && c.New != nil && t.Keyed(c.New) {
		if err := l.plan.store.WrittenRows.Add(t.RowName(c.New), c.Op == change.Insert); err != nil {
			return err
		}
	}
	l.removed = l.removed || c.Old != nil && (c.New == nil || t.ChangesIdentity(c.Old, c.New))
	err := l.add(t, c, c)
	if l.blocks.wroteHuge {
		l.entries, l.edits.made, l.blocks.wroteHuge = entryBuffer{}, nil, false // They would keep its values in memory.
	}
	return err
}

// add sends c wherever whole belongs. They differ only if c is partial.
func (l *LogWriter) add(t *Table, c, whole *change.Change) error {
	if err := l.sendUp(t, c); err != nil {
		return err
	}
	if t.Timed && t.NeedsLog() {
		if err := l.recordWriteTimes(t, c); err != nil {
			return err
		}
	}
	if err := t.trackMakers(l.origin, c); err != nil {
		return err
	}
	if err := l.place.find(t, whole); err != nil {
		return err
	}
	for _, v := range l.place.views {
		var err error
		switch {
		case v.audience != nil:
			err = v.audience.sendDown(l, v, c)
		case v.Target != nil && c != whole:
			err = l.destinationOf(v.share).restate(t, whole.Old, false) // A target is sent the whole old row with a change.
		default:
			err = l.destinationOf(v.share).sendDown(v, c)
		}
		if err != nil {
			return err
		}
	}
	for i, a := range t.articles {
		if err := l.trackFollowers(a, whole, l.place.partitions[i].before, l.place.partitions[i].after); err != nil {
			return err
		}
	}
	for _, a := range t.joined {
		if err := a.join.track(l, whole); err != nil {
			return err
		}
	}
	return nil
}

// sendUp moves the offset on for a change, and logs it for the consolidated site, if that has the table and is not its origin.
func (l *LogWriter) sendUp(t *Table, c *change.Change) error {
	l.advance()
	if up := t.consolidatedView; up != nil && l.origin != up.share.peers[0] {
		return l.destinationOf(up.share).sendUp(up, c)
	}
	return nil
}

// recordWriteTimes keeps when the columns were written whose conflicts go by LATEST.
func (l *LogWriter) recordWriteTimes(t *Table, c *change.Change) error {
	sameRow := c.Old != nil && c.New != nil && !t.ChangesIdentity(c.Old, c.New)
	if c.Old != nil && !sameRow {
		if err := l.plan.store.WriteTimes.Drop(t.RowName(c.Old)); err != nil {
			return err
		}
	}
	for i, v := range c.New {
		id, written := t.Columns[i].ID, !sameRow || v != c.Old[i]
		if c.Time != 0 && written && l.plan.catalog.Rule(t.ID, id).Method == catalog.ByLatest {
			if err := l.plan.store.WriteTimes.Set(t.RowName(c.New), id, c.Time); err != nil {
				return err
			}
		}
	}
	return nil
}
