package capturesql

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// triggerPrefix starts the names of the capture triggers.
const triggerPrefix = Table + "_"

// triggerPrefixOf starts the names of one table's capture triggers.
func triggerPrefixOf(table *catalog.Table) string {
	return fmt.Sprintf("%s%d_", triggerPrefix, table.ID)
}

// nowSQL is the time in Unix milliseconds.
const nowSQL = "CAST((julianday('now') - 2440587.5) * 86400000 + 0.5 AS INTEGER)"

// A triggerBuilder writes the capture triggers of one table. Their text does not depend on
// the order of the schema's objects, so it is the same after a dump and restore.
type triggerBuilder struct {
	schema *dbschema.Table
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

// Triggers returns the triggers that capture a table, or nil if it or one of its columns is gone.
func Triggers(ps *dbschema.Schema, table *catalog.Table) ([]engine.Object, error) {
	r, err := newTriggerBuilder(ps, table)
	if r == nil {
		return nil, err
	}
	return r.triggers(), nil
}

// PlainTriggers is Triggers as the first release wrote them.
func PlainTriggers(ps *dbschema.Schema, table *catalog.Table) ([]engine.Object, error) {
	r, err := newTriggerBuilder(ps, table)
	if r == nil {
		return nil, err
	}
	r.plain = true
	return r.triggers(), nil
}

func newTriggerBuilder(ps *dbschema.Schema, table *catalog.Table) (*triggerBuilder, error) {
	s, err := ps.Table(table.Name)
	if s == nil {
		return nil, err
	}
	r := triggerBuilder{schema: s, table: table, stored: lists.Map(table.Columns, func(c catalog.Column) int { return s.Column(c.Name) })}
	if slices.Contains(r.stored, -1) {
		return nil, nil
	}
	children, err := ps.CascadingKeys()
	if err != nil {
		return nil, err
	}
	r.findNestedWrites(ps, children)
	return &r, nil
}

func (r *triggerBuilder) findNestedWrites(ps *dbschema.Schema, children map[string][]dbschema.ForeignKey) {
	r.selfWriting = map[string]bool{}
	for _, o := range ps.TriggersOn(r.schema.Name) {
		if !o.Trigger.After && ps.Reachable(o.Trigger.Writes, children).Has(r.schema.Name) {
			r.selfWriting[o.Trigger.Event] = true
		}
	}
	for _, key := range children[catalog.Fold(r.schema.Name)] {
		if dbschema.ActionWrites(key.OnUpdate) {
			for _, name := range key.To {
				r.cascading = r.schema.AddWithSources(r.cascading, r.schema.Column(name))
			}
		}
		// The row that UPDATE OR REPLACE removes may cascade to the one being updated.
		if dbschema.ActionWrites(key.OnDelete) && ps.Reachable([]string{key.Child}, children).Has(r.schema.Name) {
			r.rowidCascades = r.schema.HiddenRowid()
			for _, u := range r.schema.Uniques {
				r.cascading = append(r.cascading, r.schema.UniqueColumns(u)...)
			}
		}
	}
	r.cascading = slices.DeleteFunc(r.cascading, func(i int) bool { return r.schema.Columns[i].Generated != nil })
	slices.Sort(r.cascading)
	r.cascading = slices.Compact(r.cascading)
}

func (r *triggerBuilder) triggers() []engine.Object {
	if r.schema.Virtual {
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
	both, alone, ended := r.compactImages(), r.tag(CompactUpdated), r.tag(CompactUpdateEnded)
	// In a row that a BEFORE trigger has written, the old values are stale, and so say nothing of what is unchanged.
	if r.plain || r.selfWriting["update"] {
		both, alone, ended = slices.Concat(r.image("old"), r.image("new")), r.tag(Updated), r.tag(UpdateEnded)
	}
	after := r.log(alone, r.selectIf(""), both)
	switch {
	case r.selfWriting["update"]:
		guards, of = nil, ""
		before += r.intent(r.incomingImage(), "")
		after = r.log(ended, r.selectIf(""), both) + r.confirmIntent(UpdatesLater, "")
	case len(r.cascading) > 0 || r.rowidCascades:
		changed := r.cascades()
		guards = append([]string{changed}, guards...)
		before += r.intent(r.incomingImage(), changed)
		tag := fmt.Sprintf("CASE WHEN %s THEN %s ELSE %s END", changed, ended, alone)
		after = r.log(tag, r.selectIf(""), both) + r.confirmIntent(UpdatesAtOnce, r.lasting(changed)+" AND ")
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
	changes := lists.Map(r.cascading, func(i int) string { return r.field("old", i) + " IS NOT " + r.incoming(i) })
	if r.rowidCascades {
		changes = append(changes, "old."+r.schema.Rowid+" <> new."+r.schema.Rowid)
	}
	return "(" + strings.Join(changes, " OR ") + ")"
}

func (r *triggerBuilder) deleteTriggers() []engine.Object {
	if !r.selfWriting["delete"] {
		return []engine.Object{r.trigger("AFTER DELETE", "", "", r.log(r.tag(Deleted), r.selectIf(""), r.image("old")))}
	}
	return []engine.Object{
		r.trigger("AFTER DELETE", "", "", r.log(r.tag(DeleteEnded), r.selectIf(""), r.image("old"))+r.confirmIntent(DeletesLater, "")),
		r.trigger("BEFORE DELETE", "", "", r.intent(r.image("old"), "")),
	}
}

func (r *triggerBuilder) trigger(when, of, guard, body string) engine.Object {
	name := triggerPrefixOf(r.table) + strings.ReplaceAll(catalog.Fold(when), " ", "_")
	if guard != "" {
		guard = " WHEN " + r.lasting(guard)
	}
	return engine.Object{Kind: dbschema.KindTrigger, Name: name,
		SQL: fmt.Sprintf("CREATE TRIGGER %s %s%s ON %s%s BEGIN\n%sEND", name, when, of, syntax.Quote(r.schema.Name), guard, body)}
}

func (r *triggerBuilder) tag(kind Kind) string {
	tag := int64(r.table.ID)<<TableShift | int64(kind)
	if r.schema.HiddenRowid() {
		tag |= WithRowid
	}
	if r.table.Timed {
		tag |= WithTime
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
	return row + "." + syntax.Quote(r.schema.Columns[column].Name)
}

func (r *triggerBuilder) withRowid(values []string, row string) []string {
	if r.schema.HiddenRowid() {
		return append(values, row+"."+r.schema.Rowid)
	}
	return values
}

func (r *triggerBuilder) image(row string) []string {
	return r.withRowid(lists.Map(r.stored, func(i int) string { return r.field(row, i) }), row)
}

// incoming returns, for a BEFORE trigger, the value that a column is about to get.
func (r *triggerBuilder) incoming(column int) string {
	if r.getsDefault(column) {
		return "coalesce(" + r.field("new", column) + ", " + r.schema.Columns[column].DefaultSQL() + ")"
	}
	return r.field("new", column)
}

// getsDefault reports whether REPLACE would give the column its default in place of a NULL. A
// default that calls a function is ignored, since the function may be the application's.
func (r *triggerBuilder) getsDefault(column int) bool {
	c := r.schema.Columns[column]
	return c.NotNull && c.DeclaredDefault != "" && column != r.schema.RowidAlias && !syntax.Scan(c.DeclaredDefault).Calls()
}

func (r *triggerBuilder) incomingImage() []string {
	return r.withRowid(lists.Map(r.stored, r.incoming), "new")
}

// intentKey tells the old row from any other whose write is pending.
func (r *triggerBuilder) intentKey() []string {
	key := r.withRowid(nil, "old")
	for _, t := range r.schema.Key().Terms {
		key = append(key, r.field("old", t.Column))
	}
	return append(key, slices.Repeat([]string{"NULL"}, IntentKeyWidth)...)[:IntentKeyWidth]
}

func (r *triggerBuilder) intent(incoming []string, condition string) string {
	return r.log(r.tag(Intended), r.selectIf(condition), slices.Concat(r.intentKey(), r.image("old"), incoming))
}

// confirmIntent returns the statement that marks an intent as carried out, since an ignored write leaves an
// intent too. It searches backwards, so it reads only the entries that were logged during the write.
func (r *triggerBuilder) confirmIntent(kind Kind, guard string) string {
	match := "tag = " + r.tag(Intended)
	for i, value := range r.intentKey() {
		match += fmt.Sprintf(" AND v%d IS %s", i, r.lasting(value))
	}
	return fmt.Sprintf("  UPDATE %[1]s SET tag = %[2]s WHERE %[3]sn = (SELECT n FROM %[1]s WHERE %[4]s ORDER BY n DESC LIMIT 1);\n",
		Table, r.tag(kind), guard, match)
}

// IsTrigger reports whether an object is a capture trigger, or the placeholder of one.
func IsTrigger(o *dbschema.Object) bool {
	return o.Kind == dbschema.KindTrigger && dbschema.HasPrefix(o.Name, triggerPrefix)
}
