package sqlite

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/capturesql"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// An entry is one decoded record of the capture table. Its rows are valid until the next entry is read.
type entry struct {
	kind capturesql.Kind
	// table is nil for a mark, and for a table that is no longer captured.
	table    *capturedTable
	total    change.Value
	old, new change.Row
	time     int64
	// omits is set if some values have yet to be looked up.
	omits bool
	// positions and incoming are set for a MayBeReplaced entry.
	positions []int
	incoming  change.Row
}

// An entryCursor reads the capture table's entries in order.
type entryCursor struct {
	db      *database
	scanner *conn.PageScanner
	tables  map[change.TableID]*capturedTable
	row     [firstValue + capturesql.Width]change.Value
	// joined holds the values of an entry that fills several rows.
	joined change.Row
	entry  entry
}

// The capture table's columns.
const (
	totalColumn = 1
	tagColumn   = 2
	firstValue  = 3
)

// next returns nil at the end.
func (c *entryCursor) next() (*entry, error) {
	if more, err := c.scanner.Next(c.row[:]); !more || err != nil {
		return nil, err
	}
	tag, e := c.row[tagColumn].Int(), &c.entry
	*e = entry{kind: capturesql.Kind(tag & capturesql.KindMask), total: c.row[totalColumn]}
	if c.row[tagColumn].Kind() != change.Integer {
		e.kind = capturesql.Inserted // the rest of an entry that was passed over
	} else if e.kind != capturesql.CommitMark {
		e.table = c.tables[change.TableID(tag>>capturesql.TableShift)]
	}
	if e.table == nil {
		return e, nil
	}
	return e, c.fill(e, tag)
}

func (c *entryCursor) fill(e *entry, tag int64) error {
	if e.table.compact == nil {
		e.table.compact = capturesql.CompactLayoutOf(e.table.Table)
	}
	width := len(e.table.Columns)
	if tag&capturesql.WithRowid != 0 {
		width++
	}
	skip, gap, images, compact := 0, 0, 2, false
	switch e.kind {
	case capturesql.Inserted, capturesql.Deleted, capturesql.DeleteEnded:
		images = 1
	case capturesql.Updated, capturesql.UpdateEnded:
	case capturesql.CompactUpdated:
		e.kind, gap, compact = capturesql.Updated, e.table.compact.Gap(width), true
	case capturesql.CompactUpdateEnded:
		e.kind, gap, compact = capturesql.UpdateEnded, e.table.compact.Gap(width), true
	case capturesql.Intended, capturesql.UpdatesAtOnce, capturesql.UpdatesLater, capturesql.DeletesLater:
		skip = capturesql.IntentKeyWidth
	case capturesql.MayBeReplaced:
		if skip, images, e.positions = 1, 1, e.table.parsePositions(c.row[firstValue].Bytes(), width); e.positions == nil {
			return c.damaged()
		}
	default:
		return c.damaged()
	}
	n := skip + gap + images*width + len(e.positions)
	if tag&capturesql.WithTime != 0 {
		n++
	}
	values, err := c.read(n)
	if err != nil {
		return err
	}
	if tag&capturesql.WithTime != 0 {
		e.time = values[n-1].Int()
	}
	rest := values[skip:]
	e.old, rest = rest[:width:width], rest[width+gap:]
	if e.kind == capturesql.Inserted {
		e.old, e.new = nil, e.old
	} else if images == 2 {
		e.new = rest[:width:width]
	}
	if e.incoming = rest[:len(e.positions)]; compact {
		e.expand()
	}
	return nil
}

// read takes n values from the present row and those after it.
func (c *entryCursor) read(n int) (change.Row, error) {
	if n <= capturesql.Width {
		return c.row[firstValue:], nil
	}
	c.joined = append(c.joined[:0], c.row[firstValue:]...)
	for len(c.joined) < n {
		more, err := c.scanner.Next(c.row[:])
		if err != nil {
			return nil, err
		}
		if !more || c.row[tagColumn].Kind() != change.Null {
			return nil, c.damaged()
		}
		c.joined = append(c.joined, c.row[firstValue:]...)
	}
	return c.joined, nil
}

func (c *entryCursor) damaged() error {
	return c.db.errorf("row %d of %s was edited, or written for a newer dbremote; "+
		"upgrade, or delete that table's rows and run dbremote verify --repair", c.scanner.Rowid, capturesql.Table)
}

// expand fills in a compact entry's unchanged texts, and notes whether it has omitted values.
func (e *entry) expand() {
	l := e.table.compact
	for _, i := range l.Texts {
		if v := &e.new[i]; v.Kind() == change.Integer {
			*v = e.old[i]
		}
	}
	for _, i := range l.Long {
		e.omits = e.omits || e.omitted(i)
	}
}

func (e *entry) omitted(position int) bool {
	return e.old[position].Kind() == change.Blob && e.old[position] == capturesql.Omitted && e.new[position] == capturesql.Omitted
}
