package values

import (
	"encoding/hex"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// AnyType is a domain over text, for a column that holds values of any class, as one of SQLite's may.
const AnyType = "public.sysremote_any"

// anyClass writes a number as 5 or 5.0, a blob as x'00ff', and text that PostgreSQL cannot hold as t'00ff'.
// Other text stands as it is, or in quotes if it would be read as something else. So each string means one
// value, and each value has one string.
type anyClass struct{}

func (anyClass) read(text []byte) change.Value {
	s := string(text)
	if v, ok := readNumberOrHex(s); ok {
		return v
	}
	if needsQuotes(s) {
		s = s[1 : len(s)-1]
	}
	return change.String(s)
}

func (anyClass) write(dst []byte, v change.Value) ([]byte, error) {
	switch s := v.Bytes(); {
	case v.Kind() == change.Blob:
		return append(hex.AppendEncode(append(dst, "x'"...), []byte(s)), '\''), nil
	case v.Kind() != change.Text:
		return appendNumber(dst, v), nil
	case portable.Sort(v) == portable.Others:
		return append(hex.AppendEncode(append(dst, "t'"...), []byte(s)), '\''), nil
	case needsQuotes(s):
		return append(append(append(dst, '\''), s...), '\''), nil
	default:
		return append(dst, s...), nil
	}
}

// needsQuotes reports whether s, inside any number of quotes, is a number or in hexadecimal.
func needsQuotes(s string) bool {
	for len(s) > 2 && s[0] == '\'' && s[len(s)-1] == '\'' {
		s = s[1 : len(s)-1]
	}
	_, marked := readNumberOrHex(s)
	return marked
}

func readNumberOrHex(s string) (change.Value, bool) {
	if len(s) < 3 || s[1] != '\'' || s[len(s)-1] != '\'' {
		return readNumber(s)
	}
	digits := s[2 : len(s)-1]
	raw, err := hex.DecodeString(digits)
	if err != nil || strings.ContainsAny(digits, "ABCDEF") {
		return change.Value{}, false
	}
	if s[0] == 'x' {
		return change.Bytes(raw), true
	}
	v := change.String(string(raw))
	return v, s[0] == 't' && portable.Sort(v) == portable.Others
}
