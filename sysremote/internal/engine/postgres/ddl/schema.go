// Package ddl reads and builds the application's side of a PostgreSQL database.
package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"example.org/dbremote/sysremote/internal/engine"
)

// A Querier is a connection with [values.SessionSettings], such as a *pgx.Conn.
type Querier interface {
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// A Schema is an [engine.Schema] without its Sequences. It remembers nothing between
// calls. Export, Build and Follow need a transaction.
type Schema struct {
	q Querier
	// Lock, if it is set, is given the quoted names of tables before they are altered.
	Lock func(tables ...string) error
}

// New returns the schema of q's database.
func New(q Querier) *Schema { return &Schema{q: q} }

func (s *Schema) lock(relations ...*relation) error {
	if s.Lock == nil {
		return nil
	}
	var names []string
	for _, r := range relations {
		names = append(names, r.sql())
	}
	return s.Lock(names...)
}

// lookUpOID looks a name up with a function such as to_regclass, and returns 0 if nothing has it.
func (s *Schema) lookUpOID(finder, name string) (oid uint32, err error) {
	err = s.q.QueryRow(context.Background(), "SELECT coalesce("+finder+"($1)::oid, 0)", name).Scan(&oid)
	return oid, err
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Engine implements [engine.Schema].
func (s *Schema) Engine() string { return engineName }

// engineName marks a blueprint as written in PostgreSQL's SQL.
const engineName = "postgres"

// CopyExtras does nothing: all that PostgreSQL derives from rows is made again from them.
func (s *Schema) CopyExtras(engine.DB, engine.Blueprint) error { return nil }

func (s *Schema) exec(sql string, args ...any) error {
	_, err := s.q.Exec(context.Background(), sql, args...)
	return err
}

func (s *Schema) queryText(sql string, args ...any) (text string, err error) {
	err = s.q.QueryRow(context.Background(), sql, args...).Scan(&text)
	return text, err
}

// queryRows returns a query's rows, with each column in the field of its name.
func queryRows[T any](s *Schema, sql string, args ...any) (rows []T, err error) {
	encoded, err := s.queryText("SELECT coalesce(json_agg(listed), '[]')::text FROM ("+sql+") listed", args...)
	if err != nil {
		return nil, err
	}
	return rows, json.Unmarshal([]byte(encoded), &rows)
}

// withSetting runs do under a setting. If do has failed the transaction, the rollback takes the setting back.
func (s *Schema) withSetting(setting, value string, do func() error) error {
	former, err := s.queryText("SELECT pg_catalog.current_setting($1)", setting)
	if err != nil {
		return err
	}
	const set = "SELECT pg_catalog.set_config($1, $2, false)"
	if err := s.exec(set, setting, value); err != nil {
		return err
	}
	err = do()
	return cmp.Or(err, s.exec(set, setting, former))
}

// withQualifiedNames runs do while the server writes, and expects, every name of the application's with its schema.
func (s *Schema) withQualifiedNames(do func() error) error {
	return s.withSetting("search_path", "pg_catalog", do)
}

// attempt runs a statement whose refusal the transaction should outlive, and returns the server's reason for it.
func (s *Schema) attempt(sql string) (refusal string, err error) {
	return s.guarded(func() error { return s.exec(sql) })
}

func (s *Schema) guarded(do func() error) (refusal string, err error) {
	if err := s.exec("SAVEPOINT sysremote_attempt"); err != nil {
		return "", err
	}
	if err := do(); err != nil {
		var failure *pgconn.PgError
		if !errors.As(err, &failure) || isTransient(failure) {
			return "", err
		}
		refusal = strings.Join(strings.Fields(failure.Message), " ")
		if err := s.exec("ROLLBACK TO sysremote_attempt"); err != nil {
			return "", err
		}
	}
	return refusal, s.exec("RELEASE sysremote_attempt")
}

// A rejection is the server's answer to a statement. Its text is empty if there is none.
type rejection struct{ code, text, detail string }

// try is attempt, with all of the server's answer.
func (s *Schema) try(sql string) (why rejection, err error) {
	why.text, err = s.guarded(func() error {
		err := s.exec(sql)
		if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
			why.code, why.detail = failure.Code, strings.Join(strings.Fields(failure.Detail), " ")
		}
		return err
	})
	return why, err
}

// causedByRows reports whether the statement would have gone through on an empty table.
func (r rejection) causedByRows() bool {
	return strings.HasPrefix(r.code, "22") || strings.HasPrefix(r.code, "23")
}

func (r rejection) asError(sql string) error {
	if r.detail != "" {
		return fmt.Errorf("%s is refused: %s (%s)", sql, r.text, r.detail)
	}
	return fmt.Errorf("%s is refused: %s", sql, r.text)
}

// isTransient reports whether the statement itself is not at fault: a lock, a deadlock, a full disk, a shutdown.
func isTransient(failure *pgconn.PgError) bool {
	switch failure.Code[:2] {
	case "08", "25", "40", "53", "57", "58", "XX":
		return true
	}
	return failure.Code == "55P03"
}

// isApplicationSchema is true of the namespace n if it is the application's.
const isApplicationSchema = `n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'sysremote')`

// Fingerprint implements [engine.Schema]. It also covers replica identities, publications and the user's rights.
// A row of a system catalog gets a new xmin whenever it changes, but one of pg_class does so on TRUNCATE too.
func (s *Schema) Fingerprint() (string, error) {
	return s.queryText(`
		WITH spaces AS (SELECT n.oid, n.nspname FROM pg_namespace n WHERE ` + isApplicationSchema + `),
		relations AS MATERIALIZED (
			SELECT c.oid, concat_ws(' ', c.oid, n.nspname, c.relname, c.relpersistence, c.relreplident, c.relispartition, c.relforcerowsecurity,
				pg_has_role(c.relowner, 'USAGE'), has_schema_privilege(n.oid, 'USAGE')) AS state
			FROM pg_class c JOIN spaces n ON n.oid = c.relnamespace WHERE c.oid >= 16384),
		states(state) AS (
			SELECT state FROM relations
			UNION ALL SELECT concat_ws(' ', attrelid, attnum, xmin) FROM pg_attribute WHERE attrelid = ANY (ARRAY(SELECT oid FROM relations)) AND attnum > 0
			UNION ALL SELECT concat_ws(' ', indexrelid, indisvalid) FROM pg_index WHERE indrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_attrdef WHERE adrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_trigger WHERE tgrelid IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_rewrite WHERE ev_class IN (SELECT oid FROM relations)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_constraint WHERE connamespace IN (SELECT oid FROM spaces)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_proc WHERE oid >= 16384 AND pronamespace IN (SELECT oid FROM spaces)
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_enum
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_publication
			UNION ALL SELECT concat_ws(' ', oid, xmin) FROM pg_publication_rel)
		SELECT encode(sha256(convert_to(coalesce(string_agg(state, ',' ORDER BY state COLLATE "C"), ''), 'UTF8')), 'hex') FROM states`)
}
