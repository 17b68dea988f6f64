// Package memory keeps the copies of one huge value from adding up.
package memory

import (
	"runtime/debug"
	"slices"
	"unsafe"
	"weak"
)

// Huge is the size from which a copy of a value is worth a garbage collection, which takes a few milliseconds.
const Huge = 8 << 20

// MakeRoom comes before so many bytes are allocated. If they are huge, it gives back the memory of the copies that
// are no longer used. The collector would wait until the heap has doubled, and knows nothing of SQLite's memory.
func MakeRoom(size int) {
	if size >= Huge {
		debug.FreeOSMemory()
	}
}

// Bytes returns the memory of s, which must not be written.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// An Interner lets a huge value that is read again share the memory of its first reading. It keeps none alive.
type Interner struct{ known []weakString }

type weakString struct {
	data weak.Pointer[byte]
	size int
}

// String returns a string with these bytes.
func (in *Interner) String(raw []byte) string {
	if len(raw) < Huge {
		return string(raw)
	}
	for _, w := range in.known {
		if data := w.data.Value(); data != nil && unsafe.String(data, w.size) == string(raw) {
			return unsafe.String(data, w.size)
		}
	}
	MakeRoom(len(raw))
	s := string(raw)
	in.Offer(s)
	return s
}

// Offer tells of a string that is likely to be read, such as one that is being written.
func (in *Interner) Offer(s string) {
	if len(s) >= Huge {
		in.known = slices.DeleteFunc(in.known, func(w weakString) bool { return w.data.Value() == nil })
		in.known = append(in.known, weakString{data: weak.Make(unsafe.StringData(s)), size: len(s)})
	}
}
