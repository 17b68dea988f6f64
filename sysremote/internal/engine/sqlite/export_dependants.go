package sqlite

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addDependants adds the virtual tables, views and triggers that name nothing outside the share.
func (e *schemaExporter) addDependants() error {
	whole, err := e.isWhole()
	if err != nil {
		return err
	}
	virtuals := filtered(e.schema.ofKind(kindVirtual), func(o *schemaObject) bool {
		return !e.schema.virtuals.isListed(o) || whole && e.copiedOnly.has(o.name) && !e.exported.has(o.name)
	})
	candidates := byName(slices.Concat(virtuals, e.schema.ofKind(kindView)))
	for _, o := range candidates {
		// The arguments of an unknown module may name anything.
		if o.kind == kindView || whole || e.schema.virtuals.derived(o.name) != nil || o.virtual.Module == "fts5vocab" {
			e.exported.add(o.name)
		}
	}
	// Views may name each other, so leaving one out may take others with it.
	for settled := false; !settled; {
		settled = true
		for _, o := range candidates {
			if e.exported.has(o.name) && (!e.staysInShare(o) || e.lacksSource(o)) {
				delete(e.exported, catalog.Fold(o.name))
				settled = false
			}
		}
	}
	// A table's triggers keep their order, which is the one that they fire in.
	triggers := mapped(e.schema.ofKind(kindTrigger), e.cutToShare)
	slices.SortStableFunc(triggers, func(a, b *schemaObject) int { return strings.Compare(catalog.Fold(a.table), catalog.Fold(b.table)) })
	for _, o := range append(candidates, triggers...) {
		switch {
		case o.kind == kindTrigger && !e.exported.has(o.table):
		case o.kind == kindTrigger && !e.staysInShare(o), o.kind != kindTrigger && !e.exported.has(o.name):
			e.leaveOut("The %s %s is left out: it may need something outside the share.", o.kind, o.name)
		case o.kind == kindVirtual:
			err = errors.Join(err, e.addVirtual(o))
		case whole:
			e.add(o, o.sql)
		default:
			e.add(o, syntax.Scan(o.sql).String())
		}
	}
	return err
}

// isWhole reports whether the share has every column of every table that can be replicated.
func (e *schemaExporter) isWhole() (bool, error) {
	for _, o := range e.schema.ofKind(kindTable) {
		if len(e.hidden[catalog.Fold(o.name)]) > 0 {
			return false, nil
		}
		if e.exported.has(o.name) {
			continue
		}
		s, err := e.schema.table(o.name)
		if err != nil {
			return false, err
		}
		if unfit, err := e.schema.unfitReason(s); unfit == "" {
			return false, err
		}
	}
	return true, nil
}

// addVirtual adds the shadow tables too if this program lacks the module that would create them.
func (e *schemaExporter) addVirtual(o *schemaObject) error {
	e.add(o, o.sql)
	known, err := hasModule(e.schema.conn, o.virtual.Module)
	if !known {
		for _, shadow := range byName(e.schema.shadowsOf(o.name)) {
			e.add(shadow, shadow.sql)
		}
	}
	return err
}

// lacksSource reports whether an object is an index that nothing in the share would fill.
func (e *schemaExporter) lacksSource(o *schemaObject) bool {
	x := e.schema.virtuals.derived(o.name)
	if x != nil && x.isImplied() {
		// Its definition does not name the table.
		return !e.exported.has(x.content.name) || slices.ContainsFunc(slices.Collect(maps.Keys(e.hidden[catalog.Fold(x.content.name)])), x.mentions)
	}
	return x != nil && x.content == nil && !slices.ContainsFunc(mapped(x.feeders, e.cutToShare), func(o *schemaObject) bool {
		return e.staysInShare(o) && len(e.schema.virtuals.stepsTo(o.trigger, x.isNamed)) > 0
	})
}

