package sysremote_test

import (
	"fmt"
	"testing"
)

// The consolidated site searches a long log for a few rows, and indexes all of it for many. Both must come to the same.
func TestChangesThatCrossALoadMeetWhatItDidToTheirRows(t *testing.T) {
	const schema = `CREATE TABLE t(id INTEGER PRIMARY KEY, code TEXT UNIQUE, v); CREATE TABLE line(id INTEGER PRIMARY KEY, code REFERENCES t(code));
		CREATE TABLE loose(k TEXT PRIMARY KEY, v); INSERT INTO loose VALUES(NULL, 0);`
	for name, others := range map[string]int{"few": 0, "many": 6000} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(schema + series(7000) + "INSERT INTO t SELECT i, 'c' || i, 0 FROM n")
			depot := hq.extract("depot")
			hq.write(`UPDATE t SET id = -1 WHERE id = 1; UPDATE t SET v = 1; UPDATE loose SET v = 1; UPDATE t SET v = 0; UPDATE loose SET v = 0;
				UPDATE t SET id = -11 WHERE id = -1; DELETE FROM t WHERE id IN (2, 3); INSERT INTO t VALUES(-3, 'c3', 0)`)
			hq.run()
			shop.write(fmt.Sprintf(`UPDATE t SET v = 5 WHERE id > 7000 - %d; UPDATE t SET v = 7 WHERE id IN (1, 2, 4);
				UPDATE loose SET v = 7; INSERT INTO line VALUES(1, 'c3')`, others))
			depot.write("UPDATE t SET v = 8 WHERE id = 5")
			shop.send()
			depot.send()
			n.settle()
			n.everywhere("(SELECT id, v FROM t WHERE id <= 5 ORDER BY id)", "-11 7; -3 0; 4 7; 5 8")
			n.everywhere("(SELECT count(*) FROM t WHERE v = 5)", fmt.Sprint(others))
			n.everywhere("loose", "NULL 7")
			n.equal(hq.lost(), "conflict from shop: v = 7; held from shop: id = 1, code = 'c3'")
		})
	}
}
