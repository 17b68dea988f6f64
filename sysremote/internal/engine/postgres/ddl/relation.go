package ddl

import (
	"cmp"
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A relation is a table, a partition or a view as the server has it.
type relation struct {
	OID          uint32
	Schema, Name string
	// Kind is pg_class.relkind.
	Kind     string
	Unlogged bool
	// Parent and Root are 0 unless it is a partition. Bound says which rows it takes.
	Parent, Root uint32
	Bound        string
	// Inherits holds the tables that it inherits from, unless it is a partition.
	Inherits []uint32
	// PartitionKey is empty unless it is partitioned, and PartitionColumns are those that the key names.
	PartitionKey     string
	PartitionColumns []int
	// RowSecurity is set if row security applies to the agent's role.
	RowSecurity bool
	Columns     []attribute
	Indexes     []index
	Constraints []constraint
	Triggers    []trigger
	// RulesAndPolicies are named as in "policy p".
	RulesAndPolicies []string
}

// An attribute is a column, as pg_attribute has it.
type attribute struct {
	Number int
	Name   string
	// Declared may be a domain, and Type is then what the domain is made of.
	Declared, Type   string
	Collation        string
	NotNull          bool
	Nondeterministic bool
	// Expression is the column's own default, or what it is generated from. DomainDefault applies without one.
	Expression, DomainDefault string
	ExpressionOID             uint32
	// Generated and Identity are as in pg_attribute.
	Generated, Identity string
	// Sources are the columns that a generated one names.
	Sources []int
	// Sequence is the one that the column's identity or default takes its values from.
	Sequence    string
	SequenceOID uint32
}

type index struct {
	OID                               uint32
	Name, SQL                         string
	Unique, Primary, Deferrable, Tree bool
	Exclusion                         bool
	// Plain is set if it has no WHERE clause and no expressions, and tells apart no values that its columns take for equal.
	Plain bool
	// Inherited is set if it is a partition's part of its parent's index, and Backing if a constraint made it.
	Inherited, Backing bool
	// Keys has 0 for an expression. Options are as in pg_index. Mentions are all the columns that it depends on.
	Keys, Options, Mentions []int
}

type constraint struct {
	OID uint32
	// Kind, OnUpdate and OnDelete are as in pg_constraint.
	Name, Kind, SQL    string
	OnUpdate, OnDelete string
	Deferred           bool
	Index, Target      uint32
	Keys, TargetKeys   []int
	// NullKeys are the columns that ON DELETE SET NULL or SET DEFAULT names, if it names any.
	NullKeys []int
	// Period is set if it has a PERIOD or WITHOUT OVERLAPS.
	Period, Enforced, Validated bool
}

type trigger struct {
	OID       uint32
	Name, SQL string
	// Enabled is as in pg_trigger.
	Enabled string
	Action  string
}

const relationsSQL = `
	WITH RECURSIVE domains(oid, base, modifier, required) AS (
		SELECT oid, typbasetype, typtypmod, typnotnull FROM pg_type WHERE typtype = 'd'
			AND oid IS DISTINCT FROM to_regtype('` + values.AnyType + `')
		UNION ALL SELECT d.oid, t.typbasetype, t.typtypmod, d.required OR t.typnotnull FROM domains d
			JOIN pg_type t ON t.oid = d.base AND t.typtype = 'd'),
	resolved AS MATERIALIZED (SELECT d.* FROM domains d JOIN pg_type t ON t.oid = d.base AND t.typtype <> 'd')
	SELECT c.oid::int8, n.nspname AS schema, c.relname AS name, c.relkind AS kind, c.relpersistence = 'u' AS unlogged,
		(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND c.relispartition) AS parent,
		CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid::int8 END AS root,
		ARRAY(SELECT inhparent::int8 FROM pg_inherits WHERE inhrelid = c.oid AND NOT c.relispartition ORDER BY inhseqno) AS inherits,
		pg_get_expr(c.relpartbound, c.oid) AS bound, pg_get_partkeydef(c.oid) AS partitionkey,
		ARRAY(SELECT objsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refobjid = c.oid
			AND deptype = 'i' AND objsubid > 0) AS partitioncolumns,
		ARRAY(SELECT 'rule ' || rulename FROM pg_rewrite WHERE ev_class = c.oid AND rulename <> '_RETURN'
			UNION ALL SELECT 'policy ' || polname FROM pg_policy WHERE polrelid = c.oid ORDER BY 1) AS rulesandpolicies,
		c.relrowsecurity AND row_security_active(c.oid) AS rowsecurity,
		(SELECT json_agg(x ORDER BY number) FROM (` + columnsSQL + `) x) AS columns,
		(SELECT json_agg(x ORDER BY x.primary DESC, name) FROM (` + indexesSQL + `) x) AS indexes,
		(SELECT json_agg(x ORDER BY name) FROM (` + constraintsSQL + `) x) AS constraints,
		(SELECT json_agg(x ORDER BY name) FROM (
			SELECT oid::int8, tgname AS name, pg_get_triggerdef(oid) AS sql, tgenabled AS enabled,
				left(md5(concat_ws(' ', tgtype, tgfoid::regproc, tgargs)), 16) AS action
			FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal AND tgparentid = 0 AND tgname !~ '^sysremote') x) AS triggers
	FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND ` + isApplicationSchema + `
		AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
		AND ($1::text = '' OR c.oid = to_regclass($1) OR c.relispartition AND pg_partition_root(c.oid) = to_regclass($1))
	ORDER BY n.nspname, c.relname`

const columnsSQL = `
	SELECT a.attnum AS number, a.attname AS name, format_type(a.atttypid, a.atttypmod) AS declared,
		format_type(coalesce(r.base, a.atttypid), coalesce(r.modifier, a.atttypmod)) AS type,
		CASE WHEN a.attcollation NOT IN (0, 100) THEN a.attcollation::regcollation::text END AS collation,
		(SELECT NOT collisdeterministic FROM pg_collation WHERE oid = a.attcollation) AS nondeterministic,
		a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND contype = 'n' AND NOT convalidated
			AND conkey[1] = a.attnum) OR coalesce(r.required, false) AS notnull,
		pg_get_expr(d.adbin, d.adrelid) AS expression, d.oid::int8 AS expressionoid,
		(SELECT pg_get_expr(typdefaultbin, 0) FROM pg_type WHERE oid = r.oid) AS domaindefault,
		a.attgenerated AS generated, a.attidentity AS identity,
		CASE WHEN a.attgenerated <> '' THEN ARRAY(
			SELECT refobjsubid FROM pg_depend WHERE refobjid = c.oid AND refobjsubid NOT IN (0, a.attnum)
				AND (classid = 'pg_attrdef'::regclass AND objid = d.oid
					OR classid = 'pg_class'::regclass AND objid = c.oid AND objsubid = a.attnum)
			ORDER BY 1) END AS sources,
		s.oid::regclass::text AS sequence, s.oid::int8 AS sequenceoid
	FROM pg_attribute a
	LEFT JOIN resolved r ON r.oid = a.atttypid
	LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
	LEFT JOIN LATERAL (
		SELECT objid AS oid FROM pg_depend WHERE a.attidentity <> '' AND classid = 'pg_class'::regclass AND refclassid = classid
			AND refobjid = c.oid AND refobjsubid = a.attnum AND deptype = 'i'
		UNION ALL SELECT refobjid FROM pg_depend WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid
			AND refclassid = 'pg_class'::regclass
			AND pg_get_expr(d.adbin, d.adrelid) = format('nextval(%L::regclass)', refobjid::regclass)
		LIMIT 1) s ON true
	WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped`

const indexesSQL = `
	SELECT i.indexrelid::int8 AS oid, x.relname AS name, pg_get_indexdef(i.indexrelid) AS sql,
		i.indisunique AS unique, i.indisprimary AS primary, NOT i.indimmediate AS deferrable, i.indisexclusion AS exclusion,
		x.relam = (SELECT oid FROM pg_am WHERE amname = 'btree') AS tree,
		i.indexprs IS NULL AND i.indpred IS NULL AND NOT EXISTS (SELECT FROM generate_series(0, i.indnkeyatts - 1) k
			JOIN pg_attribute ON attrelid = c.oid AND attnum = i.indkey[k] JOIN pg_collation l ON l.oid = attcollation
			WHERE NOT collisdeterministic AND l.oid <> i.indcollation[k]) AS plain, x.relispartition AS inherited,
		EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conindid = i.indexrelid AND contype <> 'f') AS backing,
		(i.indkey::int2[])[0:i.indnkeyatts - 1] AS keys, i.indoption::int2[] AS options,
		ARRAY(SELECT refobjsubid FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = i.indexrelid
			AND refobjid = c.oid AND refobjsubid > 0
			UNION SELECT k FROM unnest(i.indkey::int2[]) k WHERE k > 0 ORDER BY 1) AS mentions
	FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid
	WHERE i.indrelid = c.oid AND i.indisvalid AND x.relname !~ '^sysremote'`

// constraintsSQL gives a NOT NULL that is NOT VALID as a check, which every version can make. Others belong to their columns.
const constraintsSQL = `
	SELECT oid::int8, conname AS name, replace(contype::text, 'n', 'c') AS kind, CASE WHEN contype <> 'n' THEN pg_get_constraintdef(oid)
			ELSE (SELECT format('CHECK ((%I IS NOT NULL))%s NOT VALID', attname, CASE WHEN connoinherit THEN ' NO INHERIT' END)
				FROM pg_attribute WHERE attrelid = c.oid AND attnum = conkey[1]) END AS sql,
		to_jsonb(pg_constraint)->'conperiod' AS period, coalesce(to_jsonb(pg_constraint)->'conenforced', 'true') AS enforced,
		convalidated AS validated, confupdtype AS onupdate,
		confdeltype AS ondelete, to_jsonb(pg_constraint)->'confdelsetcols' AS nullkeys,
		condeferred AS deferred, conindid::int8 AS index, confrelid::int8 AS target, conkey AS keys, confkey AS targetkeys
	FROM pg_constraint WHERE conrelid = c.oid AND contype <> 't' AND (contype <> 'n' OR NOT convalidated) AND conparentid = 0
		AND (conislocal OR NOT c.relispartition)`

// A relationList is the application's relations, ordered by schema and name.
type relationList []*relation

// readRelations reads all relations, or only the one of that quoted name and its partitions.
func (db session) readRelations(only string) (l relationList, err error) {
	// The planner overrates this query, and compiling it takes far longer than running it.
	err = db.withSetting("jit", "off", func() error {
		return db.withQualifiedNames(func() error {
			l, err = queryRows[*relation](db, relationsSQL, only)
			return err
		})
	})
	return l, err
}

// find returns the first item that is wanted, or a zero one.
func find[T any](items []T, wanted func(T) bool) (item T) {
	if at := slices.IndexFunc(items, wanted); at >= 0 {
		return items[at]
	}
	return item
}

func (l relationList) byOID(oid uint32) *relation {
	return find(l, func(r *relation) bool { return r.OID == oid })
}

func (l relationList) tableOrPartition(name string) *relation {
	return cmp.Or(find(l, func(r *relation) bool { return r.Parent != 0 && r.catalogName() == name }), l.table(name))
}

// tableSQL returns a table's quoted name, in the letter case that it has here if it exists.
func (l relationList) tableSQL(name string) string {
	if r := l.table(name); r != nil {
		return r.sql()
	}
	return quoteQualified(splitName(name))
}

// table returns the table that the catalog knows by a name, or nil.
// Of several that differ only in letter case, that is the oldest.
func (l relationList) table(name string) (found *relation) {
	for _, r := range l {
		if r.isTable() && catalog.SameName(r.catalogName(), name) && (found == nil || r.OID < found.OID) {
			found = r
		}
	}
	return found
}

// partitions returns those of a table, at all levels, each after its parent.
func (l relationList) partitions(of *relation) (found []*relation) {
	if of.PartitionKey == "" {
		return nil
	}
	for _, r := range l {
		if r.Parent == of.OID {
			found = append(append(found, r), l.partitions(r)...)
		}
	}
	return found
}

func (r *relation) isTable() bool       { return r.Parent == 0 && (r.Kind == "r" || r.Kind == "p") }
func (r *relation) catalogName() string { return joinName(r.Schema, r.Name) }
func (r *relation) sql() string         { return quoteQualified(r.Schema, r.Name) }

// attribute returns the column of that number, or a zero one.
func (r *relation) attribute(number int) attribute {
	return find(r.Columns, func(a attribute) bool { return a.Number == number })
}

func (r *relation) column(name string) (attribute, bool) {
	a := find(r.Columns, func(a attribute) bool { return catalog.SameName(a.Name, name) })
	return a, a.Number != 0
}

func (r *relation) names(numbers []int) (names []string) {
	for _, number := range numbers {
		names = append(names, r.attribute(number).Name)
	}
	return names
}

// allStored reports whether all these are real columns, and none is generated.
func (r *relation) allStored(numbers []int) bool {
	return !slices.ContainsFunc(numbers, func(number int) bool { return number <= 0 || r.attribute(number).Generated != "" })
}

func (r *relation) hasColumn(column string) bool {
	_, ok := r.column(column)
	return ok
}
