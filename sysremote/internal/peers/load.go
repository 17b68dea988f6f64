package peers

import (
	"fmt"
	"math"
	"slices"

	"example.org/dbremote/internal/suggest"
	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// Load reads a peer's state.
func Load(tx *site.ControlTx, p *catalog.Peer) (*State, error) {
	streams, err := tx.Store.Peers.Streams(p.Name)
	return newState(p, streams), err
}

// Find reads the state of an extracted peer, by a name that a person has typed.
func Find(tx *site.ControlTx, name string) (*State, error) {
	c := tx.Catalog()
	if p := c.Peer(name); p != nil && p.Extracted {
		return Load(tx, p)
	} else if p != nil {
		return nil, fmt.Errorf("%s has no database yet: to make one, run: dbremote extract %[1]s %[1]s.db", p.Name)
	}
	var known []string
	for _, p := range c.Peers {
		known = append(known, p.Name)
	}
	if closest, ok := suggest.Closest(name, known); ok {
		return nil, site.Usagef("%s has no peer %q: did you mean %s?", c.Site, name, closest)
	}
	return nil, site.Usagef("%s has no peer %q: to list its peers, run: dbremote status", c.Site, name)
}

// All reads the states of all peers in the catalog, in the order of their names.
func All(tx *site.ControlTx) (all []*State, err error) {
	streams, err := tx.Store.Peers.All()
	byName := map[string]*catalog.Peer{}
	for _, p := range tx.Catalog().Peers {
		byName[p.Name] = p
	}
	for len(streams) > 0 {
		n := 1
		for n < len(streams) && streams[n].Peer == streams[0].Peer {
			n++
		}
		if p := byName[streams[0].Peer]; p != nil && streams[0].Channel == catalog.MainChannel {
			all = append(all, newState(p, streams[:n:n]))
		}
		streams = streams[n:]
	}
	return all, err
}

// Extracted is [All] for the peers that have a database.
func Extracted(tx *site.ControlTx) ([]*State, error) {
	all, err := All(tx)
	return slices.DeleteFunc(all, func(p *State) bool { return !p.Extracted }), err
}

// Key returns the key that this site shares with a peer.
func Key(tx *site.ControlTx, peer string) (*message.Key, error) {
	key, err := tx.Store.PeerKeys.Get(peer)
	if err == nil && key == nil {
		err = fmt.Errorf("sysremotekey has lost the key of %s: restore the database, or extract the remote again", peer)
	}
	return key, err
}

// HasKey reports whether a peer still has this key. It has not if it was revoked, or extracted or invited anew.
func HasKey(tx *site.ControlTx, peer string, key message.Key) (bool, error) {
	stored, err := tx.Store.PeerKeys.Get(peer)
	return stored != nil && *stored == key, err
}

// Unconfirmed returns the last commit logged on each of a peer's channels, unless that is confirmed.
func Unconfirmed(tx *site.ControlTx, streams []*store.StreamState) (offsets.Vector, error) {
	logged := offsets.Vector{}
	for _, st := range streams {
		last, err := tx.Store.Log.CommitUpTo(st.Stream, math.MaxInt64)
		if err != nil {
			return nil, err
		}
		if offset := max(last.Offset, st.LogSent.Offset); offset > st.ConfirmSent.Offset {
			logged[st.Channel] = offset
		}
	}
	return logged, nil
}

// AdvanceStored moves Stored over the ranges that have become whole, or have lost the gap before them.
// It looks only at those that start at an offset or later.
func AdvanceStored(tx *site.ControlTx, st *store.StreamState, start offsets.Offset) error {
	for walk := tx.Store.Inbox.Walk(st.Stream, start); ; {
		span, err := walk.Next(st.Received())
		if span == nil {
			return err
		}
		st.Stored, st.StoredTime = span.To.Offset, span.Logged
	}
}
