// Package scripts tests the program as a user meets it: each file in testdata is
// a list of commands, with what they must print.
package scripts

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding/unicode"
)

// TestMain builds the real program, and puts it and a small sqlite3 on the scripts' path.
func TestMain(m *testing.M) {
	testscript.Main(built{m}, map[string]func(){"sqlite3": sqliteShell})
}

type built struct{ *testing.M }

func (b built) Run() int {
	// testscript has put its own folder of programs first.
	programs := filepath.SplitList(os.Getenv("PATH"))[0]
	build := exec.Command("go", "build", "-buildvcs=false", "-o", programs, "example.org/dbremote/dbremote")
	build.Stderr = os.Stderr
	if build.Run() != nil {
		return 1
	}
	return b.M.Run()
}

func TestScripts(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the scripts need a POSIX shell")
	}
	params := scriptParams(t)
	params.Dir = "testdata"
	testscript.Run(t, params)
}

func scriptParams(t *testing.T) testscript.Params {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	dependOnSources(t, root)
	return testscript.Params{
		Setup: func(env *testscript.Env) error {
			env.Setenv("REPO", root)
			env.Values[testKey{}] = env.T()
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"dbremote": dbremote, "exits": exits, "sqlite": sqlite, "rows": rows, "await": await,
			"pair": pair, "messages": messages, "encode": encode, "page": page, "json": validJSON,
			"postgres": postgres, "psql": psql, "needs": needs, "paste": paste,
		},
	}
}

// dependOnSources tells go test's cache of the files that the program was built from.
func dependOnSources(t *testing.T, root string) {
	for _, folder := range []string{"conf", "dbremote", "internal", "offsets", "sysremote", "transport"} {
		if err := filepath.Walk(filepath.Join(root, folder), func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
			t.Fatal(err)
		}
	}
}

// dbremote ARG... must exit 0.
func dbremote(ts *testscript.TestScript, negated bool, args []string) {
	exits(ts, negated, append([]string{"0", "dbremote"}, args...))
}

// exits STATUS PROGRAM ARG... must exit with that status.
func exits(ts *testscript.TestScript, negated bool, args []string) {
	if negated {
		ts.Fatalf("name the status with exits")
	}
	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("exited %d, not %s", status, args[0])
	}
}

// paste STATUS PATTERN finds the one command in the last output that matches, from its start to the end of
// its line, and gives it to a shell in another folder. It must exit with that status.
func paste(ts *testscript.TestScript, _ bool, args []string) {
	found := regexp.MustCompile(`run[^:\n]*: (dbremote ` + args[1] + `.*)`).FindStringSubmatch(ts.ReadFile("stdout") + ts.ReadFile("stderr"))
	if found == nil {
		ts.Fatalf("no such remedy was printed")
	}
	exits(ts, false, []string{args[0], "sh", "-c", "mkdir -p elsewhere && cd elsewhere && " + found[1]})
}

// needs PROGRAM skips the script if that is not installed. In CI it must be.
func needs(ts *testscript.TestScript, _ bool, args []string) {
	if _, err := exec.LookPath(args[0]); err != nil && os.Getenv("CI") == "true" {
		ts.Fatalf("%s is not installed", args[0])
	} else if err != nil {
		ts.Value(testKey{}).(testscript.T).Skip(args[0] + " is not installed")
	}
}

// pair makes the sites hq and shop, which share the table t(id, v) through the folder drop.
func pair(ts *testscript.TestScript, _ bool, _ []string) {
	sqlite(ts, false, []string{"hq.db", "CREATE TABLE t(id INTEGER PRIMARY KEY, v)"})
	for _, line := range []string{"init -c hq.db --name hq --link drop", "extract -c hq.db shop shop.db", "-c hq.db", "-c shop.db", "-c hq.db"} {
		dbremote(ts, false, strings.Fields(line))
	}
}

// messages INBOX N wants N messages there, and names them $M1, $M2 and so on.
func messages(ts *testscript.TestScript, _ bool, args []string) {
	found, err := filepath.Glob(filepath.Join(ts.MkAbs(args[0]), "*.msg"))
	ts.Check(err)
	if strconv.Itoa(len(found)) != args[1] {
		ts.Fatalf("%s holds %q, not %s messages", args[0], found, args[1])
	}
	for i, path := range found {
		ts.Setenv("M"+strconv.Itoa(i+1), path)
	}
}

// await DATABASE SQL WANT waits for an agent in the background to make it so.
// await FILE TEXT waits for it to write that.
func await(ts *testscript.TestScript, _ bool, args []string) {
	holds := func() bool {
		if len(args) == 3 {
			return oneLine(ts, args[0], args[1]) == args[2]
		}
		text, _ := os.ReadFile(ts.MkAbs(args[0]))
		return strings.Contains(string(text), args[1])
	}
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("it never happened")
		}
	}
}

// encode FILE saves a file again as Windows PowerShell would: in UTF-16, with CRLF.
func encode(ts *testscript.TestScript, _ bool, args []string) {
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n"))
	ts.Check(err)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
}

// json wants the last command to have printed JSON.
func validJSON(ts *testscript.TestScript, _ bool, _ []string) {
	if !json.Valid([]byte(ts.ReadFile("stdout"))) {
		ts.Fatalf("that is not JSON")
	}
}
