package enginetest

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "modernc.org/sqlite"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/engines"
	"example.org/dbremote/testsuite/servers"
)

// A kind is an engine, with the little SQL that differs from one to another.
type kind struct {
	name string
	// create makes an empty database. It returns its application, and a way to open it as the agent.
	create func(t *testing.T) (app *sql.DB, open func() (engine.DB, error))
	// autoKey is the type of a key that the database picks, and bytes that of a blob.
	autoKey, bytes string
	// mark is what an application writes so that the end of its transaction is known.
	mark string
	// afterInsert returns a trigger on a table, which runs one statement for each new row.
	afterInsert func(table, statement string) string
}

var kinds = []kind{{
	name: "sqlite", create: createSQLite, autoKey: "INTEGER PRIMARY KEY", bytes: "BLOB", mark: "INSERT INTO sysremotecommit DEFAULT VALUES;",
	afterInsert: func(table, statement string) string {
		return fmt.Sprintf("CREATE TRIGGER after_%s AFTER INSERT ON %[1]s BEGIN %s; END;", table, statement)
	},
}, {
	name: "postgres", create: createPostgres, autoKey: "bigserial PRIMARY KEY", bytes: "bytea",
	afterInsert: func(table, statement string) string {
		return fmt.Sprintf(`CREATE FUNCTION after_%s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; RETURN NULL; END $$;
			CREATE TRIGGER after_%[1]s AFTER INSERT ON %[1]s FOR EACH ROW EXECUTE FUNCTION after_%[1]s();`, table, statement)
	},
}}

// createSQLite chooses WAL mode, in which a reader keeps no writer waiting.
func createSQLite(t *testing.T) (*sql.DB, func() (engine.DB, error)) {
	path := filepath.Join(t.TempDir(), "site.db")
	app := must(sql.Open("sqlite", path+"?_pragma=journal_mode(wal)&_pragma=foreign_keys(on)&_pragma=busy_timeout(30000)"))
	return app, func() (engine.DB, error) { return engines.Open(path, engine.Options{Create: true}) }
}

func createPostgres(t *testing.T) (*sql.DB, func() (engine.DB, error)) {
	url := servers.SharedPostgres(t).NewDatabase(t).AdminURL
	return must(sql.Open("pgx", url)), func() (engine.DB, error) { return engines.Open(url, engine.Options{}) }
}

// onEach runs a test on each kind of database.
func onEach(t *testing.T, test func(*testing.T, kind)) {
	for _, k := range kinds {
		t.Run(k.name, func(t *testing.T) {
			if err := caught(func() { test(t, k) }); err != nil {
				t.Error(err)
			}
		})
	}
}

// onSite runs a test on a site of each kind that has this schema.
func onSite(t *testing.T, schema string, test func(*site)) {
	onEach(t, func(t *testing.T, k kind) { test(k.site(t, schema)) })
}
