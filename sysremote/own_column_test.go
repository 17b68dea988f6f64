package sysremote_test

import "testing"

const withCodes = "CREATE TABLE t(id INTEGER PRIMARY KEY, code NOT NULL UNIQUE, a); INSERT INTO t VALUES(1, 'x', 'a1'), (2, 'y', 'a2')"

func TestOwnValuesAreKeptWhenARowMakesWay(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(withCodes)
	shop.write("ALTER TABLE t ADD note; UPDATE t SET note = 'mine', code = 'z' WHERE id = 1")
	hq.write("UPDATE t SET code = 'z' WHERE id = 2")
	hq.send()
	n.equal(shop.receive().Held, 1)
	n.settle()
	n.must(shop.retryAll())
	shop.has("t", "1 x a1 mine; 2 z a2 NULL")
}

func TestOwnValuesAreKeptWhenAUniqueIndexArrives(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(withCodes)
	shop.write("ALTER TABLE t ADD note; UPDATE t SET a = 'late'; UPDATE t SET a = 'later', note = 'mine' WHERE id = 1")
	hq.write("CREATE UNIQUE INDEX by_both ON t(a, code)")
	hq.send()
	n.equal(shop.receive().Held, 1)
	n.settle()
	n.must(shop.retryAll())
	shop.has("t", "1 x later mine; 2 y late NULL")
}

func TestOwnValuesAreKeptWhenAnInsertIsHeld(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(withCodes)
	shop.write("ALTER TABLE t ADD note; INSERT INTO t VALUES(3, 'z', 'a1', 'mine')")
	hq.write("CREATE TRIGGER refuse BEFORE INSERT ON t BEGIN SELECT raise(ABORT, 'closed'); END")
	n.settle()
	shop.has("t", "1 x a1 NULL; 2 y a2 NULL")
	hq.write("DROP TRIGGER refuse")
	n.must(hq.retryAll())
	n.settle()
	n.must(shop.retryAll())
	shop.has("t", "1 x a1 NULL; 2 y a2 NULL; 3 z a1 mine")
}

func TestAnOwnTableThatCannotBeWrittenMattersOnceATriggerMayFillIt(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair(withCodes)
	shop.write("CREATE TABLE own(x REAL); CREATE INDEX rounded ON own(round(x))")
	n.settle()
	n.equal(shop.questions(), "")
	shop.write("CREATE TRIGGER fill AFTER INSERT ON t BEGIN INSERT INTO own VALUES(new.id); END")
	n.settle()
	n.contains(shop.questions(), "the table own is not replicated, and does not follow other sites' changes")
}
