package store

import (
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/memory"
)

// A block is a row of sysremotelog, followed by the rows that sysremotesegment lists for it. Those hold the segments
// that several blocks have, so that each is stored once.
var (
	logTable = engine.ControlTable{
		Name: "sysremotelog", Key: []string{"id"}, Large: true,
		Columns: []engine.ControlColumn{integer("id"), blob("block")},
	}
	segmentTable = engine.ControlTable{
		Name: "sysremotesegment", Key: []string{"block", "segment"}, Index: []string{"segment"},
		Columns: []engine.ControlColumn{integer("block"), integer("segment")},
	}
)

// A Block is to be added to the log for some peers. Its Entry lacks Block, Size and Seen.
type Block struct {
	Channel  string
	Peers    []string
	Entry    Entry
	Segments []*Segment
}

// A Segment is some of a block's bytes. Blocks that are appended together may have the same one.
type Segment struct {
	Bytes []byte
	// id and size are set in place of those by [Log.AddSegment].
	id, size int64
}

func (s Log) lastID() (int64, error) {
	return s.number("SELECT coalesce(max(id), 0) FROM sysremotelog")
}

// Append adds a block of one segment to the log.
func (s Log) Append(channel string, peers []string, e Entry, block []byte) error {
	return s.AppendAll([]Block{{Channel: channel, Peers: peers, Entry: e, Segments: []*Segment{{Bytes: block}}}})
}

// AppendAll adds blocks to the log, in few statements.
func (s Log) AppendAll(blocks []Block) error {
	last, err := s.lastID()
	if err != nil {
		return err
	}
	rows := blockRows{lastID: last, uses: map[*Segment]int{}, ids: map[*Segment]int64{}}
	var peers []string
	for _, b := range blocks {
		peers = append(peers, b.Peers...)
		for _, segment := range b.Segments {
			rows.uses[segment]++
		}
	}
	slices.Sort(peers)
	seen, err := s.seen(slices.Compact(peers))
	if err != nil {
		return err
	}
	var queue []change.Row
	for _, b := range blocks {
		id, size := rows.add(b.Segments)
		for e := b.Entry; len(b.Peers) > 0; b.Peers = b.Peers[1:] {
			queue = append(queue, Stream{Peer: b.Peers[0], Channel: b.Channel}.args(
				change.Int(e.Mark.Offset), change.Int(int64(e.Mark.Tag)), change.Bool(e.Committed), change.Int(id),
				change.Int(size), change.Int(e.Changes), change.Int(e.Time), change.String(seen[b.Peers[0]])))
		}
	}
	for _, row := range rows.large {
		if err := s.insertInPieces(row[0], row[1].Bytes()); err != nil {
			return err
		}
	}
	if err := s.insert(logTable, rows.small...); err != nil {
		return err
	}
	if err := s.insert(segmentTable, rows.segments...); err != nil {
		return err
	}
	// An offset that is queued twice must fail, so this is no upsert.
	return s.insert(queueTable, queue...)
}

// largeRowBytes is the size from which a row of the log has a statement to itself, since engines limit a statement's size.
const largeRowBytes = 64 << 10

// blockRows collects the rows that store some blocks.
type blockRows struct {
	lastID int64
	// uses counts the blocks that have each segment, and ids holds the rows of those that several have.
	uses                   map[*Segment]int
	ids                    map[*Segment]int64
	small, large, segments []change.Row
}

// add returns the id and the size of a block.
func (r *blockRows) add(segments []*Segment) (id, size int64) {
	var own []byte
	var shared []int64
	for _, segment := range segments {
		switch size += segment.size + int64(len(segment.Bytes)); {
		case segment.id != 0:
			shared = append(shared, segment.id)
		case r.uses[segment] > 1:
			if r.ids[segment] == 0 {
				r.ids[segment] = r.addRow(segment.Bytes)
			}
			shared = append(shared, r.ids[segment])
		case own == nil:
			own = slices.Clip(segment.Bytes)
		default:
			own = append(own, segment.Bytes...)
		}
	}
	if own == nil && len(shared) == 1 {
		return shared[0], size
	}
	id = r.addRow(own)
	for _, segment := range shared {
		r.segments = append(r.segments, change.Row{change.Int(id), change.Int(segment)})
	}
	return id, size
}

func (r *blockRows) addRow(bytes []byte) int64 {
	r.lastID++
	if row := (change.Row{change.Int(r.lastID), change.Borrow(bytes)}); len(bytes) < largeRowBytes {
		r.small = append(r.small, row)
	} else {
		r.large = append(r.large, row)
	}
	return r.lastID
}

// seen returns how far each peer's log is applied here, as the text that readSeen reads.
func (s Log) seen(peers []string) (map[string]string, error) {
	var names []change.Value
	for _, peer := range peers {
		names = append(names, change.String(peer))
	}
	seen := map[string]string{}
	return seen, inLists(names, func(list string, names []change.Value) error {
		return s.db.Query("SELECT user_name, channel, log_received FROM sysremoteuser WHERE user_name IN "+list, names, func(r change.Row) error {
			peer := r[0].Bytes()
			seen[peer] = strings.TrimSpace(seen[peer] + " " + r[1].Bytes() + " " + strconv.FormatInt(r[2].Int(), 10))
			return nil
		})
	})
}

