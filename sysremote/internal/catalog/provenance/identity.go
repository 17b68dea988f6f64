package provenance

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// LinkParts gives tables the origins that the database itself shows: the tables that they inherit from,
// and the kept-back ones of which they have a partition, or which have become a partition of theirs.
func LinkParts(former, next *catalog.Catalog) {
	owners := map[string]*catalog.Table{}
	for _, t := range former.Tables {
		if t.Unfit != catalog.Gone && t.ObjectID != "" {
			for _, part := range parts(t) {
				owners[part] = t
			}
		}
	}
	for _, t := range next.Tables {
		if t.Unfit == catalog.Gone {
			continue
		}
		for _, part := range parts(t) {
			if owner := owners[part]; owner != nil && owner.ID != t.ID && KeptBack(former, owner) {
				descend(t, owner)
			}
		}
		// Published ancestors count too, since a later statement may restrict them.
		for _, identity := range t.Ancestors {
			if ancestor := Identified(next, identity); ancestor != nil {
				descend(t, ancestor)
			}
		}
	}
}

func parts(t *catalog.Table) []string { return append([]string{t.ObjectID}, t.Partitions...) }

// Identified returns the existing table that has an identity, or nil.
func Identified(c *catalog.Catalog, identity string) *catalog.Table {
	for _, t := range c.Tables {
		if identity != "" && t.ObjectID == identity && t.Unfit != catalog.Gone {
			return t
		}
	}
	return nil
}

// Traced returns the tables that need an identity from the database, since capture does not follow them and some remote lacks them.
func Traced(c *catalog.Catalog) (tables []*catalog.Table) {
	for _, t := range c.Tables {
		lacks := func(p *catalog.Publication) bool { return c.Restricts(p, t) || c.Doubts(p, t) != nil }
		if !t.Captured && t.Unfit != catalog.Gone && slices.ContainsFunc(c.Publications, lacks) {
			tables = append(tables, t)
		}
	}
	return tables
}

// MayReplace reports whether a known table, which has been renamed to the name of a dropped one and is now as described,
// counts as that one rebuilt. It does not if the dropped one's remotes would get rows that were kept from them.
func MayReplace(c *catalog.Catalog, renamed, described, dropped *catalog.Table) bool {
	if slices.Contains(renamed.Origins, dropped.ID) || namedAfter(renamed.Name, dropped.Name) {
		return true
	}
	for _, p := range c.Publications {
		if _, publishes := p.Declared(dropped); !publishes {
			continue
		}
		// The working copy of a rebuild is in no publication without ALL TABLES, and may have been doubted by mistake.
		chosen := p.All || p.Names(renamed) || renamed.Excluded
		restricts := c.Restricts(p, renamed)
		if restricts && chosen || (restricts || c.Doubts(p, renamed) != nil) && !Alike(described, dropped) {
			return false
		}
	}
	return true
}

func allNames(t *catalog.Table) []string { return append([]string{t.LastName()}, t.FormerNames...) }

// passOnRestrictions ends the rebuilds that a run has seen half way. A table that stands under a name of a dropped
// one is kept back as that one was, so nothing is left to ask. It returns the tables that have taken anything over.
func (c Change) passOnRestrictions(db Database) (heirs []*catalog.Table) {
	// A table that follows another can be taken over only after that one.
	for more := true; more; {
		more = false
		for _, dropped := range c.Next.Tables {
			if heir := c.heir(dropped); heir != nil && c.passOn(dropped, heir, db) {
				heirs, more = append(heirs, heir), true
			}
		}
	}
	return heirs
}

// excludeByName excludes a table in doubt that has been renamed to a name which init --exclude was given,
// as when a rebuild keeps the original for a backup. That has answered the question.
func (c Change) excludeByName() {
	for _, t := range c.Next.Tables {
		if len(t.Origins) > 0 && !t.Excluded && KeptBack(c.Next, t) && catalog.MatchAny(c.Next.Exclude, t.Name) {
			t.Excluded, t.GlobalKeys = true, false
		}
	}
}

// heir returns the table that has taken a dropped one's place, or nil.
func (c Change) heir(dropped *catalog.Table) *catalog.Table {
	if dropped.Unfit != catalog.Gone {
		return nil
	}
	for _, name := range allNames(dropped) {
		t := c.Next.Table(name)
		if t == nil || t.Unfit != "" {
			continue
		}
		was := c.was(t)
		newlyNamed := was == nil || was.Unfit == catalog.Gone || !catalog.SameName(was.Name, t.Name)
		follows := c.vanished(dropped) || newlyNamed && name == dropped.LastName()
		if slices.Contains(t.Origins, dropped.ID) || follows && overlaps(t, dropped) {
			return t
		}
	}
	return nil
}

