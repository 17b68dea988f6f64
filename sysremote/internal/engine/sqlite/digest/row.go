// Package digest sums up a table's rows, so that a write which capture has missed can be found by a scan.
//
// A table is cut into [Page]s by ranges of its key. A page has a sum for each column, and lists its rows' keys and hashes
// where those are small beside the rows. The hashes are stored in users' databases, so they must never change.
package digest

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/cespare/xxhash/v2"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// A Shape is what a table's digest was made from. If the table no longer has it, the digest must be made anew.
type Shape struct {
	Columns []change.ColumnID `json:"columns"`
	// Types tells apart the ways in which the columns convert their values.
	Types []string `json:"types"`
	// Key lists the terms by which the rows are ordered. If there are none, all rows count as [Unkeyed].
	Key []KeyTerm `json:"key,omitempty"`
	// Counted is set if the key does not identify a row to other sites, as a hidden rowid does not. Equal rows are then only counted.
	Counted bool `json:"counted,omitempty"`
}

// A KeyTerm is a position in an image: a row's values in the order of [Shape.Columns], and then its rowid.
type KeyTerm struct {
	Position  int       `json:"position"`
	Collation Collation `json:"collation,omitempty"`
}

// Equal reports whether two shapes are the same.
func (s Shape) Equal(other Shape) bool {
	return slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Types, other.Types) &&
		slices.Equal(s.Key, other.Key) && s.Counted == other.Counted
}

// IsKey reports whether a column is part of the key that identifies rows.
func (s Shape) IsKey(position int) bool {
	return !s.Counted && slices.ContainsFunc(s.Key, func(k KeyTerm) bool { return k.Position == position })
}

// A Row is what one row adds to a page. Its memory is used again by [Row.Set].
type Row struct {
	Key []byte
	// Hash covers the whole row, and is never 0.
	Hash uint32
	// name is a hash of the key or, for a row that is only counted, of all its values.
	name uint64
	// terms has a hash for each column, into which salt is mixed.
	terms []uint64
	salt  uint64
	// Bytes is about how much room the row takes in the table.
	Bytes int64
}

// rowOverhead is about what SQLite adds to a row's values.
const rowOverhead = 6

// Set sums up an image.
func (r *Row) Set(s *Shape, encoding conn.Encoding, image change.Row) {
	r.setKey(s, encoding, image)
	if r.salt = 0; r.named(s) {
		r.salt = nameOf(r.Key)
	}
	r.terms, r.Bytes = slices.Grow(r.terms[:0], len(s.Columns))[:len(s.Columns)], rowOverhead
	for i := range r.terms {
		r.terms[i] = mix(hashOf(&image[i]) ^ r.salt)
		r.Bytes += sizeOf(&image[i])
	}
	r.finish(s)
}

// SetUpdated is Set for the image that an update has made of another, which old sums up. It hashes only what has changed.
func (r *Row) SetUpdated(s *Shape, encoding conn.Encoding, old *Row, before, after change.Row) {
	for _, k := range s.Key {
		if k.Position >= min(len(before), len(after)) || before[k.Position] != after[k.Position] {
			r.Set(s, encoding, after)
			return
		}
	}
	r.Key, r.terms, r.salt, r.Bytes = append(r.Key[:0], old.Key...), append(r.terms[:0], old.terms...), old.salt, old.Bytes
	for i := range r.terms {
		if was, is := &before[i], &after[i]; *was != *is {
			r.terms[i] = mix(hashOf(is) ^ r.salt)
			r.Bytes += sizeOf(is) - sizeOf(was)
		}
	}
	r.finish(s)
}

// named reports whether the row's key identifies it.
func (r *Row) named(s *Shape) bool { return !s.Counted && !r.Unkeyed() }

func (r *Row) finish(s *Shape) {
	whole := r.salt
	for _, term := range r.terms {
		whole = whole*goldenRatio + term
	}
	whole = mix(whole)
	if r.Hash, r.name = max(uint32(whole), 1), r.salt; !r.named(s) {
		r.name = whole
	}
}

// nameOf hashes a sort key.
func nameOf(key []byte) uint64 {
	if len(key) == 1+counterAt && key[0] == number {
		return mix(binary.BigEndian.Uint64(key[1:]) + goldenRatio)
	}
	return xxhash.Sum64(key)
}

func (r *Row) setKey(s *Shape, encoding conn.Encoding, image change.Row) {
	r.Key = r.Key[:0]
	for _, k := range s.Key {
		if k.Position >= len(image) || image[k.Position].Kind() <= change.Null {
			r.Key = r.Key[:0]
			break
		}
		r.Key = appendKeyValue(r.Key, image[k.Position], k.Collation, encoding)
	}
	if len(r.Key) == 0 {
		r.Key = append(r.Key, Unkeyed...)
	}
}

// Unkeyed reports whether the row has no key.
func (r *Row) Unkeyed() bool { return string(r.Key) == Unkeyed }

// Separator returns a sort key above low and not above high, with as little of high as that takes. It stays in the
// digest when its row is long gone. It may lack the last values of a key.
func (s Shape) Separator(low, high string, encoding conn.Encoding) string {
	var key []byte
	for i, v := range s.KeyValues(high, encoding) {
		collation := s.Key[i].Collation
		for n := range v.Bytes() {
			part := change.String(v.Bytes()[:n])
			if v.Kind() == change.Blob {
				part = change.BlobOf(v.Bytes()[:n])
			}
			if shorter := string(appendKeyValue(key, part, collation, encoding)); shorter > low && shorter <= high {
				return shorter
			}
		}
		if key = appendKeyValue(key, v, collation, encoding); string(key) > low {
			return string(key)
		}
	}
	return high
}

// KeyValues returns the values of a sort key or a separator, or nil if it is neither.
func (s Shape) KeyValues(key string, encoding conn.Encoding) change.Row {
	var values change.Row
	for i := 0; i < len(s.Key) && key != ""; i++ {
		var v change.Value
		if v, key = cutKeyValue(key, s.Key[i].Collation, encoding); !v.Present() {
			return nil
		}
		values = append(values, v)
	}
	if key != "" {
		return nil
	}
	return values
}

// goldenRatio is an odd number whose bits have no pattern.
const goldenRatio = 0x9e3779b97f4a7c15

func hashOf(v *change.Value) uint64 {
	kind := uint64(v.Kind()) * goldenRatio
	if v.Kind() >= change.Text {
		return xxhash.Sum64String(v.Bytes()) + kind
	}
	return uint64(v.Int()) + kind
}

func sizeOf(v *change.Value) int64 {
	if v.Kind() == change.Real {
		return 9
	}
	return 1 + int64(len(v.Bytes())+(bits.Len64(uint64(max(v.Int(), -v.Int())))+7)/8)
}

// mix is the finalizer of SplitMix64.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
