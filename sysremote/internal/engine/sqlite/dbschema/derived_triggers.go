package dbschema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// SuppliedTriggers returns the triggers that an index needs on apply and the application lacks, as when that writes the index itself.
func (v Virtuals) SuppliedTriggers(x *DerivedIndex) (supplied []*Object, err error) {
	if x.Content != nil && x.Content.Kind == KindTable {
		return v.contentTriggers(x)
	}
	// An application that never updates a row needs no trigger for that. But a conflict turns its inserts into updates.
	for _, feeder := range x.Feeders {
		removers := v.TriggersWriting(x, feeder.Table, "delete")
		if len(removers) == 0 || len(v.TriggersWriting(x, feeder.Table, "update")) > 0 {
			continue
		}
		changed := anyChanged(feeder.Trigger.NewColumns())
		onUpdate := func(timing string, o *Object) *Object {
			when := changed + " AND (" + o.Trigger.When().String() + ")"
			return suppliedTrigger(o.Table, timing+" UPDATE", when, v.StepsTo(o.Trigger, x.IsNamed)...)
		}
		for _, o := range removers {
			supplied = append(supplied, onUpdate("BEFORE", o))
		}
		supplied = append(supplied, onUpdate("AFTER", feeder))
	}
	return supplied, nil
}

// TriggersWriting returns the application's triggers that write to an index at one event on a table.
func (v Virtuals) TriggersWriting(x *DerivedIndex, table, event string) []*Object {
	return lists.Filter(v.TriggersOn(table), func(o *Object) bool {
		return o.Trigger.Event == event && len(v.StepsTo(o.Trigger, x.IsNamed)) > 0
	})
}

// contentTriggers keeps a full-text index in step with its content table, at each event for which the application has no trigger.
func (v Virtuals) contentTriggers(x *DerivedIndex) (supplied []*Object, err error) {
	columns, err := ColumnNames(v.Conn, x.Name)
	if err != nil {
		return nil, err
	}
	table, index := x.Content.Name, syntax.Quote(x.Name)
	read := append([]string{cmp.Or(x.Virtual.Options["content_rowid"], "rowid")}, columns...)
	values := func(row string) string {
		return syntax.Commas(lists.Map(read, func(name string) string { return row + "." + syntax.Quote(name) }))
	}
	into := "rowid, " + syntax.Commas(lists.Map(columns, syntax.Quote))
	add := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", index, into, values("new"))
	remove := fmt.Sprintf("INSERT INTO %[1]s (%[1]s, %s) SELECT 'delete', %s", index, into, values("old"))
	// To remove a row that the application has not indexed yet would damage the index.
	if sizes := v.Find(x.Name + "_docsize"); sizes != nil {
		remove += fmt.Sprintf(" FROM %s WHERE id = old.%s", syntax.Quote(sizes.Name), syntax.Quote(read[0]))
	}
	if x.Virtual.Options["contentless_delete"] == "1" {
		remove = "DELETE FROM " + index + " WHERE rowid = old.rowid"
	}
	supply := func(event, when string, statements ...string) {
		if len(v.TriggersWriting(x, table, event)) == 0 {
			supplied = append(supplied, suppliedTrigger(table, "AFTER "+event, when, lists.Map(statements, syntax.NewStep)...))
		}
	}
	supply("insert", "1", add)
	supply("update", anyChanged(read), remove, add)
	supply("delete", "1", remove)
	return supplied, nil
}

func suppliedTrigger(table, timing, when string, steps ...syntax.Step) *Object {
	return &Object{Kind: KindTrigger, Table: table, Trigger: syntax.NewTrigger(timing, when, steps)}
}

// anyChanged returns the condition that an update has changed one of the columns.
func anyChanged(columns []string) string {
	terms := lists.Map(columns, func(name string) string {
		return fmt.Sprintf("old.%[1]s IS NOT new.%[1]s COLLATE BINARY", syntax.Quote(name))
	})
	return "(" + strings.Join(append(terms, "0"), " OR ") + ")"
}

// OutdatedBy returns the tables to which a write has an index filled anew, rather than kept row by row.
func (v Virtuals) OutdatedBy(x *DerivedIndex) (NameSet, error) {
	if len(x.Feeders) == 0 {
		return v.viewSources(x), nil
	}
	// A first load comes table by table, so an entry that is made of several tables' rows would miss those that come later.
	if !v.spansTables(x) {
		return nil, nil
	}
	tables := NameSet{}
	for _, name := range append(lists.Map(x.Feeders, func(o *Object) string { return o.Table }), x.Name) {
		row, err := v.Conn.First("SELECT 1 FROM main." + syntax.Quote(name))
		if _, unreadable := conn.Rejected(err); row != nil || err != nil && !unreadable {
			return nil, err
		}
		tables.Add(name)
	}
	return tables, nil
}

// spansTables reports whether the triggers that write an index read or are on more than one table.
func (v Virtuals) spansTables(x *DerivedIndex) bool {
	isAnother := func(name string) bool {
		o := v.Find(name)
		return o != nil && (o.Kind == KindTable || o.Kind == KindView) && !o.IsNamed(x.Feeders[0].Table)
	}
	return slices.ContainsFunc(v.Objects, func(o *Object) bool {
		return slices.ContainsFunc(o.Trigger.Writes, x.IsNamed) &&
			slices.ContainsFunc(syntax.Scan(o.SQL), func(t syntax.Token) bool { return t.IsName() && isAnother(t.Name()) })
	})
}

// viewSources returns the tables behind the content of an index that no trigger keeps, if that content is a view.
// Which of the view's rows a write changes cannot be told, so such an index is filled anew.
func (v Virtuals) viewSources(x *DerivedIndex) NameSet {
	sources := NameSet{}
	if x.Content == nil || x.Content.Kind != KindView {
		return sources
	}
	for queue := []*Object{x.Content}; len(queue) > 0; queue = queue[1:] {
		for _, o := range slices.Concat(v.OfKind(KindTable), v.OfKind(KindView)) {
			if !sources.Has(o.Name) && queue[0].Mentions(o.Name) {
				if sources.Add(o.Name); o.Kind == KindView {
					queue = append(queue, o)
				}
			}
		}
	}
	return sources
}
