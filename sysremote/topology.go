package sysremote

import (
	"cmp"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/outbox"
	"example.org/dbremote/sysremote/internal/site"
)

// A Topology is what an agent needs to know of a site.
type Topology struct {
	// Address is the site's own inbox, and Link the URL that it stores, if any.
	Name, Address, Link string
	// LinkName is the TYPE that the default link stands in for, where no link has that name.
	// It is the one that a remote had when its link was stored.
	LinkName string
	// ExpectEvery is the shortest EXPECT EVERY of the site and its remotes, or 0. An agent should run several times as often.
	ExpectEvery time.Duration
	// Peers are those that have a database.
	Peers []Peer
	// Channels starts with main.
	Channels []Channel
}

// A Channel is an ordered stream of messages for some tables.
type Channel struct {
	Name string
	// LinkName is its TYPE, or empty if it takes the link of each peer.
	LinkName string
}

// A Peer is the consolidated site or a remote, and where its messages go.
type Peer = outbox.Recipient

// Topology returns the site's name, link and peers.
func (s *Site) Topology() (Topology, error) {
	return site.Get(s.site, func(tx *site.ControlTx) (Topology, error) { return topologyOf(tx.Catalog()), nil })
}

func topologyOf(c *catalog.Catalog) Topology {
	t := Topology{Name: c.Site, Address: c.Address, Link: c.Link, LinkName: c.LinkType, Channels: []Channel{{Name: MainChannel}}}
	for _, ch := range c.Channels {
		t.Channels = append(t.Channels, Channel{Name: ch.Name, LinkName: ch.LinkName})
	}
	for _, p := range c.Peers {
		if p.ExpectEvery > 0 {
			t.ExpectEvery = min(cmp.Or(t.ExpectEvery, p.ExpectEvery), p.ExpectEvery)
		}
		if p.Extracted {
			t.Peers = append(t.Peers, outbox.RecipientOf(p))
		}
	}
	return t
}
