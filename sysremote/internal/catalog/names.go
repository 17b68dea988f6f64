package catalog

import (
	"path"
	"slices"
)

// SameName compares names as SQL does, ignoring the case of ASCII letters.
func SameName(a, b string) bool { return len(a) == len(b) && Fold(a) == Fold(b) }

// Fold returns the one spelling of all the names that [SameName] takes as equal.
func Fold(name string) string {
	folded := []byte(name)
	for i, c := range folded {
		if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	return string(folded)
}

// MatchAny reports whether name is one of the patterns or matches one as a glob,
// in any letter case.
func MatchAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(Fold(pattern), Fold(name))
		return matched || SameName(pattern, name)
	})
}
