package recovery

import (
	"fmt"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/restore"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// FindFork passes over what a restored peer had logged before its backup, and this site has applied. Once that
// is done on every channel, our log for the peer starts afresh. It reports whether it is. onRead is told the bytes read.
func FindFork(tx *site.Tx, p *peers.State, onRead func(int)) (found bool, err error) {
	found = true
	for _, st := range p.Streams {
		past, err := skipApplied(tx, st, onRead)
		if err != nil {
			return false, err
		}
		found = found && past
	}
	if err := peers.Save(tx.ControlTx, p); err != nil || !found {
		return false, err
	}
	a := actor{tx: tx, peer: p, seen: offsets.Vector{}}
	if found, err := a.findRestart(); err != nil || !found {
		return false, err
	}
	if err := tx.Store.Recoveries.Edit(p.Name, func(notes *store.RecoveryNotes) { notes.Relays = a.got.Relays }); err != nil {
		return false, err
	}
	return true, a.handle(restore.Event{Kind: restore.Forked, Partial: a.got.Partial})
}

// findRestart looks ahead for the step that ends what the peer sends again, and for how far the peer had applied our log by then.
func (a *actor) findRestart() (found bool, err error) {
	err = preview(a.tx, a.peer.Main(), func(c *backlog.Cursor) (bool, error) {
		for channel, offset := range c.Position().Seen {
			a.seen[channel] = max(a.seen[channel], offset)
		}
		if from, is := c.Instruction(); is && from.Op == change.Recover {
			in, err := readInstruction(from.Blob)
			if err != nil {
				return false, err
			}
			// The backup has the end of an earlier recovery that has not come here, and so all that this site has of the lost log.
			if in.Kind == stepResume && !in.More && in.Epoch != 0 {
				for _, st := range a.peer.Streams {
					st.Recovery.Reached, st.Recovery.Position = 0, 0
				}
			}
			// One of an earlier epoch may have been waiting in the backup.
			if in.Kind == stepRestart && (in.Epoch == 0 || in.Epoch == Epoch(a.peer)) {
				a.got, found = in, true
			}
		}
		return !found, nil
	})
	return found, err
}

// skipApplied reports whether the stream has come to something new, or has nothing to come.
func skipApplied(tx *site.Tx, st *store.StreamState, onRead func(int)) (past bool, err error) {
	horizon, err := tx.Store.AppliedTags.Horizon(st.Stream)
	if err != nil {
		return false, err
	}
	notes, err := tx.Store.Recoveries.Get(st.Peer)
	if err != nil {
		return false, err
	}
	c := backlog.NewCursor(tx.ControlTx, st, backlog.Options{Tables: tx.Plan.DescribeWide, Skipping: true, OnRead: onRead})
	defer c.Close()
	for {
		if err := c.Peek(); err != nil {
			return false, err
		}
		if c.Head == nil {
			return peers.HasAll(st, st.LogReceived.Offset), tx.Store.Inbox.DropApplied(st.Stream, st.LogReceived.Offset)
		}
		if applied, err := wasApplied(tx, c, max(horizon, notes.Offered)); !applied || err != nil {
			return err == nil, err
		}
		c.Advance(tx.Now())
	}
}

// wasApplied reports whether the cursor's head is to be passed over. Tags tell that of the commits since a time.
func wasApplied(tx *site.Tx, c *backlog.Cursor, since int64) (known bool, err error) {
	isPiece := c.Head.Commit.Offset == 0
	if !isPiece {
		if known, err = tx.Store.AppliedTags.Has(c.Stream.Stream, c.Head.Commit); known || err != nil {
			return known, err
		}
	}
	// A restored machine's clock may be wrong. So older changes are kept, and no step of the recovery is passed over for its age.
	if from, is := c.Instruction(); c.Position().Time >= since || is && from.Op == change.Recover {
		return isPiece, nil
	}
	return true, keepSkipped(tx, c.Stream.Stream, c.Head.Changes, "It is older than this site's record of what it has applied")
}

// keepSkipped makes exceptions of changes that are not applied, though it is not certain that they have been.
func keepSkipped(tx *site.Tx, stream store.Stream, changes []change.Change, why string) error {
	peer, expander := stream.Peer, backlog.NewExpander(tx.ControlTx, stream.Channel, tx.Plan.DescribeWide)
	reason := fmt.Sprintf("%s sent it again after a restore. %s, and was taken to be applied", peer, why)
	for _, c := range changes {
		t := tx.Plan.DescribeWide(c.Table)
		if t == nil || c.Op > change.Delete {
			continue
		}
		if left, err := expander.ExpandLast(&c, peer, tx.Now()); err != nil {
			return err
		} else if !left {
			continue
		}
		err := tx.Store.Exceptions.Add(store.Exception{
			Time: tx.Now(), Kind: store.Conflict, Site: peer, Table: t.Name, TableID: t.ID, Op: c.Op, Reason: reason,
			Old: store.CellsOf(t, c.Old), New: store.CellsOf(t, c.New),
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// preview calls visit for a stream's next transactions while it returns true, and leaves the stream where it is.
func preview(tx *site.Tx, st *store.StreamState, visit func(*backlog.Cursor) (bool, error)) error {
	c := backlog.NewCursor(tx.ControlTx, new(*st), backlog.Options{Tables: tx.Plan.DescribeWide, Skipping: true})
	defer c.Close()
	for {
		if err := c.Peek(); err != nil || c.Head == nil {
			return err
		}
		if more, err := visit(c); !more || err != nil {
			return err
		}
		c.Advance(time.Time{})
	}
}
