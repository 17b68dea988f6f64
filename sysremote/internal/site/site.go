// Package site is the connection to one replicated database, and its transactions.
//
// All work on a database happens in a function that is handed a transaction. A [ControlTx] has the
// catalog and the control tables. A [Tx] promises more: every captured change is in the log.
package site

import (
	"errors"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// A Site is an open database. It is safe for concurrent use, and other processes may use the database meanwhile.
type Site struct {
	// Database names the database, without any secret.
	Database string
	Options  Options
	Logger   Logger

	// mu is held for the length of each transaction, and guards all below.
	mu    sync.Mutex
	db    engine.DB
	store *store.Store
	// plan is made from the catalog that stamp identifies. It is nil after a rollback.
	plan    *route.Plan
	stamp   store.Stamp
	version int64
	targets target.Cache
	// file tells apart the files that have been at the database's path.
	file int64
}

// Connect opens a database, which need not be a site yet.
func Connect(database string, o Options) (*Site, error) {
	return connect(database, engine.Options{}, o)
}

// Create is [Connect] for a file that is created if it is missing, no more readable than source.
func Create(database, source string, o Options) (*Site, error) {
	return connect(database, engine.Options{Create: true, Source: source}, o)
}

// OpenDatabase is [Connect] for work that needs neither the catalog nor this package's transactions.
func OpenDatabase(database string, o Options) (engine.DB, error) {
	s, err := Connect(database, o)
	if err != nil {
		return nil, err
	}
	return s.db, nil
}

func connect(database string, how engine.Options, o Options) (*Site, error) {
	o = o.withDefaults()
	how.ReadOnly, how.BusyTimeout = o.ReadOnly, o.BusyTimeout
	db, err := engines.Open(database, how)
	if bad, ok := errors.AsType[*engine.AddressError](err); ok {
		return nil, &UsageError{Reason: bad.Reason}
	} else if err != nil {
		return nil, err
	}
	return newSite(engines.Name(database), o, db), nil
}

func newSite(database string, o Options, db engine.DB) *Site {
	return &Site{Database: database, Options: o, Logger: Logger{o.Logger}, db: db, store: store.New(db)}
}

// Open opens a database that is a site.
func Open(database string, o Options) (*Site, error) {
	s, err := Connect(database, o)
	if err != nil {
		return nil, err
	}
	exists, err := s.store.Exists()
	if err == nil && !exists {
		err = Refusef(NotASite, "%s is not a dbremote site", s.Database)
	}
	if err == nil {
		err = s.Read(func(*ControlTx) error { return nil })
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close closes the database.
func (s *Site) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.db.Close()
}

// Lock keeps other agents from the named work until release is called or the process dies.
// If another has the lock, the error is [engine.ErrLockHeld]. Neither call may be made inside a transaction.
func (s *Site) Lock(name string) (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unlock, err := s.db.Lock(name)
	if err != nil {
		return nil, err
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		unlock()
	}, nil
}

// Changed reports whether another connection has committed since it was last called.
func (s *Site) Changed() (bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	version, err := s.db.Version()
	if err != nil {
		return false, err
	}
	changed := version != s.version
	s.version = version
	return changed, nil
}

// Facts says how the site's engine behaves.
func (s *Site) Facts() engine.Facts { return s.db.Facts() }

// Now returns the time by the site's clock.
func (s *Site) Now() time.Time { return s.Options.Clock.Now() }
