package apply

import (
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// deferredChanges is a list of a remote's changes, indexed by the names of their rows and of those rows' parents.
type deferredChanges struct {
	temp  *store.Temp
	spool *store.Spool
	// index holds the effect on each row, and the entries whose names start with the prefixes below.
	index *store.SpillMap
}

// The effects: a change either leaves its row's key alone, or creates or removes a row with that key.
// wouldReplace stands for a change that creates a row after others to the one that had its name.
const wouldChange, wouldCreate, wouldRemove, wouldReplace = "c", "n", "r", "p"

const (
	// parentPrefix marks each name that a change refers to.
	parentPrefix = "\x00parent "
	// deletePrefix gives the place in the spool of a row's last change, if that is a delete which only its followers hold up.
	deletePrefix = "\x00delete "
	// updatePrefix marks each row that an update starts from.
	updatePrefix = "\x00update "
)

func newDeferredChanges(temp *store.Temp) *deferredChanges {
	return &deferredChanges{temp: temp, spool: temp.Spool(), index: temp.SpillMap()}
}

func (d *deferredChanges) len() int64 { return d.spool.Len() }

func (d *deferredChanges) has(t *route.Table, row change.Row) (bool, error) {
	effect, err := d.index.Get(t.RowName(row))
	return effect != "", err
}

// updates is like has, but a change that would only give its key to another row does not count.
func (d *deferredChanges) updates(t *route.Table, row change.Row) (bool, error) {
	mark, err := d.index.Get(updatePrefix + t.RowName(row))
	return mark != "", err
}

// add appends a change. byFollowers says that it waits only for the rows that follow its own.
func (d *deferredChanges) add(t *route.Table, c *change.Change, byFollowers bool) error {
	rows := rowsOf(t, c)
	for i, row := range rows {
		effect, place := wouldChange, ""
		if isNewIdentity := i == 1; c.Op == change.Insert || isNewIdentity {
			effect = wouldCreate
		} else if c.Op == change.Delete || len(rows) == 2 {
			effect = wouldRemove
		}
		if c.Op == change.Delete && byFollowers {
			place = strconv.FormatInt(d.len(), 10)
		}
		if err := d.index.Put(deletePrefix+t.RowName(row), place); err != nil {
			return err
		}
		if err := d.addEffect(t.Names(row), effect); err != nil {
			return err
		}
	}
	if c.Op == change.Update {
		if err := d.index.Put(updatePrefix+t.RowName(c.Old), "1"); err != nil {
			return err
		}
	}
	if c.Op == change.Update && len(rows) == 1 {
		if err := d.addEffect(newValueNames(t, c), wouldCreate); err != nil {
			return err
		}
	}
	for _, name := range parentsOf(t, c) {
		if err := d.index.Put(parentPrefix+name, "1"); err != nil {
			return err
		}
	}
	return d.spool.Add(c.Pack())
}

func (d *deferredChanges) addEffect(names []string, effect string) error {
	for _, name := range names {
		known, err := d.index.Get(name)
		switch {
		case err != nil || known == wouldCreate || known == wouldReplace:
		case known != "" && effect == wouldCreate:
			err = d.index.Put(name, wouldReplace)
		case known == "" || effect != wouldChange:
			err = d.index.Put(name, effect)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parentsOf returns the names of the rows that a change makes its own refer to.
func parentsOf(t *route.Table, c *change.Change) (names []string) {
	row := writtenRow(c)
	for _, r := range t.References {
		if name := r.ParentOf(row); name != "" && setsAny(c, r.Columns) && !refersToItself(r, row) {
			names = append(names, name)
		}
	}
	return names
}

// newValueNames returns the names, other than its key, that a change gives its row for children to refer to.
func newValueNames(t *route.Table, c *change.Change) (names []string) {
	for _, r := range t.ReferredBy {
		if r.ToKey || !setsAny(c, r.Targets) {
			continue
		}
		if name := r.NameOf(writtenRow(c)); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// drain takes all changes and calls each for them in order, which may add them again.
func (d *deferredChanges) drain(plan *route.Plan, each func(taken *deferredChanges, t *route.Table, c *change.Change) error) error {
	taken := *d
	*d = *newDeferredChanges(d.temp)
	err := taken.spool.Drain(func(packed change.Row) error {
		c := change.Unpack(packed)
		return each(&taken, plan.Table(c.Table), c)
	})
	if err != nil {
		return err
	}
	return taken.index.Clear()
}

// wouldOvertake reports whether a change is to the row of a deferred one, takes over that row's
// referenced value, or takes away the key that one refers to.
func (d *deferredChanges) wouldOvertake(t *route.Table, c *change.Change) (bool, error) {
	for _, row := range rowsOf(t, c) {
		if has, err := d.has(t, row); has || err != nil {
			return true, err
		}
	}
	for _, name := range newValueNames(t, c) {
		if effect, err := d.index.Get(name); effect != "" || err != nil {
			return true, err
		}
	}
	for _, r := range t.ReferredBy {
		if c.Op == change.Delete || c.Op == change.Update && setsAny(c, r.Targets) {
			if awaited, err := d.index.Get(parentPrefix + r.NameOf(c.Old)); awaited != "" || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

// blocks reports whether a change must wait: it would overtake a deferred one, or refers to a key that one creates or removes.
func (d *deferredChanges) blocks(t *route.Table, c *change.Change) (bool, error) {
	if d.len() == 0 {
		return false, nil
	}
	if overtakes, err := d.wouldOvertake(t, c); overtakes || err != nil {
		return true, err
	}
	return d.affectsParentOf(t, c, wouldCreate, wouldReplace, wouldRemove)
}

func (d *deferredChanges) createsParentOf(t *route.Table, c *change.Change) (bool, error) {
	return d.affectsParentOf(t, c, wouldCreate, wouldReplace)
}

// creates reports whether the first change to a name is one that gives it to a row. d may be nil.
func (d *deferredChanges) creates(name string) (bool, error) {
	if d == nil {
		return false, nil
	}
	effect, err := d.index.Get(name)
	return effect == wouldCreate, err
}

// withoutComingParents returns an insert's row with NULL for the parents that deferred changes create, or nil if it can leave out none.
func (d *deferredChanges) withoutComingParents(t *route.Table, c *change.Change) (row change.Row, err error) {
	if c.Op != change.Insert || !t.Keyed(c.New) {
		return nil, nil
	}
	row = c.New
	for _, r := range t.References {
		name, nulls := r.ParentOf(c.New), nullValues(r)
		if name == "" || nulls == nil || refersToItself(r, c.New) || !slices.Equal(t.Names(row.With(nulls)), t.Names(row)) {
			continue
		}
		if comes, err := d.creates(name); err != nil {
			return nil, err
		} else if comes {
			row = row.With(nulls)
		}
	}
	if slices.Equal(row, c.New) {
		return nil, nil
	}
	return row, nil
}

func (d *deferredChanges) affectsParentOf(t *route.Table, c *change.Change, effects ...string) (bool, error) {
	for _, name := range parentsOf(t, c) {
		if effect, err := d.index.Get(name); slices.Contains(effects, effect) || err != nil {
			return true, err
		}
	}
	return false, nil
}

// awaitsNewKey reports whether a change is an update that gives its row the key which a deferred one refers to.
func (d *deferredChanges) awaitsNewKey(t *route.Table, c *change.Change) (bool, error) {
	for _, r := range t.ReferredBy {
		if c.Op == change.Update && setsAny(c, r.Targets) {
			if awaited, err := d.index.Get(parentPrefix + r.NameOf(c.Old.With(c.New))); awaited != "" || err != nil {
				return err == nil, err
			}
		}
	}
	return false, nil
}

// combineWithDelete turns an insert after a deferred delete of its row into one update, or into nil if the row
// is as before. Many applications save a row that way, and its followers must stay. Other changes are returned as they are.
func (d *deferredChanges) combineWithDelete(t *route.Table, c *change.Change) (*change.Change, error) {
	if c.Op != change.Insert || d.len() == 0 || !t.Keyed(c.New) {
		return c, nil
	}
	name := t.RowName(c.New)
	place, err := d.index.Get(deletePrefix + name)
	if err != nil {
		return nil, err
	} else if place == "" {
		return c, nil
	}
	at, _ := strconv.ParseInt(place, 10, 64) // add has written it.
	packed, err := d.spool.Take(at)
	if err != nil {
		return nil, err
	}
	old := change.Unpack(packed).Old
	if err := d.index.Put(deletePrefix+name, ""); err != nil || old.Matches(c.New) {
		return nil, err
	}
	return &change.Change{Op: change.Update, Table: c.Table, Time: c.Time, Old: old, New: difference(old, c.New)}, nil
}
