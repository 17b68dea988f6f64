package agent

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"
)

const minBackoff, maxBackoff = time.Second, 5 * time.Minute

func nextBackoff(last time.Duration) time.Duration { return min(max(2*last, minBackoff), maxBackoff) }

// A job is work that fails, backs off and recovers independently of the rest.
type job struct {
	kind jobKind
	// name is the link or the peer that it concerns, if any.
	name string
}

type jobKind int

const (
	readingTopology jobKind = iota
	locking
	readingStops
	applying
	planningSends
	receiving
	sending
	sendingTo
)

// A failureTracker knows the jobs that failed when last tried, and when to retry them.
type failureTracker struct {
	report  func(error)
	logger  *slog.Logger
	failing map[job]*jobFailure
	// changed is set when a job fails, or fails no longer.
	changed bool
}

type jobFailure struct {
	err     error
	text    string
	backoff time.Duration
	until   time.Time
	// retry makes the job due again. It is nil once the back-off is over.
	retry func()
}

// record notes how a job ended, and returns true if it succeeded. A failure is reported
// unless one with the same text is known, and the job backs off until [failureTracker.retryDue].
func (t *failureTracker) record(ctx context.Context, j job, err error, retry func()) bool {
	known := t.failing[j]
	t.changed = t.changed || err != nil || known != nil
	if err == nil {
		if delete(t.failing, j); known != nil && !t.has(known.text) {
			t.logger.Info("No longer failing: " + known.text + ".")
		}
		return true
	}
	// Cancellation makes every job fail, which is not worth reporting.
	if ctx.Err() == nil && !t.has(err.Error()) {
		t.report(err)
	}
	backoff := minBackoff
	if known != nil {
		backoff = nextBackoff(known.backoff)
	}
	t.failing[j] = &jobFailure{err: err, text: err.Error(), backoff: backoff, until: time.Now().Add(backoff), retry: retry}
	return false
}

// forget drops the failures of jobs that will not be tried again.
func (t *failureTracker) forget(gone func(job) bool) {
	had := len(t.failing)
	maps.DeleteFunc(t.failing, func(j job, _ *jobFailure) bool { return gone(j) })
	t.changed = t.changed || len(t.failing) < had
}

// jobs returns those that are failing, always in the same order.
func (t *failureTracker) jobs() []job {
	return slices.SortedFunc(maps.Keys(t.failing), func(a, b job) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.name, b.name)) })
}

func (t *failureTracker) has(text string) bool {
	for _, known := range t.failing {
		if known.text == text {
			return true
		}
	}
	return false
}

func (t *failureTracker) backingOff(j job) bool {
	return t.failing[j] != nil && t.failing[j].retry != nil
}

func (t *failureTracker) untilNextRetry() time.Duration {
	next := maxBackoff
	for _, known := range t.failing {
		if known.retry != nil {
			next = min(next, time.Until(known.until))
		}
	}
	return next
}

// retryDue makes the jobs whose back-off is over due again.
func (t *failureTracker) retryDue() {
	for _, known := range t.failing {
		if known.retry != nil && time.Until(known.until) <= 0 {
			known.retry()
			known.retry = nil
		}
	}
}
