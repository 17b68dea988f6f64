package statement

import (
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

type tablePart struct {
	Table   qualifiedName   `parser:"'TABLE' @@"`
	Columns []name          `parser:"('(' @@ (',' @@)* ')')?"`
	Clauses []articleClause `parser:"@@*"`
}

type articleClause struct {
	Pos         lexer.Position
	Where       *filter        `parser:"  'WHERE' @@"`
	SubscribeBy *filter        `parser:"| 'SUBSCRIBE' 'BY' @@"`
	Follows     *followsClause `parser:"| 'FOLLOWS' @@"`
	ReadOnly    bool           `parser:"| @'READ' 'ONLY'"`
	UploadOnly  bool           `parser:"| @'UPLOAD' 'ONLY'"`
	Handover    bool           `parser:"| @'ALLOW' 'HANDOVER'"`
}

// buildArticle checks all that can be checked without the publication's other articles.
func (ed publicationEditor) buildArticle(source *tablePart) (catalog.Article, error) {
	t, err := ed.replicableTable(source.Table)
	if err != nil {
		return catalog.Article{}, err
	}
	ed.tableOffsets[t.ID] = source.Table.name().offset
	a := catalog.Article{Table: t.ID}
	for _, c := range source.Clauses {
		if err := ed.setClause(&a, t, c); err != nil {
			return a, err
		}
	}
	if source.Columns != nil {
		err = ed.setColumns(&a, t, source.Columns)
	}
	return a, err
}

func (ed publicationEditor) setClause(a *catalog.Article, t *catalog.Table, c articleClause) (err error) {
	switch {
	case c.Where != nil && a.Where == "":
		a.Where, err = checkedFilter(ed.script, c.Where, "WHERE", t, ed.check.Condition)
	case c.SubscribeBy != nil && a.Follows != 0, c.Follows != nil && a.TakesValue():
		return failf(c.Pos.Offset,
			"table %s cannot have both FOLLOWS and SUBSCRIBE BY, since each picks a row's remotes: keep one", show(t.Name))
	case c.SubscribeBy != nil && !a.TakesValue() && c.SubscribeBy.isSubquery(ed.check.Dialect()):
		err = ed.setJoin(a, t, c.SubscribeBy)
	case c.SubscribeBy != nil && !a.TakesValue():
		a.SubscribeBy, err = checkedFilter(ed.script, c.SubscribeBy, "SUBSCRIBE BY", t, ed.check.Label)
	case c.Follows != nil && a.Follows == 0:
		err = ed.setFollows(a, t, c.Follows)
	case c.ReadOnly && !a.ReadOnly:
		a.ReadOnly = true
	case c.UploadOnly && !a.UploadOnly:
		a.UploadOnly = true
	case c.Handover && !a.Handover:
		a.Handover = true
	default:
		return failf(c.Pos.Offset, "table %s has this clause twice: keep one", show(t.Name))
	}
	if err == nil && a.ReadOnly && (a.UploadOnly || a.Handover) {
		return failf(c.Pos.Offset,
			"table %s cannot be READ ONLY beside UPLOAD ONLY or ALLOW HANDOVER, which are about a remote's writes: keep one", show(t.Name))
	}
	return err
}

func (ed publicationEditor) setColumns(a *catalog.Article, t *catalog.Table, names []name) error {
	at := names[0].offset
	if len(t.Key) == 0 {
		return failf(at, "table %s has no key, so only all of its columns tell its rows apart: leave the column list out",
			show(t.Name))
	}
	positions, err := columnPositions(t, names)
	if err != nil {
		return err
	}
	// In the table's order, so that the same columns always make the same article.
	slices.Sort(positions)
	a.Columns = columnIDs(t, positions)
	if missing := missingColumns(*a, t, columnIDs(t, t.Key)); missing != "" {
		return failf(at, "the column list of %s must hold its whole key: add %s", show(t.Name), missing)
	}
	if missing := missingColumns(*a, t, a.Via); missing != "" && a.Joins != 0 {
		return failf(at, "the column list of %s must hold the columns that SUBSCRIBE BY joins: add %s", show(t.Name), missing)
	} else if missing != "" {
		return failf(at, "the column list of %s must hold the foreign key that FOLLOWS goes by: add %s", show(t.Name), missing)
	}
	var required []change.ColumnID
	for _, c := range t.Columns {
		if c.NotNull && c.Default == "" {
			required = append(required, c.ID)
		}
	}
	if missing := missingColumns(*a, t, required); missing != "" && !a.ReadOnly {
		ed.notef("Rows that a remote inserts into %s will be held, since the column list lacks %s (NOT NULL, with no default). "+
			"Publish what it lacks, declare a default, or make the table READ ONLY.", show(t.Name), missing)
	}
	return nil
}

// publishes reports whether the column is in the article.
func publishes(a catalog.Article, column change.ColumnID) bool {
	return len(a.Columns) == 0 || slices.Contains(a.Columns, column)
}

// missingColumns names those of the columns that are not in the article, or returns "".
func missingColumns(a catalog.Article, t *catalog.Table, ids []change.ColumnID) string {
	var missing []string
	for _, c := range t.Columns {
		if slices.Contains(ids, c.ID) && !publishes(a, c.ID) {
			missing = append(missing, show(c.Name))
		}
	}
	return joinWords(missing, "and")
}
