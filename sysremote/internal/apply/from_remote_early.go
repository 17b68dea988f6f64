package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A child may come before the insert or key change that makes its parent. If a row that the remote does not know has
// the parent's key here, nothing about the child itself shows that it means another.
// earlyChildren finds such children, so that they wait for their parents.
type earlyChildren struct {
	session *Session
	remote  *remote
	// found holds those of the present changes whose parent a later one of them makes.
	found map[*change.Change]bool
	// continues is set if the transaction has more changes than the present ones.
	continues bool
	// known holds names that are sure to mean a row which the remote has, to save looking them up for each child.
	known map[string]bool
}

// search takes the next changes, and finds those that refer to a row which a later one makes, and whose key may be taken here.
func (e *earlyChildren) search(changes []change.Change, continues bool) (err error) {
	if !e.continues {
		clear(e.known)
	}
	e.found, e.continues = nil, continues
	coming := comingParents{}
	for i := len(changes) - 1; i >= 0; i-- {
		c, t := &changes[i], e.session.Plan.Table(changes[i].Table)
		if !isCurrentWrite(t, c) {
			continue
		}
		if len(coming) > 0 && slices.ContainsFunc(parentsOf(t, c), func(name string) bool { return coming[name] != nil }) {
			if e.found == nil {
				e.found = map[*change.Change]bool{}
			}
			if e.found[c], err = mayMeetOtherParent(t, c, coming); err != nil {
				return err
			}
		}
		if len(t.ReferredBy) > 0 && (c.Flags&change.Picked != 0 || e.mayHaveUnknownRows(t)) {
			coming.addEarlier(t, c)
		}
	}
	return nil
}

// comingParents holds, by name, the next change that gives a row that name, unless one takes it from a row before that.
type comingParents map[string]*change.Change

// addEarlier adds a change that comes before all the others.
func (p comingParents) addEarlier(t *route.Table, c *change.Change) {
	for _, r := range t.ReferredBy {
		if c.Op != change.Delete && !setsAny(c, r.Targets) {
			continue
		}
		if name := r.NameOf(writtenRow(c)); name != "" && c.Op != change.Delete {
			p[name] = c
		}
		delete(p, r.NameOf(c.Old))
	}
}

// mustWait reports whether the next change must wait for the end of its transaction. Parts of a transaction that are in a later
// block or on another channel cannot be searched, so a change waits for them if the remote may not know the row that it refers to.
func (e *earlyChildren) mustWait(t *route.Table, c *change.Change) (waits bool, err error) {
	if e.continues && c.Op == change.Insert && len(t.ReferredBy) > 0 {
		addBounded(e.known, t.Names(c.New)...)
	}
	waits = e.found[c]
	for _, r := range t.References {
		if waits || err != nil {
			break
		}
		if e.hasUnsearchedPart(r) && r.Readable() && setsAny(c, r.Columns) && e.mayHaveUnknownRows(r.To) {
			waits, err = e.mayNotKnowParent(r, writtenRow(c))
		}
	}
	return waits, err
}

func (e *earlyChildren) hasUnsearchedPart(r *route.Reference) bool {
	return e.continues || comesInParts(e.session, r)
}

// comesInParts reports whether one transaction has a reference's two tables on different channels, and so in either order.
func comesInParts(s *Session, r *route.Reference) bool {
	return s.toPeer().Channel(r.From.ID) != s.toPeer().Channel(r.To.ID) && s.Plan.Catalog().Together(r.From.ID, r.To.ID)
}

// mayHaveUnknownRows reports whether a table may have rows here that the remote lacks.
func (e *earlyChildren) mayHaveUnknownRows(t *route.Table) bool {
	r := e.remote
	v := r.share.View(t.ID)
	return v != nil && (!v.Unfiltered() || r.mayBeBehind(v) || r.unseen.touchedTable(t.ID, r.seen) || e.session.toPeer().Restating(t.ID))
}

func (e *earlyChildren) mayNotKnowParent(r *route.Reference, child change.Row) (bool, error) {
	name := r.ParentOf(child)
	if name == "" || e.known[name] {
		return false, nil
	}
	parent, err := r.Parent(child)
	if parent == nil {
		return false, err
	}
	unknown, err := e.mayNotKnow(r.To, slices.Clone(parent))
	if !unknown && err == nil {
		addBounded(e.known, name)
	}
	return unknown, err
}

func (e *earlyChildren) mayNotKnow(t *route.Table, stored change.Row) (bool, error) {
	v := e.remote.share.View(t.ID)
	if shared, err := v.Contains(stored); !shared {
		return true, err
	}
	if written, err := e.remote.unseen.writtenUnseen(t.RowName(stored), e.remote.seen); written == allColumns || err != nil {
		return true, err
	}
	return e.session.toPeer().WillRestate(v, stored)
}

// mayMeetOtherParent reports whether a change refers to a parent that is yet to come, and another row may have that name.
func mayMeetOtherParent(t *route.Table, c *change.Change, coming comingParents) (bool, error) {
	row := writtenRow(c)
	for _, r := range t.References {
		parentChange := coming[r.ParentOf(row)]
		if parentChange == nil || !r.Readable() {
			continue
		} else if parentChange.Flags&change.Picked != 0 {
			return true, nil // An earlier row may yet be renumbered to that id.
		}
		if parent, err := r.Parent(row); parent != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}
