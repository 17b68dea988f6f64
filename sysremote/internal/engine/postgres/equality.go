package postgres

import (
	"cmp"
	"strings"
)

// equalitiesSQL gives the columns of a table whose type has an equality of its own, and that operator with its schema.
// A bare = would fail if the schema is off the search path, or would quietly compare them as another type.
const equalitiesSQL = `WITH RECURSIVE typed(name, type) AS (
		SELECT attname, atttypid FROM pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND atttypid >= 16384
		UNION ALL SELECT name, typbasetype FROM typed JOIN pg_type t ON t.oid = type AND typtype = 'd')
	SELECT name, format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM typed
	JOIN pg_opclass c ON opcintype = type AND opcdefault AND opcmethod = (SELECT oid FROM pg_am WHERE amname = 'btree')
	JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, type, type, 3)
	JOIN pg_operator o ON o.oid = amopopr WHERE type >= 16384`

// equalities returns a table's by the names of its columns.
func (in inspector) equalities(table uint32) (map[string]string, error) {
	rows, err := in.on.query(equalitiesSQL, oidText(table))
	operators := map[string]string{}
	for _, row := range rows {
		operators[row[0]] = row[1]
	}
	return operators, err
}

// A comparison has the operator by which each of some columns is compared.
type comparison []string

func (s *tableInfo) comparison(columns []int) comparison {
	return mapped(columns, func(i int) string { return cmp.Or(s.equalities[s.table.Columns[i].Name], "=") })
}

// equal returns the condition that two lists of terms have the same values.
func (c comparison) equal(left, right []string) string {
	terms := make([]string, len(c))
	for i, operator := range c {
		terms[i] = "(" + left[i] + ") " + operator + " (" + right[i] + ")"
	}
	return strings.Join(terms, " AND ")
}

// hasValues returns the condition that some columns of t have the given values.
func (s *tableInfo) hasValues(columns []int, given []string) string {
	return s.comparison(columns).equal(s.terms("t.", columns), given)
}
