package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

func TestAwkwardPostgresTablesArrive(t *testing.T) {
	const long = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 4000) i)"
	const parted = `CREATE TABLE t(id int, v text) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
		CREATE TABLE high(v text, id int); ALTER TABLE t ATTACH PARTITION high DEFAULT; INSERT INTO t VALUES(1, 'a'), (2, 'b'), (20, 'c');`
	const positions = "CREATE TABLE t(id int PRIMARY KEY, place int UNIQUE DEFERRABLE); INSERT INTO t SELECT i, i FROM generate_series(1, 300) i;"
	for name, c := range map[string]struct{ schema, script, tables string }{
		"toasted value": {"CREATE TABLE t(id int PRIMARY KEY, n int, v text); INSERT INTO t VALUES(1, 0, " + long + ")", "UPDATE t SET n = 1; UPDATE t SET id = 2", "t"},
		"no key": {`CREATE TABLE t(a int, j json, c char(3)); INSERT INTO t SELECT i % 40, '{"a":  1}', 'x' FROM generate_series(1, 100) i`,
			"DELETE FROM t WHERE ctid < '(0,30)'; UPDATE t SET j = NULL WHERE a < 9; INSERT INTO t SELECT * FROM t; DELETE FROM t WHERE a = 3", "t"},
		"truncate with keys and odd values": {`CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE t(p int REFERENCES p, v text, b bool, z timestamptz, f float8, l text[]);
			INSERT INTO p VALUES(1); INSERT INTO t VALUES(1, '', true, now(), 0.1::float8 + 0.2, '{"a b",NULL}'), (NULL, E'a,"b"\\ (\n', NULL, NULL, NULL, NULL)`,
			"SET LOCAL TimeZone = 'Asia/Tokyo'; SET LOCAL DateStyle = German; SET LOCAL extra_float_digits = -3; TRUNCATE p CASCADE; INSERT INTO p VALUES(2)", "p t"},
		"truncate taken back":    {plainTable + "INSERT INTO t VALUES(1, 'a')", "BEGIN; SAVEPOINT s; TRUNCATE t; ROLLBACK TO s; INSERT INTO t VALUES(2, 'b'); COMMIT", "t"},
		"row changes partition":  {parted, "UPDATE t SET id = 30 WHERE id = 1; UPDATE t SET v = 'd' WHERE id = 20", "t"},
		"one partition truncate": {parted, "TRUNCATE high", "t"},
		"identity is given anew": {"CREATE TABLE t(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, a int, b int GENERATED ALWAYS AS (a * 2) STORED); INSERT INTO t(a) VALUES(1)",
			"INSERT INTO t(a) SELECT generate_series(2, 9); UPDATE t SET id = DEFAULT, a = 7 WHERE a = 1", "t"},
		"other schema and odd names": {`CREATE SCHEMA "S x"; CREATE TABLE "S x"."a""b"("i d" int PRIMARY KEY, t text, u text, given text UNIQUE)`,
			`INSERT INTO "S x"."a""b" SELECT i, E'\t\\N\r', '', i FROM generate_series(1, 9) i; UPDATE "S x"."a""b" SET t = NULL, u = '"' WHERE "i d" > 2`, `"S x"."a""b"`},
		"two rows swap a deferrable value":  {positions, "UPDATE t SET place = 3 - place WHERE id < 3", "t"},
		"all rows shift a deferrable value": {positions, "UPDATE t SET place = place + 1", "t"},
		"cascade acts once": {`CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE t(id int PRIMARY KEY, p int REFERENCES p ON UPDATE CASCADE ON DELETE CASCADE);
			INSERT INTO p VALUES(1), (2); INSERT INTO t VALUES(1, 1), (2, 2)`, "UPDATE p SET id = 3 WHERE id = 1; DELETE FROM p WHERE id = 2", "p t"},
		"many changes to few rows": {"CREATE TABLE t(id int PRIMARY KEY, a int, u int UNIQUE)",
			`DO $$ BEGIN FOR i IN 1..300 LOOP
				DELETE FROM t WHERE id = i * 7 % 11 AND i % 3 = 0 OR u = i % 13 AND i % 2 = 0;
				INSERT INTO t VALUES(i % 11, i) ON CONFLICT (id) DO UPDATE SET a = i;
				UPDATE t SET u = i % 13 WHERE id = i * 5 % 11 AND i % 2 = 0; END LOOP; END $$`, "t"},
	} {
		t.Run(name, func(t *testing.T) {
			bothWays(t, c.schema, func(n *net, writer, _ *site) {
				writer.write(c.script)
				tables := []string{c.tables}
				if c.tables[0] != '"' {
					tables = strings.Fields(c.tables)
				}
				n.agree(writer, tables...)
			})
		})
	}
}

func TestShiftedDeferrableKeysArrive(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY DEFERRABLE, v text); INSERT INTO t VALUES(1, 'a'), (2, 'b'), (3, 'c')")
	hq.extract("laptop")
	hq.write("UPDATE t SET id = id + 1")
	n.everywhere("t", "2 a; 3 b; 4 c")
}

func TestValueStillDoubledAtTheEndIsHeldAlone(t *testing.T) {
	for name, extra := range map[string]string{"checked by the server": "", "with triggers off": "CREATE TABLE child(t int REFERENCES t)"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, place int UNIQUE DEFERRABLE); INSERT INTO t VALUES(1, 1), (2, 2);" + extra)
			hq.write("INSERT INTO t VALUES(3, 9)")
			shop.write("UPDATE t SET place = 3 - place")
			shop.write("INSERT INTO t VALUES(4, 9)")
			shop.send()
			n.equal(hq.receive().Held, 1)
			n.everywhere("t", "1 2; 2 1; 3 9")
		})
	}
}

