package sysremote_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

// Each case has a remote send a hundred changes, among which one may need a decision.
func TestOneChangeOfABatchNeedsADecision(t *testing.T) {
	const schema = `CREATE TABLE t(id int PRIMARY KEY, u int UNIQUE, b bool, n int CHECK (n < 1000));
		CREATE TABLE line(id int PRIMARY KEY, t int REFERENCES t);
		INSERT INTO t SELECT i, i, false, 0 FROM generate_series(1, 60) i`
	writes := "UPDATE t SET n = 1 WHERE id <= 30; DELETE FROM t WHERE id > 50;" +
		series(30) + "INSERT INTO t SELECT 100 + i, 100 + i, 0, 0 FROM n;" + series(30) + "INSERT INTO line SELECT i, 100 + i FROM n;"
	for name, c := range map[string]struct{ above, below, totals, lost string }{
		"none":               {"", "", "80 30 0 30", ""},
		"another column":     {"UPDATE t SET b = true WHERE id = 1", "", "80 30 1 30", ""},
		"conflict":           {"UPDATE t SET n = 7 WHERE id = 1", "", "80 30 0 30", "conflict from hq: n = 7"},
		"another spelling":   {"", "UPDATE t SET b = 'true' WHERE id = 40", "80 30 1 30", ""},
		"does not fit":       {"", "UPDATE t SET n = 'many' WHERE id = 40", "80 30 0 30", "held from shop: n = 'many'"},
		"unique, and a line": {"UPDATE t SET u = 101 WHERE id = 40", "", "79 30 0 29", "held from shop: id = 101, u = 101, b = 0, n = 0; held from shop: id = 1, t = 101"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgres("hq", schema).top()
			shop, _ := hq.extract("shop"), hq.extract("depot")
			hq.write(c.above + ";")
			shop.write(writes + c.below)
			shop.send()
			n.everywhere(`(SELECT count(*) AS c, sum(n), sum(CAST(b AS int)), (SELECT count(*) FROM line) FROM t) totals`, c.totals)
			n.equal(hq.lost(), c.lost)
		})
	}
}

func TestBatchIsMadeByFewStatements(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", plainTable).top()
	shop := hq.extract("shop")
	shop.write(series(100) + "INSERT INTO t SELECT i, 'a' FROM n")
	n.settle()
	hq.has("(SELECT count(*) AS c, count(DISTINCT xmin::text || cmin::text) FROM t) statements", "100 1")
}

const markCommit = "INSERT INTO sysremotecommit DEFAULT VALUES;"

// tills returns a hub's two shops, which subscribe by their number.
func (s *site) tills(parts, rules string) (shops []*site) {
	s.admin("CREATE PUBLICATION p (" + parts + ");" + rules)
	for i := range 2 {
		value := ""
		if strings.Contains(parts, "SUBSCRIBE") {
			value = fmt.Sprintf("(%d)", i)
		}
		s.admin(fmt.Sprintf("GRANT REMOTE TO shop%d; CREATE SUBSCRIPTION TO p %s FOR shop%[1]d", i, value))
		shops = append(shops, s.extract(fmt.Sprint("shop", i)))
	}
	return shops
}

// An SQLite hub goes row by row. Here the same transactions, many of which are refused there, go to both kinds.
func TestBatchesComeToTheSameAsRowByRow(t *testing.T) {
	schema := `CREATE TABLE product(id int PRIMARY KEY, stock int CHECK (stock >= 0), code int UNIQUE, best int);
		CREATE TABLE sale(id int PRIMARY KEY, shop int, receipt int UNIQUE, total int);
		CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale ON DELETE CASCADE, product int REFERENCES product ON DELETE SET NULL);
		CREATE TABLE note(product int, word text);` + series(12) + "INSERT INTO product SELECT i, 4, i, 0 FROM n;"
	for seed, parts := range []string{"ALL TABLES", "TABLE product, TABLE note, TABLE sale SUBSCRIBE BY shop, TABLE line FOLLOWS sale"} {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			var rowByRow, batched []string
			t.Run("hubs", func(t *testing.T) {
				t.Run("SQLite", func(t *testing.T) { rowByRow = newNet(t).top(schema, sysremote.Setup{Empty: true}).trade(parts, seed) })
				t.Run("PostgreSQL", func(t *testing.T) { batched = newNet(t).postgres("hq", schema).top(";").trade(parts, seed) })
			})
			for i := range min(len(rowByRow), len(batched)) {
				if batched[i] != rowByRow[i] {
					t.Fatalf("in batches:\n%s\nrow by row:\n%s", batched[i], rowByRow[i])
				}
			}
		})
	}
}

