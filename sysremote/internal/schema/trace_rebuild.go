package schema

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/catalog/provenance"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/site"
)

// A rebuildTracer follows tables through the steps of a rebuild, and through the renames that one hides. It needs an
// engine with digests. The other kind has ids for its tables and columns, and alters them in place.
type rebuildTracer struct {
	tx        *site.ControlTx
	auditor   engine.Auditor
	drift     *Drift
	described []*catalog.Table
	// err is the first failure to read. The answers after it mean nothing.
	err error
}

// traceRebuilds corrects d.Tables, and sets d.unfinished.
func (d *Drift) traceRebuilds(tx *site.ControlTx, described []*catalog.Table) error {
	r := &rebuildTracer{tx: tx, auditor: auditorOf(tx.DB), drift: d, described: described}
	r.followRenames()
	found := slices.Clone(d.Tables)
	if findRebuilds(tx.Catalog(), d.Tables); r.auditor == nil {
		return nil
	}
	for _, t := range catalog.CapturedTables(tx.Catalog()) {
		r.findOriginalName(t)
	}
	for i := range d.Tables {
		// A table that was found, and is gone now, has taken another's place. Its rows are there.
		if changed := &d.Tables[i]; changed.Now == nil && found[i].Now == nil {
			r.findDropped(changed)
		} else if changed.Now != nil && changed.ByName && r.empty(changed.Now) {
			r.findBackup(changed)
		}
	}
	for i := range d.Tables {
		r.findColumns(&d.Tables[i])
	}
	return r.err
}

func (r *rebuildTracer) match(was, now *catalog.Table) [][]bool {
	var same [][]bool
	if r.err == nil && now.Unfit == "" {
		same, r.err = r.auditor.MatchColumns(was, now)
	}
	for len(same) < len(was.Columns) {
		same = append(same, make([]bool, len(now.Columns)))
	}
	return same
}

func (r *rebuildTracer) holdsRows(was, now *catalog.Table) bool {
	return holdsRowsOf(was, now, r.match(was, now))
}

func (r *rebuildTracer) empty(t *catalog.Table) bool {
	rows, readable, err := r.tx.DB.Schema().Sample(t, nil, 1)
	if r.err == nil {
		r.err = err
	}
	return readable && len(rows) == 0
}

// isNew reports whether a described table is none that the catalog has, under this name or another.
func (r *rebuildTracer) isNew(t *catalog.Table) bool {
	c := r.tx.Catalog()
	claims := func(d engine.Drift) bool { return d.Now != nil && d.Now.Name == t.Name }
	if provenance.Identified(c, t.ObjectID) != nil || slices.ContainsFunc(r.drift.Tables, claims) {
		return false
	}
	known := c.Table(t.Name)
	return known == nil || known.Unfit == catalog.Gone ||
		slices.ContainsFunc(r.drift.Tables, func(d engine.Drift) bool { return d.Table.ID == known.ID })
}

// followRenames follows the tables that were both renamed and rebuilt. Several may have passed through one name, as
// in rebuilds that all use "tmp", so it takes only a new table, or one that has swapped names with this one.
func (r *rebuildTracer) followRenames() {
	found := slices.Clone(r.drift.Tables)
	for i, d := range found {
		if d.Renamed == nil || leftOutByName(r.tx.Catalog(), d.Renamed.Name) || 2*len(d.Table.Beyond(d.Renamed)) > len(d.Table.Columns) {
			continue
		}
		swapped := slices.ContainsFunc(found, func(other engine.Drift) bool {
			return other.Renamed != nil && other.Renamed.Name == d.Table.Name && other.Table.Name == d.Renamed.Name
		})
		if swapped || r.isNew(d.Renamed) && (d.Now == nil || r.holdsRows(d.Table, d.Renamed) && !r.holdsRows(d.Table, d.Now)) {
			r.drift.Tables[i] = engine.Drift{Table: d.Table, Now: d.Renamed, ByName: true, Doubt: rebuilt}
		}
	}
}

// findOriginalName follows a rebuild that starts by renaming the table. It ends in a new table of the original name.
func (r *rebuildTracer) findOriginalName(t *catalog.Table) {
	at := slices.IndexFunc(r.drift.Tables, func(d engine.Drift) bool { return d.Table.ID == t.ID })
	aside, name := t, t.Name
	if at >= 0 {
		aside = r.drift.Tables[at].Now
	}
	if aside != nil {
		name = aside.Name
	}
	for _, original := range append([]string{t.Name}, t.FormerNames...) {
		i := slices.IndexFunc(r.described, func(t *catalog.Table) bool { return catalog.SameName(t.Name, original) })
		if i < 0 || !provenance.WorkingName(name, original) || !r.isNew(r.described[i]) {
			continue
		}
		anew := r.described[i]
		switch alike := provenance.Alike(anew, t); {
		case alike && aside != nil && r.empty(anew) && !r.empty(aside):
			r.drift.unfinished = unfinishedRebuild(anew.Name, "is empty", aside.Name)
		case alike && (aside == nil || r.empty(aside)) || r.holdsRows(t, anew):
			if at < 0 {
				at, r.drift.Tables = len(r.drift.Tables), append(r.drift.Tables, engine.Drift{})
			}
			if r.drift.Tables[at] = rebuiltAs(t, anew); aside != nil {
				r.drift.Tables[at].Now = byNames(aside, anew) // Its columns may have been renamed before it was put aside.
			}
		}
		return
	}
}

