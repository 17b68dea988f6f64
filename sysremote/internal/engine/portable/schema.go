// Package portable describes tables in no engine's SQL, so that one engine can
// build what another exported. Its JSON travels in messages.
package portable

import "fmt"

// A Schema describes some tables as far as every engine can create them.
type Schema struct {
	Tables []Table `json:"tables,omitempty"`
	// Lacks names, a sentence each, what only the exporting engine can create.
	Lacks []string `json:"lacks,omitempty"`
}

// Lack records that something, such as "The trigger f of t", is not described.
func (s *Schema) Lack(format string, args ...any) {
	s.Lacks = append(s.Lacks, fmt.Sprintf(format, args...)+" is left out: it does not translate to the other engine.")
}

// A Table has the name that the catalog gives it.
type Table struct {
	Name    string   `json:"name"`
	Columns []Column `json:"columns"`
	// Key is the primary key, or empty.
	Key []string `json:"key,omitempty"`
	// AutoKey is set if the key is one integer that the database picks.
	AutoKey     bool         `json:"auto_key,omitempty"`
	Indexes     []Index      `json:"indexes,omitempty"`
	ForeignKeys []ForeignKey `json:"foreign_keys,omitempty"`
}

// A Column is a stored column.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Size is a declared length, or a precision and a scale. It is for people to read.
	Size    []int   `json:"size,omitempty"`
	NotNull bool    `json:"not_null,omitempty"`
	Default Default `json:"default,omitzero"`
	// Django is the column's meaning, if it is to hold Django's spelling. The remote sets it.
	Django string `json:"django,omitempty"`
	// Numbered is set if it is no AutoKey, cannot be NULL, and gets the next number of a counter by default.
	Numbered bool `json:"numbered,omitempty"`
}

// An Index has no WHERE clause and no expressions.
type Index struct {
	// Name is empty for a UNIQUE constraint that has none.
	Name    string `json:"name,omitempty"`
	Unique  bool   `json:"unique,omitempty"`
	Columns []Term `json:"columns"`
}

// A Term is one column of an Index.
type Term struct {
	Name       string `json:"name"`
	Descending bool   `json:"descending,omitempty"`
}

// A ForeignKey refers to a table of the same Schema.
type ForeignKey struct {
	Columns    []string `json:"columns"`
	Table      string   `json:"table"`
	References []string `json:"references"`
	// OnUpdate and OnDelete are in standard SQL, such as "SET NULL".
	OnUpdate string `json:"on_update,omitempty"`
	OnDelete string `json:"on_delete,omitempty"`
	// Deferred keys are checked at commit.
	Deferred bool `json:"deferred,omitempty"`
}
