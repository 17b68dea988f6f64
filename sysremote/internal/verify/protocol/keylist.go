package protocol

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A KeyList collects the keys of the rows in some ranges. For a row without a key it takes all the values.
// If they do not fit in memory, it keeps those with the lowest key hashes and leaves the rest to another scan.
type KeyList struct {
	// Ranges is the part of requested for which the list is complete.
	Ranges    Ranges
	requested Ranges
	skipped   []uint64
	keys      []hashedKey
	// seen holds the encoded keys, so that equal rows are listed once.
	seen map[string]bool
	size int
}

type hashedKey struct {
	hash    uint64
	encoded string
}

const maxKeyListBytes = 16 << 20

// NewKeyList returns an empty list. It will leave out the rows whose key hashes are in skipped, which must be sorted.
func NewKeyList(r Ranges, skipped []uint64) *KeyList {
	return &KeyList{Ranges: r, requested: r, skipped: skipped, seen: map[string]bool{}}
}

// Add lists a row's key, if it is in the ranges.
func (list *KeyList) Add(h *RowHasher, row change.Row) {
	hash := h.KeyHash(row)
	if !list.Ranges.Contains(hash) {
		return
	}
	if _, skip := slices.BinarySearch(list.skipped, hash); skip {
		return
	}
	identity := h.Pack(h.table.Identity(row)).Encode()
	if list.seen[identity] {
		return
	}
	list.seen[identity] = true
	list.keys = append(list.keys, hashedKey{hash, identity})
	list.size += len(identity)
	if len(list.keys) >= maxHashes || list.size > maxKeyListBytes {
		list.shrink()
	}
}

// shrink drops the quarter of the keys with the highest hashes.
func (list *KeyList) shrink() {
	hashes := list.KeyHashes()
	if len(hashes) < 2 {
		return
	}
	list.Ranges = list.Ranges.between(list.Ranges.From, hashes[len(hashes)*3/4]-1)
	list.keys = slices.DeleteFunc(list.keys, func(key hashedKey) bool {
		if key.hash <= list.Ranges.To {
			return false
		}
		delete(list.seen, key.encoded)
		list.size -= len(key.encoded)
		return true
	})
}

// KeyHashes returns the hashes of the listed keys, sorted.
func (list *KeyList) KeyHashes() []uint64 {
	hashes := make([]uint64, len(list.keys))
	for i, key := range list.keys {
		hashes[i] = key.hash
	}
	slices.Sort(hashes)
	return slices.Compact(hashes)
}

// Remaining returns the ranges that are left to another scan, if any are.
func (list *KeyList) Remaining() (rest Ranges, left bool) {
	if list.Ranges.To == list.requested.To {
		return rest, false
	}
	return list.requested.between(list.Ranges.To+1, list.requested.To), true
}

// EachBatch passes the keys to each in the order in which they were added, as many at a time as a step may hold.
func (list *KeyList) EachBatch(each func([]RowState) error) error {
	var batch []RowState
	size := 0
	for i, key := range list.keys {
		identity, err := change.DecodeRow(key.encoded)
		if err != nil {
			return err
		}
		batch, size = append(batch, RowState{Row: identity}), size+identity.Size()
		if len(batch) < MaxStepRows && size < MaxStepBytes && i < len(list.keys)-1 {
			continue
		}
		if err := each(batch); err != nil {
			return err
		}
		batch, size = nil, 0
	}
	return nil
}
