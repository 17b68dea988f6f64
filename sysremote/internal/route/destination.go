package route

import (
	"cmp"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// Blocks are cut at maxBlockBytes before compression. With many destinations they are cut
// smaller, down to minBlockBytes, so that all unfinished blocks together stay within maxBufferedBytes.
const (
	maxBlockBytes    = 384 << 10
	minBlockBytes    = 16 << 10
	maxBufferedBytes = 12 << 20
	// envelopeBytes is enough for what a message adds to a block.
	envelopeBytes = 400
)

// A destination is the peers that get the same blocks, which are encoded and stored once for them all.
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
	// A block is cut at blockBytes. One that holds a commit is cut at messageBytes already, so that it fits one message.
	blockBytes, messageBytes int
	// inTransaction is set while the present transaction concerns these peers, and restating while rows wait to be restated.
	inTransaction, restating bool
	// restatingTables holds the tables of the rows that this LogWriter has been given to restate.
	restatingTables map[change.TableID]bool
}

func (l *LogWriter) newDestination(name string, share *Share, peers []string) *destination {
	limit := l.messageLimit
	for _, peer := range l.plan.sizeLimited {
		if slices.Contains(peers, peer.Name) {
			limit = min(limit, peer.MaxMessage)
		}
	}
	d := &destination{log: l, name: name, share: share, peers: peers, restatingTables: map[change.TableID]bool{}}
	d.openChannels(l.plan.arrangementOf(share))
	d.blockBytes = min(max(maxBufferedBytes/(max(len(l.plan.shares), 1)*len(d.channels)), minBlockBytes), maxBlockBytes)
	// Mail takes a third more than the bytes that it carries.
	d.messageBytes = min(d.blockBytes, limit*7/10-envelopeBytes)
	return d
}

// destinationOf returns a share's peers without the origin. That is why no change goes back to where it came from.
func (l *LogWriter) destinationOf(share *Share) *destination {
	if l.destinations[share.index] == nil {
		peers := slices.DeleteFunc(slices.Clone(share.peers), func(peer string) bool { return peer == l.origin })
		l.destinations[share.index] = l.newDestination("share of "+share.peers[0], share, peers)
	}
	return l.destinations[share.index]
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
	for _, c := range entries {
		if d.log.Recovering && c.Op <= change.Delete {
			c.Flags |= change.Recovered
		}
		if d.share == nil || !d.share.named {
			c.Name = change.Name{}
		} else if c.Op <= change.Delete && d != d.log.toOrigin {
			c.Name = d.log.Name
		}
		ch.builder.Add(c)
	}
	if ch.builder.HasCommit() && ch.builder.Len() > d.messageBytes {
		if err := d.cutBlock(ch); err != nil {
			return err
		}
	}
	if ch.builder.Len() >= d.blockBytes {
		return d.cutBlock(ch)
	}
	return nil
}

// commit ends the transaction with one offset on all channels that have a part of it.
func (d *destination) commit(atomic bool) error {
	end := d.log.end
	d.inTransaction = false
	var flags change.Flags
	if atomic && d.share.upward {
		flags = change.Atomic
	}
	for _, ch := range d.channels {
		if !ch.inTransaction {
			continue
		}
		ch.builder.Commit(end.Offset, end.Time, flags)
		mustCut := ch.cutAtCommit || ch.builder.Len() >= d.messageBytes
		ch.inTransaction, ch.cutAtCommit, ch.lastCommit = false, false, end.Offset
		if mustCut {
			if err := d.cutBlock(ch); err != nil {
				return err
			}
		}
	}
	return nil
}

// cutBlock makes a block of what a channel has collected, up to its last commit if it has one.
func (d *destination) cutBlock(ch *channelBuffer) error {
	l, draft := d.log, ch.builder.Take()
	mark := offsets.Mark{Offset: cmp.Or(draft.Commit, l.end.Offset), Tag: l.tag}
	entry := store.Entry{Mark: mark, Committed: draft.Commit != 0, Changes: draft.Changes, Time: l.end.Time}
	ch.cutAtCommit = ch.cutAtCommit || !entry.Committed
	return l.blocks.write(pendingBlock{channel: ch.name, peers: d.peers, entry: entry}, draft)
}

// flush makes blocks of all that some channels have collected.
func (d *destination) flush(channels ...*channelBuffer) error {
	for _, ch := range channels {
		for ch.builder.Len() > 0 {
			if err := d.cutBlock(ch); err != nil {
				return err
			}
		}
	}
	return nil
}

// A blockWriter compresses blocks on other cores, and stores them in order.
type blockWriter struct {
	plan    *Plan
	pending []pendingBlock
}

type pendingBlock struct {
	channel string
	peers   []string
	entry   store.Entry
	encoded chan []byte
}

func (w *blockWriter) write(b pendingBlock, draft message.Draft) error {
	b.encoded = make(chan []byte, 1)
	go func() { b.encoded <- draft.Encode(b.entry.Mark.Tag, w.plan.Describe) }()
	w.pending = append(w.pending, b)
	return w.drain(2)
}

// drain stores blocks until no more than keep are pending.
func (w *blockWriter) drain(keep int) error {
	for len(w.pending) > keep {
		b := w.pending[0]
		w.pending = w.pending[1:]
		if err := w.plan.store.Log.Append(b.channel, b.peers, b.entry, <-b.encoded); err != nil {
			return err
		}
	}
	return nil
}
