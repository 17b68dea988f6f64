package servers

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// Postgres is a PostgreSQL server with wal_level = logical.
type Postgres struct {
	admin, owner string // URLs of the database postgres
	dir          string // empty for the shared server
}

// Database is an empty database that is dropped, with its slots, when its
// test ends.
type Database struct {
	Name string
	// AdminURL connects to it as a superuser.
	AdminURL string
	// OwnerURL connects to it as its owner, hq, who has REPLICATION and no
	// other right.
	OwnerURL string
}

// SharedPostgres returns the server that all tests share.
func SharedPostgres(t testing.TB) *Postgres {
	t.Helper()
	noteTest(t)
	return &Postgres{admin: Setting(t, "PG_ADMIN_URL"), owner: Setting(t, "PG_OWNER_URL")}
}

// packageDir is read before any test can change the working directory.
var packageDir, _ = os.Getwd()

// noteTest tells testsuite/run that a test uses PostgreSQL, and is to run again on the other version.
func noteTest(t testing.TB) {
	t.Helper()
	list := os.Getenv("LINKS_PG_TESTS")
	if list == "" {
		return
	}
	file, err := os.OpenFile(list, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	_, err = file.WriteString(pattern + "\t" + packageDir + "\n")
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
}

// OwnPostgres starts a server for this test alone, which may crash it or
// change its settings. That takes a few seconds.
func OwnPostgres(t testing.TB) *Postgres {
	t.Helper()
	noteTest(t)
	Setting(t, "PG_ADMIN_URL")
	// Not t.TempDir: the server's own user must be able to reach the folder.
	dir, err := os.MkdirTemp("/tmp", "dbremote-postgres.")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		control(t, "stop", dir)
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	control(t, "start", dir, cmp.Or(os.Getenv("LINKS_PG_SERVER"), "postgres"))
	env, err := os.ReadFile(filepath.Join(dir, "env"))
	if err != nil {
		t.Fatal(err)
	}
	settings := map[string]string{}
	for _, match := range regexp.MustCompile(`LINKS_(\w+)='(.*)'`).FindAllStringSubmatch(string(env), -1) {
		settings[match[1]] = match[2]
	}
	return &Postgres{admin: settings["PG_ADMIN_URL"], owner: settings["PG_OWNER_URL"], dir: dir}
}

// Crash ends a test's own server at once, with no checkpoint.
func (p *Postgres) Crash(t testing.TB) {
	t.Helper()
	if p.dir == "" {
		t.Fatal("other tests use the shared server; crash one from OwnPostgres")
	}
	control(t, "crash", p.dir)
}

// Resume starts a crashed server at its former URLs, and waits until it has
// recovered.
func (p *Postgres) Resume(t testing.TB) {
	t.Helper()
	control(t, "resume", p.dir)
}

// BackUp makes a base backup of a test's own server, and returns the function that starts it again from that.
func (p *Postgres) BackUp(t testing.TB) (restore func()) {
	t.Helper()
	control(t, "backup", p.dir)
	return func() { control(t, "restore", p.dir) }
}

// Restart crashes and resumes a test's own server.
func (p *Postgres) Restart(t testing.TB) {
	t.Helper()
	p.Crash(t)
	p.Resume(t)
}

// NewDatabase creates a database for a test.
func (p *Postgres) NewDatabase(t testing.TB) Database {
	t.Helper()
	name := "test_" + strings.ToLower(rand.Text()[:12])
	if err := p.exec("CREATE DATABASE " + name + " OWNER hq"); err != nil {
		t.Fatal(err)
	}
	if p.dir == "" { // a test's own server goes as a whole
		t.Cleanup(func() {
			if err := p.drop(name); err != nil {
				t.Error(err)
			}
		})
	}
	return Database{Name: name, AdminURL: withDatabase(t, p.admin, name), OwnerURL: withDatabase(t, p.owner, name)}
}

// drop drops a database, which drops its slots. A slot in use forbids that, so
// the database's sessions are ended first.
func (p *Postgres) drop(name string) error {
	const objectInUse = "55006"
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		err := p.exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '"+name+"'",
			"DROP DATABASE "+name+" WITH (FORCE)")
		var refusal *pgconn.PgError
		if !errors.As(err, &refusal) || refusal.Code != objectInUse || time.Now().After(deadline) {
			return err
		}
	}
}

// exec runs statements as the superuser.
func (p *Postgres) exec(statements ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, p.admin)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, statement := range statements {
		if _, err := conn.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func withDatabase(t testing.TB, server, name string) string {
	t.Helper()
	u, err := url.Parse(server)
	if err != nil {
		t.Fatal(err)
	}
	u.Path = "/" + name
	return u.String()
}

func control(t testing.TB, args ...string) {
	t.Helper()
	if output, err := exec.Command(Setting(t, "CONTROL"), args...).CombinedOutput(); err != nil {
		t.Fatalf("control %s: %v\n%s", args[0], err, output)
	}
}
