package replay

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/prewrite"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// minStreamedBytes is how many bytes of messages pay for a connection for each lane.
	minStreamedBytes = 16 << 10
	// A round gives each worker of a slow lane up to maxWaves batches, or fewWaves if other channels may be waiting for its end.
	maxWaves, fewWaves = 8, 2
)

// A workerPool applies a peer's changes on several connections: its lanes beside each other, and consecutive batches of one lane
// if its rows wait for the database. That is only for changes that go in as they are. A worker that meets any other rolls back,
// and the main connection takes over: there alone are conflicts decided and errors reported.
type workerPool struct {
	applier *peerApplier
	site    *site.Site
	// size is the most workers that it may have, or 0 if it can have none.
	size    int
	workers []*worker
	// snapshot reads the tables as they are at the end of the log, for the worker that commits.
	snapshot connection
	// lanes are by their first channel. spare is set in a round that has more workers than lanes.
	lanes map[string]*lane
	spare bool
}

func newWorkerPool(a *peerApplier) *workerPool {
	p := &workerPool{applier: a, site: a.writer.Site(), lanes: map[string]*lane{}}
	if p.site.Forker() != nil {
		p.size = max(a.options.Workers, 1)
	}
	return p
}

func (p *workerPool) laneOf(streams []*store.StreamState) *lane {
	l := p.lanes[streams[0].Channel]
	if l == nil {
		l = new(lane)
		p.lanes[streams[0].Channel] = l
	}
	l.channels = channelsOf(streams)
	return l
}

// newMeter returns one for a transaction of the main connection, or nil if workers could not take over.
func (p *workerPool) newMeter(tx *site.Tx, state *peers.State, set channels.Set) *meter {
	if _, halted := p.applier.halted[set.Name()]; p.size == 0 || halted || !mayUseWorkers(state) {
		return nil
	}
	var lanes []*lane
	for _, streams := range laneStreams(set, p.applier.relays(tx.ControlTx)) {
		l := p.laneOf(streams)
		if l.pause = max(l.pause-1, 0); l.pause == 0 && p.size > 1 {
			lanes = append(lanes, l)
		}
	}
	if len(lanes) == 0 {
		return nil
	}
	return newMeter(func(each time.Duration) {
		for _, l := range lanes {
			l.changeTime = each
		}
	})
}

// run applies until the main connection is needed.
func (p *workerPool) run() error {
	for again := true; again && p.size > 0; {
		var due dueLanes
		err := p.site.Read(func(tx *site.ControlTx) (err error) {
			due, err = p.findLanes(tx)
			return err
		})
		if err != nil || len(due.lanes) == 0 {
			return err
		}
		r, start := &round{pool: p}, time.Now()
		var unplanned error
		err = p.applier.writer.InTx(func(tx *site.Tx) error {
			unplanned = p.plan(tx, r, due, time.Since(start))
			return unplanned
		})
		if unplanned != nil {
			p.size = 0
			return nil //nolint:nilerr // The main connection will meet the cause too, and knows what to make of it.
		} else if err != nil {
			return err
		}
		again = p.runRound(r) && !due.othersLeft
	}
	return nil
}

// dueLanes are those that workers are to apply, main first.
type dueLanes struct {
	lanes []*lane
	// streamed is set if those that are not slow get a worker too, and othersLeft if some are left to the main connection.
	streamed, othersLeft bool
}

func (p *workerPool) findLanes(tx *site.ControlTx) (due dueLanes, err error) {
	a, all := p.applier, tx.Catalog().ChannelNames()
	peer := tx.Catalog().Peer(a.peer)
	// A single lane that is not slow gains by a connection of its own only if another agent may be waiting to write.
	otherAgents := slices.ContainsFunc(all, func(channel string) bool { return !peers.Picks(a.options.Channels, channel) })
	mayStream := peer != nil && peer.Consolidated && (otherAgents || min(p.size, len(all)) > 1)
	anySlow := false
	for _, l := range p.lanes {
		anySlow = anySlow || l.changeTime > 0
	}
	if peer == nil || !mayStream && !anySlow {
		return due, nil
	}
	state, err := peers.Load(tx, peer)
	if err != nil || !mayUseWorkers(state) {
		return due, err
	}
	var waiting []*store.StreamState
	for _, set := range channels.Sets(tx, state, a.options.Channels) {
		_, halted := a.halted[set.Name()]
		for _, streams := range laneStreams(set, a.relays(tx)) {
			if !slices.ContainsFunc(streams, (*store.StreamState).Waiting) {
				continue
			}
			if l := p.laneOf(streams); halted || l.pause > 0 {
				due.othersLeft = true
			} else {
				due.lanes, waiting = append(due.lanes, l), append(waiting, streams...)
			}
		}
	}
	bytes, err := storedBytes(tx, waiting...)
	if due.streamed = mayStream && bytes >= minStreamedBytes && (len(due.lanes) > 1 || otherAgents); !due.streamed {
		count := len(due.lanes)
		due.lanes = slices.DeleteFunc(due.lanes, func(l *lane) bool { return l.changeTime == 0 })
		due.othersLeft = due.othersLeft || len(due.lanes) < count
	}
	due.lanes = due.lanes[:min(len(due.lanes), p.size)]
	return due, err
}

