package store

import (
	"math"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// backupDays is for how long a remote remembers what only a restore of its consolidated site would ask for.
const backupDays = 100

func backupHorizon(now time.Time) change.Value {
	return change.Int(now.AddDate(0, 0, -backupDays).UnixMilli())
}

var leftTable = engine.ControlTable{
	Name: "sysremoteleft", Key: []string{"table_id", "key_hash", "user_name"}, Index: []string{"log_time"},
	Columns: []engine.ControlColumn{integer("table_id"), integer("key_hash"), text("user_name"), integer("log_offset"), integer("log_time")},
}

// LeftRows stores hashes of the keys of rows that have left a share without being deleted. A remote has its own under the name
// of its consolidated site. That site, once restored, has those that each remote has told it of.
type LeftRows struct{ conn }

// Add records rows, which have left at a place in the consolidated site's log.
func (s LeftRows) Add(peer string, table change.TableID, hashes []uint64, at offsets.Offset, now time.Time) error {
	var rows []change.Row
	seen := map[uint64]bool{}
	for _, hash := range hashes {
		if !seen[hash] {
			seen[hash] = true
			rows = append(rows, change.Row{change.Int(table), change.Int(int64(hash)), change.String(peer), change.Int(at), change.Int(now.UnixMilli())})
		}
	}
	if err := s.put(leftTable, rows...); err != nil || len(rows) == 0 {
		return err
	}
	return s.exec("DELETE FROM sysremoteleft WHERE log_time < ?", backupHorizon(now))
}

// Drop forgets rows.
func (s LeftRows) Drop(peer string, table change.TableID, hashes []uint64) error {
	return inBatches(hashes, func(batch []uint64) error {
		args := []change.Value{change.String(peer), change.Int(table)}
		for _, hash := range batch {
			args = append(args, change.Int(int64(hash)))
		}
		return s.exec("DELETE FROM sysremoteleft WHERE user_name = ? AND table_id = ? AND key_hash IN "+placeholders(len(batch)), args...)
	})
}

// Unplaced stands for a place in the log that is not known, and so counts as later than any backup.
const Unplaced offsets.Offset = math.MaxInt64

// Unplace takes the places from a table's rows that have left after a fork, since they are places in a log that is lost.
func (s LeftRows) Unplace(peer string, table change.TableID, fork offsets.Offset) error {
	return s.exec("UPDATE sysremoteleft SET log_offset = ? WHERE user_name = ? AND table_id = ? AND log_offset > ?",
		change.Int(Unplaced), change.String(peer), change.Int(table), change.Int(fork))
}

// Place gives a place to the rows that have none.
func (s LeftRows) Place(peer string, at offsets.Offset) error {
	return s.exec("UPDATE sysremoteleft SET log_offset = ? WHERE user_name = ? AND log_offset = ?",
		change.Int(at), change.String(peer), change.Int(Unplaced))
}

// Forget forgets all of a peer's.
func (s LeftRows) Forget(peer string) error {
	return s.exec("DELETE FROM sysremoteleft WHERE user_name = ?", change.String(peer))
}

// Any reports whether a table has any.
func (s LeftRows) Any(table change.TableID) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteleft WHERE table_id = ?", change.Int(table))
}

// Peers returns the names under which a row is recorded.
func (s LeftRows) Peers(table change.TableID, hash uint64) (map[string]bool, error) {
	return s.names("SELECT user_name FROM sysremoteleft WHERE table_id = ? AND key_hash = ?", change.Int(table), change.Int(int64(hash)))
}

// Each calls each for the rows of a table that have left after a place in the log.
func (s LeftRows) Each(peer string, table change.TableID, after offsets.Offset, each func(hash uint64) error) error {
	args := []change.Value{change.String(peer), change.Int(table), change.Int(after), change.Int(int64(-1 << 63))}
	return s.scan("SELECT key_hash FROM sysremoteleft WHERE user_name = ? AND table_id = ? AND log_offset > ? AND key_hash > ? ORDER BY key_hash",
		args, func(r change.Row) (bool, error) { return true, each(uint64(r[0].Int())) })
}
