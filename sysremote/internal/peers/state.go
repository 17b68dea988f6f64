// Package peers keeps what a site knows of each of its peers: how far each channel has come, how far an
// invitation, where messages go, and why the peer is stopped or waits.
package peers

import (
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A State is a peer and its rows of SYSREMOTEUSER, one stream for each channel. A stream outlives
// its channel, since messages may be on their way and the name may come back.
type State struct {
	*catalog.Peer
	// Streams starts with the main channel's.
	Streams []*store.StreamState
	// stored holds the rows as they are in the table.
	stored []store.StreamState
}

func newState(p *catalog.Peer, streams []*store.StreamState) *State {
	state := &State{Peer: p, Streams: streams}
	for _, st := range streams {
		state.stored = append(state.stored, *st)
	}
	return state
}

// Main returns the stream of the main channel, which also holds what concerns the whole peer.
func (p *State) Main() *store.StreamState { return p.Streams[0] }

// Stream returns a channel's stream, or nil.
func (p *State) Stream(channel string) *store.StreamState {
	if i := slices.IndexFunc(p.Streams, func(st *store.StreamState) bool { return st.Channel == channel }); i >= 0 {
		return p.Streams[i]
	}
	return nil
}

// Open returns a channel's stream, which it adds if need be.
func (p *State) Open(channel string) *store.StreamState {
	if st := p.Stream(channel); st != nil {
		return st
	}
	st := &store.StreamState{Stream: store.Stream{Peer: p.Name, Channel: channel}, Consolidate: "N", Address: p.Address}
	if p.Consolidated {
		st.Consolidate = "Y"
	}
	if len(p.Streams) > 0 {
		st.TimeScheduled = p.Main().TimeScheduled // A new channel keeps to SEND EVERY and SEND AT.
	}
	p.Streams, p.stored = append(p.Streams, st), append(p.stored, store.StreamState{})
	return st
}

// Any reports whether a condition holds for one of the streams.
func (p *State) Any(holds func(*store.StreamState) bool) bool {
	return slices.ContainsFunc(p.Streams, holds)
}

// Stored returns one of the streams as it was last loaded or saved.
func (p *State) Stored(st *store.StreamState) store.StreamState {
	return p.stored[slices.Index(p.Streams, st)]
}

// Changed reports whether there is anything to save.
func (p *State) Changed() bool {
	return !slices.EqualFunc(p.Streams, p.stored, func(st *store.StreamState, stored store.StreamState) bool { return *st == stored })
}

// Unreachable reports whether messages to a peer cannot arrive: it is the consolidated site of a ONE WAY remote.
func Unreachable(p *catalog.Peer) bool { return p.KeepDays > 0 && p.Consolidated }

// Silent reports whether messages from a peer cannot arrive: it is a ONE WAY remote.
func Silent(p *catalog.Peer) bool { return p.KeepDays > 0 && !p.Consolidated }

// HasAll reports whether a stream that has come up to an offset has all that the peer is known to have logged on it.
// Every message tells how far the other channels are logged, so such a stream has no part of any stored transaction.
func HasAll(st *store.StreamState, upTo offsets.Offset) bool { return upTo >= st.PeerLogged }

// A ChannelFilter picks channels by name. Nil picks all.
type ChannelFilter func(channel string) bool

// Picks reports whether a filter picks a channel.
func Picks(f ChannelFilter, channel string) bool { return f == nil || f(channel) }

// LastApplied returns the furthest commit that one of some streams has applied.
func LastApplied(streams []*store.StreamState) (commit offsets.Offset) {
	for _, st := range streams {
		commit = max(commit, st.LogReceived.Offset)
	}
	return commit
}

// Origin returns that of the changes which sender, one of the two sites, enters in its log for a channel in the present epoch.
func (p *State) Origin(sender, channel string) change.Origin {
	return p.Main().OriginIn(p.Main().Recovery.Epoch, sender, channel)
}

// LastHeard returns when the peer's last message arrived, on any channel.
func LastHeard(p *State) (last time.Time) {
	for _, st := range p.Streams {
		if st.TimeReceived.After(last) {
			last = st.TimeReceived
		}
	}
	return last
}
