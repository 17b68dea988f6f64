package site

import (
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/store"
)

// A Fork is a further connection to a site's database, on which changes are applied in parallel.
// Its transactions log nothing, and wait for the other agents only to commit.
type Fork struct {
	site   *Site
	db     engine.ForkedDB
	writer Writer
}

// CanFork reports whether the engine allows that.
func (s *Site) CanFork() bool {
	_, can := s.db.(engine.Forker)
	return can
}

// Fork opens one.
func (s *Site) Fork() (*Fork, error) {
	db, err := s.db.(engine.Forker).Fork()
	if err != nil {
		return nil, err
	}
	o := s.Options
	o.Progress = func(Progress) {}
	return &Fork{site: newSite(s.Database, o, db), db: db}, nil
}

// Site returns the site as it is seen on the fork's connection.
func (b *Fork) Site() *Site { return b.site }

// Begin starts a transaction on the snapshot of tx, and with its time slice. tx must commit before [Fork.Run].
func (b *Fork) Begin(tx *Tx) error {
	b.writer = *tx.writer
	b.writer.site = b.site
	return b.db.BeginBeside()
}

// Run runs work in the transaction that Begin started, and commits it.
func (b *Fork) Run(work func(*Tx) error) error {
	begun := func() error { return nil }
	return b.site.transactOnce(b.writer.ctx, begun, withCatalog(func(tx *ControlTx) error {
		return work(&Tx{ControlTx: tx, writer: &b.writer})
	}))
}

// Serialize waits for the other agents' transactions, and must come before any write to the control tables.
// It fails if the catalog has changed, since a new remote may need the changes that were not logged.
func (b *Fork) Serialize() error { return b.db.Rejoin(store.CatalogTable) }

// Rollback ends a transaction that was begun and will not be run.
func (b *Fork) Rollback() { _ = b.db.Rollback() }
