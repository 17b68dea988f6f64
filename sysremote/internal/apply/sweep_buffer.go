package apply

import (
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// bucketSums adds up hashes, each in the bucket that it picks.
type bucketSums struct {
	sums []uint64
	// pending holds hashes with their factors. The buckets are seldom in the processor's cache, which fetches many at once faster.
	pending [][2]uint64
}

func (b *bucketSums) add(hash uint64, times int64) {
	const most = 1024
	if b.pending = append(b.pending, [2]uint64{hash, uint64(times)}); len(b.pending) == most {
		b.all()
	}
}

func (b *bucketSums) all() []uint64 {
	for _, p := range b.pending {
		b.sums[p[0]%sweepBuckets] += p[0] * p[1]
	}
	b.pending = b.pending[:0]
	return b.sums
}

// countedRows is a list of rows of one width, each with a number. Many share an entry of its spool, which costs more than a row.
type countedRows struct {
	chunks *store.Spool
	width  int
	// last is the chunk that is being filled.
	last []byte
}

const chunkBytes = 128 << 10

func (l *countedRows) empty() bool { return l.chunks.Len() == 0 && len(l.last) == 0 }

func (l *countedRows) add(row change.Row, count int64) error {
	if l.last = row.Append(change.Int(count).Append(l.last)); len(l.last) < chunkBytes {
		return nil
	}
	chunk := change.Row{change.Borrow(l.last)}
	l.last = l.last[:0]
	return l.chunks.Add(chunk)
}

// each calls each for every row, which it must not keep.
func (l *countedRows) each(each func(row change.Row, count int64) error) error {
	counted := make(change.Row, 1+l.width)
	for place := range l.chunks.Len() + 1 {
		chunk := change.Row{change.Bytes(l.last)}
		if place < l.chunks.Len() {
			var err error
			if chunk, err = l.chunks.At(place); err != nil {
				return err
			}
		}
		for rest := chunk[0].Bytes(); rest != ""; {
			for i := range counted {
				counted[i], rest, _ = change.CutValue(rest)
			}
			if err := each(counted[1:], counted[0].Int()); err != nil {
				return err
			}
		}
	}
	return nil
}
