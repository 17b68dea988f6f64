package message

import (
	"encoding/binary"
	"math"
)

// A byteReader reads untrusted bytes. After the first read that fails or runs past
// the end, failed is set and every read gives zero.
type byteReader struct {
	rest   []byte
	failed bool
}

func (r *byteReader) fail() { r.rest, r.failed = nil, true }

// done reports whether exactly all the bytes were read.
func (r *byteReader) done() bool { return !r.failed && len(r.rest) == 0 }

func (r *byteReader) bytes(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.fail()
		return nil
	}
	b := r.rest[:n]
	r.rest = r.rest[n:]
	return b
}

func (r *byteReader) byte() byte {
	if b := r.bytes(1); len(b) == 1 {
		return b[0]
	}
	return 0
}

func (r *byteReader) uint64() uint64 {
	if b := r.bytes(8); len(b) == 8 {
		return binary.BigEndian.Uint64(b)
	}
	return 0
}

// count reads a uint64 that must fit an int64.
func (r *byteReader) count() int64 {
	n := int64(r.uint64())
	if n < 0 {
		r.fail()
		return 0
	}
	return n
}

func (r *byteReader) uvarint() uint64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// id reads a table's or a column's number.
func (r *byteReader) id() uint32 {
	n := r.uvarint()
	if n > math.MaxUint32 {
		r.fail()
		return 0
	}
	return uint32(n)
}

func (r *byteReader) varint() int64 {
	n := r.uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// section reads a length and returns a reader of that many bytes.
func (r *byteReader) section() byteReader {
	b := r.bytes(r.uvarint())
	return byteReader{rest: b, failed: r.failed}
}

func appendSection(b, section []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(section))), section...)
}
