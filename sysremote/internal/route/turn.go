package route

import (
	"errors"
	"slices"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
)

// One LogWriter may serve many peers in turn, so that each of the others gets all their changes in a few blocks.
// A peer's own turn ends a block for that peer alone, since it is not sent its own changes, and a block says how far its log had
// been applied. So it gets a copy of what was collected before its turn, and later a copy of what follows, up to the next cut.

// copyBytesPerPeer weighs those copies against a cut for all peers, which costs each a row in its queue and a frame.
const copyBytesPerPeer = 1 << 10

// Origin names the peer whose changes are being added, if any.
func (l *LogWriter) Origin() string { return l.origin }

// BeginTurn makes a peer the origin, and stores all that is logged for it. The former origin's transactions must have been closed.
func (l *LogWriter) BeginTurn(origin string, now time.Time) error {
	if err := l.endTurn(); err != nil {
		return err
	}
	l.inTurns, l.end.Time = true, max(l.end.Time, now.UnixMilli())
	l.Leaving, l.Recovering, l.Name, l.rights, l.lastCommit = nil, false, change.Name{}, nil, 0
	l.setOrigin(origin)
	if d := l.destinationOfOrigin(); d != nil {
		d.addHeartbeats()
		for _, ch := range d.channels {
			if err := ch.cutFor(origin); err != nil {
				return err
			}
		}
		d.peers = l.peersOf(d.share)
	}
	return l.blocks.drain(0)
}

// EndTurns stores all.
func (l *LogWriter) EndTurns() error {
	if err := l.endTurn(); err != nil {
		return err
	}
	return l.Pause(0)
}

// destinationOfOrigin returns that of the origin's share, or nil if nothing has been collected for it.
func (l *LogWriter) destinationOfOrigin() *destination {
	if share := l.toOrigin.share; share != nil {
		return l.destinations[share.index]
	}
	return nil
}

// endTurn gives the origin back to its share, for what is collected from now on.
func (l *LogWriter) endTurn() error {
	if l.uncommitted {
		return errors.New("a turn has ended inside a transaction of the log")
	}
	l.toOrigin.addHeartbeats()
	if d := l.destinationOfOrigin(); d != nil {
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
