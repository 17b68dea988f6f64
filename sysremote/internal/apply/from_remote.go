package apply

import (
	"maps"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/route"
)

// A remote is what this site knows of the one whose changes it applies.
type remote struct {
	name   string
	share  *route.Share
	rights *route.Rights
	makers *route.Makers
	unseen *UnseenIndex
	// seen is how far the remote had applied our log when it made the present changes.
	seen offsets.Vector
	// channel is the one by which they have come. Their tables may have been moved to another since.
	channel string
	// historyLost is set if our log no longer has all entries after seen, so that the remote may be behind on any row.
	historyLost bool
	// resync holds the tables to be restated whole when the session ends.
	resync map[change.TableID]bool
}

// mayBeBehind reports whether the remote may lack changes to a view that our log does not have.
func (r *remote) mayBeBehind(v *route.View) bool { return r.historyLost || v.Stopped() }

// A remoteApplier applies a remote's changes. Each passes through these steps:
//
//  1. It is brought up to date if the schema has changed since (old_schema.go).
//  2. A [remoteWriter] makes it, under the rules for identities, foreign keys, conflicts and holds.
//  3. If that fails, the [remoteTx] holds it, or defers it to the end of its transaction.
type remoteApplier struct {
	session  *Session
	remote   *remote
	holds    *holdRules
	identity *identityRules
	tx       *remoteTx
	// start is the place of the present transaction's first changes, or 0 between two. atomic is known only with its last.
	start   offsets.Offset
	atomic  bool
	early   *earlyChildren
	repeats *repeatRules
	// comparison is set while the remote sends up a whole table, and recovery during the transaction that a restored site merges.
	comparison *tableComparison
	recovery   *recoveryMerge
}

func newRemoteApplier(s *Session, name string, unseen *UnseenIndex) (_ *remoteApplier, err error) {
	r := &remote{name: name, share: s.Plan.Share(name), unseen: unseen, resync: map[change.TableID]bool{}}
	r.rights = route.NewRights(s.Log)
	if r.makers, err = s.Plan.Makers(name); err != nil {
		return nil, err
	}
	holds := &holdRules{session: s, remote: r}
	identity := &identityRules{session: s, remote: r, holds: holds}
	if holds.anyHeld, err = s.Store.Holds.Any(name); err != nil {
		return nil, err
	}
	if identity.anyAlias, err = s.Store.Aliases.Any(name); err != nil {
		return nil, err
	}
	deferred := newDeferredChanges(&s.Store.Temp)
	orphans := &orphanRules{session: s, remote: r, holds: holds, noted: map[change.TableID]bool{}}
	s.parents = &parentRules{session: s, remote: r, identity: identity, orphans: orphans, known: map[string]bool{}}
	s.HeldWhole.grown = false
	children := &childRules{
		session: s, remote: r, deferred: deferred, removedFrom: map[change.TableID]bool{}, keyChanges: s.Store.Temp.SpillMap(),
	}
	writer := &remoteWriter{session: s, remote: r, holds: holds, identity: identity, parents: s.parents, children: children}
	tx := &remoteTx{session: s, holds: holds, writer: writer, deferred: deferred}
	a := &remoteApplier{session: s, remote: r, holds: holds, identity: identity, tx: tx}
	a.early = &earlyChildren{session: s, remote: r, known: map[string]bool{}}
	a.repeats = newRepeatRules(s, r)
	a.setSeen(nil)
	return a, nil
}

func (a *remoteApplier) setSeen(seen offsets.Vector) {
	// In a recovery, one of the two logs has lost what the other site has applied.
	recovering := a.session.isResending() || a.session.Late
	a.remote.seen, a.remote.historyLost = seen, recovering || a.remote.unseen.prunedPast(seen)
}

// see takes how far the remote had applied our log when it made its next changes.
func (a *remoteApplier) see(seen offsets.Vector) error {
	err := a.remote.unseen.refresh(a.session.Plan, seen)
	a.setSeen(seen)
	return err
}

func (a *remoteApplier) Apply(changes []change.Change, from LogPosition) error {
	a.remote.channel = from.Channel
	err := a.see(from.Seen)
	if a.atomic = a.atomic || from.Atomic; err == nil && a.start == 0 {
		err = a.begin(changes, from)
	}
	if err == nil {
		err = a.early.search(changes, from.Continues)
	}
	for i := 0; err == nil && i < len(changes); i++ {
		err = a.applyChange(&changes[i])
	}
	return err
}

