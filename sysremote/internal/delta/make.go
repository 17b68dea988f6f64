package delta

import (
	"math/bits"
	"strings"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// zstd holds its dictionary in memory and indexes only so much of it. So a value is compressed a chunk at a
// time, each against the span of the base in which it is likely to be found.
const (
	chunkSize = 1 << 20
	// margin is how far that span goes beyond the chunk's place, on each side.
	margin    = 1 << 20
	maxWindow = 4 << 20
	// minCopy is the shortest equal stretch that is worth a piece.
	minCopy = 64
	// anchorSize is how much of the end of a chunk is looked for in the base, to find the place of the next.
	anchorSize = 128
	// maxUnrelated is how many chunks in a row may gain nothing before the value is taken to be another altogether.
	maxUnrelated = 8
	dictionaryID = 1
)

// Make returns the edit that makes v of a base with that hash. It reports false if v would be about as small by itself.
func Make(base string, hash Hash, v change.Value) (change.Value, bool) {
	e := Edit{Base: hash, BaseSize: len(base)}
	if v.Bytes() != base {
		pieces := difference(base, v.Bytes())
		if pieces == nil {
			return change.Value{}, false
		}
		e.pieces = change.Borrow(pieces).Bytes()
	}
	e.Outline = OutlineOf(v)
	return e.value(), true
}

// difference returns the pieces of target, or nil if they save less than a quarter.
func difference(base, target string) (pieces []byte) {
	suffix := commonSuffix(base, target)
	if suffix < minCopy {
		suffix = 0
	}
	// alone is about what the target takes so far without a base.
	at, alone, unrelated := 0, suffix/typicalRatio, 0
	for rest := target[:len(target)-suffix]; rest != ""; {
		if n := commonPrefix(base[at:], rest); n >= minCopy {
			pieces = piece{start: at, end: at + n}.encode(pieces)
			at, rest, alone = at+n, rest[n:], alone+n/typicalRatio
			continue
		}
		chunk := rest[:min(len(rest), chunkSize)]
		tail := findTail(chunk, base, at)
		head := chunk[:len(chunk)-(tail.end-tail.start)]
		if head != "" {
			p, plain := compressAt(head, base, at)
			if unrelated++; saves(len(p.frame), plain) || head != chunk {
				unrelated = 0
			} else if unrelated > maxUnrelated {
				return nil
			}
			pieces, alone = p.encode(pieces), alone+plain
		}
		if head != chunk {
			pieces, alone = tail.encode(pieces), alone+(tail.end-tail.start)/typicalRatio
		}
		at, rest = tail.end, rest[len(chunk):]
	}
	if suffix > 0 {
		pieces = piece{start: len(base) - suffix, end: len(base)}.encode(pieces)
	}
	if !saves(len(pieces), alone) {
		return nil
	}
	return pieces
}

// typicalRatio is a modest guess at how well a stretch compresses that has not been tried.
const typicalRatio = 8

func saves(edited, alone int) bool { return edited <= alone-alone/4 }

// findTail returns the span of the base with which a chunk ends, that is expected at a place. It may be empty.
func findTail(chunk, base string, at int) piece {
	end := min(at+len(chunk), len(base))
	if len(chunk) < chunkSize {
		return piece{start: end, end: end}
	}
	anchor := chunk[len(chunk)-anchorSize:]
	for _, from := range []int{max(end-anchorSize, 0), 0} {
		if i := strings.Index(base[from:], anchor); i >= 0 {
			end = from + i + anchorSize
			return piece{start: end - commonSuffix(base[:end], chunk), end: end}
		}
	}
	return piece{start: end, end: end}
}

// compressAt compresses a stretch against the base around a place. plain is about what it would take by itself.
func compressAt(stretch, base string, at int) (p piece, plain int) {
	p = piece{start: max(at-margin, 0), end: min(at+len(stretch)+margin, len(base))}
	p.frame = compress(stretch, base[p.start:p.end])
	if plain = len(stretch) / typicalRatio; len(p.frame) > plain/8 {
		plain = len(compress(stretch, ""))
	}
	return p, plain
}

func compress(chunk, dictionary string) []byte {
	window := min(max(1<<bits.Len(uint(len(chunk)+len(dictionary))), zstd.MinWindowSize), maxWindow)
	options := []zstd.EOption{
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(window), zstd.WithLowerEncoderMem(true),
		zstd.WithEncoderCRC(false), zstd.WithSingleSegment(false),
	}
	if dictionary != "" {
		options = append(options, zstd.WithEncoderDictRaw(dictionaryID, memory.Bytes(dictionary)))
	}
	// The default level forgets most of a large dictionary.
	if len(dictionary) > 128<<10 {
		options = append(options, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	}
	z, err := zstd.NewWriter(nil, options...)
	if err != nil {
		panic(err) // Only a wrong option is refused.
	}
	return z.EncodeAll(memory.Bytes(chunk), nil)
}

// stride is how much is compared at once while two strings agree.
const stride = 512

func commonPrefix(a, b string) (n int) {
	most := min(len(a), len(b))
	for n+stride <= most && a[n:n+stride] == b[n:n+stride] {
		n += stride
	}
	for n < most && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b string) (n int) {
	most := min(len(a), len(b))
	a, b = a[len(a)-most:], b[len(b)-most:]
	for n+stride <= most && a[most-n-stride:most-n] == b[most-n-stride:most-n] {
		n += stride
	}
	for n < most && a[most-n-1] == b[most-n-1] {
		n++
	}
	return n
}
