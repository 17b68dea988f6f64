package backlog

import (
	"errors"
	"io"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// An Instruction is an entry of a peer's log that is not a row, such as a definition. Each but a wait is
// carried out in a database transaction of its own, in which its stream has been saved as applied already.
type Instruction struct {
	Op   change.Op
	Blob string
	apply.LogPosition
}

func isInstruction(c change.Change) bool { return c.Op.Instructs() }

// Instruction returns Head, if that is one.
func (c *Cursor) Instruction() (in Instruction, is bool) {
	if changes := c.Head.Changes; len(changes) == 1 && isInstruction(changes[0]) {
		return Instruction{Op: changes[0].Op, Blob: changes[0].New[0].Bytes(), LogPosition: c.Position()}, true
	}
	return in, false
}

// LastDefinition looks ahead through the stored messages that continue a stream, and returns their newest definition, or "".
func LastDefinition(tx *site.ControlTx, st *store.StreamState) (blob string, err error) {
	err = EachInstruction(tx, st, func(op change.Op, found string) error {
		if op == change.Define {
			blob = found
		}
		return nil
	})
	return blob, err
}

// EachInstruction looks ahead through the stored messages that continue a stream, and calls each for their instructions.
func EachInstruction(tx *site.ControlTx, st *store.StreamState, each func(op change.Op, blob string) error) error {
	limit := message.Limit(tx.Site().Options.MaxUnpacked)
	for walk, after := tx.Store.Inbox.Walk(st.Stream, 0), st.LogReceived.Offset; ; {
		span, err := walk.Next(after)
		if span == nil {
			return err
		}
		if err := eachInstruction(tx.Store.Inbox.Payload(*span), limit, each); err != nil {
			return err
		}
		after = span.To.Offset
	}
}

func eachInstruction(payload io.Reader, limit message.Limit, each func(op change.Op, blob string) error) error {
	var block message.Decoded
	noTables := func(change.TableID) *catalog.Table { return nil }
	for {
		frame, err := message.ReadFrame(payload, limit)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// An instruction is a block of its own, and the only kind that names no table.
		block.Frame = frame
		err = block.DecodeFrame(noTables, false)
		if _, tooLarge := errors.AsType[*message.TooLargeError](err); tooLarge {
			return err
		} else if err != nil {
			continue
		}
		for _, t := range block.Transactions {
			if len(t.Changes) != 1 || !isInstruction(t.Changes[0]) {
				continue
			}
			if err := each(t.Changes[0].Op, t.Changes[0].New[0].Bytes()); err != nil {
				return err
			}
		}
	}
}
