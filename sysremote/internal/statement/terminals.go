package statement

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// A name is quoted or bare. A bare one may be a keyword, start with a digit or hold hyphens.
type name struct {
	at   int
	text string
}

func (n *name) Parse(lex *lexer.PeekingLexer) error {
	n.at = lex.Peek().Pos.Offset
	if lex.Peek().Type == quotedToken {
		n.text = unquote(lex.Next().Value)
		return nil
	}
	if n.text = joined(lex, "-"); n.text == "" {
		return participle.NextMatch
	}
	return nil
}

func (n name) String() string { return show(n.text) }

// A qualified name may have an owner or a schema before it.
type qualified struct {
	Parts []name `parser:"@@ ('.' @@)?"`
}

// name drops the owner.
func (q qualified) name() name { return name{q.Parts[0].at, q.Parts[len(q.Parts)-1].text} }

// whole keeps the owner.
func (q qualified) whole() string {
	return strings.Join(each(q.Parts, func(part name) string { return part.text }), ".")
}

// A literal is a string in single quotes.
type literal struct {
	at   int
	text string
}

func (l *literal) Parse(lex *lexer.PeekingLexer) error {
	if lex.Peek().Type != stringToken {
		return participle.NextMatch
	}
	t := lex.Next()
	*l = literal{t.Pos.Offset, unquote(t.Value)}
	return nil
}

// A number is kept as it was written.
type number struct {
	at   int
	text string
}

var decimal = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`) })

func (n *number) Parse(lex *lexer.PeekingLexer) error {
	ahead := *lex
	text := joined(&ahead, "+-.")
	if !decimal().MatchString(text) {
		return participle.NextMatch
	}
	*n = number{lex.Peek().Pos.Offset, strings.TrimPrefix(text, "+")}
	*lex = ahead
	return nil
}

// within returns the number of a clause, which must be whole and in range.
// A clause that says DEFAULT has no number, and gives 0.
func (n *number) within(clause string, least, most int) (int, error) {
	if n == nil {
		return 0, nil
	}
	value, err := strconv.Atoi(n.text)
	if err != nil || value < least || value > most {
		return 0, failf(n.at, "%s takes a whole number from %d to %d", clause, least, most)
	}
	return value, nil
}

// joined takes words and the given signs for as long as no space parts them.
func joined(lex *lexer.PeekingLexer, signs string) string {
	var text strings.Builder
	for next := lex.Peek().Pos.Offset; ; {
		t := *lex.Peek()
		wanted := t.Type == wordToken || t.Type == symbolToken && strings.Contains(signs, t.Value)
		if !wanted || t.Pos.Offset != next {
			return text.String()
		}
		text.WriteString(lex.Next().Value)
		next += len(t.Value)
	}
}
