package globalkey

import (
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
	"example.org/dbremote/sysremote/internal/store"
)

// A counter is one that can be moved, with where it stands and the blocks that it is to stay in.
type counter struct {
	catalog.TableCounter
	at    engine.Position
	keys  catalog.KeyBlocks
	db    engine.Counters
	leaps store.CounterLeaps
}

// read leaves out the counters that cannot be moved.
func read(tx *site.Tx, c *catalog.Catalog, list []catalog.TableCounter) (counters []*counter, err error) {
	db := tx.DB.Counters()
	positions, err := db.Read(list)
	for i, at := range positions {
		if n := list[i]; at.Movable {
			n.Max = min(n.Max, at.Max)
			counters = append(counters, &counter{TableCounter: n, at: at, keys: c.Keys, db: db, leaps: tx.Store.CounterLeaps})
		}
	}
	return counters, err
}

// above returns the greater of a number and the highest up to a limit that the counter's column holds.
func (n *counter) above(from, limit int64) (int64, error) {
	if n.Table == nil || limit <= from {
		return from, nil
	}
	highest, found, err := n.db.Highest(n.TableCounter, limit)
	if !found {
		return from, err
	}
	return max(from, highest), nil
}

// floor returns the highest number given out. One near the end is passed over: it was chosen to be out of the way, and leaves no room.
func (n *counter) floor() (int64, error) {
	span := n.Room(n.Origin)
	return n.above(n.at.Last, n.Origin+span-span/16)
}

// keepInBlock moves the counter on if it has left this site's block, or used half of it.
func (n *counter) keepInBlock() (err error) {
	from := n.at.Last
	if n.at.Written && n.IsKey() {
		// Above all ids that are here, the application can run over its block without meeting one.
		// That takes a leap in each round, for which only the first half of the numbers is spent.
		if from, err = n.above(from, n.Origin+n.Room(n.Origin)/2); err != nil {
			return err
		}
	}
	to, found, err := n.findRoom(from, n.at.Written && n.isUnique())
	if err == nil && !found && n.at.Written && n.isUnique() {
		to, err = n.above(from, n.Max-1)
		from = to
	}
	if err != nil {
		return err
	}
	return n.move(from, to)
}

// isUnique reports whether a number that is taken would make an insert fail. Then there is also an index to find it by.
func (n *counter) isUnique() bool {
	return n.Table != nil && slices.ContainsFunc(n.Table.Uniques, func(u catalog.Unique) bool {
		return slices.Equal(u.Columns, []int{n.Table.Position(n.Column)})
	})
}

// start moves the counter above a floor, and into a block if it is global. newBlock rules out the one that it would be in the middle of.
func (n *counter) start(floor int64, newBlock bool) error {
	from := n.at.Last
	if floor < n.Max {
		from = max(from, floor)
	}
	if !n.Global {
		return n.move(from, from)
	}
	if first, last, ok := n.Block(n.keys, from); ok && newBlock && first <= from {
		return n.skip(from, last-from)
	}
	return n.skip(from, 0)
}

// skip moves the counter above from, and into a block that lies some way beyond that. It goes less far if there is none.
func (n *counter) skip(from, distance int64) error {
	to, found, err := n.findRoom(from+min(distance, n.Room(from)), true)
	switch {
	case err != nil:
		return err
	case found:
		return n.move(from, to)
	case distance > 0:
		return n.skip(from, 0)
	}
	return n.move(from, from)
}

// findRoom returns the least number, not below from, that half a block of this site's follows: that leaves the application
// room until the next run. The last block may have less. With lookForTaken, no row has a number of those that follow.
func (n *counter) findRoom(from int64, lookForTaken bool) (to int64, found bool, err error) {
	for to = from; ; {
		first, last, ok := n.Block(n.keys, from)
		if step := max(n.Step, -n.Step); !ok || step > 1 && step > n.Stretch(n.keys.Length)/4 {
			return to, found, nil
		}
		if from = max(from, first-1); lookForTaken {
			if from, err = n.above(from, last); err != nil {
				return 0, false, err
			}
		}
		if left := last - from; left > 0 {
			if to, found = from, true; left >= (last-first+1)/2 {
				return to, true, nil
			}
		}
		from = last
	}
}

// move sets the counter. Without global keys it would stand at from.
func (n *counter) move(from, to int64) error {
	if to <= n.at.Last {
		return nil
	}
	if n.at.Last = to; n.IsKey() && to > from {
		if err := n.leaps.Add(engine.CounterLeap{Table: n.Table, From: from, To: to}); err != nil {
			return err
		}
	}
	return n.db.Set(n.TableCounter, to)
}

// spare returns how many numbers above one can be skipped without a thought: a small part of those that
// are left within 32 bits or, once that is passed, of those that every language holds exactly.
func (n *counter) spare(from int64) int64 {
	limit := int64(math.MaxInt32)
	if from >= limit {
		limit = 1 << 53
	}
	return max(n.Room(from)-n.Room(limit), 0) / 64
}