// trade has a hub's shops sell at random, and returns its exceptions and all sites' tables after each round.
func (s *site) trade(parts string, seed int) (outcomes []string) {
	shops := s.tills(parts, "RESOLVE UPDATE OF stock ON product BY SUM; RESOLVE UPDATE OF best ON product BY MAX")
	random := rand.New(rand.NewPCG(uint64(seed), 1))
	for round := range 3 {
		for number, shop := range shops {
			shop.write("PRAGMA foreign_keys = on;" + randomSales(random, number))
			shop.send()
		}
		s.write(fmt.Sprintf(`UPDATE line SET product = NULL WHERE product = %d; DELETE FROM product WHERE id = %[1]d;
			UPDATE product SET stock = stock + 1`, 12-round))
		if s.run(); round > 0 {
			s.net.settle()
		}
		outcomes = append(outcomes, strings.Join(slices.Sorted(strings.SplitSeq(s.lost(), "; ")), "\n"))
		for _, other := range s.net.sites {
			for _, table := range []string{"product", "sale", "line", "note"} {
				outcomes = append(outcomes, other.name+" "+table+": "+other.query("SELECT * FROM "+table+" ORDER BY 1 NULLS FIRST, 2"))
			}
		}
	}
	return outcomes
}

func randomSales(random *rand.Rand, shop int) string {
	statements := []string{
		"INSERT OR IGNORE INTO sale VALUES(%[2]d, %[1]d, %[4]d, 0)",
		"INSERT OR IGNORE INTO sale VALUES(%[2]d, %[1]d, NULL, 0)",
		"INSERT OR IGNORE INTO line SELECT %[1]d * 1000 + %[4]d, s.id, p.id FROM sale s, product p WHERE s.id = %[2]d AND p.id = %[3]d",
		"UPDATE sale SET total = total + %[4]d WHERE id = %[2]d",
		"UPDATE OR IGNORE sale SET receipt = %[4]d WHERE id = %[2]d",
		"DELETE FROM sale WHERE id = %[2]d",
		"UPDATE product SET stock = stock - 2 WHERE id = %[3]d AND stock >= 2",
		"UPDATE product SET stock = stock + 1, best = %[4]d WHERE id = %[3]d",
		"UPDATE OR IGNORE product SET code = %[4]d WHERE id = %[3]d",
		"INSERT INTO note VALUES(%[3]d, 'a')",
		"UPDATE note SET word = word || 'b' WHERE product = %[3]d",
	}
	script := "BEGIN;"
	for range 150 {
		statement := statements[random.IntN(len(statements))]
		script += fmt.Sprintf(statement+";", shop, 100*shop+random.IntN(10), 1+random.IntN(12), random.IntN(40))
		if random.IntN(2) == 0 {
			script += markCommit
		}
	}
	return script + markCommit + "COMMIT"
}

// relayed reopens a PostgreSQL site behind a relay.
func (s *site) relayed() *servers.Relay {
	relay := servers.NewRelay(s.net, s.path)
	s.path = relay.URL
	s.reopen(nil)
	return relay
}

