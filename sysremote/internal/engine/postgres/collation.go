package postgres

import (
	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"slices"
)

// collationKey returns one value for all that a nondeterministic collation takes as equal. The server hashes their sort keys.
func collationKey(r *rows, column int, v change.Value) (change.Value, error) {
	d := params{layout: r.layout}
	given := d.value(column, v) + "::text COLLATE " + r.table.Columns[column].Collation
	found, err := d.ask(r.db, "SELECT hashtextextended(v, 1) || ' ' || hashtextextended(v, 2) FROM (SELECT "+given+") given(v)")
	if err != nil {
		return v, ignoreConstraintError(err)
	}
	return change.Bytes(found[0][0]), nil
}

// describeCollation gives a column the collation of the expression's result, if that takes different texts as equal.
func (f *rowExpression) describeCollation(column *catalog.Column) error {
	if !slices.Contains(stringTypes, column.Type) {
		return nil
	}
	of, d := *f, params{layout: f.layout}
	of.sql = "pg_collation_for(" + f.sql + ")"
	named := of.query(&d, slices.Repeat(change.Row{change.NullValue()}, len(f.names)))
	found, err := d.run(f.db.main, "SELECT name FROM ("+named+") found(name) "+
		"JOIN pg_collation ON oid = to_regcollation(name) AND NOT collisdeterministic")
	if len(found) == 1 {
		column.Collation, column.Nondeterministic = string(found[0][0]), true
	}
	return ignoreConstraintError(err)
}

// looseCollation returns a column's collation if that takes different texts as equal, and else "".
func looseCollation(c catalog.Column) string {
	if c.Nondeterministic {
		return c.Collation
	}
	return ""
}
