package message

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
)

const (
	// decimalKind is a Real that is a whole number divided by the column's power of ten.
	decimalKind = 6
	deltaMode   = 0x80
	maxPrefix   = 255
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7}

// A columnEncoder writes one column's values as separate streams, because similar
// bytes compress better side by side.
type columnEncoder struct {
	kinds, numbers, lengths, content []byte
	integers                         []int64
	// insertions are those of all columns so far.
	insertions []insertion
}

// append writes so many absent values, and then the others.
func (e *columnEncoder) append(raw []byte, absent int, values []change.Value) []byte {
	e.kinds, e.lengths, e.content, e.integers = append(e.kinds[:0], make([]byte, absent)...), e.lengths[:0], e.content[:0], e.integers[:0]
	places := decimalPlaces(values)
	previous, first, inserted := "", len(e.insertions), 0
	for _, v := range values {
		kind := byte(v.Kind())
		switch v.Kind() {
		case change.Integer:
			e.integers = append(e.integers, v.Int())
		case change.Real:
			if n, ok := toDecimal(v.Float(), places); ok {
				kind, e.integers = decimalKind, append(e.integers, n)
			} else {
				e.content = binary.BigEndian.AppendUint64(e.content, math.Float64bits(v.Float()))
			}
		case change.Text, change.Blob, change.Edit:
			s := v.Bytes()
			if len(s) >= borrowedSize {
				e.lengths = binary.AppendUvarint(append(e.lengths, 0), uint64(len(s)))
				e.insertions = append(e.insertions, insertion{at: len(e.content), content: s})
				inserted, previous = inserted+len(s), s
				break
			}
			shared := sharedPrefix(previous, s)
			e.lengths = binary.AppendUvarint(append(e.lengths, byte(shared)), uint64(len(s)))
			e.content, previous = append(e.content, s[shared:]...), s
		}
		e.kinds = append(e.kinds, kind)
	}
	mode := byte(places) | e.encodeNumbers()
	raw = append(raw, mode)
	for _, stream := range [][]byte{e.kinds, e.numbers, e.lengths} {
		raw = appendSection(raw, stream)
	}
	raw = binary.AppendUvarint(raw, uint64(len(e.content)+inserted))
	for i := range e.insertions[first:] {
		e.insertions[first+i].at += len(raw)
	}
	return append(raw, e.content...)
}

// encodeNumbers writes the numbers, or their differences if those are smaller.
func (e *columnEncoder) encodeNumbers() (mode byte) {
	var gain int
	var last int64
	for _, n := range e.integers {
		gain += bits.Len64(uint64(n^n>>63)) - bits.Len64(uint64((n-last)^(n-last)>>63))
		last = n
	}
	e.numbers, last = e.numbers[:0], 0
	for _, n := range e.integers {
		e.numbers = binary.AppendVarint(e.numbers, n-last)
		if gain > 0 {
			last, mode = n, deltaMode
		}
	}
	return mode
}

// decimalPlaces returns the decimal places that the first few reals need, ignoring those that need too many.
func decimalPlaces(values []change.Value) (places int) {
	looked := 0
	for _, v := range values {
		if v.Kind() != change.Real {
			continue
		}
		for p := places; p < len(powersOfTen); p++ {
			if _, ok := toDecimal(v.Float(), p); ok {
				places = p
				break
			}
		}
		if looked++; looked == 32 {
			break
		}
	}
	return places
}

// toDecimal returns the whole number from which fromDecimal gives back every bit of f.
func toDecimal(f float64, places int) (int64, bool) {
	scaled := math.RoundToEven(f * powersOfTen[places])
	if !(math.Abs(scaled) < 1<<53) {
		return 0, false
	}
	n := int64(scaled)
	return n, math.Float64bits(fromDecimal(n, places)) == math.Float64bits(f)
}

func fromDecimal(n int64, places int) float64 { return float64(n) / powersOfTen[places] }

// sharedPrefix returns the length of the common prefix. It ignores a short one, which is mostly chance and costs more than it saves.
func sharedPrefix(a, b string) int {
	n := 0
	for limit := min(len(a), len(b), maxPrefix); n < limit && a[n] == b[n]; {
		n++
	}
	if n < 4 {
		return 0
	}
	return n
}

// A columnDecoder gives back one column's values in order.
type columnDecoder struct {
	// position is the column's place in the receiver's rows.
	position                         int
	places                           int
	delta, hasLarge                  bool
	kinds, numbers, lengths, content byteReader
	last                             int64
	previous                         string
	// text holds the strings given out, so that they share a few allocations.
	text   strings.Builder
	memory *budget
}

func readColumn(c *byteReader, memory *budget) *columnDecoder {
	mode := c.byte()
	d := &columnDecoder{
		places: int(mode &^ deltaMode), delta: mode&deltaMode != 0, memory: memory,
		kinds: c.section(), numbers: c.section(), lengths: c.section(), content: c.section(),
	}
	if d.places >= len(powersOfTen) {
		c.fail()
	}
	return d
}

func (d *columnDecoder) next() change.Value {
	switch kind := change.Kind(d.kinds.byte()); kind {
	case change.Absent:
	case change.Null:
		return change.NullValue()
	case change.Integer:
		return change.Int(d.number())
	case decimalKind:
		return change.Float(fromDecimal(d.number(), d.places))
	case change.Real:
		return change.Float(math.Float64frombits(d.content.uint64()))
	case change.Text:
		return change.String(d.string())
	case change.Blob:
		return change.BlobOf(d.string())
	case change.Edit:
		v := change.EditOf(d.string())
		if _, sound := delta.Parse(v); sound {
			d.hasLarge = true
			return v
		}
		d.kinds.fail()
	default:
		d.kinds.fail()
	}
	return change.Value{}
}

func (d *columnDecoder) number() int64 {
	n := d.last + d.numbers.varint()
	if d.delta {
		d.last = n
	}
	return n
}

func (d *columnDecoder) string() string {
	shared, length := uint64(d.lengths.byte()), d.lengths.uvarint()
	if shared > length || shared > uint64(len(d.previous)) {
		d.lengths.fail()
		return ""
	}
	d.hasLarge = d.hasLarge || length >= delta.MinSize
	suffix := d.content.bytes(length - shared)
	if shared == 0 && len(suffix) > largeBlock {
		d.previous = change.Borrow(suffix).Bytes()
		return d.previous
	}
	if size := int(shared) + len(suffix); d.text.Cap()-d.text.Len() < size {
		room := max(int64(size), min(32<<10, int64(size)*int64(len(d.kinds.rest)+1)))
		if !d.memory.spend(room) {
			return ""
		}
		d.text.Reset()
		d.text.Grow(int(room))
	}
	start := d.text.Len()
	d.text.WriteString(d.previous[:shared])
	d.text.Write(suffix)
	d.previous = d.text.String()[start:]
	return d.previous
}

// finished reports whether the streams borrowed exactly the values that were read.
func (d *columnDecoder) finished() bool {
	return d.kinds.done() && d.numbers.done() && d.lengths.done() && d.content.done()
}
