package bench

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"example.org/dbremote/testsuite/rig"
	"example.org/dbremote/testsuite/servers"
)

func BenchmarkRoundTripsForASale(b *testing.B) {
	const sales = 5000
	n := rig.New(b)
	hq := n.Postgres("hq")
	shops := openShops(n, hq, 2)
	for i, shop := range shops {
		runs(shop.Write(shopSales(i, 0, sales/2)))
	}
	relay := servers.NewRelay(b, hq.Database)
	n.Do("-c", relay.URL, "run")
	hq.Want("SELECT sum(stock) FROM product", strconv.Itoa(-2*sales))
	report(b, figure{
		measure: "round trips into a PostgreSQL hub, against the number of sales", value: float64(relay.RoundTrips()) / sales, unit: "×",
		limit: 1, goal: 0.1, from: fmt.Sprintf("%d for %d sales", relay.RoundTrips(), sales),
	})
}

func BenchmarkCrossing(b *testing.B) {
	report(b, ratio("one row from a remote that crosses a load, against sending the load", 1, 0.1, 3, func() (crossing, sending time.Duration) {
		n := rig.New(b)
		hq, shop := pair(n, ordersTable)
		load(n, shop, orders(0, 0))
		load(n, hq, orders(1, 600_000))
		sending = processorTime(hq)
		runs(shop)
		crossing = processorTime(hq)
		hq.Want("SELECT count(*) FROM t WHERE id = 0", "1")
		return crossing, sending
	}))
}

func BenchmarkEqualRowsGoUp(b *testing.B) {
	for name, database := range map[string]func(*rig.Net, string, ...string) *rig.Site{
		"SQLite": (*rig.Net).SQLite, "PostgreSQL": (*rig.Net).Postgres,
	} {
		b.Run(name, func(b *testing.B) {
			goUp := func(rows int) time.Duration {
				n := rig.New(b)
				hq := database(n, "hq", "CREATE TABLE t(kind int, done int)", rig.Series(1, rows)+"INSERT INTO t SELECT i % 3, 0 FROM n").Init()
				runs(hq.Extract(n.SQLite("shop")).Write("UPDATE t SET done = 1; DELETE FROM t WHERE kind = 0"))
				elapsed := runs(hq)
				hq.Want("SELECT sum(done) FROM t", strconv.Itoa(rows/3*2))
				return elapsed
			}
			measure := "equal rows without a key going up to " + name + ", against a tenth of them"
			report(b, ratio(measure, 15, 10, 1, func() (many, few time.Duration) { return goUp(15_000), goUp(1500) }))
		})
	}
}
