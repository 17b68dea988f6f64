package route

import (
	"fmt"
	"slices"
	"strings"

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
		via := slices.Sorted(slices.Values(a.declared.Via))
		i := slices.IndexFunc(a.table.References, func(r *Reference) bool {
			return r.To == parent.table && slices.Equal(a.table.IDs(r.Columns), via)
		})
		if i < 0 {
			return fmt.Errorf("table %s has lost the foreign key by which it follows %s", a.table.Name, parent.table.Name)
		}
		a.follows, a.via, a.edge = parent, a.table.References[i], len(p.followers)
		parent.followers, p.followers = append(parent.followers, a), append(p.followers, a)
		if err := p.attachFollowers(a, articles); err != nil {
			return err
		}
	}
	return nil
}

// parentKey returns what the store keeps the article's followers of the named row under.
func (a *article) parentKey(parent string) store.ParentKey {
	return store.ParentKey{Edge: a.edge, Reference: parent}
}

// trackFollowers keeps the store's record in step with a change to one article's row, and
// restates the followers that the change moves from one partition to another.
func (l *LogWriter) trackFollowers(a *article, c *change.Change, before, after partition) error {
	if a.follows != nil {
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
	parent := a.via.ParentOf(row)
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
	was, err := a.followerOf(old)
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
	concerned := slices.Concat(f.viewsOf(from), f.viewsOf(to))
	return l.plan.store.Followers.Each(f.parentKey(parent), func(keys change.Row) error {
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

// FollowsDigest returns a digest of every FOLLOWS. When that changes, the record of followers must be rebuilt.
func (p *Plan) FollowsDigest() string {
	var text strings.Builder
	for _, a := range p.followers {
		fmt.Fprintf(&text, "%s %d;", a.filterText(), len(a.table.Columns))
	}
	return digest(text.String())
}

// RebuildFollowers makes the record of followers anew from the live tables, with which the log must have caught up.
func (p *Plan) RebuildFollowers() error {
	if err := p.store.Followers.Clear(); err != nil {
		return err
	}
	for _, f := range p.followers {
		err := f.follows.table.Rows.Scan(func(row change.Row) error {
			at, err := f.follows.partitionOf(row)
			if parent := f.via.NameOf(row); err == nil && at.published && parent != "" {
				return p.store.Followers.SetLabel(f.parentKey(parent), at.label, true)
			}
			return err
		})
		if err != nil {
			return err
		}
		if err := f.table.Rows.Scan(func(row change.Row) error { return f.recordFollower(nil, row) }); err != nil {
			return err
		}
	}
	return nil
}
