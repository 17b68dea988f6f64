package sysremote_test

import (
	"strings"
	"testing"
)

func TestARenamedTypeIsNoticedByItself(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair("CREATE TYPE mood AS ENUM ('calm', 'glad'); CREATE TABLE t(id int PRIMARY KEY, m mood)")
	n.settle()
	hq.write("ALTER TYPE mood RENAME TO feeling")
	shop.write("INSERT INTO t VALUES(1, 'glad')")
	n.settle()
	n.must(hq.stopped())
	n.must(shop.stopped())
	shop.write("INSERT INTO t VALUES(2, 'calm')")
	n.settle()
	n.equal(hq.query("SELECT m::text FROM t WHERE id = 2"), "calm")
	n.equal(shop.content("t"), hq.content("t"))
}

func TestATimeThatTheServerRespellsIsNoConflict(t *testing.T) {
	for _, written := range []string{"2024-02-29 13:05:06.1234567", "2024-02-29 24:00:00"} {
		t.Run(written, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.mixedPair("CREATE TABLE t(id int PRIMARY KEY, at timestamp)")
			shop.write("INSERT INTO t VALUES(1, '" + written + "')")
			shop.send()
			hq.receive()
			shop.write("UPDATE t SET at = '2025-01-01 00:00:00'")
			n.settle()
			n.equal(hq.query("SELECT at::text FROM t"), "2025-01-01 00:00:00")
			n.noExceptions()
		})
	}
}

func TestAPartThatWouldBeRoundedIsHeld(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(`CREATE DOMAIN price AS numeric(6,2); CREATE TYPE band AS RANGE (subtype = price);
		CREATE TYPE "Line" AS (gone int, note text, cost numeric(6,2), at timestamptz(0)); ALTER TYPE "Line" DROP ATTRIBUTE gone;
		CREATE TYPE bill AS (lines "Line"[], paid boolean);
		CREATE TABLE t(id int PRIMARY KEY, prices price[], line "Line", bill bill, bands band_multirange);
		INSERT INTO t VALUES(1, '{1.5}', '(a,1,)', ROW(ARRAY[ROW('"x", \', 2, '2024-02-29')::"Line"], true), '{[1,2.5)}')`)
	shop.write(`INSERT INTO t SELECT 2, prices, line, bill, bands FROM t`)
	n.settle()
	n.noExceptions()
	n.equal(hq.query("SELECT count(*) FROM t a JOIN t b USING (prices, line, bill, bands)"), "4")
	for i, write := range []string{
		"INSERT INTO t(id, prices) VALUES(3, '{1.005}')",
		"INSERT INTO t(id, line) VALUES(4, '(a,1,2024-02-29 04:05:06.5)')",
		"INSERT INTO t(id, bill) SELECT 5, replace(bill, '2.00', '2.001') FROM t WHERE id = 1",
		"INSERT INTO t(id, bands) VALUES(6, '{[1,2.555)}')",
		"UPDATE t SET line = '(a,1.001,)' WHERE id = 1",
	} {
		shop.write(write)
		n.settle()
		n.equal(len(hq.exceptions()), i+1)
	}
	n.equal(hq.query("SELECT id, line::text FROM t ORDER BY id"), "1 (a,1.00,); 2 (a,1.00,)")
}

func TestAChangedCompositeTypeIsCheckedByItsNewFields(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TYPE pair AS (a int, b numeric(6,2)); CREATE TABLE t(id int PRIMARY KEY, p pair)")
	shop.write("INSERT INTO t VALUES(1, '(1,1.25)')")
	n.settle()
	hq.write("ALTER TYPE pair DROP ATTRIBUTE a, ADD ATTRIBUTE c numeric(6,1)")
	n.settle()
	shop.write("INSERT INTO t VALUES(2, '(1.25,1.5)')")
	n.settle()
	shop.write("INSERT INTO t VALUES(3, '(1,1.25)')")
	n.settle()
	n.equal(hq.query("SELECT id, p::text FROM t ORDER BY id"), "1 (1.25,); 2 (1.25,1.5)")
	n.equal(len(hq.exceptions()), 1)
}

func TestAProcedureIsNotGivenARoundedPart(t *testing.T) {
	n := targetNet{net: newNet(t), served: true}
	procedure := strings.Replace(n.procedure("a, b", "0", ""), "b text)", "b price[])", 1)
	hq, shop := n.targeted(people, asProcedure, "CREATE DOMAIN price AS numeric(6,2);"+procedure)
	hq.then("INSERT INTO t VALUES(1, 'exact', '{1.25}'), (2, 'rounded', '{1.255}')")
	n.equal(shop.calls(), "16 000 ->1 exact")
	n.equal(len(shop.exceptions()), 1)
}
