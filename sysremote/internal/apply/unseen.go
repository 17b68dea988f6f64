package apply

import (
	"cmp"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// UnseenIndex is an index, by row, of the entries in our log for one peer that the peer had not seen when
// it made its changes. It is started when first asked, which is never if the peer only receives. At first it has
// only a summary of each block (unseen_log.go), and searches those for each name that is asked for (unseen_search.go).
type UnseenIndex struct {
	store  *store.Store
	peer   string
	queues []indexedQueue
	cache  *LogCache
	// rows holds a rowHistory for the name of each row that has been searched for or, once whole is set, of all rows.
	rows   rowHistories
	search unseenSearch
	whole  bool
	// blocks holds, in log order, those that are covered and not yet indexed whole. named is set if any entry has had a name.
	blocks []unseenBlock
	named  bool
	// lastWrite holds the last commit that touched a row of each table.
	lastWrite map[change.TableID]commitRef
	// lastTableWide holds the last commit that may concern all rows of a table, such as a sweep.
	lastTableWide map[change.TableID]commitRef
	// loaded is the commit that ends the peer's first load, if it was invited.
	loaded offsets.Offset
	// started is set once something was asked, and stale if the queues may have grown since.
	started, stale bool
}

// everyTable stands for all tables in lastTableWide.
const everyTable change.TableID = 0

// An indexedQueue is the peer's log on one channel. The index covers it after from, up to covered.
type indexedQueue struct {
	stream                store.Stream
	pruned, from, covered offsets.Offset
	// segments holds those of the blocks in the page that is being covered.
	segments map[int64][]store.Entry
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
	u := &UnseenIndex{store: st, peer: streams[0].Peer, rows: rowHistories{SpillMap: st.Temp.SpillMap()}, cache: new(LogCache)}
	u.lastWrite, u.lastTableWide = map[change.TableID]commitRef{}, map[change.TableID]commitRef{}
	u.search.index = u
	for _, s := range streams {
		u.queues = append(u.queues, indexedQueue{stream: s.Stream, pruned: s.Pruned.Offset, recovery: s.Recovery, below: s.Consolidate == "N"})
	}
	return u
}

// Sharing has a new index use a cache together with those of other peers, one at a time. It returns the index.
func (u *UnseenIndex) Sharing(cache *LogCache) *UnseenIndex {
	u.cache = cache
	return u
}

// Close frees what it holds.
func (u *UnseenIndex) Close() error { return u.rows.Clear() }

func (u *UnseenIndex) empty() bool { return !u.named }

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
	if u.search.onlyUpdated(name) {
		at, err := u.search.lastUpdate(name)
		return u.isAfter(at, seen), err
	}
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
	h, err := u.historyOfName(name)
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
	if err := u.refresh(plan, seen); err != nil {
		return err
	}
	return u.indexAll()
}

// Prepare does the long work that a transaction's first changes will need, until timeIsUp says to pause, and
// reports whether it came to the end. Until it has, no Applier may rely on the index.
func (u *UnseenIndex) Prepare(plan *route.Plan, changes []change.Change, from LogPosition, timeIsUp func() bool) (done bool, err error) {
	u.stale = true
	if err := u.refreshUntil(plan, from.Seen, timeIsUp); err != nil || u.stale {
		return false, err
	}
	if !u.whole && u.named && u.search.wouldOverspend(changes, from.Continues) {
		err = u.indexUntil(timeIsUp)
	}
	return !u.stale, err
}

// refresh makes the index cover all that was logged after seen.
func (u *UnseenIndex) refresh(plan *route.Plan, seen offsets.Vector) error {
	return u.refreshUntil(plan, seen, never)
}

func never() bool { return false }

// queuePage is how many entries of a queue are read at a time, and maxBlocks how many are kept for searching.
const queuePage, maxBlocks = 255, 1 << 16

func (u *UnseenIndex) refreshUntil(plan *route.Plan, seen offsets.Vector, timeIsUp func() bool) (err error) {
	if err := u.startAt(seen); err != nil || !u.stale {
		return err
	}
	u.cache.use(plan)
	if err := u.dropPruned(); err != nil {
		return err
	}
	u.stale = false
	if u.whole {
		if err := u.indexUntil(timeIsUp); err != nil || u.stale {
			return err
		}
	}
	pages := make([][]store.Entry, len(u.queues))
	for i := range pages {
		if pages[i], err = u.nextEntries(i); err != nil {
			return err
		}
	}
	// The queues are merged in log order, since a table may have changed its channel.
	for next := oldest(pages); next >= 0 && !u.stale; next = oldest(pages) {
		if err := u.cover(pages[next][0], next); err != nil {
			return err
		}
		if pages[next] = pages[next][1:]; len(pages[next]) == 0 && cap(pages[next]) == 0 {
			if pages[next], err = u.nextEntries(next); err != nil {
				return err
			}
		}
		if u.whole || len(u.blocks) > maxBlocks {
			if err := u.indexUntil(timeIsUp); err != nil {
				return err
			}
		}
		u.stale = u.stale || oldest(pages) >= 0 && timeIsUp()
	}
	return nil
}

// nextEntries returns a page of the entries that a queue has after those covered. If it has room left, there are no more.
func (u *UnseenIndex) nextEntries(queue int) ([]store.Entry, error) {
	page := make([]store.Entry, 0, queuePage)
	err := u.store.Log.Queue(u.queues[queue].stream, u.queues[queue].covered, func(e store.Entry) (bool, error) {
		e.Seen = nil
		page = append(page, e)
		return len(page) < queuePage, nil
	})
	if err == nil {
		u.queues[queue].segments, err = u.store.Log.Split(page)
	}
	return page, err
}

