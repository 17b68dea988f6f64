package message

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"example.org/dbremote/offsets"
)

// AppendVector appends a vector, whose bytes depend only on its content.
func AppendVector(b []byte, v offsets.Vector) []byte {
	b = binary.AppendUvarint(b, uint64(len(v)))
	for _, channel := range slices.Sorted(maps.Keys(v)) {
		b = binary.AppendUvarint(appendName(b, channel), uint64(v[channel]))
	}
	return b
}

// ReadVector reads all of what [AppendVector] wrote.
func ReadVector(b []byte) (offsets.Vector, error) {
	c := &byteReader{rest: b}
	if v := readVector(c); c.done() {
		return v, nil
	}
	return nil, ErrDamaged
}

// maxVector is far more channels than two sites will ever have had between them.
const maxVector = 1000

func readVector(c *byteReader) (v offsets.Vector) {
	n := c.uvarint()
	if n > maxVector {
		c.fail()
	} else if n > 0 {
		v = offsets.Vector{}
	}
	for ; n > 0 && !c.failed; n-- {
		channel, offset := readName(c), c.uvarint()
		if v[channel] = offsets.Offset(offset); offset > math.MaxInt64 {
			c.fail()
		}
	}
	return v
}
