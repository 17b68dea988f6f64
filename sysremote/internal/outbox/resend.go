package outbox

import (
	"fmt"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A Resending says what is sent again. The zero value is all that the peer has not confirmed.
type Resending struct {
	// From, if set, leaves out what comes before that offset.
	From *offsets.Offset
	// Channel names the only one. With From, empty means main.
	Channel string
}

// Resend makes changes due again, at the peer's present address. The caller saves p, here and below.
func Resend(tx *site.ControlTx, p *peers.State, what Resending) error {
	streams := p.Streams
	if what.Channel != "" {
		if streams = []*store.StreamState{p.Stream(catalog.Fold(what.Channel))}; streams[0] == nil {
			return site.Usagef("%s has no channel %q: to list its channels, run: dbremote status %[1]s", p.Name, what.Channel)
		}
	}
	if p.Main().MovedAt = 0; what.From != nil {
		return resendFrom(tx, p, streams[0], *what.From)
	}
	for _, st := range streams {
		st.Resend(offsets.Mark{})
	}
	return nil
}

func resendFrom(tx *site.ControlTx, p *peers.State, st *store.StreamState, from offsets.Offset) error {
	switch floor := max(st.Pruned.Offset, st.ConfirmSent.Offset); {
	case from > st.LogSent.Offset:
		return site.Usagef("%s has been sent only up to offset %d: give the RECEIVED that its status shows", st.Stream, st.LogSent.Offset)
	case from < floor && floor > st.ConfirmSent.Offset:
		return fmt.Errorf("the log for %s is kept only from offset %d: if it has less, %s", st.Stream, floor, peers.SendShare(p.Peer))
	}
	after, err := tx.Store.Log.CommitUpTo(st.Stream, from)
	st.Resend(after)
	return err
}

// RequestResend makes a request due, that the peer send again all that this site has not confirmed.
func RequestResend(_ *site.ControlTx, p *peers.State) error {
	for _, st := range p.Streams {
		st.Request()
		st.Ordered = true
	}
	return nil
}

// Confirm makes a confirmation due on each channel.
func Confirm(_ *site.ControlTx, p *peers.State) error {
	for _, st := range p.Streams {
		st.Ordered = true
	}
	return nil
}
