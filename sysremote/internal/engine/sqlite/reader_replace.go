package sqlite

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

// A replaceCandidate is a stored row that an incoming row clashes with. A BEFORE trigger cannot
// know whether the write will replace it, be ignored or become an update. But if a row with the
// clashing values is stored while this one is unchanged, this one has been replaced.
type replaceCandidate struct {
	row       change.Row
	positions []int
	incoming  change.Row
	size      int
}

// The candidates of an ignored insert are never resolved, so only a table's latest are
// kept: those of one write, and this many more for what triggers write during it.
const (
	spareCandidates = 32
	candidateBytes  = 4 << 20
)

func (t *capturedTable) parsePositions(text string, width int) []int {
	positions, known := t.parsedPositions[text]
	if !known {
		positions = []int{}
		for field := range strings.FieldsSeq(text) {
			i, err := strconv.Atoi(field)
			if err != nil || i < 0 || i >= width {
				return nil
			}
			positions = append(positions, i)
		}
		if t.parsedPositions == nil {
			t.parsedPositions = map[string][]int{}
		}
		t.parsedPositions[text] = positions
	}
	return positions
}

func (r *captureReader) addCandidate(e *entry) {
	t := e.table
	values := slices.Concat(e.old, e.incoming)
	added := replaceCandidate{row: values[:len(e.old):len(e.old)], positions: e.positions, incoming: values[len(e.old):]}
	for i, at := range e.positions {
		added.incoming[i] = r.asStored(t, at, added.incoming[i])
	}
	for _, v := range values {
		added.size += len(v.Bytes())
	}
	if !t.listed {
		r.withCandidates, t.listed = append(r.withCandidates, t), true
	}
	t.candidates = append(t.candidates, added)
	oneWrite, size := len(t.Uniques)+1, 0
	for i, kept := range slices.Backward(t.candidates) {
		size += kept.size
		if n := len(t.candidates) - i; n > oneWrite+spareCandidates || n > oneWrite && size > candidateBytes {
			t.candidates = slices.Delete(t.candidates, 0, i+1)
			break
		}
	}
}

// asStored converts a default that a BEFORE trigger put in place of a NULL, as the column will.
func (r *captureReader) asStored(t *capturedTable, position int, v change.Value) change.Value {
	if position >= len(t.Columns) || t.Columns[position].Default == "" {
		return v
	}
	return dbschema.Convert(r.db.conn, r.db.rowsOf(t.Table).comparisons()[position].Affinity, v)
}

func (c *replaceCandidate) clashesWith(row change.Row) bool {
	if row == nil {
		return false
	}
	for i, at := range c.positions {
		if row[at] != c.incoming[i] {
			return false
		}
	}
	return true
}

// isCandidate reports whether the candidate is the row with that image. Equal values count
// too, in case VACUUM has changed the rowid, unless the rowid is what clashes.
func (t *capturedTable) isCandidate(c *replaceCandidate, image change.Row) bool {
	n := len(t.Columns)
	return t.sameRow(c.row, image) || len(image) > n && !slices.Contains(c.positions, n) && slices.Equal(c.row[:n], image[:n])
}

// replacedBy returns the rows that a write must have replaced.
func (t *capturedTable) replacedBy(before, after change.Row) []change.Row {
	var rows []change.Row
	for i := range t.candidates {
		c := &t.candidates[i]
		same := func(row change.Row) bool { return t.isCandidate(c, row) }
		if c.clashesWith(after) && !same(before) && !slices.ContainsFunc(rows, same) {
			rows = append(rows, c.row)
		}
	}
	return rows
}

// takeReplaced returns the rows that a write replaced, and updates the candidates for that write.
func (t *capturedTable) takeReplaced(before, after change.Row) []change.Row {
	replaced := t.replacedBy(before, after)
	if before == nil && replaced == nil {
		return nil
	}
	kept := t.candidates[:0]
	for _, c := range t.candidates {
		if t.isCandidate(&c, before) {
			if after == nil || !sameAt(c.positions, before, after) {
				continue
			}
			c.row = slices.Clone(after)
		} else if slices.ContainsFunc(replaced, func(row change.Row) bool { return t.isCandidate(&c, row) }) {
			continue
		}
		kept = append(kept, c)
	}
	clear(t.candidates[len(kept):])
	t.candidates = kept
	return replaced
}

// hasCandidate reports whether a row with exactly that image is a candidate.
func (t *capturedTable) hasCandidate(image change.Row) bool {
	return slices.ContainsFunc(t.candidates, func(c replaceCandidate) bool { return slices.Equal(c.row, image) })
}
