package replay

import (
	"errors"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/prewrite"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// streamTime is the time slice of a worker that has a lane to itself.
	streamTime = 4 * site.TimeSlice
	// maxCatchUps is how often a worker catches up before a commit, while other agents go on logging.
	maxCatchUps = 4
)

var (
	errPreviousFailed = errors.New("the previous batch was not committed")
	errNoGain         = errors.New("the rows no longer wait")
	errNothingToDo    = errors.New("no transaction can be applied")
)

// A worker applies batches on a connection of its own, each in one transaction:
//
//  1. It writes the rows, beside the other workers and the application.
//  2. It waits for the previous batch to commit, and writes the rows that depend on earlier ones.
//  3. The main connection logs all that the application has committed, and so any write that the worker has overwritten.
//  4. The worker shuts out other agents, lets the ordinary rules confirm its writes, and commits them with LogReceived.
type worker struct {
	pool *workerPool
	connection
	db   *prewrite.DB
	fork *site.Fork
}

// A connection is a further one to the site's database.
type connection struct {
	engine.ForkedDB
	id engine.ConnectionID
}

// run applies a batch of a round, and records the outcome in it.
func (w *worker) run(r *round, b *workBatch) {
	committing := false
	b.err = w.fork.Run(b.ctx, streamTime, func(tx *site.Tx) error {
		if err := w.write(tx, r, b); err != nil {
			return err
		}
		written := r.catchUps.Load()
		if err := r.beginCommit(b); err != nil {
			return err
		}
		committing = true
		// The rules read no row for a streamed batch, so any catching up will do that has begun since its last write.
		prepare := w.catchUp
		if b.streamed && r.caughtUp > written {
			prepare = w.lockWriter
		}
		if err := prepare(tx, r, b); err != nil {
			return err
		}
		return w.judge(tx, b)
	})
	if errors.Is(b.err, errNothingToDo) {
		b.err = nil
	}
	if committing {
		_ = w.pool.snapshot.endReading()
		if b.err == nil {
			w.pool.committed(b)
		}
		r.endCommit()
	}
}

// endReading ends a read transaction, if there is one. Unlike a rollback, a commit keeps the prepared statements.
func (c connection) endReading() error {
	if c.Commit() == nil {
		return nil
	}
	return c.Rollback()
}

func (w *worker) write(tx *site.Tx, r *round, b *workBatch) error {
	if tx.Stamp() != r.catalog {
		return prewrite.ErrUnforeseen
	}
	writer := w.db.NewWriter(b.ctx, tx.Plan, tx.Catalog().Peer(w.pool.applier.peer))
	writer.Cautious = b.lane.cautious
	start := time.Now()
	if b.streamed {
		return w.stream(tx, b, writer)
	}
	if err := writer.Write(b.early); err != nil {
		return err
	}
	if err := writer.Flush(); err != nil {
		return err
	}
	if b.writing = time.Since(start); b.previous != nil {
		select {
		case <-b.ctx.Done():
			return b.ctx.Err()
		case <-b.previous.done:
		}
		if b.previous.err != nil {
			return errPreviousFailed
		}
	}
	start, writeLate := time.Now(), writer.Write
	defer func() { b.writing += time.Since(start) }()
	if w.SeeCommits(); b.overtaken {
		writeLate = writer.WriteLate
	}
	if err := writeLate(b.late); err != nil {
		return err
	}
	return writer.Finish()
}

// stream writes a lane's transactions as it reads them, for one time slice, or up to the first that does not suit a worker.
func (w *worker) stream(tx *site.Tx, b *workBatch, writer *prewrite.Writer) error {
	p, set, err := b.lane.load(tx, w.pool.applier.peer)
	if err != nil {
		return err
	}
	reader, err := newLookahead(tx, p, set, w.ForkedDB)
	if err != nil {
		return err
	}
	defer reader.close()
	reader.bulkOnly, reader.deliver, reader.flush = true, writer.Write, writer.Flush
	b.from = reader.position()
	var pace *meter
	if w.pool.spare {
		pace = newMeter(func(each time.Duration) { b.lane.changeTime = each })
	}
	for next := goOn; next == goOn && err == nil; {
		next, err = pace.step(reader.applyTx)
	}
	if reader.unsuited && !reader.torn || reader.instruction != nil {
		b.interrupted = true
	} else if err != nil {
		return err
	}
	if reader.transactions == 0 {
		b.to = b.from
		return errNothingToDo
	}
	b.to = reader.position()
	return writer.Finish()
}

// catchUp has the main connection log all that is captured, and then shuts out the other agents. It leaves the pool's snapshot
// at the end of the log. What the application commits later is to other rows than the worker's, or waits for its commit.
func (w *worker) catchUp(tx *site.Tx, r *round, b *workBatch) error {
	snapshot := w.pool.snapshot
	for range maxCatchUps {
		var logged store.End
		number := r.catchUps.Add(1)
		err := w.pool.applier.writer.InTx(func(main *site.Tx) (err error) {
			if logged, err = main.Store.Log.End(); err != nil {
				return err
			}
			if err := snapshot.endReading(); err != nil {
				return err
			}
			return snapshot.BeginOnSnapshot()
		})
		if err != nil {
			return err
		}
		r.caughtUp = number
		if err := w.lockWriter(tx, r, b); err != nil {
			return err
		}
		if end, err := tx.Store.Log.End(); err != nil {
			return err
		} else if end == logged {
			return w.db.Confirm(snapshot)
		}
		if err := w.UnlockWriter(); err != nil {
			return err
		}
		b.hasWriter.Store(false)
	}
	return engine.ErrRetry
}

// lockWriter shuts out the other agents. It fails if the catalog has changed since the batch was planned.
func (w *worker) lockWriter(tx *site.Tx, r *round, b *workBatch) error {
	b.hasWriter.Store(true)
	if err := w.LockWriter(); err != nil {
		return err
	}
	if stamp, err := tx.Store.Catalogs.Stamp(); err != nil || stamp == r.catalog {
		return err
	}
	return prewrite.ErrUnforeseen
}

// judge applies the batch by the ordinary rules, which find its rows written already, and moves the streams on.
func (w *worker) judge(tx *site.Tx, b *workBatch) error {
	a, start := w.pool.applier, time.Now()
	defer func() { b.judging = time.Since(start) }()
	p, set, err := b.lane.load(tx, a.peer)
	if err != nil {
		return err
	}
	t := newApplyTx(tx, p, set, func(int) {})
	defer t.close()
	if !mayUseWorkers(p) || !slices.Equal(t.position().commits, b.from.commits) {
		return prewrite.ErrUnforeseen
	}
	t.unseen, t.heldWhole = apply.NewUnseenIndex(tx.Store, p.Streams), new(apply.HeldWhole)
	t.dangling, t.prompt = a.dangling, a.options.Prompt
	t.enough = func() bool { return false }
	for t.transactions < b.to.transactions-b.from.transactions {
		if next, err := t.step(); err != nil {
			return err
		} else if next != goOn {
			return prewrite.ErrUnforeseen
		}
	}
	if !slices.Equal(t.position().commits, b.to.commits) {
		return prewrite.ErrUnforeseen
	}
	// The stream records where its next transaction stands.
	if _, err := t.oldest(0); err != nil {
		return err
	}
	if err := t.finish(false); err != nil {
		return err
	}
	b.applied = t
	return t.unseen.Close()
}

func mayUseWorkers(p *peers.State) bool {
	return p.Extracted && !recovery.InProgress(p) && !p.Any(func(st *store.StreamState) bool { return st.Diverged || st.Restored })
}
