package statement

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A ruleScope is what a rule applies to: some columns, or a whole table.
type ruleScope struct {
	Columns []name        `parser:"('OF' @@ (',' @@)*)?"`
	Table   qualifiedName `parser:"'ON' @@"`
}

type resolveStmt struct {
	Scope      ruleScope      `parser:"@@ 'BY'"`
	Method     string         `parser:"( @('REMOTE' | 'CONSOLIDATED' | 'LATEST' | 'SUM' | 'MIN' | 'MAX')"`
	Expression *stringLiteral `parser:"| @@ )"`
}

func setRule(s *script, r *resolveStmt) error {
	t, rules, err := rulesInScope(s, r.Scope)
	if err != nil {
		return err
	}
	if err := checkResolvable(s, t, r.Scope); err != nil {
		return err
	}
	method, sql, err := ruleMethod(s, t, r)
	if err != nil {
		return err
	}
	for _, rule := range rules {
		rule.Method, rule.Expression = method, sql
		if i := ruleIndex(s, rule); i >= 0 {
			s.catalog.Rules[i] = rule
		} else {
			s.catalog.Rules = append(s.catalog.Rules, rule)
		}
	}
	return nil
}

func alterRule(s *script, r *resolveStmt) error {
	if _, err := existingRules(s, r.Scope); err != nil {
		return err
	}
	return setRule(s, r)
}

func dropRule(s *script, sc *ruleScope) error {
	rules, err := existingRules(s, *sc)
	for _, rule := range rules {
		i := ruleIndex(s, rule)
		s.catalog.Rules = slices.Delete(s.catalog.Rules, i, i+1)
	}
	return err
}

func checkResolvable(s *script, t *catalog.Table, sc ruleScope) error {
	if _, err := s.replicableTable(sc.Table); err != nil {
		return err
	}
	if len(t.Key) == 0 {
		return failf(sc.Table.name().offset,
			"table %s has no key, so its updates never meet in one row: give it a primary key first", show(t.Name))
	}
	for _, n := range sc.Columns {
		if slices.Contains(t.Key, t.Column(n.text)) {
			return failf(n.offset, "column %s is in the key of %s, which identifies a row and takes no rule: leave it out",
				n, show(t.Name))
		}
	}
	return nil
}

func ruleMethod(s *script, t *catalog.Table, r *resolveStmt) (catalog.Method, string, error) {
	if r.Expression == nil {
		return catalog.Method(strings.ToUpper(r.Method)), "", nil
	}
	sql, err := r.Expression.ruleExpression(s.check.Dialect())
	if err != nil {
		return "", "", err
	}
	if cause := s.check.Resolver(t, sql); cause != nil {
		return "", "", refusedExpression(s, r.Expression.offset, "expression", t, sql, cause)
	}
	return catalog.ByExpression, sql, nil
}

// rulesInScope returns a rule without a method for each column in the scope, or one for the whole table.
func rulesInScope(s *script, sc ruleScope) (*catalog.Table, []catalog.Rule, error) {
	t, err := s.localTable(sc.Table)
	if err != nil {
		return nil, nil, err
	}
	if sc.Columns == nil {
		return t, []catalog.Rule{{Table: t.ID}}, nil
	}
	positions, err := columnPositions(t, sc.Columns)
	return t, mapSlice(positions, func(i int) catalog.Rule { return catalog.Rule{Table: t.ID, Column: t.Columns[i].ID} }), err
}

// existingRules is like rulesInScope, but each must be in the catalog.
func existingRules(s *script, sc ruleScope) ([]catalog.Rule, error) {
	t, rules, err := rulesInScope(s, sc)
	if err != nil {
		return nil, err
	}
	for i, rule := range rules {
		switch {
		case ruleIndex(s, rule) >= 0:
		case sc.Columns == nil:
			return nil, failf(sc.Table.name().offset, "there is no rule for the whole of %s: "+
				"name a column's rule with OF, or make one with RESOLVE UPDATE", show(t.Name))
		default:
			return nil, failf(sc.Columns[i].offset, "column %s of %s has no rule of its own: RESOLVE UPDATE makes one",
				sc.Columns[i], show(t.Name))
		}
	}
	return rules, nil
}

func ruleIndex(s *script, wanted catalog.Rule) int {
	return slices.IndexFunc(s.catalog.Rules, func(r catalog.Rule) bool {
		return r.Table == wanted.Table && r.Column == wanted.Column
	})
}
