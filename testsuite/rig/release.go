package rig

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// firstRelease is the commit that was released first.
const firstRelease = "74b32ea2a823f9f2b4f619fb1884b0f30152cb50"

var errNoHistory = errors.New("the first release is built from git's history, which this checkout lacks")

// FirstRelease returns the path of that program. It skips the test in a checkout without history.
func FirstRelease(t testing.TB) string {
	t.Helper()
	program, err := buildFirstRelease()
	if errors.Is(err, errNoHistory) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	return program
}

// buildFirstRelease keeps the program in the user's cache, since it never changes.
var buildFirstRelease = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = workshop
	}
	folder := filepath.Join(cache, "dbremote", "bin")
	program := filepath.Join(folder, "dbremote-"+firstRelease)
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	source := filepath.Join(workshop, "first-release")
	if err := checkOut(firstRelease, source); err != nil {
		return "", err
	}
	// Another package's tests may be building it too, so it gets its name only once it is whole.
	unfinished := fmt.Sprintf("%s.%d", program, os.Getpid())
	if output, err := exec.Command("go", "build", "-C", source, "-buildvcs=false", "-o", unfinished, "./dbremote").CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the first release: %w\n%s", err, output)
	}
	return program, os.Rename(unfinished, program)
})

// checkOut writes the files of a commit to a new folder. The test must run in a folder just below testsuite.
func checkOut(commit, folder string) error {
	archive, err := exec.Command("git", "-C", "../..", "archive", "--format=zip", commit).Output()
	if err != nil {
		return fmt.Errorf("%w (git archive: %w)", errNoHistory, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return os.CopyFS(folder, files)
}

// Use has the site's commands run by another program than the net's.
func (s *Site) Use(program string) *Site {
	own := *s.net
	own.Program, s.net = program, &own
	return s
}
