package apply

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// A consolidatedWriter stores the consolidated site's rows at a remote. Rows that hold their unique values make way.
type consolidatedWriter struct {
	session *Session
	// share is what this site has from the consolidated site.
	share *route.Share
}

func newConsolidatedWriter(s *Session, consolidated string) consolidatedWriter {
	return consolidatedWriter{session: s, share: s.Plan.Share(consolidated)}
}

// applyDirectly is the fast path: it hands the leading changes to the engine without logging them, which will do
// if no remote of this site has the table. It returns how many it made, and stops at any that needs more care.
func (w consolidatedWriter) applyDirectly(t *route.Table, changes []change.Change) (int, error) {
	if t.NeedsLog() || catalog.FiresOnApply(t.Table) {
		return 0, nil
	}
	v := w.share.View(t.ID)
	hasOwnColumns := v != nil && v.Narrow()
	n := slices.IndexFunc(changes, func(c change.Change) bool {
		return c.Table != t.ID || !isWrite(&c) || hasOwnColumns && c.Flags&change.Pair != 0
	})
	if n < 0 {
		n = len(changes)
	} else if n == 0 {
		return 0, nil
	}
	n, err := w.session.DB.Apply(t.Table, changes[:n])
	for i := range changes[:n] {
		w.session.Dangling.note(t, &changes[i])
	}
	return n, err
}

// insert adds a row. A stored row with its key is a different row, so remotes below are told of a delete and
// an insert. That row's values are not lost: they are on their way up, and will be held there.
func (w consolidatedWriter) insert(t *route.Table, row change.Row, writtenAt int64) error {
	return w.replace(t, nil, row, writtenAt)
}

// replace is insert for a row that is logged as an update of old, which is out of the table already. old may be nil.
func (w consolidatedWriter) replace(t *route.Table, old, row change.Row, writtenAt int64) error {
	if t.Keyed(row) {
		stored, _, err := t.Rows.Find(t.Identity(row))
		if err == nil && stored != nil {
			stored = slices.Clone(stored)
			if err = w.session.Memory().noteWiped(t, stored, row); err == nil {
				err = w.session.remove(t, stored, change.Left)
			}
			row = stored.With(row) // Columns of this site's own stay as they are.
		}
		if err != nil {
			return err
		}
	}
	fillAddedColumns(t, row)
	insert := func() (*change.Change, error) {
		stored, err := t.Rows.Insert(row)
		return changeTo(nil, stored, writtenAt), err
	}
	log := func(made *change.Change) error { return w.session.log(t, changeTo(old, made.New, writtenAt)) }
	return w.makeWay(t, row, nil, func() error { return w.session.triggers().writeAndLog(t, insert, log) })
}

// takeOut deletes a row, and logs only what triggers make of that.
func (w consolidatedWriter) takeOut(t *route.Table, stored change.Row) error {
	return w.session.triggers().writeAndLog(t, func() (*change.Change, error) {
		if found, err := t.Rows.Delete(t.Identity(stored)); !found || err != nil {
			return nil, err
		}
		return &change.Change{Op: change.Delete, Old: stored}, nil
	}, func(*change.Change) error { return nil })
}

func (w consolidatedWriter) update(t *route.Table, stored, set change.Row, writtenAt int64) error {
	return w.makeWay(t, stored.With(set), stored, func() error {
		_, err := w.session.update(t, stored, set, writtenAt)
		return err
	})
}

// ask has the consolidated site restate a row.
func (w consolidatedWriter) ask(t *route.Table, row change.Row) error {
	if v := w.share.View(t.ID); v != nil {
		return w.session.toPeer().Add(&change.Change{Op: change.Ask, Table: t.ID, Old: t.Identity(v.Project(row))})
	}
	return nil
}

// makeWay calls write, which stores row in place of replaced, until no other row holds one of its unique values.
func (w consolidatedWriter) makeWay(t *route.Table, row, replaced change.Row, write func() error) error {
	for {
		refused := write()
		if !isDuplicate(refused) {
			return refused
		}
		others, err := uniqueConflicts(t, row, replaced)
		if err != nil {
			return err
		}
		// Under a constraint that only this site has, two rows would drive each other out for ever.
		if len(others) == 0 || slices.ContainsFunc(others, func(other engine.UniqueConflict) bool { return !holdsAbove(t, other.Unique) }) {
			return refused
		}
		if err := w.freeUniqueValue(t, others[0]); err != nil {
			return err
		}
	}
}

// holdsAbove reports whether the consolidated site keeps a unique constraint too, having one on some of the same columns.
func holdsAbove(t *route.Table, unique catalog.Unique) bool {
	return slices.ContainsFunc(t.Uniques, func(inherited catalog.Unique) bool {
		return !slices.ContainsFunc(inherited.Columns, func(i int) bool { return !slices.Contains(unique.Columns, i) })
	})
}

// freeUniqueValue takes a unique value from a row, and asks what the row really is. Setting
// it to NULL is better than deleting the row, which can then still be updated here and below.
func (w consolidatedWriter) freeUniqueValue(t *route.Table, other engine.UniqueConflict) error {
	row := other.Row
	if err := w.ask(t, row); err != nil {
		return err
	}
	for _, i := range other.Unique.Columns {
		nullable := t.Keyed(row) && !t.Columns[i].NotNull && !slices.Contains(t.Key, i)
		if !nullable || row[i].Kind() == change.Null {
			continue
		}
		set := make(change.Row, len(row))
		set[i] = change.NullValue()
		if _, err := w.session.update(t, row, set, 0); engine.AsConstraintError(err) == nil {
			return err
		}
	}
	return w.session.evictForNow(t, row, "the row has made way for another with one of its unique values")
}
