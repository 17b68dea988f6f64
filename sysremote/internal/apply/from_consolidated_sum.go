package apply

import (
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
)

// Under SUM, an update from above is added to the differences that are on their way up, and does not wipe them out.
// So the value here is always the consolidated site's plus those, and a recovery can tell the two apart.

// mayHaveDifferences reports whether a table has a column under SUM, and this site a change to it on its way up.
func (a *consolidatedApplier) mayHaveDifferences(t *route.Table) (bool, error) {
	if !t.Summed || a.session.Recovery.Stage == restore.Restarted {
		return t.Summed, nil
	}
	// A sender that groups its writes does not say what each had seen, so this goes by the whole log.
	if err := a.unseen.refresh(a.session.Plan, nil); err != nil {
		return false, err
	}
	return a.unseen.touchedTable(t.ID, nil), nil
}

// withDifferences returns the values that an update gives a stored row.
func (a *consolidatedApplier) withDifferences(t *route.Table, stored change.Row, c *change.Change, seen offsets.Vector) (change.Row, error) {
	if !t.Summed {
		return c.New, nil
	}
	// A restored site's row may be behind, and its own remotes must be told no more than this difference.
	if a.session.Recovery.Stage != restore.Restarted {
		if changed, err := a.unseen.refreshTouched(a.session.Plan, t.RowName(c.Old), seen); !changed || err != nil {
			return c.New, err
		}
	}
	set := slices.Clone(c.New)
	for i, v := range set {
		if v.Present() && c.Old[i].Present() && stored[i] != c.Old[i] && t.BySum(i) {
			if total, ok := addDifference(t.Columns[i], stored[i], c.Old[i], v); ok {
				set[i] = total
			}
		}
	}
	return set, nil
}

// A restored middle site sends up what its remotes bring back, as differences from its own rows. So it cannot skip
// a restatement of a sum or of a number of equal rows, and adds its own changes to it instead. Nor can a remote
// skip the rows that end its consolidated site's recovery: should that site be lost again, this one would offer older values as newer.

func (a *consolidatedApplier) awaitsDifferences() bool {
	return a.session.Recovery.Stage == restore.Awaiting
}

// plusDifferences returns what is to be made of the restatement of a row that this site has changed since, or nil.
func (a *consolidatedApplier) plusDifferences(t *route.Table, c *change.Change, seen offsets.Vector) (*change.Change, error) {
	keyed := t.Keyed(c.Old)
	if merges := a.awaitsDifferences() || a.session.Restoring && (!keyed || t.Summed); !merges || keyed && c.Count == 0 {
		return nil, nil
	}
	e, err := a.ownEdit(t, c.Old, seen)
	if err != nil {
		return nil, err
	}
	sum := *c
	if !keyed {
		sum.New, sum.Count = slices.Clone(c.Old), max(c.Count+e.added, 0)
		return &sum, nil
	}
	if stored, _, err := t.Rows.Find(c.Old); stored == nil {
		return nil, err
	}
	sum.New = slices.Clone(c.New)
	for i, written := range e.columns {
		if written.Present() {
			sum.New[i], _ = addDifference(t.Columns[i], c.New[i], change.Int(0), written)
		}
	}
	return &sum, nil
}

// spares reports whether a row stays that a sweep has not restated, and that this site has changed since.
func (a *consolidatedApplier) spares(t *route.Table, row change.Row, seen offsets.Vector) (bool, error) {
	if !a.session.Restoring && !a.awaitsDifferences() || t.Keyed(row) {
		return true, nil
	}
	e, err := a.ownEdit(t, row, seen)
	if err != nil || e.added <= 0 {
		return false, err
	}
	e.added--
	return true, a.own.rows.Put(t.RowName(row), e.encode())
}

func (a *consolidatedApplier) ownEdit(t *route.Table, row change.Row, seen offsets.Vector) (edit, error) {
	if a.own == nil || !maps.Equal(seen, a.ownSeen) {
		a.own, a.ownSeen = &editIndex{session: a.session, rows: a.session.Store.Temp.SpillMap()}, seen
		for _, q := range a.unseen.queues {
			err := eachLogged(a.session, q.stream, seen[q.stream.Channel], func(c loggedChange) error {
				if !c.writesRow() {
					return nil
				}
				return a.own.addWrite(c.table, c.Change)
			})
			if err != nil {
				return edit{}, err
			}
		}
	}
	return a.own.logged(t, t.RowName(row))
}
