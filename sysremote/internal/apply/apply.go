// Package apply makes a peer's changes in this site's tables. docs/internals/conflicts.md gives the rules and their reasons.
//
// A [Session] is one database transaction, and gives an [Applier] for each direction:
//
//   - A remote's changes are judged (from_remote*.go). identity.go finds the rows that the remote means, picked_id.go settles
//     ids that collide, and foreign_key_*.go keeps children with their parents. conflict.go decides who wins when both sites
//     changed a row, and hold*.go which changes are not applied at all. Whatever loses is kept as an exception (exception.go).
//     Where the remote may now have a row otherwise than this site, the row is restated: its present value is logged for the remote.
//   - The consolidated site's changes are obeyed (from_consolidated*.go). Where that fails, the row is asked for again.
//
// Both need to know what this site had logged that the peer had not seen when it made a change (unseen*.go).
//
// The other files serve rarer events: changes made before a change of schema (old_schema.go), a remote's own rows when its
// share changes (share_change.go) or is first loaded (existing_rows.go), a table that is sent up whole (upload.go)
// or is UPLOAD ONLY (upload_only.go), a
// consolidated site that was restored (recovery_*.go), and verify --repair (repair.go).
package apply

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
	"example.org/dbremote/sysremote/internal/summary"
)

// A Session is one database transaction in which a peer's changes are applied.
// The log must have caught up with the tables.
type Session struct {
	DB    engine.DB
	Store *store.Store
	Plan  *route.Plan
	// Log has the peer as its origin.
	Log *route.LogWriter
	Now time.Time
	// Recovery is the state of the recovery between this site and the peer, if there is one.
	Recovery store.Recovery
	// Scope holds the ranges that the consolidated site's sweeps are limited to, at the end of a recovery.
	Scope summary.Scope
	// Exact is set while a remote's offer is merged that tells which changes it has.
	Exact bool
	// Restoring is set at a restored middle site that has been told what the site above it has.
	Restoring bool
	// Late is set if the changes are those of a remote that has since forgotten them.
	Late bool
	// Held counts the changes that were held.
	Held int64
	// Undone counts, by table, the rows in which the consolidated site has undone a held change of this site's.
	Undone map[string]int64
	// Dangling, if set, is told of every change made.
	Dangling *DanglingCheck
	// HeldWhole is needed for a remote's changes, and outlasts the session.
	HeldWhole *HeldWhole
	// PickID, if set, uses up one of this site's ids for a table with global keys.
	PickID func(*catalog.Table) (int64, error)

	// parents, if set, is told of every change made.
	parents      *parentRules
	triggerRules triggerRules
	memory       Memory
}

// A LogPosition says where in the peer's log some changes stand.
type LogPosition struct {
	Channel string
	// Commit is the offset of their transaction's commit. The earlier pieces of a long
	// transaction have rising offsets between the previous commit and that one.
	Commit offsets.Offset
	// Time is the commit's, in Unix milliseconds.
	Time int64
	// Seen is how far the peer had applied our log when it logged them.
	Seen offsets.Vector
	// Atomic is set if they end a transaction that is to be applied or held whole.
	Atomic bool
	// Continues is set if their transaction goes on in a later block of the log.
	Continues bool
}

// An Applier applies one peer's transactions in a Session.
type Applier interface {
	// Apply makes changes of the present transaction.
	Apply(changes []change.Change, from LogPosition) error
	// Commit ends the transaction.
	Commit() error
	// Close closes the Log. The peer's LogReceived must be stored by then, as restatements carry it.
	// The error may be [ErrRedo].
	Close() error
}

// NewApplier returns the Applier for a peer. unseen belongs to that peer, and may have served earlier sessions.
func (s *Session) NewApplier(peer *catalog.Peer, unseen *UnseenIndex) (Applier, error) {
	unseen.stale, s.triggers().author = true, peer
	if !peer.Consolidated {
		a, err := newRemoteApplier(s, peer.Name, unseen)
		if err != nil || !s.Plan.Batches() {
			return a, err
		}
		return &batchedApplier{session: s, next: a, remote: a}, nil
	}
	a := &consolidatedApplier{session: s, unseen: unseen, writer: newConsolidatedWriter(s, peer.Name)}
	if s.DB.Facts().RoundTrips {
		mayBuffer := func(id change.TableID) bool {
			t := s.Plan.Table(id)
			adds, err := a.mayHaveDifferences(t) // The applier meets the error again.
			return !t.NeedsLog() && !catalog.FiresOnApply(t.Table) && !adds && err == nil
		}
		return &bufferedApplier{next: a, mayBuffer: mayBuffer, ordered: batchedApplier{session: s, next: a}}, nil
	}
	return a, nil
}

// changeTo returns what has really happened to a row. old is nil for an insert.
func changeTo(old, updated change.Row, writtenAt int64) *change.Change {
	if old == nil {
		return &change.Change{Op: change.Insert, New: updated, Time: writtenAt}
	}
	return &change.Change{Op: change.Update, Old: old, New: updated, Time: writtenAt}
}

func (s *Session) log(t *route.Table, c *change.Change) error {
	c.Table = t.ID
	if s.parents != nil {
		s.parents.noteWrite(t, c.Old, c.New)
	}
	s.Dangling.note(t, c)
	return s.Log.Add(c)
}

func (s *Session) insert(t *route.Table, row change.Row, writtenAt int64) (stored change.Row, err error) {
	err = s.triggers().write(t, func() (_ *change.Change, err error) {
		stored, err = t.Rows.Insert(row)
		return changeTo(nil, stored, writtenAt), err
	})
	return stored, err
}

// update gives a stored row the values of set that it does not have yet, and returns the row as the table then has it.
func (s *Session) update(t *route.Table, stored, set change.Row, writtenAt int64) (updated change.Row, err error) {
	if stored.Matches(set) {
		return stored, nil
	}
	err = s.triggers().write(t, func() (_ *change.Change, err error) {
		var found bool
		if rows, rewrites := t.Rows.(engine.Respeller); rewrites {
			updated, err = rows.Rewrite(t.Identity(stored), difference(stored, set))
		} else {
			found, err = t.Rows.Update(t.Identity(stored), difference(stored, set))
		}
		if updated == nil && !found && s.triggers().fires(t) {
			updated = stored // A trigger has skipped the write.
			return nil, err
		} else if updated == nil {
			updated = stored.With(set)
		}
		return changeTo(stored, updated, writtenAt), err
	})
	if err != nil {
		return nil, err
	}
	return updated, nil
}

func (s *Session) delete(t *route.Table, stored change.Row) error { return s.remove(t, stored, 0) }

// evict removes a row that nobody has deleted, and which may live on at the consolidated site.
func (s *Session) evict(t *route.Table, stored change.Row) error {
	if err := s.Memory().noteEvicted(t, stored); err != nil {
		return err
	}
	return s.remove(t, stored, change.Left)
}

func (s *Session) remove(t *route.Table, stored change.Row, flags change.Flags) error {
	skipped := false
	err := s.triggers().write(t, func() (*change.Change, error) {
		found, err := t.Rows.Delete(t.Identity(stored))
		if skipped = !found && s.triggers().fires(t); skipped {
			return nil, err
		}
		return &change.Change{Op: change.Delete, Flags: flags, Old: stored}, err
	})
	if err != nil || !skipped || s.triggers().author.Consolidated {
		return err
	}
	return s.Log.TellOrigin(t, &change.Change{Old: stored})
}

func (s *Session) siteName() string { return s.Plan.Catalog().Site }
