package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/memory"
)

// A batch is worth fetching for from minBatchChanges on, and ends at either of the maximums.
const (
	minBatchChanges = 4
	maxBatchChanges = 4000
	maxBatchBytes   = 4 << 20
)

// A Flusher is an Applier that may put off its work. Flush must come before the peer's state is saved, which may
// prune the log and lift the holds that the work goes by.
type Flusher interface {
	// Flush makes the changes that it has been given so far.
	Flush() error
}

// A batchedApplier saves round trips to a server. It collects a peer's transactions, has what they will read
// fetched ahead, and then applies them one by one, by the same rules as ever.
type batchedApplier struct {
	session *Session
	next    Applier
	// remote is nil if the peer is the consolidated site.
	remote         *remoteApplier
	calls          []applyCall
	changes, bytes int
}

// An applyCall is one of Apply or, without changes, of Commit.
type applyCall struct {
	changes []change.Change
	from    LogPosition
}

func (b *batchedApplier) Apply(changes []change.Change, from LogPosition) error {
	if len(changes) == 0 {
		return nil
	}
	b.changes += len(changes)
	for i := range changes {
		b.bytes += changes[i].Old.Size() + changes[i].New.Size()
	}
	if b.changes < maxBatchChanges && b.bytes < maxBatchBytes {
		b.calls = append(b.calls, applyCall{changes: cloneChanges(changes), from: from})
		return nil
	}
	b.calls = append(b.calls, applyCall{changes: changes, from: from})
	return b.Flush()
}

func (b *batchedApplier) Commit() error {
	if len(b.calls) == 0 {
		return b.next.Commit()
	}
	b.calls = append(b.calls, applyCall{})
	return nil
}

func (b *batchedApplier) Flush() error {
	calls, count, isHuge := b.calls, b.changes, b.bytes >= memory.Huge
	if count == 0 {
		return nil
	}
	b.calls, b.changes, b.bytes = nil, 0, 0
	replay := func() (err error) {
		for i := 0; err == nil && i < len(calls); i++ {
			if calls[i].changes == nil {
				err = b.next.Commit()
			} else {
				err = b.next.Apply(calls[i].changes, calls[i].from)
			}
		}
		return err
	}
	if count < minBatchChanges || isHuge {
		return replay()
	}
	if b.remote != nil {
		if err := b.remote.see(calls[0].from.Seen); err != nil {
			return err
		}
	}
	return b.session.Plan.Batch(func(rows engine.Batch) {
		ahead := readAhead{session: b.session, remote: b.remote, rows: rows}
		ahead.written, ahead.tables = make(map[string]change.Row, count), map[change.TableID]bool{}
		for _, call := range calls {
			for i := range call.changes {
				ahead.read(&call.changes[i])
			}
		}
	}, replay)
}

func (b *batchedApplier) Close() error {
	if err := b.Flush(); err != nil {
		return err
	}
	return b.next.Close()
}
