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
	Remotes []name        `parser:"'FOR' @@ (',' @@)*"`
	Table   qualifiedName `parser:"'TABLE' @@"`
}

type createTargetStmt struct {
	Target  targetName     `parser:"@@"`
	Clauses []targetClause `parser:"@@*"`
}

type alterTargetStmt struct {
	Target  targetName     `parser:"@@"`
	Clauses []targetClause `parser:"@@ @@*"`
}

type dropTargetStmt struct {
	IfExists bool       `parser:"(@'IF' 'EXISTS')?"`
	Target   targetName `parser:"@@"`
}

type targetClause struct {
	Pos        lexer.Position
	Name       *objectName       `parser:"  'NAME' @@"`
	Kind       string            `parser:"| 'TYPE' @('TABLE' | 'STOREDPROC' | 'CCD')"`
	Condensed  bool              `parser:"| @'CONDENSED'"`
	Complete   bool              `parser:"| @'COMPLETE'"`
	Prefix     *stringLiteral    `parser:"| 'BEFORE' 'IMAGE' 'PREFIX' @@"`
	Columns    *targetColumns    `parser:"| 'COLUMNS' @@"`
	Expression *expressionClause `parser:"| 'EXPRESSION' '(' @@ ')'"`
	Dropped    *name             `parser:"| 'DROP' 'EXPRESSION' @@"`
	CodePage   *codePageClause   `parser:"| 'CODEPAGE' @@"`
	Rename     string            `parser:"| 'RENAME' 'COLUMN' @('ON' | 'OFF')"`
	Action     string            `parser:"| 'CONFLICT' 'ACTION' @('FORCE' | 'IGNORE' | 'STOP')"`
}

type objectName struct {
	Name *qualifiedName `parser:"(?= 'DEFAULT' (Word | EOF)) 'DEFAULT' | @@"`
}

type targetColumns struct {
	List []targetColumn `parser:"'(' @@ (',' @@)* ')' | 'DEFAULT'"`
}

type targetColumn struct {
	Source name  `parser:"@@"`
	As     *name `parser:"('AS' @@)?"`
}

type expressionClause struct {
	SQL    stringLiteral `parser:"@@"`
	Column name          `parser:"'TARGET' @@"`
}

type codePageClause struct {
	Name    *stringLiteral `parser:"(@@ | 'DEFAULT')"`
	Columns []name         `parser:"'(' @@ (',' @@)* ')'"`
}

func createTarget(s *script, c *createTargetStmt) error {
	return eachTarget(s, c.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target != nil {
			return failf(remote.offset, "%s has a target for table %s already: use ALTER TARGET", remote, show(t.Name))
		}
		target = &catalog.Target{Remote: catalog.Fold(remote.text), Table: t.ID}
		s.catalog.Targets = append(s.catalog.Targets, target)
		return editTarget(s, c.Target, t, target).set(c.Clauses)
	})
}

func alterTarget(s *script, c *alterTargetStmt) error {
	return eachTarget(s, c.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target == nil {
			return noTarget(remote, t)
		}
		return editTarget(s, c.Target, t, target).set(c.Clauses)
	})
}

func dropTarget(s *script, o *dropTargetStmt) error {
	return eachTarget(s, o.Target, func(remote name, t *catalog.Table, target *catalog.Target) error {
		if target == nil && !o.IfExists {
			return noTarget(remote, t)
		}
		s.catalog.Targets = without(s.catalog.Targets, target)
		return nil
	})
}

// eachTarget calls do for each remote that n names. The target is nil where there is none.
func eachTarget(s *script, n targetName, do func(name, *catalog.Table, *catalog.Target) error) error {
	remotes, err := s.remotes(n.Remotes)
	if err != nil {
		return err
	}
	t, err := s.table(n.Table)
	if err != nil {
		return err
	}
	// Each remote gets its own copy, so a short script could otherwise fill the memory.
	if s.targetBytes += int64(len(remotes)) * int64(s.scanner.Offset-n.Table.name().offset); s.targetBytes > maxBytes {
		return failf(s.offset,
			"a script may hold %d MiB of targets, counting each once for every remote that it names: split it", maxBytes>>20)
	}
	for i, r := range remotes {
		if err := do(n.Remotes[i], t, s.catalog.Target(r.Name, t.ID)); err != nil {
			return err
		}
		s.markChanged(r.Name, nil)
	}
	return nil
}

func noTarget(remote name, t *catalog.Table) error {
	return failf(remote.offset, "%s has no target for table %s: CREATE TARGET makes one", remote, show(t.Name))
}

// A targetEditor applies one statement to a target.
type targetEditor struct {
	*script
	source    *catalog.Table
	tableName qualifiedName
	target    *catalog.Target
	given     clauseOffsets
	// columnOffsets holds where the statement names each of the target's columns.
	columnOffsets map[string]int
}

func editTarget(s *script, n targetName, t *catalog.Table, target *catalog.Target) targetEditor {
	s.targetOffsets[target] = s.offset
	return targetEditor{s, t, n.Table, target, clauseOffsets{}, map[string]int{}}
}

