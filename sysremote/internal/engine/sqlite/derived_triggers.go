package sqlite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// suppliedTriggers returns the triggers that an index needs on apply and the application lacks, as when that writes the index itself.
func (v virtualSchema) suppliedTriggers(x *derivedIndex) (supplied []*schemaObject, err error) {
	if x.content != nil && x.content.kind == kindTable {
		return v.contentTriggers(x)
	}
	// An application that never updates a row needs no trigger for that. But a conflict turns its inserts into updates.
	for _, feeder := range x.feeders {
		removers := v.triggersWriting(x, feeder.table, "delete")
		if len(removers) == 0 || len(v.triggersWriting(x, feeder.table, "update")) > 0 {
			continue
		}
		changed := anyChanged(feeder.trigger.NewColumns())
		onUpdate := func(timing string, o *schemaObject) *schemaObject {
			when := changed + " AND (" + o.trigger.When().String() + ")"
			return suppliedTrigger(o.table, timing+" UPDATE", when, v.stepsTo(o.trigger, x.isNamed)...)
		}
		for _, o := range removers {
			supplied = append(supplied, onUpdate("BEFORE", o))
		}
		supplied = append(supplied, onUpdate("AFTER", feeder))
	}
	return supplied, nil
}

// triggersWriting returns the application's triggers that write to an index at one event on a table.
func (v virtualSchema) triggersWriting(x *derivedIndex, table, event string) []*schemaObject {
	return filtered(v.triggersOn(table), func(o *schemaObject) bool {
		return o.trigger.Event == event && len(v.stepsTo(o.trigger, x.isNamed)) > 0
	})
}

// contentTriggers keeps a full-text index in step with its content table, at each event for which the application has no trigger.
func (v virtualSchema) contentTriggers(x *derivedIndex) (supplied []*schemaObject, err error) {
	columns, err := columnNames(v.conn, x.name)
	if err != nil {
		return nil, err
	}
	table, index := x.content.name, syntax.Quote(x.name)
	read := append([]string{cmp.Or(x.virtual.Options["content_rowid"], "rowid")}, columns...)
	values := func(row string) string {
		return commas(mapped(read, func(name string) string { return row + "." + syntax.Quote(name) }))
	}
	into := "rowid, " + commas(mapped(columns, syntax.Quote))
	add := fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)", index, into, values("new"))
	remove := fmt.Sprintf("INSERT INTO %[1]s (%[1]s, %s) SELECT 'delete', %s", index, into, values("old"))
	// To remove a row that the application has not indexed yet would damage the index.
	if sizes := v.find(x.name + "_docsize"); sizes != nil {
		remove += fmt.Sprintf(" FROM %s WHERE id = old.%s", syntax.Quote(sizes.name), syntax.Quote(read[0]))
	}
	if x.virtual.Options["contentless_delete"] == "1" {
		remove = "DELETE FROM " + index + " WHERE rowid = old.rowid"
	}
	supply := func(event, when string, statements ...string) {
		if len(v.triggersWriting(x, table, event)) == 0 {
			supplied = append(supplied, suppliedTrigger(table, "AFTER "+event, when, mapped(statements, syntax.NewStep)...))
		}
	}
	supply("insert", "1", add)
	supply("update", anyChanged(read), remove, add)
	supply("delete", "1", remove)
	return supplied, nil
}

func suppliedTrigger(table, timing, when string, steps ...syntax.Step) *schemaObject {
	return &schemaObject{kind: kindTrigger, table: table, trigger: syntax.NewTrigger(timing, when, steps)}
}

// anyChanged returns the condition that an update has changed one of the columns.
func anyChanged(columns []string) string {
	terms := mapped(columns, func(name string) string {
		return fmt.Sprintf("old.%[1]s IS NOT new.%[1]s COLLATE BINARY", syntax.Quote(name))
	})
	return "(" + strings.Join(append(terms, "0"), " OR ") + ")"
}

// outdatedBy returns the tables to which a write has an index filled anew, rather than kept row by row.
func (v virtualSchema) outdatedBy(x *derivedIndex) (nameSet, error) {
	if len(x.feeders) == 0 {
		return v.viewSources(x), nil
	}
	// A first load comes table by table, so an entry that is made of several tables' rows would miss those that come later.
	if !v.spansTables(x) {
		return nil, nil
	}
	tables := nameSet{}
	for _, name := range append(mapped(x.feeders, func(o *schemaObject) string { return o.table }), x.name) {
		row, err := v.conn.First("SELECT 1 FROM main." + syntax.Quote(name))
		if _, unreadable := conn.Rejected(err); row != nil || err != nil && !unreadable {
			return nil, err
		}
		tables.add(name)
	}
	return tables, nil
}

// spansTables reports whether the triggers that write an index read or are on more than one table.
func (v virtualSchema) spansTables(x *derivedIndex) bool {
	isAnother := func(name string) bool {
		o := v.find(name)
		return o != nil && (o.kind == kindTable || o.kind == kindView) && !o.isNamed(x.feeders[0].table)
	}
	return slices.ContainsFunc(v.objects, func(o *schemaObject) bool {
		return slices.ContainsFunc(o.trigger.Writes, x.isNamed) &&
			slices.ContainsFunc(syntax.Scan(o.sql), func(t syntax.Token) bool { return t.IsName() && isAnother(t.Name()) })
	})
}

// viewSources returns the tables behind the content of an index that no trigger keeps, if that content is a view.
// Which of the view's rows a write changes cannot be told, so such an index is filled anew.
func (v virtualSchema) viewSources(x *derivedIndex) nameSet {
	sources := nameSet{}
	if x.content == nil || x.content.kind != kindView {
		return sources
	}
	for queue := []*schemaObject{x.content}; len(queue) > 0; queue = queue[1:] {
		for _, o := range slices.Concat(v.ofKind(kindTable), v.ofKind(kindView)) {
			if !sources.has(o.name) && queue[0].mentions(o.name) {
				if sources.add(o.name); o.kind == kindView {
					queue = append(queue, o)
				}
			}
		}
	}
	return sources
}
