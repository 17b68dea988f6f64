package protocol

import (
	"slices"
)

const (
	// One step splits a range into at most 2^maxBits parts, and all steps together into at most 2^maxDepth.
	maxBits  = 10
	maxDepth = 60
)

// Ranges is a set of key hashes. All 64-bit hashes are divided into 2^Depth equal ranges. The set
// holds those that Parts lists, less the hashes below From and above To.
type Ranges struct {
	Depth int
	// Parts holds the numbers of the ranges, sorted.
	Parts    []uint64
	From, To uint64
}

// Contains reports whether a key hash is in the set.
func (r *Ranges) Contains(hash uint64) bool {
	_, found := r.find(hash)
	return found
}

// find returns the position in Parts of the range that holds a key hash.
func (r *Ranges) find(hash uint64) (int, bool) {
	if hash < r.From || hash > r.To {
		return 0, false
	}
	return slices.BinarySearch(r.Parts, r.partOf(hash))
}

func (r *Ranges) partOf(hash uint64) uint64 { return hash >> (64 - r.Depth) }

// between returns the subset from one key hash to another, both included.
func (r *Ranges) between(from, to uint64) Ranges {
	first, _ := slices.BinarySearch(r.Parts, r.partOf(from))
	last, found := slices.BinarySearch(r.Parts, r.partOf(to))
	if found {
		last++
	}
	return Ranges{Depth: r.Depth, Parts: r.Parts[first:last], From: from, To: to}
}

func (r *Ranges) valid() bool {
	n := len(r.Parts)
	return r.From <= r.To && strictlyAscending(r.Parts) && (n == 0 || r.Parts[n-1]>>r.Depth == 0)
}

func strictlyAscending(numbers []uint64) bool {
	for i := 1; i < len(numbers); i++ {
		if numbers[i] <= numbers[i-1] {
			return false
		}
	}
	return true
}
