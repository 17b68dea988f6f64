package postgres

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/ddl"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A memo keeps the server's latest answers, each of which costs a round trip.
type memo[T any] struct {
	answers map[string]T
	size    int
}

const memoBytes = 1 << 20

func (m *memo[T]) get(question []byte, ask func() (T, error)) (T, error) {
	answer, known := m.answers[string(question)]
	if known {
		return answer, nil
	}
	answer, err := ask()
	if err != nil {
		return answer, err
	}
	if m.size += 2*len(question) + 64; m.answers == nil || m.size > memoBytes {
		m.answers, m.size = map[string]T{}, 0
	}
	m.answers[string(question)] = answer
	return answer, nil
}

// mentions reports whether an expression may name something. It errs towards yes, since a keyword may be spelt the same.
func mentions(expression sqltoken.Tokens, name string) bool {
	return slices.ContainsFunc(expression, func(t sqltoken.Token) bool { return t.IsName() && strings.EqualFold(t.Name(), name) })
}

// mentioned returns the positions of the columns that sql may name.
func (l layout) mentioned(sql string) (positions []int) {
	expression := ddl.Dialect().Scan(sql)
	for i, c := range l.table.Columns {
		if mentions(expression, c.Name) && !c.Computed {
			positions = append(positions, i)
		}
	}
	return positions
}

// usesWholeRow reports whether an expression has the table's name without a column's after it.
func (f *rowExpression) usesWholeRow(expression sqltoken.Tokens) bool {
	table := ddl.Dialect().Scan(f.alias())[0].Name()
	for i := range expression {
		namesColumn := expression.At(i+1).Is(".") && expression.At(i+2).IsName()
		if mentions(expression[i:i+1], table) && !namesColumn {
			return true
		}
	}
	return false
}

// source returns a query for some columns of a row, with the generated columns that those are enough for.
func (d *params) source(row change.Row, generated []ddl.Generated, columns []int) string {
	list := mapped(columns, func(i int) string {
		// To work out a default must not draw an id.
		if c := d.table.Columns[i]; !row[i].Present() && c.Default != "" && !ddl.Dialect().Scan(c.Default).Calls("nextval") {
			return declared(c.Default, c) + " AS " + d.names[i]
		}
		return d.stored(i, row[i]) + " AS " + d.names[i]
	})
	outer := []string{"*"}
	for _, g := range generated {
		if !slices.ContainsFunc(d.mentioned(g.Expression), func(i int) bool { return !slices.Contains(columns, i) }) {
			outer = append(outer, "("+g.Expression+")::"+g.Type+" AS "+quote(g.Name))
		}
	}
	return "SELECT " + commas(outer) + " FROM (SELECT " + commas(list) + ") stored"
}

// expressionError says what is wrong with a user's expression.
func (r *rows) expressionError(sql string, err error) error {
	if errors.Is(err, engine.ErrBusy) {
		return err
	}
	if answer := serverError(err); answer != nil {
		reword := strings.NewReplacer("index expression", "this place", "must be marked IMMUTABLE", "must always give the same result")
		err = errors.New(reword.Replace(answer.Message))
	}
	return r.db.server.errorf("the expression %q cannot be used on table %s: %w", sql, r.table.Name, err)
}

// A rowExpression is a user's expression over a row.
type rowExpression struct {
	*rows
	written, sql string
	generated    []ddl.Generated
	// columns are all that its value can depend on.
	columns []int
	result  pgconn.FieldDescription
	answers memo[[]byte]
	asked   []byte
}

// compile prepares sql, which is built around the expression that the user has written.
func (r *rows) compile(written, sql string) (*rowExpression, error) {
	f := &rowExpression{rows: r, written: written, sql: sql}
	var err error
	if f.generated, err = r.generated(); err != nil {
		return nil, err
	}
	if err := r.replaceLostTypes(); err != nil {
		return nil, err
	}
	expression := ddl.Dialect().Scan(written)
	uses := expression.String()
	for _, g := range f.generated {
		if mentions(expression, g.Name) {
			uses += " " + g.Expression
		}
	}
	if f.usesWholeRow(expression) {
		uses = r.all()
	}
	f.columns = r.mentioned(uses)
	if err := r.db.main.withSavepoint(f.check); err != nil {
		return nil, r.expressionError(written, err)
	}
	return f, nil
}

