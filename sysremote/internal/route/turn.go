package route

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
)

// Turns lets one LogWriter serve many peers, so that each of the others gets all their changes in a few blocks.
// A peer's own turn ends a block for that peer alone, since it is not sent its own changes, and a block says how far its log had
// been applied. So it gets a copy of what was collected before its turn, and later a copy of what follows, up to the next cut.
type Turns struct{ log *LogWriter }

// copyBytesPerPeer weighs those copies against a cut for all peers, which costs each a row in its queue and a frame.
const copyBytesPerPeer = 1 << 10

// NewTurns takes over a LogWriter that has an origin, and to which nothing has been added.
func NewTurns(l *LogWriter) *Turns {
	l.inTurns = true
	return &Turns{log: l}
}

// Log returns the LogWriter for the peer whose turn it is.
func (t *Turns) Log(peer string) (*LogWriter, error) {
	if peer != t.log.origin {
		return nil, fmt.Errorf("the log was opened for %q in the turn of %q", peer, t.log.origin)
	}
	return t.log, nil
}

// Begin makes a peer the origin, and stores all that is logged for it. The former origin's transactions must have been closed.
func (t *Turns) Begin(origin string, now time.Time) error {
	l := t.log
	if err := t.endTurn(); err != nil {
		return err
	}
	l.origin, l.end.Time = origin, max(l.end.Time, now.UnixMilli())
	l.Leaving, l.Recovering, l.Name, l.rights, l.lastCommit = nil, false, change.Name{}, nil, 0
	l.toOrigin = newOriginDestination(l)
	if d := t.originsShare(); d != nil {
		d.addHeartbeats()
		for _, ch := range d.channels {
			if err := ch.cutFor(origin); err != nil {
				return err
			}
		}
		d.peers = d.share.peersBut(origin)
	}
	return l.blocks.drain(0)
}

// End stores all.
func (t *Turns) End() error {
	if err := t.endTurn(); err != nil {
		return err
	}
	return t.log.Pause(0)
}

// originsShare returns the destination of the origin's share, or nil if nothing has been collected for it.
func (t *Turns) originsShare() *destination {
	if share := t.log.toOrigin.share; share != nil {
		return t.log.destinations[share.index]
	}
	return nil
}

// endTurn gives the origin back to its share, for what is collected from now on.
func (t *Turns) endTurn() error {
	l := t.log
	if l.uncommitted {
		return errors.New("a turn has ended inside a transaction of the log")
	}
	l.toOrigin.addHeartbeats()
	if d := t.originsShare(); d != nil {
		// A heartbeat for a commit of this turn must not follow it.
		d.addHeartbeats()
		d.peers = d.share.peers
		for _, ch := range d.channels {
			late := reader{peers: l.toOrigin.peers}
			for _, segment := range ch.segments {
				late.starts = append(late.starts, segment.builder.AfterCommit())
			}
			if slices.ContainsFunc(late.starts, func(p message.Position) bool { return p != message.Position{} }) {
				ch.late = append(ch.late, late)
			}
		}
	}
	return l.toOrigin.flush()
}

// cutFor makes a block of all that waits for one peer. It cuts for the other peers too, once the copies have cost as much as that.
func (ch *channelBuffer) cutFor(peer string) error {
	c, waiting := ch.cutter, 0
	for _, segment := range ch.segments {
		waiting += segment.builder.Len()
	}
	if waiting == 0 {
		return nil
	}
	c.copiedBytes += c.log.blocks.estimate(waiting)
	hadTurn := slices.ContainsFunc(ch.late, func(r reader) bool { return r.peers[0] == peer })
	if hadTurn || c.peers <= 1 || c.copiedBytes > c.peers*copyBytesPerPeer {
		return c.flush()
	}
	return ch.cutCopy([]string{peer}, nil)
}
