package message

import (
	"slices"

	"github.com/klauspost/compress/zstd"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
)

// A block may be several segments, one after the other. Each is encoded like a whole block, and has some of the tables.
// So a table that many peers get is encoded and stored once, although each peer has other tables of its own.

// MaxSegments is the most segments that a block may have.
const MaxSegments = 64

// rankOp raises the rank of the changes that follow. A transaction's changes are merged in the order of their ranks.
const rankOp = nameOp | 1<<flagShift

// Rank gives the changes that follow their place among those of the other segments. It starts at 0 in each transaction, and only rises.
func (b *Builder) Rank(rank int64) {
	if rank != b.rank {
		b.appendHeader(rankOp, 0, 0, rank-b.rank)
		b.rank = rank
	}
}

// A rankStep raises the rank from the change at this index of its block.
type rankStep struct {
	index int
	by    uint64
}

// splitSegments returns the segments of a block, or nil if it is damaged.
func splitSegments(encoded []byte) (segments [][]byte) {
	for len(encoded) > 0 {
		size := zstdFrameSize(encoded)
		if size == 0 || len(segments) == MaxSegments {
			return nil
		}
		segments, encoded = append(segments, encoded[:size]), encoded[size:]
	}
	return segments
}

// zstdFrameSize returns the size of the zstd frame that data starts with, or 0 if there is no whole one. See RFC 8878, 3.1.1.
func zstdFrameSize(data []byte) int {
	const blockHeaderSize, checksumSize, runLengthBlock = 3, 4, 1
	var header zstd.Header
	if header.Decode(data) != nil || header.Skippable {
		return 0
	}
	size := header.HeaderSize
	for last := false; !last; {
		if len(data)-size < blockHeaderSize {
			return 0
		}
		fields := int(data[size]) | int(data[size+1])<<8 | int(data[size+2])<<16
		content := fields >> 3
		if fields>>1&3 == runLengthBlock {
			content = 1
		}
		size, last = size+blockHeaderSize+content, fields&1 != 0
	}
	if header.HasCheckSum {
		size += checksumSize
	}
	if size > len(data) {
		return 0
	}
	return size
}

// isLarge reports whether a block says that it unpacks to more than largeBlock.
func isLarge(encoded []byte) bool {
	var total uint64
	for _, segment := range splitSegments(encoded) {
		size, _ := statedSize(segment)
		total += min(size, maxBlock)
	}
	return total > largeBlock
}

// A segmentReader goes through the changes of one decoded segment.
type segmentReader struct {
	// rest starts with the present transaction, of which left has the changes from the index next on.
	rest  []Transaction
	left  []change.Change
	next  int
	steps []rankStep
	rank  uint64
}

// head returns the commit of the next transaction, and false if there is none.
func (r *segmentReader) head() (offsets.Mark, bool) {
	if len(r.rest) == 0 {
		return offsets.Mark{}, false
	}
	return r.rest[0].Commit, true
}

// updateRank takes the steps that come before the next change.
func (r *segmentReader) updateRank() {
	for ; len(r.left) > 0 && len(r.steps) > 0 && r.steps[0].index <= r.next; r.steps = r.steps[1:] {
		r.rank += r.steps[0].by
	}
}

// takeRun returns the next changes that have one rank.
func (r *segmentReader) takeRun() []change.Change {
	n := len(r.left)
	if len(r.steps) > 0 {
		n = min(n, r.steps[0].index-r.next)
	}
	run := r.left[:n]
	r.left, r.next = r.left[n:], r.next+n
	r.updateRank()
	return run
}

// decodeSegments decodes each segment, and merges their transactions in the order of their commits.
func (b *Block) decodeSegments(segments [][]byte, tables Tables, lenient bool) error {
	readers, count := make([]*segmentReader, len(segments)), 0
	b.HasLarge = false
	for i, encoded := range segments {
		if i == len(b.segments) {
			b.segments = append(b.segments, new(Block))
		}
		s := b.segments[i]
		s.memory = b.memory
		if err := s.decodeSegment(encoded, tables, lenient); err != nil {
			return err
		}
		b.HasLarge = b.HasLarge || s.HasLarge
		readers[i], count = &segmentReader{rest: s.Transactions, steps: s.rankSteps}, count+len(s.changes)
	}
	if !b.memory.spend(int64(count) * opSize) {
		return b.memory.err()
	}
	b.Transactions, b.changes = b.Transactions[:0], slices.Grow(b.changes[:0], count)
	var present []*segmentReader
	for {
		if present = withOldestCommit(present[:0], readers); len(present) == 0 {
			return nil
		}
		// As in any block, a piece of a transaction is alone, and all commits have one tag.
		if commit, _ := present[0].head(); len(b.Transactions) > 0 {
			if last := b.Transactions[len(b.Transactions)-1].Commit; last.Offset == 0 || commit.Tag != last.Tag {
				return ErrDamaged
			}
		}
		b.mergeTransaction(present)
	}
}

// withOldestCommit appends the readers that have a part of the next transaction.
func withOldestCommit(present, readers []*segmentReader) []*segmentReader {
	var oldest offsets.Mark
	for _, r := range readers {
		switch commit, ok := r.head(); {
		case !ok:
		case len(present) == 0 || commit.Offset < oldest.Offset:
			present, oldest = append(present[:0], r), commit
		case commit == oldest:
			present = append(present, r)
		}
	}
	return present
}

func (b *Block) mergeTransaction(readers []*segmentReader) {
	merged, start := readers[0].rest[0], len(b.changes)
	for _, r := range readers {
		merged.Named = merged.Named || r.rest[0].Named
		r.left, r.rest, r.rank = r.rest[0].Changes, r.rest[1:], 0
		r.updateRank()
	}
	for {
		var lowest *segmentReader
		for _, r := range readers {
			if len(r.left) > 0 && (lowest == nil || r.rank < lowest.rank) {
				lowest = r
			}
		}
		if lowest == nil {
			break
		}
		b.changes = append(b.changes, lowest.takeRun()...)
	}
	merged.Changes = b.changes[start:len(b.changes):len(b.changes)]
	b.Transactions = append(b.Transactions, merged)
}
