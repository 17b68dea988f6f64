package route

import (
	"errors"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// Rights says what a LogWriter's origin may write beyond [View.MayWrite], and what it may not.
//
// The order of a transaction's changes must not matter. A row comes before the joining row that brings it into the share, and
// goes after that one has gone. So what enters or leaves the share by the remote's own doing is its to write until the transaction ends.
type Rights struct {
	log   *LogWriter
	share *Share
	// kept holds names for that: of groups, of rows, and of the followers of a row. claimed holds the groups that joining rows will name.
	kept, claimed *store.SpillMap
}

// NewRights returns those of the origin of a log, which is a remote.
func NewRights(l *LogWriter) *Rights {
	temp := &l.plan.store.Temp
	l.rights = &Rights{log: l, share: l.toOrigin.share, kept: temp.SpillMap(), claimed: temp.SpillMap()}
	return l.rights
}

// EndTransaction takes back all that was granted for the remote's present transaction.
func (r *Rights) EndTransaction() error {
	for _, names := range []*store.SpillMap{r.kept, r.claimed} {
		if names.Empty() {
			continue
		}
		if err := names.Clear(); err != nil {
			return err
		}
	}
	return nil
}

func groupName(j *join, group string) string { return "g" + strconv.Itoa(j.article.edge) + " " + group }
func followersName(a *article, parent string) string {
	return "f" + strconv.Itoa(a.edge) + " " + parent
}
func keptRowName(t *Table, row change.Row) string { return "r" + t.RowName(row) }

// subscribes reports whether the remote has an article by a label that matches.
func (r *Rights) subscribes(a *article, matches func(label string) bool) bool {
	v := r.share.View(a.table.ID)
	return v != nil && slices.ContainsFunc(v.subscriptions, func(s subscription) bool { return s.article == a && matches(s.label) })
}

func anyLabel(string) bool { return true }

// MayWrite is [View.MayWrite], for the present transaction.
func (r *Rights) MayWrite(v *View, row, set change.Row) (bool, error) {
	return r.writesThrough(v, row, func(a *article) bool { return v.lets(a, set) })
}

// MayHandOver reports whether the remote may update a stored row, which may be nil, so that it leaves the share.
func (r *Rights) MayHandOver(v *View, stored, set change.Row) (bool, error) {
	return r.writesThrough(v, stored, func(a *article) bool { return a.declared.Handover && v.lets(a, set) })
}

func (r *Rights) writesThrough(v *View, row change.Row, eligible func(*article) bool) (may bool, err error) {
	contains := func(row change.Row) (bool, error) { return v.containsThrough(row, eligible) }
	if may, err = withoutHolding(r.log.plan, row, contains); may || err != nil || row == nil || r.kept.Empty() {
		return may, err
	}
	for i := 0; !may && err == nil && i < len(v.subscriptions); i++ {
		if a := v.subscriptions[i].article; eligible(a) {
			may, err = r.keeps(a, row)
		}
	}
	return may, err
}

func (r *Rights) keeps(a *article, row change.Row) (bool, error) {
	var names []string
	if a.declared.Handover {
		names = append(names, keptRowName(a.table, row))
	}
	at, err := withoutHolding(r.log.plan, row, a.partitionOf)
	if at.published && a.join != nil {
		names = append(names, groupName(a.join, at.label))
	}
	if at.published && a.follows != nil {
		names = append(names, followersName(a, a.parentOf(row)))
	}
	found := ""
	for i := 0; found == "" && err == nil && i < len(names); i++ {
		found, err = r.kept.Get(names[i])
	}
	return found != "", err
}

// release notes that a link is gone.
func (r *Rights) release(j *join, k link) error {
	if !r.subscribes(j.article, func(label string) bool { return label == k.label }) {
		return nil
	}
	return r.kept.Put(groupName(j, k.group), "released")
}

// Announce takes each change as the remote made it, before it is judged, and notes the groups that it would link to the remote.
func (r *Rights) Announce(t *Table, c *change.Change) error {
	if len(t.joined) == 0 || c.New == nil || r.share.View(t.ID) == nil || r.share.View(t.ID).ReadOnly() {
		return nil
	}
	row := c.New
	if c.Old != nil {
		stored, err := t.Rows.FindOne(t.Identity(c.Old))
		if err != nil {
			return err
		}
		if row = c.Old.With(c.New); stored != nil {
			row = stored.With(c.New)
		}
	}
	for _, a := range t.joined {
		if a.join.needsMissingValue(row) {
			continue
		}
		k, err := a.join.linkOf(row)
		if k.group != "" && r.subscribes(a, func(label string) bool { return label == k.label }) {
			err = r.claimed.Put(groupName(a.join, k.group), "claimed")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// MayStartGroup finds out whether a row would be the first of a group that is nobody's, and for which the transaction has a joining
// row. asked is the row with the remote's own ids. It returns what [Rights.Wrote] needs, or "" if the row may not be written.
func (r *Rights) MayStartGroup(v *View, row, asked, set change.Row) (string, error) {
	for _, s := range v.subscriptions {
		a := s.article
		if a.declared.Joins == 0 || a.via.From == a.table || !v.lets(a, set) {
			continue
		}
		claimed, err := r.claimed.Get(groupName(a.join, a.parentOf(asked)))
		if err != nil {
			return "", err
		}
		at, err := a.partitionOf(row)
		taken := claimed == "" || !at.published
		for _, key := range []store.ParentKey{a.parentKey(at.label), a.join.linksOf(at.label)} {
			if !taken && err == nil {
				taken, err = a.join.records().Any(key)
			}
		}
		if err != nil {
			return "", err
		} else if !taken {
			return groupName(a.join, at.label), nil
		}
	}
	return "", nil
}

// Wrote takes the row that a change has left, or nil, once that is logged. If the row is outside the share, it is restated,
// since the remote has it all the same. newGroup is what [Rights.MayStartGroup] has returned, if it was asked.
func (r *Rights) Wrote(v *View, row change.Row, newGroup string) error {
	if newGroup != "" {
		if err := r.kept.Put(newGroup, "started"); err != nil {
			return err
		}
	}
	if row == nil || r.kept.Empty() && !v.AllowsHandover() || r.log.Recovering {
		return nil
	}
	if inside, err := v.MayWrite(row, nil); inside || err != nil {
		return err
	}
	if known, err := r.kept.Get(keptRowName(v.Table, row)); err != nil {
		return err
	} else if known != handedOver {
		if err := r.keep(v, row); err != nil {
			return err
		}
	}
	return r.log.ToOrigin().Restate(v.Table, row, false)
}

const handedOver = "handed over"

// Deleted takes a row that the remote has deleted. Many applications save a row by inserting it again, which may hand it over.
func (r *Rights) Deleted(v *View, stored change.Row) error {
	if !v.AllowsHandover() {
		return nil
	}
	if may, err := r.MayHandOver(v, stored, nil); !may {
		return err
	}
	return r.kept.Put(keptRowName(v.Table, stored), "deleted")
}

// keep lets the remote go on writing a row and its followers.
func (r *Rights) keep(v *View, row change.Row) error {
	keepFollowers := func(a *article, keys change.Row) (err error) {
		for i := 0; err == nil && i < len(a.followers); i++ {
			err = r.kept.Put(followersName(a.followers[i], a.followers[i].via.NameOf(keys)), handedOver)
		}
		return err
	}
	for _, s := range v.subscriptions {
		err := keepFollowers(s.article, row)
		for i := 0; err == nil && i < len(s.article.followers); i++ {
			f := s.article.followers[i]
			err = f.eachFollower(f.via.NameOf(row), keepFollowers)
		}
		if err != nil {
			return err
		}
	}
	return r.kept.Put(keptRowName(v.Table, row), handedOver)
}

// WouldTake looks at a row that is to replace a stored one, which may be nil. If it is a joining row, and
// would give anybody a row that the remote does not have, it returns the table that is joined.
// A remote that does not subscribe through the join is not bound by it.
func (r *Rights) WouldTake(t *Table, stored, row change.Row) (*Table, error) {
	for _, a := range t.joined {
		if !r.subscribes(a, anyLabel) {
			continue
		}
		was, err := a.join.linkOf(stored)
		if err != nil {
			return nil, err
		}
		is, err := a.join.linkOf(row)
		if err != nil {
			return nil, err
		} else if is.group == "" || is == was {
			continue
		}
		if own, err := r.hasGroup(a.join, is.group); err != nil {
			return nil, err
		} else if !own {
			return a.table, nil
		}
	}
	return nil, nil
}

var errNotShared = errors.New("a row is outside the share")

// hasGroup reports whether the remote has all the rows of a group.
func (r *Rights) hasGroup(j *join, group string) (bool, error) {
	if kept, err := r.kept.Get(groupName(j, group)); kept != "" || err != nil {
		return true, err
	}
	for _, s := range r.share.View(j.article.table.ID).subscriptions {
		if s.article != j.article {
			continue
		}
		if has, err := j.has(group, s.label); has || err != nil {
			return true, err
		}
	}
	empty := true
	err := j.article.eachFollower(group, func(a *article, keys change.Row) error {
		empty = false
		if v := r.share.View(a.table.ID); v != nil {
			if row, _, err := v.Shared(a.table.Identity(keys)); row != nil || err != nil {
				return err
			}
		}
		return errNotShared
	})
	if errors.Is(err, errNotShared) {
		return false, nil
	}
	if err != nil || !empty {
		return err == nil, err
	}
	// A link to rows that are yet to be made would take them from whoever makes them, or has a link already.
	linked, err := j.records().Any(j.linksOf(group))
	return !linked && !j.needsRow, err
}
