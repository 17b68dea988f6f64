package store

import (
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// The tags of the commits last applied show what a restored peer had logged before its backup, and what since.
var appliedTagTable = engine.ControlTable{
	Name: "sysremoteheard", Key: []string{"user_name", "channel", "tag"},
	Columns: []engine.ControlColumn{
		text("user_name"), text("channel"), integer("tag"), integer("log_offset"), integer("log_time"), blob("prints"),
	},
}

// tagsKept is how many tags a stream keeps at least. Older ones are pruned for about one new tag in pruneEvery.
const (
	tagsKept   = 2000
	pruneEvery = 64
)

// An AppliedTag is the last applied commit of those that share one tag.
type AppliedTag struct {
	offsets.Mark
	// Time is in Unix milliseconds.
	Time int64
	// Checksums are short hashes of the first changes under the tag, by which they are known if they are sent again.
	Checksums []byte
}

// AppliedTags stores the tags of each stream's latest applied commits.
type AppliedTags struct{ conn }

// Add records that a stream was applied up to a commit.
func (s AppliedTags) Add(stream Stream, h AppliedTag) error {
	err := s.upsert(appliedTagTable, []string{"log_offset"},
		stream.args(change.Int(int64(h.Tag)), change.Int(h.Offset), change.Int(h.Time), change.Bytes(h.Checksums)))
	if err != nil || h.Tag%pruneEvery != 0 {
		return err
	}
	horizon, err := s.Horizon(stream)
	if err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremoteheard WHERE user_name = ? AND channel = ? AND log_time < ?", stream.args(change.Int(horizon))...)
}

// Has reports whether a commit since the stream's Horizon was applied.
func (s AppliedTags) Has(stream Stream, commit offsets.Mark) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteheard WHERE user_name = ? AND channel = ? AND tag = ? AND log_offset >= ?",
		stream.args(change.Int(int64(commit.Tag)), change.Int(commit.Offset))...)
}

// ChecksumsLike returns the Checksums of the stream's tags whose upper 32 bits, the capture's salt, are those of this one.
func (s AppliedTags) ChecksumsLike(stream Stream, tag offsets.Tag) ([]string, error) {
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
