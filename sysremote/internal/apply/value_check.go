package apply

import (
	"fmt"
	"slices"
	"strconv"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/route"
)

// respellOld gives a change the old values as this site has stored them. The remote may
// not have heard yet how those came out here, and that is no conflict.
func respellOld(t *route.Table, c *localChange) error {
	rows, respells := t.Rows.(engine.Respeller)
	for i := 0; respells && c.stored != nil && i < len(c.Old); i++ {
		if !c.Old[i].Present() || c.Old[i] == c.stored[i] || slices.Contains(t.Key, i) {
			continue
		}
		if same, err := rows.StandsFor(i, c.Old[i], c.stored[i]); err != nil {
			return err
		} else if same || t.Columns[i].Computed {
			c.setOld(c.stored.Only([]int{i}))
		}
	}
	return nil
}

// checkUnits fails if a change to a Django database has a bare number for an interval. The database
// would count that in seconds, where Django on SQLite means microseconds.
func (h *holdRules) checkUnits(t *route.Table, c *change.Change) error {
	for i, v := range c.New {
		if t.Columns[i].Meaning != catalog.Interval || v.Kind() <= change.Null {
			continue
		}
		n, err := strconv.ParseFloat(v.Bytes(), 64)
		if (v.Kind() != change.Text || err == nil && n != 0) && catalog.IsDjango(h.session.Plan.Catalog()) {
			return &holdError{reason: fmt.Sprintf("the interval %s in %s has no unit. If Django wrote it, %s needs SPELLING DJANGO: "+
				"extract it into a new file", v, t.Columns[i].Name, h.remote.name)}
		}
	}
	return nil
}

// checkMeaning fails if a value of a change would be misread here.
func (h *holdRules) checkMeaning(t *route.Table, c *change.Change) error {
	for id, at := range t.ConvertedAt {
		i := t.Position(id)
		if i < 0 || h.remote.seen[catalog.MainChannel] > at {
			continue
		}
		identifies := c.Old != nil && t.Identity(c.Old)[i].Kind() > change.Null
		if identifies || c.New != nil && c.New[i].Kind() > change.Null {
			return &holdError{reason: fmt.Sprintf("%s made it before the column %s was converted or replaced here; "+
				"write the converted values by hand, or retry it if they are right as they are", h.remote.name, t.Columns[i].Name)}
		}
	}
	return h.checkUnits(t, c)
}
