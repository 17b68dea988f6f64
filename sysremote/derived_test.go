package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const (
	notesTable   = "CREATE TABLE note(id INTEGER PRIMARY KEY, body, region, edits DEFAULT 0);"
	contentIndex = "CREATE VIRTUAL TABLE search USING fts5(body, content = note, content_rowid = id);"
	addEntry     = "INSERT INTO search(rowid, body) VALUES(new.id, new.body);"
	retractEntry = "INSERT INTO search(search, rowid, body) VALUES('delete', old.id, old.body);"
	deleteEntry  = "DELETE FROM search WHERE rowid = old.id;"
	stampNote    = "UPDATE note SET edits = edits + 1 WHERE id = new.id;"
)

func noteTriggers(add, remove string) string {
	return "CREATE TRIGGER added AFTER INSERT ON note BEGIN " + add + " END; CREATE TRIGGER removed AFTER DELETE ON note BEGIN " + remove + " END;" +
		"CREATE TRIGGER edited AFTER UPDATE OF body ON note BEGIN " + remove + add + stampNote + " END;"
}

// A keptIndex is one way to keep a full-text index. refresh is what the application runs after its writes.
type keptIndex struct{ schema, refresh string }

const (
	rebuildIndex = "; INSERT INTO search(search) VALUES('rebuild')"
	refillIndex  = "; INSERT INTO search(search) VALUES('delete-all'); INSERT INTO search(rowid, body) SELECT id, body FROM note"
)

var keptIndexes = map[string]keptIndex{
	"content and triggers":     {schema: contentIndex + noteTriggers(addEntry, retractEntry)},
	"content alone":            {contentIndex, rebuildIndex},
	"contentless alone":        {"CREATE VIRTUAL TABLE search USING fts5(body, content = '');", refillIndex},
	"contentless delete alone": {"CREATE VIRTUAL TABLE search USING fts5(body, content = '', contentless_delete = 1);", refillIndex},
	"content in a view": {"CREATE VIEW texts AS SELECT id, lower(body) AS body FROM note;" +
		"CREATE VIRTUAL TABLE search USING fts5(body, content = texts, content_rowid = id);", rebuildIndex},
	"own copy":           {schema: "CREATE VIRTUAL TABLE search USING fts5(body);" + noteTriggers(addEntry, deleteEntry)},
	"contentless":        {schema: "CREATE VIRTUAL TABLE search USING fts5(body, content = '');" + noteTriggers(addEntry, retractEntry)},
	"contentless delete": {schema: "CREATE VIRTUAL TABLE search USING fts5(body, content = '', contentless_delete = 1);" + noteTriggers(addEntry, deleteEntry)},
	"through a view": {schema: "CREATE VIRTUAL TABLE search USING fts5(body); CREATE VIEW entry AS SELECT 1 id, 1 body;" +
		"CREATE TRIGGER entered INSTEAD OF INSERT ON entry BEGIN " + addEntry + " END;" +
		noteTriggers("INSERT INTO entry VALUES(new.id, new.body);", deleteEntry)},
}

// finds requires the rowids that a search gives, and a sound index.
func (s *site) finds(words, want string) {
	s.net.Helper()
	s.net.equal(s.name+": "+s.query("SELECT coalesce(group_concat(rowid, ' '), '') FROM search('"+words+"')"), s.name+": "+want)
	s.write("INSERT INTO search(search, rank) VALUES('integrity-check', 1)")
}

func TestAFullTextIndexIsRightAtEverySite(t *testing.T) {
	for name, index := range keptIndexes {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(notesTable + index.schema + "INSERT INTO note(id, body) VALUES(1, 'herring'), (2, 'cod'), (3, 'eel')" + index.refresh)
			kiosk := hq.join("kiosk", "")
			shop.finds("herring", "1")
			kiosk.finds("herring", "1")
			hq.write("UPDATE note SET body = 'pike' WHERE id = 1; DELETE FROM note WHERE id = 2; INSERT INTO note(id, body) VALUES(4, 'tuna')" + index.refresh)
			shop.write("UPDATE note SET body = 'tuna pie' WHERE id < 3; INSERT INTO note(id, body) VALUES(4, 'held'), (5, 'tuna')" + index.refresh)
			n.settle()
			hq.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR kiosk")
			n.settle()
			for _, s := range n.sites {
				s.finds("tuna", "1 4 5")
				s.finds("herring OR cod OR pike OR held", "")
				s.has("(SELECT edits FROM note WHERE id = 3)", "0")
			}
		})
	}
}

