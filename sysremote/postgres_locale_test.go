package sysremote_test

import (
	"fmt"
	"testing"

	"example.org/dbremote/sysremote"
)

func (n *net) postgresWith(name, setting, schema string) *site {
	n.Helper()
	s := n.postgres(name, "")
	s.setForDatabase(setting)
	if schema != "" {
		s.write(schema)
	}
	return s
}

const (
	tokyo = "TimeZone = 'Asia/Tokyo'"
	yen   = "lc_monetary = 'ja_JP.utf8'"
)

func TestDefaultsAndChecksGoByTheDatabasesTimeZone(t *testing.T) {
	for _, count := range []int{1, 50} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			n := newNet(t)
			hq := n.postgresWith("hq", tokyo, `CREATE TABLE t(id int PRIMARY KEY, at timestamptz CHECK (extract(hour FROM at) BETWEEN 9 AND 17),
				entered timestamp DEFAULT now())`).top("CREATE PUBLICATION p (TABLE t (id, at)); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
			shop := hq.extract("shop")
			shop.write(fmt.Sprintf(`WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < %d)
				INSERT INTO t SELECT i, '2024-01-01 01:00' FROM s`, count))
			n.settle()
			n.equal(hq.query("SELECT count(*), max(abs(round(extract(epoch FROM localtimestamp - entered) / 3600))), max(at)::text FROM t"),
				fmt.Sprint(count, " 0 2024-01-01 10:00:00+09"))
			n.equal(shop.query("SELECT DISTINCT at FROM t"), "2024-01-01 01:00:00+00:00")
			shop.write("INSERT INTO t VALUES(99, '2024-01-01 12:00:00+00:00')")
			n.settle()
			n.equal(len(hq.exceptions()), 1)
		})
	}
}

func TestValuesKeepTheirMeaningInAnyLocale(t *testing.T) {
	const schema = `CREATE TYPE visit AS (at timestamptz, note text); CREATE DOMAIN instant AS timestamptz;
		CREATE TABLE t(at timestamptz PRIMARY KEY CHECK (extract(hour FROM at) = 9), during tstzrange, v visit, many instant[], price money);
		CREATE TABLE bag(at timestamptz, price money); INSERT INTO t(at) VALUES('2020-01-01 09:00')`
	n := newNet(t)
	local := func(name string) *site {
		s := n.postgresWith(name, tokyo, "")
		s.setForDatabase("lc_monetary = 'de_DE.utf8'")
		return s
	}
	hq := local("hq")
	hq.write(schema)
	shop := hq.top().extractInto(local("shop"), sysremote.Extraction{}).reopen(nil)
	n.equal(shop.query("SELECT count(*) FROM pg_constraint WHERE conname = 't_at_check'"), 1)
	for i, writer := range []*site{hq, shop} {
		writer.write(fmt.Sprintf(`INSERT INTO t SELECT at, tstzrange(at, NULL), (at, '2024-01-01 10:00:00+09')::visit, ARRAY[at], 1234.5
			FROM generate_series(timestamptz '202%d-01-01 09:00', '202%[1]d-01-20 09:00', '1 day') at; INSERT INTO bag SELECT at, price FROM t`, i+1))
		n.agree(writer, "t", "bag")
		writer.write(`UPDATE t SET price = price * 2, v.note = 'x'; UPDATE t SET at = at + '100 days' WHERE extract(day FROM at) = 3;
			UPDATE bag SET price = 1; DELETE FROM bag WHERE extract(day FROM at) < 9`)
		n.agree(writer, "t", "bag")
	}
}

