package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A shape is an ordinary table as SQLite has it. Its positions count generated
// columns too, and so differ from the catalog's.
type shape struct {
	name    string
	parsed  syntax.Table
	columns []column
	// uniques start with the primary key, and go on from the oldest.
	uniques []unique
	// alias is the column that is the rowid, or -1.
	alias int
	// rowid is how SQL names the rowid. It is empty if there is none, or columns hide it.
	rowid                string
	strict, withoutRowid bool
	// autoincrements is set if the key has AUTOINCREMENT, and resolves if a constraint has ON CONFLICT.
	autoincrements, resolves bool
}

type column struct {
	name, declared string
	comparison
	notNull bool
	// fallback is the DEFAULT as declared, or empty.
	fallback  string
	generated syntax.Tokens
}

type unique struct {
	// constraint is set for a UNIQUE in the table's own text.
	primary, constraint bool
	terms               []term
	where               syntax.Tokens
}

// A term of an index is a column, or an expression if column is -1.
type term struct {
	column     int
	expression syntax.Tokens
	collation  string
}

var rowidNames = []string{"rowid", "_rowid_", "oid"}

// shape returns nil if there is no such ordinary table.
func (l *layout) shape(name string) (*shape, error) {
	o := l.find(name)
	if o == nil || o.kind != kindTable && o.kind != kindShadow {
		return nil, nil
	}
	if s := l.shapes[o.name]; s != nil {
		return s, nil
	}
	s := &shape{name: o.name, parsed: syntax.ParseTable(o.sql), alias: -1}
	s.strict, s.withoutRowid = s.parsed.Options.Has("STRICT"), s.parsed.Options.Has("WITHOUT")
	for _, c := range s.parsed.All() {
		s.autoincrements = s.autoincrements || c.Is("PRIMARY") && c.Body.Has("AUTOINCREMENT")
		s.resolves = s.resolves || c.Body.Has("CONFLICT")
	}
	if err := l.readColumns(s); err != nil {
		return nil, err
	}
	if err := l.readUniques(s); err != nil {
		return nil, err
	}
	if free := slices.IndexFunc(rowidNames, func(name string) bool { return s.column(name) < 0 }); free >= 0 && !s.withoutRowid {
		s.rowid = rowidNames[free]
	}
	if s.alias >= 0 {
		s.rowid, s.columns[s.alias].notNull = syntax.Column(s.columns[s.alias].name), true
		s.uniques = slices.Insert(s.uniques, 0, unique{primary: true, terms: []term{{column: s.alias}}})
	}
	l.shapes[o.name] = s
	return s, nil
}

func (l *layout) readColumns(s *shape) error {
	return l.conn.Query("SELECT name, type, `notnull`, dflt_value, pk FROM pragma_table_xinfo(?, 'main')",
		[]change.Value{change.String(s.name)}, func(row change.Row) error {
			c := column{name: row[0].Bytes(), declared: row[1].Bytes(), notNull: row[2].Int() != 0, fallback: row[3].Bytes()}
			c.affinity = affinityOf(c.declared, s.strict)
			if at := len(s.columns); at < len(s.parsed.Columns) {
				c.generated = s.parsed.Columns[at].Generated()
				if collate, ok := s.parsed.Columns[at].Find("COLLATE"); ok {
					c.collation = collate.Body.At(1).Name()
				}
			}
			if row[4].Int() != 0 {
				s.alias = len(s.columns) // unless the key turns out to have an index
			}
			s.columns = append(s.columns, c)
			return nil
		})
}

func (l *layout) readUniques(s *shape) error {
	type index struct {
		name                string
		primary, constraint bool
		age                 int
	}
	var indexes []index
	err := l.conn.Query("SELECT name, origin FROM pragma_index_list(?, 'main') WHERE `unique`",
		[]change.Value{change.String(s.name)}, func(row change.Row) error {
			x := index{name: row[0].Bytes(), primary: row[1].Bytes() == "pk", constraint: row[1].Bytes() == "u", age: -1}
			if o := l.find(x.name); o != nil && !x.primary {
				x.age = o.age
			}
			indexes = append(indexes, x)
			return nil
		})
	if err != nil {
		return err
	}
	slices.SortFunc(indexes, func(a, b index) int { return a.age - b.age })
	for _, x := range indexes {
		u, err := l.readUnique(x.name)
		if err != nil {
			return err
		}
		if u.primary, u.constraint = x.primary, x.constraint; x.primary {
			s.alias = -1
		}
		s.uniques = append(s.uniques, u)
	}
	return nil
}

