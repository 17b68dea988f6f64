package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

func grantStandby(s *script, l *nameList) error {
	if parent := s.catalog.Parent(); parent != nil {
		return failf(s.offset, "only the top of a tree can have a standby, and %s is above this site: run this statement at the top", parent.Name)
	}
	remotes, err := s.remotes(l.Names)
	for _, p := range remotes {
		p.Standby, s.standbyOffsets[p.Name] = true, s.offset
	}
	return err
}

func revokeStandby(s *script, l *nameList) error {
	remotes, err := s.remotes(l.Names)
	for i, p := range remotes {
		if !p.Standby {
			return failf(l.Names[i].offset, "%s is no standby", p.Name)
		}
		withdrawStandby(s, p)
		subscribed := slices.ContainsFunc(s.catalog.Subscriptions, func(sub catalog.Subscription) bool { return sub.Remote == p.Name })
		if p.Extracted && !subscribed {
			s.notef("%s has no subscription, so its tables are emptied unless it is given one.", p.Name)
		}
	}
	return err
}

// withdrawStandby ends a remote's right to take over, if it has that.
func withdrawStandby(s *script, p *catalog.Peer) {
	if p.Standby && p.Extracted {
		s.catalog.Succession.Withdraw(p.Name)
	}
	p.Standby = false
}

// checkStandbys refuses what would leave a standby unfit to take over. It waits for the end, as either statement may come first.
func checkStandbys(s *script) error {
	for _, p := range s.catalog.Peers {
		if p.Standby && p.KeepDays > 0 {
			return failf(s.standbyOffsets[p.Name], "%s cannot be both a standby and ONE WAY, since remotes keep their changes "+
				"until a standby confirms them: make it TWO WAY, or revoke the standby", p.Name)
		}
	}
	for _, t := range s.catalog.Targets {
		if p := s.peers[t.Remote]; p != nil && p.Standby {
			return failf(max(s.standbyOffsets[p.Name], s.targetOffsets[t]), "%s cannot be a standby and have a target, "+
				"since a standby needs a plain copy of each table: drop the target, or revoke the standby", p.Name)
		}
	}
	return nil
}

func dumpStandbys(c *catalog.Catalog) (statements []string) {
	for _, p := range c.Peers {
		if p.Standby {
			statements = append(statements, "GRANT STANDBY TO "+quoteName(p.Name))
		}
	}
	return statements
}
