package store

// A Filter is a Bloom filter over hashes. Each hash sets bits of one word, so that it costs one access to memory.
type Filter []uint64

// NewFilter returns an empty one that is wrong about once in a thousand times when it has so many hashes.
func NewFilter(hashes int) Filter { return make(Filter, hashes*3/8+1) }

func (f Filter) bits(hash uint64) (word *uint64, mask uint64) {
	mask = 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
	return &f[hash>>32*uint64(len(f))>>32], mask
}

// Add adds a hash.
func (f Filter) Add(hash uint64) {
	word, mask := f.bits(hash)
	*word |= mask
}

// MayHave is true of every hash that was added.
func (f Filter) MayHave(hash uint64) bool {
	word, mask := f.bits(hash)
	return *word&mask == mask
}
