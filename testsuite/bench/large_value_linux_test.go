package bench

import (
	"fmt"
	"testing"

	"example.org/dbremote/testsuite/rig"
)

// carried runs the agents in turn until all is confirmed, and returns the bytes of their messages.
func carried(n *rig.Net, sites ...*rig.Site) (bytes int64) {
	for silent := false; !silent; {
		for _, site := range sites {
			bytes += inboxBytes(n, site)
			site.Do("run")
		}
		silent = len(sites[0].Inbox()) == 0
	}
	return bytes
}

func BenchmarkBytesForALargeValue(b *testing.B) {
	n := rig.New(b)
	hq, shop := pair(n, "CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT)")
	carried(n, shop, hq)
	write := func(script string) int64 {
		load(n, shop, script)
		bytes := carried(n, shop, hq)
		hq.Same(shop, "t")
		return bytes
	}
	whole := write(rig.Series(1, 27_000) + "INSERT INTO t SELECT 1, json_group_array(json_object('id', i, 'v', random())) FROM n")
	for _, c := range [][2]string{{"a small edit", "UPDATE t SET v = json_set(v, '$[8000].v', 1)"}, {"the delete", "DELETE FROM t"}} {
		bytes := write(c[1])
		report(b, figure{
			measure: "bytes for " + c[0] + " of a value of 1 MB, against its insert", value: float64(bytes) / float64(whole), unit: "×",
			limit: 0.1, goal: 0.01, from: size(bytes) + " against " + size(whole),
		})
	}
}

const hugeBytes = 60_000_000

func BenchmarkMemoryForALargeValue(b *testing.B) {
	n := rig.New(b)
	hq, shop := pair(n, "CREATE TABLE t(id INTEGER PRIMARY KEY, v BLOB)")
	random := fmt.Sprintf("randomblob(%d)", hugeBytes)
	write := func(site *rig.Site, script string) { load(n, site, script) }
	reportPeaks(b, n, "SQLite", hq, shop, write, random, "CAST(substr(v, 1, 9999) || 'edited' || substr(v, 10000) AS BLOB)")
}

func BenchmarkMemoryForALargeValueOnPostgres(b *testing.B) {
	n := rig.New(b)
	hq := n.Postgres("hq", "CREATE TABLE t(id int PRIMARY KEY, v bytea); ALTER TABLE t ALTER v SET STORAGE EXTERNAL").Init()
	// The stretch that is repeated is longer than any that compression looks back over.
	random := fmt.Sprintf(`(SELECT string_agg(stretch, '') FROM generate_series(1, 20),
		(SELECT string_agg(sha256(float8send(random())), '') stretch FROM generate_series(1, %d)) s)`, hugeBytes/20/32)
	write := func(site *rig.Site, script string) { site.Write(script) }
	reportPeaks(b, n, "PostgreSQL", hq, hq.Extract(n.Postgres("shop")), write, random, "overlay(v PLACING 'edited' FROM 10000 FOR 0)")
}

// reportPeaks is given expressions for a new value, and for an edited one.
func reportPeaks(b *testing.B, n *rig.Net, engine string, hq, shop *rig.Site, write func(*rig.Site, string), random, edited string) {
	worst := figure{measure: "memory for one large value on " + engine + ", against its size", unit: "×", limit: 4, goal: 1}
	for _, way := range [][2]*rig.Site{{hq, shop}, {shop, hq}} {
		for _, step := range [][2]string{
			{"an insert", "INSERT INTO t VALUES(1, " + random + ")"}, {"an edit", "UPDATE t SET v = " + edited},
			{"a replacement", "UPDATE t SET v = " + random}, {"a delete", "DELETE FROM t"},
		} {
			write(way[0], step[1])
			var peaks [3]float64
			for i, work := range []string{"send", "apply", "prune"} {
				site := way[i%2]
				_, peaks[i] = n.PeakMegabytes(site.Args("run")...)
				if ratio := peaks[i] * (1 << 20) / hugeBytes; ratio > worst.value {
					worst.value, worst.from = ratio, fmt.Sprintf("%.0f MB to %s %s at %s", peaks[i], work, step[0], site.Name)
				}
			}
			b.Logf("%s at %s: %.0f MB", step[0], way[0].Name, peaks)
			const sample = "SELECT sum(length(v)) || ' ' || count(*) FILTER (WHERE substr(v, 5000000, 1) < substr(v, 6000000, 1)) FROM t"
			way[1].Want(sample, way[0].Value(sample))
		}
	}
	report(b, worst)
}
