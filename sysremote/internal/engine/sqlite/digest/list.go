package digest

import (
	"encoding/binary"
	"slices"
	"sort"
)

// A list has a page's keys in order, each with a hash. Keys that count on from each other, as most ids do, are not spelt out.
type list struct {
	runs []run
	// hashes has one for each key of the runs. It is 0 for a key that has been removed.
	hashes []uint32
	// recent is the run that was last found. Writes often go through a table in order.
	recent int
}

// A run is n keys, of which each is the one before with its counter raised by 1. at is where their hashes start.
type run struct {
	first string
	at, n int
}

// counterAt is how far from the end of a sort key its last value starts, if that is an integer.
const counterAt = 9

// distance returns how often the counter of one key must be raised to give another, or -1.
func distance[T string | []byte](first T, key []byte) int {
	at := len(key) - counterAt
	switch {
	case len(key) != len(first):
		return -1
	case at < 0:
		if string(key) == string(first) {
			return 0
		}
		return -1
	case first[len(key)-1] != key[len(key)-1]:
		return -1
	}
	// Most keys have only a tag before their counter, for which a loop is quicker than a call.
	for i := range at {
		if first[i] != key[i] {
			return -1
		}
	}
	from, to := binary.BigEndian.Uint64([]byte(first[at:at+8])), binary.BigEndian.Uint64(key[at:])
	if to < from || to-from > maxEntries {
		return -1
	}
	return int(to - from)
}

func (r *run) distance(key []byte) int { return distance(r.first, key) }

// key writes the run's ith key into the memory of b.
func (r *run) key(b []byte, i int) []byte {
	b = append(b[:0], r.first...)
	raise(b, i)
	return b
}

// seek sets recent to the last run that does not start above a key, or to -1, and returns the key's hash if it has a place there.
func (l *list) seek(key []byte) *uint32 {
	if hash := l.inRecent(key); hash != nil {
		return hash
	}
	if l.recent = len(l.runs) - 1; l.recent >= 0 && l.runs[l.recent].first > string(key) {
		l.recent = sort.Search(l.recent, func(i int) bool { return l.runs[i].first > string(key) }) - 1
	}
	return l.inRecent(key)
}

func (l *list) inRecent(key []byte) *uint32 {
	if l.recent < 0 || l.recent >= len(l.runs) {
		return nil
	}
	r := &l.runs[l.recent]
	if i := r.distance(key); i >= 0 && i < r.n {
		return &l.hashes[r.at+i]
	}
	return nil
}

// get returns a key's hash, or 0.
func (l *list) get(key []byte) uint32 {
	if hash := l.seek(key); hash != nil {
		return *hash
	}
	return 0
}

// update changes the hash of a key that is listed. With 0 it removes the key.
func (l *list) update(key []byte, hash uint32) {
	if listed := l.seek(key); listed != nil && *listed != 0 {
		*listed = hash
	}
}

// put lists a key.
func (l *list) put(key []byte, hash uint32) {
	if last := len(l.runs) - 1; last >= 0 && l.runs[last].distance(key) == l.runs[last].n {
		l.runs[last].n++
		l.hashes = append(l.hashes, hash)
		return
	}
	if listed := l.seek(key); listed != nil {
		*listed = hash
		return
	}
	at := 0
	if l.recent >= 0 {
		l.splitAt(key)
		at = l.runs[l.recent].at + l.runs[l.recent].n
	}
	if l.recent < 0 || l.runs[l.recent].distance(key) != l.runs[l.recent].n {
		l.recent++
		l.runs = slices.Insert(l.runs, l.recent, run{first: string(key), at: at})
	}
	l.runs[l.recent].n++
	l.hashes = slices.Insert(slices.Grow(l.hashes, max(pageRows-len(l.hashes), 0)), at, hash)
	for i := l.recent + 1; i < len(l.runs); i++ {
		l.runs[i].at++
	}
}

// splitAt ends the recent run below a key that it lacks.
func (l *list) splitAt(key []byte) {
	r := l.runs[l.recent]
	if r.n == 1 || r.distance(key) >= r.n {
		return
	}
	var b []byte
	below := sort.Search(r.n, func(i int) bool { b = r.key(b, i); return string(b) > string(key) })
	if below < r.n {
		l.runs[l.recent].n = below
		l.runs = slices.Insert(l.runs, l.recent+1, run{first: string(r.key(b, below)), at: r.at + below, n: r.n - below})
	}
}

// stretches calls each with the first key and the hashes of every part of a run that has no removed key. It must not keep the key.
func (l *list) stretches(each func(first []byte, hashes []uint32)) {
	var key []byte
	for _, r := range l.runs {
		hashes := l.hashes[r.at : r.at+r.n]
		for from := 0; from < r.n; from++ {
			n := slices.Index(hashes[from:], 0)
			if n < 0 {
				n = r.n - from
			}
			if n > 0 {
				key = r.key(key, from)
				each(key, hashes[from:from+n])
			}
			from += n
		}
	}
}

// eachKey calls each with every key, which it must not keep.
func (l *list) eachKey(each func(key []byte)) {
	l.stretches(func(key []byte, hashes []uint32) {
		for i := range hashes {
			raise(key, min(i, 1))
			each(key)
		}
	})
}

// raise adds to the counter of a sort key.
func raise(key []byte, by int) {
	if by > 0 {
		counter := key[len(key)-counterAt:]
		binary.BigEndian.PutUint64(counter, binary.BigEndian.Uint64(counter)+uint64(by))
	}
}
