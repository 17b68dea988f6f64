package statement

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// isSubquery reports whether a filter reads another table.
func (f *filter) isSubquery(engine sqltoken.Dialect) bool {
	tokens := filterDialect(engine).Scan(f.source)
	return tokens.Has("SELECT") && tokens.Has("FROM")
}

// A joinReader reads the one subquery that SUBSCRIBE BY takes: a column of one table, joined by equal columns.
// The database never runs it, so any other form is refused.
type joinReader struct {
	*script
	// start is the offset of the filter in the script.
	start        int
	own, joining *catalog.Table
	// alias is the name by which the subquery knows the joining table.
	alias string
}

// A joinColumn is a column of one of the two tables.
type joinColumn struct {
	table *catalog.Table
	id    change.ColumnID
}

func (ed publicationEditor) setJoin(a *catalog.Article, t *catalog.Table, f *filter) error {
	r := &joinReader{script: ed.script, start: f.offset, own: t}
	tokens := filterDialect(ed.check.Dialect()).Scan(f.source)
	query := withoutParentheses(tokens)
	if err := r.checkWords(tokens, query); err != nil {
		return err
	}
	from, where := query.Index("FROM"), query.Index("WHERE")
	if from > where || from == len(query) {
		return r.refuse(query[0], "a SELECT without FROM")
	}
	if err := r.readTable(query[from], query[from+1:where]); err != nil {
		return err
	}
	selected, err := r.readSelected(query[0], query[1:from])
	if err != nil {
		return err
	} else if len(query.From(where+1)) == 0 {
		return r.refuse(query[0], "a SELECT without WHERE")
	}
	a.Joins, a.Selects = r.joining.ID, selected
	return r.readCondition(a, query[where], query[where+1:])
}

// withoutParentheses removes those that enclose all of ts.
func withoutParentheses(ts sqltoken.Tokens) sqltoken.Tokens {
	for ts.At(0).Is("(") {
		inside, rest := ts.Group()
		if len(rest) > 0 {
			break
		}
		ts = inside
	}
	return ts
}

func (r *joinReader) refuse(at sqltoken.Token, what string) error {
	return failf(r.start+at.Offset, "SUBSCRIBE BY cannot take %s. Its subquery joins one table by equal columns, "+
		"as in (SELECT rep FROM other WHERE other.column = %s.column AND ...); for longer chains, use FOLLOWS", what, quoteName(r.own.Name))
}

// checkWords refuses the forms that a keyword gives away.
func (r *joinReader) checkWords(all, query sqltoken.Tokens) error {
	for i, t := range query {
		word := strings.ToUpper(t.Text)
		switch {
		case query.At(i-1).Is(".") || query.At(i+1).Is("."):
		case t.Is("JOIN", "UNION", "INTERSECT", "EXCEPT", "HAVING", "LIMIT", "OR", "NOT", "IN", "EXISTS", "WITH", "LIKE", "BETWEEN", "IS", "CASE"):
			return r.refuse(t, word)
		case t.Is("GROUP", "ORDER") && query.At(i+1).Is("BY"):
			return r.refuse(t, word+" BY")
		case t.Is("SELECT") && i > 0 && query[0].Is("SELECT"):
			return r.refuse(t, "a subquery inside another")
		}
	}
	if !query.At(0).Is("SELECT") {
		return r.refuse(all[0], "a subquery inside an expression")
	} else if len(query) == len(all) {
		return r.refuse(all[0], "a SELECT without parentheses")
	}
	return nil
}

func (r *joinReader) readTable(keyword sqltoken.Token, ts sqltoken.Tokens) (err error) {
	names, rest := r.readNames(ts)
	if rest.At(0).Is("AS") {
		rest = rest[1:]
	}
	switch {
	case ts.Has(","):
		return r.refuse(keyword, "more than one table")
	case names == nil || len(names) > 2 || len(rest) > 1 || len(rest) == 1 && !rest[0].IsName():
		return r.refuse(keyword, show(ts.String())+" for a table")
	}
	if r.joining, err = r.replicableTable(qualifiedName{Parts: names}); err != nil {
		return err
	}
	if r.alias = r.joining.Name; len(rest) == 1 {
		r.alias = rest[0].Name()
	}
	if r.joining == r.own {
		return r.refuse(ts[0], "a join of "+show(r.own.Name)+" with itself")
	}
	return nil
}

// readNames reads names with dots between them, and returns what follows.
func (r *joinReader) readNames(ts sqltoken.Tokens) (names []name, rest sqltoken.Tokens) {
	for rest = ts; rest.At(0).IsName(); rest = rest[2:] {
		if names = append(names, name{offset: r.start + rest[0].Offset, text: rest[0].Name()}); !rest.At(1).Is(".") {
			return names, rest[1:]
		}
	}
	return nil, ts
}

