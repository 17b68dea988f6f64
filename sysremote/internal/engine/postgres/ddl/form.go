package ddl

import (
	"fmt"
	"slices"

	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A later version of the server may have forms of columns and constraints that would be misread as those that we know.
// Whatever gives a constraint its meaning is in the definition that the server prints, so no word of that may be new.

var (
	knownConstraintKinds = []string{"p", "u", "f", "c", "x"}
	knownConstraintWords = []string{
		"PRIMARY", "KEY", "UNIQUE", "NULLS", "DISTINCT", "INCLUDE", "WITHOUT", "OVERLAPS", "FOREIGN", "REFERENCES", "PERIOD",
		"MATCH", "FULL", "ON", "UPDATE", "DELETE", "CASCADE", "RESTRICT", "SET", "NULL", "DEFAULT",
		"CHECK", "NO", "INHERIT", "EXCLUDE", "USING", "WHERE", "WITH", "TABLESPACE", "INDEX",
		"DEFERRABLE", "INITIALLY", "DEFERRED", "NOT", "VALID", "ENFORCED",
	}
)

// unknownForm says what a table or partition has that this program cannot be sure to understand, or "".
func (r *relation) unknownForm() string {
	const remedy = "its %s %s has a form that this release of dbremote does not know; change it, or upgrade dbremote"
	for _, a := range r.Columns {
		if !slices.Contains([]string{"", "s", "v"}, a.Generated) || !slices.Contains([]string{"", "a", "d"}, a.Identity) {
			return fmt.Sprintf(remedy, "column", a.Name)
		}
	}
	for _, c := range r.Constraints {
		if !slices.Contains(knownConstraintKinds, c.Kind) || c.hasUnknownWord() {
			return fmt.Sprintf(remedy, "constraint", c.Name)
		}
	}
	return ""
}

// hasUnknownWord passes over expressions, which travel whole. The server writes keywords in capitals, and quotes a name that has any.
func (c constraint) hasUnknownWord() bool {
	depth := 0
	for _, t := range Dialect().Scan(c.SQL) {
		switch {
		case t.Is("("):
			depth++
		case t.Is(")"):
			depth--
		case t.Kind != sqltoken.Word || t.Text[0] < 'A' || t.Text[0] > 'Z' || depth > 0 && (c.Kind == "c" || c.Kind == "x"):
		case !slices.Contains(knownConstraintWords, t.Text):
			return true
		}
	}
	return false
}
