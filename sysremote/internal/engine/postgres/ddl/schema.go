// Package ddl reads and builds the application's side of a PostgreSQL database.
package ddl

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/postgres/values"
)

// A Querier is a connection with [values.SessionSettings], such as a *pgx.Conn.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A Schema is an [engine.Schema] for one connection. It caches nothing.
// Export, Build and ApplyAlteration need a transaction.
type Schema struct {
	db session
	// Lock, if it is set, is given the quoted names of tables before they are altered.
	Lock func(tables ...string) error
}

// New returns the schema of q's database.
func New(q Querier) *Schema { return &Schema{db: session{q, values.UsualMoneyDecimals}} }

// WithMoney returns s, for a database whose money has so many decimals.
func (s *Schema) WithMoney(decimals int) *Schema {
	s.db.moneyDecimals = decimals
	return s
}

// Engine implements [engine.Schema].
func (s *Schema) Engine() string { return engineName }

// engineName marks a dump as written in PostgreSQL's SQL.
const engineName = "postgres"

// CopyExtras does nothing: all that PostgreSQL derives from rows is made again from them.
func (s *Schema) CopyExtras(engine.DB, engine.SchemaDump) error { return nil }

// isApplicationSchema is true of the namespace n if it is the application's.
const isApplicationSchema = `n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'sysremote')`

// PartitionStorageSQL changes when the partition c is made unlogged and logged again, which no published table can be.
// ALTER TABLE gives it a new TOAST table, which VACUUM FULL and TRUNCATE do not. Without one, it changes with those too.
const PartitionStorageSQL = `CASE WHEN c.relispartition AND c.relkind = 'r' THEN coalesce(nullif(c.reltoastrelid, 0), c.relfilenode) END`

// Fingerprint implements [engine.Schema]. It also covers replica identities, publications and the user's rights.
// A row of a system catalog gets a new xmin whenever it changes, but one of pg_class does so on TRUNCATE too.
func (s *Schema) Fingerprint() (string, error) {
	return s.db.queryText(`
		WITH spaces AS (SELECT n.oid, n.nspname FROM pg_namespace n WHERE ` + isApplicationSchema + `),
		relations AS MATERIALIZED (
			SELECT c.oid, concat_ws(' ', c.oid, n.nspname, c.relname, c.relpersistence, c.relreplident, c.relispartition,
				c.relforcerowsecurity, CASE WHEN c.relrowsecurity THEN row_security_active(c.oid) END, ` + PartitionStorageSQL + `,
				pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE')) AS state
			FROM pg_class c JOIN spaces n ON n.oid = c.relnamespace WHERE c.oid >= 16384),
		states(state) AS (
			SELECT state FROM relations
			UNION ALL SELECT concat_ws(' ', attrelid, attnum, xmin) FROM pg_attribute
				WHERE attrelid = ANY (ARRAY(SELECT oid FROM relations)) AND attnum > 0
			UNION ALL SELECT concat_ws(' ', indexrelid, indisvalid) FROM pg_index WHERE indrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, CASE WHEN tgname ~ '^sysremote' THEN xmin::text ELSE md5(g::text) END)
				FROM pg_trigger g WHERE tgrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_constraint WHERE connamespace IN (SELECT oid FROM spaces)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM spaces)
			UNION ALL SELECT concat_ws(' ', t.oid, t.xmin, nspname) FROM pg_type t JOIN spaces n ON n.oid = typnamespace
				WHERE t.oid >= 16384 AND typrelid = 0 AND typelem = 0
			UNION ALL SELECT concat_ws(' ', l.oid, l.xmin, nspname) FROM pg_collation l JOIN spaces n ON n.oid = collnamespace
				WHERE l.oid >= 16384
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_enum
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_publication
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_publication_rel)
		SELECT encode(sha256(convert_to(coalesce(string_agg(state, ',' ORDER BY state COLLATE "C"), ''), 'UTF8')), 'hex')
			FROM states`)
}
