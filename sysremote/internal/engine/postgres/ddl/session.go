package ddl

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A session runs this package's SQL.
type session struct {
	q             Querier
	moneyDecimals int
}

func (db session) exec(sql string, args ...any) error {
	_, err := db.q.Exec(context.Background(), sql, args...)
	return err
}

func (db session) queryText(sql string, args ...any) (text string, err error) {
	err = db.q.QueryRow(context.Background(), sql, args...).Scan(&text)
	return text, err
}

// queryRows returns a query's rows, with each column in the field of its name.
func queryRows[T any](db session, sql string, args ...any) (rows []T, err error) {
	encoded, err := db.queryText("SELECT coalesce(json_agg(listed), '[]')::text FROM ("+sql+") listed", args...)
	if err != nil {
		return nil, err
	}
	return rows, json.Unmarshal([]byte(encoded), &rows)
}

// lookupSQL finds the oid of each kind of object by its name.
var lookupSQL = map[string]string{
	kindSchema: "to_regnamespace($1)", kindCollation: "to_regcollation($1)", kindType: "to_regtype($1)",
	kindSequence: "to_regclass($1)", kindFunction: "to_regprocedure($1)", kindView: "to_regclass($1)",
	kindExtension: "(SELECT oid FROM pg_extension WHERE extname = $1)",
}

// lookUp returns an object's oid, or 0 if there is none.
func (db session) lookUp(kind, name string) (oid uint32, err error) {
	// The server raises an error if, for example, a type in the name of a function is missing.
	_, err = db.tryFunc(func() error {
		return db.q.QueryRow(context.Background(), "SELECT coalesce("+lookupSQL[kind]+"::oid, 0)", name).Scan(&oid)
	})
	return oid, err
}

// withSetting runs do under a setting. If do has failed the transaction, the rollback takes the setting back.
func (db session) withSetting(setting, value string, do func() error) error {
	former, err := db.queryText("SELECT pg_catalog.current_setting($1)", setting)
	if err != nil {
		return err
	}
	const set = "SELECT pg_catalog.set_config($1, $2, false)"
	if err := db.exec(set, setting, value); err != nil {
		return err
	}
	err = do()
	return cmp.Or(err, db.exec(set, setting, former))
}

// withQualifiedNames runs do while the server writes, and expects, the application's names with their schemas.
func (db session) withQualifiedNames(do func() error) error {
	return db.withSetting("search_path", "pg_catalog", do)
}

// withUncheckedFunctions runs steps in order, while a function's body may name a table that is yet to be created.
func (db session) withUncheckedFunctions(steps ...func() error) error {
	return db.withSetting("check_function_bodies", "off", func() error { return inOrder(steps...) })
}

// inOrder stops at the first step that fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// try runs a statement under a savepoint, so that the transaction goes on if the server rejects it.
// A check that it validates, or a default that it fills in, goes by the database's own time zone.
func (db session) try(sql string) (*rejection, error) {
	return db.tryFunc(func() error {
		return db.exec("SET LOCAL TimeZone TO DEFAULT; " + sql + "\n; SET LOCAL TimeZone TO 'UTC'")
	})
}

func (db session) tryFunc(do func() error) (why *rejection, err error) {
	if err := db.exec("SAVEPOINT sysremote_attempt"); err != nil {
		return nil, err
	}
	if err := do(); err != nil {
		failure, ok := errors.AsType[*pgconn.PgError](err)
		// Class 25 blames the state of the transaction, as when it is read-only.
		if !ok || IsTransient(failure) || failure.Code[:2] == "25" {
			return nil, err
		}
		why = &rejection{code: failure.Code, text: oneLine(failure.Message), detail: oneLine(failure.Detail)}
		if err := db.exec("ROLLBACK TO sysremote_attempt"); err != nil {
			return nil, err
		}
	}
	return why, db.exec("RELEASE sysremote_attempt")
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// IsTransient reports whether the statement itself is not at fault: a lock, a deadlock, a full disk, a shutdown.
func IsTransient(failure *pgconn.PgError) bool {
	switch failure.Code[:2] {
	case "08", "40", "53", "57", "58", "XX":
		return true
	}
	return failure.Code == "55P03"
}

// A rejection is the server's reason for not running a statement.
type rejection struct{ code, text, detail string }

// causedByRows reports whether the statement would have gone through on an empty table.
func (r *rejection) causedByRows() bool {
	return strings.HasPrefix(r.code, "22") || strings.HasPrefix(r.code, "23")
}

func (r *rejection) asError(sql string) error {
	if r.detail != "" {
		return fmt.Errorf("%s is refused: %s (%s)", sql, r.text, r.detail)
	}
	return fmt.Errorf("%s is refused: %s", sql, r.text)
}
