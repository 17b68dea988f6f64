package statement

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/internal/textfile"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Limits on a script, far above what a topology of thousands of remotes needs.
const (
	maxBytes      = 4 << 20
	maxStatements = 50_000
	maxTokens     = 50_000
	maxNesting    = 100
)

// The kinds of token in the grammars. A token's value is its source text, quotes
// included, so that a quoted name or a string is never taken for a keyword.
const (
	wordToken   = lexer.TokenType(sqltoken.Word)
	quotedToken = lexer.TokenType(sqltoken.Quoted)
	stringToken = lexer.TokenType(sqltoken.String)
	symbolToken = lexer.TokenType(sqltoken.Symbol)
	// filterToken is the whole expression after WHERE or SUBSCRIBE BY.
	filterToken lexer.TokenType = 1 << 8
)

// scriptDialect is that of the administration language itself, whatever the engine.
var scriptDialect = inScript(sqltoken.Dialect{
	BracketNames: true, BacktickNames: true, FlatComments: true, SlashComments: true, DigitsStartNames: true,
})

// inScript returns how a database's SQL is read inside a script, which any editor may have saved.
func inScript(d sqltoken.Dialect) sqltoken.Dialect {
	d.InvisibleSpaces, d.ReturnEndsComment = true, true
	return d
}

// forDatabase returns SQL that was read from a script as it was typed, but for the spaces, line ends and comments
// that only a script knows. A database would take those for names and operators, or for a comment that goes on.
func forDatabase(d sqltoken.Dialect, sql string) string {
	var text strings.Builder
	text.Grow(len(sql))
	for t := range d.All(sql) {
		switch {
		case t.Kind == sqltoken.Space:
			text.WriteString(strings.Map(plainSpace, textfile.UnixLines(t.Text)))
		case t.Kind != sqltoken.Comment:
			text.WriteString(t.Text)
		case !strings.HasPrefix(t.Text, "//"):
			text.WriteString(textfile.UnixLines(t.Text))
		}
	}
	return text.String()
}

func plainSpace(r rune) rune {
	if r == '\t' || r == '\n' {
		return r
	}
	return ' '
}

func checkText(text string) error {
	if len(text) > maxBytes {
		return failf(0, "a script may hold %d MiB: split it", maxBytes>>20)
	}
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], string(utf8.RuneError)) {
			return failf(i, "this is not UTF-8 text: save the script as plain text in UTF-8")
		}
	}
	return nil
}

// A scanner adds a script's errors and statement ends to the tokenizer.
type scanner struct{ sqltoken.Scanner }

func newScanner(d sqltoken.Dialect, source string, offset int) *scanner {
	return &scanner{sqltoken.Scanner{Dialect: d, Source: source, Offset: offset}}
}

func (s *scanner) next() (sqltoken.Token, error) {
	t := s.Next()
	if i := strings.IndexAny(t.Text, "‘’‚‛“”„‟«»´"); t.Kind == sqltoken.Word && i >= 0 {
		quote, _ := utf8.DecodeRuneInString(t.Text[i:])
		return t, failf(t.Offset+i, `%c is a word processor's quote: type ' around a string, and " around a name`, quote)
	}
	if t.Kind != sqltoken.Unclosed {
		return t, nil
	}
	switch opening, closing := t.Delimiters(); opening[0] {
	case '/':
		return t, failf(t.Offset, "this comment never ends: close it with */")
	case '$':
		return t, failf(t.Offset, "this %.80s is never closed: add another", opening)
	default:
		return t, failf(t.Offset, "this %s is never closed: add a plain %s", opening, closing)
	}
}

// endsStatement reports whether t, which was just read after previous, is a semicolon, a line that says go, or the end.
// A go inside parentheses is a name.
func (s *scanner) endsStatement(previous, t sqltoken.Token, depth int) bool {
	if !t.Is("GO") {
		return t.Kind == sqltoken.End || t.Is(";")
	}
	startsLine := previous.Kind == sqltoken.End || hasLineBreak(s.Source[previous.End():t.Offset])
	return depth == 0 && startsLine && s.atLineEnd()
}

// atLineEnd reports whether at most a semicolon is left of the present line.
func (s *scanner) atLineEnd() bool {
	t := s.Peek()
	return t.Kind == sqltoken.End || t.Is(";") || hasLineBreak(s.Source[s.Offset:t.Offset])
}

func hasLineBreak(text string) bool { return strings.ContainsAny(text, "\r\n") }

// A statementReader collects the tokens of one administration statement.
type statementReader struct {
	*scanner
	// engine is the dialect of the statement's filters.
	engine sqltoken.Dialect
	tokens []lexer.Token
	// last is the latest token, and count says how many there were, those inside filters too.
	last         sqltoken.Token
	count, depth int
}

// readStatement returns the tokens of the next statement, and an EOF token after them.
func readStatement(s *scanner, engine sqltoken.Dialect) ([]lexer.Token, error) {
	r := statementReader{scanner: s, engine: engine}
	for clauses := (clauseFinder{}); ; {
		t, err := r.next()
		if err != nil {
			return nil, err
		}
		if r.endsStatement(r.last, t, r.depth) {
			return append(r.tokens, lexer.EOFToken(lexer.Position{Offset: r.last.End()})), nil
		}
		r.tokens = append(r.tokens, grammarToken(t))
		if err := r.accept(t); err != nil {
			return nil, err
		}
		if clauses.startsFilter(t) {
			if err := r.readFilter(); err != nil {
				return nil, err
			}
		}
	}
}

// accept counts a token against the limits.
func (r *statementReader) accept(t sqltoken.Token) error {
	r.last, r.count, r.depth = t, r.count+1, r.depth+t.Nesting()
	if r.count > maxTokens {
		return failf(r.tokens[0].Pos.Offset, "a statement may hold %d words and signs: split it", maxTokens)
	}
	return checkDepth(r.depth, t)
}

func checkDepth(depth int, t sqltoken.Token) error {
	if depth > maxNesting {
		return failf(t.Offset, "parentheses may be nested %d deep: simplify the expression", maxNesting)
	}
	return nil
}

func grammarToken(t sqltoken.Token) lexer.Token {
	return lexer.Token{Type: lexer.TokenType(t.Kind), Value: t.Text, Pos: lexer.Position{Offset: t.Offset}}
}

// unquote returns what is inside a quoted name or a string.
func unquote(text string) string { return sqltoken.Token{Kind: sqltoken.Quoted, Text: text}.Name() }

// inWord reports whether r may be shown in a name without quotes.
func inWord(r rune) bool {
	return r == '_' || r == '$' || unicode.IsLetter(r) || unicode.IsNumber(r) || unicode.IsMark(r)
}
