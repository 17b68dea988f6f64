package target

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// queueDifference handles a restated row for a CCD or a procedure. They must get only
// real changes, so it queues just the difference between the row and the ledger.
func (r *receiver) queueDifference(identity, row change.Row, count int64) error {
	if r.sweep != nil && r.sweep.first {
		if r.def.Target.Kind == catalog.TargetCCD && !r.def.Target.Complete {
			return r.ledger.add(row, count)
		}
		return r.queueRepeated(nil, row, count)
	}
	key, keyed := r.ledger.keyOf(identity), r.def.Source.Keyed(identity)
	known, knownCount, err := r.ledger.get(key)
	if err == nil && r.sweep != nil {
		count, err = r.sweep.markSeen(key, count, keyed)
	}
	switch inBoth := keyed && knownCount > 0 && count > 0; {
	case err != nil:
		return err
	case inBoth && !r.sameForTarget(known, row):
		return r.queueChange(known, row)
	case inBoth:
		return r.queueUnchanged(key, row)
	case count >= knownCount:
		return r.queueRepeated(nil, row, count-knownCount)
	case r.sweep != nil:
		return nil // More equal rows may come before the sweep ends.
	}
	return r.queueRepeated(known, nil, knownCount-count)
}

func (r *receiver) queueRepeated(old, updated change.Row, times int64) (err error) {
	for ; err == nil && times > 0; times-- {
		err = r.queueChange(old, updated)
	}
	return err
}

// queueUnchanged lets a sweep put back a row that a condensed and complete CCD has lost. Other targets get nothing.
func (r *receiver) queueUnchanged(key string, row change.Row) error {
	if r.sweep == nil || !r.def.Target.Condensed || !r.def.Target.Complete {
		return nil
	}
	if err := r.ledger.put(key, row, 1); err != nil {
		return err
	}
	return r.applier.enqueue(r, event{op: change.Restate, old: r.def.Source.Identity(row), new: row, count: 1})
}

// queueUnseenDeletes queues a delete for each row in the ledger that a sweep has not sent.
func (r *receiver) queueUnseenDeletes(s *sweep) error {
	return r.ledger.entries.Each(func(key string) error {
		seen, err := s.seen.Count(key)
		if err != nil || seen == seenKeyedRow {
			return err
		}
		known, knownCount, err := r.ledger.get(key)
		// queueChange would compute the key again, and miss an entry whose key includes a column that has since been dropped.
		for n := seen; err == nil && n < knownCount; n++ {
			err = r.applier.enqueue(r, event{op: change.Delete, old: known})
		}
		if err != nil || knownCount <= seen {
			return err
		}
		return r.ledger.put(key, known, seen)
	})
}
