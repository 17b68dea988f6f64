package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A tableSchema is an ordinary table as SQLite has it. Its positions
// count generated columns too, and so differ from the catalog's.
type tableSchema struct {
	name       string
	definition syntax.Table
	columns    []column
	// uniques start with the primary key, and the others follow oldest first.
	uniques []uniqueIndex
	// rowidAlias is the column that is the rowid, or -1.
	rowidAlias int
	// rowid is how SQL names the rowid. It is empty if there is none, or columns hide it.
	rowid                string
	strict, withoutRowid bool
	// virtual is set for a virtual table, and ordered is then what orderedSQL returns.
	virtual bool
	ordered string
	// autoincrements is set if the key has AUTOINCREMENT, and hasOnConflict if a constraint has ON CONFLICT.
	autoincrements, hasOnConflict bool
	// varying caches the indexes and stored columns that are compared with the application's, once varyingKnown is set.
	varying      []computed
	varyingKnown bool
}

type column struct {
	name, declared string
	comparison
	notNull bool
	// declaredDefault is the DEFAULT as written, or empty.
	declaredDefault string
	generated       syntax.Tokens
}

type uniqueIndex struct {
	// constraint is set for a UNIQUE in the table's own text.
	primary, constraint bool
	terms               []indexTerm
	where               syntax.Tokens
}

// An indexTerm is a column, or an expression if column is -1.
type indexTerm struct {
	column     int
	expression syntax.Tokens
	collation  string
}

var rowidNames = []string{"rowid", "_rowid_", "oid"}

// table returns nil if there is no such table, or it is a virtual one that the catalog does not list.
func (ps *parsedSchema) table(name string) (*tableSchema, error) {
	o := ps.find(name)
	if o != nil && ps.virtuals.isListed(o) {
		return ps.virtuals.virtualTable(o)
	}
	if o == nil || o.kind != kindTable && o.kind != kindShadow {
		return nil, nil
	}
	if s := ps.tables[o.name]; s != nil {
		return s, nil
	}
	s := &tableSchema{name: o.name, definition: syntax.ParseTable(o.sql), rowidAlias: -1}
	s.strict, s.withoutRowid = s.definition.Options.Has("STRICT"), s.definition.Options.Has("WITHOUT")
	for _, c := range s.definition.All() {
		s.autoincrements = s.autoincrements || c.Is("PRIMARY") && c.Body.Has("AUTOINCREMENT")
		s.hasOnConflict = s.hasOnConflict || c.Body.Has("CONFLICT")
	}
	if err := ps.readColumns(s); err != nil {
		return nil, err
	}
	if err := ps.readUniques(s); err != nil {
		return nil, err
	}
	if free := slices.IndexFunc(rowidNames, func(name string) bool { return s.column(name) < 0 }); free >= 0 && !s.withoutRowid {
		s.rowid = rowidNames[free]
	}
	if s.rowidAlias >= 0 {
		s.rowid, s.columns[s.rowidAlias].notNull = syntax.Column(s.columns[s.rowidAlias].name), true
		s.uniques = slices.Insert(s.uniques, 0, uniqueIndex{primary: true, terms: []indexTerm{{column: s.rowidAlias}}})
	}
	ps.tables[o.name] = s
	return s, nil
}

func (ps *parsedSchema) readColumns(s *tableSchema) error {
	rows, err := ps.conn.All("SELECT name, type, `notnull`, dflt_value, pk FROM pragma_table_xinfo(?, 'main')", change.String(s.name))
	for at, row := range rows {
		c := column{name: row[0].Bytes(), declared: row[1].Bytes(), notNull: row[2].Int() != 0, declaredDefault: row[3].Bytes()}
		c.affinity = affinityOf(c.declared, s.strict)
		if at < len(s.definition.Columns) {
			c.generated = s.definition.Columns[at].Generated()
			if collate, ok := s.definition.Columns[at].Find("COLLATE"); ok {
				c.collation = collate.Body.At(1).Name()
			}
		}
		if row[4].Int() != 0 {
			s.rowidAlias = at // readUniques takes this back if the key has an index.
		}
		s.columns = append(s.columns, c)
	}
	return err
}

func (ps *parsedSchema) readUniques(s *tableSchema) error {
	indexes, err := ps.conn.All("SELECT name, origin FROM pragma_index_list(?, 'main') WHERE `unique`", change.String(s.name))
	age := func(index change.Row) int {
		if o := ps.find(index[0].Bytes()); o != nil && index[1].Bytes() != "pk" {
			return o.age
		}
		return -1
	}
	slices.SortFunc(indexes, func(a, b change.Row) int { return age(a) - age(b) })
	for _, index := range indexes {
		u, err := ps.readUnique(index[0].Bytes())
		if err != nil {
			return err
		}
		if u.primary, u.constraint = index[1].Bytes() == "pk", index[1].Bytes() == "u"; u.primary {
			s.rowidAlias = -1
		}
		s.uniques = append(s.uniques, u)
	}
	return err
}

