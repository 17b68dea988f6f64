package promises

import (
	"archive/zip"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

// openSample returns a net with a copy of a sample's files. write makes those, when the sample is recorded.
func openSample(t *testing.T, name string, write func(*rig.Net)) *rig.Net {
	t.Helper()
	path := filepath.Join("testdata", name+".zip")
	if _, err := os.Stat(path); *record && errors.Is(err, fs.ErrNotExist) {
		n := newNet(t)
		write(n)
		pack(n, path)
	}
	n := newNet(t)
	files, err := zip.OpenReader(path)
	n.Must(err)
	defer files.Close()
	n.Must(os.CopyFS(n.Dir, files))
	return n
}

// newNet names its link in the environment, which overrides the folder that a sample was recorded in.
func newNet(t *testing.T) *rig.Net {
	n := rig.New(t)
	n.Must(os.Mkdir(n.Drop, 0o700))
	t.Setenv("DBREMOTE_LINK", n.Drop)
	return n
}

func pack(n *rig.Net, path string) {
	locks, err := filepath.Glob(n.Path("*.lock"))
	n.Must(err)
	for _, lock := range locks {
		n.Must(os.Remove(lock))
	}
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	n.Must(w.AddFS(os.DirFS(n.Dir)))
	n.Must(w.Close())
	n.Must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.Must(os.WriteFile(path, archive.Bytes(), 0o644))
}

// mentions wants a text to have each of some phrases.
func mentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is missing from:\n%.3000s", phrase, text)
		}
	}
}

// endsWell wants the sites to settle without a problem, and with the same rows in some tables.
func endsWell(n *rig.Net, sites []*rig.Site, tables ...string) {
	n.Helper()
	n.Settle(sites...)
	for _, site := range sites {
		site.Same(sites[0], tables...)
		site.Do("status", "--check")
	}
}
