package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

type nameList struct {
	Names []name `parser:"@@ (',' @@)*"`
}

type grantRemoteStmt struct {
	Names []name       `parser:"@@ (',' @@)*"`
	Terms []remoteTerm `parser:"@@*"`
}

type alterRemoteStmt struct {
	Names []name       `parser:"@@ (',' @@)*"`
	Terms []remoteTerm `parser:"@@ @@*"`
}

func grantRemote(s *script, g *grantRemoteStmt) error {
	if err := checkDistinct(g.Names); err != nil {
		return err
	}
	var granted []*catalog.Peer
	for _, n := range g.Names {
		site, err := s.remoteName(n)
		if err != nil {
			return err
		}
		granted = append(granted, &catalog.Peer{Name: site, Address: site})
	}
	if err := setTerms(s, granted, g.Terms); err != nil {
		return err
	}
	for _, p := range granted {
		putRemote(s, p)
	}
	return nil
}

// putRemote adds p, or gives its terms to the remote of that name.
func putRemote(s *script, p *catalog.Peer) {
	old := s.peers[p.Name]
	if old == nil {
		s.peers[p.Name] = p
		s.catalog.Peers = append(s.catalog.Peers, p)
		return
	}
	if old.Extracted && old.Address != p.Address {
		s.notef("The address of %s changes from %s to %s. GRANT REMOTE replaces all terms; "+
			"ALTER REMOTE changes only those that it names.",
			p.Name, show(old.Address), show(p.Address))
	}
	old.Address, old.Terms, old.KeyBlocks, old.Spelling = p.Address, p.Terms, p.KeyBlocks, p.Spelling
}

func alterRemote(s *script, c *alterRemoteStmt) error {
	remotes, err := s.remotes(c.Names)
	if err != nil {
		return err
	}
	return setTerms(s, remotes, c.Terms)
}

func revokeRemote(s *script, l *nameList) error {
	remotes, err := s.remotes(l.Names)
	if err != nil {
		return err
	}
	for _, p := range remotes {
		withdrawStandby(s, p)
		delete(s.peers, p.Name)
		delete(s.shareOffsets, p.Name)
		s.catalog.Peers = slices.DeleteFunc(s.catalog.Peers, func(other *catalog.Peer) bool { return other == p })
		dropSubscriptions(s, func(sub catalog.Subscription) bool { return sub.Remote == p.Name })
		s.catalog.Targets = slices.DeleteFunc(s.catalog.Targets, func(t *catalog.Target) bool { return t.Remote == p.Name })
		forgetPassthrough(s, p.Name)
	}
	return nil
}

// noteSharedAddresses warns of an inbox that the script gave to a second site.
// It is no error, since two links may each have an inbox of that name.
func noteSharedAddresses(s *script) {
	sites := map[string][]string{catalog.Fold(s.catalog.Address): {s.catalog.Site}}
	for _, p := range s.catalog.Peers {
		sites[catalog.Fold(p.Address)] = append(sites[catalog.Fold(p.Address)], p.Name)
	}
	for _, address := range s.addresses {
		if sharing := sites[catalog.Fold(address)]; len(sharing) > 1 {
			s.notef("The sites %s have the same address. On one link, each site needs its own.", joinWords(sharing, "and"))
		}
	}
}
