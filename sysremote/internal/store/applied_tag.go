package store

import (
	"slices"
	"strconv"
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

// Commits that a remote discards in a recovery are not in its rows until that is over, so their tags wait here.
var discardedTagTable = engine.ControlTable{Name: "sysremotediscarded", Key: appliedTagTable.Key, Columns: appliedTagTable.Columns}

// tagsKept is how many tags a stream keeps at least. Older ones are pruned for about one new tag in pruneEvery.
const (
	tagsKept   = 2000
	pruneEvery = 64
	// Lists of checksums that are longer than shortChecksums are cut to that, but for the newest that fit in longChecksums bytes.
	shortChecksums = 4000
	longChecksums  = 4 << 20
)

// MayBeCut reports whether a list of so many bytes may have been cut short, by this release or the first.
func MayBeCut(bytes int) bool { return bytes == shortChecksums }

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
func (s AppliedTags) Add(stream Stream, commit AppliedTag) error {
	err := s.setTag(appliedTagTable, stream, commit)
	if err == nil && len(commit.Checksums) > shortChecksums {
		err = s.shorten(stream)
	}
	if err != nil || commit.Tag%pruneEvery != 0 {
		return err
	}
	horizon, err := s.Horizon(stream)
	if err != nil {
		return err
	}
	return s.exec("DELETE FROM sysremoteheard WHERE user_name = ? AND channel = ? AND log_time < ?", stream.args(change.Int(horizon))...)
}

func (s AppliedTags) shorten(stream Stream) error {
	long, err := list(s.conn, slices.Clone, `SELECT tag, length(prints) FROM sysremoteheard
		WHERE user_name = ? AND channel = ? AND length(prints) > ? ORDER BY log_time DESC`, stream.args(change.Int(shortChecksums))...)
	var size int64
	for i := 0; err == nil && i < len(long); i++ {
		if size += long[i][1].Int(); size > longChecksums {
			err = s.exec("UPDATE sysremoteheard SET prints = substr(prints, 1, "+strconv.Itoa(shortChecksums)+
				") WHERE user_name = ? AND channel = ? AND tag = ?", stream.args(long[i][0])...)
		}
	}
	return err
}

// Checksums returns those that are stored under a tag.
func (s AppliedTags) Checksums(stream Stream, tag offsets.Tag) (string, error) {
	return s.checksumsIn(appliedTagTable, stream, tag)
}

// Has reports whether a commit since the stream's Horizon was applied.
func (s AppliedTags) Has(stream Stream, commit offsets.Mark) (bool, error) {
	return s.exists("SELECT 1 FROM sysremoteheard WHERE user_name = ? AND channel = ? AND tag = ? AND log_offset >= ?",
		stream.args(change.Int(int64(commit.Tag)), change.Int(commit.Offset))...)
}

// SameCapture reports whether two tags have the same upper 32 bits: the random number of the first change that was captured.
func SameCapture(a, b offsets.Tag) bool { return a>>32 == b>>32 }

// ChecksumsLike returns the Checksums of the stream's tags that are of the same capture as this one. Those of one run
// are joined. A run that a restored site has repeated starts with the same checksum again.
func (s AppliedTags) ChecksumsLike(stream Stream, tag offsets.Tag) (runs []string, err error) {
	const lower, size = 1<<32 - 1, 4
	lists, err := list(s.conn, func(r change.Row) string { return strings.Clone(r[0].Bytes()) },
		"SELECT prints FROM sysremoteheard WHERE user_name = ? AND channel = ? AND tag BETWEEN ? AND ? ORDER BY log_time, log_offset",
		stream.args(change.Int(int64(tag&^lower)), change.Int(int64(tag|lower)))...)
	for _, checksums := range lists {
		switch n := len(runs); {
		case len(checksums) < size:
		case n == 0 || strings.HasPrefix(runs[0], checksums[:size]):
			runs = append(runs, checksums)
		default:
			runs[n-1] += checksums
		}
	}
	return runs, err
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

// Foreign reports whether a commit that a stream has passed, logged at a time, is not among those applied.
// Its sender was then restored or copied.
func (s AppliedTags) Foreign(stream Stream, commit offsets.Mark, time int64) (bool, error) {
	if applied, err := s.Has(stream, commit); applied || err != nil {
		return false, err
	}
	horizon, err := s.Horizon(stream)
	return time >= horizon, err
}

// DiscardedTags stores the tags of the commits that were discarded in the present recovery.
type DiscardedTags struct{ conn }

// Add records that a stream was discarded up to a commit.
func (s DiscardedTags) Add(stream Stream, commit AppliedTag) error {
	return s.setTag(discardedTagTable, stream, commit)
}

// Checksums returns those that are stored under a tag, whose first commits may have been applied.
func (s DiscardedTags) Checksums(stream Stream, tag offsets.Tag) (string, error) {
	checksums, err := s.checksumsIn(discardedTagTable, stream, tag)
	if checksums != "" || err != nil {
		return checksums, err
	}
	return s.checksumsIn(appliedTagTable, stream, tag)
}

// CountAsApplied moves a peer's to the [AppliedTags].
func (s DiscardedTags) CountAsApplied(peer string) error {
	err := s.exec(`INSERT INTO sysremoteheard SELECT * FROM sysremotediscarded WHERE user_name = ?
		ON CONFLICT (user_name, channel, tag) DO UPDATE SET log_offset = excluded.log_offset, prints = excluded.prints`, change.String(peer))
	if err != nil {
		return err
	}
	return s.Forget(peer)
}

// Forget removes a peer's.
func (s DiscardedTags) Forget(peer string) error {
	return s.exec("DELETE FROM sysremotediscarded WHERE user_name = ?", change.String(peer))
}

func (s conn) setTag(table engine.ControlTable, stream Stream, commit AppliedTag) error {
	return s.upsert(table, []string{"log_offset", "prints"},
		stream.args(change.Int(int64(commit.Tag)), change.Int(commit.Offset), change.Int(commit.Time), change.Bytes(commit.Checksums)))
}

func (s conn) checksumsIn(table engine.ControlTable, stream Stream, tag offsets.Tag) (string, error) {
	return s.bytes("SELECT prints FROM "+table.Name+" WHERE user_name = ? AND channel = ? AND tag = ?", stream.args(change.Int(int64(tag)))...)
}
