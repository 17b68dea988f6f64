package conn

import (
	"encoding/binary"
	"math"

	"example.org/dbremote/sysremote/internal/change"
)

// The serial types of a record's values. Those from 1 to 6 are integers, and those from 12 blobs and text in turn.
const (
	serialNull  = 0
	serialReal  = 7
	serialZero  = 8
	serialOne   = 9
	serialBytes = 12
)

var serialSizes = [serialBytes]uint64{0, 1, 2, 3, 4, 6, 8, 8}

// A Record is a row in SQLite's format.
type Record string

// split returns the serial types and the values, and reports whether their boundary lies within the record.
func (r Record) split() (header, body string, ok bool) {
	length, rest := varint(string(r))
	start := len(r) - len(rest)
	if length < uint64(start) || length > uint64(len(r)) {
		return "", "", false
	}
	return string(r[start:length]), string(r[length:]), true
}

// Length returns how many values the record has, or most if that is less.
func (r Record) Length(most int) (n int) {
	for header, _, _ := r.split(); n < most && header != ""; n++ {
		_, header = varint(header)
	}
	return n
}

// decode fills row, with NULL for the values that the record lacks, and reports whether that was well formed.
func (r Record) decode(row change.Row, encoding Encoding) bool {
	header, body, ok := r.split()
	n := 0
	for ; n < len(row) && header != ""; n++ {
		serial := uint64(header[0])
		if serial < 0x80 {
			header = header[1:]
		} else {
			serial, header = varint(header)
		}
		size := (serial - serialBytes) / 2
		if serial < serialBytes {
			size = serialSizes[serial]
		}
		if size > uint64(len(body)) {
			return false
		}
		switch v := &row[n]; {
		case serial >= serialBytes && serial%2 == 0:
			*v = change.BlobOf(body[:size])
		case serial >= serialBytes && encoding == UTF8:
			*v = change.String(body[:size])
		case serial >= serialBytes:
			*v = change.String(encoding.Decode([]byte(body[:size])))
		case serial == serialNull || serial > serialOne:
			*v = change.NullValue()
		case serial < serialReal:
			*v = change.Int(int64(firstWord(body)) >> (64 - 8*size))
		case serial > serialReal:
			*v = change.Int(int64(serial - serialZero))
		case math.IsNaN(math.Float64frombits(firstWord(body))):
			*v = change.NullValue()
		default:
			*v = change.Float(math.Float64frombits(firstWord(body)))
		}
		body = body[size:]
	}
	for i := n; i < len(row); i++ {
		row[i] = change.NullValue()
	}
	return ok
}

// firstWord returns the first eight bytes as a big-endian number, with zeros for those that s lacks.
func firstWord(s string) uint64 {
	if len(s) < 8 {
		return bigEndian(s) << (64 - 8*len(s))
	}
	return binary.BigEndian.Uint64([]byte(s[:8]))
}

func bigEndian(s string) (n uint64) {
	for i := range len(s) {
		n = n<<8 | uint64(s[i])
	}
	return n
}

// varint reads SQLite's variable-length integer: high bits first, and all eight bits of a ninth byte. Of "" it makes 0.
func varint(s string) (n uint64, rest string) {
	for i := range len(s) {
		if i == 8 {
			return n<<8 | uint64(s[i]), s[i+1:]
		}
		if n = n<<7 | uint64(s[i]&0x7f); s[i] < 0x80 {
			return n, s[i+1:]
		}
	}
	return n, ""
}
