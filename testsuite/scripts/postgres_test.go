package scripts

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/rogpeppe/go-internal/testscript"

	"example.org/dbremote/testsuite/servers"
)

// testKey finds a script's own test among its values.
type testKey struct{}

func testOf(ts *testscript.TestScript) testing.TB {
	t, ok := ts.Value(testKey{}).(testing.TB)
	if !ok {
		ts.Fatalf("the script has no test")
	}
	return t
}

// postgres NAME makes an empty database, and names its URL $NAME, and a superuser's $NAME_AS_ADMIN. Without a server it skips the script.
func postgres(ts *testscript.TestScript, _ bool, args []string) {
	t := testOf(ts)
	database := servers.SharedPostgres(t).NewDatabase(t)
	ts.Setenv(args[0], database.OwnerURL)
	ts.Setenv(args[0]+"_AS_ADMIN", database.AdminURL)
}

// psql URL SQL plays the application.
func psql(ts *testscript.TestScript, _ bool, args []string) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, args[0])
	ts.Check(err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, args[1])
	ts.Check(err)
}
