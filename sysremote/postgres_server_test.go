package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

func (s *site) setForDatabase(setting string) {
	s.net.Helper()
	s.write("ALTER DATABASE " + s.query("SELECT current_database()") + " SET " + setting)
	s.app.SetMaxIdleConns(0) // The application's next connection has it.
}

func TestKeysWhoseOperatorsAreOffTheSearchPath(t *testing.T) {
	const schema = `CREATE SCHEMA ext; CREATE EXTENSION ltree SCHEMA ext; CREATE EXTENSION citext SCHEMA ext; CREATE DOMAIN place AS ext.ltree;
		CREATE TABLE t(path place PRIMARY KEY, v int); CREATE TABLE child(id int PRIMARY KEY, path ext.ltree REFERENCES t ON DELETE CASCADE);
		CREATE TABLE person(name ext.citext PRIMARY KEY); CREATE TABLE pet(id int PRIMARY KEY, owner ext.citext REFERENCES person);
		INSERT INTO t SELECT ('a.' || i)::ext.ltree, 1 FROM generate_series(1, 20) i; INSERT INTO person VALUES('Ann')`
	bothWays(t, schema, func(n *net, writer, reader *site) {
		writer.write("UPDATE t SET v = 2; INSERT INTO child SELECT row_number() OVER (), path FROM t; INSERT INTO pet VALUES(1, 'ANN')")
		n.agree(writer, "t", "child", "pet")
		writer.write("DELETE FROM t WHERE path::text > 'a.2'")
		n.agree(writer, "t", "child")
		reader.write("INSERT INTO child VALUES(99, 'a.1')")
		writer.write("DELETE FROM t WHERE path::text = 'a.1'")
		n.settle()
		n.equal(writer.query("SELECT count(*) FROM child WHERE id = 99"), 0)
		n.equal(reader.content("child"), writer.content("child"))
	})
}

func TestBacklogAboveTheLimitOfTemporaryFiles(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", plainTable).top()
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{})
	hq.setForDatabase("temp_file_limit = '200kB'")
	hq.setForDatabase("work_mem = '64kB'")
	hq.reopen(nil)
	open := hq.begin("INSERT INTO t VALUES(0, 'late')")
	for range 2 {
		hq.write("INSERT INTO t SELECT i + (SELECT count(*) FROM t), repeat('x', 1000) FROM generate_series(1, 1000) i")
		hq.write("UPDATE t SET v = 'y' WHERE id % 7 = 0")
		hq.send()
		n.equal(shop.receive().Changes > 1000, true)
	}
	written := hq.query("SELECT pg_current_wal_lsn()::text")
	n.must(open.Commit())
	n.settle()
	const summary = "SELECT count(*), sum(length(v)) FROM t"
	n.equal(shop.query(summary), hq.query(summary))
	n.equal(hq.query("SELECT confirmed_flush_lsn >= '"+written+"'"+ownSlots), true)
}

func TestPartitionThatWasUnloggedForAWhileIsRestated(t *testing.T) {
	for _, kind := range []string{"text", "int"} { // Only the first gives it a TOAST table.
		t.Run(kind, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, v " + kind + `) PARTITION BY LIST (id);
				CREATE TABLE part PARTITION OF t DEFAULT; INSERT INTO t VALUES(1, '1')`)
			hq.write("ALTER TABLE part SET UNLOGGED; DELETE FROM t; INSERT INTO t VALUES(2, '2'); ALTER TABLE part SET LOGGED")
			n.agree(hq, "t")
			hq.write("ALTER TABLE part SET UNLOGGED; UPDATE t SET v = '3'; ALTER TABLE part SET LOGGED")
			hq.write("VACUUM FULL t")
			n.agree(hq, "t")
			hq.write("ALTER TABLE part SET UNLOGGED; DELETE FROM t; ALTER TABLE part SET LOGGED")
			n.agree(hq, "t")
		})
	}
}

func TestLargeObjectsAreRefused(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE EXTENSION lo; CREATE TABLE t(id int PRIMARY KEY, scan lo); CREATE TABLE u(id int PRIMARY KEY, pages oid[])")
	n.refused(hq.initialize(sysremote.Setup{}), "--exclude t --exclude u")
	n.must(hq.initialize(sysremote.Setup{Exclude: []string{"t", "u"}}))
	hq.reopen(nil).admin("ALTER PUBLICATION everything ADD TABLE t")
	shop := hq.extract("shop")
	hq.write("INSERT INTO t VALUES(1, 7); INSERT INTO u VALUES(1, ARRAY[lo_from_bytea(0, 'not published')])")
	n.everywhere("t", "1 7")
	hq.write("INSERT INTO t VALUES(2, lo_from_bytea(0, 'x-ray'))")
	n.settle()
	n.refused(hq.stopped(), "large objects")
	shop.has("t", "1 7")
}

func TestSlotStaysWithinWhatAStandbyKnowsOf(t *testing.T) {
	n := newNet(t)
	hq := n.onServer("hq", servers.OwnPostgres(t).NewDatabase(t).AdminURL, plainTable+"CREATE TABLE apart(v text)")
	hq.needsVersion("17")
	n.must(hq.initialize(sysremote.Setup{Exclude: []string{"apart"}}))
	hq.reopen(nil).extract("shop")
	hq.write("SELECT pg_create_physical_replication_slot('standby')")
	const limit = "(SELECT split_part(logged, ' ', 2)::pg_lsn FROM sysremote.sysremotecapture)"
	for _, write := range []string{
		"INSERT INTO t VALUES(1, 'a')", "INSERT INTO apart VALUES('a')", "INSERT INTO apart SELECT repeat('x', 1000) FROM generate_series(1, 20000)",
	} {
		hq.write(write)
		written := hq.query("SELECT pg_current_wal_lsn()::text")
		n.everywhere("t", "1 a")
		n.equal(hq.query("SELECT confirmed_flush_lsn <= "+limit+", '"+written+"' - confirmed_flush_lsn < 16e6"+ownSlots), "true true")
	}
}

func TestSlotIsAFailoverSlot(t *testing.T) {
	n := newNet(t)
	hq, _ := n.owned(plainTable)
	hq.needsVersion("17")
	hq.top()
	n.equal(hq.query("SELECT failover"+ownSlots), true)
}
