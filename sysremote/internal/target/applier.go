package target

import (
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

const (
	// maxQueuedBytes is about how much memory the queued events of all targets may take.
	maxQueuedBytes = 2 << 20
	eventOverhead  = 128
)

// A Cache keeps the binding of each target until the schema changes. The zero Cache is empty.
type Cache struct {
	plan     *route.Plan
	bindings map[change.TableID]*binding
}

func (c *Cache) binding(session *apply.Session, local *catalog.LocalTarget) (b *binding, err error) {
	if c.plan != session.Plan {
		c.plan, c.bindings = session.Plan, map[change.TableID]*binding{}
	}
	if b = c.bindings[local.Source.ID]; b == nil {
		b, err = bind(session.DB.Targets(), &local.TargetDefinition, local.Mapping)
		c.bindings[local.Source.ID] = b
	}
	return b, err
}

// An Applier applies the consolidated site's changes to targets, and passes the others on. Its error may be a [*Problem].
//
// For speed it batches each target's events, across transactions. A procedure may read other tables,
// so it is called only after all earlier changes have been written, and before any later one is.
type Applier struct {
	session *apply.Session
	cache   *Cache
	ahead   Lookahead
	// copies applies the changes to plain copies. It may be nil if there are none.
	copies    apply.Applier
	receivers map[change.TableID]*receiver
	opened    []*receiver
	// procedure is the procedure target that has events queued. While it has, no other target does.
	procedure   *receiver
	queuedBytes int
	// position is that of the transaction's last event, or zero between transactions.
	position logPosition
	// mayStop is set if the transaction has changed a target with CONFLICT ACTION STOP.
	mayStop bool
	// retrying is set for a [Retrier].
	retrying bool
}

// NewApplier returns an Applier that lasts as long as session.
func (c *Cache) NewApplier(session *apply.Session, copies apply.Applier, ahead Lookahead) *Applier {
	a := &Applier{session: session, cache: c, ahead: ahead, copies: copies, receivers: map[change.TableID]*receiver{}}
	for _, local := range session.Plan.Catalog().LocalTargets {
		a.receivers[local.Source.ID] = &receiver{local: local, def: &local.TargetDefinition, applier: a}
	}
	return a
}

// Apply implements [apply.Applier].
func (a *Applier) Apply(changes []change.Change, from apply.LogPosition) error {
	// A long transaction comes in pieces with rising offsets. All its events get that of the first.
	if a.position.commit == 0 {
		a.position = logPosition{commit: int64(from.Commit), time: from.Time}
	}
	for len(changes) > 0 {
		r, n := a.receivers[changes[0].Table], 1
		for n < len(changes) && (changes[n].Table == changes[n-1].Table || a.receivers[changes[n].Table] == r) {
			n++
		}
		if err := a.applyTo(r, changes[:n], from); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

// applyTo gives changes to one target, or to the plain copies if r is nil.
func (a *Applier) applyTo(r *receiver, changes []change.Change, from apply.LogPosition) error {
	if err := a.switchTo(r); err != nil {
		return err
	}
	if r == nil {
		return a.copies.Apply(changes, from)
	}
	a.mayStop = a.mayStop || r.def.Target.Action == catalog.Stop
	for i := range changes {
		if err := r.receive(&changes[i]); err != nil {
			return err
		}
	}
	return nil
}

// switchTo writes the events that must come before those of r, which may be nil, and opens r if it is new.
func (a *Applier) switchTo(r *receiver) error {
	var procedure *receiver
	if r != nil && r.def.Target.Kind == catalog.TargetProcedure {
		procedure = r
	}
	if procedure != a.procedure {
		if err := a.flush(); err != nil {
			return err
		}
		a.procedure = procedure
	}
	if r == nil || r.ledger != nil {
		return nil
	}
	a.opened = append(a.opened, r)
	return r.open()
}

// enqueue numbers an event and queues it.
func (a *Applier) enqueue(r *receiver, e event) error {
	a.position.intent++
	e.position = a.position
	r.queue = append(r.queue, e)
	if a.queuedBytes += e.old.Size() + e.new.Size() + eventOverhead; a.queuedBytes < maxQueuedBytes {
		return nil
	}
	return a.flush()
}

func (a *Applier) flush() error {
	if a.queuedBytes == 0 {
		return nil
	}
	// Expressions and procedures may read the plain copies, so those are written first.
	if batching, ok := a.copies.(interface{ Flush() error }); ok {
		if err := batching.Flush(); err != nil {
			return err
		}
	}
	a.queuedBytes = 0
	for _, r := range a.opened {
		if err := r.flush(); err != nil {
			return err
		}
	}
	return nil
}

// Commit implements [apply.Applier].
func (a *Applier) Commit() error {
	if a.mayStop {
		// The conflict must show in its own transaction, so that the earlier ones can still be applied.
		if err := a.flush(); err != nil {
			return err
		}
	}
	if a.position, a.mayStop = (logPosition{}), false; a.copies == nil {
		return nil
	}
	return a.copies.Commit()
}

// Close implements [apply.Applier]. If there is no Applier for copies, the caller must close the session's Log.
func (a *Applier) Close() error {
	if err := a.flush(); err != nil {
		return err
	}
	for _, r := range a.opened {
		if err := r.ledger.entries.Flush(); err != nil {
			return err
		}
	}
	if a.copies == nil {
		return nil
	}
	return a.copies.Close()
}
