package bench

import (
	"os"
	"strings"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

func BenchmarkFlagsBesidePhotos(b *testing.B) {
	n := rig.New(b)
	hq, shop := pair(n, "CREATE TABLE t(id INTEGER PRIMARY KEY, seen INT, photo BLOB);"+
		rig.Series(1, 100)+"INSERT INTO t SELECT i, 0, randomblob(1000000) FROM n")
	fileSize := func() int64 {
		info, err := os.Stat(shop.Database)
		n.Must(err)
		return info.Size()
	}
	before := fileSize()
	load(n, shop, strings.Repeat("UPDATE t SET seen = seen + 1;", 5))
	n.Settle(hq, shop)
	hq.Want("SELECT sum(seen) FROM t", "500")
	report(b, figure{
		measure: "the file after flag updates beside photos, against its size before", value: float64(fileSize()) / float64(before), unit: "×",
		limit: 2, goal: 1.1, from: size(fileSize()) + " against " + size(before),
	})
}
