package simulator

import (
	"fmt"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const brawlSchema = `
CREATE TABLE t(id INTEGER PRIMARY KEY, u UNIQUE, a, b);
CREATE TABLE firm(id TEXT COLLATE NOCASE PRIMARY KEY, u NOT NULL UNIQUE, a);
CREATE TABLE line(id INTEGER PRIMARY KEY, t REFERENCES t ON UPDATE CASCADE ON DELETE CASCADE, a);
CREATE TABLE bag(n, m);
CREATE TABLE stock(id INTEGER PRIMARY KEY, qty, a);
INSERT INTO t VALUES(0, 0, 0, 0), (1, 1, 0, 0); INSERT INTO firm VALUES('a', 0, 0), (NULL, 1, 0);
INSERT INTO bag VALUES(0, 0), (0, 0); INSERT INTO stock VALUES(1, 0, 0)`

// fill replaces each $ by a fresh token, each ? by a small number and each @ by a key that may be NULL.
func (k *tokens) fill(pattern string) string {
	var script strings.Builder
	for _, c := range pattern {
		switch c {
		case '$':
			script.WriteString(k.fresh())
		case '?':
			fmt.Fprint(&script, k.w.dice.IntN(4))
		case '@':
			script.WriteString(pick(k.w, "'a'", "'A'", "'b'", "NULL"))
		default:
			script.WriteRune(c)
		}
	}
	return script.String()
}

var brawlWrites = [][]string{
	{
		"INSERT INTO t VALUES(?, ?, $, $)", "REPLACE INTO t VALUES(?, ?, $, $)", "UPDATE t SET a = $ WHERE id = ?", "UPDATE t SET b = $ WHERE u = ?",
		"UPDATE t SET u = ? WHERE id = ?", "UPDATE t SET id = ? WHERE id = ?", "UPDATE OR REPLACE t SET id = ?, a = $ WHERE id = ?", "DELETE FROM t WHERE id = ?",
		"UPDATE t SET u = u + 10; UPDATE t SET u = 13 - u", "INSERT INTO line VALUES(?, ?, $)", "UPDATE line SET t = ?, a = $ WHERE id = ?", "DELETE FROM line WHERE id = ?",
	},
	{
		"INSERT INTO firm VALUES(@, ?, $)", "REPLACE INTO firm VALUES(@, ?, $)", "UPDATE firm SET a = $ WHERE u = ?", "UPDATE firm SET id = @ WHERE u = ?",
		"UPDATE firm SET u = ? WHERE u = ?", "DELETE FROM firm WHERE u = ?",
	},
	{
		"INSERT INTO bag VALUES(? % 2, 0)", "DELETE FROM bag WHERE rowid = (SELECT min(rowid) FROM bag WHERE n = ? % 2)", "UPDATE bag SET m = ? % 2 WHERE n = ? % 2",
		"UPDATE stock SET a = $",
	},
}

// TestBrawl has every site of a tree write the same few rows.
func TestBrawl(t *testing.T) {
	simulate(t, func(w *world) {
		hq := w.top(w.file("hq"), brawlSchema, sysremote.Setup{})
		// LATEST would go by the machine's clock, which no seed replays.
		hq.admin("RESOLVE UPDATE OF qty ON stock BY SUM; RESOLVE UPDATE OF a ON t BY " + pick(w, "REMOTE", "CONSOLIDATED", "MIN", "MAX", "'coalesce(:local, :remote)'"))
		w.grow(1 + w.dice.IntN(3))
		for _, s := range w.sites {
			s.exec("PRAGMA foreign_keys = " + pick(w, "ON", "OFF"))
		}
		w.brawl(pick(w, brawlWrites[0], brawlWrites[0], brawlWrites[1], brawlWrites[2]))
	})
}

// brawl has the sites write and run. Now and then one of the upsets happens instead of a write.
func (w *world) brawl(writes []string, upsets ...func()) {
	k, sold := w.tokens("t", "firm", "line", "stock"), 0
	w.scuffle(60, func(s *site) {
		switch amount := w.dice.IntN(100); {
		case amount < 15:
			s.write(fmt.Sprint("UPDATE stock SET qty = qty - ", amount))
			sold += amount
		case amount < 20:
			k.retry(s)
		case amount < 23 && s.parent != nil:
			s.parent.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR " + s.name)
		case amount < 33 && len(upsets) > 0:
			pick(w, upsets...)()
		default:
			k.watch(s, func() { s.write(k.fill(pick(w, writes...))) })
		}
	}, nothing)
	w.calm(nothing)
	w.agree("t", "firm", "line", "bag", "stock")
	k.accountedFor()
	w.retryHeldSales()
	if qty := w.sites[0].number("SELECT qty FROM stock"); qty != int64(-sold) {
		w.Fatalf("the stock is %d after selling %d", qty, sold)
	}
}

// retryHeldSales has an operator book the sales that were held along with the rest of their transactions.
func (w *world) retryHeldSales() {
	retried := false
	for _, s := range w.sites {
		for _, e := range s.exceptions() {
			if e.Kind == "held" && e.Table == "stock" && e.Lost[0].Column == "qty" {
				w.must(s.Retry(w.Context(), e.ID))
				retried = true
			}
		}
	}
	if retried {
		w.calm(nothing)
	}
}
