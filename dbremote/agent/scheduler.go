package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote"
)

// A trigger is why a job is due. A resend is requested, and a probe sent, after a number of
// polls. Events do not count as polls, so that a burst of them brings neither about.
type trigger int

const (
	notDue trigger = iota
	byEvent
	byPoll
)

// A scheduler decides when to receive, apply and send. Only one goroutine uses it:
// a job that runs in another reports back by sending a function to callbacks.
type scheduler struct {
	agent *Agent
	locks *channelLocks
	hooks *hookRunner
	// served picks the channels that were locked when the topology was read.
	served   sysremote.ChannelFilter
	topology sysremote.Topology
	// relinkedPeers must still be sent to by their former link, since they have not heard of the new one.
	relinkedPeers []sysremote.Peer
	workers       map[string]*linkWorker
	// watch, if set, is called for each new worker.
	watch func(*linkWorker)

	running   int
	callbacks chan func()
	failures  failureTracker
	stopped   map[sysremote.StoppedError]bool
	result    Result

	topologyDue, sendDue bool
	// sendPollDue makes the next sending count as a poll.
	sendPollDue bool
	applyDue    trigger
	applying    bool
	// applyBlocked is set while stored changes wait, as for another channel.
	applyBlocked bool
	// hooksDue is set once something has happened that a hook may have to hear of.
	hooksDue bool
}

func (a *Agent) newScheduler(locks *channelLocks, hooks *hookRunner, report func(error)) *scheduler {
	return &scheduler{
		agent: a, locks: locks, hooks: hooks, workers: make(map[string]*linkWorker), callbacks: make(chan func()),
		failures:    failureTracker{report: report, logger: a.options.Logger, failing: make(map[job]*jobFailure), changed: true},
		topologyDue: true, sendDue: a.options.NoReceive, sendPollDue: true,
	}
}

// startDueJobs starts sending before receiving, or a steady stream of arrivals would never be confirmed.
func (s *scheduler) startDueJobs(ctx context.Context) {
	if ctx.Err() != nil || s.failures.backingOff(job{kind: readingTopology}) {
		return
	}
	if s.applyDue != notDue && !s.applying && !s.failures.backingOff(job{kind: applying}) {
		s.startApplying(ctx)
	}
	if s.topologyDue && !s.readTopology(ctx) {
		return
	}
	if !s.agent.options.NoSend && !s.failures.backingOff(job{kind: planningSends}) {
		s.startSending(ctx)
	}
	if !s.agent.options.NoReceive {
		s.startReceiving(ctx)
	}
}

// finishDueJobs goes on until none is due or running.
func (s *scheduler) finishDueJobs(ctx context.Context) {
	for s.startDueJobs(ctx); s.running > 0; s.startDueJobs(ctx) {
		s.handleNext()
	}
}

// handleNext waits until a running job reports back.
func (s *scheduler) handleNext() { (<-s.callbacks)() }

// readTopology adds and removes workers as the peers and the stored link change.
func (s *scheduler) readTopology(ctx context.Context) bool {
	topology, err := s.agent.site.Topology()
	if !s.failures.record(ctx, job{kind: readingTopology}, err, func() {}) {
		return false
	}
	if !s.failures.backingOff(job{kind: locking}) {
		s.failures.record(ctx, job{kind: locking}, s.locks.acquire(topology.Channels), func() { s.topologyDue = true })
	}
	s.topology, s.topologyDue, s.served = topology, false, s.locks.filter(topology)
	wanted := s.agent.workersFor(topology, s.served, s.relinkedPeers...)
	if s.locks.beside && s.agent.options.Stick {
		maps.DeleteFunc(wanted, func(name string, _ *linkWorker) bool { return name != "" }) // The other agent has those.
	}
	for name, w := range s.workers {
		switch {
		case wanted[name] != nil && wanted[name].sameInbox(w):
		case w.busy:
			s.topologyDue = true
		default:
			w.close()
			s.failures.forget(func(j job) bool { return j == job{receiving, name} || j == job{sending, name} })
			delete(s.workers, name)
		}
	}
	s.failures.forget(func(j job) bool {
		peer, _, _ := strings.Cut(j.name, " ")
		return j.kind == sendingTo && !slices.ContainsFunc(topology.Peers, func(p sysremote.Peer) bool { return p.Name == peer })
	})
	for name, w := range wanted {
		if s.workers[name] == nil {
			s.addWorker(w)
		}
	}
	if len(s.workers) == 0 {
		s.sendDue = true // With no peer to send to, that still prunes the log.
	}
	return true
}

