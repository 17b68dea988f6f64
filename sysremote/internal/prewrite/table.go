package prewrite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// A write is one that was made to one row.
type write struct {
	table change.TableID
	op    change.Op
	// identity and given are what the engine was given, and stored is the row that an insert or update has left.
	identity, given, stored change.Row
	// firing is nil unless triggers were run. effects are the changes to captured tables, with the write's own.
	firing  *engine.Firing
	ran     bool
	effects []change.Change
}

// rowOf returns the row or identity that a write goes by.
func rowOf(identity, given change.Row) change.Row {
	if identity != nil {
		return identity
	}
	return given
}

// A table is what one transaction has written to a table, and how far the rules have come with that.
type table struct {
	*route.Table
	// own is the real table. quiet is set if the triggers of its last write have written nothing that is replicated.
	own   engine.Rows
	quiet bool
	// unconfirmed holds, by the name of their row and in order, the writes that the rules have not asked for yet.
	unconfirmed map[string][]*write
	// inBulk counts such writes that were made in bulk.
	inBulk int
	// unknown is set once the rules have come past writes whose rows were not kept, so that the table cannot be read.
	unknown bool
	// keyed holds the written rows that have a key, by name, as they are at this point. One that is not there is nil.
	keyed map[string]change.Row
	// added and removed are the rows without a key that have come and gone so far.
	added, removed []change.Row
}

func newTable(t *route.Table, own engine.Rows) *table {
	return &table{Table: t, own: own, unconfirmed: map[string][]*write{}, keyed: map[string]change.Row{}}
}

// readWritten reads in one call what the written rows were before.
func (t *table) readWritten(snapshot engine.ForkedDB) error {
	var keys []change.Row
	var names []string
	for name, writes := range t.unconfirmed {
		if row := rowOf(writes[0].identity, writes[0].given); t.Keyed(row) {
			keys, names = append(keys, row), append(names, name)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	found, err := snapshot.FindAll(t.Table.Table, keys)
	for i, row := range found {
		t.keyed[names[i]] = row
	}
	return err
}

// confirm returns the next write to a row, if that is the one described, and otherwise nil.
func (t *table) confirm(op change.Op, identity, given change.Row, firing *engine.Firing) *write {
	row := rowOf(identity, given)
	name := t.nameOf(row)
	writes := t.unconfirmed[name]
	at := slices.IndexFunc(writes, func(w *write) bool {
		sameRow := identity == nil || t.Keyed(row) || identity.Matches(w.identity)
		return w.op == op && sameRow && slices.Equal(w.given, given) && sameFiring(w.firing, firing)
	})
	// Rows without a key share one list, in which some writes have overtaken others.
	if at < 0 || at > 0 && t.Keyed(row) {
		return nil
	}
	w := writes[at]
	copy(writes[1:], writes[:at])
	if t.unconfirmed[name] = writes[1:]; len(writes) == 1 {
		delete(t.unconfirmed, name)
	}
	if t.Keyed(row) {
		t.keyed[name] = w.stored
		return w
	}
	if identity != nil {
		t.removed = append(t.removed, slices.Clone(identity))
	}
	if w.stored != nil {
		t.added = append(t.added, w.stored)
	}
	return w
}

// takeEffects brings the table up to date with what the triggers of one write have done to it. That comes in any order,
// so a row that was written twice is told by being both the outcome of one change and the start of another.
func (t *table) takeEffects(effects []change.Change) {
	surplus := map[string]int{}
	for _, c := range effects {
		surplus[c.New.Encode()]++
		surplus[c.Old.Encode()]--
	}
	for _, c := range effects {
		if c.Old != nil && !t.Keyed(c.Old) {
			t.removed = append(t.removed, c.Old)
		} else if c.Old != nil && surplus[c.Old.Encode()] < 0 {
			t.keyed[t.RowName(c.Old)] = nil
		}
	}
	for _, c := range effects {
		if c.New != nil && !t.Keyed(c.New) {
			t.added = append(t.added, c.New)
		} else if c.New != nil && surplus[c.New.Encode()] > 0 {
			t.keyed[t.RowName(c.New)] = c.New
		}
	}
}

// nameOf gives all rows without a key one name, since the rules may know more of their columns than a change has.
func (t *table) nameOf(row change.Row) string {
	if t.Keyed(row) {
		return t.RowName(row)
	}
	return ""
}
