package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// An escapingWriter escapes the characters that a terminal would obey, since names, values and
// file names come from users and from the link. All output passes through one, except a redirected dump.
// Its escapes are those of JSON, so JSON output keeps its meaning.
type escapingWriter struct {
	w io.Writer
	// partial is the start of a character that the next write completes.
	partial []byte
	err     error
}

func (e *escapingWriter) Write(p []byte) (int, error) {
	text := append(e.partial, p...) //nolint:gocritic // partial is replaced below
	whole := len(text)
	for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	e.partial = text[whole:]
	if e.err == nil {
		_, e.err = io.WriteString(e.w, escapeControls(string(text[:whole]), "\n\t"))
	}
	if e.err != nil {
		return 0, e.err
	}
	return len(p), nil
}

// oneLine escapes newlines and tabs too, so that text cannot forge a line or a column.
func oneLine(text string) string { return escapeControls(text, "") }

func escapeControls(text, keep string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case isControl(r) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// isControl covers the control characters, and those that break or reorder a line.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069'
}
