package cli

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A harmlessWriter spells out what a terminal would obey, since names, values and
// file names come from users and from the link. All output passes through one, except a redirected dump.
// It leaves JSON valid, and means the same there.
type harmlessWriter struct {
	w io.Writer
	// partial is the start of a character that the next write completes.
	partial []byte
	err     error
}

func (h *harmlessWriter) Write(p []byte) (int, error) {
	text := append(h.partial, p...) //nolint:gocritic // partial is replaced below
	whole := len(text)
	for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	h.partial = text[whole:]
	if h.err == nil {
		_, h.err = io.WriteString(h.w, spellOut(string(text[:whole]), "\n\t"))
	}
	if h.err != nil {
		return 0, h.err
	}
	return len(p), nil
}

// oneLine also keeps text from forging a line or a column.
func oneLine(text string) string { return spellOut(text, "") }

func spellOut(text, keep string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case obeyed(r) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// obeyed covers the control characters, and those that break or reorder a line.
func obeyed(r rune) bool {
	return unicode.IsControl(r) || r >= '\u2028' && r <= '\u202e' || r >= '\u2066' && r <= '\u2069'
}
