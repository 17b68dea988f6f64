package store

import (
	"io"
	"strings"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/message"
)

var inboxTable = engine.ControlTable{
	Name: "sysremoteinbox", Large: true,
	Key: []string{"user_name", "channel", "from_offset", "to_offset", "from_tag", "to_tag", "part_size", "parts", "part"},
	Columns: []engine.ControlColumn{
		text("user_name"), text("channel"), integer("from_offset"), integer("to_offset"), integer("from_tag"), integer("to_tag"),
		integer("part_size"), integer("parts"), integer("part"), integer("logged"), integer("sealed"), integer("received"), blob("payload"),
	},
}

// A Range is a stretch of a peer's log that was sent in so many parts of one size. A resend may be cut otherwise.
type Range struct {
	Stream
	From, To        offsets.Mark
	PartSize, Parts int64
	// Logged is the time of To. Sealed and Received are those of the last part. All are in Unix milliseconds.
	Logged, Sealed, Received int64
}

const whereRange = ` WHERE user_name = ? AND channel = ? AND from_offset = ? AND to_offset = ?
	AND from_tag = ? AND to_tag = ? AND part_size = ? AND parts = ?`

func (r Range) args(more ...change.Value) []change.Value {
	return append(r.Stream.args(change.Int(r.From.Offset), change.Int(r.To.Offset),
		change.Int(int64(r.From.Tag)), change.Int(int64(r.To.Tag)), change.Int(r.PartSize), change.Int(r.Parts)), more...)
}

// Inbox stores the payloads of authentic messages until they are applied.
type Inbox struct {
	conn
	table *engine.ControlTable
}

// Add stores a message's payload, unless it is there.
func (s Inbox) Add(m *message.Message, now time.Time) error {
	stream, r := Stream{Peer: m.Sender, Channel: m.Channel}, m.Report
	span := Range{Stream: stream, From: r.From, To: r.To, PartSize: r.Part.Size, Parts: r.Part.Count}
	return s.upsert(*s.table, nil, span.args(change.Int(r.Part.Number),
		change.Int(m.TimeLogged), change.Int(m.TimeSealed), change.Int(now.UnixMilli()), change.Borrow(m.Payload)))
}

// NextRange returns a range that continues the offset and has all its parts, or nil. Of several it is the one that was
// sealed first: if the sender was restored between them, the other will come again.
func (s Inbox) NextRange(stream Stream, after offsets.Offset) (*Range, error) {
	return s.firstRange(stream, "AND from_offset <= ? AND to_offset > ?", "max(sealed), to_offset DESC", change.Int(after), change.Int(after))
}

func (s Inbox) selectRanges(condition string) string {
	return `SELECT from_offset, from_tag, to_offset, to_tag, part_size, parts, max(logged), max(sealed), max(received)
		FROM ` + s.table.Name + ` WHERE user_name = ? AND channel = ? ` + condition + `
		GROUP BY from_offset, to_offset, from_tag, to_tag, part_size, parts`
}

func (s Inbox) firstRange(stream Stream, condition, order string, args ...change.Value) (*Range, error) {
	row, err := s.first(s.selectRanges(condition)+" HAVING count(*) = parts ORDER BY "+order, stream.args(args...)...)
	if row == nil {
		return nil, err
	}
	return new(readRange(stream, row)), err
}

func readRange(stream Stream, row change.Row) Range {
	mark := func(r change.Row) offsets.Mark {
		return offsets.Mark{Offset: offsets.Offset(r[0].Int()), Tag: offsets.Tag(r[1].Int())}
	}
	return Range{
		Stream: stream, From: mark(row), To: mark(row[2:]), PartSize: row[4].Int(), Parts: row[5].Int(),
		Logged: row[6].Int(), Sealed: row[7].Int(), Received: row[8].Int(),
	}
}

// Payload returns a reader of the range's parts, which holds one of them at a time.
func (s Inbox) Payload(r Range) io.Reader { return &payloadReader{store: s, span: r} }

type payloadReader struct {
	store Inbox
	span  Range
	next  int64
	part  strings.Reader
}

func (p *payloadReader) Read(b []byte) (int, error) {
	for p.part.Len() == 0 {
		row, err := p.store.one("SELECT payload FROM "+p.store.table.Name+whereRange+" AND part = ?", p.span.args(change.Int(p.next))...)
		if err != nil {
			return 0, err
		}
		if row == nil {
			return 0, io.EOF
		}
		p.part.Reset(row[0].Bytes())
		p.next++
	}
	return p.part.Read(b)
}

// DropApplied removes the messages that end at or before the offset.
func (s Inbox) DropApplied(stream Stream, upTo offsets.Offset) error {
	return s.exec("DELETE FROM sysremoteinbox WHERE user_name = ? AND channel = ? AND from_offset < ? AND to_offset <= ?",
		stream.args(change.Int(upTo), change.Int(upTo))...)
}

// DropSealedAfter removes the messages that a peer has sealed after a time, in Unix milliseconds.
func (s Inbox) DropSealedAfter(peer string, millis int64) error {
	return s.exec("DELETE FROM sysremoteinbox WHERE user_name = ? AND sealed > ?", change.String(peer), change.Int(millis))
}

// Waiting returns how many of the stream's messages are stored, and their bytes.
func (s Inbox) Waiting(stream Stream) (messages, size int64, err error) { return s.Early(stream, -1) }

// Early is like Waiting, for the messages that start after an offset.
func (s Inbox) Early(stream Stream, after offsets.Offset) (messages, size int64, err error) {
	row, err := s.one(`SELECT count(*), coalesce(sum(length(payload)), 0) FROM sysremoteinbox
		WHERE user_name = ? AND channel = ? AND from_offset > ?`, stream.args(change.Int(after))...)
	if err != nil {
		return 0, 0, err
	}
	return row[0].Int(), row[1].Int(), nil
}

// Counts counts each stream's stored messages.
func (s Inbox) Counts() (map[Stream]int64, error) {
	return byStream(s.conn, "SELECT user_name, channel, count(*) FROM sysremoteinbox GROUP BY user_name, channel",
		func(r change.Row) int64 { return r[0].Int() })
}

// FirstReceived returns when the oldest of a stream's stored messages came, in Unix milliseconds, or 0.
func (s Inbox) FirstReceived(stream Stream) (int64, error) {
	return s.number("SELECT min(received) FROM sysremoteinbox WHERE user_name = ? AND channel = ?", stream.args()...)
}
