package change

import (
	"slices"
	"strings"
)

// TableID names a table in messages and in the log, whatever it is called.
// It is the same at every site that has the table.
type TableID uint32

// ColumnID does the same for a column of one table.
type ColumnID uint32

// Op is what a change does. The numbers are part of the message format.
type Op uint8

// Old identifies a row by its primary key, or by all its values if it has none.
const (
	// Commit ends a transaction.
	Commit Op = iota
	// Insert adds the row New.
	Insert
	// Update gives the values of New to the row that Old identifies.
	Update
	// Delete removes the row that Old identifies.
	Delete
	// Restate gives the present state of a row, whatever the receiver has: the row which Old
	// identifies is New, and there are Count such rows. With a Count of 0, New is nil.
	Restate
	// Ask requests that the row which Old identifies be restated.
	Ask
	// BeginSweep starts a sweep, in which every row of the table is restated.
	// From a remote, it asks for one.
	BeginSweep
	// EndSweep removes the rows that were not restated since BeginSweep.
	EndSweep
	// Define tells a remote which tables, columns and rules it has from now on.
	Define
	// Wait holds its channel back until others have been applied far enough.
	Wait
	// Pass has a remote run SQL that was given under PASSTHROUGH.
	Pass
	// Compare is one step of a verification, unless its blob starts with [KeyStep], [MakerNews], [Order] or [Fetch].
	Compare
	// Recover is one step of resuming with a site that was restored.
	Recover
)

// Instructs reports whether the op is an instruction rather than a change to rows. An instruction
// names no table, has one blob in New, and is alone in its transaction and in its block of the log.
func (op Op) Instructs() bool { return op >= Define && op <= Recover }

// The format has no number left for another op, so later instructions are a Compare whose blob starts with one of these.
const (
	// KeyStep is one step of agreeing a new key.
	KeyStep = "key "
	// MakerNews tells a standby which remotes have made which rows of the tables that are UPLOAD ONLY.
	MakerNews = "made "
	// Order has a remote retry or discard exceptions.
	Order = "order "
	// Fetch is one step of getting the value that an [Edit] starts from.
	Fetch = "fetch "
)

// Is reports whether an instruction is of one of those kinds.
func (op Op) Is(kind, blob string) bool { return op == Compare && strings.HasPrefix(blob, kind) }

// Flags qualify a change. The numbers are part of the message format.
type Flags uint8

const (
	// Pair marks the Delete and the Insert that stand for one key change.
	Pair Flags = 1 << iota
	// Answer marks a reply to a remote: a BeginSweep that it asked for, or a Restate that
	// undoes a change of its own which was held. The remote never skips such a Restate.
	Answer
)

// On other ops, the same bits mean other things.
const (
	// Recovered marks an Insert, Update or Delete by which a site that was restored
	// from a backup takes back a row that only a remote still had.
	Recovered = Answer
	// Offered marks an Insert, sent to the consolidated site, of a row that was there before its table was shared.
	// An equal row at that site is the same row.
	Offered = Answer
	// Unlogged marks a Restate, sent to the consolidated site, of a row that was
	// written after a restore and before capture worked again.
	Unlogged = Pair
	// Adopting marks the BeginSweep of a table that has only now become a copy.
	// The remote's earlier writes to it may not have been captured.
	Adopting = Pair
	// Audited marks the BeginSweep of a table that is sent up because an audit has found writes, and could not spell them out.
	// The table was not made anew, so whatever it lacks was removed on purpose.
	Audited = Pair
	// Comparing marks a BeginSweep whose rows a target is only compared with.
	Comparing = Pair | Answer
	// Picked marks an Insert, sent to the consolidated site, of a row whose id the database has picked.
	// That site may give the row another id.
	Picked = Pair
	// Left marks a Delete, without an Insert after it, of a row that may still exist elsewhere: it has only left the share.
	Left = Pair
	// Atomic marks the Commit of exactly one transaction of the application's, which is to be applied or held whole.
	Atomic = Pair
)

// A Change is one entry of a log. As captured, its rows are whole. As sent,
// they leave out what the receiver does not need or may not see.
type Change struct {
	Op    Op
	Flags Flags
	Table TableID
	Old   Row
	New   Row
	// Time is when the row was written, in Unix milliseconds, or 0. It is kept
	// only for tables whose conflicts go by LATEST. A first load has another use for it: see [Change.SetRowid].
	Time  int64
	Count int64
	// Name is zero in a log for a change that is the sender's own.
	Name Name
}

// packedHeader is how many values come before the rows of a packed change.
const packedHeader = 5

// Pack turns an insert, update or delete into one row, to be kept in a temporary list.
func (c *Change) Pack() Row {
	return slices.Concat(Row{Int(int(c.Op)), Int(c.Table), Int(c.Time), Int(len(c.Old)), Int(int(c.Flags))}, c.Old, c.New)
}

// Unpack undoes [Change.Pack].
func Unpack(packed Row) *Change {
	c := &Change{Op: Op(packed[0].Int()), Table: TableID(packed[1].Int()), Time: packed[2].Int(), Flags: Flags(packed[4].Int())}
	rows, width := packed[packedHeader:], packed[3].Int()
	if c.Op != Insert {
		c.Old = rows[:width]
	}
	if c.Op != Delete {
		c.New = rows[width:]
	}
	return c
}
