package apply

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"iter"
	"slices"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/memory"
	"example.org/dbremote/sysremote/internal/message"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

const (
	// maxSummaryBytes and maxDecodedBytes bound a LogCache. Past maxFilterBytes, summaries go without filters.
	maxSummaryBytes = 24 << 20
	maxFilterBytes  = 16 << 20
	maxDecodedBytes = 16 << 20
	// A block of up to smallBlock changes is kept decoded once it is summed up.
	smallBlock = 512
)

// A LogCache keeps what was read of this site's log, so that a block which many peers have not seen is read once for them all.
// The zero value is empty.
type LogCache struct {
	// plan is what the names were made by. A rollback, which may take blocks back, leads to a new one.
	plan                       *route.Plan
	summaries                  map[blockKey]*blockSummary
	decoded                    map[blockKey]*decodedBlock
	summaryBytes, decodedBytes int
	// reused and hashes are memory for summing up a large block.
	reused message.Block
	hashes []uint64
}

// A blockKey is the same only for the same content. A block's id alone is used again after pruning.
type blockKey struct {
	id, size int64
	mark     offsets.Mark
}

func keyOf(e store.Entry) blockKey {
	if e.Committed {
		e.Mark.Offset = 0 // Blocks that have the same segment may end with different commits.
	}
	return blockKey{id: e.Block, size: e.Size, mark: e.Mark}
}

func (c *LogCache) use(plan *route.Plan) {
	if c.plan != plan {
		*c = LogCache{plan: plan, summaries: map[blockKey]*blockSummary{}, decoded: map[blockKey]*decodedBlock{}}
	}
}

func (c *LogCache) decode(log store.Log, e store.Entry, into *message.Block, tables message.Tables) error {
	encoded, err := log.Block(e)
	if err != nil {
		return err
	}
	if err := into.Decode(memory.Bytes(encoded), tables, true); err != nil {
		return fmt.Errorf("the log cannot be read at offset %d: %w", e.Mark.Offset, err)
	}
	return nil
}

func (c *LogCache) summaryOf(log store.Log, e store.Entry) (*blockSummary, error) {
	s := c.summaries[keyOf(e)]
	if s != nil {
		return s, nil
	}
	block, err := c.readNames(log, e)
	if err != nil {
		return nil, err
	}
	s = c.summarize(block, e.Mark.Offset)
	if c.summaryBytes += 256 + 8*len(s.filter); c.summaryBytes > maxSummaryBytes {
		clear(c.summaries)
		c.summaryBytes = maxFilterBytes
	}
	c.summaries[keyOf(e)] = s
	return s, nil
}

// readNames returns a block with at least the values that names are made of. It is valid until the next call.
func (c *LogCache) readNames(log store.Log, e store.Entry) (*message.Block, error) {
	if e.Changes <= smallBlock {
		d, err := c.decodedOf(log, e)
		if err != nil {
			return nil, err
		}
		return &d.Block, nil
	}
	if err := c.decode(log, e, &c.reused, c.describeNames); err != nil {
		return nil, err
	}
	// A row with NULL in its key is known by all its values.
	for _, tx := range c.reused.Transactions {
		for i := range tx.Changes {
			entry, t := &tx.Changes[i], c.plan.Table(tx.Changes[i].Table)
			if t != nil && len(t.Key) > 0 && (entry.Old != nil && !t.Keyed(entry.Old) || entry.New != nil && !t.Keyed(entry.New)) {
				return &c.reused, c.decode(log, e, &c.reused, c.plan.Describe)
			}
		}
	}
	return &c.reused, nil
}

// describeNames describes a table so that a lenient decoder drops the columns which are in no name.
func (c *LogCache) describeNames(id change.TableID) *catalog.Table {
	t := c.plan.Table(id)
	if t == nil || len(t.Key) == 0 {
		return c.plan.Describe(id)
	}
	narrow := *t.Table
	narrow.Columns = slices.Clone(t.Columns)
	for i := range narrow.Columns {
		isTarget := func(r *route.Reference) bool { return slices.Contains(r.Targets, i) }
		if !slices.Contains(t.Key, i) && !slices.ContainsFunc(t.ReferredBy, isTarget) {
			narrow.Columns[i].ID = 0
		}
	}
	return &narrow
}

// A decodedBlock is a block whose entries can be found by name.
type decodedBlock struct {
	message.Block
	names []namedEntry
}

// A namedEntry says where in a block an entry is that has a name with this hash.
type namedEntry struct {
	hash       uint64
	tx, change int32
}

func (c *LogCache) isDecoded(e store.Entry) bool { return c.decoded[keyOf(e)] != nil }

func (c *LogCache) decodedOf(log store.Log, e store.Entry) (*decodedBlock, error) {
	d := c.decoded[keyOf(e)]
	if d != nil {
		return d, nil
	}
	d = new(decodedBlock)
	if err := c.decode(log, e, &d.Block, c.plan.Describe); err != nil {
		return nil, err
	}
	const blockBytes, entryBytes = 4 << 10, 128
	size := blockBytes
	var names []string
	for n, tx := range d.Transactions {
		for i, entry := range logEntries(c.plan, tx.Changes) {
			size += entryBytes + entry.changes[0].Old.Size() + entry.changes[len(entry.changes)-1].New.Size()
			names, _ = entry.appendNames(names[:0])
			for _, name := range names {
				d.names = append(d.names, namedEntry{hash: hashOf(name), tx: int32(n), change: int32(i)})
			}
		}
	}
	if c.decodedBytes += size; c.decodedBytes > maxDecodedBytes {
		clear(c.decoded)
		c.decodedBytes = size
	}
	if size <= maxDecodedBytes {
		c.decoded[keyOf(e)] = d
	}
	return d, nil
}

