package message

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
)

// Tables finds a table by its id, and returns nil for an unknown one.
type Tables func(change.TableID) *catalog.Table

// instructionTable has the id 0 and one column. An instruction is encoded as a row of it.
var instructionTable = &catalog.Table{Columns: []catalog.Column{{}}}

func (tables Tables) find(id change.TableID) *catalog.Table {
	if id == 0 {
		return instructionTable
	}
	return tables(id)
}

// An encoder regroups a draft by column. It is pooled for the sake of its buffers.
type encoder struct {
	zstd         *zstd.Encoder
	ops          []byte
	numbers      []byte
	raw          []byte
	groups       []*groupEncoder
	spareColumns [][]change.Value
	column       columnEncoder
	// borrowed are the draft's values that have not been met yet.
	borrowed []change.Value
}

// A groupEncoder is one table's values: of the old rows, then of the new, a list for each column.
type groupEncoder struct {
	table  *catalog.Table
	values [2][]columnValues
}

// columnValues start with so many absent ones, which are only counted. An update leaves out most columns.
type columnValues struct {
	absent int
	rest   []change.Value
}

var encoders = sync.Pool{New: func() any {
	z, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<19), zstd.WithEncoderCRC(true))
	if err != nil {
		panic(err) // Only a wrong option is refused.
	}
	return &encoder{zstd: z}
}}

// Encode returns the compressed block. Its commits all carry the tag.
func (d Draft) Encode(tag offsets.Tag, tables Tables) []byte {
	if len(d.borrowed) > 0 {
		var block bytes.Buffer
		_ = d.EncodeTo(&block, tag, tables) // Writing to a buffer cannot fail.
		return block.Bytes()
	}
	e := layOut(d, tag, tables)
	defer e.release()
	return e.zstd.EncodeAll(e.raw, make([]byte, 0, e.zstd.MaxEncodedSize(len(e.raw))))
}

// EncodeTo is [Draft.Encode] in memory that does not grow with the size of a value.
func (d Draft) EncodeTo(w io.Writer, tag offsets.Tag, tables Tables) error {
	e := layOut(d, tag, tables)
	defer e.release()
	var stretches [][]byte
	from, size := 0, len(e.raw)
	for _, g := range e.column.insertions {
		stretches, from, size = append(stretches, e.raw[from:g.at], memory.Bytes(g.content)), g.at, size+len(g.content)
	}
	e.zstd.ResetContentSize(w, int64(size))
	defer e.zstd.Reset(nil)
	for _, stretch := range append(stretches, e.raw[from:]) {
		if _, err := e.zstd.Write(stretch); err != nil {
			return err
		}
	}
	return e.zstd.Close()
}

// An insertion is a place in a block's content where a borrowed value belongs, which has not been copied there.
type insertion struct {
	at      int
	content string
}

// layOut returns an encoder that has the block's content.
func layOut(d Draft, tag offsets.Tag, tables Tables) *encoder {
	e := encoders.Get().(*encoder)
	e.ops, e.numbers, e.borrowed = e.ops[:0], e.numbers[:0], d.borrowed
	e.regroup(d.staged, tables)
	e.raw = appendSection(appendSection(appendInt64s(e.raw[:0], int64(tag)), e.ops), e.numbers)
	for _, g := range e.groups {
		e.raw = e.appendGroup(e.raw, g)
	}
	return e
}

func (e *encoder) release() {
	if e.groups, e.borrowed, e.column.insertions = nil, nil, nil; len(e.raw) < 4<<20 {
		encoders.Put(e)
	}
}

func (e *encoder) regroup(staged string, tables Tables) {
	var g *groupEncoder
	var lastTime, lastCommit int64
	var lastName change.Name
	for staged != "" {
		op, id := staged[0], change.TableID(binary.BigEndian.Uint32([]byte(staged[1:5])))
		time, number := int64(binary.BigEndian.Uint64([]byte(staged[5:13]))), int64(binary.BigEndian.Uint64([]byte(staged[13:21])))
		staged = staged[stagedHeaderSize:]
		if change.Op(op&opMask) == change.Commit {
			e.ops = append(e.ops, op)
			e.numbers = binary.AppendVarint(binary.AppendVarint(e.numbers, number-lastCommit), time-lastTime)
			lastCommit, lastTime = number, time
			continue
		}
		if op == rankOp {
			e.ops, e.numbers = append(e.ops, op), binary.AppendUvarint(e.numbers, uint64(number))
			continue
		}
		if op == nameOp {
			e.ops = append(e.ops, op)
			e.numbers = binary.AppendVarint(binary.AppendVarint(e.numbers, time-int64(lastName.Origin)), number-lastName.Offset)
			lastName = change.Name{Origin: change.Origin(time), Offset: number}
			continue
		}
		if g == nil || g.table.ID != id {
			g = e.switchTo(id, tables)
		}
		if time != 0 {
			e.ops, e.numbers, lastTime = append(e.ops, timeOp), binary.AppendVarint(e.numbers, time-lastTime), time
		}
		e.ops = append(e.ops, op)
		if change.Op(op&opMask) == change.Restate {
			e.numbers = binary.AppendUvarint(e.numbers, uint64(number))
		}
		if op&hasOld != 0 {
			staged = e.splitIntoColumns(staged, g.values[0])
		}
		if op&hasNew != 0 {
			staged = e.splitIntoColumns(staged, g.values[1])
		}
	}
}

// These ops set the name, the time and the table of the changes that follow.
const (
	nameOp  = 13
	timeOp  = 14
	tableOp = 15
)

func (e *encoder) switchTo(id change.TableID, tables Tables) *groupEncoder {
	i := slices.IndexFunc(e.groups, func(g *groupEncoder) bool { return g.table.ID == id })
	if i < 0 {
		g := &groupEncoder{table: tables.find(id)}
		for side := range g.values {
			for range g.table.Columns {
				g.values[side] = append(g.values[side], columnValues{})
			}
		}
		i, e.groups = len(e.groups), append(e.groups, g)
	}
	e.ops, e.numbers = append(e.ops, tableOp), binary.AppendUvarint(e.numbers, uint64(i))
	return e.groups[i]
}

func (e *encoder) emptyColumn() (values []change.Value) {
	if n := len(e.spareColumns); n > 0 {
		values, e.spareColumns = e.spareColumns[n-1], e.spareColumns[:n-1]
	}
	return values
}

func (e *encoder) splitIntoColumns(staged string, columns []columnValues) string {
	for i := range columns {
		var v change.Value
		if staged[0] == borrowedKind {
			v, e.borrowed, staged = e.borrowed[0], e.borrowed[1:], staged[1:]
		} else {
			v, staged, _ = change.CutValue(staged)
		}
		switch c := &columns[i]; {
		case c.rest != nil:
			c.rest = append(c.rest, v)
		case v.Present():
			c.rest = append(e.emptyColumn(), v)
		default:
			c.absent++
		}
	}
	return staged
}

// appendGroup leaves out the columns in which no value is present, so that a
// column outside a share leaves no trace.
func (e *encoder) appendGroup(raw []byte, g *groupEncoder) []byte {
	raw = binary.AppendUvarint(raw, uint64(g.table.ID))
	for _, columns := range g.values {
		for i, c := range columns {
			if c.rest == nil {
				continue
			}
			raw = e.column.append(binary.AppendUvarint(raw, uint64(g.table.Columns[i].ID)+1), c.absent, c.rest)
			if clear(c.rest); len(e.spareColumns) < 32 {
				e.spareColumns = append(e.spareColumns, c.rest[:0])
			}
		}
		raw = append(raw, 0)
	}
	return raw
}
