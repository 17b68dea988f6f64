package statement

import (
	"errors"
	"strings"

	"example.org/dbremote/internal/textfile"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// The expression of a conflict rule or a target is written inside a string, and travels to remotes.
// Its comments are left out, since an engine there may end them at another place.

// ruleDialect returns how the expression of a conflict rule is read, with its :old, :local and :remote.
func ruleDialect(engine sqltoken.Dialect) sqltoken.Dialect {
	return filterDialect(engine).WithColonParameters()
}

// targetDialect is that of a target's expression, which is in the remote's own SQL.
var targetDialect = inScript(sqltoken.Mixed()).WithColonParameters()

// ruleExpression reads the string as the expression of a conflict rule.
func (l stringLiteral) ruleExpression(engine sqltoken.Dialect) (string, error) {
	tokens, err := scanExpression(ruleDialect(engine), l.text, ":local + :remote - :old")
	if e, ok := errors.AsType[*Error](err); ok {
		return "", failf(l.offset, "inside this string, %s", e.Cause)
	}
	var sql strings.Builder
	for i, t := range tokens {
		sql.WriteString(l.spaceBefore(tokens, i) + t.Text)
	}
	return sql.String(), nil
}

// targetExpression reads the string as a target's expression, and cuts it at each :column of t.
func (l stringLiteral) targetExpression(t *catalog.Table) ([]catalog.ExpressionPart, error) {
	tokens, err := scanExpression(targetDialect, l.text, ":price * :qty")
	if e, ok := errors.AsType[*Error](err); ok {
		return nil, failf(l.offsetOf(e.offset), "inside this string, %s", e.Cause)
	}
	var parts []catalog.ExpressionPart
	var sql strings.Builder
	for i, token := range tokens {
		sql.WriteString(l.spaceBefore(tokens, i))
		// After an operand, ? is an operator of PostgreSQL's.
		isPlaceholder := token.Is("?") && !tokens.At(i-1).EndsOperand()
		switch {
		case isPlaceholder, token.Kind == sqltoken.Parameter && token.Text[0] != ':':
			return nil, failf(l.offsetOf(token.Offset),
				"an expression has no parameters but the source's columns: write :name for one")
		case token.Kind != sqltoken.Parameter:
			sql.WriteString(token.Text)
		case t.Column(token.Name()) < 0:
			return nil, noColumn(t, name{l.offsetOf(token.Offset), token.Name()})
		default:
			parts = append(parts, catalog.ExpressionPart{SQL: sql.String(), Column: t.Columns[t.Column(token.Name())].ID})
			sql.Reset()
		}
	}
	if sql.Len() > 0 {
		parts = append(parts, catalog.ExpressionPart{SQL: sql.String()})
	}
	return parts, nil
}

// scanExpression refuses what would not be one value when put between parentheses.
func scanExpression(d sqltoken.Dialect, sql, example string) (tokens sqltoken.Tokens, err error) {
	for s, depth := newScanner(d, sql, 0), 0; len(tokens) <= maxTokens; {
		t, err := s.next()
		if err != nil {
			return nil, err
		}
		depth += t.Nesting()
		switch {
		case t.Kind == sqltoken.End && depth == 0 && tokens != nil:
			return tokens, nil
		case t.Kind == sqltoken.End, depth < 0, t.Is(";"), t.Is(",") && depth == 0:
			return nil, failf(t.Offset, "there must be one expression with its parentheses paired, such as '%s'", example)
		case depth > maxNesting:
			return nil, checkDepth(depth, t)
		}
		tokens = append(tokens, t)
	}
	return nil, failf(0, "an expression may hold %d words and signs: simplify it", maxTokens)
}

// spaceBefore returns what was typed before the ith token of the string, or one space if that was more than plain spaces.
func (l stringLiteral) spaceBefore(tokens sqltoken.Tokens, i int) string {
	if i == 0 {
		return ""
	}
	if gap := l.text[tokens[i-1].End():tokens[i].Offset]; strings.Trim(gap, " \t\r\n") == "" {
		return textfile.UnixLines(gap)
	}
	return " "
}

// offsetOf returns where a byte of the string's text stands in the script, which has its quotes doubled.
func (l stringLiteral) offsetOf(i int) int { return l.offset + 1 + i + strings.Count(l.text[:i], "'") }

// targetExpressionText spells an expression with the present names of t's columns. It is not ok if one of them is gone.
func targetExpressionText(t *catalog.Table, parts []catalog.ExpressionPart) (text string, ok bool) {
	var sql strings.Builder
	for i, p := range parts {
		sql.WriteString(p.SQL)
		if p.Column == 0 {
			continue
		}
		position := t.Position(p.Column)
		if position < 0 {
			return "", false
		}
		column, following := t.Columns[position].Name, ""
		if i+1 < len(parts) {
			following = parts[i+1].SQL
		}
		bare := newScanner(targetDialect, ":"+column+following, 0).Next()
		if quoteName(column) != column || bare.Text != ":"+column {
			column = sqltoken.QuoteName(column)
		}
		sql.WriteString(":" + column)
	}
	return sql.String(), true
}
