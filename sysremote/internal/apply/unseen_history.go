package apply

import (
	"encoding/binary"
	"math"
	"strconv"

	"example.org/dbremote/offsets"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/store"
)

// A rowHistory sums up the indexed entries on one name.
type rowHistory struct {
	// touched is the last commit with any entry. created is the last since which another row may have the name than before.
	touched, created commitRef
	// removed is the commit that took the row from the peer, unless it is back. deleted is set too if the row has ceased to exist.
	removed, deleted commitRef
	// inserts counts the inserts.
	inserts int64
	// written holds the columns that any of the entries wrote.
	written columnSet
	// updated holds those that updates wrote, of which lastUpdate is the last.
	updated    columnSet
	lastUpdate commitRef
	// track numbers the row if it has come here by a key change, and is 0 otherwise.
	track int64
}

// A columnSet has a bit for each column. Past 64 columns they share bits, so the set may hold too many.
type columnSet uint64

const allColumns columnSet = math.MaxUint64

func (s columnSet) has(column int) bool { return s>>(column%64)&1 != 0 }

func writtenColumns(c *change.Change) (written columnSet) {
	for i, v := range c.New {
		if v.Present() {
			written |= 1 << (i % 64)
		}
	}
	return written
}

// These are indexed beside the rows. No row has such a name, as no table has the id 0.
func sweepName(t *route.Table) string               { return "\x00sweep " + strconv.Itoa(int(t.ID)) }
func askName(t *route.Table, row change.Row) string { return "\x00ask " + t.RowName(row) }

// Under moveName is the history of a name at the last key change that took a row from it. Under trackName is where such a row
// is now: its identity, or one of the two words below.
func moveName(name string) string  { return "\x00move " + name }
func trackName(track int64) string { return "\x00track " + strconv.FormatInt(track, 36) }

const trackDeleted, trackLost = "deleted", "lost"

// A fate is what has become of the row that a peer knows by some name.
type fate struct {
	state fateState
	// identity is the row's, if it has another here.
	identity change.Row
	// left is set if the row has left the peer's share, and is not known to be deleted.
	left bool
}

type fateState int

const (
	// inPlace means that nothing speaks against the row that has the name here, if any has.
	inPlace fateState = iota
	moved
	deleted
	// replaced means that another row may have the name here.
	replaced
)

// history returns that of a name, which is zero if no entry has the name.
func (u *UnseenIndex) history(name string) (rowHistory, error) {
	if err := u.search.complete(name); err != nil {
		return rowHistory{}, err
	}
	return u.rows.get(name)
}

// historyOfName is history for those who ask only which rows have had the name. It may leave out plain updates.
func (u *UnseenIndex) historyOfName(name string) (rowHistory, error) {
	if u.search.onlyUpdated(name) {
		return rowHistory{}, nil
	}
	return u.history(name)
}

// fateOf follows a name through the entries that are after both seen and since.
func (u *UnseenIndex) fateOf(name string, seen offsets.Vector, since offsets.Offset) (fate, error) {
	counts := func(at commitRef) bool { return at.offset > since && u.isAfter(at, seen) }
	h, err := u.historyOfName(name)
	if err != nil || !counts(h.touched) {
		return fate{}, err
	}
	move, err := u.rows.get(moveName(name))
	switch {
	case err != nil:
		return fate{}, err
	case counts(move.touched) && !counts(move.created):
		return u.followTrack(move.track)
	case counts(move.touched) || counts(h.created):
		return fate{state: replaced}, nil
	case counts(h.deleted):
		return fate{state: deleted}, nil
	}
	return fate{left: counts(h.removed)}, nil
}

func (u *UnseenIndex) followTrack(track int64) (fate, error) {
	switch content, err := u.rows.Get(trackName(track)); {
	case err != nil || content == trackLost:
		return fate{state: replaced}, err
	case content == trackDeleted:
		return fate{state: deleted}, nil
	default:
		identity, err := change.DecodeRow(content)
		return fate{state: moved, identity: identity}, err
	}
}

// replacedAt returns the commit after seen at which the peer will put another row under a name, or 0 if there is none.
// If there may be several, it returns the earliest that is possible.
func (u *UnseenIndex) replacedAt(name string, seen offsets.Vector) (offsets.Offset, error) {
	h, err := u.historyOfName(name)
	switch {
	case err != nil || h.inserts == 0 || !u.isAfter(h.created, seen):
		return 0, err
	case h.inserts == 1:
		return h.created.offset, nil
	}
	return seen[u.queues[h.created.queue].stream.Channel] + 1, nil
}

// rowHistories makes and keeps the histories, from entries that come in log order.
type rowHistories struct {
	*store.SpillMap
	// tracks counts the rows that have been followed through key changes.
	tracks int64
}

// startsKeyChange reports whether some entries start with the delete and the insert that stand for one key change.
func startsKeyChange(t *route.Table, entries []change.Change) bool {
	if len(entries) < 2 || entries[0].Op != change.Delete || entries[1].Op != change.Insert || entries[1].Table != t.ID {
		return false
	}
	return entries[0].Flags == change.Pair && entries[1].Flags == change.Pair && t.Keyed(entries[0].Old) && t.Keyed(entries[1].New)
}

