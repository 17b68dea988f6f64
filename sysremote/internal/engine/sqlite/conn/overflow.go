package conn

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// An overflowingCell has the start of a record, and then the number of the first page with the rest.
type overflowingCell struct {
	size    uint64
	content string
}

// These are at least what SQLite allows.
const (
	maxRecord  = 1<<31 - 1
	maxColumns = 1 << 15
)

// Mark returns what tells the next row from another: its values or, if it is huge, its size and its first bytes.
func (s *PageScanner) Mark() (change.Row, error) {
	record, found, err := s.nextCell(s.first, s.first)
	switch c := s.overflowing; {
	case !found:
		return nil, err
	case record == "" && c.size >= memory.Huge:
		return change.Row{change.Int(int64(c.size)), change.BlobOf(c.content[:min(len(c.content), int(s.localSize()))])}, nil
	}
	return s.c.First("SELECT * FROM main."+s.table+" WHERE rowid = ?", change.Int(s.Rowid))
}

const pointerSize = 4

// localSize returns how much of the overflowing record is in its cell.
func (s *PageScanner) localSize() uint64 {
	usable := uint64(s.maxLocal + leafOverhead)
	least := (usable-12)*32/255 - 23
	if local := least + (s.overflowing.size-least)%(usable-pointerSize); local <= uint64(s.maxLocal) {
		return local
	}
	return least
}

// readOverflowing reads the present record from its pages. A query would hold a huge value twice.
func (s *PageScanner) readOverflowing() (Record, error) {
	c, usable, local := s.overflowing, uint64(s.maxLocal+leafOverhead), s.localSize()
	pages, err := s.c.Int("PRAGMA main.page_count")
	if err != nil {
		return "", err
	} else if c.size > min(maxRecord, uint64(pages)*usable) || uint64(len(c.content)) < local+pointerSize {
		return "", s.damaged()
	}
	memory.MakeRoom(int(c.size))
	record := append(make([]byte, 0, c.size), c.content[:local]...)
	for next := bigEndian(c.content[local : local+pointerSize]); len(record) < cap(record); {
		if next == 0 {
			return "", s.damaged()
		}
		err := s.withPage(int64(next), func(page []byte) {
			next = bigEndian(string(page[:pointerSize]))
			record = append(record, page[pointerSize:min(int(usable), pointerSize+cap(record)-len(record))]...)
		})
		if err != nil {
			return "", err
		}
	}
	whole := Record(change.Borrow(record).Bytes())
	header, _, _ := whole.split()
	if values := make(change.Row, min(len(header), maxColumns)); s.encoding == UTF8 && whole.decode(values, s.encoding) {
		for _, v := range values {
			s.c.huge.Offer(v.Bytes()) // A query may soon read it again.
		}
	}
	return whole, nil
}