func TestAFullTextIndexHasOnlyTheWordsOfItsShare(t *testing.T) {
	for name, index := range keptIndexes {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(notesTable+index.schema+"INSERT INTO note(id, body, region) VALUES(1, 'herring', 1), (2, 'zzsecret', 2)"+index.refresh,
				"ALTER PUBLICATION everything ALTER TABLE note WHERE region = 1")
			shop.finds("herring OR zzsecret", "1")
			n.equal(strings.Contains(string(shop.file()), "zzsecret"), false)
			hq.write("INSERT INTO note(id, body, region) VALUES(3, 'herring', 1); UPDATE note SET region = 2 WHERE id = 1" + index.refresh)
			n.settle()
			shop.finds("herring", "3")
		})
	}
}

func TestAnIndexOfAnExcludedTableStaysBehind(t *testing.T) {
	for name, index := range keptIndexes {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(plain+notesTable+index.schema+"INSERT INTO note(body) VALUES('zzsecret')"+index.refresh, sysremote.Setup{Exclude: []string{"note"}})
			hq.extract("shop").has("sqlite_master WHERE name LIKE 'search%'", "")
		})
	}
}

func TestANewOrChangedIndexIsFilledAtRemotes(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notesTable + "INSERT INTO note(id, body, region) VALUES(1, 'herring', 'north')")
	shop.write("INSERT INTO note(id, body, region) VALUES(2, 'herring', 'north')")
	hq.write(keptIndexes["own copy"].schema + "INSERT INTO search(rowid, body) SELECT id, body FROM note")
	n.settle()
	hq.finds("herring", "1 2")
	shop.finds("herring", "1 2")
	hq.write("DROP TABLE search; DROP TRIGGER added; DROP TRIGGER removed; DROP TRIGGER edited; CREATE VIRTUAL TABLE search USING fts5(region);" +
		noteTriggers(strings.ReplaceAll(addEntry, "body", "region"), deleteEntry) + "INSERT INTO search(rowid, region) SELECT id, region FROM note")
	n.settle()
	shop.finds("north NOT herring", "1 2")
}

func TestAnIndexOfTwoTablesIsFilledFromBoth(t *testing.T) {
	n := newNet(t)
	hq := n.top("CREATE TABLE tag(note, word);"+plain+notesTable+`CREATE VIRTUAL TABLE search USING fts5(body);
		CREATE TRIGGER tagged AFTER INSERT ON tag BEGIN UPDATE search SET body = body || ' ' || new.word WHERE rowid = new.note; END;
		CREATE TRIGGER added AFTER INSERT ON note WHEN new.region IS NULL BEGIN `+addEntry+` END;
		INSERT INTO note(id, body, region) VALUES(1, 'herring', NULL), (2, 'herring', 'draft'); INSERT INTO tag VALUES(1, 'fish')`,
		sysremote.Setup{Exclude: []string{"t"}})
	for _, s := range []*site{hq.extract("shop"), hq.join("kiosk", "")} {
		s.finds("herring", "1")
		s.finds("fish", "1")
	}
}

func TestAnIndexArrivesThoughItsTriggersWriteAnExcludedTable(t *testing.T) {
	n := newNet(t)
	hq := n.top(notesTable+"CREATE TABLE trail(id); CREATE VIRTUAL TABLE search USING fts5(body);"+
		noteTriggers("INSERT INTO trail VALUES(new.id);"+addEntry, deleteEntry)+"INSERT INTO note(body) VALUES('herring')",
		sysremote.Setup{Exclude: []string{"trail"}})
	shop := hq.extract("shop")
	shop.write("INSERT INTO note(id, body) VALUES(2, 'cod'); UPDATE note SET body = 'herring' WHERE id = 2")
	shop.finds("herring", "1 2")
	shop.has("sqlite_master WHERE sql LIKE '%trail%'", "")
}

func TestATriggerDoesItsOtherWorkWhereItsIndexStaysBehind(t *testing.T) {
	n := newNet(t)
	_, shop := n.pair(notesTable+"CREATE VIRTUAL TABLE search USING fts5(words);"+
		noteTriggers("INSERT INTO search(rowid, words) VALUES(new.id, new.region);", deleteEntry),
		"ALTER PUBLICATION everything ALTER TABLE note (id, body, edits)")
	shop.write("INSERT INTO note(id, body) VALUES(1, 'cod'); UPDATE note SET body = 'herring'")
	shop.has("note", "1 herring 1")
	shop.has("sqlite_master WHERE sql LIKE '%search%'", "")
}