func rebuiltAs(was, described *catalog.Table) engine.Drift {
	return engine.Drift{Table: was, Now: byNames(was, described), ByName: true, Doubt: rebuilt}
}

// findDropped looks for the rows of a table that is gone.
func (r *rebuildTracer) findDropped(d *engine.Drift) {
	c, was := r.tx.Catalog(), d.Table
	if slices.ContainsFunc(r.described, func(t *catalog.Table) bool {
		return catalog.SameName(t.Name, was.Name) || provenance.WorkingCopy(was, t)
	}) {
		return // Another has taken its name, or it was itself the copy.
	}
	if at := slices.IndexFunc(r.described, func(t *catalog.Table) bool { return provenance.WorkingCopy(t, was) }); at >= 0 {
		r.drift.unfinished = unfinishedRebuild(was.Name, "is gone", r.described[at].Name)
		return
	}
	at := only(len(r.described), func(i int) bool {
		t := r.described[i]
		known := c.Table(t.Name)
		madeLater := r.isNew(t) || known != nil && known.Captured && known.ID >= was.ID
		if !madeLater || leftOutByName(c, t.Name) {
			return false
		}
		return r.holdsRows(was, t) || r.isNew(t) && provenance.Alike(t, was) && r.takesReferences(was, t) && r.empty(t)
	})
	switch {
	case at < 0:
	case r.isNew(r.described[at]):
		*d = rebuiltAs(was, r.described[at])
	case r.sameByNames(was, r.described[at]):
		// A run has seen the copy beside the original, so remotes may have written to both.
		r.drift.merged = append(r.drift.merged, [2]*catalog.Table{was, c.Table(r.described[at].Name)})
	}
}

// sameByNames reports whether no column's values have gone to a column of another name.
func (r *rebuildTracer) sameByNames(was, now *catalog.Table) bool {
	for i, same := range r.match(was, now) {
		if at := now.Column(was.Columns[i].Name); at >= 0 && !same[at] && slices.Contains(same, true) {
			return false
		}
	}
	return true
}

func leftOutByName(c *catalog.Catalog, name string) bool {
	return catalog.MatchAny(c.Exclude, name) ||
		slices.ContainsFunc(c.Publications, func(p *catalog.Publication) bool { return catalog.MatchAny(p.Except, name) })
}

// takesReferences reports whether a foreign key that referred to a table now refers to another, as it does after a rename.
func (r *rebuildTracer) takesReferences(was, now *catalog.Table) bool {
	referring := func(t *catalog.Table, to string) (columns []string) {
		for _, key := range t.ForeignKeys {
			if catalog.SameName(key.Table, to) {
				columns = append(columns, t.Columns[key.Columns[0]].Name)
			}
		}
		return columns
	}
	return slices.ContainsFunc(r.described, func(child *catalog.Table) bool {
		known := r.tx.Catalog().Table(child.Name)
		return known != nil && slices.ContainsFunc(referring(known, was.Name), func(column string) bool {
			return slices.Contains(referring(child, now.Name), column)
		})
	})
}

// findBackup looks for the rows of a table that was made anew and is empty.
func (r *rebuildTracer) findBackup(d *engine.Drift) {
	for _, t := range r.described {
		if t.Name != d.Now.Name && (provenance.WorkingCopy(t, d.Table) && !r.empty(t) || r.isNew(t) && r.holdsRows(d.Table, t)) {
			r.drift.unfinished = unfinishedRebuild(d.Now.Name, "is empty", t.Name)
		}
	}
}

func (r *rebuildTracer) findColumns(d *engine.Drift) {
	if d.Now == nil || !d.ByName && (len(d.Now.Beyond(d.Table)) == 0 || len(d.Table.Beyond(d.Now)) == 0) {
		return
	}
	if d.ByName {
		traceRenamedReferences(d, r.drift.Tables)
	}
	c := &columnTracer{was: d.Table, now: d.Now, same: r.match(d.Table, d.Now), empty: r.empty(d.Now)}
	c.ownSchema = d.Table.Inherited || r.drift.migrated
	c.placesMove = catalog.IsDjango(&catalog.Catalog{Tables: r.described})
	c.trace(d.ByName)
}
