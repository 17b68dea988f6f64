package diff

import (
	"errors"
	"io"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
)

// Compare adds the difference between a table's former rows, which end with [io.EOF], and the present
// ones that scan passes on. It is quickest if both come in about the same order. Nothing else may
// be added for that table.
func (d *Difference) Compare(table *catalog.Table, former func() (change.Row, error), scan func(func(change.Row) error) error) error {
	c := &comparison{diff: d, table: table, former: former, counts: map[string]int{}}
	err := scan(c.match)
	for err == nil {
		if err = c.fillWindow(); err != nil || len(c.window) == 0 {
			break
		}
		err = d.Add(table, c.pop().row, nil, 0)
	}
	return err
}

// The window of former rows is full at either of these limits.
const (
	windowRows  = 4096
	windowBytes = 8 << 20
)

// A comparison looks for each present row in a window of the next former ones.
type comparison struct {
	diff   *Difference
	table  *catalog.Table
	former func() (change.Row, error)
	window []formerRow
	// counts says how often each identity is in the window.
	counts map[string]int
	size   int
}

type formerRow struct {
	identity string
	row      change.Row
}

func (c *comparison) fillWindow() error {
	for c.former != nil && len(c.window) < windowRows && c.size < windowBytes {
		row, err := c.former()
		if errors.Is(err, io.EOF) {
			c.former = nil
			break
		} else if err != nil {
			return err
		}
		next := formerRow{identity: c.table.Identity(row).Encode(), row: row}
		c.window, c.size = append(c.window, next), c.size+row.Size()
		c.counts[next.identity]++
	}
	return nil
}

func (c *comparison) pop() formerRow {
	first := c.window[0]
	c.window[0], c.window, c.size = formerRow{}, c.window[1:], c.size-first.row.Size()
	if c.counts[first.identity]--; c.counts[first.identity] == 0 {
		delete(c.counts, first.identity)
	}
	return first
}

// match pairs a present row with its former self. Former rows before that in the window count as removed.
func (c *comparison) match(row change.Row) error {
	if err := c.fillWindow(); err != nil {
		return err
	}
	identity := c.table.Identity(row).Encode()
	if c.counts[identity] == 0 {
		return c.addUnmatched(row)
	}
	old := c.pop()
	for ; old.identity != identity; old = c.pop() {
		if err := c.diff.Add(c.table, old.row, nil, 0); err != nil {
			return err
		}
	}
	if old.row.Matches(row) {
		return nil
	}
	return c.diff.updates.add(c.table.ID, old.row, row)
}

// addUnmatched takes a present row that is not in the window: it is new, or far from its former place.
func (c *comparison) addUnmatched(row change.Row) error {
	if c.former == nil {
		// Every former row is in the window or has a balance, so a row that has none is new.
		if b, err := c.diff.balance(hashKey(c.table, row)); err != nil {
			return err
		} else if b == nil {
			return c.diff.inserts.add(c.table.ID, nil, row)
		}
	}
	return c.diff.Add(c.table, nil, row, 0)
}
