package apply

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// parentRules sees to it that a row which a remote writes has the parent that the remote gave it.
// Its checks fail with a [*holdError].
type parentRules struct {
	session  *Session
	remote   *remote
	identity *identityRules
	orphans  *orphanRules
	// known holds names of parents that are stored, to save looking them up for each child.
	known map[string]bool
	// acceptOrphans is set once it is too late for a missing parent to be inserted.
	// It does not hold for a parent on another channel while beforeEnd is set, as that part of the transaction may be yet to come.
	acceptOrphans, beforeEnd bool
	// coming holds the deferred changes while they are tried again. With inCircle, the parents that they create count as present.
	coming   *deferredChanges
	inCircle bool
}

const maxKnownParents = 1 << 13

// noteWrite keeps the known parents true to a write.
func (p *parentRules) noteWrite(t *route.Table, old, updated change.Row) {
	if len(t.ReferredBy) == 0 {
		return
	}
	if old != nil {
		for _, name := range t.Names(old) {
			delete(p.known, name)
		}
	}
	if updated != nil {
		addBounded(p.known, t.Names(updated)...)
	}
}

// addBounded adds names to a cache of known parents, and empties it first if it is full.
func addBounded(known map[string]bool, names ...string) {
	if len(known) >= maxKnownParents {
		clear(known)
	}
	for _, name := range names {
		known[name] = true
	}
}

func refersToItself(r *route.Reference, row change.Row) bool {
	return r.From == r.To && r.ParentOf(row) != "" && r.ParentOf(row) == r.NameOf(row)
}

// A lostParent is a reference that a change sets to a row which was deleted here.
type lostParent struct {
	reference *route.Reference
	// values are those of the foreign key.
	values change.Row
}

// translate points the foreign keys that a change sets at the rows that the remote means, and returns those whose row was deleted.
func (p *parentRules) translate(t *route.Table, c *localChange) (lost []lostParent, err error) {
	if p.identity.agreed() {
		return nil, nil
	}
	asked := c.outcome()
	for _, r := range t.References {
		name := r.ParentOf(asked)
		if name == "" || !setsAny(&c.Change, r.Columns) {
			continue
		}
		// The id that the row has got here may be that of another row at the remote.
		if refersToItself(r, asked) && refersToItself(r, asked.With(writtenRow(c.asked))) {
			continue
		}
		if err := p.checkWholeKey(r, c); err != nil {
			return nil, err
		}
		key := r.KeyOfParent(asked)
		parent, err := p.identity.resolve(r.To, cmp.Or(key, name))
		if err == nil && key == "" && r.Readable() {
			parent.fate, err = p.fateOfValue(r, asked, parent.fate)
		}
		if err != nil {
			return nil, err
		}
		switch doubt := parent.doubt(p.remote.name, parentWords(r)); {
		case doubt != "":
			// The remote's own row of that key may yet come, and be given another id.
			return nil, &holdError{reason: doubt, stored: c.stored, deferrable: !parent.held && r.To.GlobalKeys}
		case parent.state == deleted:
			lost = append(lost, lostParent{reference: r, values: asked.Only(r.Columns)})
		case parent.identity != nil && key != "":
			c.setNew(r.PointTo(parent.identity))
		}
		// The log does not show which unique value a row has lost.
		mayHaveLeft := parent.left || key == "" && p.remote.unseen.touchedTable(r.To.ID, p.remote.seen)
		if mayHaveLeft && r.Key.Partial && r.Readable() {
			// The site above may have taken the row or its value away because that means another row there.
			if stored, err := r.Parent(c.outcome()); stored == nil {
				return nil, cmp.Or[error](err, &holdError{reason: parentWords(r) + " is no longer here", stored: c.stored, deferrable: true})
			}
		}
	}
	return lost, nil
}

// fateOfValue corrects the fate of a parent that is known by a unique value, if this site may since have given that to another row.
// The log does not show that for a row outside the share, and an alias would lead past it.
func (p *parentRules) fateOfValue(r *route.Reference, child change.Row, parent fate) (fate, error) {
	created, err := p.remote.unseen.createdAt(r.ParentOf(child), p.remote.seen)
	v := p.remote.share.View(r.To.ID)
	mayBeOutside := v != nil && !v.Unfiltered() && p.remote.unseen.touchedTable(r.To.ID, p.remote.seen)
	mayBeOther := created != 0 && parent.identity != nil
	if err != nil || !mayBeOutside && !mayBeOther {
		return parent, err
	}
	stored, err := r.Parent(child)
	if stored == nil {
		return parent, err
	}
	same := !mayBeOther || stored.Matches(parent.identity)
	if same && mayBeOutside {
		same, err = v.Contains(stored)
	}
	if !same {
		return fate{state: replaced}, err
	}
	return parent, err
}

