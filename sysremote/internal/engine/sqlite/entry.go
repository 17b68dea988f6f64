package sqlite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
)

// The capture table holds entries. Each is a tag and a list of values, and continues in rows without a tag if one row
// cannot hold it. Triggers that write this format live in users' files, so it may be extended but never changed.
const (
	captureTable = prefix + "capture"
	commitView   = prefix + "commit"
	// captureWidth is the number of value columns. Each costs the application a byte and some time, used or not.
	captureWidth = 12
	// intentKeyWidth is the number of values at the start of an intent by which the AFTER trigger finds it.
	intentKeyWidth = 3
)

// An entryKind says which values an entry has. An image is a row's columns, and
// then its rowid if the tag has withRowid. The time comes last if it has withTime.
type entryKind int64

const (
	// commitMark is written by the application to say that a transaction ends here.
	commitMark entryKind = iota
	inserted             // new image
	updated              // old image, new image
	deleted              // old image
	// mayBeReplaced is a row that REPLACE may be about to delete without firing a trigger. Its values are the positions of
	// a unique constraint's columns as text, the row's image, and the incoming row's values at those positions.
	mayBeReplaced
	// intended is an intent: a BEFORE trigger logs it for an update or delete during which
	// other writes may be logged. Its values are a key, the old image and the new. If the
	// write happens, the AFTER trigger changes it to one of the next three.
	intended
	// updatesAtOnce writes its row before any other write happens. For the next two, other writes may come first.
	updatesAtOnce
	updatesLater
	deletesLater
	// updateEnded and deleteEnded take the place of updated and deleted after an intent.
	updateEnded
	deleteEnded
	// The next two are updated and updateEnded with a [compactLayout].
	compactUpdated
	compactUpdateEnded
)

// A tag is a table's id, these flags and an entryKind.
const (
	kindMask   = 1<<4 - 1
	withRowid  = 1 << 4
	withTime   = 1 << 5
	tableShift = 6
)

func valueColumns(n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = "v" + strconv.Itoa(i)
	}
	return names
}

// captureObjects returns the capture table, and the view through which an application marks a
// commit. The table has an explicit key so that VACUUM does not renumber its rows.
func captureObjects() []engine.Object {
	return []engine.Object{
		{Kind: kindTable, Name: captureTable, SQL: "CREATE TABLE " + captureTable + " (n INTEGER PRIMARY KEY, total, tag, " +
			commas(valueColumns(captureWidth)) + ", " + randomColumn + ")"},
		{Kind: kindView, Name: commitView, SQL: "CREATE VIEW " + commitView + " AS SELECT NULL AS mark"},
		// A mark with nothing before it would only wake the agent.
		{Kind: kindTrigger, Name: commitView + "_mark", SQL: fmt.Sprintf("CREATE TRIGGER %[1]s_mark INSTEAD OF INSERT ON %[1]s BEGIN "+
			"INSERT INTO %[2]s (tag) SELECT %[3]d WHERE EXISTS (SELECT 1 FROM %[2]s); END", commitView, captureTable, commitMark)},
	}
}

// logSQL returns the statements that write one entry. source returns the query for some
// of its values, which gives at most one row.
//
// total_changes() grows with each of a connection's statements, a trigger's too, so an
// entry whose total is not above the last one's was written by another connection.
func logSQL(tag string, values []string, source func(values []string) string) string {
	var b strings.Builder
	names, head := []string{"total", "tag"}, []string{"total_changes()", tag}
	for part := range slices.Chunk(values, captureWidth) {
		fmt.Fprintf(&b, "  INSERT INTO %s (%s) %s;\n", captureTable, commas(append(names, valueColumns(len(part))...)), source(append(head, part...)))
		names, head = nil, nil
	}
	return b.String()
}

// An entry is one decoded record of the capture table. Its rows are valid until the next entry is read.
type entry struct {
	kind entryKind
	// table is nil for a mark, and for a table that is no longer captured.
	table    *capturedTable
	total    change.Value
	old, new change.Row
	time     int64
	// omits is set if some values have yet to be looked up.
	omits bool
	// positions and incoming are set for a mayBeReplaced entry.
	positions []int
	incoming  change.Row
}

// An entryCursor reads the capture table's entries in order.
type entryCursor struct {
	db      *database
	scanner *conn.PageScanner
	tables  map[change.TableID]*capturedTable
	row     [firstValue + captureWidth]change.Value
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
	*e = entry{kind: entryKind(tag & kindMask), total: c.row[totalColumn]}
	if c.row[tagColumn].Kind() != change.Integer {
		e.kind = inserted // the rest of an entry that was passed over
	} else if e.kind != commitMark {
		e.table = c.tables[change.TableID(tag>>tableShift)]
	}
	if e.table == nil {
		return e, nil
	}
	return e, c.fill(e, tag)
}

func (c *entryCursor) fill(e *entry, tag int64) error {
	if e.table.compact == nil {
		e.table.compact = compactLayoutOf(e.table.Table)
	}
	width := len(e.table.Columns)
	if tag&withRowid != 0 {
		width++
	}
	skip, gap, images, compact := 0, 0, 2, false
	switch e.kind {
	case inserted, deleted, deleteEnded:
		images = 1
	case updated, updateEnded:
	case compactUpdated:
		e.kind, gap, compact = updated, e.table.compact.gap(width), true
	case compactUpdateEnded:
		e.kind, gap, compact = updateEnded, e.table.compact.gap(width), true
	case intended, updatesAtOnce, updatesLater, deletesLater:
		skip = intentKeyWidth
	case mayBeReplaced:
		if skip, images, e.positions = 1, 1, e.table.parsePositions(c.row[firstValue].Bytes(), width); e.positions == nil {
			return c.damaged()
		}
	default:
		return c.damaged()
	}
	n := skip + gap + images*width + len(e.positions)
	if tag&withTime != 0 {
		n++
	}
	values, err := c.read(n)
	if err != nil {
		return err
	}
	if tag&withTime != 0 {
		e.time = values[n-1].Int()
	}
	rest := values[skip:]
	e.old, rest = rest[:width:width], rest[width+gap:]
	if e.kind == inserted {
		e.old, e.new = nil, e.old
	} else if images == 2 {
		e.new = rest[:width:width]
	}
	if e.incoming = rest[:len(e.positions)]; compact {
		e.table.compact.expand(e)
	}
	return nil
}

// read takes n values from the present row and those after it.
func (c *entryCursor) read(n int) (change.Row, error) {
	if n <= captureWidth {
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
		"upgrade, or delete that table's rows and run dbremote verify --repair", c.scanner.Rowid, captureTable)
}
