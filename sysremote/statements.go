package sysremote

import (
	"context"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/statement"
)

// Exec runs administration statements, all or none, and logs what remotes need to
// follow them. It returns sentences for the person who gave them.
func (s *Site) Exec(ctx context.Context, statements string) (notes []string, err error) {
	w := s.shift(ctx, 0)
	w.despite = true // A statement may be the way to take a changed table out.
	passed := false
	err = w.caughtUp(func() error {
		known := captured(s.catalog())
		found, err := s.surveyor().survey()
		if err != nil {
			return err
		}
		if !found.changed {
			found.next = s.catalog().Clone()
		}
		next := found.next
		effects, err := statement.Run(statements, next, checker{s.db, s.options.HasLink})
		if err != nil {
			return err
		}
		synchronize := map[string][]change.TableID{}
		for _, subscription := range effects.Synchronize {
			for _, a := range next.Articles(next.Publication(subscription.Publication)) {
				synchronize[subscription.Remote] = append(synchronize[subscription.Remote], a.Table)
			}
		}
		if found.changed {
			if s.surveyor().judge(&found); found.obstacle != nil {
				return found.obstacle
			}
		}
		m := w.mending(found)
		m.how.carried, m.how.synchronize = false, synchronize
		if err := m.run(); err != nil {
			return err
		}
		notes, passed = effects.Notes, len(effects.Passthrough) > 0
		for _, given := range effects.Passthrough {
			more, err := w.passDown(given)
			if notes = append(notes, more...); err != nil {
				return err
			}
		}
		caveats, err := s.newCaveats(known)
		notes = append(notes, caveats...)
		return err
	})
	if err == nil && passed && s.db.Facts().LogCapture {
		// The statements are committed, so a failure here is only the next run's to make good.
		_ = s.shift(ctx, 0).caughtUp(func() error { return nil })
	}
	return notes, err
}

// newCaveats returns the caveats of all captured tables, if any of them was not captured before.
func (s *Site) newCaveats(before []*catalog.Table) ([]string, error) {
	now := captured(s.catalog())
	if !slices.ContainsFunc(now, func(t *catalog.Table) bool {
		return !slices.ContainsFunc(before, func(known *catalog.Table) bool { return known.ID == t.ID })
	}) {
		return nil, nil
	}
	return s.db.Schema().Caveats(now)
}

// Dump returns the site's present topology as statements.
func (s *Site) Dump() (statements string, err error) {
	err = s.read(func() error {
		// Statements go by the names that the database has, whether or not a run has seen them.
		found, err := s.surveyor().survey()
		if err != nil {
			return err
		}
		if !found.changed || found.obstacle != nil {
			found.next = s.catalog()
		}
		statements = statement.Dump(found.next)
		return nil
	})
	return statements, err
}

// A checker has the database judge the expressions in statements, and the caller their links.
type checker struct {
	db      engine.DB
	hasLink func(name string) bool
}

func (c checker) HasLink(name string) bool { return c.hasLink == nil || c.hasLink(name) }

func (c checker) Condition(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Condition(sql)
	return err
}

func (c checker) Label(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Label(sql)
	return err
}

func (c checker) Resolver(t *catalog.Table, sql string) error {
	_, err := c.db.Rows(t).Resolver(sql)
	return err
}
