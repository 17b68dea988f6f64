package sysremote

import (
	"errors"
	"iter"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// errDiverged is a range that spans LogReceived without holding it.
var errDiverged = errors.New("the logs have diverged")

// A cursor reads what is new in one stream's stored messages, for one database transaction.
type cursor struct {
	*store.User
	store  *store.Store
	tables message.Tables
	limit  message.Limit
	// read is told the bytes of each block.
	read func(int)
	// lenient is set if the changes will not be applied, so that their tables need not be known.
	lenient bool
	// heard holds the last applied commit of each tag.
	heard []store.Heard
	// prints are those of the present transaction, and skipped the changes taken from its head.
	prints  []byte
	skipped int64

	span  *store.Range
	seek  offsets.Seek
	next  func() (*message.Decoded, error, bool)
	stop  func()
	block *message.Decoded
	rest  []message.Transaction
	// head is the next transaction, or a piece of it, once peek has found one.
	head *message.Transaction
}

// peek finds the head, if anything is stored that continues LogReceived.
func (c *cursor) peek() error {
	for c.head == nil && c.Waiting() {
		if len(c.rest) == 0 {
			if err := c.nextBlock(); err != nil {
				return err
			}
			continue
		}
		tx := &c.rest[0]
		isNew, ok := c.seek.Found(), true
		if c.rest = c.rest[1:]; tx.Commit.Offset != 0 {
			isNew, ok = c.seek.Pass(tx.Commit)
		}
		if !ok {
			return errDiverged
		}
		if slices.ContainsFunc(tx.Changes, instructs) && (len(tx.Changes) > 1 || tx.Commit.Offset == 0) {
			return message.ErrDamaged
		}
		if isNew {
			c.take(tx)
		}
	}
	return nil
}

// take makes a transaction the head, less what a restored peer repeats. Applying may alter its changes, so they are printed now.
func (c *cursor) take(tx *message.Transaction) {
	if c.head = tx; c.lenient {
		return
	}
	if n := len(c.heard); n == 0 || c.heard[n-1].Tag != tx.Commit.Tag || len(c.heard[n-1].Prints) < printsKept {
		c.prints = appendPrints(c.prints, tx.Changes)
	}
	c.skipped = min(c.Recovery.Skip, int64(len(tx.Changes)))
	tx.Changes = tx.Changes[c.skipped:]
}

func instructs(c change.Change) bool { return c.Op.Instructs() }

func (c *cursor) nextBlock() error {
	if c.span == nil {
		return c.nextRange()
	}
	block, err, more := c.next()
	if !more {
		c.close()
		if c.LogReceived != c.span.To {
			return message.ErrDamaged
		}
		c.span = nil
		return nil
	}
	// A block that is behind us may name columns which have left the share since.
	if _, unknown := errors.AsType[*message.UnknownError](err); unknown && (c.lenient || !c.seek.Found()) {
		err = block.DecodeFrame(c.tables, true)
	}
	if err == nil {
		c.block, c.rest = block, block.Transactions
		c.read(len(block.Frame.Block))
	}
	return err
}

func (c *cursor) nextRange() (err error) {
	if c.span, err = c.store.NextRange(c.Stream, c.LogReceived.Offset); c.span == nil {
		c.Stored = c.LogReceived.Offset // Somebody has deleted it, so it is a gap again.
		return err
	}
	var ok bool
	if c.seek, ok = c.Seek(c.span.From); !ok {
		return errDiverged
	}
	c.next, c.stop = iter.Pull2(message.DecodeAhead(c.store.Payload(*c.span), c.tables, c.limit))
	return nil
}

// record stores what the cursor has applied, besides its stream's row.
func (c *cursor) record() error {
	for _, h := range c.heard {
		if err := c.store.AddHeard(c.Stream, h); err != nil {
			return err
		}
	}
	c.heard = nil
	return c.store.DropApplied(c.Stream, c.LogReceived.Offset)
}

func (c *cursor) close() {
	if c.stop != nil {
		c.stop()
	}
}

// source says where the head stands.
func (c *cursor) source() apply.Source {
	from := apply.Source{Channel: c.Channel, Commit: c.head.Commit.Offset, Time: c.head.Time, Seen: c.block.Frame.Seen}
	if from.Commit == 0 {
		from.Commit, from.Time = c.block.Frame.Place, c.block.Frame.Time
	}
	return from
}

// place returns the head's place in the peer's log, or 0 if there is none.
func (c *cursor) place() offsets.Offset {
	if c.head == nil {
		return 0
	}
	return c.source().Commit
}

// instruction returns the head, if that is one.
func (c *cursor) instruction() (in instruction, is bool) {
	if changes := c.head.Changes; len(changes) == 1 && instructs(changes[0]) {
		return instruction{op: changes[0].Op, blob: changes[0].New[0].Bytes(), Source: c.source()}, true
	}
	return in, false
}

// advance records that the head is applied, at a time in Unix milliseconds.
func (c *cursor) advance(now int64) {
	tx := c.head
	for i := 0; i < len(tx.Changes) && !c.lenient; i++ {
		if op := tx.Changes[i].Op; op == change.Define {
			c.Defined = c.place()
		} else if op == change.BeginSweep {
			c.Swept = c.place()
		}
	}
	c.Recovery.Skip -= c.skipped
	if c.head = nil; tx.Commit.Offset == 0 {
		return
	}
	c.Applied(tx.Commit)
	if n := len(c.heard); n > 0 && c.heard[n-1].Tag == tx.Commit.Tag {
		h := &c.heard[n-1]
		h.Mark, h.Prints = tx.Commit, append(h.Prints, c.prints[:min(len(c.prints), printsKept-len(h.Prints))]...)
	} else if !c.lenient {
		c.heard = append(c.heard, store.Heard{Mark: tx.Commit, Time: tx.Time, Prints: slices.Clone(c.prints)})
	}
	c.prints = c.prints[:0]
	c.CommitTime, c.LatencyMillis = tx.Time, max(now-tx.Time, 0)
	// The two sites' clocks may differ, so the parts are kept within the whole.
	c.CaptureMillis = min(max(c.span.Sealed-tx.Time, 0), c.LatencyMillis)
	c.LinkMillis = min(max(c.span.Received-c.span.Sealed, 0), c.LatencyMillis-c.CaptureMillis)
}
