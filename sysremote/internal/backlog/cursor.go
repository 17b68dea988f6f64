// Package backlog reads a peer's stored messages back as transactions, in the order of its log.
package backlog

import (
	"errors"
	"iter"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// ErrDiverged means that a stored range spans the last applied commit without holding it: one of the two sites was restored.
var ErrDiverged = errors.New("the logs have diverged")

// A Cursor reads the transactions of one stream that are not applied yet. It lasts for one database transaction.
type Cursor struct {
	// Stream is moved on by [Cursor.Advance]. The caller saves it.
	Stream *store.StreamState
	// Head is the next transaction, or a piece of it, once [Cursor.Peek] has found one.
	Head *message.Transaction
	// Own is the origin of the peer's own changes.
	Own change.Origin

	store   *store.Store
	walk    *store.Walk
	options Options
	limit   message.Limit
	// expander makes the large values of Head. failure is why it could not, which ends the cursor.
	expander *Expander
	failure  error
	// applied holds the last commit under each tag, and the checksums of its first changes, for a later recovery.
	applied []store.AppliedTag
	// checksums are those of the present transaction, and skipped counts the changes taken off the front of Head.
	checksums []byte
	skipped   int64
	// names are those of the changes that the peer has passed on.
	names change.Names

	// span is the stored range being read, block its present block, and rest the transactions left in that.
	span  *store.Range
	seek  offsets.Seek
	next  func() (*message.Decoded, error, bool)
	stop  func()
	block *message.Decoded
	// ends holds the last commits of the ranges that were read to their end.
	ends map[offsets.Mark]bool
	rest []message.Transaction
}

// Options say how a [Cursor] reads.
type Options struct {
	Tables message.Tables
	// Skipping is set if the changes will not be applied, so that their tables need not be known.
	Skipping bool
	// Watchful is set outside a recovery. A range that proves the peer's restore then goes to the late messages, and
	// the stream is marked as diverged. Otherwise it gives [ErrDiverged].
	Watchful bool
	// Settled is set if the peer's blocks must have seen all that it has confirmed. One that has not proves its restore.
	Settled bool
	// OnRead, if set, is told the bytes of each block.
	OnRead func(bytes int)
}

// NewCursor returns a cursor at the stream's LogReceived. It must be closed.
func NewCursor(tx *site.ControlTx, stream *store.StreamState, o Options) *Cursor {
	limit := message.Limit(tx.Site().Options.MaxUnpacked)
	return &Cursor{
		Stream: stream, store: tx.Store, walk: tx.Store.Inbox.Walk(stream.Stream, 0), options: o, limit: limit,
		names: change.Names{}, ends: map[offsets.Mark]bool{}, expander: NewExpander(tx, stream.Channel, o.Tables),
	}
}

// Close stops decoding ahead.
func (c *Cursor) Close() {
	if c.stop != nil {
		c.stop()
	}
}

// Peek sets Head, if anything is stored that continues the stream.
// Unless the cursor is skipping, Head has no edits, and one whose base is not here gives a [*MissingError].
func (c *Cursor) Peek() error {
	if c.failure != nil {
		return c.failure
	}
	err := c.peek()
	for c.options.Watchful && errors.Is(err, ErrDiverged) {
		c.Close()
		span := *c.span
		c.span, c.rest = nil, nil
		if err = c.setAside(span); err == nil {
			err = c.peek()
		}
	}
	return err
}

func (c *Cursor) setAside(span store.Range) error {
	c.Stream.Diverge()
	c.Stream.Recovery.Late = true
	return c.store.Late.Take(span)
}

func (c *Cursor) peek() error {
	for c.Head == nil && c.Stream.Waiting() {
		if len(c.rest) == 0 {
			if err := c.nextBlock(); err != nil {
				return err
			}
			continue
		}
		t := &c.rest[0]
		isNew, ok := c.seek.Found(), true
		if c.rest = c.rest[1:]; t.Commit.Offset != 0 {
			isNew, ok = c.seek.Pass(t.Commit)
		}
		forgetful := isNew && c.options.Settled && c.block.Frame.Seen[c.Stream.Channel] < c.Stream.SeenBy(t.Commit)
		if !ok || forgetful || isNew && c.options.Watchful && c.Stream.PassesOver(t.Commit) {
			return ErrDiverged
		}
		// An instruction is always a whole transaction by itself.
		if slices.ContainsFunc(t.Changes, isInstruction) && (len(t.Changes) > 1 || t.Commit.Offset == 0) {
			return message.ErrDamaged
		}
		if isNew {
			return c.setHead(t)
		}
	}
	return nil
}

// setHead leaves out the changes that a restored peer repeats. Applying may alter changes, so their checksums are taken now.
func (c *Cursor) setHead(t *message.Transaction) error {
	c.Head, c.checksums = t, AppendChecksums(c.checksums, t.Changes, c.options.Tables)
	if !c.options.Skipping {
		c.skipped = min(c.Stream.Recovery.Skip, int64(len(t.Changes)))
		t.Changes = t.Changes[c.skipped:]
	}
	if c.block.HasLarge && !c.options.Skipping {
		if c.failure = c.expander.expand(t.Changes); c.failure != nil {
			c.Head = nil
			return c.failure
		}
	}
	if last := c.Stream.LogReceived; len(c.applied) > 0 || t.Commit.Offset == 0 || t.Commit.Tag != last.Tag {
		return nil
	}
	// An earlier transaction of ours has begun this tag.
	stored, err := c.tags().Checksums(c.Stream.Stream, t.Commit.Tag)
	c.applied = append(c.applied, store.AppliedTag{Mark: c.Stream.LogReceived, Time: t.Time, Checksums: []byte(stored)})
	return err
}

// A tagStore records the tags of the commits that a cursor has passed.
type tagStore interface {
	Add(store.Stream, store.AppliedTag) error
	Checksums(store.Stream, offsets.Tag) (string, error)
}

func (c *Cursor) tags() tagStore {
	if c.options.Skipping {
		return c.store.DiscardedTags
	}
	return c.store.AppliedTags
}

// appliedUnder returns the newest entry of c.applied if it has that tag, or nil.
func (c *Cursor) appliedUnder(tag offsets.Tag) *store.AppliedTag {
	if n := len(c.applied); n > 0 && c.applied[n-1].Tag == tag {
		return &c.applied[n-1]
	}
	return nil
}

func (c *Cursor) nextBlock() error {
	if c.span == nil {
		return c.nextRange()
	}
	c.expander.beginBlock()
	c.rest = nil
	block, err, more := c.next()
	if !more {
		c.Close()
		if c.Stream.LogReceived != c.span.To {
			return message.ErrDamaged
		}
		c.ends[c.span.To], c.span = true, nil
		return nil
	}
	// A block that was applied already may name columns which have left the share since.
	if _, unknown := errors.AsType[*message.UnknownError](err); unknown && (c.options.Skipping || !c.seek.Found()) {
		err = block.DecodeFrame(c.options.Tables, true)
	}
	if err != nil {
		return err
	}
	if c.block, c.rest = block, block.Transactions; c.options.OnRead != nil {
		c.options.OnRead(len(block.Frame.Block))
	}
	size := len(block.Frame.Block)
	block.Frame.Block = nil
	memory.MakeRoom(size)
	return nil
}

func (c *Cursor) nextRange() (err error) {
	st := c.Stream
	if c.span, err = c.walk.Next(st.LogReceived.Offset); c.span == nil {
		st.Stored = st.LogReceived.Offset // Somebody has deleted it, so it is a gap again.
		return err
	}
	var ok bool
	if c.seek, ok = st.Seek(c.span.From); !ok {
		return ErrDiverged
	}
	c.next, c.stop = iter.Pull2(message.DecodeAhead(c.store.Inbox.Payload(*c.span), c.options.Tables, c.limit))
	return nil
}

// Position says where Head stands in the peer's log, and what the peer had seen of ours.
func (c *Cursor) Position() apply.LogPosition {
	from := apply.LogPosition{Channel: c.Stream.Channel, Commit: c.Head.Commit.Offset, Time: c.Head.Time, Seen: c.block.Frame.Seen}
	if from.Atomic, from.Continues = c.Head.Atomic, from.Commit == 0; from.Continues {
		from.Commit, from.Time = c.block.Frame.Place, c.block.Frame.Time
	}
	return from
}

// Offset returns the place of Head in the peer's log, or 0 if there is none.
func (c *Cursor) Offset() offsets.Offset {
	if c.Head == nil {
		return 0
	}
	return c.Position().Commit
}

// Advance moves the stream past Head, which was applied at the given time.
func (c *Cursor) Advance(now time.Time) {
	st, t := c.Stream, c.Head
	for i := 0; i < len(t.Changes) && !c.options.Skipping; i++ {
		if op := t.Changes[i].Op; op == change.Define {
			st.Defined = c.Offset()
		} else if op == change.BeginSweep && t.Changes[i].Flags != change.Comparing {
			st.Swept = c.Offset()
		}
	}
	if !c.options.Skipping {
		c.noteNames(t)
	}
	st.Recovery.Skip -= c.skipped
	if c.Head = nil; t.Commit.Offset == 0 {
		return
	}
	if st.Applied(t.Commit); !c.options.Skipping {
		st.Settlement.Settled = max(st.Settlement.Settled, c.block.Frame.Seen[st.Channel])
	}
	if last := c.appliedUnder(t.Commit.Tag); last != nil {
		room := min(len(c.checksums), MaxChecksumBytes-len(last.Checksums))
		last.Mark, last.Checksums = t.Commit, append(last.Checksums, c.checksums[:room]...)
	} else {
		c.applied = append(c.applied, store.AppliedTag{Mark: t.Commit, Time: t.Time, Checksums: slices.Clone(c.checksums)})
	}
	c.checksums = c.checksums[:0]
	st.CommitTime, st.LatencyMillis = t.Time, max(now.UnixMilli()-t.Time, 0)
	// The two sites' clocks may differ, so the parts are kept within the whole.
	st.CaptureMillis = min(max(c.span.Sealed-t.Time, 0), st.LatencyMillis)
	st.LinkMillis = min(max(c.span.Received-c.span.Sealed, 0), st.LatencyMillis-st.CaptureMillis)
}

func (c *Cursor) noteNames(t *message.Transaction) {
	var last change.Name
	for i := 0; t.Named && i < len(t.Changes); i++ {
		if name := t.Changes[i].Name; name != last && name.Origin != 0 && name.Origin != c.Own {
			last, c.names[name.Origin] = name, name.Offset
		}
	}
}

// NameChanges gives the peer's own changes in Head their names, for passing them on.
func (c *Cursor) NameChanges() {
	own := change.Name{Origin: c.Own, Offset: int64(c.Offset())}
	for i := range c.Head.Changes {
		if name := &c.Head.Changes[i].Name; name.Origin == 0 {
			*name = own
		}
	}
}

// Flush stores the tags and names that were applied, and deletes the messages that are applied whole. The caller then saves the stream.
func (c *Cursor) Flush() error {
	for _, commit := range c.applied {
		if err := c.tags().Add(c.Stream.Stream, commit); err != nil {
			return err
		}
	}
	if err := c.store.Origins.Add(c.Stream.Stream, c.names); err != nil {
		return err
	}
	c.applied, c.names = nil, change.Names{}
	if err := c.setAsideForeign(); err != nil {
		return err
	}
	return c.store.Inbox.DropApplied(c.Stream.Stream, c.Stream.LogReceived.Offset)
}

// setAsideForeign keeps the ranges that the stream has passed by way of other commits than theirs.
func (c *Cursor) setAsideForeign() error {
	if !c.options.Watchful {
		return nil
	}
	passed, err := c.store.Inbox.Passed(c.Stream.Stream, c.Stream.LogReceived.Offset)
	for i := 0; err == nil && i < len(passed); i++ {
		span, foreign := passed[i], false
		if span.To != c.Stream.LogReceived && !c.ends[span.To] {
			foreign, err = c.store.AppliedTags.Foreign(span.Stream, span.To, span.Logged)
		}
		if foreign && err == nil {
			err = c.setAside(span)
		}
	}
	return err
}
