package dbschema

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/conn"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A DerivedIndex is a virtual table whose content follows from the rows of other tables.
// It is never replicated: each site keeps its own, from the rows that it has.
type DerivedIndex struct {
	*Object
	// Content is the table or view that content= names or [Virtuals.impliedContent] finds, or nil.
	Content *Object
	// Feeders are the triggers that add to it when a row is inserted in a table.
	Feeders []*Object
	// Unfit says why the agent cannot keep it, or is empty.
	Unfit string
}

// A Virtuals is the schema as far as it concerns virtual tables, and the triggers that write to them.
type Virtuals struct {
	*Schema
	// derivedIndexes has folded names for its keys.
	derivedIndexes map[string]*DerivedIndex
}

// storesRows reports whether a virtual table keeps anything in the database, as far as its module is known.
func storesRows(o *Object) bool {
	return o.Kind == KindVirtual && shadowSuffixes[o.Virtual.Module] != nil
}

// Derived returns the index of that name, or nil if the name is that of anything else.
func (v Virtuals) Derived(name string) *DerivedIndex {
	return v.derivedIndexes[catalog.Fold(name)]
}

// KeptIndexes returns the derived indexes that the agent can keep, oldest first.
func (v Virtuals) KeptIndexes() (indexes []*DerivedIndex) {
	for _, o := range v.OfKind(KindVirtual) {
		if x := v.Derived(o.Name); x != nil && x.Unfit == "" {
			indexes = append(indexes, x)
		}
	}
	return indexes
}

// findDerived tells the derived indexes from the virtual tables that hold their own rows.
func (v Virtuals) findDerived() (err error) {
	virtuals := lists.Filter(v.OfKind(KindVirtual), storesRows)
	if len(virtuals) == 0 {
		return nil
	}
	feeders := map[string][]*Object{}
	for _, o := range v.OfKind(KindTrigger) {
		if o.Trigger.Event != "insert" || !v.IsKind(o.Table, KindTable) {
			continue
		}
		for _, step := range v.throughViews(o.Trigger.Steps(), NameSet{}) {
			if target := catalog.Fold(step.Target); step.Event == "insert" && !step.Command && !slices.Contains(feeders[target], o) {
				feeders[target] = append(feeders[target], o)
			}
		}
	}
	for _, o := range virtuals {
		x := &DerivedIndex{Object: o, Feeders: feeders[catalog.Fold(o.Name)]}
		if x.Content = v.Find(o.Virtual.Options["content"]); contentless(o.Virtual) && x.Feeders == nil {
			if x.Content, err = v.impliedContent(o); err != nil {
				return err
			} else if x.Content == nil {
				continue
			}
		}
		v.derivedIndexes[catalog.Fold(o.Name)] = x
		if x.Unfit, err = v.whyNotKept(x); err != nil {
			return err
		}
	}
	return nil
}

// throughViews replaces each step that writes to a view with the steps of the view's triggers.
func (v Virtuals) throughViews(steps []syntax.Step, seen NameSet) (final []syntax.Step) {
	for _, step := range steps {
		if !v.IsKind(step.Target, KindView) {
			final = append(final, step)
			continue
		}
		for _, o := range v.TriggersOn(step.Target) {
			if o.Trigger.Event == step.Event && !seen.Has(o.Name) {
				seen.Add(o.Name)
				final = append(final, v.throughViews(o.Trigger.Steps(), seen)...)
			}
		}
	}
	return final
}

// StepsTo returns the trigger's statements that write, directly or through views, to a table that picks accepts.
func (v Virtuals) StepsTo(trigger syntax.Trigger, picks func(table string) bool) []syntax.Step {
	return lists.Filter(trigger.Steps(), func(step syntax.Step) bool { return v.StepWrites(step, picks) })
}

// StepWrites reports whether a statement writes, directly or through views, to a table that picks accepts.
func (v Virtuals) StepWrites(step syntax.Step, picks func(table string) bool) bool {
	return slices.ContainsFunc(v.throughViews([]syntax.Step{step}, NameSet{}), func(s syntax.Step) bool {
		return s.Target != "" && picks(s.Target)
	})
}

// whyNotKept says what the agent lacks to keep an index, or returns "".
func (v Virtuals) whyNotKept(x *DerivedIndex) (string, error) {
	if reason, err := v.whyUnusable(x.Object); reason != "" || err != nil {
		return reason, err
	}
	for _, sql := range v.statementsKeeping(x) {
		// Outside its trigger a statement may fail for other reasons, which say nothing.
		err := v.Conn.Compiles(sql)
		if reason, rejected := conn.Rejected(err); !rejected && err != nil {
			return "", err
		} else if strings.HasPrefix(reason, "no such function") || strings.HasPrefix(reason, "no such collation") {
			return "filling it needs something that only the application has (" + reason + ")", nil
		}
	}
	return "", nil
}

// statementsKeeping returns, in a form that compiles by itself, all the SQL that must run for an index to follow its tables.
func (v Virtuals) statementsKeeping(x *DerivedIndex) (statements []string) {
	if x.Content != nil {
		statements = append(statements, "SELECT * FROM main."+syntax.Quote(x.Content.Name))
	}
	for _, o := range v.OfKind(KindTrigger) {
		steps := v.StepsTo(o.Trigger, x.IsNamed)
		if len(steps) == 0 || !v.IsKind(o.Table, KindTable) {
			continue
		}
		statements = append(statements, "SELECT "+syntax.WithoutRows(o.Trigger.When()))
		for _, step := range v.throughViews(steps, NameSet{}) {
			if x.IsNamed(step.Target) {
				statements = append(statements, syntax.WithoutRows(step.Tokens))
			}
		}
	}
	return statements
}

// whyUnusable says why the agent's SQLite cannot write a virtual table, or returns "".
func (v Virtuals) whyUnusable(o *Object) (string, error) {
	name := "main." + syntax.Quote(o.Name)
	err := v.Conn.Compiles("SELECT 1 FROM " + name)
	if tokenizer := strings.Fields(catalog.Fold(o.Virtual.Options["tokenize"])); err == nil && len(tokenizer) > 0 {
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
