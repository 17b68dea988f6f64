package sysremote_test

import (
	"fmt"
	"testing"
)

// bookings are ways to keep two rows of t from having the same hours. The foreign key has the agent turn triggers off.
var bookings = map[string]string{
	"immediate":                bookingTable + ", EXCLUDE USING gist (hours WITH &&))",
	"checked by the server":    "CREATE TABLE t(id int PRIMARY KEY, hours int4range, EXCLUDE USING gist (hours WITH &&) DEFERRABLE)",
	"with triggers off":        bookingTable + ", EXCLUDE USING gist (hours WITH &&) WHERE (id > 0) DEFERRABLE)",
	"unique in a partition":    partitionedBookings + "ALTER TABLE low ADD UNIQUE (hours) DEFERRABLE",
	"exclusion in a partition": partitionedBookings + "ALTER TABLE low ADD EXCLUDE USING gist ((hours * '[0,)') WITH &&) DEFERRABLE",
}

const (
	bookingTable        = "CREATE TABLE guest(id int PRIMARY KEY); CREATE TABLE t(id int PRIMARY KEY, hours int4range, guest int REFERENCES guest"
	partitionedBookings = bookingTable + `) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (1000);
		CREATE TABLE high PARTITION OF t DEFAULT;`
	twoBookings = "; INSERT INTO t VALUES(1, '[1,2)'), (2, '[2,3)')"
)

func (n *net) booked(want string) {
	n.Helper()
	n.settle()
	for _, s := range n.sites {
		n.equal(s.name+": "+s.query("SELECT id, lower(hours) FROM t ORDER BY id"), s.name+": "+want)
	}
}

func TestOverlapsAreHeldAndSwapsApply(t *testing.T) {
	for name, schema := range bookings {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.postgresPair(schema + twoBookings)
			swap := "UPDATE t SET hours = int4range(3 - lower(hours), 4 - lower(hours)) WHERE id < 3"
			if name == "immediate" {
				swap = `UPDATE t SET hours = int4range(lower(hours) + 20, upper(hours) + 20) WHERE id < 3;
					UPDATE t SET hours = int4range(23 - lower(hours), 24 - lower(hours)) WHERE id < 3`
			}
			hq.write("INSERT INTO t VALUES(3, '[9,11)')")
			shop.write(swap)
			shop.write("INSERT INTO t VALUES(4, '[9,11)')")
			hq.send()
			shop.receive()
			n.equal(shop.query("SELECT count(*) FROM t WHERE hours = '[9,11)'"), "1")
			n.booked("1 2; 2 1; 3 9")
			n.equal(len(hq.exceptions()), 1)
			hq.write(swap)
			n.booked("1 1; 2 2; 3 9")
			n.equal(shop.lost(), "")
		})
	}
}

func TestAnswersThatOverlapEachOtherArrive(t *testing.T) {
	for _, name := range []string{"immediate", "with triggers off"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.postgresPair(bookings[name] + twoBookings)
			hq.write("INSERT INTO t VALUES(3, '[9,11)')")
			shop.write("UPDATE t SET hours = '[10,12)' WHERE id = 1")
			shop.write("UPDATE t SET hours = '[1,2)' WHERE id = 2")
			shop.send()
			n.booked("1 1; 2 2; 3 9")
			n.equal(shop.lost(), "")
		})
	}
}

func TestOverlapAmongManyRowsIsFoundInItsPartitionOnly(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(bookings["exclusion in a partition"])
	shop.write("INSERT INTO t VALUES(999, '[500,501)'), (2000, '[7,8)')")
	hq.write("INSERT INTO t SELECT i, int4range(i, i + 1) FROM generate_series(1, 600) i")
	hq.send()
	shop.receive()
	n.equal(shop.query("SELECT count(*) FROM t WHERE hours = '[500,501)'"), "1")
	n.equal(shop.query("SELECT count(*) FROM t WHERE hours = '[7,8)'"), "2")
}

func TestOverlapThatIsCommittedDuringApplyIsFound(t *testing.T) {
	for _, name := range []string{"immediate", "checked by the server", "with triggers off"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.postgresPair(bookings[name])
			shop.write("INSERT INTO t VALUES(2, '[10,12)')")
			shop.send()
			hq.reopen(onTask("Applying", 1, func() { hq.write("INSERT INTO t VALUES(1, '[9,11)')") }))
			n.equal(hq.receive().Held, 1)
			n.booked("1 9")
		})
	}
}

func TestOverlapsThatAnEarlierReleaseLeftStopNothing(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(bookings["with triggers off"] + twoBookings + "; INSERT INTO guest VALUES(1)")
	hq.write("SET LOCAL session_replication_role = replica; INSERT INTO t VALUES(3, '[1,2)')")
	shop.write("UPDATE t SET guest = 1 WHERE id = 1")
	shop.write("INSERT INTO t VALUES(4, '[4,5)'), (5, '[5,6)'); UPDATE t SET hours = int4range(9 - id, 10 - id) WHERE id > 3")
	shop.send()
	n.equal(fmt.Sprint(hq.receive().Held, " ", hq.query("SELECT count(*), count(guest) FROM t")), "0 5 1")
}
