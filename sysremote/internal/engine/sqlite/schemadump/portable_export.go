package schemadump

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addPortable describes for the other engine what the dump's own objects make.
func (e *exporter) addPortable() error {
	for _, o := range e.dump.Objects {
		var err error
		switch {
		case IsReplicated(o):
			err = e.portableTable(o)
		case o.Kind == dbschema.KindIndex:
			err = e.portableIndex(o)
		case o.Kind != dbschema.KindShadow:
			e.dump.Portable.Lack("The %s %s", o.Kind, o.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) portableTable(o engine.Object) error {
	s, err := e.schema.Table(o.Name)
	if err != nil {
		return err
	}
	t, described := portable.Table{Name: s.Name}, &e.dump.Portable
	for _, c := range s.Columns {
		switch {
		case e.hidden[catalog.Fold(s.Name)].Has(c.Name):
		case c.Generated != nil:
			described.Lack("The generated column %s of %s", c.Name, t.Name)
		default:
			column, err := e.portableColumn(t.Name, c)
			if err != nil {
				return err
			}
			t.Columns = append(t.Columns, column)
		}
	}
	for _, u := range s.Uniques {
		x, ok := indexOn(&t, lists.Map(u.Terms, func(term dbschema.IndexTerm) string { return nameAt(s, term.Column) }))
		if x.Unique = true; ok && u.Primary {
			t.Key, t.AutoKey = x.Names(), s.RowidAlias >= 0
		} else if ok && u.Constraint {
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

func nameAt(s *dbschema.Table, column int) string {
	if column < 0 {
		return ""
	}
	return s.Columns[column].Name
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

func (e *exporter) portableColumn(table string, c dbschema.Column) (portable.Column, error) {
	described := portable.Column{Name: c.Name, Type: c.PortableType(), NotNull: c.NotNull}
	if c.Collation != "" && !catalog.SameName(c.Collation, "binary") {
		e.dump.Portable.Lack("The collation of the column %s of %s", c.Name, table)
	}
	tokens := syntax.Scan(c.DefaultSQL())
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
		v, err := e.schema.Conn.Value("SELECT " + tokens.String())
		if _, rejected := conn.Rejected(err); !rejected {
			described.Default = portable.Constant(v)
			return described, err
		}
	}
	e.dump.Portable.Lack("The default of the column %s of %s", c.Name, table)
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

func (e *exporter) portableIndex(o engine.Object) error {
	parsed, tables := syntax.ParseIndex(o.SQL), e.dump.Portable.Tables
	t := &tables[slices.IndexFunc(tables, func(t portable.Table) bool { return catalog.SameName(t.Name, parsed.Table) })]
	terms, err := e.schema.Conn.All("SELECT name, `desc` FROM pragma_index_xinfo(?, 'main') WHERE key", change.String(o.Name))
	x, ok := indexOn(t, lists.Map(terms, func(term change.Row) string { return term[0].Bytes() }))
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

func (e *exporter) portableKeys(s *dbschema.Table, t *portable.Table) (keys []portable.ForeignKey, err error) {
	references, err := e.schema.DeclaredKeys(s.Name)
	for _, r := range references {
		from := lists.Map(r.From, func(name string) string { return nameAt(s, s.Column(name)) })
		parentShared := e.exported.Has(r.Parent) && !slices.ContainsFunc(r.To, e.hidden[catalog.Fold(r.Parent)].Has)
		if _, ok := indexOn(t, from); ok && parentShared {
			// SQLite does not tell which of a table's keys are deferred. To defer the others too refuses nothing more.
			deferred := slices.ContainsFunc(s.Definition.All(), func(c syntax.Constraint) bool { return c.Body.Has("DEFERRED") })
			keys = append(keys, portable.ForeignKey{Columns: from, Table: r.Parent, References: r.To,
				OnUpdate: r.OnUpdate, OnDelete: r.OnDelete, Deferred: deferred})
		}
	}
	return keys, err
}
