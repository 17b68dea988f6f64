package store

import (
	"math"
	"strconv"
	"strings"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
)

// The log is blocks, already routed and compressed, each stored once. A queue row
// says that a block is for a peer, so that a resend is the same bytes again.
var (
	counterTable = engine.ControlTable{
		Name: "sysremotecounter", Key: []string{"id"},
		Columns: []engine.ControlColumn{
			integer("id"), integer("log_offset"), integer("log_time"), integer("capture_position"), integer("exception"),
		},
	}
	queueTable = engine.ControlTable{
		Name: "sysremotequeue", Key: []string{"user_name", "channel", "log_offset"}, Index: []string{"block"},
		Columns: []engine.ControlColumn{
			text("user_name"), text("channel"), integer("log_offset"), integer("tag"), integer("committed"),
			integer("block"), integer("size"), integer("changes"), integer("log_time"), text("seen"),
		},
	}
)

// End is where the log ends. It outlives pruning, so offsets never repeat and times never go back.
type End struct {
	Offset offsets.Offset
	// Time is in Unix milliseconds.
	Time int64
	// Capture is how far captured changes have been moved to the log, or 0 if that is finished.
	Capture int64
}

// Log stores the blocks that are to be sent, and each stream's queue of them.
type Log struct{ conn }

// End returns the end of the log.
func (s Log) End() (End, error) {
	row, err := s.one("SELECT max(log_offset), max(log_time), max(capture_position) FROM sysremotecounter")
	if err != nil {
		return End{}, err
	}
	return End{Offset: offsets.Offset(row[0].Int()), Time: row[1].Int(), Capture: row[2].Int()}, nil
}

// SetEnd moves the end of the log.
func (s Log) SetEnd(end End) error {
	return s.exec("UPDATE sysremotecounter SET log_offset = ?, log_time = ?, capture_position = ?",
		change.Int(end.Offset), change.Int(end.Time), change.Int(end.Capture))
}

// An Entry is one block's place in one peer's queue.
type Entry struct {
	// Mark is the block's last commit if Committed, and else only its place in the log.
	Mark      offsets.Mark
	Committed bool
	Block     int64
	Size      int64
	Changes   int64
	Time      int64
	// Seen is how far the peer's log had been applied here when the block was logged.
	Seen offsets.Vector
}

// FrameHead returns the place, time and Seen that a message gives with the block.
func (e Entry) FrameHead() message.FrameHead {
	return message.FrameHead{Place: e.Mark.Offset, Time: e.Time, Seen: e.Seen}
}

// FrameSize returns the bytes that the block takes in a payload.
func (e Entry) FrameSize() int64 { return e.FrameHead().FrameSize(e.Size) }

const selectEntry = `SELECT log_offset, tag, committed, block, size, changes, log_time, seen
	FROM sysremotequeue WHERE user_name = ? AND channel = ? `

func readEntry(r change.Row) Entry {
	return Entry{
		Mark: offsets.Mark{Offset: offsets.Offset(r[0].Int()), Tag: offsets.Tag(r[1].Int())}, Committed: r[2].Int() != 0,
		Block: r[3].Int(), Size: r[4].Int(), Changes: r[5].Int(), Time: r[6].Int(), Seen: readSeen(r[7].Bytes()),
	}
}

// readSeen reads channels and their offsets, as in "main 12 bulk 7".
func readSeen(text string) offsets.Vector {
	seen := offsets.Vector{}
	for words := strings.Fields(text); len(words) >= 2; words = words[2:] {
		if offset, _ := strconv.ParseInt(words[1], 10, 64); offset > 0 {
			seen[words[0]] = offsets.Offset(offset)
		}
	}
	return seen
}

// Queue calls each for the stream's entries after an offset, in order, while it returns true.
func (s Log) Queue(stream Stream, after offsets.Offset, each func(Entry) (bool, error)) error {
	return s.scan(selectEntry+"AND log_offset > ? ORDER BY log_offset", stream.args(change.Int(after)),
		func(r change.Row) (bool, error) { return each(readEntry(r)) })
}

// entry returns the one entry that the clause picks, or the zero Entry.
func (s Log) entry(stream Stream, clause string, args ...change.Value) (Entry, error) {
	row, err := s.first(selectEntry+clause, stream.args(args...)...)
	if row == nil {
		return Entry{}, err
	}
	return readEntry(row), err
}

// Last returns the stream's last entry, or the zero Entry.
func (s Log) Last(stream Stream) (Entry, error) {
	return s.entry(stream, "ORDER BY log_offset DESC")
}

// Holding returns the entry that holds an offset, or the zero Entry.
func (s Log) Holding(stream Stream, offset offsets.Offset) (Entry, error) {
	return s.entry(stream, "AND log_offset >= ? ORDER BY log_offset", change.Int(offset))
}

// CommitUpTo returns the last commit, not after the offset, with which one of the
// stream's blocks ends. It is the zero Mark if there is none.
func (s Log) CommitUpTo(stream Stream, offset offsets.Offset) (offsets.Mark, error) {
	e, err := s.entry(stream, "AND log_offset <= ? AND committed = 1 ORDER BY log_offset DESC", change.Int(offset))
	return e.Mark, err
}

