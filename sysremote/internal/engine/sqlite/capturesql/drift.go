package capturesql

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// DriftOf compares one of the captured tables with the database.
func DriftOf(ps *dbschema.Schema, table *catalog.Table, captured []*catalog.Table) (d engine.Drift, err error) {
	d.Table = table
	name, columns := CurrentNames(ps, table)
	hasTakenName := func(other *catalog.Table) bool {
		captures := func(o *dbschema.Object) bool { return dbschema.HasPrefix(o.Name, triggerPrefixOf(other)) }
		return other != table && slices.ContainsFunc(ps.Triggers[catalog.Fold(name)], captures)
	}
	if columns != nil || !slices.ContainsFunc(captured, hasTakenName) {
		var s *dbschema.Table
		if s, err = ps.Table(name); s != nil {
			d.Now, err = ps.Describe(s)
		}
	}
	if err == nil && columns == nil {
		err = traceRebuilt(ps, &d)
	}
	if err != nil || d.Now == nil {
		return d, err
	}
	if d.ByName = columns == nil; !d.ByName {
		engine.Trace(table, d.Now, columns)
	}
	renamed, intact := asRenamed(table, d.Now)
	if d.Withhold = earlierTrigger(ps, name) != nil; !intact {
		// Some tools give a table that they make anew the triggers of the old one.
		d.Doubt = "it was made anew, or has lost a column"
		return d, nil
	}
	d.Doubt, err = captureDoubt(ps, renamed)
	return d, err
}

// captureDoubt is Fault for triggers that need only have captured all writes: they may
// be those of the first release, or have the columns' former names in their fallbacks.
func captureDoubt(ps *dbschema.Schema, table *catalog.Table) (string, error) {
	wanted, err := Triggers(ps, table)
	if wanted == nil {
		return "it has lost a column", err
	}
	doubt := Fault(ps, table, wanted, sameBesideFallbacks)
	if doubt == "" {
		return "", nil
	}
	plain, err := PlainTriggers(ps, table)
	if err != nil || Fault(ps, table, plain, syntax.Same) == "" {
		return "", err
	}
	return doubt, nil
}

// asRenamed returns a table under its present names, and false if more has happened to it than renames and added columns.
func asRenamed(table, now *catalog.Table) (*catalog.Table, bool) {
	renamed := *table
	renamed.Name, renamed.Columns = now.Name, now.Columns[:min(len(table.Columns), len(now.Columns))]
	return &renamed, slices.EqualFunc(table.Columns, renamed.Columns, func(was, is catalog.Column) bool {
		was.Name, was.Was, was.Fill = is.Name, is.Was, is.Fill
		return was == is
	})
}

// CurrentNames returns the names that a table and its columns have now. It reads them from a capture
// trigger, which SQLite rewrites with every rename. Without such a trigger, columns is nil.
func CurrentNames(ps *dbschema.Schema, table *catalog.Table) (name string, columns []string) {
	prefix := triggerPrefixOf(table)
	for _, o := range ps.Objects {
		if o.Kind != dbschema.KindTrigger || !dbschema.HasPrefix(o.Name, prefix) {
			continue
		}
		tokens := syntax.Scan(o.SQL)
		switch event := o.Name[len(prefix):]; event {
		case placeholderSuffix:
			columns = tokens[:tokens.Index("ON")].From(tokens.Index("OF") + 1).Heads()
		case "after_insert", "after_delete":
			columns = imageNames(tokens)
		}
		if len(columns) >= len(table.Columns) {
			return o.Table, withoutDropped(table, columns[:len(table.Columns)])
		}
	}
	return table.Name, nil
}

// withoutDropped takes the names that a trigger has for a table's columns. A dropped column keeps its place there, so a
// name may occur twice. It then belongs to the column that was renamed to it, and to none if that cannot be told.
func withoutDropped(table *catalog.Table, listed []string) []string {
	names := slices.Clone(listed)
	for i, name := range listed {
		for j, other := range listed {
			if j != i && catalog.SameName(name, other) && !catalog.SameName(other, table.Columns[j].Name) {
				names[i] = ""
			}
		}
	}
	return names
}

// imageNames returns the columns of the old or new row that a trigger names, in order.
func imageNames(trigger syntax.Tokens) (names []string) {
	for i, t := range trigger {
		if t.Is("old", "new") && trigger.At(i+1).Is(".") {
			names = append(names, trigger.At(i+2).Name())
		}
	}
	return names
}

// earlierTrigger returns a trigger of the application's that fires before the capture triggers, and may write or skip the row.
func earlierTrigger(ps *dbschema.Schema, table string) *dbschema.Object {
	triggers := ps.Triggers[catalog.Fold(table)]
	if first := slices.IndexFunc(triggers, IsTrigger); first >= 0 {
		for _, o := range triggers[first:] {
			if len(o.Trigger.Writes) > 0 || o.Trigger.Skips {
				return o
			}
		}
	}
	return nil
}

// Fault says why the table's triggers may miss a write or log it out of order, or returns "".
func Fault(ps *dbschema.Schema, table *catalog.Table, wanted []engine.Object, same func(a, b string) bool) string {
	if ps.Find(Table) == nil {
		return "the table " + Table + " is gone"
	}
	ours := lists.Filter(ps.Triggers[catalog.Fold(table.Name)], IsTrigger)
	const stale = "its capture triggers no longer fit its unique indexes, foreign keys or triggers"
	for _, w := range wanted {
		at := slices.IndexFunc(ours, func(o *dbschema.Object) bool { return o.Name == w.Name })
		if at < 0 {
			return "its capture trigger " + w.Name + " is missing"
		}
		if !same(ours[at].SQL, w.SQL) {
			return stale
		}
	}
	if len(ours) != len(wanted) {
		return stale
	}
	if o := earlierTrigger(ps, table.Name); o != nil {
		return "its trigger " + o.Name + " runs before capture does"
	}
	return ""
}
