package conn

import (
	"encoding/binary"
	"math"
	"strings"

	lib "modernc.org/sqlite/lib"

	"example.org/dbremote/sysremote/internal/change"
)

// A PageScanner reads a table in rowid order by parsing its pages, which takes a tenth off the time of a whole
// replication cycle. It follows SQLite's "Database File Format", and gets the pages from SQLite, so it sees what a query
// would. Values are as they are stored, without affinities or defaults. The table must not be written meanwhile.
type PageScanner struct {
	c     *Conn
	table string
	root  int64
	// maxLocal is the longest record that fits in its page.
	maxLocal int
	// Rowid is that of the last row read.
	Rowid int64
	// leaf is the current page, and cells the cell pointers that are left to read there.
	leaf, cells string
	// bound is the highest rowid that belongs in leaf.
	bound int64
	// path holds the pages of the last descent. It is not used if pages may move,
	// as they do under auto_vacuum when another table is made.
	path   [maxDepth]numberedPage
	moving bool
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
	s := &PageScanner{c: c, table: `"` + strings.ReplaceAll(table, `"`, `""`) + `"`, Rowid: after, bound: after}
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

func (s *PageScanner) page(number int64) (string, error) {
	data, err := s.c.Value("SELECT data FROM sqlite_dbpage WHERE pgno = ?", change.Int(number))
	if err == nil && data.Kind() != change.Blob {
		err = s.damaged()
	}
	return data.Bytes(), err
}

// Restart has Find begin at a rowid. The table may have been written since the last call.
func (s *PageScanner) Restart(rowid int64) {
	// No rowid is below the lowest, which Find then leaves to a query.
	s.Rowid = max(rowid, math.MinInt64+1) - 1
	s.bound, s.cells, s.path = s.Rowid, "", [maxDepth]numberedPage{}
}

// Next fills row with the next row's first values, and reports whether there was one.
// The column that is the rowid may read as NULL. Values may be kept.
func (s *PageScanner) Next(row change.Row) (bool, error) {
	record, found, err := s.advance(s.Rowid, math.MaxInt64)
	if !found {
		return false, err
	} else if record == "" {
		return true, s.query(row)
	}
	_, err = s.decode(row, record)
	return err == nil, err
}

// Find is Next for the row with a rowid above the last one. It returns how many values
// the record has, which is 0 if there is none or it continues in overflow pages.
func (s *PageScanner) Find(rowid int64, row change.Row) (int, error) {
	if rowid <= s.Rowid {
		return 0, nil
	}
	record, _, err := s.advance(rowid-1, rowid)
	if record == "" {
		return 0, err
	}
	return s.decode(row, record)
}

func (s *PageScanner) decode(row change.Row, record string) (int, error) {
	n, ok := decodeRecord(row, record, s.c.Encoding())
	if !ok {
		return 0, s.damaged()
	}
	return n, nil
}

// advance moves to the first row above a rowid, unless that is beyond last. Its record is "" if it does not fit in its page.
func (s *PageScanner) advance(after, last int64) (record string, found bool, err error) {
	for {
		for s.cells == "" {
			if s.bound >= last {
				return "", false, nil
			}
			if err := s.descend(); err != nil {
				return "", false, err
			}
		}
		size, rest := varint(cell(s.leaf, s.cells))
		rowid, rest := varint(rest)
		if rest == "" || size == 0 || size <= uint64(s.maxLocal) && size > uint64(len(rest)) {
			return "", false, s.damaged()
		} else if int64(rowid) > last {
			return "", false, nil
		}
		if s.cells = s.cells[2:]; int64(rowid) <= after {
			continue
		}
		if s.Rowid = int64(rowid); size > uint64(s.maxLocal) {
			return "", true, nil
		}
		return rest[:size], true, nil
	}
}

// descend moves to the next leaf.
func (s *PageScanner) descend() error {
	after, number := s.bound, s.root
	s.bound = math.MaxInt64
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
		number = s.child(page, page[header:end], after)
	}
	return s.damaged()
}

// child returns the page below an interior one in which the rowids above after begin, or 0.
func (s *PageScanner) child(page, cells string, after int64) int64 {
	number := int64(bigEndian(page[rightChildAt : rightChildAt+4]))
	for low, high := 0, len(cells)/2; low < high; {
		middle := (low + high) / 2
		content := cell(page, cells[2*middle:])
		if len(content) <= 4 {
			return 0
		}
		if key, _ := varint(content[4:]); int64(key) > after {
			number, s.bound, high = int64(bigEndian(content[:4])), int64(key), middle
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
