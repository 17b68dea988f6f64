package sqlite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/schemadump"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// targets is the database seen as [engine.Targets].
type targets struct{ db *database }

func (db *database) Targets() engine.Targets { return targets{db} }

func (t targets) Encoding() (string, error) {
	return strings.ToUpper(t.db.conn.Encoding().String()), nil
}

func (t targets) Table(name string) (*engine.TargetTable, error) {
	ps, err := t.db.loadSchema()
	if err != nil || ps.Find(name) == nil {
		return nil, err
	}
	if kind := ps.Find(name).Kind; kind != dbschema.KindTable {
		return nil, &engine.ConstraintError{Reason: "the name is that of a " + kind + ", not of a table"}
	}
	s, err := ps.Table(name)
	if err != nil {
		return nil, err
	}
	if unfit, err := ps.UnfitReason(s); err != nil {
		return nil, err
	} else if unfit != "" {
		return nil, &engine.ConstraintError{Reason: unfit}
	}
	table := &engine.TargetTable{Table: s.Describe()}
	stored := lists.Map(table.Columns, func(c catalog.Column) dbschema.Column { return s.Columns[s.Column(c.Name)] })
	table.Types = lists.Map(stored, dbschema.Column.PortableType)
	table.Stored = func(i int, v change.Value) change.Value { return dbschema.Convert(t.db.conn, stored[i].Affinity, v) }
	table.Indexes, err = indexesOf(ps, s, table.Table)
	return table, err
}

// indexesOf returns the table's indexes. Each is cut off before the first
// column that it sorts by another collation than the column's.
func indexesOf(ps *dbschema.Schema, s *dbschema.Table, table *catalog.Table) (all []engine.Index, err error) {
	if s.RowidAlias >= 0 {
		all = append(all, engine.Index{Columns: table.Key, Unique: true})
	}
	terms, err := ps.Conn.All("SELECT seqno, `unique`, x.name, coll, origin FROM pragma_index_list(?, 'main') list, "+
		"pragma_index_xinfo(list.name, 'main') x WHERE key AND NOT partial ORDER BY seq, seqno", change.String(s.Name))
	usable := true
	for _, term := range terms {
		if term[0].Int() == 0 {
			all, usable = append(all, engine.Index{Unique: term[1].Int() != 0}), true
		}
		x, at := &all[len(all)-1], table.Column(term[2].Bytes())
		sortsAsColumn := at >= 0 && catalog.SameName(term[3].Bytes(), cmp.Or(table.Columns[at].Collation, "binary"))
		usable = usable && (sortsAsColumn || at >= 0 && term[4].Bytes() == "pk")
		if x.Unique = x.Unique && usable; usable {
			x.Columns = append(x.Columns, at)
		}
	}
	return all, err
}

func (t targets) Type(typing engine.SourceType) (string, error) {
	// Outside a STRICT table, ANY would turn text into numbers.
	if typing.Engine == schemadump.Engine && !catalog.SameName(typing.Declared, "any") {
		return typing.Declared, nil
	}
	return schemadump.TypeNames[typing.Portable], nil
}

func (targets) Spelling(name string) string { return name }

func (targets) Quoted(table string) (whole, bare string) {
	return "main." + syntax.Quote(table), syntax.Quote(table)
}

func (targets) MakeRoom(string) error { return nil }

func (t targets) IndexSQL(table string, columns []string, unique bool) (string, error) {
	ps, err := t.db.loadSchema()
	if err != nil {
		return "", err
	}
	x := portable.Index{Name: table + "_key", Unique: unique,
		Columns: lists.Map(columns, func(name string) portable.Term { return portable.Term{Name: name} })}
	for n := 2; ps.Find(x.Name) != nil; n++ {
		x.Name = table + "_key" + strconv.Itoa(n)
	}
	return x.SQL(syntax.Quote(table)), nil
}

func (t targets) Alter(sql string) error {
	if err := t.db.tempTriggers.dropAll(); err != nil {
		return err
	}
	return asRefusal(t.db.ddl.try(sql))
}

func (t targets) Attempt(steps func() error) error { return t.db.ddl.withSavepoint(steps, nil) }

// A targetExpression is evaluated by a SELECT on the site's database, so it may read tables.
type targetExpression struct {
	db       *database
	sql      string
	operands []engine.Operand
	args     []change.Value
}

func (t targets) Formula(e engine.Expression, _ string) (engine.Formula, error) {
	tokens, err := syntax.Expression(strings.Join(e.Pieces, " ? "))
	if err != nil {
		return nil, &engine.ConstraintError{Reason: err.Error()}
	}
	variables := slices.DeleteFunc(slices.Clone(tokens), func(token syntax.Token) bool { return token.Kind != syntax.Variable })
	if len(variables) != len(e.Operands) {
		return nil, &engine.ConstraintError{Reason: "it has a parameter that is not a source column written as :name"}
	}
	// SQLite takes a name in double quotes that it does not know for a string.
	for i, token := range tokens {
		if token.Kind == syntax.Quoted {
			tokens[i].Text = syntax.Column(token.Name())
		}
	}
	q := &targetExpression{db: t.db, sql: "SELECT (" + tokens.String() + ")", operands: e.Operands}
	return q, asRefusal(t.db.conn.Compiles(q.sql))
}

func (*targetExpression) Type() string { return "" }

func (q *targetExpression) Values(rows []change.Row) (results []change.Value, err error) {
	results = make([]change.Value, len(rows))
	for i, row := range rows {
		q.args = q.args[:0]
		for _, operand := range q.operands {
			q.args = append(q.args, row[operand.Column])
		}
		if results[i], err = q.db.conn.Value(q.sql, q.args...); err != nil {
			return nil, asRefusal(err)
		}
	}
	return results, nil
}
