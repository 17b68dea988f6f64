package protocol

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Column describes a column that is compared. The rows in a step have their values in the order of its columns.
type Column struct {
	ID  change.ColumnID
	Key bool
	// In a Begin, Form and Type describe the consolidated site's column. In later steps, Form is what [ChooseComparison] chose.
	Form engine.Form
	Type string
}

// A RowHasher hashes the rows of one table. Equal rows get equal hashes at both sites,
// whatever their engines and the order of their columns.
type RowHasher struct {
	table   *catalog.Table
	columns []Column
	// positions says where each of the columns is in the table.
	positions []int
	salt      int64
	// hashed holds the bytes that were hashed last.
	hashed []byte
}

// NewRowHasher returns the hasher for a step. It returns nil if the step's columns and key are not
// exactly the table's visible columns and its key, as after a change of schema.
func NewRowHasher(s *Step, t *catalog.Table, visible func(column int) bool) *RowHasher {
	h := &RowHasher{table: t, columns: s.Columns, salt: s.Run}
	for _, c := range s.Columns {
		i := t.Position(c.ID)
		if i < 0 || !visible(i) || slices.Contains(h.positions, i) || c.Key != slices.Contains(t.Key, i) {
			return nil
		}
		h.positions = append(h.positions, i)
	}
	for i := range t.Columns {
		if visible(i) && !slices.Contains(h.positions, i) {
			return nil
		}
	}
	return h
}

// KeyHash returns the hash of a row's primary key, or of all its values if it has no key.
// Rows are grouped by this hash rather than by key, since engines do not sort keys alike.
func (h *RowHasher) KeyHash(row change.Row) uint64 { return h.hash(row, h.table.Keyed(row)) }

// Checksum returns the checksum of count equal rows. Checksums may be added up in any order.
func (h *RowHasher) Checksum(row change.Row, count int64) uint64 {
	if count == 0 {
		return 0
	}
	return h.hash(row, false) * uint64(count)
}

// hash is salted with the number of the run, so that a collision does not repeat in the next verification.
func (h *RowHasher) hash(row change.Row, keyOnly bool) uint64 {
	b := binary.LittleEndian.AppendUint64(h.hashed[:0], uint64(h.salt))
	for n, c := range h.columns {
		if c.Key || !keyOnly {
			b = canonical(c.Form, row[h.positions[n]]).Append(b)
		}
	}
	h.hashed = b
	digest := sha256.Sum256(b)
	return binary.BigEndian.Uint64(digest[:])
}

// DifferingValues returns the values of wanted that differ from the stored row by more than their spelling.
func (h *RowHasher) DifferingValues(stored, wanted change.Row) change.Row {
	set := make(change.Row, len(stored))
	for n, i := range h.positions {
		if form := h.columns[n].Form; canonical(form, stored[i]) != canonical(form, wanted[i]) {
			set[i] = wanted[i]
		}
	}
	return set
}

// Pack puts the values of a table's row in the order of the step's columns.
func (h *RowHasher) Pack(row change.Row) change.Row {
	packed := make(change.Row, len(h.positions))
	for n, i := range h.positions {
		packed[n] = row[i]
	}
	return packed
}

// Unpack is the reverse of Pack. Columns that are not compared are absent from the result.
func (h *RowHasher) Unpack(packed change.Row) change.Row {
	row := make(change.Row, len(h.table.Columns))
	for n, i := range h.positions {
		row[i] = packed[n]
	}
	return row
}