// set gives the target what the clauses name, and leaves the rest.
func (ed targetEditor) set(given []targetClause) error {
	if _, err := ed.replicableTable(ed.tableName); err != nil {
		return err
	}
	if slices.ContainsFunc(given, func(c targetClause) bool { return c.Kind != "" }) {
		ed.target.Condensed, ed.target.Complete, ed.target.BeforePrefix = false, false, ""
	}
	for _, c := range given {
		clause, err := ed.setClause(c)
		if err != nil {
			return err
		}
		if clause == "" {
			continue
		}
		if err := ed.given.add(clause, c.Pos); err != nil {
			return err
		}
	}
	return ed.checkTarget()
}

var (
	targetKinds = map[string]catalog.TargetKind{
		"TABLE": catalog.TargetTable, "STOREDPROC": catalog.TargetProcedure, "CCD": catalog.TargetCCD,
	}
	conflictActions = map[string]catalog.ConflictAction{"FORCE": catalog.Force, "IGNORE": catalog.Ignore, "STOP": catalog.Stop}
)

// setClause returns the name of the clause, unless it may be repeated.
func (ed targetEditor) setClause(c targetClause) (string, error) {
	switch t := ed.target; {
	case c.Name != nil:
		return "NAME", ed.setName(c.Name.Name)
	case c.Kind != "":
		t.Kind = targetKinds[strings.ToUpper(c.Kind)]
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
		return "COLUMNS", ed.setColumns(c.Columns.List)
	case c.Expression != nil:
		return "an EXPRESSION for " + show(catalog.Fold(c.Expression.Column.text)), ed.setExpression(c.Expression)
	case c.Dropped != nil:
		return "", ed.dropExpression(*c.Dropped)
	case c.CodePage != nil:
		return "", ed.setCodePage(c.CodePage)
	case c.Rename != "":
		t.KeepNames = strings.EqualFold(c.Rename, "OFF")
		return "RENAME COLUMN", nil
	default:
		t.Action = conflictActions[strings.ToUpper(c.Action)]
		return "CONFLICT ACTION", nil
	}
}

func (ed targetEditor) setName(q *qualifiedName) error {
	if q == nil {
		ed.target.Name = ""
		return nil
	}
	n := name{q.name().offset, q.withOwner()}
	if strings.HasPrefix(catalog.Fold(n.text), "sysremote") {
		return failf(n.offset, "names that start with sysremote are the agent's own: choose another")
	}
	ed.target.Name = n.text
	return checkName(n, "name a target")
}

func (ed targetEditor) setColumns(given []targetColumn) error {
	positions, err := columnPositions(ed.source, mapSlice(given, func(c targetColumn) name { return c.Source }))
	if err != nil {
		return err
	}
	ed.target.Columns = nil
	for i, c := range given {
		column, n := catalog.TargetColumn{Source: ed.source.Columns[positions[i]].ID}, c.Source
		if c.As != nil {
			column.Name, n = c.As.text, *c.As
			if err := checkName(n, "name a column"); err != nil {
				return err
			}
		}
		ed.columnOffsets[catalog.Fold(n.text)] = n.offset
		ed.target.Columns = append(ed.target.Columns, column)
	}
	return nil
}

func (ed targetEditor) setExpression(f *expressionClause) error {
	if err := checkName(f.Column, "name a column"); err != nil {
		return err
	}
	parts, err := f.SQL.targetExpression(ed.source)
	if err != nil {
		return err
	}
	ed.columnOffsets[catalog.Fold(f.Column.text)] = f.Column.offset
	e := catalog.TargetExpression{Name: f.Column.text, Parts: parts}
	if i := ed.expressionIndex(e.Name); i >= 0 {
		ed.target.Expressions[i] = e
	} else {
		ed.target.Expressions = append(ed.target.Expressions, e)
	}
	return nil
}

func (ed targetEditor) dropExpression(column name) error {
	i := ed.expressionIndex(column.text)
	if i < 0 {
		return failf(column.offset, "no EXPRESSION of this target fills a column %s", column).
			suggesting(column.text, mapSlice(ed.target.Expressions, func(e catalog.TargetExpression) string { return e.Name }))
	}
	ed.target.Expressions = slices.Delete(ed.target.Expressions, i, i+1)
	return nil
}

// expressionIndex returns the index of the one that fills a column of the target, or -1.
func (ed targetEditor) expressionIndex(column string) int {
	return slices.IndexFunc(ed.target.Expressions, func(e catalog.TargetExpression) bool {
		return catalog.SameName(e.Name, column)
	})
}

func (ed targetEditor) setCodePage(c *codePageClause) error {
	positions, err := columnPositions(ed.source, c.Columns)
	if err != nil {
		return err
	}
	for i, n := range c.Columns {
		clause := "a CODEPAGE for " + show(ed.source.Columns[positions[i]].Name)
		if err := ed.given.add(clause, lexer.Position{Offset: n.offset}); err != nil {
			return err
		}
	}
	ids := columnIDs(ed.source, positions)
	var pages []catalog.CodePage
	for _, page := range ed.target.CodePages {
		page.Columns = slices.DeleteFunc(page.Columns, func(id change.ColumnID) bool { return slices.Contains(ids, id) })
		if len(page.Columns) > 0 {
			pages = append(pages, page)
		}
	}
	if c.Name != nil {
		if _, err := codepage.Lookup(c.Name.text); err != nil {
			return failf(c.Name.offset, "%.300s", err)
		}
		pages = append(pages, catalog.CodePage{Name: c.Name.text, Columns: ids})
	}
	ed.target.CodePages = pages
	return nil
}
