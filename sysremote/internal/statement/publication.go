package statement

import (
	"path"
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

type createPublicationStmt struct {
	IfNotExists bool              `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'NOT' 'EXISTS')?"`
	Name        qualifiedName     `parser:"@@"`
	Parts       []publicationPart `parser:"'(' (@@ (',' @@)*)? ')'"`
}

type publicationPart struct {
	Article *tablePart     `parser:"  @@"`
	All     *allTablesPart `parser:"| @@"`
}

type allTablesPart struct {
	Pos    lexer.Position
	Except []stringLiteral `parser:"'ALL' 'TABLES' ('EXCEPT' @@ ((?= ',' String) ',' @@)*)?"`
}

type alterPublicationStmt struct {
	IfExists bool              `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Name     qualifiedName     `parser:"@@"`
	Edits    []publicationEdit `parser:"@@ (',' @@)*"`
}

type publicationEdit struct {
	Pos    lexer.Position
	Add    *publicationPart `parser:"  'ADD' @@"`
	Alter  *publicationPart `parser:"| ('ALTER' | 'MODIFY') @@"`
	All    *allTablesPart   `parser:"| @@"`
	Rename *qualifiedName   `parser:"| 'RENAME' ((?= 'TO' (Word | Quoted)) 'TO')? @@"`
	Drop   *qualifiedName   `parser:"| ('DROP' | 'DELETE') ('TABLE' @@ | 'ALL' 'TABLES')"`
}

type dropPublicationStmt struct {
	IfExists bool          `parser:"((?= 'IF' ('NOT' | 'EXISTS')) @'IF' 'EXISTS')?"`
	Name     qualifiedName `parser:"@@"`
}

// A publicationEditor applies one statement to a publication.
type publicationEditor struct {
	*script
	publication *catalog.Publication
	// tableOffsets holds where the statement names each table.
	tableOffsets map[change.TableID]int
}

func editPublication(s *script, p *catalog.Publication) publicationEditor {
	return publicationEditor{s, p, map[change.TableID]int{}}
}

func createPublication(s *script, c *createPublicationStmt) error {
	n := c.Name.name()
	if c.IfNotExists && s.catalog.Publication(n.text) != nil {
		s.notef("Publication %s exists already, and is left as it is.", n)
		return nil
	}
	ed := editPublication(s, &catalog.Publication{})
	if err := ed.rename(n); err != nil {
		return err
	}
	for _, part := range c.Parts {
		if err := ed.add(part, ed.publication.Articles); err != nil {
			return err
		}
	}
	s.catalog.Publications = append(s.catalog.Publications, ed.publication)
	return ed.checkFollowers()
}

func alterPublication(s *script, c *alterPublicationStmt) error {
	p, err := publicationIf(s, c.IfExists, c.Name)
	if p == nil {
		return err
	}
	ed := editPublication(s, p)
	for _, e := range c.Edits {
		if err := ed.edit(e); err != nil {
			return err
		}
	}
	markSubscribersChanged(s, p)
	return ed.checkFollowers()
}

func dropPublication(s *script, o *dropPublicationStmt) error {
	p, err := publicationIf(s, o.IfExists, o.Name)
	if p == nil {
		return err
	}
	markSubscribersChanged(s, p)
	if n := dropSubscriptions(s, func(sub catalog.Subscription) bool { return sub.Publication == p.Name }); n > 0 {
		s.notef("The subscriptions to %s, %d in all, are dropped with it.", show(p.Name), n)
	}
	s.catalog.Publications = slices.DeleteFunc(s.catalog.Publications, func(other *catalog.Publication) bool { return other == p })
	return nil
}

// publicationIf returns neither a publication nor an error if it is missing and the statement says IF EXISTS.
func publicationIf(s *script, ifExists bool, q qualifiedName) (*catalog.Publication, error) {
	if ifExists && s.catalog.Publication(q.name().text) == nil {
		return nil, nil
	}
	return s.publication(q)
}

func (ed publicationEditor) edit(e publicationEdit) error {
	switch {
	case e.Add != nil:
		return ed.add(*e.Add, ed.catalog.Articles(ed.publication))
	case e.Alter != nil && e.Alter.Article != nil:
		return ed.alterTable(e.Alter.Article)
	case e.Alter != nil:
		return ed.alterAll(e.Alter.All)
	case e.All != nil:
		return ed.alterAll(e.All)
	case e.Rename != nil:
		return ed.rename(e.Rename.name())
	case e.Drop != nil:
		return ed.dropTable(*e.Drop)
	case !ed.publication.All:
		return failf(e.Pos.Offset, "publication %s has no ALL TABLES: drop its tables by name", show(ed.publication.Name))
	}
	ed.publication.All, ed.publication.Except = false, nil
	return nil
}

func (ed publicationEditor) rename(n name) error {
	if err := checkName(n, "name a publication"); err != nil {
		return err
	}
	if other := ed.catalog.Publication(n.text); other != nil && other != ed.publication {
		return failf(n.offset, "publication %s exists already: choose another name, or use ALTER PUBLICATION", show(other.Name))
	}
	for i, sub := range ed.catalog.Subscriptions {
		if sub.Publication == ed.publication.Name {
			ed.catalog.Subscriptions[i].Publication = n.text
		}
	}
	ed.publication.Name = n.text
	return nil
}

// add adds a part, unless its table has one of the present articles.
func (ed publicationEditor) add(part publicationPart, present []catalog.Article) error {
	if part.All != nil {
		if ed.publication.All {
			return failf(part.All.Pos.Offset, "publication %s has ALL TABLES already: ALTER ALL TABLES changes its exceptions",
				show(ed.publication.Name))
		}
		return ed.setAll(part.All)
	}
	a, err := ed.buildArticle(part.Article)
	if err != nil {
		return err
	}
	if articleIndex(present, a.Table) >= 0 {
		n := part.Article.Table.name()
		return failf(n.offset, "table %s is in publication %s already: name it once, and change it with ALTER TABLE",
			n, show(ed.publication.Name))
	}
	ed.publication.Articles = append(ed.publication.Articles, a)
	return nil
}

func (ed publicationEditor) alterTable(source *tablePart) error {
	a, err := ed.buildArticle(source)
	if err != nil {
		return err
	}
	if i := articleIndex(ed.publication.Articles, a.Table); i >= 0 {
		ed.publication.Articles[i] = a
		return nil
	}
	if !ed.includes(a.Table) {
		n := source.Table.name()
		return failf(n.offset, "table %s is not in publication %s: use ADD TABLE", n, show(ed.publication.Name))
	}
	ed.publication.Articles = append(ed.publication.Articles, a)
	return nil
}

func (ed publicationEditor) dropTable(q qualifiedName) error {
	t, err := ed.table(q)
	if err != nil {
		return err
	}
	if !ed.includes(t.ID) && ed.catalog.Doubts(ed.publication, t) == nil && !ed.publication.Unkept(t) {
		return failf(q.name().offset, "table %s is not in publication %s", show(t.Name), show(ed.publication.Name))
	}
	ed.tableOffsets[t.ID] = q.name().offset
	ed.publication.Articles = slices.DeleteFunc(ed.publication.Articles, func(a catalog.Article) bool { return a.Table == t.ID })
	if ed.includes(t.ID) || ed.catalog.Doubts(ed.publication, t) != nil || ed.publication.Unkept(t) {
		ed.publication.LeaveOut(t.Name)
	}
	return nil
}

// alterAll replaces the exceptions, and tells which tables that lets in.
func (ed publicationEditor) alterAll(all *allTablesPart) error {
	if !ed.publication.All {
		return failf(all.Pos.Offset, "publication %s has no ALL TABLES: use ADD ALL TABLES", show(ed.publication.Name))
	}
	before := ed.catalog.Articles(ed.publication)
	if err := ed.setAll(all); err != nil {
		return err
	}
	var entering []string
	for _, a := range ed.catalog.Articles(ed.publication) {
		if articleIndex(before, a.Table) < 0 {
			entering = append(entering, show(ed.catalog.TableByID(a.Table).Name))
		}
	}
	if entering != nil {
		ed.notef("Publication %s now takes in %s.", show(ed.publication.Name), joinWords(entering, "and"))
	}
	return nil
}

func (ed publicationEditor) setAll(all *allTablesPart) error {
	ed.publication.All, ed.publication.Except = true, nil
	tables := mapSlice(ed.catalog.Tables, func(t *catalog.Table) string { return t.Name })
	for _, pattern := range all.Except {
		ed.publication.Except = append(ed.publication.Except, pattern.text)
		if slices.ContainsFunc(tables, func(table string) bool { return catalog.MatchAny([]string{pattern.text}, table) }) {
			continue
		}
		if _, err := path.Match(pattern.text, ""); err != nil {
			return failf(pattern.offset, `%s is neither a table nor a pattern: close each [, or put \ before it`,
				show(pattern.text))
		}
		// It may be meant for a later table, but a typo here publishes what was to be kept back.
		hint := ""
		if table, ok := suggest.Closest(pattern.text, tables); ok {
			hint = " Did you mean " + show(table) + "?"
		}
		ed.notef("EXCEPT %s matches no table at present.%s", show(pattern.text), hint)
	}
	return nil
}

func (ed publicationEditor) includes(table change.TableID) bool {
	return articleIndex(ed.catalog.Articles(ed.publication), table) >= 0
}

func articleIndex(articles []catalog.Article, table change.TableID) int {
	return slices.IndexFunc(articles, func(a catalog.Article) bool { return a.Table == table })
}
