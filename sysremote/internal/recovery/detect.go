package recovery

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A restore shows in three ways. A message has an epoch that this site does not know, which [Hear] sees. Or it confirms,
// or continues from, a commit whose tag is not the one in this site's log. Or it brings commits that were never applied, in
// places that this site has passed. The cursor of package backlog sees some of those, and marks the stream as diverged too.

// Hear takes in an authentic message. It returns the message's stream if it belongs to the present epoch, which it may begin,
// and whether its changes are to be stored. The caller saves p, and then calls [NoteProof].
func Hear(tx *site.ControlTx, p *peers.State, m *message.Message) (st *store.StreamState, wanted bool, err error) {
	r := m.Report
	before, actions := step(p, restore.Event{
		Kind: restore.Heard, Epoch: m.Epoch, Begins: m.Restart != nil, Asks: !r.Diverged && (r.Probe || r.HasChanges()),
		Backlog: p.Any(func(st *store.StreamState) bool { return st.Waiting() }),
	})
	for _, action := range actions {
		switch main := p.Main(); action {
		case restore.Answer:
			main.Owed = true
		case restore.KeepLate:
			if err = keepLate(tx, p.Open(m.Channel), m); r.HasChanges() && !peers.Unreachable(p.Peer) {
				// The peer may have been restored once more, and will then send this again. If it answers in this epoch, it was not.
				main.Request()
				main.Recovery.LateInDoubt = true
			}
		case restore.StopRestored:
			main.Diverge()
			main.Restored = true
		case restore.Enter:
			err = enter(tx, p, before, m.Extra.Promotion != nil && m.Extra.Promotion.Term == m.Epoch)
		case restore.Accept:
			st = p.Open(m.Channel)
			wanted, err = accept(tx, p, st, m)
		}
		if err != nil {
			return nil, false, err
		}
	}
	return st, wanted, nil
}

// accept hands a message to the rules of delivery.
func accept(tx *site.ControlTx, p *peers.State, st *store.StreamState, m *message.Message) (wanted bool, err error) {
	main, r := p.Main(), m.Report
	if SeekingFork(p) && m.Restart != nil && st.LogReceived.Offset < m.Restart.Offset {
		st.Applied(*m.Restart)
	}
	facts := factsOf(p)
	st.Diverged, st.Restored = facts.Diverged, facts.Restored
	entry, err := tx.Store.Log.Holding(st.Stream, r.Received.Offset)
	if err != nil {
		return false, err
	}
	if r.Resend >= st.RereceiveCount && r.Logged < st.Recovery.Missed && !r.Diverged && !st.Diverged {
		st.Diverge()
	}
	if st == main && r.Resend >= st.RereceiveCount {
		main.Recovery.LateInDoubt = false
	}
	confirmed, resends := st.ConfirmSent, st.ResendCount
	wanted = st.Hear(r, entry.Block != 0 && entry.Mark.Tag == r.Received.Tag, tx.Now())
	// A request is answered even if there is nothing to send again, since what it misses may be what this site has forgotten.
	st.Owed = st.Owed || st.ResendCount != resends
	if st.ConfirmSent != confirmed {
		st.Settlement.ConfirmedAt, st.Settlement.ConfirmedAfter = offsets.Offset(m.Extra.End), offsets.Mark{Offset: r.Logged}
		if r.To.Offset == r.Logged {
			st.Settlement.ConfirmedAfter = r.To
		}
		if p.Consolidated && !InProgress(p) {
			main.Recovery.AsOf = max(main.Recovery.AsOf, m.TimeSealed)
		}
	}
	switch {
	case wanted || !r.HasChanges() || st.Restored:
		return wanted, nil
	case r.To.Offset > st.LogReceived.Offset:
		return true, nil // The peer was restored, and this may be the last that is left of what it has forgotten.
	case InProgress(p) && stateOf(p).Stage != restore.Asking:
		return false, nil
	}
	foreign, err := tx.Store.AppliedTags.Foreign(st.Stream, r.To, m.TimeLogged)
	if !foreign || err != nil {
		return false, err
	}
	st.Diverge()
	return false, keepLate(tx, st, m)
}

func keepLate(tx *site.ControlTx, st *store.StreamState, m *message.Message) error {
	if !m.Report.HasChanges() {
		return nil
	}
	st.Recovery.Late = true
	return tx.Store.Late.Add(m, tx.Now())
}

// CheckWaiting is for streams whose stored messages wait for others. If two of them cannot both be of one log, the peer was
// restored, and what they wait for may never come. The caller saves p.
func CheckWaiting(tx *site.Tx, p *peers.State) error {
	for _, st := range p.Streams {
		if InProgress(p) && stateOf(p).Stage != restore.Asking || st.Diverged || !st.Waiting() {
			continue
		}
		ends, err := overlappingEnds(tx, st)
		if err == nil && len(ends) > 0 {
			err = preview(tx, st, func(c *backlog.Cursor) (bool, error) {
				for commit := c.Head.Commit; len(ends) > 0 && ends[0].Offset <= commit.Offset; ends = ends[1:] {
					if ends[0] != commit {
						return false, backlog.ErrDiverged
					}
				}
				return len(ends) > 0, nil
			})
		}
		if errors.Is(err, backlog.ErrDiverged) {
			st.Diverge()
		} else if err != nil {
			return err
		}
	}
	return nil
}

