package store

import (
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A Recovery is how far two peers are in resuming, after one of them was restored.
type Recovery struct {
	// Epoch tells the messages since the last recovery from those before.
	Epoch int64
	Stage Stage
	// Asked is the commit whose confirmation would show that there is nothing to recover.
	Asked offsets.Offset
	// Wary is set if a row that the other site lacks may not have been deleted there.
	Wary bool
	// Leapt is set once this site has left the key blocks that it may have used and forgotten.
	Leapt bool
	// AsOf is when the remote was last known to be in step, by the consolidated site's clock, in Unix milliseconds.
	AsOf int64
	// Skip is how many of the restored remote's next changes were applied here already, and Had how many
	// of this restored site's the remote has. Each channel has its own.
	Skip, Had int64
}

// A Stage is one site's part in a recovery. docs/recovery.md gives their order.
type Stage string

// The stages of the restored site, and then those of its peer.
const (
	NoRecovery Stage = ""
	Asking     Stage = "asking"
	Restarted  Stage = "restarted"
	Merging    Stage = "merging"

	Seeking    Stage = "seeking"
	Replaying  Stage = "replaying"
	Discarding Stage = "discarding"
)

// The tags of the commits last applied show what a restored peer had logged before its backup, and what since.
var heardTable = engine.ControlTable{
	Name: "sysremoteheard", Key: []string{"user_name", "channel", "tag"},
	Columns: []engine.ControlColumn{text("user_name"), text("channel"), integer("tag"), integer("log_offset"), integer("log_time"), blob("prints")},
}

// tagsKept is how many of them a stream keeps at least. It is pruned once in about pruneEvery.
const (
	tagsKept   = 2000
	pruneEvery = 64
)

// A Heard is the last commit applied that has its tag.
type Heard struct {
	offsets.Mark
	// Time is in Unix milliseconds.
	Time int64
	// Prints tell the first changes under the tag.
	Prints []byte
}

// AppliedTags stores the tags of each stream's latest applied commits.
type AppliedTags struct{ conn }

// AddHeard records that a stream was applied up to a commit.
func (s AppliedTags) AddHeard(stream Stream, h Heard) error {
	err := s.upsert(heardTable, []string{"log_offset"},
		stream.args(change.Int(int64(h.Tag)), change.Int(h.Offset), change.Int(h.Time), change.Bytes(h.Prints)))
	if err != nil || h.Tag%pruneEvery != 0 {
		return err
	}
	horizon, err := s.Horizon(stream)
	if err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremoteheard WHERE user_name = ? AND channel = ? AND log_time < ?", stream.args(change.Int(horizon))...)
}

// HasHeard reports whether a commit since the stream's Horizon was applied.
func (s AppliedTags) HasHeard(stream Stream, commit offsets.Mark) (bool, error) {
	row, err := s.one("SELECT 1 FROM sysremoteheard WHERE user_name = ? AND channel = ? AND tag = ? AND log_offset >= ?",
		stream.args(change.Int(int64(commit.Tag)), change.Int(commit.Offset))...)
	return row != nil, err
}

// PrintsLike returns the prints under the stream's tags that have the upper half of this one.
func (s AppliedTags) PrintsLike(stream Stream, tag offsets.Tag) ([]string, error) {
	const lower = 1<<32 - 1
	return list(s.conn, func(r change.Row) string { return strings.Clone(r[0].Bytes()) },
		"SELECT prints FROM sysremoteheard WHERE user_name = ? AND channel = ? AND tag BETWEEN ? AND ?",
		stream.args(change.Int(int64(tag&^lower)), change.Int(int64(tag|lower)))...)
}

// Horizon returns the time before which the stream's tags may have been pruned, or 0.
func (s AppliedTags) Horizon(stream Stream) (int64, error) {
	row, err := s.nth(tagsKept-1, "SELECT log_time FROM sysremoteheard WHERE user_name = ? AND channel = ? ORDER BY log_time DESC",
		stream.args()...)
	if row == nil {
		return 0, err
	}
	return row[0].Int(), err
}

// The rows that were written after a restore, before capture was whole again. The name "" says that a table has no others.
var unloggedTable = engine.ControlTable{
	Name: "sysremoteunlogged", Key: []string{"table_id", "name"},
	Columns: []engine.ControlColumn{integer("table_id"), blob("name")},
}

// UnloggedRows stores the names of the rows that were written after a restore, while capture was broken.
type UnloggedRows struct{ conn }

// AddUnlogged records such a row.
func (s UnloggedRows) AddUnlogged(table change.TableID, name string) error {
	return s.upsert(unloggedTable, nil, change.Row{change.Int(table), change.BlobOf(name)})
}

// IsUnlogged reports whether a row was recorded.
func (s UnloggedRows) IsUnlogged(table change.TableID, name string) (bool, error) {
	row, err := s.one("SELECT 1 FROM sysremoteunlogged WHERE table_id = ? AND name = ?", change.Int(table), change.BlobOf(name))
	return row != nil, err
}

// DropUnlogged forgets a table's.
func (s UnloggedRows) DropUnlogged(table change.TableID) error {
	return s.exec("DELETE FROM sysremoteunlogged WHERE table_id = ?", change.Int(table))
}
