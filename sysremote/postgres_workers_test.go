package sysremote_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

// Each transaction inserts the next step, which waits in a trigger. That notes its connection.
const (
	stepTables = `CREATE TABLE step(id int PRIMARY KEY, v int);
		CREATE TABLE account(id int PRIMARY KEY, balance int); INSERT INTO account SELECT i, 0 FROM generate_series(0, 999) i;
		CREATE TABLE person(id int PRIMARY KEY, email text UNIQUE, nick text); CREATE UNIQUE INDEX ON person(lower(nick));
		CREATE TABLE visit(id int PRIMARY KEY, person int REFERENCES person);
		CREATE TABLE booking(id int PRIMARY KEY, days int4range, EXCLUDE USING gist(days WITH &&));
		CREATE TABLE event(what int, n int)`
	slowSteps = `CREATE TABLE noted(step int PRIMARY KEY, pid int); CREATE TABLE latest AS SELECT 0 AS step, 0 AS in_order;
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			PERFORM pg_sleep(0.008); INSERT INTO noted VALUES(new.id, pg_backend_pid()); %s RETURN new; END $$;
		CREATE TRIGGER slow AFTER INSERT ON step FOR EACH ROW EXECUTE FUNCTION slow(); ALTER TABLE step ENABLE REPLICA TRIGGER slow`
	steps = 150
	// isPrefix is true if the steps have no hole, and no transfer is half done.
	isPrefix = "SELECT count(*) = coalesce(max(id), 0) AND (SELECT sum(balance) FROM account) = 0 FROM step"
)

var (
	stepTableNames = []string{"step", "account", "person", "visit", "booking", "event"}
	fourWorkers    = sysremote.ApplyOptions{Workers: 4}
)

// slowPair returns the site that writes and the one whose steps wait. more is what its trigger does besides.
func (n *net) slowPair(up bool, more string) (from, to *site) {
	hq := n.postgres("hq", stepTables).top()
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{}).reopen(nil)
	if from, to = hq, shop; up {
		from, to = shop, hq
	}
	to.write(fmt.Sprintf(slowSteps, more))
	n.settle()
	return from, to
}

// takeSteps commits one transaction for each step, with what more returns.
func (s *site) takeSteps(first, last int, more func(i int) string) {
	var script strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintf(&script, "BEGIN; INSERT INTO step VALUES(%d, 0); %s; COMMIT;", i, more(i))
	}
	s.write(script.String())
	s.send()
}

// mixedWork makes every few transactions depend on an earlier one, each time in another way.
func mixedWork(i int) string {
	work := []string{
		"UPDATE step SET v = %[1]d WHERE id = %[1]d - 7",
		"INSERT INTO person VALUES(%[1]d, 'p%[1]d', NULL)",
		"UPDATE account SET balance = balance + CASE id WHEN %[1]d THEN 5 ELSE -5 END WHERE id IN (%[1]d, %[1]d + 10)",
		"INSERT INTO visit SELECT %[1]d, id FROM person WHERE id = %[1]d - 2",
		"INSERT INTO event VALUES(%[1]d / 30, 0), (%[1]d, 1)",
		"DELETE FROM event WHERE what = %[1]d - 11 AND n = 1",
		"UPDATE person SET email = NULL WHERE id = %[1]d - 5",
		"INSERT INTO person VALUES(%[1]d, 'p' || %[1]d - 6, NULL)",
		"DELETE FROM visit WHERE id = %[1]d - 5; DELETE FROM person WHERE id = %[1]d - 7",
		"INSERT INTO booking VALUES(%[1]d, int4range(%[1]d, %[1]d + 5))",
	}
	return fmt.Sprintf(work[i%len(work)], i)
}

func nothingMore(int) string { return "" }

// watchPrefix reads the site again and again. stop fails the test if it has ever seen anything but a prefix of the transactions.
func (s *site) watchPrefix() (stop func()) {
	ctx, cancel := context.WithCancel(s.net.Context())
	failed := make(chan error, 1)
	go func() {
		var err error
		for holds := true; err == nil && ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if err = s.app.QueryRow(isPrefix).Scan(&holds); !holds {
				err = fmt.Errorf("%s has shown a hole, or half a transaction", s.name)
			}
		}
		failed <- err
	}()
	return func() {
		cancel()
		s.net.must(<-failed)
	}
}

// hasAllSteps checks that nothing is missing, and that no trigger's work was committed twice.
func (s *site) hasAllSteps(from *site) {
	for _, table := range stepTableNames {
		s.net.equal(s.content(table), from.content(table))
	}
	s.net.equal(s.query("SELECT count(*) FROM noted"), from.query("SELECT count(*) FROM step"))
}

