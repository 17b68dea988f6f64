package sysremote_test

import "testing"

func TestATruncateInATriggerThatRunsForARemoteIsReplicated(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(plainTable + `CREATE TABLE latest(id int PRIMARY KEY); INSERT INTO latest VALUES(0);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN TRUNCATE latest; INSERT INTO latest VALUES(new.id); RETURN new; END';
		CREATE TRIGGER note AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note()`)
	n.settle()
	shop.write("INSERT INTO t VALUES(1, 'a')")
	n.everywhere("latest", "1")
	n.inStep(hq, "shop")
}
