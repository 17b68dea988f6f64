package change

import (
	"encoding/binary"
	"errors"
	"slices"
)

// A Row has one Value for each column of its table, in the catalog's order.
type Row []Value

// Whole reports whether no column is left out.
func (r Row) Whole() bool {
	for i := range r {
		if r[i].kind == Absent {
			return false
		}
	}
	return true
}

// Size returns about how many bytes of memory r takes.
func (r Row) Size() (size int) {
	for i := range r {
		size += 32 + len(r[i].bytes)
	}
	return size
}

// With returns a copy of r in which the values present in set replace r's.
func (r Row) With(set Row) Row {
	out := slices.Clone(r)
	for i, v := range set {
		if v.Present() {
			out[i] = v
		}
	}
	return out
}

// Only returns a copy of r that leaves out all but the given columns.
func (r Row) Only(columns []int) Row {
	out := make(Row, len(r))
	for _, i := range columns {
		out[i] = r[i]
	}
	return out
}

// Matches reports whether r has exactly each value that is present in part.
func (r Row) Matches(part Row) bool {
	for i, v := range part {
		if v.Present() && r[i] != v {
			return false
		}
	}
	return true
}

// Append encodes r after b. Two rows have the same bytes only if they are equal.
func (r Row) Append(b []byte) []byte {
	for i := range r {
		b = r[i].Append(b)
	}
	return b
}

// Encode returns the bytes that [DecodeRow] reads.
func (r Row) Encode() string { return string(r.Append(nil)) }

// Append encodes v after b: its kind, then 8 bytes for a number, or a length
// and the content. Numbers are big-endian, so that ascending keys stay ascending
// when encoded. An index of millions of encoded keys then grows at one end.
func (v Value) Append(b []byte) []byte {
	b = append(b, byte(v.kind))
	switch v.kind {
	case Integer, Real:
		return binary.BigEndian.AppendUint64(b, v.bits)
	case Text, Blob, Edit:
		return append(binary.BigEndian.AppendUint32(b, uint32(len(v.bytes))), v.bytes...)
	default:
		return b
	}
}

var errEncoding = errors.New("a stored row is damaged")

// DecodeRow reads what [Row.Encode] wrote. The values share the memory of s.
func DecodeRow(s string) (Row, error) {
	var row Row
	for s != "" {
		v, rest, ok := CutValue(s)
		if !ok {
			return nil, errEncoding
		}
		row, s = append(row, v), rest
	}
	return row, nil
}

// CutValue reads what [Value.Append] wrote at the start of s.
func CutValue(s string) (v Value, rest string, ok bool) {
	if s == "" {
		return v, s, false
	}
	v.kind, s = Kind(s[0]), s[1:]
	switch v.kind {
	case Absent, Null:
		return v, s, true
	case Integer, Real:
		if len(s) >= 8 {
			v.bits = binary.BigEndian.Uint64([]byte(s[:8]))
			return v, s[8:], true
		}
	case Text, Blob, Edit:
		if len(s) >= 4 {
			if n := uint64(binary.BigEndian.Uint32([]byte(s[:4]))); n <= uint64(len(s)-4) {
				v.bytes = s[4 : 4+n]
				return v, s[4+n:], true
			}
		}
	}
	return v, s, false
}
