package ddl

// An objectAddress names an object of the database as pg_depend does. Column is 0 unless it is a table's column.
type objectAddress struct {
	Class  string
	OID    uint32
	Column int
}

// The system catalogs that an address may be in.
const (
	classRelation   = "pg_class"
	classDefault    = "pg_attrdef"
	classConstraint = "pg_constraint"
	classTrigger    = "pg_trigger"
)

// The kinds of a dump's objects. Up to kindView, they are prerequisites.
const (
	kindSchema     = "schema"
	kindExtension  = "extension"
	kindCollation  = "collation"
	kindType       = "type"
	kindSequence   = "sequence"
	kindFunction   = "function"
	kindView       = "view"
	kindEnumValue  = "enum value"
	kindTable      = "table"
	kindColumn     = "column"
	kindPartition  = "partition"
	kindKey        = "key"
	kindIndex      = "index"
	kindConstraint = "constraint"
	kindForeignKey = "foreign key"
	kindTrigger    = "trigger"
	// A kindInheritance has the parent for its name.
	kindInheritance = "inheritance"
)

var constraintKinds = map[string]string{"p": kindKey, "u": kindKey, "f": kindForeignKey, "c": kindConstraint, "x": kindConstraint}

// A prerequisite is an object that a table may need, such as a type or a function, and that can be exported.
type prerequisite struct {
	objectAddress
	// Name is how SQL finds it, and Bare is without schema, quotes or arguments.
	Kind, Name, Bare string
	// SQL is empty if it comes with what it depends on, as an array type does.
	SQL string
	// Source is a function's body, or a sequence's options.
	Source string
	Labels []string
}

// A function that runs with its owner's rights is never exported, since it would get another owner.
const prerequisitesSQL = `
	SELECT 'pg_namespace' AS class, n.oid::int8, 'schema' AS kind, quote_ident(nspname) AS name, '' AS bare,
		format('CREATE SCHEMA %I', nspname) AS sql, '' AS source, NULL::text[] AS labels
	FROM pg_namespace n WHERE ` + isApplicationSchema + `
	UNION ALL SELECT 'pg_extension', oid::int8, 'extension', extname::text, '',
		format('CREATE EXTENSION %I SCHEMA %s CASCADE', extname, extnamespace::regnamespace), '', NULL FROM pg_extension
	UNION ALL SELECT 'pg_collation', oid::int8, 'collation', oid::regcollation::text, '',
		concat('CREATE COLLATION ', oid::regcollation, ' (provider = ',
			CASE collprovider WHEN 'i' THEN 'icu' WHEN 'c' THEN 'libc' WHEN 'b' THEN 'builtin' ELSE 'unknown' END,
			CASE WHEN collprovider = 'c' AND collcollate <> collctype
				THEN format(', lc_collate = %L, lc_ctype = %L', collcollate, collctype)
			ELSE format(', locale = %L', coalesce(to_jsonb(c) ->> 'colllocale', to_jsonb(c) ->> 'colliculocale', collcollate::text)) END,
			', rules = ' || quote_literal(to_jsonb(c) ->> 'collicurules'),
			format(', deterministic = %L)', collisdeterministic::text)), '', NULL
	FROM pg_collation c WHERE oid >= 16384
	UNION ALL SELECT 'pg_type', t.oid::int8, 'type', format_type(t.oid, NULL), typname::text, CASE
		WHEN typtype = 'e' THEN format('CREATE TYPE %s AS ENUM (%s)', t.oid::regtype,
			(SELECT string_agg(quote_literal(enumlabel), ', ' ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = t.oid))
		WHEN typtype = 'd' THEN concat(format('CREATE DOMAIN %s AS %s', t.oid::regtype, format_type(typbasetype, typtypmod)),
			CASE WHEN typcollation NOT IN (0, 100) THEN ' COLLATE ' || typcollation::regcollation END,
			' DEFAULT (' || pg_get_expr(typdefaultbin, 0) || ')', CASE WHEN typnotnull THEN ' NOT NULL' END,
			(SELECT string_agg(format(' CONSTRAINT %I %s', conname, pg_get_constraintdef(oid)), '' ORDER BY conname)
				FROM pg_constraint WHERE contypid = t.oid AND contype = 'c' AND convalidated))
		WHEN typtype = 'r' THEN (SELECT concat(format('CREATE TYPE %s AS RANGE (subtype = %s', t.oid::regtype, rngsubtype::regtype),
			', subtype_diff = ' || nullif(rngsubdiff::oid, 0)::regproc,
			CASE WHEN rngcollation NOT IN (0, 100) THEN ', collation = ' || rngcollation::regcollation END,
			(SELECT format(', subtype_opclass = %s.%I', opcnamespace::regnamespace, opcname) FROM pg_opclass
				WHERE oid = rngsubopc AND NOT opcdefault),
			(SELECT ', multirange_type_name = ' || m.oid::regtype FROM pg_type m WHERE m.oid = rngmultitypid
				AND (m.typnamespace <> t.typnamespace OR m.typname NOT IN (regexp_replace(t.typname, 'range', 'multirange'),
					t.typname || '_multirange'))), ')') FROM pg_range WHERE rngtypid = t.oid)
		WHEN c.relkind = 'c' THEN format('CREATE TYPE %s AS (%s)', t.oid::regtype,
			(SELECT string_agg(format('%I %s%s', attname, format_type(atttypid, atttypmod),
					(SELECT ' COLLATE ' || attcollation::regcollation FROM pg_type WHERE oid = atttypid AND typcollation <> attcollation)),
					', ' ORDER BY attnum)
				FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped))
		ELSE '' END, '', ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder)
	FROM pg_type t LEFT JOIN pg_class c ON c.oid = t.typrelid WHERE t.oid >= 16384 AND (typtype <> 'b' OR typelem <> 0)
	UNION ALL SELECT 'pg_class', c.oid::int8, 'sequence', c.oid::regclass::text, relname::text,
		format('CREATE SEQUENCE %s AS %s %s', c.oid::regclass, seqtypid::regtype, options), options, NULL
	FROM pg_sequence JOIN pg_class c ON c.oid = seqrelid, format('INCREMENT %s MINVALUE %s MAXVALUE %s START %s%s',
		seqincrement, seqmin, seqmax, seqstart, CASE WHEN seqcycle THEN ' CYCLE' END) options
	UNION ALL SELECT 'pg_proc', p.oid::int8, 'function', p.oid::regprocedure::text, proname::text,
		pg_get_functiondef(p.oid), prosrc, NULL
	FROM pg_proc p WHERE p.oid >= 16384 AND prokind IN ('f', 'p') AND NOT prosecdef
		AND prolang IN (SELECT oid FROM pg_language WHERE lanname IN ('sql', 'plpgsql'))
	UNION ALL SELECT 'pg_class', oid::int8, 'view', oid::regclass::text, relname::text,
		` + viewSQL + `, '', NULL
	FROM pg_class c WHERE oid >= 16384 AND relkind = 'v' AND relpersistence <> 't'
	ORDER BY name, class`

