package schemadump

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// addDependants adds the virtual tables, views and triggers that name nothing outside the share.
func (e *exporter) addDependants() error {
	whole, err := e.isWhole()
	if err != nil {
		return err
	}
	virtuals := lists.Filter(e.schema.OfKind(dbschema.KindVirtual), func(o *dbschema.Object) bool {
		return !e.schema.Virtuals.IsListed(o) || whole && e.copiedOnly.Has(o.Name) && !e.exported.Has(o.Name)
	})
	candidates := byName(slices.Concat(virtuals, e.schema.OfKind(dbschema.KindView)))
	for _, o := range candidates {
		// The arguments of an unknown module may name anything.
		if o.Kind == dbschema.KindView || whole || e.schema.Virtuals.Derived(o.Name) != nil || o.Virtual.Module == "fts5vocab" {
			e.exported.Add(o.Name)
		}
	}
	// Views may name each other, so leaving one out may take others with it.
	for settled := false; !settled; {
		settled = true
		for _, o := range candidates {
			if e.exported.Has(o.Name) && (!e.staysInShare(o) || e.lacksSource(o)) {
				delete(e.exported, catalog.Fold(o.Name))
				settled = false
			}
		}
	}
	// A table's triggers keep their order, which is the one that they fire in.
	triggers := lists.Map(e.schema.OfKind(dbschema.KindTrigger), e.cutToShare)
	slices.SortStableFunc(triggers, func(a, b *dbschema.Object) int { return strings.Compare(catalog.Fold(a.Table), catalog.Fold(b.Table)) })
	for _, o := range append(candidates, triggers...) {
		switch {
		case o.Kind == dbschema.KindTrigger && !e.exported.Has(o.Table):
		case o.Kind == dbschema.KindTrigger && !e.staysInShare(o), o.Kind != dbschema.KindTrigger && !e.exported.Has(o.Name):
			e.leaveOut("The %s %s is left out: it may need something outside the share.", o.Kind, o.Name)
		case o.Kind == dbschema.KindVirtual:
			err = errors.Join(err, e.addVirtual(o))
		case whole:
			e.add(o, o.SQL)
		default:
			e.add(o, syntax.Scan(o.SQL).String())
		}
	}
	return err
}

// isWhole reports whether the share has every column of every table that can be replicated.
func (e *exporter) isWhole() (bool, error) {
	for _, o := range e.schema.OfKind(dbschema.KindTable) {
		if len(e.hidden[catalog.Fold(o.Name)]) > 0 {
			return false, nil
		}
		if e.exported.Has(o.Name) {
			continue
		}
		s, err := e.schema.Table(o.Name)
		if err != nil {
			return false, err
		}
		if unfit, err := e.schema.UnfitReason(s); unfit == "" {
			return false, err
		}
	}
	return true, nil
}

// addVirtual adds the shadow tables too if this program lacks the module that would create them.
func (e *exporter) addVirtual(o *dbschema.Object) error {
	e.add(o, o.SQL)
	known, err := dbschema.HasModule(e.schema.Conn, o.Virtual.Module)
	if !known {
		for _, shadow := range byName(e.schema.ShadowsOf(o.Name)) {
			e.add(shadow, shadow.SQL)
		}
	}
	return err
}

// lacksSource reports whether an object is an index that nothing in the share would fill.
func (e *exporter) lacksSource(o *dbschema.Object) bool {
	x := e.schema.Virtuals.Derived(o.Name)
	if x != nil && x.IsImplied() {
		// Its definition does not name the table.
		hidden := slices.Collect(maps.Keys(e.hidden[catalog.Fold(x.Content.Name)]))
		return !e.exported.Has(x.Content.Name) || slices.ContainsFunc(hidden, x.Mentions)
	}
	return x != nil && x.Content == nil && !slices.ContainsFunc(lists.Map(x.Feeders, e.cutToShare), func(o *dbschema.Object) bool {
		return e.staysInShare(o) && len(e.schema.Virtuals.StepsTo(o.Trigger, x.IsNamed)) > 0
	})
}

