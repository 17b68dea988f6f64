package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// Where a restore has lost the facts that decide, a recovery makes no silent guess. It holds an exception that says
// what may be wrong. No retry could be known to be right either, so a person settles it by hand.

const settleByHand = ". Check that, put the rows right by hand if need be, and discard this"

// Doubts holds such exceptions.
type Doubts struct{ session *Session }

// Doubts returns the session's, which needs no Log for it.
func (s *Session) Doubts() Doubts { return Doubts{s} }

// Table holds one for a whole table, unless there is one with that reason.
func (d Doubts) Table(t *route.Table, reason string) error {
	if held, err := d.session.Store.Exceptions.Has(t.ID, reason+settleByHand); held || err != nil {
		return err
	}
	return d.unmade(t, &change.Change{Op: change.Update}, reason)
}

// Partial is for a table that is merged from sources of which some have only a part of an earlier recovery.
func (d Doubts) Partial(t *route.Table) error {
	return d.Table(t, "a site was lost again before all its peers had recovered with it, so changes to this table may have "+
		"counted twice or not at all. Values that have lost are among the exceptions")
}

// unloggedRow is for a row that was written while a restore had stopped capture, and that differs from a peer's by an update.
// One of its columns was written then. Any other may have been written in the lost time, and so may the whole row if its id is picked.
func (d Doubts) unloggedRow(t *route.Table, update *change.Change, wasInBackup bool) error {
	differing := 0
	for _, v := range update.New {
		if v.Present() {
			differing++
		}
	}
	if differing < 2 && (!t.AutoKey || wasInBackup) {
		return nil
	}
	return d.Table(t, "rows of it were written while a restore had stopped capture, and have won whole. "+
		"Values that they have replaced are among the exceptions, and may be newer")
}

// unmade holds one for a change that was not made.
func (d Doubts) unmade(t *route.Table, c *change.Change, reason string) error {
	s := d.session
	e := newException(s, store.Held, s.siteName(), t, c, nil, reason+settleByHand)
	e.ByHand = true
	return s.keep(e)
}

// isCumulative reports whether making a change twice would give another result than making it once.
func isCumulative(t *route.Table, c *change.Change) bool {
	if !t.Keyed(rowOf(c)) {
		return true
	}
	for i := 0; c.Op == change.Update && i < len(t.Columns); i++ {
		if c.New[i].Present() && t.BySum(i) {
			return true
		}
	}
	return false
}
