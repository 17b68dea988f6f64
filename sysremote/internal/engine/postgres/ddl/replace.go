package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// replaceTypes has each type that cannot be altered in place give up its name. The builder makes the new one, and the columns are converted.
func (f *alterer) replaceTypes() error {
	for _, o := range f.objects {
		was := findObject(f.previous, o)
		if o.Kind != kindType || was.SQL == "" || was.SQL == o.SQL && !f.usesReplaced(o.SQL) {
			continue
		}
		oid, err := f.schema.lookUpOID("to_regtype", o.Name)
		if err != nil {
			return err
		}
		if done, err := f.alterEnum(o.Name, oid); err != nil {
			return err
		} else if done || oid == 0 {
			continue
		}
		if err := f.mustRun("", "ALTER TYPE "+o.Name+" RENAME TO "+quotedRetiredName("type", int(oid))); err != nil {
			return err
		}
		former, err := f.schema.queryText("SELECT format_type($1::int8::oid, NULL)", int64(oid))
		if err != nil {
			return err
		}
		f.replaced, f.obsolete, f.namesChanged = append(f.replaced, o.Name), append(f.obsolete, "DROP TYPE "+former), true
	}
	return nil
}

func (f *alterer) usesReplaced(sql string) bool {
	return slices.ContainsFunc(f.replaced, func(name string) bool { return containsSQL(sql, name) })
}

func enumValuesOf(objects []engine.Object, enum string) (labels []string) {
	for _, o := range objects {
		if o.Kind == kindEnumValue && o.Table == enum {
			labels = append(labels, o.Name)
		}
	}
	return labels
}

func without(labels, others []string) []string {
	return slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return slices.Contains(others, label) })
}

// alterEnum reports whether an enum can follow by renaming its values, which it does, or by gaining some, which is the builder's job.
func (f *alterer) alterEnum(enum string, oid uint32) (done bool, err error) {
	was, now := enumValuesOf(f.previous, enum), enumValuesOf(f.objects, enum)
	found, err := queryRows[struct{ Label string }](f.schema, "SELECT enumlabel AS label FROM pg_enum WHERE enumtypid = $1::int8::oid", int64(oid))
	if err != nil || len(now) == 0 || len(found) == 0 {
		return false, err
	}
	var here []string
	for _, row := range found {
		here = append(here, row.Label)
	}
	lost, gained := without(without(was, now), without(was, here)), without(now, here)
	if len(lost) == 0 {
		// The server lets no transaction use a value that it has added to an older type.
		return !slices.ContainsFunc(f.objects, func(o engine.Object) bool {
			return o.Kind != kindEnumValue && o.Kind != kindType && slices.ContainsFunc(gained, func(label string) bool { return anyStringContains(o.SQL, label) })
		}), nil
	}
	if !slices.EqualFunc(was, now, func(a, b string) bool { return a == b || slices.Contains(lost, a) && slices.Contains(gained, b) }) {
		return false, nil
	}
	for i, label := range lost {
		if err := f.mustRun("", "ALTER TYPE "+enum+" RENAME VALUE "+sqltoken.QuoteString(label)+" TO "+sqltoken.QuoteString(gained[i])); err != nil {
			return false, err
		}
	}
	f.namesChanged = true
	return true, nil
}

// replaceFunctions drops one whose result or parameters have changed, and leaves it to the builder.
func (f *alterer) replaceFunctions() error {
	return f.eachObject(func(o engine.Object) error {
		if was := findObject(f.previous, o); was.SQL == "" || was.SQL == o.SQL {
			return nil
		}
		if refusal, err := f.schema.attempt(o.SQL); refusal == "" {
			return err
		}
		return f.runOptional(o, "DROP ROUTINE IF EXISTS "+o.Name+"; "+o.SQL)
	}, kindFunction)
}

// dropPrerequisites removes those that have left the blueprint, unless something still needs them.
func (f *alterer) dropPrerequisites() error {
	words := map[string]string{kindFunction: "ROUTINE", kindType: "TYPE", kindSequence: "SEQUENCE"}
	script := slices.Clone(f.obsolete)
	for _, o := range f.previous {
		next := slices.ContainsFunc(f.objects, func(p engine.Object) bool { return p.Kind == o.Kind && p.Name == o.Name })
		if word := words[o.Kind]; word != "" && !next && !f.fromOtherEngine() {
			script = append(script, "DROP "+word+" "+o.Name)
		}
	}
	for _, sql := range slices.Backward(script) {
		if _, err := f.schema.attempt(sql); err != nil {
			return err
		}
	}
	return nil
}
