package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"example.org/dbremote/transport"
)

// Serve works until ctx ends, and then returns nil. It wakes when a message
// arrives and when the application commits, and polls besides. It logs a failure
// once, and tries again with a growing back-off. It fails only if it can
// lock no channel.
func (a *Agent) Serve(ctx context.Context) error {
	locks, err := a.lockChannels(false)
	if err != nil {
		return err
	}
	defer locks.release()

	var watching sync.WaitGroup
	defer watching.Wait()
	commits, arrivals := make(chan struct{}, 1), make(chan *linkWorker)
	watching.Go(func() { a.watchCommits(ctx, commits) })
	hooks, hooksDue := &hookRunner{agent: a}, make(chan struct{}, 1)
	watching.Go(func() { hooks.serve(ctx, hooksDue) })
	s := a.newScheduler(locks, hooks, func(err error) { a.options.Logger.Error(err.Error()) })
	defer s.close()
	if !a.options.NoReceive {
		s.watch = func(w *linkWorker) {
			ctx, stop := context.WithCancel(ctx)
			w.stopWatch = stop
			watching.Go(func() { w.watch(ctx, arrivals) })
		}
	}
	s.serve(ctx, commits, arrivals, hooksDue)
	return nil
}

func (s *scheduler) serve(ctx context.Context, commits <-chan struct{}, arrivals <-chan *linkWorker, hooksDue chan<- struct{}) {
	sendDelay := s.agent.options.SendDelay
	receivePoll, sendPoll := time.NewTicker(s.agent.options.ReceiveDelay), time.NewTicker(sendDelay)
	defer receivePoll.Stop()
	defer sendPoll.Stop()
	for ctx.Err() == nil {
		s.startDueJobs(ctx)
		s.reportStopped(ctx)
		s.reportHeld()
		if s.running == 0 && s.failures.changed && s.recordFailures(ctx) {
			s.wantSending() // The report has changed.
			s.hooksDue = true
			continue
		}
		if s.hooksDue {
			s.hooksDue = false
			signal(hooksDue)
		}
		if delay := s.sendDelay(); delay != sendDelay {
			sendDelay = delay
			sendPoll.Reset(delay)
		}
		select {
		case callback := <-s.callbacks:
			callback()
		case w := <-arrivals:
			w.receiveDue = max(w.receiveDue, byEvent)
			s.requestYield()
		case <-commits:
			s.requestYield()
			s.topologyDue = true
			s.wantSending()
			if s.applyBlocked || s.applying {
				s.wantApplying() // The commit may be that of the agent whose channel the changes wait for.
			}
		case <-receivePoll.C:
			for _, w := range s.workers {
				w.receiveDue = byPoll
			}
			s.requestYield()
		case <-sendPoll.C:
			s.sendPollDue, s.hooksDue = true, true
			s.wantSending()
		case <-time.After(s.failures.untilNextRetry()):
			s.failures.retryDue()
		case <-ctx.Done():
		}
	}
	for s.running > 0 {
		s.handleNext()
	}
}

// sendDelay is short enough for a sign of life to go in good time, and for a silence to be noticed.
func (s *scheduler) sendDelay() time.Duration {
	if s.topology.ExpectEvery == 0 {
		return s.agent.options.SendDelay
	}
	return min(s.agent.options.SendDelay, s.topology.ExpectEvery/6)
}

func (s *scheduler) reportHeld() {
	if s.result.Held > 0 {
		s.agent.options.Logger.Warn(fmt.Sprintf("Changes held: %d. To list them, run: dbremote exceptions", s.result.Held), "held", s.result.Held)
		s.result.Held = 0
	}
}

// watch reports arrivals on the link. Polls go on regardless, and report
// what is wrong with the link, so a failure here is only logged as information.
func (w *linkWorker) watch(ctx context.Context, arrivals chan<- *linkWorker) {
	if w.configErr != nil {
		return
	}
	arrived := func() {
		select {
		case arrivals <- w:
		case <-ctx.Done():
		}
	}
	for backoff := time.Duration(0); ; {
		started := time.Now()
		err := w.watchOnce(ctx, arrived)
		if ctx.Err() != nil || errors.Is(err, errors.ErrUnsupported) {
			return
		}
		if time.Since(started) > maxBackoff {
			backoff = 0
		}
		if backoff == 0 {
			w.logger().Info(fmt.Sprintf("Polling %s until it can be watched again: %v.", w, err))
		}
		backoff = nextBackoff(backoff)
		if !sleep(ctx, backoff) {
			return
		}
	}
}

// watchOnce has a connection of its own, since the worker's are closed after a failure.
func (w *linkWorker) watchOnce(ctx context.Context, arrived func()) error {
	link, err := w.link.open()
	if err != nil {
		return err
	}
	defer link.Close()
	watcher, ok := link.(transport.Watcher)
	if !ok {
		return errors.ErrUnsupported
	}
	return watcher.Watch(ctx, w.address, arrived)
}

// sleep returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
