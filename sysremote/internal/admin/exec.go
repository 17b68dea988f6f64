// Package admin runs administration statements on a site, and prints its catalog as statements.
package admin

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/passthrough"
	"example.org/dbremote/sysremote/internal/rekey"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/standby"
	"example.org/dbremote/sysremote/internal/statement"
)

// Exec runs statements, all or none, and logs what remotes need to follow them. It returns sentences for the person who gave them.
func Exec(ctx context.Context, s *site.Site, statements string) (notes []string, err error) {
	passed := false
	// A statement may be the way to take a changed table out of its publication.
	err = schema.NewWriterDespiteObstacles(ctx, s).InTx(func(tx *site.Tx) (err error) {
		notes, passed, err = exec(tx, statements)
		return err
	})
	if err == nil && passed && s.Facts().LogCapture {
		// The statements are committed, so a failure here is only the next run's to make good.
		_ = schema.NewWriter(ctx, s, 0).CatchUp()
	}
	return notes, err
}

// exec also reports whether there was a PASSTHROUGH.
func exec(tx *site.Tx, statements string) (notes []string, passed bool, err error) {
	if replaced := standby.Replaced(tx.Catalog()); replaced != nil {
		return nil, false, replaced
	}
	capturedBefore := catalog.CapturedTables(tx.Catalog())
	drift, effects, err := nextCatalog(tx, statements)
	if err != nil {
		return nil, false, err
	}
	restate := map[string][]change.TableID{}
	for _, subscription := range effects.Synchronize {
		for _, a := range drift.Next.Articles(drift.Next.Publication(subscription.Publication)) {
			restate[subscription.Remote] = append(restate[subscription.Remote], a.Table)
		}
	}
	if err := schema.Sync(tx, drift, schema.SyncOptions{SharesEdited: true, Restate: restate}); err != nil {
		return nil, false, err
	}
	if err := rekey.Offer(tx); err != nil {
		return nil, false, err
	}
	notes = effects.Notes
	for _, given := range effects.Passthrough {
		more, err := passthrough.Send(tx, given)
		if err != nil {
			return nil, false, err
		}
		notes = append(notes, more...)
	}
	caveats, err := newCaveats(tx, capturedBefore)
	return append(notes, caveats...), len(effects.Passthrough) > 0, err
}

// nextCatalog runs statements on a copy of the catalog, which it returns as the drift's Next.
func nextCatalog(tx *site.Tx, statements string) (drift *schema.Drift, effects statement.Effects, err error) {
	if drift, err = schema.DetectDrift(tx.ControlTx); err != nil {
		return nil, effects, err
	}
	if !drift.Changed {
		drift.Next = tx.Catalog().Clone()
	}
	if effects, err = statement.Run(statements, drift.Next, checker{tx.DB, tx.Site().Options.HasLink}); err != nil {
		return nil, effects, err
	}
	if effects.RebuildFinished {
		drift.AcceptUnfinished()
	}
	if drift.Changed {
		if drift.FindObstacle(tx.ControlTx); drift.Obstacle != nil {
			return nil, effects, drift.Obstacle
		}
	}
	return drift, effects, nil
}

// Edit returns what runs statements on the catalog that a standby is about to take.
func Edit(statements string) standby.Edit {
	return func(tx *site.ControlTx, next *catalog.Catalog) ([]string, error) {
		// Whether the former top's links are configured here is no concern of these statements.
		effects, err := statement.Run(statements, next, checker{db: tx.DB})
		if err == nil && len(effects.Passthrough) > 0 {
			err = site.Usagef("a PASSTHROUGH cannot be part of a promotion: give it afterwards")
		}
		return effects.Notes, err
	}
}

// newCaveats returns the caveats of all captured tables, if any of them was not captured before.
func newCaveats(tx *site.Tx, before []*catalog.Table) ([]string, error) {
	now := catalog.CapturedTables(tx.Catalog())
	isNew := func(t *catalog.Table) bool {
		return !slices.ContainsFunc(before, func(known *catalog.Table) bool { return known.ID == t.ID })
	}
	if !slices.ContainsFunc(now, isNew) {
		return nil, nil
	}
	return tx.DB.Schema().Caveats(now)
}

// Dump returns the statements that would give a site this one's catalog.
func Dump(tx *site.ControlTx) (string, error) {
	// Statements go by the names that the database has, whether or not a run has seen them.
	drift, err := schema.DetectDrift(tx)
	if err != nil {
		return "", err
	}
	c := tx.Catalog()
	if drift.Changed && drift.Obstacle == nil {
		c = drift.Next
	}
	return statement.Dump(c), nil
}

// SetLink stores the URL of the site's default link.
func SetLink(tx *site.ControlTx, url string) error {
	return tx.EditCatalog(func(c *catalog.Catalog) {
		if c.Link = url; c.Parent() != nil {
			c.LinkType = c.Parent().LinkName
		}
	})
}
