// Package channels says which of a peer's channels are applied together and which go first,
// and keeps the tables in which other programs read about the consistency groups (MCGs).
package channels

import (
	"math/bits"
	"slices"
	"strings"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Set is the streams of one peer that are applied together: the active channels of a group, or one channel alone.
type Set struct {
	// Group is nil for a channel alone.
	Group   *catalog.Group
	Streams []*store.StreamState
	// Picked holds those that this agent applies. Other agents may apply the rest.
	Picked []*store.StreamState
}

// Sets returns all of a peer's, starting with the one that has main.
func Sets(tx *site.ControlTx, p *peers.State, filter peers.ChannelFilter) (all []Set) {
	arrangement := tx.Plan.Arrangement(p.Name)
	for _, st := range p.Streams {
		group := arrangement.GroupOf(st.Channel)
		// While a recovery discards the peer's changes, the groups here may not be those that they were logged under.
		if slices.Contains(tx.Catalog().Off, st.Channel) || p.Main().Recovery.Stage == restore.Discarding {
			group = nil
		}
		i := slices.IndexFunc(all, func(s Set) bool { return group != nil && s.Group == group })
		if i < 0 {
			i, all = len(all), append(all, Set{Group: group})
		}
		set := &all[i]
		if set.Streams = append(set.Streams, st); peers.Picks(filter, st.Channel) {
			set.Picked = append(set.Picked, st)
		}
		if len(set.Picked) > 0 && set.Atomic() {
			set.Picked = set.Streams
		}
	}
	return all
}

// Name is that of its first channel.
func (s Set) Name() string { return s.Streams[0].Channel }

// Atomic reports whether it is a group that must be applied whole.
func (s Set) Atomic() bool { return s.Group != nil && s.Group.Mode == offsets.Atomic }

// Picks reports whether this agent applies a channel of the set.
func (s Set) Picks(channel string) bool {
	return slices.ContainsFunc(s.Picked, func(st *store.StreamState) bool { return st.Channel == channel })
}

// HasWork reports whether this agent has something stored to apply.
func (s Set) HasWork() bool {
	return slices.ContainsFunc(s.Picked, func(st *store.StreamState) bool { return st.Waiting() && !st.Restored })
}

// Priority orders channels by the bytes of their backlogs: the lowest goes first. Nothing says which channel is
// the urgent one, so the smallest backlog overtakes. Only its magnitude counts, which lets main go first among equals.
func Priority(bytes int64) int { return bits.Len64(uint64(bytes) >> 12) }

// Check refuses a name that is not one of the site's channels.
func Check(c *catalog.Catalog, name string) error {
	if known := c.ChannelNames(); !slices.Contains(known, name) {
		return site.Usagef("there is no channel %q: this site has %s", name, strings.Join(known, ", "))
	}
	return nil
}
