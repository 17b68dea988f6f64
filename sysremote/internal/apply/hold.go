package apply

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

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
	// byOthers is set if nothing is wrong with the change but the changes that it comes with or builds on.
	byOthers bool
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
		return nil, &holdError{reason: "the table has been dropped" + tableRenameAdvice(h.session.Plan.Catalog(), t.Table)}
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
	if may, err := h.remote.rights.MayWrite(v, row, set); may || err != nil || h.session.Log.Recovering {
		return err
	}
	if v.ReadOnly() {
		return &holdError{reason: "the table is READ ONLY for " + h.remote.name, stored: stored}
	}
	reason := fmt.Sprintf("the row %s outside what %s may write", verb, h.remote.name)
	return &holdError{reason: reason, stored: stored, deferrable: v.Table.InFollows()}
}

// checkOutcome fails unless the remote may leave a whole row by an insert or an update.
func (h *holdRules) checkOutcome(v *route.View, c *localChange, row change.Row) (err error) {
	rights := h.remote.rights
	if err = h.checkRights(v, row, c.New, c.stored, afterChange); holdErrorOf(err) != nil {
		err = h.checkLeaving(v, c, row, err)
	}
	if err != nil || h.session.Log.Recovering {
		return err
	}
	taken, err := rights.WouldTake(v.Table, c.stored, row)
	if taken == nil {
		return err
	}
	reason := fmt.Sprintf("it would join a row of %s that is not in the share of %s", taken.Name, h.remote.name)
	return &holdError{reason: reason, stored: c.stored, deferrable: true}
}

// checkLeaving returns denied, unless a row outside the share is handed over, or is about to get its first joining row.
func (h *holdRules) checkLeaving(v *route.View, c *localChange, row change.Row, denied error) (err error) {
	if may, err := h.remote.rights.MayHandOver(v, c.stored, c.New); may || err != nil {
		return err
	}
	if c.newGroup, err = h.remote.rights.MayStartGroup(v, row, row.With(c.asked.New), c.New); c.newGroup != "" || err != nil {
		return err
	}
	return denied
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
		removed, err := h.mayHaveRemoved(t, hold.stored)
		if hold.deferrable = hold.deferrable || removed; err != nil {
			return err
		}
	}
	return hold
}

// mayHaveRemoved reports whether the remote was given a row that is in the way of one of its own. It cannot
// have had both, so it may have removed that one unseen by capture, which an audit reports last.
func (h *holdRules) mayHaveRemoved(t *route.Table, stored change.Row) (bool, error) {
	v := h.remote.share.View(t.ID)
	touched, err := h.remote.unseen.touched(t.RowName(stored), h.remote.seen)
	if err != nil || touched || v == nil || h.session.toPeer().Restating(t.ID) {
		return false, err
	}
	return v.Contains(stored)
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
	if h.remote.share.UploadsOnly(t.ID) {
		return h.holdUpload(t, c, why)
	}
	if err := s.addException(store.Held, h.remote.name, t, &c.Change, why.stored, why.reason); err != nil {
		return err
	}
	if err := s.toPeer().KeepTheirs(t, c.asked.New, nil, false); err != nil {
		return err
	}
	if err := h.holdNewValues(t, c.asked); err != nil {
		return err
	}
	rows := rowsOf(t, c.asked)
	if why.byOthers && c.Op == change.Update && len(rows) == 1 {
		return h.holdColumns(t, c.asked)
	}
	for _, row := range rows {
		// A second answer would extend the hold, perhaps for ever. The row is still
		// restated, as the remote may have skipped a restatement because of this change.
		answered, err := h.isHeld(t.RowName(row))
		if err != nil {
			return err
		}
		if err := s.toPeer().Restate(t, row, !answered); err != nil {
			return err
		}
		if answered {
			continue
		}
		for _, name := range t.Names(row) {
			if err := h.add(t, name); err != nil {
				return err
			}
		}
	}
	return nil
}

// holdNewValues puts a hold on the unique values that a change would have given its row, since children may refer to it by those.
// An earlier hold on such a value is extended, as its answer was about another row.
func (h *holdRules) holdNewValues(t *route.Table, c *change.Change) error {
	for _, name := range newValueNames(t, c) {
		if err := h.add(t, name); err != nil {
			return err
		}
	}
	return nil
}

func (h *holdRules) add(t *route.Table, name string) error {
	h.anyHeld = true
	return h.session.Store.Holds.Add(store.Stream{Peer: h.remote.name, Channel: h.session.toPeer().Channel(t.ID)}, name)
}

// columnNames returns a name for each value that an update writes and that the next update would build on. Under SUM none does.
func columnNames(t *route.Table, c *change.Change) (names []string) {
	row := t.RowName(c.Old)
	for i, v := range c.New {
		if v.Present() && !t.BySum(i) {
			names = append(names, "\x00column "+strconv.Itoa(int(t.Columns[i].ID))+" "+row)
		}
	}
	return names
}

// holdColumns puts a hold on only the values of an update. The row's other columns and its children go on,
// or one held transaction would soon hold all that come after it.
func (h *holdRules) holdColumns(t *route.Table, c *change.Change) error {
	needsAnswer := false
	for _, name := range columnNames(t, c) {
		answered, err := h.isHeld(name)
		if err == nil && !answered {
			needsAnswer, err = true, h.add(t, name)
		}
		if err != nil {
			return err
		}
	}
	return h.session.toPeer().Restate(t, c.Old, needsAnswer)
}

// checkColumns fails if a change is an update of a value that is under a hold.
func (h *holdRules) checkColumns(t *route.Table, c *change.Change, stored change.Row) error {
	if !h.anyHeld || c.Op != change.Update {
		return nil
	}
	for _, name := range columnNames(t, c) {
		if held, err := h.isHeld(name); held || err != nil {
			reason := fmt.Sprintf("an earlier change by %s to this value is held", h.remote.name)
			return cmp.Or[error](err, &holdError{reason: reason, stored: stored, byOthers: true})
		}
	}
	return nil
}
