package statement

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/codepage"
)

// A targetName names the target of one table at each of some remotes.
type targetName struct {
	Remotes []name    `parser:"'FOR' @@ (',' @@)*"`
	Table   qualified `parser:"'TABLE' @@"`
}

type newTarget struct {
	Target  targetName     `parser:"@@"`
	Clauses []targetClause `parser:"@@*"`
}

type targetChange struct {
	Target  targetName     `parser:"@@"`
	Clauses []targetClause `parser:"@@ @@*"`
}

type oldTarget struct {
	IfExists bool       `parser:"(@'IF' 'EXISTS')?"`
	Target   targetName `parser:"@@"`
}

type targetClause struct {
	Pos        lexer.Position
	Name       *objectName    `parser:"  'NAME' @@"`
	Kind       string         `parser:"| 'TYPE' @('TABLE' | 'STOREDPROC' | 'CCD')"`
	Condensed  bool           `parser:"| @'CONDENSED'"`
	Complete   bool           `parser:"| @'COMPLETE'"`
	Prefix     *literal       `parser:"| 'BEFORE' 'IMAGE' 'PREFIX' @@"`
	Columns    *targetColumns `parser:"| 'COLUMNS' @@"`
	Expression *formula       `parser:"| 'EXPRESSION' '(' @@ ')'"`
	Dropped    *name          `parser:"| 'DROP' 'EXPRESSION' @@"`
	CodePage   *codePage      `parser:"| 'CODEPAGE' @@"`
	Rename     string         `parser:"| 'RENAME' 'COLUMN' @('ON' | 'OFF')"`
	Action     string         `parser:"| 'CONFLICT' 'ACTION' @('FORCE' | 'IGNORE' | 'STOP')"`
}

type objectName struct {
	Name *qualified `parser:"(?= 'DEFAULT' (Word | EOF)) 'DEFAULT' | @@"`
}

type targetColumns struct {
	List []targetColumn `parser:"'(' @@ (',' @@)* ')' | 'DEFAULT'"`
}

type targetColumn struct {
	Source name  `parser:"@@"`
	As     *name `parser:"('AS' @@)?"`
}

type formula struct {
	SQL    literal `parser:"@@"`
	Column name    `parser:"'TARGET' @@"`
}

type codePage struct {
	Name    *literal `parser:"(@@ | 'DEFAULT')"`
	Columns []name   `parser:"'(' @@ (',' @@)* ')'"`
}

func (s *script) createTarget(c *newTarget) error {
	return s.eachTarget(c.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target != nil {
			return failf(remote.at, "%s has a target for table %s already: use ALTER TARGET", remote, show(t.Name))
		}
		target = &catalog.Target{Remote: catalog.Fold(remote.text), Table: t.ID}
		s.catalog.Targets = append(s.catalog.Targets, target)
		return s.mapping(c.Target, t, target).set(c.Clauses)
	})
}

func (s *script) alterTarget(c *targetChange) error {
	return s.eachTarget(c.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target == nil {
			return noTarget(remote, t)
		}
		return s.mapping(c.Target, t, target).set(c.Clauses)
	})
}

func (s *script) dropTarget(o *oldTarget) error {
	return s.eachTarget(o.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target == nil && !o.IfExists {
			return noTarget(remote, t)
		}
		s.catalog.Targets = without(s.catalog.Targets, target)
		return nil
	})
}

// eachTarget calls do for each remote that n names. The target is nil where there is none.
func (s *script) eachTarget(n targetName, do func(name, *catalog.Table, *catalog.Target) error) error {
	remotes, err := s.remotes(n.Remotes)
	if err != nil {
		return err
	}
	t, err := s.table(n.Table)
	if err != nil {
		return err
	}
	// Each remote gets its own copy, so a short script could otherwise fill the memory.
	if s.copied += int64(len(remotes)) * int64(s.scanner.Offset-n.Table.name().at); s.copied > maxBytes {
		return failf(s.at, "a script may hold %d MiB of targets, counting each once for every remote that it names: split it", maxBytes>>20)
	}
	for i, r := range remotes {
		if err := do(n.Remotes[i], t, s.catalog.Target(r.Name, t.ID)); err != nil {
			return err
		}
		s.touch(r.Name, nil)
	}
	return nil
}

func noTarget(remote name, t *catalog.Table) error {
	return failf(remote.at, "%s has no target for table %s: CREATE TARGET makes one", remote, show(t.Name))
}

// A mapping is a target that a statement is changing.
type mapping struct {
	*script
	source *catalog.Table
	named  qualified
	target *catalog.Target
	given  clauses
	// places holds where the statement names each of the target's columns.
	places map[string]int
}

func (s *script) mapping(n targetName, t *catalog.Table, target *catalog.Target) mapping {
	s.mapped[target] = s.at
	return mapping{s, t, n.Table, target, clauses{}, map[string]int{}}
}

// set gives the target what the clauses name, and leaves the rest.
func (m mapping) set(given []targetClause) error {
	if _, err := m.fitTable(m.named); err != nil {
		return err
	}
	if slices.ContainsFunc(given, func(c targetClause) bool { return c.Kind != "" }) {
		m.target.Condensed, m.target.Complete, m.target.BeforePrefix = false, false, ""
	}
	for _, c := range given {
		clause, err := m.setClause(c)
		if err != nil {
			return err
		}
		if clause == "" {
			continue
		}
		if err := m.given.add(clause, c.Pos); err != nil {
			return err
		}
	}
	return m.checkMapping()
}

