package peers

import (
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
)

// A Barrier orders an instruction against a peer's other channels, which are otherwise applied independently.
// It is made of Wait instructions. Each names only earlier commits, so none waits for ever.
type Barrier struct {
	Log *route.LogWriter
	// channels are the peer's, and unconfirmed holds the last commit of each that the peer may not have applied.
	channels    []string
	unconfirmed offsets.Vector
}

// WithBarrier logs, for one peer, what fill puts on the barrier's Log.
func WithBarrier(tx *site.Tx, peer string, fill func(*Barrier) error) error {
	streams, err := tx.Store.Peers.Streams(peer)
	if err != nil {
		return err
	}
	unconfirmed, err := Unconfirmed(tx.ControlTx, streams)
	if err != nil {
		return err
	}
	return tx.Log(peer, func(log *route.LogWriter) error {
		return fill(&Barrier{Log: log, channels: tx.Plan.Arrangement(peer).ChannelNames(), unconfirmed: unconfirmed})
	})
}

// WaitForChannels holds a channel back until the peer has applied all that was logged on some others.
func (b *Barrier) WaitForChannels(channel string, others []string) error {
	until := maps.Clone(b.unconfirmed)
	maps.DeleteFunc(until, func(other string, _ offsets.Offset) bool { return other == channel || !slices.Contains(others, other) })
	if len(until) == 0 {
		return nil
	}
	return b.Wait(channel, until)
}

// Wait holds a channel back until the peer has applied other channels up to some commits.
func (b *Barrier) Wait(channel string, until offsets.Vector) error {
	return b.Log.AddInstruction(channel, change.Wait, message.AppendVector(nil, until))
}

// WaitForMain holds back the peer's other channels, and some that it had before, until it has applied main up to a commit.
func (b *Barrier) WaitForMain(commit offsets.Offset, former []string) error {
	channels := slices.Concat(b.channels, former)
	slices.Sort(channels)
	for _, channel := range slices.Compact(channels) {
		if channel == catalog.MainChannel {
			continue
		}
		if err := b.Wait(channel, offsets.Vector{catalog.MainChannel: commit}); err != nil {
			return err
		}
	}
	return nil
}

// Instruct logs an instruction that the peer carries out after all that was logged before it, and before
// all that comes after, on every channel and on some that it had before.
func Instruct(tx *site.Tx, peer string, op change.Op, blob []byte, former ...string) error {
	return WithBarrier(tx, peer, func(b *Barrier) error {
		if err := b.WaitForChannels(catalog.MainChannel, slices.Collect(maps.Keys(b.unconfirmed))); err != nil {
			return err
		}
		if err := b.Log.AddInstruction(catalog.MainChannel, op, blob); err != nil {
			return err
		}
		return b.WaitForMain(b.Log.LastCommit(), former)
	})
}
