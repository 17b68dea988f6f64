package route

import (
	"io"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/memory"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/store"
)

// A blockBatch is the blocks of one cut.
type blockBatch struct {
	blocks []store.Block
	// drafts holds what each of their segments is to be made of, and draftBytes its size.
	drafts     map[segmentKey]segmentDraft
	draftBytes int
	// encoded gives the size of all segments, once they are made.
	encoded chan int
}

// A segmentKey is the same for all blocks that have a segment.
type segmentKey struct {
	source *channelBuffer
	start  message.Position
}

type segmentDraft struct {
	draft   message.Draft
	segment *store.Segment
}

func (b *blockBatch) segment(key segmentKey, draft message.Draft) *store.Segment {
	if b.drafts == nil {
		b.drafts = map[segmentKey]segmentDraft{}
	}
	if b.drafts[key].segment == nil {
		b.drafts[key], b.draftBytes = segmentDraft{draft, new(store.Segment)}, b.draftBytes+draft.Len()
	}
	return b.drafts[key].segment
}

// A blockWriter compresses blocks on other cores, and stores them in order.
type blockWriter struct {
	plan    *Plan
	tag     offsets.Tag
	pending []*blockBatch
	// pendingBytes is their size before compression.
	pendingBytes int
	// These sum up what it has stored, before compression and after.
	draftBytes, storedBytes int64
	// wroteHuge is set once it has stored a huge segment.
	wroteHuge bool
}

func (w *blockWriter) write(b *blockBatch) error {
	if len(b.blocks) == 0 {
		return nil
	}
	isHuge := b.draftBytes >= memory.Huge
	if isHuge {
		if err := w.storeHuge(b); err != nil {
			return err
		}
	}
	drafts := b.drafts
	b.drafts, b.encoded = nil, make(chan int, 1)
	go func() {
		size := 0
		for _, d := range drafts {
			d.segment.Bytes = d.draft.Encode(w.tag, w.plan.Describe)
			size += len(d.segment.Bytes)
		}
		b.encoded <- size
	}()
	w.pending, w.pendingBytes = append(w.pending, b), w.pendingBytes+b.draftBytes
	switch {
	case isHuge:
		return w.drain(0)
	case w.pendingBytes < maxBlockBytes:
		return nil // Small blocks wait for others, to be stored in few statements.
	case b.draftBytes > 2*maxBlockBytes:
		return w.drain(1)
	}
	return w.drain(2)
}

// storeHuge encodes the batch's huge drafts straight into the log.
func (w *blockWriter) storeHuge(b *blockBatch) error {
	for key, d := range b.drafts {
		if d.draft.Len() < memory.Huge {
			continue
		}
		err := w.plan.store.Log.AddSegment(d.segment, func(to io.Writer) error { return d.draft.EncodeTo(to, w.tag, w.plan.Describe) })
		if err != nil {
			return err
		}
		delete(b.drafts, key)
		b.draftBytes, w.wroteHuge = b.draftBytes-d.draft.Len(), true
	}
	return nil
}

// drain stores blocks until no more than keep batches are pending.
func (w *blockWriter) drain(keep int) error {
	n := len(w.pending) - keep
	if n <= 0 {
		return nil
	}
	var blocks []store.Block
	for _, b := range w.pending[:n] {
		w.draftBytes, w.storedBytes = w.draftBytes+int64(b.draftBytes), w.storedBytes+int64(<-b.encoded)
		blocks, w.pendingBytes = append(blocks, b.blocks...), w.pendingBytes-b.draftBytes
	}
	w.pending = slices.Delete(w.pending, 0, n)
	return w.plan.store.Log.AppendAll(blocks)
}

// estimate returns what some collected bytes would take in the log, going by those that it has stored.
func (w *blockWriter) estimate(bytes int) int {
	if w.draftBytes == 0 {
		return bytes
	}
	return int(int64(bytes) * w.storedBytes / w.draftBytes)
}
