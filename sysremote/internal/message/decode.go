package message

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"unsafe"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A block is cut at a few hundred kilobytes, but only between changes, and one
// change may hold two rows of a gigabyte each.
const (
	maxBlock  = 1<<31 - 1<<10
	maxOps    = 1 << 17
	maxValues = 1 << 25
	// The buffer of a block above largeBlock is not used again, so values may point into it.
	largeBlock = 4 << 20
	// maxValueChunk is the most values that are allocated at once.
	maxValueChunk = 1 << 19
)

// What a block's parts take in memory, in bytes.
const (
	valueSize  = int64(unsafe.Sizeof(change.Value{}))
	opSize     = int64(unsafe.Sizeof(change.Change{}))
	columnSize = int64(unsafe.Sizeof(columnDecoder{}))
)

// A Block is a stretch of one site's log: whole transactions, or a piece of one.
type Block struct {
	Transactions []Transaction
	// HasLarge is set if any value is large, or an edit.
	HasLarge bool
	// The slices behind Transactions, which the next Decode uses again.
	changes []change.Change
	values  []change.Value
	raw     []byte
	memory  *budget
	// A block of several segments has each of them decoded, and each has its rankSteps.
	segments  []*Block
	rankSteps []rankStep
}

// A Transaction is a transaction, or as much of it as one block holds.
type Transaction struct {
	Changes []change.Change
	// Commit is zero if the transaction goes on in the next block.
	Commit offsets.Mark
	// Time is the commit's, in Unix milliseconds.
	Time int64
	// Atomic is set if the commit has the flag [change.Atomic].
	Atomic bool
	// Named is set if any change has a name.
	Named bool
}

// An UnknownError is a block that names a table or a column which the site lacks.
type UnknownError struct {
	Table  change.TableID
	Column change.ColumnID
}

func (e *UnknownError) Error() string {
	if e.Column == 0 {
		return fmt.Sprintf("it changes table number %d, which this site does not know", e.Table)
	}
	return fmt.Sprintf("it changes column number %d of table number %d, which this site does not know", e.Column, e.Table)
}

// A groupDecoder gives back one table's old rows and new rows.
type groupDecoder struct {
	table   *catalog.Table
	columns [2][]*columnDecoder
}

// Decode replaces b's content with that of an encoded block. Rows are laid out as
// the given tables are. A lenient decoder drops the values of unknown columns.
// It sets no [Limit], so it is for the site's own log: see [Decoded.DecodeFrame].
func (b *Block) Decode(encoded []byte, tables Tables, lenient bool) error {
	return b.decode(encoded, tables, lenient, noLimit)
}

func (b *Block) decode(encoded []byte, tables Tables, lenient bool, limit Limit) error {
	b.releaseLarge()
	b.memory = limit.budget(len(encoded))
	if segments := splitSegments(encoded); len(segments) > 1 {
		return b.decodeSegments(segments, tables, lenient)
	}
	return b.decodeSegment(encoded, tables, lenient)
}

func (b *Block) decodeSegment(encoded []byte, tables Tables, lenient bool) (err error) {
	if b.raw, err = decompress(encoded, b.raw, b.memory); err != nil {
		return err
	}
	err = b.parse(tables, lenient)
	// Parsing fails where the budget runs out, which is no damage.
	return cmp.Or(b.memory.err(), err)
}

func (b *Block) releaseLarge() {
	size := cap(b.raw)
	for _, s := range b.segments {
		size += cap(s.raw)
	}
	if size > largeBlock {
		*b = Block{}
	}
}

func (b *Block) parse(tables Tables, lenient bool) error {
	c := &byteReader{rest: b.raw}
	tag, ops, numbers := offsets.Tag(c.uint64()), c.section(), c.section()
	if len(ops.rest) > maxOps || !b.memory.spend(int64(len(ops.rest))*opSize) {
		return ErrDamaged
	}
	var groups []*groupDecoder
	// Each group needs an op that selects it, so a block with more groups than ops is damaged.
	for len(c.rest) > 0 && len(groups) < len(ops.rest) {
		g, err := readGroup(c, tables, lenient, b.memory)
		if err != nil {
			return err
		}
		groups = append(groups, g)
	}
	if !c.done() || !b.readOps(tag, ops.rest, &numbers, groups) {
		return ErrDamaged
	}
	b.HasLarge = false
	for _, g := range groups {
		for _, d := range slices.Concat(g.columns[0], g.columns[1]) {
			if b.HasLarge = b.HasLarge || d.hasLarge; !d.finished() {
				return ErrDamaged
			}
		}
	}
	return nil
}

func readGroup(c *byteReader, tables Tables, lenient bool, memory *budget) (*groupDecoder, error) {
	id := change.TableID(c.id())
	g := &groupDecoder{table: tables.find(id)}
	if g.table == nil && !lenient {
		return nil, &UnknownError{Table: id}
	} else if g.table == nil {
		g.table = &catalog.Table{ID: id}
	}
	for side := range g.columns {
		for n := c.id(); n != 0; n = c.id() {
			d := readColumn(c, memory)
			if c.failed || !memory.spend(columnSize) {
				return nil, ErrDamaged
			}
			if d.position = g.table.Position(change.ColumnID(n - 1)); d.position >= 0 {
				g.columns[side] = append(g.columns[side], d)
			} else if !lenient {
				return nil, &UnknownError{Table: id, Column: change.ColumnID(n - 1)}
			}
			if len(g.columns[side]) > len(g.table.Columns) {
				return nil, ErrDamaged
			}
		}
		if hasDuplicateColumn(g.columns[side]) {
			return nil, ErrDamaged
		}
	}
	return g, nil
}

