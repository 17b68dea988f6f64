package replay

import (
	"context"
	"sync/atomic"
	"time"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/dependency"
	"example.org/dbremote/sysremote/internal/prewrite"
	"example.org/dbremote/sysremote/internal/site"
)

const (
	// A worker writes for between these times before it commits.
	minBatchTime, maxBatchTime = 2 * site.TimeSlice, 4 * site.TimeSlice
	// minSharedTime is the least work that pays for further connections.
	minSharedTime = 300 * time.Millisecond
	// maxPlannedBytes bounds the changes of one lane that are held in memory.
	maxPlannedBytes = 16 << 20
)

// A position is a place between two of a lane's transactions.
type position struct {
	// transactions counts them from where the reading began.
	transactions int64
	// commits has the last one of each of the lane's streams.
	commits []offsets.Mark
}

// A workBatch is consecutive transactions of a lane, which one worker applies and commits together.
type workBatch struct {
	lane     *lane
	from, to position
	// streamed is set if the worker has the lane to itself. It then reads the transactions as it writes them, for one time slice.
	streamed bool
	// Otherwise early can be written at once, and late only when previous is committed. overtaken is set if that alters their order.
	early, late []change.Change
	overtaken   bool
	previous    *workBatch

	ctx    context.Context
	cancel context.CancelFunc
	// done is closed once it is committed, or else err says why not.
	done chan struct{}
	err  error
	// applied is the work of the rules. writing is how long the worker has written, and judging how long the rules have taken.
	applied          *applyTx
	writing, judging time.Duration
	// interrupted is set if a streamed batch has stopped short of a change that only the main connection can apply.
	interrupted bool
	// hasWriter is set while its worker shuts out the other agents, and deadlocked if it was given up for holding a lock.
	hasWriter, deadlocked atomic.Bool
}

// A plannedTransaction is one that was read into memory.
type plannedTransaction struct {
	changes []change.Change
	end     position
}

// planBatches cuts the next transactions of a slow lane into batches for some workers, up to waves for each.
// Each will catch up before it commits, which must stay a small part of its time. It returns none if that would gain too little.
func planBatches(tx *site.Tx, peer string, l *lane, workers, waves int, catchingUp time.Duration) ([]*workBatch, error) {
	p, set, err := l.load(tx, peer)
	if err != nil {
		return nil, err
	}
	reader, err := newLookahead(tx, p, set, tx.Site().Forker())
	if err != nil {
		return nil, err
	}
	defer reader.close()
	batchTime := min(max(time.Duration(4*workers)*catchingUp, minBatchTime), maxBatchTime)
	start, perWave := reader.position(), workers*int(max(batchTime/l.changeTime, 1))
	read, total := readTransactions(reader, waves*perWave)
	if time.Duration(total)*l.changeTime < minSharedTime {
		return nil, nil
	}
	count := min((total+perWave-1)/perWave, waves) * workers
	tracker := dependency.NewTracker(tx.Plan, workers, l.cautious)
	batches, planned, late := []*workBatch{{lane: l, from: start}}, 0, 0
	for _, t := range read {
		b := batches[len(batches)-1]
		if planned*count >= total*len(batches) && len(t.changes) > 0 {
			b = &workBatch{lane: l, from: b.to, previous: b}
			batches = append(batches, b)
			tracker.NextBatch()
		}
		waits, err := tracker.Add(t.changes)
		if err != nil {
			return nil, err
		}
		if b.to, planned = t.end, planned+len(t.changes); waits {
			b.late, late = append(b.late, t.changes...), late+len(t.changes)
		} else {
			b.early, b.overtaken = append(b.early, t.changes...), b.overtaken || len(b.late) > 0 && len(t.changes) > 0
		}
	}
	// The first batch and all that is late run one after the other. A single worker is there to let other lanes run beside it.
	if inTurn := len(batches[0].early) + late; workers > 1 && 4*inTurn > 3*total {
		return nil, nil
	}
	return batches, nil
}

// readTransactions reads until it has about limit changes, and returns how many. It stops
// before a transaction that is too large, or at which anything is wrong: the main connection will meet that too.
func readTransactions(reader *lookahead, limit int) (read []plannedTransaction, total int) {
	var present []change.Change
	bytes := 0
	reader.enough = func() bool { return total >= limit }
	reader.deliver = func(changes []change.Change) error {
		for _, c := range changes {
			bytes += c.Old.Size() + c.New.Size()
		}
		if present = append(present, changes...); bytes > maxPlannedBytes {
			return prewrite.ErrUnforeseen
		}
		return nil
	}
	for {
		if next, err := reader.step(); next != goOn || err != nil {
			return read, total
		}
		read, total = append(read, plannedTransaction{changes: present, end: reader.position()}), total+len(present)
		present = nil
	}
}
