package sysremote_test

import (
	"errors"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

func (s *site) migrate(local bool, script string) {
	s.net.Helper()
	s.net.must(s.Migrate(s.net.Context(), sysremote.MigrateOptions{Local: local}, func() error {
		_, err := s.app.Exec(script)
		return err
	}))
}

// waitsFor requires that the peer's changes wait, for a reason that says so.
func (s *site) waitsFor(peer, reason string) {
	s.net.Helper()
	if wait := s.status(peer).Wait; wait == nil || !strings.Contains(wait.Reason, reason) {
		s.net.Fatalf("at %s, %s waits for %+v; want %q", s.name, peer, wait, reason)
	}
}

func TestMigrateSendsOnlyTheRowsThatDiffer(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a, b);" + series(9000) + "INSERT INTO t SELECT i, i, i FROM n")
	hq.migrate(false, "DELETE FROM t WHERE id = 5; UPDATE t SET a = 0 WHERE id = 8000; INSERT INTO t VALUES(0, 0, 0); ALTER TABLE t DROP b;"+
		rebuilt("id INTEGER PRIMARY KEY, c NOT NULL, a, d DEFAULT 7, e", "id, '', a, 7, NULL"))
	hq.run()
	n.equal(shop.receive().Changes, 3)
	n.agreeOnSchema()
	n.everywhere("(SELECT count(*), sum(a), sum(d), max(c) = '' FROM t)", "9000 40496495 63000 1")
	hq.has("(SELECT count(*) FROM sysremotecopy)", "0")
}

func TestMigrateKnowsRenames(t *testing.T) {
	for name, c := range map[string]struct{ script, rows, lost string }{
		"renamed over a dropped column": {"ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a", "(SELECT a FROM t)", ""},
		"renamed and rebuilt":           {"ALTER TABLE t RENAME b TO c;" + rebuilt("id INTEGER PRIMARY KEY, c TEXT, a", "id, c, a"), "(SELECT c FROM t)", ""},
		"rebuilt and table renamed":     {rebuilt("id INTEGER PRIMARY KEY, a, b, c", "*, 0") + "ALTER TABLE t RENAME TO u", "(SELECT b FROM u)", ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(twoRows)
			shop.write("UPDATE t SET b = 'late' WHERE id = 2")
			hq.migrate(false, c.script)
			n.agreeOnSchema()
			n.everywhere(c.rows, "b1; late")
		})
	}
}

func TestMigrateMovesRowsBetweenShares(t *testing.T) {
	n := newNet(t)
	hq, north, south := regions(n)
	hq.migrate(false, "UPDATE customer SET region = 'south'; ALTER TABLE invoice ADD paid; UPDATE product SET active = 1 - active, name = 'twine'")
	n.settle()
	n.equal([]any{north.sales(), south.sales()}, []any{"//", "1,2/1,2/1,2"})
	north.has("product", "2 twine")
}

func TestMigrateAtARemoteSendsItsWritesUp(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(oneRow, "RESOLVE UPDATE OF a ON t BY SUM")
	hq.write("UPDATE t SET a = a + 1")
	shop.write("ALTER TABLE t ADD own")
	shop.migrate(false, "UPDATE t SET a = a + 100; ALTER TABLE t DROP own")
	n.everywhere("t", "1 111 10")
	n.equal(hq.lost(), "")
}

func TestOtherAgentsKeepOutOfAMigration(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(twoRows)
	failure := errors.New("the migration fails")
	err := hq.Migrate(n.Context(), sysremote.MigrateOptions{}, func() error {
		other, err := sysremote.Open(hq.path, sysremote.Options{})
		n.must(err)
		defer other.Close()
		_, err = other.Outgoing(n.Context(), sysremote.SendOptions{})
		n.equal(errors.Is(err, sysremote.ErrBusy), true)
		hq.write("DELETE FROM t WHERE id = 1")
		return failure
	})
	n.equal(errors.Is(err, failure), true)
	n.everywhere("t", "2 a2 b2")
}

func TestAMigrationThatWasKilledIsFinishedByTheNextRun(t *testing.T) {
	for name, local := range map[string]bool{"replicated": false, "local": true} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(twoRows)
			const script = "ALTER TABLE t DROP b; CREATE TABLE u(v)"
			var killed []byte
			n.must(hq.Migrate(n.Context(), sysremote.MigrateOptions{Local: local}, func() error {
				hq.write(script)
				killed = hq.file()
				return nil
			}))
			hq.restore(killed)
			hq.write("UPDATE t SET a = 'meanwhile' WHERE id = 1; INSERT INTO u VALUES('meanwhile')")
			hq.run()
			hq.write("UPDATE t SET a = 'after' WHERE id = 2")
			if local {
				shop.migrate(true, script)
			}
			n.everywhere("u", "meanwhile")
			n.everywhere("t", "1 meanwhile; 2 after")
		})
	}
}