// CommitBefore is like CommitUpTo, for commits that were also logged before a time.
func (s Log) CommitBefore(stream Stream, offset offsets.Offset, t time.Time) (offsets.Mark, error) {
	// Times never go back, and the older entries have mostly been pruned, so the search starts from there.
	later, err := s.entry(stream, "AND log_offset <= ? AND log_time >= ? ORDER BY log_offset",
		change.Int(offset), change.Int(t.UnixMilli()))
	if err != nil {
		return offsets.Mark{}, err
	} else if later.Block != 0 {
		offset = later.Mark.Offset - 1
	}
	return s.CommitUpTo(stream, offset)
}

// CopyQueue queues a peer's blocks under another name too.
func (s Log) CopyQueue(peer, to string) error {
	return s.exec(`INSERT INTO sysremotequeue SELECT CAST(? AS TEXT), channel, log_offset, tag, committed, block, size, changes, log_time, seen
		FROM sysremotequeue WHERE user_name = ?`, change.String(to), change.String(peer))
}

// Backlog returns how many changes the stream's queue holds after an offset, and
// when the oldest was logged, in Unix milliseconds.
func (s Log) Backlog(stream Stream, after offsets.Offset) (changes, oldest int64, err error) {
	row, err := s.one(`SELECT coalesce(sum(changes), 0), coalesce(min(log_time), 0) FROM sysremotequeue
		WHERE user_name = ? AND channel = ? AND log_offset > ?`, stream.args(change.Int(after))...)
	if err != nil {
		return 0, 0, err
	}
	return row[0].Int(), row[1].Int(), nil
}

// Dequeue removes the stream's entries up to an offset, and the blocks that no other stream needs.
// Its cost follows what it removes, however much waits for other peers.
func (s Log) Dequeue(stream Stream, upTo offsets.Offset) error {
	var blocks []change.Value
	var after, last offsets.Offset = -1, 0
	remove := func() error {
		err := s.exec("DELETE FROM sysremotequeue WHERE user_name = ? AND channel = ? AND log_offset > ? AND log_offset <= ?",
			stream.args(change.Int(after), change.Int(last))...)
		if err == nil {
			err = s.dropUnqueued(blocks)
		}
		blocks, after = blocks[:0], last
		return err
	}
	query := `SELECT log_offset, block FROM sysremotequeue
		WHERE user_name = ? AND channel = ? AND log_offset <= ? AND log_offset > ? ORDER BY log_offset`
	err := s.scan(query, stream.args(change.Int(upTo), change.Int(after)), func(r change.Row) (bool, error) {
		if last, blocks = offsets.Offset(r[0].Int()), append(blocks, r[1]); len(blocks) < pageRows {
			return true, nil
		}
		return true, remove()
	})
	if err != nil || len(blocks) == 0 {
		return err
	}
	return remove()
}

// DropQueued removes all that is logged for a peer.
func (s Log) DropQueued(peer string) error {
	channels, err := list(s.conn, func(r change.Row) string { return r[0].Bytes() },
		"SELECT DISTINCT channel FROM sysremotequeue WHERE user_name = ?", change.String(peer))
	for i := 0; err == nil && i < len(channels); i++ {
		err = s.Dequeue(Stream{Peer: peer, Channel: channels[i]}, math.MaxInt64)
	}
	return err
}

// Queued sums up what the log holds for one stream.
type Queued struct {
	// Unsent and Unconfirmed count changes: not sent, and sent but not confirmed.
	Unsent, Unconfirmed int64
	// OldestUnconfirmed is when the oldest of either was logged, in Unix milliseconds, or 0.
	OldestUnconfirmed int64
	// Bytes is the size of all its blocks, of which the first ends at First and was logged at FirstTime.
	Bytes     int64
	First     offsets.Offset
	FirstTime int64
}

// Queues sums up each queue that is not empty, in one query for all peers.
func (s Log) Queues() (map[Stream]Queued, error) {
	return byStream(s.conn, `SELECT u.user_name, u.channel,
			sum(CASE WHEN log_offset > log_sent THEN changes ELSE 0 END),
			sum(CASE WHEN log_offset > confirm_sent AND log_offset <= log_sent THEN changes ELSE 0 END),
			coalesce(min(CASE WHEN log_offset > confirm_sent THEN log_time END), 0), sum(size), min(log_offset), min(log_time)
		FROM sysremoteuser u JOIN sysremotequeue q ON q.user_name = u.user_name AND q.channel = u.channel
		GROUP BY u.user_name, u.channel`,
		func(r change.Row) Queued {
			return Queued{
				Unsent: r[0].Int(), Unconfirmed: r[1].Int(), OldestUnconfirmed: r[2].Int(),
				Bytes: r[3].Int(), First: offsets.Offset(r[4].Int()), FirstTime: r[5].Int(),
			}
		})
}
