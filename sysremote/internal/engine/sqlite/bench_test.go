package sqlite

import (
	"errors"
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
)

const (
	benchRows = 200_000
	orders    = "CREATE TABLE t(id INTEGER PRIMARY KEY, region INT, customer TEXT, amount REAL, placed TEXT, note TEXT);"
)

var fillOrders = series(benchRows) + `INSERT INTO t SELECT i, i % 200, 'customer ' || (i * 7919 % 50021), (i * 31 % 99991) / 100.0,
	datetime(1700000000 + i * 37, 'unixepoch'), printf('%08x', i * 2654435761 % 4294967296) FROM n;`

var loads = []struct{ name, schema, script string }{
	{"inserts", orders, fillOrders},
	{"updates_and_deletes", orders + fillOrders, "UPDATE t SET amount = amount + 1 WHERE id % 2 = 0; DELETE FROM t WHERE id % 4 = 1"},
	{"deletes_without_a_key", "CREATE TABLE t(a, b);" + series(benchRows) + "INSERT INTO t SELECT i, i % 7 FROM n", "DELETE FROM t WHERE a % 2"},
}

func reportRate(b *testing.B, changes int) {
	b.ReportMetric(float64(changes)*float64(b.N)/b.Elapsed().Seconds(), "changes/s")
}

func BenchmarkRead(b *testing.B) {
	for _, load := range loads {
		b.Run(load.name, func(b *testing.B) {
			s := newSite(b, load.schema)
			s.write(load.script)
			count := 0
			for b.Loop() {
				count = 0
				check(b, s.Begin())
				_, _, err := s.Capture().Read(0, func(*change.Change) (bool, error) {
					count++
					return true, nil
				})
				check(b, errors.Join(err, s.Capture().Clear(), s.Rollback()))
			}
			reportRate(b, count)
		})
	}
}

func BenchmarkApply(b *testing.B) {
	for _, load := range loads {
		b.Run(load.name, func(b *testing.B) {
			s, remote := newSite(b, load.schema), newSite(b, load.schema)
			s.write(load.script)
			changes := lists.Map(s.drain(), func(c change.Change) change.Change { return asSent(s.tables[0], c) })
			for b.Loop() {
				check(b, remote.Begin())
				for batch := range slices.Chunk(changes, 4096) {
					equal(b, must(remote.Apply(s.tables[0], batch)), len(batch))
				}
				check(b, remote.Rollback())
			}
			reportRate(b, len(changes))
		})
	}
}

func BenchmarkIdleOpen(b *testing.B) {
	s := newSite(b, orders)
	for b.Loop() {
		db := must(Open(s.path, Options{}))
		must(db.Schema().Fingerprint())
		must(db.Capture().Waiting())
		check(b, db.Close())
	}
}
