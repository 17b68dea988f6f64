package dbschema

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// An Affinity is the type that a column converts values to, where nothing is lost by it.
type Affinity uint8

// The affinities. The numeric ones come last.
const (
	NoAffinity Affinity = iota
	TextAffinity
	NumericAffinity
	IntegerAffinity
	RealAffinity
)

// String returns a declared type that has the affinity.
func (a Affinity) String() string { return [...]string{"BLOB", "TEXT", "NUMERIC", "INT", "REAL"}[a] }

// Keeps reports whether a column stores unchanged every value that one of the other affinity can hold.
func (a Affinity) Keeps(other Affinity) bool {
	numeric := func(a Affinity) bool { return a == NumericAffinity || a == IntegerAffinity }
	return a == other || a == NoAffinity || numeric(a) && numeric(other)
}

// TypeHas returns a function that reports whether a declared type contains one of some lower-case parts.
func TypeHas(declared string) func(parts ...string) bool {
	declared = catalog.Fold(declared)
	return func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
}

// AffinityOf follows the rules in SQLite's "Datatypes", in their order.
func AffinityOf(declared string, strict bool) Affinity {
	has := TypeHas(declared)
	switch {
	case has("int"):
		return IntegerAffinity
	case has("char", "clob", "text"):
		return TextAffinity
	case has("blob") || declared == "" || strict && catalog.SameName(declared, "any"):
		return NoAffinity
	case has("real", "floa", "doub"):
		return RealAffinity
	default:
		return NumericAffinity
	}
}

// StrictAccepts reports whether the column of a STRICT table stores v without converting it.
func (c *Column) StrictAccepts(v change.Value) bool {
	switch c.Affinity {
	case IntegerAffinity:
		return v.Kind() <= change.Integer
	case RealAffinity:
		return v.Kind() <= change.Real
	case TextAffinity:
		return v.Kind() <= change.Text
	default:
		return v.Kind() == change.Null || v.Kind() == change.Blob || HasPrefix(c.Declared, "any")
	}
}

// A Comparison is how a column tells values apart.
type Comparison struct {
	Affinity  Affinity
	Collation string
}

// Collates reports whether the collation has that name.
func (c Comparison) Collates(name string) bool { return strings.EqualFold(c.Collation, name) }

// BuiltIn reports whether the collation is one of SQLite's own.
func (c Comparison) BuiltIn() bool {
	return slices.ContainsFunc([]string{"", "BINARY", "NOCASE", "RTRIM"}, c.Collates)
}

var numeral = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// Convert returns v as a column with that affinity stores it. SQLite itself
// converts between reals and text, since it rounds differently from Go.
func Convert(db *conn.Conn, a Affinity, v change.Value) change.Value {
	switch kind := v.Kind(); {
	case a == NoAffinity:
		return v
	case a == TextAffinity && kind == change.Integer:
		return change.String(v.String())
	case a == TextAffinity && kind == change.Real:
		return cast(db, "SELECT CAST(? AS TEXT)", v)
	case a == TextAffinity:
		return v
	case kind == change.Text:
		v = parseNumber(db, v)
	}
	if a != RealAffinity {
		return Integral(v)
	}
	if v.Kind() == change.Integer {
		return change.Float(float64(v.Int()))
	}
	return v
}

// parseNumber returns the number that a text spells, or else the text.
func parseNumber(db *conn.Conn, v change.Value) change.Value {
	text := strings.Trim(v.Bytes(), " \t\n\v\f\r")
	if !numeral.MatchString(text) {
		return v
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return change.Int(n)
	}
	return cast(db, "SELECT CAST(? AS REAL)", v)
}

// cast returns v if the query fails. That happens only when memory has run out, which the next statement reports.
func cast(db *conn.Conn, sql string, v change.Value) change.Value {
	if converted, err := db.Value(sql, v); err == nil {
		return converted
	}
	return v
}

// Integral returns a real as an integer, if one is equal to it.
func Integral(v change.Value) change.Value {
	if f := v.Float(); v.Kind() == change.Real && f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 {
		return change.Int(int64(f))
	}
	return v
}

// Canonical returns one value for all that a comparison takes as equal to v.
func Canonical(db *conn.Conn, c Comparison, v change.Value) change.Value {
	switch v = Convert(db, c.Affinity, v); {
	case v.Kind() != change.Text || c.Collation == "":
		return Integral(v)
	case c.Collates("NOCASE"):
		return change.String(FoldNoCase(v.Bytes()))
	case c.Collates("RTRIM"):
		return change.String(strings.TrimRight(v.Bytes(), " "))
	default:
		return v
	}
}

// PortableType is what a column so declared most likely holds. RefineTypes finds out.
func (c Column) PortableType() portable.Type {
	has := TypeHas(c.Declared)
	switch {
	case c.Affinity == IntegerAffinity:
		return portable.Integer
	case c.Affinity == RealAffinity:
		return portable.Real
	case c.Affinity == TextAffinity, has("date", "time", "json", "uuid"):
		return portable.Text
	case has("blob"):
		return portable.Blob
	case has("bool"):
		return portable.Boolean
	case has("num", "dec", "money"):
		return portable.Number
	}
	return portable.Any
}

// FoldNoCase returns one text for all that NOCASE takes as equal to s. SQLite compares no further than a NUL, and then only the lengths.
func FoldNoCase(s string) string {
	before, _, _ := strings.Cut(s, "\x00")
	return catalog.Fold(before) + strings.Repeat("\x00", len(s)-len(before))
}
