package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// writeRows writes the rows that a sweep sends to a table.
func (s *sweep) writeRows(events []event) (err error) {
	t, rows := s.table.binding.table, s.table.rows
	found := make([]change.Row, len(events))
	if !s.wasEmpty && len(t.schema.Key) > 0 {
		if found, err = rows.findAll(events); err != nil {
			return err
		}
	}
	singly := func(e *event) error { return s.table.conflicts.writeOrHold(e, s.writeOrPostpone) }
	for i := range events {
		switch e, stored := &events[i], found[i]; {
		case e.refusal != nil:
			if err = s.spareRow(e); err == nil {
				err = singly(e)
			}
		case s.wasEmpty && rows.canBatch() && e.count == 1:
			rows.addToBatch(e, change.Change{Op: change.Insert, New: e.row})
		case stored == nil || !t.schema.Keyed(stored):
			err = singly(e)
		case t.matches(stored, e.row):
			_, err = s.markSeen(s.keyOf(stored), 1, true)
		case s.keepsReplacedValues() || !rows.canBatch():
			err = singly(e)
		default:
			_, err = s.markSeen(s.keyOf(stored), 1, true)
			rows.addToBatch(e, change.Change{Op: change.Update, Old: e.identity, New: t.withoutSameKey(stored, e.row)})
		}
		if err != nil {
			return err
		}
	}
	return rows.flushBatch(singly)
}

// keepsReplacedValues reports whether values that differ from the source's may have been written at this site.
func (s *sweep) keepsReplacedValues() bool { return s.first || s.repair }

// keyOf takes a row as the table stores it rather than as it was sent, since that is how the final scan will find it.
func (s *sweep) keyOf(stored change.Row) string {
	return s.table.binding.table.rowKey(stored)
}

// spareRow keeps the sweep from removing the row of an event that could not be rendered.
func (s *sweep) spareRow(e *event) error {
	b := s.table.binding
	if !b.def.Source.Keyed(e.old) {
		return nil
	}
	key := event{op: change.Restate, old: e.old, row: make(change.Row, len(e.row))}
	if b.renderColumns(&key); key.refusal != nil {
		return nil //nolint:nilerr // No row has a key that cannot be converted.
	}
	stored, err := s.table.rows.find(b.table.identity(key.row))
	if stored != nil {
		_, err = s.markSeen(s.keyOf(stored), 1, true)
	}
	return err
}

func (s *sweep) writeOrPostpone(e *event) error {
	err := s.writeRow(e)
	if refusal := engine.AsConstraintError(err); refusal != nil && refusal.Duplicate && !s.wasEmpty {
		return s.blocked.Add(append(slices.Clip(e.new), change.Int(e.count)))
	}
	return err
}

func (s *sweep) writeRow(e *event) error {
	rows, keyed := s.table.rows, s.table.binding.table.schema.Keyed(e.row)
	if s.wasEmpty && !keyed {
		return rows.insertEqual(e.row, e.count)
	}
	stored, count, err := rows.engine.Find(e.identity)
	if err == nil && stored == nil {
		stored, err = rows.insert(e.row)
		count = 1
	}
	if err != nil {
		return err
	}
	wanted, err := s.markSeen(s.keyOf(stored), e.count, keyed)
	switch {
	case err != nil:
		return err
	case !keyed:
		return rows.insertEqual(e.row, wanted-count)
	case s.keepsReplacedValues():
		return s.table.overwrite(stored, e.row)
	}
	_, err = rows.update(stored, e.row)
	return err
}

// finishTable removes the rows that the sweep has not sent, and then passes the blocked ones to restate.
// A first load removes nothing: it notes those rows as the table's own, and later sweeps leave them too.
func (s *sweep) finishTable(restate func(identity, row change.Row, count int64) error) error {
	if s.wasEmpty {
		return nil
	}
	st, source := s.table.rows.session.Store, s.table.binding.def.Source
	surplus, own := st.Temp.Spool(), st.Targets.Map(source.ID, ownRowsLedger)
	err := s.table.rows.engine.Scan(func(row change.Row) error {
		key := s.keyOf(row)
		seen, err := s.seen.Count(key)
		switch {
		case err != nil || seen == seenKeyedRow:
		case seen > 0:
			_, err = s.markSeen(key, -1, false)
		case s.first:
			err = own.Put(key, "1")
		default:
			var isOwn string
			if isOwn, err = own.Get(key); err == nil && isOwn == "" {
				err = surplus.Add(row)
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := own.Flush(); err != nil {
		return err
	}
	if err := surplus.Drain(s.removeRow); err != nil {
		return err
	}
	return s.blocked.Drain(func(entry change.Row) error {
		row := entry[:len(entry)-1]
		return restate(source.Identity(row), row, entry[len(row)].Int())
	})
}

// removeRow deletes a row that the source lacks. If the filter has changed, the row has probably just
// left the share. Otherwise it may have been written at this site, and is kept as an exception.
func (s *sweep) removeRow(row change.Row) error {
	conflicts, local := s.table.conflicts, s.table.rows.local.Table
	err := s.table.rows.delete(row)
	if refusal := engine.AsConstraintError(err); refusal != nil {
		reason := "it stays although the source lacks it: " + refusal.Reason
		return conflicts.keepLocalValues(local, change.Change{Op: change.Delete, Old: row}, row, reason)
	}
	if err != nil || !s.sameFilter {
		return err
	}
	return conflicts.keepLocalValues(local, change.Change{Op: change.Insert, New: row}, nil, "was removed since the source lacks it")
}
