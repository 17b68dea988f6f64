package sysremote_test

import (
	"bytes"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

const (
	numbers       = "CREATE TABLE t(id int PRIMARY KEY, v int, w int); INSERT INTO t VALUES(1, 1, 1);"
	partedNumbers = `CREATE TABLE t(id int PRIMARY KEY, v int, w int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
		INSERT INTO t VALUES(1, 1, 1);`
	storedColumn = "ALTER TABLE t ADD g int GENERATED ALWAYS AS (v * 2) STORED;"
)

func (s *site) needsVersion(major string) {
	s.net.Helper()
	if s.query("SELECT current_setting('server_version_num')::int / 10000 >= "+major) != "true" {
		s.net.Skip("it needs PostgreSQL " + major)
	}
}

// unwritableIfCaptured are the ways in which a table comes to refuse updates under REPLICA IDENTITY FULL.
var unwritableIfCaptured = map[string]struct{ version, schema, cause, named, remedy string }{
	"column list": {"15", numbers, "CREATE PUBLICATION report FOR TABLE t (id, v)", "publication report", "DROP PUBLICATION report"},
	"column list of a partition": {
		"15", partedNumbers, "CREATE PUBLICATION report FOR TABLE part (id, v)", "publication report", "DROP PUBLICATION report",
	},
	"virtual column": {"18", numbers, "ALTER TABLE t ADD g int GENERATED ALWAYS AS (v * 2)", "column g", "ALTER TABLE t DROP g"},
	"stored column that another publication leaves out": {
		"18", partedNumbers + storedColumn, "CREATE PUBLICATION report FOR TABLE t", "publish_generated_columns",
		"ALTER PUBLICATION report SET (publish_generated_columns = stored)",
	},
}

func TestTableThatCaptureWouldMakeUnwritableIsRefused(t *testing.T) {
	for name, c := range unwritableIfCaptured {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgres("hq", c.schema)
			hq.needsVersion(c.version)
			hq.write(c.cause)
			err := hq.initialize(sysremote.Setup{})
			n.refused(err, c.named)
			n.refused(err, "--exclude t")
			n.equal(hq.query("SELECT to_regnamespace('sysremote') IS NULL, count(*)"+ownSlots), "true 0")
			n.must(hq.initialize(sysremote.Setup{Exclude: []string{"t"}}))
			hq.write("UPDATE t SET v = 2; DELETE FROM t")
		})
	}
}

func TestTableThatBecomesUnwritableIsReleased(t *testing.T) {
	for name, c := range unwritableIfCaptured {
		for _, user := range []string{"superuser", "owner"} {
			t.Run(name+"/"+user, func(t *testing.T) {
				n := newNet(t)
				database := servers.SharedPostgres(t).NewDatabase(t)
				hq := n.onServer("hq", map[string]string{"superuser": database.AdminURL, "owner": database.OwnerURL}[user], c.schema)
				hq.needsVersion(c.version)
				shop := hq.top().extract("shop")
				hq.write("INSERT INTO t VALUES(2, 0, 0);" + c.cause)
				if user == "superuser" {
					hq.write("UPDATE t SET v = 2")
				}
				hq.run()
				n.refused(hq.stopped(), c.named)
				hq.write("UPDATE t SET v = 3")
				hq.write(c.remedy)
				n.settle()
				n.equal(shop.query("SELECT id, v FROM t ORDER BY id"), "1 3; 2 3")
			})
		}
	}
}

func TestPublicationsThatDoNoHarmAreLeftAlone(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair(numbers + `CREATE PUBLICATION added FOR TABLE t (id, v) WITH (publish = 'insert');
		CREATE PUBLICATION some_rows FOR TABLE t WHERE (id > 0)`)
	hq.write("UPDATE t SET v = 2")
	n.agree(hq, "t")
}

func TestPublicationForAllTablesCarriesNoKey(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", numbers+"CREATE PUBLICATION report FOR ALL TABLES")
	hq.write("SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')")
	shop := hq.top().extract("shop")
	hq.write(`UPDATE t SET v = 2;
		SELECT setval(oid, pg_sequence_last_value(oid) + 1000) FROM pg_class WHERE relkind = 'S'`)
	n.everywhere("t", "1 2 1")
	var key, carried []byte
	n.must(shop.app.QueryRow("SELECT secret FROM sysremotekey").Scan(&key))
	n.must(hq.app.QueryRow(`SELECT string_agg(data, '') FROM pg_logical_slot_peek_binary_changes(current_database(), NULL, NULL,
		'proto_version', '1', 'publication_names', 'report', 'binary', 'true')`).Scan(&carried))
	n.equal(bytes.Contains(carried, []byte("sysremotekey")), true)
	n.equal(bytes.Contains(carried, key), false)

	hq.write("SELECT setval('sysremote.sysremotewrapa', 1); UPDATE t SET v = 3")
	_, err := hq.reopen(nil).Outgoing(n.Context(), sysremote.SendOptions{})
	n.refused(err, "restore their values")
}

