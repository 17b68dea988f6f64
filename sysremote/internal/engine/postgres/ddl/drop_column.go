package ddl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

// dropColumns also drops the generated ones that have changed, or that would keep another from changing its type.
func (f *alterer) dropColumns() error {
	err := f.eachColumn(func(r *relation, a attribute, was, now engine.Object) error {
		d := declarationOf(now)
		same := d.hasTypeOf(a) && strings.HasPrefix(d.valueClause, "GENERATED ALWAYS AS ("+a.Expression+")") || now.SQL == was.SQL && !f.namesChanged
		if a.Generated == "" || !declarationOf(was).isGenerated() || same && !slices.ContainsFunc(a.Sources, func(number int) bool {
			return f.changesType(was.Table, r.attribute(number))
		}) {
			return nil
		}
		if err := cmp.Or(f.schema.lock(r), f.setAside(r, a.Number)); err != nil {
			return err
		}
		return f.mustRun("", "ALTER TABLE "+r.sql()+" DROP COLUMN "+portable.Quote(a.Name))
	})
	for _, table := range slices.Sorted(maps.Keys(f.columnsToDrop)) {
		var triggers []string
		for _, o := range f.objects {
			if o.Kind == kindTrigger && o.Table == table {
				triggers = append(triggers, o.Name)
			}
		}
		for i := 0; err == nil && i < len(f.columnsToDrop[table]); i++ {
			err = f.schema.dropColumn(table, f.columnsToDrop[table][i], triggers)
		}
	}
	return err
}

// dropColumn only empties one that something of the remote's own needs. The innocent triggers are known not to.
func (s *Schema) dropColumn(table, column string, innocent []string) error {
	l, err := s.readRelations("")
	r := l.table(table)
	if r == nil || !r.hasColumn(column) {
		return err
	}
	a, _ := r.column(column)
	if key := r.key(); key.Primary && slices.Contains(key.Keys, a.Number) {
		return fmt.Errorf("the column %s of %s is part of its primary key, and cannot be removed; extract the site again", column, table)
	}
	if err := s.lock(r); err != nil {
		return err
	}
	alter, name := "ALTER TABLE "+r.sql(), portable.Quote(a.Name)
	needed, err := s.triggersMayName(r, a, innocent)
	if err != nil {
		return err
	}
	if !needed {
		if refusal, err := s.attempt(alter + " DROP COLUMN " + name); refusal == "" {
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
	for _, sql := range append(steps, fmt.Sprintf("UPDATE %[1]s SET %[2]s = NULL WHERE %[2]s IS DISTINCT FROM NULL", r.sql(), name)) {
		if refusal, err := s.attempt(sql); refusal != "" {
			return fmt.Errorf("the column %s of %s can be neither removed nor emptied (%s); remove it by hand", column, table, refusal)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// triggersMayName reports whether a trigger's function or arguments may name a column, which the server does not check.
func (s *Schema) triggersMayName(r *relation, a attribute, innocent []string) (bool, error) {
	sources, err := s.queryText(`SELECT coalesce(string_agg(prosrc || ' ' || encode(tgargs, 'escape'), ' '), '')
		FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = $1::int8::oid AND NOT tgisinternal
			AND tgname !~ '^sysremote' AND tgname <> ALL (coalesce($2::text[], '{}'))`, int64(r.OID), innocent)
	return namedIn(sources)(a.Name), err
}
