package sqlite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// expressions is one table seen as [engine.Expressions].
type expressions struct{ *boundTable }

// currentSchema returns the table's schema. Logged rows may outlive their table, and then it is derived from the catalog.
func (e expressions) currentSchema() *dbschema.Table {
	sameType := func(at int, c catalog.Column) bool {
		return e.schema.Columns[at].Declared == c.Type && e.schema.Columns[at].Collation == c.Collation
	}
	redefined := func(c catalog.Column) bool {
		at := e.schema.Column(c.Name)
		return at < 0 || e.schema.Columns[at].Generated.String() != c.Default
	}
	if e.bind() == nil && slices.EqualFunc(e.stored, e.table.Columns, sameType) && !slices.ContainsFunc(e.table.Generated, redefined) {
		return e.schema
	}
	s := &dbschema.Table{Name: e.table.Name, RowidAlias: -1}
	for i, c := range slices.Concat(e.table.Columns, e.table.Generated) {
		comparison := dbschema.Comparison{Affinity: dbschema.AffinityOf(c.Type, false), Collation: c.Collation}
		s.Columns = append(s.Columns, dbschema.Column{Name: c.Name, Comparison: comparison})
		if i >= len(e.table.Columns) {
			s.Columns[i].Generated = syntax.Scan(c.Default)
		}
	}
	if e.table.AutoKey && len(e.table.Key) == 1 {
		s.RowidAlias = e.table.Key[0]
	}
	return s
}

// expressionError says what is wrong with a user's expression.
func (e expressions) expressionError(sql string, err error) error {
	if reason, rejected := conn.Rejected(err); rejected {
		err = errors.New(strings.NewReplacer("a generated column", "this place", "generated columns", "this place").Replace(reason))
	} else if _, failed := errors.AsType[*conn.Error](err); failed {
		return err
	}
	return e.db.errorf("the expression %q cannot be used on table %s: %w", sql, e.table.Name, err)
}

// scanExpression refuses what no expression of a user's may do.
func scanExpression(sql string) (syntax.Tokens, error) {
	tokens, err := syntax.Expression(sql)
	if err == nil && tokens.Has("SELECT", "VALUES") {
		return nil, errors.New("it has a subquery, and may use only the row's own values")
	}
	return tokens, err
}

func parseExpression(s *dbschema.Table, sql string) (syntax.Tokens, error) {
	tokens, err := scanExpression(sql)
	if err != nil {
		return nil, err
	}
	if syntax.ReadsClock(tokens) {
		return nil, errors.New("it depends on the time or the time zone; keep what it needs in a column")
	}
	for _, ref := range tokens.References() {
		switch {
		case ref.Qualifier.IsName() && !catalog.SameName(ref.Qualifier.Name(), s.Name):
			return nil, fmt.Errorf("it reads table %s, and may use only the row's own values", ref.Qualifier.Name())
		case s.Resolve(ref.Name()) >= 0 || ref.Is("TRUE", "FALSE"):
		case ref.Kind == syntax.Quoted:
			return nil, fmt.Errorf("there is no column %s; text goes in single quotes", ref.Name())
		default:
			return nil, fmt.Errorf("there is no column %s", ref.Name())
		}
	}
	return tokens, nil
}

// compile returns a user's expression as a function of a row. With asCondition, its value is 1 or 0.
func (e expressions) compile(sql string, asCondition bool) (func(change.Row) (change.Value, error), error) {
	s := e.currentSchema()
	tokens, err := parseExpression(s, sql)
	if err != nil {
		return nil, e.expressionError(sql, err)
	}
	f := newEvaluator(e.db, s, e.table, tokens, asCondition)
	scratch, err := f.prepare()
	if err == nil {
		err = scratch.Compiles(f.store)
	}
	if err != nil {
		return nil, e.expressionError(sql, err)
	}
	return func(row change.Row) (change.Value, error) {
		v, err := f.value(row)
		if reason, rejected := conn.Rejected(err); rejected {
			return v, &engine.ConstraintError{Reason: reason}
		}
		return v, err
	}, nil
}

