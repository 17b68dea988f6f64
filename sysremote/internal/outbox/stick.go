package outbox

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/recovery"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Stick is a link besides the usual one. It gets all that its peers have not confirmed,
// whatever has been sent by other links, less what it has been given itself.
type Stick interface {
	// ID tells it from all others. It is asked for again when a sending is recorded, so a new stick may get its id in between.
	ID() string
	// Carries reports whether messages for a recipient go by it.
	Carries(Recipient) bool
}

// given returns what the stick has had of a stream, brought up to where it is to go on. It is nil if the stream does not go by a stick.
func (p planner) given(st *store.StreamState, to Recipient) (*store.Given, error) {
	stick := p.options.Stick
	if stick == nil || !stick.Carries(to) || p.tx.Outdated() {
		return nil, nil
	}
	g, err := p.tx.Store.Sticks.Get(st.Stream, stick.ID())
	if epoch := recovery.Epoch(p.peer); g.Epoch != epoch || g.ResendCount != st.ResendCount {
		g.Epoch, g.ResendCount, g.Mark, g.Resume = epoch, st.ResendCount, offsets.Mark{}, offsets.Part{}
	}
	for _, settled := range []offsets.Mark{st.ConfirmSent, st.Pruned} {
		if settled.Offset > g.Mark.Offset {
			g.Mark, g.Resume = settled, offsets.Part{}
		}
	}
	if g.Mark.Offset > st.LogSent.Offset || st.Diverged || recovery.SeekingFork(p.peer) {
		g.Mark, g.Resume = st.LogSent, offsets.Part{}
	}
	return &g, err
}

// lacksAnswer reports whether a confirmation, a request or a report has gone by another link, and not by the stick.
func (p planner) lacksAnswer(st *store.StreamState, g *store.Given, r offsets.Report, unheard *store.Report) bool {
	switch {
	case peers.Unreachable(p.peer.Peer):
		return false
	case unheard != nil && string(unheard.Edition) != g.Edition:
		return true
	case g.Time.IsZero():
		return st.Inward.Messages > 0 || r.Rereceive > 0 || r.Diverged
	}
	return g.Answer != answerOf(r)
}

func answerOf(r offsets.Report) string { return fmt.Sprint(r.Received.Offset, r.Rereceive, r.Diverged) }

// recordGiven notes what a sending has put on its stick, if it goes by one.
func (s *Sending) recordGiven(tx *site.ControlTx, st *store.StreamState, r receipt) error {
	if s.given == nil {
		return nil
	}
	g := *s.given
	g.Link, g.Answer, g.Time = s.stick.ID(), answerOf(r.last), tx.Now()
	if r.completed.Offset > g.Mark.Offset {
		g.Mark, g.Resume = r.completed, offsets.Part{}
	}
	if part := r.last.Part; !part.Last() && r.last.From == g.Mark {
		g.Resume = offsets.Part{Number: part.Number + 1, Count: part.Count, Size: part.Size}
	}
	return tx.Store.Sticks.Set(g, max(st.ConfirmSent.Offset, st.Pruned.Offset))
}
