package engines

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/engine"
)

func TestANameThatCannotBeOpenedIsRefusedWithoutItsPassword(t *testing.T) {
	for name, want := range map[string]string{
		"mysql://app:hunter22@127.0.0.1/shop":        "cannot open mysql:// databases: give the path of a SQLite file, or a postgres:// URL",
		"POSTGRESQL://app:a/hunter22@127.0.0.1/shop": "URL cannot be read",
	} {
		_, err := Open(name, engine.Options{})
		if _, ok := errors.AsType[*engine.AddressError](err); !ok || !strings.Contains(err.Error(), want) {
			t.Fatalf("%s: %v", name, err)
		}
		if strings.Contains(err.Error(), "hunter22") || MissingFile(name) {
			t.Errorf("%s was quoted, or taken for a file: %v", name, err)
		}
	}
}

func TestTwoNamesOfOneDatabaseAreTheSame(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "site.db")
	if !MissingFile(path) {
		t.Fatal("the file is not missing")
	}
	db, err := Open(path, engine.Options{Create: true})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	const url = "postgres://app:secret@127.0.0.1:5432/shop"
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{path, folder + "/./site.db", true},
		{path, folder + "/other.db", false},
		{path, url, false},
		{Name(url), "postgresql://other@127.0.0.1:5432/shop?sslmode=disable", true},
		{url, "postgres://app:secret@127.0.0.1:5432/depot", false},
	} {
		if Same(c.a, c.b) != c.same {
			t.Errorf("%s and %s: want %t", c.a, c.b, c.same)
		}
	}
}
