package sysremote_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

func TestRestoredServerTellsNewRowsFromTheBackups(t *testing.T) {
	for restored, name := range []string{"hq", "shop"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			n.postgresPair(plainTable + "INSERT INTO t VALUES(1, 'a'), (2, 'a'), (3, 'a'), (6, 'a')")
			s, peer := n.sites[restored], n.sites[1-restored]
			backup := servers.SharedPostgres(n).NewDatabase(n)
			n.must(s.Close())
			s.app.SetMaxIdleConns(0)
			s.write("DROP DATABASE " + backup.Name)
			s.write(fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", backup.Name, s.query("SELECT current_database()")))
			s.open().write("INSERT INTO t VALUES(4, 'lost'); UPDATE t SET v = 'lost' WHERE id = 1; DELETE FROM t WHERE id = 2")
			n.settle()

			s.path, s.app = backup.AdminURL, n.onServer(name, backup.AdminURL, "").app
			s.reopen(nil).write("INSERT INTO t VALUES(5, 'since'); UPDATE t SET v = 'since' WHERE id = 3")
			if name == "hq" {
				s.write("DELETE FROM t WHERE id = 6")
			} else {
				peer.write("DELETE FROM t WHERE id = 6") // A remote has no sample of its keys.
			}
			n.settle()
			n.refused(s.stopped(), "run here: dbremote recover "+peer.name)
			s.recover(peer.name)
			n.everywhere("t", "1 lost; 3 since; 4 lost; 5 since")
		})
	}
}

func TestIdThatARestoredServerPicksAgainReplacesNoRow(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair("CREATE TABLE t(id serial PRIMARY KEY, v text);")
	hq.write("INSERT INTO t(v) VALUES('old')")
	n.settle()
	backup := servers.SharedPostgres(n).NewDatabase(n)
	n.must(hq.Close())
	hq.app.SetMaxIdleConns(0)
	hq.write("DROP DATABASE " + backup.Name)
	hq.write(fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", backup.Name, hq.query("SELECT current_database()")))
	hq.open().write("UPDATE t SET v = 'replaced'; INSERT INTO t(v) VALUES('lost')")
	n.settle()

	hq.path, hq.app = backup.AdminURL, n.onServer("hq", backup.AdminURL, "").app
	hq.reopen(nil).write("UPDATE t SET v = 'changed'; INSERT INTO t(v) VALUES('since')")
	hq.recover("shop")
	n.settle()
	for _, s := range n.sites {
		n.equal(s.query("SELECT v FROM t ORDER BY v"), "changed; lost; since")
	}
}

func TestServerIsRestoredFromABaseBackup(t *testing.T) {
	for _, name := range []string{"hq", "shop"} {
		t.Run(name, func(t *testing.T) {
			const schema = plainTable + "INSERT INTO t VALUES(1, 'a'), (2, 'a'), (3, 'a')"
			n, server := newNet(t), servers.OwnPostgres(t)
			var s, peer *site
			if name == "hq" {
				s = n.onServer(name, server.NewDatabase(t).AdminURL, schema).top()
				peer = s.extract("shop")
			} else {
				peer = n.top(schema, sysremote.Setup{})
				s = peer.extractInto(n.onServer(name, server.NewDatabase(t).AdminURL, ""), sysremote.Extraction{})
			}
			n.settle()
			restore := server.BackUp(t)
			s.write("INSERT INTO t VALUES(4, 'lost'); UPDATE t SET v = 'lost' WHERE id = 1; DELETE FROM t WHERE id = 2")
			n.settle()

			n.must(s.Close())
			s.app.SetMaxIdleConns(0)
			restore()
			s.reopen(nil).write("INSERT INTO t VALUES(5, 'since'); UPDATE t SET v = 'since' WHERE id = 3")
			s.recover(peer.name)
			n.everywhere("t", "1 lost; 3 since; 4 lost; 5 since")
			n.must(errors.Join(s.stopped(), peer.stopped()))
		})
	}
}

func TestWritesBeforeARestoredServersFirstRunAreExactOrHeld(t *testing.T) {
	const schema = `CREATE TABLE added(v text); CREATE TABLE untouched(v text); CREATE TABLE thinned(v text);
		CREATE TABLE emptied(v text); CREATE TABLE stock(id int PRIMARY KEY, n int);
		CREATE TABLE one(id int PRIMARY KEY, a text, b text); CREATE TABLE two(id int PRIMARY KEY, a text, b text);
		INSERT INTO added VALUES('x'), ('gone'); INSERT INTO untouched VALUES('x'), ('gone'); INSERT INTO thinned VALUES('x'), ('y');
		INSERT INTO emptied VALUES('x'); INSERT INTO stock VALUES(1, 100);
		INSERT INTO one VALUES(1, 'a', 'b'); INSERT INTO two VALUES(1, 'a', 'b');`
	for restored, name := range []string{"hq", "shop"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.postgresPair(schema)
			hq.admin("RESOLVE UPDATE OF n ON stock BY SUM")
			n.settle()
			s, peer := n.sites[restored], n.sites[1-restored]
			backup := servers.SharedPostgres(n).NewDatabase(n)
			n.must(s.Close())
			s.app.SetMaxIdleConns(0)
			s.write("DROP DATABASE " + backup.Name)
			s.write(fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", backup.Name, s.query("SELECT current_database()")))
			s.open().write(`INSERT INTO added VALUES('x'); DELETE FROM added WHERE v = 'gone'; DELETE FROM untouched WHERE v = 'gone';
				UPDATE stock SET n = n - 10; UPDATE two SET a = 'lost'`)
			n.settle()

			s.path, s.app = backup.AdminURL, n.onServer(name, backup.AdminURL, "").app
			s.reopen(nil).write(`INSERT INTO added VALUES('x'), ('new'); DELETE FROM thinned WHERE v = 'y'; TRUNCATE emptied;
				UPDATE stock SET n = n - 1; UPDATE one SET b = 'since'; UPDATE two SET b = 'since'; SELECT pg_stat_force_next_flush()`)
			s.recover(peer.name)
			n.everywhere("added", "new; x; x; x")
			n.everywhere("untouched", "x")
			n.everywhere("one", "1 a since")
			held := strings.Fields(strings.ReplaceAll(s.held()+" "+peer.held(), ";", ""))
			n.equal(strings.Join(slices.Compact(slices.Sorted(slices.Values(held))), " "), "emptied stock thinned two")
		})
	}
}