// Block returns the bytes of an entry's block, or "" if it was pruned.
func (s Log) Block(e Entry) (string, error) {
	first, err := s.bytes("SELECT block FROM sysremotelog WHERE id = ?", change.Int(e.Block))
	if err != nil || int64(len(first)) >= e.Size || *s.outdated {
		return first, err
	}
	var block strings.Builder
	memory.MakeRoom(int(e.Size))
	block.Grow(int(e.Size))
	if err := s.appendPieces(&block, change.Int(e.Block), first); err != nil || int64(block.Len()) >= e.Size {
		return block.String(), err
	}
	query := `SELECT s.segment, (SELECT l.block FROM sysremotelog l WHERE l.id = s.segment)
		FROM sysremotesegment s WHERE s.block = ? ORDER BY s.segment`
	segments, err := list(s.conn, slices.Clone[change.Row], query, change.Int(e.Block))
	for i := 0; err == nil && i < len(segments); i++ {
		err = s.appendPieces(&block, segments[i][0], segments[i][1].Bytes())
	}
	return block.String(), err
}

// Split returns, by their Block, entries for the rows of those blocks that are stored in several. [Log.Block] reads each of those alone.
// It has whole transactions, but only for some tables, and other peers' blocks may have the same.
func (s Log) Split(entries []Entry) (map[int64][]Entry, error) {
	var ids []change.Value
	whole, split := map[int64]Entry{}, map[int64][]Entry{}
	for _, e := range entries {
		ids, whole[e.Block] = append(ids, change.Int(e.Block)), e
	}
	err := inLists(ids, func(in string, ids []change.Value) error {
		query := `SELECT s.block, s.segment, (SELECT length(l.block) FROM sysremotelog l WHERE l.id = s.segment)
				+ (SELECT coalesce(sum(length(p.content)), 0) FROM sysremotepiece p WHERE p.id = s.segment)
			FROM sysremotesegment s WHERE s.block IN ` + in
		return s.db.Query(query, ids, func(r change.Row) error {
			id := r[0].Int()
			own, segment := whole[id], whole[id]
			segment.Block, segment.Size, own.Size = r[1].Int(), r[2].Int(), own.Size-r[2].Int()
			whole[id], split[id] = own, append(split[id], segment)
			return nil
		})
	})
	for id := range split {
		if whole[id].Size > 0 {
			split[id] = append(split[id], whole[id])
		}
	}
	return split, err
}

// EachSegment calls each for all bytes of the log, once. Each call has one or more segments, which can be decoded like a block.
func (s Log) EachSegment(each func(segments string) error) error {
	return s.scan("SELECT id FROM sysremotelog WHERE id > ? ORDER BY id", []change.Value{change.Int(0)}, func(r change.Row) (bool, error) {
		var segments strings.Builder
		first, err := s.Block(Entry{Block: r[0].Int()})
		if err == nil {
			err = s.appendPieces(&segments, r[0], first)
		}
		if err != nil || first == "" {
			return true, err
		}
		return true, each(segments.String())
	})
}

// Bytes returns the size of all blocks and of the values that edits start from, each counted once.
func (s Log) Bytes() (int64, error) {
	query := "SELECT coalesce(sum(length(block)), 0) FROM sysremotelog"
	if !*s.outdated {
		query = "SELECT (" + query + `) + (SELECT coalesce(sum(length(content)), 0) FROM sysremotepiece)
			+ (SELECT coalesce(sum(length(content)), 0) FROM sysremotevalue)`
	}
	return s.number(query)
}

// notQueued is the condition that no queue has a block. NOT EXISTS would let PostgreSQL read all queues for a join.
func notQueued(block string) string {
	return "(SELECT max(q.block) FROM sysremotequeue q WHERE q.block = " + block + ") IS NULL"
}

// dropUnqueued removes those of some blocks that no peer needs any more, and then the segments that only they had.
func (s Log) dropUnqueued(blocks []change.Value) error {
	ids := slices.Clone(blocks)
	err := inLists(blocks, func(in string, blocks []change.Value) error {
		from := " FROM sysremotesegment WHERE block IN " + in + " AND " + notQueued("sysremotesegment.block")
		segments, err := list(s.conn, func(r change.Row) change.Value { return r[0] }, "SELECT DISTINCT segment"+from, blocks...)
		if ids = append(ids, segments...); len(segments) == 0 {
			return err
		}
		return s.exec("DELETE"+from, blocks...)
	})
	if err != nil {
		return err
	}
	return inLists(ids, func(in string, ids []change.Value) error {
		err := s.exec("DELETE FROM sysremotelog WHERE id IN "+in+" AND "+notQueued("sysremotelog.id")+
			" AND (SELECT max(s.segment) FROM sysremotesegment s WHERE s.segment = sysremotelog.id) IS NULL", ids...)
		if err != nil {
			return err
		}
		return s.exec("DELETE FROM sysremotepiece WHERE id IN "+in+
			" AND (SELECT max(l.id) FROM sysremotelog l WHERE l.id = sysremotepiece.id) IS NULL", ids...)
	})
}
