// Package diff finds the net difference between two states of some tables, in bounded memory.
//
// A [Difference] is told of rows that were removed and rows that were added, either one change at a time or by
// comparing a table with an earlier copy of it. Equal rows cancel out, and [Difference.Drain] gives what is left as changes.
package diff

import (
	"crypto/sha256"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A Difference adds up removed and added rows. The order in which it is told of them does not matter.
type Difference struct {
	// balances holds a balance for each hash of a key. keys lists those hashes by number, from 0 to keyCount.
	balances, keys *store.SpillMap
	keyCount       int64
	// updates and inserts hold changes that nothing can cancel, and that so need no balance.
	updates, inserts changeList
}

// New returns an empty difference. It uses temporary tables, so it must not be used after a rollback.
func New(st *store.Store) *Difference {
	return &Difference{
		balances: st.Temp.SpillMap(), keys: st.Temp.SpillMap(),
		updates: changeList{op: change.Update, spool: st.Temp.Spool()}, inserts: changeList{op: change.Insert, spool: st.Temp.Spool()},
	}
}

// Empty reports whether nothing was added.
func (d *Difference) Empty() bool { return d.keyCount == 0 && d.updates.empty() && d.inserts.empty() }

// A balance holds what has happened under one key. It is laid out as a row: the table's id, the time of
// the last write, and then pairs of an encoded row and a count, which is negative if the row was removed.
type balance change.Row

// Positions in a balance.
const (
	balanceTable = iota
	balanceTime
	balanceRows
)

// Add takes a change with whole rows. old is nil for an insert, and updated for a delete.
func (d *Difference) Add(table *catalog.Table, old, updated change.Row, time int64) error {
	if err := d.count(table, old, -1, time); err != nil {
		return err
	}
	return d.count(table, updated, +1, time)
}

func (d *Difference) count(table *catalog.Table, row change.Row, n, time int64) error {
	if row == nil {
		return nil
	}
	key := hashKey(table, row)
	b, err := d.balance(key)
	if err == nil && b == nil {
		b, err = balance{change.Int(table.ID), change.Int(time)}, d.keys.Put(strconv.FormatInt(d.keyCount, 36), key)
		d.keyCount++
	}
	if err != nil {
		return err
	}
	b[balanceTime] = change.Int(max(b[balanceTime].Int(), time))
	encoded := change.BlobOf(row.Encode())
	if i := slices.Index(b, encoded); i < 0 {
		b = append(b, encoded, change.Int(n))
	} else if b[i+1] = change.Int(b[i+1].Int() + n); b[i+1].Int() == 0 {
		b = slices.Delete(b, i, i+2)
	}
	return d.balances.Put(key, change.Row(b).Encode())
}

func hashKey(table *catalog.Table, row change.Row) string {
	digest := sha256.Sum256(table.Identity(row).Append(change.Int(table.ID).Append(nil)))
	return string(digest[:20])
}

func (d *Difference) balance(key string) (balance, error) {
	encoded, err := d.balances.Get(key)
	if err != nil {
		return nil, err
	}
	row, err := change.DecodeRow(encoded)
	return balance(row), err
}

// Drain passes on the changes that lead from the one state to the other, and forgets them.
// Deletes come first and inserts last, so that unique values are freed before they are taken.
func (d *Difference) Drain(each func(*change.Change) error) error {
	if err := d.eachNetChange(change.Delete, each); err != nil {
		return err
	}
	for _, list := range []*changeList{&d.updates, &d.inserts} {
		if err := d.eachNetChange(list.op, each); err != nil {
			return err
		}
		if err := list.drain(each); err != nil {
			return err
		}
	}
	d.keyCount = 0
	if err := d.balances.Clear(); err != nil {
		return err
	}
	return d.keys.Clear()
}

func (d *Difference) eachNetChange(op change.Op, each func(*change.Change) error) error {
	for i := range d.keyCount {
		key, err := d.keys.Get(strconv.FormatInt(i, 36))
		if err != nil {
			return err
		}
		b, err := d.balance(key)
		if err == nil {
			err = b.eachChange(op, each)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachChange passes on the balance's changes of one kind. A removed row and an added one make an update.
func (b balance) eachChange(op change.Op, each func(*change.Change) error) error {
	var removed, added int64
	var old, updated string
	for pair := range slices.Chunk(b[balanceRows:], 2) {
		if n := pair[1].Int(); n < 0 {
			old, removed = pair[0].Bytes(), removed-n
		} else {
			updated, added = pair[0].Bytes(), added+n
		}
	}
	times := min(removed, added)
	switch op {
	case change.Delete:
		times, updated = removed-times, ""
	case change.Insert:
		times, old = added-times, ""
	}
	if times == 0 {
		return nil
	}
	c, err := decode(op, change.TableID(b[balanceTable].Int()), old, updated)
	for c.Time = b[balanceTime].Int(); err == nil && times > 0; times-- {
		err = each(&c)
	}
	return err
}