func TestAStaleIndexIsFilledAnew(t *testing.T) {
	for _, name := range []string{"content and triggers", "contentless"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(notesTable + keptIndexes[name].schema + "INSERT INTO note(id, body) VALUES(1, 'herring'), (2, 'cod')")
			hq.write("INSERT INTO search(search) VALUES('delete-all')")
			shop.write("DELETE FROM note WHERE id = 1; INSERT INTO note(id, body) VALUES(3, 'cod')")
			n.settle()
			hq.finds("herring OR cod", "2 3")
			n.equal(hq.lost(), "")
		})
	}
}

func TestALeftOverEntryDoesNotRefuseARow(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notesTable + keptIndexes["own copy"].schema)
	hq.write("INSERT INTO search(rowid, body) VALUES(1, 'old')")
	shop.write("INSERT INTO note(id, body) VALUES(1, 'herring')")
	n.settle()
	hq.finds("herring NOT old", "1")
}

func TestAnIndexFollowsAnUpdateThatItsTriggersDoNotExpect(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notesTable + keptIndexes["own copy"].schema + "DROP TRIGGER edited")
	hq.write("INSERT INTO note(id, body) VALUES(1, 'herring')")
	shop.write("INSERT INTO note(id, body) VALUES(1, 'cod')")
	n.settle()
	shop.finds("herring NOT cod", "1")
}

func TestATriggerRunsOnlyItsWritesToUnreplicatedTables(t *testing.T) {
	n := newNet(t)
	hq := n.top(notesTable+`CREATE TABLE seen(id); CREATE TABLE total(n); INSERT INTO total VALUES(0);`, sysremote.Setup{Exclude: []string{"seen"}})
	shop := hq.extract("shop")
	hq.write(`CREATE TRIGGER counted BEFORE INSERT ON note BEGIN
		SELECT RAISE(IGNORE) WHERE new.body IS NULL; UPDATE total SET n = n + 1; INSERT INTO seen VALUES(new.id); END`)
	shop.write("CREATE TRIGGER counted AFTER INSERT ON note BEGIN SELECT 'its own version'; END")
	n.settle()
	shop.write("INSERT INTO note(id) VALUES(7)")
	n.settle()
	hq.has("(SELECT note.id, seen.id, n FROM note, seen, total)", "7 7 0")

	// For a remote without it, the rest runs too.
	hq.extract("van").write("INSERT INTO note(id, body) VALUES(8, 'cod')")
	n.everywhere("total", "1")
	hq.has("seen", "7; 8")
}

func TestAContentlessIndexOfOtherTextIsNotTakenForATables(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(notesTable + keptIndexes["contentless alone"].schema)
	hq.write("INSERT INTO note(id, body) VALUES(1, '<b>herring</b>'); INSERT INTO search(rowid, body) VALUES(1, 'herring')")
	shop.write("INSERT INTO note(id, body) VALUES(2, '<b>cod</b>')")
	n.settle()
	hq.finds("b", "")
	n.equal(strings.Contains(hq.questions(), "search"), true)
}

func TestAnUpgradeFillsStaleIndexesAnew(t *testing.T) {
	for name, empty := range map[string]string{
		"content alone": "INSERT INTO search(search) VALUES('delete-all')", "own copy": "DELETE FROM search",
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.pair(notesTable + keptIndexes[name].schema + "INSERT INTO note(id, body) VALUES(1, 'herring')")
			hq.write(empty + "; UPDATE sysremotesite SET format = 1")
			n.settle()
			hq.finds("herring", "1")
		})
	}
}

func TestALayerOutsideTheShareIsNotDescribedThere(t *testing.T) {
	n := newNet(t)
	hq := n.top(`CREATE TABLE gpkg_contents(table_name TEXT PRIMARY KEY NOT NULL, max_x);
		CREATE TABLE trees(fid INTEGER PRIMARY KEY, height); CREATE TABLE nests(fid INTEGER PRIMARY KEY, bird);
		INSERT INTO gpkg_contents VALUES('trees', 1), ('Nests', 2)`, sysremote.Setup{Exclude: []string{"nests"}})
	shop := hq.extract("shop")
	shop.has("gpkg_contents", "trees 1")
	hq.write("UPDATE gpkg_contents SET max_x = max_x + 10")
	n.settle()
	shop.has("gpkg_contents", "trees 11")
	hq.admin("ALTER PUBLICATION everything ADD TABLE nests")
	n.settle()
	n.everywhere("gpkg_contents", "Nests 12; trees 11")
	hq.admin("ALTER PUBLICATION everything DROP TABLE trees")
	n.settle()
	status, err := shop.Status()
	n.must(err)
	n.equal(len(status.Problems), 0)
	n.equal(hq.lost()+shop.lost(), "")
}
