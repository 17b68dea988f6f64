package sqlite

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A derivedIndex is a virtual table whose content follows from the rows of other tables.
// It is never replicated: each site keeps its own, from the rows that it has.
type derivedIndex struct {
	*schemaObject
	// content is the table or view that content= names or [virtualSchema.impliedContent] finds, or nil.
	content *schemaObject
	// feeders are the triggers that add to it when a row is inserted in a table.
	feeders []*schemaObject
	// unfit says why the agent cannot keep it, or is empty.
	unfit string
}

// A virtualSchema is the schema as far as it concerns virtual tables, and the triggers that write to them.
type virtualSchema struct {
	*parsedSchema
	// derivedIndexes has folded names for its keys.
	derivedIndexes map[string]*derivedIndex
}

// storesRows reports whether a virtual table keeps anything in the database, as far as its module is known.
func storesRows(o *schemaObject) bool {
	return o.kind == kindVirtual && shadowSuffixes[o.virtual.Module] != nil
}

// derived returns the index of that name, or nil if the name is that of anything else.
func (v virtualSchema) derived(name string) *derivedIndex {
	return v.derivedIndexes[catalog.Fold(name)]
}

// keptIndexes returns the derived indexes that the agent can keep, oldest first.
func (v virtualSchema) keptIndexes() (indexes []*derivedIndex) {
	for _, o := range v.ofKind(kindVirtual) {
		if x := v.derived(o.name); x != nil && x.unfit == "" {
			indexes = append(indexes, x)
		}
	}
	return indexes
}

// findDerived tells the derived indexes from the virtual tables that hold their own rows.
func (v virtualSchema) findDerived() (err error) {
	virtuals := filtered(v.ofKind(kindVirtual), storesRows)
	if len(virtuals) == 0 {
		return nil
	}
	feeders := map[string][]*schemaObject{}
	for _, o := range v.ofKind(kindTrigger) {
		if on := v.find(o.table); o.trigger.Event != "insert" || on == nil || on.kind != kindTable {
			continue
		}
		for _, step := range v.throughViews(o.trigger.Steps(), nameSet{}) {
			if target := catalog.Fold(step.Target); step.Event == "insert" && !step.Command && !slices.Contains(feeders[target], o) {
				feeders[target] = append(feeders[target], o)
			}
		}
	}
	for _, o := range virtuals {
		x := &derivedIndex{schemaObject: o, feeders: feeders[catalog.Fold(o.name)]}
		if x.content = v.find(o.virtual.Options["content"]); contentless(o.virtual) && x.feeders == nil {
			if x.content, err = v.impliedContent(o); err != nil {
				return err
			} else if x.content == nil {
				continue
			}
		}
		v.derivedIndexes[catalog.Fold(o.name)] = x
		if x.unfit, err = v.whyNotKept(x); err != nil {
			return err
		}
	}
	return nil
}

// throughViews replaces each step that writes to a view with the steps of the view's triggers.
func (v virtualSchema) throughViews(steps []syntax.Step, seen nameSet) (final []syntax.Step) {
	for _, step := range steps {
		if o := v.find(step.Target); o == nil || o.kind != kindView {
			final = append(final, step)
			continue
		}
		for _, o := range v.triggersOn(step.Target) {
			if o.trigger.Event == step.Event && !seen.has(o.name) {
				seen.add(o.name)
				final = append(final, v.throughViews(o.trigger.Steps(), seen)...)
			}
		}
	}
	return final
}

// stepsTo returns the trigger's statements that write, directly or through views, to a table that picks accepts.
func (v virtualSchema) stepsTo(trigger syntax.Trigger, picks func(table string) bool) []syntax.Step {
	return filtered(trigger.Steps(), func(step syntax.Step) bool { return v.stepWrites(step, picks) })
}

func (v virtualSchema) stepWrites(step syntax.Step, picks func(table string) bool) bool {
	return slices.ContainsFunc(v.throughViews([]syntax.Step{step}, nameSet{}), func(s syntax.Step) bool {
		return s.Target != "" && picks(s.Target)
	})
}

func (o *schemaObject) isNamed(name string) bool { return catalog.SameName(o.name, name) }

// whyNotKept says what the agent lacks to keep an index, or returns "".
func (v virtualSchema) whyNotKept(x *derivedIndex) (string, error) {
	if reason, err := v.whyUnusable(x.schemaObject); reason != "" || err != nil {
		return reason, err
	}
	for _, sql := range v.statementsKeeping(x) {
		// Outside its trigger a statement may fail for other reasons, which say nothing.
		err := v.conn.Compiles(sql)
		if reason, rejected := conn.Rejected(err); !rejected && err != nil {
			return "", err
		} else if strings.HasPrefix(reason, "no such function") || strings.HasPrefix(reason, "no such collation") {
			return "filling it needs something that only the application has (" + reason + ")", nil
		}
	}
	return "", nil
}

// statementsKeeping returns, in a form that compiles by itself, all the SQL that must run for an index to follow its tables.
func (v virtualSchema) statementsKeeping(x *derivedIndex) (statements []string) {
	if x.content != nil {
		statements = append(statements, "SELECT * FROM main."+syntax.Quote(x.content.name))
	}
	for _, o := range v.ofKind(kindTrigger) {
		steps := v.stepsTo(o.trigger, x.isNamed)
		if on := v.find(o.table); len(steps) == 0 || on == nil || on.kind != kindTable {
			continue
		}
		statements = append(statements, "SELECT "+syntax.WithoutRows(o.trigger.When()))
		for _, step := range v.throughViews(steps, nameSet{}) {
			if x.isNamed(step.Target) {
				statements = append(statements, syntax.WithoutRows(step.Tokens))
			}
		}
	}
	return statements
}

// whyUnusable says why the agent's SQLite cannot write a virtual table, or returns "".
func (v virtualSchema) whyUnusable(o *schemaObject) (string, error) {
	name := "main." + syntax.Quote(o.name)
	err := v.conn.Compiles("SELECT 1 FROM " + name)
	if tokenizer := strings.Fields(catalog.Fold(o.virtual.Options["tokenize"])); err == nil && len(tokenizer) > 0 {
		// FTS5 looks for its tokenizer only when it has text to cut.
		if tokenizer[0] == "porter" && len(tokenizer) > 1 {
			tokenizer = tokenizer[1:]
		}
		if name := strings.Trim(tokenizer[0], `'"`); !slices.Contains([]string{"unicode61", "ascii", "porter", "trigram"}, name) {
			return "it needs something that only the application has (no such tokenizer: " + name + ")", nil
		}
	}
	if reason, rejected := conn.Rejected(err); rejected {
		return "it needs something that only the application has (" + reason + ")", nil
	}
	return "", err
}
