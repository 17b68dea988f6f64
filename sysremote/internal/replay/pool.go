package replay

import (
	"slices"
	"sync"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// minParallelBytes is how many bytes of messages pay for another connection.
	minParallelBytes = 16 << 10
	// maxFailures is how often a worker fails on a channel before that is left to the main connection.
	maxFailures = 2
)

// A workerPool applies the consolidated site's channels in parallel, each on a connection of its own. That is
// only for changes that go in as they are. A worker that meets any other rolls back, and the main
// connection takes over: there alone are conflicts decided and errors reported.
type workerPool struct {
	applier *peerApplier
	site    *site.Site
	// size is the most workers that it may have.
	size    int
	workers []*worker
	// failures counts, by channel, the transactions that workers have rolled back.
	failures map[string]int
	// done is set once nothing is left for it.
	done bool
}

func newWorkerPool(a *peerApplier) *workerPool {
	s := a.writer.Site()
	return &workerPool{applier: a, site: s, size: max(a.options.Workers, 1), failures: map[string]int{}, done: !s.CanFork()}
}

// run applies until the main connection is needed.
func (p *workerPool) run() error {
	for !p.done {
		var jobs [][]string
		var othersLeft bool
		err := p.site.Read(func(tx *site.ControlTx) (err error) {
			jobs, othersLeft, err = p.findJobs(tx)
			return err
		})
		if p.done = len(jobs) == 0; err != nil || p.done {
			return err
		}
		busy := p.assign(jobs)
		if err := p.applier.writer.InTx(func(tx *site.Tx) error { return p.begin(tx, busy) }); err != nil {
			return err
		}
		if again := p.runWorkers(busy); !again || othersLeft {
			break
		}
	}
	return nil
}

// findJobs returns the channels to apply in parallel, main first, and whether others are left to the main connection.
// Those of an ATOMIC group are one job.
func (p *workerPool) findJobs(tx *site.ControlTx) (jobs [][]string, othersLeft bool, err error) {
	parent, all, filter := tx.Catalog().Parent(), tx.Catalog().ChannelNames(), p.applier.options.Channels
	// A single job gains by a connection of its own only if another agent may be waiting to write.
	otherAgents := slices.ContainsFunc(all, func(channel string) bool { return !peers.Picks(filter, channel) })
	if parent == nil || parent.Name != p.applier.peer || !otherAgents && min(p.size, len(all)) < 2 {
		return nil, false, nil
	}
	state, err := peers.Load(tx, parent)
	if err != nil || recovery.InProgress(state) {
		return nil, false, err
	}
	var assigned []*store.StreamState
	for _, set := range channels.Sets(tx, state, filter) {
		together := 1
		if set.Atomic() {
			together = max(len(set.Picked), 1)
		}
		_, halted := p.applier.halted[set.Name()]
		for streams := range slices.Chunk(set.Picked, together) {
			if !slices.ContainsFunc(streams, (*store.StreamState).Waiting) {
				continue
			}
			if halted || streams[0].Diverged || p.failures[streams[0].Channel] >= maxFailures {
				othersLeft = true
				continue
			}
			var names []string
			for _, st := range streams {
				names = append(names, st.Channel)
			}
			jobs, assigned = append(jobs, names), append(assigned, streams...)
		}
	}
	bytes, err := storedBytes(tx, assigned...)
	if err != nil || bytes < minParallelBytes || len(jobs) == 1 && !otherAgents {
		return nil, false, err
	}
	return jobs, othersLeft, nil
}

// assign gives the first jobs to as many workers as are allowed, and as the server has connections for.
func (p *workerPool) assign(jobs [][]string) []*worker {
	jobs = jobs[:min(len(jobs), p.size)]
	for len(p.workers) < len(jobs) {
		fork, err := p.site.Fork()
		if err != nil {
			jobs, p.size, p.done = jobs[:len(p.workers)], len(p.workers), len(p.workers) == 0
			p.site.Logger.Infof("Fewer channels are applied at once than were asked for: %v.", err)
			break
		}
		p.workers = append(p.workers, &worker{fork: fork, prompt: p.applier.options.Prompt, dangling: new(apply.DanglingCheck)})
	}
	for i, names := range jobs {
		p.workers[i].channels = names
	}
	return p.workers[:len(jobs)]
}

// begin starts the workers' transactions on the snapshot of tx.
func (p *workerPool) begin(tx *site.Tx, busy []*worker) error {
	for _, w := range p.workers {
		w.fork.Rollback() // An earlier try of tx may have begun one.
	}
	for _, w := range busy {
		if err := w.fork.Begin(tx); err != nil {
			return err
		}
	}
	return nil
}

// runWorkers has each run one transaction, and reports whether another round is worth while.
func (p *workerPool) runWorkers(busy []*worker) bool {
	var running sync.WaitGroup
	for _, w := range busy {
		running.Go(func() { w.err = w.fork.Run(w.apply) })
	}
	running.Wait()
	a := p.applier
	a.unseenStreams = 0
	moved, failed := false, false
	for _, w := range busy {
		if failed = failed || w.err != nil || w.interrupted; w.err != nil {
			p.failures[w.channels[0]]++
			continue
		}
		moved = moved || w.last.transactions > 0
		a.result.Changes += w.last.changes
		a.tally.add(w.last)
	}
	p.site.Options.Progress(site.Progress{Task: "Applying changes from " + a.peer, Done: a.result.Changes})
	return moved && !failed
}

// close ends the connections. After success it first does what no worker could, not seeing the others' work.
func (p *workerPool) close(succeeded bool) (err error) {
	a := p.applier
	if succeeded && len(p.workers) > 0 {
		// Saving the peer prunes the log.
		err = peers.Update(a.writer.Context(), p.site, a.peer, func(*site.ControlTx, *peers.State) error { return nil })
	}
	for _, w := range p.workers {
		if succeeded && err == nil {
			err = warnOfDangling(w.fork.Site(), a.peer, w.dangling)
		}
		_ = w.fork.Site().Close() // It has nothing to commit.
	}
	return err
}
