// Package apply makes a peer's changes in this site's tables: it settles conflicts,
// holds what cannot be applied, and has rows restated until the sites agree.
// docs/conflicts.md gives the rules and their reasons.
package apply

import (
	"errors"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A Session is one database transaction in which a peer's changes are applied.
// The log must have caught up with the tables.
type Session struct {
	DB    engine.DB
	Store *store.Store
	Plan  *route.Plan
	// Log has the peer as its origin.
	Log *route.Log
	Now time.Time
	// Recovery is how far the peer and this site are in one.
	Recovery store.Recovery
	// Held counts the changes that were held.
	Held int64
	// Dangling, if set, is told of every change made.
	Dangling *Dangling
}

// A Source says where in the peer's log some changes stand.
type Source struct {
	Channel string
	// Commit is their transaction's. The pieces of a long one have rising offsets
	// before that, which are above every earlier commit.
	Commit offsets.Offset
	// Time is the commit's, in Unix milliseconds.
	Time int64
	// Seen is how far the peer had applied our log when it logged them.
	Seen offsets.Vector
}

// An Applier applies one peer's transactions in a Session.
type Applier interface {
	// Apply makes changes of the present transaction.
	Apply(changes []change.Change, from Source) error
	// Commit ends the transaction.
	Commit() error
	// Close closes the Log. The peer's LogReceived must be stored by then, as restatements carry it.
	Close() error
}

// From returns the Applier for a peer. unseen belongs to that peer, and may have served earlier sessions.
func (s *Session) From(peer *catalog.Peer, unseen *Unseen) (Applier, error) {
	unseen.stale = true
	server, _ := s.DB.(engine.Server)
	if peer.Consolidated {
		parent := &fromParent{Session: s, unseen: unseen, share: s.Plan.Share(peer.Name)}
		if s.DB.Facts().RoundTrips {
			return &gathering{parent: parent}, nil
		}
		return parent, nil
	}
	holds, err := s.Store.HasHolds(peer.Name)
	return &updating{fromRemote: &fromRemote{
		Session: s, unseen: unseen, share: s.Plan.Share(peer.Name), holds: holds, blind: s.blindTo(unseen, nil),
		parked: newParking(s.Store), batch: batch{server: server}, whole: map[change.TableID]change.Flags{},
	}}, err
}

// record logs what has really happened to a row. Either row may be nil.
func (s *Session) record(t *route.Table, old, updated change.Row, written int64) error {
	c := change.Change{Op: change.Update, Table: t.ID, Old: old, New: updated, Time: written}
	if old == nil {
		c.Op = change.Insert
	} else if updated == nil {
		c.Op = change.Delete
	}
	s.Dangling.note(t, &c)
	return s.Log.Add(&c)
}

func (s *Session) insert(t *route.Table, row change.Row, written int64) error {
	stored, err := t.Insert(row)
	if err != nil {
		return err
	}
	return s.record(t, nil, stored, written)
}

// update gives a stored row the values of set that it does not have yet.
func (s *Session) update(t *route.Table, stored, set change.Row, written int64) error {
	_, err := s.rewrite(t, stored, set, written)
	return err
}

// rewrite is update, and returns the row as the table has stored it.
func (s *Session) rewrite(t *route.Table, stored, set change.Row, written int64) (updated change.Row, err error) {
	if stored.Matches(set) {
		return stored, nil
	}
	if rows, rewrites := t.Rows.(engine.Rewriting); rewrites {
		updated, err = rows.Rewrite(t.Identity(stored), difference(stored, set))
	} else {
		_, err = t.Update(t.Identity(stored), difference(stored, set))
	}
	if err != nil {
		return nil, err
	}
	if updated == nil {
		updated = stored.With(set)
	}
	return updated, s.record(t, stored, updated, written)
}

func (s *Session) delete(t *route.Table, stored change.Row) error {
	if _, err := t.Delete(t.Identity(stored)); err != nil {
		return err
	}
	return s.record(t, stored, nil, 0)
}

// difference returns the values of set that row does not have.
func difference(row, set change.Row) change.Row {
	differing := make(change.Row, len(set))
	for i, v := range set {
		if v != row[i] {
			differing[i] = v
		}
	}
	return differing
}

// except keeps a change that was held or has lost, beside the row that stands in its place.
func (s *Session) except(kind, site string, t *route.Table, c *change.Change, kept change.Row, reason string) error {
	if kind == store.Held {
		s.Held++
	}
	return s.Store.AddException(store.Exception{
		Time: s.Now, Kind: kind, Site: site, Table: t.Name, TableID: t.ID, Op: c.Op, Reason: reason,
		Old: store.CellsOf(t.Table, c.Old), New: store.CellsOf(t.Table, c.New), Kept: store.CellsOf(t.Table, kept),
	})
}

// refusalOf returns the table's refusal, or nil if err is anything else.
func refusalOf(err error) *engine.Refusal {
	refusal, _ := errors.AsType[*engine.Refusal](err)
	return refusal
}

// rowOf returns the row or identity that a change starts from.
func rowOf(c *change.Change) change.Row {
	if c.Old != nil {
		return c.Old
	}
	return c.New
}