func (l *layout) readUnique(name string) (unique, error) {
	var parsed syntax.Index
	if o := l.find(name); o != nil && o.kind == kindIndex {
		parsed = syntax.ParseIndex(o.sql)
	}
	u := unique{where: parsed.Where}
	err := l.conn.Query("SELECT cid, coll FROM pragma_index_xinfo(?, 'main') WHERE key", []change.Value{change.String(name)}, func(row change.Row) error {
		t := term{column: max(int(row[0].Int()), -1), collation: row[1].Bytes()}
		if t.column < 0 && len(u.terms) < len(parsed.Terms) {
			t.expression = parsed.Terms[len(u.terms)]
		}
		u.terms = append(u.terms, t)
		return nil
	})
	return u, err
}

// sql names the table in a statement of the agent's own connection.
func (s *shape) sql() string { return "main." + syntax.Quote(s.name) }

func (s *shape) column(name string) int {
	return slices.IndexFunc(s.columns, func(c column) bool { return catalog.SameName(c.name, name) })
}

// resolve returns the column that a name in one of the table's own expressions means, or -1.
func (s *shape) resolve(name string) int {
	at := s.column(name)
	if at < 0 && slices.Contains(rowidNames, catalog.Fold(name)) {
		return s.alias
	}
	return at
}

// hiddenRowid reports whether rows have a rowid that can be set, but that is none of their columns.
func (s *shape) hiddenRowid() bool { return s.alias < 0 && s.rowid != "" }

// rewrite returns one of the table's own expressions with each column as with gives it.
func (s *shape) rewrite(expression syntax.Tokens, with func(column int) string) string {
	return "(" + expression.Rewrite(func(r syntax.Reference) string {
		if at := s.resolve(r.Name()); at >= 0 {
			return with(at)
		}
		if slices.Contains(rowidNames, catalog.Fold(r.Name())) {
			return "NULL" // Sites do not share a hidden rowid.
		}
		return syntax.Constant(r.Token)
	}) + ")"
}

// sql returns the term's value with each column as with gives it.
func (t term) sql(s *shape, with func(column int) string) string {
	if t.column >= 0 {
		return with(t.column)
	}
	return s.rewrite(t.expression, with)
}

func collate(name string) string {
	if name == "" {
		return ""
	}
	return " COLLATE " + syntax.Quote(name)
}

// mentions adds to found, once each, the columns that an expression names, and those that they are generated from.
func (s *shape) mentions(found []int, expression syntax.Tokens) []int {
	for _, r := range expression.References() {
		found = s.mention(found, s.resolve(r.Name()))
	}
	return found
}

func (s *shape) mention(found []int, column int) []int {
	if column < 0 || slices.Contains(found, column) {
		return found
	}
	return s.mentions(append(found, column), s.columns[column].generated)
}

// depends returns the columns, none of them generated, that decide whether two rows clash in u.
func (s *shape) depends(u unique) []int {
	var found []int
	for _, t := range u.terms {
		found = s.mentions(s.mention(found, t.column), t.expression)
	}
	return slices.DeleteFunc(s.mentions(found, u.where), func(i int) bool { return s.columns[i].generated != nil })
}

// plain reports whether u is on all rows, and on nothing but columns that rows hold.
func (s *shape) plain(u unique) bool {
	return len(u.where) == 0 &&
		!slices.ContainsFunc(u.terms, func(t term) bool { return t.column < 0 || s.columns[t.column].generated != nil })
}

func (s *shape) nullable(u unique) bool {
	return slices.ContainsFunc(u.terms, func(t term) bool { return !s.columns[t.column].notNull })
}

// key returns the constraint that identifies rows, or one without terms.
func (s *shape) key() unique {
	for _, u := range s.uniques {
		if u.primary || s.plain(u) && !s.nullable(u) {
			return u
		}
	}
	return unique{}
}

// positions returns where these columns stand in the catalog's table, or -1 for those that it lacks.
func (s *shape) positions(columns []int, table *catalog.Table) []int {
	return mapped(columns, func(i int) int { return table.Column(s.columns[i].name) })
}

// fallbackSQL returns the column's default as an expression.
func (c column) fallbackSQL() string {
	// Capture triggers must also suit versions that know no TRUE and FALSE.
	if sql, ok := map[string]string{"": "NULL", "true": "1", "false": "0"}[catalog.Fold(c.fallback)]; ok {
		return sql
	}
	return "(" + syntax.Scan(c.fallback).Rewrite(func(r syntax.Reference) string { return syntax.Constant(r.Token) }) + ")"
}
