package replay

import (
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// Many remotes are applied in one database transaction. That saves a commit for each, and their changes are passed on in
// a few blocks, where each remote would otherwise make one for every other. Whatever is out of the ordinary, such as an
// instruction or an error, is left to the remote's peerApplier alone.

// maxBatchPeers bounds the memory of a batch, which lasts until its commit.
const maxBatchPeers = 256

var (
	// errCollided ends a batch that the application has got in the way of. A shorter one is less likely to meet it again.
	errCollided = errors.New("the application has written a row of the batch")
	// errAlone ends a batch with a peer that must have a database transaction to itself.
	errAlone = errors.New("the peer cannot be applied in a batch")
)

// A batcher applies jobs in order, as many at a time as it can.
type batcher struct {
	writer *site.Writer
	queue  []*peerApplier
	// size is the most peers in the next batch. It shrinks after a failure, so that little work is done twice.
	size int
	// timedOut is set if the last batch has used up its time slice.
	timedOut bool
}

func newBatcher(w *site.Writer, jobs []job, result *Result) *batcher {
	b := &batcher{writer: w, size: maxBatchPeers}
	for _, j := range jobs {
		b.queue = append(b.queue, newPeerApplier(w, j, result))
	}
	return b
}

// next applies one peer or several. An error is that of one peer, which has then left the queue, unless the database is busy.
func (b *batcher) next() error {
	n := 0
	for n < min(b.size, len(b.queue)) && b.queue[n].batched {
		n++
	}
	if n > 1 {
		return b.applyBatch(b.queue[:n])
	}
	a := b.queue[0]
	b.queue, a.batched = slices.Delete(b.queue, 0, 1), false
	err := a.run()
	if err == nil {
		b.grow()
	}
	return err
}

// close tells of what was committed for the peers that are left.
func (b *batcher) close() {
	for _, a := range b.queue {
		a.tally.tell(b.writer.Site().Logger, a.peer, a.options)
	}
}

func (b *batcher) grow() { b.size = min(2*b.size, maxBatchPeers) }

func (b *batcher) applyBatch(batch []*peerApplier) error {
	more, err := b.takeTurns(batch)
	switch applied := len(more); {
	case errors.Is(err, engine.ErrBusy) && !errors.Is(err, engine.ErrRowLocked):
		return err // Each would wait for the database as long again.
	case errors.Is(err, errCollided), err != nil && applied == len(batch):
		b.size = max(applied/2, 1)
		return nil
	case err != nil:
		batch[applied].batched, b.size = false, max(applied, 1)
		return nil //nolint:nilerr // The peer meets the cause again when it is applied alone.
	}
	var first, last []*peerApplier
	for i, a := range batch[:len(more)] {
		switch a.committed(); {
		case more[i] && a.paused:
			// One that the end of the time slice has only just met goes on with the next batch.
			a.batched, first = i > 0 && b.timedOut, append(first, a)
		case more[i]:
			last = append(last, a) // It has other channels.
		default:
			a.tally.tell(b.writer.Site().Logger, a.peer, a.options)
			err = errors.Join(err, warnOfDangling(b.writer.Site(), a.peer, a.dangling))
		}
	}
	b.queue = slices.Concat(first, b.queue[len(more):], last)
	b.grow()
	return err
}

// takeTurns applies one channel set of each peer, for one time slice. It returns, for each that had its turn, whether more is left of it.
func (b *batcher) takeTurns(batch []*peerApplier) (more []bool, err error) {
	var names []string
	for _, a := range batch {
		names = append(names, a.peer)
	}
	begun := false
	err = schema.InScreenedTx(b.writer, func(tx *site.Tx) error {
		if begun {
			return errCollided
		}
		begun = true
		return tx.InTurns(names, func(i int) (bool, error) {
			left, err := batch[i].applySome(tx)
			if err != nil {
				return false, err
			}
			more, b.timedOut = append(more, left), tx.TimeIsUp()
			return !batch[i].paused && !b.timedOut, nil
		})
	})
	return more, err
}
