package apply

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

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
	// started is set once something was asked, and stale if the queues may have grown since.
	started, stale bool
}

// everyTable stands for all tables in lastTableWide.
const everyTable change.TableID = 0

// An indexedQueue is the peer's log on one channel. The index covers it after from, up to indexed.
type indexedQueue struct {
	stream                store.Stream
	pruned, from, indexed offsets.Offset
}

// A commitRef is a commit's offset, and the number of the queue that has it.
type commitRef struct {
	offset offsets.Offset
	queue  int
}

// A rowHistory is the last commit that touched a row, the last that created it, and whether it was deleted since.
type rowHistory struct {
	touched, created commitRef
	deleted          bool
	// written holds the columns that any of the indexed commits wrote.
	written columnSet
}

// A columnSet has a bit for each column. Past 64 columns they share bits, so the set may hold too many.
type columnSet uint64

const allColumns columnSet = math.MaxUint64

func (s columnSet) has(column int) bool { return s>>(column%64)&1 != 0 }

func writtenColumns(t *route.Table, c *change.Change) (written columnSet) {
	if c.Op != change.Update || len(rowsOf(t, c)) > 1 {
		return allColumns
	}
	for i, v := range c.New {
		if v.Present() {
			written |= 1 << (i % 64)
		}
	}
	return written
}

// The start of a sweep and an Ask are indexed under these names. No row has one, as no table has the id 0.
func sweepName(t *route.Table) string               { return "\x00sweep " + strconv.Itoa(int(t.ID)) }
func askName(t *route.Table, row change.Row) string { return "\x00" + t.RowName(row) }

// NewUnseenIndex returns an empty index for all streams of a peer. A rollback, or a new stream, makes it invalid.
func NewUnseenIndex(st *store.Store, streams []*store.StreamState) *UnseenIndex {
	u := &UnseenIndex{store: st, peer: streams[0].Peer, rows: st.Temp.SpillMap()}
	u.lastWrite, u.lastTableWide = map[change.TableID]commitRef{}, map[change.TableID]commitRef{}
	for _, s := range streams {
		u.queues = append(u.queues, indexedQueue{stream: s.Stream, pruned: s.Pruned.Offset})
	}
	return u
}

// Close frees what it holds.
func (u *UnseenIndex) Close() error { return u.rows.Clear() }

func (u *UnseenIndex) empty() bool { return u.rows.Empty() }

func (u *UnseenIndex) isAfter(at commitRef, seen offsets.Vector) bool {
	return at.offset > seen[u.queues[at.queue].stream.Channel]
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

// created reports whether the named row was inserted after seen.
func (u *UnseenIndex) created(name string, seen offsets.Vector) (bool, error) {
	h, err := u.history(name)
	return u.isAfter(h.created, seen), err
}

// columnsInFlight returns at least those columns of a row that may differ at the peer because of entries after seen.
func (u *UnseenIndex) columnsInFlight(t *route.Table, identity change.Row, seen offsets.Vector) (columnSet, error) {
	asked, err := u.touched(askName(t, identity), seen)
	anyRow := u.prunedPast(seen) || u.isAfter(u.lastTableWide[t.ID], seen) || u.isAfter(u.lastTableWide[everyTable], seen)
	if err != nil || asked || anyRow {
		return allColumns, err
	}
	h, err := u.history(t.RowName(identity))
	if !u.isAfter(h.touched, seen) {
		return 0, err
	}
	return h.written, err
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
		q.indexed = q.from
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
		for i := range tx.Changes {
			if err := u.indexEntry(plan.Table(tx.Changes[i].Table), &tx.Changes[i], at); err != nil {
				return err
			}
		}
	}
	return nil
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

func (u *UnseenIndex) indexRows(t *route.Table, c *change.Change, at commitRef) error {
	u.lastWrite[t.ID] = at
	// A row that a restored site has recovered is neither new nor gone: the remote may have had it so all along.
	recovered := isWrite(c) && c.Flags&change.Recovered != 0
	for _, row := range rowsOf(t, c) {
		name := t.RowName(row)
		h, err := u.history(name)
		if err != nil {
			return err
		}
		// A row that was deleted, and is then restated as present, is a different row with the same key.
		creates := !recovered && t.Keyed(row) && (c.Op == change.Insert || c.Count > 0 && h.deleted)
		h.touched, h.deleted, h.written = at, h.deleted || !recovered && c.Op == change.Delete, h.written|writtenColumns(t, c)
		names := []string{name}
		if creates {
			h.created, h.deleted, names = at, false, t.Names(c.New)
		}
		for _, name := range names {
			if err := u.put(name, h); err != nil {
				return err
			}
		}
	}
	return nil
}

func (u *UnseenIndex) put(name string, h rowHistory) error {
	return u.rows.Put(name, change.Row{
		change.Int(h.touched.offset), change.Int(h.touched.queue), change.Int(h.created.offset), change.Int(h.created.queue),
		change.Bool(h.deleted), change.Int(int64(h.written)),
	}.Encode())
}

// history returns what put has kept, or the zero rowHistory.
func (u *UnseenIndex) history(name string) (rowHistory, error) {
	content, err := u.rows.Get(name)
	next := func() int64 {
		var v change.Value
		v, content, _ = change.CutValue(content)
		return v.Int()
	}
	nextRef := func() commitRef { return commitRef{offset: offsets.Offset(next()), queue: int(next())} }
	return rowHistory{touched: nextRef(), created: nextRef(), deleted: next() != 0, written: columnSet(next())}, err
}
