package digest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
)

// A page's list may take one part in listShare of its rows' bytes. With the sums, a digest then stays below a tenth of its table.
const listShare = 13

// Encode returns the page's content without its range. Unless keepDetail is set, it first gives up the detail that takes too much room.
func (p *Page) Encode(keepDetail bool) []byte {
	keys, listed := p.encodeKeys()
	if room := int(p.Bytes / listShare); !keepDetail && len(keys) > room {
		p.dropEntries()
		keys, listed = nil, 0
	} else if !keepDetail && len(keys)+4*listed > room {
		p.Detail = min(p.Detail, Keys)
	}
	b := make([]byte, 0, 64+4*len(p.Columns)+len(keys)+4*listed)
	b = binary.AppendVarint(binary.AppendVarint(append(b, byte(p.Detail)), p.Count), p.Bytes)
	b = binary.BigEndian.AppendUint64(b, p.names)
	b = appendKey(b, []byte(p.First), p.storedLast())
	if p.Detail == SumsOnly {
		b = appendSection(b, bytes.TrimRight(p.parity, "\x00"))
	}
	b = binary.AppendUvarint(b, uint64(len(p.Columns)))
	for _, sum := range p.Columns {
		b = binary.BigEndian.AppendUint32(b, sum)
	}
	b = append(binary.AppendUvarint(b, uint64(listed)), keys...)
	for _, hash := range p.list.hashes {
		if hash != 0 && p.Detail == KeysAndHashes {
			b = binary.BigEndian.AppendUint32(b, hash)
		}
	}
	return b
}

// storedLast returns a value for Last that keeps no whole text of a row which may have been erased.
func (p *Page) storedLast() []byte {
	const kept = 12
	switch {
	case p.Detail != SumsOnly:
		return nil
	case len(p.Last) <= kept || p.Last[len(p.Last)-1-counterAt] == number:
		return p.Last
	}
	n := min(sharedBytes([]byte(p.First), p.Last)+2, len(p.Last))
	if bound := slices.Concat(p.Last[:n], []byte{0xff}); bytes.Compare(bound, p.Last) >= 0 {
		return bound
	}
	return p.Last
}

func sharedBytes(a, b []byte) (n int) {
	for n+8 <= min(len(a), len(b)) && [8]byte(a[n:]) == [8]byte(b[n:]) {
		n += 8
	}
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// encodeKeys writes some keys, each with the number of those after it that only count on.
func (p *Page) encodeKeys() (b []byte, listed int) {
	previous, more, keyEnd := []byte(p.First), 0, 0
	b = make([]byte, 0, 2*len(p.list.hashes))
	p.list.stretches(func(first []byte, hashes []uint32) {
		if listed > 0 && distance(previous, first) == 1 {
			more += len(hashes)
		} else {
			b, more = appendKey(b, previous, first), len(hashes)-1
			keyEnd = len(b)
		}
		b = binary.AppendUvarint(b[:keyEnd], uint64(more))
		previous, listed = append(previous[:0], first...), listed+len(hashes)
		raise(previous, len(hashes)-1)
	})
	return b, listed
}

// appendKey writes how many bytes a key shares with the previous one, and then its others.
func appendKey(b, previous, key []byte) []byte {
	shared := sharedBytes(previous, key)
	return appendSection(binary.AppendUvarint(b, uint64(shared)), key[shared:])
}

func appendSection(b, section []byte) []byte {
	return append(binary.AppendUvarint(b, uint64(len(section))), section...)
}

// ErrDamaged means that a stored page cannot be read.
var ErrDamaged = errors.New("a page of the digest is damaged")

// Decode reads what Encode wrote for a table of so many columns, into a page that has only its range.
func (p *Page) Decode(content []byte, columns int) error {
	r := &pageReader{rest: content}
	p.Detail, p.Count, p.Bytes = Detail(r.take(1)[0]), r.varint(), r.varint()
	p.names = binary.BigEndian.Uint64(r.take(8))
	if p.Last = r.key([]byte(p.First)); p.Detail == SumsOnly {
		p.parity = slices.Clone(r.take(r.upTo(1 + maxParity)))
	}
	if n := r.upTo(columns); n > 0 {
		p.Columns, r.failed = make([]uint32, n), r.failed || n != columns
	}
	for i := range p.Columns {
		p.Columns[i] = binary.BigEndian.Uint32(r.take(4))
	}
	p.list.hashes = make([]uint32, r.upTo(maxEntries))
	p.readKeys(r)
	var hashes []byte
	if p.Detail == KeysAndHashes {
		hashes = r.take(4 * len(p.list.hashes))
	}
	for i := range p.list.hashes {
		if p.list.hashes[i] = 1; hashes != nil {
			p.list.hashes[i] = max(binary.BigEndian.Uint32(hashes[4*i:]), 1)
		}
	}
	if r.failed || len(r.rest) > 0 || p.Detail > KeysAndHashes {
		return ErrDamaged
	}
	return nil
}

func (p *Page) readKeys(r *pageReader) {
	key := []byte(p.First)
	for at := 0; at < len(p.list.hashes); {
		key = r.key(key)
		more := r.upTo(len(p.list.hashes) - at - 1)
		if more > 0 && len(key) < counterAt {
			r.failed, more = true, 0
		}
		p.list.runs, at = append(p.list.runs, run{first: string(key), at: at, n: more + 1}), at+more+1
		raise(key, more)
		p.Last = key
	}
}

// A pageReader gives zeros once it has failed.
type pageReader struct {
	rest   []byte
	failed bool
}

func (r *pageReader) take(n int) []byte {
	if n > len(r.rest) {
		r.rest, r.failed = nil, true
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *pageReader) varint() int64 {
	n, size := binary.Varint(r.rest)
	r.rest, r.failed = r.rest[max(size, 0):], r.failed || size <= 0
	return n
}

func (r *pageReader) upTo(limit int) int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(limit) {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

// key reads a key into the memory of the previous one.
func (r *pageReader) key(previous []byte) []byte {
	shared := r.upTo(len(previous))
	return append(previous[:shared], r.take(r.upTo(len(r.rest)))...)
}
