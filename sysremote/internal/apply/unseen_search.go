package apply

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// What the work of searching costs, in units of about the time of one look at a summary.
const (
	costToDecode = 12
	costToIndex  = 150
	costOfBlock  = 2000
	// maxFoundBytes bounds the memory of the entries that one search finds, and maxSearched the names that it keeps track of.
	maxFoundBytes = 8 << 20
	maxSearched   = 1 << 16
)

// An unseenSearch fills an UnseenIndex on demand, with only the entries that bear on the names which are asked for.
// Once that has cost as much as indexing all entries would, it has them all indexed.
type unseenSearch struct {
	index *UnseenIndex
	// ranges spans those of all blocks.
	ranges nameRanges
	// indexed holds the names whose history is complete, and unmoved some that are in no entry but plain updates.
	indexed, unmoved map[string]bool
	// budget is what indexing all would cost, and spent what searching has.
	budget, spent int
}

// An unseenBlock is one of the log after seen.
type unseenBlock struct {
	entry store.Entry
	queue int
	*blockSummary
}

func (s *unseenSearch) addBlock(summary *blockSummary) {
	for _, r := range summary.ranges {
		s.ranges.add(r)
	}
	s.budget += costOfBlock + costToIndex*summary.names
}

// forget must come whenever the blocks have changed.
func (s *unseenSearch) forget() error {
	if s.indexed != nil && len(s.indexed)+len(s.unmoved) == 0 && s.index.rows.Empty() {
		return nil
	}
	s.indexed, s.unmoved = map[string]bool{}, map[string]bool{}
	return s.index.rows.Clear()
}

// onlyUpdated reports whether it is sure, without indexing, that no entry but plain updates has a name.
func (s *unseenSearch) onlyUpdated(name string) bool {
	if s.index.whole || s.indexed[name] || s.spent > s.budget {
		return false
	} else if !s.ranges.cover(name, false) || s.unmoved[name] {
		return true
	}
	hash := hashOf(name)
	for i := range s.index.blocks {
		if s.spent++; s.index.blocks[i].mayHave(name, hash, false) {
			return false
		}
	}
	addBounded(s.unmoved, name)
	return true
}

// lastUpdate returns the last commit with an entry on a name that is only updated. It need not read the earlier ones.
func (s *unseenSearch) lastUpdate(name string) (at commitRef, err error) {
	if !s.ranges.cover(name, true) {
		return at, nil
	}
	hash := hashOf(name)
	for i := len(s.index.blocks) - 1; i >= 0 && at.offset == 0 && err == nil; i-- {
		if s.spent++; s.index.blocks[i].mayHave(name, hash, true) {
			err = s.eachEntry(i, name, func(f foundEntry) { at = f.at })
		}
	}
	return at, err
}

// A foundEntry is an entry, its names and its place.
type foundEntry struct {
	logEntry
	names []string
	at    commitRef
	// place numbers its block, its transaction in that, and its change in that.
	place [3]int
}

// eachEntry calls each for a block's entries that have a name, in order.
func (s *unseenSearch) eachEntry(block int, name string, each func(foundEntry)) error {
	u := s.index
	b := &u.blocks[block]
	if !u.cache.isDecoded(b.entry) {
		s.spent += costOfBlock + costToDecode*int(b.entry.Changes)
		if now, err := u.store.Log.Holding(u.queues[b.queue].stream, b.entry.Mark.Offset); err != nil {
			return err
		} else if now.Mark != b.entry.Mark {
			return fmt.Errorf("the log for %s was pruned at offset %d while it was in use", u.peer, b.entry.Mark.Offset)
		}
	}
	d, err := u.cache.decodedOf(u.store.Log, b.entry)
	if err != nil {
		return err
	}
	hash := hashOf(name)
	s.spent += len(d.names) / 32
	for _, n := range d.names {
		if n.hash != hash {
			continue
		}
		tx := &d.Transactions[n.tx]
		f := foundEntry{logEntry: firstEntry(u.cache.plan, tx.Changes[n.change:]), place: [3]int{block, int(n.tx), int(n.change)}}
		f.at = commitRef{offset: cmp.Or(tx.Commit.Offset, b.entry.Mark.Offset), queue: b.queue}
		if f.names, _ = f.appendNames(nil); slices.Contains(f.names, name) {
			each(f)
		}
	}
	return nil
}

// complete makes the history of a name complete. An entry ties together the histories of all its names, so theirs become so too.
func (s *unseenSearch) complete(name string) error {
	u := s.index
	if u.whole || s.indexed[name] || !s.ranges.cover(name, true) && !s.ranges.cover(name, false) {
		return nil
	}
	found, size := map[[3]int]foundEntry{}, 0
	s.indexed[name] = true
	for pending := []string{name}; len(pending) > 0; pending = pending[1:] {
		hash := hashOf(pending[0])
		for i := range u.blocks {
			if s.spent++; s.spent > s.budget || size > maxFoundBytes || len(s.indexed) > maxSearched {
				return u.indexAll()
			}
			if b := &u.blocks[i]; !b.mayHave(pending[0], hash, true) && !b.mayHave(pending[0], hash, false) {
				continue
			}
			err := s.eachEntry(i, pending[0], func(f foundEntry) {
				f.changes = cloneChanges(f.changes)
				found[f.place], size = f, size+256+f.changes[0].Old.Size()+f.changes[len(f.changes)-1].New.Size()
				for _, other := range f.names {
					if !s.indexed[other] {
						s.indexed[other], pending = true, append(pending, other)
					}
				}
			})
			if err != nil {
				return err
			}
		}
	}
	inOrder := func(a, b foundEntry) int { return slices.Compare(a.place[:], b.place[:]) }
	for _, f := range slices.SortedFunc(maps.Values(found), inOrder) {
		if err := u.indexChanges(f.changes, f.at); err != nil {
			return err
		}
	}
	return nil
}

// manyHits is how many of a long transaction's first changes must be to rows in the log for the rest to be expected there too.
const manyHits = 64

// wouldOverspend reports whether searching for the rows of some changes is likely to use up the budget.
func (s *unseenSearch) wouldOverspend(changes []change.Change, continues bool) bool {
	u, cost, hits := s.index, s.spent, 0
	for i := 0; i < len(changes) && cost <= s.budget/2; i++ {
		c, t := &changes[i], u.cache.plan.Table(changes[i].Table)
		if t == nil || c.Op > change.Restate || len(rowOf(c)) < len(t.Columns) {
			continue
		}
		name := t.RowName(rowOf(c)[:len(t.Columns)])
		if !s.ranges.cover(name, false) && !s.ranges.cover(name, true) {
			continue
		}
		hash := hashOf(name)
		at := slices.IndexFunc(u.blocks, func(b unseenBlock) bool { return b.mayHave(name, hash, true) || b.mayHave(name, hash, false) })
		if cost += len(u.blocks); at >= 0 && !u.cache.isDecoded(u.blocks[at].entry) {
			cost, hits = cost+costToDecode*int(u.blocks[at].entry.Changes), hits+1
		}
	}
	return cost > s.budget/2 || continues && hits >= manyHits
}
