package schema

import (
	"context"
	"errors"
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// migrationLock is held while a migration runs. No channel can have this name.
const migrationLock = "a migration"

// Migrate calls migration with capture out of its way, and then logs the difference in schema and data, also
// if it fails. If the process dies, the next agent to run does the rest. With local, no rows are sent.
func Migrate(ctx context.Context, s *site.Site, local bool, migration func() error) error {
	// A migration that was broken off is finished first.
	w := site.NewWriter(ctx, s, 0, catchUp{migrated: local}.run)
	if err := w.CatchUp(); err != nil {
		return err
	}
	release, err := s.Lock(migrationLock)
	if err != nil {
		return err
	}
	defer release()
	if err := w.InTx(func(tx *site.Tx) error { return beginMigration(tx, local) }); err != nil {
		return err
	}
	failure := migration()
	// An interrupted migration is no reason to leave the application uncaptured.
	err = site.NewWriter(context.WithoutCancel(ctx), s, 0, catchUp{endsMigration: true, settled: failure == nil || local}.run).CatchUp()
	if obstacle, ok := errors.AsType[*Obstacle](err); ok {
		err = obstacle.Stop("every peer")
	} else if err != nil {
		err = fmt.Errorf("the migration has run, and the next run of the agent will replicate it: %w", err)
	}
	return errors.Join(failure, err)
}

// beginMigration records one in the catalog. Where capture would be in its way, a copy of the rows takes capture's place.
func beginMigration(tx *site.Tx, local bool) (err error) {
	capture, suspends := tx.DB.Capture().(engine.Suspender)
	migration := &catalog.Migration{Local: local, Copied: suspends, Highest: map[change.TableID]int64{}}
	for _, t := range catalog.CapturedTables(tx.Catalog()) {
		if local && t.GlobalKeys {
			if migration.Highest[t.ID], err = lastID(tx, t); err != nil {
				return err
			}
		}
		if suspends {
			tx.Progress(site.Progress{Task: "Copying " + t.Name})
			if err := tx.Store.TableCopies.Add(int64(t.ID), tx.DB.Rows(t).Scan); err != nil {
				return err
			}
			if err := tx.Err(); err != nil {
				return err
			}
		}
	}
	if suspends {
		if err := capture.Suspend(); err != nil {
			return err
		}
	}
	return tx.EditCatalog(func(c *catalog.Catalog) { c.Migration = migration })
}

// CheckMigrationIsOver fails while another process is running the migration that the catalog records.
// An agent asks before it takes the write lock, which would make a transaction of the migration fail.
func CheckMigrationIsOver(tx *site.ControlTx) error {
	if tx.Catalog().Migration == nil {
		return nil
	}
	release, err := tx.DB.Lock(migrationLock)
	if err == nil {
		release()
	} else if errors.Is(err, engine.ErrLockHeld) {
		err = fmt.Errorf("%s: %w by a migration; try again when dbremote migrate has finished", tx.Site().Database, engine.ErrBusy)
	}
	return err
}
