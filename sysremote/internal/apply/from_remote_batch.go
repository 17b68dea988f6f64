package apply

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// A batch is worth trying from minBatchChanges on, and ends at either of the maximums.
const (
	minBatchChanges = 8
	maxBatchChanges = 2000
	maxBatchBytes   = 4 << 20
)

// A remoteBatch saves round trips to a server. It collects a remote's changes across transactions, each to another
// row. If none of them needs a decision, they are made with a few statements. Otherwise all are applied one by one.
type remoteBatch struct {
	session *Session
	remote  *remote
	// server is nil if the database is in this process. Nothing is collected then.
	server  engine.Batcher
	tx      *remoteTx
	changes []change.Change
	rows    map[string]bool
	bytes   int
}

// add applies a change, now or with the batch.
func (b *remoteBatch) add(t *route.Table, c *change.Change) error {
	if !b.accepts(t, c) {
		if err := b.flush(); err != nil {
			return err
		}
		return b.tx.apply(t, c)
	}
	name := change.Row{change.Int(t.ID)}.Encode() + t.Identity(rowOf(c)).Encode()
	if b.rows[name] || len(b.changes) == maxBatchChanges || b.bytes > maxBatchBytes {
		if err := b.flush(); err != nil {
			return err
		}
	}
	// The rows last only as long as the block that they were read from.
	kept := *c
	kept.Old, kept.New = slices.Clone(c.Old), slices.Clone(c.New)
	b.changes, b.rows[name], b.bytes = append(b.changes, kept), true, b.bytes+c.Old.Size()+c.New.Size()
	return nil
}

// accepts reports whether a change can be batched. Such a change is never deferred, so its transaction does not matter.
func (b *remoteBatch) accepts(t *route.Table, c *change.Change) bool {
	if b.server == nil || b.remote.share.View(t.ID) == nil || b.tx.deferred.len() > 0 || t.InFollows() {
		return false
	}
	keepsKey := t.Keyed(rowOf(c)) && len(rowsOf(t, c)) == 1
	needsDefaults := c.Op == change.Insert && !c.New.Whole()
	return keepsKey && !needsDefaults
}

var errNeedsDecision = errors.New("a change of the batch needs a decision")

func (b *remoteBatch) flush() error {
	changes := b.changes
	if len(changes) == 0 {
		return nil
	}
	b.changes, b.bytes = nil, 0
	clear(b.rows)
	if len(changes) >= minBatchChanges {
		if err := b.applyTogether(changes); !errors.Is(err, errNeedsDecision) {
			return err
		}
	}
	for i := range changes {
		if err := b.tx.apply(b.session.Plan.Table(changes[i].Table), &changes[i]); err != nil {
			return err
		}
	}
	return nil
}

// applyTogether makes all changes, or none if the error is errNeedsDecision.
func (b *remoteBatch) applyTogether(changes []change.Change) error {
	before, after := make([]change.Row, len(changes)), make([]change.Row, len(changes))
	byTable := map[change.TableID][]int{}
	for i, c := range changes {
		byTable[c.Table] = append(byTable[c.Table], i)
	}
	var batches []engine.Batch
	for _, id := range slices.Sorted(maps.Keys(byTable)) {
		v, indexes := b.remote.share.View(id), byTable[id]
		batch := engine.Batch{Table: v.Table.Table}
		var keys []change.Row
		for _, i := range indexes {
			keys = append(keys, rowOf(&changes[i]))
		}
		found, err := b.server.FindAll(batch.Table, keys)
		for n := 0; err == nil && n < len(indexes); n++ {
			i := indexes[n]
			before[i] = found[n]
			after[i], err = b.outcome(v, &changes[i], before[i])
			batch.Changes, batch.Outcomes = append(batch.Changes, changes[i]), append(batch.Outcomes, after[i])
		}
		if holdErrorOf(err) != nil {
			return errNeedsDecision
		} else if err != nil {
			return err
		}
		batches = append(batches, batch)
	}
	if made, err := b.server.ApplyExactly(batches); !made {
		return cmp.Or(err, errNeedsDecision)
	}
	for i := range changes {
		c, t := &changes[i], b.session.Plan.Table(changes[i].Table)
		if err := b.session.logWrite(t, before[i], after[i], c.Time); err != nil {
			return err
		}
		if err := b.tx.writer.restateIfUnsure(t, c, true); err != nil {
			return err
		}
	}
	return nil
}

// outcome returns the row that a change leaves, and fails if the change meets a conflict or would be held.
func (b *remoteBatch) outcome(v *route.View, c *change.Change, stored change.Row) (after change.Row, err error) {
	if (stored == nil) != (c.Op == change.Insert) || !stored.Matches(c.Old) {
		return nil, errNeedsDecision
	}
	if after = c.New; c.Op == change.Update {
		after = stored.With(c.New)
	}
	err = b.tx.holds.checkIdentity(v.Table, c, stored)
	if err == nil && stored != nil {
		err = b.tx.holds.checkRights(v, stored, c.New, stored, beforeChange)
	}
	if err == nil && after != nil {
		err = b.tx.holds.checkRights(v, after, c.New, stored, afterChange)
	}
	return after, err
}
