package sysremote

import (
	"context"
	"errors"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// read runs work on one state of the database.
func (s *Site) read(work func() error) error {
	return s.transact(context.Background(), s.db.BeginRead, s.withCatalog(work))
}

// write runs work with the write lock, and commits unless it fails.
func (s *Site) write(ctx context.Context, work func() error) error {
	err := s.transact(ctx, s.db.Begin, s.withCatalog(work))
	if lack, ok := errors.AsType[*engine.PrivilegeError](err); ok {
		return &stopping{error: err, stop: &StoppedError{Cause: lack.Cause, Remedy: lack.Remedy}}
	}
	return err
}

// A stopping error keeps its own words, but stops the peer whose changes it is met in.
type stopping struct {
	error
	stop *StoppedError
}

func (e *stopping) Unwrap() error { return e.stop }

// tries is how often a transaction is run while it collides with the application's.
const tries = 20

// transact may run work more than once, so work must keep nothing from a run that was rolled back.
func (s *Site) transact(ctx context.Context, begin, work func() error) error {
	for try := 1; ; try++ {
		if err := s.transactOnce(ctx, begin, work); !errors.Is(err, engine.ErrRetry) || try == tries || ctx.Err() != nil {
			return err
		}
	}
}

func (s *Site) transactOnce(ctx context.Context, begin, work func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, step := range []func() error{begin, work, ctx.Err, s.db.Commit} {
		if err := step(); err != nil {
			s.plan = nil
			_ = s.db.Rollback() // The first error is the one that says what happened.
			return err
		}
	}
	return nil
}

// withCatalog first reloads the catalog, if another process has changed it.
func (s *Site) withCatalog(work func() error) func() error {
	return func() error {
		stamp, err := s.store.Stamp()
		if err != nil {
			return err
		}
		if s.plan == nil || stamp != s.stamp {
			c, err := s.store.Catalog()
			if err != nil {
				return err
			}
			s.db.Capture().Use(captured(c))
			if s.plan, err = route.NewPlan(c, s.db, s.store, s.options.Logger); err != nil {
				return err
			}
			s.stamp = stamp
		}
		return work()
	}
}

func captured(c *catalog.Catalog) (tables []*catalog.Table) {
	for _, t := range c.Tables {
		if t.Captured {
			tables = append(tables, t)
		}
	}
	return tables
}
