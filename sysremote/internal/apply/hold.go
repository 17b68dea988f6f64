package apply

import (
	"cmp"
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
	// keyIsLocal is set while applying a change whose key this site has filled in, so that it can mean no other row.
	keyIsLocal bool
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

// checkFollowers fails if other rows follow one that is to be deleted (updated is nil) or updated, and then would not.
func checkFollowers(v *route.View, stored, updated change.Row) error {
	followers, err := v.WouldOrphan(stored, updated)
	if err != nil || followers == nil {
		return err
	}
	return &holdError{reason: fmt.Sprintf("rows of %s still follow it", followers.Name), stored: stored, deferrable: true}
}

// duplicateError explains a refusal of row, which was to replace another or nil, because its key or a unique value is taken.
func (h *holdRules) duplicateError(t *route.Table, row, replaced change.Row, refusal *engine.ConstraintError) error {
	others, err := uniqueConflicts(t, row, replaced)
	if err != nil {
		return err
	}
	// Recovered rows come in no useful order, so the row in the way may yet be changed.
	hold := &holdError{byConstraint: true, deferrable: h.session.Log.Recovering}
	if hold.reason = "another row has this key or unique value: " + refusal.Reason; len(others) > 0 {
		hold.stored = others[len(others)-1].Row
	}
	return hold
}

// checkIdentity fails if the remote may mean another row than the one that has the same key here. That goes for the
// changed row, and for those that it refers to: two invoices that got one id must never share their lines.
func (h *holdRules) checkIdentity(t *route.Table, c *change.Change, stored change.Row) error {
	if h.keyIsLocal || !h.anyHeld && h.remote.unseen.empty() {
		return nil
	}
	for _, row := range rowsOf(t, c) {
		reason, err := h.ambiguity(t.RowName(row), "this row")
		if reason != "" && stored == nil {
			stored, _, err = t.Rows.Find(t.Identity(row)) // The exception shows which row has the key here.
		}
		if err != nil || reason != "" {
			return cmp.Or[error](err, &holdError{reason: reason, stored: stored})
		}
	}
	whole := rowOf(c)
	if stored != nil {
		whole = stored
	}
	whole = whole.With(c.New)
	for _, reference := range t.References {
		if parent := reference.ParentOf(whole); parent != "" {
			reason, err := h.ambiguity(parent, fmt.Sprintf("the row of %s that it refers to", reference.To.Name))
			if err != nil || reason != "" {
				return cmp.Or[error](err, &holdError{reason: reason, stored: stored})
			}
		}
	}
	return nil
}

// ambiguity says why a row's name may mean different rows at the two sites, or returns "". what describes the row.
func (h *holdRules) ambiguity(name, what string) (reason string, err error) {
	if created, err := h.remote.unseen.created(name, h.remote.seen); err != nil {
		return "", err
	} else if created {
		return fmt.Sprintf("the key of %s is taken by a row that %s had not seen", what, h.remote.name), nil
	}
	if held, err := h.isHeld(name); !held {
		return "", err
	}
	return fmt.Sprintf("an earlier change by %s to %s is held", h.remote.name, what), nil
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
func (h *holdRules) hold(t *route.Table, c *change.Change, why *holdError) error {
	s := h.session
	if err := s.addException(store.Held, h.remote.name, t, c, why.stored, why.reason); err != nil {
		return err
	}
	for _, row := range rowsOf(t, c) {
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
