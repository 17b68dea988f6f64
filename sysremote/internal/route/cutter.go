package route

import (
	"slices"

	"example.org/dbremote/offsets"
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

// A cutter cuts the blocks of one channel: for one destination, or for all shares of a [cohort] at once.
type cutter struct {
	log *LogWriter
	// A block is cut at blockBytes. One that holds a commit is cut at messageBytes already, so that it fits one message.
	// All are cut when the shares' own buffers together have bufferBytes.
	blockBytes, messageBytes, bufferBytes int
	// ofCohort is set if its blocks may have several segments.
	ofCohort bool
	// peers counts those that it cuts for.
	peers int

	// filled holds the buffers that are not empty.
	filled []*channelBuffer
	// These are the bytes in the buffers of audiences, in those of shares, and in the fullest of the latter.
	commonBytes, ownBytes, mostOwnBytes int
	// copiedBytes is what the log has grown by for single peers since the last cut.
	copiedBytes int
	// hasCommit is set if any buffer has one, and committing while the cutter is in the LogWriter's list.
	hasCommit, committing bool
	// cutAtCommit is set if the block must end with the present transaction, as it is an instruction or began in an earlier block.
	cutAtCommit bool
	// lastRank is that of the transaction's last entry, and lastCommon the audience's buffer that it went to, if any.
	lastRank   int64
	lastCommon *channelBuffer
}

func (d *destination) newCutter() *cutter {
	l := d.log
	size := min(max(maxBufferedBytes/(max(len(l.plan.shares), 1)*len(d.channels)), minBlockBytes), maxBlockBytes)
	c := &cutter{log: l, bufferBytes: size, peers: len(d.peers)}
	c.setBlockBytes(size, l.plan.messageLimitOf(d.peers))
	return c
}

// setBlockBytes is given the peers' own limit for messages.
func (c *cutter) setBlockBytes(size, messageLimit int) {
	// Mail takes a third more than the bytes that it carries.
	c.blockBytes, c.messageBytes = size, min(size, min(messageLimit, c.log.messageLimit)*7/10-envelopeBytes)
}

// rank comes before an entry is added to a buffer. No peer gets two shares' buffers, so those need no order among themselves.
func (c *cutter) rank(ch *channelBuffer) {
	if !c.ofCohort {
		return
	}
	common := ch
	if ch.segments != nil {
		common = nil
	}
	if common != c.lastCommon && c.lastRank >= 0 {
		c.lastRank++
	}
	c.lastRank, c.lastCommon = max(c.lastRank, 0), common
	ch.builder.Rank(c.lastRank)
}

// count takes note of what a buffer has collected since it was last counted.
func (c *cutter) count(ch *channelBuffer) {
	size := ch.builder.Len()
	if ch.counted == 0 && size > 0 {
		c.filled = append(c.filled, ch)
	}
	if ch.segments == nil {
		c.commonBytes += size - ch.counted
	} else {
		c.ownBytes, c.mostOwnBytes = c.ownBytes+size-ch.counted, max(c.mostOwnBytes, size)
	}
	ch.counted = size
}

// recount follows the removal of bytes from any of the buffers.
func (c *cutter) recount() {
	filled := c.filled
	c.filled, c.commonBytes, c.ownBytes, c.mostOwnBytes, c.hasCommit = filled[:0], 0, 0, 0, false
	for _, ch := range filled {
		ch.counted, c.hasCommit = 0, c.hasCommit || ch.builder.HasCommit()
		c.count(ch)
	}
}

// size is at least that of the largest block which a cut would make.
func (c *cutter) size() int { return c.commonBytes + c.mostOwnBytes }

// added follows the entries of one change, and cuts if that is due.
func (c *cutter) added(ch *channelBuffer) error {
	if c.count(ch); c.hasCommit && (c.size() > c.messageBytes || c.ownBytes >= c.bufferBytes) {
		if err := c.cut(); err != nil {
			return err
		}
	}
	if c.size() >= c.blockBytes || c.ownBytes >= c.bufferBytes {
		return c.cut()
	}
	return nil
}

// committed follows a commit in all its buffers that have a part of the transaction, and cuts if that is due.
func (c *cutter) committed() error {
	due := c.cutAtCommit || c.size() >= c.messageBytes
	if c.committing, c.cutAtCommit, c.lastRank = false, false, noRank; due {
		return c.cut()
	}
	return nil
}

// noRank is a cutter's lastRank between two transactions.
const noRank = -1

// flush makes blocks of all that is collected.
func (c *cutter) flush() error {
	for len(c.filled) > 0 {
		if err := c.cut(); err != nil {
			return err
		}
	}
	return nil
}

// cut makes blocks of what is collected, up to the last commit if there is one.
func (c *cutter) cut() error {
	l := c.log
	if !c.hasCommit {
		if c.cutAtCommit = true; c.ofCohort {
			l.end.Offset++ // One change may fill several buffers, and no two blocks of a peer may end at the same offset.
		}
	}
	var concerned []*channelBuffer
	for _, ch := range c.filled {
		if ch.builder.HasCommit() != c.hasCommit {
			continue
		}
		if ch.draft = ch.builder.Take(); c.ofCohort && ch.segments != nil && ch.builder.Len() == 0 {
			ch.builder = message.Builder{} // Each of many shares may be the large one once.
		}
		for _, r := range ch.readers {
			if !r.listed {
				r.listed, concerned = true, append(concerned, r)
			}
		}
	}
	batch := &blockBatch{}
	for _, ch := range concerned {
		for _, r := range ch.allReaders() {
			c.addBlock(batch, ch, r)
		}
		ch.listed, ch.late = false, nil
	}
	for _, ch := range c.filled {
		ch.draft = message.Draft{}
	}
	c.recount()
	c.copiedBytes = 0
	return l.blocks.write(batch)
}

// A reader is some peers of a share that get the same block.
type reader struct {
	peers []string
	// starts says where each segment begins for them. It is nil if they get all.
	starts []message.Position
}

func (ch *channelBuffer) allReaders() []reader {
	peers := ch.owner.peers
	if len(ch.late) > 0 {
		late := map[string]bool{}
		for _, r := range ch.late {
			late[r.peers[0]] = true
		}
		peers = slices.DeleteFunc(slices.Clone(peers), func(peer string) bool { return late[peer] })
	}
	if len(peers) == 0 {
		return ch.late
	}
	return append(ch.late, reader{peers: peers})
}

func (c *cutter) addBlock(batch *blockBatch, ch *channelBuffer, r reader) {
	l := c.log
	entry := store.Entry{Mark: offsets.Mark{Tag: l.tag}, Committed: c.hasCommit, Time: l.end.Time}
	var segments []*store.Segment
	for i, source := range ch.segments {
		key := segmentKey{source: source}
		if r.starts != nil {
			key.start = r.starts[i]
		}
		if draft := source.draft.From(key.start); draft.Len() > 0 {
			entry.Mark.Offset, entry.Changes = max(entry.Mark.Offset, draft.Commit), entry.Changes+draft.Changes
			segments = append(segments, batch.segment(key, draft))
		}
	}
	if !entry.Committed {
		entry.Mark.Offset = l.end.Offset
	}
	if segments != nil {
		batch.blocks = append(batch.blocks, store.Block{Channel: ch.name, Peers: r.peers, Entry: entry, Segments: segments})
	}
}

// cutCopy makes blocks of all that waits for some of a buffer's peers, and leaves it there for the others.
func (ch *channelBuffer) cutCopy(peers []string, late []reader) error {
	c := &cutter{log: ch.cutter.log, ofCohort: true}
	own := &channelBuffer{name: ch.name, owner: &destination{peers: peers}, late: late}
	for i, source := range ch.segments {
		segment := own
		if i > 0 {
			segment = &channelBuffer{}
		}
		segment.builder, segment.readers = source.builder.Clone(), []*channelBuffer{own}
		own.segments, c.filled = append(own.segments, segment), append(c.filled, segment)
	}
	c.recount()
	return c.flush()
}
