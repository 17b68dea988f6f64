package target

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/store"
)

// A sweep is the source sending all its rows, between a BeginSweep and an EndSweep. It notes which
// rows it has seen, so that at the end the others can be removed.
type sweep struct {
	// first is set for a target's first load. sameFilter is set if the last sweep was of the same rows of the source.
	first, sameFilter bool
	// repair is set if the sweep was asked for in order to correct the rows here.
	repair bool
	// seen holds how many rows have come under each key.
	seen *store.SpillMap

	// The rest is for a target of the kind table.
	table *tableWriter
	// wasEmpty is set if the table had no rows, so that none need be looked up or removed.
	wasEmpty bool
	// blocked holds rows that have violated a unique constraint, each with its count as a last value.
	// They are tried again at the end, since the row in their way may be one that is removed.
	blocked *store.Spool
}

// seenKeyedRow stands in place of a count for a row that has a primary key.
const seenKeyedRow = -1

// markSeen notes that count rows have come under a key, and returns how many have in all.
func (s *sweep) markSeen(key string, count int64, keyed bool) (int64, error) {
	if keyed {
		return 1, s.seen.Put(key, strconv.Itoa(seenKeyedRow))
	}
	return s.seen.AddCount(key, count)
}

func (r *receiver) beginSweep(repair bool) error {
	if err := r.applier.flush(); err != nil {
		return err
	}
	st := r.applier.session.Store
	filter, err := st.Targets.Map(r.def.Source.ID, settingsLedger).Get(lastFilterKey)
	s := &sweep{first: filter == "", sameFilter: filter == r.def.Filter, repair: repair, seen: st.Temp.SpillMap()}
	if r.sweep = s; err != nil || r.binding == nil {
		return err
	}
	if r.isTable() {
		empty, err := r.table.rows.isEmpty()
		if err != nil {
			return err
		}
		// A later sweep may send a row twice. Without a lookup, only a unique index would notice.
		s.wasEmpty = empty && (s.first || r.binding.table.unique)
		s.table, s.blocked, r.table.hasPending = r.table, st.Temp.Spool(), false
	}
	if s.first || r.isTable() {
		return r.ledger.entries.Clear()
	}
	return nil
}

func (r *receiver) endSweep() (err error) {
	s := r.sweep
	if s == nil || r.binding == nil {
		r.sweep = nil
		return nil
	}
	if err := r.applier.flush(); err != nil {
		return err
	}
	switch r.sweep = nil; {
	case r.isTable():
		err = s.finishTable(r.restate)
	case !s.first:
		err = r.queueUnseenDeletes(s)
	}
	if err != nil {
		return err
	}
	if err := setLastFilter(r.applier.session.Store, r.def.Source.ID, r.def.Filter); err != nil {
		return err
	}
	return s.seen.Clear()
}
