package bench

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/testsuite/rig"
)

func BenchmarkDeferredWritesWithJournal(b *testing.B) {
	deferredWrites(b, "a rollback journal", "DELETE")
}
func BenchmarkDeferredWritesWithWAL(b *testing.B) { deferredWrites(b, "WAL", "WAL") }

// deferredWrites counts the transactions that fail because they read before they write, as Django's do by default.
func deferredWrites(b *testing.B, what, journalMode string) {
	const transactions, rows = 400, 50_000
	n := rig.New(b)
	hq, shop := pair(n, "PRAGMA journal_mode = "+journalMode+";"+ordersTable+orders(1, rows))
	for _, s := range []*rig.Site{hq, shop} {
		agent := n.Command(s.Args("run", "--continuous")...)
		n.Must(agent.Start())
		defer func() {
			n.Must(agent.Process.Kill())
			_ = agent.Wait() // It reports the kill.
		}()
	}
	db := hq.Open()
	defer db.Close()
	failed, dice := 0, rand.New(rand.NewPCG(1, 1))
	for range transactions {
		time.Sleep(time.Duration(dice.Int64N(int64(100 * time.Millisecond))))
		if err := readThenWrite(db, 1+dice.IntN(rows)); err != nil && strings.Contains(err.Error(), "locked") {
			failed++
		} else {
			n.Must(err)
		}
	}
	n.Await("the writes to arrive", func() bool {
		return shop.Value("SELECT count(*) FROM t WHERE note LIKE 'edited%'") == hq.Value("SELECT count(*) FROM t WHERE note LIKE 'edited%'")
	})
	report(b, figure{
		measure: "transactions that read, then write, and fail beside the agent, with " + what, value: 100 * float64(failed) / transactions, unit: "%",
		from: fmt.Sprintf("%d of %d", failed, transactions),
	})
}

func readThenWrite(db *sql.DB, id int) error {
	tx, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // It fails after a commit.
	var note string
	if err := tx.QueryRow("SELECT note FROM t WHERE id = ?", id).Scan(&note); err != nil {
		return err
	}
	time.Sleep(5 * time.Millisecond)
	if _, err := tx.Exec("UPDATE t SET note = ? WHERE id = ?", "edited "+note, id); err != nil {
		return err
	}
	return tx.Commit()
}
