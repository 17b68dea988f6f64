package conn

import (
	"cmp"
	"encoding/binary"
	"math"
	"strings"

	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// A PageScanner reads a table in rowid order by parsing its pages, which takes a tenth off the time of a whole
// replication cycle. It follows SQLite's "Database File Format", and gets the pages from SQLite, so it sees what a query
// would. Values are as they are stored, without affinities or defaults. The table must not be written meanwhile.
type PageScanner struct {
	c        *Conn
	table    string
	root     int64
	encoding Encoding
	// maxLocal is the longest record that fits in its page.
	maxLocal int
	// Rowid is that of the last row read.
	Rowid int64
	// leaf is the current page, and cells the cell pointers that are left to read there.
	leaf, cells string
	// first is where Next starts. unread is the lowest rowid that belongs in a later leaf, unless the scan has ended with this one.
	first, unread int64
	ended         bool
	// path holds the pages of the last descent. It is not used if pages may move,
	// as they do under auto_vacuum when another table is made.
	path   [maxDepth]numberedPage
	moving bool
	// memory, if it is not nil, holds the pages that were read since the last restart.
	memory []byte
	// overflowing is the cell of the last row, if that continues in overflow pages.
	overflowing overflowingCell
}

type numberedPage struct {
	number int64
	page   string
}

// The layout of a table's b-tree.
const (
	interiorPage, interiorHeader = 5, 12
	leafPage, leafHeader         = 13, 8
	cellCountAt, rightChildAt    = 3, 8
	largestRootAt                = 52
	reservedBytesAt              = 20
	leafOverhead                 = 35
	maxDepth                     = 20
)

// Scan starts after a rowid. It needs a transaction.
func (c *Conn) Scan(table string, after int64) (*PageScanner, error) {
	s := &PageScanner{c: c, table: `"` + strings.ReplaceAll(table, `"`, `""`) + `"`, Rowid: after, first: after + 1, unread: after + 1}
	s.ended, s.encoding = after == math.MaxInt64, c.Encoding()
	// The query fails as any other would if the table is missing.
	root, err := c.Int("SELECT rootpage FROM main.sqlite_master WHERE name = ? COLLATE NOCASE AND type = 'table' "+
		"AND (SELECT 1 FROM main."+s.table+" LIMIT 0) IS NULL", change.String(table))
	if s.root = root; err != nil {
		return nil, err
	}
	first, err := s.page(1)
	if err != nil {
		return nil, err
	}
	s.maxLocal = len(first) - int(first[reservedBytesAt]) - leafOverhead
	s.moving = bigEndian(first[largestRootAt:largestRootAt+4]) != 0
	return s, nil
}

func (s *PageScanner) damaged() error {
	return &Error{Message: "a page of " + s.table + " is malformed", name: s.c.name, code: lib.SQLITE_CORRUPT}
}

func (s *PageScanner) page(number int64) (page string, err error) {
	err = s.withPage(number, func(data []byte) {
		if len(data) > cap(s.memory)-len(s.memory) {
			page = string(data)
			return
		}
		s.memory = append(s.memory, data...)
		page = change.Borrow(s.memory[len(s.memory)-len(data):]).Bytes()
	})
	return page, err
}

// withPage calls use with the library's own memory of a page.
func (s *PageScanner) withPage(number int64, use func([]byte)) error {
	query, err := s.c.Start("SELECT data FROM sqlite_dbpage WHERE pgno = ?", []change.Value{change.Int(number)})
	if err != nil {
		return err
	}
	defer query.Release()
	if found, err := query.Step(); !found {
		return cmp.Or(err, s.damaged())
	}
	data := query.blob(0)
	if len(data) == 0 {
		return s.c.noMemory()
	}
	use(data)
	return nil
}

// Restart has the scan go on at a rowid. The table may have been written since the last call.
// It copies pages into memory as long as that has room, so what it returns is valid only until the caller uses that again.
func (s *PageScanner) Restart(rowid int64, memory []byte) {
	s.unread, s.ended, s.cells, s.path, s.memory = rowid, false, "", [maxDepth]numberedPage{}, memory[:0]
}

// GoTo is Restart for a table that has not been written since.
func (s *PageScanner) GoTo(rowid int64) { s.unread, s.ended, s.cells = rowid, false, "" }

// Next fills row with the next row's first values, and reports whether there was one.
// The column that is the rowid may read as NULL. Values may be kept.
func (s *PageScanner) Next(row change.Row) (bool, error) {
	record, found, err := s.NextRecord(s.first, math.MaxInt64)
	switch {
	case !found:
		return false, err
	case record == "":
		return true, s.query(row)
	}
	return true, s.Decode(record, row)
}

// NextRecord returns the next record with a rowid from first to last. One that continues in overflow pages is returned
// empty, unless it is huge.
func (s *PageScanner) NextRecord(first, last int64) (record Record, found bool, err error) {
	if record, found, err = s.nextCell(first, last); found && record == "" && s.overflowing.size >= memory.Huge {
		record, err = s.readOverflowing()
	}
	return record, found && err == nil, err
}

func (s *PageScanner) nextCell(first, last int64) (record Record, found bool, err error) {
	for {
		for s.cells == "" {
			if s.ended || s.unread > last {
				return "", false, nil
			}
			if err := s.descend(); err != nil {
				return "", false, err
			}
		}
		size, rest := varint(cell(s.leaf, s.cells))
		rowid, rest := varint(rest)
		if rest == "" {
			return "", false, s.damaged()
		} else if int64(rowid) > last {
			return "", false, nil
		}
		if s.cells = s.cells[2:]; int64(rowid) < first {
			continue
		}
		if s.Rowid = int64(rowid); size > uint64(s.maxLocal) {
			s.overflowing = overflowingCell{size: size, content: rest}
			return "", true, nil
		}
		s.overflowing.size = 0
		return Record(rest[:min(int(size), len(rest))]), true, nil
	}
}

// Decode fills row with a record's first values. It does not use the connection, so any goroutine may call it.
func (s *PageScanner) Decode(record Record, row change.Row) error {
	if !record.decode(row, s.encoding) {
		return s.damaged()
	}
	return nil
}

// descend moves to the next leaf.
func (s *PageScanner) descend() error {
	from, number := s.unread, s.root
	s.ended = true
	for depth := range s.path {
		step := &s.path[depth]
		if s.moving || step.number != number || step.page == "" {
			page, err := s.page(number)
			if err != nil {
				return err
			}
			*step = numberedPage{number, page}
		}
		page, header := step.page, leafHeader
		if page[0] == interiorPage {
			header = interiorHeader
		}
		end := header + 2*int(bigEndian(page[cellCountAt:cellCountAt+2]))
		if end > len(page) || page[0] != interiorPage && page[0] != leafPage {
			break
		}
		if page[0] == leafPage {
			s.leaf, s.cells = page, page[header:end]
			return nil
		}
		number = s.child(page, page[header:end], from)
	}
	return s.damaged()
}

// child returns the page below an interior one in which the rowids from one on begin, or 0.
func (s *PageScanner) child(page, cells string, from int64) int64 {
	number := int64(bigEndian(page[rightChildAt : rightChildAt+4]))
	for low, high := 0, len(cells)/2; low < high; {
		middle := (low + high) / 2
		content := cell(page, cells[2*middle:])
		if len(content) <= 4 {
			return 0
		}
		if key, _ := varint(content[4:]); int64(key) >= from {
			number, high = int64(bigEndian(content[:4])), middle
			s.unread, s.ended = int64(key)+1, key == math.MaxInt64
		} else {
			low = middle + 1
		}
	}
	return number
}

// cell returns the page from where the first of some cell pointers points.
func cell(page, pointers string) string {
	return page[min(int(binary.BigEndian.Uint16([]byte(pointers[:2]))), len(page)):]
}

// query reads a row that continues in overflow pages.
func (s *PageScanner) query(row change.Row) error {
	values, err := s.c.First("SELECT * FROM main."+s.table+" WHERE rowid = ?", change.Int(s.Rowid))
	if err == nil && copy(row, values) < len(row) {
		return s.damaged()
	}
	return err
}
