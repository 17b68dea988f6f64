package admin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// A ShareChange is what statements would do to the rows of one remote.
type ShareChange struct {
	Remote string
	// Extracted is set if it has a database. If not, the rows are those that its extraction would give it.
	Extracted bool
	// Revoked is set if it would no longer be a remote. It then keeps the rows that count as lost, and hears no more of them.
	Revoked bool
	// Tables lists those in which it would gain or lose rows.
	Tables []TableChange
}

// A TableChange counts the rows of one table that would enter a share, and leave it.
type TableChange struct {
	Table        string
	Gained, Lost int64
}

var errRollBack = errors.New("it was a dry run")

// DryRun checks statements as [Exec] does, and returns what they would do to each remote. It changes nothing.
func DryRun(ctx context.Context, s *site.Site, statements string) (changes []ShareChange, notes []string, err error) {
	err = schema.NewWriterDespiteObstacles(ctx, s).InTx(func(tx *site.Tx) error {
		drift, effects, err := nextCatalog(tx, statements)
		if err != nil {
			return err
		}
		if notes = effects.Notes; len(effects.Passthrough) > 0 {
			notes = append(notes, "The SQL of a PASSTHROUGH is neither run nor checked, and the rows that it would change are not counted.")
		}
		for _, d := range drift.Tables {
			notes = append(notes, "Table "+d.Table.Name+" has a change of schema that waits for these statements, so its rows are not counted.")
		}
		if changes, err = compareShares(tx, drift); err != nil {
			return err
		}
		return errRollBack
	})
	if !errors.Is(err, errRollBack) {
		return nil, nil, err
	}
	return changes, notes, nil
}

func compareShares(tx *site.Tx, drift *schema.Drift) (changes []ShareChange, err error) {
	var plans [2]*route.Plan
	for i, c := range []*catalog.Catalog{tx.Catalog(), drift.Next} {
		if plans[i], err = route.NewPlan(allInForce(c), tx.DB, tx.Store, tx.Logger.Logger); err != nil {
			return nil, err
		}
	}
	comparison, err := route.Compare(plans[0], plans[1], func(id change.TableID) bool {
		return !slices.ContainsFunc(drift.Tables, func(d engine.Drift) bool { return d.Table.ID == id })
	})
	if err != nil {
		return nil, err
	}
	remotes := slices.DeleteFunc(slices.Clone(drift.Next.Peers), func(p *catalog.Peer) bool { return p.Consolidated })
	for _, remote := range tx.Catalog().Peers {
		if plans[1].Share(remote.Name) == nil {
			remotes = append(remotes, remote)
		}
	}
	for _, remote := range remotes {
		c := ShareChange{Remote: remote.Name, Extracted: remote.Extracted, Revoked: plans[1].Share(remote.Name) == nil}
		for _, d := range comparison.Of(remote.Name) {
			c.Tables = append(c.Tables, TableChange{Table: d.Table.Name, Gained: d.Gained, Lost: d.Lost})
		}
		slices.SortFunc(c.Tables, func(a, b TableChange) int { return strings.Compare(a.Table, b.Table) })
		changes = append(changes, c)
	}
	slices.SortFunc(changes, func(a, b ShareChange) int { return strings.Compare(a.Remote, b.Remote) })
	return changes, nil
}

// allInForce returns a catalog in which every remote is extracted, and a stopped subscription has the rows that it would be started with.
func allInForce(c *catalog.Catalog) *catalog.Catalog {
	c = c.Clone()
	isNew := map[string]bool{}
	for _, p := range c.Peers {
		isNew[p.Name] = !p.Extracted
		p.Extracted, p.Upgraded = true, p.Upgraded || !p.Extracted
	}
	for i, sub := range c.Subscriptions {
		if isNew[sub.Remote] || sub.State == catalog.Stopped {
			c.Subscriptions[i].State = catalog.Started
		}
	}
	return c
}
