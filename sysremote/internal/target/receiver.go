package target

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A receiver turns the changes for one target into events, and queues them until they are written.
type receiver struct {
	local   *catalog.LocalTarget
	def     *catalog.TargetDefinition
	applier *Applier
	// binding is nil while the target cannot work, and then problem says why.
	binding *binding
	problem string
	// ledger is nil until the receiver is opened.
	ledger    *ledger
	conflicts *conflictHandler
	// table or ccd is set for a target of that kind that works.
	table *tableWriter
	ccd   *ccdWriter
	queue []event
	// sweep is set between a BeginSweep and its EndSweep.
	sweep *sweep
	// comparer takes its place if the rows are only compared.
	comparer *comparer
}

func (r *receiver) isTable() bool { return r.def.Target.Kind == catalog.TargetTable }

func (r *receiver) open() (err error) {
	a := r.applier
	r.ledger = openLedger(a.session.Store, r.def)
	r.conflicts = &conflictHandler{session: a.session, def: r.def, ahead: a.ahead, retrying: a.retrying}
	if r.problem = r.local.Problem; r.problem != "" {
		return nil
	}
	if r.binding, err = a.cache.binding(a.session, r.local); err != nil {
		if r.binding = r.bindToNewestNames(); r.binding == nil {
			r.problem, err = a.ahead.tolerate(err, r.def)
			return err
		}
	}
	if r.conflicts.title = r.binding.title; len(r.binding.omitted) > 0 {
		r.ledger.only = r.binding.used
	}
	if r.binding.table == nil {
		return nil
	}
	rows := newRowWriter(a.session, r.binding.table)
	if !r.isTable() {
		r.ccd = &ccdWriter{binding: r.binding, rows: rows, conflicts: r.conflicts}
		return nil
	}
	empty, err := r.ledger.entries.Empty()
	r.table = &tableWriter{binding: r.binding, rows: rows, conflicts: r.conflicts, pending: r.ledger, hasPending: !empty}
	return err
}

// bindToNewestNames binds by the names in a definition that is still to be applied, or returns nil.
// The table may have those names already, from a PASSTHROUGH or from this site's own migration.
func (r *receiver) bindToNewestNames() *binding {
	newest, err := r.applier.ahead.newest(r.def)
	if err != nil || newest == nil || newest == r.def || !sameClauses(newest, r.def) {
		return nil
	}
	m := newRemapping(r.applier.session.DB.Targets(), newest)
	m.oldDef, m.old = r.def, r.local.Mapping
	m.deriveMapping()
	m.next.Columns = slices.DeleteFunc(m.next.Columns, func(c catalog.MappedColumn) bool { return r.def.Source.Position(c.ID) < 0 })
	b, _ := bind(m.db, r.def, m.next) // The caller reports why the present names failed.
	return b
}

func (r *receiver) receive(c *change.Change) error {
	switch {
	case r.comparer != nil:
		return r.comparer.receive(c)
	case c.Op == change.BeginSweep && c.Flags == change.Comparing:
		return r.beginComparison()
	case r.binding == nil && r.isTable():
		return nil // All its rows are sent again after the definition that corrects it.
	case c.Op == change.BeginSweep:
		return r.beginSweep(c.Flags&change.Answer != 0)
	case c.Op == change.EndSweep:
		return r.endSweep()
	case c.Op == change.Insert && r.sweep != nil:
		// A first load comes as inserts, to spare the sender from counting equal rows.
		return r.restate(r.def.Source.Identity(c.New), c.New, 1)
	case c.Op == change.Restate:
		return r.restate(c.Old, c.New, c.Count)
	case c.Op > change.Delete, c.Old != nil && !c.Old.Whole(), c.Op == change.Insert && !c.New.Whole():
		return message.ErrDamaged
	}
	old, updated := slices.Clone(c.Old), slices.Clone(c.New)
	if c.Op == change.Update {
		updated = old.With(c.New)
	}
	return r.queueChange(old, updated)
}

// queueChange queues an update, or an insert if old is nil, or a delete if updated is nil.
func (r *receiver) queueChange(old, updated change.Row) error {
	e := event{op: change.Update, old: old, new: updated}
	switch {
	case old == nil:
		e.op = change.Insert
	case updated == nil:
		e.op = change.Delete
	case r.needsDeleteAndInsert(old, updated):
		if err := r.queueChange(old, nil); err != nil {
			return err
		}
		return r.queueChange(nil, updated)
	case r.sameForTarget(old, updated):
		return nil
	}
	if !r.isTable() {
		if err := r.ledger.recordChange(old, updated); err != nil {
			return err
		}
	}
	return r.applier.enqueue(r, e)
}

func (r *receiver) needsDeleteAndInsert(old, updated change.Row) bool {
	source := r.def.Source
	keyless := !source.Keyed(old) || !source.Keyed(updated)
	return keyless || r.def.Target.Kind == catalog.TargetCCD && keyChanged(source, old, updated)
}

// sameForTarget reports whether two source rows are equal in all the columns that the target uses.
func (r *receiver) sameForTarget(a, b change.Row) bool {
	if r.binding == nil {
		return slices.Equal(a, b)
	}
	return !slices.ContainsFunc(r.binding.used, func(i int) bool { return a[i] != b[i] })
}

// restate takes word that the source has count rows with an identity, and that they are equal to row.
func (r *receiver) restate(identity, row change.Row, count int64) error {
	switch {
	case row != nil && !row.Whole():
		return message.ErrDamaged
	case r.sweep != nil && (count == 0 || r.binding == nil):
		return nil
	case r.isTable():
		return r.applier.enqueue(r, event{op: change.Restate, old: slices.Clone(identity), new: slices.Clone(row), count: count})
	}
	return r.queueDifference(identity, slices.Clone(row), count)
}

// flush writes the queued events. If the target cannot work, it holds them.
func (r *receiver) flush() (err error) {
	events := r.queue
	if r.queue = nil; r.binding == nil || len(events) == 0 {
		for i := 0; err == nil && i < len(events); i++ {
			err = r.conflicts.skip(store.Held, &events[i], r.problem)
		}
		return err
	}
	if r.def.Target.Condensed && r.conflicts.action() == catalog.Force {
		events = lastOfEachRow(events, r.ledger.keyOf)
	}
	switch err := r.binding.render(events); {
	case err != nil:
		return err
	case r.table != nil:
		return r.table.write(events, r.sweep)
	case r.ccd != nil:
		return r.ccd.write(events)
	}
	return (&procedureCaller{r.binding, r.conflicts}).write(events)
}
