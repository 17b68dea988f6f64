package digest

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
)

// A page's list may take one part in listShare of its rows' bytes. With the sums, a digest then stays below a tenth of its table.
const listShare = 13

// Encode returns the page's content without its range. Unless keepDetail is set, it first gives up the detail that takes too much room.
func (p *Page) Encode(keepDetail bool) []byte {
	keys := p.appendKeys(nil)
	if room := int(p.Bytes / listShare); !keepDetail && len(keys) > room {
		p.dropEntries()
		keys = nil
	} else if !keepDetail && len(keys)+4*len(p.Entries) > room {
		p.Detail = min(p.Detail, Keys)
	}
	b := make([]byte, 0, 64+4*len(p.Columns)+len(keys)+4*len(p.Entries))
	b = binary.AppendVarint(binary.AppendVarint(append(b, byte(p.Detail)), p.Count), p.Bytes)
	b = binary.BigEndian.AppendUint64(b, p.names)
	b = appendKey(b, p.First, p.storedLast())
	if p.Detail == SumsOnly {
		b = appendSection(b, bytes.TrimRight(p.parity, "\x00"))
	}
	b = binary.AppendUvarint(b, uint64(len(p.Columns)))
	for _, sum := range p.Columns {
		b = binary.BigEndian.AppendUint32(b, sum)
	}
	b = append(binary.AppendUvarint(b, uint64(len(p.Entries))), keys...)
	for i := 0; p.Detail == KeysAndHashes && i < len(p.Entries); i++ {
		b = binary.BigEndian.AppendUint32(b, p.Entries[i].Hash)
	}
	return b
}

// storedLast returns a value for Last that keeps no whole text of a row which may have been erased.
func (p *Page) storedLast() string {
	const kept = 12
	switch {
	case p.Detail != SumsOnly:
		return ""
	case len(p.Last) <= kept || p.Last[len(p.Last)-1-counterAt] == number:
		return p.Last
	}
	n := min(sharedBytes(p.First, p.Last)+2, len(p.Last))
	if bound := p.Last[:n] + "\xff"; bound >= p.Last {
		return bound
	}
	return p.Last
}

func sharedBytes(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// appendKeys writes some keys, each with the number of those after it that only count on.
func (p *Page) appendKeys(b []byte) []byte {
	previous := p.First
	for rest := p.Entries; len(rest) > 0; {
		run := 0
		for run+1 < len(rest) && follows(rest[run].Key, rest[run+1].Key) {
			run++
		}
		b = binary.AppendUvarint(appendKey(b, previous, rest[0].Key), uint64(run))
		previous, rest = rest[run].Key, rest[run+1:]
	}
	return b
}

// appendKey writes how many bytes a key shares with the previous one, and then its others.
func appendKey(b []byte, previous, key string) []byte {
	shared := sharedBytes(previous, key)
	return appendSection(binary.AppendUvarint(b, uint64(shared)), []byte(key[shared:]))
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
	if p.Last = string(r.key([]byte(p.First))); p.Detail == SumsOnly {
		p.parity = slices.Clone(r.take(r.upTo(1 + maxParity)))
	}
	if n := r.upTo(columns); n > 0 {
		p.Columns, r.failed = make([]uint32, n), r.failed || n != columns
	}
	for i := range p.Columns {
		p.Columns[i] = binary.BigEndian.Uint32(r.take(4))
	}
	p.Entries = make([]Entry, r.upTo(maxEntries))
	p.readKeys(r)
	for i := 0; p.Detail == KeysAndHashes && i < len(p.Entries); i++ {
		p.Entries[i].Hash = binary.BigEndian.Uint32(r.take(4))
	}
	if r.failed || len(r.rest) > 0 || p.Detail > KeysAndHashes {
		return ErrDamaged
	}
	return nil
}

func (p *Page) readKeys(r *pageReader) {
	// The keys share one allocation, as far as that was large enough.
	var all strings.Builder
	all.Grow(len(p.Entries) * (1 + counterAt))
	key, run := []byte(p.First), 0
	for i := range p.Entries {
		if run > 0 && len(key) >= counterAt {
			increment(key)
			run--
		} else {
			key, run = r.key(key), r.upTo(maxEntries)
		}
		start := all.Len()
		all.Write(key)
		p.Entries[i].Key = all.String()[start:]
		p.Last = p.Entries[i].Key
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