func (x *rowHistories) indexKeyChange(t *route.Table, old, updated change.Row, at commitRef) error {
	name := t.RowName(old)
	h, err := x.get(name)
	if err != nil {
		return err
	}
	track := h.track
	if track == 0 {
		x.tracks++
		track = x.tracks
	}
	if err := x.put(moveName(name), rowHistory{touched: at, created: h.created, track: track}); err != nil {
		return err
	}
	h.touched, h.removed, h.written, h.track = at, at, allColumns, 0
	if err := x.put(name, h); err != nil {
		return err
	}
	if err := x.indexInsert(t, updated, at, track); err != nil {
		return err
	}
	return x.Put(trackName(track), t.Identity(updated).Encode())
}

// indexRows indexes an insert, an update, a delete or a restatement.
func (x *rowHistories) indexRows(t *route.Table, c *change.Change, at commitRef) error {
	rows := rowsOf(t, c)
	switch {
	case isWrite(c) && c.Flags&change.Recovered != 0:
		// A row that a restored site has recovered is neither new nor gone: the remote may have had it so all along.
		return x.indexTouch(t, c, rows, at)
	case c.Op == change.Insert:
		return x.indexInsert(t, c.New, at, 0)
	case c.Op == change.Delete || c.Op == change.Restate && c.Count == 0:
		return x.indexRemoval(t, c.Old, at, c.Op == change.Delete && c.Flags&change.Left == 0)
	case c.Op == change.Restate:
		return x.indexPresence(t, c.New, at)
	case len(rows) == 2 && t.Keyed(rows[0]) && t.Keyed(rows[1]):
		return x.indexKeyChange(t, rows[0], rows[1], at)
	}
	for _, r := range t.ReferredBy {
		// Children know the row by a unique value, which another row may have had.
		if name := r.NameOf(c.New); name != "" && !r.ToKey {
			if err := x.put(name, rowHistory{touched: at, created: at}); err != nil {
				return err
			}
		}
	}
	return x.indexTouch(t, c, rows, at)
}

func (x *rowHistories) indexTouch(t *route.Table, c *change.Change, rows []change.Row, at commitRef) error {
	written := allColumns
	if c.Op == change.Update && len(rows) == 1 {
		written = writtenColumns(c)
	}
	for _, row := range rows {
		name := t.RowName(row)
		h, err := x.get(name)
		if err != nil {
			return err
		}
		h.touched, h.written, h.lastUpdate, h.updated = at, h.written|written, at, h.updated|written
		if err := x.put(name, h); err != nil {
			return err
		}
	}
	return nil
}

func (x *rowHistories) indexInsert(t *route.Table, row change.Row, at commitRef, track int64) error {
	h, err := x.get(t.RowName(row))
	if err != nil {
		return err
	}
	if err := x.endTrack(h.track, trackLost); err != nil {
		return err
	}
	h = rowHistory{touched: at, inserts: h.inserts + 1, written: allColumns, track: track}
	if !t.Keyed(row) {
		return x.put(t.RowName(row), h)
	}
	h.created = at
	return x.putAll(t.Names(row), h)
}

func (x *rowHistories) indexRemoval(t *route.Table, identity change.Row, at commitRef, isDeleted bool) error {
	name := t.RowName(identity)
	h, err := x.get(name)
	if err != nil {
		return err
	}
	end := trackLost
	if isDeleted {
		h.deleted, end = at, trackDeleted
	}
	if err := x.endTrack(h.track, end); err != nil {
		return err
	}
	h.touched, h.removed, h.written, h.track = at, at, allColumns, 0
	return x.put(name, h)
}

// indexPresence indexes the restatement of a row that is there. To a peer that has not seen an
// earlier removal, it may be a different row with the same key.
func (x *rowHistories) indexPresence(t *route.Table, row change.Row, at commitRef) error {
	names := []string{t.RowName(row)}
	h, err := x.get(names[0])
	if err != nil {
		return err
	}
	// One commit that takes a row away without deleting it, and restates it, only corrects the spelling of its key.
	respelled := h.removed == at && h.deleted.offset == 0
	if h.removed.offset != 0 && t.Keyed(row) && !respelled {
		h.created, names = h.removed, t.Names(row)
	}
	h.touched, h.removed, h.deleted, h.written = at, commitRef{}, commitRef{}, allColumns
	return x.putAll(names, h)
}

func (x *rowHistories) endTrack(track int64, how string) error {
	if track == 0 {
		return nil
	}
	return x.Put(trackName(track), how)
}

func (x *rowHistories) putAll(names []string, h rowHistory) error {
	for _, name := range names {
		if err := x.put(name, h); err != nil {
			return err
		}
	}
	return nil
}

func (x *rowHistories) put(name string, h rowHistory) error {
	encoded := make([]byte, 0, 64)
	for _, at := range [...]commitRef{h.touched, h.created, h.removed, h.deleted, h.lastUpdate} {
		encoded = binary.AppendVarint(binary.AppendVarint(encoded, int64(at.offset)), int64(at.queue))
	}
	for _, n := range [...]int64{h.inserts, int64(h.written), int64(h.updated), h.track} {
		encoded = binary.AppendVarint(encoded, n)
	}
	return x.Put(name, string(encoded))
}

// get returns what put has kept, or the zero rowHistory.
func (x *rowHistories) get(name string) (rowHistory, error) {
	content, err := x.Get(name)
	if content == "" {
		return rowHistory{}, err
	}
	rest := []byte(content)
	next := func() int64 {
		n, size := binary.Varint(rest)
		rest = rest[size:]
		return n
	}
	ref := func() commitRef { return commitRef{offset: offsets.Offset(next()), queue: int(next())} }
	return rowHistory{
		touched: ref(), created: ref(), removed: ref(), deleted: ref(), lastUpdate: ref(),
		inserts: next(), written: columnSet(next()), updated: columnSet(next()), track: next(),
	}, nil
}
