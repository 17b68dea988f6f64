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

const tokyo = "TimeZone = 'Asia/Tokyo'"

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

func TestMoneyTravelsAsItsAmount(t *testing.T) {
	n := newNet(t)
	hq := n.postgresWith("hq", "lc_monetary = 'ja_JP.utf8'", `CREATE TABLE t(id int PRIMARY KEY,
		price money DEFAULT '300' CHECK (price < '5000' AND price::numeric <> 7), fee money DEFAULT 20); INSERT INTO t VALUES(1, 1500, -5)`).top()
	shop, branch := hq.extract("shop"), hq.extractInto(n.postgres("branch", ""), sysremote.Extraction{})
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

	other := n.postgresWith("other", "lc_monetary = 'ja_JP.utf8'", "CREATE TABLE t(id int PRIMARY KEY, prices money[])")
	n.refused(other.initialize(sysremote.Setup{}), "--exclude t")
}
