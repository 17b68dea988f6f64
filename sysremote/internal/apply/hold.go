package apply

import (
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A holdError says why a remote's change cannot be applied.
type holdError struct {
	reason string
	// stored is the row in the way, if any.
	stored change.Row
	// deferrable is set if a later change of the transaction may remove the cause.
	deferrable bool
	// byConstraint is set if the table refused the change. Only a change that was deferred earlier can cure that.
	byConstraint bool
	// byFollowers is set if rows that the remote has still follow the changed one.
	byFollowers bool
}

func (e *holdError) Error() string { return e.reason }

// holdErrorOf returns why a change that failed with err is to be held, or nil if err is no reason to hold it.
func holdErrorOf(err error) *holdError {
	if refusal := engine.AsConstraintError(err); refusal != nil {
		return &holdError{reason: "the table refuses it: " + refusal.Reason, byConstraint: true}
	}
	hold, _ := errors.AsType[*holdError](err)
	return hold
}

// holdRules decides which of a remote's changes are held, and holds them. Its checks fail with a [*holdError].
type holdRules struct {
	session *Session
	remote  *remote
	// anyHeld is set if the store may have a hold for the remote.
	anyHeld bool
}

// checkTable returns the remote's view of a table, and fails if it has none.
func (h *holdRules) checkTable(t *route.Table) (*route.View, error) {
	v := h.remote.share.View(t.ID)
	if t.Unfit == catalog.Gone {
		return nil, &holdError{reason: "the table has been dropped"}
	} else if v == nil {
		return nil, &holdError{reason: "the table is not in the share of " + h.remote.name}
	}
	return v, nil
}

// The verbs for checkRights: of a row before the change, and after it.
const beforeChange, afterChange = "is", "would be"

// checkRights fails unless the remote may write the columns of set in a whole row. What a restored
// site recovers from a remote's rows may be that site's own work, so rights do not count then.
func (h *holdRules) checkRights(v *route.View, row, set, stored change.Row, verb string) error {
	if may, err := v.MayWrite(row, set); may || err != nil || h.session.Log.Recovering {
		return err
	}
	if v.ReadOnly() {
		return &holdError{reason: "the table is READ ONLY for " + h.remote.name, stored: stored}
	}
	reason := fmt.Sprintf("the row %s outside what %s may write", verb, h.remote.name)
	return &holdError{reason: reason, stored: stored, deferrable: v.Table.InFollows()}
}

func isDuplicate(err error) bool {
	refusal := engine.AsConstraintError(err)
	return refusal != nil && refusal.Duplicate
}

// explainDuplicate names the row in the way if row, which was to replace another or nil, was refused
// because its key or a unique value is taken. Any other error it returns as it is.
func (h *holdRules) explainDuplicate(t *route.Table, row, replaced change.Row, refused error) error {
	if !isDuplicate(refused) {
		return refused
	}
	others, err := uniqueConflicts(t, row, replaced)
	if err != nil {
		return err
	}
	// Recovered rows come in no useful order, so the row in the way may yet be changed.
	hold := &holdError{byConstraint: true, deferrable: h.session.Log.Recovering}
	if hold.reason = "another row has this key or unique value: " + engine.AsConstraintError(refused).Reason; len(others) > 0 {
		hold.stored = others[len(others)-1].Row
	}
	return hold
}

// isHeld reports whether a change to the named row was held, and the remote had not seen the answer yet.
func (h *holdRules) isHeld(name string) (bool, error) {
	if !h.anyHeld {
		return false, nil
	}
	return h.session.Store.Holds.IsHeld(h.remote.name, name, h.remote.seen)
}

// hold keeps a change as an exception, and undoes it at the remote with an answer: a restatement that cannot be skipped.
// The answer wipes out all that the remote does to the row before seeing it, so those changes will be held too.
func (h *holdRules) hold(t *route.Table, c *localChange, why *holdError) error {
	s := h.session
	if err := s.addException(store.Held, h.remote.name, t, &c.Change, why.stored, why.reason); err != nil {
		return err
	}
	for _, row := range rowsOf(t, c.asked) {
		// A second answer would extend the hold, perhaps for ever. The row is still
		// restated, as the remote may have skipped a restatement because of this change.
		answered, err := h.isHeld(t.RowName(row))
		if err != nil {
			return err
		}
		if err := s.Log.Restate(t, row, !answered); err != nil {
			return err
		}
		if answered {
			continue
		}
		h.anyHeld = true
		for _, name := range t.Names(row) {
			if err := s.Store.Holds.Add(store.Stream{Peer: h.remote.name, Channel: s.Log.Channel(t.ID)}, name); err != nil {
				return err
			}
		}
	}
	return nil
}
