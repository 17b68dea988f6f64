// Package change holds the data that is replicated, in one form for every engine. A [Value] is one
// column of a [Row], and a [Change] is one entry of a log: a write to a row, a commit or an instruction.
package change

import (
	"encoding/hex"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
	"unsafe"
)

// Kind is a value's storage class. The numbers are part of the message format.
type Kind uint8

// The kinds. Absent is no value: it stands for a column that a row leaves out.
const (
	Absent Kind = iota
	Null
	Integer
	Real
	Text
	Blob
)

// Edit is no value either, and no table ever has one. In a logged row it stands for a large value: see package delta.
const Edit Kind = 7

// A Value is one column of one row. == is exact: it tells 1 from 1.0, 0.0 from
// -0.0, 'a' from 'A' and text from a blob. The zero Value is Absent.
type Value struct {
	bytes string
	bits  uint64
	kind  Kind
}

// NullValue returns SQL's NULL.
func NullValue() Value { return Value{kind: Null} }

// Int returns an integer.
func Int[T ~int | ~int64 | ~uint32](n T) Value { return Value{kind: Integer, bits: uint64(n)} }

// Bool returns 1 or 0.
func Bool(b bool) Value {
	if b {
		return Int(1)
	}
	return Int(0)
}

// Float returns a real.
func Float(f float64) Value { return Value{kind: Real, bits: math.Float64bits(f)} }

// String returns text, which need not be valid UTF-8 and may hold NUL.
func String(s string) Value { return Value{kind: Text, bytes: s} }

// Bytes returns a blob that holds a copy of b.
func Bytes(b []byte) Value { return BlobOf(string(b)) }

// Borrow returns a blob that shares the memory of b. The caller must never change b again.
func Borrow(b []byte) Value { return BlobOf(unsafe.String(unsafe.SliceData(b), len(b))) }

// BlobOf returns a blob that holds the bytes of s.
func BlobOf(s string) Value { return Value{kind: Blob, bytes: s} }

// EditOf returns the [Edit] with these bytes.
func EditOf(s string) Value { return Value{kind: Edit, bytes: s} }

// Kind returns the storage class.
func (v Value) Kind() Kind { return v.kind }

// Present reports whether v is a value, NULL included.
func (v Value) Present() bool { return v.kind != Absent }

// Int returns an Integer's number.
func (v Value) Int() int64 { return int64(v.bits) }

// Float returns a Real's number.
func (v Value) Float() float64 { return math.Float64frombits(v.bits) }

// Bytes returns the content of a Text or a Blob.
func (v Value) Bytes() string { return v.bytes }

// String returns v as a SQL literal that is safe to show on a terminal.
func (v Value) String() string {
	switch v.kind {
	case Null:
		return "NULL"
	case Integer:
		return strconv.FormatInt(v.Int(), 10)
	case Real:
		return realLiteral(v.Float())
	case Text:
		return textLiteral(v.bytes)
	case Blob:
		return "x'" + hex.EncodeToString([]byte(v.bytes)) + "'"
	case Edit:
		return "(an edit of a large value)"
	default:
		return "DEFAULT"
	}
}

func realLiteral(f float64) string {
	if math.IsNaN(f) {
		return "(9e999 - 9e999)"
	}
	if math.IsInf(f, 0) {
		return strconv.Itoa(int(math.Copysign(9, f))) + "e999"
	}
	s := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(s, ".e") {
		s += ".0"
	}
	return s
}

func textLiteral(s string) string {
	if !utf8.ValidString(s) {
		return "CAST(" + BlobOf(s).String() + " AS TEXT)"
	}
	var b strings.Builder
	writeText(&b, s)
	return b.String()
}

// maxConcatenated is the most control characters that are joined in one chain of ||. Each adds two to
// the depth of the expression, which SQLite limits to 1,000.
const maxConcatenated = 100

// writeText writes a text literal. If it has many control characters, it writes two halves in parentheses.
func writeText(b *strings.Builder, s string) {
	if !hasManyControls(s) {
		writeConcatenation(b, s)
		return
	}
	half := len(s) / 2
	for !utf8.RuneStart(s[half]) {
		half--
	}
	b.WriteByte('(')
	writeText(b, s[:half])
	b.WriteString(") || (")
	writeText(b, s[half:])
	b.WriteByte(')')
}

func hasManyControls(s string) bool {
	n := 0
	for _, r := range s {
		if isControl(r) {
			if n++; n > maxConcatenated {
				return true
			}
		}
	}
	return false
}

func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

func writeConcatenation(b *strings.Builder, s string) {
	b.WriteByte('\'')
	for _, r := range s {
		switch {
		case r == '\'':
			b.WriteString("''")
		case isControl(r):
			b.WriteString("' || char(" + strconv.Itoa(int(r)) + ") || '")
		default:
			b.WriteRune(r)
		}
	}
	b.WriteByte('\'')
}