func (s *scheduler) addWorker(w *linkWorker) {
	s.workers[w.link.Name] = w
	if s.watch != nil {
		s.watch(w)
	}
}

func (s *scheduler) startApplying(ctx context.Context) {
	o := s.agent.options
	// The site counts a poll of each link as one, so the number is scaled by the links.
	polls := (o.Polls-1)*len(s.workers) + 1
	how := sysremote.ApplyOptions{Polls: polls, Prompt: s.applyDue == byEvent, Limit: o.Limit, Channels: s.served, Workers: o.Workers}
	how.OnApplied = s.hooks.noteApplied
	if s.locks.beside {
		how.Workers = 1
	}
	s.applyDue, s.applying = notDue, true
	s.running++
	apply := func() (finish func()) {
		applied, err := s.agent.site.Apply(ctx, how)
		return func() { s.finishApplying(ctx, applied, err) }
	}
	if s.appliesInBackground() {
		go func() { s.callbacks <- apply() }()
	} else {
		apply()()
	}
}

func (s *scheduler) finishApplying(ctx context.Context, applied sysremote.Applied, err error) {
	s.applying, s.applyBlocked = false, applied.Waiting
	s.running--
	s.hooksDue = true
	s.topologyDue = s.topologyDue || s.result.Received > 0 // The consolidated site may have changed it.
	s.result.Applied += applied.Changes
	s.result.Held += applied.Held
	s.failures.record(ctx, job{kind: applying}, err, s.wantApplying)
	if applied.Changes > 0 {
		s.agent.options.Logger.Info(fmt.Sprintf("Changes applied: %d.", applied.Changes), "changes", applied.Changes, "held", applied.Held)
	}
	if !errors.Is(err, sysremote.ErrBusy) || applied.Waiting {
		s.sendDue = true
	}
}

func (s *scheduler) wantApplying() { s.applyDue = max(s.applyDue, byEvent) }
func (s *scheduler) wantSending()  { s.sendDue = true }

// startOn runs a job in the worker's goroutine, and then the function that it returns in the scheduler's.
func (s *scheduler) startOn(w *linkWorker, run func() (finish func())) {
	w.busy = true
	w.yieldRequested.Store(false)
	s.running++
	go func() {
		finish := run()
		s.callbacks <- func() {
			w.busy = false
			s.running--
			finish()
		}
	}()
}

func (s *scheduler) canStart(kind jobKind, w *linkWorker) bool {
	return !w.busy && !s.failures.backingOff(job{kind, w.link.Name})
}

func (s *scheduler) startReceiving(ctx context.Context) {
	applyNow := func() {
		s.callbacks <- func() {
			if s.appliesInBackground() {
				s.wantApplying()
			}
		}
	}
	for _, w := range s.workers {
		why := w.receiveDue
		if why == notDue || !s.canStart(receiving, w) {
			continue
		}
		w.receiveDue = notDue
		r := &inboxReader{
			worker: w, siteName: s.topology.Name, byEvent: why == byEvent, fetchUpTo: map[string]int64{}, applyNow: applyNow,
			served: s.agent.channelsReadBy(w, s.topology, s.served),
		}
		s.startOn(w, func() func() {
			err := r.receive(ctx)
			return func() { s.finishReceiving(ctx, r, why, err) }
		})
	}
}

func (s *scheduler) finishReceiving(ctx context.Context, r *inboxReader, why trigger, err error) {
	w := r.worker
	if newer := r.newerFormatError(); newer != nil {
		s.failures.report(newer)
	}
	s.result.Received += r.stored
	w.unreachable = !r.listed || isTemporary(err)
	err = cmp.Or(err, r.unfetched.first)
	if r.yielded {
		// The unread messages may fill a gap, so this reading does not count as a poll.
		w.receiveDue, why = max(w.receiveDue, why), byEvent
	}
	switch {
	case s.failures.record(ctx, job{receiving, w.link.Name}, err, func() { w.receiveDue = byPoll }):
		s.applyDue = max(s.applyDue, why)
	case !errors.Is(err, sysremote.ErrBusy):
		// What is stored can still be applied, but an inbox that was not read proves no gap.
		s.wantApplying()
	}
}

