package statement

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Rename rewrites the filters and rules that c has for a table, whose columns before and after are paired by id.
// They are in the SQL of the site's engine. Nothing changes in them but the names themselves.
func Rename(c *catalog.Catalog, engine sqltoken.Dialect, before, after *catalog.Table) {
	r := renames{table: before.Name, newTable: after.Name, columns: map[string]string{}}
	for _, column := range before.Columns {
		if i := after.Position(column.ID); i >= 0 {
			r.columns[column.Name] = after.Columns[i].Name
		}
	}
	for _, p := range c.Publications {
		if i := articleIndex(p.Articles, after.ID); i >= 0 {
			a := &p.Articles[i]
			a.Where, a.SubscribeBy = r.rewrite(engine, a.Where), r.rewrite(engine, a.SubscribeBy)
		}
	}
	for i, rule := range c.Rules {
		if rule.Table == after.ID {
			c.Rules[i].Expression = r.rewrite(engine.WithColonParameters(), rule.Expression)
		}
	}
}

// renames are the new names of one table and its columns. All apply at once, so two columns may swap names.
type renames struct {
	table, newTable string
	// columns holds new names by old ones.
	columns map[string]string
}

// rewrite returns an expression on the table with the new names. Text that is not SQL stays as it is.
func (r renames) rewrite(d sqltoken.Dialect, sql string) string {
	tokens := d.Scan(sql)
	if tokens.At(len(tokens)-1).Kind == sqltoken.Unclosed {
		return sql
	}
	rewritten := r.replaceNames(sql, tokens, "")
	if len(d.Scan(rewritten)) != len(tokens) {
		// A new name has run into its neighbour, as "A" does in u&a.
		return r.replaceNames(sql, tokens, " ")
	}
	return rewritten
}

func (r renames) replaceNames(sql string, tokens sqltoken.Tokens, padding string) string {
	var text strings.Builder
	done := 0
	replace := func(t sqltoken.Token, old, name string) {
		if name != old {
			text.WriteString(sql[done:t.Offset] + padding + spell(name, t) + padding)
			done = t.End()
		}
	}
	for _, ref := range tokens.References() {
		if ref.Qualifier.IsName() {
			if !catalog.SameName(ref.Qualifier.Name(), r.table) {
				continue
			}
			replace(ref.Qualifier, r.table, r.newTable)
		}
		if old, ok := r.column(ref.Token); ok && !ref.Is("TRUE", "FALSE") {
			replace(ref.Token, old, r.columns[old])
		}
	}
	return text.String() + sql[done:]
}

// column returns the old name that t spells. In PostgreSQL two may differ only in letter case, and a bare word is in lower case.
func (r renames) column(t sqltoken.Token) (string, bool) {
	name := t.Name()
	if t.Kind == sqltoken.Word {
		name = catalog.Fold(name)
	}
	if _, ok := r.columns[name]; ok {
		return name, true
	}
	for _, old := range slices.Sorted(maps.Keys(r.columns)) {
		if catalog.SameName(old, name) {
			return old, true
		}
	}
	return "", false
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// spell returns a name as it may take the place of old in any engine.
func spell(name string, old sqltoken.Token) string {
	if old.Kind == sqltoken.Word && plainName.MatchString(name) && !slices.Contains(strings.Fields(reserved), name) {
		return name
	}
	return sqltoken.QuoteName(name)
}

// reserved are the words that SQLite, PostgreSQL or the administration language may not take for a bare column.
const reserved = `add all alter analyse analyze and any array as asc asymmetric authorization autoincrement between binary both
	case cast check collate collation column commit concurrently constraint create cross current_catalog current_date current_role
	current_schema current_time current_timestamp current_user default deferrable delete desc distinct do drop else end escape
	except exists false fetch follows for foreign freeze from full glob go grant group having ilike in index initially inner insert
	intersect into is isnull join lateral leading left like limit localtime localtimestamp match natural not nothing notnull null
	offset on only or order outer overlaps placing primary raise read references regexp returning right select session_user set
	similar some subscribe symmetric system_user table tablesample then to trailing transaction true union unique update user using
	values variadic verbose when where window with`
