package sysremote_test

import "testing"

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