// upgrade does all that a migration may: each site gets the same rows from it.
var upgrade = "ALTER TABLE t RENAME a TO name;" + rebuilt("id INTEGER PRIMARY KEY, name, c NOT NULL, size", "id, name, 7, length(name)") +
	"CREATE TABLE u(id INTEGER PRIMARY KEY, v); INSERT INTO u VALUES(1, 'seed'); DROP TABLE old"

func TestEachSiteMigratesItselfInAnyOrder(t *testing.T) {
	for _, order := range []string{"012", "021", "102", "120", "201", "210"} {
		t.Run(order, func(t *testing.T) {
			n := newNet(t)
			n.tiers(twoRows + "CREATE TABLE old(x)")
			for _, digit := range order {
				s, id := n.sites[digit-'0'], string(digit)
				s.write("INSERT INTO t(id, a) VALUES(1" + id + ", 'old')")
				s.migrate(true, upgrade)
				s.write("INSERT INTO t VALUES(2" + id + ", 'new', 8, 0); INSERT INTO u VALUES(2" + id + ", 'new'); UPDATE t SET c = 9 WHERE id = 1" + id)
				for range 3 {
					for _, s := range n.sites {
						s.run()
					}
				}
			}
			n.agreeOnSchema()
			n.everywhere("(SELECT id, name, c FROM t)", "1 a1 7; 2 a2 7; 10 old 9; 11 old 9; 12 old 9; 20 new 8; 21 new 8; 22 new 8")
			n.everywhere("u", "1 seed; 20 new; 21 new; 22 new")
			n.everywhere("t", n.sites[0].query("SELECT * FROM t ORDER BY 1"))
			n.everywhere("(SELECT count(*) FROM sysremotecopy)", "0")
			n.everywhere("(SELECT count(*) FROM sysremoteexception WHERE kind = 'held')", "0")
		})
	}
}

func TestALocalMigrationSendsNoRowsAndTheOtherSiteWaits(t *testing.T) {
	for name, first := range map[string]int{"hq first": 0, "shop first": 1} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			n.pair(twoRows + "CREATE TABLE old(x)")
			early, late := n.sites[first], n.sites[1-first]
			early.migrate(true, upgrade)
			early.send()
			n.equal(late.receive().Changes, 0)
			late.waitsFor(early.name, "dbremote migrate --local")
			n.must(late.stopped())
			late.migrate(true, upgrade)
			for range 3 {
				for _, s := range n.sites {
					n.equal(s.receive().Changes, 0)
					s.send()
				}
			}
			n.agreeOnSchema()
			n.equal(late.status(early.name).Wait == nil, true)
		})
	}
}

func TestOneLocalMigrationMayDoTheWorkOfTwo(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	steps := []string{"ALTER TABLE t ADD c; CREATE TABLE u(v);", "ALTER TABLE t RENAME c TO d; ALTER TABLE u RENAME TO w;"}
	hq.migrate(true, steps[0])
	hq.write("UPDATE t SET c = 'between' WHERE id = 1; INSERT INTO u VALUES('between')")
	hq.migrate(true, steps[1])
	shop.migrate(true, steps[0]+steps[1])
	shop.write("UPDATE t SET d = 'shop' WHERE id = 2")
	n.agreeOnSchema()
	n.everywhere("(SELECT id, d FROM t)", "1 between; 2 shop")
	n.everywhere("w", "between")
}

func TestAMigrationThatARemoteRanBareCanBeAccepted(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	const script = "ALTER TABLE t RENAME a TO name"
	hq.migrate(true, script)
	shop.write(script + "; UPDATE t SET name = 'shop' WHERE id = 1")
	n.refused(shop.stopped(), "migrate --local")
	shop.migrate(true, "SELECT 1")
	n.agreeOnSchema()
	n.everywhere("t", "1 shop b1; 2 a2 b2")
}

func TestATableThatEachSiteMakesHasGlobalKeysAtOnce(t *testing.T) {
	n := newNet(t)
	n.top(twoRows, sysremote.Setup{GlobalKeys: true}).extract("shop")
	for _, s := range n.sites {
		s.migrate(true, "CREATE TABLE u(id INTEGER PRIMARY KEY, v)")
		s.write("INSERT INTO u(v) VALUES('" + s.name + "')")
	}
	n.everywhere("(SELECT v FROM u)", "hq; shop")
}

func TestRowsThatALocalMigrationAddsUnderGlobalKeysAreNamed(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(twoRows + "CREATE TABLE u(id INTEGER PRIMARY KEY)")
	hq.migrate(true, "INSERT INTO t(a) VALUES('seed')")
	n.equal(strings.Contains(hq.log.String(), "added rows to t, under ids"), true)
}