// cutToShare returns a trigger that writes to a derived index without its statements that need something outside the share.
// Any other trigger it returns as it is.
func (e *schemaExporter) cutToShare(o *schemaObject) *schemaObject {
	with := func(steps ...syntax.Step) *schemaObject {
		cut := *o
		cut.sql, cut.trigger = syntax.WithSteps(o.sql, steps), o.trigger.With(steps)
		return &cut
	}
	isIndex := func(name string) bool { return e.schema.virtuals.derived(name) != nil }
	if len(e.schema.virtuals.stepsTo(o.trigger, isIndex)) == 0 || e.staysInShare(o) {
		return o
	}
	// An index needs all of its statements or none.
	lacking := nameSet{}
	steps := filtered(o.trigger.Steps(), func(step syntax.Step) bool {
		stays := e.staysInShare(with(step))
		lacking[catalog.Fold(step.Target)] = lacking.has(step.Target) || !stays
		return stays
	})
	steps = filtered(steps, func(step syntax.Step) bool { return !isIndex(step.Target) || !lacking.has(step.Target) })
	if cut := with(steps...); len(cut.trigger.Writes) > 0 {
		return cut
	}
	return o
}

// staysInShare reports whether an object names only what is in the share. It goes by names, since SQL that calls the
// application's functions cannot be compiled here. In doubt it reports false, so that nothing hidden is revealed.
func (e *schemaExporter) staysInShare(o *schemaObject) bool {
	tokens := syntax.Scan(o.sql)
	hidden := nameSet{}
	for i := range tokens {
		named := e.relation(o, tokens, i)
		if named == nil {
			continue
		}
		if !e.exported.has(named.name) && (named.kind != kindShadow || !e.exported.has(named.table)) {
			return false
		}
		columns := e.hiddenBehind(named, nameSet{})
		if len(columns) > 0 && tokens.At(i-1).Is("INTO") && !tokens.At(i+1).Is("(") {
			return false
		}
		maps.Copy(hidden, columns)
	}
	if len(hidden) == 0 {
		return true
	}
	// At the remote a * stands for fewer columns, which is harmless only in a simple view.
	widthMatters := o.kind != kindView || tokens.At(3).Is("(") || tokens.Has("UNION", "EXCEPT", "INTERSECT", "WITH", "NATURAL")
	for i, t := range tokens {
		namesHidden := (t.IsName() || t.Kind == syntax.String) && hidden.has(t.Name())
		allColumns := t.Is("*") && tokens.At(i-1).Is("SELECT", "DISTINCT", "ALL", ",", ".")
		if namesHidden || allColumns && widthMatters {
			return false
		}
	}
	return true
}

// relation returns the table or view that the ith token of an object's text may name, or nil.
func (e *schemaExporter) relation(o *schemaObject, tokens syntax.Tokens, i int) *schemaObject {
	t, before := tokens[i], tokens.At(i-1)
	quotedName := t.Kind == syntax.String && (o.kind == kindVirtual || before.Is("FROM", "JOIN", "INTO", "UPDATE", "ON"))
	isColumn := before.Is(".") && !catalog.SameName(tokens.At(i-2).Name(), "main")
	if !t.IsName() && !quotedName || isColumn || before.Is("TRIGGER") {
		return nil
	}
	named := e.schema.find(t.Name())
	if named == nil || named.kind == kindIndex || !isApplicationName(named.name) {
		return nil
	}
	return named
}

// hiddenBehind returns the hidden columns of a table, or of all those that a view reads.
func (e *schemaExporter) hiddenBehind(o *schemaObject, seen nameSet) nameSet {
	if o.kind != kindView || seen.has(o.name) {
		return e.hidden[catalog.Fold(o.name)]
	}
	seen.add(o.name)
	hidden, tokens := nameSet{}, syntax.Scan(o.sql)
	if !tokens.Has("*") {
		return hidden
	}
	for i := range tokens {
		if named := e.relation(o, tokens, i); named != nil {
			maps.Copy(hidden, e.hiddenBehind(named, seen))
		}
	}
	return hidden
}
