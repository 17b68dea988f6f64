// Package dependency finds the transactions that must wait for an earlier one, when a run of them is applied in parallel batches.
//
// Two transactions depend on each other if they write the same row or unique value, or if one writes a row that the other refers to.
package dependency

import (
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A Tracker is given the transactions of a log in their order, batch by batch. The tables must not have had any of them yet.
type Tracker struct {
	plan *route.Plan
	// width is how many batches are applied at once.
	width    int
	cautious bool
	// earlier holds what the batches use that may still be running when the present one starts.
	earlier []uses
	// present holds what the present batch uses, and waiting what those of its transactions use that wait.
	present, waiting uses
	// rows holds the rows so far, by name, of the tables in which more than the key matters. One that is gone is nil.
	rows map[string]change.Row
}

// uses holds the names of rows and values, and how each is used.
type uses map[string]access

type access uint8

const (
	// A row is read by those that refer to it.
	reads access = 1 << iota
	writes
	// A table's unique values as a whole are freed and taken.
	frees
	takes
)

func (a access) mustFollow(earlier access) bool {
	return a&writes != 0 && earlier&(reads|writes) != 0 || a&reads != 0 && earlier&writes != 0 || a&takes != 0 && earlier&frees != 0
}

// NewTracker returns a Tracker for width batches at once.
//
// Only the database knows which unequal values clash, as in an index on lower(name) or under an exclusion constraint. It refuses
// one that is written too early. With cautious, whatever takes a unique value waits for all that may have freed one in its table.
func NewTracker(plan *route.Plan, width int, cautious bool) *Tracker {
	return &Tracker{plan: plan, width: width, cautious: cautious, present: uses{}, waiting: uses{}, rows: map[string]change.Row{}}
}

// NextBatch ends the present batch.
func (k *Tracker) NextBatch() {
	k.earlier = append(k.earlier, k.present)
	k.earlier = k.earlier[max(len(k.earlier)-(k.width-1), 0):]
	k.present, k.waiting = uses{}, uses{}
}

// Add puts a transaction of inserts, updates and deletes in the present batch. It reports whether that must wait until all
// earlier batches are committed. One that need not may also go ahead of those in its own batch that wait.
func (k *Tracker) Add(changes []change.Change) (waits bool, err error) {
	used := uses{}
	for i := range changes {
		if err := k.note(used, &changes[i]); err != nil {
			return false, err
		}
	}
	for name, how := range used {
		precedes := func(other uses) bool { return how.mustFollow(other[name]) }
		waits = waits || precedes(k.waiting) || slices.ContainsFunc(k.earlier, precedes)
	}
	for name, how := range used {
		if k.present[name] |= how; waits {
			k.waiting[name] |= how
		}
	}
	return waits, nil
}

func (k *Tracker) note(used uses, c *change.Change) error {
	t := k.plan.Table(c.Table)
	before, after, err := k.images(t, c)
	if err != nil {
		return err
	}
	for _, row := range []change.Row{before, after} {
		if row == nil {
			continue
		}
		for _, name := range t.Names(row) {
			// Equal rows without a key may be inserted in any order.
			if c.Op == change.Insert && !t.Keyed(row) && len(t.ReferredBy) == 0 {
				used[name] |= reads
			} else {
				used[name] |= writes
			}
		}
		for _, r := range t.References {
			if name := r.ParentOf(row); name != "" {
				used[name] |= reads
			}
		}
	}
	for n, u := range t.Uniques {
		differs := func(i int) bool { return before == nil || after == nil || before[i] != after[i] }
		if !isKey(t, u.Columns) && slices.ContainsFunc(u.Columns, differs) {
			k.noteUnique(used, t, n, before, frees)
			k.noteUnique(used, t, n, after, takes)
		}
	}
	return nil
}

// noteUnique notes the value that a row, unless it is nil, has in a table's nth unique index.
func (k *Tracker) noteUnique(used uses, t *route.Table, n int, row change.Row, how access) {
	if row == nil {
		return
	}
	// No table has the id 0, so no row's name starts like this, unless it is a hash.
	name := binary.AppendUvarint(binary.AppendUvarint([]byte{0}, uint64(t.ID)), uint64(n))
	if k.cautious {
		used[string(name)] |= how
	}
	for _, i := range t.Uniques[n].Columns {
		if row[i].Kind() <= change.Null {
			return
		}
		name = t.Rows.Canonical(i, row[i]).Append(name)
	}
	used[string(name)] |= writes
}

func isKey(t *route.Table, columns []int) bool {
	return len(columns) == len(t.Key) && !slices.ContainsFunc(columns, func(i int) bool { return !slices.Contains(t.Key, i) })
}

// namingColumns returns those that are in a table's key, its unique indexes or its references.
func namingColumns(t *route.Table) []int {
	columns := slices.Clone(t.Key)
	for _, u := range t.Uniques {
		columns = append(columns, u.Columns...)
	}
	for _, r := range t.References {
		columns = append(columns, r.Columns...)
	}
	return columns
}

// images returns a row before and after a change. A change has little more than the key of the row before,
// so where unique values or references matter, the rest is taken from earlier changes or from the table.
func (k *Tracker) images(t *route.Table, c *change.Change) (before, after change.Row, err error) {
	moreThanKey := len(t.References) > 0 || len(t.Uniques) > 1
	if before = c.Old; moreThanKey && before != nil && t.Keyed(before) {
		stored, known := k.rows[t.RowName(before)]
		if !known {
			stored, _, err = t.Rows.Find(t.Identity(before))
		}
		if stored != nil {
			before = stored.Only(namingColumns(t))
		}
	}
	if after = c.New; c.Op == change.Update {
		after = before.With(c.New)
	}
	if moreThanKey && before != nil {
		k.rows[t.RowName(before)] = nil
	}
	if moreThanKey && after != nil {
		k.rows[t.RowName(after)] = after
	}
	return before, after, err
}
