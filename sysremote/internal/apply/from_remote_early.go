package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
)

// A child may come before the insert of its parent. If a row that the remote does not know has the parent's key here,
// nothing about the child itself shows that it means another. So the changes at hand are searched for such inserts.

// findEarlyChildren returns the changes that refer to a row which a later one inserts, and whose key may be taken here.
func (a *remoteApplier) findEarlyChildren(changes []change.Change) (early map[*change.Change]bool, err error) {
	early = map[*change.Change]bool{}
	inserts := map[string]*change.Change{}
	for i := len(changes) - 1; i >= 0; i-- {
		c, t := &changes[i], a.session.Plan.Table(changes[i].Table)
		if t == nil || !isWrite(c) || mayPredateSchema(t, c) || !identifiesRow(t, c) {
			continue
		}
		if len(inserts) > 0 && slices.ContainsFunc(parentsOf(t, c), func(name string) bool { return inserts[name] != nil }) {
			if early[c], err = mayMeetOtherParent(t, c, inserts); err != nil {
				return nil, err
			}
		}
		if !early[c] && c.Op != change.Delete {
			if waits, err := a.waitsForOtherChannel(t, c); err != nil {
				return nil, err
			} else if waits {
				early[c] = true
			}
		}
		if c.Op == change.Update || len(t.ReferredBy) == 0 || c.Flags&change.Picked == 0 && !a.mayHaveUnknownRows(t) {
			continue
		}
		for _, name := range t.Names(rowOf(c)) {
			if inserts[name] = c; c.Op == change.Delete {
				delete(inserts, name)
			}
		}
	}
	return early, nil
}

// mayHaveUnknownRows reports whether a table may have rows here that the remote lacks.
func (a *remoteApplier) mayHaveUnknownRows(t *route.Table) bool {
	r := a.remote
	v := r.share.View(t.ID)
	return v != nil && (!v.Unfiltered() || r.mayBeBehind(v) || r.unseen.touchedTable(t.ID, r.seen) || a.session.Log.Restating(t.ID))
}

// waitsForOtherChannel reports whether a change refers to a row that the remote may not know, in a table whose part of the
// transaction comes by another channel. That part cannot be searched.
func (a *remoteApplier) waitsForOtherChannel(t *route.Table, c *change.Change) (waits bool, err error) {
	s := a.session
	for _, r := range t.References {
		apart := s.Log.Channel(t.ID) != s.Log.Channel(r.To.ID) && s.Plan.Catalog().Together(t.ID, r.To.ID)
		if !apart || !r.Readable() || !setsAny(c, r.Columns) || !a.mayHaveUnknownRows(r.To) {
			continue
		}
		parent, err := r.Parent(writtenRow(c))
		if err == nil && parent != nil {
			waits, err = a.mayNotKnow(r.To, slices.Clone(parent))
		}
		if waits || err != nil {
			return waits, err
		}
	}
	return false, nil
}

func (a *remoteApplier) mayNotKnow(t *route.Table, stored change.Row) (bool, error) {
	v := a.remote.share.View(t.ID)
	if shared, err := v.Contains(stored); !shared {
		return true, err
	}
	if written, err := a.remote.unseen.writtenUnseen(t.RowName(stored), a.remote.seen); written == allColumns || err != nil {
		return true, err
	}
	return a.session.Log.WillRestate(v, stored)
}

// mayMeetOtherParent reports whether a change refers to the row of one of some inserts, and another row may have that key.
func mayMeetOtherParent(t *route.Table, c *change.Change, inserts map[string]*change.Change) (bool, error) {
	row := writtenRow(c)
	for _, r := range t.References {
		insert := inserts[r.ParentOf(row)]
		if insert == nil || !r.Readable() {
			continue
		} else if insert.Flags&change.Picked != 0 {
			return true, nil // An earlier row may yet be renumbered to that id.
		}
		if parent, err := r.Parent(row); parent != nil || err != nil {
			return err == nil, err
		}
	}
	return false, nil
}
