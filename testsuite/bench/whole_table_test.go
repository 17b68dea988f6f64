package bench

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"example.org/dbremote/testsuite/rig"
)

const synchronize = "SYNCHRONIZE SUBSCRIPTION TO everything FOR shop"

func BenchmarkNewColumnBytes(b *testing.B) {
	sent := func(rows int) (bytes int64) {
		n := rig.New(b)
		hq, shop := pair(n, ordersTable+orders(1, rows))
		load(n, hq, "ALTER TABLE t ADD COLUMN added TEXT; UPDATE t SET added = 'new' WHERE id = 7")
		hq.Do("run")
		for _, message := range shop.Inbox() {
			info, err := os.Stat(message)
			n.Must(err)
			bytes += info.Size()
		}
		shop.Do("run")
		shop.Same(hq, "t")
		return bytes
	}
	few, many := sent(5_000), sent(50_000)
	report(b, figure{
		measure: "a new column's bytes, at ten times the rows", value: float64(many) / float64(few), unit: "×", limit: 2, goal: 1,
		from: size(many) + " against " + size(few),
	})
}

func BenchmarkApplicationWaitsForAWholeTable(b *testing.B) {
	n := rig.New(b)
	hq, shop := pair(n, ordersTable+orders(1, 600_000)+"CREATE TABLE sale(site TEXT, n INT, PRIMARY KEY(site, n))")
	above, below := &till{site: hq}, &till{site: shop}
	for _, step := range []struct{ what, script, statement string }{
		{what: "a new column", script: "ALTER TABLE t ADD COLUMN empty TEXT"},
		{what: "a new column that is filled", script: "ALTER TABLE t ADD COLUMN filled INT; UPDATE t SET filled = id % 1000"},
		{what: "synchronizing", statement: synchronize},
	} {
		if step.script != "" {
			load(n, hq, step.script)
		}
		ctx, stop := context.WithCancel(b.Context())
		var selling sync.WaitGroup
		for _, t := range []*till{above, below} {
			t.longest = 0
			selling.Go(func() { t.sell(ctx) })
		}
		if step.statement != "" {
			hq.Do("sql", "-e", step.statement)
		}
		runs(hq, shop)
		stop()
		selling.Wait()
		n.Must(above.err)
		n.Must(below.err)
		n.Settle(hq, shop)
		report(b, figure{
			measure: "the application's longest wait for " + step.what, value: max(above.longest, below.longest).Seconds(), unit: "s",
			limit: 2, goal: 0.5,
			from: fmt.Sprintf("%s at the consolidated site, %s at the remote", duration(above.longest), duration(below.longest)),
		})
	}
	shop.Same(hq, "t", "sale")
}

func BenchmarkSynchronizeEqualRows(b *testing.B) {
	report(b, ratio("synchronizing equal rows, against inserting them", 3, 0.3, 3, func() (synchronizing, inserting time.Duration) {
		hq, shop := pair(rig.New(b), ordersTable)
		return insertThenSynchronize(hq, shop, func(o rig.Outcome) time.Duration { return o.UserTime() + o.SystemTime() })
	}))
}

func BenchmarkSynchronizeEqualRowsIntoPostgres(b *testing.B) {
	const measure = "synchronizing equal rows in PostgreSQL, against inserting them"
	report(b, ratio(measure, 3, 0.3, 3, func() (synchronizing, inserting time.Duration) {
		n := rig.New(b)
		hq := n.SQLite("hq", ordersTable).Init()
		return insertThenSynchronize(hq, hq.Extract(n.Postgres("shop")), func(o rig.Outcome) time.Duration { return o.Elapsed })
	}))
}

// insertThenSynchronize returns what the remote's two runs cost.
func insertThenSynchronize(hq, shop *rig.Site, cost func(rig.Outcome) time.Duration) (synchronizing, inserting time.Duration) {
	hq.Write(orders(1, 200_000)).Do("run")
	inserting = cost(shop.Do("run"))
	hq.Do("sql", "-e", synchronize)
	hq.Do("run")
	synchronizing = cost(shop.Do("run"))
	shop.Want("SELECT count(*) FROM t", "200000")
	return synchronizing, inserting
}
