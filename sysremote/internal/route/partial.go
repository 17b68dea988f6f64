package route

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// AddPartial is Add for a change that an audit has found. The Old of an update lacks the values that may have changed, and that
// of a delete has only the key. If it cannot be told which remotes had the row, it reports false, and tells only the consolidated site.
func (l *LogWriter) AddPartial(c *change.Change) (routed bool, err error) {
	t := l.plan.tables[c.Table]
	if c.Op == change.Insert {
		return true, l.add(t, c, c)
	}
	// A key may be spelt in any way that its collation takes as equal, which a remote of another engine or a target would not.
	misspelt := c.Op == change.Delete && slices.ContainsFunc(t.Key, func(i int) bool {
		collation := catalog.Fold(t.Columns[i].Collation)
		return collation != "" && collation != "binary" && c.Old[i].Kind() == change.Text
	})
	unknown := func(a *article) bool {
		return misspelt || a.needsMissingValue(c.Old) || c.Op == change.Delete && (a.declared.Filtered() || len(a.followers) > 0)
	}
	unknownLink := func(a *article) bool { return c.Op == change.Delete || a.join.needsMissingValue(c.Old) }
	if slices.ContainsFunc(t.articles, unknown) || slices.ContainsFunc(t.joined, unknownLink) {
		if err := t.trackMakers(l.origin, c); err != nil {
			return false, err
		}
		return false, l.sendUp(t, c)
	}
	// No value that routing looks at has changed.
	whole := *c
	if c.Op == change.Update {
		whole.Old = c.New
	}
	return true, l.add(t, c, &whole)
}

// needsMissingValue reports whether a row's partition, or those of its followers, may depend on a value that it lacks.
func (a *article) needsMissingValue(row change.Row) bool {
	missing := func(column int) bool { return !row[column].Present() }
	if a.via != nil && slices.ContainsFunc(a.via.columnsOf(a.table), missing) {
		return true
	}
	if slices.ContainsFunc(a.followers, func(f *article) bool { return slices.ContainsFunc(f.via.Targets, missing) }) {
		return true
	}
	filters := catalog.Fold(a.declared.Where + " " + a.declared.SubscribeBy)
	mayName := func(c catalog.Column) bool {
		// A quote in a name is doubled in SQL.
		return filters != " " && (strings.Contains(filters, catalog.Fold(c.Name)) || strings.ContainsAny(c.Name, "\"'`"))
	}
	for i, c := range a.table.Columns {
		if missing(i) && (mayName(c) || slices.ContainsFunc(a.table.Generated, mayName)) {
			return true
		}
	}
	return false
}