// hasDuplicateColumn reports whether a column is there twice. readRow goes by the number of columns,
// so it would not notice that another is missing, and would leave the previous block's value there.
func hasDuplicateColumn(columns []*columnDecoder) bool {
	slices.SortFunc(columns, func(a, b *columnDecoder) int { return a.position - b.position })
	for i := 1; i < len(columns); i++ {
		if columns[i].position == columns[i-1].position {
			return true
		}
	}
	return false
}

// rowsOf says which rows each op comes with. A Restate has a new row only if its count is not 0.
var rowsOf = [...]byte{
	change.Insert: hasNew, change.Update: hasOld | hasNew, change.Delete: hasOld, change.Restate: hasOld,
	change.Ask: hasOld, change.BeginSweep: 0, change.EndSweep: 0,
	change.Define: hasNew, change.Wait: hasNew, change.Pass: hasNew, change.Compare: hasNew, change.Recover: hasNew,
}

func (b *Block) readOps(tag offsets.Tag, ops []byte, numbers *byteReader, groups []*groupDecoder) bool {
	b.Transactions, b.changes, b.values = b.Transactions[:0], slices.Grow(b.changes[:0], len(ops)), b.values[:0]
	b.rankSteps = b.rankSteps[:0]
	var g *groupDecoder
	var time, written, commit int64
	var name change.Name
	start, values, named := 0, 0, false
	for _, opByte := range ops {
		switch op := change.Op(opByte & opMask); {
		case op == change.Commit:
			step := numbers.varint()
			commit, time = commit+step, time+numbers.varint()
			if step <= 0 || commit <= 0 {
				return false
			}
			mark := offsets.Mark{Offset: offsets.Offset(commit), Tag: tag}
			atomic := change.Flags(opByte>>flagShift)&change.Atomic != 0
			b.Transactions = append(b.Transactions,
				Transaction{Changes: b.changes[start:], Commit: mark, Time: time, Atomic: atomic, Named: named})
			start, named = len(b.changes), false
		case opByte == rankOp:
			b.rankSteps = append(b.rankSteps, rankStep{index: len(b.changes), by: numbers.uvarint()})
		case op == nameOp:
			name.Origin += change.Origin(numbers.varint())
			name.Offset += numbers.varint()
			named = true
		case op == timeOp:
			time += numbers.varint()
			written = time
		case op == tableOp:
			i := numbers.uvarint()
			if i >= uint64(len(groups)) {
				return false
			}
			g = groups[i]
		case int(op) >= len(rowsOf) || g == nil || op.Instructs() != (g.table == instructionTable):
			return false
		default:
			if values += 2 * len(g.table.Columns); values > maxValues || !b.readChange(opByte, written, numbers, g) {
				return false
			}
			if written = 0; named {
				b.changes[len(b.changes)-1].Name = name
			}
		}
	}
	if start < len(b.changes) {
		b.Transactions = append(b.Transactions, Transaction{Changes: b.changes[start:], Named: named})
	}
	changesFollowLastCommit := start < len(b.changes) && len(b.Transactions) > 1
	return numbers.done() && !changesFollowLastCommit
}

func (b *Block) readChange(opByte byte, written int64, numbers *byteReader, g *groupDecoder) bool {
	flags := change.Flags(opByte >> flagShift & flagMask)
	c := change.Change{Op: change.Op(opByte & opMask), Flags: flags, Table: g.table.ID, Time: written}
	rows := rowsOf[c.Op]
	if c.Op == change.Restate {
		if c.Count = int64(numbers.uvarint()); c.Count != 0 {
			rows |= hasNew
		}
	}
	if !b.memory.spend(int64(bits.OnesCount8(rows)*len(g.table.Columns)) * valueSize) {
		return false
	}
	if rows&hasOld != 0 {
		c.Old = b.readRow(len(g.table.Columns), g.columns[0])
	}
	if rows&hasNew != 0 {
		c.New = b.readRow(len(g.table.Columns), g.columns[1])
	}
	if carriesJSON(c.Op) && !b.memory.spend(parsedJSONSize(c.New[0].Bytes())) {
		return false
	}
	b.changes = append(b.changes, c)
	return opByte&(hasOld|hasNew) == rows && c.Count >= 0
}

func carriesJSON(op change.Op) bool {
	return op == change.Define || op == change.Pass || op == change.Recover
}

func (b *Block) readRow(width int, columns []*columnDecoder) change.Row {
	if cap(b.values)-len(b.values) < width {
		b.values = make([]change.Value, 0, max(width, min(2*cap(b.values), maxValueChunk), 64))
	}
	start := len(b.values)
	b.values = b.values[:start+width]
	row := b.values[start : start+width : start+width]
	if len(columns) < width {
		clear(row)
	}
	for _, d := range columns {
		row[d.position] = d.next()
	}
	return row
}