// plan gives each lane a worker, shares the rest among the slow ones, and cuts those into batches.
func (p *workerPool) plan(tx *site.Tx, r *round, due dueLanes, catchingUp time.Duration) (err error) {
	slow, spare, waves := 0, p.size-len(due.lanes), maxWaves
	for _, l := range due.lanes {
		if l.changeTime > 0 {
			slow++
		}
	}
	if len(tx.Catalog().ChannelNames()) > 1 {
		waves = fewWaves
	}
	r.lanes, p.spare = nil, spare > 0
	for _, l := range due.lanes {
		work := laneWork{lane: l, workers: 1}
		if l.changeTime > 0 {
			work.workers += spare / slow
			spare, slow = spare-spare/slow, slow-1
			if work.batches, err = planBatches(tx, p.applier.peer, l, work.workers, waves, catchingUp); err != nil {
				return err
			}
			if len(work.batches) == 0 {
				l.setBack()
			}
		} else {
			work.batches = []*workBatch{{lane: l, streamed: true}}
		}
		if work.workers = min(work.workers, len(work.batches)); work.workers > 0 {
			r.lanes = append(r.lanes, work)
		}
	}
	r.catalog = tx.Stamp()
	r.main, err = p.site.Forker().Connection()
	return err
}

// runRound reports whether another is worth while.
func (p *workerPool) runRound(r *round) (again bool) {
	needed := 0
	for _, work := range r.lanes {
		needed += work.workers
	}
	if needed == 0 {
		return false
	} else if err := p.connect(needed); err != nil {
		if p.size = len(p.workers); p.snapshot.ForkedDB == nil {
			p.size = 0
		}
		p.site.Logger.Infof("Fewer workers apply changes than were asked for: %v.", err)
		return true
	}
	r.run(p.applier.writer.Context(), p.workers)
	p.applier.unseenStreams = 0
	anyMoved, allSucceeded := false, true
	for _, work := range r.lanes {
		moved, succeeded := work.lane.review(work)
		anyMoved, allSucceeded = anyMoved || moved, allSucceeded && succeeded
	}
	return anyMoved && allSucceeded
}

// connect opens connections until there are so many workers, all at once. It keeps those that the server has room for.
func (p *workerPool) connect(workers int) error {
	missing := max(workers-len(p.workers), 0)
	if p.snapshot.ForkedDB == nil {
		missing++
	}
	opened, failures := make([]connection, missing), make([]error, missing)
	var all sync.WaitGroup
	for i := range opened {
		all.Go(func() { opened[i], failures[i] = openConnection(p.site.Forker()) })
	}
	all.Wait()
	for i, c := range opened {
		switch {
		case failures[i] != nil:
		case p.snapshot.ForkedDB == nil:
			p.snapshot = c
		default:
			db := prewrite.NewDB(c.ForkedDB)
			p.workers = append(p.workers, &worker{pool: p, connection: c, db: db, fork: p.applier.writer.Fork(db)})
		}
	}
	return cmp.Or(failures...)
}

func openConnection(forker engine.Forker) (c connection, err error) {
	if c.ForkedDB, err = forker.Fork(); err != nil {
		return c, err
	}
	if c.id, err = c.Connection(); err != nil {
		_ = c.Close() // It has nothing to commit.
	}
	return c, err
}

// committed counts the work of a batch. Only the worker that commits calls it.
func (p *workerPool) committed(b *workBatch) {
	a := p.applier
	a.result.Changes += b.applied.changes
	a.result.Held += b.applied.held
	a.tally.add(b.applied)
	b.applied = nil
	p.site.Options.Progress(site.Progress{Task: "Applying changes from " + a.peer, Done: a.result.Changes})
}

// close ends the connections, which have nothing to commit.
func (p *workerPool) close() {
	for _, w := range p.workers {
		_ = w.Close()
	}
	if p.snapshot.ForkedDB != nil {
		_ = p.snapshot.Close()
	}
}
