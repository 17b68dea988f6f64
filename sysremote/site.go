// Package sysremote is all that lives in a replicated database. A [Site] takes and
// gives sealed messages as bytes; carrying them is the caller's job.
//
// One run is [Site.Receive] and [Site.Apply], then [Site.Outgoing] and [Site.Sent].
// Each step is durable on its own, so a process may be killed between any two.
//
// This package only names the API. The work is done in its internal packages, where each
// type that is declared here as an alias has its fields and methods described.
package sysremote

import (
	"context"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
	"example.org/dbremote/sysremote/internal/site"
)

// MainChannel is the channel that carries every table which no other channel names.
const MainChannel = catalog.MainChannel

type (
	// Options say how a site is opened. The zero value is fine.
	Options = site.Options
	// Progress is how far a task has come.
	Progress = site.Progress
	// A Clock tells the time, and waits.
	Clock = site.Clock
	// A ChannelFilter picks channels by name. Nil picks all.
	ChannelFilter = peers.ChannelFilter
)

// A Site is a database that has a name and peers. It is safe for concurrent use,
// and other processes may use the database meanwhile. A method that is given a
// context commits nothing more once that has ended.
type Site struct{ site *site.Site }

// Open opens a database that [Init], [Site.Extract] or [Join] has made a site.
func Open(database string, o Options) (*Site, error) {
	s, err := site.Open(database, o)
	if err != nil {
		return nil, err
	}
	return &Site{site: s}, nil
}

// Close closes the database.
func (s *Site) Close() error { return s.site.Close() }

// Lock keeps other agents off a channel until release is called or the process dies.
// Whoever receives or sends should hold it. If another does, the error is [ErrTaken].
func (s *Site) Lock(channel string) (release func(), err error) {
	channel = catalog.Fold(channel)
	if channel != MainChannel {
		if err := s.site.Read(func(tx *site.ControlTx) error { return channels.Check(tx.Catalog(), channel) }); err != nil {
			return nil, err
		}
	}
	return s.site.Lock(channel)
}

// LockStick is [Site.Lock] for a [Stick], under a short name for the place where it is.
func (s *Site) LockStick(place string) (release func(), err error) {
	return s.site.Lock("stick." + place)
}

// Changed reports, at little cost, whether another connection has committed since it was last called.
func (s *Site) Changed() (bool, error) { return s.site.Changed() }

// DatabaseName returns how a database may be shown: a path as it is, and a URL without its secrets.
func DatabaseName(database string) string { return engines.Name(database) }

// DatabaseSchemes returns the schemes of the URLs that name a database, in lower case.
func DatabaseSchemes() []string { return engines.Schemes() }

// inTx runs work that has a result in a transaction in which all that was captured is logged.
func inTx[T any](ctx context.Context, s *Site, work func(*site.Tx) (T, error)) (result T, err error) {
	err = schema.NewWriter(ctx, s.site, 0).InTx(func(tx *site.Tx) (err error) {
		result, err = work(tx)
		return err
	})
	return result, err
}