// startSending asks the site once what is due, and gives it to the workers that are free.
// What is due on the other links is asked for again when those are free.
func (s *scheduler) startSending(ctx context.Context) {
	wanted, anyBusy := s.sendDue, false
	byLink := make(map[string][]*sysremote.Sending)
	for name, w := range s.workers {
		w.sendDue, anyBusy = w.sendDue || s.sendDue, anyBusy || w.busy
		if w.sendDue && !w.unreachable && s.canStart(sending, w) {
			byLink[name], w.sendDue = nil, false
		}
	}
	o, stick := s.agent.options, (*stick)(nil)
	how := sysremote.SendOptions{Limit: o.Limit, Prompt: !s.sendPollDue, ProbeAfter: o.ProbeAfter, Only: o.Only, Channels: s.served}
	switch s.sendDue = false; {
	case len(byLink) > 0, wanted && len(s.workers) == 0:
		if s.sendPollDue, stick = false, s.agent.stickOf(s.topology); stick != nil {
			how.Stick = stick
		}
	case wanted && !anyBusy:
		// No link can be reached. What was captured is logged all the same, so that it has an age, and the database can let go of it.
		how.Prompt, how.Channels = true, func(string) bool { return false }
	default:
		return
	}
	sendings, err := s.agent.site.Outgoing(ctx, how)
	if s.failures.record(ctx, job{kind: planningSends}, err, s.wantSending) {
		s.handOut(ctx, sendings, byLink, stick)
	}
}

// handOut gives the sendings to their workers, if those are among the free ones in byLink.
func (s *scheduler) handOut(ctx context.Context, sendings []*sysremote.Sending, byLink map[string][]*sysremote.Sending, stick *stick) {
	for _, next := range sendings {
		name := s.agent.linkNameFor(s.topology, next.Peer)
		if s.workers[name] == nil && !s.locks.beside {
			s.relinkedPeers, byLink[name] = append(s.relinkedPeers, next.Peer), nil
			s.addWorker(s.agent.newWorker(s.topology, next.Peer))
		}
		if _, free := byLink[name]; free && !s.failures.backingOff(job{sendingTo, streamName(next.Peer.Name, next.Channel)}) {
			byLink[name] = append(byLink[name], next)
		}
	}
	for name, due := range byLink {
		if w := s.workers[name]; len(due) > 0 {
			s.startOn(w, func() func() {
				if stick != nil && name == "" {
					stick.label()
				}
				sent, err := w.send(ctx, due)
				return func() { s.finishSending(ctx, w, sent, err) }
			})
		}
	}
}

func (s *scheduler) finishSending(ctx context.Context, w *linkWorker, sent sendResult, err error) {
	s.result.Sent += sent.messages
	s.failures.record(ctx, job{sending, w.link.Name}, err, s.wantSending)
	for stream, err := range sent.streams {
		s.failures.record(ctx, job{sendingTo, stream}, err, s.wantSending)
	}
	w.sendDue = w.sendDue || sent.yielded
	// It may have yielded to an arrival, which must be read before the rest is sent.
	if sent.yielded && !s.agent.options.NoReceive && ctx.Err() == nil {
		s.startReceiving(ctx)
	}
}

// reportStopped reports each peer once for as long as it is stopped.
func (s *scheduler) reportStopped(ctx context.Context) {
	if ctx.Err() != nil {
		return
	}
	stops, err := s.agent.site.Stopped()
	if !s.failures.record(ctx, job{kind: readingStops}, err, func() {}) {
		return
	}
	stopped := make(map[sysremote.StoppedError]bool)
	for _, stop := range stops {
		if stopped[*stop] = true; !s.stopped[*stop] {
			s.failures.report(stop)
		}
	}
	s.stopped = stopped
}

// close must not be called while a job is running.
func (s *scheduler) close() {
	for _, w := range s.workers {
		w.close()
	}
}