func (s *site) usedWorkers() {
	s.net.equal(s.query("SELECT count(DISTINCT pid) > 2 FROM noted"), "true")
}

func inBothDirections(t *testing.T, test func(n *net, up bool)) {
	for name, up := range map[string]bool{"down": false, "up": true} {
		t.Run(name, func(t *testing.T) { test(newNet(t), up) })
	}
}

func TestWorkersShareOneChannelAndCommitInOrder(t *testing.T) {
	inBothDirections(t, func(n *net, up bool) {
		from, to := n.slowPair(up, "")
		other := to.extract("other")
		from.takeSteps(1, steps, mixedWork)
		stop := to.watchPrefix()
		applied := to.startApplying(fourWorkers)()
		stop()
		n.equal(applied.Held, 0)
		to.hasAllSteps(from)
		to.usedWorkers()
		n.settle()
		n.noExceptions()
		for _, table := range []string{"step", "account", "person", "visit", "event"} {
			query := "SELECT * FROM " + table + " ORDER BY 1, 2"
			n.equal(other.query(query), from.query(query))
		}
		if up {
			n.equal(from.content("noted"), to.content("noted"))
		}
	})
}

func TestWorkersYieldToValuesThatOnlyTheDatabaseSeesClash(t *testing.T) {
	n := newNet(t)
	from, to := n.slowPair(false, "")
	from.takeSteps(1, steps, func(i int) string {
		return fmt.Sprintf([]string{
			"DELETE FROM booking", "INSERT INTO booking VALUES(%[1]d, int4range(0, %[1]d))",
			"DELETE FROM person", "INSERT INTO person VALUES(%[1]d, NULL, overlay('aaaaaaaa' PLACING 'A' FROM 1 + %[1]d / 20))",
			"",
		}[min(i%20, 4)]+" /* %[1]d */", i)
	})
	stop := to.watchPrefix()
	n.equal(to.startApplying(fourWorkers)().Held, 0)
	stop()
	to.hasAllSteps(from)
}

func TestTriggersThatWriteACommonRowRunInOrder(t *testing.T) {
	inBothDirections(t, func(n *net, up bool) {
		from, to := n.slowPair(up, "UPDATE latest SET step = new.id, in_order = in_order + (step = new.id - 1)::int;")
		from.takeSteps(1, steps, mixedWork)
		to.startApplying(fourWorkers)()
		to.hasAllSteps(from)
		n.equal(to.query("SELECT in_order FROM latest"), fmt.Sprint(steps))
	})
}

func TestTriggersThatReadOtherRowsSeeAllEarlierTransactions(t *testing.T) {
	const counter = `CREATE FUNCTION count_steps() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM step';
		CREATE TABLE seen(step int, n bigint DEFAULT count_steps())`
	for name, insert := range map[string]string{
		"by a query":    "INSERT INTO noted VALUES(-new.id, (SELECT count(*) FROM step));",
		"by a function": "INSERT INTO noted VALUES(-new.id, count_steps());",
		"by a default":  "INSERT INTO seen VALUES(new.id);",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			from, to := n.slowPair(false, insert)
			to.write(counter)
			from.takeSteps(1, steps, nothingMore)
			to.startApplying(fourWorkers)()
			const exact = "SELECT count(*) FROM (SELECT -step, pid FROM noted UNION ALL TABLE seen) counted(step, n) WHERE step = n"
			n.equal(to.query(exact), fmt.Sprint(steps))
		})
	}
}

func TestWorkersOverwriteNothingUnseen(t *testing.T) {
	inBothDirections(t, func(n *net, up bool) {
		from, to := n.slowPair(up, "")
		from.takeSteps(1, steps, func(i int) string { return fmt.Sprintf("UPDATE account SET balance = 1 WHERE id = %d", i) })
		// This commits after the workers have started, and one of them then overwrites it.
		racer := to.begin(fmt.Sprintf("UPDATE account SET balance = 7 WHERE id = %d", steps-5))
		await := to.startApplying(fourWorkers)
		to.await(waitsForARow)
		n.must(racer.Commit())
		await()
		n.settle()
		to.hasAllSteps(from)
		to.usedWorkers()
		n.equal(len(from.exceptions())+len(to.exceptions()), 1)
	})
}

func TestWorkersLeaveRefusedRowsAndInstructionsToTheMainConnection(t *testing.T) {
	inBothDirections(t, func(n *net, up bool) {
		from, to := n.slowPair(up, "IF new.id = 60 THEN RAISE 'not this one'; END IF;")
		from.takeSteps(1, 100, nothingMore)
		if !up {
			from.write("ALTER TABLE account ADD note text")
		}
		from.takeSteps(101, steps, mixedWork)
		n.equal(to.startApplying(fourWorkers)().Held, 1)
		n.equal(to.query("SELECT count(*) FROM step JOIN noted ON step = id AND id <> 60"), fmt.Sprint(steps-1))
		n.equal(to.content("account"), from.content("account"))
	})
}

