package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// maxBufferBytes is about how much memory the buffered changes may take.
const maxBufferBytes = 8 << 20

// A bufferedApplier groups writes by table, across transactions, since a call to a server costs far more than a row.
// Nobody can tell that their order has changed: they become visible together, and foreign keys are not enforced.
type bufferedApplier struct {
	next Applier
	// mayBuffer reports whether the order of a table's writes is free, as it is if they are not logged.
	mayBuffer func(change.TableID) bool
	// ordered takes the transactions that have other writes too, and those that come soon after. It is empty while tables is not.
	ordered batchedApplier
	tables  [][]change.Change
	// arena is the memory that the copies of rows are cut from.
	arena change.Row
	bytes int
	// index holds each table's position in tables.
	index map[change.TableID]int
}

func (b *bufferedApplier) Apply(changes []change.Change, from LogPosition) (err error) {
	if b.staysInOrder(changes) {
		if err := b.flushTables(); err != nil {
			return err
		}
		return b.ordered.Apply(changes, from)
	}
	err = b.ordered.Flush()
	for i := 0; err == nil && i < len(changes); i++ {
		if c := &changes[i]; isWrite(c) && b.mayBuffer(c.Table) {
			err = b.add(*c)
		} else if err = b.Flush(); err == nil {
			n := max(leadingRestatements(changes[i:]), 1)
			err, i = b.next.Apply(changes[i:i+n], from), i+n-1
		}
	}
	return err
}

func (b *bufferedApplier) staysInOrder(changes []change.Change) bool {
	needsOrder := len(b.ordered.calls) > 0
	for i := range changes {
		c := &changes[i]
		if !isWrite(c) {
			return false
		}
		needsOrder = needsOrder || (i == 0 || c.Table != changes[i-1].Table) && !b.mayBuffer(c.Table)
	}
	return needsOrder && b.ordered.session.Plan.Batches()
}

func (b *bufferedApplier) add(c change.Change) error {
	at, known := b.index[c.Table]
	if !known {
		if b.index == nil {
			b.index = map[change.TableID]int{}
		}
		at, b.index[c.Table], b.tables = len(b.tables), len(b.tables), append(b.tables, nil)
	}
	c.Old, c.New = b.copyRow(c.Old), b.copyRow(c.New)
	if b.tables[at] = append(b.tables[at], c); b.bytes < maxBufferBytes {
		return nil
	}
	return b.Flush()
}

// copyRow is needed because a row lasts only as long as the block that it was read from.
func (b *bufferedApplier) copyRow(row change.Row) change.Row {
	if row == nil {
		return nil
	}
	if cap(b.arena)-len(b.arena) < len(row) {
		b.arena = make(change.Row, 0, max(len(row), 4096))
	}
	b.bytes += row.Size()
	b.arena = append(b.arena, row...)
	return slices.Clip(b.arena[len(b.arena)-len(row):])
}

// Flush makes the buffered changes, for whoever is about to read the tables.
func (b *bufferedApplier) Flush() error {
	if err := b.flushTables(); err != nil {
		return err
	}
	return b.ordered.Flush()
}

func (b *bufferedApplier) flushTables() error {
	for _, changes := range b.tables {
		// Only restatements go by what the consolidated site had seen, and those are never buffered.
		if err := b.next.Apply(changes, LogPosition{}); err != nil {
			return err
		}
	}
	clear(b.index)
	b.tables, b.bytes = nil, 0
	return nil
}

func (b *bufferedApplier) Commit() error { return b.next.Commit() }

func (b *bufferedApplier) Close() error {
	if err := b.Flush(); err != nil {
		return err
	}
	return b.next.Close()
}
