package engine

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Triggers runs the application's triggers on a replicated write, and tells what they did, so that it can be logged in its place.
type Triggers interface {
	// Run calls write, which writes one row of a table through its Rows. Whatever the triggers write sets off all triggers in turn.
	// If write fails, all of that is undone. A trigger that raises an error, or skips an insert, gives a [*ConstraintError].
	//
	// each then gets the changes that were made to captured tables, in any order and including write's own. An update may
	// come as a delete and an insert. If no trigger can have acted, each is not called, and ran is false.
	Run(table *catalog.Table, f Firing, write func() error, each func(*change.Change) error) (ran bool, err error)
	// Finish runs the triggers that wait for the commit, and passes on their changes likewise.
	Finish(each func(*change.Change) error) error
}

// A Firing names some of a table's triggers. Those that are Due fire, and so do those that are [catalog.Trigger.OnApply].
// But one that is Done has run at another site, and does not fire if it is seen to write what is replicated.
type Firing struct{ Due, Done []string }
