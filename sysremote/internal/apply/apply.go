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
// share changes (share_change.go) or is first loaded (existing_rows.go), a table that is sent up whole (whole_table.go)
// or is UPLOAD ONLY (upload_only.go), a consolidated site that was restored (recovery_*.go), a site that is made anew
// (unsent*.go), exceptions that are retried (retry.go), and verify --repair (repair.go).
package apply

import (
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/restore"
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

// toPeer logs what is only for the peer whose changes these are.
func (s *Session) toPeer() route.OriginLog { return s.Log.ToOrigin() }

func (s *Session) siteName() string { return s.Plan.Catalog().Site }

// isResending reports whether a recovery has the remote send again what this site may have had before.
func (s *Session) isResending() bool {
	return s.Recovery.Stage == restore.Replaying || s.Recovery.Stage == restore.Merging
}
