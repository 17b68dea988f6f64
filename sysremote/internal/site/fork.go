package site

import (
	"context"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
)

// Forker returns the site's database if that can write on several connections at once, and otherwise nil.
// All of its methods but Fork must be called within a transaction.
func (s *Site) Forker() engine.Forker {
	forker, _ := s.db.(engine.Forker)
	return forker
}

// A Fork is a site as it is seen on a further connection, on which changes are applied in parallel.
type Fork struct {
	site  *Site
	limit int
}

// Fork returns the Fork on a connection, which stays the caller's to close.
func (w *Writer) Fork(db engine.DB) *Fork {
	o := w.site.Options
	o.Progress = func(Progress) {}
	return &Fork{site: newSite(w.site.Database, o, db), limit: w.limit}
}

// Run runs work once, in a transaction with the given time slice, and commits it. Nothing is caught up:
// before work writes to a control table, it must itself see to what a [Tx] promises.
func (f *Fork) Run(ctx context.Context, slice time.Duration, work func(*Tx) error) error {
	w := &Writer{site: f.site, ctx: ctx, limit: f.limit, deadline: f.site.Now().Add(slice)}
	return f.site.transactOnce(ctx, f.site.db.Begin, withCatalog(func(tx *ControlTx) error { return work(&Tx{ControlTx: tx, writer: w}) }))
}
