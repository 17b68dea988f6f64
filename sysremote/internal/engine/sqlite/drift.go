package sqlite

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// drift compares one of the captured tables with the database.
func (ps *parsedSchema) drift(table *catalog.Table, captured []*catalog.Table) (d engine.Drift, err error) {
	d.Table = table
	name, columns := ps.currentNames(table)
	hasTakenName := func(other *catalog.Table) bool {
		captures := func(o *schemaObject) bool { return hasPrefix(o.name, triggerPrefixOf(other)) }
		return other != table && slices.ContainsFunc(ps.triggers[catalog.Fold(name)], captures)
	}
	if columns != nil || !slices.ContainsFunc(captured, hasTakenName) {
		var s *tableSchema
		if s, err = ps.table(name); s != nil {
			d.Now, err = ps.describe(s)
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
	if d.Withhold = ps.earlierTrigger(name) != nil; !intact {
		// Some tools give a table that they make anew the triggers of the old one.
		d.Doubt = "it was made anew, or has lost a column"
		return d, nil
	}
	d.Doubt, err = ps.captureDoubt(renamed)
	return d, err
}

// captureDoubt is captureFault for triggers that need only have captured all writes: they may
// be those of an earlier release, or have the columns' former names in their fallbacks.
func (ps *parsedSchema) captureDoubt(table *catalog.Table) (string, error) {
	r, err := ps.triggerBuilder(table)
	if r == nil {
		return "it has lost a column", err
	}
	doubt := ps.captureFault(table, r.triggers(), sameBesideFallbacks)
	if r.plain = true; doubt != "" && ps.captureFault(table, r.triggers(), syntax.Same) == "" {
		return "", nil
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

// currentNames returns the names that a table and its columns have now. It reads them from a capture
// trigger, which SQLite rewrites with every rename. Without such a trigger, columns is nil.
func (ps *parsedSchema) currentNames(table *catalog.Table) (name string, columns []string) {
	prefix := triggerPrefixOf(table)
	for _, o := range ps.objects {
		if o.kind != kindTrigger || !hasPrefix(o.name, prefix) {
			continue
		}
		tokens := syntax.Scan(o.sql)
		switch event := o.name[len(prefix):]; event {
		case placeholderSuffix:
			columns = tokens[:tokens.Index("ON")].From(tokens.Index("OF") + 1).Heads()
		case "after_insert", "after_delete":
			columns = imageNames(tokens)
		}
		if len(columns) >= len(table.Columns) {
			return o.table, withoutDropped(table, columns[:len(table.Columns)])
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
func (ps *parsedSchema) earlierTrigger(table string) *schemaObject {
	triggers := ps.triggers[catalog.Fold(table)]
	if first := slices.IndexFunc(triggers, isCaptureTrigger); first >= 0 {
		for _, o := range triggers[first:] {
			if len(o.trigger.Writes) > 0 || o.trigger.Skips {
				return o
			}
		}
	}
	return nil
}

// captureFault says why the table's triggers may miss a write or log it out of order, or returns "".
func (ps *parsedSchema) captureFault(table *catalog.Table, wanted []engine.Object, same func(a, b string) bool) string {
	if ps.find(captureTable) == nil {
		return "the table " + captureTable + " is gone"
	}
	ours := filtered(ps.triggers[catalog.Fold(table.Name)], isCaptureTrigger)
	const stale = "its capture triggers no longer fit its unique indexes, foreign keys or triggers"
	for _, w := range wanted {
		at := slices.IndexFunc(ours, func(o *schemaObject) bool { return o.name == w.Name })
		if at < 0 {
			return "its capture trigger " + w.Name + " is missing"
		}
		if !same(ours[at].sql, w.SQL) {
			return stale
		}
	}
	if len(ours) != len(wanted) {
		return stale
	}
	if o := ps.earlierTrigger(table.Name); o != nil {
		return "its trigger " + o.name + " runs before capture does"
	}
	return ""
}
