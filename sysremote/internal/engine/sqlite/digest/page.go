package digest

import (
	"crypto/subtle"
	"slices"
)

// A page is full at either of these, and is cut anew once it has grown to overgrowth times that.
const (
	pageRows   = 256
	pageBytes  = 256 << 10
	overgrowth = 4
	// maxEntries bounds the list of a page that waits to be cut.
	maxEntries = 8 * pageRows
	// maxParity is the longest sort key that can be recovered from a page's sums.
	maxParity = 120
)

// Sums add up some rows. Adding and removing rows in any order gives the same sums.
type Sums struct {
	Count int64
	// Columns has a sum for each column.
	Columns []uint32
	// names sums the rows' names, and parity is the exclusive or of their sort keys, each after a byte of length.
	names  uint64
	parity []byte
}

// Add adds a row with the sign 1, and removes it with -1.
func (s *Sums) Add(r *Row, sign int64) {
	if s.Columns == nil {
		s.Columns = make([]uint32, len(r.terms))
	}
	for i, term := range r.terms {
		s.Columns[i] += uint32(term) * uint32(sign)
	}
	s.Count, s.names = s.Count+sign, s.names+r.name*uint64(sign)
}

// ToggleKey adds a row's key to the parity, or takes it out again. Only sums that stand in for a list of keys need that.
func (s *Sums) ToggleKey(key []byte) {
	if len(key) > maxParity {
		return
	}
	if missing := 1 + len(key) - len(s.parity); missing > 0 {
		s.parity = append(s.parity, make([]byte, missing)...)
	}
	s.parity[0] ^= byte(len(key))
	subtle.XORBytes(s.parity[1:], s.parity[1:], key)
}

// SameRows reports whether both have rows with the same keys or, where rows are only counted, the same values.
func (s *Sums) SameRows(other *Sums) bool { return s.Count == other.Count && s.names == other.names }

// Column returns the sum of one column.
func (s *Sums) Column(i int) uint32 {
	if s.Columns == nil {
		return 0
	}
	return s.Columns[i]
}

// Merge adds the number and names of other rows.
func (s *Sums) Merge(other *Sums) { s.Count, s.names = s.Count+other.Count, s.names+other.names }

// MergeColumns is Merge, and adds the sums of the columns too.
func (s *Sums) MergeColumns(other *Sums) {
	if s.Merge(other); s.Columns == nil {
		s.Columns = make([]uint32, len(other.Columns))
	}
	for i, sum := range other.Columns {
		s.Columns[i] += sum
	}
}

// OneMore returns the sort key of the one row that s has and other lacks, if that is all the difference between their keys.
func (s *Sums) OneMore(other *Sums) (key string, ok bool) {
	parity := make([]byte, 1+maxParity)
	copy(parity, s.parity)
	subtle.XORBytes(parity, parity, other.parity)
	key = string(parity[1 : 1+min(int(parity[0]), maxParity)])
	return key, s.Count == other.Count+1 && s.names == other.names+nameOf([]byte(key))
}

// Detail is what a page knows of single rows.
type Detail uint8

// The levels of detail.
const (
	SumsOnly Detail = iota
	Keys
	KeysAndHashes
)

// A Page sums up the rows whose sort keys are from First up to End.
type Page struct {
	// End is empty for the last page.
	First, End string
	// Last is not below the key of any row.
	Last []byte
	Sums
	Bytes  int64
	Detail Detail
	// list is empty with SumsOnly. Its hashes mean something only with KeysAndHashes.
	list list
	// Suspect is set if the page is to be compared with the table soon.
	Suspect bool
}

// Covers reports whether a key is in the page's range.
func (p *Page) Covers(key []byte) bool {
	return string(key) >= p.First && (p.End == "" || string(key) < p.End)
}

// Keys returns those that the page lists, in order.
func (p *Page) Keys() (keys []string) {
	p.list.eachKey(func(key []byte) { keys = append(keys, string(key)) })
	return keys
}

// Memory is about how many bytes the page takes.
func (p *Page) Memory() int {
	const fixed, perRun = 400, 32
	return fixed + 4*cap(p.list.hashes) + len(p.list.runs)*(perRun+len(p.Last))
}

// Lacks reports whether the page is sure to have no row with a key.
func (p *Page) Lacks(key []byte) bool {
	return string(key) > string(p.Last) || p.Detail != SumsOnly && p.list.get(key) == 0
}

// Lists reports whether the page is sure to have a row with a key.
func (p *Page) Lists(key []byte) bool { return p.Detail != SumsOnly && !p.Lacks(key) }

// Contradicts reports whether the page is sure not to have exactly this row.
func (p *Page) Contradicts(r *Row) bool {
	if p.Detail != KeysAndHashes {
		return p.Lacks(r.Key)
	}
	return p.list.get(r.Key) != r.Hash
}

// FullBefore reports whether a new row should start the next page. Rows that are added in order never leave a page overgrown.
func (p *Page) FullBefore(r *Row) bool {
	return (p.Count >= pageRows || p.Bytes+r.Bytes > pageBytes && p.Count > 0) && string(r.Key) > string(p.Last) && !r.Unkeyed()
}

// Overgrown reports whether the page should be cut into several.
func (p *Page) Overgrown() bool {
	return p.First != Unkeyed && (p.Count > overgrowth*pageRows || p.Bytes > overgrowth*pageBytes && p.Count > overgrowth*overgrowth)
}

// Insert adds a row.
func (p *Page) Insert(r *Row) {
	p.Add(r, +1)
	p.Bytes += r.Bytes
	if len(p.list.hashes) >= maxEntries {
		p.dropEntries()
	}
	if string(r.Key) > string(p.Last) {
		p.Last = append(p.Last[:0], r.Key...)
	}
	if p.Detail == SumsOnly {
		p.ToggleKey(r.Key)
	} else {
		p.list.put(r.Key, r.Hash)
	}
}

// Delete removes a row.
func (p *Page) Delete(r *Row) {
	p.Add(r, -1)
	p.Bytes -= r.Bytes
	if p.Detail == SumsOnly {
		p.ToggleKey(r.Key)
	} else {
		p.list.update(r.Key, 0)
	}
}

func (p *Page) dropEntries() {
	p.list.eachKey(p.ToggleKey)
	p.Detail, p.list = SumsOnly, list{}
}

// Update replaces a row by one with the same key.
func (p *Page) Update(old, updated *Row) {
	if p.Columns == nil {
		p.Columns = make([]uint32, len(old.terms))
	}
	for i, term := range updated.terms {
		p.Columns[i] += uint32(term - old.terms[i])
	}
	p.names += updated.name - old.name
	p.Bytes += updated.Bytes - old.Bytes
	p.list.update(updated.Key, updated.Hash)
}

// Empty reports whether the page has nothing to remember.
func (p *Page) Empty() bool {
	return p.Count == 0 && p.names == 0 && !p.Suspect && !slices.ContainsFunc(p.Columns, func(sum uint32) bool { return sum != 0 })
}
