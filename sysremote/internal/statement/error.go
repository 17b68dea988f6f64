package statement

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.org/dbremote/internal/suggest"
)

// An Error says where a script went wrong, and why.
type Error struct {
	// Line and Column count from 1, the column in characters.
	Line, Column int
	Cause        string
	// Suggestion is the keyword or name that was probably meant, or empty.
	Suggestion string

	offset int
	err    error
}

// Error returns one line that is safe to print on a terminal.
func (e *Error) Error() string {
	text := fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Cause)
	if e.Suggestion != "" {
		text += "; did you mean " + show(e.Suggestion) + "?"
	}
	return text
}

// Unwrap returns the error of the [Checker], if that is what refused the statement.
func (e *Error) Unwrap() error { return e.err }

// failf returns an error at that byte of the script.
func failf(offset int, format string, args ...any) *Error {
	return &Error{offset: offset, Cause: printable(fmt.Sprintf(format, args...))}
}

// suggesting adds the known word that is nearest to word, if any is near.
func (e *Error) suggesting(word string, known []string) *Error {
	e.Suggestion, _ = suggest.Closest(word, known)
	return e
}

// locate sets the line and column.
func (e *Error) locate(text string) {
	var p position
	p.advance(text, e.offset)
	e.Line, e.Column = p.line, p.column
}

// A position is a byte of a script, with its line and column.
type position struct{ offset, line, column int }

// advance moves on to a later byte. A line may end in LF, CRLF or CR.
func (p *position) advance(text string, offset int) {
	passed := text[p.offset:offset]
	ends := strings.Count(passed, "\n") + strings.Count(passed, "\r") - strings.Count(passed, "\r\n")
	if ends > 0 || p.offset == 0 {
		p.column = 1
	}
	p.offset, p.line = offset, max(p.line, 1)+ends
	p.column += utf8.RuneCountInString(passed[strings.LastIndexAny(passed, "\r\n")+1:])
}

// printable keeps the user's text from breaking the line or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

// show returns a name as a message gives it.
func show(name string) string {
	const longest = 80
	if utf8.RuneCountInString(name) > longest {
		return fmt.Sprintf("%.*q...", longest, name)
	}
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !inWord(r) && r != '-' }) {
		return strconv.Quote(name)
	}
	return name
}

// joinWords joins items as a sentence does, with a word before the last.
func joinWords(items []string, last string) string {
	const most = 12
	if len(items) > most {
		items = append(items[:most-1:most-1], fmt.Sprintf("%d more", len(items)-most+1))
	}
	if len(items) < 2 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:len(items)-1], ", ") + " " + last + " " + items[len(items)-1]
}

// mapSlice returns what f makes of each item.
func mapSlice[T, U any](items []T, f func(T) U) []U {
	var results []U
	for _, item := range items {
		results = append(results, f(item))
	}
	return results
}
