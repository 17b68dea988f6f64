package syntax

import (
	"fmt"
	"slices"
	"strings"
)

// Commas joins the items of a list.
func Commas(items []string) string { return strings.Join(items, ", ") }

// Repeated returns a list of n equal items.
func Repeated(item string, n int) string { return Commas(slices.Repeat([]string{item}, n)) }

// InsertInto returns an INSERT with a parameter for each column.
func InsertInto(table string, columns []string) string {
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", table, Commas(columns), Repeated("?", len(columns)))
}

// Collate returns a COLLATE clause after a space, or "" if there is no name.
func Collate(name string) string {
	if name == "" {
		return ""
	}
	return " COLLATE " + Quote(name)
}

// SameText is [Same] for parts of a statement.
func SameText[T fmt.Stringer](a, b T) bool { return Same(a.String(), b.String()) }
