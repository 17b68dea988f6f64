package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

func (d *destination) restate(t *Table, row change.Row, answer bool) error {
	if len(d.peers) == 0 || d.share.UploadsOnly(t.ID) {
		return nil
	}
	if v := d.share.View(t.ID); v != nil {
		row = v.Project(row)
	}
	if err := d.beginRestating(); err != nil {
		return err
	}
	d.restatingTables[t.ID] = true
	r := store.Restatement{Name: t.exactName(row), Table: t.ID, Identity: t.Identity(row), Answer: answer}
	return d.log.plan.store.RestateQueue.Add(d.name, r)
}

func (d *destination) willRestate(t *Table, row change.Row) (bool, error) {
	if !d.restating {
		return false, nil
	}
	return d.log.plan.store.RestateQueue.Has(d.name, t.exactName(row))
}

// restateToShare restates a row to all peers of a view, including the origin.
func (l *LogWriter) restateToShare(v *View, row change.Row) error {
	if l.toOrigin != nil && l.toOrigin.share == v.share {
		if err := l.toOrigin.restate(v.Table, row, false); err != nil {
			return err
		}
	}
	return l.destinationOf(v.share).restate(v.Table, row, false)
}

// Repaired says that a repair has left count copies of a whole row. The log had missed the write that the repair
// undid, so two counts would now be wrong: the record of followers, and remotes' numbers of equal rows without a key.
func (l *LogWriter) Repaired(t *Table, row change.Row, count int64) error {
	for _, a := range t.joined {
		if err := a.join.recount(l, row); err != nil {
			return err
		}
	}
	for _, a := range t.articles {
		if a.via != nil {
			f, err := a.followerOf(row)
			if err == nil && f.keys != nil {
				err = l.plan.store.Followers.Set(a.parentKey(f.parent), f.name, f.keys, count)
			}
			if err != nil {
				return err
			}
		}
		if t.Keyed(row) {
			continue
		}
		at, err := a.partitionOf(row)
		if err != nil {
			return err
		}
		views, err := a.viewsOf(at)
		if err != nil {
			return err
		}
		for _, v := range views {
			if err := l.restateToShare(v, row); err != nil {
				return err
			}
		}
	}
	return nil
}

// logRestatements logs the pending ones. Absences go first, which frees unique values for the rows that are there.
func (d *destination) logRestatements() error {
	if !d.restating {
		return nil
	}
	queue := d.log.plan.store.RestateQueue
	var page []store.Restatement
	for _, present := range []bool{false, true} {
		err := queue.Each(d.name, func(r store.Restatement) (err error) {
			if !slices.Contains(d.log.Leaving, r.Table) {
				page = append(page, r)
			}
			if len(page) == restatePage {
				page, err = page[:0], d.logPage(page, present)
			}
			return err
		})
		if err == nil {
			page, err = page[:0], d.logPage(page, present)
		}
		if err != nil {
			return err
		}
	}
	d.restating = false
	return queue.Drop(d.name)
}

// restatePage is how many rows are fetched at a time to be restated.
const restatePage = 1024

func (d *destination) logPage(page []store.Restatement, present bool) error {
	read := func(engine.Batch) {
		for _, r := range page {
			_, _ = readRestatement(d.share.View(r.Table), r, present)
		}
	}
	return d.log.plan.Batch(read, func() error {
		for _, r := range page {
			c, err := readRestatement(d.share.View(r.Table), r, present)
			if c != nil {
				d.log.advance()
				err = d.appendRestatement(c)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// readRestatement returns the entry that says that a row is present, or that it is absent; or nil if that is not so.
// A row outside the view, which may be nil, is absent. A row whose key is spelt otherwise than was asked
// for is both: absent as asked, and present as it is.
func readRestatement(v *View, r store.Restatement, present bool) (_ *change.Change, err error) {
	var row change.Row
	var count int64
	if v != nil {
		row, count, err = v.Shared(r.Identity)
	}
	// A row without a key that is named without a new column stands for several different rows, of which only one is restated.
	if present && count > 1 && err == nil && !v.Table.Keyed(row) && !v.MatchesColumns(r.Identity) {
		row, count, err = v.Shared(v.Table.Identity(v.Project(row)))
	}
	if err != nil {
		return nil, err
	}
	c := &change.Change{Op: change.Restate, Table: r.Table, Old: r.Identity}
	if r.Answer {
		c.Flags = change.Answer
	}
	switch {
	case present && row != nil:
		c.New, c.Count = v.Project(row), count
		c.Old = v.Table.Identity(c.New)
	case present || row != nil && row.Matches(r.Identity):
		return nil, nil
	}
	return c, nil
}
