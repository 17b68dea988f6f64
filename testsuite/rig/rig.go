// Package rig drives the built program from outside, and plays the application.
package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
)

// workshop is the folder that holds the program while Main runs.
var workshop string

// Main runs a package's tests, and then removes the program that they had built.
func Main(m *testing.M) (status int) {
	var err error
	if workshop, err = os.MkdirTemp("", "dbremote-rig-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(workshop)
	return m.Run()
}

var build = sync.OnceValues(func() (string, error) {
	if program := os.Getenv("TEST_PROGRAM"); program != "" {
		return program, nil
	}
	program := filepath.Join(workshop, "dbremote")
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	if output, err := exec.Command("go", "build", "-o", program, "example.org/dbremote/dbremote").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the program: %w\n%s", err, output)
	}
	return program, DependOnSources()
})

// DependOnSources tells go test's cache of the files that the program is built from.
// The test must run in a folder just below testsuite.
func DependOnSources() error {
	for _, folder := range []string{"conf", "dbremote", "internal", "offsets", "sysremote", "transport"} {
		if err := filepath.Walk(filepath.Join("../..", folder), func(_ string, _ os.FileInfo, err error) error { return err }); err != nil {
			return err
		}
	}
	return nil
}

// A Net is some sites in one folder. Its methods end the test if anything goes wrong.
type Net struct {
	testing.TB
	// Program is built from the checkout, unless TEST_PROGRAM gives the full path of another.
	Program string
	// Dir holds the databases, and Drop is their link.
	Dir, Drop string
}

// New returns a net without sites.
func New(t testing.TB) *Net {
	t.Helper()
	program, err := build()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	return &Net{TB: t, Program: program, Dir: dir, Drop: filepath.Join(dir, "drop")}
}

// Must ends the test on an error.
func (n *Net) Must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

// Path names a file in the net's folder.
func (n *Net) Path(name string) string { return filepath.Join(n.Dir, name) }

// An Outcome is how a command ended.
type Outcome struct {
	*os.ProcessState
	Stdout, Stderr string
	Elapsed        time.Duration
}

// Command prepares the program.
func (n *Net) Command(args ...string) *exec.Cmd {
	cmd := exec.Command(n.Program, args...)
	cmd.Dir = n.Dir
	return cmd
}

// Try runs the program, which may fail but not panic.
func (n *Net) Try(args ...string) Outcome {
	n.Helper()
	var stdout, stderr strings.Builder
	cmd := n.Command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	err := cmd.Run()
	o := Outcome{cmd.ProcessState, stdout.String(), stderr.String(), time.Since(start)}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited || strings.Contains(o.Stderr, "goroutine ") {
		n.Fatalf("dbremote %s: %v\n%s", strings.Join(args, " "), err, o.Stderr)
	}
	return o
}

// Do runs the program, which must succeed.
func (n *Net) Do(args ...string) Outcome {
	n.Helper()
	o := n.Try(args...)
	if !o.Success() {
		n.Fatalf("dbremote %s: %v\n%s", strings.Join(args, " "), o.ProcessState, o.Stderr)
	}
	return o
}

// Settle runs the sites' agents in turn until they fall silent with everything confirmed.
// A run that holds a change counts as having gone well.
func (n *Net) Settle(sites ...*Site) {
	n.Helper()
	const rounds, needsPerson = 24, 3
	for range rounds {
		for _, s := range sites {
			if o := s.net.Try(s.Args("run")...); !o.Success() && o.ExitCode() != needsPerson {
				n.Fatalf("the run at %s: %v\n%s", s.Name, o.ProcessState, o.Stderr)
			}
		}
		settled := true
		for _, s := range sites {
			settled = settled && len(s.Inbox()) == 0 && s.confirmed()
		}
		if settled {
			return
		}
	}
	n.Fatalf("not settled after %d rounds:\n%s", rounds, n.Try(sites[0].Args("status")...).Stdout)
}

// Await returns once the condition holds.
func (n *Net) Await(what string, condition func() bool) {
	n.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("waited in vain for %s", what)
		}
	}
}
