package portable

import (
	"slices"
	"strings"
	"unicode/utf8"

	"example.org/dbremote/sysremote/internal/change"
)

// A Type says which values a column keeps exactly as they are given.
type Type string

// The types.
const (
	Boolean Type = "boolean" // the integers 0 and 1
	Integer Type = "integer" // 64 bits
	Real    Type = "real"    // 64 bits
	Number  Type = "number"  // integers, and reals that are not integers
	Text    Type = "text"    // valid UTF-8 without NUL
	Padded  Type = "padded"  // Text that compares without its trailing spaces
	Blob    Type = "blob"
	Any     Type = "any"
)

// Holdings are a set of the classes of value that a column holds.
type Holdings int

// The classes of value.
const (
	Bits     Holdings = 1 << iota // 0 and 1
	Integers                      // the other integers
	Reals
	Texts
	Others // text that is not valid UTF-8, or has NUL
	Blobs
	Nulls
)

// Sort returns the class of one value.
func Sort(v change.Value) Holdings {
	switch kind := v.Kind(); {
	case v == change.Int(0), v == change.Int(1):
		return Bits
	case kind == change.Integer:
		return Integers
	case kind == change.Real:
		return Reals
	case kind == change.Blob:
		return Blobs
	case kind != change.Text:
		return Nulls
	case utf8.ValidString(v.Bytes()) && strings.IndexByte(v.Bytes(), 0) < 0:
		return Texts
	}
	return Others
}

// Holding returns the table with types wide enough for the classes of value that each column holds.
// A primary key that holds NULL becomes a unique index.
func (t Table) Holding(held []Holdings) Table {
	t.Columns = slices.Clone(t.Columns)
	for i, c := range t.Columns {
		t.Columns[i].Type = c.Type.widened(held[i])
		if held[i]&Nulls != 0 && slices.Contains(t.Key, c.Name) {
			t.KeyToUniqueIndex()
		}
	}
	return t
}

// KeyToUniqueIndex replaces the primary key by a unique index, which becomes the first and has no name.
func (t *Table) KeyToUniqueIndex() {
	x := Index{Unique: true}
	for _, name := range t.Key {
		x.Columns = append(x.Columns, Term{Name: name})
	}
	t.Key, t.Indexes = nil, append([]Index{x}, t.Indexes...)
}

var classesOf = map[Type]Holdings{
	Boolean: Bits, Integer: Bits | Integers, Real: Reals, Number: Bits | Integers | Reals, Text: Texts, Padded: Texts, Blob: Blobs,
}

// widened returns t if it keeps all that a column holds, and else the narrowest type that does.
func (t Type) widened(held Holdings) Type {
	if t == Any {
		return Any
	}
	for _, candidate := range []Type{t, Integer, Number} {
		if held&^(classesOf[candidate]|Nulls) == 0 {
			return candidate
		}
	}
	return Any
}
