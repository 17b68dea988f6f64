package route

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// A destination is the peers that get the same entries, which are encoded and stored once for them all:
// the origin, the other peers of a share, or those of an [audience].
type destination struct {
	log *LogWriter
	// name is what the store keeps the destination's pending restatements under.
	name  string
	share *Share
	peers []string
	// channels starts with main, which carries the tables that byTable lacks.
	channels []*channelBuffer
	byTable  map[change.TableID]*channelBuffer
	groups   []*catalog.Group
	// inTransaction is set while the present transaction concerns these peers, and restating while rows wait to be restated.
	inTransaction, restating bool
	// restatingTables holds the tables of the rows that this LogWriter has been given to restate.
	restatingTables map[change.TableID]bool
	// separate holds the destinations of an audience's shares that have left their cohort.
	separate []*destination
}

func (l *LogWriter) newDestination(name string, share *Share, peers []string) *destination {
	d := &destination{log: l, name: name, share: share, peers: peers}
	d.openChannels(l.plan.arrangementOf(share))
	return d
}

// destinationOf returns a share's peers without the origin. That is why no change goes back to where it came from.
func (l *LogWriter) destinationOf(share *Share) *destination {
	switch {
	case l.destinations[share.index] != nil:
	case share.cohort != nil:
		share.cohort.open(l)
	default:
		share.open(l)
	}
	return l.destinations[share.index]
}

func (s *Share) open(l *LogWriter) *destination {
	d := l.newDestination("share of "+s.peers[0], s, s.peers)
	l.destinations[s.index], d.peers = d, s.peersBut(l.origin)
	return d
}

func (s *Share) peersBut(origin string) []string {
	return slices.DeleteFunc(slices.Clone(s.peers), func(peer string) bool { return peer == origin })
}

func newOriginDestination(l *LogWriter) *destination {
	return l.newDestination("peer "+l.origin, l.plan.shareOf[l.origin], []string{l.origin})
}

// join makes the destination part of the present transaction, so that it gets the commit.
func (d *destination) join() {
	if !d.inTransaction {
		d.inTransaction, d.log.joined = true, append(d.log.joined, d)
	}
}

// append adds the entries that one change has become. They are on one table, and no block is cut between them.
func (d *destination) append(entries ...*change.Change) error {
	d.join()
	ch := d.channelOf(entries[0].Table)
	ch.inTransaction = true
	ch.cutter.rank(ch)
	for _, c := range entries {
		if d.log.Recovering && c.Op <= change.Delete {
			c.Flags |= change.Recovered
		}
		if d.share == nil || !d.share.named {
			c.Name = change.Name{}
		} else if c.Op <= change.Delete && d != d.log.toOrigin {
			c.Name = d.log.Name
		}
		if c.Time != 0 && d.log.origin != "" && d != d.log.toOrigin && !d.log.plan.tables[c.Table].Timed {
			c.Time = 0 // It is a random number, which tells captured changes apart after a restore. This one was not captured here.
		}
		ch.builder.Add(c)
	}
	return ch.cutter.added(ch)
}

// commit ends the transaction with one offset on all channels that have a part of it.
func (d *destination) commit(atomic bool) {
	d.inTransaction = false
	var flags change.Flags
	if atomic && d.share.upward {
		flags = change.Atomic
	}
	for _, ch := range d.channels {
		if !ch.inTransaction {
			continue
		}
		ch.commit(d.log.end.Offset, flags)
		if c := ch.cutter; !c.committing {
			c.committing, d.log.committing = true, append(d.log.committing, c)
		}
	}
}

// flush makes blocks of all that it has collected.
func (d *destination) flush() error {
	for _, ch := range d.channels {
		if err := ch.cutter.flush(); err != nil {
			return err
		}
	}
	return nil
}
