package apply

import (
	"hash/maphash"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// A sweep restates a whole table, and ends by removing the other rows. Mostly the table is right already, so the rows are not
// looked up as they come. They are put aside, and their hashes are added up in buckets. At the end, one scan adds up those
// of the table, and only the rows in buckets that differ are looked at.
type sweep struct {
	table *route.Table
	flags change.Flags
	// view is what the consolidated site has of the table, and ranges are those that the sweep is limited to.
	view   *route.View
	ranges *summary.Ranges
	seed   maphash.Seed
	sums   bucketSums
	// waiting holds the rows that were put aside, and applied the names of those that were not.
	waiting countedRows
	applied *store.Spool
}

const (
	sweepBuckets = 1 << 16
	// maxWaitingRow is the size from which looking a row up costs less than putting it aside.
	maxWaitingRow = 4 << 10
)

func (a *consolidatedApplier) beginSweep(t *route.Table, flags change.Flags) {
	v, temp := a.writer.share.View(t.ID), &a.session.Store.Temp
	if v == nil {
		return
	}
	if a.sweeps == nil {
		a.sweeps = map[change.TableID]*sweep{}
	}
	a.sweeps[t.ID] = &sweep{
		table: t, flags: flags, view: v, ranges: a.session.Scope[t.ID], seed: maphash.MakeSeed(),
		sums:    bucketSums{sums: make([]uint64, sweepBuckets)},
		waiting: countedRows{chunks: temp.Spool(), width: len(t.Columns)}, applied: temp.Spool(),
	}
}

// sweepFlags returns those of a table's sweep, or 0.
func (a *consolidatedApplier) sweepFlags(t *route.Table) change.Flags {
	if s := a.sweeps[t.ID]; s != nil {
		return s.flags
	}
	return 0
}

// add takes a restatement, and reports whether it has put that aside. Otherwise the caller must apply it.
func (s *sweep) add(c *change.Change, mayWait bool) (waits bool, err error) {
	if c.Count > 0 {
		s.sums.add(c.New.Hash(s.seed), c.Count)
	}
	if mayWait && isPlainRestatement(s.table, c) && c.New.Size() < maxWaitingRow+32*len(c.New) {
		return true, s.waiting.add(c.New, c.Count)
	}
	return false, s.applied.Add(change.Row{change.BlobOf(s.table.RowName(c.Old))})
}

// scan calls each for the table's rows that the sweep is about, whole and as the consolidated site has them.
func (s *sweep) scan(each func(stored, shared change.Row) error) error {
	return s.table.Rows.Scan(func(stored change.Row) error {
		if shared := s.view.Project(stored); s.ranges.Has(s.table.Table, shared) {
			return each(stored, shared)
		}
		return nil
	})
}

// compare returns a function that tells whether a row is in a bucket where the table differs, or nil if it differs in none.
func (s *sweep) compare() (differs func(change.Row) bool, err error) {
	sums := bucketSums{sums: slices.Clone(s.sums.all())}
	err = s.scan(func(_, shared change.Row) error {
		sums.add(shared.Hash(s.seed), -1)
		return nil
	})
	rest := sums.all()
	if err != nil || slices.Max(rest) == 0 {
		return nil, err
	}
	return func(row change.Row) bool { return rest[row.Hash(s.seed)%sweepBuckets] != 0 }, nil
}

func (a *consolidatedApplier) endSweep(t *route.Table, seen offsets.Vector) error {
	s := a.sweeps[t.ID]
	if s == nil {
		return nil
	}
	differs, err := s.compare()
	if err == nil && differs != nil && !s.waiting.empty() {
		if err = a.applyWaiting(s, differs, seen); err == nil {
			differs, err = s.compare()
		}
	}
	if err == nil && differs != nil {
		err = a.removeSurplus(s, differs, seen)
	}
	if err != nil {
		return err
	}
	if err := s.waiting.chunks.Clear(); err != nil {
		return err
	}
	return s.applied.Clear()
}

// applyWaiting applies the restatements that were put aside, where the table may differ from them.
func (a *consolidatedApplier) applyWaiting(s *sweep, differs func(change.Row) bool, seen offsets.Vector) error {
	t, name := s.table, a.session.Log.Name
	var batch []change.Change
	err := s.waiting.each(func(row change.Row, count int64) (err error) {
		if !differs(row) {
			return nil
		}
		row = slices.Clone(row)
		batch = append(batch, change.Change{Op: change.Restate, Table: t.ID, Old: t.Identity(row), New: row, Count: count, Name: name})
		if len(batch) == restateBatch {
			err, batch = a.restateBatch(t, batch, seen), batch[:0]
		}
		return err
	})
	if err != nil {
		return err
	}
	return a.restateBatch(t, batch, seen)
}

// removeSurplus removes the rows that were not restated, except those with changes on their way up.
func (a *consolidatedApplier) removeSurplus(s *sweep, differs func(change.Row) bool, seen offsets.Vector) error {
	t, temp := s.table, &a.session.Store.Temp
	restated, surplus := temp.SpillMap(), temp.Spool()
	if err := s.applied.Drain(func(name change.Row) error { return restated.Put(name[0].Bytes(), "1") }); err != nil {
		return err
	}
	err := s.waiting.each(func(row change.Row, _ int64) error {
		if !differs(row) {
			return nil
		}
		return restated.Put(t.RowName(row), "1")
	})
	if err != nil {
		return err
	}
	err = s.scan(func(stored, shared change.Row) error {
		if !differs(shared) || t.StaysHere(stored) {
			return nil
		}
		if found, err := restated.Get(t.RowName(shared)); found != "" || err != nil {
			return err
		}
		if stays, err := a.staysUnrestated(t, shared, seen); stays || err != nil {
			return err
		}
		return surplus.Add(stored)
	})
	if err != nil {
		return err
	}
	if err := surplus.Drain(func(row change.Row) error { return a.remove(t, row) }); err != nil {
		return err
	}
	return restated.Clear()
}

func (a *consolidatedApplier) staysUnrestated(t *route.Table, row change.Row, seen offsets.Vector) (bool, error) {
	if changed, err := a.unseen.refreshTouched(a.session.Plan, t.RowName(row), seen); !changed || err != nil {
		return false, err
	}
	return a.spares(t, row, seen)
}
