package syntax

import (
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Constant returns what a name means where no column has it: a truth value or a string.
func Constant(t Token) string {
	if t.Is("TRUE", "FALSE") {
		return t.Text
	}
	return Text(t.Name())
}

// Expression scans what a user wrote, and makes sure that it stays inside any
// parentheses that are put around it.
func Expression(sql string) (Tokens, error) {
	ts := Scan(sql)
	switch {
	case len(ts) == 0:
		return nil, errors.New("it is empty")
	case strings.ContainsRune(sql, 0):
		return nil, errors.New("it holds a NUL character")
	case ts[len(ts)-1].Kind == sqltoken.Unclosed:
		return nil, errors.New("a quote is not closed")
	case ts.Has(";"):
		return nil, errors.New("it holds a semicolon")
	case !balanced(ts):
		return nil, errors.New("its parentheses do not match")
	}
	return ts, nil
}

func balanced(ts Tokens) bool {
	depth := 0
	for _, t := range ts {
		if depth += t.Nesting(); depth < 0 {
			return false
		}
	}
	return depth == 0
}

// ReadsClock reports whether an expression asks a date function for the present time or time zone.
func ReadsClock(ts Tokens) bool {
	for i, t := range ts {
		if !t.Is("date", "time", "datetime", "julianday", "unixepoch", "strftime", "timediff") || !ts.At(i+1).Is("(") {
			continue
		}
		inside, _ := ts[i:].Group()
		if n := len(inside.Split(",")); n == 0 || n == 1 && t.Is("strftime") {
			return true
		}
		if slices.ContainsFunc(inside, func(t Token) bool {
			return t.Kind == String && slices.Contains([]string{"now", "localtime", "utc"}, catalog.Fold(t.Name()))
		}) {
			return true
		}
	}
	return false
}
