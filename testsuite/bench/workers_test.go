package bench

import (
	"fmt"
	"testing"
	"time"

	"example.org/dbremote/testsuite/rig"
)

const (
	// waitingRows makes each row of t wait 5 ms when it is applied, as for a disk.
	waitingRows = `CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.005); RETURN new; END';
		CREATE TRIGGER slow AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION slow(); ALTER TABLE t ENABLE REPLICA TRIGGER slow`
	// mostlyIndependent are transactions of which every tenth updates the row of one up to 200 before it.
	mostlyIndependent = `DO $$ BEGIN FOR i IN 1..%d LOOP
		IF i %% 10 = 0 THEN UPDATE t SET v = i WHERE id = i - 1 - i * 7919 %% 19 * 10; ELSE INSERT INTO t VALUES(i, 0); END IF;
		COMMIT;
	END LOOP; END $$`
)

// workersRatio returns how long so many transactions take to apply with four workers and with one, after some statements at that site.
func workersRatio(b *testing.B, up bool, transactions int, statements ...string) func() (four, one time.Duration) {
	apply := func(workers string) time.Duration {
		n := rig.New(b)
		from := n.Postgres("hq", "CREATE TABLE t(id int PRIMARY KEY, v int)").Init()
		to := from.Extract(n.Postgres("shop"))
		if up {
			from, to = to, from
		}
		to.Write(statements...).Do("run")
		from.Write("SET synchronous_commit = off", fmt.Sprintf(mostlyIndependent, transactions)).Do("run")
		elapsed := to.Do("run", "-w", workers).Elapsed
		from.Same(to, "t")
		return elapsed
	}
	return func() (four, one time.Duration) { return apply("4"), apply("1") }
}

func BenchmarkPostgresWorkers(b *testing.B) {
	b.Run("down", func(b *testing.B) {
		report(b, ratio("rows that wait, going down with -w 4, against one worker", 0.4, 0.27, 1, workersRatio(b, false, 1500, waitingRows)))
	})
	b.Run("up", func(b *testing.B) {
		report(b, ratio("rows that wait, going up with -w 4, against one worker", 0.4, 0.27, 1, workersRatio(b, true, 1500, waitingRows)))
	})
	b.Run("no waits", func(b *testing.B) {
		report(b, ratio("rows that do not wait, with -w 4, against one worker", 1.1, 1, 3, workersRatio(b, false, 200_000)))
	})
}
