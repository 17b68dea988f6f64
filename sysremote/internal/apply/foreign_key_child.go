package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// childRules deals with the rows that refer to one which a remote deletes, or gives another key. The remote's database has done that
// for the children that it had, so these rules act only on the others. Their checks fail with a [*holdError].
type childRules struct {
	session *Session
	remote  *remote
	// deferred holds the remote's changes that wait for the end of their transaction.
	deferred *deferredChanges
	// atCommit is set once the transaction has no further changes.
	atCommit bool

	// The rest is about the present transaction. removedFrom holds the tables in which it may have taken away a referenced
	// key, and keyChanges has a keyChange for each such name, both as the remote has it and as this site has.
	removedFrom map[change.TableID]bool
	keyChanges  *store.SpillMap
}

func (f *childRules) endTransaction() error {
	f.atCommit = false
	clear(f.removedFrom)
	if f.keyChanges.Empty() {
		return nil
	}
	return f.keyChanges.Clear()
}

// detached reports whether a parent loses the name by which children refer to it. updated is nil for a delete.
func detached(r *route.Reference, old, updated change.Row) bool {
	if updated != nil && !slices.ContainsFunc(r.Targets, func(i int) bool { return old[i] != updated[i] }) {
		return false
	}
	name := r.NameOf(old)
	return name != "" && name != r.NameOf(updated)
}

// mustLook reports whether a reference may have children that need a decision.
func (f *childRules) mustLook(r *route.Reference) bool {
	v := f.remote.share.View(r.From.ID)
	if v == nil || !v.Whole() || v.ReadOnly() || v.UploadOnly() || f.remote.mayBeBehind(v) || f.deferred.len() > 0 {
		return r.Readable()
	}
	return r.Readable() && (f.remote.unseen.touchedTable(r.From.ID, f.remote.seen) || f.session.toPeer().Restating(r.From.ID))
}

// knows reports whether the remote had a child as it is here, and may write it.
func (f *childRules) knows(r *route.Reference, child change.Row, parentStays bool) (bool, error) {
	v := f.remote.share.View(r.From.ID)
	if v != nil && v.UploadOnly() {
		return f.knowsUploaded(r, child, parentStays)
	} else if v == nil || f.remote.mayBeBehind(v) {
		return false, nil
	}
	if may, err := v.MayWrite(child, child.Only(r.Columns)); !may {
		return false, err
	}
	written, err := f.remote.unseen.writtenUnseen(r.From.RowName(v.Project(child)), f.remote.seen)
	if err != nil || slices.ContainsFunc(r.Columns, written.has) {
		return false, err
	}
	pending, err := f.session.toPeer().WillRestate(v, child)
	return !pending, err
}

// plan returns what must be done to other rows once a stored row is updated or, if updated is nil, deleted. It may return nil.
func (f *childRules) plan(t *route.Table, stored, updated change.Row) (*actionPlan, error) {
	var plan *actionPlan
	for _, r := range t.ReferredBy {
		if !detached(r, stored, updated) || !f.mustLook(r) {
			continue
		}
		if plan == nil {
			plan = f.newPlan(t, stored, updated)
		}
		if err := r.Children(stored, func(child change.Row) error { return f.planChild(plan, r, child, stored, updated) }); err != nil {
			return nil, plan.abandon(err)
		}
	}
	if plan == nil {
		return nil, nil
	}
	if refusing, err := plan.complete(); err != nil || refusing != nil {
		return nil, plan.abandon(cmp.Or(err, stillReferredError(refusing, stored)))
	}
	return plan, nil
}

func (f *childRules) newPlan(t *route.Table, stored, updated change.Row) *actionPlan {
	plan := newActionPlan(f.session, f.remote.name, t, stored, updated)
	plan.share = f.remote.share
	return plan
}

func (f *childRules) planChild(plan *actionPlan, r *route.Reference, child, parent, updated change.Row) error {
	if r.From == r.To && slices.Equal(child, parent) {
		return nil
	}
	known, err := f.knows(r, child, updated != nil)
	if err != nil {
		return err
	}
	v := f.remote.share.View(r.From.ID)
	follows, waits := v != nil && v.Follows(r), false
	if f.deferred.len() > 0 && v != nil {
		if waits, err = f.deferred.has(r.From, v.Project(child)); err != nil {
			return err
		}
	}
	switch {
	case follows && known && (updated == nil || !waits && !f.atCommit):
		// The transaction may go on to delete or move the follower.
		return &holdError{reason: "rows of " + r.From.Name + " still follow it", stored: parent, deferrable: true, byFollowers: !waits}
	case waits && updated == nil:
		return stillReferredError(r, parent)
	case follows || !known && !waits && !f.session.Log.Recovering:
		return plan.add(r, child, updated)
	}
	return nil
}

