package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const (
	ownText  = "CREATE VIRTUAL TABLE memo USING fts5(title, words);"
	ownBoxes = "CREATE VIRTUAL TABLE box USING rtree(id, low, high, +label);"
	memos    = "(SELECT rowid, * FROM memo)"
)

func TestVirtualTablesWithTheirOwnRowsAreReplicated(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain + ownText + ownBoxes + "INSERT INTO memo VALUES('a', 'herring'), ('b', 'cod'); INSERT INTO box VALUES(7, 0.5, 1.5, 'x')")
	kiosk := hq.join("kiosk", "")
	shop.write("UPDATE memo SET words = 'tuna' WHERE rowid = 1; INSERT INTO box VALUES(3, 2.5, 3.5, 'y'); UPDATE box SET high = 2.5 WHERE id = 7")
	hq.write("DELETE FROM memo WHERE rowid = 2; INSERT INTO memo(rowid, title) VALUES(9, 'c')")
	n.settle()
	n.everywhere(memos, "1 a tuna; 9 c NULL")
	n.everywhere("box", "3 2.5 3.5 y; 7 0.5 2.5 x")
	kiosk.has("memo('tuna')", "a tuna")
	kiosk.write("DELETE FROM box WHERE id = 7; INSERT INTO box VALUES(4, 0.1, 0.3, 'z')")
	n.settle()
	n.everywhere("box", kiosk.query("SELECT * FROM box ORDER BY 1"))
	n.equal(hq.lost(), "")
}

func TestTwoSitesPickTheSameRowidInAVirtualTable(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain + ownText + ownBoxes)
	hq.write("INSERT INTO memo(title) VALUES('a'); INSERT INTO box VALUES(NULL, 1, 1, 'a')")
	shop.write("INSERT INTO memo(title) VALUES('b'), ('c'); INSERT INTO box VALUES(NULL, 2, 2, 'b')")
	shop.run()
	shop.write("UPDATE memo SET words = 'edited' WHERE title = 'b'; INSERT INTO memo(title) VALUES('d')")
	n.settle()
	n.everywhere("memo", "a NULL; b edited; c NULL; d NULL")
	n.everywhere(memos, hq.query("SELECT rowid, * FROM memo"))
	n.everywhere("(SELECT id, label FROM box)", "1 a; 2 b")
}

func TestAVirtualTableFollowsItsSchema(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	hq.write(ownText + "INSERT INTO memo VALUES('a', 'herrings')")
	n.settle()
	shop.write("INSERT INTO memo VALUES('b', 'eels')")
	hq.write(`CREATE VIRTUAL TABLE next USING fts5(title, words, tag, tokenize = porter);
		INSERT INTO next(rowid, title, words, tag) SELECT rowid, *, 'new' FROM memo; DROP TABLE memo; ALTER TABLE next RENAME TO memo`)
	n.settle()
	n.everywhere("memo('herring OR eel')", "a herrings new; b eels NULL")
	hq.write("DROP TABLE memo")
	n.settle()
	n.everywhere("sqlite_master WHERE name LIKE 'memo%'", "")
}

func TestAVirtualTableTakesFiltersAndColumnLists(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(ownText+"INSERT INTO memo VALUES('a', 'zzsecret'), ('b', 'zzsecret')",
		"ALTER PUBLICATION everything ALTER TABLE memo (rowid, title) WHERE title <> 'b'")
	hq.write("INSERT INTO memo VALUES('c', 'zzsecret')")
	n.settle()
	shop.has(memos, "1 a; 3 c")
	n.equal(strings.Contains(string(shop.file()), "zzsecret"), false)
}

func TestAVirtualTableThatMayIndexKeptBackRowsIsKeptBack(t *testing.T) {
	const schema = notesTable + ownText + "INSERT INTO note(body) VALUES('zzsecret'); INSERT INTO memo(words) VALUES('a zzsecret');" +
		"CREATE TABLE session(k PRIMARY KEY)"
	for name, c := range map[string]struct {
		exclude   []string
		statement string
		kept      bool
	}{
		"excluded":  {exclude: []string{"note"}, kept: true},
		"filtered":  {statement: "ALTER PUBLICATION everything ALTER TABLE note WHERE region = 1", kept: true},
		"unrelated": {exclude: []string{"session"}},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(schema, sysremote.Setup{Exclude: c.exclude})
			if c.statement != "" {
				hq.admin(c.statement)
			}
			n.equal(strings.Contains(string(hq.extract("shop").file()), "zzsecret"), !c.kept)
			n.equal(strings.Contains(hq.questions(), "memo"), c.kept)
		})
	}
}

func TestAnIndexThatCannotBeKeptNeedsAPerson(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notesTable)
	hq.write("CREATE VIRTUAL TABLE search USING fts5(words, content = '')")
	shop.write("INSERT INTO note(body) VALUES('herring')")
	n.settle()
	hq.has("(SELECT body FROM note)", "herring")
	n.equal(strings.Contains(hq.questions(), "search"), true)
	hq.admin("ALTER PUBLICATION everything DROP TABLE search")
	n.equal(hq.questions(), "")
}

func TestAVirtualTableWaitsUntilAnInvitedRemoteCanTakeIt(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(plain + ownText + "INSERT INTO memo VALUES('a', 'herring')")
	kiosk := hq.join("kiosk", "")
	kiosk.has(memos, "1 a herring")
	n.equal(hq.status("kiosk").Advice, "")

	hq.write(`UPDATE sysremotesite SET revision = revision + 1, fingerprint = '', catalog = replace(catalog, '"upgraded":true', '"upgraded":false')`)
	hq.send()
	n.equal(strings.Contains(hq.status("kiosk").Advice, "It is not sent memo"), true)
	n.everywhere(memos, "1 a herring")
	n.equal(hq.status("kiosk").Advice, "")
}
