//go:build unix

package cli

import (
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestNewLogIsNoMoreReadableThanTheDatabase(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	for mode, want := range map[fs.FileMode]fs.FileMode{0o600: 0o600, 0o644: 0o640} {
		dir := t.TempDir()
		o := logOptions{file: filepath.Join(dir, "log"), database: filepath.Join(dir, "site.db")}
		if err := os.WriteFile(o.database, nil, mode); err != nil {
			t.Fatal(err)
		}
		c := newConsole(nil, io.Discard)
		if err := c.configure(o); err != nil {
			t.Fatal(err)
		}
		for _, when := range []string{"at first", "after rotation"} {
			c.log(slog.LevelError, when)
			if info, err := os.Stat(o.file); err != nil {
				t.Fatal(err)
			} else if info.Mode() != want {
				t.Errorf("%s, the log of a database of mode %o has mode %o", when, mode, info.Mode())
			}
			if err := os.Rename(o.file, o.file+".1"); err != nil {
				t.Fatal(err)
			}
		}
	}
}
