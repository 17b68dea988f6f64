package inherit

import (
	"errors"
	"sync"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/statement"
	"example.org/dbremote/sysremote/internal/target"
)

// NewTargetUpdater returns what creates and alters a remote's targets, and records them in next.
func NewTargetUpdater(tx *site.Tx, former, next *catalog.Catalog) *target.Updater {
	renamed := func(before, after *catalog.Table) { statement.Rename(next, tx.DB.Schema().Dialect(), before, after) }
	return &target.Updater{DB: tx.DB, Store: tx.Store, Former: former, Next: next, Renamed: renamed}
}

// releaseTargets makes way for the definition's tables, before they are built.
func (a *definitionApplier) releaseTargets() error {
	f := NewTargetUpdater(a.tx, a.former, a.next)
	err := f.Release(a.def.Tables)
	a.tx.Logger.WarnAll(f.Notes)
	return err
}

// updateTargets makes the targets agree with the definition, once the next catalog has its tables.
func (a *definitionApplier) updateTargets() error {
	if len(a.def.Targets)+len(a.next.LocalTargets)+len(a.next.Idle) == 0 {
		return nil
	}
	f := NewTargetUpdater(a.tx, a.former, a.next)
	f.Ahead = Lookahead(a.tx, a.parent)
	if err := f.Update(a.def.Targets, a.def.Dropped); err != nil {
		return StopForTarget(a.parent.Name, err)
	}
	a.tx.Logger.WarnAll(f.Notes)
	return schema.Describe(a.tx.ControlTx, a.next)
}

// StopForTarget turns a target's problem into a stop of the consolidated site's changes. Other errors it returns as they are.
func StopForTarget(parent string, err error) error {
	if problem, is := errors.AsType[*target.Problem](err); is {
		return &site.StoppedError{Peer: parent, Cause: problem.Cause, Remedy: problem.Remedy}
	}
	return err
}

// Lookahead gives the targets of the newest stored definition. It reads the stored messages only once, when it is first asked.
func Lookahead(tx *site.Tx, parent *peers.State) target.Lookahead {
	look := sync.OnceValues(func() (*definition.Definition, error) { return newestDefinition(tx, parent) })
	return func() ([]*catalog.TargetDefinition, bool, error) {
		newest, err := look()
		if newest == nil {
			return nil, false, err
		}
		return newest.Targets, true, err
	}
}
