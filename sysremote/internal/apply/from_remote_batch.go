package apply

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"example.org/dbremote/offsets"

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
	server engine.Batcher
	tx     *remoteTx
	// changes has a Commit after each transaction, whose Count is the transaction's place in the remote's log.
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
	if b.rows[name] || len(b.rows) == maxBatchChanges || b.bytes > maxBatchBytes {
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

// commit ends a transaction, now or with the batch.
func (b *remoteBatch) commit(start offsets.Offset, atomic bool) error {
	if len(b.changes) == 0 {
		return b.tx.end(start, atomic)
	}
	c := change.Change{Op: change.Commit, Count: int64(start)}
	if atomic {
		c.Flags = change.Atomic
	}
	b.changes = append(b.changes, c)
	return nil
}

func (b *remoteBatch) accepts(t *route.Table, c *change.Change) bool {
	if b.server == nil || b.remote.share.View(t.ID) == nil || b.tx.deferred.len() > 0 || b.tx.holdAll != nil || t.InFollows() {
		return false
	}
	if c.Op != change.Insert && b.remote.share.UploadsOnly(t.ID) || b.tx.writer.forgotten != nil {
		return false
	}
	keepsKey := t.Keyed(rowOf(c)) && len(rowsOf(t, c)) == 1
	needsDefaults := c.Op == change.Insert && !c.New.Whole()
	return keepsKey && !needsDefaults && !b.session.triggers().fires(t) && b.tx.holds.checkMeaning(t, c) == nil
}

var errNeedsDecision = errors.New("a change of the batch needs a decision")

func (b *remoteBatch) flush() error {
	changes, count := b.changes, len(b.rows)
	if count == 0 {
		return nil
	}
	b.changes, b.bytes = nil, 0
	clear(b.rows)
	if count >= minBatchChanges && b.tx.deferred.len() == 0 {
		if err := b.applyTogether(changes); !errors.Is(err, errNeedsDecision) {
			return err
		}
	}
	return b.each(changes, func(_ int, t *route.Table, c *change.Change) error { return b.tx.apply(t, c) })
}

// each calls write for the inserts, updates and deletes, and ends the transactions between them.
func (b *remoteBatch) each(changes []change.Change, write func(int, *route.Table, *change.Change) error) (err error) {
	for i := 0; err == nil && i < len(changes); i++ {
		if c := &changes[i]; c.Op == change.Commit {
			err = b.tx.end(offsets.Offset(c.Count), c.Flags == change.Atomic)
		} else {
			err = write(i, b.session.Plan.Table(c.Table), c)
		}
	}
	return err
}

// applyTogether makes all changes, or none if the error is errNeedsDecision.
func (b *remoteBatch) applyTogether(changes []change.Change) error {
	before, after := make([]change.Row, len(changes)), make([]change.Row, len(changes))
	byTable := map[change.TableID][]int{}
	for i, c := range changes {
		if c.Op != change.Commit {
			byTable[c.Table] = append(byTable[c.Table], i)
		}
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
		if err != nil {
			return needsDecision(err)
		}
		batches = append(batches, batch)
	}
	if err := b.checkParents(batches); err != nil {
		return needsDecision(err)
	}
	if made, err := b.server.ApplyExactly(batches); !made {
		return cmp.Or(err, errNeedsDecision)
	}
	return b.each(changes, func(i int, t *route.Table, c *change.Change) error {
		b.tx.changes++
		b.session.Log.Name = c.Name
		made := change.Change{Op: c.Op, Flags: c.Flags & change.Picked, Old: before[i], New: after[i], Time: c.Time}
		if err := b.session.log(t, &made); err != nil {
			return err
		}
		local := localChange{Change: *c, asked: c, stored: before[i]}
		return b.tx.writer.finish(t, &local, writeResult{row: after[i], asAsked: true})
	})
}

func needsDecision(err error) error {
	if holdErrorOf(err) != nil {
		return errNeedsDecision
	}
	return err
}

// outcome returns the row that a change leaves, and fails if the change meets a conflict or would be held.
func (b *remoteBatch) outcome(v *route.View, c *change.Change, stored change.Row) (after change.Row, err error) {
	if (stored == nil) != (c.Op == change.Insert) || !stored.Matches(c.Old) || lacksOldValues(v, c) {
		return nil, errNeedsDecision
	}
	if after = c.New; c.Op == change.Update {
		after = stored.With(c.New)
	}
	err = b.checkNames(v.Table, c, stored, after)
	if err == nil && stored != nil {
		err = b.tx.holds.checkRights(v, stored, c.New, stored, beforeChange)
	}
	if err == nil && after != nil {
		err = b.tx.holds.checkOutcome(v, &localChange{Change: *c, asked: c, stored: stored}, after)
	}
	return after, err
}

// checkNames fails unless a change means the same rows at both sites, and needs nothing done to their children.
func (b *remoteBatch) checkNames(t *route.Table, c *change.Change, stored, after change.Row) error {
	w := b.tx.writer
	for _, r := range t.ReferredBy {
		if stored != nil && detached(r, stored, after) && (after != nil || w.children.mustLook(r)) {
			return errNeedsDecision
		}
	}
	if !w.children.keyChanges.Empty() {
		return errNeedsDecision
	} else if w.identity.agreed() {
		return nil
	}
	if m, err := w.identity.resolve(t, t.RowName(rowOf(c))); err != nil || !m.plain() {
		return cmp.Or(err, errNeedsDecision)
	}
	if err := w.holds.checkColumns(t, c, stored); err != nil {
		return err
	}
	local := localChange{Change: *c, asked: c, stored: stored}
	if lost, err := w.parents.translate(t, &local); err != nil || lost != nil || local.altered {
		return cmp.Or(err, errNeedsDecision)
	}
	return nil
}

// checkParents fails unless every row that the changes refer to is stored, or is among them. It asks once for each foreign key.
func (b *remoteBatch) checkParents(batches []engine.Batch) error {
	present := map[string]bool{}
	for _, batch := range batches {
		if t := b.session.Plan.Table(batch.Table.ID); len(t.ReferredBy) > 0 {
			for _, row := range slices.DeleteFunc(slices.Clone(batch.Outcomes), func(row change.Row) bool { return row == nil }) {
				for _, name := range t.Names(row) {
					present[name] = true
				}
			}
		}
	}
	for _, batch := range batches {
		v := b.remote.share.View(batch.Table.ID)
		for _, r := range v.Table.References {
			var wanted []change.Row
			for i, row := range batch.Outcomes {
				if name := b.tx.writer.parents.toCheck(v, r, &batch.Changes[i], row); name != "" && !present[name] {
					present[name], wanted = true, append(wanted, r.Wanted(row))
				}
			}
			if err := b.findParents(r, wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *remoteBatch) findParents(r *route.Reference, wanted []change.Row) error {
	if len(wanted) == 0 {
		return nil
	}
	byTargets := *r.To.Table
	byTargets.Key = r.Targets
	table := r.To.Table
	if !r.ToKey {
		table = &byTargets
	}
	found, err := b.server.FindAll(table, wanted)
	if err == nil && slices.ContainsFunc(found, func(row change.Row) bool { return row == nil }) {
		return errNeedsDecision
	}
	return err
}