func (r *joinReader) readSelected(keyword sqltoken.Token, ts sqltoken.Tokens) (change.ColumnID, error) {
	if len(ts) > 1 && ts[0].Is("DISTINCT", "ALL") && !ts[1].Is(".") {
		ts = ts[1:]
	}
	if ts.Index(",") < len(ts) || ts.At(len(ts)-1).Is("*") {
		return 0, r.refuse(keyword, "a SELECT of more than one column")
	}
	c, err := r.readColumn(keyword, ts)
	if err == nil && c.table != r.joining {
		return 0, r.refuse(keyword, "a SELECT of a column that is not of "+show(r.joining.Name))
	}
	return c.id, err
}

// readColumn finds a column as SQL does: one that both tables have is the subquery's.
func (r *joinReader) readColumn(near sqltoken.Token, ts sqltoken.Tokens) (joinColumn, error) {
	names, rest := r.readNames(withoutParentheses(ts))
	if len(ts) == 0 {
		return joinColumn{}, r.refuse(near, "an empty expression")
	} else if names == nil || len(rest) > 0 || len(names) > 3 {
		return joinColumn{}, r.refuse(ts[0], "the expression "+show(ts.String())+" for a column")
	}
	column, qualifier, t := names[len(names)-1], names[:len(names)-1], r.joining
	switch {
	case len(qualifier) == 0:
		if r.joining.Column(column.text) < 0 && r.own.Column(column.text) >= 0 {
			t = r.own
		}
	case qualifies(qualifier, r.alias):
	case qualifies(qualifier, r.own.Name):
		t = r.own
	default:
		return joinColumn{}, failf(qualifier[0].offset, "%s is neither %s nor %s: the subquery joins only these two",
			qualifier[len(qualifier)-1], show(r.alias), show(r.own.Name))
	}
	at := t.Column(column.text)
	if at < 0 || t.Columns[at].Computed {
		return joinColumn{}, noColumn(t, column)
	}
	return joinColumn{t, t.Columns[at].ID}, nil
}

// qualifies reports whether what stands before a column names a table, which the catalog may know with its schema.
func qualifies(qualifier []name, table string) bool {
	q := qualifiedName{Parts: qualifier}
	return catalog.SameName(q.withOwner(), table) || catalog.SameName(q.name().text, table) ||
		len(qualifier) == 1 && strings.HasSuffix(catalog.Fold(table), "."+catalog.Fold(q.name().text))
}

func (r *joinReader) readCondition(a *catalog.Article, near sqltoken.Token, ts sqltoken.Tokens) error {
	ts = withoutParentheses(ts)
	if and := ts.Index("AND"); and < len(ts) {
		if err := r.readCondition(a, ts[and], ts[:and]); err != nil {
			return err
		}
		return r.readCondition(a, ts[and], ts[and+1:])
	}
	sides := ts.Split("=")
	if len(ts) == 0 {
		return r.refuse(near, "an empty condition")
	} else if len(sides) != 2 || ts.Has("<", ">", "!") {
		return r.refuse(ts[0], "the condition "+show(ts.String()))
	}
	left, err := r.readColumn(ts[0], sides[0])
	if err != nil {
		return err
	}
	right, err := r.readColumn(ts[0], sides[1])
	if err != nil {
		return err
	}
	if left.table == r.joining {
		left, right = right, left
	}
	if left.table == right.table {
		return r.refuse(ts[0], "the condition "+show(ts.String())+", whose columns are both of "+show(left.table.Name))
	} else if slices.Contains(a.Via, left.id) || slices.Contains(a.To, right.id) {
		return r.refuse(ts[0], "a column that is joined twice")
	}
	a.Via, a.To = append(a.Via, left.id), append(a.To, right.id)
	return nil
}

// dumpJoin returns an article's subquery, with the names that its tables have now.
func dumpJoin(t, joining *catalog.Table, a catalog.Article) string {
	quote := func(name string) string { return spell(name, sqltoken.Token{Kind: sqltoken.Word}) }
	column := func(t *catalog.Table, id change.ColumnID) string {
		if at := t.Position(id); at >= 0 {
			return quote(t.Columns[at].Name)
		}
		return "?"
	}
	var equal []string
	for i, id := range a.Via {
		equal = append(equal, quote(joining.Name)+"."+column(joining, a.To[i])+" = "+quote(t.Name)+"."+column(t, id))
	}
	return "(SELECT " + column(joining, a.Selects) + " FROM " + quote(joining.Name) + " WHERE " + strings.Join(equal, " AND ") + ")"
}