// cutToShare returns a trigger that writes to a derived index without its statements that need something outside the share.
// Any other trigger it returns as it is.
func (e *exporter) cutToShare(o *dbschema.Object) *dbschema.Object {
	with := func(steps ...syntax.Step) *dbschema.Object {
		cut := *o
		cut.SQL, cut.Trigger = syntax.WithSteps(o.SQL, steps), o.Trigger.With(steps)
		return &cut
	}
	isIndex := func(name string) bool { return e.schema.Virtuals.Derived(name) != nil }
	if len(e.schema.Virtuals.StepsTo(o.Trigger, isIndex)) == 0 || e.staysInShare(o) {
		return o
	}
	// An index needs all of its statements or none.
	lacking := dbschema.NameSet{}
	steps := lists.Filter(o.Trigger.Steps(), func(step syntax.Step) bool {
		stays := e.staysInShare(with(step))
		lacking[catalog.Fold(step.Target)] = lacking.Has(step.Target) || !stays
		return stays
	})
	steps = lists.Filter(steps, func(step syntax.Step) bool { return !isIndex(step.Target) || !lacking.Has(step.Target) })
	if cut := with(steps...); len(cut.Trigger.Writes) > 0 {
		return cut
	}
	return o
}

// staysInShare reports whether an object names only what is in the share. It goes by names, since SQL that calls the
// application's functions cannot be compiled here. In doubt it reports false, so that nothing hidden is revealed.
func (e *exporter) staysInShare(o *dbschema.Object) bool {
	tokens := syntax.Scan(o.SQL)
	hidden := dbschema.NameSet{}
	for i := range tokens {
		named := e.relation(o, tokens, i)
		if named == nil {
			continue
		}
		if !e.exported.Has(named.Name) && (named.Kind != dbschema.KindShadow || !e.exported.Has(named.Table)) {
			return false
		}
		columns := e.hiddenBehind(named, dbschema.NameSet{})
		if len(columns) > 0 && tokens.At(i-1).Is("INTO") && !tokens.At(i+1).Is("(") {
			return false
		}
		maps.Copy(hidden, columns)
	}
	if len(hidden) == 0 {
		return true
	}
	// At the remote a * stands for fewer columns, which is harmless only in a simple view.
	widthMatters := o.Kind != dbschema.KindView || tokens.At(3).Is("(") || tokens.Has("UNION", "EXCEPT", "INTERSECT", "WITH", "NATURAL")
	for i, t := range tokens {
		namesHidden := (t.IsName() || t.Kind == syntax.String) && hidden.Has(t.Name())
		allColumns := t.Is("*") && tokens.At(i-1).Is("SELECT", "DISTINCT", "ALL", ",", ".")
		if namesHidden || allColumns && widthMatters {
			return false
		}
	}
	return true
}

// relation returns the table or view that the ith token of an object's text may name, or nil.
func (e *exporter) relation(o *dbschema.Object, tokens syntax.Tokens, i int) *dbschema.Object {
	t, before := tokens[i], tokens.At(i-1)
	quotedName := t.Kind == syntax.String && (o.Kind == dbschema.KindVirtual || before.Is("FROM", "JOIN", "INTO", "UPDATE", "ON"))
	isColumn := before.Is(".") && !catalog.SameName(tokens.At(i-2).Name(), "main")
	if !t.IsName() && !quotedName || isColumn || before.Is("TRIGGER") {
		return nil
	}
	named := e.schema.Find(t.Name())
	if named == nil || named.Kind == dbschema.KindIndex || !dbschema.IsApplicationName(named.Name) {
		return nil
	}
	return named
}

// hiddenBehind returns the hidden columns of a table, or of all those that a view reads.
func (e *exporter) hiddenBehind(o *dbschema.Object, seen dbschema.NameSet) dbschema.NameSet {
	if o.Kind != dbschema.KindView || seen.Has(o.Name) {
		return e.hidden[catalog.Fold(o.Name)]
	}
	seen.Add(o.Name)
	hidden, tokens := dbschema.NameSet{}, syntax.Scan(o.SQL)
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
