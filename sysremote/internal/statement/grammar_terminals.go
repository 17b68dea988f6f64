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
	offset int
	text   string
}

func (n *name) Parse(lex *lexer.PeekingLexer) error {
	n.offset = lex.Peek().Pos.Offset
	if lex.Peek().Type == quotedToken {
		n.text = unquote(lex.Next().Value)
		return nil
	}
	if n.text = readAdjacent(lex, "-"); n.text == "" {
		return participle.NextMatch
	}
	return nil
}

func (n name) String() string { return show(n.text) }

// A qualifiedName may have an owner or a schema before it.
type qualifiedName struct {
	Parts []name `parser:"@@ ('.' @@)?"`
}

// name drops the owner.
func (q qualifiedName) name() name { return name{q.Parts[0].offset, q.Parts[len(q.Parts)-1].text} }

func (q qualifiedName) withOwner() string {
	return strings.Join(mapSlice(q.Parts, func(part name) string { return part.text }), ".")
}

// A stringLiteral is a string in single quotes.
type stringLiteral struct {
	offset int
	text   string
}

func (l *stringLiteral) Parse(lex *lexer.PeekingLexer) error {
	if lex.Peek().Type != stringToken {
		return participle.NextMatch
	}
	t := lex.Next()
	*l = stringLiteral{t.Pos.Offset, unquote(t.Value)}
	return nil
}

// A number is kept as it was written.
type number struct {
	offset int
	text   string
}

var decimal = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`) })

func (n *number) Parse(lex *lexer.PeekingLexer) error {
	ahead := *lex
	text := readAdjacent(&ahead, "+-.")
	if !decimal().MatchString(text) {
		return participle.NextMatch
	}
	*n = number{lex.Peek().Pos.Offset, strings.TrimPrefix(text, "+")}
	*lex = ahead
	return nil
}

// inRange returns the number of a clause, which must be whole and in range.
// A clause that says DEFAULT has no number, and gives 0.
func (n *number) inRange(clause string, least, most int) (int, error) {
	if n == nil {
		return 0, nil
	}
	value, err := strconv.Atoi(n.text)
	if err != nil || value < least || value > most {
		return 0, failf(n.offset, "%s takes a whole number from %d to %d", clause, least, most)
	}
	return value, nil
}

// readAdjacent reads words and the given signs up to the first space, and returns them as one text.
func readAdjacent(lex *lexer.PeekingLexer, signs string) string {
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