// passOn reports whether it has changed anything. Where an article or a target does not fit the heir, that stays in doubt.
func (c Change) passOn(dropped, heir *catalog.Table, db Database) (changed bool) {
	settled := true
	if dropped.Excluded && !heir.Excluded {
		heir.Excluded, heir.GlobalKeys, changed = true, false, true
	}
	for _, p := range c.Next.Publications {
		excepted := catalog.MatchAny(p.Except, dropped.LastName())
		leftOut := catalog.MatchAny(p.Except, heir.Name) && !excepted
		if excepted && !catalog.MatchAny(p.Except, heir.Name) {
			p.LeaveOut(heir.Name)
			changed = true
		}
		changed = replaceLeader(p, dropped, heir, func(a catalog.Article) bool { return a.Joins == dropped.ID }) || changed
		a, declared := p.Declared(dropped)
		if !declared || a.Whole() || p.Names(heir) || leftOut {
			continue
		}
		if moved, fits := c.moved(p, a, dropped, heir); fits && db.Fits(heir, moved) {
			replaceArticle(p, dropped.ID, moved)
			replaceLeader(p, dropped, heir, func(a catalog.Article) bool { return a.Follows == dropped.ID })
			changed = true
		} else {
			settled = false
		}
	}
	for _, to := range c.Next.Targets {
		if to.Table != dropped.ID || c.Next.Target(to.Remote, heir.ID) != nil {
			continue
		}
		if moveTarget(to, dropped, heir) {
			changed = true
		} else if len(to.Columns) > 0 {
			settled = false
		}
	}
	if !settled {
		descend(heir, dropped)
	} else {
		heir.AddOrigins(dropped.Origins...)
		c.Next.ReplaceOrigin(dropped.ID, heir.ID)
	}
	return changed
}

// moved returns a dropped table's article as it is for the heir, whose columns go by their names.
func (c Change) moved(p *catalog.Publication, a catalog.Article, dropped, heir *catalog.Table) (moved catalog.Article, fits bool) {
	positions := func(ids []change.ColumnID) (found []int) {
		for _, id := range ids {
			if at := dropped.Position(id); at >= 0 && heir.Column(dropped.Columns[at].Name) >= 0 {
				found = append(found, heir.Column(dropped.Columns[at].Name))
			}
		}
		return found
	}
	listed, via := positions(a.Columns), positions(a.Via)
	lacksKey := slices.ContainsFunc(heir.Key, func(at int) bool { return !slices.Contains(listed, at) })
	if len(a.Columns) > 0 && (len(listed) == 0 || lacksKey) || len(via) < len(a.Via) {
		return a, false
	}
	if leader := c.Next.TableByID(a.Follows); leader != nil {
		leads := func(key catalog.ForeignKey) bool {
			return catalog.SameName(key.Table, leader.Name) && slices.Equal(key.Columns, via)
		}
		if position(c.Next.Articles(p), leader.ID) < 0 || a.To == nil && !slices.ContainsFunc(heir.ForeignKeys, leads) {
			return a, false
		}
	}
	a.Table, a.Columns, a.Via = heir.ID, nil, nil
	for _, at := range listed {
		a.Columns = append(a.Columns, heir.Columns[at].ID)
	}
	for _, at := range via {
		a.Via = append(a.Via, heir.Columns[at].ID)
	}
	return a, true
}

// moveTarget gives a dropped table's target to the heir, if that has all the columns which the target names.
func moveTarget(to *catalog.Target, dropped, heir *catalog.Table) (fits bool) {
	moved := map[*change.ColumnID]change.ColumnID{}
	for _, id := range to.SourceColumns() {
		was := dropped.Position(*id)
		if was < 0 || heir.Column(dropped.Columns[was].Name) < 0 {
			return false
		}
		moved[id] = heir.Columns[heir.Column(dropped.Columns[was].Name)].ID
	}
	for id, now := range moved {
		*id = now
	}
	to.Table = heir.ID
	return true
}

func replaceArticle(p *catalog.Publication, old change.TableID, by catalog.Article) {
	isOld := func(a catalog.Article) bool { return a.Table == old }
	p.Articles, p.Dormant = append(slices.DeleteFunc(p.Articles, isOld), by), slices.DeleteFunc(p.Dormant, isOld)
}

// replaceLeader has the picked articles go by the heir, and reports whether there were any.
// A column that the heir lacks gets the id 0, which stops the publication until a person mends it.
func replaceLeader(p *catalog.Publication, dropped, heir *catalog.Table, picks func(catalog.Article) bool) (found bool) {
	byName := func(id change.ColumnID) change.ColumnID {
		if at := dropped.Position(id); at >= 0 && heir.Column(dropped.Columns[at].Name) >= 0 {
			return heir.Columns[heir.Column(dropped.Columns[at].Name)].ID
		}
		return 0
	}
	for _, articles := range [][]catalog.Article{p.Articles, p.Dormant} {
		for i := range articles {
			if picks(articles[i]) {
				articles[i].ReplaceLeader(heir.ID, byName)
				found = true
			}
		}
	}
	return found
}

func position(articles []catalog.Article, table change.TableID) int {
	return slices.IndexFunc(articles, func(a catalog.Article) bool { return a.Table == table })
}
