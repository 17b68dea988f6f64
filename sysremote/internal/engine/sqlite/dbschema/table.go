package dbschema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A Table is an ordinary table as SQLite has it. Its positions
// count generated columns too, and so differ from the catalog's.
type Table struct {
	Name       string
	Definition syntax.Table
	Columns    []Column
	// Uniques start with the primary key, and the others follow oldest first.
	Uniques []UniqueIndex
	// RowidAlias is the column that is the rowid, or -1.
	RowidAlias int
	// Rowid is how SQL names the rowid. It is empty if there is none, or columns hide it.
	Rowid                string
	Strict, WithoutRowid bool
	// Virtual is set for a virtual table, and ordered is then what OrderedSQL returns.
	Virtual bool
	ordered string
	// Autoincrements is set if the key has AUTOINCREMENT, and HasOnConflict if a constraint has ON CONFLICT.
	Autoincrements, HasOnConflict bool
	// varying caches the indexes and stored columns that are compared with the application's, once varyingKnown is set.
	varying      []Computed
	varyingKnown bool
}

// A Column is one of a Table's. Generated is its expression, or nil.
type Column struct {
	Name, Declared string
	Comparison
	NotNull bool
	// DeclaredDefault is the DEFAULT as written, or empty.
	DeclaredDefault string
	Generated       syntax.Tokens
}

// A UniqueIndex is a primary key, a UNIQUE constraint or a unique index. Where is set if it is partial.
type UniqueIndex struct {
	// Constraint is set for a UNIQUE in the table's own text.
	Primary, Constraint bool
	Terms               []IndexTerm
	Where               syntax.Tokens
}

// An IndexTerm is a column, or an expression if Column is -1.
type IndexTerm struct {
	Column     int
	Expression syntax.Tokens
	Collation  string
}

// RowidNames each mean the rowid, unless a column has that name.
var RowidNames = []string{"rowid", "_rowid_", "oid"}

// Table returns nil if there is no such table, or it is a virtual one that the catalog does not list.
func (ps *Schema) Table(name string) (*Table, error) {
	o := ps.Find(name)
	if o != nil && ps.Virtuals.IsListed(o) {
		return ps.Virtuals.virtualTable(o)
	}
	if o == nil || o.Kind != KindTable && o.Kind != KindShadow {
		return nil, nil
	}
	if s := ps.tables[o.Name]; s != nil {
		return s, nil
	}
	s := &Table{Name: o.Name, Definition: syntax.ParseTable(o.SQL), RowidAlias: -1}
	s.Strict, s.WithoutRowid = s.Definition.Options.Has("STRICT"), s.Definition.Options.Has("WITHOUT")
	for _, c := range s.Definition.All() {
		s.Autoincrements = s.Autoincrements || c.Is("PRIMARY") && c.Body.Has("AUTOINCREMENT")
		s.HasOnConflict = s.HasOnConflict || c.Body.Has("CONFLICT")
	}
	if err := ps.readColumns(s); err != nil {
		return nil, err
	}
	if err := ps.readUniques(s); err != nil {
		return nil, err
	}
	if free := slices.IndexFunc(RowidNames, func(name string) bool { return s.Column(name) < 0 }); free >= 0 && !s.WithoutRowid {
		s.Rowid = RowidNames[free]
	}
	if s.RowidAlias >= 0 {
		s.Rowid, s.Columns[s.RowidAlias].NotNull = syntax.Column(s.Columns[s.RowidAlias].Name), true
		s.Uniques = slices.Insert(s.Uniques, 0, UniqueIndex{Primary: true, Terms: []IndexTerm{{Column: s.RowidAlias}}})
	}
	ps.tables[o.Name] = s
	return s, nil
}

