package store

import (
	"cmp"
	"io"
	"slices"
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
	// Whole is set if all parts are stored.
	Whole bool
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

// A Walk follows a stream through its whole ranges. It reads each once, so nothing may be added to the stream meanwhile.
type Walk struct {
	inbox  Inbox
	stream Stream
	// The ranges that start before unread have been read, and open holds those of them that may still be needed.
	unread offsets.Offset
	open   []Range
}

// Walk returns one that leaves out the ranges which start before an offset.
func (s Inbox) Walk(stream Stream, start offsets.Offset) *Walk {
	return &Walk{inbox: s, stream: stream, unread: start}
}

// Next returns another range that continues the offset, or nil. The offset must not go back. Of several ranges it is the one
// that was sealed first: if the sender was restored between them, the other will come again.
func (w *Walk) Next(after offsets.Offset) (*Range, error) {
	if w.unread <= after {
		found, err := w.inbox.ranges(w.stream, "AND from_offset BETWEEN ? AND ? AND to_offset > ?", onlyWhole,
			change.Int(w.unread), change.Int(after), change.Int(after))
		if err != nil {
			return nil, err
		}
		w.open, w.unread = append(w.open, found...), after+1
	}
	if w.open = slices.DeleteFunc(w.open, func(r Range) bool { return r.To.Offset <= after }); len(w.open) == 0 {
		return nil, nil
	}
	slices.SortFunc(w.open, func(a, b Range) int {
		return cmp.Or(cmp.Compare(a.Sealed, b.Sealed), cmp.Compare(b.To.Offset, a.To.Offset))
	})
	next := w.open[0]
	w.open = w.open[1:]
	return &next, nil
}

// Ahead returns the ranges that start at an offset or later, whole or not, in the order of the log.
func (s Inbox) Ahead(stream Stream, start offsets.Offset) ([]Range, error) {
	return s.ranges(stream, "AND from_offset >= ?", " ORDER BY from_offset, to_offset", change.Int(start))
}

// Passed returns the stream's ranges that end at or before an offset.
func (s Inbox) Passed(stream Stream, upTo offsets.Offset) ([]Range, error) {
	return s.ranges(stream, "AND from_offset < ? AND to_offset <= ?", "", change.Int(upTo), change.Int(upTo))
}

// EndingAt returns the commit with which a stored range ends at an offset, or the zero Mark.
func (s Inbox) EndingAt(stream Stream, end offsets.Offset) (offsets.Mark, error) {
	row, err := s.first("SELECT to_tag FROM "+s.table.Name+" WHERE user_name = ? AND channel = ? AND from_offset < ? AND to_offset = ?"+
		" ORDER BY from_offset DESC", stream.args(change.Int(end), change.Int(end))...)
	if row == nil {
		return offsets.Mark{}, err
	}
	return offsets.Mark{Offset: end, Tag: offsets.Tag(row[0].Int())}, err
}

// EachPart calls each with the numbers of a range's stored parts, in order, while it returns true.
func (s Inbox) EachPart(r Range, each func(number int64) bool) error {
	return s.scan("SELECT part FROM "+s.table.Name+whereRange+" AND part > ? ORDER BY part", r.args(change.Int(-1)),
		func(row change.Row) (bool, error) { return each(row[0].Int()), nil })
}

const onlyWhole = " HAVING count(*) = parts"

func (s Inbox) ranges(stream Stream, condition, clauses string, args ...change.Value) ([]Range, error) {
	return list(s.conn, func(r change.Row) Range { return readRange(stream, r) }, s.selectRanges(condition)+clauses, stream.args(args...)...)
}

func (s Inbox) selectRanges(condition string) string {
	return `SELECT from_offset, from_tag, to_offset, to_tag, part_size, parts, max(logged), max(sealed), max(received), count(*)
		FROM ` + s.table.Name + ` WHERE user_name = ? AND channel = ? ` + condition + `
		GROUP BY from_offset, to_offset, from_tag, to_tag, part_size, parts`
}

func readRange(stream Stream, row change.Row) Range {
	mark := func(r change.Row) offsets.Mark {
		return offsets.Mark{Offset: offsets.Offset(r[0].Int()), Tag: offsets.Tag(r[1].Int())}
	}
	return Range{
		Stream: stream, From: mark(row), To: mark(row[2:]), PartSize: row[4].Int(), Parts: row[5].Int(),
		Logged: row[6].Int(), Sealed: row[7].Int(), Received: row[8].Int(), Whole: row[9].Int() == row[5].Int(),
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
		if p.next == p.span.Parts {
			return 0, io.EOF
		}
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
