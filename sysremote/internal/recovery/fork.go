package recovery

import (
	"fmt"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/backlog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/schema"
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
	if p.Consolidated {
		return true, offerRows(tx, p)
	}
	for _, st := range p.Streams {
		f, err := forkOf(tx, st)
		if err != nil {
			return false, err
		}
		if err := keepRepeated(tx, st, f.repeated); err != nil {
			return false, err
		}
		st.Recovery.Skip = f.repeated
	}
	// Nothing of this epoch has been sent, and the share that will be restated stands for all that is queued.
	if err := tx.Store.Log.DropQueued(p.Name); err != nil {
		return false, err
	}
	p.Main().Recovery.Stage = store.Replaying
	if err := peers.Save(tx.ControlTx, p); err != nil {
		return false, err
	}
	return true, schema.ResendDefinition(tx, p.Peer)
}

// skipApplied reports whether the stream has come to something new, or has nothing to come.
func skipApplied(tx *site.Tx, st *store.StreamState, onRead func(int)) (past bool, err error) {
	horizon, err := tx.Store.AppliedTags.Horizon(st.Stream)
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
		applied := c.Position().Time < horizon
		if applied {
			// The changes are kept, since a restored machine's clock may be wrong.
			err = keepSkipped(tx, st.Peer, c.Head.Changes, "It is older than this site's record of what it has applied")
		} else if applied = c.Head.Commit.Offset == 0; !applied {
			applied, err = tx.Store.AppliedTags.Has(st.Stream, c.Head.Commit)
		}
		if !applied || err != nil {
			return err == nil, err
		}
		c.Advance(tx.Now())
	}
}

// keepSkipped makes exceptions of changes that are not applied, though it is not certain that they have been.
func keepSkipped(tx *site.Tx, peer string, changes []change.Change, why string) error {
	reason := fmt.Sprintf("%s sent it again after a restore. %s, and was taken to be applied", peer, why)
	for _, c := range changes {
		t := tx.Plan.DescribeWide(c.Table)
		if t == nil || c.Op > change.Delete {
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

// A fork is where one stream of a restored peer's log leaves the one that this site had applied.
type fork struct {
	// seen is how far the peer had applied our log.
	seen offsets.Vector
	// repeated is how many of the next changes were applied before, as they had been captured before the backup.
	repeated int64
}

// forkOf describes the fork at which a stream stands.
func forkOf(tx *site.Tx, st *store.StreamState) (f fork, err error) {
	var checksums []byte
	var tag offsets.Tag
	err = preview(tx, st, func(c *backlog.Cursor) (bool, error) {
		if f.seen == nil {
			f.seen = c.Position().Seen
		}
		if commit := c.Head.Commit; commit.Offset != 0 && tag == 0 {
			tag = commit.Tag
		} else if commit.Offset != 0 && commit.Tag != tag {
			return false, nil
		}
		checksums = backlog.AppendChecksums(checksums, c.Head.Changes)
		return tag == 0 || len(checksums) < backlog.MaxChecksumBytes, nil
	})
	if err != nil || tag == 0 {
		return f, err
	}
	earlier, err := tx.Store.AppliedTags.ChecksumsLike(st.Stream, tag)
	for _, known := range earlier {
		f.repeated = max(f.repeated, int64(commonPrefix(known, checksums)/backlog.ChecksumSize))
	}
	if f.repeated*backlog.ChecksumSize == backlog.MaxChecksumBytes {
		tx.Logger.Warnf("The backup of %s holds %d or more writes that its agent had not logged. "+
			"Any beyond those are applied a second time.", st.Peer, f.repeated)
	}
	return f, err
}

func commonPrefix(a string, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// keepRepeated keeps the changes that will be skipped, since the last of them may only be equal to one made after the backup.
func keepRepeated(tx *site.Tx, st *store.StreamState, left int64) error {
	return preview(tx, st, func(c *backlog.Cursor) (bool, error) {
		changes := c.Head.Changes[:min(int(left), len(c.Head.Changes))]
		left -= int64(len(changes))
		return left > 0, keepSkipped(tx, st.Peer, changes, "It had been captured before the backup")
	})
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
