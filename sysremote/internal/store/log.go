package store

import (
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
	logTable = engine.ControlTable{
		Name: "sysremotelog", Key: []string{"id"}, Large: true,
		Columns: []engine.ControlColumn{integer("id"), blob("block")},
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

// Origin returns the place, time and Seen that a message gives with the block.
func (e Entry) Origin() message.Origin {
	return message.Origin{Place: e.Mark.Offset, Time: e.Time, Seen: e.Seen}
}

// FrameSize returns the bytes that the block takes in a payload.
func (e Entry) FrameSize() int64 { return e.Origin().FrameSize(e.Size) }

// Append adds a block to the log, for these peers. It fills in the entry's Block, Size and Seen.
func (s Log) Append(channel string, peers []string, e Entry, block []byte) error {
	row, err := s.one("SELECT coalesce(max(id), 0) + 1 FROM sysremotelog")
	if err != nil {
		return err
	}
	if err := s.exec("INSERT INTO sysremotelog VALUES(?, ?)", row[0], change.Borrow(block)); err != nil {
		return err
	}
	return inBatches(peers, func(peers []string) error {
		seen, err := s.seen(peers)
		if err != nil {
			return err
		}
		var entries []change.Value
		for _, peer := range peers {
			entries = append(entries, Stream{Peer: peer, Channel: channel}.args(
				change.Int(e.Mark.Offset), change.Int(int64(e.Mark.Tag)), change.Bool(e.Committed), row[0],
				change.Int(len(block)), change.Int(e.Changes), change.Int(e.Time), change.String(seen[peer]))...)
		}
		// An offset that is queued twice must fail, so this is no upsert.
		values := placeholders(len(queueTable.Columns))
		return s.exec("INSERT INTO sysremotequeue VALUES"+values+strings.Repeat(", "+values, len(peers)-1), entries...)
	})
}

// seen returns how far each peer's log is applied here, as the text that readSeen reads.
func (s Log) seen(peers []string) (map[string]string, error) {
	var names []change.Value
	for _, peer := range peers {
		names = append(names, change.String(peer))
	}
	seen := map[string]string{}
	query := "SELECT user_name, channel, log_received FROM sysremoteuser WHERE user_name IN " + placeholders(len(names))
	return seen, s.db.Query(query, names, func(r change.Row) error {
		peer := r[0].Bytes()
		seen[peer] = strings.TrimSpace(seen[peer] + " " + r[1].Bytes() + " " + strconv.FormatInt(r[2].Int(), 10))
		return nil
	})
}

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
	e, err := s.entry(stream, "AND log_offset <= ? AND committed = 1 AND log_time < ? ORDER BY log_offset DESC",
		change.Int(offset), change.Int(t.UnixMilli()))
	return e.Mark, err
}

// Block returns the bytes of an entry's block, or "" if it was pruned.
func (s Log) Block(e Entry) (string, error) {
	return s.bytes("SELECT block FROM sysremotelog WHERE id = ?", change.Int(e.Block))
}

// EachBlock calls each for every block of the log.
func (s Log) EachBlock(each func(block string) error) error {
	return s.scan("SELECT id FROM sysremotelog WHERE id > ? ORDER BY id", []change.Value{change.Int(0)}, func(r change.Row) (bool, error) {
		block, err := s.Block(Entry{Block: r[0].Int()})
		if err != nil {
			return false, err
		}
		return true, each(block)
	})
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

// Dequeue removes the stream's entries up to an offset. [Log.DropUnqueued] frees their blocks.
func (s Log) Dequeue(stream Stream, upTo offsets.Offset) (removed bool, err error) {
	n, err := s.db.Exec("DELETE FROM sysremotequeue WHERE user_name = ? AND channel = ? AND log_offset <= ?",
		stream.args(change.Int(upTo))...)
	return n > 0, err
}

// DropUnqueued removes the blocks that no peer needs any more.
func (s Log) DropUnqueued() error {
	return s.exec("DELETE FROM sysremotelog WHERE NOT EXISTS (SELECT 1 FROM sysremotequeue q WHERE q.block = sysremotelog.id)")
}

// Bytes returns the size of all blocks, each counted once.
func (s Log) Bytes() (int64, error) {
	return s.number("SELECT coalesce(sum(length(block)), 0) FROM sysremotelog")
}

// DropQueued removes all that is logged for a peer.
func (s Log) DropQueued(peer string) error {
	return s.forget(peer, []engine.ControlTable{queueTable})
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
