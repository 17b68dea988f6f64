package sysremote_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

func TestExtractionRefusalsLeaveBothDatabasesAlone(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain + "INSERT INTO t VALUES(1, 'hq')")
	filled := n.database("filled", plain+"INSERT INTO t VALUES(2, 'own')")
	typed := n.database("typed", "CREATE TABLE t(id INTEGER PRIMARY KEY, v INT)")
	fresh := filepath.Join(n.dir, "fresh.db")
	for _, c := range []struct{ remote, target, want string }{
		{"shop", fresh, "set Replace"},
		{"hq", fresh, "cannot be a remote"},
		{"no good", fresh, "cannot name a site"},
		{"depot", hq.path, "own database"},
		{"depot", shop.path, "already the site shop"},
		{"depot", filled.path, "set Existing"},
		{"depot", typed.path, "would alter values"},
	} {
		before := bytes.Join([][]byte{hq.file(), shop.file(), filled.file()}, nil)
		_, err := hq.Extract(t.Context(), c.remote, c.target, sysremote.Extraction{})
		n.refused(err, c.want)
		if _, err := os.Stat(fresh); err == nil || !bytes.Equal(before, bytes.Join([][]byte{hq.file(), shop.file(), filled.file()}, nil)) {
			t.Errorf("%q changed or left a file", c.want)
		}
	}
}

func TestExtractionThatFailsHalfWayCanBeRepeated(t *testing.T) {
	n := newNet(t)
	hq := n.top(plain+"INSERT INTO t VALUES(1, NULL)", sysremote.Setup{})
	strict := n.database("shop", "CREATE TABLE t(id INTEGER PRIMARY KEY, v NOT NULL)")
	_, err := hq.Extract(t.Context(), "shop", strict.path, sysremote.Extraction{})
	n.refused(err, "NOT NULL")
	n.equal(hq.status("shop").Extracted, false)
	strict.write("DROP TABLE t")
	hq.extractInto(strict, sysremote.Extraction{}).has("t", "1 NULL")
}

func TestExistingRows(t *testing.T) {
	for existing, want := range map[sysremote.Existing][3]string{
		sysremote.ReplaceExisting: {"1 a hq; 2 b same", "1; 1", ""},
		sysremote.KeepExisting:    {"1 a hq; 2 b same; 4 d new", "1; 1; 2", "conflict from shop: v = 'own', u = 'z'; conflict from shop: v = 'rival', id = 3, u = 'a'"},
	} {
		t.Run(string(existing), func(t *testing.T) {
			n := newNet(t)
			hq := n.top(unique+"INSERT INTO t VALUES(1, 'a', 'hq'), (2, 'b', 'same'); CREATE TABLE bag(a); INSERT INTO bag VALUES(1), (1)", sysremote.Setup{})
			shop := n.database("shop", `CREATE TABLE T(v, ID INTEGER PRIMARY KEY, u UNIQUE, mine); CREATE TABLE bag(a); INSERT INTO bag VALUES(1), (2);
				INSERT INTO t(id, u, v) VALUES(1, 'z', 'own'), (2, 'b', 'same'), (3, 'a', 'rival'), (4, 'd', 'new')`)
			hq.extractInto(shop, sysremote.Extraction{Existing: existing})
			n.everywhere("(SELECT id, u, v FROM t)", want[0])
			n.everywhere("bag", want[1])
			n.equal(strings.ReplaceAll(strings.ReplaceAll(shop.lost(), ", mine = NULL", ""), "ID", "id"), want[2])
			shop.write("UPDATE t SET mine = 1, v = 'edited' WHERE id = 2")
			n.settle()
			hq.has("t WHERE id = 2", "2 b edited")
		})
	}
}

func TestInitSaysWhatItLeavesOut(t *testing.T) {
	n := newNet(t)
	hq := n.database("hq", plain+"CREATE TABLE Cache_1(a); CREATE VIRTUAL TABLE search USING fts5(body)")
	setup := sysremote.Setup{Name: "HQ", Exclude: []string{"cache_*", "typo"}}
	report, err := sysremote.Init(t.Context(), hq.path, setup, sysremote.Options{})
	n.must(err)
	if caveats := strings.Join(report.Caveats, " "); report.Tables != 2 || !strings.Contains(caveats, "typo") {
		t.Errorf("the report is %+v", report)
	}
	_, err = sysremote.Init(t.Context(), hq.path, setup, sysremote.Options{})
	n.refused(err, "already the site hq")
	hq.open().extract("shop").has("sqlite_master WHERE name = 'Cache_1'", "")
}

func TestOpenRefusesWhatItCannotRead(t *testing.T) {
	n := newNet(t)
	_, err := sysremote.Open(n.database("other", plain).path, sysremote.Options{})
	n.refused(err, "not a dbremote site")
	hq := n.top(plain, sysremote.Setup{})
	hq.write("UPDATE sysremotesite SET format = format + 1")
	_, err = sysremote.Open(hq.path, sysremote.Options{})
	n.refused(err, "upgrade")
}

func TestTwoRemotesCannotShareAnInbox(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(plain)
	_, err := hq.Extract(t.Context(), "depot", n.database("depot", "").path, sysremote.Extraction{Address: "shop"})
	n.refused(err, "shop has the address")
}

func TestExtractingAMiddleSiteAgainSaysThatItsRemotesAreCutOff(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(plain)
	shop.extract("kiosk")
	report, err := hq.Extract(t.Context(), "shop", shop.path, sysremote.Extraction{Replace: true})
	n.must(err)
	if !strings.Contains(report.Caveats[0], "cut off") || !strings.Contains(report.Statements, "GRANT REMOTE TO kiosk") {
		t.Errorf("the report is %q, with %q", report.Caveats, report.Statements)
	}
}
