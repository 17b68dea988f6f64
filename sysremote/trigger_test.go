package sysremote_test

import (
	"fmt"
	"testing"

	"example.org/dbremote/sysremote"
)

const (
	stockTables = `CREATE TABLE stock(item text PRIMARY KEY, qty int CHECK (qty >= 0)); INSERT INTO stock VALUES('rope', 10);
		CREATE TABLE sale(id int PRIMARY KEY, item text); CREATE TABLE trail(qty int);`
	sellOne  = "UPDATE stock SET qty = qty - 1 WHERE item = new.item;"
	leaveQty = "INSERT INTO trail VALUES(new.qty);"
)

// postgresTrigger makes a trigger and its function, which have the same name.
func postgresTrigger(name, when, body string) string {
	return "CREATE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " + body + " RETURN coalesce(new, old); END$$;" +
		"CREATE TRIGGER " + name + " " + when + " FOR EACH ROW EXECUTE FUNCTION " + name + "();"
}

var (
	postgresStock = stockTables + postgresTrigger("sold", "AFTER INSERT ON sale", sellOne) +
		postgresTrigger("moved", "AFTER UPDATE ON stock", leaveQty)
	sqliteStock = stockTables + "CREATE TRIGGER sold AFTER INSERT ON sale BEGIN " + sellOne + " END;" +
		"CREATE TRIGGER moved AFTER UPDATE ON stock BEGIN " + leaveQty + " END;"
)

// sellEverywhere has each site sell one in turn, and requires that each trigger has run once for that.
func (n *net) sellEverywhere(trail string) {
	n.Helper()
	for i, s := range n.sites {
		s.write(fmt.Sprintf("INSERT INTO sale VALUES(%d, 'rope')", i+1))
		n.settle()
	}
	for _, s := range n.sites {
		n.equal(s.name+" "+s.query("SELECT qty FROM stock"), fmt.Sprint(s.name, " ", 10-len(n.sites)))
		n.equal(s.name+" "+s.query("SELECT qty FROM trail ORDER BY qty DESC"), s.name+" "+trail)
		n.equal(s.lost(), "")
	}
}

func TestATriggerRunsOnceInATree(t *testing.T) {
	for name, more := range map[string]string{
		"ordinary": "",
		"always":   "ALTER TABLE sale ENABLE ALWAYS TRIGGER sold",
		"uncopied": "ALTER FUNCTION sold SECURITY DEFINER;" + postgresTrigger("named", "BEFORE INSERT ON sale", "new.id := new.id * 10;"),
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.mixedPair(postgresStock + more)
			shop.extract("van")
			depot := hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
			if depot.extract("truck"); name == "always" {
				depot.write(more)
			}
			n.sellEverywhere("9; 8; 7; 6; 5")
			if name == "uncopied" {
				n.everywhere("sale", "10 rope; 20 rope; 30 rope; 40 rope; 50 rope")
			}
			n.equal(hq.query("SELECT count(*) FROM pg_trigger WHERE tgenabled = 'D'"), "0")
		})
	}
}

func TestKeyChangeUnderATriggerThatAlwaysFires(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(id INT PRIMARY KEY); CREATE TABLE note(v INT); INSERT INTO t VALUES(1); INSERT INTO note VALUES(1), (1)",
		sysremote.Setup{})
	depot := hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
	depot.write("CREATE TABLE gone(id int PRIMARY KEY);" + postgresTrigger("went", "AFTER DELETE ON t", "INSERT INTO gone VALUES(old.id);") +
		postgresTrigger("noted", "AFTER INSERT ON note", "") +
		"ALTER TABLE t ENABLE ALWAYS TRIGGER went; ALTER TABLE note ENABLE ALWAYS TRIGGER noted")
	truck := depot.extract("truck")
	hq.write("UPDATE t SET id = 2; UPDATE note SET v = 2")
	n.everywhere("t", "2")
	n.everywhere("note", "2; 2")
	depot.has("gone", "1")
	truck.has("gone", "1")
}

func TestATriggerOfSQLiteRunsOnceForAPostgresRemote(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(sqliteStock + `CREATE TRIGGER checked BEFORE INSERT ON sale WHEN new.id > 99 BEGIN SELECT RAISE(ROLLBACK, 'no'); END`)
	depot := hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
	n.sellEverywhere("9; 8; 7")
	depot.write("INSERT INTO sale VALUES(4, 'rope'); UPDATE stock SET qty = 20; INSERT INTO sale VALUES(5, 'rope')")
	depot.write("INSERT INTO sale VALUES(100, 'rope')")
	n.everywhere("stock", "rope 19")
	n.everywhere("sale", "1 rope; 2 rope; 3 rope; 4 rope; 5 rope")
	hq.verified("shop", sysremote.VerifyOptions{}, "0 differ")
}

func TestWhatATriggerWritesKeepsItsPlaceAmongTheRemotesChanges(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(postgresStock)
	hq.extract("other")
	shop.write("INSERT INTO sale VALUES(1, 'rope'); UPDATE stock SET qty = 20; INSERT INTO sale VALUES(2, 'rope'); DELETE FROM trail")
	n.everywhere("stock", "rope 19")
	n.everywhere("trail", "9; 19; 20")
}

