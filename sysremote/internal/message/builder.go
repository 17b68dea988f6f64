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
	// A value of borrowedSize or more is not copied. borrowedKind stands for it among the staged ones.
	borrowedSize = 1 << 20
	borrowedKind = 0xff
)

// A Builder collects the changes of a block, row by row and at little cost.
// Regrouping and compressing them is left to [Draft.Encode], which may run on another core.
type Builder struct {
	staged   []byte
	borrowed []change.Value
	// changes counts those added, and unstaged the bytes of the borrowed values and of the results of edits.
	changes  int64
	unstaged int
	// The last commit, and the place after it.
	commit      offsets.Offset
	afterCommit Position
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
		v := &row[i]
		if v.Kind() == change.Edit {
			b.unstaged += delta.OutlineOf(*v).Size
		}
		if len(v.Bytes()) < borrowedSize {
			staged = v.Append(staged)
		} else {
			staged, b.borrowed, b.unstaged = append(staged, borrowedKind), append(b.borrowed, *v), b.unstaged+len(v.Bytes())
		}
	}
	b.staged = staged
}

// Commit ends a transaction. The time is in Unix milliseconds.
func (b *Builder) Commit(offset offsets.Offset, time int64, flags change.Flags) {
	b.appendHeader(byte(change.Commit)|byte(flags)<<flagShift, 0, time, int64(offset))
	b.commit, b.afterCommit = offset, b.end()
	b.name, b.rank = change.Name{}, 0
}

func (b *Builder) appendHeader(op byte, table change.TableID, time, number int64) {
	b.staged = binary.BigEndian.AppendUint32(append(b.staged, op), uint32(table))
	b.staged = binary.BigEndian.AppendUint64(b.staged, uint64(time))
	b.staged = binary.BigEndian.AppendUint64(b.staged, uint64(number))
}

// Len returns the bytes collected. A block of them takes fewer. An edit counts with its result, for which the reader needs memory.
func (b *Builder) Len() int { return len(b.staged) + b.unstaged }

// HasCommit reports whether a transaction was ended since the last Take.
func (b *Builder) HasCommit() bool { return b.afterCommit.bytes > 0 }

// Clone returns a builder that has collected the same.
func (b *Builder) Clone() Builder {
	clone := *b
	clone.staged, clone.borrowed = slices.Clone(b.staged), slices.Clone(b.borrowed)
	return clone
}

// A Position is a place between two transactions of a [Builder], and of the next [Draft] that is taken from it.
type Position struct {
	bytes, borrowed, unstaged int
	changes                   int64
}

func (b *Builder) end() Position {
	return Position{bytes: len(b.staged), borrowed: len(b.borrowed), unstaged: b.unstaged, changes: b.changes}
}

// AfterCommit returns the place after the last commit.
func (b *Builder) AfterCommit() Position { return b.afterCommit }

// Take removes all up to the last commit or, if there is none, all.
func (b *Builder) Take() Draft {
	end := b.afterCommit
	if !b.HasCommit() {
		end, b.name, b.rank = b.end(), change.Name{}, 0
	}
	d := Draft{Commit: b.commit, Changes: end.changes, unstaged: end.unstaged}
	d.borrowed = append(d.borrowed, b.borrowed[:end.borrowed]...)
	var rest []byte
	if cap(b.staged) > 1<<20 {
		// The draft takes over a huge buffer, so that it is neither copied nor kept by the builder.
		d.staged = change.Borrow(b.staged[:end.bytes]).Bytes()
	} else {
		d.staged, rest = string(b.staged[:end.bytes]), b.staged[:0]
	}
	*b = Builder{
		staged: append(rest, b.staged[end.bytes:]...), borrowed: append([]change.Value(nil), b.borrowed[end.borrowed:]...),
		changes: b.changes - end.changes, unstaged: b.unstaged - end.unstaged, name: b.name, rank: b.rank,
	}
	return d
}

// A Draft is a block that is not yet encoded.
type Draft struct {
	// Commit is the commit that it ends with, or 0 if it ends inside a transaction.
	Commit   offsets.Offset
	Changes  int64
	staged   string
	borrowed []change.Value
	unstaged int
}

// Len returns its bytes, as [Builder.Len] counts them.
func (d Draft) Len() int { return len(d.staged) + d.unstaged }

// From returns the transactions after a place.
func (d Draft) From(p Position) Draft {
	return Draft{
		Commit: d.Commit, Changes: d.Changes - p.changes,
		staged: d.staged[p.bytes:], borrowed: d.borrowed[p.borrowed:], unstaged: d.unstaged - p.unstaged,
	}
}
