package recovery

import (
	"fmt"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A restore shows in two ways. A message has an epoch that this site does not know, which [CheckEpoch] sees.
// Or it confirms, or continues from, a commit whose tag is not the one in this site's log: [KnowsCommit] and
// the cursor of package backlog look that up, and package offsets then marks the stream as diverged.

// KnowsCommit reports whether the log for a stream has a commit that the peer confirms, under the same tag.
func KnowsCommit(tx *site.ControlTx, stream store.Stream, commit offsets.Mark) (bool, error) {
	entry, err := tx.Store.Log.Holding(stream, commit.Offset)
	return entry.Block != 0 && entry.Mark.Tag == commit.Tag, err
}

// CheckEpoch reports whether an authentic message belongs to the present epoch, which it may begin. The caller saves p.
func CheckEpoch(tx *site.ControlTx, p *peers.State, m *message.Message) (current bool, err error) {
	main := p.Main()
	switch {
	case m.Epoch < Epoch(p):
		// The message is old, or its sender was restored to before a recovery, and learns that from our answer.
		main.Owed = main.Owed || !m.Report.Diverged && (m.Report.Probe || m.Report.HasChanges())
		return false, nil
	case m.Epoch > Epoch(p) && m.Restart == nil:
		// The peer has been through a recovery that this site has forgotten.
		main.Diverge()
		main.Recovery.Epoch, main.Restored = m.Epoch, true
		return false, nil
	case m.Epoch > Epoch(p):
		if err := enterEpoch(tx, p, m.Epoch); err != nil {
			return false, err
		}
	}
	st := p.Open(m.Channel)
	if SeekingFork(p) && m.Restart != nil && st.LogReceived.Offset < m.Restart.Offset {
		st.Applied(*m.Restart)
	}
	inStep := !InProgress(p) && !main.Diverged && !m.Report.Diverged
	if p.Consolidated && inStep && m.Report.Received.Offset > st.ConfirmSent.Offset {
		main.Recovery.AsOf = max(main.Recovery.AsOf, m.TimeSealed)
	}
	return true, nil
}

// enterEpoch takes up the epoch that a restored peer has begun.
func enterEpoch(tx *site.ControlTx, p *peers.State, epoch int64) error {
	tx.Logger.Infof("%s was restored, and is recovering.", p.Name)
	restoredToo := p.Main().Restored || stageOf(p) == store.Restarted || stageOf(p) == store.Merging
	next := store.Recovery{Epoch: epoch, Stage: store.Seeking, KeepMissing: restoredToo, AsOf: lastInStep(p)}
	for _, st := range p.Streams {
		resetStream(st, offsets.Mark{})
	}
	p.Main().Recovery = next
	return tx.Store.DropReceived(p.Name)
}

// lastInStep returns when the consolidated site made the last commit or confirmation that this remote has. For a remote it is 0.
func lastInStep(p *peers.State) int64 {
	if !p.Consolidated {
		return 0
	}
	last := p.Main().Recovery.AsOf
	for _, st := range p.Streams {
		if !InProgress(p) {
			last = max(last, st.CommitTime)
		}
	}
	return last
}

func resetStream(st *store.StreamState, from offsets.Mark) {
	st.Restart(from)
	st.Cause, st.Remedy, st.Wait, st.Next, st.Scheduled, st.MovedAt = "", "", store.Wait{}, 0, 0, 0
	st.TimeScheduled, st.Recovery = time.Time{}, store.Recovery{}
}

// Stop says why a peer whose stream has diverged is stopped.
func Stop(c *catalog.Catalog, p *catalog.Peer, st *store.StreamState) *site.StoppedError {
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
