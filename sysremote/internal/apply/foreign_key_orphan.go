package apply

import (
	"errors"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// An application that runs with foreign keys off keeps the orphans that it makes. orphanRules tells those from the others.
//
// One that runs with them on can be led into an orphan too. After a remote's change has crossed one of ours, it may have a child
// without a parent until our answer arrives. SQLite only counts violations, so it then accepts a write that supplies
// this parent and itself refers to a missing row.
type orphanRules struct {
	session *Session
	remote  *remote
	holds   *holdRules
	// noted holds the tables that noteCrossing has dealt with in this session.
	noted map[change.TableID]bool
}

// missingParentsName is under a hold while the remote may have children that refer to missing rows of a table.
func missingParentsName(t *route.Table) string { return "\x00parents " + strconv.Itoa(int(t.ID)) }

// noteCrossing records that a row of t is being restated because the two sites differ on its key or its parents.
func (o *orphanRules) noteCrossing(t *route.Table) error {
	if o.noted[t.ID] || o.remote.share.UploadsOnly(t.ID) {
		return nil
	}
	o.noted[t.ID] = true
	for _, r := range t.References {
		if err := o.holds.add(t, missingParentsName(r.To)); err != nil {
			return err
		}
	}
	if len(t.ReferredBy) == 0 {
		return nil
	}
	return o.holds.add(t, missingParentsName(t))
}

// isOwn reports whether a change leaves a child without its parent by the application's own doing.
func (o *orphanRules) isOwn(r *route.Reference, c *localChange) (bool, error) {
	child := c.outcome()
	if missing, err := o.missingAtRemote(r, child); !missing {
		return false, err
	}
	if supplies, err := o.maySupplyParent(r.From, c); err != nil || !supplies {
		return err == nil, err
	}
	// A value such as 0, which other rows have too, is how the application says "no parent".
	return hasChildren(r, r.Wanted(child))
}

// missingAtRemote reports whether a child's parent must be missing at the remote too, or may still be on its way by another channel.
func (o *orphanRules) missingAtRemote(r *route.Reference, child change.Row) (bool, error) {
	v := o.remote.share.View(r.To.ID)
	if v == nil || o.remote.mayBeBehind(v) {
		return false, nil
	}
	if !v.Unfiltered() && o.session.Plan.Catalog().Together(r.From.ID, r.To.ID) {
		return false, nil
	}
	if !r.ToKey {
		return !o.remote.unseen.touchedTable(r.To.ID, o.remote.seen) && !o.session.toPeer().Restating(r.To.ID), nil
	}
	if touched, err := o.remote.unseen.touched(r.ParentOf(child), o.remote.seen); touched || err != nil {
		return false, err
	}
	pending, err := o.session.toPeer().WillRestate(v, r.Wanted(child))
	return !pending, err
}

// maySupplyParent reports whether a change may have given its row a key that a child at the remote was left referring to.
func (o *orphanRules) maySupplyParent(t *route.Table, c *localChange) (bool, error) {
	for _, r := range t.ReferredBy {
		if !r.Readable() || !setsAny(c.asked, r.Targets) || r.ToKey && c.Flags&change.Picked != 0 {
			continue
		}
		if crossed, err := o.holds.isHeld(missingParentsName(t)); crossed || err != nil {
			return crossed, err
		}
		// A middle site passes on the children that it is left with itself.
		if t.Inherited && o.remote.share.View(r.From.ID) != nil {
			if waiting, err := hasChildren(r, c.outcome()); waiting || err != nil {
				return waiting, err
			}
		}
	}
	return false, nil
}

var errFound = errors.New("a row was found")

func hasChildren(r *route.Reference, parent change.Row) (bool, error) {
	err := r.Children(parent, func(change.Row) error { return errFound })
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