// oldest returns the position of the page whose first entry comes first in the log, or -1 if all are empty.
func oldest(pages [][]store.Entry) int {
	first := -1
	for i, page := range pages {
		if len(page) > 0 && (first < 0 || page[0].Mark.Offset < pages[first][0].Mark.Offset) {
			first = i
		}
	}
	return first
}

// cover adds the next block of the log. Its segments have different tables, so each is searched by itself, and is then
// read once for all the peers that have it. Only a recovery counts entries in their order across tables.
func (u *UnseenIndex) cover(e store.Entry, queue int) error {
	segments := u.queues[queue].segments[e.Block]
	if segments == nil || u.whole {
		return u.coverSegment(e, queue)
	}
	for _, segment := range segments {
		if err := u.coverSegment(segment, queue); err != nil {
			return err
		}
	}
	return nil
}

func (u *UnseenIndex) coverSegment(e store.Entry, queue int) error {
	s, err := u.cache.summaryOf(u.store.Log, e)
	if err != nil {
		return err
	}
	raise := func(last map[change.TableID]commitRef, to map[change.TableID]offsets.Offset) {
		for id, offset := range to {
			if offset >= last[id].offset {
				last[id] = commitRef{offset: offset, queue: queue}
			}
		}
	}
	raise(u.lastWrite, s.lastWrite)
	raise(u.lastTableWide, s.lastTableWide)
	u.named = u.named || s.names > 0
	u.search.addBlock(s)
	u.blocks, u.queues[queue].covered = append(u.blocks, unseenBlock{entry: e, queue: queue, blockSummary: s}), e.Mark.Offset
	if u.whole {
		return nil
	}
	return u.search.forget()
}

// dropPruned lets go of the blocks that have been pruned since they were covered.
func (u *UnseenIndex) dropPruned() error {
	before := len(u.blocks)
	for i := 0; i < len(u.queues) && len(u.blocks) > 0; i++ {
		q := &u.queues[i]
		first, err := u.store.Log.Holding(q.stream, q.from+1)
		if err != nil {
			return err
		}
		u.blocks = slices.DeleteFunc(u.blocks, func(b unseenBlock) bool {
			gone := b.queue == i && (first.Mark.Offset == 0 || b.entry.Mark.Offset < first.Mark.Offset)
			if gone {
				q.pruned = max(q.pruned, b.entry.Mark.Offset)
			}
			return gone
		})
	}
	if u.whole || len(u.blocks) == before {
		return nil
	}
	return u.search.forget()
}

func (u *UnseenIndex) indexAll() error { return u.indexUntil(never) }

// indexUntil gives up searching, and indexes every entry of the covered blocks. It sets stale if timeIsUp has it pause.
func (u *UnseenIndex) indexUntil(timeIsUp func() bool) error {
	if !u.whole {
		u.whole = true
		if err := u.search.forget(); err != nil {
			return err
		}
	}
	for len(u.blocks) > 0 {
		if err := u.indexBlock(u.blocks[0]); err != nil {
			return err
		}
		if u.blocks = u.blocks[1:]; len(u.blocks) > 0 && timeIsUp() {
			u.stale = true
			break
		}
	}
	return nil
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
		if q.covered, q.sinceFork = q.from, 0; q.recovery.Position != 0 && q.has == nil {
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
	// What the peer has had from a lost log shows only when all entries are counted.
	u.whole = slices.ContainsFunc(u.queues, func(q indexedQueue) bool { return q.recovery.Had > 0 || q.has != nil })
	u.started, u.stale, u.named, u.blocks, u.search = true, true, false, nil, unseenSearch{index: u}
	clear(u.lastWrite)
	return u.search.forget()
}

func (u *UnseenIndex) indexBlock(b unseenBlock) error {
	block := &u.cache.reused
	if err := u.cache.decode(u.store.Log, b.entry, block, u.cache.plan.Describe); err != nil {
		return err
	}
	for _, tx := range block.Transactions {
		at := commitRef{offset: cmp.Or(tx.Commit.Offset, b.entry.Mark.Offset), queue: b.queue}
		u.queues[b.queue].markHad(tx.Changes, at.offset)
		if err := u.indexChanges(tx.Changes, at); err != nil {
			return err
		}
	}
	return nil
}

// indexChanges indexes some changes of one transaction. It may alter their flags.
func (u *UnseenIndex) indexChanges(changes []change.Change, at commitRef) (err error) {
	// The rows of a first load are not new, and a remote that joins with rows may have had them all along.
	for i := 0; at.queue == 0 && at.offset <= u.loaded && i < len(changes); i++ {
		changes[i].Flags |= change.Recovered
	}
	for _, entry := range logEntries(u.cache.plan, changes) {
		switch t, c := entry.table, &entry.changes[0]; {
		case t == nil:
		case len(entry.changes) == 2:
			err = u.rows.indexKeyChange(t, c.Old, entry.changes[1].New, at)
		case c.Op <= change.Restate:
			err = u.rows.indexRows(t, c, at)
		case c.Op == change.Ask:
			err = u.rows.put(askName(t, c.Old), rowHistory{touched: at})
		case c.Op == change.BeginSweep:
			err = u.rows.put(sweepName(t), rowHistory{touched: at})
		}
		if err != nil {
			return err
		}
	}
	return nil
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
