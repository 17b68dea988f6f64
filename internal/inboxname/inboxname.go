// Package inboxname has the one rule for the addresses of inboxes and the names of what is put in them.
// It is the same on all kinds of link, so that no name can leave its folder, end a command or start a header.
package inboxname

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxSize is the longest name in bytes, which is what file systems allow.
const MaxSize = 255

// Remedy tells a person what is valid.
const Remedy = "use up to 255 bytes, with no slash, control character or outer space"

// Valid reports whether every kind of link can take the name.
func Valid(name string) bool {
	leavesFolder := strings.Trim(name, ".") == "" || strings.ContainsAny(name, `/\`)
	isPlainText := utf8.ValidString(name) && !strings.ContainsFunc(name, unicode.IsControl) && strings.TrimSpace(name) == name
	return !leavesFolder && isPlainText && len(name) <= MaxSize
}
