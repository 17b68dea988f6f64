package statement

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A scope is what a rule applies to: some columns, or a whole table.
type scope struct {
	Columns []name    `parser:"('OF' @@ (',' @@)*)?"`
	Table   qualified `parser:"'ON' @@"`
}

type resolution struct {
	Scope      scope    `parser:"@@ 'BY'"`
	Method     string   `parser:"( @('REMOTE' | 'CONSOLIDATED' | 'LATEST' | 'SUM' | 'MIN' | 'MAX')"`
	Expression *literal `parser:"| @@ )"`
}

func (s *script) resolve(r *resolution) error {
	t, rules, err := s.rules(r.Scope)
	if err != nil {
		return err
	}
	if err := s.checkResolvable(t, r.Scope); err != nil {
		return err
	}
	method, sql, err := s.method(t, r)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		rule.Method, rule.Expression = method, sql
		if i := s.findRule(rule); i >= 0 {
			s.catalog.Rules[i] = rule
		} else {
			s.catalog.Rules = append(s.catalog.Rules, rule)
		}
	}
	return nil
}

func (s *script) alterResolve(r *resolution) error {
	if _, err := s.presentRules(r.Scope); err != nil {
		return err
	}
	return s.resolve(r)
}

func (s *script) dropResolve(sc *scope) error {
	rules, err := s.presentRules(*sc)
	for _, rule := range rules {
		i := s.findRule(rule)
		s.catalog.Rules = slices.Delete(s.catalog.Rules, i, i+1)
	}
	return err
}

func (s *script) checkResolvable(t *catalog.Table, sc scope) error {
	if _, err := s.fitTable(sc.Table); err != nil {
		return err
	}
	if len(t.Key) == 0 {
		return failf(sc.Table.name().at, "table %s has no key, so its updates never meet in one row: give it a primary key first", show(t.Name))
	}
	for _, n := range sc.Columns {
		if slices.Contains(t.Key, t.Column(n.text)) {
			return failf(n.at, "column %s is in the key of %s, which identifies a row and takes no rule: leave it out", n, show(t.Name))
		}
	}
	return nil
}

func (s *script) method(t *catalog.Table, r *resolution) (catalog.Method, string, error) {
	if r.Expression == nil {
		return catalog.Method(strings.ToUpper(r.Method)), "", nil
	}
	sql, err := r.Expression.ruleExpression(s.check.Dialect())
	if err != nil {
		return "", "", err
	}
	if cause := s.check.Resolver(t, sql); cause != nil {
		return "", "", s.refusedExpression(r.Expression.at, "expression", t, sql, cause)
	}
	return catalog.ByExpression, sql, nil
}

// rules returns a rule without a method for each thing in the scope.
func (s *script) rules(sc scope) (*catalog.Table, []catalog.Rule, error) {
	t, err := s.ownTable(sc.Table)
	if err != nil {
		return nil, nil, err
	}
	if sc.Columns == nil {
		return t, []catalog.Rule{{Table: t.ID}}, nil
	}
	positions, err := columns(t, sc.Columns)
	return t, each(positions, func(i int) catalog.Rule { return catalog.Rule{Table: t.ID, Column: t.Columns[i].ID} }), err
}

// presentRules is like rules, but each must be in the catalog.
func (s *script) presentRules(sc scope) ([]catalog.Rule, error) {
	t, rules, err := s.rules(sc)
	if err != nil {
		return nil, err
	}
	for i, rule := range rules {
		switch {
		case s.findRule(rule) >= 0:
		case sc.Columns == nil:
			return nil, failf(sc.Table.name().at, "there is no rule for the whole of %s: name a column's rule with OF, or make one with RESOLVE UPDATE", show(t.Name))
		default:
			return nil, failf(sc.Columns[i].at, "column %s of %s has no rule of its own: RESOLVE UPDATE makes one", sc.Columns[i], show(t.Name))
		}
	}
	return rules, nil
}

func (s *script) findRule(wanted catalog.Rule) int {
	return slices.IndexFunc(s.catalog.Rules, func(r catalog.Rule) bool { return r.Table == wanted.Table && r.Column == wanted.Column })
}
