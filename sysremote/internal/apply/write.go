package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// changeTo returns what has really happened to a row. old is nil for an insert.
func changeTo(old, updated change.Row, writtenAt int64) *change.Change {
	if old == nil {
		return &change.Change{Op: change.Insert, New: updated, Time: writtenAt}
	}
	return &change.Change{Op: change.Update, Old: old, New: updated, Time: writtenAt}
}

func (s *Session) log(t *route.Table, c *change.Change) error {
	c.Table = t.ID
	if s.parents != nil {
		s.parents.noteWrite(t, c.Old, c.New)
	}
	s.Dangling.note(t, c)
	return s.Log.Add(c)
}

func (s *Session) insert(t *route.Table, row change.Row, writtenAt int64) (stored change.Row, err error) {
	err = s.triggers().write(t, func() (_ *change.Change, err error) {
		stored, err = t.Rows.Insert(row)
		return changeTo(nil, stored, writtenAt), err
	})
	return stored, err
}

// update gives a stored row the values of set that it does not have yet, and returns the row as the table then has it.
func (s *Session) update(t *route.Table, stored, set change.Row, writtenAt int64) (updated change.Row, err error) {
	if stored.Matches(set) {
		return stored, nil
	}
	err = s.triggers().write(t, func() (_ *change.Change, err error) {
		var found bool
		if rows, rewrites := t.Rows.(engine.Respeller); rewrites {
			updated, err = rows.Rewrite(t.Identity(stored), difference(stored, set))
		} else {
			found, err = t.Rows.Update(t.Identity(stored), difference(stored, set))
		}
		if updated == nil && !found && s.triggers().fires(t) {
			updated = stored // A trigger has skipped the write.
			return nil, err
		} else if updated == nil {
			updated = stored.With(set)
		}
		return changeTo(stored, updated, writtenAt), err
	})
	if err != nil {
		return nil, err
	}
	return updated, nil
}

func (s *Session) delete(t *route.Table, stored change.Row) error { return s.remove(t, stored, 0) }

// evict removes a row that nobody has deleted, and which may live on at the consolidated site.
func (s *Session) evict(t *route.Table, stored change.Row) error {
	if err := s.Memory().noteEvicted(t, stored); err != nil {
		return err
	}
	return s.remove(t, stored, change.Left)
}

func (s *Session) remove(t *route.Table, stored change.Row, flags change.Flags) error {
	skipped := false
	err := s.triggers().write(t, func() (*change.Change, error) {
		found, err := t.Rows.Delete(t.Identity(stored))
		if skipped = !found && s.triggers().fires(t); skipped {
			return nil, err
		}
		return &change.Change{Op: change.Delete, Flags: flags, Old: stored}, err
	})
	if err != nil || !skipped || s.triggers().author.Consolidated {
		return err
	}
	return s.toPeer().SendEffect(t, &change.Change{Old: stored})
}
