package route

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// Under FOLLOWS, a row (the follower) is in the partition of the row that it refers to (its parent). The live tables
// are ahead of the log, so the store keeps its own record of each parent's partition and followers, in log order.

// attachFollowers links the articles that follow one, and so on down.
func (p *Plan) attachFollowers(parent *article, articles []*article) error {
	for _, a := range articles {
		if a.declared.Follows != parent.table.ID {
			continue
		}
		if a.via = a.referenceTo(parent.table); a.via == nil {
			return fmt.Errorf("table %s has lost the foreign key by which it follows %s", a.table.Name, parent.table.Name)
		}
		a.follows, a.join, a.edge = parent, parent.join, len(p.followers)
		parent.followers, p.followers = append(parent.followers, a), append(p.followers, a)
		if err := p.attachFollowers(a, articles); err != nil {
			return err
		}
	}
	return nil
}

// referenceTo returns the reference by which the article follows a table, or nil.
func (a *article) referenceTo(parent *Table) *Reference {
	if a.declared.To != nil {
		return referenceBy(a.table, a.declared.Via, parent, a.declared.To).use(a)
	}
	via := slices.Sorted(slices.Values(a.declared.Via))
	for _, r := range a.table.References {
		if r.To == parent && !r.Implied && slices.Equal(a.table.IDs(r.Columns), via) {
			return r
		}
	}
	return nil
}

// parentOf returns the name of the row that one of the article's follows, or of the values by which it is joined; or "".
func (a *article) parentOf(row change.Row) string { return a.via.name(row, a.via.columnsOf(a.table)) }

// parentKey returns what the store keeps the article's followers of the named row under.
func (a *article) parentKey(parent string) store.ParentKey {
	return store.ParentKey{Edge: a.edge, Reference: parent}
}

// trackFollowers keeps the store's record in step with a change to one article's row, and
// restates the followers that the change moves from one partition to another.
func (l *LogWriter) trackFollowers(a *article, c *change.Change, before, after partition) error {
	if a.via != nil {
		if err := a.recordFollower(c.Old, c.New); err != nil {
			return err
		}
	}
	for _, f := range a.followers {
		was, is, from := f.via.NameOf(c.Old), f.via.NameOf(c.New), before
		if was != is {
			if err := l.moveFollowers(f, was, before, partition{}); err != nil {
				return err
			}
			from = partition{}
		}
		if err := l.moveFollowers(f, is, from, after); err != nil {
			return err
		}
	}
	return nil
}

// A follower is a row as the store records it. It is zero for a row that follows nothing.
type follower struct {
	parent, name string
	// keys holds the row's identity, and the columns that its own followers refer to.
	keys change.Row
}

func (a *article) followerOf(row change.Row) (follower, error) {
	parent := a.parentOf(row)
	if passes, err := a.passesWhere(row); !passes || parent == "" {
		return follower{}, err
	}
	keys := slices.Clone(a.table.Identity(row))
	for _, f := range a.followers {
		for _, i := range f.via.Targets {
			keys[i] = row[i]
		}
	}
	return follower{parent: parent, name: a.table.RowName(row), keys: keys}, nil
}

// recordFollower replaces the store's record of a row. Either row may be nil.
func (a *article) recordFollower(old, updated change.Row) error {
	was, err := withoutHolding(a.table.plan, old, a.followerOf)
	if err != nil {
		return err
	}
	is, err := a.followerOf(updated)
	if err != nil || was.parent == is.parent && slices.Equal(was.keys, is.keys) {
		return err
	}
	st := a.table.plan.store
	if was.keys != nil {
		if err := st.Followers.Drop(a.parentKey(was.parent), was.name); err != nil {
			return err
		}
	}
	if is.keys != nil {
		return st.Followers.Add(a.parentKey(is.parent), is.name, is.keys)
	}
	return nil
}

