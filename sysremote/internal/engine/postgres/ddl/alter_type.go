package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// replaceTypes renames each changed type that cannot be altered in place. The builder then creates the new one,
// and alterColumns converts the columns.
func replaceTypes(alt *alterer) error {
	for _, o := range alt.build.objects {
		was := findObject(alt.previous, o)
		if o.Kind != kindType || was.SQL == "" || was.SQL == o.SQL && !alt.usesReplaced(o.SQL) {
			continue
		}
		oid, err := alt.db.lookUp(kindType, o.Name)
		if err != nil {
			return err
		}
		if done, err := alterEnum(alt, o.Name, oid); err != nil {
			return err
		} else if done || oid == 0 {
			continue
		}
		if err := alt.mustRun("", "ALTER TYPE "+o.Name+" RENAME TO "+quotedRetiredName("type", int(oid))); err != nil {
			return err
		}
		former, err := alt.db.queryText("SELECT format_type($1::int8::oid, NULL)", int64(oid))
		if err != nil {
			return err
		}
		alt.replacedTypes, alt.dropTypesSQL = append(alt.replacedTypes, o.Name), append(alt.dropTypesSQL, "DROP TYPE "+former)
		alt.namesChanged = true
	}
	return nil
}

func (alt *alterer) usesReplaced(sql string) bool {
	return slices.ContainsFunc(alt.replacedTypes, func(name string) bool { return containsSQL(sql, name) })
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

// alterEnum renames an enum's values if that is all that has changed. It reports whether the type can stay,
// which it also can if it only gains values: the builder adds those.
func alterEnum(alt *alterer, enum string, oid uint32) (done bool, err error) {
	was, now := enumValuesOf(alt.previous, enum), enumValuesOf(alt.build.objects, enum)
	const query = "SELECT enumlabel AS label FROM pg_enum WHERE enumtypid = $1::int8::oid"
	found, err := queryRows[struct{ Label string }](alt.db, query, int64(oid))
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
		usesGained := func(o engine.Object) bool {
			isUsed := func(label string) bool { return anyStringContains(o.SQL, label) }
			return o.Kind != kindEnumValue && o.Kind != kindType && slices.ContainsFunc(gained, isUsed)
		}
		return !slices.ContainsFunc(alt.build.objects, usesGained), nil
	}
	isSameOrRenamed := func(a, b string) bool { return a == b || slices.Contains(lost, a) && slices.Contains(gained, b) }
	if !slices.EqualFunc(was, now, isSameOrRenamed) {
		return false, nil
	}
	for i, label := range lost {
		from, to := sqltoken.QuoteString(label), sqltoken.QuoteString(gained[i])
		if err := alt.mustRun("", "ALTER TYPE "+enum+" RENAME VALUE "+from+" TO "+to); err != nil {
			return false, err
		}
	}
	alt.namesChanged = true
	return true, nil
}

// replaceFunctions replaces those that have changed. One whose result or parameters differ must be dropped first.
func (alt *alterer) replaceFunctions() error {
	return alt.build.eachObject(func(o engine.Object) error {
		if was := findObject(alt.previous, o); was.SQL == "" || was.SQL == o.SQL {
			return nil
		}
		if why, err := alt.db.try(o.SQL); why == nil {
			return err
		}
		return alt.build.runOptional(o, "DROP ROUTINE IF EXISTS "+o.Name+"; "+o.SQL)
	}, kindFunction)
}

// dropPrerequisites removes those that have left the dump, unless something still needs them.
func (alt *alterer) dropPrerequisites() error {
	words := map[string]string{kindFunction: "ROUTINE", kindType: "TYPE", kindSequence: "SEQUENCE"}
	script := slices.Clone(alt.dropTypesSQL)
	for _, o := range alt.previous {
		stays := slices.ContainsFunc(alt.build.objects, func(p engine.Object) bool { return p.Kind == o.Kind && p.Name == o.Name })
		if word := words[o.Kind]; word != "" && !stays && !alt.fromOtherEngine() {
			script = append(script, "DROP "+word+" "+o.Name)
		}
	}
	for _, sql := range slices.Backward(script) {
		if _, err := alt.db.try(sql); err != nil {
			return err
		}
	}
	return nil
}
