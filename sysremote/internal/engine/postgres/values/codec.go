// Package values maps PostgreSQL's values, in their text form, to the five
// classes in which they travel, and back.
package values

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// SessionSettings make the text form exact, and the same on every server.
// A connection needs them all, also for logical decoding.
var SessionSettings = map[string]string{
	"DateStyle":                   "ISO, YMD",
	"TimeZone":                    "UTC",
	"IntervalStyle":               "postgres",
	"extra_float_digits":          "3",
	"bytea_output":                "hex",
	"client_encoding":             "UTF8",
	"lc_monetary":                 "C",
	"standard_conforming_strings": "on",
	"array_nulls":                 "on",
	"xmloption":                   "content",
	"quote_all_identifiers":       "off",
}

// A Codec converts the values of one declared type.
type Codec struct {
	converter
	declared, cast string
	portable       portable.Type
	size           []int
}

// A converter reads and writes the text of one family of types.
type converter interface {
	read(text []byte) change.Value
	write(dst []byte, v change.Value) ([]byte, error)
}

// FromText returns the value that the server's text stands for. Nil is NULL.
func (c Codec) FromText(text []byte) change.Value {
	if text == nil {
		return change.NullValue()
	}
	return c.read(text)
}

// FromOwnedText is FromText for memory that the value may keep.
func (c Codec) FromOwnedText(owned []byte) change.Value {
	if _, isText := c.converter.(text); isText && owned != nil {
		return change.String(change.Borrow(owned).Bytes())
	}
	return c.FromText(owned)
}

// IsBytea reports whether the type's binary form is the blob that it travels as.
func (c Codec) IsBytea() bool { return c.cast == "bytea" }

// TakesAsItIs reports whether the bytes of v are a form of it that the type accepts: the binary one of a bytea, or else its text.
func (c Codec) TakesAsItIs(v change.Value) bool {
	if t, isText := c.converter.(text); isText {
		return v.Kind() == change.Text && checkStorable(v.Bytes()) == nil && (t.check == nil || t.check(v.Bytes()) == nil)
	}
	return c.IsBytea() && v.Kind() == change.Blob
}

// ToText appends the text form of v, which is not NULL. It fails if the type would cut or
// round v. Text that is no value of the type at all may be left to the server to refuse.
func (c Codec) ToText(dst []byte, v change.Value) ([]byte, error) {
	out, err := c.write(dst, v)
	if err != nil {
		return dst, fmt.Errorf("%s does not fit the type %s: %w", excerpt(v), c.declared, err)
	}
	return out, nil
}

// Cast returns the type's name without modifiers, to which a cast cuts and rounds nothing.
func (c Codec) Cast() string { return c.cast }

// Portable returns the type of a column in another engine that keeps all that FromText gives, and its declared size.
func (c Codec) Portable() (portable.Type, []int) { return c.portable, c.size }

func excerpt(v change.Value) string {
	const most = 60
	if len(v.Bytes()) > most {
		return "a value of " + strconv.Itoa(len(v.Bytes())) + " bytes"
	}
	return v.String()
}

// modifiers matches a type's parentheses, unless they are inside a quoted name.
var modifiers = regexp.MustCompile(`^(.*)\(([^()"]*)\)([^"]*)$`)

// For returns the codec of a type as format_type spells it. Any that it does not know travels as text.
func For(declaredType string) Codec { return UserTypes(nil).For(declaredType) }

// For is [For] with a codec that also refuses what a part of one of these types would cut or round.
func (types UserTypes) For(declaredType string) Codec {
	if element, ok := strings.CutSuffix(declaredType, "[]"); ok {
		array := text{arrayCheck(types.partCheck(element))}
		return Codec{converter: array, declared: declaredType, cast: For(element).cast + "[]", portable: portable.Text}
	}
	c := Codec{declared: declaredType, cast: declaredType, portable: portable.Text}
	var size []int
	if m := modifiers.FindStringSubmatch(declaredType); m != nil {
		c.cast = m[1] + m[3]
		for part := range strings.SplitSeq(m[2], ",") {
			if n, err := strconv.Atoi(strings.TrimSpace(part)); err == nil {
				size = append(size, n)
			}
		}
	}
	c.setConverter(size, types)
	return c
}

func (c *Codec) setConverter(size []int, types UserTypes) {
	first := func(otherwise int) int { return append(size[:len(size):len(size)], otherwise)[0] }
	switch name := c.cast; name {
	case "boolean":
		c.converter, c.portable = boolean{}, portable.Boolean
	case "smallint":
		c.converter, c.portable = integer{math.MinInt16, math.MaxInt16}, portable.Integer
	case "integer":
		c.converter, c.portable = integer{math.MinInt32, math.MaxInt32}, portable.Integer
	case "bigint":
		c.converter, c.portable = integer{math.MinInt64, math.MaxInt64}, portable.Integer
	case "oid":
		c.converter, c.portable = integer{0, math.MaxUint32}, portable.Integer
	case "real":
		c.converter, c.portable = float{32}, portable.Real
	case "double precision":
		c.converter, c.portable = float{64}, portable.Real
	case "numeric":
		c.setNumeric(size)
	case "bytea":
		c.converter, c.portable = bytea{}, portable.Blob
	case AnyType:
		c.converter, c.portable = anyClass{}, portable.Any
	case "character varying":
		c.converter, c.size = text{atMostCharacters(first(math.MaxInt))}, size
	case "character", "bpchar":
		c.converter, c.size, c.portable, c.cast = text{atMostCharacters(first(math.MaxInt))}, size, portable.Padded, "bpchar"
	case "name":
		c.converter = text{atMostBytes(63)}
	case `"char"`:
		c.converter = text{oneByte}
	case "bit":
		c.converter, c.cast = text{}, `"bit"`
	case "money":
		c.converter = text{wholeCents}
	case "date":
		c.converter = text{dateTime{date: true}.check}
	case "time without time zone", "time with time zone":
		c.converter = text{dateTime{time: true, zone: name == "time with time zone", decimals: first(microseconds)}.check}
	case "timestamp without time zone":
		c.converter = text{dateTime{date: true, time: true, decimals: first(microseconds)}.check}
	case "timestamp with time zone":
		c.converter = zonedTimestamp{text{dateTime{date: true, time: true, zone: true, decimals: first(microseconds)}.check}}
	default:
		c.converter = text{types.nestedCheck(name)}
		if fields, ok := strings.CutPrefix(name+" ", "interval "); ok {
			c.converter, c.cast = text{intervalOf(fields, first(microseconds)).check}, "interval"
		} else if m, ok := moneyOf(name); ok {
			c.converter, c.cast = m, "money"
		}
	}
}

var (
	errBlob      = errors.New("it is a blob")
	errNotNumber = errors.New("it is not a number")
	errRange     = errors.New("it is out of range")
)
