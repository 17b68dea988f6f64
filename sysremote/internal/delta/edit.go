// Package delta describes a large value by how it differs from another, its base. Such an [Edit] stands in a
// logged row in place of the value, as one of the kind [change.Edit]. The format page lays out its bytes.
package delta

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// MinSize is the size from which a text or a blob is large. Below it, an edit saves less than keeping its base costs.
const MinSize = 16 << 10

// Large reports whether v is a text or a blob of at least [MinSize].
func Large(v change.Value) bool { return len(v.Bytes()) >= MinSize && v.Kind() != change.Edit }

// A Hash names the content of a value.
type Hash [sha256.Size]byte

// HashOf returns the name of some content.
func HashOf(content string) Hash { return sha256.Sum256(memory.Bytes(content)) }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// An Outline is what an edit says of its result, so it is known without the base.
type Outline struct {
	Kind change.Kind
	Size int
	CRC  uint32
}

// OutlineOf returns the outline of a text or a blob, or of the result of an edit.
func OutlineOf(v change.Value) Outline {
	if e, isEdit := Parse(v); isEdit {
		return e.Outline
	}
	return Outline{Kind: v.Kind(), Size: len(v.Bytes()), CRC: crc32.Checksum(memory.Bytes(v.Bytes()), castagnoli)}
}

// An Edit makes a value from its base.
type Edit struct {
	Outline
	Base     Hash
	BaseSize int
	// pieces is empty if the result has the content of the base.
	pieces string
}

// headerSize is the kind, the size and the CRC of the result, and the size and the hash of the base.
const headerSize = 1 + 4 + 4 + 4 + sha256.Size

// maxSize is more than either database stores in one value.
const maxSize = 1<<31 - 1

func (e Edit) value() change.Value {
	b := append(make([]byte, 0, headerSize+len(e.pieces)), byte(e.Kind))
	for _, n := range []uint32{uint32(e.Size), e.CRC, uint32(e.BaseSize)} {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return change.EditOf(change.Borrow(append(append(b, e.Base[:]...), e.pieces...)).Bytes())
}

// Parse reports false unless v is an edit with a sound header.
func Parse(v change.Value) (e Edit, ok bool) {
	if v.Kind() != change.Edit || len(v.Bytes()) < headerSize {
		return e, false
	}
	b := memory.Bytes(v.Bytes())
	size, baseSize := binary.BigEndian.Uint32(b[1:]), binary.BigEndian.Uint32(b[9:])
	e.Outline = Outline{Kind: change.Kind(b[0]), Size: int(size), CRC: binary.BigEndian.Uint32(b[5:])}
	e.Base, e.BaseSize, e.pieces = Hash(b[13:headerSize]), int(baseSize), v.Bytes()[headerSize:]
	return e, (e.Kind == change.Text || e.Kind == change.Blob) && size <= maxSize && baseSize <= maxSize
}

// Same returns the edit that stands for its base itself, which has that hash.
func Same(base change.Value, hash Hash) change.Value {
	return Edit{Outline: OutlineOf(base), Base: hash, BaseSize: len(base.Bytes())}.value()
}

// Changes reports whether the result has another content than the base.
func (e Edit) Changes() bool { return e.pieces != "" }

// ErrDamaged is an edit that does not make of its base what it says.
var ErrDamaged = errors.New("the edit of a large value is damaged")

// Apply returns the result. The caller has checked the hash of base, and that Size bytes may be allocated.
func (e Edit) Apply(base string) (change.Value, error) {
	content := base
	if e.Changes() {
		memory.MakeRoom(e.Size)
		result := make([]byte, 0, e.Size+decoderSlack)
		for rest := memory.Bytes(e.pieces); len(rest) > 0; {
			var p piece
			var ok bool
			if p, rest, ok = cutPiece(rest, len(base)); ok {
				result, ok = p.appendTo(result, base)
			}
			if !ok {
				return change.Value{}, ErrDamaged
			}
		}
		content = change.Borrow(result).Bytes()
	}
	v := change.BlobOf(content)
	if e.Kind == change.Text {
		v = change.String(content)
	}
	if OutlineOf(v) != e.Outline {
		return change.Value{}, ErrDamaged
	}
	return v, nil
}

// decoderSlack lets the decompressor copy whole words past the end.
const decoderSlack = 64

// A piece is the next stretch of the result: a span of the base, or else a zstd frame that has the span for its dictionary.
type piece struct {
	start, end int
	frame      []byte
}

func (p piece) encode(b []byte) []byte {
	for _, n := range []int{p.start, p.end - p.start, len(p.frame)} {
		b = binary.AppendUvarint(b, uint64(n))
	}
	return append(b, p.frame...)
}

func cutPiece(b []byte, baseSize int) (p piece, rest []byte, ok bool) {
	var numbers [3]uint64
	for i := range numbers {
		n, size := binary.Uvarint(b)
		if size <= 0 || n > maxSize {
			return p, nil, false
		}
		numbers[i], b = n, b[size:]
	}
	start, length, frame := numbers[0], numbers[1], numbers[2]
	if start+length > uint64(baseSize) || frame > uint64(len(b)) {
		return p, nil, false
	}
	return piece{start: int(start), end: int(start + length), frame: b[:frame]}, b[frame:], true
}

// appendTo reports false if the piece is damaged, or would take result past its capacity.
func (p piece) appendTo(result []byte, base string) (_ []byte, ok bool) {
	span := base[p.start:p.end]
	if len(p.frame) == 0 {
		if len(span) > cap(result)-len(result) {
			return nil, false
		}
		return append(result, span...), true
	}
	z, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
		zstd.WithDecoderMaxWindow(2*maxWindow), zstd.WithDecoderDictRaw(dictionaryID, memory.Bytes(span)))
	if err != nil {
		return nil, false
	}
	defer z.Close()
	// The frame gets a buffer that starts empty, as it may refer back only to itself and to its dictionary.
	part, err := z.DecodeAll(p.frame, result[len(result):])
	if err != nil || len(part) > cap(result)-len(result) {
		return nil, false
	}
	return append(result, part...), true
}
