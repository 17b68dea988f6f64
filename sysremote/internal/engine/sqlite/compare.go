package sqlite

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// An affinity is the type that a column converts values to, where nothing is lost by it.
type affinity uint8

const (
	noAffinity affinity = iota
	textAffinity
	numericAffinity
	integerAffinity
	realAffinity
)

// String returns a declared type that has the affinity.
func (a affinity) String() string { return [...]string{"BLOB", "TEXT", "NUMERIC", "INT", "REAL"}[a] }

// keeps reports whether a column stores unchanged every value that one of the other affinity can hold.
func (a affinity) keeps(other affinity) bool {
	numeric := func(a affinity) bool { return a == numericAffinity || a == integerAffinity }
	return a == other || a == noAffinity || numeric(a) && numeric(other)
}

// typeHas returns a function that reports whether a declared type contains one of some lower-case parts.
func typeHas(declared string) func(parts ...string) bool {
	declared = catalog.Fold(declared)
	return func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
}

// affinityOf follows the rules in SQLite's "Datatypes", in their order.
func affinityOf(declared string, strict bool) affinity {
	has := typeHas(declared)
	switch {
	case has("int"):
		return integerAffinity
	case has("char", "clob", "text"):
		return textAffinity
	case has("blob") || declared == "" || strict && catalog.SameName(declared, "any"):
		return noAffinity
	case has("real", "floa", "doub"):
		return realAffinity
	default:
		return numericAffinity
	}
}

// strictAccepts reports whether the column of a STRICT table stores v without converting it.
func (c *column) strictAccepts(v change.Value) bool {
	switch c.affinity {
	case integerAffinity:
		return v.Kind() <= change.Integer
	case realAffinity:
		return v.Kind() <= change.Real
	case textAffinity:
		return v.Kind() <= change.Text
	default:
		return v.Kind() == change.Null || v.Kind() == change.Blob || hasPrefix(c.declared, "any")
	}
}

// A comparison is how a column tells values apart.
type comparison struct {
	affinity  affinity
	collation string
}

func (c comparison) collates(name string) bool { return strings.EqualFold(c.collation, name) }

// builtIn reports whether the collation is one of SQLite's own.
func (c comparison) builtIn() bool {
	return slices.ContainsFunc([]string{"", "BINARY", "NOCASE", "RTRIM"}, c.collates)
}

// comparisons returns the comparison of each of the table's columns.
func (e expressions) comparisons() []comparison {
	if len(e.compared) != len(e.table.Columns) {
		s := e.currentSchema()
		e.compared = mapped(e.table.Columns, func(c catalog.Column) comparison { return s.columns[s.column(c.Name)].comparison })
	}
	return e.compared
}

var numeral = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)

// convert returns v as a column with that affinity stores it. SQLite itself
// converts between reals and text, since it rounds differently from Go.
func convert(db *conn.Conn, a affinity, v change.Value) change.Value {
	switch kind := v.Kind(); {
	case a == noAffinity:
		return v
	case a == textAffinity && kind == change.Integer:
		return change.String(v.String())
	case a == textAffinity && kind == change.Real:
		return cast(db, "SELECT CAST(? AS TEXT)", v)
	case a == textAffinity:
		return v
	case kind == change.Text:
		v = parseNumber(db, v)
	}
	if a != realAffinity {
		return integral(v)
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

// integral returns a real as an integer, if one is equal to it.
func integral(v change.Value) change.Value {
	if f := v.Float(); v.Kind() == change.Real && f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64 {
		return change.Int(int64(f))
	}
	return v
}

func canonical(db *conn.Conn, c comparison, v change.Value) change.Value {
	switch v = convert(db, c.affinity, v); {
	case v.Kind() != change.Text || c.collation == "":
		return integral(v)
	case c.collates("NOCASE"):
		// SQLite compares no further than a NUL, and then only the lengths.
		before, after, cut := strings.Cut(v.Bytes(), "\x00")
		if cut {
			return change.String(catalog.Fold(before) + strings.Repeat("\x00", 1+len(after)))
		}
		return change.String(catalog.Fold(before))
	case c.collates("RTRIM"):
		return change.String(strings.TrimRight(v.Bytes(), " "))
	default:
		return v
	}
}

func (e expressions) Canonical(column int, v change.Value) change.Value {
	return canonical(e.db.conn, e.comparisons()[column], v)
}

func (e expressions) Compare(column int, a, b change.Value) int {
	c := e.comparisons()[column]
	a, b = canonical(e.db.conn, c, a), canonical(e.db.conn, c, b)
	switch x, y := a.Kind(), b.Kind(); {
	case x == change.Integer && y == change.Real:
		return compareMixed(a.Int(), b.Float())
	case x == change.Real && y == change.Integer:
		return -compareMixed(b.Int(), a.Float())
	case x != y:
		return cmp.Compare(x, y)
	case x == change.Integer:
		return cmp.Compare(a.Int(), b.Int())
	case x == change.Real:
		return cmp.Compare(a.Float(), b.Float())
	case x == change.Text && !c.collates("NOCASE") && !c.collates("RTRIM"):
		encoding := e.db.conn.Encoding()
		return strings.Compare(encoding.Encode(a.Bytes()), encoding.Encode(b.Bytes()))
	default:
		return strings.Compare(a.Bytes(), b.Bytes())
	}
}

// compareMixed compares an integer with a real that is equal to no integer. As floats they are equal only at 2⁶³.
func compareMixed(n int64, f float64) int {
	if float64(n) <= f {
		return -1
	}
	return 1
}
