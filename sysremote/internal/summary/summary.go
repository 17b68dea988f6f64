// Package summary lets two sites find, in one exchange, the parts of a table in which they differ.
//
// Rows are put in ranges by a hash of their key, and each range has the sum of its rows' hashes. Values are hashed exactly
// as they travel. Two sites that spell one otherwise only send more, since all the ranges that it touches then differ.
package summary

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"math"
	"math/bits"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

const (
	maxBits = 16
	sumSize = 8
	// expected is for how many differing rows the number of ranges is best.
	expected = 32
)

// KeyHash returns the hash of a row's key, or of all its values if it has none.
func KeyHash(t *catalog.Table, row change.Row) uint64 {
	if !t.Keyed(row) {
		return hash(t, row)
	}
	return hash(t, t.Identity(row))
}

// hash does not depend on the order of the columns, which may differ between sites.
func hash(t *catalog.Table, row change.Row) (sum uint64) {
	var buffer [128]byte
	for i, v := range row {
		if v.Present() {
			digest := sha256.Sum256(v.Append(binary.AppendUvarint(buffer[:0], uint64(t.Columns[i].ID))))
			sum += binary.BigEndian.Uint64(digest[:])
		}
	}
	// Without this, two rows that had exchanged a value would have the same sum.
	digest := sha256.Sum256(binary.BigEndian.AppendUint64(buffer[:0], sum))
	return binary.BigEndian.Uint64(digest[:])
}

// Sums holds eight bytes for each range. The number of ranges is a power of two.
type Sums []byte

func (s Sums) ranges() int { return len(s) / sumSize }

// Valid reports whether a peer's sums can be compared with.
func (s Sums) Valid() bool {
	return len(s)%sumSize == 0 && bits.OnesCount(uint(s.ranges())) == 1 && s.ranges() <= 1<<maxBits
}

func (s Sums) at(i int) uint64 { return binary.BigEndian.Uint64(s[i*sumSize:]) }

func (s Sums) add(i int, n uint64) { binary.BigEndian.PutUint64(s[i*sumSize:], s.at(i)+n) }

func rangeOf(keyHash uint64, ranges int) int { return int(keyHash & uint64(ranges-1)) }

// A Builder sums up one table's rows.
type Builder struct {
	table       *catalog.Table
	sums        Sums
	rows, bytes int64
}

// New returns a builder for a summary that is to be sent.
func New(t *catalog.Table) *Builder { return &Builder{table: t, sums: make(Sums, sumSize<<maxBits)} }

// Like returns a builder for comparing with a peer's sums, which must be valid.
func Like(t *catalog.Table, theirs Sums) *Builder {
	return &Builder{table: t, sums: make(Sums, len(theirs))}
}

// Add adds a row.
func (b *Builder) Add(row change.Row) {
	b.sums.add(rangeOf(KeyHash(b.table, row), b.sums.ranges()), hash(b.table, row))
	b.rows, b.bytes = b.rows+1, b.bytes+int64(row.Size())
}

// Spoil makes a row's range differ from the peer's, whatever that holds.
func (b *Builder) Spoil(row change.Row) {
	var random [sumSize]byte
	rand.Read(random[:])
	b.sums.add(rangeOf(KeyHash(b.table, row), b.sums.ranges()), binary.BigEndian.Uint64(random[:]))
}

// Sums returns about as many bytes of sums as the ranges of the expected differences would take.
func (b *Builder) Sums() Sums {
	enough := min(int(math.Sqrt(float64(b.bytes)*expected/sumSize)), int(b.rows))
	sums := b.sums
	for half := sums.ranges() / 2; half >= max(enough, 1); half /= 2 {
		for i := range half {
			sums.add(i, sums.at(half+i))
		}
		sums = sums[:half*sumSize]
	}
	return append(Sums(nil), sums...)
}

// Differing returns the ranges in which the rows added differ from a peer's.
func (b *Builder) Differing(theirs Sums) *Ranges {
	r := &Ranges{Count: theirs.ranges(), Marks: make([]byte, (theirs.ranges()+7)/8)}
	for i := range r.Count {
		if b.sums.at(i) != theirs.at(i) {
			r.mark(i)
		}
	}
	return r
}

// Ranges are some of a table's ranges. A nil value stands for the whole table.
type Ranges struct {
	Count int `json:"count"`
	// Marks has a bit for each range.
	Marks []byte `json:"marks"`
}

// Valid reports whether a peer's ranges can be used.
func (r *Ranges) Valid() bool {
	return r == nil || r.Count > 0 && bits.OnesCount(uint(r.Count)) == 1 && len(r.Marks) == (r.Count+7)/8
}

func (r *Ranges) mark(i int) { r.Marks[i/8] |= 1 << (i % 8) }

// Has reports whether a row belongs in them.
func (r *Ranges) Has(t *catalog.Table, row change.Row) bool {
	if r == nil {
		return true
	}
	i := rangeOf(KeyHash(t, row), r.Count)
	return r.Marks[i/8]>>(i%8)&1 != 0
}

// Add adds a row's range.
func (r *Ranges) Add(t *catalog.Table, row change.Row) {
	if r != nil {
		r.mark(rangeOf(KeyHash(t, row), r.Count))
	}
}

// Empty reports whether no row belongs in them.
func (r *Ranges) Empty() bool {
	for i := 0; r != nil && i < len(r.Marks); i++ {
		if r.Marks[i] != 0 {
			return false
		}
	}
	return r != nil
}

// Scope holds the ranges of each table. One that it lacks is meant whole.
type Scope map[change.TableID]*Ranges