func (ps *Schema) readColumns(s *Table) error {
	rows, err := ps.Conn.All("SELECT name, type, `notnull`, dflt_value, pk FROM pragma_table_xinfo(?, 'main')", change.String(s.Name))
	for at, row := range rows {
		c := Column{Name: row[0].Bytes(), Declared: row[1].Bytes(), NotNull: row[2].Int() != 0, DeclaredDefault: row[3].Bytes()}
		c.Affinity = AffinityOf(c.Declared, s.Strict)
		if at < len(s.Definition.Columns) {
			c.Generated = s.Definition.Columns[at].Generated()
			if collate, ok := s.Definition.Columns[at].Find("COLLATE"); ok {
				c.Collation = collate.Body.At(1).Name()
			}
		}
		if row[4].Int() != 0 {
			s.RowidAlias = at // readUniques takes this back if the key has an index.
		}
		s.Columns = append(s.Columns, c)
	}
	return err
}

func (ps *Schema) readUniques(s *Table) error {
	indexes, err := ps.Conn.All("SELECT name, origin FROM pragma_index_list(?, 'main') WHERE `unique`", change.String(s.Name))
	age := func(index change.Row) int {
		if o := ps.Find(index[0].Bytes()); o != nil && index[1].Bytes() != "pk" {
			return o.Age
		}
		return -1
	}
	slices.SortFunc(indexes, func(a, b change.Row) int { return age(a) - age(b) })
	for _, index := range indexes {
		u, err := ps.readUnique(index[0].Bytes())
		if err != nil {
			return err
		}
		if u.Primary, u.Constraint = index[1].Bytes() == "pk", index[1].Bytes() == "u"; u.Primary {
			s.RowidAlias = -1
		}
		s.Uniques = append(s.Uniques, u)
	}
	return err
}

func (ps *Schema) readUnique(name string) (UniqueIndex, error) {
	var parsed syntax.Index
	if o := ps.Find(name); o != nil && o.Kind == KindIndex {
		parsed = syntax.ParseIndex(o.SQL)
	}
	u := UniqueIndex{Where: parsed.Where}
	rows, err := ps.Conn.All("SELECT cid, coll FROM pragma_index_xinfo(?, 'main') WHERE key", change.String(name))
	for i, row := range rows {
		t := IndexTerm{Column: max(int(row[0].Int()), -1), Collation: row[1].Bytes()}
		if t.Column < 0 && i < len(parsed.Terms) {
			t.Expression = parsed.Terms[i]
		}
		u.Terms = append(u.Terms, t)
	}
	return u, err
}

// SQL names the table in a statement of the agent's own connection.
func (s *Table) SQL() string { return "main." + syntax.Quote(s.Name) }

// Column returns the position of the column of that name, or -1.
func (s *Table) Column(name string) int {
	return slices.IndexFunc(s.Columns, func(c Column) bool { return catalog.SameName(c.Name, name) })
}

// Resolve returns the column that a name in one of the table's own expressions means, or -1.
func (s *Table) Resolve(name string) int {
	at := s.Column(name)
	if at < 0 && slices.Contains(RowidNames, catalog.Fold(name)) {
		return s.RowidAlias
	}
	return at
}

// HiddenRowid reports whether rows have a rowid that can be set, but that is none of their columns.
func (s *Table) HiddenRowid() bool { return s.RowidAlias < 0 && s.Rowid != "" }

// Rewrite returns one of the table's own expressions, with each column replaced by the result of with.
func (s *Table) Rewrite(expression syntax.Tokens, with func(column int) string) string {
	return "(" + expression.Rewrite(func(r syntax.Reference) string {
		if at := s.Resolve(r.Name()); at >= 0 {
			return with(at)
		}
		if slices.Contains(RowidNames, catalog.Fold(r.Name())) {
			return "NULL" // Sites do not share a hidden rowid.
		}
		return syntax.Constant(r.Token)
	}) + ")"
}

// SQL returns the term's expression, with each column replaced by the result of with.
func (t IndexTerm) SQL(s *Table, with func(column int) string) string {
	if t.Column >= 0 {
		return with(t.Column)
	}
	return s.Rewrite(t.Expression, with)
}

