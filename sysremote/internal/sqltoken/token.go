package sqltoken

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Kind is a token's class.
type Kind uint8

// The kinds of token.
const (
	End       Kind = iota // any place outside the text
	Word                  // a keyword or a bare name
	Quoted                // a name in quotes
	String                // text in any kind of quotes
	Number                // without its sign
	Blob                  // x'00'
	Parameter             // ?, $1, :name
	Symbol                // :: or any one other character, so ->> is three
	Unclosed              // a quote or a comment that never ends, and all that follows
	Space
	Comment
)

// A Token is a piece of SQL, exactly as it was written.
type Token struct {
	Kind Kind
	Text string
	// Offset is where it starts in the source.
	Offset int
	// Spaced is set if a space or a comment comes before it.
	Spaced bool
}

// End returns the offset that follows t.
func (t Token) End() int { return t.Offset + len(t.Text) }

// Is reports whether t is one of these keywords or symbols.
func (t Token) Is(words ...string) bool {
	return (t.Kind == Word || t.Kind == Symbol) &&
		slices.ContainsFunc(words, func(w string) bool { return len(w) == len(t.Text) && strings.EqualFold(w, t.Text) })
}

// IsName reports whether t is a bare or quoted name.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == Quoted }

// IsBlank reports whether t is a space or a comment.
func (t Token) IsBlank() bool { return t.Kind == Space || t.Kind == Comment }

// Nesting returns what t adds to the depth of parentheses and subscripts.
func (t Token) Nesting() int {
	switch {
	case t.Is("(", "["):
		return 1
	case t.Is(")", "]"):
		return -1
	}
	return 0
}

// EndsOperand reports whether an operator could follow t in an expression.
func (t Token) EndsOperand() bool {
	if t.Kind == Symbol || t.Kind == End {
		return t.Is(")", "]")
	}
	return !t.Is(binaryKeywords...) && !t.Is("NOT", "CASE")
}

// Name returns the name that t spells, without its quotes or a parameter's sign.
// SQLite takes a plain string for a name too. Any other token is returned as it is.
func (t Token) Name() string {
	text := t.Text
	switch {
	case t.Kind == Parameter && !strings.HasPrefix(text, `:"`):
		return text[1:]
	case t.Kind == Parameter:
		return unquote(text[1:])
	case t.Kind == Quoted && hasPrefixFold(text, "u&"):
		return unicodeName(text)
	case t.Kind == Quoted, t.Kind == String && text[0] == '\'':
		return unquote(text)
	}
	return text
}

// Delimiters returns the sign with which an [Unclosed] token opens, and the one that would close it.
func (t Token) Delimiters() (opening, closing string) {
	text := strings.TrimLeft(t.Text, ":&EeUuXx")
	switch text[0] {
	case '/':
		return "/*", "*/"
	case '[':
		return "[", "]"
	case '$':
		return dollarTag(text), dollarTag(text)
	}
	return text[:1], text[:1]
}

func unquote(text string) string {
	quote, inside := text[:1], text[1:len(text)-1]
	if quote == "[" {
		return inside
	}
	return strings.ReplaceAll(inside, quote+quote, quote)
}

// unicodeName decodes U&"d\0061t\+000061" and U&"d!0061ta" UESCAPE '!'.
func unicodeName(text string) string {
	end, escape := quoteEnd(text, len("U&"), false), `\`
	if end < len(text) {
		escape = text[len(text)-2 : len(text)-1]
	}
	var units []uint16
	for rest := unquote(text[len("U&"):end]); rest != ""; {
		var plain string
		plain, rest, _ = strings.Cut(rest, escape)
		units = append(units, utf16.Encode([]rune(plain))...)
		length := len("0061")
		if strings.HasPrefix(rest, "+") {
			length = len("+000061")
		}
		length = min(length, len(rest))
		if strings.HasPrefix(rest, escape) {
			units, rest = append(units, uint16(escape[0])), rest[1:]
		} else if code, err := strconv.ParseInt(rest[:length], 16, 32); err == nil && code > 0xffff {
			units, rest = utf16.AppendRune(units, rune(code)), rest[length:]
		} else if err == nil {
			units, rest = append(units, uint16(code)), rest[length:]
		}
	}
	return string(utf16.Decode(units))
}

// QuoteName returns a name as standard SQL writes it.
func QuoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// QuoteString returns a string as standard SQL writes it.
func QuoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
