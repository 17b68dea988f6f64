package store

import (
	"strconv"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A row with the name "" says that its table's list is complete.
var unloggedTable = engine.ControlTable{
	Name: "sysremoteunlogged", Key: []string{"table_id", "name"},
	Columns: []engine.ControlColumn{integer("table_id"), blob("name")},
}

// UnloggedRows stores the names of the rows that were written after a restore, while capture was broken.
type UnloggedRows struct{ conn }

// Add records a row by its name.
func (s UnloggedRows) Add(table change.TableID, name string) error {
	return s.upsert(unloggedTable, nil, change.Row{change.Int(table), change.BlobOf(name)})
}

// MaybeUnlogged returns what is recorded in place of the name of a row that may have been written just before the backup.
// No row has such a name, as no table has the id 0.
func MaybeUnlogged(name string) string { return "\x00maybe " + name }

// UnloggedCopy is the same for the nth of the equal rows without a key that were inserted.
func UnloggedCopy(name string, n int64) string {
	return "\x00copy " + strconv.FormatInt(n, 10) + " " + name
}

// Unexplained is recorded if the table was also written in ways that no list of rows can tell.
const Unexplained = "\x00unexplained"

// SampledKey is the same for the hash of a key that was in the backup.
func SampledKey(hash uint32) string { return "\x00key " + strconv.FormatUint(uint64(hash), 36) }

// AllKeysSampled is recorded if the backup had no other keys than those.
const AllKeysSampled = "\x00all keys"

// AddSampled records such hashes.
func (s UnloggedRows) AddSampled(table change.TableID, hashes []uint32, all bool) error {
	var rows []change.Row
	if all {
		rows = append(rows, change.Row{change.Int(table), change.BlobOf(AllKeysSampled)})
	}
	for _, hash := range hashes {
		rows = append(rows, change.Row{change.Int(table), change.BlobOf(SampledKey(hash))})
	}
	return s.upsert(unloggedTable, nil, rows...)
}

// Has reports whether a row was recorded.
func (s UnloggedRows) Has(table change.TableID, name string) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteunlogged WHERE table_id = ? AND name = ?", change.Int(table), change.BlobOf(name))
}

// Drop forgets a table's rows.
func (s UnloggedRows) Drop(table change.TableID) error {
	return s.exec("DELETE FROM sysremoteunlogged WHERE table_id = ?", change.Int(table))
}

// WrittenRows stores the names of rows that were written since a restore, in tables whose rows may move between shares.
// They are kept under the table id 0, since a name tells its table.
type WrittenRows struct{ conn }

// Add records a row by its name, and whether it is known to be new.
func (s WrittenRows) Add(name string, inserted bool) error {
	if inserted {
		return UnloggedRows(s).Add(0, "+"+name)
	}
	return UnloggedRows(s).Add(0, "="+name)
}

// Get returns what was recorded of a row.
func (s WrittenRows) Get(name string) (written, inserted bool, err error) {
	if inserted, err = UnloggedRows(s).Has(0, "+"+name); inserted || err != nil {
		return inserted, inserted, err
	}
	written, err = UnloggedRows(s).Has(0, "="+name)
	return written, false, err
}

// Clear forgets them all.
func (s WrittenRows) Clear() error { return UnloggedRows(s).Drop(0) }
