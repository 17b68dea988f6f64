package sysremote_test

import (
	"os"
	"path/filepath"
	"testing"

	"example.org/dbremote/sysremote"
)

var numberedTables = `CREATE TABLE note(body, region); CREATE TABLE named(name TEXT PRIMARY KEY, region);
	CREATE TABLE odd(rowid TEXT, region); CREATE TABLE dense(n, region);
	CREATE VIRTUAL TABLE search USING fts5(body, content = note);
	CREATE TRIGGER indexed AFTER INSERT ON note BEGIN INSERT INTO search(rowid, body) VALUES(new.rowid, new.body); END;` +
	series(300) + `INSERT INTO note(rowid, body, region) SELECT i * 3, 'word' || i, i % 2 FROM n;
	INSERT INTO named(rowid, name, region) SELECT 1000 - rowid, body, region FROM note;
	INSERT INTO dense SELECT rowid, rowid < 600 FROM note;
	INSERT INTO odd(_rowid_, rowid, region) VALUES(-5, 'a', 1), (0, 'b', 1), (7, 'c', 0), (9223372036854775807, 'd', 1)`

func (s *site) join(name, schema string) *site {
	n, file := s.net, filepath.Join(s.net.dir, "invitation")
	_, err := s.Invite(n.Context(), name, file, sysremote.InviteOptions{})
	n.must(err)
	text, err := os.ReadFile(file)
	n.must(err)
	remote := n.database(name, schema)
	_, err = sysremote.Join(n.Context(), remote.path, sysremote.Joining{Invitation: string(text), KeepExisting: true}, sysremote.Options{Clock: n})
	n.must(err)
	remote.open()
	n.settle()
	return remote
}

func TestANewRemoteKeepsHiddenRowids(t *testing.T) {
	for name, enroll := range map[string]func(*site) *site{
		"extract": func(hq *site) *site { return hq.extract("shop") },
		"join":    func(hq *site) *site { return hq.join("shop", "") },
	} {
		for _, where := range []string{"", " WHERE region = 1"} {
			t.Run(name+where, func(t *testing.T) {
				n := newNet(t)
				hq := n.top(numberedTables, sysremote.Setup{Empty: where != ""})
				if where != "" {
					hq.admin("CREATE PUBLICATION p (TABLE note" + where + ", TABLE named" + where + ", TABLE odd" + where + ", TABLE dense" + where +
						"); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
				}
				shop := enroll(hq)
				for _, table := range []string{"note", "named", "odd", "dense"} {
					all := "SELECT _rowid_, * FROM " + table
					n.equal(shop.query(all+" ORDER BY 1"), hq.query(all+where+" ORDER BY 1"))
				}
				n.equal(shop.query("SELECT rowid, body FROM search('word7')"), "21 word7")
			})
		}
	}
}

func TestARowidThatIsTakenAtAJoiningRemoteCostsNoRow(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE t(n);"+series(100)+"INSERT INTO t SELECT i FROM n", sysremote.Setup{})
	shop := hq.join("shop", "CREATE TABLE t(n); INSERT INTO t(rowid, n) VALUES(50, 0)")
	n.equal(shop.query("SELECT count(*), count(DISTINCT n), sum(rowid = n) FROM t")+shop.lost()+hq.lost(), "101 101 49")
}
