package verify

import (
	"errors"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/verify/protocol"
)

// A table is the rows that a step is about, at either site. It lasts as long as the plan.
type table struct {
	view   *route.View
	hasher *protocol.RowHasher
	// filtered is set if the table has rows that the peer is not meant to have.
	filtered bool
	// upward is set if the peer is the consolidated site.
	upward bool
}

// tableOf returns nil unless the table is as the step takes it to be. That includes its
// channel, since a step is in order only with the changes on its own.
func tableOf(plan *route.Plan, stream store.Stream, step *protocol.Step) *table {
	share := plan.Share(stream.Peer)
	if share == nil {
		return nil
	}
	v := share.View(step.Table)
	if v == nil || v.Table.Unfit != "" || v.Table.Ahead || channelOf(plan, stream.Peer, v.Table.ID) != stream.Channel {
		return nil
	}
	hasher := protocol.NewRowHasher(step, v.Table.Table, v.Visible)
	if hasher == nil {
		return nil
	}
	upward := plan.Catalog().Peer(stream.Peer).Consolidated
	return &table{view: v, hasher: hasher, filtered: !upward && !v.Unfiltered(), upward: upward}
}

// channelOf names the channel by which a table travels to and from a peer.
func channelOf(plan *route.Plan, peer string, id change.TableID) string {
	return plan.Arrangement(peer).ChannelOf(id)
}

// describeColumn says how a column's values can be compared at this site.
func describeColumn(db engine.DB, v *route.View, i int) (c protocol.Column, err error) {
	c = protocol.Column{ID: v.Table.Columns[i].ID, Type: db.Schema().Engine() + " " + v.Table.Columns[i].Type}
	c.Form, err = v.Table.Rows.Form(i)
	return c, err
}

func (t *table) identity(r protocol.RowState) change.Row {
	return t.view.Table.Identity(t.hasher.Unpack(r.Row))
}

// lookUp returns the row of the share that has an identity, and how many there are.
func (t *table) lookUp(identity change.Row) (row change.Row, count int64, err error) {
	if t.filtered {
		row, count, err = t.view.Shared(identity)
	} else {
		row, count, err = t.view.Table.Rows.Find(identity)
	}
	// A key that only this site's collation takes as equal is another row.
	if row == nil || t.hasher.KeyHash(row) != t.hasher.KeyHash(identity) {
		return nil, 0, err
	}
	return row, count, err
}

// prefetch spares each row without a key a scan of its own.
func (t *table) prefetch(rows []protocol.RowState) error {
	primer, can := t.view.Table.Rows.(engine.IncrementalScanner)
	if !can {
		return nil
	}
	var identities []change.Row
	for _, r := range rows {
		if identity := t.identity(r); !t.view.Table.Keyed(identity) {
			identities = append(identities, identity)
		}
	}
	return primer.Prime(identities)
}

// A comparison sorts a peer's rows. Those that are not equal are given as they are at this site.
type comparison struct {
	equal int64
	// busy holds the rows that this site has written since the peer looked, and differing the others.
	differing, busy []protocol.RowState
}

func (t *table) compare(j *apply.RowRepairer, rows []protocol.RowState) (c comparison, err error) {
	for _, theirs := range rows {
		identity := t.identity(theirs)
		row, count, err := t.lookUp(identity)
		if err != nil {
			return c, err
		}
		ours := protocol.RowState{Row: t.hasher.Pack(identity), Checksum: t.hasher.Checksum(row, count)}
		if ours.Checksum == theirs.Checksum {
			c.equal++
			continue
		}
		if busy, err := j.InFlight(identity); err != nil {
			return c, err
		} else if busy {
			c.busy = append(c.busy, ours)
		} else {
			c.differing = append(c.differing, ours)
		}
	}
	return c, nil
}

// repair removes rows first, which frees their unique values. It returns why the table has refused a row, if it has.
func (t *table) repair(j *apply.RowRepairer, rows []protocol.RowState) (reason string, err error) {
	for _, present := range []bool{false, true} {
		for _, r := range rows {
			if present != (r.Count > 0) {
				continue
			}
			identity := t.identity(r)
			// The row may have been repaired under another spelling of its key.
			if _, count, err := t.lookUp(identity); err != nil {
				return "", err
			} else if count == 0 && !present {
				continue
			}
			err := j.Repair(identity, t.hasher.Unpack(r.Row), r.Count, t.hasher.DifferingValues)
			if refusal, refused := errors.AsType[*engine.ConstraintError](err); refused {
				reason = refusal.Reason
			} else if err != nil {
				return "", err
			}
		}
	}
	return reason, nil
}

// rowsPerClockCheck is how many rows are looked up between two looks at the clock.
const rowsPerClockCheck = 4

// fill makes a step say what its rows are now, as far as one step and half a time slice allow.
// It returns a step with the other rows, or nil.
func (t *table) fill(tx *site.Tx, step *protocol.Step) (rest *protocol.Step, err error) {
	if err := t.prefetch(step.Rows); err != nil {
		return nil, err
	}
	size, deadline := 0, tx.Now().Add(site.TimeSlice/2)
	for i := range step.Rows {
		if i > 0 && (size >= protocol.MaxStepBytes || i%rowsPerClockCheck == 0 && !tx.Now().Before(deadline)) {
			later := *step
			later.Rows, step.Rows, step.Last = step.Rows[i:], step.Rows[:i], false
			return &later, nil
		}
		r := &step.Rows[i]
		row, count, err := t.lookUp(t.identity(*r))
		if err != nil {
			return nil, err
		}
		if r.Checksum = t.hasher.Checksum(row, count); step.Kind == protocol.Repair && row != nil {
			r.Row, r.Count = t.hasher.Pack(row), count
		}
		size += max(row.Size(), r.Row.Size())
	}
	return nil, nil
}
