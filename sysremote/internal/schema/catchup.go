// Package schema keeps the catalog in step with the database's schema, and each remote in step with its share.
//
// Every transaction that logs or applies starts in catchup.go: it detects drift, logs what was captured,
// and syncs the catalog if need be. Whatever changes the catalog ends in [Revise].
package schema

import (
	"context"

	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/site"
)

// NewWriter returns a writer whose transactions have logged all that was captured, and have a catalog
// that describes the schema. They fail with an [*Obstacle] if the schema has changed in a way that cannot be replicated.
func NewWriter(ctx context.Context, s *site.Site, limit int) *site.Writer {
	return site.NewWriter(ctx, s, limit, catchUp{}.run)
}

// NewWriterDespiteObstacles is [NewWriter] for work that may remove an obstacle. The catalog is left as it is while there is one.
func NewWriterDespiteObstacles(ctx context.Context, s *site.Site) *site.Writer {
	return site.NewWriter(ctx, s, 0, catchUp{despiteObstacles: true}.run)
}

// A catchUp has the settings of a [site.CatchUp].
type catchUp struct {
	despiteObstacles bool
	// migrated is set to accept changes to inherited tables as a migration's.
	migrated bool
	// endsMigration is set if this process has just run the migration that the catalog records.
	endsMigration bool
}

func (c catchUp) run(tx *site.Tx) (done bool, err error) {
	running := tx.Catalog().Migration
	if running != nil && !c.endsMigration {
		if err := checkMigrationIsOver(tx); err != nil {
			return false, err
		}
	}
	drift, err := DetectBeforeLogging(tx, c.migrated)
	if err != nil {
		return false, err
	}
	if drift.Obstacle != nil && !c.despiteObstacles {
		return false, drift.Obstacle
	}
	// What a local migration writes is not sent. Once it was broken off, that cannot be told from the application's writes.
	unsent := c.endsMigration && running != nil && running.Local
	done, err = tx.LogCaptured(site.CaptureOptions{Unreadable: drift.unreadable(), Withhold: drift.withholds(), Discard: unsent})
	if err != nil || !done {
		return false, err
	}
	if tx.Captured.Any && tx.DB.Facts().LogCapture {
		// The database's log may itself have shown that writes were missed.
		if again, err := DetectBeforeLogging(tx, c.migrated); err != nil {
			return false, err
		} else if again.Changed {
			drift = again
		}
	}
	switch {
	case drift.Changed && drift.Obstacle == nil:
		return true, Sync(tx, drift, SyncOptions{Unsent: unsent})
	case !drift.Changed && tx.Captured.Any:
		return true, globalkey.Advance(tx)
	}
	return true, nil
}

// Behind reports, without the write lock, whether catching up may have anything to do.
func Behind(s *site.Site) (bool, error) {
	if s.Facts().LogCapture {
		return true, nil // To ask would be to read the database's log twice.
	}
	return site.Get(s, func(tx *site.ControlTx) (bool, error) {
		drift, err := DetectDrift(tx)
		if err != nil || drift.Changed {
			return err == nil && drift.Obstacle == nil, err
		}
		waiting, err := tx.DB.Capture().Waiting()
		return waiting > 0, err
	})
}
