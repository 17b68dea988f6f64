package protocol

import (
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// Kind says what a Step asks or answers. The numbers travel in messages.
type Kind uint8

// The consolidated site asks, and the remote answers. An answer may take several steps, and ends with one marked Last.
const (
	// Begin asks for the sums of a whole table, and Split for those of the 2^Bits parts of some Ranges.
	Begin Kind = iota + 1
	Split
	// Seek asks for the rows in some Ranges whose key hashes are not among the Hashes.
	Seek
	// Check asks which of its rows are different at the remote.
	Check
	// Repair asks the remote to make its rows equal to those in the step.
	Repair
	// Sums answers Begin and Split with Hashes.
	Sums
	// Report answers the other questions. It carries the rows that the remote leaves to the
	// consolidated site to compare: those found by a Seek, and those that the remote is writing.
	Report
	// Changed answers that the remote's table does not have the columns that the question names.
	Changed
	// Failed answers that the table cannot be read, for a Reason.
	Failed
	// AskTarget asks what the sweep before it has found, and TargetReport answers with Findings. The first release knows neither.
	AskTarget
	TargetReport
)

// IsQuestion reports whether steps of this kind come from the consolidated site.
func (k Kind) IsQuestion() bool { return k <= Repair || k == AskTarget }

// A Step is one question or answer in the verification of a table.
// A question holds all that is needed to answer it, so the remote keeps no state between them.
type Step struct {
	Kind Kind
	// Run tells the verifications of a table apart.
	Run     int64
	Table   change.TableID
	Columns []Column

	Ranges Ranges
	Bits   int
	Hashes []uint64

	Rows []RowState
	// In a Report, Differing holds the keys of the rows that differ.
	Differing []RowState
	// Equal counts the rows that are equal.
	Equal int64
	// Tries counts how often these rows could not be compared because both sites were writing them.
	Tries int
	// AnswersRepair is set in the Report that answers a Repair.
	AnswersRepair bool
	Last          bool
	Reason        string
	// Findings is JSON, in a TargetReport.
	Findings string
}

// A RowState is the state of one row at the sender, at the place in its log where the step stands.
type RowState struct {
	// Row holds the key. It holds all the values if there is no key, or if the row is sent as a repair.
	Row change.Row
	// Checksum is 0 if the sender has no such row.
	Checksum uint64
	// Count says, in a repair, how many such rows there must be.
	Count int64
}

const (
	// MaxStepRows is the most rows in a step.
	MaxStepRows = 2000
	// MaxStepBytes is the size of a step's rows at which no more are added.
	MaxStepBytes = 4 << 20
	// maxHashes is the most sums or key hashes in a step.
	maxHashes = 1 << 18
)

// NewBegin returns the Begin step of a table, to which the caller adds the columns.
// It asks for the finest sums. The remote merges them to suit the number of its rows.
func NewBegin(run int64, table change.TableID) *Step {
	everything := Ranges{Parts: []uint64{0}, To: math.MaxUint64}
	return &Step{Kind: Begin, Run: run, Table: table, Ranges: everything, Bits: maxBits}
}

// Next returns an empty step of the same verification.
func (s *Step) Next(kind Kind) *Step {
	return &Step{Kind: kind, Run: s.Run, Table: s.Table, Columns: s.Columns}
}

// valid reports whether a decoded step is consistent, so that working on it cannot go out of bounds.
func (s *Step) valid() bool {
	if s.Kind < Begin || s.Kind > TargetReport || s.Ranges.Depth+s.Bits > maxDepth || !s.Ranges.valid() {
		return false
	}
	if slices.ContainsFunc(s.Columns, func(c Column) bool { return c.Form > engine.AsDuration }) {
		return false
	}
	switch sums := len(s.Ranges.Parts) << s.Bits; s.Kind {
	case Begin, Split:
		return sums <= maxHashes
	case Sums:
		return sums == len(s.Hashes) && sums > 0 && s.Last
	case Seek:
		return strictlyAscending(s.Hashes)
	}
	return !slices.ContainsFunc(s.Rows, s.invalidRow) && !slices.ContainsFunc(s.Differing, s.invalidRow)
}

// invalidRow reports whether a row lacks values that it needs, or is counted more often than its key allows.
func (s *Step) invalidRow(c RowState) bool {
	hasKey := false
	for i, column := range s.Columns {
		if column.Key && c.Row[i].Kind() <= change.Null {
			return !c.Row.Whole() // A key with NULL in it identifies nothing, so all the values must.
		}
		hasKey = hasKey || column.Key
	}
	if hasKey && c.Count > 1 {
		return true
	}
	needsAllValues := !hasKey || c.Count > 0
	return needsAllValues && !c.Row.Whole()
}
