package replay

import (
	"errors"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/prewrite"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// maxSetbacks bounds the pause after a setback, which doubles with each.
const maxSetbacks = 6

// A lane is one or more of a peer's channels whose transactions must commit in one order, and what is known of applying them.
type lane struct {
	channels []string
	// changeTime is how long one change has taken on a single connection, if that was slow, and otherwise 0.
	changeTime time.Duration
	// setbacks counts the rounds on end in which workers have failed or gained nothing.
	// pause is for how many more transactions the lane is left to the main connection.
	setbacks, pause int
	// cautious is set once a worker's rows have not gone in as foreseen.
	cautious bool
}

// setBack leaves the lane to the main connection for a while.
func (l *lane) setBack() {
	l.changeTime, l.pause, l.setbacks = 0, 1<<l.setbacks, min(l.setbacks+1, maxSetbacks)
}

// load returns the peer's state, and the set of channels with only the lane's picked.
func (l *lane) load(tx *site.Tx, peer string) (*peers.State, channels.Set, error) {
	p, err := peers.Find(tx.ControlTx, peer)
	if err != nil {
		return nil, channels.Set{}, err
	}
	for _, set := range channels.Sets(tx.ControlTx, p, func(channel string) bool { return slices.Contains(l.channels, channel) }) {
		if slices.Equal(channelsOf(set.Picked), l.channels) {
			return p, set, nil
		}
	}
	return nil, channels.Set{}, prewrite.ErrUnforeseen
}

func channelsOf(streams []*store.StreamState) (names []string) {
	for _, st := range streams {
		names = append(names, st.Channel)
	}
	return names
}

// laneStreams cuts the picked streams of a set into lanes.
func laneStreams(set channels.Set, relays bool) [][]*store.StreamState {
	if len(set.Picked) > 0 && (relays || set.Atomic()) {
		return [][]*store.StreamState{set.Streams}
	}
	return slices.Collect(slices.Chunk(set.Picked, 1))
}

// review learns from what has become of the lane's batches in one round.
func (l *lane) review(work laneWork) (moved, succeeded bool) {
	var changes int
	for i, b := range work.batches {
		if changes += len(b.early) + len(b.late); b.err == nil {
			continue
		}
		if i >= 2*work.workers {
			l.setbacks = 0
		}
		// A worker that takes a unique value too early is refused, or is in the way of the one that comes first.
		refused := engine.AsConstraintError(b.err) != nil || errors.Is(b.err, prewrite.ErrUnforeseen)
		l.cautious = l.cautious || refused || b.deadlocked.Load()
		l.setBack()
		l.pause++ // The main connection must get past the cause, wherever in the batch that is.
		return i > 0, false
	}
	first := work.batches[0]
	moved = first.to.transactions > first.from.transactions
	if first.interrupted && !moved || work.workers > 1 && work.elapsed > time.Duration(changes)*l.changeTime {
		l.setBack()
		return moved, false
	}
	l.setbacks = 0
	return moved, !first.interrupted
}
