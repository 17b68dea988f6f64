package prewrite

import (
	"cmp"
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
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
	for i := 0; err == nil && i < len(changes); i++ {
		c := &changes[i]
		if t := w.db.table(c.Table); InBulk(t.Table, w.author) {
			err = w.addToBulk(c)
		} else if err = w.Flush(); err == nil {
			err = w.writeOne(t, c)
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

func (w *Writer) writeOne(t *table, c *change.Change) (err error) {
	made := &write{table: t.ID, op: c.Op, given: c.New}
	if c.Op != change.Insert {
		made.identity = t.Identity(c.Old)
	}
	if c.Op == change.Update {
		made.given = slices.Clone(c.New)
		for i, v := range c.Old {
			if v == c.New[i] {
				made.given[i] = change.Value{}
			}
		}
	}
	do := func() error { return w.store(t, made) }
	if f, fires := apply.Firing(t.Table.Table, w.author); fires {
		made.firing, w.triggered = &f, true
		keep := func(effect *change.Change) error { return w.keepEffect(made, effect) }
		made.ran, err = w.db.fork.Triggers().Run(t.Table.Table, f, do, keep)
	} else {
		err = do()
	}
	name := t.nameOf(rowOf(made.identity, made.given))
	rekeyed := made.stored != nil && t.nameOf(made.stored) != name
	if w.keptBytes += made.stored.Size(); err != nil || rekeyed || w.keptBytes > maxKeptBytes {
		return cmp.Or(err, ErrUnforeseen)
	}
	t.unconfirmed[name] = append(t.unconfirmed[name], made)
	return nil
}

func (w *Writer) store(t *table, made *write) (err error) {
	own, found := w.db.fork.Rows(t.Table.Table), false
	switch rewriter, rewrites := own.(engine.Respeller); {
	case made.op == change.Insert:
		made.stored, err = own.Insert(made.given)
	case made.op == change.Delete:
		found, err = own.Delete(made.identity)
	case rewrites:
		made.stored, err = rewriter.Rewrite(made.identity, made.given)
	}
	if made.stored = slices.Clone(made.stored); err == nil && made.stored == nil && !found {
		return ErrUnforeseen
	}
	return err
}

func (w *Writer) keepEffect(made *write, effect *change.Change) error {
	// A trigger that writes its own table again leaves rows there of which the order is not known.
	again := effect.Table == made.table && slices.ContainsFunc(made.effects, func(c change.Change) bool { return c.Table == made.table })
	overwrites := w.late && effect.Table != made.table && effect.Old != nil
	// The first rows of a new table are screened on the main connection.
	unscreened := w.db.plan.Table(effect.Table).Screening == catalog.AwaitsWrites
	if effect.Table != made.table {
		w.affected[effect.Table] = true
	}
	if w.keptBytes += effect.Old.Size() + effect.New.Size(); again || overwrites || unscreened || w.keptBytes > maxKeptBytes {
		return ErrUnforeseen
	}
	kept := *effect
	kept.Old, kept.New = slices.Clone(effect.Old), slices.Clone(effect.New)
	made.effects = append(made.effects, kept)
	return nil
}

// Finish makes all that is left, and runs the triggers that wait for the commit. Those must write nothing that is replicated.
func (w *Writer) Finish() error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.db.fork.Triggers().Finish(func(*change.Change) error { return ErrUnforeseen })
}
