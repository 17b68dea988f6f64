package sqlite

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// triggerPrefix starts the names of the capture triggers.
const triggerPrefix = captureTable + "_"

// triggerPrefixOf starts the names of one table's capture triggers.
func triggerPrefixOf(table *catalog.Table) string {
	return fmt.Sprintf("%s%d_", triggerPrefix, table.ID)
}

// nowSQL is the time in Unix milliseconds.
const nowSQL = "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER)"

// A triggerBuilder writes the capture triggers of one table. Their text does not depend on
// the order of the schema's objects, so it is the same after a dump and restore.
type triggerBuilder struct {
	schema *tableSchema
	table  *catalog.Table
	// stored holds the position in schema of each of the table's columns.
	stored []int
	// selfWriting holds the events in which the application's BEFORE triggers may write this same table.
	selfWriting map[string]bool
	// cascading are the columns whose change may make SQLite write other rows before the AFTER trigger runs.
	// rowidCascades says the same of a hidden rowid.
	cascading     []int
	rowidCascades bool
	// plain is set to write the triggers without fallbacks and compact entries, as the first release did.
	plain bool
}

// captureTriggers returns the triggers that capture a table, or nil if it or one of its columns is gone.
func (ps *parsedSchema) captureTriggers(table *catalog.Table) ([]engine.Object, error) {
	r, err := ps.triggerBuilder(table)
	if r == nil {
		return nil, err
	}
	return r.triggers(), nil
}

func (ps *parsedSchema) triggerBuilder(table *catalog.Table) (*triggerBuilder, error) {
	s, err := ps.table(table.Name)
	if s == nil {
		return nil, err
	}
	r := triggerBuilder{schema: s, table: table, stored: mapped(table.Columns, func(c catalog.Column) int { return s.column(c.Name) })}
	if slices.Contains(r.stored, -1) {
		return nil, nil
	}
	children, err := ps.cascadingKeys()
	if err != nil {
		return nil, err
	}
	r.findNestedWrites(ps, children)
	return &r, nil
}

func (r *triggerBuilder) findNestedWrites(ps *parsedSchema, children map[string][]foreignKey) {
	r.selfWriting = map[string]bool{}
	for _, o := range ps.triggersOn(r.schema.name) {
		if !o.trigger.After && ps.reachable(o.trigger.Writes, children).has(r.schema.name) {
			r.selfWriting[o.trigger.Event] = true
		}
	}
	for _, key := range children[catalog.Fold(r.schema.name)] {
		if actionWrites(key.onUpdate) {
			for _, name := range key.to {
				r.cascading = r.schema.addWithSources(r.cascading, r.schema.column(name))
			}
		}
		// The row that UPDATE OR REPLACE removes may cascade to the one being updated.
		if actionWrites(key.onDelete) && ps.reachable([]string{key.child}, children).has(r.schema.name) {
			r.rowidCascades = r.schema.hiddenRowid()
			for _, u := range r.schema.uniques {
				r.cascading = append(r.cascading, r.schema.uniqueColumns(u)...)
			}
		}
	}
	r.cascading = slices.DeleteFunc(r.cascading, func(i int) bool { return r.schema.columns[i].generated != nil })
	slices.Sort(r.cascading)
	r.cascading = slices.Compact(r.cascading)
}

func (r *triggerBuilder) triggers() []engine.Object {
	if r.schema.virtual {
		return []engine.Object{}
	}
	list := []engine.Object{r.trigger("AFTER INSERT", "", "", r.logInsert())}
	if guards, body := r.logReplaceable(false); body != "" {
		list = append(list, r.trigger("BEFORE INSERT", "", strings.Join(guards, " OR "), body))
	}
	return slices.Concat(list, r.updateTriggers(), r.deleteTriggers())
}

func (r *triggerBuilder) updateTriggers() []engine.Object {
	guards, before := r.logReplaceable(true)
	of := r.updateOfClause()
	both, alone, ended := r.compactImages(), r.tag(compactUpdated), r.tag(compactUpdateEnded)
	// In a row that a BEFORE trigger has written, the old values are stale, and so say nothing of what is unchanged.
	if r.plain || r.selfWriting["update"] {
		both, alone, ended = slices.Concat(r.image("old"), r.image("new")), r.tag(updated), r.tag(updateEnded)
	}
	after := r.log(alone, r.selectIf(""), both)
	switch {
	case r.selfWriting["update"]:
		guards, of = nil, ""
		before += r.intent(r.incomingImage(), "")
		after = r.log(ended, r.selectIf(""), both) + r.confirmIntent(updatesLater, "")
	case len(r.cascading) > 0 || r.rowidCascades:
		changed := r.cascades()
		guards = append([]string{changed}, guards...)
		before += r.intent(r.incomingImage(), changed)
		tag := fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", changed, ended, alone)
		after = r.log(tag, r.selectIf(""), both) + r.confirmIntent(updatesAtOnce, r.lasting(changed)+" AND ")
	}
	list := []engine.Object{r.trigger("AFTER UPDATE", "", "", after)}
	if before != "" {
		list = append(list, r.trigger("BEFORE UPDATE", of, strings.Join(guards, " OR "), before))
	}
	return list
}

