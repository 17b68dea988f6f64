package catalog

import (
	"cmp"
	"math"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
)

// A Counter is what a database draws numbers from: a sequence, or the counter of a table's key. The site that has it first
// describes it for all, since they must agree on its blocks. The numbers of one that counts down are negated throughout.
type Counter struct {
	// Name is the sequence's, in SQL.
	Name string `json:"name,omitempty"`
	// Column is the one that it fills, if it is a table's.
	Column change.ColumnID `json:"column,omitempty"`
	// Required is set if that column cannot be NULL.
	Required bool `json:"required,omitempty"`
	// Step is negative if it counts down.
	Step int64 `json:"step"`
	Scale
	// Global is set if it is kept in this site's key blocks.
	Global bool `json:"global,omitempty"`
}

// A Sequence is a counter that fills no column by itself.
type Sequence struct {
	Counter
	// Tables are those that own it, or name it in a default. If there are none, only the application knows what it is for.
	Tables    []change.TableID `json:"tables,omitempty"`
	Inherited bool             `json:"inherited,omitempty"`
}

// A Scale fits key blocks to the numbers that a counter has.
type Scale struct {
	// Blocks are counted from Origin, and end at Max.
	Origin int64 `json:"origin,omitempty"`
	Max    int64 `json:"max"`
	// Blocks are Times as long as dealt, or cut in so many Parts. 0 means 1.
	Times int64 `json:"times,omitempty"`
	Parts int64 `json:"parts,omitempty"`
}

// A Use says what a counter's numbers are for, which decides how long its blocks are.
type Use int

const (
	// ForKey numbers leap with every exchange, so their blocks are short.
	ForKey Use = iota
	// ForAnything numbers may have to fit in a text of some width.
	ForAnything
	// ForColumn numbers are only stored.
	ForColumn
)

// maxSpan keeps sums of ids and periods within 64 bits.
const maxSpan = 1 << 62

// NewScale returns the scale for a counter that runs from start to limit.
func NewScale(use Use, start, limit int64) Scale {
	s := Scale{Origin: min(start, 0), Max: limit}
	// A counter with few numbers still gets several periods, if each has room for a few sites.
	period, periods := []int64{usualPeriod, 10 * usualPeriod, 100 * usualPeriod}[use], int64(16)
	if use == ForKey {
		periods = 64
	}
	span := s.Room(start)
	if period = max(min(period, max(span/periods, min(span, 256))), 1); period >= 2*usualPeriod {
		s.Times = period / usualPeriod
	} else if period < usualPeriod {
		s.Origin, s.Parts = start, (usualPeriod+period-1)/period
	}
	return s
}

// Room returns how many numbers come after one, as far as blocks reach.
func (s Scale) Room(after int64) int64 {
	if end := min(s.Max, s.Origin+min(maxSpan, math.MaxInt64-max(s.Origin, 0))); after < end {
		return end - max(after, s.Origin)
	}
	return 0
}

// Stretch returns how many numbers stand for so many ids of a key block.
func (s Scale) Stretch(ids int64) int64 { return ids * cmp.Or(s.Times, 1) / cmp.Or(s.Parts, 1) }

// Block returns the first of a site's blocks that has a number above the one given, and false if there is none.
func (s Scale) Block(k KeyBlocks, after int64) (first, last int64, ok bool) {
	if k.Length == 0 || s.Room(after) == 0 {
		return 0, 0, false
	}
	span, passed := s.Room(s.Origin), max(after, s.Origin)-s.Origin
	start := k.Start + max(passed*cmp.Or(s.Parts, 1)/cmp.Or(s.Times, 1)-k.Start, 0)/k.Period*k.Period
	for ; ; start += k.Period {
		from, to := s.Stretch(start), s.Stretch(start+k.Length)-1
		// The last block may be cut short, but not so far that moving there leaves hardly a number.
		if from+(to-from)/2 > span {
			return 0, 0, false
		}
		if first, last = s.Origin+from, s.Origin+min(to, span); first <= last && last > after {
			return first, last, true
		}
	}
}

// A TableCounter is a counter with the table whose column it fills, or with nil.
type TableCounter struct {
	Table *Table
	Counter
}

// IsKey reports whether the counter is that of an AutoKey.
func (n TableCounter) IsKey() bool {
	picks := n.Table != nil && (n.Table.AutoKey || n.Table.Virtual)
	return picks && len(n.Table.Key) == 1 && n.Table.Columns[n.Table.Key[0]].ID == n.Column
}

// ColumnName names the column that a table's counter fills.
func (n TableCounter) ColumnName() string { return n.Table.Columns[n.Table.Position(n.Column)].Name }

// Plain reports whether the counter is a key's that counts by 1 through all 64 bits. A table need not list such a one.
func (n TableCounter) Plain() bool {
	return n.IsKey() && n.Step == 1 && n.Scale == Scale{Max: math.MaxInt64}
}

// KeyCounter returns the counter of a table with an AutoKey.
func (t *Table) KeyCounter() TableCounter {
	n := TableCounter{Table: t, Counter: Counter{Column: t.Columns[t.Key[0]].ID, Step: 1, Scale: Scale{Max: math.MaxInt64}}}
	if at := slices.IndexFunc(t.Counters, func(c Counter) bool { return c.Column == n.Column }); at >= 0 {
		n.Counter = t.Counters[at]
	}
	n.Global = t.GlobalKeys
	return n
}

// AllCounters returns the table's counters, that of its key first.
func (t *Table) AllCounters() (all []TableCounter) {
	if t.Unfit != "" {
		return nil
	}
	if t.AutoKey && len(t.Key) == 1 {
		all = append(all, t.KeyCounter())
	}
	for _, c := range t.Counters {
		if n := (TableCounter{Table: t, Counter: c}); !n.IsKey() && t.Position(c.Column) >= 0 {
			all = append(all, n)
		}
	}
	return all
}

// CountersOf returns the counters of some tables, and some sequences.
func CountersOf(tables []*Table, sequences []Sequence) (all []TableCounter) {
	for _, t := range tables {
		all = append(all, t.AllCounters()...)
	}
	for _, s := range sequences {
		all = append(all, TableCounter{Counter: s.Counter})
	}
	return all
}

// FindCounter returns a catalog's state of a counter of another catalog's, and whether that comes from the consolidated site.
// It is zero if there is none.
func FindCounter(c *Catalog, like TableCounter) (n TableCounter, inherited bool) {
	if like.Table == nil {
		if at := slices.IndexFunc(c.Sequences, func(s Sequence) bool { return s.Name == like.Name }); at >= 0 {
			return TableCounter{Counter: c.Sequences[at].Counter}, c.Sequences[at].Inherited
		}
	} else if t := c.TableByID(like.Table.ID); t != nil {
		for _, n := range t.AllCounters() {
			if n.Column == like.Column {
				return n, t.Inherited
			}
		}
	}
	return TableCounter{}, false
}
