package apply

import (
	"cmp"
	"fmt"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A key is not a lasting name. Since the remote last heard, its row may have got another key here, or another row may
// have got its key. identityRules tells which row the remote means. Its checks fail with a [*holdError].
type identityRules struct {
	session *Session
	remote  *remote
	holds   *holdRules
	// anyAlias is set if the store may have an alias for the remote.
	anyAlias bool
	// keyIsLocal is set while applying a change whose key this site has filled in, so that it can mean no other row.
	keyIsLocal bool
}

// agreed reports whether every name is sure to mean the same row at both sites.
func (k *identityRules) agreed() bool {
	return k.keyIsLocal || !k.holds.anyHeld && !k.anyAlias && !k.remote.makers.AnyAlias() && k.remote.unseen.empty()
}

// A meantRow is the row that the remote knows by a name.
type meantRow struct {
	fate
	// held is set if an earlier change to the row is held, and aliased if an alias has led to it.
	held, aliased bool
}

// doubt says why it is not known which row is meant, or returns "". what describes the row.
func (m meantRow) doubt(remote, what string) string {
	switch {
	case m.state == replaced:
		return fmt.Sprintf("the key of %s is taken by a row that %s had not seen", what, remote)
	case m.held:
		return fmt.Sprintf("an earlier change by %s to %s is held", remote, what)
	}
	return ""
}

// plain reports whether the name means the same at both sites.
func (m meantRow) plain() bool { return m.state == inPlace && !m.held && !m.aliased }

// resolve finds what the remote means by a name of one of t's rows.
func (k *identityRules) resolve(t *route.Table, name string) (m meantRow, err error) {
	if k.agreed() {
		return m, nil
	} else if k.remote.share.UploadsOnly(t.ID) {
		m.identity, m.held, err = k.remote.makers.Alias(t, name)
		m.aliased = m.identity != nil
		return m, err
	}
	if m.held, err = k.holds.isHeld(name); err != nil {
		return m, err
	}
	alias, err := k.alias(name)
	switch {
	case err != nil:
	case alias == nil:
		m.fate, err = k.remote.unseen.fateOf(name, k.remote.seen, 0)
	case len(alias.Identity) != len(t.Columns):
		// Either the row is not here, or the table has got other columns, and is being sent anew.
		if m.aliased, m.state = true, replaced; alias.Identity == nil {
			m.state = deleted
		}
	default:
		m.aliased = true
		if m.fate, err = k.remote.unseen.fateOf(t.RowName(alias.Identity), k.remote.seen, alias.Answer); m.state == inPlace {
			m.identity = alias.Identity
		}
	}
	return m, err
}

func (k *identityRules) alias(name string) (*store.Alias, error) {
	if !k.anyAlias {
		return nil, nil
	}
	return k.session.Store.Aliases.Get(k.remote.name, name, k.remote.seen)
}

// A localChange is a remote's change in this site's keys.
type localChange struct {
	change.Change
	// asked is the change as the remote made it.
	asked *change.Change
	// stored is the row that it updates or deletes, or nil, and meant is what has become of that row.
	stored change.Row
	meant  meantRow
	// altered is set once it differs from asked.
	altered bool
	// newGroup is what [route.Rights.MayStartGroup] has returned, if the change needed that.
	newGroup string
	// replaces is set if it stands for a delete and an insert, in a table that is UPLOAD ONLY.
	replaces bool
}

// setOld and setNew replace some values. They copy the rows, which are shared with asked.
func (c *localChange) setOld(values change.Row) {
	if !c.Old.Matches(values) {
		c.Old, c.altered = c.Old.With(values), true
	}
}

func (c *localChange) setNew(values change.Row) {
	if !c.New.Matches(values) {
		c.New, c.altered = c.New.With(values), true
	}
}

// outcome returns the row that an insert or update would leave if nothing were in conflict.
func (c *localChange) outcome() change.Row {
	switch {
	case c.Op == change.Insert:
		return c.New
	case c.stored == nil:
		return c.Old.With(c.New)
	}
	return c.stored.With(c.New)
}

// findRow finds the row that an update or a delete means.
func (k *identityRules) findRow(v *route.View, c *localChange) (err error) {
	t := v.Table
	if !k.agreed() { // The name is not worked out in the usual case, as that takes time.
		if c.meant, err = k.resolve(t, t.RowName(c.Old)); err != nil {
			return err
		}
	}
	if c.meant.identity != nil {
		c.setOld(c.meant.identity)
	}
	if !t.Keyed(c.Old) {
		if err := k.translateOldReferences(t, c); err != nil {
			return err
		}
	}
	if c.meant.state != deleted || !t.Keyed(c.Old) {
		if c.stored, err = v.FindOneForRemote(t.Identity(c.Old)); err != nil {
			return err
		}
	}
	if doubt := c.meant.doubt(k.remote.name, "this row"); doubt != "" {
		return &holdError{reason: doubt, stored: c.stored}
	}
	if err := respellOld(t, c); err != nil || c.stored == nil || c.stored.Matches(c.Old) {
		return err
	}
	return k.translateOldReferences(t, c)
}

// translateOldReferences has the old values of a change's foreign keys follow their parents, so that they make no conflict.
func (k *identityRules) translateOldReferences(t *route.Table, c *localChange) error {
	for _, r := range t.References {
		name := r.KeyOfParent(c.Old)
		if name == "" || c.stored != nil && c.stored.Matches(c.Old.Only(r.Columns)) {
			continue
		}
		parent, err := k.resolve(r.To, name)
		if err != nil {
			return err
		}
		if parent.identity != nil {
			c.setOld(r.PointTo(parent.identity))
		} else if doubt := parent.doubt(k.remote.name, parentWords(r)); doubt != "" && !t.Keyed(c.Old) {
			return &holdError{reason: doubt}
		}
	}
	return nil
}

func parentWords(r *route.Reference) string { return "the row of " + r.To.Name + " that it refers to" }

// checkNewKey fails if the remote may not give a row the identity that an insert or an update gives it.
// It only reports that the key is taken by a row that the remote had not seen, as a picked id can be replaced.
func (k *identityRules) checkNewKey(t *route.Table, c *localChange) (taken bool, err error) {
	asked := rowsOf(t, c.asked)
	if k.agreed() || c.Op == change.Update && len(asked) == 1 {
		return false, nil
	}
	name := t.RowName(c.outcome())
	if c.stored == nil || name != t.RowName(c.stored) {
		if taken, err = k.createdUnseen(t, name); err != nil {
			return false, err
		}
	}
	held, err := k.holds.isHeld(t.RowName(asked[len(asked)-1]))
	if held {
		return false, cmp.Or(err, k.keyError(t, c, taken))
	}
	return taken, err
}

// keyError explains why a row cannot have its new key: that is taken, or else held.
func (k *identityRules) keyError(t *route.Table, c *localChange, taken bool) error {
	m, stored := meantRow{held: true}, c.stored
	if taken {
		m.state = replaced
	}
	var err error
	if stored == nil {
		stored, err = t.Rows.FindOne(t.Identity(c.outcome())) // The exception shows which row has the key here.
	}
	return cmp.Or[error](err, &holdError{reason: m.doubt(k.remote.name, "this row"), stored: stored})
}

// createdUnseen reports whether the remote will yet be sent another row than its own under a name.
func (k *identityRules) createdUnseen(t *route.Table, name string) (bool, error) {
	created, err := k.remote.unseen.createdAt(name, k.remote.seen)
	if err != nil || created == 0 {
		return false, err
	}
	alias, err := k.alias(name)
	isOwn := alias != nil && len(alias.Identity) == len(t.Columns) && t.RowName(alias.Identity) == name && alias.Answer >= created
	return !isOwn, err
}

// holdContestedValues puts a hold on each referenced unique value that a remote has given a row, if our unseen log gives it to another.
// The remote's row will make way for that one until it is restated, so its children by that value may be of either. old may be nil.
func (k *identityRules) holdContestedValues(t *route.Table, old, row change.Row) error {
	if k.remote.unseen.empty() {
		return nil
	}
	for _, r := range t.ReferredBy {
		if r.ToKey {
			continue
		}
		name := r.NameOf(row)
		if name == "" || name == r.NameOf(old) || r.KeyOfParent(r.PointTo(row)) != "" {
			continue
		}
		contested, err := k.createdUnseen(t, name)
		if contested {
			if err = k.holds.add(t, name); err == nil {
				err = k.session.toPeer().Restate(t, row, false)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// remember notes what the remote means from now on by the keys that a change has freed or used, where this
// site's log would say otherwise. row is what the change has left here, or nil.
func (k *identityRules) remember(t *route.Table, c *localChange, row change.Row) error {
	if k.agreed() && !c.altered && (row != nil || c.Op == change.Delete) {
		return nil
	}
	asked := rowsOf(t, c.asked)
	if freed := asked[0]; t.Keyed(freed) && (c.Op == change.Delete || len(asked) == 2) && !c.meant.plain() {
		here := freed
		if taken, err := k.createdUnseen(t, t.RowName(freed)); err != nil {
			return err
		} else if taken {
			here = nil
		}
		if err := k.setAlias(t, freed, here); err != nil {
			return err
		}
	}
	used := asked[len(asked)-1]
	if !t.Keyed(used) || c.Op != change.Insert && len(asked) == 1 {
		return nil
	}
	name := t.RowName(used)
	if row == nil || c.altered && t.RowName(row) != name {
		return k.setAlias(t, used, row)
	}
	touched, err := k.remote.unseen.touched(name, k.remote.seen)
	if err != nil {
		return err
	}
	if alias, err := k.alias(name); err != nil || alias == nil && !touched {
		return err
	}
	return k.setAlias(t, used, used)
}

// setAlias records that the remote's row is another here, or with nil that it is not here, and restates it.
func (k *identityRules) setAlias(t *route.Table, theirs, ours change.Row) (err error) {
	var alias store.Alias
	if ours != nil {
		alias.Identity = t.Identity(ours)
	}
	differs := ours == nil || t.RowName(ours) != t.RowName(theirs)
	if differs {
		if alias.Replaced, err = k.remote.unseen.replacedAt(t.RowName(theirs), k.remote.seen); err != nil {
			return err
		}
	}
	k.anyAlias = true
	stream := store.Stream{Peer: k.remote.name, Channel: k.session.toPeer().Channel(t.ID)}
	for _, name := range t.Names(theirs) {
		if err := k.session.Store.Aliases.Set(stream, name, alias); err != nil {
			return err
		}
	}
	// The alias ends with this restatement, so the remote must not keep its row under that key any longer.
	return k.session.toPeer().Restate(t, theirs, differs)
}