func TestAChangeThatATriggerRefusesIsHeldAndFiresItWhenRetried(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(postgresStock + "UPDATE stock SET qty = 0; DELETE FROM trail;" +
		postgresTrigger("odd", "BEFORE DELETE ON stock", "RAISE 'never' USING ERRCODE = 'ZZ001';"))
	shop.write("INSERT INTO sale VALUES(1, 'rope')")
	n.everywhere("sale", "")
	hq.write("UPDATE stock SET qty = 5")
	n.must(hq.retryAll())
	n.everywhere("trail", "4; 5")
	shop.write("DELETE FROM stock")
	n.everywhere("stock", "rope 4")
	n.equal(len(hq.exceptions()), 1)
}

func TestARowOutsideTheShareLeavesNothingOfItsTrigger(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", postgresStock).
		top("CREATE PUBLICATION p (TABLE sale WHERE id < 10, TABLE stock); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	hq.extract("shop").write("INSERT INTO sale VALUES(10, 'rope')")
	n.everywhere("stock", "rope 10")
	hq.has("trail", "")
}

func TestTriggersThatChangeOrSkipTheirRow(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(`CREATE TABLE t(id int PRIMARY KEY, v text, version int DEFAULT 0, gone bool DEFAULT false) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE trail(id int); INSERT INTO t(id) VALUES(1), (2);` +
		postgresTrigger("counted", "BEFORE UPDATE ON t", "new.version := old.version + 1;") +
		postgresTrigger("kept", "BEFORE DELETE ON t", "UPDATE t SET gone = true WHERE id = old.id; RETURN NULL;") +
		`CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO trail VALUES(new.id); RETURN NULL; END';
		CREATE CONSTRAINT TRIGGER late AFTER INSERT ON t DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()`)
	other := hq.extract("other")
	shop.write("UPDATE t SET v = 'a' WHERE id = 1; UPDATE t SET v = 'b' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t(id) VALUES(3)")
	n.inStep(hq, "shop", "other")
	for _, s := range []*site{shop, other} {
		s.has("t", "1 b 2 0; 2 NULL 1 1; 3 NULL 0 0")
		s.has("trail", "3")
	}
}

func TestACascadeBesideATriggerKeepsWhatItRemoves(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(`CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE c(id int PRIMARY KEY, p int REFERENCES p ON DELETE CASCADE);
		CREATE TABLE trail(what text); INSERT INTO p VALUES(1); INSERT INTO c VALUES(1, 1);` +
		postgresTrigger("parent", "AFTER DELETE ON p", "INSERT INTO trail VALUES('p');") +
		postgresTrigger("child", "AFTER DELETE ON c", "INSERT INTO trail VALUES('c' || old.id);"))
	hq.write("INSERT INTO c VALUES(2, 1)")
	shop.write("DELETE FROM c; DELETE FROM p")
	shop.send()
	n.everywhere("trail", "c1; c2; p")
	n.everywhere("c", "")
	n.equal(len(hq.exceptions()), 1)
}

func TestATriggerThatARemoteGetsLaterRunsOnce(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(stockTables)
	hq.write(postgresTrigger("sold", "AFTER INSERT ON sale", sellOne))
	shop.write("INSERT INTO sale VALUES(1, 'rope')")
	n.everywhere("stock", "rope 9")
	shop.write("INSERT INTO sale VALUES(2, 'rope')")
	hq.write("ALTER TRIGGER sold ON sale RENAME TO counted")
	n.everywhere("stock", "rope 8")
	n.equal(hq.lost(), "")
}

func TestWhatAReplicaTriggerWritesAtARemoteGoesUp(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(stockTables)
	shop.write(postgresTrigger("sold", "AFTER INSERT ON sale", sellOne) + "ALTER TABLE sale ENABLE REPLICA TRIGGER sold")
	hq.write("INSERT INTO sale VALUES(1, 'rope')")
	n.everywhere("stock", "rope 9")
}

func TestATriggerThatReplacesAnotherDoesNotRepeatItsWork(t *testing.T) {
	const count = "INSERT INTO trail VALUES(1);"
	const lite = "CREATE TRIGGER sold AFTER INSERT ON sale BEGIN " + count + " END"
	for name, c := range map[string]struct{ before, after string }{
		"renamed":  {lite, "DROP TRIGGER sold; CREATE TRIGGER sold2 AFTER INSERT ON sale BEGIN " + count + " END"},
		"replaced": {lite, "DROP TRIGGER sold; CREATE TRIGGER sold2 AFTER INSERT ON sale BEGIN INSERT INTO trail SELECT 1; END"},
		"postgres": {
			postgresTrigger("sold", "AFTER INSERT ON sale", count),
			"DROP FUNCTION sold CASCADE;" + postgresTrigger("sold2", "AFTER INSERT ON sale", count),
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			var hq, shop *site
			if name == "postgres" {
				hq = n.postgres("hq", stockTables+c.before).top()
				shop = hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{}).reopen(nil)
			} else {
				hq, shop = n.pair(stockTables + c.before)
			}
			van := shop.extract("van")
			n.settle()
			shop.write("INSERT INTO sale VALUES(1, 'rope')")
			hq.write(c.after)
			hq.run()
			shop.run()
			van.write("INSERT INTO sale VALUES(2, 'rope')")
			n.everywhere("trail", "1; 1")
			van.write("INSERT INTO sale VALUES(3, 'rope')")
			n.everywhere("trail", "1; 1; 1")
		})
	}
}
