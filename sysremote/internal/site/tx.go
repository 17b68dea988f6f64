package site

import (
	"context"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/target"
)

// A Tx is a write transaction in which the log holds every change made so far, and the catalog describes the
// schema. So the tables are exactly the end of the log, as is needed to read a row for it or to apply a change.
type Tx struct {
	*ControlTx
	// Captured is what catching up found in this transaction.
	Captured Captured

	writer *Writer
	// turns is set while [Tx.InTurns] runs.
	turns *route.Turns
}

// Err is not nil once the caller has given up, so that the transaction will not commit.
func (tx *Tx) Err() error { return tx.writer.ctx.Err() }

// TimeIsUp reports whether the time slice is over, so that long work should go on in another transaction.
func (tx *Tx) TimeIsUp() bool { return tx.writer.timeIsUp() }

// CatchUp does one time slice of logging what this transaction has itself written, and reports whether that was all.
func (tx *Tx) CatchUp() (done bool, err error) { return tx.writer.catchUp(tx) }

// Targets holds what the site has prepared for writing to its targets.
func (tx *Tx) Targets() *target.Cache { return &tx.site.targets }

// SetCatalog stores a catalog that describes the schema as it is now, and makes it the transaction's.
func (tx *Tx) SetCatalog(c *catalog.Catalog) error {
	fingerprint, err := tx.DB.Schema().Fingerprint()
	if err != nil {
		return err
	}
	if err := tx.Store.Catalogs.Set(c, fingerprint); err != nil {
		return err
	}
	stamp, err := tx.Store.Catalogs.Stamp()
	if err != nil {
		return err
	}
	return tx.useCatalog(c, stamp)
}

// OpenLog starts appending to the log. peer names the peer whose changes these are, or to which an answer
// or an instruction is to go. It is empty for this site's own writes.
func (tx *Tx) OpenLog(peer string) (*route.LogWriter, error) {
	if tx.turns != nil {
		return tx.turns.Log(peer)
	}
	return tx.Plan.Open(peer, tx.writer.limit, tx.Now())
}

// InTurns calls turn for one peer after another, while that returns true. What they log shares the log's blocks, and
// is stored at the end. So a turn may log only for its own peer, and may neither read the end of the log nor change the catalog.
func (tx *Tx) InTurns(peers []string, turn func(i int) (goOn bool, err error)) error {
	log, err := tx.OpenLog(peers[0])
	if err != nil {
		return err
	}
	tx.turns = route.NewTurns(log)
	defer func() { tx.turns = nil }()
	for i, goOn := 0, true; goOn && i < len(peers); i++ {
		if err := tx.turns.Begin(peers[i], tx.Now()); err != nil {
			return err
		}
		if goOn, err = turn(i); err != nil {
			return err
		}
	}
	return tx.turns.End()
}

// Log appends what fill gives it as one transaction. peer is as for [Tx.OpenLog].
func (tx *Tx) Log(peer string, fill func(*route.LogWriter) error) error {
	log, err := tx.OpenLog(peer)
	if err != nil {
		return err
	}
	if err := fill(log); err != nil {
		return err
	}
	return log.Close()
}

// InSession is [Tx.Log] for work that also writes rows by the rules of package apply.
func (tx *Tx) InSession(peer string, work func(*apply.Session) error) error {
	return tx.Log(peer, func(log *route.LogWriter) error { return work(tx.NewSession(log)) })
}

// NewSession returns a session that appends to log. That may be nil for one that logs nothing.
func (tx *Tx) NewSession(log *route.LogWriter) *apply.Session {
	return &apply.Session{DB: tx.DB, Store: tx.Store, Plan: tx.Plan, Log: log, Now: tx.Now()}
}

// Install runs the transaction that makes a database a site. No catalog is loaded, and nothing is captured yet.
// As with [Site.Write], work may be run again.
func (s *Site) Install(ctx context.Context, work func(*Tx) error) error {
	return s.transact(ctx, s.db.Begin, s.installing(ctx, work))
}

// InstallOnce is [Site.Install] for work that cannot be run again.
func (s *Site) InstallOnce(ctx context.Context, work func(*Tx) error) error {
	return s.transactOnce(ctx, s.db.Begin, s.installing(ctx, work))
}

func (s *Site) installing(ctx context.Context, work func(*Tx) error) func(*ControlTx) error {
	w := NewWriter(ctx, s, 0, func(*Tx) (bool, error) { return true, nil })
	return func(tx *ControlTx) error { return work(&Tx{ControlTx: tx, writer: w}) }
}
