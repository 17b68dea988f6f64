package peers

import (
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// SyncWithCatalog forgets the peers that were revoked, and gives each other peer a stream for each of its channels.
func SyncWithCatalog(tx *site.ControlTx) error {
	streams, err := tx.Store.Peers.All()
	if err != nil {
		return err
	}
	known := map[string][]*store.StreamState{}
	for _, st := range streams {
		known[st.Peer] = append(known[st.Peer], st)
	}
	keyed, err := tx.Store.PeerKeys.Peers()
	if err != nil {
		return err
	}
	for _, p := range tx.Catalog().Peers {
		// A remote that has a key and is not extracted was revoked, and granted anew.
		if keyed[p.Name] && !p.Extracted {
			if err := tx.Store.Forget(p.Name); err != nil {
				return err
			}
			delete(known, p.Name)
		}
		if err := openStreams(tx, p, known[p.Name]); err != nil {
			return err
		}
		delete(known, p.Name)
	}
	for _, revoked := range slices.Sorted(maps.Keys(known)) {
		if err := tx.Store.Forget(revoked); err != nil {
			return err
		}
		if err := tx.Store.Notes.Set(store.Note{Kind: store.Revoked, Name: revoked, Time: tx.Now()}); err != nil {
			return err
		}
		if err := tx.Store.Makers.Forget(revoked); err != nil {
			return err
		}
	}
	return nil
}

func openStreams(tx *site.ControlTx, peer *catalog.Peer, streams []*store.StreamState) error {
	p := newState(peer, streams)
	for _, channel := range tx.Plan.Arrangement(peer.Name).ChannelNames() {
		p.Open(channel)
	}
	for _, st := range p.Streams {
		st.Address = peer.Address
	}
	return Save(tx, p)
}

// Start gives a new peer its key, and has its channels start at the commit that the remote's database holds.
func Start(tx *site.ControlTx, peer *catalog.Peer, start offsets.Mark, key message.Key) error {
	err := Edit(tx, peer, func(p *State) {
		for _, st := range p.Streams {
			if above, below := offsets.Start(start); peer.Consolidated {
				st.State = below
			} else {
				st.State = above
			}
			if st.StartTag = start.Tag; peer.SendAt != nil {
				st.TimeScheduled = tx.Now()
			}
		}
	})
	if err != nil {
		return err
	}
	return tx.Store.PeerKeys.Add(peer.Name, key)
}