func TestWorkersThatAreCutOffLeaveNoHole(t *testing.T) {
	inBothDirections(t, func(n *net, up bool) {
		from, to := n.slowPair(up, "")
		from.takeSteps(1, 2*steps, mixedWork)
		to.store()
		stop, random := to.watchPrefix(), rand.New(rand.NewPCG(1, 2))
		for range 4 {
			done := make(chan struct{})
			go func() {
				defer close(done)
				_, _ = to.Apply(n.Context(), fourWorkers) // It may be its main connection that goes.
			}()
			time.Sleep(time.Duration(200+random.IntN(500)) * time.Millisecond)
			to.write(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE datname = current_database() AND application_name = 'dbremote'`)
			<-done
		}
		to.startApplying(fourWorkers)()
		stop()
		to.hasAllSteps(from)
	})
}

func TestApplicationBetweenTwoWorkersIsNotKeptWaiting(t *testing.T) {
	n := newNet(t)
	from, to := n.slowPair(false, "")
	from.takeSteps(1, steps, func(i int) string { return fmt.Sprintf("UPDATE account SET balance = 1 WHERE id = %d", i) })
	// The application holds a row that an early batch needs, and then wants one that the last batch has written.
	application := to.begin("SET LOCAL lock_timeout = '30s'; SELECT FROM account WHERE id = 60 FOR UPDATE")
	await := to.startApplying(fourWorkers)
	to.await(waitsForARow)
	last := fmt.Sprintf("SELECT FROM account WHERE id = %d FOR UPDATE", steps)
	to.await("SELECT NOT EXISTS (" + last + " SKIP LOCKED)")
	_, err := application.Exec(last)
	n.must(errors.Join(err, application.Commit()))
	await()
	to.hasAllSteps(from)
}

func TestWorkersStopBeforeATransactionThatIsTooLargeToHold(t *testing.T) {
	n := newNet(t)
	from, to := n.slowPair(false, "")
	from.write("ALTER TABLE account ADD note text")
	n.settle()
	from.takeSteps(1, steps, func(i int) string {
		if i == steps-10 {
			return "UPDATE account SET note = repeat(id || ' ', 5000)"
		}
		return ""
	})
	to.startApplying(fourWorkers)()
	const notes = "SELECT count(*), sum(hashtext(note)) FROM account, (SELECT FROM step WHERE id = 150) last"
	n.equal(to.query(notes), from.query(notes))
	to.usedWorkers()
}

func TestWorkersAtAHubKeepToSharesAndSums(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TABLE product(id int PRIMARY KEY, stock int);
		INSERT INTO product SELECT i, 0 FROM generate_series(1, 200) i;
		CREATE TABLE step(id int PRIMARY KEY, v int);
		CREATE TABLE line(id int PRIMARY KEY, step int REFERENCES step, product int REFERENCES product)`)
	hq.top(`CREATE PUBLICATION sales (TABLE product, TABLE step SUBSCRIBE BY v, TABLE line FOLLOWS step);
		RESOLVE UPDATE OF stock ON product BY SUM; GRANT REMOTE TO shop; GRANT REMOTE TO twin; GRANT REMOTE TO other;
		CREATE SUBSCRIPTION TO sales('0') FOR shop; CREATE SUBSCRIPTION TO sales('0') FOR twin; CREATE SUBSCRIPTION TO sales('1') FOR other`)
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{}).reopen(nil)
	twin, other := hq.extract("twin"), hq.extract("other")
	// The shop lacks this trigger, so it runs here.
	hq.write(fmt.Sprintf(slowSteps, "") + "; ALTER TABLE step ENABLE TRIGGER slow; UPDATE product SET stock = 10 WHERE id = 145")
	shop.takeSteps(1, steps, func(i int) string {
		sale := "INSERT INTO line VALUES(%[1]d, %[1]d, %[1]d); UPDATE product SET stock = stock - 1 WHERE id = %[1]d"
		if i%10 == 0 {
			sale += "; DELETE FROM line WHERE step = %[1]d - 3; DELETE FROM step WHERE id = %[1]d - 3"
		}
		return fmt.Sprintf(sale, i)
	})
	hq.startApplying(fourWorkers)()
	hq.usedWorkers()
	n.settle()
	n.noExceptions()
	const totals = "SELECT (SELECT count(*) FROM step), (SELECT count(*) FROM line), sum(stock) FROM product"
	for _, s := range []*site{hq, shop, twin} {
		n.equal(s.query(totals), "135 135 -140")
	}
	n.equal(other.query(totals), "0 0 -140")
}