// checkWholeKey fails if an update sets some columns of a foreign key, and this site has written others.
// Together they would name a parent that neither site chose.
func (p *parentRules) checkWholeKey(r *route.Reference, c *localChange) error {
	if c.stored == nil || len(r.Columns) == 1 {
		return nil
	}
	written, err := p.remote.unseen.writtenUnseen(r.From.RowName(c.stored), p.remote.seen)
	if slices.ContainsFunc(r.Columns, func(i int) bool { return !c.asked.Old[i].Present() && written.has(i) }) {
		return &holdError{reason: "its foreign key to " + r.To.Name + " may have been changed here too", stored: c.stored}
	}
	return err
}

// act runs the declared actions on a change whose parents were deleted. It reports whether the row goes with one of them.
func (p *parentRules) act(c *localChange, lost []lostParent) (dropped bool, err error) {
	for _, l := range lost {
		r := l.reference
		switch nulls := nullValues(r); {
		case r.Key.OnDelete == catalog.Cascade && c.Op == change.Insert:
			dropped = true
		case r.Key.OnDelete == catalog.SetNull && nulls != nil:
			c.setNew(nulls)
		default:
			return false, &holdError{reason: parentWords(r) + " was deleted here", stored: c.stored}
		}
	}
	return dropped, nil
}

// keepLost keeps what act has taken from a change. stored is the row as it now is, or nil if it was dropped.
func (p *parentRules) keepLost(t *route.Table, c *localChange, lost []lostParent, stored change.Row) error {
	for _, l := range lost {
		r, undo := l.reference, &change.Change{Op: change.Insert, New: c.New}
		if stored != nil {
			undo = &change.Change{Op: change.Update, Old: t.Identity(stored), New: l.values}
		} else if r.Key.OnDelete != catalog.Cascade {
			continue
		}
		reason := fmt.Sprintf("%s was deleted here (ON DELETE %s)", parentWords(r), r.Key.OnDelete)
		if err := p.session.addException(store.Conflict, p.remote.name, t, undo, stored, reason); err != nil || stored == nil {
			return err
		}
	}
	return nil
}

// toCheck returns the name of the parent that must be looked up before a change leaves row, or "".
func (p *parentRules) toCheck(v *route.View, r *route.Reference, c *change.Change, row change.Row) string {
	if !setsAny(c, r.Columns) || !r.Readable() || p.session.Log.Recovering {
		return ""
	}
	// A follower without its parent is in no share, which the check of rights finds, unless it may be handed over.
	if follows := v.Follows(r); r.Key.Partial && (!r.Implied || !follows) || follows && !v.AllowsHandover() {
		return ""
	}
	if name := r.ParentOf(row); !p.known[name] && !refersToItself(r, row) {
		return name
	}
	return ""
}

// checkPresent fails if a row that a change refers to is missing, unless that is the application's own doing.
func (p *parentRules) checkPresent(v *route.View, c *localChange) error {
	if len(v.Table.References) == 0 {
		return nil
	}
	row := c.outcome()
	for _, r := range v.Table.References {
		name := p.toCheck(v, r, &c.Change, row)
		if name == "" {
			continue
		}
		comes, err := p.coming.creates(name)
		if err != nil {
			return err
		}
		switch parent, err := r.Parent(row); {
		case err != nil:
			return err
		case parent != nil && comes:
			doubt := meantRow{fate: fate{state: replaced}}.doubt(p.remote.name, parentWords(r))
			return &holdError{reason: doubt, stored: c.stored, deferrable: true}
		case parent != nil:
			addBounded(p.known, name)
			continue
		case comes && p.inCircle:
			continue
		}
		missing := &holdError{reason: parentWords(r) + " is missing", stored: c.stored, deferrable: true}
		if !p.acceptOrphans || p.beforeEnd && comesInParts(p.session, r) {
			return missing
		} else if own, err := p.orphans.isOwn(r, c); !own {
			return cmp.Or[error](err, missing)
		}
	}
	return nil
}
