package conn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
)

// fillTable has every serial type, records on both sides of a page's limit, and gaps that leave stale keys in interior pages.
var fillTable = []string{
	"CREATE TABLE t(a, b, c)",
	`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3000)
	INSERT INTO t(rowid, a, b, c) SELECT i * i * i * 1000, (1 << (i % 64)) * (i % 3 - 1),
		CASE i % 4 WHEN 0 THEN i / 7.0 WHEN 1 THEN 'é' || i WHEN 2 THEN '' END, zeroblob(i % 600) FROM n`,
	"INSERT INTO t(rowid) VALUES (9223372036854775807)",
	"DELETE FROM t WHERE length(c) % 7 = 0 OR length(c) BETWEEN 100 AND 150",
}

func openWith(t testing.TB, file string, statements ...string) *Conn {
	t.Helper()
	c, err := Open(file, "test", Create, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	if err := c.Run(statements...); err != nil {
		t.Fatal(err)
	}
	return c
}

func scanAll(c *Conn, after int64) (rows []change.Row, err error) {
	s, err := c.Scan("t", after)
	for more := err == nil; more; {
		row := make(change.Row, 3)
		if more, err = s.Next(row); err != nil {
			return nil, err
		} else if more {
			rows = append(rows, append(row, change.Int(s.Rowid)))
		}
	}
	return rows, err
}

func TestScannerReadsWhatAQueryDoes(t *testing.T) {
	for _, setting := range []string{"page_size = 512", "page_size = 65536", "encoding = 'UTF-16be'", "journal_mode = WAL", "auto_vacuum = 1"} {
		c := openWith(t, filepath.Join(t.TempDir(), "db"), append([]string{"PRAGMA " + setting, "BEGIN"}, fillTable...)...)
		for _, after := range []int64{0, 1000, 1e12, 1<<63 - 2, 1<<63 - 1} {
			want, err := c.All("SELECT *, rowid FROM t WHERE rowid > ?", change.Int(after))
			got, failure := scanAll(c, after)
			if err != nil || failure != nil || !slices.EqualFunc(got, want, slices.Equal) {
				t.Errorf("%s, after %d: %d rows (%v), want %d (%v)", setting, after, len(got), failure, len(want), err)
			}
		}
	}
}

func TestScannerReportsDamagedPages(t *testing.T) {
	file := filepath.Join(t.TempDir(), "db")
	openWith(t, file, append([]string{"PRAGMA page_size = 1024"}, fillTable...)...).Close()
	sound, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	random, noticed := rand.New(rand.NewPCG(1, 1)), 0
	for range 40 {
		content := slices.Clone(sound)
		for range 30 {
			content[1024*(1+random.IntN(len(content)/1024-1))+random.IntN(16)] = byte(random.Uint32())
		}
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
		c := openWith(t, file, "BEGIN")
		if _, err := scanAll(c, 0); strings.Contains(fmt.Sprint(err), "damaged") {
			noticed++
		} else if err != nil {
			t.Error(err)
		}
		c.Close()
	}
	if noticed == 0 {
		t.Error("no damage was noticed")
	}
}

// FuzzPageScanner overwrites a few bytes of a table's pages. The scanner must end without a panic,
// and give the rows of a query wherever SQLite finds the database intact.
func FuzzPageScanner(f *testing.F) {
	const pageSize = 512
	file := filepath.Join(f.TempDir(), "db")
	openWith(f, file, "PRAGMA page_size = 512", fillTable[0], strings.Replace(fillTable[1], "i < 3000", "i < 700", 1),
		"DELETE FROM t WHERE length(c) BETWEEN 60 AND 470 OR length(c) > 490").Close()
	intact, err := os.ReadFile(file)
	if err != nil {
		f.Fatal(err)
	}
	for page := range uint32(8) {
		for _, offset := range []uint32{0, 3, 8, 12, 460, 505} {
			f.Add(page*pageSize+offset, []byte{0xff})
			f.Add(page*pageSize+offset, []byte{0, 0, 0, 2})
		}
	}
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte) {
		content, file := slices.Clone(intact), filepath.Join(t.TempDir(), "db")
		copy(content[pageSize+offset%uint32(len(content)-pageSize):], patch)
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
		c := openWith(t, file, "BEGIN")
		got, failure := scanAll(c, 0)
		if verdict, err := c.Value("PRAGMA integrity_check"); err != nil || verdict.Bytes() != "ok" {
			return
		}
		want, err := c.All("SELECT *, rowid FROM t WHERE rowid > 0")
		if err == nil && (failure != nil || !slices.EqualFunc(got, want, slices.Equal)) {
			t.Errorf("got %d rows (%v), want %d", len(got), failure, len(want))
		}
	})
}

func TestRecordsLastUntilTheirMemoryIsUsedAgain(t *testing.T) {
	c := openWith(t, filepath.Join(t.TempDir(), "db"), append([]string{"BEGIN"}, fillTable...)...)
	want, err := c.All("SELECT * FROM t")
	s, failure := c.Scan("t", 0)
	if err := cmp.Or(err, failure); err != nil {
		t.Fatal(err)
	}
	// The memory has room for only some of the pages.
	s.Restart(0, make([]byte, 100<<10))
	records := make([]Record, len(want))
	for i := range records {
		if records[i], _, err = s.NextRecord(0, math.MaxInt64); err != nil {
			t.Fatal(err)
		}
	}
	row := make(change.Row, 3)
	for i, record := range records {
		if err := s.Decode(record, row); err != nil || !slices.Equal(row, want[i]) || record.Length(2) != 2 || record.Length(4) != 3 {
			t.Fatalf("record %d is %v (%v), want %v", i, row, err, want[i])
		}
	}
}