// cascades returns the condition that an update may cascade. AFTER must come to the
// same answer as BEFORE, which sees a NULL where REPLACE will put the default.
func (r *triggerBuilder) cascades() string {
	changes := mapped(r.cascading, func(i int) string { return r.field("old", i) + " IS NOT " + r.incoming(i) })
	if r.rowidCascades {
		changes = append(changes, "old."+r.schema.rowid+" <> new."+r.schema.rowid)
	}
	return "(" + strings.Join(changes, " OR ") + ")"
}

func (r *triggerBuilder) deleteTriggers() []engine.Object {
	if !r.selfWriting["delete"] {
		return []engine.Object{r.trigger("AFTER DELETE", "", "", r.log(r.tag(deleted), r.selectIf(""), r.image("old")))}
	}
	return []engine.Object{
		r.trigger("AFTER DELETE", "", "", r.log(r.tag(deleteEnded), r.selectIf(""), r.image("old"))+r.confirmIntent(deletesLater, "")),
		r.trigger("BEFORE DELETE", "", "", r.intent(r.image("old"), "")),
	}
}

func (r *triggerBuilder) trigger(when, of, guard, body string) engine.Object {
	name := triggerPrefixOf(r.table) + strings.ReplaceAll(catalog.Fold(when), " ", "_")
	if guard != "" {
		guard = " WHEN " + r.lasting(guard)
	}
	return engine.Object{Kind: kindTrigger, Name: name,
		SQL: fmt.Sprintf("CREATE TRIGGER %s %s%s ON %s%s BEGIN\n%sEND", name, when, of, syntax.Quote(r.schema.name), guard, body)}
}

func (r *triggerBuilder) tag(kind entryKind) string {
	tag := int64(r.table.ID)<<tableShift | int64(kind)
	if r.schema.hiddenRowid() {
		tag |= withRowid
	}
	if r.table.Timed {
		tag |= withTime
	}
	return strconv.FormatInt(tag, 10)
}

func (r *triggerBuilder) log(tag string, source func([]string) string, values []string) string {
	if r.table.Timed {
		values = append(slices.Clip(values), nowSQL)
	}
	return logSQL(tag, values, source)
}

func (r *triggerBuilder) field(row string, column int) string {
	return row + "." + syntax.Quote(r.schema.columns[column].name)
}

func (r *triggerBuilder) withRowid(values []string, row string) []string {
	if r.schema.hiddenRowid() {
		return append(values, row+"."+r.schema.rowid)
	}
	return values
}

func (r *triggerBuilder) image(row string) []string {
	return r.withRowid(mapped(r.stored, func(i int) string { return r.field(row, i) }), row)
}

// incoming returns, for a BEFORE trigger, the value that a column is about to get.
func (r *triggerBuilder) incoming(column int) string {
	if r.getsDefault(column) {
		return "coalesce(" + r.field("new", column) + ", " + r.schema.columns[column].defaultSQL() + ")"
	}
	return r.field("new", column)
}

// getsDefault reports whether REPLACE would give the column its default in place of a NULL. A
// default that calls a function is ignored, since the function may be the application's.
func (r *triggerBuilder) getsDefault(column int) bool {
	c := r.schema.columns[column]
	return c.notNull && c.declaredDefault != "" && column != r.schema.rowidAlias && !syntax.Scan(c.declaredDefault).Calls()
}

func (r *triggerBuilder) incomingImage() []string {
	return r.withRowid(mapped(r.stored, r.incoming), "new")
}

// intentKey tells the old row from any other whose write is pending.
func (r *triggerBuilder) intentKey() []string {
	key := r.withRowid(nil, "old")
	for _, t := range r.schema.key().terms {
		key = append(key, r.field("old", t.column))
	}
	return append(key, slices.Repeat([]string{"NULL"}, intentKeyWidth)...)[:intentKeyWidth]
}

func (r *triggerBuilder) intent(incoming []string, condition string) string {
	return r.log(r.tag(intended), r.selectIf(condition), slices.Concat(r.intentKey(), r.image("old"), incoming))
}

// confirmIntent returns the statement that marks an intent as carried out, since an ignored write leaves an
// intent too. It searches backwards, so it reads only the entries that were logged during the write.
func (r *triggerBuilder) confirmIntent(kind entryKind, guard string) string {
	match := "tag = " + r.tag(intended)
	for i, value := range r.intentKey() {
		match += fmt.Sprintf(" AND v%d IS %s", i, r.lasting(value))
	}
	return fmt.Sprintf("  UPDATE %[1]s SET tag = %[2]s WHERE %[3]sn = (SELECT n FROM %[1]s WHERE %[4]s ORDER BY n DESC LIMIT 1);\n",
		captureTable, r.tag(kind), guard, match)
}
