// Package sysremote is all that lives in a replicated database. A [Site] takes and
// gives sealed messages as bytes; carrying them is the caller's job.
//
// One run is [Site.Receive] and [Site.Apply], then [Site.Outgoing] and [Site.Sent].
// Each step is durable on its own, so a process may be killed between any two.
package sysremote

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/target"
)

// MainChannel is the channel that carries every table which no other channel names.
const MainChannel = catalog.MainChannel

// Options say how a site is opened. The zero value is fine.
type Options struct {
	// ReadOnly makes every method that would write fail.
	ReadOnly bool
	// BusyTimeout is how long to wait for a locked database. Zero means 10 seconds.
	BusyTimeout time.Duration
	// MaxUnpacked is the most memory, in bytes, that one block of a peer's changes may take when it is unpacked.
	// A larger one stops that peer until the limit is raised. Zero means 256 MiB, or 16 times
	// the block's size in the messages if that is more. Only a huge value comes near it.
	MaxUnpacked int64
	// Logger gets what a person should know at level Warn, and what is done at Info.
	Logger *slog.Logger
	// Progress is called often during long work. It must not call the Site.
	Progress func(Progress)
	// HasLink tells whether a link of that name is configured, so that a statement can be refused. Nil accepts any.
	HasLink func(name string) bool
	// Clock replaces the system's.
	Clock Clock
}

// Progress is how far a task has come. Total is 0 if it is not known.
type Progress struct {
	Task        string
	Done, Total int64
}

// A Clock tells the time, and waits.
type Clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

type systemClock struct{}

func (systemClock) Now() time.Time        { return time.Now() }
func (systemClock) Sleep(d time.Duration) { time.Sleep(d) }

func (o Options) withDefaults() Options {
	if o.BusyTimeout == 0 {
		o.BusyTimeout = 10 * time.Second
	}
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	if o.Progress == nil {
		o.Progress = func(Progress) {}
	}
	if o.Clock == nil {
		o.Clock = systemClock{}
	}
	return o
}

// A Site is a database that has a name and peers. It is safe for concurrent use,
// and other processes may use the database meanwhile. A method that is given a
// context commits nothing more once that has ended.
type Site struct {
	// database is safe to show.
	database string
	options  Options

	// mu is held for the length of each transaction, and guards all below.
	mu    sync.Mutex
	db    engine.DB
	store *store.Store
	// plan is made from the catalog that stamp identifies. It is nil after a rollback.
	plan    *route.Plan
	stamp   store.Stamp
	version int64
	targets target.Cache
}

// Open opens a database that [Init] or [Site.Extract] has made a site.
func Open(database string, o Options) (*Site, error) {
	s, err := connect(database, o, false)
	if err != nil {
		return nil, err
	}
	exists, err := s.store.Exists()
	if err == nil && !exists {
		err = fmt.Errorf("%s is not a dbremote site: make it one with dbremote init, or name the right database with -c", s.database)
	}
	if err == nil {
		err = s.read(func() error { return nil })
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

// Lock keeps other agents off a channel until release is called or the process dies.
// Whoever receives or sends should hold it. If another does, the error is [ErrTaken].
func (s *Site) Lock(channel string) (release func(), err error) {
	channel = catalog.Fold(channel)
	if channel != MainChannel {
		if err := s.read(func() error { return s.findChannel(channel) }); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.db.Lock(channel)
}

// Changed reports, at little cost, whether another connection has committed since it was last called.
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

func (s *Site) catalog() *catalog.Catalog { return s.plan.Catalog() }

func (s *Site) now() time.Time { return s.options.Clock.Now() }

func (s *Site) warnf(format string, args ...any) { s.options.Logger.Warn(fmt.Sprintf(format, args...)) }

func (s *Site) infof(format string, args ...any) { s.options.Logger.Info(fmt.Sprintf(format, args...)) }
