package sysremote_test

import "testing"

// A remote skips the restatement of a row that it has changed, so it must get another even if nothing of the change is left.
func TestARowIsRestatedAfterAnUpdateOfOnlyADroppedColumn(t *testing.T) {
	for script, want := range map[string]string{
		"ALTER TABLE t ADD c; UPDATE t SET c = 7":                                            "1 b 7",
		"CREATE TABLE n(k PRIMARY KEY, b NOT NULL); DROP TABLE t; ALTER TABLE n RENAME TO t": "",
	} {
		t.Run(want, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE t(k PRIMARY KEY, a, b); INSERT INTO t VALUES(1, 'a', 'b')")
			shop.write("UPDATE t SET a = 'offline'")
			hq.write("ALTER TABLE t DROP a")
			hq.admin("-- nothing")
			hq.write(script)
			hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR shop")
			hq.run()
			n.settle()
			n.everywhere("t", want)
		})
	}
}
