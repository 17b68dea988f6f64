package route

import (
	"encoding/binary"
	"hash/maphash"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/summary"
)

// scanViews reads a table once for some of its views. It calls each with every whole row, and the position of each view that has it.
// The log must have caught up with the tables.
func scanViews(views []*View, each func(at int, row change.Row) error) error {
	if len(views) == 0 {
		return nil
	}
	s := viewFinder{views: views, routed: map[*View][]int{}, lastRow: make([]int64, len(views))}
	for at, v := range views {
		switch {
		case v.Unfiltered():
			s.unfiltered = append(s.unfiltered, at)
		case v.Stopped() || len(views) == 1:
			s.asked = append(s.asked, at)
		default:
			s.routed[v] = append(s.routed[v], at)
		}
	}
	return views[0].Table.Rows.Scan(func(row change.Row) error {
		found, err := s.find(row)
		for i := 0; err == nil && i < len(found); i++ {
			err = each(found[i], row)
		}
		return err
	})
}

// A viewFinder tells which of some views of one table have a row.
type viewFinder struct {
	views []*View
	// These hold positions in views. Routing costs the same for any number of views, but passes by stopped subscriptions.
	unfiltered, asked []int
	routed            map[*View][]int

	found []int
	// rows counts those that were routed, and lastRow has each view's last, since several articles may give it the same.
	rows    int64
	lastRow []int64
}

func (s *viewFinder) find(row change.Row) ([]int, error) {
	if len(s.unfiltered) == len(s.views) {
		return s.unfiltered, nil
	}
	s.found = append(s.found[:0], s.unfiltered...)
	for _, at := range s.asked {
		if contained, err := s.views[at].Contains(row); err != nil {
			return nil, err
		} else if contained {
			s.found = append(s.found, at)
		}
	}
	if len(s.routed) == 0 {
		return s.found, nil
	}
	err := s.route(row)
	return s.found, err
}

// route adds the routed views that have a row.
func (s *viewFinder) route(row change.Row) error {
	s.rows++
	for _, a := range s.views[0].Table.articles {
		in, err := a.partitionOf(row)
		if err != nil {
			return err
		}
		views, err := a.viewsOf(in)
		if err != nil {
			return err
		}
		for _, v := range views {
			at := s.routed[v]
			if len(at) > 0 && !v.hidden.has(row) && s.lastRow[at[0]] != s.rows {
				s.found, s.lastRow[at[0]] = append(s.found, at...), s.rows
			}
		}
	}
	return nil
}

// countRows is scanViews for the rows in some ranges, as each view has them. Equal rows are passed on once, with their number.
func countRows(views []*View, ranges *summary.Ranges, each func(at int, row change.Row, count int64) error) error {
	if len(views) == 0 {
		return nil
	}
	t, temp := views[0].Table, &views[0].Table.plan.store.Temp
	scan := func(each func(int, change.Row) error) error {
		return scanViews(views, func(at int, row change.Row) error {
			if row = views[at].Project(row); !ranges.Has(t.Table, row) {
				return nil
			}
			return each(at, row)
		})
	}
	// To count every row of a large table would take a temporary table as large, so a first pass finds those that may be repeated.
	var repeats *repeatFilter
	if len(t.Key) == 0 {
		repeats = newRepeatFilter()
		if err := scan(repeats.add); err != nil {
			return err
		}
	}
	counts, counted := temp.SpillMap(), temp.Spool()
	nameOf := func(at int, row change.Row) string {
		return string(binary.AppendUvarint(nil, uint64(at))) + t.exactName(row)
	}
	err := scan(func(at int, row change.Row) error {
		if t.Keyed(row) || repeats != nil && !repeats.has(at, row) {
			return each(at, row, 1)
		}
		if n, err := counts.AddCount(nameOf(at, row), 1); n > 1 || err != nil {
			return err
		}
		return counted.Add(append(change.Row{change.Int(at)}, row...))
	})
	if err != nil {
		return err
	}
	err = counted.Drain(func(packed change.Row) error {
		at, row := int(packed[0].Int()), packed[1:]
		count, err := counts.Count(nameOf(at, row))
		if err != nil {
			return err
		}
		return each(at, row, count)
	})
	if err != nil {
		return err
	}
	return counts.Clear()
}

// repeatWords sizes a repeatFilter, which then takes one in 30 of a million different rows for repeated.
const repeatWords = 1 << 19

// A repeatFilter has every row that was added twice for one view, and few others.
type repeatFilter struct {
	seed        maphash.Seed
	once, twice []uint64
}

func newRepeatFilter() *repeatFilter {
	return &repeatFilter{seed: maphash.MakeSeed(), once: make([]uint64, repeatWords), twice: make([]uint64, repeatWords)}
}

func (f *repeatFilter) locate(view int, row change.Row) (word, bit uint64) {
	hash := row.Hash(f.seed) + uint64(view)
	return hash / 64 % repeatWords, 1 << (hash % 64)
}

func (f *repeatFilter) add(view int, row change.Row) error {
	word, bit := f.locate(view, row)
	f.twice[word] |= f.once[word] & bit
	f.once[word] |= bit
	return nil
}

func (f *repeatFilter) has(view int, row change.Row) bool {
	word, bit := f.locate(view, row)
	return f.twice[word]&bit != 0
}
