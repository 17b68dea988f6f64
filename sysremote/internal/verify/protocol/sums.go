package protocol

import (
	"math"
	"math/bits"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// RangeSums splits each of some ranges into 2^Bits parts, and adds up the checksums of the rows in each part.
type RangeSums struct {
	Ranges Ranges
	Bits   int
	Sums   []uint64
	// Rows counts the rows in the ranges, and keyBytes the bytes of their keys.
	Rows     int64
	keyBytes int64
}

// NewRangeSums returns sums of no rows.
func NewRangeSums(r Ranges, bits int) *RangeSums {
	return &RangeSums{Ranges: r, Bits: bits, Sums: make([]uint64, len(r.Parts)<<bits)}
}

// Add adds a row's checksum, if the row is in the ranges.
func (s *RangeSums) Add(h *RowHasher, row change.Row) {
	hash := h.KeyHash(row)
	part, ok := s.Ranges.find(hash)
	if !ok {
		return
	}
	s.keyBytes += int64(len(h.hashed))
	s.Sums[part<<s.Bits|int(hash<<s.Ranges.Depth>>(64-s.Bits))] += h.Checksum(row, 1)
	s.Rows++
}

// Coarsen merges neighbouring parts until each has about the square root of the number of rows,
// so that the answer to a Begin is short for a small table.
func (s *RangeSums) Coarsen() {
	for ; s.Bits > (bits.Len64(uint64(s.Rows))+1)/2; s.Bits-- {
		half := s.Sums[:len(s.Sums)/2]
		for i := range half {
			half[i] = s.Sums[2*i] + s.Sums[2*i+1]
		}
		s.Sums = half
	}
}

const (
	// Splitting ranges again costs a round trip. Their rows are listed instead if that takes
	// at most smallRangeBytes for each range, or roundTripBytes for all of them.
	smallRangeBytes = 2 << 10
	roundTripBytes  = 32 << 10
)

// Narrow compares the sums with the remote's, and returns the next steps for the ranges that differ:
// either steps that Split them, or one Seek that lists their rows.
func (s *RangeSums) Narrow(theirs *Step, tableRows int64) (steps []*Step) {
	differing := Ranges{Depth: s.Ranges.Depth + s.Bits, To: math.MaxUint64}
	for i, sum := range s.Sums {
		if sum != theirs.Hashes[i] {
			differing.Parts = append(differing.Parts, s.Ranges.Parts[i>>s.Bits]<<s.Bits|uint64(i&(1<<s.Bits-1)))
		}
	}
	if differing.Parts == nil {
		return nil
	}
	// To list a row takes its key hash, its checksum and its key, which compresses to about half.
	rowsPerRange := tableRows >> differing.Depth
	bytesPerRange := rowsPerRange * (2*hashSize + s.keyBytes/max(s.Rows, 1)/2)
	cheapToList := bytesPerRange <= smallRangeBytes || bytesPerRange*int64(len(differing.Parts)) <= roundTripBytes
	canSplit := rowsPerRange > 1 && differing.Depth+maxBits <= maxDepth
	if cheapToList || !canSplit {
		seek := theirs.Next(Seek)
		seek.Ranges = differing
		return []*Step{seek}
	}
	// If one row in a range differs, the fewest bytes are sent when the sums take as many as the later list of keys.
	splitBits := min(bits.Len64(uint64(bytesPerRange/hashSize))/2, bits.Len64(uint64(rowsPerRange)), maxBits)
	for parts := range slices.Chunk(differing.Parts, maxHashes>>splitBits) {
		split := theirs.Next(Split)
		split.Ranges, split.Bits = Ranges{Depth: differing.Depth, Parts: parts, To: math.MaxUint64}, splitBits
		steps = append(steps, split)
	}
	return steps
}
