package replay

import (
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/inherit"
	"example.org/dbremote/sysremote/internal/target"
)

// A targetApplier applies changes to targets as well as to plain copies, and stops the peer for a target's problem.
type targetApplier struct {
	applier *target.Applier
	// copies is the applier that it passes the changes to plain copies on to.
	copies apply.Applier
	peer   string
}

func (t targetApplier) Apply(changes []change.Change, from apply.LogPosition) error {
	return inherit.StopForTarget(t.peer, t.applier.Apply(changes, from))
}

func (t targetApplier) Commit() error { return inherit.StopForTarget(t.peer, t.applier.Commit()) }
func (t targetApplier) Close() error  { return inherit.StopForTarget(t.peer, t.applier.Close()) }

func (t targetApplier) Flush() error { return flush(t.copies) }

// flush has an applier, which may be nil, make the changes that it has put off.
func flush(applier apply.Applier) error {
	if batching, ok := applier.(apply.Flusher); ok {
		return batching.Flush()
	}
	return nil
}
