package ddl

import "slices"

// A Lack is what keeps the user from setting a table up for capture.
type Lack struct {
	// Statements give the user the table, its partitions and the use of their schemas.
	Statements []string
	// Closed is set if the user may not even name one of them.
	Closed bool
}

// Lacks returns, by the catalog's names, the tables that the user has too few rights to.
func (s *Schema) Lacks() (map[string]Lack, error) {
	parts, err := queryRows[struct {
		Schema, Name, Owning, Opening string
	}](s.db, `
		SELECT rn.nspname AS schema, r.relname AS name,
			CASE WHEN NOT pg_has_role(c.relowner, 'USAGE')
				THEN format('ALTER TABLE %I.%I OWNER TO %s;', n.nspname, c.relname, me) END AS owning,
			CASE WHEN NOT has_schema_privilege(n.oid, 'USAGE')
				THEN format('GRANT USAGE ON SCHEMA %I TO %s;', n.nspname, me) END AS opening
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		JOIN pg_class r ON r.oid = CASE WHEN c.relispartition THEN pg_partition_root(c.oid)::oid ELSE c.oid END
		JOIN pg_namespace rn ON rn.oid = r.relnamespace, concat('"', replace(current_user, '"', '""'), '"') me
		WHERE c.relkind IN ('r', 'p') AND `+isApplicationSchema+`
			AND NOT (pg_has_role(c.relowner, 'USAGE') AND has_schema_privilege(n.oid, 'USAGE'))
		ORDER BY c.oid`)
	lacks := map[string]Lack{}
	for _, p := range parts {
		name := joinName(p.Schema, p.Name)
		lack := lacks[name]
		for _, statement := range []string{p.Opening, p.Owning} {
			if statement != "" && !slices.Contains(lack.Statements, statement) {
				lack.Statements = append(lack.Statements, statement)
			}
		}
		lack.Closed = lack.Closed || p.Opening != ""
		lacks[name] = lack
	}
	return lacks, err
}
