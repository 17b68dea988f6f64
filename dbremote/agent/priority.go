package agent

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"example.org/dbremote/transport"
)

// A large backlog on one channel must not delay another on the same link. So the smallest
// backlog is read first, and a long transfer yields when there is a new commit or arrival.
const (
	// timeSlice is the least time that a worker spends on one channel before it yields.
	timeSlice = time.Second
	// largeBacklog is the size in bytes from which other channels do not wait for a backlog to be read.
	largeBacklog = 256 << 10
)

func (s *scheduler) hasSeveralChannels() bool { return len(s.locks.held) > 1 }

// appliesInBackground reports whether links are served during a long apply, so that an urgent message can
// be stored and applied in the middle of it.
func (s *scheduler) appliesInBackground() bool { return s.hasSeveralChannels() }

// requestYield asks the busy workers to stop soon, since there may be work for a more urgent channel.
func (s *scheduler) requestYield() {
	for _, w := range s.workers {
		if w.busy && s.hasSeveralChannels() {
			w.yieldRequested.Store(true)
		}
	}
}

// shouldYield reports whether work on one channel should end early.
// The inbox is then listed again, which must not come to take most of the time.
func (w *linkWorker) shouldYield(started time.Time) bool {
	return w.yieldRequested.Load() && time.Since(started) > max(timeSlice, 4*w.listTime)
}

// A channelBacklog is an inbox's items of one channel, to judge by their names. Only the order of reading depends on that.
type channelBacklog struct {
	items []transport.Item
	bytes int64
}

// backlogsByChannel returns the smallest first, and keeps the order within each.
func backlogsByChannel(items []transport.Item) (backlogs []*channelBacklog) {
	byChannel := map[string]*channelBacklog{}
	for _, item := range items {
		channel := ""
		if messageName().MatchString(item.Name) {
			channel = strings.Split(item.Name, ".")[1]
		}
		b := byChannel[channel]
		if b == nil {
			b = new(channelBacklog)
			byChannel[channel], backlogs = b, append(backlogs, b)
		}
		b.items, b.bytes = append(b.items, item), b.bytes+item.Size
	}
	slices.SortStableFunc(backlogs, func(a, b *channelBacklog) int { return cmp.Compare(a.bytes, b.bytes) })
	return backlogs
}

func (b *channelBacklog) muchLargerThan(other *channelBacklog) bool {
	return b.bytes >= max(largeBacklog, 4*other.bytes)
}
