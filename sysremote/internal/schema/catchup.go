// Package schema keeps the catalog in step with the database's schema, and each remote in step with its share.
//
// Every transaction that logs or applies starts in catchup.go: it detects drift, logs what was captured,
// and syncs the catalog if need be. Whatever changes the catalog ends in [Revise].
package schema

import (
	"context"

	"example.org/dbremote/sysremote/internal/globalkey"
	"example.org/dbremote/sysremote/internal/route"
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
	// settled is set if the schema is as that migration meant it, even if it looks like the middle of a rebuild.
	settled bool
}

func (c catchUp) run(tx *site.Tx) (done bool, err error) {
	running := tx.Catalog().Migration
	drift, err := c.detect(tx)
	if err != nil {
		return false, err
	}
	// What a local migration writes is not sent. Once it was broken off, that cannot be told from the application's writes.
	unsent := c.endsMigration && running != nil && running.Local
	found := newFindings(tx)
	options := site.CaptureOptions{Unreadable: drift.unreadable(), Withhold: drift.withholds(), Discard: unsent}
	// A missed write goes with the captured ones, since they may depend on it.
	options.Finish = func(log *route.LogWriter) error {
		find := found.audit
		if drift.Changed {
			find = func() error { return drift.compareEarly(tx, found) }
		}
		if err := find(); err != nil {
			return err
		}
		return found.log(log)
	}
	if done, err = tx.LogCaptured(options); err != nil || !done {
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
	if drift.Changed {
		if drift.Obstacle != nil {
			return true, forgetFingerprint(tx)
		}
		if err := Sync(tx, drift, SyncOptions{Unsent: unsent}); err != nil {
			return false, err
		}
	}
	return true, finishAudit(tx, found, drift.Changed || !tx.Captured.Any)
}

// detect returns the drift, or what keeps the captured changes from being logged.
func (c catchUp) detect(tx *site.Tx) (*Drift, error) {
	if !c.endsMigration {
		if err := CheckMigrationIsOver(tx.ControlTx); err != nil {
			return nil, err
		}
	}
	drift, err := DetectBeforeLogging(tx, c.migrated)
	if err != nil {
		return nil, err
	}
	if c.settled && drift.unfinished != nil {
		drift.AcceptUnfinished()
		drift.FindObstacle(tx.ControlTx)
	}
	if drift.Obstacle != nil && !c.despiteObstacles {
		return nil, drift.Obstacle
	}
	return drift, nil
}

// finishAudit acts on what the audit has found. With alone, that has not run with the captured changes, and runs now.
func finishAudit(tx *site.Tx, found *findings, alone bool) error {
	if alone {
		if err := found.audit(); err != nil {
			return err
		}
		if err := found.logAlone(); err != nil {
			return err
		}
	}
	if err := watchReplaced(tx); err != nil {
		return err
	}
	if err := found.resend(); err != nil || alone && !found.anyFound() {
		return err
	}
	return globalkey.Advance(tx)
}

// forgetFingerprint has the schema examined again, since the changes that revealed an obstacle are no longer waiting.
func forgetFingerprint(tx *site.Tx) error {
	if !tx.Captured.Any || tx.Fingerprint() == "" {
		return nil
	}
	if err := tx.Store.Catalogs.Set(tx.Catalog(), ""); err != nil {
		return err
	}
	return tx.LoadCatalog()
}

// LogCaptured catches up if there is anything to do, and reports whether the catalog then describes the schema.
// An obstacle is no error, since what was logged before it still goes out.
func LogCaptured(ctx context.Context, s *site.Site, limit int) (caughtUp bool, err error) {
	due := s.Facts().LogCapture // To ask would be to read the database's log twice.
	if !due {
		due, err = site.Get(s, behind)
	}
	if due && err == nil {
		err = NewWriter(ctx, s, limit).CatchUp()
	}
	if IsObstacle(err) {
		return false, nil
	}
	return err == nil, err
}

// behind reports, without the write lock, whether catching up may have anything to do.
func behind(tx *site.ControlTx) (bool, error) {
	if err := CheckMigrationIsOver(tx); err != nil {
		return false, err
	}
	switch drift, err := DetectDrift(tx); {
	case err != nil:
		return false, err
	case drift.Changed && drift.Obstacle != nil:
		return false, drift.Obstacle
	case drift.Changed:
		return true, nil
	}
	if auditor := auditorOf(tx.DB); auditor != nil {
		if due, err := auditor.AuditDue(); due || err != nil {
			return due, err
		}
	}
	waiting, err := tx.DB.Capture().Waiting()
	return waiting > 0, err
}

// AuditAhead does without the write lock what it can of the audit that the next catching up would do with it.
func AuditAhead(s *site.Site) error {
	if s.Facts().LogCapture {
		return nil
	}
	if _, err := site.Get(s, behind); !IsObstacle(err) {
		return err
	}
	return nil
}