func TestUpgradeWrapsTheKeys(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", numbers).top()
	shop := hq.extract("shop")
	key := shop.query("SELECT hex(secret) FROM sysremotekey")
	hq.write(`UPDATE sysremote.sysremotekey SET secret = '\x` + key + `'; UPDATE sysremote.sysremotesite SET format = 1;
		ALTER TABLE sysremote.sysremotetargetcolumn REPLICA IDENTITY DEFAULT; CREATE PUBLICATION report FOR ALL TABLES; UPDATE t SET v = 2`)
	hq.reopen(nil)
	n.everywhere("t", "1 2 1")
	n.equal(strings.Contains(hq.query("SELECT upper(encode(secret, 'hex')) FROM sysremote.sysremotekey"), key), false)
	hq.write("DELETE FROM sysremote.sysremotetargetcolumn")
}

func TestNewPartitionWithoutAKeyTakesUpdates(t *testing.T) {
	for name, key := range map[string]string{"none": "", "unique": "NOT NULL UNIQUE", "deferrable": "PRIMARY KEY DEFERRABLE"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.owned("CREATE TABLE t(day int " + key + `, v text) PARTITION BY LIST (day);
				CREATE TABLE t1(v text, day int NOT NULL); ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1, 3); INSERT INTO t VALUES(1, 'a')`)
			shop := hq.top().extractInto(n.postgres("shop", ""), sysremote.Extraction{})
			hq.write("CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2, 4); INSERT INTO t VALUES(2, 'a')")
			hq.write("UPDATE t SET v = 'b'")
			n.agree(hq, "t")
			hq.write("UPDATE t SET v = 'c' WHERE day = 1")
			hq.send()
			n.equal(shop.receive().Changes <= 2, true) // Without a key, it is a delete and an insert.
			shop.write("UPDATE t SET day = 4 WHERE day = 1; INSERT INTO t VALUES(3, 'd'); DELETE FROM t WHERE day = 2")
			n.agree(shop, "t")
			hq.write("INSERT INTO t VALUES(1, 'e'); ALTER TABLE t RENAME v TO w; UPDATE t SET w = w || 'f'; TRUNCATE t2")
			n.agree(hq, "t")
		})
	}
}

func TestPartitionWithoutAKeyCanBeUnloggedUnderASuperuser(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair("CREATE TABLE t(day int, v text) PARTITION BY LIST (day); CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1)")
	hq.write("ALTER TABLE t1 SET UNLOGGED; INSERT INTO t VALUES(1, 'a'); ALTER TABLE t1 SET LOGGED")
	n.agree(hq, "t")
	hq.write(`CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES(2, 'a'); UPDATE t SET v = 'b';
		CREATE TABLE t3(LIKE t); ALTER TABLE t ATTACH PARTITION t3 FOR VALUES IN (3); INSERT INTO t VALUES(3, 'a'); UPDATE t SET v = 'c'`)
	n.agree(hq, "t")
	hq.write("ALTER TABLE t1 REPLICA IDENTITY DEFAULT; DELETE FROM t WHERE day = 1")
	n.agree(hq, "t")
	hq.uninstalls(true, "uninstall there too")
	n.equal(hq.query("SELECT count(*) FROM pg_class WHERE relreplident = 'f'"), 0)
}

func TestTableThatLosesItsIdentityTakesUpdates(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair("CREATE TABLE t(id int NOT NULL, v int); CREATE UNIQUE INDEX one ON t(id); INSERT INTO t VALUES(1, 1)")
	for _, identity := range []string{"DEFAULT", "NOTHING", "USING INDEX one; DROP INDEX one"} {
		hq.write("ALTER TABLE t REPLICA IDENTITY " + identity + "; UPDATE t SET v = v + 1")
		n.agree(hq, "t")
	}
}

func TestTruncateGoesThroughThoughItsRowsCannotBeListed(t *testing.T) {
	n := newNet(t)
	hq, admin := n.owned(numbers)
	hq.top().extract("shop")
	admin.write("ALTER TABLE t OWNER TO postgres; TRUNCATE t; ALTER TABLE t OWNER TO hq")
	n.everywhere("t", "")
}
