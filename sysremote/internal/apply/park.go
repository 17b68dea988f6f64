package apply

import (
	"errors"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// parkingRounds bounds how often parked changes are offered again. Each round
// settles at least one level of FOLLOWS.
const parkingRounds = 16

// A parking holds changes that only the end of their transaction can decide: a line
// may come before its invoice, and an invoice be deleted before its lines.
type parking struct {
	spool *store.Spool
	// names says of each row with a parked change whether that would create it.
	names *store.Scratch
	// deletes gives the place in the spool of a row's last parked change, if that is a delete.
	deletes *store.Scratch
}

const (
	wouldChange = "c"
	wouldCreate = "n"
)

func newParking(st *store.Store) *parking {
	return &parking{spool: st.Spool(), names: st.Scratch(), deletes: st.Scratch()}
}

// blocks reports whether a change must wait behind a parked one: to the same row, or
// creating a row that it refers to.
func (p *parking) blocks(t *route.Table, c *change.Change) (bool, error) {
	if p.names.Empty() {
		return false, nil
	}
	for _, row := range rowsOf(t, c) {
		if parked, err := p.names.Get(t.RowName(row)); parked != "" || err != nil {
			return true, err
		}
	}
	for _, reference := range t.References {
		if parked, err := p.names.Get(reference.Source(c.New)); parked == wouldCreate || err != nil {
			return true, err
		}
	}
	return false, nil
}

func (p *parking) add(t *route.Table, c *change.Change) error {
	for i, row := range rowsOf(t, c) {
		effect := wouldChange
		if c.Op == change.Insert || i == 1 {
			effect = wouldCreate
		}
		place := ""
		if c.Op == change.Delete {
			place = strconv.FormatInt(p.spool.Len(), 10)
		}
		if err := p.deletes.Put(t.RowName(row), place); err != nil {
			return err
		}
		for _, name := range t.Names(row) {
			if known, err := p.names.Get(name); err != nil {
				return err
			} else if known == wouldCreate {
				continue
			}
			if err := p.names.Put(name, effect); err != nil {
				return err
			}
		}
	}
	return p.spool.Add(packed(c))
}

// fold turns an insert that follows a parked delete of its row into one update, or
// into nil if the row is as before. Many applications save a row that way, and its followers stay.
func (p *parking) fold(t *route.Table, c *change.Change) (*change.Change, error) {
	if c.Op != change.Insert || p.deletes.Empty() || !t.Keyed(c.New) {
		return c, nil
	}
	name := t.RowName(c.New)
	place, err := p.deletes.Get(name)
	if err != nil {
		return nil, err
	}
	at, absent := strconv.ParseInt(place, 10, 64)
	if absent != nil {
		return c, nil //nolint:nilerr // There is no such delete.
	}
	parked, err := p.spool.Take(at)
	if err != nil {
		return nil, err
	}
	if err := p.deletes.Put(name, ""); err != nil {
		return nil, err
	}
	if old := parked[parkedHead:]; !old.Matches(c.New) {
		return &change.Change{Op: change.Update, Table: c.Table, Time: c.Time, Old: old, New: difference(old, c.New)}, nil
	}
	return nil, nil
}

// parkedHead is the values before a parked change's rows: its op, table and time.
const parkedHead = 3

func packed(c *change.Change) change.Row {
	return slices.Concat(change.Row{change.Int(int(c.Op)), change.Int(c.Table), change.Int(c.Time)}, c.Old, c.New)
}

func unpark(plan *route.Plan, row change.Row) (*route.Table, *change.Change) {
	c := &change.Change{Op: change.Op(row[0].Int()), Table: change.TableID(row[1].Int()), Time: row[2].Int()}
	t, rows := plan.Table(c.Table), row[parkedHead:]
	if c.Op != change.Insert {
		c.Old, rows = rows[:len(t.Columns)], rows[len(t.Columns):]
	}
	if c.Op != change.Delete {
		c.New = rows
	}
	return t, c
}

// Commit offers the parked changes again while that gets any further, and holds the rest.
func (r *fromRemote) Commit() error {
	patient, tangled := true, r.reclaiming != nil
	r.ending = true
	defer func() { r.ending, r.cascaded = false, false }()
	for round := 1; r.parked.spool.Len() > 0; round++ {
		waiting, count := r.parked, r.parked.spool.Len()
		r.parked = newParking(r.Store)
		err := waiting.spool.Drain(func(row change.Row) error {
			t, c := unpark(r.Plan, row)
			return r.offer(t, c, patient)
		})
		if err != nil {
			return err
		}
		if err := errors.Join(waiting.names.Clear(), waiting.deletes.Clear()); err != nil {
			return err
		}
		patient = r.parked.spool.Len() < count && round < parkingRounds
		if !patient && tangled {
			if err := r.untangle(); err != nil {
				return err
			}
			patient, tangled, round = true, false, 0
		}
	}
	return r.endReclaiming()
}
