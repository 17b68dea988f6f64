package postgres

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
)

// A uniqueIndex is one that keeps two rows from clashing: a unique one, or that of an exclusion constraint.
type uniqueIndex struct {
	OID, Name string
	// From names the table, or the partition that has the index for itself. Then Bound is true of the
	// partition's rows, and Leaves are the oids of the tables that hold them.
	From, Bound string
	Leaves      []string
	// Terms are its columns and expressions, and Uses the columns that they and Where name.
	Terms, Uses []string
	// Two rows clash if each of Operators is true of its term.
	Operators             []string
	Where                 string
	Deferrable, Exclusion bool
	// Nulls is set if it takes NULL for a value like any other.
	Nulls bool
}

const uniqueIndexesSQL = `SELECT coalesce(json_agg(json_build_object(
		'oid', indexrelid::text, 'name', i.relname, 'where', pg_get_expr(indpred, indrelid), 'deferrable', NOT indimmediate,
		'exclusion', indisexclusion, 'nulls', to_jsonb(x)->'indnullsnotdistinct',
		'from', format('%s%I.%I', CASE WHEN t.relkind <> 'p' THEN 'ONLY ' END, n.nspname, t.relname),
		'bound', CASE WHEN indrelid <> $1::oid THEN pg_get_partition_constraintdef(indrelid) END,
		'leaves', CASE WHEN indrelid <> $1::oid THEN ARRAY(SELECT relid::oid::text FROM pg_partition_tree(indrelid)) END,
		'terms', ARRAY(SELECT pg_get_indexdef(indexrelid, k, false) ||
			coalesce(' COLLATE ' || nullif(indcollation[k - 1], 0)::regcollation, '') FROM generate_series(1, indnkeyatts) k),
		'operators', ARRAY(SELECT coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) FROM pg_operator
			WHERE oid = coalesce(
				(SELECT conexclop[k] FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid AND conexclop IS NOT NULL),
				(SELECT amopopr FROM pg_opclass c JOIN pg_amop ON (amopfamily, amoplefttype, amoprighttype) = (opcfamily, opcintype, opcintype)
					WHERE c.oid = indclass[k - 1] AND amopstrategy = 3))), '=') FROM generate_series(1, indnkeyatts) k),
		'uses', ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = indrelid AND attnum > 0 AND (
			attnum = ANY ((indkey::int2[])[:indnkeyatts - 1]) OR attnum <> ALL (indkey) AND attnum IN (
				SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = indexrelid AND refobjid = indrelid)))
	) ORDER BY NOT indisprimary, indexrelid), '[]')
	FROM pg_index x JOIN pg_class i ON i.oid = indexrelid JOIN pg_class t ON t.oid = indrelid JOIN pg_namespace n ON n.oid = t.relnamespace
	WHERE indrelid = ANY (ARRAY(` + partsSQL + `))
		AND (indisunique OR indisexclusion) AND indisready AND NOT i.relispartition`

func (in inspector) uniqueIndexes(table uint32) (indexes []uniqueIndex, err error) {
	encoded, err := in.on.value(uniqueIndexesSQL, oidText(table))
	if err != nil {
		return nil, err
	}
	return indexes, json.Unmarshal([]byte(encoded), &indexes)
}

// clashSQL returns the condition under which two rows clash. a and b give the SQL for each one's value of a term.
func (u uniqueIndex) clashSQL(a, b func(term int) string) string {
	conditions := make([]string, len(u.Terms))
	for i, operator := range u.Operators {
		if conditions[i] = a(i) + " " + operator + " " + b(i); u.Nulls {
			conditions[i] = fmt.Sprintf("(%s OR %s IS NULL AND %s IS NULL)", conditions[i], a(i), b(i))
		}
	}
	return strings.Join(conditions, " AND ")
}

// clashingRows returns up to two of the rows that clash with row in an index, as one may be that which row is to replace.
// and is more conditions on t, or empty.
func (s *tableInfo) clashingRows(on *session, u uniqueIndex, row change.Row, and string) ([][][]byte, error) {
	d := params{layout: s.layout}
	columns := slices.Concat(s.dependencies(u.Uses), s.mentioned(u.Bound))
	slices.Sort(columns)
	given := d.source(row, s.Generated, slices.Compact(columns))
	ofGiven := func(sql string) string { return "(SELECT " + sql + " FROM given)" }
	where := u.clashSQL(func(i int) string { return "(" + u.Terms[i] + ")" }, func(i int) string { return ofGiven(u.Terms[i]) })
	if u.Where != "" {
		where += " AND " + u.Where + " AND " + ofGiven(u.Where)
	}
	if u.Bound != "" {
		where += " AND " + ofGiven(u.Bound)
	}
	found, err := d.run(on, "WITH given AS ("+given+") SELECT "+s.all()+" FROM "+u.From+" t WHERE "+where+and+" LIMIT 2")
	return found, ignoreConstraintError(err)
}

func (r *rows) UniqueConflicts(row change.Row) (conflicts []engine.UniqueConflict, err error) {
	s, err := r.info()
	if err != nil {
		return nil, err
	}
	for _, u := range s.uniques {
		found, err := s.clashingRows(r.db.tx.reader(), u, row, "")
		if err != nil {
			return nil, err
		}
		for _, texts := range found {
			conflicts = append(conflicts, engine.UniqueConflict{Row: s.decode(texts), Unique: catalog.Unique{Columns: s.dependencies(u.Uses)}})
		}
	}
	return conflicts, nil
}

// dependencies returns the positions of the named columns, and of those that the generated ones among them are made from.
func (s *tableInfo) dependencies(names []string) []int {
	positions := s.positions(names)
	for _, g := range s.Generated {
		if slices.Contains(names, g.Name) {
			positions = append(positions, s.mentioned(g.Expression)...)
		}
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}
