package route

import (
	"encoding/binary"
	"slices"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// A Comparison counts the rows that remotes have by one plan and not by another. Each table
// is scanned once for each plan, whatever the number of remotes.
type Comparison struct {
	before, after *Plan
	// successors holds, for each share of before, those of after that any of its remotes has.
	successors map[int][]*Share
	tables     []*tableCounts
}

// tableCounts holds how many rows of a table each share has, by its index, and how many two shares have in common.
type tableCounts struct {
	id            change.TableID
	before, after map[int]int64
	both          map[[2]int]int64
	// had holds, by a row's name, the shares of before that have it.
	had *store.SpillMap
}

// A Difference is what one remote gains and loses of one table.
type Difference struct {
	Table        *Table
	Gained, Lost int64
}

// Compare compares two plans of one database, in the tables that can be read by both. The store's record of
// followers must be that of before. It is left as that of after, so the transaction must be rolled back.
func Compare(before, after *Plan, readable func(change.TableID) bool) (*Comparison, error) {
	c := &Comparison{before: before, after: after, successors: map[int][]*Share{}}
	for name, was := range before.shareOf {
		if is := after.shareOf[name]; is != nil && !slices.Contains(c.successors[was.index], is) {
			c.successors[was.index] = append(c.successors[was.index], is)
		}
	}
	for _, t := range after.catalog.Tables {
		if t.Unfit != "" || !readable(t.ID) || !c.differs(t.ID) {
			continue
		}
		counts := &tableCounts{id: t.ID, before: map[int]int64{}, after: map[int]int64{}, both: map[[2]int]int64{}, had: after.store.Temp.SpillMap()}
		if c.tables = append(c.tables, counts); before.tables[t.ID] == nil {
			continue
		}
		if err := before.tables[t.ID].scanPlaces(counts.addBefore); err != nil {
			return nil, err
		}
	}
	if !after.KeepsFollowers(before) {
		if err := after.RebuildFollowers(); err != nil {
			return nil, err
		}
	}
	for _, counts := range c.tables {
		add := func(name string, views []*View) error { return counts.addAfter(name, views, c.successors) }
		if err := after.tables[counts.id].scanPlaces(add); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// differs reports whether any remote may have other rows of a table.
func (c *Comparison) differs(id change.TableID) bool {
	filter := func(share *Share) string {
		if share == nil || share.upward || share.View(id) == nil {
			return ""
		}
		return share.View(id).Filter() + share.View(id).hidden.digest()
	}
	for _, p := range []*Plan{c.before, c.after} {
		for name := range p.shareOf {
			if filter(c.before.shareOf[name]) != filter(c.after.shareOf[name]) {
				return true
			}
		}
	}
	return false
}

// scanPlaces calls each with the name of every row that some remote has, and the views that have it.
func (t *Table) scanPlaces(each func(name string, views []*View) error) error {
	place := placement{everyShare: true}
	defer place.clear()
	return t.Rows.Scan(func(row change.Row) error {
		if err := place.find(t, &change.Change{New: row}); err != nil || len(place.views) == 0 {
			return err
		}
		return each(t.RowName(row), place.views)
	})
}

func (n *tableCounts) addBefore(name string, views []*View) error {
	var shares []byte
	for _, v := range views {
		n.before[v.share.index]++
		shares = binary.BigEndian.AppendUint32(shares, uint32(v.share.index))
	}
	return n.had.Put(name, string(shares))
}

func (n *tableCounts) addAfter(name string, views []*View, successors map[int][]*Share) error {
	for _, v := range views {
		n.after[v.share.index]++
	}
	had, err := n.had.Get(name)
	for shares := []byte(had); len(shares) > 0; shares = shares[4:] {
		was := int(binary.BigEndian.Uint32(shares))
		for _, is := range successors[was] {
			if v := is.View(n.id); v != nil && v.hasRow {
				n.both[[2]int{was, is.index}]++
			}
		}
	}
	return err
}

// Of returns a remote's differences, for the tables that have any.
func (c *Comparison) Of(remote string) (differences []Difference) {
	indexIn := func(p *Plan) int {
		if share := p.shareOf[remote]; share != nil {
			return share.index
		}
		return -1
	}
	was, is := indexIn(c.before), indexIn(c.after)
	for _, n := range c.tables {
		both := n.both[[2]int{was, is}]
		if d := (Difference{Table: c.after.tables[n.id], Gained: n.after[is] - both, Lost: n.before[was] - both}); d.Gained+d.Lost > 0 {
			differences = append(differences, d)
		}
	}
	return differences
}
