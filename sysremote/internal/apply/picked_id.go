package apply

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// An id that the database has picked means nothing to anybody, so a collision needs no person. The row becomes
// one with an equal row that is here, or else gets another id. An alias takes its children and later changes along.

// hasPickedKey reports whether the key of an inserted row was made up by the remote's database.
func hasPickedKey(t *route.Table, c *change.Change) bool {
	if len(t.Key) != 1 || !t.Keyed(c.New) {
		return false
	}
	return c.Flags&change.Picked != 0 || t.Virtual || !t.AutoKey && t.Columns[t.Key[0]].Default != ""
}

// mergeWithTwin lets a stored row stand for an inserted one, if the two share a unique value and differ in nothing but their ids.
func (w *remoteWriter) mergeWithTwin(v *route.View, c *localChange) (twin change.Row, err error) {
	t, id := v.Table, v.Table.Key[0]
	others, err := t.Rows.UniqueConflicts(c.New)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if slices.Contains(other.Unique.Columns, id) || !other.Row.Matches(withID(t, c, other.Row[id])) {
			continue
		}
		if shared, err := v.Contains(other.Row); !shared {
			return nil, err
		}
		c.setNew(withID(t, c, other.Row[id]))
		c.altered = true
		return other.Row, w.keepNewID(t, c, other.Row, "an equal row was made here too, so the two are one")
	}
	return nil, nil
}

// mergeWithTwinChild lets a stored row stand for an inserted one, if the two have become equal as a parent in their key got another id.
func (w *remoteWriter) mergeWithTwinChild(v *route.View, c *localChange) (twin change.Row, err error) {
	t := v.Table
	if !c.altered || !t.Keyed(c.New) || t.RowName(c.New) == t.RowName(c.asked.New) {
		return nil, nil
	}
	if twin, err = v.FindOneForRemote(t.Identity(c.New)); twin == nil || !twin.Matches(c.New) {
		return nil, err
	}
	reason := w.remote.name + " gave a row a parent that has another id here, and an equal row was made here too, so the two are one"
	undo := &change.Change{Op: change.Update, Old: t.Identity(twin), New: t.Identity(c.asked.New)}
	return twin, w.session.addException(store.Conflict, w.remote.name, t, undo, twin, reason)
}

// renumber gives a row that is about to be inserted one of this site's ids. It reports false if the site has none to give.
func (w *remoteWriter) renumber(t *route.Table, c *localChange) (bool, error) {
	s := w.session
	// A restored site may have this very row from its backup, changed since.
	picked := c.Flags&change.Picked != 0 && t.GlobalKeys
	// In an index the id means a row of another table, which may be among the held ones.
	picked = picked || t.Virtual && len(t.Indexed) == 0 && !w.holds.anyHeld
	if !picked || s.PickID == nil || s.Recovery.Stage == restore.Merging {
		return false, nil
	}
	id, err := s.PickID(t.Table)
	if err != nil {
		return false, err
	}
	c.setNew(withID(t, c, change.Int(id)))
	return true, nil
}

// withID returns an insert's row with another id, also where the remote had it refer to itself.
func withID(t *route.Table, c *localChange, id change.Value) change.Row {
	renumbered := slices.Clone(c.New)
	renumbered[t.Key[0]] = id
	for _, r := range t.References {
		if refersToItself(r, c.asked.New) {
			renumbered = renumbered.With(r.PointTo(renumbered))
		}
	}
	return renumbered
}

// keepNewID records the old id and the new, as the update that would bring the old one back.
func (w *remoteWriter) keepNewID(t *route.Table, c *localChange, stored change.Row, why string) error {
	old, id := c.asked.New, t.Key[0]
	reason := fmt.Sprintf("%s picked the id %s, which is now %s: %s", w.remote.name, old[id], stored[id], why)
	undo := &change.Change{Op: change.Update, Old: t.Identity(stored), New: t.Identity(old)}
	return w.session.addException(store.Conflict, w.remote.name, t, undo, stored, reason)
}
