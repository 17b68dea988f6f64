package digest

import (
	"encoding/binary"
	"math"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

// A sort key is a row's key as bytes that compare as SQLite compares the values. Each value starts with one of these tags.
const (
	lowReal = 0x10 + iota
	number
	highReal
	text
	blob
)

const (
	// Unkeyed is the sort key of all rows whose key holds NULL.
	Unkeyed = "\x01"
	// Lowest is below the sort key of every other row.
	Lowest = "\x02"
)

// A Collation is how a key compares text.
type Collation string

// The collations other than BINARY, which is the zero value.
const (
	NoCase Collation = "nocase"
	RTrim  Collation = "rtrim"
)

const signBit = 1 << 63

func appendKeyValue(key []byte, v change.Value, collation Collation, encoding conn.Encoding) []byte {
	switch v.Kind() {
	case change.Integer:
		return AppendIntegerKey(key, v.Int())
	case change.Real:
		return appendReal(key, v.Float())
	case change.Text:
		return appendEscaped(append(key, text), collated(v.Bytes(), collation, encoding))
	default:
		return appendEscaped(append(key, blob), v.Bytes())
	}
}

// AppendIntegerKey appends the sort key of an integer.
func AppendIntegerKey(key []byte, n int64) []byte { return append(appendInteger(key, n), 0) }

func appendInteger(key []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(append(key, number), uint64(n)^signBit)
}

// appendReal writes the integer below a real first, so that reals and integers sort among each other.
func appendReal(key []byte, f float64) []byte {
	switch floor := math.Floor(f); {
	case f < math.MinInt64:
		key = append(key, lowReal)
	case f >= math.MaxInt64:
		key = append(key, highReal)
	case f == floor:
		return AppendIntegerKey(key, int64(f))
	default:
		key = append(appendInteger(key, int64(floor)), 1)
	}
	bits := math.Float64bits(f) ^ signBit
	if f < 0 {
		bits = ^math.Float64bits(f)
	}
	return binary.BigEndian.AppendUint64(key, bits)
}

func collated(s string, collation Collation, encoding conn.Encoding) string {
	switch collation {
	case NoCase:
		return dbschema.FoldNoCase(s)
	case RTrim:
		return strings.TrimRight(s, " ")
	}
	return encoding.Encode(s)
}

// appendEscaped ends s with two zero bytes, and writes a zero in it as 00 FF.
func appendEscaped(key []byte, s string) []byte {
	return append(append(key, strings.ReplaceAll(s, "\x00", "\x00\xff")...), 0, 0)
}

// cutKeyValue undoes appendKeyValue. The value is equal to the original under the collation. It is absent if key is damaged.
func cutKeyValue(key string, collation Collation, encoding conn.Encoding) (v change.Value, rest string) {
	const word = 8
	if key == "" {
		return v, ""
	}
	tag, key := key[0], key[1:]
	if tag == text || tag == blob {
		escaped, rest, found := strings.Cut(key, "\x00\x00")
		switch s := strings.ReplaceAll(escaped, "\x00\xff", "\x00"); {
		case !found:
			return v, ""
		case tag == blob:
			return change.BlobOf(s), rest
		case collation == "" && encoding != conn.UTF8:
			return change.String(encoding.Decode([]byte(s))), rest
		default:
			return change.String(s), rest
		}
	}
	if tag == number && len(key) > word {
		if key[word] == 0 {
			return change.Int(int64(binary.BigEndian.Uint64([]byte(key[:word])) ^ signBit)), key[word+1:]
		}
		key = key[word+1:]
	}
	if len(key) < word {
		return v, ""
	}
	bits := binary.BigEndian.Uint64([]byte(key[:word]))
	if bits&signBit == 0 {
		return change.Float(math.Float64frombits(^bits)), key[word:]
	}
	return change.Float(math.Float64frombits(bits ^ signBit)), key[word:]
}