// generated returns the table's generated columns. Logged rows may outlive their table's name or
// shape, so for one that is captured they are those that Install found.
func (r *rows) generated() ([]ddl.Generated, error) {
	if c := &r.db.capture; slices.Contains(c.tables, r.table) {
		if recorded, err := c.recorded(r.table); recorded != nil || err != nil {
			return cmp.Or(recorded, new(definition)).Generated, err
		}
	}
	s, err := r.db.tableInfo(r.table)
	if errors.Is(err, ddl.ErrNoTable) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return s.Generated, nil
}

// replaceLostTypes takes for text the values of a type that has been renamed or dropped since they were logged.
func (r *rows) replaceLostTypes() error {
	if r.typesChecked {
		return nil
	}
	r.typesChecked = true
	for i, c := range r.table.Columns {
		if !strings.Contains(c.Type, ".") { // Only the application's own types have a schema.
			continue
		}
		if found, err := r.db.main.value("SELECT to_regtype($1)", c.Type); err != nil {
			return err
		} else if found == "" {
			plain := *r.table
			plain.Columns = slices.Clone(plain.Columns)
			plain.Columns[i].Type = "text"
			r.layout = layoutOf(&plain)
		}
	}
	return nil
}

// alias is the table's quoted name without its schema.
func (f *rowExpression) alias() string { return ddl.BareName(f.table.Name) }

func (f *rowExpression) query(d *params, row change.Row) string {
	return "SELECT " + f.sql + " FROM (" + d.source(row, f.generated, f.columns) + ") " + f.alias()
}

// check has the server judge the expression as one for an index, which may read no table and no clock.
// That takes a write. An expression which is only read has been through it when it was stored.
func (f *rowExpression) check() error {
	main, nulls := f.db.main, slices.Repeat(change.Row{change.NullValue()}, len(f.names))
	described, err := main.prepare(f.query(&params{layout: f.layout}, nulls))
	if err != nil {
		return err
	}
	if len(described.Fields) != 1 || len(described.ParamOIDs) != len(f.columns) {
		return errors.New("it is not one expression over the row's own values")
	}
	if f.result = described.Fields[0]; f.db.options.ReadOnly || f.db.tx.open && !f.db.tx.writing {
		return nil
	}
	probe := "pg_temp." + f.alias()
	for _, sql := range []string{
		f.probeSQL(),
		"CREATE INDEX ON " + probe + " ((" + f.sql + " IS NULL))",
		"DROP TABLE " + probe,
	} {
		if _, err := main.unprepared(sql); err != nil {
			return err
		}
	}
	return nil
}

// probeSQL makes an empty temporary table of the same name and columns.
func (f *rowExpression) probeSQL() string {
	stored := slices.DeleteFunc(slices.Clone(f.table.Columns), func(c catalog.Column) bool { return c.Computed })
	columns := mapped(stored, func(c catalog.Column) string { return declared("NULL", c) + " AS " + quote(c.Name) })
	for _, g := range f.generated {
		columns = append(columns, "NULL::"+g.Type+" AS "+quote(g.Name))
	}
	return "CREATE TABLE pg_temp." + f.alias() + " AS SELECT " + commas(columns) + " WITH NO DATA"
}

// value returns the result's text, or nil for NULL.
func (f *rowExpression) value(row change.Row) ([]byte, error) {
	f.asked = f.asked[:0]
	for _, i := range f.columns {
		f.asked = row[i].Append(f.asked)
	}
	return f.answers.get(f.asked, func() ([]byte, error) {
		d := params{layout: f.layout}
		sql := f.query(&d, row)
		found, err := d.ask(f.db, sql)
		if err != nil {
			return nil, f.expressionError(f.written, err)
		}
		if len(found) != 1 {
			return nil, f.expressionError(f.written, errors.New("it does not give one value"))
		}
		return found[0][0], nil
	})
}

// enclosed keeps a comment at the end of an expression from hiding the parenthesis.
func enclosed(sql string) string { return "(" + sql + "\n)" }

func (r *rows) Condition(sql string) (func(change.Row) (bool, error), error) {
	f, err := r.compile(sql, "("+enclosed(sql)+" IS TRUE)")
	if err != nil {
		return nil, err
	}
	return func(row change.Row) (bool, error) {
		text, err := f.value(row)
		return string(text) == sqlTrue, err
	}, nil
}