func (e expressions) Condition(sql string) (func(change.Row) (bool, error), error) {
	value, err := e.compile(sql, true)
	if err != nil {
		return nil, err
	}
	return func(row change.Row) (bool, error) {
		v, err := value(row)
		return v.Int() != 0, err
	}, nil
}

var resolverParameters = []string{":old", ":local", ":remote"}

// resolverSQL returns a query that takes all three values, whichever the expression uses.
func resolverSQL(sql string) (string, error) {
	tokens, err := scanExpression(sql)
	if err != nil {
		return "", err
	}
	for _, ref := range tokens.References() {
		if !ref.Is("TRUE", "FALSE") {
			return "", fmt.Errorf("it names %s, and may use only %s", ref.Name(), syntax.Commas(resolverParameters))
		}
	}
	for i, t := range tokens {
		if t.Kind != syntax.Variable {
			continue
		}
		at := slices.Index(resolverParameters, catalog.Fold(t.Text))
		if at < 0 {
			return "", fmt.Errorf("it names %s, and may use only %s", t.Text, syntax.Commas(resolverParameters))
		}
		tokens[i].Text = "?" + strconv.Itoa(at+1)
	}
	return "SELECT (" + tokens.String() + "), ?3", nil
}

func (e expressions) Resolver(sql string) (func(old, local, remote change.Value) (change.Value, error), error) {
	query, err := resolverSQL(sql)
	if err != nil {
		return nil, e.expressionError(sql, err)
	}
	scratch, err := e.db.scratch.open()
	if err != nil {
		return nil, err
	}
	if err := scratch.Compiles(query); err != nil {
		return nil, e.expressionError(sql, err)
	}
	return func(old, local, remote change.Value) (change.Value, error) {
		scratch, err := e.db.scratch.open()
		if err != nil {
			return change.Value{}, err
		}
		v, err := scratch.Value(query, old, local, remote)
		if err != nil {
			return v, e.expressionError(sql, err)
		}
		return v, nil
	}, nil
}

// A labeller's labels are values as text, so that '7' and 7 have the same one.
type labeller struct {
	db *database
	dbschema.Comparison
	// column is the position of a bare column, which needs no SQL. If it is -1, value gives the row's value.
	column int
	value  func(change.Row) (change.Value, error)
}

func (e expressions) Label(sql string) (engine.Labeller, error) {
	l := &labeller{db: e.db, column: -1}
	s := e.currentSchema()
	tokens, err := parseExpression(s, sql)
	if err != nil {
		return nil, e.expressionError(sql, err)
	}
	if n := len(tokens); tokens.At(n - 2).Is("COLLATE") {
		l.Collation, tokens = tokens[n-1].Name(), tokens[:n-2]
	}
	if refs := tokens.References(); len(refs) == 1 && (len(tokens) == 1 || len(tokens) == 3 && refs[0].Qualifier.IsName()) {
		if at := s.Resolve(refs[0].Name()); at >= 0 {
			c := s.Columns[at]
			l.Affinity, l.Collation, l.column = c.Affinity, cmp.Or(l.Collation, c.Collation), e.table.Column(c.Name)
		}
	}
	if !l.BuiltIn() {
		return nil, e.expressionError(sql, fmt.Errorf("there is no collation %s", l.Collation))
	}
	if l.column < 0 {
		if l.value, err = e.compile(sql, false); err != nil {
			return nil, err
		}
	}
	return l, nil
}

func (l *labeller) Row(row change.Row) (label string, ok bool, err error) {
	var v change.Value
	if l.column >= 0 {
		v = row[l.column]
	} else if v, err = l.value(row); err != nil {
		return "", false, err
	}
	if v.Kind() <= change.Null {
		return "", false, nil
	}
	return l.label(v), true, nil
}

func (l *labeller) Value(value string) string { return l.label(change.String(value)) }

func (l *labeller) label(v change.Value) string {
	switch v = dbschema.Canonical(l.db.conn, l.Comparison, v); v.Kind() {
	case change.Text:
		return v.Bytes()
	case change.Blob:
		return "\x00" + v.String()
	default:
		return v.String()
	}
}
