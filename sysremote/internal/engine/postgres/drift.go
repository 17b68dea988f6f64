package postgres

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

func (c *capture) Check() ([]engine.Drift, error) {
	state, err := c.load()
	if err != nil {
		return nil, err
	}
	histories, err := c.histories()
	if err != nil {
		return nil, err
	}
	drifts, err := c.findTables(histories)
	if err != nil {
		return nil, err
	}
	if err := c.addDoubts(drifts, state, histories); err != nil {
		return nil, err
	}
	if err := c.db.samples.findConverted(drifts, histories); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(drifts, func(d engine.Drift) bool { return d.Same() && d.Doubt == "" && !d.Withhold }), nil
}

// findTables finds each captured table by its oid. One whose oid is gone goes by its name, unless another has taken that.
func (c *capture) findTables(histories map[string]*tableHistory) ([]engine.Drift, error) {
	described, oids, err := c.db.describe()
	if err != nil {
		return nil, err
	}
	drifts := mapped(c.tables, func(t *catalog.Table) engine.Drift { return engine.Drift{Table: t} })
	for i := range drifts {
		d, h := &drifts[i], histories[drifts[i].Table.Name]
		if at := slices.IndexFunc(oids, func(oid uint32) bool { return h != nil && oid == h.oid }); at >= 0 {
			var names []string
			d.Now, described[at] = described[at], nil
			names, d.Doubt = h.presentNames(d.Table, d.Now)
			engine.Trace(d.Table, d.Now, names)
			d.Now.Columns = catalog.WithComputed(d.Table, d.Now, false)
		}
	}
	for i := range drifts {
		d := &drifts[i]
		hasName := func(t *catalog.Table) bool { return t != nil && catalog.SameName(t.Name, d.Table.Name) }
		if at := slices.IndexFunc(described, hasName); d.Now == nil && at >= 0 {
			d.Now, d.Doubt = described[at], "it was made anew"
			engine.Trace(d.Table, d.Now, nil)
		}
	}
	return drifts, nil
}

// presentNames returns the names that a table's columns have now. A new column that has the name of a dropped one takes its
// place, as at the end of a conversion by hand, and its values are in doubt.
func (h *tableHistory) presentNames(was, now *catalog.Table) (names []string, doubt string) {
	names = make([]string, len(was.Columns))
	for i, c := range was.Columns {
		if at := named(h.was.Columns, c.Name); at >= 0 {
			survivor, _ := h.survivor(h.was.Columns[at])
			names[i] = survivor.Name
		}
	}
	for i, c := range was.Columns {
		if at := now.Column(c.Name); names[i] == "" && at >= 0 && !slices.Contains(names, now.Columns[at].Name) {
			names[i], doubt = now.Columns[at].Name, "its column "+c.Name+" was dropped and added again"
		}
	}
	return names, doubt
}

// addDoubts gives the drifts of tables that are still there their doubts, and withholds changes that need the new schema.
func (c *capture) addDoubts(drifts []engine.Drift, state *captureState, histories map[string]*tableHistory) error {
	var present []*engine.Drift
	for i := range drifts {
		if d := &drifts[i]; d.Now != nil && d.Now.Unfit == "" {
			present = append(present, d)
		}
	}
	setups, err := c.setups(mapped(present, func(d *engine.Drift) *catalog.Table { return d.Now }))
	for i, f := range setups {
		d := present[i]
		if len(f.parts) == 0 { // The server looks names up as they are now, and not in the snapshot.
			return c.db.server.retry("table " + d.Now.Name + " is being altered")
		}
		h := cmp.Or(histories[d.Table.Name], new(tableHistory))
		d.Doubt = cmp.Or(f.doubt(state, h.signature), d.Doubt, conversion(d.Table, d.Now))
		if d.Doubt == "" && h.ambiguous() {
			d.Doubt = "columns were added, dropped and altered, so that the server's log may not tell them apart"
		}
		// What goes up is the consolidated site's to judge.
		recorded, _ := parseSignature(h.signature)
		repartitioned := recorded.Parts != nil && !slices.Equal(recorded.Parts, f.signature.Parts)
		if d.Doubt == "" {
			if d.Doubt, err = c.unloggedMeanwhile(f, recorded); err != nil {
				return err
			}
		}
		d.Withhold = !d.Table.Inherited && (h.constraintsLifted(len(d.Table.Key) > 0) || repartitioned)
	}
	return err
}

// conversion names a column whose values may read otherwise in its new type. The server logs none of them.
func conversion(was, now *catalog.Table) string {
	spelt := func(c catalog.Column) string {
		if !slices.Contains(textTypes, values.For(c.Type).Cast()) {
			return c.Type
		}
		return "text"
	}
	for _, c := range was.Columns {
		if at := now.Position(c.ID); at >= 0 && spelt(c) != spelt(now.Columns[at]) {
			return "its column " + now.Columns[at].Name + " has another type"
		} else if at >= 0 && looseCollation(c) != looseCollation(now.Columns[at]) {
			return "its column " + now.Columns[at].Name + " takes other values as equal"
		}
	}
	return ""
}

// doubt says why writes to the table may have been missed, if they may.
func (f tableSetup) doubt(s *captureState, installed string) string {
	was, recorded := parseSignature(installed)
	switch {
	case !s.intact:
		return "the replication slot or the publication " + ourName + " was dropped or invalidated"
	case !f.coveredBy(func(p physicalTable) bool { return p.published && !p.filtered }):
		return "the publication " + ourName + " does not have all of it"
	case slices.ContainsFunc(f.parts, func(p physicalTable) bool { return !p.fullIdentity }):
		return "it or a partition of it lacks REPLICA IDENTITY FULL"
	case !recorded:
		return "the server's log did not tell all of a change to it"
	}
	return f.signature.changedSince(was)
}

// health changes when Check would find something that the schema does not show.
func (c *capture) health() (string, error) {
	state, err := c.load()
	if err != nil || !state.intact {
		return "lost", err
	}
	return c.db.main.value("SELECT count(*) FROM " + installedTable + " WHERE signature = ''")
}
