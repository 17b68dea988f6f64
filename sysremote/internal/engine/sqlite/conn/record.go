package conn

import (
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

// decodeRecord fills row from a record in SQLite's format, and reports whether that was well formed.
// It returns how many of the values the record has. The others are NULL.
func decodeRecord(row change.Row, record string, encoding Encoding) (n int, ok bool) {
	length, rest := varint(record)
	start := len(record) - len(rest)
	if length < uint64(start) || length > uint64(len(record)) {
		return 0, false
	}
	header, body := record[start:length], record[length:]
	for i := range row {
		var serial uint64
		if header != "" {
			if serial, n = uint64(header[0]), n+1; serial < 0x80 {
				header = header[1:]
			} else {
				serial, header = varint(header)
			}
		}
		if serial == serialNull {
			row[i] = change.NullValue()
			continue
		}
		size := (serial - serialBytes) / 2
		if serial < serialBytes {
			size = serialSizes[serial]
		}
		if size > uint64(len(body)) {
			return 0, false
		}
		row[i], body = decodeValue(serial, body[:size], encoding), body[size:]
	}
	return n, true
}

func decodeValue(serial uint64, content string, encoding Encoding) change.Value {
	switch {
	case serial < serialReal:
		unused := 64 - 8*len(content)
		return change.Int(int64(bigEndian(content)<<unused) >> unused)
	case serial == serialReal:
		if f := math.Float64frombits(bigEndian(content)); !math.IsNaN(f) {
			return change.Float(f)
		}
		return change.NullValue()
	case serial <= serialOne:
		return change.Int(int64(serial - serialZero))
	case serial < serialBytes:
		return change.NullValue()
	case serial%2 == 0:
		return change.BlobOf(content)
	case encoding == UTF8:
		return change.String(content)
	default:
		return change.String(encoding.Decode([]byte(content)))
	}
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
