package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addPortable describes for the other engine what the dump's own objects make.
func (e *schemaExporter) addPortable() error {
	for _, o := range e.dump.Objects {
		var err error
		switch {
		case isReplicated(o):
			err = e.portableTable(o)
		case o.Kind == kindIndex:
			err = e.portableIndex(o)
		case o.Kind != kindShadow:
			e.dump.Portable.Lack("The %s %s", o.Kind, o.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *schemaExporter) portableTable(o engine.Object) error {
	s, err := e.schema.table(o.Name)
	if err != nil {
		return err
	}
	t, described := portable.Table{Name: s.name}, &e.dump.Portable
	for _, c := range s.columns {
		switch {
		case e.hidden[catalog.Fold(s.name)].has(c.name):
		case c.generated != nil:
			described.Lack("The generated column %s of %s", c.name, t.Name)
		default:
			column, err := e.portableColumn(t.Name, c)
			if err != nil {
				return err
			}
			t.Columns = append(t.Columns, column)
		}
	}
	for _, u := range s.uniques {
		x, ok := indexOn(&t, mapped(u.terms, func(term indexTerm) string { return s.nameAt(term.column) }))
		if x.Unique = true; ok && u.primary {
			t.Key, t.AutoKey = x.Names(), s.rowidAlias >= 0
		} else if ok && u.constraint {
			t.Indexes = append(t.Indexes, x)
		}
	}
	for _, c := range syntax.ParseTable(o.SQL).All() {
		if c.Is("CHECK") {
			described.Lack("The constraint %s of %s", c.Body, t.Name)
		}
	}
	if t.ForeignKeys, err = e.portableKeys(s, &t); err == nil {
		described.Tables = append(described.Tables, t)
	}
	return err
}

func (s *tableSchema) nameAt(column int) string {
	if column < 0 {
		return ""
	}
	return s.columns[column].name
}

// indexOn returns an index on some columns, and false if the table lacks one.
func indexOn(t *portable.Table, names []string) (x portable.Index, ok bool) {
	for _, name := range names {
		if !slices.ContainsFunc(t.Columns, func(c portable.Column) bool { return c.Name == name }) {
			return x, false
		}
		x.Columns = append(x.Columns, portable.Term{Name: name})
	}
	return x, true
}

func (e *schemaExporter) portableColumn(table string, c column) (portable.Column, error) {
	described := portable.Column{Name: c.name, Type: c.portableType(), NotNull: c.notNull}
	if c.collation != "" && !catalog.SameName(c.collation, "binary") {
		e.dump.Portable.Lack("The collation of the column %s of %s", c.name, table)
	}
	tokens := syntax.Scan(c.defaultSQL())
	for tokens.At(0).Is("(") {
		inside, rest := tokens.Group()
		if len(rest) > 0 {
			break
		}
		tokens = inside
	}
	if described.Default.Made = generatedDefault(tokens); described.Default.Made != "" || len(tokens) == 1 && tokens[0].Is("NULL") {
		return described, nil
	}
	if described.Default.Clock = portable.ParseClock(tokens, readClock); described.Default.Clock != nil {
		return described, nil
	}
	if !slices.ContainsFunc(tokens, syntax.Token.IsName) {
		v, err := e.schema.conn.Value("SELECT " + tokens.String())
		if _, rejected := conn.Rejected(err); !rejected {
			described.Default = portable.Constant(v)
			return described, err
		}
	}
	e.dump.Portable.Lack("The default of the column %s of %s", c.name, table)
	return described, nil
}

func generatedDefault(tokens syntax.Tokens) portable.Made {
	for made, sql := range generatedDefaults {
		if syntax.Same(tokens.String(), sql) {
			return made
		}
	}
	if len(tokens) != 4 || !tokens.Calls() || catalog.Fold(tokens[2].Text) != "'now'" {
		return ""
	}
	calls := map[string]portable.Made{"date": portable.Date, "time": portable.Time, "datetime": portable.Timestamp}
	return calls[catalog.Fold(tokens[0].Text)]
}

// portableType is what a column so declared most likely holds. RefineTypes finds out.
func (c column) portableType() portable.Type {
	has := typeHas(c.declared)
	switch {
	case c.affinity == integerAffinity:
		return portable.Integer
	case c.affinity == realAffinity:
		return portable.Real
	case c.affinity == textAffinity, has("date", "time", "json", "uuid"):
		return portable.Text
	case has("blob"):
		return portable.Blob
	case has("bool"):
		return portable.Boolean
	case has("num", "dec", "money"):
		return portable.Number
	}
	return portable.Any
}

func (e *schemaExporter) portableIndex(o engine.Object) error {
	parsed, tables := syntax.ParseIndex(o.SQL), e.dump.Portable.Tables
	t := &tables[slices.IndexFunc(tables, func(t portable.Table) bool { return catalog.SameName(t.Name, parsed.Table) })]
	terms, err := e.schema.conn.All("SELECT name, `desc` FROM pragma_index_xinfo(?, 'main') WHERE key", change.String(o.Name))
	x, ok := indexOn(t, mapped(terms, func(term change.Row) string { return term[0].Bytes() }))
	if !ok || len(parsed.Where) > 0 {
		e.dump.Portable.Lack("The index %s of %s", o.Name, t.Name)
		return err
	}
	for i := range x.Columns {
		x.Columns[i].Descending = terms[i][1].Int() != 0
	}
	x.Name, x.Unique = o.Name, parsed.Unique
	t.Indexes = append(t.Indexes, x)
	return err
}

func (e *schemaExporter) portableKeys(s *tableSchema, t *portable.Table) (keys []portable.ForeignKey, err error) {
	references, err := e.schema.declaredKeys(s.name)
	for _, r := range references {
		from := mapped(r.from, func(name string) string { return s.nameAt(s.column(name)) })
		parentShared := e.exported.has(r.parent) && !slices.ContainsFunc(r.to, e.hidden[catalog.Fold(r.parent)].has)
		if _, ok := indexOn(t, from); ok && parentShared {
			// SQLite does not tell which of a table's keys are deferred. To defer the others too refuses nothing more.
			deferred := slices.ContainsFunc(s.definition.All(), func(c syntax.Constraint) bool { return c.Body.Has("DEFERRED") })
			keys = append(keys, portable.ForeignKey{Columns: from, Table: r.parent, References: r.to,
				OnUpdate: r.onUpdate, OnDelete: r.onDelete, Deferred: deferred})
		}
	}
	return keys, err
}

func (s schemaManager) RefineTypes(dump engine.SchemaDump, tables []*catalog.Table) (engine.SchemaDump, error) {
	dump.Portable.Tables = slices.Clone(dump.Portable.Tables)
	for i, t := range dump.Portable.Tables {
		if !slices.ContainsFunc(tables, func(wanted *catalog.Table) bool { return catalog.SameName(wanted.Name, t.Name) }) {
			continue
		}
		held := make([]portable.Holdings, len(t.Columns))
		columns := mapped(t.Columns, func(c portable.Column) catalog.Column { return catalog.Column{Name: c.Name} })
		err := s.db.rowsOf(&catalog.Table{Name: t.Name, Columns: columns}).Scan(func(row change.Row) error {
			for at, v := range row {
				held[at] |= portable.Sort(v)
			}
			return nil
		})
		if err != nil {
			return dump, err
		}
		dump.Portable.Tables[i] = t.Holding(held)
	}
	return dump, nil
}
