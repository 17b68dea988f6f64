package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addPortable describes for the other engine what the blueprint's own objects make.
func (e *exporter) addPortable() error {
	for _, o := range e.plan.Objects {
		var err error
		switch o.Kind {
		case kindTable:
			err = e.portableTable(o)
		case kindIndex:
			err = e.portableIndex(o)
		case kindView, kindTrigger, kindVirtual:
			e.plan.Portable.Lack("The %s %s", o.Kind, o.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e *exporter) portableTable(o engine.Object) error {
	s, err := e.shape(o.Name)
	if err != nil {
		return err
	}
	t, described := portable.Table{Name: s.name}, &e.plan.Portable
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
		x, ok := termsOf(&t, mapped(u.terms, func(term term) string { return s.nameAt(term.column) }))
		if x.Unique = true; ok && u.primary {
			t.Key, t.AutoKey = x.Names(), s.alias >= 0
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

func (s *shape) nameAt(column int) string {
	if column < 0 {
		return ""
	}
	return s.columns[column].name
}

// termsOf returns an index on some columns, and false if the table lacks one.
func termsOf(t *portable.Table, names []string) (x portable.Index, ok bool) {
	for _, name := range names {
		if !slices.ContainsFunc(t.Columns, func(c portable.Column) bool { return c.Name == name }) {
			return x, false
		}
		x.Columns = append(x.Columns, portable.Term{Name: name})
	}
	return x, true
}

func (e *exporter) portableColumn(table string, c column) (portable.Column, error) {
	described := portable.Column{Name: c.name, Type: c.portableType(), NotNull: c.notNull}
	if c.collation != "" && !catalog.SameName(c.collation, "binary") {
		e.plan.Portable.Lack("The collation of the column %s of %s", c.name, table)
	}
	tokens := syntax.Scan(c.fallbackSQL())
	for tokens.At(0).Is("(") {
		inside, rest := tokens.Group()
		if len(rest) > 0 {
			break
		}
		tokens = inside
	}
	if described.Default.Made = madeDefault(tokens); described.Default.Made != "" || len(tokens) == 1 && tokens[0].Is("NULL") {
		return described, nil
	}
	if !slices.ContainsFunc(tokens, syntax.Token.IsName) {
		v, err := e.conn.Value("SELECT " + tokens.String())
		if _, rejected := conn.Rejected(err); !rejected {
			described.Default = portable.Constant(v)
			return described, err
		}
	}
	e.plan.Portable.Lack("The default of the column %s of %s", c.name, table)
	return described, nil
}

func madeDefault(tokens syntax.Tokens) portable.Made {
	for made, sql := range madeDefaults {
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

// portableType is what a column so declared most likely holds. Survey finds out.
func (c column) portableType() portable.Type {
	declared := catalog.Fold(c.declared)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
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

func (e *exporter) portableIndex(o engine.Object) error {
	parsed, tables := syntax.ParseIndex(o.SQL), e.plan.Portable.Tables
	t := &tables[slices.IndexFunc(tables, func(t portable.Table) bool { return catalog.SameName(t.Name, parsed.Table) })]
	var names []string
	var descending []bool
	err := e.conn.Query("SELECT name, `desc` FROM pragma_index_xinfo(?, 'main') WHERE key", []change.Value{change.String(o.Name)}, func(row change.Row) error {
		names, descending = append(names, row[0].Bytes()), append(descending, row[1].Int() != 0)
		return nil
	})
	x, ok := termsOf(t, names)
	if !ok || len(parsed.Where) > 0 {
		e.plan.Portable.Lack("The index %s of %s", o.Name, t.Name)
		return err
	}
	for i := range x.Columns {
		x.Columns[i].Descending = descending[i]
	}
	x.Name, x.Unique = o.Name, parsed.Unique
	t.Indexes = append(t.Indexes, x)
	return err
}

func (e *exporter) portableKeys(s *shape, t *portable.Table) (keys []portable.ForeignKey, err error) {
	references, err := e.references(s.name)
	for _, r := range references {
		from := mapped(r.from, func(name string) string { return s.nameAt(s.column(name)) })
		if _, ok := termsOf(t, from); ok && e.exported.has(r.parent) && !slices.ContainsFunc(r.to, e.hidden[catalog.Fold(r.parent)].has) {
			// SQLite does not tell which of a table's keys are deferred. To defer the others too refuses nothing more.
			deferred := slices.ContainsFunc(s.parsed.All(), func(c syntax.Constraint) bool { return c.Body.Has("DEFERRED") })
			keys = append(keys, portable.ForeignKey{Columns: from, Table: r.parent, References: r.to, OnUpdate: r.onUpdate, OnDelete: r.onDelete, Deferred: deferred})
		}
	}
	return keys, err
}

func (s schema) Survey(plan engine.Blueprint, tables []*catalog.Table) (engine.Blueprint, error) {
	plan.Portable.Tables = slices.Clone(plan.Portable.Tables)
	for i, t := range plan.Portable.Tables {
		if !slices.ContainsFunc(tables, func(wanted *catalog.Table) bool { return catalog.SameName(wanted.Name, t.Name) }) {
			continue
		}
		held := make([]portable.Holdings, len(t.Columns))
		columns := mapped(t.Columns, func(c portable.Column) string { return syntax.Column(c.Name) })
		err := s.conn.Query("SELECT "+commas(columns)+" FROM main."+syntax.Quote(t.Name), nil, func(row change.Row) error {
			for at, v := range row {
				held[at] |= portable.Sort(v)
			}
			return nil
		})
		if err != nil {
			return plan, err
		}
		plan.Portable.Tables[i] = t.Holding(held)
	}
	return plan, nil
}
