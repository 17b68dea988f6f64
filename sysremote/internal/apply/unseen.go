package apply

import (
	"cmp"
	"fmt"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// UnseenIndex is an index, by row, of the entries in our log for one peer that the peer had not seen when
// it made its changes. It is built when first asked, which is never if the peer only receives.
type UnseenIndex struct {
	store  *store.Store
	peer   string
	queues []indexedQueue
	// rows holds a rowHistory for the name of each row.
	rows *store.SpillMap
	// lastWrite holds the last commit that touched a row of each table.
	lastWrite map[change.TableID]commitRef
	// lastTableWide holds the last commit that may concern all rows of a table, such as a sweep.
	lastTableWide map[change.TableID]commitRef
	// tracks counts the rows that have been followed through key changes.
	tracks int64
	// loaded is the commit that ends the peer's first load, if it was invited.
	loaded offsets.Offset
	// started is set once something was asked, and stale if the queues may have grown since.
	started, stale bool
}

// everyTable stands for all tables in lastTableWide.
const everyTable change.TableID = 0

// An indexedQueue is the peer's log on one channel. The index covers it after from, up to indexed.
type indexedQueue struct {
	stream                store.Stream
	pruned, from, indexed offsets.Offset
	// below is set if the peer is a remote.
	below bool
	// recovery is the stream's, if the peer has brought back part of a lost log. has then holds the changes that it had
	// by that way, and sinceFork counts the entries indexed after the last commit that it had.
	recovery  store.Recovery
	has       change.Names
	sinceFork int64
}

// A commitRef is a commit's offset, and the number of the queue that has it.
type commitRef struct {
	offset offsets.Offset
	queue  int
}

// NewUnseenIndex returns an empty index for all streams of a peer. A rollback, or a new stream, makes it invalid.
func NewUnseenIndex(st *store.Store, streams []*store.StreamState) *UnseenIndex {
	u := &UnseenIndex{store: st, peer: streams[0].Peer, rows: st.Temp.SpillMap()}
	u.lastWrite, u.lastTableWide = map[change.TableID]commitRef{}, map[change.TableID]commitRef{}
	for _, s := range streams {
		u.queues = append(u.queues, indexedQueue{stream: s.Stream, pruned: s.Pruned.Offset, recovery: s.Recovery, below: s.Consolidate == "N"})
	}
	return u
}

// Close frees what it holds.
func (u *UnseenIndex) Close() error { return u.rows.Clear() }

func (u *UnseenIndex) empty() bool { return u.rows.Empty() }

func (u *UnseenIndex) isAfter(at commitRef, seen offsets.Vector) bool {
	return at.offset > seen[u.queues[at.queue].stream.Channel]
}

// isLoading reports whether the peer had yet to apply its first load.
func (u *UnseenIndex) isLoading(seen offsets.Vector) bool {
	return seen[u.queues[0].stream.Channel] < u.loaded
}

// prunedPast reports whether some of the log after seen is gone.
func (u *UnseenIndex) prunedPast(seen offsets.Vector) bool {
	return slices.ContainsFunc(u.queues, func(q indexedQueue) bool { return seen[q.stream.Channel] < q.pruned })
}

// touched reports whether the log has an entry on the named row after seen.
func (u *UnseenIndex) touched(name string, seen offsets.Vector) (bool, error) {
	h, err := u.history(name)
	return u.isAfter(h.touched, seen), err
}

// refreshTouched is touched, for callers that have put off building the index until it is needed.
func (u *UnseenIndex) refreshTouched(plan *route.Plan, name string, seen offsets.Vector) (bool, error) {
	if err := u.refresh(plan, seen); err != nil {
		return false, err
	}
	return u.touched(name, seen)
}

// touchedTable reports whether the log has an entry on any row of a table after seen.
func (u *UnseenIndex) touchedTable(id change.TableID, seen offsets.Vector) bool {
	return u.isAfter(u.lastWrite[id], seen)
}

// createdAt returns the last commit after seen since which another row may have a name than before, or 0.
func (u *UnseenIndex) createdAt(name string, seen offsets.Vector) (offsets.Offset, error) {
	h, err := u.history(name)
	if !u.isAfter(h.created, seen) {
		return 0, err
	}
	return h.created.offset, err
}

// writtenUnseen returns at least those columns of the named row that were written after seen.
func (u *UnseenIndex) writtenUnseen(name string, seen offsets.Vector) (columnSet, error) {
	h, err := u.history(name)
	if !u.isAfter(h.touched, seen) {
		return 0, err
	}
	return h.written, err
}

// columnsInFlight returns at least those columns of a row that may differ at the peer because of entries after seen.
func (u *UnseenIndex) columnsInFlight(t *route.Table, identity change.Row, seen offsets.Vector) (columnSet, error) {
	asked, err := u.touched(askName(t, identity), seen)
	anyRow := u.prunedPast(seen) || u.isAfter(u.lastTableWide[t.ID], seen) || u.isAfter(u.lastTableWide[everyTable], seen)
	if err != nil || asked || anyRow {
		return allColumns, err
	}
	return u.writtenUnseen(t.RowName(identity), seen)
}

// Index reads the log after seen now, so that it may be pruned before the index is used.
func (u *UnseenIndex) Index(plan *route.Plan, seen offsets.Vector) error {
	u.stale = true
	return u.refresh(plan, seen)
}

// Prepare indexes the log after seen ahead of need, until timeIsUp says to pause, and
// reports whether it came to the end. Until it has, no Applier may rely on the index.
func (u *UnseenIndex) Prepare(plan *route.Plan, seen offsets.Vector, timeIsUp func() bool) (done bool, err error) {
	u.stale = true
	err = u.refreshUntil(plan, seen, timeIsUp)
	return !u.stale, err
}

// refresh makes the index cover all that was logged after seen.
func (u *UnseenIndex) refresh(plan *route.Plan, seen offsets.Vector) error {
	return u.refreshUntil(plan, seen, func() bool { return false })
}

func (u *UnseenIndex) refreshUntil(plan *route.Plan, seen offsets.Vector, timeIsUp func() bool) (err error) {
	if err := u.startAt(seen); err != nil || !u.stale {
		return err
	}
	u.stale = false
	heads := make([]store.Entry, len(u.queues))
	for i, q := range u.queues {
		if heads[i], err = u.store.Log.Holding(q.stream, q.indexed+1); err != nil {
			return err
		}
	}
	var block message.Block
	// The queues are merged in log order, since a table may have changed its channel.
	for next := oldest(heads); next >= 0 && !u.stale; next = oldest(heads) {
		if err := u.indexBlock(plan, &block, heads[next], next); err != nil {
			return err
		}
		q := &u.queues[next]
		q.indexed = heads[next].Mark.Offset
		if heads[next], err = u.store.Log.Holding(q.stream, q.indexed+1); err != nil {
			return err
		}
		u.stale = oldest(heads) >= 0 && timeIsUp()
	}
	return nil
}

// oldest returns the position of the first entry in log order, or -1 if all are zero.
func oldest(heads []store.Entry) int {
	first := -1
	for i, e := range heads {
		if e.Block != 0 && (first < 0 || e.Mark.Offset < heads[first].Mark.Offset) {
			first = i
		}
	}
	return first
}

// startAt starts the index anew if it begins after seen. That happens at most once
// for each of the peer's channels, since seen never goes back within one.
func (u *UnseenIndex) startAt(seen offsets.Vector) error {
	startsLate := func(q indexedQueue) bool { return !u.started || seen[q.stream.Channel] < q.from }
	if !slices.ContainsFunc(u.queues, startsLate) {
		return nil
	}
	for i := range u.queues {
		q := &u.queues[i]
		if startsLate(*q) {
			q.from = seen[q.stream.Channel]
		}
		if q.indexed, q.sinceFork = q.from, 0; q.recovery.Position != 0 && q.has == nil {
			all, err := u.store.RecoveredOrigins.All(u.peer)
			if q.has = all[q.stream.Channel]; err != nil {
				return err
			}
		}
	}
	if invited, err := u.store.Invitations.Get(u.peer); err != nil {
		return err
	} else if invited != nil && u.queues[0].below {
		u.loaded = invited.Loaded
	}
	u.started, u.stale = true, true
	clear(u.lastWrite)
	return u.rows.Clear()
}

func (u *UnseenIndex) indexBlock(plan *route.Plan, block *message.Block, e store.Entry, queue int) error {
	encoded, err := u.store.Log.Block(e)
	if err != nil {
		return err
	}
	if err := block.Decode([]byte(encoded), plan.Describe, true); err != nil {
		return fmt.Errorf("the log for %s cannot be read at offset %d: %w", u.peer, e.Mark.Offset, err)
	}
	for _, tx := range block.Transactions {
		// For a transaction that goes on in the next block, the block's offset will do: no commit lies between.
		at := commitRef{offset: cmp.Or(tx.Commit.Offset, e.Mark.Offset), queue: queue}
		u.queues[queue].markHad(tx.Changes, at.offset)
		// The rows of a first load are not new, and a remote that joins with rows may have had them all along.
		for i := 0; queue == 0 && at.offset <= u.loaded && i < len(tx.Changes); i++ {
			tx.Changes[i].Flags |= change.Recovered
		}
		for entries := tx.Changes; len(entries) > 0 && err == nil; entries = entries[1:] {
			if t := plan.Table(entries[0].Table); t != nil && startsKeyChange(t, entries) {
				err, entries = u.indexKeyChange(t, entries[0].Old, entries[1].New, at), entries[1:]
			} else {
				err = u.indexEntry(t, &entries[0], at)
			}
		}
	}
	return err
}

// markHad marks the writes as recovered that the peer has had before they were logged for it, in a log that this site has lost.
func (q *indexedQueue) markHad(entries []change.Change, at offsets.Offset) {
	r := &q.recovery
	for i := 0; (r.Had > 0 || q.has != nil) && at > r.Fork && i < len(entries); i++ {
		q.sinceFork++
		if c := &entries[i]; isWrite(c) && (q.from <= r.Fork && q.sinceFork <= r.Had || q.has.Has(c.Name)) {
			c.Flags |= change.Recovered
		}
	}
}

func (u *UnseenIndex) indexEntry(t *route.Table, c *change.Change, at commitRef) error {
	switch {
	case c.Op == change.Pass || c.Op == change.Define || c.Op == change.Recover:
		u.lastTableWide[everyTable] = at
	case t == nil:
	case c.Op <= change.Restate:
		return u.indexRows(t, c, at)
	case c.Op == change.Ask:
		return u.put(askName(t, c.Old), rowHistory{touched: at})
	case c.Op == change.BeginSweep:
		u.lastTableWide[t.ID] = at
		return u.put(sweepName(t), rowHistory{touched: at})
	case c.Op == change.EndSweep:
		u.lastTableWide[t.ID] = at
	}
	return nil
}
