package ddl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

const notValid = " NOT VALID"

// createTableObject creates a table's key, index, constraint or trigger, unless it has an equivalent.
func (b *builder) createTableObject(o engine.Object) error {
	r := b.tableOrPartition(o.Table)
	if r == nil || r.hasEquivalent(o) {
		return nil
	}
	sql := o.SQL
	if o.Kind != kindIndex && o.Kind != kindTrigger {
		if o.Name != "" {
			sql = "CONSTRAINT " + portable.Quote(o.Name) + " " + sql
		}
		sql = "ALTER TABLE " + r.sql() + " ADD " + sql
	}
	switch {
	case o.Kind == kindKey, o.Kind == kindIndex && strings.HasPrefix(sql, "CREATE UNIQUE "):
		return b.createUnique(o, sql)
	case b.db.moneyDecimals != values.UsualMoneyDecimals && o.Name != "" && strings.HasPrefix(o.SQL, "CHECK") &&
		!strings.HasSuffix(sql, notValid) && !strings.HasSuffix(sql, " NOT ENFORCED"):
		// Its constants are read in the C locale, and the rows are judged by their amounts.
		sql += notValid + "; SET LOCAL lc_monetary TO DEFAULT; ALTER TABLE " + r.sql() + " VALIDATE CONSTRAINT " + portable.Quote(o.Name) +
			"; SET LOCAL lc_monetary TO 'C'"
	case o.Kind == kindForeignKey && !strings.HasSuffix(sql, notValid):
		// Rows may be orphans at the consolidated site, or refer to what is outside the share.
		if why, err := b.db.try(sql); why == nil {
			return err
		}
		return b.runOptional(o, sql+notValid)
	}
	return b.runOptional(o, sql)
}

// createUnique fails if rows repeat a value, since the consolidated site would refuse those.
// If the server has another reason, the object is left out.
func (b *builder) createUnique(o engine.Object, sql string) error {
	why, err := b.db.try(sql)
	switch {
	case why == nil:
		return err
	case why.code == "23505":
		return cmp.Or(b.alterer.unfitRowsError(o.Table, why),
			fmt.Errorf("the %s cannot be made (%s); remove the rows that repeat a value, then run again",
				objectTitle(o), why.text))
	}
	return b.leaveOut(o, why)
}

// hasEquivalent reports whether the table has an object of that name, or one that does the same.
func (r *relation) hasEquivalent(o engine.Object) bool {
	switch o.Kind {
	case kindTrigger:
		return slices.ContainsFunc(r.Triggers, func(t trigger) bool { return t.Name == o.Name })
	case kindIndex:
		wanted := withoutNames(o.SQL)
		return slices.ContainsFunc(r.Indexes, func(x index) bool { return x.Name == o.Name || withoutNames(x.SQL) == wanted })
	}
	return slices.ContainsFunc(r.Constraints, func(c constraint) bool {
		return c.Name == o.Name || c.Kind == "p" && strings.HasPrefix(o.SQL, "PRIMARY KEY") ||
			strings.TrimSuffix(c.SQL, notValid) == strings.TrimSuffix(o.SQL, notValid)
	})
}

// withoutNames returns an index's statement without its name and its table's.
func withoutNames(sql string) string {
	kind, _ := cutAt(sql, "INDEX")
	_, method := cutAt(sql, "USING")
	return kind + method
}
