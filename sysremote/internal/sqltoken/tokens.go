package sqltoken

import (
	"slices"
	"strings"
)

// Tokens are a stretch of SQL, without its spaces and comments.
type Tokens []Token

// At returns the ith token, or one of the kind [End].
func (ts Tokens) At(i int) Token {
	if i < 0 || i >= len(ts) {
		return Token{}
	}
	return ts[i]
}

// From returns the tokens from the ith on, if there are any.
func (ts Tokens) From(i int) Tokens { return ts[min(i, len(ts)):] }

// String returns the SQL with one space wherever spaces or comments parted two tokens. It means what the source does.
func (ts Tokens) String() string {
	var b strings.Builder
	for i, t := range ts {
		if t.Spaced && i > 0 {
			b.WriteByte(' ')
		}
		b.WriteString(t.Text)
	}
	return b.String()
}

// Has reports whether one of the words stands anywhere in ts.
func (ts Tokens) Has(words ...string) bool {
	return slices.ContainsFunc(ts, func(t Token) bool { return t.Is(words...) })
}

// Index returns where one of the words first stands outside parentheses, or len(ts).
func (ts Tokens) Index(words ...string) int {
	depth := 0
	for i, t := range ts {
		if depth == 0 && t.Is(words...) {
			return i
		}
		depth = max(depth+t.Nesting(), 0)
	}
	return len(ts)
}

// Group returns what is inside the first parentheses, and what follows them.
func (ts Tokens) Group() (inside, rest Tokens) {
	open := ts.Index("(")
	if open == len(ts) {
		return nil, nil
	}
	rest = ts[open+1:]
	end := rest.Index(")")
	return rest[:end], rest.From(end + 1)
}

// Split cuts ts at each separator outside parentheses, and drops empty parts.
func (ts Tokens) Split(separator string) []Tokens {
	var parts []Tokens
	for len(ts) > 0 {
		end := ts.Index(separator)
		if end > 0 {
			parts = append(parts, ts[:end])
		}
		ts = ts.From(end + 1)
	}
	return parts
}

// Heads returns the name that each item of a list starts with.
func (ts Tokens) Heads() []string {
	var names []string
	for _, item := range ts.Split(",") {
		for len(item) > 1 && item[0].Is("(") {
			item = item[1:]
		}
		names = append(names, item[0].Name())
	}
	return names
}

// Calls reports whether a name stands before a parenthesis, as in the call of a function.
// If functions are given, it must be one of them.
func (ts Tokens) Calls(functions ...string) bool {
	for i, t := range ts {
		if t.IsName() && ts.At(i+1).Is("(") && (functions == nil || t.Is(functions...)) {
			return true
		}
	}
	return false
}
