package bench

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

const linesTable = "CREATE TABLE t(id INTEGER PRIMARY KEY, file TEXT, line INT, amount INT, text TEXT);"

// BenchmarkBytesOfRealRows has a row for each line of some of the Go distribution's files. Its amount is the line's length.
func BenchmarkBytesOfRealRows(b *testing.B) {
	n := rig.New(b)
	peer, source := n.Path("changeset"), n.SQLite("lines", linesTable)
	tool(n, "cc", "-O2", "-o", peer, "testdata/changeset.c", "-lsqlite3")
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(tool(n, "go", "env", "GOROOT")), "src", "net", "http", "*.go"))
	n.Must(err)
	addLines(n, source, files)
	insert := "ATTACH '" + source.Database + "' AS source; INSERT INTO main.t SELECT * FROM source.t;"
	for _, c := range []struct{ what, before, changes string }{
		{"inserting the lines of Go's net/http", "", insert},
		{"changing some of those lines", insert, `UPDATE main.t SET text = replace(text, 'err', 'failure'), amount = amount + 4 WHERE text LIKE '%err%';
			DELETE FROM main.t WHERE text LIKE '%//%'`},
	} {
		_, sent := cycle(rig.New(b), linesTable+c.before, c.changes)
		_, compressed := changeset(rig.New(b), peer, linesTable+c.before, c.changes)
		report(b, figure{
			measure: "bytes for " + c.what + ", against the changeset under zstd", value: float64(sent) / float64(compressed), unit: "×",
			limit: 1, goal: 0.6, from: size(sent) + " against " + size(compressed),
		})
	}
}

func addLines(n *rig.Net, site *rig.Site, files []string) {
	db := site.Open()
	defer db.Close()
	tx, err := db.Begin()
	n.Must(err)
	insert, err := tx.Prepare("INSERT INTO t VALUES(NULL, ?, ?, ?, ?)")
	n.Must(err)
	for _, file := range files {
		content, err := os.ReadFile(file)
		n.Must(err)
		for i, line := range strings.Split(string(content), "\n") {
			_, err := insert.Exec(filepath.Base(file), i+1, len(line), line)
			n.Must(err)
		}
	}
	n.Must(tx.Commit())
}
