package apply

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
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
	tables    [][]change.Change
	// arena is the memory that the copies of rows are cut from.
	arena change.Row
	bytes int
	// index holds each table's position in tables.
	index map[change.TableID]int
}

func (b *bufferedApplier) Apply(changes []change.Change, from LogPosition) (err error) {
	for i := 0; err == nil && i < len(changes); i++ {
		if c := &changes[i]; isWrite(c) && b.mayBuffer(c.Table) {
			err = b.add(*c)
		} else if err = b.Flush(); err == nil {
			err = b.next.Apply(changes[i:i+1], from)
		}
	}
	return err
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

// ErrNotPlain means that a change needs the log or a decision.
var ErrNotPlain = errors.New("a change does not go in as it is")

// Plain returns an Applier for the consolidated site that uses neither the Log nor the Store, so that several can run at once.
// For any change that would need them, or that is to an excluded table, it gives [ErrNotPlain], and the transaction
// must be rolled back. It may be closed more than once.
func (s *Session) Plain(consolidated *catalog.Peer, excluded func(change.TableID) bool) Applier {
	direct := directApplier{writer: newConsolidatedWriter(s, consolidated.Name), excluded: excluded}
	return &bufferedApplier{next: direct, mayBuffer: func(change.TableID) bool { return true }}
}

// A directApplier knows only the fast path. Each call gives it changes to one table.
type directApplier struct {
	writer   consolidatedWriter
	excluded func(change.TableID) bool
}

func (a directApplier) Apply(changes []change.Change, _ LogPosition) error {
	t := a.writer.session.Plan.Table(changes[0].Table)
	if t == nil || t.Unfit != "" || a.excluded(t.ID) {
		return ErrNotPlain
	}
	if n, err := a.writer.applyDirectly(t, changes); err != nil || n == len(changes) {
		return err
	}
	return ErrNotPlain
}

func (directApplier) Commit() error { return nil }
func (directApplier) Close() error  { return nil }
