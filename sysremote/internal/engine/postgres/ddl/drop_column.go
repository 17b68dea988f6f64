package ddl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// dropColumns drops those that have left the share. It also drops the generated ones that have changed, or that
// would keep another column from changing its type. The builder adds those again.
func (alt *alterer) dropColumns() error {
	err := alt.eachColumn(func(r *relation, a attribute, was, now engine.Object) error {
		if a.Generated == "" || !declarationOf(was).isGenerated() {
			return nil
		}
		d := declarationOf(now)
		isAsWanted := d.hasTypeOf(a) && strings.HasPrefix(d.valueClause, "GENERATED ALWAYS AS ("+a.Expression+")")
		isUnchanged := now.SQL == was.SQL && !alt.namesChanged
		changesType := func(number int) bool { return alt.changesType(was.Table, r.attribute(number)) }
		if (isAsWanted || isUnchanged) && !slices.ContainsFunc(a.Sources, changesType) {
			return nil
		}
		if err := alt.build.lock(r); err != nil {
			return err
		}
		if err := dropDependentViews(alt, r, a.Number); err != nil {
			return err
		}
		return alt.mustRun("", "ALTER TABLE "+r.sql()+" DROP COLUMN "+portable.Quote(a.Name))
	})
	for _, table := range slices.Sorted(maps.Keys(alt.columnsToDrop)) {
		var triggers []string
		for _, o := range alt.build.objects {
			if o.Kind == kindTrigger && o.Table == table {
				triggers = append(triggers, o.Name)
			}
		}
		for i := 0; err == nil && i < len(alt.columnsToDrop[table]); i++ {
			err = alt.build.dropColumn(table, alt.columnsToDrop[table][i], triggers)
		}
	}
	return err
}

// dropColumn drops a column, or sets it to NULL if something made at the remote needs it.
// The triggers of the new dump are known not to.
func (b *builder) dropColumn(table, column string, dumpTriggers []string) error {
	l, err := b.db.readRelations("")
	r := l.table(table)
	if r == nil || !r.hasColumn(column) {
		return err
	}
	a, _ := r.column(column)
	if key := r.key(); key.Primary && slices.Contains(key.Keys, a.Number) {
		return fmt.Errorf("the column %s of %s is part of its primary key, and cannot be removed; extract the site again",
			column, table)
	}
	if err := b.lock(r); err != nil {
		return err
	}
	alter, name := "ALTER TABLE "+r.sql(), portable.Quote(a.Name)
	needed, err := b.db.triggersMayName(r, a, dumpTriggers)
	if err != nil {
		return err
	}
	if !needed {
		if why, err := b.db.try(alter + " DROP COLUMN " + name); why == nil {
			return err
		}
	}
	// Rows will arrive without the column, so nothing may refuse NULL there.
	steps := []string{alter + " ALTER " + name + " DROP IDENTITY IF EXISTS", alter + " ALTER " + name + " DROP NOT NULL"}
	for _, c := range r.Constraints {
		if c.Kind == "c" && slices.Contains(c.Keys, a.Number) {
			steps = append(steps, alter+" DROP CONSTRAINT "+portable.Quote(c.Name))
		}
	}
	steps = append(steps, fmt.Sprintf("UPDATE %[1]s SET %[2]s = NULL WHERE %[2]s IS DISTINCT FROM NULL", r.sql(), name))
	for _, sql := range steps {
		if why, err := b.db.try(sql); why != nil {
			return fmt.Errorf("the column %s of %s can be neither removed nor emptied (%s); remove it by hand",
				column, table, why.text)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// triggersMayName reports whether a trigger's function or arguments may name a column, which the server does not check.
func (db session) triggersMayName(r *relation, a attribute, dumpTriggers []string) (bool, error) {
	sources, err := db.queryText(`SELECT coalesce(string_agg(prosrc || ' ' || encode(tgargs, 'escape'), ' '), '')
		FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = $1::int8::oid AND NOT tgisinternal
			AND tgname !~ '^sysremote' AND tgname <> ALL (coalesce($2::text[], '{}'))`, int64(r.OID), dumpTriggers)
	return namedIn(sources)(a.Name), err
}
