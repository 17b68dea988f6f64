package peers

import (
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/store"
)

// appliedByRemote returns how far the remote of the two sites is taken to have applied the main channel, and so its definitions.
func (p *State) appliedByRemote() offsets.Offset {
	switch {
	case p.Consolidated:
		return p.Main().LogReceived.Offset
	case Silent(p.Peer):
		return p.Main().LogSent.Offset
	}
	return p.Main().ConfirmSent.Offset
}

// Moving reports whether a remote may not have learnt yet of a stream's new link or, for main, its own new address.
func (p *State) Moving(st *store.StreamState) bool { return p.appliedByRemote() < st.MovedAt }

// RecordMoves notes that the definition at a commit gives a remote another address or link, or gives one to a channel.
func (p *State) RecordMoves(defined offsets.Offset, before, now *store.SentDefinition) {
	for _, st := range p.Streams[1:] {
		if before.Links[st.Channel] != now.Links[st.Channel] {
			st.MovedAt = defined
		}
	}
	if main := p.Main(); before.Address != now.Address || before.LinkName != now.LinkName {
		if !p.Moving(main) {
			main.FormerAddress, main.FormerLink = before.Address, before.LinkName
		}
		main.MovedAt = defined
	}
}
