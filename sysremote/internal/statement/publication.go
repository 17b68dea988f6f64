package statement

import (
	"path"
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

type newPublication struct {
	IfNew bool      `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'NOT' 'EXISTS')?"`
	Name  qualified `parser:"@@"`
	Parts []part    `parser:"'(' (@@ (',' @@)*)? ')'"`
}

type part struct {
	Article *article   `parser:"  @@"`
	All     *allTables `parser:"| @@"`
}

type allTables struct {
	Pos    lexer.Position
	Except []literal `parser:"'ALL' 'TABLES' ('EXCEPT' @@ ((?= ',' String) ',' @@)*)?"`
}

type publicationChange struct {
	IfExists bool      `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Name     qualified `parser:"@@"`
	Edits    []edit    `parser:"@@ (',' @@)*"`
}

type edit struct {
	Pos    lexer.Position
	Add    *part      `parser:"  'ADD' @@"`
	Alter  *part      `parser:"| ('ALTER' | 'MODIFY') @@"`
	All    *allTables `parser:"| @@"`
	Rename *qualified `parser:"| 'RENAME' ((?= 'TO' (Word | Quoted)) 'TO')? @@"`
	Drop   *qualified `parser:"| ('DROP' | 'DELETE') ('TABLE' @@ | 'ALL' 'TABLES')"`
}

type oldPublication struct {
	IfExists bool      `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Name     qualified `parser:"@@"`
}

// A draft is a publication that a statement is changing.
type draft struct {
	*script
	p *catalog.Publication
	// named holds where the statement names each table.
	named map[change.TableID]int
}

func (s *script) draft(p *catalog.Publication) draft {
	return draft{s, p, map[change.TableID]int{}}
}

func (s *script) createPublication(c *newPublication) error {
	n := c.Name.name()
	if c.IfNew && s.catalog.Publication(n.text) != nil {
		s.notef("Publication %s exists already, and is left as it is.", n)
		return nil
	}
	d := s.draft(&catalog.Publication{})
	if err := d.rename(n); err != nil {
		return err
	}
	for _, part := range c.Parts {
		if err := d.add(part, d.p.Articles); err != nil {
			return err
		}
	}
	s.catalog.Publications = append(s.catalog.Publications, d.p)
	return d.checkFollowers()
}

func (s *script) alterPublication(c *publicationChange) error {
	p, err := s.publicationIf(c.IfExists, c.Name)
	if p == nil {
		return err
	}
	d := s.draft(p)
	for _, e := range c.Edits {
		if err := d.edit(e); err != nil {
			return err
		}
	}
	s.touchSubscribers(p)
	return d.checkFollowers()
}

func (s *script) dropPublication(o *oldPublication) error {
	p, err := s.publicationIf(o.IfExists, o.Name)
	if p == nil {
		return err
	}
	s.touchSubscribers(p)
	if n := s.dropSubscriptions(func(sub catalog.Subscription) bool { return sub.Publication == p.Name }); n > 0 {
		s.notef("The subscriptions to %s, %d in all, are dropped with it.", show(p.Name), n)
	}
	s.catalog.Publications = slices.DeleteFunc(s.catalog.Publications, func(other *catalog.Publication) bool { return other == p })
	return nil
}

// publicationIf returns neither a publication nor an error if IF EXISTS excuses its absence.
func (s *script) publicationIf(ifExists bool, q qualified) (*catalog.Publication, error) {
	if ifExists && s.catalog.Publication(q.name().text) == nil {
		return nil, nil
	}
	return s.publication(q)
}

func (d draft) edit(e edit) error {
	switch {
	case e.Add != nil:
		return d.add(*e.Add, d.catalog.Articles(d.p))
	case e.Alter != nil && e.Alter.Article != nil:
		return d.alterTable(e.Alter.Article)
	case e.Alter != nil:
		return d.alterAll(e.Alter.All)
	case e.All != nil:
		return d.alterAll(e.All)
	case e.Rename != nil:
		return d.rename(e.Rename.name())
	case e.Drop != nil:
		return d.dropTable(*e.Drop)
	case !d.p.All:
		return failf(e.Pos.Offset, "publication %s has no ALL TABLES: drop its tables by name", show(d.p.Name))
	}
	d.p.All, d.p.Except = false, nil
	return nil
}

func (d draft) rename(n name) error {
	if err := checkName(n, "name a publication"); err != nil {
		return err
	}
	if other := d.catalog.Publication(n.text); other != nil && other != d.p {
		return failf(n.at, "publication %s exists already: choose another name, or use ALTER PUBLICATION", show(other.Name))
	}
	for i, sub := range d.catalog.Subscriptions {
		if sub.Publication == d.p.Name {
			d.catalog.Subscriptions[i].Publication = n.text
		}
	}
	d.p.Name = n.text
	return nil
}

// add adds a part, unless its table is among the present articles.
func (d draft) add(part part, present []catalog.Article) error {
	if part.All != nil {
		if d.p.All {
			return failf(part.All.Pos.Offset, "publication %s has ALL TABLES already: ALTER ALL TABLES changes its exceptions", show(d.p.Name))
		}
		return d.setAll(part.All)
	}
	a, err := d.article(part.Article)
	if err != nil {
		return err
	}
	if indexOf(present, a.Table) >= 0 {
		n := part.Article.Table.name()
		return failf(n.at, "table %s is in publication %s already: name it once, and change it with ALTER TABLE", n, show(d.p.Name))
	}
	d.p.Articles = append(d.p.Articles, a)
	return nil
}

func (d draft) alterTable(source *article) error {
	a, err := d.article(source)
	if err != nil {
		return err
	}
	if i := indexOf(d.p.Articles, a.Table); i >= 0 {
		d.p.Articles[i] = a
		return nil
	}
	if !d.holds(a.Table) {
		n := source.Table.name()
		return failf(n.at, "table %s is not in publication %s: use ADD TABLE", n, show(d.p.Name))
	}
	d.p.Articles = append(d.p.Articles, a)
	return nil
}

func (d draft) dropTable(q qualified) error {
	t, err := d.table(q)
	if err != nil {
		return err
	}
	if !d.holds(t.ID) && d.catalog.Doubts(d.p, t) == nil {
		return failf(q.name().at, "table %s is not in publication %s", show(t.Name), show(d.p.Name))
	}
	d.named[t.ID] = q.name().at
	d.p.Articles = slices.DeleteFunc(d.p.Articles, func(a catalog.Article) bool { return a.Table == t.ID })
	if d.holds(t.ID) || d.catalog.Doubts(d.p, t) != nil {
		d.p.LeaveOut(t.Name)
	}
	return nil
}

// alterAll replaces the exceptions, and tells which tables that lets in.
func (d draft) alterAll(all *allTables) error {
	if !d.p.All {
		return failf(all.Pos.Offset, "publication %s has no ALL TABLES: use ADD ALL TABLES", show(d.p.Name))
	}
	before := d.catalog.Articles(d.p)
	if err := d.setAll(all); err != nil {
		return err
	}
	var entering []string
	for _, a := range d.catalog.Articles(d.p) {
		if indexOf(before, a.Table) < 0 {
			entering = append(entering, show(d.catalog.TableByID(a.Table).Name))
		}
	}
	if entering != nil {
		d.notef("Publication %s now takes in %s.", show(d.p.Name), list(entering, "and"))
	}
	return nil
}

func (d draft) setAll(all *allTables) error {
	d.p.All, d.p.Except = true, nil
	tables := each(d.catalog.Tables, func(t *catalog.Table) string { return t.Name })
	for _, pattern := range all.Except {
		d.p.Except = append(d.p.Except, pattern.text)
		if slices.ContainsFunc(tables, func(table string) bool { return catalog.MatchAny([]string{pattern.text}, table) }) {
			continue
		}
		if _, err := path.Match(pattern.text, ""); err != nil {
			return failf(pattern.at, `%s is neither a table nor a pattern: close each [, or put \ before it`, show(pattern.text))
		}
		// It may be meant for a later table, but a slip here publishes what was to be kept back.
		hint := ""
		if table, ok := suggest.Closest(pattern.text, tables); ok {
			hint = " Did you mean " + show(table) + "?"
		}
		d.notef("EXCEPT %s matches no table at present.%s", show(pattern.text), hint)
	}
	return nil
}

func (d draft) holds(table change.TableID) bool { return indexOf(d.catalog.Articles(d.p), table) >= 0 }

func indexOf(articles []catalog.Article, table change.TableID) int {
	return slices.IndexFunc(articles, func(a catalog.Article) bool { return a.Table == table })
}
