package bench

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/testsuite/rig"
)

const randomTable = "CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT);"

func BenchmarkLateFirstMessage(b *testing.B) {
	lateFirstMessage(b, "SQLite", (*rig.Net).SQLite)
}

func BenchmarkLateFirstMessageOnPostgres(b *testing.B) {
	lateFirstMessage(b, "PostgreSQL", (*rig.Net).Postgres)
}

func lateFirstMessage(b *testing.B, engine string, database func(*rig.Net, string, ...string) *rig.Site) {
	closeGap := func(messages int) time.Duration {
		n := rig.New(b)
		hq := n.SQLite("hq", randomTable).Init()
		shop := hq.Extract(database(n, "shop"))
		const transaction = "INSERT INTO t(v) VALUES(hex(randomblob(400))); INSERT INTO sysremotecommit DEFAULT VALUES;"
		hq.Write("BEGIN;"+strings.Repeat(transaction, messages)+"COMMIT").Do("run", "-l", "1000")
		first, aside := shop.Inbox()[0], n.Path("late")
		n.Must(os.Rename(first, aside))
		shop.Do("run")
		n.Must(os.Rename(aside, first))
		elapsed := runs(shop)
		shop.Want("SELECT count(*) FROM t", fmt.Sprint(messages))
		return elapsed
	}
	report(b, ratio("closing a gap on "+engine+", against a tenth of the messages", 13, 10, 3, func() (many, few time.Duration) {
		return closeGap(4000), closeGap(400)
	}))
}

func BenchmarkLostPart(b *testing.B) {
	n := rig.New(b)
	hq, shop := pair(n, randomTable)
	send := func() (bytes int64) {
		shop.Do("run", "-l", "50000")
		for _, path := range hq.Inbox() {
			info, err := os.Stat(path)
			n.Must(err)
			bytes += info.Size()
		}
		return bytes
	}
	shop.Write(rig.Series(1, 990) + "INSERT INTO t SELECT i, randomblob(5000) FROM n")
	whole := send()
	n.Must(os.Remove(hq.Inbox()[50]))
	hq.Do("run")
	again := send()
	hq.Do("run")
	hq.Same(shop, "t")
	report(b, figure{
		measure: "bytes sent again for one lost part of 100, against the first sending", value: float64(again) / float64(whole), unit: "×",
		limit: 0.1, goal: 0.01, from: size(again) + " against " + size(whole),
	})
}
