package sqlite

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// model returns the table's shape. Logged rows may outlive their table, and then the catalog's word has to do.
func (r *rows) model() *shape {
	if r.bind() == nil && slices.EqualFunc(r.stored, r.table.Columns, func(at int, c catalog.Column) bool {
		return r.shape.columns[at].declared == c.Type && r.shape.columns[at].collation == c.Collation
	}) && !slices.ContainsFunc(r.table.Generated, func(c catalog.Column) bool {
		at := r.shape.column(c.Name)
		return at < 0 || r.shape.columns[at].generated.String() != c.Default
	}) {
		return r.shape
	}
	s := &shape{name: r.table.Name, alias: -1}
	for i, c := range slices.Concat(r.table.Columns, r.table.Generated) {
		s.columns = append(s.columns, column{name: c.Name, comparison: comparison{affinity: affinityOf(c.Type, false), collation: c.Collation}})
		if i >= len(r.table.Columns) {
			s.columns[i].generated = syntax.Scan(c.Default)
		}
	}
	if r.table.AutoKey && len(r.table.Key) == 1 {
		s.alias = r.table.Key[0]
	}
	return s
}

// unusable says what is wrong with a user's expression.
func (r *rows) unusable(sql string, err error) error {
	if reason, rejected := conn.Rejected(err); rejected {
		err = errors.New(strings.NewReplacer("a generated column", "this place", "generated columns", "this place").Replace(reason))
	} else if _, failed := errors.AsType[*conn.Error](err); failed {
		return err
	}
	return r.db.errorf("the expression %q cannot be used on table %s: %w", sql, r.table.Name, err)
}

// scanExpression refuses what no expression of a user's may do.
func scanExpression(sql string) (syntax.Tokens, error) {
	tokens, err := syntax.Expression(sql)
	if err == nil && tokens.Has("SELECT", "VALUES") {
		return nil, errors.New("it has a subquery, and may use only the row's own values")
	}
	return tokens, err
}

func (s *shape) parse(sql string) (syntax.Tokens, error) {
	tokens, err := scanExpression(sql)
	if err != nil {
		return nil, err
	}
	if syntax.ReadsClock(tokens) {
		return nil, errors.New("it depends on the time or the time zone; keep what it needs in a column")
	}
	for _, ref := range tokens.References() {
		switch {
		case ref.Qualifier.IsName() && !catalog.SameName(ref.Qualifier.Name(), s.name):
			return nil, fmt.Errorf("it reads table %s, and may use only the row's own values", ref.Qualifier.Name())
		case s.resolve(ref.Name()) >= 0 || ref.Is("TRUE", "FALSE"):
		case ref.Kind == syntax.Quoted:
			return nil, fmt.Errorf("there is no column %s; text goes in single quotes", ref.Name())
		default:
			return nil, fmt.Errorf("there is no column %s", ref.Name())
		}
	}
	return tokens, nil
}

// compile returns a user's expression as a function of a row.
func (r *rows) compile(sql string, truth bool) (func(change.Row) (change.Value, error), error) {
	s := r.model()
	tokens, err := s.parse(sql)
	if err != nil {
		return nil, r.unusable(sql, err)
	}
	f := r.db.newFormula(s, r.table, tokens, truth)
	scratch, err := f.prepare()
	if err == nil {
		err = scratch.Compiles(f.store)
	}
	if err != nil {
		return nil, r.unusable(sql, err)
	}
	return func(row change.Row) (change.Value, error) {
		v, err := f.value(row)
		if reason, rejected := conn.Rejected(err); rejected {
			return v, &engine.Refusal{Reason: reason}
		}
		return v, err
	}, nil
}

func (r *rows) Condition(sql string) (func(change.Row) (bool, error), error) {
	value, err := r.compile(sql, true)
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
			return "", fmt.Errorf("it names %s, and may use only %s", ref.Name(), commas(resolverParameters))
		}
	}
	for i, t := range tokens {
		if t.Kind != syntax.Variable {
			continue
		}
		at := slices.Index(resolverParameters, catalog.Fold(t.Text))
		if at < 0 {
			return "", fmt.Errorf("it names %s, and may use only %s", t.Text, commas(resolverParameters))
		}
		tokens[i].Text = "?" + strconv.Itoa(at+1)
	}
	return "SELECT (" + tokens.String() + "), ?3", nil
}

func (r *rows) Resolver(sql string) (func(old, local, remote change.Value) (change.Value, error), error) {
	query, err := resolverSQL(sql)
	if err != nil {
		return nil, r.unusable(sql, err)
	}
	scratch, err := r.db.openScratch()
	if err != nil {
		return nil, err
	}
	if err := scratch.Compiles(query); err != nil {
		return nil, r.unusable(sql, err)
	}
	return func(old, local, remote change.Value) (change.Value, error) {
		scratch, err := r.db.openScratch()
		if err != nil {
			return change.Value{}, err
		}
		v, err := scratch.Value(query, old, local, remote)
		if err != nil {
			return v, r.unusable(sql, err)
		}
		return v, nil
	}, nil
}
