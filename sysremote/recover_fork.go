package sysremote

import (
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// inEpoch reports whether a message belongs to the present epoch, which it may begin.
func (in *intake) inEpoch(g *peering, m *message.Message) (bool, error) {
	main := g.main()
	switch epoch := main.Recovery.Epoch; {
	case m.Epoch < epoch:
		// It is old, or its sender was restored to before a recovery, and learns that from the answer.
		main.Owed = main.Owed || !m.Report.Diverged && (m.Report.Probe || m.Report.HasChanges())
		return false, nil
	case m.Epoch > epoch && m.Restart == nil:
		main.Diverge()
		main.Recovery.Epoch, main.Restored = m.Epoch, true
		return false, nil
	case m.Epoch > epoch:
		in.infof("%s was restored, and is recovering.", g.Name)
		wary := main.Restored || main.Recovery.Stage == store.Restarted || main.Recovery.Stage == store.Merging
		next := store.Recovery{Epoch: m.Epoch, Stage: store.Seeking, Wary: wary, AsOf: asOf(g)}
		for _, u := range g.streams {
			resetStream(u, offsets.Mark{})
		}
		main.Recovery = next
		if err := in.store.DropReceived(g.Name); err != nil {
			return false, err
		}
	}
	u := g.open(m.Channel)
	if main.Recovery.Stage == store.Seeking && m.Restart != nil && u.LogReceived.Offset < m.Restart.Offset {
		u.Applied(*m.Restart)
	}
	if g.Consolidated && !recovering(g) && !main.Diverged && !m.Report.Diverged && m.Report.Received.Offset > u.ConfirmSent.Offset {
		main.Recovery.AsOf = max(main.Recovery.AsOf, m.TimeSealed)
	}
	return true, nil
}

// asOf returns when the consolidated site made the last commit or confirmation that a remote has. It is 0 at the other end.
func asOf(g *peering) (last int64) {
	if !g.Consolidated {
		return 0
	}
	last = g.main().Recovery.AsOf
	for _, u := range g.streams {
		if !recovering(g) {
			last = max(last, u.CommitTime)
		}
	}
	return last
}

// seekFork passes over what a restored peer had logged before its backup, and we have applied.
// Once that is done on every channel, our log for it starts afresh. It reports whether it is.
func (b *backlog) seekFork() (found bool, err error) {
	g := b.peering
	found = true
	for _, u := range g.streams {
		past, err := b.passApplied(u)
		if err != nil {
			return false, err
		}
		found = found && past
	}
	if err := b.save(g); err != nil || !found {
		return false, err
	}
	if g.Consolidated {
		return true, b.offerRows()
	}
	for _, u := range g.streams {
		f, err := b.forkOf(u)
		if err == nil {
			err = b.keepRepeated(u, f.repeated)
		}
		if u.Recovery.Skip = f.repeated; err != nil {
			return false, err
		}
	}
	// Nothing of this epoch has been sent, and what follows stands for all of it.
	if err := b.store.DropQueued(g.Name); err != nil {
		return false, err
	}
	g.main().Recovery.Stage = store.Replaying
	if err := b.save(g); err != nil {
		return false, err
	}
	return true, b.recoverer().defineAgain(g.Peer)
}

// passApplied reports whether the stream has come to something new, or has nothing to come.
func (b *backlog) passApplied(u *store.User) (past bool, err error) {
	horizon, err := b.store.Horizon(u.Stream)
	if err != nil {
		return false, err
	}
	c := &cursor{User: u, store: b.store, limit: message.Limit(b.options.MaxUnpacked), tables: b.plan.DescribeWide, read: b.noteRead, lenient: true}
	defer c.close()
	for {
		if err := c.peek(); err != nil {
			return false, err
		}
		if c.head == nil {
			return u.LogReceived.Offset >= u.PeerLogged, b.store.DropApplied(u.Stream, u.LogReceived.Offset)
		}
		applied := c.source().Time < horizon
		if applied {
			// A restored machine's clock may be wrong.
			err = b.keepPassed(c.head.Changes, b.peer+" sent it again after a restore. It is older than this site's record of what it has applied, and was taken to be applied")
		} else if applied = c.head.Commit.Offset == 0; !applied {
			applied, err = b.store.HasHeard(u.Stream, c.head.Commit)
		}
		if !applied || err != nil {
			return err == nil, err
		}
		c.advance(b.now().UnixMilli())
	}
}

// keepPassed keeps changes that are not applied, though it is not certain that they have been.
func (b *backlog) keepPassed(changes []change.Change, reason string) error {
	for _, c := range changes {
		t := b.plan.DescribeWide(c.Table)
		if t == nil || c.Op > change.Delete {
			continue
		}
		err := b.store.AddException(store.Exception{
			Time: b.now(), Kind: store.Conflict, Site: b.peer, Table: t.Name, TableID: t.ID, Op: c.Op, Reason: reason,
			Old: store.CellsOf(t, c.Old), New: store.CellsOf(t, c.New),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// offerRows sends a restored consolidated site all that this site has of it, and then the work that it has not
// confirmed. Until that says to resume, its changes are discarded: it sends the whole share once it has merged these rows.
func (b *backlog) offerRows() error {
	g, main := b.peering, b.peering.main()
	word, seen := recoveryWord{Step: stepOffer, AsOf: main.Recovery.AsOf, Had: map[string]int64{}}, offsets.Vector{}
	for _, u := range g.streams {
		f, err := b.forkOf(u)
		if word.Had[u.Channel] = f.repeated; err != nil {
			return err
		}
		for channel, offset := range f.seen {
			seen[channel] = max(seen[channel], offset)
		}
	}
	// Rows may have left the share since the backup, without being deleted.
	word.Wary = main.Recovery.Wary || slices.ContainsFunc(g.streams, func(u *store.User) bool { return u.Swept > u.LogReceived.Offset })
	if main.Defined > main.LogReceived.Offset {
		word.Tables = outlineOf(b.catalog())
	}
	if main.Recovery.Stage = store.Discarding; mute(g.Peer) && word.Tables != nil {
		cause := "it was restored to before a change of this site's share, and this site cannot tell it what that was"
		return &StoppedError{Peer: g.Name, Cause: cause, Remedy: b.extractAgain(g.Peer)}
	}
	if err := b.save(g); err != nil {
		return err
	} else if mute(g.Peer) {
		return b.store.DropQueued(g.Name)
	}
	pending, err := (&apply.Session{DB: b.db, Store: b.store, Plan: b.plan}).Pending(g.streams, seen)
	if err != nil {
		return err
	}
	if err := b.store.DropQueued(g.Name); err != nil {
		return err
	}
	if err := b.recoverer().say(g, word); err != nil {
		return err
	}
	for _, send := range []func(*apply.Session) error{pending.SendRows, pending.SendWork} {
		if err := b.inSession(g.Name, send); err != nil {
			return err
		}
	}
	return b.recoverer().say(g, recoveryWord{Step: stepOffered})
}
