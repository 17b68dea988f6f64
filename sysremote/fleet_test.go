package sysremote_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/sysremote/internal/message"
)

const (
	tillSchema = `CREATE TABLE product(id INTEGER PRIMARY KEY, stock INT, photo);
		CREATE TABLE offer(id INTEGER PRIMARY KEY, region INT);
		CREATE TABLE sale(id INTEGER PRIMARY KEY, shop INT);
		CREATE TABLE line(id INTEGER PRIMARY KEY, sale INT REFERENCES sale);
		INSERT INTO product VALUES(1, 0, NULL), (2, 0, NULL), (3, 0, NULL)`
	endTransaction = "INSERT INTO sysremotecommit DEFAULT VALUES;"
)

// tills returns shops that all have the products, that have the offers of one of two regions, and that have their own sales.
// Each subscribes by its value in shares.
func tills(n *net, statements string, shares ...int) (hq *site, shops []*site) {
	hq = n.top(tillSchema, sysremote.Setup{Empty: true})
	script := `CREATE PUBLICATION sales (TABLE product, TABLE sale SUBSCRIBE BY shop, TABLE line FOLLOWS sale);
		CREATE PUBLICATION offers (TABLE offer SUBSCRIBE BY region); RESOLVE UPDATE OF stock ON product BY SUM;`
	for i, share := range shares {
		script += fmt.Sprintf(`GRANT REMOTE TO shop%d; CREATE SUBSCRIPTION TO sales (%d) FOR shop%[1]d;
			CREATE SUBSCRIPTION TO offers (%[3]d) FOR shop%[1]d;`, i, share, share%2)
	}
	hq.admin(script + statements)
	for i := range shares {
		shops = append(shops, hq.extract("shop"+strconv.Itoa(i)))
	}
	return hq, shops
}

func sell(id, shop, product int) string {
	return fmt.Sprintf(`INSERT INTO sale VALUES(%d, %d); UPDATE product SET stock = stock - 1 WHERE id = %d;
		INSERT INTO line VALUES(%[1]d, %[1]d);`, id, shop, product) + endTransaction
}

func (s *site) hasShareOf(hq *site, share int) {
	s.net.Helper()
	for table, where := range map[string]string{
		"product": "true", "offer": "region = %d %% 2", "sale": "shop = %d", "line": "sale IN (SELECT id FROM sale WHERE shop = %d)",
	} {
		if table != "product" {
			where = fmt.Sprintf(where, share)
		}
		s.has(table, hq.query("SELECT * FROM "+table+" WHERE "+where+" ORDER BY 1"))
	}
}

func TestFleetSellsAtRandom(t *testing.T) {
	for name, statements := range map[string]string{
		"one channel":    "",
		"small messages": "ALTER REMOTE shop0 MAX MESSAGE 1000; ALTER REMOTE shop1 MAX MESSAGE 1000; ALTER REMOTE shop2 MAX MESSAGE 1000",
		"two channels":   "CREATE CHANNEL stock (TABLE product)",
		"a group":        "CREATE CHANNEL stock (TABLE product); CREATE MCG g (CHANNEL main, CHANNEL stock) SYNCHMODE ATOMIC",
	} {
		t.Run(name, func(t *testing.T) {
			n, shares := newNet(t), []int{0, 1, 2, 3, 3}
			hq, shops := tills(n, statements, shares...)
			random, sold := rand.New(rand.NewPCG(1, uint64(len(name)))), 0
			for round := range 8 {
				var script string
				for range random.IntN(6) {
					sold++
					script += fmt.Sprintf("INSERT INTO offer VALUES(%d, %d);", sold, random.IntN(2))
					script += sell(sold, random.IntN(4), 1+random.IntN(3))
					if random.IntN(4) == 0 {
						script += fmt.Sprintf("UPDATE sale SET shop = (shop + 1) %% 4 WHERE id = %d;", 1+random.IntN(sold))
					}
				}
				hq.write(script + fmt.Sprintf("UPDATE product SET photo = hex(randomblob(%d)) WHERE id = 1", round*100))
				for i, shop := range shops {
					for range random.IntN(4) {
						sold++
						shop.write(sell(sold, shares[i], 1+random.IntN(3)))
					}
					if random.IntN(4) > 0 {
						shop.run()
					}
				}
				hq.run()
			}
			n.settle()
			n.equal(hq.query("SELECT -sum(stock), (SELECT count(*) FROM line) FROM product"), fmt.Sprint(sold, sold))
			for i, shop := range shops {
				shop.hasShareOf(hq, shares[i])
			}
			n.equal(hq.query("SELECT (SELECT count(*) FROM sysremotelog), (SELECT count(*) FROM sysremotesegment)"), "0 0")
		})
	}
}

