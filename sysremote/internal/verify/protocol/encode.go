package protocol

import (
	"encoding/binary"
	"errors"
	"math"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

const (
	hashSize = 8
	// Decode refuses a step that is past these limits.
	maxColumns = 1 << 15
	maxText    = 1000
	maxTries   = 100
)

// Encode returns the step's bytes, which docs/internals/verify.md lays out.
func (s *Step) Encode() []byte {
	var w stepWriter
	w.numbers(uint64(s.Kind), uint64(s.Run), uint64(s.Table), uint64(len(s.Columns)))
	for _, c := range s.Columns {
		w.numbers(uint64(c.ID), bit(c.Key), uint64(c.Form))
		w.text(c.Type)
	}
	w.numbers(uint64(s.Ranges.Depth), s.Ranges.From, s.Ranges.To, uint64(len(s.Ranges.Parts)))
	previous := uint64(0)
	for _, part := range s.Ranges.Parts {
		w.numbers(part - previous)
		previous = part
	}
	w.numbers(uint64(s.Bits), uint64(len(s.Hashes)))
	for _, hash := range s.Hashes {
		w.hash(hash)
	}
	w.rows(s.Rows)
	w.rows(s.Differing)
	w.numbers(uint64(s.Equal), uint64(s.Tries), bit(s.AnswersRepair), bit(s.Last))
	if w.text(s.Reason); s.Kind == TargetReport {
		w.numbers(uint64(len(s.Findings)))
		w = append(w, s.Findings...)
	}
	return w
}

type stepWriter []byte

func bit(b bool) uint64 { return uint64(change.Bool(b).Int()) }

func (w *stepWriter) numbers(numbers ...uint64) {
	for _, n := range numbers {
		*w = binary.AppendUvarint(*w, n)
	}
}

func (w *stepWriter) hash(hash uint64) { *w = binary.LittleEndian.AppendUint64(*w, hash) }

func (w *stepWriter) text(text string) {
	text = text[:min(len(text), maxText)]
	w.numbers(uint64(len(text)))
	*w = append(*w, text...)
}

// rows writes all the values before all the checksums. The values compress better without random bytes between them.
func (w *stepWriter) rows(rows []RowState) {
	w.numbers(uint64(len(rows)))
	for _, c := range rows {
		*w = c.Row.Append(*w)
		w.numbers(uint64(c.Count))
	}
	for _, c := range rows {
		w.hash(c.Checksum)
	}
}

// ErrMalformed means that some bytes are not a step that this program could have written.
var ErrMalformed = errors.New("a step of a verification is malformed or too large")

// Decode reads what [Step.Encode] wrote. It checks every field, and allocates a bounded amount beyond data.
func Decode(data string) (*Step, error) {
	r, s := &stepReader{rest: data}, new(Step)
	s.Kind = Kind(r.number(math.MaxUint8))
	s.Run = int64(r.number(math.MaxInt64))
	s.Table = change.TableID(r.number(math.MaxUint32))
	for range r.count(maxColumns) {
		id := change.ColumnID(r.number(math.MaxUint32))
		s.Columns = append(s.Columns, Column{ID: id, Key: r.bit(), Form: engine.Form(r.number(math.MaxUint8)), Type: r.text()})
	}
	s.Ranges = Ranges{Depth: int(r.number(maxDepth)), From: r.number(math.MaxUint64), To: r.number(math.MaxUint64)}
	part := uint64(0)
	for range r.count(maxHashes) {
		part += r.number(1 << maxDepth)
		s.Ranges.Parts = append(s.Ranges.Parts, part)
	}
	s.Bits = int(r.number(maxBits))
	for range r.count(maxHashes) {
		s.Hashes = append(s.Hashes, r.hash())
	}
	s.Rows = r.rows(len(s.Columns))
	s.Differing = r.rows(len(s.Columns))
	s.Equal, s.Tries = int64(r.number(MaxStepRows)), int(r.number(maxTries))
	s.AnswersRepair, s.Last, s.Reason = r.bit(), r.bit(), r.text()
	if s.Kind == TargetReport {
		s.Findings = r.bytes(r.count(MaxStepBytes))
	}
	if r.failed || r.rest != "" || !s.valid() {
		return nil, ErrMalformed
	}
	return s, nil
}

// A stepReader returns zeros once it has failed, so that its caller need check only at the end.
type stepReader struct {
	rest   string
	failed bool
}

func (r *stepReader) fail() { r.rest, r.failed = "", true }

func (r *stepReader) number(most uint64) uint64 {
	n, size := binary.Uvarint([]byte(r.rest[:min(len(r.rest), binary.MaxVarintLen64)]))
	if size <= 0 || n > most {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

func (r *stepReader) bit() bool { return r.number(1) == 1 }

// count reads how many things follow, each of which takes at least a byte.
func (r *stepReader) count(most int) int { return int(r.number(uint64(min(most, len(r.rest))))) }

func (r *stepReader) bytes(n int) string {
	if n > len(r.rest) {
		r.fail()
		return string(make([]byte, n))
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

func (r *stepReader) hash() uint64 { return binary.LittleEndian.Uint64([]byte(r.bytes(hashSize))) }

func (r *stepReader) text() string { return r.bytes(r.count(maxText)) }

func (r *stepReader) rows(width int) (rows []RowState) {
	// No sender adds a row once those before it have reached MaxStepBytes, as Row.Size counts them.
	most := min(MaxStepRows, MaxStepBytes/max(make(change.Row, width).Size(), 1)+1)
	for n := r.count(most); n > 0 && !r.failed; n-- {
		row := make(change.Row, width)
		for i := range row {
			var ok bool
			if row[i], r.rest, ok = change.CutValue(r.rest); !ok {
				r.fail()
			}
		}
		rows = append(rows, RowState{Row: row, Count: int64(r.number(math.MaxInt64))})
	}
	for i := range rows {
		rows[i].Checksum = r.hash()
	}
	return rows
}
