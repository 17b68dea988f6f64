package bench

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/rig"
)

var fleetSize = flag.Int("fleet", 1000, "how many remotes BenchmarkFleet has, beside a tenth of that")

const (
	shopTables = `CREATE TABLE product(id int PRIMARY KEY, stock int, description text); CREATE TABLE sale(id int PRIMARY KEY, shop int);
		CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale(id), product int REFERENCES product(id));`
	shopProducts = 200
	shopShares   = `CREATE PUBLICATION p (TABLE product, TABLE sale SUBSCRIBE BY shop, TABLE line FOLLOWS sale);
		RESOLVE UPDATE OF stock ON product BY SUM;`
	commitMark = "INSERT INTO sysremotecommit DEFAULT VALUES;"
)

// openShops gives a head office its tables, and remotes that all have the products and each their own sales.
func openShops(n *rig.Net, hq *rig.Site, count int) (shops []*rig.Site) {
	hq.Write(shopTables, rig.Series(1, shopProducts)+"INSERT INTO product SELECT i, 0, NULL FROM n").Init("--empty")
	// One open site saves starting the program, and reading the catalog, for each.
	office, err := sysremote.Open(hq.Database, sysremote.Options{})
	n.Must(err)
	defer office.Close()
	var statements strings.Builder
	for i := range count {
		fmt.Fprintf(&statements, "GRANT REMOTE TO r%d; CREATE SUBSCRIPTION TO p (%[1]d) FOR r%[1]d;", i)
	}
	_, err = office.Exec(n.Context(), shopShares+statements.String())
	n.Must(err)
	for i := range count {
		shop := n.SQLite("r" + strconv.Itoa(i))
		_, err := office.Extract(n.Context(), shop.Name, shop.Database, sysremote.Extraction{})
		n.Must(err)
		shops = append(shops, shop)
	}
	return shops
}

// shopSales returns transactions that each insert a sale and two lines, and take two products from the stock.
func shopSales(shop, first, count int) string {
	var script strings.Builder
	random := rand.New(rand.NewPCG(uint64(shop), uint64(first)))
	for i := first; i < first+count; i++ {
		sale := shop*100_000 + i
		fmt.Fprintf(&script, "INSERT INTO sale VALUES(%d, %d);", sale, shop)
		for line := range 2 {
			fmt.Fprintf(&script, "INSERT INTO line VALUES(%d, %d, %d); UPDATE product SET stock = stock - 1 WHERE id = %[3]d;",
				2*sale+line, sale, 1+random.IntN(shopProducts))
		}
		script.WriteString(commitMark)
	}
	return "BEGIN;" + script.String() + "COMMIT"
}

func inboxBytes(n *rig.Net, site *rig.Site) (sum int64) {
	for _, path := range site.Inbox() {
		info, err := os.Stat(path)
		n.Must(err)
		sum += info.Size()
	}
	return sum
}

// processorTime runs a site's agent, and returns the processor time that this took.
func processorTime(site *rig.Site) time.Duration {
	o := site.Do("run")
	return o.UserTime() + o.SystemTime()
}

func BenchmarkFleet(b *testing.B) {
	smallTime, smallMemory := fleetDay(rig.New(b), *fleetSize/10)
	largeTime, largeMemory := fleetDay(rig.New(b), *fleetSize)
	report(b, figure{
		measure: fmt.Sprintf("a day's sales from %d remotes into PostgreSQL, against those from %d", *fleetSize, *fleetSize/10),
		value:   largeTime.Seconds() / smallTime.Seconds(), unit: "×", limit: 20, goal: 10,
		from: duration(largeTime) + " against " + duration(smallTime),
	})
	report(b, figure{
		measure: "memory for that day", value: largeMemory / smallMemory, unit: "×", limit: 4, goal: 2,
		from: fmt.Sprintf("%.0f MB against %.0f MB", largeMemory, smallMemory),
	})
}

