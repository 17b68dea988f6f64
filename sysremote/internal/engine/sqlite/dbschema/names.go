package dbschema

import "example.org/dbremote/sysremote/internal/catalog"

// Prefix starts the name of everything that the agent adds.
const Prefix = "sysremote"

// HasPrefix ignores letter case, as SQL does in names.
func HasPrefix(name, start string) bool {
	return catalog.SameName(name[:min(len(name), len(start))], start)
}

// IsApplicationName reports whether an object of that name belongs to the application, and not to SQLite or the agent.
func IsApplicationName(name string) bool {
	return !HasPrefix(name, Prefix) && !HasPrefix(name, "sqlite_")
}

// A NameSet holds names as SQL compares them.
type NameSet map[string]bool

// Add adds a name.
func (s NameSet) Add(name string) { s[catalog.Fold(name)] = true }

// Has reports whether the set has a name, in any letter case.
func (s NameSet) Has(name string) bool { return s[catalog.Fold(name)] }

// NamesOf returns the tables' names.
func NamesOf(tables []*catalog.Table) NameSet {
	names := NameSet{}
	for _, t := range tables {
		names.Add(t.Name)
	}
	return names
}
