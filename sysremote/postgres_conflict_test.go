package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
)

func TestRowThatTheServerSpellsOtherwiseLeavesNoGhost(t *testing.T) {
	const id = "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'"
	for name, c := range map[string]struct{ schema, insert, then, want string }{
		"key":             {"CREATE TABLE t(k inet PRIMARY KEY)", "'10.0.0.1/32'", "", "10.0.0.1"},
		"key, deleted":    {"CREATE TABLE t(k uuid PRIMARY KEY)", id, "DELETE FROM t", ""},
		"no key":          {"CREATE TABLE t(k uuid)", id, "", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		"no key, updated": {"CREATE TABLE t(k uuid)", id, "UPDATE t SET k = NULL", "NULL"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgres("hq", c.schema).top()
			shop := hq.extract("shop")
			shop.write("INSERT INTO t VALUES(" + c.insert + ")")
			shop.send()
			hq.receive()
			shop.write(c.then + ";")
			n.everywhere("t", c.want)
		})
	}
}

func TestRowRefusedForTheSakeOfOneThatIsUndoneArrivesAfterAll(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE t(id int PRIMARY KEY, nights int4range, EXCLUDE USING gist (nights WITH &&))").top()
	shop := n.postgres("shop", "")
	_, err := hq.Extract(t.Context(), shop.name, shop.path, sysremote.Extraction{})
	n.must(err)
	shop.reopen(nil).write("INSERT INTO t VALUES(2, '[2,4)')")
	hq.write("INSERT INTO t VALUES(1, '[1,3)')")
	n.everywhere("t", "1 [1,3)")
	n.equal(hq.lost()+"/"+shop.lost(), "held from shop: id = 2, nights = '[2,4)'/")
}