// viewSQL is the statement that makes the view c.
const viewSQL = `concat('CREATE VIEW ', c.oid::regclass, ' WITH (' || array_to_string(c.reloptions, ', ') || ')', ' AS ',
	pg_get_viewdef(c.oid))`

// A dependency says that one object needs another. A view needs what its rule does, a domain
// what its checks do, and a composite type what its attributes do.
type dependency struct {
	From, To objectAddress
	// Kind is pg_depend.deptype.
	Kind string
}

const dependenciesSQL = `
	SELECT CASE
		WHEN r.oid IS NOT NULL THEN json_build_object('class', 'pg_class', 'oid', r.ev_class::int8)
		WHEN k.oid IS NOT NULL OR c.oid IS NOT NULL
			THEN json_build_object('class', 'pg_type', 'oid', coalesce(k.contypid, c.reltype)::int8)
		ELSE json_build_object('class', classid::regclass, 'oid', objid::int8, 'column', objsubid) END AS from,
		json_build_object('class', refclassid::regclass, 'oid', refobjid::int8, 'column', refobjsubid) AS to, deptype AS kind
	FROM pg_depend
	LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid AND r.rulename = '_RETURN'
	LEFT JOIN pg_constraint k ON classid = 'pg_constraint'::regclass AND k.oid = objid AND k.contypid <> 0
	LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid AND c.relkind = 'c'
	WHERE objid >= 16384 AND refobjid >= 16384 AND deptype IN ('n', 'a', 'i', 'e')
		AND NOT (refclassid = 'pg_class'::regclass AND refobjid IN (SELECT oid FROM pg_class WHERE relkind IN ('i', 'I', 'c')))
		AND NOT (classid = 'pg_class'::regclass AND refclassid = 'pg_constraint'::regclass)
		AND NOT (classid = 'pg_trigger'::regclass AND refclassid = 'pg_constraint'::regclass)
	ORDER BY pg_describe_object(refclassid, refobjid, refobjsubid)`
