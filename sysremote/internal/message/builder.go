package message

import (
	"encoding/binary"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/delta"
)

// The bits of a change's first byte, above its op. The two flags come between.
const (
	opMask    = 0x0f
	flagShift = 4
	flagMask  = 0x03
	hasOld    = 0x40
	hasNew    = 0x80

	// stagedHeaderSize is the op byte, the table and two numbers.
	stagedHeaderSize = 1 + 4 + 8 + 8
)

// A Builder collects the changes of a block, row by row and at little cost.
// Regrouping and compressing them is left to [Draft.Encode], which may run on another core.
type Builder struct {
	staged  []byte
	changes int64
	// The last commit, and the bytes and changes up to it.
	commit        offsets.Offset
	commitBytes   int
	commitChanges int64
	// edited is the size of the values that the edits stand for, and commitEdited that up to the last commit.
	edited, commitEdited int
	// name is that of the last change. It lasts until the end of its transaction or block.
	name change.Name
	// rank lasts as long.
	rank int64
}

// Add appends a change, whose rows have one value for each of the table's columns.
func (b *Builder) Add(c *change.Change) {
	if c.Name != b.name {
		b.name = c.Name
		b.appendHeader(nameOp, 0, int64(c.Name.Origin), c.Name.Offset)
	}
	op := byte(c.Op) | byte(c.Flags)<<flagShift
	if c.Old != nil {
		op |= hasOld
	}
	if c.New != nil {
		op |= hasNew
	}
	b.appendHeader(op, c.Table, c.Time, c.Count)
	b.appendRow(c.Old)
	b.appendRow(c.New)
	b.changes++
}

func (b *Builder) appendRow(row change.Row) {
	staged := b.staged
	for i := range row {
		if staged = row[i].Append(staged); row[i].Kind() == change.Edit {
			b.edited += delta.OutlineOf(row[i]).Size
		}
	}
	b.staged = staged
}

// Commit ends a transaction. The time is in Unix milliseconds.
func (b *Builder) Commit(offset offsets.Offset, time int64, flags change.Flags) {
	b.appendHeader(byte(change.Commit)|byte(flags)<<flagShift, 0, time, int64(offset))
	b.commit, b.commitBytes, b.commitChanges = offset, len(b.staged), b.changes
	b.name, b.rank, b.commitEdited = change.Name{}, 0, b.edited
}

func (b *Builder) appendHeader(op byte, table change.TableID, time, number int64) {
	b.staged = binary.BigEndian.AppendUint32(append(b.staged, op), uint32(table))
	b.staged = binary.BigEndian.AppendUint64(b.staged, uint64(time))
	b.staged = binary.BigEndian.AppendUint64(b.staged, uint64(number))
}

// Len returns the bytes collected. A block of them takes fewer. An edit counts with its result, for which the reader needs memory.
func (b *Builder) Len() int { return len(b.staged) + b.edited }

// HasCommit reports whether a transaction was ended since the last Take.
func (b *Builder) HasCommit() bool { return b.commitBytes > 0 }

// Clone returns a builder that has collected the same.
func (b *Builder) Clone() Builder {
	clone := *b
	clone.staged = slices.Clone(b.staged)
	return clone
}

// A Position is a place between two transactions of a [Builder], and of the next [Draft] that is taken from it.
type Position struct {
	bytes   int
	changes int64
}

// AfterCommit returns the place after the last commit.
func (b *Builder) AfterCommit() Position { return Position{b.commitBytes, b.commitChanges} }

// Take removes all up to the last commit or, if there is none, all.
func (b *Builder) Take() Draft {
	size, changes, edited := len(b.staged), b.changes, b.edited
	if b.HasCommit() {
		size, changes, edited = b.commitBytes, b.commitChanges, b.commitEdited
	}
	d := Draft{Commit: b.commit, Changes: changes}
	var rest []byte
	if cap(b.staged) > 1<<20 {
		// The draft takes over a huge buffer, so that it is neither copied nor kept by the builder.
		d.staged = change.Borrow(b.staged[:size]).Bytes()
	} else {
		d.staged, rest = string(b.staged[:size]), b.staged[:0]
	}
	if !b.HasCommit() {
		b.name, b.rank = change.Name{}, 0
	}
	*b = Builder{staged: append(rest, b.staged[size:]...), changes: b.changes - changes, edited: b.edited - edited, name: b.name, rank: b.rank}
	return d
}

// A Draft is a block that is not yet encoded.
type Draft struct {
	// Commit is the commit that it ends with, or 0 if it ends inside a transaction.
	Commit  offsets.Offset
	Changes int64
	staged  string
}

// Len returns its bytes. The block takes fewer.
func (d Draft) Len() int { return len(d.staged) }

// From returns the transactions after a place.
func (d Draft) From(p Position) Draft {
	return Draft{Commit: d.Commit, Changes: d.Changes - p.changes, staged: d.staged[p.bytes:]}
}