// A logEntry is one change of the log, or the delete and the insert that stand for a key change. table is nil if the site has none.
type logEntry struct {
	table   *route.Table
	changes []change.Change
}

func firstEntry(plan *route.Plan, changes []change.Change) logEntry {
	t := plan.Table(changes[0].Table)
	if t != nil && startsKeyChange(t, changes) {
		return logEntry{table: t, changes: changes[:2]}
	}
	return logEntry{table: t, changes: changes[:1]}
}

// logEntries yields the entries of a transaction, each with the position of its first change.
func logEntries(plan *route.Plan, changes []change.Change) iter.Seq2[int, logEntry] {
	return func(yield func(int, logEntry) bool) {
		for i := 0; i < len(changes); {
			entry := firstEntry(plan, changes[i:])
			if !yield(i, entry) {
				return
			}
			i += len(entry.changes)
		}
	}
}

// appendNames adds at least the names whose history the entry bears on. plain is set if it is an update that leaves all names as they are.
func (e logEntry) appendNames(names []string) (_ []string, plain bool) {
	t, first, last := e.table, &e.changes[0], &e.changes[len(e.changes)-1]
	switch {
	case t == nil || first.Op > change.BeginSweep:
		return names, false
	case first.Op == change.BeginSweep:
		return append(names, sweepName(t)), false
	case first.Op == change.Ask:
		return append(names, askName(t, first.Old)), false
	case first.Old != nil:
		names = append(names, t.RowName(first.Old))
	}
	if last.New == nil {
		return names, false
	}
	setsName := func(r *route.Reference) bool { return setsAny(last, r.Targets) }
	if first.Op == change.Update && t.Keyed(first.Old) && !setsAny(first, t.Key) && !slices.ContainsFunc(t.ReferredBy, setsName) {
		return names, true
	} else if len(t.ReferredBy) == 0 {
		return append(names, t.RowName(writtenRow(last))), false
	}
	return append(names, t.Names(writtenRow(last))...), false
}

// A blockSummary says which tables a block has entries on, and which names it may have.
type blockSummary struct {
	// lastWrite and lastTableWide are as in an UnseenIndex.
	lastWrite, lastTableWide map[change.TableID]offsets.Offset
	ranges                   nameRanges
	filter                   store.Filter
	names                    int
}

var nameSeed = maphash.MakeSeed()

func hashOf(name string) uint64 { return maphash.String(nameSeed, name) }

// filterKey keeps the names of plain updates apart from the others.
func filterKey(hash uint64, plain bool) uint64 {
	if plain {
		return ^hash
	}
	return hash
}

// summarize takes for a transaction that goes on in the next block the block's own offset: no commit lies between.
func (c *LogCache) summarize(block *message.Block, end offsets.Offset) *blockSummary {
	s := &blockSummary{lastWrite: map[change.TableID]offsets.Offset{}}
	var names []string
	var plain bool
	c.hashes = c.hashes[:0]
	for _, tx := range block.Transactions {
		at, written := cmp.Or(tx.Commit.Offset, end), everyTable
		for _, entry := range logEntries(c.plan, tx.Changes) {
			switch op, id := entry.changes[0].Op, entry.changes[0].Table; {
			case op == change.Pass || op == change.Define || op == change.Recover:
				s.noteTableWide(everyTable, at)
			case entry.table == nil:
			case op == change.BeginSweep || op == change.EndSweep:
				s.noteTableWide(id, at)
			case op <= change.Restate && id != written:
				s.lastWrite[id], written = at, id
			}
			names, plain = entry.appendNames(names[:0])
			for _, name := range names {
				s.ranges.add(nameRange{table: entry.table.ID, plain: plain, first: name, last: name})
				c.hashes = append(c.hashes, filterKey(hashOf(name), plain))
			}
		}
	}
	if s.names = len(c.hashes); c.summaryBytes < maxFilterBytes {
		s.filter = store.NewFilter(s.names)
		for _, hash := range c.hashes {
			s.filter.Add(hash)
		}
	}
	return s
}

func (s *blockSummary) noteTableWide(id change.TableID, at offsets.Offset) {
	if s.lastTableWide == nil {
		s.lastTableWide = map[change.TableID]offsets.Offset{}
	}
	s.lastTableWide[id] = at
}

// mayHave reports whether the block may have a name in a plain update, or else in any other entry.
func (s *blockSummary) mayHave(name string, hash uint64, plain bool) bool {
	return (s.filter == nil || s.filter.MayHave(filterKey(hash, plain))) && s.ranges.cover(name, plain)
}

// A nameRange spans the names that one table has in plain updates, or else in the other entries.
type nameRange struct {
	table       change.TableID
	plain       bool
	first, last string
}

type nameRanges []nameRange

func (all *nameRanges) add(more nameRange) {
	for i := range *all {
		if r := &(*all)[i]; r.table == more.table && r.plain == more.plain {
			r.first, r.last = min(r.first, more.first), max(r.last, more.last)
			return
		}
	}
	*all = append(*all, more)
}

func (all *nameRanges) cover(name string, plain bool) bool {
	return slices.ContainsFunc(*all, func(r nameRange) bool { return r.plain == plain && r.first <= name && name <= r.last })
}
