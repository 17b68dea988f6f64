package postgres

import (
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A netChange is what a run of changes does to one row in the end: it may be
// deleted, and it may then be inserted, or else be updated.
type netChange struct {
	identity        change.Row
	deleted, insert bool
	// values are those inserted or set, or nil.
	values change.Row
}

// combine turns the first changes into one net change for each row, and returns how many it took. It stops
// before one that needs to see the work of the others, and may take none.
func (s *tableInfo) combine(changes []change.Change) (netChanges []netChange, count int) {
	netChanges = make([]netChange, 0, len(changes))
	// Inserts alone need no combining: the table tells if two of them clash.
	plain := slices.IndexFunc(changes, func(c change.Change) bool { return c.Op != change.Insert })
	if plain < 0 {
		plain = len(changes)
	}
	if plain == len(changes) || len(s.table.Key) == 0 || s.deferrableKey() {
		for _, c := range changes[:plain] {
			netChanges = append(netChanges, netChange{insert: true, values: c.New})
		}
		return netChanges, plain
	}
	places := make(map[string]int, len(changes))
	var name []byte
	for n := range changes {
		c := &changes[n]
		identity := c.Old
		if c.Op == change.Insert {
			identity = c.New
		}
		if !s.byKey(identity) || c.Op == change.Update && !s.plainUpdate(c.New) {
			return netChanges, n
		}
		name = name[:0]
		for _, i := range s.table.Key {
			name = identity[i].Append(name)
		}
		at, known := places[string(name)]
		if !known {
			at, places[string(name)], netChanges = len(netChanges), len(netChanges), append(netChanges, netChange{identity: identity})
		}
		if !netChanges[at].add(c) {
			return netChanges, n
		}
	}
	return netChanges, len(changes)
}

// plainUpdate reports whether set changes something, and leaves the row where it is.
func (s *tableInfo) plainUpdate(set change.Row) bool {
	return slices.ContainsFunc(set, change.Value.Present) && !s.setsIdentity(set) &&
		!slices.ContainsFunc(s.table.Key, func(i int) bool { return set[i].Present() })
}

// add reports false, and changes nothing, if the change cannot follow the earlier ones.
func (e *netChange) add(c *change.Change) bool {
	switch {
	case c.Op == change.Delete:
		e.deleted, e.insert, e.values = true, false, nil
	case c.Op == change.Insert && e.values == nil:
		e.insert, e.values = true, c.New
	case c.Op == change.Insert, e.deleted && !e.insert:
		return false
	case e.values == nil || covers(c.New, e.values):
		e.values = c.New
	default:
		e.values = e.values.With(c.New)
	}
	return true
}

// covers reports whether set has every column that former has.
func covers(set, former change.Row) bool {
	for i := range former {
		if former[i].Present() && !set[i].Present() {
			return false
		}
	}
	return true
}
