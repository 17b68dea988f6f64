package scenario

import (
	"cmp"
	"errors"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A part is what one block holds of one transaction.
type part struct {
	apply.LogPosition
	changes []change.Change
	// committed is set unless the transaction goes on in the channel's next block.
	committed bool
}

// undelivered returns, in log order, what the site has logged for a peer and the peer has not applied.
// With a channel, it looks only at that one.
func (s *Site) undelivered(to *Site, channel string, tables message.Tables) (parts []part, err error) {
	streams, err := to.Store.Peers.Streams(s.Name)
	for _, u := range streams {
		if err != nil || channel != "" && u.Channel != channel {
			continue
		}
		err = s.Store.Log.Queue(store.Stream{Peer: to.Name, Channel: u.Channel}, u.LogReceived.Offset, func(e store.Entry) (bool, error) {
			encoded, err := s.Store.Log.Block(e)
			if err != nil {
				return false, err
			}
			var block message.Block
			err = block.Decode([]byte(encoded), tables, false)
			for _, tx := range block.Transactions {
				from := apply.LogPosition{Channel: u.Channel, Commit: cmp.Or(tx.Commit.Offset, e.Mark.Offset), Time: tx.Time, Seen: e.Seen}
				from.Atomic, from.Continues = tx.Atomic, tx.Commit.Offset == 0
				parts = append(parts, part{LogPosition: from, changes: tx.Changes, committed: tx.Commit.Offset != 0})
			}
			return true, err
		})
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.Commit, b.Commit) })
	return parts, err
}

// send has a peer apply what is undelivered, in one database transaction, and reports whether there was anything.
func (s *Site) send(to *Site, channel string) (sent bool, err error) {
	tables := to.Plan.DescribeWide
	if to.Plan.Catalog().Peer(s.Name).Consolidated {
		tables = to.Plan.DescribeAbove
	}
	var heldWhole apply.HeldWhole
	for err = apply.ErrRedo; errors.Is(err, apply.ErrRedo); {
		err = to.transact(func() error {
			parts, err := s.undelivered(to, channel, tables)
			if sent = len(parts) > 0; err != nil || !sent {
				return err
			}
			return to.receive(s.Name, parts, &heldWhole)
		})
	}
	return sent, err
}

func (s *Site) receive(peer string, parts []part, heldWhole *apply.HeldWhole) error {
	streams, err := s.Store.Peers.Streams(peer)
	if err != nil {
		return err
	}
	session, err := s.openSession(peer)
	if err != nil {
		return err
	}
	session.HeldWhole = heldWhole
	unseen := apply.NewUnseenIndex(s.Store, streams)
	applier, err := session.NewApplier(s.Plan.Catalog().Peer(peer), unseen)
	if err != nil {
		return err
	}
	if wrap := s.tree.runner.Wrap; wrap != nil {
		applier = wrap(s, session, applier)
	}
	for i, p := range parts {
		if err := applier.Apply(p.changes, p.LogPosition); err != nil {
			return err
		}
		streams[slices.IndexFunc(streams, func(u *store.StreamState) bool { return u.Channel == p.Channel })].LogReceived.Offset = p.Commit
		if lastPart := i+1 == len(parts) || parts[i+1].Commit != p.Commit; p.committed && lastPart {
			if err := applier.Commit(); err != nil {
				return err
			}
		}
	}
	for _, u := range streams {
		if err := s.Store.Peers.Set(u); err != nil {
			return err
		}
	}
	if err := applier.Close(); err != nil {
		return err
	}
	return unseen.Close()
}

// sync has all sites send until none has anything left. In each round, every remote sends up before any site sends down.
func (tree *tree) sync() error {
	var links [][2]*Site
	for _, s := range tree.sites[1:] {
		links = append(links, [2]*Site{s, tree.site(s.Plan.Catalog().Parent().Name)})
	}
	for _, up := range links {
		links = append(links, [2]*Site{up[1], up[0]})
	}
	const rounds = 10
	for range rounds {
		quiet := true
		for _, link := range links {
			sent, err := link[0].send(link[1], "")
			if err != nil {
				return err
			}
			quiet = quiet && !sent
		}
		if quiet {
			return nil
		}
	}
	return errors.New("the sites never stop sending")
}
