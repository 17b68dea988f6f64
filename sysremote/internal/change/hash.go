package change

import "hash/maphash"

// Hash returns a hash of r's values and their places. It is good only within this process, and for one seed.
func (r Row) Hash(seed maphash.Seed) (hash uint64) {
	for i := range r {
		v := &r[i]
		content := v.bits
		if v.bytes != "" {
			content = maphash.String(seed, v.bytes)
		}
		hash = maphash.Comparable(seed, [2]uint64{hash + uint64(v.kind), content})
	}
	return hash
}