// setClause returns the name of the clause, unless it may be repeated.
func (m mapping) setClause(c targetClause) (string, error) {
	switch t := m.target; {
	case c.Name != nil:
		return "NAME", m.setName(c.Name.Name)
	case c.Kind != "":
		t.Kind = map[string]catalog.TargetKind{"STOREDPROC": catalog.TargetProcedure, "CCD": catalog.TargetCCD}[strings.ToUpper(c.Kind)]
		return "TYPE", nil
	case c.Condensed:
		t.Condensed = true
		return "CONDENSED", nil
	case c.Complete:
		t.Complete = true
		return "COMPLETE", nil
	case c.Prefix != nil:
		t.BeforePrefix = c.Prefix.text
		return "BEFORE IMAGE PREFIX", checkName(name(*c.Prefix), "start the name of a column")
	case c.Columns != nil:
		return "COLUMNS", m.setColumns(c.Columns.List)
	case c.Expression != nil:
		return "an EXPRESSION for " + show(catalog.Fold(c.Expression.Column.text)), m.setExpression(c.Expression)
	case c.Dropped != nil:
		return "", m.dropExpression(*c.Dropped)
	case c.CodePage != nil:
		return "", m.setCodePage(c.CodePage)
	case c.Rename != "":
		t.KeepNames = strings.EqualFold(c.Rename, "OFF")
		return "RENAME COLUMN", nil
	default:
		t.Action = map[string]catalog.ConflictAction{"IGNORE": catalog.Ignore, "STOP": catalog.Stop}[strings.ToUpper(c.Action)]
		return "CONFLICT ACTION", nil
	}
}

func (m mapping) setName(q *qualified) error {
	if q == nil {
		m.target.Name = ""
		return nil
	}
	n := name{q.name().at, q.whole()}
	if strings.HasPrefix(catalog.Fold(n.text), "sysremote") {
		return failf(n.at, "names that start with sysremote are the agent's own: choose another")
	}
	m.target.Name = n.text
	return checkName(n, "name a target")
}

func (m mapping) setColumns(given []targetColumn) error {
	positions, err := columns(m.source, each(given, func(c targetColumn) name { return c.Source }))
	if err != nil {
		return err
	}
	m.target.Columns = nil
	for i, c := range given {
		column, n := catalog.TargetColumn{Source: m.source.Columns[positions[i]].ID}, c.Source
		if c.As != nil {
			column.Name, n = c.As.text, *c.As
			if err := checkName(n, "name a column"); err != nil {
				return err
			}
		}
		m.places[catalog.Fold(n.text)] = n.at
		m.target.Columns = append(m.target.Columns, column)
	}
	return nil
}

func (m mapping) setExpression(f *formula) error {
	if err := checkName(f.Column, "name a column"); err != nil {
		return err
	}
	parts, err := f.SQL.targetExpression(m.source)
	if err != nil {
		return err
	}
	m.places[catalog.Fold(f.Column.text)] = f.Column.at
	e := catalog.TargetExpression{Name: f.Column.text, Parts: parts}
	if i := m.expression(e.Name); i >= 0 {
		m.target.Expressions[i] = e
	} else {
		m.target.Expressions = append(m.target.Expressions, e)
	}
	return nil
}

func (m mapping) dropExpression(column name) error {
	i := m.expression(column.text)
	if i < 0 {
		return failf(column.at, "no EXPRESSION of this target fills a column %s", column).
			suggesting(column.text, each(m.target.Expressions, func(e catalog.TargetExpression) string { return e.Name }))
	}
	m.target.Expressions = slices.Delete(m.target.Expressions, i, i+1)
	return nil
}

// expression returns the index of the one that fills a column of the target, or -1.
func (m mapping) expression(column string) int {
	return slices.IndexFunc(m.target.Expressions, func(e catalog.TargetExpression) bool { return catalog.SameName(e.Name, column) })
}

func (m mapping) setCodePage(c *codePage) error {
	positions, err := columns(m.source, c.Columns)
	if err != nil {
		return err
	}
	for i, n := range c.Columns {
		if err := m.given.add("a CODEPAGE for "+show(m.source.Columns[positions[i]].Name), lexer.Position{Offset: n.at}); err != nil {
			return err
		}
	}
	ids := columnIDs(m.source, positions)
	var pages []catalog.CodePage
	for _, page := range m.target.CodePages {
		page.Columns = slices.DeleteFunc(page.Columns, func(id change.ColumnID) bool { return slices.Contains(ids, id) })
		if len(page.Columns) > 0 {
			pages = append(pages, page)
		}
	}
	if c.Name != nil {
		if _, err := codepage.Lookup(c.Name.text); err != nil {
			return failf(c.Name.at, "%.300s", err)
		}
		pages = append(pages, catalog.CodePage{Name: c.Name.text, Columns: ids})
	}
	m.target.CodePages = pages
	return nil
}
