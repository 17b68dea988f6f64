package replay

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/apply"
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/channels"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/peers"
	"example.org/dbremote/sysremote/internal/prewrite"
	"example.org/dbremote/sysremote/internal/route"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A lookahead reads a lane's transactions without moving its streams on, for as long as a worker can write their changes.
// It is the applier of its applyTx, and hands on copies.
type lookahead struct {
	*applyTx
	forker engine.Forker
	// deliver is given each piece of a transaction, and flush makes what it has kept back.
	deliver func([]change.Change) error
	flush   func() error
	// bulkOnly is set if nothing may be kept of a change once it is written, and unsettled if this site has changes on their way up.
	bulkOnly, unsettled bool
	// suits holds the verdicts so far.
	suits map[tableUse]bool
	// unsuited is set once it has met a change that no worker can write, and torn while only a part of a transaction was delivered.
	unsuited, torn bool
	// arena is the memory that the copies of rows are cut from.
	arena change.Row
}

// A tableUse says whether rows of a table are searched for by their whole values.
type tableUse struct {
	table    change.TableID
	searches bool
}

// newLookahead must be followed by close.
func newLookahead(tx *site.Tx, p *peers.State, set channels.Set, forker engine.Forker) (*lookahead, error) {
	unconfirmed, err := peers.Unconfirmed(tx.ControlTx, p.Streams)
	if err != nil {
		return nil, err
	}
	l := &lookahead{applyTx: newApplyTx(tx, p, set, nil), forker: forker, suits: map[tableUse]bool{}}
	l.unsettled = len(unconfirmed) > 0 || p.Any(func(st *store.StreamState) bool { return st.Settlement.Settled < st.LogSent.Offset })
	l.applier = l
	return l, nil
}

// position returns how far it has come. That is between two transactions unless it is torn.
func (t *applyTx) position() position {
	at := position{transactions: t.transactions}
	for _, c := range t.picked {
		at.commits = append(at.commits, c.Stream.LogReceived)
	}
	return at
}

func (l *lookahead) Apply(changes []change.Change, _ apply.LogPosition) error {
	copies := slices.Clone(changes)
	for i := range copies {
		c := &copies[i]
		t := l.tx.Plan.Table(c.Table)
		if suits, err := l.suitsWorker(t, c); !suits {
			l.unsuited = err == nil
			return cmp.Or(err, prewrite.ErrUnforeseen)
		}
		c.Old, c.New = l.copyRow(t, c.Old), l.copyRow(t, c.New)
	}
	l.torn = true
	return l.deliver(copies)
}

func (l *lookahead) Commit() error {
	l.torn = false
	return nil
}

func (l *lookahead) Flush() error { return l.flush() }
func (l *lookahead) Close() error { return nil }

// copyRow is needed because a row lasts only as long as the block that it was read from. It leaves out dropped columns.
func (l *lookahead) copyRow(t *route.Table, row change.Row) change.Row {
	if row == nil {
		return nil
	}
	row = row[:len(t.Columns)]
	if cap(l.arena)-len(l.arena) < len(row) {
		l.arena = make(change.Row, 0, max(len(row), 4096))
	}
	l.arena = append(l.arena, row...)
	return slices.Clip(l.arena[len(l.arena)-len(row):])
}

// suitsWorker reports whether a change is likely to go in as it is. The rules have the last word.
func (l *lookahead) suitsWorker(t *route.Table, c *change.Change) (suits bool, err error) {
	if t == nil || c.Op > change.Delete || c.Old != nil && len(c.Old) < len(t.Columns) || c.New != nil && len(c.New) < len(t.Columns) {
		return false, nil
	}
	inBulk := prewrite.InBulk(t, l.peer.Peer)
	keyed := c.Old == nil || t.Keyed(c.Old)
	// At a key change, the rules keep the columns that only this site has, and tell its remotes that the row is the same.
	differs := func(i int) bool { return c.New[i].Present() && c.New[i] != c.Old[i] }
	changesKey := c.Op == change.Update && keyed && slices.ContainsFunc(t.Key, differs)
	if l.peer.Consolidated && c.Flags&change.Pair != 0 {
		v := l.tx.Plan.Share(l.peer.Name).View(t.ID)
		changesKey = !inBulk || v != nil && v.Narrow()
	}
	if changesKey || l.bulkOnly && !inBulk {
		return false, nil
	}
	use := tableUse{table: t.ID, searches: !keyed && !l.bulkOnly}
	suits, known := l.suits[use]
	if !known {
		isOrdinary := t.Unfit == "" && !t.Ahead && t.Screening != catalog.AwaitsWrites && l.tx.Catalog().LocalTarget(t.ID) == nil
		if isOrdinary && (!inBulk || !t.Summed || !l.unsettled) {
			firing, _ := apply.Firing(t.Table, l.peer.Peer)
			suits, err = l.forker.Forkable(t.Table, firing, use.searches)
		}
		l.suits[use] = suits
	}
	return suits, err
}