func TestRoundTripsDoNotGrowWithTransactions(t *testing.T) {
	const schema = `CREATE TABLE product(id int PRIMARY KEY, stock numeric(20, 2), low int, seen timestamptz, last text);
		CREATE TABLE sale(id int PRIMARY KEY, shop int, receipt text UNIQUE, at timestamp, data jsonb, got timestamptz DEFAULT now());
		CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale, product int REFERENCES product, twice int GENERATED ALWAYS AS (2 * id) STORED);
		CREATE TABLE visit(id int PRIMARY KEY, shop int, sale int REFERENCES sale);
		INSERT INTO product SELECT i, 0, 0 FROM generate_series(0, 49) i`
	const sale = `INSERT INTO sale(id, shop, receipt, at, data) VALUES(%[2]d, %[1]d, 'r%[2]d', '2024-01-01T10:00:00.%[2]d', '{"n":%[2]d}');
		INSERT INTO visit VALUES(%[2]d, %[1]d, %[2]d); INSERT INTO line(id, sale, product) VALUES(%[2]d, %[2]d, %[3]d);
		UPDATE product SET stock = stock - 1, low = low - 1, seen = '2024-01-01 10:00:00.%[2]d1+00:00', last = '%[2]d' WHERE id = %[3]d;`
	const void = "DELETE FROM line WHERE sale = %[1]d; DELETE FROM visit WHERE sale = %[1]d; DELETE FROM sale WHERE id = %[1]d;"
	const sum = "RESOLVE UPDATE OF stock ON product BY SUM;"
	for name, c := range map[string]struct{ parts, rules, mark string }{
		"all tables": {"ALL TABLES", sum + "RESOLVE UPDATE OF low ON product BY MIN; RESOLVE UPDATE OF seen ON product BY MAX", ""},
		"follows": {
			"TABLE product, TABLE sale (id, shop, receipt, at, data) WHERE id > 0 SUBSCRIBE BY shop, TABLE line FOLLOWS sale, TABLE visit FOLLOWS sale",
			sum + "RESOLVE UPDATE OF low ON product BY ':local + :remote - :old'; RESOLVE UPDATE OF last ON product BY LATEST", markCommit,
		},
		"join": {
			"TABLE product, TABLE sale SUBSCRIBE BY (SELECT shop FROM visit WHERE visit.sale = sale.id), TABLE line FOLLOWS sale, TABLE visit SUBSCRIBE BY shop",
			sum, markCommit,
		},
		"upload only": {"TABLE product, TABLE sale UPLOAD ONLY, TABLE line UPLOAD ONLY, TABLE visit UPLOAD ONLY", sum, markCommit},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgres("hq", schema).top(";")
			shops := hq.tills(c.parts, c.rules)
			relay, next := hq.relayed(), 1000
			trips := func(sales int) int64 {
				for number, shop := range shops {
					script := "BEGIN;"
					for range sales {
						next++
						if script += fmt.Sprintf(sale, number, next, next%50) + c.mark; next%10 == 0 {
							script += fmt.Sprintf(void, next-5) + c.mark
						}
					}
					shop.write(script + "COMMIT")
					shop.send()
				}
				before := relay.RoundTrips()
				hq.receive()
				count := relay.RoundTrips() - before
				n.settle()
				return count
			}
			trips(10) // This prepares the statements.
			few, many := trips(10), trips(200)
			if many > few+38 {
				t.Errorf("%d round trips for 20 sales, and %d for 400", few, many)
			}
			n.equal(hq.query("SELECT CAST(sum(stock) AS int) FROM product"), "-440")
			n.equal(strings.Contains(hq.lost(), "held"), false)
		})
	}
}

func TestRoundTripsForLoggingDoNotGrowWithTransactions(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE sale(id int PRIMARY KEY, shop int); CREATE TABLE line(id int PRIMARY KEY, sale int REFERENCES sale)").top(";")
	shops := hq.tills("TABLE sale WHERE id > 0 SUBSCRIBE BY shop, TABLE line FOLLOWS sale", "")
	relay := hq.relayed()
	trips := func(first, last int) int64 {
		hq.write(fmt.Sprintf(`DO $$ BEGIN FOR i IN %d..%d LOOP
			INSERT INTO sale VALUES(i, i %% 2); INSERT INTO line VALUES(i, i); COMMIT; END LOOP; END $$`, first, last))
		before := relay.RoundTrips()
		hq.send()
		return relay.RoundTrips() - before
	}
	if few, many := trips(1, 10), trips(11, 310); many > few+29 {
		t.Errorf("%d round trips for 10 sales, and %d for 300", few, many)
	}
	shops[1].receive()
	shops[1].has("(SELECT count(*), sum(id % 2) FROM line)", "155 155")
}

func TestRoundTripsAtARemoteDoNotGrowWithTransactions(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TABLE product(id int PRIMARY KEY, stock int); CREATE TABLE sale(id int PRIMARY KEY);
		INSERT INTO product SELECT i, 0 FROM generate_series(0, 49) i`).top()
	hq.admin("RESOLVE UPDATE OF stock ON product BY SUM")
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{})
	relay, next := shop.relayed(), 0
	trips := func(sales int) int64 {
		shop.write("UPDATE product SET stock = stock + 1")
		hq.write(fmt.Sprintf(`DO $$ BEGIN FOR i IN %d..%d LOOP
			INSERT INTO sale VALUES(i); UPDATE product SET stock = stock - 1 WHERE id = i %% 50; COMMIT; END LOOP; END $$`, next+1, next+sales))
		next += sales
		hq.send()
		before := relay.RoundTrips()
		shop.receive()
		count := relay.RoundTrips() - before
		n.settle()
		return count
	}
	trips(10) // This prepares the statements.
	if few, many := trips(10), trips(300); many > few+29 {
		t.Errorf("%d round trips for 10 sales, and %d for 300", few, many)
	}
	n.everywhere("(SELECT sum(stock) FROM product) total", "-170")
}
