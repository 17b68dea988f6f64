package replay

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// monitorEvery is how often a round looks for workers that are in each other's way.
const monitorEvery = 100 * time.Millisecond

// A round runs the batches that were planned together. Those of one lane commit in order, and only one commits at a time.
type round struct {
	pool  *workerPool
	lanes []laneWork
	// catalog is the one that they were planned by, and main the main connection.
	catalog store.Stamp
	main    engine.ConnectionID

	// commitLock is full from catching up to the commit. Unlike a mutex, it can be given up on.
	commitLock chan struct{}
	// catchUps counts those that were begun. caughtUp is the number of the last that has succeeded, and commitLock guards it.
	catchUps atomic.Int64
	caughtUp int64
	// mu guards the following.
	mu         sync.Mutex
	running    map[engine.ConnectionID]*workBatch
	committing *workBatch
}

// A laneWork is a lane's part in a round. Its workers take the batches in turn.
type laneWork struct {
	lane    *lane
	batches []*workBatch
	workers int
	elapsed time.Duration
}

// run returns when every batch is committed or given up.
func (r *round) run(ctx context.Context, workers []*worker) {
	r.running, r.commitLock = map[engine.ConnectionID]*workBatch{}, make(chan struct{}, 1)
	var all sync.WaitGroup
	for i := range r.lanes {
		work, own := &r.lanes[i], workers[:r.lanes[i].workers]
		workers = workers[work.workers:]
		// To give up a batch is to give up all after it.
		before := ctx
		for _, b := range work.batches {
			b.ctx, b.cancel = context.WithCancel(before)
			b.done, before = make(chan struct{}), b.ctx
		}
		all.Go(func() { r.runLane(work, own) })
	}
	finished := make(chan struct{})
	go func() { all.Wait(); close(finished) }()
	ticker := time.NewTicker(monitorEvery)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			return
		case <-ticker.C:
			r.breakDeadlocks()
		}
	}
}

func (r *round) runLane(work *laneWork, workers []*worker) {
	defer work.batches[0].cancel()
	start := time.Now()
	var all sync.WaitGroup
	for first, w := range workers {
		all.Go(func() {
			for i := first; i < len(work.batches); i += len(workers) {
				b := work.batches[i]
				if b.err = b.ctx.Err(); b.err == nil && i >= len(workers) && !work.batches[i-len(workers)].gained() {
					b.err = errNoGain
				} else if b.err == nil {
					r.setRunning(w, b)
					w.run(r, b)
					r.setRunning(w, nil)
				}
				if close(b.done); b.err != nil {
					b.cancel()
				}
			}
		})
	}
	all.Wait()
	work.elapsed = time.Since(start)
}

// gained reports whether most of a committed batch's time was of the kind that workers can share.
func (b *workBatch) gained() bool {
	return b.writing > b.judging && b.writing > time.Duration(len(b.early)+len(b.late))*slowChange/2
}

func (r *round) setRunning(w *worker, b *workBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running[w.id] = b; b == nil {
		delete(r.running, w.id)
	}
}

func (r *round) beginCommit(b *workBatch) error {
	select {
	case r.commitLock <- struct{}{}:
	case <-b.ctx.Done():
		return b.ctx.Err()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committing = b
	return nil
}

func (r *round) endCommit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.committing = nil
	<-r.commitLock
}

// breakDeadlocks gives up each batch that holds a lock which something before it needs, as when triggers write a common row.
// The server cannot see such a deadlock, since the later batch waits for its turn in this process.
// Should the monitor fail, the wait ends at the busy timeout.
func (r *round) breakDeadlocks() {
	r.mu.Lock()
	defer r.mu.Unlock()
	monitor, snapshot := r.pool.snapshot.Monitor(), r.pool.snapshot.id
	blockers, _ := monitor.Blockers(append(slices.Collect(maps.Keys(r.running)), r.main, snapshot))
	for waiter, others := range blockers {
		for _, other := range others {
			b := r.running[other]
			switch helpsCommit := waiter == r.main || waiter == snapshot; {
			case b == nil, helpsCommit && r.committing == nil:
			case helpsCommit && b == r.committing:
				// Unless it has the writer's lock, it waits for the main connection. That may be queued behind an ALTER TABLE.
				if !b.hasWriter.Load() || waiter == snapshot {
					b.cancel()
					_ = monitor.Interrupt(waiter)
				}
			case helpsCommit, r.rank(b) > r.rank(r.running[waiter]):
				b.deadlocked.Store(true)
				b.cancel()
			}
		}
	}
	for id, b := range r.running {
		if b.ctx.Err() != nil && b != r.committing {
			_ = monitor.Interrupt(id)
		}
	}
}

// rank orders the running batches: none waits in this process for one of a higher rank.
func (r *round) rank(b *workBatch) (rank int) {
	if b == r.committing {
		return 0
	}
	for rank = 1; b.previous != nil; b = b.previous {
		select {
		case <-b.previous.done:
			return rank
		default:
			rank++
		}
	}
	return rank
}