// begin starts a transaction, and finds out whether it is known to be held whole.
func (a *remoteApplier) begin(changes []change.Change, from LogPosition) (err error) {
	a.start = from.Commit
	cause := a.session.HeldWhole.causes[a.start]
	if cause == nil && from.Atomic && len(changes) > 1 {
		cause, err = a.findHeld(changes)
	}
	a.tx.holdAll = cause
	return err
}

func (a *remoteApplier) applyChange(c *change.Change) error {
	t := a.session.Plan.Table(c.Table)
	if t == nil {
		return message.ErrDamaged
	} else if t.RecordsMigrations {
		if held, err := a.holdMigrationRecord(t, c); held || err != nil {
			return err
		}
	}
	if isWrite(c) && !mayPredateSchema(t, c) {
		return a.submit(t, c)
	}
	t = a.followRenames(a.translateIDs(t, c), c)
	if c.Op == change.BeginSweep || c.Op == change.Restate || c.Op == change.EndSweep {
		return a.receiveTable(t, c)
	}
	return a.submitOutdated(t, c)
}

// submit applies a write, or answers an Ask, that has the table's present key.
func (a *remoteApplier) submit(t *route.Table, c *change.Change) error {
	if !identifiesRow(t, c) {
		return message.ErrDamaged
	}
	switch anyLeft, err := holdDroppedColumns(a.session, a.remote.name, t, c); {
	case err != nil:
		return err
	case c.Op == change.Ask, !anyLeft:
		// The remote passes over what it is told of a row that it has written since, and counts on an answer to that write.
		return a.answerAsk(t, c.Old)
	case !isWrite(c):
		return nil
	}
	if freed, err := a.holds.onlyFreedSpace(t, c); err != nil {
		return err
	} else if freed {
		return a.answerAsk(t, c.Old)
	}
	c, err := a.withoutRepeats(t, c)
	if c == nil || err != nil {
		return err
	}
	if waits, err := a.early.mustWait(t, c); err != nil {
		return err
	} else if !waits || a.tx.holdAll != nil {
		return a.tx.apply(t, c)
	}
	return a.tx.postpone(t, c)
}

// withoutRepeats returns what this site does not have yet of a write, or nil.
func (a *remoteApplier) withoutRepeats(t *route.Table, c *change.Change) (*change.Change, error) {
	if c.Flags&change.Recovered != 0 && a.session.Recovery.Stage == restore.Merging && a.session.Exact {
		// It was applied here since the restore, and the rows that the remote is about to send are without it.
		if err := a.beginMerge(); err != nil {
			return nil, err
		}
		if err := a.recovery.edits.addWrite(t, c); err != nil {
			return nil, err
		}
		return nil, a.repeats.restate(t, c)
	}
	if may, err := a.repeats.mayRepeat(c); !may || err != nil {
		return c, err
	}
	return a.repeats.rest(t, c)
}

func (a *remoteApplier) beginMerge() (err error) {
	if a.recovery == nil {
		a.recovery, err = newRecoveryMerge(a.session, a.remote)
	}
	return err
}

func (a *remoteApplier) answerAsk(t *route.Table, identity change.Row) error {
	if err := a.session.parents.orphans.noteCrossing(t); err != nil {
		return err
	}
	return a.session.toPeer().Restate(t, identity, false)
}

func (a *remoteApplier) Commit() error {
	start, atomic := a.start, a.atomic
	a.start, a.atomic = 0, false
	if err := a.tx.end(start, atomic); err != nil || a.recovery == nil {
		return err
	}
	ended := a.recovery
	a.recovery = nil
	return ended.close()
}

func (a *remoteApplier) Close() error {
	log := a.session.Log
	if a.session.HeldWhole.grown {
		return ErrRedo
	}
	if err := a.repeats.close(); err != nil {
		return err
	}
	if err := a.session.triggers().finish(); err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(a.remote.resync)) {
		if err := log.ToOrigin().Synchronize(id, 0); err != nil {
			return err
		}
	}
	if err := log.Close(); err != nil || !a.holds.anyHeld && !a.identity.anyAlias {
		return err
	}
	// The new holds and aliases last until the remote has seen the commit that has their answers.
	if err := a.session.Store.Holds.SetAnswerOffset(a.remote.name, log.LastCommit()); err != nil {
		return err
	}
	return a.session.Store.Aliases.SetAnswerOffset(a.remote.name, log.LastCommit())
}