// moveFollowers moves the rows of f that follow the named row to another partition, and so on down.
func (l *LogWriter) moveFollowers(f *article, parent string, from, to partition) error {
	if parent == "" || from == to {
		return nil
	}
	if err := l.plan.store.Followers.SetLabel(f.parentKey(parent), to.label, to.published); err != nil {
		return err
	}
	losing, err := f.viewsOf(from)
	if err != nil {
		return err
	}
	gaining, err := f.viewsOf(to)
	if err != nil {
		return err
	}
	concerned := slices.Concat(losing, gaining)
	return f.eachRecorded(parent, func(keys change.Row) error {
		for _, v := range concerned {
			if err := l.restateToShare(v, keys); err != nil {
				return err
			}
		}
		for _, next := range f.followers {
			if err := l.moveFollowers(next, next.via.NameOf(keys), from, to); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachRecorded calls each with the recorded keys of the article's rows that follow the named one. The table may have grown since.
func (a *article) eachRecorded(parent string, each func(keys change.Row) error) error {
	return a.table.plan.store.Followers.Each(a.parentKey(parent), func(keys change.Row) error {
		return each(append(keys, make(change.Row, max(len(a.table.Columns)-len(keys), 0))...))
	})
}

// eachFollower calls each with the recorded keys of the article's rows that follow the named one, and of their followers to any depth.
func (a *article) eachFollower(parent string, each func(a *article, keys change.Row) error) error {
	if parent == "" {
		return nil
	}
	return a.eachRecorded(parent, func(keys change.Row) error {
		err := each(a, keys)
		for i := 0; err == nil && i < len(a.followers); i++ {
			err = a.followers[i].eachFollower(a.followers[i].via.NameOf(keys), each)
		}
		return err
	})
}

// KeepsFollowers reports whether the record of followers that was made under a former plan fits this one.
func (p *Plan) KeepsFollowers(former *Plan) bool {
	return slices.EqualFunc(former.followers, p.followers, func(was, now *article) bool {
		// The record has a row's key by its position, and a row without one by all its values.
		before, t := was.table.Columns, now.table
		mayBeNull := func(i int) bool { return !t.Columns[i].NotNull && !t.AutoKey }
		mayGrow := len(t.Key) > 0 && !slices.ContainsFunc(t.Key, mayBeNull) && len(t.Columns) > len(before) &&
			slices.EqualFunc(before, t.Columns[:len(before)], func(a, b catalog.Column) bool { return a.ID == b.ID })
		leader := now.declared.Leader()
		return was.filterText() == now.filterText() && (len(before) == len(t.Columns) || mayGrow) &&
			sameGenerated(was.table, t) && sameGenerated(former.tables[leader], p.tables[leader])
	})
}

// sameGenerated reports whether two states of a table have the same generated columns, which a filter may name.
func sameGenerated(was, now *Table) bool {
	return slices.Equal(was.Generated, now.Generated) && catalog.SameComputations(was.Table, now.Table)
}

// RebuildFollowers makes the record of followers anew from the live tables, with which the log must have caught up.
func (p *Plan) RebuildFollowers() error {
	if err := p.store.Followers.Clear(); err != nil {
		return err
	}
	for _, f := range p.followers {
		if err := p.tables[f.declared.Leader()].Rows.Scan(f.recordLeader); err != nil {
			return err
		}
		if err := f.table.Rows.Scan(func(row change.Row) error { return f.recordFollower(nil, row) }); err != nil {
			return err
		}
	}
	return nil
}

// recordLeader adds a row of the table that the article follows or joins to a record that lacks it.
func (a *article) recordLeader(row change.Row) error {
	if a.follows == nil {
		link, err := a.join.linkOf(row)
		if err != nil {
			return err
		}
		return a.join.add(link)
	}
	at, err := a.follows.partitionOf(row)
	if parent := a.via.NameOf(row); err == nil && at.published && parent != "" {
		return a.table.plan.store.Followers.SetLabel(a.parentKey(parent), at.label, true)
	}
	return err
}