func (ps *parsedSchema) readUnique(name string) (uniqueIndex, error) {
	var parsed syntax.Index
	if o := ps.find(name); o != nil && o.kind == kindIndex {
		parsed = syntax.ParseIndex(o.sql)
	}
	u := uniqueIndex{where: parsed.Where}
	rows, err := ps.conn.All("SELECT cid, coll FROM pragma_index_xinfo(?, 'main') WHERE key", change.String(name))
	for i, row := range rows {
		t := indexTerm{column: max(int(row[0].Int()), -1), collation: row[1].Bytes()}
		if t.column < 0 && i < len(parsed.Terms) {
			t.expression = parsed.Terms[i]
		}
		u.terms = append(u.terms, t)
	}
	return u, err
}

// sql names the table in a statement of the agent's own connection.
func (s *tableSchema) sql() string { return "main." + syntax.Quote(s.name) }

func (s *tableSchema) column(name string) int {
	return slices.IndexFunc(s.columns, func(c column) bool { return catalog.SameName(c.name, name) })
}

// resolve returns the column that a name in one of the table's own expressions means, or -1.
func (s *tableSchema) resolve(name string) int {
	at := s.column(name)
	if at < 0 && slices.Contains(rowidNames, catalog.Fold(name)) {
		return s.rowidAlias
	}
	return at
}

// hiddenRowid reports whether rows have a rowid that can be set, but that is none of their columns.
func (s *tableSchema) hiddenRowid() bool { return s.rowidAlias < 0 && s.rowid != "" }

// rewrite returns one of the table's own expressions, with each column replaced by the result of with.
func (s *tableSchema) rewrite(expression syntax.Tokens, with func(column int) string) string {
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

// sql returns the term's expression, with each column replaced by the result of with.
func (t indexTerm) sql(s *tableSchema, with func(column int) string) string {
	if t.column >= 0 {
		return with(t.column)
	}
	return s.rewrite(t.expression, with)
}

// comparable takes a column as [syntax.Column] names it. If its collation is the application's, it is compared by its bytes.
func (s *tableSchema) comparable(sql string) string {
	if slices.ContainsFunc(s.columns, func(c column) bool { return !c.builtIn() && syntax.Column(c.name) == sql }) {
		return sql + collate("BINARY")
	}
	return sql
}

func collate(name string) string {
	if name == "" {
		return ""
	}
	return " COLLATE " + syntax.Quote(name)
}

// addReferenced adds to found, once each, the columns that an expression names, and those that they are generated from.
func (s *tableSchema) addReferenced(found []int, expression syntax.Tokens) []int {
	for _, r := range expression.References() {
		found = s.addWithSources(found, s.resolve(r.Name()))
	}
	return found
}

func (s *tableSchema) addWithSources(found []int, column int) []int {
	if column < 0 || slices.Contains(found, column) {
		return found
	}
	return s.addReferenced(append(found, column), s.columns[column].generated)
}

// uniqueColumns returns the columns, none of them generated, that decide whether two rows clash in u.
func (s *tableSchema) uniqueColumns(u uniqueIndex) []int {
	var found []int
	for _, t := range u.terms {
		found = s.addReferenced(s.addWithSources(found, t.column), t.expression)
	}
	return slices.DeleteFunc(s.addReferenced(found, u.where), func(i int) bool { return s.columns[i].generated != nil })
}

// plain reports whether u is on all rows, and on nothing but columns that rows hold.
func (s *tableSchema) plain(u uniqueIndex) bool {
	return len(u.where) == 0 &&
		!slices.ContainsFunc(u.terms, func(t indexTerm) bool { return t.column < 0 || s.columns[t.column].generated != nil })
}

func (s *tableSchema) nullable(u uniqueIndex) bool {
	return slices.ContainsFunc(u.terms, func(t indexTerm) bool { return !s.columns[t.column].notNull })
}

// key returns the constraint that identifies rows, or one without terms.
func (s *tableSchema) key() uniqueIndex {
	for _, u := range s.uniques {
		if u.primary || s.plain(u) && !s.nullable(u) {
			return u
		}
	}
	return uniqueIndex{}
}

// positions returns where these columns stand in the catalog's table, or -1 for those that it lacks.
func (s *tableSchema) positions(columns []int, table *catalog.Table) []int {
	return mapped(columns, func(i int) int { return table.Column(s.columns[i].name) })
}

// defaultSQL returns the column's default as an expression.
func (c column) defaultSQL() string {
	// Capture triggers must also suit versions that know no TRUE and FALSE.
	if sql, ok := map[string]string{"": "NULL", "true": "1", "false": "0"}[catalog.Fold(c.declaredDefault)]; ok {
		return sql
	}
	return "(" + syntax.Scan(c.declaredDefault).Rewrite(func(r syntax.Reference) string { return syntax.Constant(r.Token) }) + ")"
}
