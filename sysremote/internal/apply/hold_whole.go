package apply

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A transaction whose bounds are known is applied whole or held whole. It shows only on the way that one of its changes
// is held. So that is noted, the database transaction is rolled back, and the next one holds all its changes.

// ErrRedo means that the database transaction must be rolled back, and run again with the same [HeldWhole].
var ErrRedo = errors.New("a transaction was applied in part")

// HeldWhole lists the transactions of one remote that are to be held whole, by their places in its log. The zero value is empty.
type HeldWhole struct {
	causes map[offsets.Offset]*holdCause
	// grown is set if the present session has added any.
	grown bool
}

func (h *HeldWhole) add(start offsets.Offset, cause *holdCause) {
	if h.causes == nil {
		h.causes = map[offsets.Offset]*holdCause{}
	}
	h.causes[start], h.grown = cause, true
}

// Forget drops the transactions up to an offset, once they are committed as held.
func (h *HeldWhole) Forget(upTo offsets.Offset) {
	maps.DeleteFunc(h.causes, func(start offsets.Offset, _ *holdCause) bool { return start <= upTo })
}

// A holdCause is the change on whose account a transaction is held.
type holdCause struct {
	table, name string
	why         holdError
}

func newHoldCause(t *route.Table, c *change.Change, why *holdError) *holdCause {
	cause := &holdCause{table: t.Name, name: t.RowName(rowOf(c)), why: *why}
	cause.why.stored = slices.Clone(why.stored)
	return cause
}

// errorFor says why one change of the transaction is held.
func (cause *holdCause) errorFor(t *route.Table, c *change.Change) *holdError {
	if t.RowName(rowOf(c)) == cause.name {
		return new(cause.why)
	}
	reason := fmt.Sprintf("its transaction is held whole, for a change to %s: %s", cause.table, cause.why.reason)
	return &holdError{reason: reason, byOthers: true}
}

// findHeld returns the first of some changes that builds on a held one, or nil. One held transaction often
// holds the next, and so on, and looking ahead saves a rollback for each.
func (a *remoteApplier) findHeld(changes []change.Change) (*holdCause, error) {
	for i := 0; a.holds.anyHeld && i < len(changes); i++ {
		c, t := &changes[i], a.session.Plan.Table(changes[i].Table)
		if !isCurrentWrite(t, c) {
			continue
		}
		err := a.holds.checkColumns(t, c, nil)
		if why := holdErrorOf(err); why != nil {
			return newHoldCause(t, c, why), nil
		} else if err != nil {
			return nil, err
		}
		for n, name := range append([]string{t.RowName(rowOf(c))}, parentsOf(t, c)...) {
			if held, err := a.holds.isHeld(name); err != nil {
				return nil, err
			} else if held {
				what := "this row"
				if n > 0 {
					what = "a row that it refers to"
				}
				return newHoldCause(t, c, &holdError{reason: meantRow{held: true}.doubt(a.remote.name, what), byOthers: true}), nil
			}
		}
	}
	return nil, nil
}