// Comparable takes a column as [syntax.Column] names it. If its collation is the application's, it is compared by its bytes.
func (s *Table) Comparable(sql string) string {
	if slices.ContainsFunc(s.Columns, func(c Column) bool { return !c.BuiltIn() && syntax.Column(c.Name) == sql }) {
		return sql + syntax.Collate("BINARY")
	}
	return sql
}

// AddReferenced adds to found, once each, the columns that an expression names, and those that they are generated from.
func (s *Table) AddReferenced(found []int, expression syntax.Tokens) []int {
	for _, r := range expression.References() {
		found = s.AddWithSources(found, s.Resolve(r.Name()))
	}
	return found
}

// AddWithSources adds to found, once each, a column and those that it is generated from.
func (s *Table) AddWithSources(found []int, column int) []int {
	if column < 0 || slices.Contains(found, column) {
		return found
	}
	return s.AddReferenced(append(found, column), s.Columns[column].Generated)
}

// UniqueColumns returns the columns, none of them generated, that decide whether two rows clash in u.
func (s *Table) UniqueColumns(u UniqueIndex) []int {
	var found []int
	for _, t := range u.Terms {
		found = s.AddReferenced(s.AddWithSources(found, t.Column), t.Expression)
	}
	return slices.DeleteFunc(s.AddReferenced(found, u.Where), func(i int) bool { return s.Columns[i].Generated != nil })
}

// IsPlain reports whether u is on all rows, and on nothing but columns that rows hold.
func (s *Table) IsPlain(u UniqueIndex) bool {
	return len(u.Where) == 0 &&
		!slices.ContainsFunc(u.Terms, func(t IndexTerm) bool { return t.Column < 0 || s.Columns[t.Column].Generated != nil })
}

// Nullable reports whether a column of a plain index may hold NULL.
func (s *Table) Nullable(u UniqueIndex) bool {
	return slices.ContainsFunc(u.Terms, func(t IndexTerm) bool { return !s.Columns[t.Column].NotNull })
}

// Key returns the constraint that identifies rows, or one without terms.
func (s *Table) Key() UniqueIndex {
	for _, u := range s.Uniques {
		if u.Primary || s.IsPlain(u) && !s.Nullable(u) {
			return u
		}
	}
	return UniqueIndex{}
}

// Positions returns where these columns stand in the catalog's table, or -1 for those that it lacks.
func (s *Table) Positions(columns []int, table *catalog.Table) []int {
	return lists.Map(columns, func(i int) int { return table.Column(s.Columns[i].Name) })
}

// DefaultSQL returns the column's default as an expression.
func (c Column) DefaultSQL() string {
	// Capture triggers must also suit versions that know no TRUE and FALSE.
	if sql, ok := map[string]string{"": "NULL", "true": "1", "false": "0"}[catalog.Fold(c.DeclaredDefault)]; ok {
		return sql
	}
	return "(" + syntax.Scan(c.DeclaredDefault).Rewrite(func(r syntax.Reference) string { return syntax.Constant(r.Token) }) + ")"
}

// EqualsSQL compares a column with a parameter, in a way that the key's index can serve.
func (s *Table) EqualsSQL(column string) string {
	terms := s.Key().Terms
	if at := slices.IndexFunc(terms, func(k IndexTerm) bool { return k.Column == s.Column(column) }); at >= 0 {
		return syntax.Column(column) + " = ?" + syntax.Collate(terms[at].Collation)
	}
	return s.Comparable(syntax.Column(column)) + " = ?"
}

// PrimaryKey returns the constraint as written, and whether it belongs to the table rather than a column.
func (s *Table) PrimaryKey() (key syntax.Constraint, ofTable bool) {
	all := s.Definition.All()
	at := slices.IndexFunc(all, func(c syntax.Constraint) bool { return c.Is("PRIMARY") })
	return all[at], at >= len(all)-len(s.Definition.Constraints)
}
