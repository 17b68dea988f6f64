// Package standby lets a remote take the place of the top of its tree. docs/standby.md describes that for users.
//
// While all is well, briefing.go keeps each standby supplied with the catalog and with keys, and kept.go has remotes keep
// their changes until the standbys have them. promote.go makes a standby the top. A site that gets its messages checks them
// in claim.go. Then a remote turns to it (turn.go), and a former top stops (former.go) until it rejoins (rejoin.go).
// From there on the new top is like one that was restored from a backup, and package recovery brings back what only the
// remotes have.
package standby

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/definition"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// SendBriefings logs a definition for each standby whose briefing is out of date. It compares the whole catalog
// and all keys, so whatever changes one of those need not know of standbys.
func SendBriefings(ctx context.Context, s *site.Site, limit int) error {
	if outdated, err := site.Get(s, outdatedStandbys); err != nil || outdated == nil {
		return err
	}
	return schema.NewWriter(ctx, s, limit).InTx(func(tx *site.Tx) error {
		outdated, err := outdatedStandbys(tx.ControlTx)
		for i := 0; err == nil && i < len(outdated); i++ {
			err = schema.ResendDefinition(tx, outdated[i])
		}
		return err
	})
}

func outdatedStandbys(tx *site.ControlTx) (outdated []*catalog.Peer, err error) {
	standbys := catalog.StandbysOf(tx.Catalog())
	if len(standbys) == 0 || IsReplaced(tx.Catalog()) {
		return nil, nil
	}
	digest, err := definition.BriefingDigest(tx.Catalog(), tx.Store)
	if err != nil {
		return nil, err
	}
	for _, p := range standbys {
		sent, err := tx.Store.Definitions.Sent(p.Name)
		if err != nil {
			return nil, err
		} else if sent != nil && sent.Briefing != digest {
			outdated = append(outdated, p)
		}
	}
	return outdated, nil
}

// KeepBriefing stores the briefing of a definition. A definition without one ends the site's time as a standby.
func KeepBriefing(tx *site.ControlTx, def *definition.Definition) error {
	if def.Briefing == nil {
		return tx.Store.Briefings.Set(nil)
	}
	if err := tx.Store.Origins.AddAll(tx.Catalog().Parent().Name, def.Briefing.Origins); err != nil {
		return err
	}
	own, err := peers.Key(tx, tx.Catalog().Parent().Name)
	if err != nil {
		return err
	}
	keys, ok := def.Briefing.OpenKeys(own)
	if !ok { // This site has chosen another key since, for which the top sends them again.
		earlier, err := tx.Store.Briefings.Get()
		if err != nil {
			return err
		} else if earlier != nil {
			keys = earlier.Keys
		}
	}
	return tx.Store.Briefings.Set(&store.Briefing{Catalog: def.Briefing.Catalog, Engine: def.Dump.Engine, Keys: keys})
}

// Enroll is due when a remote is extracted or invited, with the catalog that is about to be taken.
func Enroll(tx *site.ControlTx, next *catalog.Catalog, remote *catalog.Peer) error {
	remote.TakenOver = false
	if was := tx.Catalog().Peer(remote.Name); was != nil && was.Standby && was.Extracted {
		next.Succession.Withdraw(remote.Name) // Its former database must not be able to take over.
	}
	wasTop, err := tx.Store.FormerTops.Drop(remote.Name)
	subscribed := slices.ContainsFunc(next.Subscriptions, func(s catalog.Subscription) bool { return s.Remote == remote.Name })
	if wasTop && !subscribed && remote.KeepDays == 0 && next.Parent() == nil {
		remote.Standby = true // A former top has every table, and may have written to any.
	}
	return err
}
