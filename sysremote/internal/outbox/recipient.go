package outbox

import (
	"cmp"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/store"
)

// A Recipient is the consolidated site or a remote, and where its messages go.
type Recipient struct {
	Name, Address string
	// LinkName is its TYPE, or empty for the default link.
	LinkName     string
	Consolidated bool
}

// RecipientOf returns a peer at its present address.
func RecipientOf(p *catalog.Peer) Recipient {
	return Recipient{Name: p.Name, Address: p.Address, LinkName: p.LinkName, Consolidated: p.Consolidated}
}

// recipient returns the address and the link for a stream's messages. On a detour, they go as main's do.
func (p planner) recipient(st *store.StreamState, probe, detour bool) Recipient {
	to := RecipientOf(p.peer.Peer)
	// The remote may have moved already, and only its confirmation be lost, so probes try both places in turn.
	if main := p.peer.Main(); p.peer.Moving(main) && (!probe || st.Probes%2 == 1) {
		to.Address, to.LinkName = main.FormerAddress, main.FormerLink
	}
	if !detour {
		to.LinkName = cmp.Or(p.tx.Plan.Arrangement(to.Name).LinkOf(st.Channel), to.LinkName)
	}
	return to
}

// detour reports whether a channel must go by the peer's link in place of its own, and up to which commit, given the
// last that is due. The definition that gives a channel a new link may wait for that channel's earlier
// messages. So these, and the requests for them, take the one link that both sites are sure to read.
func (p planner) detour(st *store.StreamState, due offsets.Offset) (bool, offsets.Offset, error) {
	if moving := st != p.peer.Main() && p.peer.Moving(st); !moving || p.peer.Consolidated {
		return moving, due, nil
	}
	earlier, err := p.tx.Store.Log.CommitUpTo(st.Stream, st.MovedAt)
	if earlier.Offset > st.LogSent.Offset {
		return true, min(due, earlier.Offset), err
	}
	return earlier.Offset > st.ConfirmSent.Offset && due <= st.LogSent.Offset, due, err
}
