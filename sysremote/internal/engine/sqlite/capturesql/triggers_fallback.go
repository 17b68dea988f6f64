package capturesql

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// SQLite refuses to drop a column that a trigger needs. But in a subquery, a name that the table lacks is looked for in
// the outer query. So a trigger reads such columns in subqueries, around which a fallback row has their names and NULLs:
//
//	SELECT (SELECT new.a), (SELECT new.b) FROM (SELECT NULL AS a, NULL AS b) AS new
//
// SQLite still rewrites new.a when the column is renamed. It leaves the fallback as it is, so that a column
// cannot be dropped under a new name until the triggers have been made anew.

// triggerRows are what the triggers call the rows that they read.
var triggerRows = []string{"old", "new", "r"}

// A fallback has, by row, the columns that some SQL reads and that SQLite could drop.
type fallback map[string][]string

// replaceFields returns SQL with each of its row.column replaced by the result of with.
func replaceFields(sql string, with func(row, column, text string) string) string {
	var b strings.Builder
	tokens, done := syntax.Scan(sql), 0
	for i, t := range tokens {
		if column := tokens.At(i + 2); t.Is(triggerRows...) && tokens.At(i+1).Is(".") {
			b.WriteString(sql[done:t.Offset] + with(t.Text, column.Name(), sql[t.Offset:column.End()]))
			done = column.End()
		}
	}
	return b.String() + sql[done:]
}

func (r *triggerBuilder) fallbackOf(sql ...string) fallback {
	f := fallback{}
	replaceFields(syntax.Commas(sql), func(row, column, _ string) string {
		if !r.plain && droppable(r.schema, column) && !slices.Contains(f[row], column) {
			f[row] = append(f[row], column)
		}
		return ""
	})
	return f
}

// droppable reports whether DROP COLUMN could remove a column, once its indexes are gone.
func droppable(s *dbschema.Table, column string) bool {
	at := s.Column(column)
	return at >= 0 && !slices.ContainsFunc(s.Uniques, func(u dbschema.UniqueIndex) bool {
		return (u.Primary || u.Constraint) && slices.ContainsFunc(u.Terms, func(t dbschema.IndexTerm) bool { return t.Column == at })
	})
}

// sql returns the rows as they stand after FROM.
func (f fallback) sql() string {
	var rows []string
	for _, row := range triggerRows {
		if nulls := lists.Map(f[row], func(column string) string { return "NULL AS " + syntax.Quote(column) }); len(nulls) > 0 {
			rows = append(rows, "(SELECT "+syntax.Commas(nulls)+") AS "+row)
		}
	}
	return syntax.Commas(rows)
}

// lasting returns an expression that stays valid when its columns are dropped.
func (r *triggerBuilder) lasting(expression string) string {
	if f := r.fallbackOf(expression); len(f) > 0 {
		return "(SELECT (SELECT " + expression + ") FROM " + f.sql() + ")"
	}
	return expression
}

// selectIf returns the source of an INSERT of values from the old and new rows. The condition may be empty.
func (r *triggerBuilder) selectIf(condition string) func(values []string) string {
	return func(values []string) string {
		f, rest := r.fallbackOf(values...), ""
		if len(f) > 0 {
			rest = " FROM " + f.sql()
		}
		if condition != "" {
			rest += " WHERE " + r.lasting(condition)
		}
		if rest == "" {
			return "VALUES (" + syntax.Commas(values) + ")"
		}
		// Before version 3.35 the fallback also hides the columns that it lacks.
		return "SELECT " + syntax.Commas(lists.Map(values, func(value string) string {
			hidden := false
			replaceFields(value, func(row, _, _ string) string { hidden = hidden || f[row] != nil; return "" })
			if hidden {
				return "(SELECT " + value + ")"
			}
			return value
		})) + rest
	}
}

// selectStored is selectIf for values that also come from r, the stored row which meets a condition.
// A natural join gives a bare name to the table's column while there is one, and then to the fallback's.
func (r *triggerBuilder) selectStored(condition string) func(values []string) string {
	table := "FROM " + syntax.Quote(r.schema.Name) + " AS r"
	return func(values []string) string {
		var joined []string
		rewrite := func(row, column, text string) string {
			droppable := droppable(r.schema, column)
			switch {
			case r.plain || row == "old":
				return text
			case droppable && !r.schema.Columns[r.schema.Column(column)].BuiltIn():
				// The join would need the column's collation, which only the application has.
				return r.lasting("(SELECT " + text + " " + table + " WHERE " + condition + ")")
			case droppable && !slices.Contains(joined, column):
				joined = append(joined, column)
			}
			if row == "new" {
				return "(SELECT " + text + ")"
			} else if droppable {
				return syntax.Column(column)
			}
			return text
		}
		list, where, join := replaceFields(syntax.Commas(values), rewrite), replaceFields(condition, rewrite), ""
		if joined != nil {
			join = " NATURAL LEFT JOIN " + fallback{"new": joined}.sql()
		}
		return "SELECT " + list + " " + table + join + " WHERE " + where + " LIMIT 1"
	}
}

// sameBesideFallbacks is [syntax.Same] for two triggers whose fallbacks may have other names.
func sameBesideFallbacks(a, b string) bool {
	masked := func(sql string) []string {
		tokens := syntax.Scan(sql)
		words := make([]string, len(tokens))
		for i, t := range tokens {
			if words[i] = t.Text; i >= 2 && tokens[i-2].Is("NULL") && tokens[i-1].Is("AS") {
				words[i] = ""
			} else if t.IsName() {
				words[i] = syntax.Quote(catalog.Fold(t.Name()))
			}
		}
		return words
	}
	return a == b || slices.Equal(masked(a), masked(b))
}
