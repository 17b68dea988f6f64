package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// recordUnlogged records which rows were written between a restore and this run, where the engine can tell.
// The other rows of an unsure table are the backup's, and may be older than a peer's.
func (s *syncer) recordUnlogged() error {
	for _, d := range s.drift.Tables {
		t := s.former.Table(d.Table.ID)
		if !slices.Contains(s.unsure, t.ID) {
			continue
		}
		if err := s.tx.Store.UnloggedRows.Drop(t.ID); err != nil {
			return err
		}
		if err := (&unloggedTable{tx: s.tx, table: t}).record(d); err != nil {
			return err
		}
	}
	return nil
}

// An unloggedTable is one that may have been written while a restore had stopped capture.
type unloggedTable struct {
	tx     *site.Tx
	table  *route.Table
	writes engine.UnloggedWrites
}

func (u *unloggedTable) record(d engine.Drift) (err error) {
	if counter, counts := u.tx.DB.Capture().(engine.WriteCounter); counts && d.Now != nil {
		if u.writes, err = counter.WritesSinceRestore(d.Now); err != nil {
			return err
		}
	}
	explained := !u.writes.Updated && !u.writes.Deleted
	switch {
	case !d.Same():
	case len(u.table.Key) > 0:
		explained, err = u.recordRows()
	case explained:
		explained, err = u.recordInserts()
	}
	if err != nil || explained {
		return err
	}
	return u.add(store.Unexplained)
}

func (u *unloggedTable) add(name string) error { return u.tx.Store.UnloggedRows.Add(u.table.ID, name) }

// recordRows lists the written rows of a table with a key. It reports whether that, with the sample of its keys, tells all that was done.
func (u *unloggedTable) recordRows() (explained bool, err error) {
	t, w, written := u.table, u.writes, false
	known, err := u.tx.DB.Capture().SinceRestore(t.Table, func(row change.Row, certain bool) error {
		if written = true; !certain {
			return u.add(store.MaybeUnlogged(t.RowName(row)))
		}
		return u.add(t.RowName(row))
	})
	if err != nil || !known {
		return !w.Updated && !w.Deleted, err
	}
	allSampled := false
	if sampler, samples := u.tx.DB.Capture().(engine.KeySampler); samples {
		var hashes []uint32
		if hashes, allSampled, err = sampler.SampledKeys(t.Table); err == nil {
			err = u.tx.Store.UnloggedRows.AddSampled(t.ID, hashes, allSampled)
		}
		if err != nil {
			return false, err
		}
	}
	// A row does not tell by how much its SUM was changed.
	sumChanged := t.Summed && (w.Updated || w.MayPredate && written)
	return !sumChanged && (!w.Deleted || allSampled), u.add("") // The empty name says that the list is complete.
}

// recordInserts is recordRows for a table without a key, in which no row was updated or deleted.
func (u *unloggedTable) recordInserts() (explained bool, err error) {
	t, copies := u.table, u.tx.Store.Temp.SpillMap()
	explained = true
	known, err := u.tx.DB.Capture().SinceRestore(t.Table, func(row change.Row, _ bool) error {
		// A peer may have had such a row in the lost time.
		if explained = !u.writes.MayPredate; !explained {
			return nil
		}
		n, err := copies.AddCount(t.RowName(row), +1)
		if err != nil {
			return err
		}
		return u.add(store.UnloggedCopy(t.RowName(row), n))
	})
	if err == nil && known && explained {
		err = u.add("")
	}
	if err != nil {
		return false, err
	}
	return explained, copies.Clear()
}
