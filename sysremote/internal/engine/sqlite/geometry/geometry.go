// Package geometry reads the bounds of a GeoPackage's geometries, which its spatial index holds.
// The format is in clause 2.1.3 of the OGC GeoPackage standard: a header, then well-known binary (WKB).
package geometry

import (
	"encoding/binary"
	"math"
)

// Bounds are the least and greatest x, then the least and greatest y.
type Bounds [4]float64

const (
	headerSize = 8
	emptyFlag  = 0x10
	// maxDepth limits how far collections may be nested.
	maxDepth = 32
)

// envelopeSizes are the bytes that each kind of envelope takes in the header.
var envelopeSizes = []int{0, 32, 48, 48, 64}

// BoundsOf returns a geometry's bounds, or empty if it has no point. ok is false if the blob is no geometry.
func BoundsOf(blob []byte) (b Bounds, empty, ok bool) {
	if len(blob) < headerSize || string(blob[:2]) != "GP" {
		return b, false, false
	}
	flags := blob[3]
	envelope := int(flags >> 1 & 7)
	if envelope >= len(envelopeSizes) || len(blob) < headerSize+envelopeSizes[envelope] {
		return b, false, false
	}
	if flags&emptyFlag != 0 {
		return b, true, true
	}
	inf := math.Inf(1)
	r := reader{rest: blob[headerSize:], order: byteOrder(flags), bounds: Bounds{inf, -inf, inf, -inf}}
	if envelope == 0 {
		r.geometry(0)
	} else {
		r.bounds = Bounds{r.float(), r.float(), r.float(), r.float()}
	}
	return r.bounds, !(r.bounds[0] <= r.bounds[1]), !r.failed
}

func byteOrder(flags byte) binary.ByteOrder {
	if flags&1 == 0 {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// A reader walks WKB, and widens its bounds by each point.
type reader struct {
	rest   []byte
	order  binary.ByteOrder
	bounds Bounds
	failed bool
}

// take returns the next n bytes, or zeros once the blob has ended.
func (r *reader) take(n int) []byte {
	if r.failed = r.failed || len(r.rest) < n; r.failed {
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *reader) float() float64 { return math.Float64frombits(r.order.Uint64(r.take(8))) }

// each reads a count, and then that many items.
func (r *reader) each(item func()) {
	for n := r.order.Uint32(r.take(4)); n > 0 && !r.failed; n-- {
		item()
	}
}

// The types of WKB that are not collections of other geometries, and the last type.
const (
	point          = 1
	lineString     = 2
	polygon        = 3
	circularString = 8
	triangle       = 17
)

func (r *reader) geometry(depth int) {
	r.order = byteOrder(r.take(1)[0])
	code := r.order.Uint32(r.take(4))
	// Z and M are told by the thousands, or by the two highest bits.
	kind, thousands := code&0xffff%1000, code&0xffff/1000
	extra := int((thousands+1)/2 + code>>31 + code>>30&1)
	next := func() (x, y float64) {
		x, y = r.float(), r.float()
		r.take(8 * extra)
		r.add(x, y)
		return x, y
	}
	line := func() { r.each(func() { next() }) }
	switch {
	case kind < point || kind > triangle || depth > maxDepth:
		r.failed = true
	case kind == point:
		next()
	case kind == lineString:
		line()
	case kind == polygon || kind == triangle:
		r.each(line)
	case kind == circularString:
		var arc []complex128
		r.each(func() {
			if arc = append(arc, complex(next())); len(arc) == 3 {
				r.addArc(arc[0], arc[1], arc[2])
				arc = append(arc[:0], arc[2])
			}
		})
	default:
		r.each(func() { r.geometry(depth + 1) })
	}
}

// add passes over NaN, which stands for an empty point.
func (r *reader) add(x, y float64) {
	if b := r.bounds; !math.IsNaN(x) && !math.IsNaN(y) {
		r.bounds = Bounds{min(b[0], x), max(b[1], x), min(b[2], y), max(b[3], y)}
	}
}

// addArc adds the points at which the arc from a through b to c reaches furthest along each axis.
func (r *reader) addArc(a, b, c complex128) {
	cross := func(p, q complex128) float64 { return real(p)*imag(q) - imag(p)*real(q) }
	square := func(p complex128) complex128 { return complex(real(p)*real(p)+imag(p)*imag(p), 0) }
	u, v := b-a, c-a
	centre := a + u/2
	if a != c {
		if cross(u, v) == 0 {
			return
		}
		centre = a + (square(u)*v-square(v)*u)/complex(0, 2*cross(u, v))
	}
	radius := complex(math.Sqrt(real(square(a-centre))), 0)
	for _, direction := range []complex128{1, -1, 1i, -1i} {
		// The arc is the part of the circle on b's side of the chord.
		if p := centre + radius*direction; cross(p-a, v)*cross(u, v) >= 0 {
			r.add(real(p), imag(p))
		}
	}
}
