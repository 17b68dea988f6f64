package syntax

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

var (
	// textFunctions take their arguments as text.
	textFunctions = strings.Fields("concat concat_ws glob hex instr length like lower ltrim octet_length replace rtrim " +
		"substr substring trim unhex unicode upper")
	// exactFunctions neither round nor format. Any function that is in neither list may differ between versions.
	exactFunctions = strings.Fields("abs ceil ceiling char coalesce floor if ifnull iif likelihood likely max min nullif sign trunc " +
		"typeof unlikely zeroblob json_array_length json_extract json_type json_valid jsonb_extract")
	// operatorWords may stand before a parenthesis without calling anything.
	operatorWords = strings.Fields("and between case cast else escape from in is not or then when")
)

// Unstable names a part of an expression whose result differs between versions of SQLite, or returns "".
// isReal says whether a name is that of a column of reals.
func Unstable(ts Tokens, isReal func(column string) bool) string {
	inType := false
	for i, t := range ts {
		inType = t.Is("AS") || inType && t.IsName()
		name, next := catalog.Fold(t.Name()), ts.At(i+1)
		switch {
		case inType:
		case t.IsName() && next.Is("("):
			if !slices.Contains(textFunctions, name) && !slices.Contains(exactFunctions, name) && !t.Is(operatorWords...) {
				return name + "()"
			}
		case t.Is("-") && next.Is(">") && !ts.At(i+2).Is(">"):
			return "the operator ->"
		case t.IsName() && isReal(name) || t.Kind == sqltoken.Number && strings.Contains(t.Text, "."):
			if isTakenAsText(ts, i) {
				return t.Text + " as text"
			}
		}
	}
	return ""
}

func isTakenAsText(ts Tokens, i int) bool {
	before, after := ts.At(i-1), ts.At(i+1)
	joined := before.Is("|") && ts.At(i-2).Is("|") || after.Is("|") && ts.At(i+2).Is("|")
	cast := after.Is("AS") && ts.At(i+2).Is("TEXT", "VARCHAR", "CHAR", "CLOB", "BLOB")
	return joined || cast || before.Is("(") && ts.At(i-2).Is(textFunctions...) && after.Is(",", ")")
}

// MayVary reports whether two builds of SQLite may disagree on an expression for some values: it
// calls a function, which an application can replace, or it may convert between reals and text.
func MayVary(ts Tokens) bool {
	for i, t := range ts {
		call := t.IsName() && ts.At(i+1).Is("(") && !t.Is(operatorWords...)
		if call || t.Is("CAST", "LIKE", "GLOB", "|") || t.Is("-") && ts.At(i+1).Is(">") {
			return true
		}
	}
	return false
}