// fleetDay returns the time and the megabytes of the run that applies 50 sales from each shop, and passes them on.
func fleetDay(n *rig.Net, count int) (time.Duration, float64) {
	const sales = 50
	hq := n.Postgres("hq")
	shops := openShops(n, hq, count)
	for i, shop := range shops {
		runs(shop.Write(shopSales(i, 0, sales)))
	}
	run, megabytes := n.PeakMegabytes(hq.Args("run")...)
	if !run.Success() {
		n.Fatal(run.Stderr)
	}
	stock := strconv.Itoa(-2 * sales * count)
	hq.Want("SELECT sum(stock) FROM product", stock)
	for _, shop := range []*rig.Site{shops[0], shops[count/2], shops[count-1]} {
		runs(shop)
		shop.Want("SELECT sum(stock) FROM product", stock)
		shop.Want("SELECT count(*) FROM sale", strconv.Itoa(sales))
	}
	return run.Elapsed, megabytes
}

func BenchmarkEveryRemoteSellsOnce(b *testing.B) {
	n := rig.New(b)
	hq := n.SQLite("hq")
	shops := openShops(n, hq, 100)
	for i, shop := range shops {
		runs(shop.Write(shopSales(i, 0, 1)))
	}
	middle := shops[len(shops)/2]
	relayed := processorTime(hq)
	relayedBytes := inboxBytes(n, middle)
	for i := range shops {
		hq.Write(shopSales(i, 1, 1))
	}
	direct := processorTime(hq)
	directBytes := inboxBytes(n, middle) - relayedBytes
	runs(middle)
	hq.Same(middle, "product")
	report(b, figure{
		measure: "100 remotes that each sell once, against the same sales at the hub", value: relayed.Seconds() / direct.Seconds(),
		unit: "×", limit: 3, goal: 1.5, from: duration(relayed) + " against " + duration(direct),
	})
	report(b, figure{
		measure: "bytes to one remote for those sales", value: float64(relayedBytes) / float64(directBytes),
		unit: "×", limit: 3, goal: 1.5, from: size(relayedBytes) + " against " + size(directBytes),
	})
}

func BenchmarkCommonTable(b *testing.B) {
	logged := func(count int) int64 {
		n := rig.New(b)
		hq := n.SQLite("hq")
		shops := openShops(n, hq, count)
		var script strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&script, "INSERT INTO product VALUES(%d, 0, hex(randomblob(500))); INSERT INTO sale VALUES(%[1]d, %d);%s",
				shopProducts+1+i, i%count, commitMark)
		}
		runs(hq.Write("BEGIN;"+script.String()+"COMMIT"), shops[0])
		hq.Same(shops[0], "product")
		const logPages = `SELECT sum(pgsize) FROM dbstat
			WHERE name GLOB '*sysremotelog*' OR name GLOB '*sysremotequeue*' OR name GLOB '*sysremotesegment*'`
		bytes, err := strconv.ParseInt(strings.TrimSpace(tool(n, "sqlite3", hq.Database, logPages)), 10, 64)
		n.Must(err)
		return bytes
	}
	many, few := logged(30), logged(3)
	report(b, figure{
		measure: "the log of a table that 30 remotes with shares have, against 3", value: float64(many) / float64(few),
		unit: "×", limit: 2, goal: 1.1, from: size(many) + " against " + size(few),
	})
}

func BenchmarkAbsentRemote(b *testing.B) {
	// exchanges returns a function that times the hub's run after all shops but the first have confirmed something, and sold once.
	exchanges := func(backlog int) func() time.Duration {
		n := rig.New(b)
		hq := n.SQLite("hq")
		shops := openShops(n, hq, 21)
		hq.Do("sql", "-e", "ALTER REMOTE r0 SEND EVERY '23:00' MAX MESSAGE 1000")
		runs(hq.Write(shopSales(0, 0, 1)))
		// Each of these fills a message, and so is a block, as a run each minute would leave them.
		var script strings.Builder
		for i := 1; i <= backlog; i++ {
			fmt.Fprintf(&script, "INSERT INTO sale SELECT %d + value, 0 FROM json_each('[0,1,2,3,4,5,6,7,8,9]');%s", -10*i, commitMark)
		}
		runs(hq.Write("BEGIN;" + script.String() + "COMMIT"))
		sold := 0
		return func() time.Duration {
			sold++
			for i, shop := range shops[1:] {
				runs(shop.Write(shopSales(i+1, sold, 1)))
			}
			return processorTime(hq)
		}
	}
	beside, alone := exchanges(20_000), exchanges(0)
	report(b, ratio("20 remotes' exchange beside 20,000 blocks for an absent one, against none", 2, 1.1, 5, func() (_, _ time.Duration) {
		return beside(), alone()
	}))
}
