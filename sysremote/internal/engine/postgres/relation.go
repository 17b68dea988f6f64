package postgres

import (
	"slices"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A capturedTable is a captured table during one read of the slot.
type capturedTable struct {
	*catalog.Table
	*tableHistory
	parts []string
	// lost is set from the first change that cannot be passed on. The table is to be restated, and later ones would only mislead.
	lost bool
	// sample is nil unless its columns have changed.
	sample *sample
}

// capturedByOID goes by the oids that the tables had at Install, which outlast renaming and dropping.
func (c *capture) capturedByOID() (map[uint32]*capturedTable, error) {
	histories, err := c.histories()
	tables := map[uint32]*capturedTable{}
	for _, t := range c.tables {
		if h := histories[t.Name]; h != nil {
			recorded, _ := parseSignature(h.signature) // Without one, the table is to be compared anyway.
			tables[h.oid] = &capturedTable{Table: t, tableHistory: h, parts: recorded.Parts}
		}
	}
	return tables, err
}

func partitionsOf(tables map[uint32]*capturedTable) map[string]*capturedTable {
	partitions := map[string]*capturedTable{}
	for _, t := range tables {
		for _, id := range t.parts[min(1, len(t.parts)):] {
			partitions[id] = t
		}
	}
	return partitions
}

// A relation lays rows of the log out as the catalog has the table.
type relation struct {
	*capturedTable
	codecs []values.Codec
	// sources holds each column's position in the log's rows, or -1. It is nil if those cannot be read so.
	sources []int
	// places is the same, but is nil only if the columns cannot be found. periods has one for each column.
	places  []int
	periods []period
}

func (t *capturedTable) relate(logged []attribute) *relation {
	places, sure := t.locateColumns(logged)
	return t.relateAt(logged, places, sure)
}

// relatePartition goes by names, since a partition may have the columns in another order. That takes a table which is as it was.
func (t *capturedTable) relatePartition(logged []attribute) *relation {
	places := mapped(t.was.Columns, func(a attribute) int { return named(logged, a.Name) })
	shifted, _, _ := t.changes()
	return t.relateAt(logged, places, !shifted && !slices.Contains(places, -1))
}

func (t *capturedTable) relateAt(logged []attribute, places []int, sure bool) *relation {
	r := &relation{capturedTable: t, codecs: codecsOf(t.Table)}
	if !sure {
		return r
	}
	sources, periods, alike := make([]int, len(t.Columns)), make([]period, len(t.Columns)), true
	for i, c := range t.Columns {
		known := named(t.was.Columns, c.Name)
		if sources[i] = -1; known < 0 && c.Computed {
			continue
		} else if known < 0 {
			return r
		}
		was, at := t.was.Columns[known], places[known]
		if sources[i] = at; at >= 0 {
			if now, survives := t.survivor(was); !sameType(was, logged[at]) {
				periods[i] = afterAltering
			} else if survives && !sameType(was, now) {
				periods[i] = beforeAltering
			}
			alike = alike && readAlike(was, logged[at])
		}
	}
	if r.places, r.periods = sources, periods; alike {
		r.sources = sources
	}
	return r
}

// readAlike reports whether the values of a column in one type are the same in another.
func readAlike(a, b attribute) bool {
	isText := func(a attribute) bool { return a.Type == pgtype.TextOID || a.Type == pgtype.VarcharOID }
	return sameType(a, b) || isText(a) && isText(b)
}

func sameType(a, b attribute) bool { return a.Type == b.Type && a.Modifier == b.Modifier }

// isBytea reports whether the value at a position of the log's rows is to be read as one.
func (r *relation) isBytea(at int) bool {
	i := slices.Index(r.sources, at)
	return i >= 0 && r.codecs[i].IsBytea()
}

// decode takes from old the large values that an update has left alone.
func (r *relation) decode(row, old change.Row, columns []*pglogrepl.TupleDataColumn) change.Row {
	row = row[:0]
	for i, at := range r.sources {
		v := change.NullValue()
		switch {
		case at < 0 || at >= len(columns):
		case columns[at].DataType == pglogrepl.TupleDataTypeText && len(columns[at].Data) == 0:
			v = r.codecs[i].FromText([]byte{})
		case columns[at].DataType == pglogrepl.TupleDataTypeText:
			v = r.codecs[i].FromText(columns[at].Data)
		case columns[at].DataType == ownedText:
			v = r.codecs[i].FromOwnedText(columns[at].Data)
		case columns[at].DataType == ownedBytes:
			v = change.Borrow(columns[at].Data)
		case columns[at].DataType == pglogrepl.TupleDataTypeToast && old != nil:
			v = old[i]
		}
		row = append(row, v)
	}
	return row
}
