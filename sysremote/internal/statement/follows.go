package statement

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

type followsClause struct {
	Table qualifiedName `parser:"@@"`
	Via   []name        `parser:"('(' @@ (',' @@)* ')')?"`
}

func (ed publicationEditor) setFollows(a *catalog.Article, t *catalog.Table, f *followsClause) error {
	followed, err := ed.replicableTable(f.Table)
	if err != nil {
		return err
	}
	at, from, to := f.Table.name().offset, show(t.Name), show(followed.Name)
	if followed == t {
		return failf(at, "table %s cannot follow itself: use SUBSCRIBE BY, or follow another table", from)
	}
	via, err := columnPositions(t, f.Via)
	if err != nil {
		return err
	}
	keys := foreignKeysTo(t, followed)
	switch key, declared := pickForeignKey(keys, via); {
	case declared:
		a.Follows, a.Via = followed.ID, columnIDs(t, key.Columns)
	case via == nil && keys == nil:
		return failf(at, "table %s declares no foreign key to %s: name the columns that hold its key, as in FOLLOWS %s (column)",
			from, to, quoteName(followed.Name))
	case via == nil:
		choices := joinWords(mapSlice(keys, func(k catalog.ForeignKey) string {
			return "FOLLOWS " + quoteName(followed.Name) + columnList(t, columnIDs(t, k.Columns))
		}), "or")
		return failf(at, "table %s has %d foreign keys to %s: write %s", from, len(keys), to, choices)
	case len(followed.Key) == 0:
		return failf(at, "table %s has no key for these columns to refer to: give it one, or use SUBSCRIBE BY", to)
	case len(via) != len(followed.Key):
		return failf(f.Via[0].offset, "these columns are no foreign key from %s to %s, so name one for each column of its key%s, in that order",
			from, to, columnList(followed, columnIDs(followed, followed.Key)))
	default:
		a.Follows, a.Via, a.To = followed.ID, columnIDs(t, via), columnIDs(followed, followed.Key)
	}
	return nil
}

// foreignKeysTo returns the foreign keys from t to followed. One that is declared twice counts once.
func foreignKeysTo(t, followed *catalog.Table) []catalog.ForeignKey {
	var keys []catalog.ForeignKey
	for _, k := range t.ForeignKeys {
		twin := func(other catalog.ForeignKey) bool { return slices.Equal(other.Columns, k.Columns) }
		if catalog.SameName(k.Table, followed.Name) && !slices.ContainsFunc(keys, twin) {
			keys = append(keys, k)
		}
	}
	return keys
}

// pickForeignKey returns the key on the given columns, in any order unless only the
// order tells two apart. Given no columns, it returns the only key.
func pickForeignKey(keys []catalog.ForeignKey, via []int) (catalog.ForeignKey, bool) {
	if keys == nil {
		return catalog.ForeignKey{}, false
	} else if via == nil {
		return keys[0], len(keys) == 1
	}
	sorted := func(positions []int) []int { return slices.Sorted(slices.Values(positions)) }
	i := slices.IndexFunc(keys, func(k catalog.ForeignKey) bool { return slices.Equal(k.Columns, via) })
	if i < 0 {
		i = slices.IndexFunc(keys, func(k catalog.ForeignKey) bool { return slices.Equal(sorted(k.Columns), sorted(via)) })
	}
	return keys[max(i, 0)], i >= 0
}

// checkFollowers checks the whole publication at once, so that its tables may come in any order.
func (ed publicationEditor) checkFollowers() error {
	articles := byTable(ed.catalog.Articles(ed.publication))
	for _, a := range ed.publication.Articles {
		t, followed := ed.catalog.TableByID(a.Table), ed.catalog.TableByID(a.Follows)
		if a.Follows == 0 || t == nil || followed == nil {
			continue
		}
		leader, ok := articles[a.Follows]
		if !ok {
			return failf(ed.tableOffset(a.Follows, a.Table), "table %s follows %s, which must then be in publication %s too",
				show(t.Name), show(followed.Name), show(ed.publication.Name))
		}
		if missing := missingColumns(leader, followed, referencedColumns(a, t, followed)); missing != "" {
			return failf(ed.tableOffset(a.Follows, a.Table),
				"the column list of %s must hold what its follower %s refers to: add %s",
				show(followed.Name), show(t.Name), missing)
		}
		if leader.UploadOnly && !a.UploadOnly {
			return failf(ed.tableOffset(a.Table, a.Follows), "table %s follows %s, of which no remote gets a row: make both UPLOAD ONLY, or neither",
				show(t.Name), show(followed.Name))
		}
		if cycle := cycleFrom(a, articles); cycle != nil {
			tableName := func(id change.TableID) string { return show(ed.catalog.TableByID(id).Name) }
			names := mapSlice(append(cycle, a.Table), tableName)
			return failf(ed.tableOffset(cycle...), "FOLLOWS goes in a circle (%s): one of these tables must follow none",
				strings.Join(names, " follows "))
		}
	}
	return nil
}

// tableOffset returns where the statement names the first of the tables that it names.
func (ed publicationEditor) tableOffset(tables ...change.TableID) int {
	for _, id := range tables {
		if at, ok := ed.tableOffsets[id]; ok {
			return at
		}
	}
	return ed.offset
}

// referencedColumns returns the columns of followed to which the article's foreign key refers.
func referencedColumns(a catalog.Article, t, followed *catalog.Table) []change.ColumnID {
	ids := slices.Clone(a.To)
	for _, k := range foreignKeysTo(t, followed) {
		for _, column := range k.References {
			if i := followed.Column(column); i >= 0 && slices.Equal(columnIDs(t, k.Columns), a.Via) {
				ids = append(ids, followed.Columns[i].ID)
			}
		}
	}
	return ids
}

// cycleFrom returns the tables through which a comes to follow itself, or nil.
func cycleFrom(a catalog.Article, articles map[change.TableID]catalog.Article) []change.TableID {
	chain := []change.TableID{a.Table}
	for next := a.Follows; next != 0 && len(chain) <= len(articles); next = articles[next].Follows {
		if next == a.Table {
			return chain
		}
		chain = append(chain, next)
	}
	return nil
}

func byTable(articles []catalog.Article) map[change.TableID]catalog.Article {
	index := make(map[change.TableID]catalog.Article, len(articles))
	for _, a := range articles {
		index[a.Table] = a
	}
	return index
}
