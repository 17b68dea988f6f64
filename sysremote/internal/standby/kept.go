package standby

import (
	"math"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Progress is how far the standbys have the top's log. Its zero value is ready for use.
type Progress struct {
	// tx is the transaction that the rest was read in.
	tx *site.ControlTx
	// end is that of the log, and had holds for each standby the offset up to which it lacks nothing, on any channel.
	end offsets.Offset
	had map[string]offsets.Offset
}

func (g *Progress) read(tx *site.ControlTx) error {
	*g = Progress{tx: tx, had: map[string]offsets.Offset{}}
	for _, p := range catalog.StandbysOf(tx.Catalog()) {
		end, err := tx.Store.Log.End()
		if err != nil {
			return err
		}
		streams, err := tx.Store.Peers.Streams(p.Name)
		if err != nil {
			return err
		}
		unconfirmed, err := peers.Unconfirmed(tx, streams)
		if err != nil {
			return err
		}
		g.end, g.had[p.Name] = end.Offset, end.Offset
		for _, st := range streams {
			if unconfirmed[st.Channel] != 0 {
				g.had[p.Name] = min(g.had[p.Name], st.ConfirmSent.Offset)
			}
		}
	}
	return nil
}

// Any reports whether [Progress.Update] has found a standby.
func (g *Progress) Any() bool { return len(g.had) > 0 }

// upTo returns the offset up to which all standbys but a remote itself have the log.
func (g *Progress) upTo(remote string) offsets.Offset {
	least := offsets.Offset(math.MaxInt64)
	for name, had := range g.had {
		if name != remote {
			least = min(least, had)
		}
	}
	return least
}

// Update works out, at the top, how far the standbys have a remote's changes. The caller saves p.
func (g *Progress) Update(tx *site.ControlTx, p *peers.State) error {
	if p.Consolidated {
		return nil
	}
	if g.tx != tx {
		if err := g.read(tx); err != nil {
			return err
		}
	}
	upTo := g.upTo(p.Name)
	for _, st := range p.Streams {
		s, applied := &st.Standby, st.LogReceived.Offset
		switch {
		case !g.Any():
			st.Owed, *s = st.Owed || s.Lacks, store.StandbyState{}
		case upTo >= g.end || s.Has >= applied || s.Next == applied && upTo >= s.After:
			// A remote that is still sending hears of it with its next confirmation. One that has no more to send needs a message.
			st.Owed, *s = st.Owed || s.Lacks, store.StandbyState{Has: applied}
		case upTo >= s.After:
			*s = store.StandbyState{Lacks: true, Has: max(s.Has, s.Next), Next: applied, After: g.end}
		}
	}
	return nil
}

// AsksAgain reports whether a remote is to probe, in case the message was lost which said that the standbys have caught up.
func AsksAgain(p *peers.State, st *store.StreamState, now time.Time, after time.Duration) bool {
	return p.Consolidated && st.Standby.Lacks && !st.Diverged && after > 0 && now.Sub(st.TimeSent).Abs() >= after
}

// Tell adds to a message what its recipient is to know of standbys.
func Tell(c *catalog.Catalog, p *catalog.Peer, st *store.StreamState, m *message.Message) {
	if p.TakenOver {
		// It is in every message, for a remote that cannot answer, or is restored to before it turned.
		m.Extra.Promotion = &message.Promotion{Term: c.Succession.Term, Address: c.Address}
	}
	if !p.Consolidated && st.Standby.Lacks && (p.Upgraded || p.Said.Upgraded) {
		m.Extra.Kept = new(st.Standby.Has)
	}
}

// Hear takes in, at a remote, how far a message says that the standbys have this site's changes.
func Hear(p *peers.State, st *store.StreamState, m *message.Message) {
	received := m.Report.Received.Offset
	if !p.Consolidated || st.Diverged || received < st.ConfirmSent.Offset {
		return
	}
	has := received
	if m.Extra.Kept != nil {
		has = *m.Extra.Kept
	}
	st.Standby.Has = max(st.Standby.Has, has)
	st.Standby.Lacks = st.Standby.Has < received
}
