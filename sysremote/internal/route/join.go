package route

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
	"example.org/dbremote/sysremote/internal/store"
)

// Under SUBSCRIBE BY (SELECT ...), the rows that have the same values in the joined columns are a group, and their followers are
// in it too. Each row of the joining table is a link, which gives one group to one label. The store records the links in
// log order, so a new link touches only the rows that it moves.

// A join is the subquery of one article.
type join struct {
	article *article
	table   *Table
	// selected is the position in table of the column whose values the article's labeller takes.
	selected int
	// needsRow is set if a joining row refers to the row that it joins, which must then exist.
	needsRow bool
}

// A link is what one joining row says. It is zero for one that gives nothing to anybody.
type link struct{ group, label string }

func (p *Plan) attachJoin(a *article) (err error) {
	j := &join{article: a, table: p.tables[a.declared.Joins]}
	if j.table == nil {
		return errors.New("the table that its SUBSCRIBE BY selects from is gone")
	}
	if j.selected = j.table.Position(a.declared.Selects); j.selected < 0 || !j.chooseReference() {
		return errors.New("a column of its SUBSCRIBE BY is gone")
	}
	a.labeller, err = j.table.Rows.Label(sqltoken.QuoteName(j.table.Columns[j.selected].Name))
	a.join, a.edge = j, len(p.followers)
	p.followers, j.table.joined = append(p.followers, a), append(j.table.joined, a)
	return err
}

// chooseReference finds which of the two tables refers to the other, and reports false if a column is gone.
// A declared foreign key tells, and else the side on which the columns are more of a key. Values are compared as that side does.
func (j *join) chooseReference() bool {
	a, d := j.article, j.article.declared
	toOwn, toJoining := referenceBy(j.table, d.To, a.table, d.Via), referenceBy(a.table, d.Via, j.table, d.To)
	if toOwn == nil || toJoining == nil {
		return false
	}
	switch own, joining := toOwn.strength(), toJoining.strength(); {
	case own > joining:
		a.via, j.needsRow = toOwn.use(a), !toOwn.Implied || joining == 0
	case joining > own:
		a.via = toJoining.use(a)
	default:
		a.via = toOwn
	}
	return true
}

// strength ranks what speaks for a reference: that it is declared, leads to a key, leads to unique columns, or nothing.
func (r *Reference) strength() int {
	isTargets := func(u catalog.Unique) bool { return slices.Equal(slices.Sorted(slices.Values(u.Columns)), r.Targets) }
	switch {
	case !r.Implied:
		return 3
	case r.ToKey:
		return 2
	case slices.ContainsFunc(r.To.Uniques, isTargets):
		return 1
	}
	return 0
}

// groupOf returns the group that a joining row names, or "".
func (j *join) groupOf(row change.Row) string {
	return j.article.via.name(row, j.article.via.columnsOf(j.table))
}

// linkOf returns the link of a joining row, which may be nil.
func (j *join) linkOf(row change.Row) (link, error) {
	group := j.groupOf(row)
	if group == "" {
		return link{}, nil
	}
	label, ok, err := j.article.labeller.Row(row)
	if !ok || err != nil {
		if engine.AsConstraintError(err) != nil {
			err = nil
		}
		return link{}, err
	}
	return link{group, label}, nil
}

func (j *join) needsMissingValue(row change.Row) bool {
	missing := func(column int) bool { return !row[column].Present() }
	return missing(j.selected) || slices.ContainsFunc(j.article.via.columnsOf(j.table), missing)
}

// linksOf returns what the store keeps a group's links under: an edge of their own, beside the article's.
func (j *join) linksOf(group string) store.ParentKey {
	return store.ParentKey{Edge: -1 - j.article.edge, Reference: group}
}

// linkName is never empty, which the store's names must not be.
func linkName(label string) string { return shorten([]byte("=" + label)) }

func (j *join) records() store.Followers { return j.table.plan.store.Followers }

func (j *join) add(l link) error {
	if l.group == "" {
		return nil
	}
	return j.records().Add(j.linksOf(l.group), linkName(l.label), change.Row{change.BlobOf(l.label)})
}

func (j *join) has(group, label string) (bool, error) {
	return j.records().Has(j.linksOf(group), linkName(label))
}

func (j *join) eachLabel(group string, each func(label string)) error {
	return j.records().Each(j.linksOf(group), func(label change.Row) error {
		each(label[0].Bytes())
		return nil
	})
}

// replacesLink reports whether an update gives another key to a row that is nothing but a link. The remote that loses
// it is told of a delete. Had it only left the share, a recovery would keep the old link, and give the remote its rows again.
func (t *Table) replacesLink(c *change.Change) bool {
	isLink := func(a *article) bool { return a.via.From == t }
	return c.Op == change.Update && len(t.ReferredBy) == 0 && slices.ContainsFunc(t.joined, isLink) && t.ChangesIdentity(c.Old, c.New)
}

// track keeps the links in step with a change to a joining row, and restates the rows that it moves.
func (j *join) track(l *LogWriter, c *change.Change) error {
	was, err := j.linkOf(c.Old)
	if err != nil {
		return err
	}
	is, err := j.linkOf(c.New)
	if err != nil || was == is {
		return err
	}
	if err := j.relink(l, was, func() error { return j.records().Drop(j.linksOf(was.group), linkName(was.label)) }); err != nil {
		return err
	}
	return j.relink(l, is, func() error { return j.add(is) })
}

// relink makes an edit to the record of one link. If its label gains or loses the group by that, the group's rows are restated.
func (j *join) relink(l *LogWriter, k link, edit func() error) error {
	if k.group == "" {
		return nil
	}
	had, err := j.has(k.group, k.label)
	if err != nil {
		return err
	}
	if err := edit(); err != nil {
		return err
	}
	if has, err := j.has(k.group, k.label); has == had || err != nil {
		return err
	}
	if had && l.rights != nil {
		if err := l.rights.release(j, k); err != nil {
			return err
		}
	}
	return j.article.eachFollower(k.group, func(a *article, keys change.Row) (err error) {
		for i := 0; err == nil && i < len(a.subscribers[k.label]); i++ {
			err = l.restateToShare(a.subscribers[k.label][i], keys)
		}
		return err
	})
}

// recount counts the link of a repaired joining row anew, from the table.
func (j *join) recount(l *LogWriter, repaired change.Row) error {
	k, err := j.linkOf(repaired)
	if k.group == "" {
		return err
	}
	var count int64
	err = j.table.Rows.Scan(func(row change.Row) error {
		other, err := j.linkOf(row)
		if other == k {
			count++
		}
		return err
	})
	if err != nil {
		return err
	}
	return j.relink(l, k, func() error {
		return j.records().Set(j.linksOf(k.group), linkName(k.label), change.Row{change.BlobOf(k.label)}, count)
	})
}
