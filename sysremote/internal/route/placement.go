package route

import "example.org/dbremote/sysremote/internal/change"

// A placement is where the row of one change belongs.
type placement struct {
	// everyShare is set to have the views of all shares, and not one for each audience.
	everyShare bool
	views      []*View
	// partitions has one for each of the table's articles.
	partitions []partitionChange
}

// A partitionChange is where one article puts a row before a change, and after it.
type partitionChange struct{ before, after partition }

// find finds the row's partitions before and after a change, and the views that had the row or have it now.
func (p *placement) find(t *Table, c *change.Change) error {
	p.clear()
	for _, a := range t.articles {
		before, err := withoutHolding(t.plan, c.Old, a.partitionOf)
		if err != nil {
			return err
		}
		after, err := a.partitionOf(c.New)
		if err != nil {
			return err
		}
		p.partitions = append(p.partitions, partitionChange{before, after})
		among := a.routed
		if p.everyShare {
			among = a.subscribers
		}
		views, err := a.viewsAmong(among, before)
		if err != nil {
			return err
		}
		for _, v := range views {
			if !v.hidden.has(c.Old) {
				p.add(v).hadRow = true
			}
		}
		if after != before {
			if views, err = a.viewsAmong(among, after); err != nil {
				return err
			}
		}
		for _, v := range views {
			if !v.hidden.has(c.New) {
				p.add(v).hasRow = true
			}
		}
	}
	return nil
}

func (p *placement) add(v *View) *View {
	if !v.hadRow && !v.hasRow {
		p.views = append(p.views, v)
	}
	return v
}

func (p *placement) clear() {
	for _, v := range p.views {
		v.hadRow, v.hasRow = false, false
	}
	p.views, p.partitions = p.views[:0], p.partitions[:0]
}
