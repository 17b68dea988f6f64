package target

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// The ledgers that a target may have in SYSREMOTETARGETROW. The letters are stored.
const (
	// sourceRowsLedger holds every row of the source, for a CCD or a procedure. Neither can be asked
	// what it has had: a procedure has no rows, and a CCD's readers delete those that they have read.
	sourceRowsLedger = 'r'
	// pendingRowsLedger holds what a table lacks because an event was skipped: rows to write, and
	// with a negative count rows to delete.
	pendingRowsLedger = 'h'
	// ownRowsLedger holds the keys of the rows that a table had before it became a target.
	ownRowsLedger = 'o'
	// settingsLedger holds lastFilterKey: the filter of the source's rows at the last sweep, once there has been one.
	settingsLedger = 'm'
	lastFilterKey  = "filter"
)

func setLastFilter(st *store.Store, source change.TableID, filter string) error {
	settings := st.Targets.Map(source, settingsLedger)
	if err := settings.Put(lastFilterKey, filter); err != nil {
		return err
	}
	return settings.Flush()
}

// A ledger stores source rows by key, each with a count. It stores column ids with the values, so it outlasts changes of schema.
type ledger struct {
	entries *store.TargetMap
	def     *catalog.TargetDefinition
	// only, if it is set, holds the positions of the columns to store.
	only []int
}

// openLedger returns the pending rows of a table, or the source rows of a CCD or a procedure.
func openLedger(st *store.Store, def *catalog.TargetDefinition) *ledger {
	if def.Target.Kind == catalog.TargetTable {
		return &ledger{entries: st.Targets.Map(def.Source.ID, pendingRowsLedger), def: def}
	}
	return &ledger{entries: st.Targets.Map(def.Source.ID, sourceRowsLedger), def: def}
}

// keyOf encodes a row's primary key, or all its values if it has none. NULLs are left out, so that a new column changes no key.
func (l *ledger) keyOf(row change.Row) string {
	key, source := make([]byte, 0, sha256.Size), l.def.Source
	keyed := source.Keyed(row)
	for i, v := range row {
		if v.Kind() <= change.Null || keyed && !slices.Contains(source.Key, i) {
			continue
		}
		key = v.Append(binary.AppendUvarint(key, uint64(source.Columns[i].ID)))
	}
	return hashIfLong(append(key, 0))
}

func hashIfLong(key []byte) string {
	if len(key) >= sha256.Size {
		digest := sha256.Sum256(key)
		return string(digest[:])
	}
	return string(key)
}

// put stores a row and its count. A count of 0 removes the entry.
func (l *ledger) put(key string, row change.Row, count int64) error {
	if count == 0 {
		return l.entries.Put(key, "")
	}
	content := binary.AppendVarint(make([]byte, 0, 16*len(row)), count)
	for i, v := range row {
		if v.Present() && (l.only == nil || slices.Contains(l.only, i)) {
			content = v.Append(binary.AppendUvarint(content, uint64(l.def.Source.Columns[i].ID)))
		}
	}
	return l.entries.Put(key, string(content))
}

// get returns a stored row, with the columns that the source has now.
func (l *ledger) get(key string) (row change.Row, count int64, err error) {
	content, err := l.entries.Get(key)
	if content == "" {
		return nil, 0, err
	}
	head := func() []byte { return []byte(content[:min(len(content), binary.MaxVarintLen64)]) }
	count, n := binary.Varint(head())
	content, row = content[max(n, 1):], defaultRow(l.def)
	for content != "" {
		id, n := binary.Uvarint(head())
		v, rest, ok := change.CutValue(content[max(n, 1):])
		if content = rest; !ok {
			break
		}
		if i := l.def.Source.Position(change.ColumnID(id)); i >= 0 {
			row[i] = v
		}
	}
	return row, count, nil
}

// defaultRow returns the values to assume for columns that were added after a row was stored. A CCD does not
// record that all rows got a new column's default. A procedure must be called for that, so it assumes NULL.
func defaultRow(def *catalog.TargetDefinition) change.Row {
	row := make(change.Row, len(def.Forms))
	for i, column := range def.Forms {
		var ok bool
		if row[i], _, ok = change.CutValue(string(column.Default)); !ok || def.Target.Kind == catalog.TargetProcedure {
			row[i] = change.NullValue()
		}
	}
	return row
}

// recordChange replaces old by updated. Either may be nil.
func (l *ledger) recordChange(old, updated change.Row) error {
	if old != nil && (updated == nil || keyChanged(l.def.Source, old, updated)) {
		if err := l.add(old, -1); err != nil {
			return err
		}
	}
	if updated == nil {
		return nil
	}
	return l.add(updated, +1)
}

// add adds n equal rows, or removes some if n is negative.
func (l *ledger) add(row change.Row, n int64) (err error) {
	key, count := l.keyOf(row), int64(0)
	if !l.def.Source.Keyed(row) {
		if _, count, err = l.get(key); err != nil {
			return err
		}
	}
	return l.put(key, row, max(count+n, 0))
}

// rekey files each row under the key that it has with the source's present columns.
func (l *ledger) rekey() error {
	err := l.entries.Each(func(key string) error {
		row, count, err := l.get(key)
		if count == 0 || l.keyOf(row) == key {
			return err
		}
		if err := l.put(key, nil, 0); err != nil {
			return err
		}
		return l.add(row, count)
	})
	if err != nil {
		return err
	}
	return l.entries.Flush()
}
