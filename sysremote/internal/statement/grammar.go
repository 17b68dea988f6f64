package statement

import (
	"errors"
	"io"
	"regexp"
	"slices"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"
)

// maxProbed is how far into a statement an error still lists what was expected. Each candidate costs a parse of all before it.
const maxProbed = 2000

// A grammar parses the tokens of one type of statement into a G.
type grammar[G any] struct{ parser *participle.Parser[G] }

func newGrammar[G any]() grammar[G] {
	// Without backtracking, the parser stops at the very token that is wrong.
	return grammar[G]{participle.MustBuild[G](
		participle.Lexer(tokenKinds{}), participle.CaseInsensitive("Word"), participle.UseLookahead(0))}
}

func (g grammar[G]) parse(tokens []lexer.Token) (*G, error) {
	tree, stop, err := g.parsePrefix(tokens)
	if _, explained := errors.AsType[*Error](err); explained || err == nil {
		return tree, err
	}
	if t := tokens[stop]; stop > maxProbed {
		return nil, unexpected(t, []string{"something else"}).suggesting(t.Value, g.keywords())
	}
	expected := g.expected(tokens[:stop])
	return nil, unexpected(tokens[stop], expected).suggesting(tokens[stop].Value, slices.DeleteFunc(expected, isNoKeyword))
}

// parsePrefix also returns how many tokens the parser took.
func (g grammar[G]) parsePrefix(tokens []lexer.Token) (*G, int, error) {
	source := tokenList(tokens)
	peeker, err := lexer.Upgrade(&source)
	if err != nil {
		return nil, 0, err
	}
	tree, err := g.parser.ParseFromLexer(peeker)
	return tree, peeker.Cursor(), err
}

// expected finds what may follow the tokens by offering the parser a sample of
// each thing, since its own errors speak of Go types and omit optional clauses.
func (g grammar[G]) expected(before []lexer.Token) []string {
	eof := lexer.EOFToken(lexer.Position{})
	takes := func(kind lexer.TokenType, value string) bool {
		_, stop, _ := g.parsePrefix(append(slices.Clip(before), lexer.Token{Type: kind, Value: value}, eof))
		return stop > len(before)
	}
	if takes(filterToken, "1") {
		return []string{"an expression"}
	}
	var expected []string
	offer := func(description string, taken bool) {
		if taken {
			expected = append(expected, description)
		}
	}
	// A place for a name takes any word, keywords and numbers too.
	isName := takes(quotedToken, `"a"`)
	offer("a name", isName)
	offer("a string in single quotes", takes(stringToken, "'a'"))
	if !isName {
		offer("a number", takes(wordToken, "1"))
		for _, keyword := range g.keywords() {
			offer(keyword, takes(wordToken, keyword))
		}
	}
	for _, sign := range []string{"(", ",", ")"} {
		offer(show(sign), takes(symbolToken, sign))
	}
	_, _, err := g.parsePrefix(append(slices.Clip(before), eof))
	offer(show(";"), err == nil)
	return expected
}

func (g grammar[G]) keywords() []string {
	literals := regexp.MustCompile(`"[A-Z]+"`).FindAllString(g.parser.String(), -1)
	slices.Sort(literals)
	return mapSlice(slices.Compact(literals), unquote)
}

func isNoKeyword(description string) bool { return description[0] < 'A' || description[0] > 'Z' }

func unexpected(t lexer.Token, expected []string) *Error {
	found := show(t.Value)
	switch t.Type {
	case lexer.EOF:
		found = "the end of the statement"
	case stringToken:
		found = "a string" // It may be a password.
	case quotedToken:
		found = "the quoted name " + show(unquote(t.Value))
	}
	return failf(t.Pos.Offset, "expected %s, but found %s", joinWords(expected, "or"), found)
}

// tokenKinds names the scanner's kinds of token for the grammars.
type tokenKinds struct{}

func (tokenKinds) Symbols() map[string]lexer.TokenType {
	return map[string]lexer.TokenType{"EOF": lexer.EOF, "Word": wordToken, "Quoted": quotedToken, "String": stringToken}
}

// Lex is never needed: the grammars are given tokens, not text.
func (tokenKinds) Lex(string, io.Reader) (lexer.Lexer, error) { return nil, errors.ErrUnsupported }

// A tokenList feeds a parser. It ends with an EOF token.
type tokenList []lexer.Token

func (l *tokenList) Next() (lexer.Token, error) {
	t := (*l)[0]
	*l = (*l)[1:]
	return t, nil
}