func TestCommonTablesAreLoggedOnceAndStayInOrder(t *testing.T) {
	n, shares := newNet(t), []int{0, 1, 2, 3, 4, 5}
	hq, shops := tills(n, "", shares...)
	arrivals := "CREATE TABLE arrived(id);"
	for _, table := range []string{"product", "offer", "sale"} {
		arrivals += fmt.Sprintf("CREATE TRIGGER note_%s AFTER INSERT ON %[1]s BEGIN INSERT INTO arrived VALUES(new.id); END;", table)
	}
	shops[1].write(arrivals)
	n.settle()

	// The last transaction is longer than a block.
	const photos, photoBytes = 120, 8000
	var script strings.Builder
	var want []string
	for i := 1; i <= photos; i++ {
		id := 10 * i
		fmt.Fprintf(&script, "INSERT INTO sale VALUES(%d, %d); INSERT INTO product VALUES(%d, 0, randomblob(%d));",
			id, i%6, id+1, photoBytes)
		fmt.Fprintf(&script, "INSERT INTO offer VALUES(%d, %d); INSERT INTO sale VALUES(%d, 1);", id+2, i%2, id+3)
		for j, arrives := range []bool{i%6 == 1, true, i%2 == 1, true} {
			if arrives {
				want = append(want, strconv.Itoa(id+j))
			}
		}
		if i <= 60 {
			script.WriteString(endTransaction)
		}
	}
	const applied = "SELECT transactions_applied FROM sysremoteuser"
	before, _ := strconv.Atoi(shops[1].query(applied))
	hq.write("BEGIN;" + script.String() + "COMMIT")
	hq.run()
	n.equal(hq.query(fmt.Sprintf("SELECT sum(length(block)) < %d * 1.05 FROM sysremotelog", photos*photoBytes)), 1)
	n.settle()
	n.equal(shops[1].query("SELECT id FROM arrived ORDER BY rowid"), strings.Join(want, "; "))
	n.equal(shops[1].query(applied), before+61)
	for i, shop := range shops {
		shop.hasShareOf(hq, shares[i])
	}
}

func TestRemotesThatAreAppliedTogetherShareBlocks(t *testing.T) {
	for name, shares := range map[string][]int{"a share each": {0, 1, 2, 3, 4, 5, 6, 7}, "one share": {0, 0, 0, 0, 0, 0, 0, 0}} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shops := tills(n, "", shares...)
			n.equal(hq.send(), 0) // All were granted before the first was extracted, so no ids were dealt anew.
			for i, shop := range shops {
				shop.write(sell(i, shares[i], 1))
				shop.run()
				// It has yet to be sent, and must be added to each stock that arrives.
				shop.write(sell(100+i, shares[i], 1))
			}
			hq.run()
			// Each gets what came before its turn, the answer to its own sale, and what came after.
			n.equal(hq.query("SELECT max(n) FROM (SELECT count(*) AS n FROM sysremotequeue GROUP BY user_name)"), 3)
			for _, shop := range shops {
				shop.receive()
				n.equal(shop.query("SELECT stock FROM product WHERE id = 1"), -len(shops)-1)
			}
			n.everywhere("product", "1 -16 NULL; 2 0 NULL; 3 0 NULL")
		})
	}
}

func TestRemoteThatStopsHoldsUpNoOtherInItsBatch(t *testing.T) {
	n, shares := newNet(t), []int{0, 1, 2, 3, 4}
	hq, shops := tills(n, "", shares...)
	for i, shop := range shops {
		shop.write(sell(i, i, 1))
		shop.run()
	}
	_, err := hq.Receive(n.Context(), dataOf(hq.take()))
	n.must(err)
	hq.write("UPDATE sysremoteinbox SET payload = zeroblob(length(payload)) WHERE user_name = 'shop2'")
	n.equal(hq.receive().Changes, 12)
	n.refused(hq.stopped(), "cannot be read")
	hq.send()
	for _, i := range []int{0, 1, 3, 4} {
		shops[i].receive()
		shops[i].hasShareOf(hq, i)
	}
}

func TestRemotesOfTheFirstReleaseGetBlocksOfOneSegment(t *testing.T) {
	n := newNet(t)
	hq, shops := tills(n, "", 0, 1, 2, 3)
	n.Sleep(time.Minute)
	for _, shop := range shops[:2] {
		n.must(shop.Confirm(n.Context(), "hq"))
		shop.send()
		hq.apply(hq.resealed(shop.name, func(m *message.Message) { m.Upgraded = false })...)
	}
	hq.write(sell(0, 0, 1) + sell(1, 1, 1) + sell(2, 2, 1) + sell(3, 3, 1))
	hq.send()
	n.equal(hq.query("SELECT DISTINCT user_name FROM sysremotequeue JOIN sysremotesegment USING (block) ORDER BY 1"), "shop2; shop3")
	for i, shop := range shops {
		shop.receive()
		shop.hasShareOf(hq, i)
	}
}

func TestRemoteCrossesSegmentsThatAreStoredInPieces(t *testing.T) {
	n, shares := newNet(t), []int{0, 1}
	hq, shops := tills(n, "", shares...)
	hq.write("BEGIN; INSERT INTO sale VALUES(1, 0); INSERT INTO product VALUES(4, 0, randomblob(1200000)); COMMIT")
	shops[0].write(sell(2, 0, 1))
	shops[0].run()
	hq.run()
	n.equal(hq.query("SELECT id FROM sale ORDER BY 1"), "1; 2")
	n.settle()
	n.equal(shops[1].query("SELECT sum(stock), sum(length(photo)) FROM product"), "-1 1200000")
}
