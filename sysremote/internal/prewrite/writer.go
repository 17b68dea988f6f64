package prewrite

import (
	"cmp"
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

const (
	// maxBulkBytes is about how much memory the changes may take that wait to be made together.
	maxBulkBytes = 8 << 20
	// maxKeptBytes bounds the whole rows that one transaction keeps for the rules.
	maxKeptBytes = 32 << 20
)

// InBulk reports whether the rules write a peer's changes to a table without looking at its rows, so that nothing is kept of them.
func InBulk(t *route.Table, author *catalog.Peer) bool {
	return author.Consolidated && !t.NeedsLog() && !catalog.FiresOnApply(t.Table)
}

// A Writer makes one peer's changes ahead of the rules, in one transaction of a [DB].
type Writer struct {
	// Cautious has the effects of triggers fetched after each row, even where they have had none so far.
	Cautious bool

	ctx    context.Context
	db     *DB
	author *catalog.Peer
	// bulk holds the changes that wait to be made together, by table, and order the tables as they came.
	bulk  map[change.TableID][]change.Change
	order []change.TableID

	// affected holds the tables that the triggers of others have written.
	affected             map[change.TableID]bool
	bulkBytes, keptBytes int
	// triggered is set once triggers have run, and late while transactions are written that others have gone ahead of.
	triggered, late bool
}

// NewWriter returns the Writer of the present transaction. plan must have been made on db.
func (db *DB) NewWriter(ctx context.Context, plan *route.Plan, author *catalog.Peer) *Writer {
	db.plan = plan
	return &Writer{ctx: ctx, db: db, author: author, bulk: map[change.TableID][]change.Change{}, affected: map[change.TableID]bool{}}
}

// Write makes inserts, updates and deletes, now or by [Writer.Flush]. Their rows must last until the transaction ends.
func (w *Writer) Write(changes []change.Change) (err error) {
	for n := 0; err == nil && len(changes) > 0; changes = changes[n:] {
		if t := w.db.table(changes[0].Table); InBulk(t.Table, w.author) {
			n, err = 1, w.addToBulk(&changes[0])
		} else if err = w.Flush(); err == nil {
			n, err = w.writeRows(t, changes)
		}
	}
	return err
}

// WriteLate is [Writer.Write] for transactions that later ones have gone ahead of. Triggers
// must then overwrite no other row, since the later transactions may have written the same.
func (w *Writer) WriteLate(changes []change.Change) error {
	if !w.triggered {
		return w.Write(changes)
	}
	var own []*catalog.Table
	for _, c := range changes {
		if w.affected[c.Table] {
			return ErrUnforeseen
		} else if t := w.db.plan.Table(c.Table).Table; !slices.Contains(own, t) {
			own = append(own, t)
		}
	}
	if err := w.Flush(); err != nil {
		return err
	}
	before, err := w.db.fork.Overwritten(own)
	if err != nil {
		return err
	}
	w.late = true
	if err := w.Write(changes); err != nil {
		return err
	}
	if err := w.Finish(); err != nil {
		return err
	}
	if after, err := w.db.fork.Overwritten(own); err != nil || after == before {
		return err
	}
	return ErrUnforeseen
}

func (w *Writer) addToBulk(c *change.Change) error {
	if w.bulk[c.Table] == nil {
		w.order = append(w.order, c.Table)
	}
	w.bulk[c.Table] = append(w.bulk[c.Table], *c)
	if w.bulkBytes += c.Old.Size() + c.New.Size(); w.bulkBytes < maxBulkBytes {
		return nil
	}
	return w.Flush()
}

// Flush makes the changes that wait to be made together.
func (w *Writer) Flush() error {
	for _, id := range w.order {
		t, changes := w.db.table(id), w.bulk[id]
		if n, err := w.db.fork.Apply(t.Table.Table, changes); n < len(changes) || err != nil {
			return cmp.Or(err, ErrUnforeseen)
		}
		t.inBulk += len(changes)
	}
	clear(w.bulk)
	w.order, w.bulkBytes = w.order[:0], 0
	return w.ctx.Err()
}

// Finish makes all that is left, and runs the triggers that wait for the commit. Those must write nothing that is replicated.
func (w *Writer) Finish() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.db.fork.Triggers().Finish(func(*change.Change) error { return ErrUnforeseen })
}
