package site

import (
	"context"
	"errors"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// A ControlTx is a transaction that has the catalog and the control tables. Captured changes may still be
// waiting, so it must not read the application's rows for the log, nor write them: that takes a [Tx].
// It is valid until the function that was given it returns.
type ControlTx struct {
	DB     engine.DB
	Store  *store.Store
	Logger Logger
	// Plan routes changes by the catalog. It is nil in a database that is being made a site, until [Tx.SetCatalog].
	Plan *route.Plan

	site *Site
}

// Site returns the site that the transaction is on. No other transaction can start there until this one has ended.
func (tx *ControlTx) Site() *Site { return tx.site }

// Catalog returns the catalog, which must not be edited: edit a clone.
func (tx *ControlTx) Catalog() *catalog.Catalog { return tx.Plan.Catalog() }

// Now returns the time by the site's clock.
func (tx *ControlTx) Now() time.Time { return tx.site.Now() }

// Progress reports on long work.
func (tx *ControlTx) Progress(p Progress) { tx.site.Options.Progress(p) }

// Stamp identifies the catalog.
func (tx *ControlTx) Stamp() store.Stamp { return tx.site.stamp }

// Fingerprint returns that of the schema which the catalog describes.
func (tx *ControlTx) Fingerprint() string { return tx.site.stamp.Fingerprint }

// Outdated reports whether the control tables are still those of the first release. The first write upgrades them.
func (tx *ControlTx) Outdated() bool { return tx.site.stamp.Outdated }

// EditCatalog stores a change to the catalog that alters no table and no share. Later transactions see it,
// and this one does after [ControlTx.LoadCatalog].
func (tx *ControlTx) EditCatalog(edit func(*catalog.Catalog)) error {
	next := tx.Catalog().Clone()
	edit(next)
	return tx.Store.Catalogs.Set(next, tx.Fingerprint())
}

// LoadCatalog reads the catalog, unless the one in memory is still the one that is stored.
func (tx *ControlTx) LoadCatalog() error {
	s := tx.site
	stamp, err := tx.Store.Catalogs.Stamp()
	if err != nil {
		return err
	}
	if tx.Plan = s.plan; s.plan != nil && stamp == s.stamp {
		return nil
	}
	c, err := tx.Store.Catalogs.Get()
	if err != nil {
		return err
	}
	tx.DB.Capture().Use(catalog.CapturedTables(c))
	return tx.useCatalog(c, stamp)
}

func (tx *ControlTx) useCatalog(c *catalog.Catalog, stamp store.Stamp) (err error) {
	tx.Plan, err = route.NewPlan(c, tx.DB, tx.Store, tx.Logger.Logger)
	tx.site.plan, tx.site.stamp = tx.Plan, stamp
	return err
}

// Read runs work on one state of the database. It writes nothing.
func (s *Site) Read(work func(*ControlTx) error) error {
	return s.transact(context.Background(), s.db.BeginRead, withCatalog(work))
}

// Get is [Site.Read] for work that has a result.
func Get[T any](s *Site, work func(*ControlTx) (T, error)) (result T, err error) {
	err = s.Read(func(tx *ControlTx) (err error) {
		result, err = work(tx)
		return err
	})
	return result, err
}

// Write runs work with the write lock, and commits unless work fails or ctx has ended. After a collision
// with the application, work is run again, so it must keep nothing from a run that was rolled back.
func (s *Site) Write(ctx context.Context, work func(*ControlTx) error) error {
	err := s.transact(ctx, s.db.Begin, withCatalog(upgraded(work)))
	if lack, ok := errors.AsType[*engine.PrivilegeError](err); ok {
		return &missingPrivilege{error: err, stop: &StoppedError{Cause: lack.Cause, Remedy: lack.Remedy}}
	}
	return err
}

// A missingPrivilege keeps the engine's words, and stops the peer whose changes needed it.
type missingPrivilege struct {
	error
	stop *StoppedError
}

func (e *missingPrivilege) Unwrap() error { return e.stop }

func withCatalog(work func(*ControlTx) error) func(*ControlTx) error {
	return func(tx *ControlTx) error {
		if err := tx.LoadCatalog(); err != nil {
			return err
		}
		return work(tx)
	}
}

// upgraded has the first write to a site of an older format upgrade its control tables, and mend its indexes.
func upgraded(work func(*ControlTx) error) func(*ControlTx) error {
	return func(tx *ControlTx) error {
		if !tx.site.stamp.Outdated {
			return work(tx)
		}
		if err := tx.Store.Upgrade(); err != nil {
			return err
		}
		if reindexer, ok := tx.DB.Schema().(engine.Reindexer); ok {
			if err := reindexer.RefillIndexes(); err != nil {
				return err
			}
		}
		return withCatalog(work)(tx)
	}
}

// followFile forgets what was read from a file that has since been replaced.
func (s *Site) followFile() error {
	if r, ok := s.db.(engine.Reopener); ok && r.Reopened() != s.file {
		s.file, s.plan, s.targets = r.Reopened(), nil, target.Cache{}
		s.Logger.Infof("The file %s was replaced, and has been opened anew.", s.Database)
	}
	return nil
}

// File differs between two transactions if the database's file was replaced between them.
func (tx *ControlTx) File() int64 { return tx.site.file }

// maxTries is how often a transaction is run while it collides with the application's.
const maxTries = 20

func (s *Site) transact(ctx context.Context, begin func() error, work func(*ControlTx) error) error {
	for try := 1; ; try++ {
		err := s.transactOnce(ctx, begin, work)
		if !errors.Is(err, engine.ErrRetry) || try == maxTries || ctx.Err() != nil {
			return err
		}
	}
}

func (s *Site) transactOnce(ctx context.Context, begin func() error, work func(*ControlTx) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tx := &ControlTx{DB: s.db, Store: s.store, Logger: s.Logger, site: s}
	for _, step := range []func() error{begin, s.followFile, func() error { return work(tx) }, ctx.Err, s.db.Commit} {
		if err := step(); err != nil {
			s.plan = nil
			_ = s.db.Rollback() // The first error is the one that says what happened.
			return err
		}
	}
	return nil
}
