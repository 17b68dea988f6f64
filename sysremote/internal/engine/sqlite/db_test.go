package sqlite

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
)

func TestBadFilesGetOneClearLine(t *testing.T) {
	dir := t.TempDir()
	text, damaged := filepath.Join(dir, "notes.txt"), filepath.Join(dir, "damaged.db")
	check(t, os.WriteFile(text, bytes.Repeat([]byte("not a database\n"), 100), 0o600))
	content := must(os.ReadFile(plainSite(t, simple).path))
	copy(content[100:], bytes.Repeat([]byte{0xff}, 50))
	check(t, os.WriteFile(damaged, content, 0o600))
	for path, want := range map[string]string{
		filepath.Join(dir, "missing.db"): "no such database", dir: "a folder", text: "not a SQLite database", damaged: "damaged",
		":memory:": ":memory:", "file:x?mode=memory": "file:x",
	} {
		_, err := Open(path, Options{})
		contains(t, fmt.Sprint(err), path+": ")
		contains(t, fmt.Sprint(err), want)
	}
	_, err := Open(filepath.Join(dir, "no", "folder.db"), Options{Create: true})
	contains(t, fmt.Sprint(err), "folder does not exist")
	equal(t, len(must(os.ReadDir(dir))), 2)
}

func TestLockedDatabase(t *testing.T) {
	s := plainSite(t, simple)
	db := open(t, s.path, Options{BusyTimeout: time.Millisecond})
	s.write("BEGIN EXCLUSIVE")
	equal(t, errors.Is(db.Begin(), engine.ErrBusy), true)
	equal(t, errors.Is(db.BeginRead(), engine.ErrBusy), true)
	s.write("COMMIT")
	check(t, db.Begin())
}

func TestLargeWriteGivesUpOnAReaderThatStays(t *testing.T) {
	s := plainSite(t, simple)
	db := open(t, s.path, Options{BusyTimeout: time.Millisecond})
	s.write("BEGIN; SELECT * FROM t")
	check(t, db.Begin())
	large := change.Change{Op: change.Insert, New: row(absent{}, make([]byte, 1<<20))}
	_, err := db.Apply(s.tables[0], slices.Repeat([]change.Change{large}, 20))
	equal(t, errors.Is(err, engine.ErrBusy), true)
}

func TestReadOnlyDatabase(t *testing.T) {
	s := newSite(t, withUnique)
	db := open(t, s.path, Options{ReadOnly: true})
	check(t, db.CreateControl(engine.ControlTable{Name: "sysremotework", Columns: []engine.ControlColumn{{Name: "a"}}, Temporary: true}))
	equal(t, must(db.Exec("INSERT INTO sysremotework VALUES(1)")), 1)
	_, err := db.Rows(s.tables[0]).Insert(row(3, 3, 3))
	contains(t, fmt.Sprint(err), "read-only")
}

func TestReadOnlyOpensWhatAKilledWriterLeft(t *testing.T) {
	s := plainSite(t, simple)
	s.write("PRAGMA cache_size = 1; BEGIN;" + series(5000) + "INSERT INTO t SELECT i, randomblob(100) FROM n")
	left := filepath.Join(t.TempDir(), "left.db")
	for _, suffix := range []string{"", "-journal"} {
		check(t, os.WriteFile(left+suffix, must(os.ReadFile(s.path+suffix)), 0o600))
	}
	check(t, open(t, left, Options{ReadOnly: true}).Query("SELECT count(*) FROM t", nil, func(row change.Row) error {
		equal(t, row[0].Int(), 0)
		return nil
	}))
}

func TestFullDiskIsNoRefusal(t *testing.T) {
	s := newSite(t, simple)
	s.query("PRAGMA max_page_count = 10")
	check(t, s.Begin())
	_, err := s.Apply(s.tables[0], []change.Change{{Op: change.Insert, New: row(1, make([]byte, 100_000))}})
	contains(t, fmt.Sprint(err), "the disk is full")
	check(t, s.Rollback())
}

func TestLockIsSharedThroughALink(t *testing.T) {
	s := plainSite(t, simple)
	link := filepath.Join(t.TempDir(), "link.db")
	if err := os.Symlink(s.path, link); err != nil {
		t.Skip(err)
	}
	other := open(t, link, Options{})
	release := must(s.Lock("main"))
	_, err := other.Lock("MAIN")
	equal(t, errors.Is(err, engine.ErrLockHeld), true)
	must(other.Lock("bulk/../x"))()
	release()
	must(other.Lock("main"))()
}

func TestSnapshotSeesWhatWasCommitted(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		s := newSite(t, "PRAGMA journal_mode = "+mode+";"+simple)
		check(t, s.Begin())
		must(s.rows("t").Insert(row(1, 1)))
		check(t, s.Snapshot())
		version := must(s.Version())
		_, err := s.app.Exec("UPDATE t SET v = 2")
		equal(t, err == nil, mode == "WAL")
		equal(t, s.content(), "t[1 1]")
		check(t, s.Commit())
		equal(t, must(s.Version()) != version, mode == "WAL")
	}
}

func TestControlTables(t *testing.T) {
	s := plainSite(t, "")
	columns := []engine.ControlColumn{{Name: "a", Kind: change.Integer}, {Name: "b", Kind: change.Text}}
	for i, c := range []struct {
		table engine.ControlTable
		rowid bool
	}{
		{engine.ControlTable{Key: []string{"a"}, Index: []string{"b"}}, true},
		{engine.ControlTable{Key: []string{"a", "b"}}, false},
		{engine.ControlTable{Key: []string{"a", "b"}, Large: true, Temporary: true, Index: []string{"b"}}, true},
	} {
		c.table.Name, c.table.Columns = dbschema.Prefix+strconv.Itoa(i), columns
		equal(t, must(s.HasControl(c.table.Name)), false)
		check(t, errors.Join(s.CreateControl(c.table), s.CreateControl(c.table)))
		equal(t, must(s.HasControl(strings.ToUpper(c.table.Name))), true)
		equal(t, must(s.Exec("INSERT INTO "+c.table.Name+" VALUES(?, ?)", row(1, "")...)), 1)
		equal(t, s.query("SELECT * FROM "+c.table.Name), "[1 '']")
		_, err := s.Exec("SELECT rowid FROM " + c.table.Name)
		equal(t, err == nil, c.rowid)
	}
	equal(t, len(must(s.Schema().Describe())), 0)
}

func TestQueryOutlivesTheStatementCache(t *testing.T) {
	s := plainSite(t, withUnique)
	var kept []change.Value
	check(t, s.Query("SELECT u FROM t WHERE u <> ?", row("z"), func(row change.Row) error {
		for i := range 500 {
			s.query("SELECT 'filler', " + strconv.Itoa(i))
		}
		kept = append(kept, row[0])
		return nil
	}))
	equal(t, fmt.Sprint(kept), "['a' 'b']")
}