func TestMoneyKeepsItsAmount(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", yen, `CREATE TABLE t(id int PRIMARY KEY,
		price money DEFAULT '300' CHECK (price < '5000' AND price::numeric <> 7), fee money DEFAULT 20); INSERT INTO t VALUES(1, 1500, -5)`).top()
	shop, branch := hq.extract("shop"), hq.extractInto(n.postgresWith("branch", yen, ""), sysremote.Extraction{})
	shop.write("INSERT INTO t VALUES(2, 1500, '1,000'); INSERT INTO t(id) VALUES(3)")
	branch.write("INSERT INTO t VALUES(4, 4999, 0); INSERT INTO t(id) VALUES(5)")
	n.settle()
	const want = "1 1500 -5; 2 1500 1000; 3 300 20; 4 4999 0; 5 300 20"
	shop.has("t", want)
	for _, s := range []*site{hq, branch} {
		n.equal(s.query("SELECT id, price::numeric::float8, fee::numeric::float8 FROM t ORDER BY id"), want)
	}
	shop.write("INSERT INTO t VALUES(6, 7, 0), (7, 1.5, 0), (8, '15,50', 0)")
	n.settle()
	n.equal(len(hq.exceptions()), 3)

	other := n.postgresWith("other", yen, "CREATE TABLE t(id int PRIMARY KEY, prices money[])")
	n.refused(other.initialize(sysremote.Setup{}), "--exclude t")
}

func TestMoneyTravelsAsTheFirstReleaseReadsIt(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", yen, "CREATE TABLE t(id int PRIMARY KEY, price money)").top()
	former, shop := hq.extract("former"), hq.extract("shop")
	// A remote that the first release has made stores money as it travels.
	former.write("UPDATE sysremotesite SET catalog = replace(json_remove(catalog, '$.amounts'), 'money 0', '')")
	former.reopen(nil).write("INSERT INTO t VALUES(1, '$15.00'), (2, 700)")
	hq.write("ALTER TABLE t ADD fee money DEFAULT 20; INSERT INTO t VALUES(3, 123456, 1)")
	n.settle()
	n.equal(hq.query("SELECT price::numeric::int FROM t ORDER BY id"), "1500; 700; 123456")
	former.has("t", "1 $15.00 $0.20; 2 $7.00 $0.20; 3 $1,234.56 $0.01")
	shop.has("t", "1 1500 20; 2 700 20; 3 123456 1")
}

func TestRemoteWithOtherDecimalsIsRefused(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", numbers).top()
	shop := hq.extractInto(n.postgresWith("shop", yen, ""), sysremote.Extraction{})
	hq.write("ALTER TABLE t ADD prices money[] DEFAULT '{15}'")
	hq.run()
	shop.run()
	n.refused(shop.stopped(), "lc_monetary")
	_, err := hq.Extract(n.Context(), "other", n.postgresWith("other", yen, "").path, sysremote.Extraction{})
	n.refused(err, "lc_monetary")
	shop.setForDatabase("lc_monetary = 'C'")
	shop.reopen(nil).run()
	n.equal(shop.query("SELECT prices::text FROM t"), "{$15.00}")
}

func TestFilterWhoseConstantsGoByTheLocaleIsRefused(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", tokyo, "CREATE TABLE t(id int PRIMARY KEY, at timestamptz, day date, price money)")
	hq.setForDatabase(yen)
	hq.top()
	for filter, meant := range map[string]string{
		"WHERE at >= '2024-01-01' AND price > '$1.00'": "'2023-12-31 15:00:00+00'", "SUBSCRIBE BY (price > '1000')": "'$10.00'",
	} {
		_, err := hq.Exec(n.Context(), "CREATE PUBLICATION p (TABLE t "+filter+")")
		n.refused(err, meant)
	}
	hq.admin("CREATE PUBLICATION p (TABLE t WHERE at >= '2024-01-01 00:00+09' AND day > '2024-01-01' AND price > '$10.00')")
}

func TestResolversGoByTheDatabasesTimeZone(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", tokyo, "CREATE TABLE t(id int PRIMARY KEY, at timestamptz); INSERT INTO t VALUES(1, NULL)").top()
	hq.admin("RESOLVE UPDATE OF at ON t BY 'date_trunc(''day'', greatest(:local, :remote)::timestamptz)'")
	shop := hq.extract("shop")
	hq.write("UPDATE t SET at = '2024-01-01 08:00'")
	shop.write("UPDATE t SET at = '2024-01-01 23:00:00+00:00'")
	n.settle()
	shop.has("t", "1 2024-01-01 15:00:00+00:00")
}

func TestTargetsGoByTheirDatabasesLocale(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", yen, `CREATE TABLE t(id int PRIMARY KEY, at timestamptz, price money);
		INSERT INTO t VALUES(1, '2024-01-01 23:00+00', 1500)`).top()
	for name, setting := range map[string]string{"east": yen, "west": "lc_monetary = 'C'"} {
		hq.admin(fmt.Sprintf(`GRANT REMOTE TO %s; CREATE SUBSCRIPTION TO everything FOR %[1]s;
			CREATE TARGET FOR %[1]s TABLE t EXPRESSION (':at::date' TARGET day) EXPRESSION (':price::numeric' TARGET amount)
			EXPRESSION (':price * 2' TARGET twice)`, name))
		remote := n.postgresWith(name, tokyo, "")
		remote.setForDatabase(setting)
		hq.extractInto(remote, sysremote.Extraction{})
		hq.write("UPDATE t SET id = id + 1")
		n.settle()
		n.equal(remote.query("SELECT day::text, price::numeric::int, amount::int, twice::numeric::int FROM t"), "2024-01-02 1500 1500 3000")
	}
}

func TestUpgradedRemoteWithMoneyGoesOn(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", yen, "CREATE TABLE t(id int PRIMARY KEY, price money); INSERT INTO t VALUES(1, 1500)").top()
	shop := hq.extractInto(n.postgresWith("shop", yen, ""), sysremote.Extraction{})
	shop.write(`UPDATE sysremote.sysremotesite SET catalog = replace(catalog, 'money /* 0 decimals */', 'money');
		CREATE TABLE own(i int); INSERT INTO t VALUES(2, 700)`)
	shop.reopen(nil)
	n.agree(shop, "t")
	n.equal(hq.query("SELECT sum(price)::numeric::int FROM t"), 2200)
}

func TestRemoteKeepsACheckOnAmounts(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", yen, `CREATE TABLE t(id int PRIMARY KEY, price money CHECK (price::numeric >= 100 AND price < '5000'));
		INSERT INTO t VALUES(1, 1500)`).top()
	shop := hq.extractInto(n.postgresWith("shop", yen, ""), sysremote.Extraction{})
	n.equal(shop.query("SELECT count(*) FROM pg_constraint WHERE conname = 't_price_check' AND convalidated"), 1)
}

func TestConstantDefaultsGoByTheDatabasesTimeZone(t *testing.T) {
	n := newNet(t)
	shop := n.postgresWith("hq", tokyo, `CREATE TABLE t(id int PRIMARY KEY, day date DEFAULT timestamptz '2024-01-01 23:00+00',
		at timestamptz DEFAULT date '2024-01-02')`).top().extract("shop")
	shop.write("INSERT INTO t(id) VALUES(1)")
	shop.has("t", "1 2024-01-02 2024-01-01 15:00:00+00:00")
}

func TestDefaultsGoByTheDatabasesDateStyle(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", "DateStyle = 'German'", `CREATE TABLE t(day date PRIMARY KEY, at timestamp[],
		label text DEFAULT date '2024-03-04', CHECK (day::text LIKE '02.%'))`).top(
		"CREATE PUBLICATION p (TABLE t (day, at)); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	shop := hq.extract("shop")
	shop.write(`INSERT INTO t VALUES('2024-01-02', '{"2024-05-06 07:00:00"}')`)
	n.settle()
	n.equal(hq.query("SELECT day::text, label FROM t"), "02.01.2024 04.03.2024")
	shop.has("t", `2024-01-02 {"2024-05-06 07:00:00"}`)
}