func stillReferredError(r *route.Reference, parent change.Row) error {
	if r == nil {
		return nil
	}
	return &holdError{reason: "rows of " + r.From.Name + " still refer to it", stored: parent, deferrable: true}
}

// A keyChange is an update by which a remote has changed the values that children refer to.
type keyChange struct {
	// askedNew is the parent's new name at the remote, and localOld the name that it had here.
	askedNew, localOld string
	// pointer holds the parent's new values here. It is nil if the update was not made.
	pointer change.Row
}

// noteKeyChanges remembers a change for the sake of its row's children, whose changes may come next. row is what it has left, or nil.
func (f *childRules) noteKeyChanges(t *route.Table, c *localChange, row change.Row) error {
	for _, r := range t.ReferredBy {
		if c.Op == change.Delete || c.Op == change.Update && setsAny(c.asked, r.Targets) {
			f.removedFrom[t.ID] = true
		}
		if !setsAny(c.asked, r.Targets) || c.Op == change.Insert && f.keyChanges.Empty() {
			continue
		}
		old := c.asked.Old
		if c.stored != nil {
			old = c.stored.With(old)
		}
		updated := c.asked.New
		if old != nil {
			updated = old.With(updated)
		}
		// Children of the new name belong to this row from now on, and not to the one that had it.
		if err := f.keyChanges.Put(r.NameOf(updated), ""); err != nil {
			return err
		}
		if old == nil || !detached(r, old, updated) {
			continue
		}
		localOld := cmp.Or(r.NameOf(c.stored), r.NameOf(old))
		encoded := append(change.Row{change.BlobOf(r.NameOf(updated)), change.BlobOf(localOld)}, row...).Encode()
		for _, name := range []string{r.NameOf(old), localOld} {
			if err := f.keyChanges.Put(name, encoded); err != nil {
				return err
			}
		}
	}
	return nil
}

// keyChangeOf returns the key change that has taken a name from its row, or the zero value.
func (f *childRules) keyChangeOf(name string) (k keyChange, err error) {
	encoded, err := f.keyChanges.Get(name)
	if encoded == "" || name == "" {
		return k, err
	}
	row, err := change.DecodeRow(encoded)
	if err != nil {
		return k, err
	}
	if k.askedNew, k.localOld = row[0].Bytes(), row[1].Bytes(); len(row) > 2 {
		k.pointer = row[2:]
	}
	return k, nil
}

// yieldCascade recognizes an update that only has a child follow its parent's new key. That is nobody's choice of a parent,
// so it gives way if the child has another here. It reports whether the update was such a one.
func (f *childRules) yieldCascade(t *route.Table, c *localChange) (isCascade bool, err error) {
	if f.keyChanges.Empty() {
		return false, nil
	}
	old := c.asked.Old
	if c.stored != nil {
		old = c.stored.With(old)
	}
	for _, r := range t.References {
		k, err := f.keyChangeOf(r.ParentOf(old))
		if err != nil {
			return false, err
		}
		if k.askedNew == "" || k.askedNew != r.ParentOf(old.With(c.asked.New)) {
			continue
		}
		if isCascade = true; c.stored == nil {
			continue
		}
		c.setOld(c.stored.Only(r.Columns))
		if r.ParentOf(c.stored) != k.localOld {
			c.New, c.altered = slices.Clone(c.New), true
			for _, i := range r.Columns {
				c.New[i] = change.Value{}
			}
		}
	}
	return isCascade, nil
}

// repair deals with a child whose own change is held, after the remote has taken its parent away.
func (f *childRules) repair(t *route.Table, child change.Row) error {
	for _, r := range t.References {
		name := r.ParentOf(child)
		if name == "" || !f.removedFrom[r.To.ID] || !r.Readable() || f.session.Log.Recovering {
			continue
		}
		if parent, err := r.Parent(child); err != nil {
			return err
		} else if parent != nil {
			continue
		}
		k, err := f.keyChangeOf(name)
		if err != nil {
			return err
		} else if r.Key.Partial && k.askedNew == "" {
			continue // The parent may be outside this site's share.
		}
		plan := f.newPlan(r.To, r.Wanted(child), k.pointer)
		plan.forced = true
		if err := plan.add(r, child, k.pointer); err != nil {
			return err
		}
		if _, err := plan.complete(); err != nil {
			return err
		}
		if err := plan.run(); err != nil {
			return err
		}
	}
	return nil
}
