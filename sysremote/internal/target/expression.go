package target

import (
	"regexp"
	"strings"
	"sync"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// compile has the database prepare an expression. Its results are cast to resultType, unless that is empty.
func compile(db engine.Targets, def *catalog.TargetDefinition, title string, e catalog.TargetExpression, resultType string) (engine.Formula, error) {
	expression := engine.Expression{Pieces: []string{""}}
	for _, part := range e.Parts {
		if expression.Pieces[len(expression.Pieces)-1] += part.SQL; part.Column == 0 {
			continue
		}
		i := def.Source.Position(part.Column)
		t := sourceType(def, i, def.Forms[i].Type)
		if t.Portable == portable.Any {
			t.Portable = portable.Text
		}
		sqlType, err := db.Type(t)
		if err != nil {
			return nil, err
		}
		expression.Pieces = append(expression.Pieces, "")
		expression.Operands = append(expression.Operands, engine.Operand{Column: i, Type: sqlType})
	}
	formula, err := db.Formula(expression, resultType)
	if refusal := engine.AsConstraintError(err); refusal != nil {
		return nil, cannotWork(title, "give the database what it lacks", "its database refuses the expression %q for %s: %s",
			expressionText(e, def.Source), e.Name, refusal.Reason)
	}
	return formula, err
}

// operands returns the positions of the source columns that an expression reads.
func operands(e catalog.TargetExpression, source *catalog.Table) (columns []int) {
	for _, part := range e.Parts {
		if part.Column != 0 {
			columns = append(columns, source.Position(part.Column))
		}
	}
	return columns
}

var needsNoQuotes = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
})

// expressionText returns an expression as a person would write it, with the present names of the source's columns.
func expressionText(e catalog.TargetExpression, source *catalog.Table) string {
	var text strings.Builder
	for _, part := range e.Parts {
		if text.WriteString(part.SQL); part.Column == 0 {
			continue
		}
		name := source.Columns[source.Position(part.Column)].Name
		if !needsNoQuotes().MatchString(name) {
			name = portable.Quote(name)
		}
		text.WriteString(":" + name)
	}
	return text.String()
}