func TestRespeltValuesAreRestatedToSQLite(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE t(id uuid PRIMARY KEY, at timestamp); CREATE TABLE bag(id uuid)").top()
	shop := hq.extract("shop")
	const id = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	shop.write("INSERT INTO t VALUES(upper('" + id + "'), NULL); INSERT INTO bag SELECT id FROM t")
	n.settle()
	shop.has("bag", id)
	shop.write("UPDATE t SET at = '2024-02-29T04:05'")
	n.settle()
	n.equal(shop.query("SELECT lower(id), at || '' FROM t"), id+" 2024-02-29 04:05:00")
	n.equal(hq.lost(), "")
}

func TestSumKeepsEveryDigitOfANumeric(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, total numeric(30, 2), free numeric); INSERT INTO t VALUES(1, 1e20, 1.50)")
	hq.admin("RESOLVE UPDATE ON t BY SUM")
	hq.write("UPDATE t SET total = total + 0.01, free = free + 1")
	shop.write("UPDATE t SET total = total + 0.02, free = free + 0.2")
	n.everywhere("t", "1 100000000000000000000.03 2.70")
}

func TestSharesOfAPostgresSite(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TYPE side AS ENUM ('north', 'south');
		CREATE TABLE customer(id int PRIMARY KEY, region side, active bool); CREATE TABLE invoice(id int PRIMARY KEY, customer int REFERENCES customer);
		INSERT INTO customer VALUES(1, 'north', true), (2, 'south', true), (3, 'north', false); INSERT INTO invoice VALUES(10, 1), (20, 2), (30, 3)`).
		top(`CREATE PUBLICATION p (TABLE customer WHERE active SUBSCRIBE BY region, TABLE invoice FOLLOWS customer);
			GRANT REMOTE TO n; CREATE SUBSCRIPTION TO p ('north') FOR n; GRANT REMOTE TO s; CREATE SUBSCRIPTION TO p ('south') FOR s`)
	north, south := hq.extract("n"), hq.extractInto(n.postgres("s", ""), sysremote.Extraction{})
	north.has("invoice", "10 1")
	hq.write("UPDATE customer SET region = 'south' WHERE id = 1; UPDATE customer SET active = true WHERE id = 3")
	south.write("INSERT INTO invoice VALUES(21, 2)")
	n.settle()
	north.has("invoice", "30 3")
	south.has("invoice", "10 1; 20 2; 21 2")
}

func TestPostgresRemoteBecomesAMiddleSite(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(plainTable)
	shop.write("CREATE TABLE own(id int PRIMARY KEY); INSERT INTO own VALUES(1)")
	till := shop.extract("till")
	till.has("own", "1")
	till.write("INSERT INTO t VALUES(1, 'up')")
	hq.write("INSERT INTO t VALUES(2, 'down')")
	n.everywhere("t", "1 up; 2 down")
}

func TestExtractionIntoPostgresKeepsItsRows(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", plainTable+"INSERT INTO t VALUES(1, 'hq')").top()
	shop := hq.extractInto(n.postgres("shop", plainTable+"INSERT INTO t VALUES(1, 'old'), (2, 'own')"), sysremote.Extraction{Existing: sysremote.KeepExisting})
	n.everywhere("t", "1 hq; 2 own")
	n.must(shop.Close())
	hq.extractInto(shop, sysremote.Extraction{Existing: sysremote.ReplaceExisting, Replace: true})
	shop.write("DELETE FROM t WHERE id = 1")
	n.everywhere("t", "2 own")
	n.equal(shop.query("SELECT count(*)"+ownSlots), 1)
}

func TestSequencesWithoutGlobalKeysFollowReplicatedIds(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE t(id serial PRIMARY KEY, v text); INSERT INTO t(v) VALUES('a')")
	n.must(hq.initialize(sysremote.Setup{NoGlobalKeys: true}))
	shop := hq.reopen(nil).extractInto(n.postgres("shop", ""), sysremote.Extraction{}).reopen(nil)
	for _, s := range []*site{shop, hq, shop} {
		s.write("INSERT INTO t(v) VALUES('" + s.name + "')")
		n.settle()
	}
	n.everywhere("t", "1 a; 2 shop; 3 hq; 4 shop")
}

func TestPostgresConditionSeesTheWholeRow(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", plainTable+"INSERT INTO t VALUES(1, 'a'), (2, NULL)").
		top("CREATE PUBLICATION p (TABLE t WHERE t IS NOT NULL); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	hq.extract("shop").has("t", "1 a")
}

func TestSettingsInTheURLDoNotChangeValues(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE t(d date, f float8); INSERT INTO t VALUES('2024-02-03', 0.1::float8 + 0.2)")
	hq.path += "&datestyle=German&options=-c%20extra_float_digits%3D-3"
	shop := hq.top().extract("shop")
	hq.write("INSERT INTO t SELECT * FROM t")
	n.settle()
	n.equal(shop.query("SELECT d || '', f, count(*) FROM t GROUP BY 1, 2"), "2024-02-03 0.30000000000000004 2")
}

func TestColumnIsAddedRightAfterASwap(t *testing.T) {
	n := newNet(t)
	hq, _ := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, place int UNIQUE DEFERRABLE); INSERT INTO t VALUES(1, 1), (2, 2)")
	hq.write("UPDATE t SET place = 3 - place")
	hq.write("ALTER TABLE t ADD n int")
	n.agree(hq, "t")
}
