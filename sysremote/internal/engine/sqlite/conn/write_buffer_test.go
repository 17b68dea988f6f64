package conn

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

const (
	fillNumbers = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
		INSERT INTO t SELECT i, 1, zeroblob(200) FROM n`
	// The cache is so small that pages reach the database file long before the commit.
	smallCache = "PRAGMA cache_size = 10"
)

func openNumbers(t *testing.T, file string, pageSize int) *Conn {
	return openWith(t, file, fmt.Sprint("PRAGMA page_size = ", pageSize), smallCache,
		"CREATE TABLE t(id INTEGER PRIMARY KEY, v CHECK (v < 10), pad)", fillNumbers)
}

func wantSum(t *testing.T, c *Conn, want int64) {
	t.Helper()
	if got, err := c.Int("SELECT sum(v) FROM t WHERE (SELECT * FROM pragma_integrity_check) = 'ok'"); got != want || err != nil {
		t.Fatalf("the sum is %d (%v), want %d", got, err, want)
	}
}

func TestBufferedJournalsRollBack(t *testing.T) {
	for _, pageSize := range []int{512, 4096, 65536} {
		c := openNumbers(t, filepath.Join(t.TempDir(), "db"), pageSize)
		if err := c.Run("BEGIN", "UPDATE t SET v = 2"); err != nil {
			t.Fatal(err)
		}
		// The statement journals end below the buffer's size, above it, and below it again.
		for _, failsAt := range []int{600, 4900, 700} {
			if err := c.Run(fmt.Sprintf("UPDATE t SET v = iif(id = %d, 10, 3)", failsAt)); err == nil {
				t.Fatal("the check did not fail")
			}
			wantSum(t, c, 10000)
		}
		if err := c.Run("ROLLBACK"); err != nil {
			t.Fatal(err)
		}
		wantSum(t, c, 5000)
	}
}

func TestABufferedJournalUndoesACrash(t *testing.T) {
	dir := t.TempDir()
	c := openNumbers(t, filepath.Join(dir, "db"), 4096)
	if err := c.Run("BEGIN"); err != nil {
		t.Fatal(err)
	}
	for _, last := range []int{300, 1000, 5000} {
		if err := c.Run(fmt.Sprint("UPDATE t SET v = v + 1 WHERE id <= ", last)); err != nil {
			t.Fatal(err)
		}
		crashed := t.TempDir()
		if err := os.CopyFS(crashed, os.DirFS(dir)); err != nil {
			t.Fatal(err)
		}
		wantSum(t, openWith(t, filepath.Join(crashed, "db")), 5000)
	}
}

func TestAJournalOfManyBuffersUndoesACrash(t *testing.T) {
	dir := t.TempDir()
	c := openNumbers(t, filepath.Join(dir, "db"), 4096)
	// Several buffers fill up before the first page leaves the cache.
	if err := c.Run("PRAGMA cache_size = 220", "BEGIN", "UPDATE t SET v = 2"); err != nil {
		t.Fatal(err)
	}
	crashed := t.TempDir()
	if err := os.CopyFS(crashed, os.DirFS(dir)); err != nil {
		t.Fatal(err)
	}
	wantSum(t, openWith(t, filepath.Join(crashed, "db")), 5000)
	if err := c.Run("ROLLBACK"); err != nil {
		t.Fatal(err)
	}
	wantSum(t, c, 5000)
}

func TestPagesAreReadAsTheyWereLastWritten(t *testing.T) {
	file := filepath.Join(t.TempDir(), "db")
	c := openNumbers(t, file, 4096)
	// Each statement reads pages that have just left the cache: in the same order, backwards and scattered.
	err := c.Run("BEGIN", "UPDATE t SET v = v + 1", "UPDATE t SET v = v + (SELECT v - 1 FROM t AS u WHERE u.id = 5000) WHERE id < 5000",
		"UPDATE t SET v = v + (SELECT max(v) > 0 FROM t AS u WHERE u.id = t.id * 7919 % 5000 + 1)",
		"INSERT INTO t SELECT id + 5000, 1, pad FROM t ORDER BY id DESC", "COMMIT")
	if err != nil {
		t.Fatal(err)
	}
	wantSum(t, openWith(t, file), 4*5000-1+5000)
}