// overlappingEnds returns the last commits of a stream's stored ranges, in order, if any two of those overlap.
func overlappingEnds(tx *site.Tx, st *store.StreamState) (ends []offsets.Mark, err error) {
	ranges, err := tx.Store.Inbox.Passed(st.Stream, math.MaxInt64)
	slices.SortFunc(ranges, func(a, b store.Range) int { return cmp.Compare(a.To.Offset, b.To.Offset) })
	overlap := false
	for i, r := range ranges {
		overlap, ends = overlap || i > 0 && r.From.Offset < ranges[i-1].To.Offset, append(ends, r.To)
	}
	if !overlap {
		return nil, err
	}
	return ends, err
}

// enter takes up the epoch that a restored peer has begun, or a promoted standby.
func enter(tx *site.ControlTx, p *peers.State, before restore.State, promoted bool) error {
	tx.Logger.Infof("%s was restored, and is recovering.", p.Name)
	late, err := tx.Store.Late.TakeAll(p.Name)
	if err != nil {
		return err
	}
	main := p.Main()
	for _, st := range p.Streams {
		r := &st.Recovery
		// In a recovery that has not come to its end, what was applied since is not part of the rows yet.
		if promoted && before.Stage == restore.Awaiting {
			// The top was lost before it had sent the rows that differ, so this site's are still as it has offered them.
			r.Origin, st.Settlement = main.OriginIn(before.Epoch, tx.Catalog().Site, st.Channel), store.Settlement{}
		} else if before.Stage != restore.Seeking && before.Stage != restore.Discarding {
			r.Reached, r.Origin = st.LogReceived.Offset, main.OriginIn(before.Epoch, tx.Catalog().Site, st.Channel)
			if p.Consolidated {
				r.Position, main.Recovery.AsOf = 0, max(main.Recovery.AsOf, st.CommitTime)
			}
		}
		r.Late = r.Late || late
		resetStream(p, st, offsets.Mark{})
	}
	if err := tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { notes.Scope = nil }); err != nil {
		return err
	}
	if err := tx.Store.DiscardedTags.Forget(p.Name); err != nil {
		return err
	}
	return tx.Store.DropReceived(p.Name)
}

func resetStream(p *peers.State, st *store.StreamState, from offsets.Mark) {
	st.Restart(from)
	st.Cause, st.Remedy, st.Wait, st.Next, st.Scheduled, st.MovedAt = "", "", store.Wait{}, 0, 0, 0
	st.TimeScheduled = time.Time{}
	st.Recovery.Missed = 0
	if st.Recovery.Skip, st.Recovery.Had, st.Recovery.Fork = 0, 0, 0; !p.Consolidated {
		st.Standby = store.StreamState{}.Standby
	}
}

// Proved reports whether a peer's messages have shown this site's restore since it was loaded.
func Proved(p *peers.State) bool { return factsOf(p).Restored && !p.Stored(p.Main()).Restored }

// NoteProof tells all peers that one of them has proved this site's restore. They must have been saved.
func NoteProof(tx *site.ControlTx) error {
	if err := Prepare(tx); err != nil {
		return err
	}
	return tellOthers(tx, restore.OtherProved)
}

// tellOthers gives an event to the peers that have not proved this site's restore.
func tellOthers(tx *site.ControlTx, kind restore.Kind) error {
	all, err := peers.Extracted(tx)
	if err != nil {
		return err
	}
	for _, p := range all {
		if !factsOf(p).Restored {
			step(p, restore.Event{Kind: kind})
		}
	}
	return peers.Save(tx, all...)
}

// Prepare has a site that may have been restored keep the closer record of its writes that merging needs.
// The earlier that is, the fewer exceptions a recovery leaves.
func Prepare(tx *site.ControlTx) error {
	if err := tx.LoadCatalog(); err != nil {
		return err
	}
	if err := tx.Store.Notes.Set(store.Note{Kind: store.Restored, Time: tx.Now()}); err != nil {
		return err
	}
	bringsBack := func(p *catalog.Peer) bool { return p.Extracted && !p.Consolidated && p.KeepDays == 0 }
	if c := tx.Catalog(); c.Restored || !slices.ContainsFunc(c.Peers, bringsBack) {
		return nil
	}
	if err := tx.Plan.WatchLogged(); err != nil {
		return err
	}
	if err := tx.EditCatalog(func(c *catalog.Catalog) { c.Restored = true }); err != nil {
		return err
	}
	return tx.LoadCatalog()
}

// Stop says why a peer is stopped whose stream has diverged, or that is paused.
func Stop(c *catalog.Catalog, p *catalog.Peer, st *store.StreamState) *site.StoppedError {
	if !st.Diverged {
		cause := "the database of %s was restored from a backup, and has forgotten whom it has revoked since"
		if !st.Recovery.Paused {
			cause = "%s is asking another peer whether it was restored from a backup, in which case it has forgotten whom it has revoked"
		}
		return &site.StoppedError{
			Peer: p.Name, Cause: fmt.Sprintf(cause, c.Site),
			Remedy: fmt.Sprintf("unless %s is to be revoked again, run: dbremote recover %[1]s", p.Name),
		}
	}
	restored, other, where := c.Site, p.Name, "here"
	if !st.Restored || peers.Unreachable(p) {
		restored, other, where = other, restored, "at "+other
	}
	cause := fmt.Sprintf("the database of %s was restored from a backup or copied, so the two logs no longer agree", restored)
	if peers.Unreachable(p) {
		cause = "one of the two databases was restored from a backup or copied, so their logs no longer agree"
	}
	return &site.StoppedError{Peer: p.Name, Cause: cause, Remedy: fmt.Sprintf("run %s: dbremote recover %s", where, other)}
}
