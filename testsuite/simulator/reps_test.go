package simulator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

// Customer 4 is of a rep who has no remote. Only a leak can bring its name to one.
const repsSchema = `
CREATE TABLE customer(id BIGINT PRIMARY KEY, name TEXT);
CREATE TABLE policy(rep BIGINT, customer BIGINT REFERENCES customer ON UPDATE CASCADE ON DELETE CASCADE, PRIMARY KEY(rep, customer));
CREATE TABLE invoice(id BIGINT PRIMARY KEY, customer BIGINT REFERENCES customer ON UPDATE CASCADE, note TEXT);
CREATE TABLE memo(id BIGINT PRIMARY KEY, about BIGINT, note TEXT);
INSERT INTO customer VALUES(0, ''), (1, ''), (2, ''), (4, 'classified');
INSERT INTO policy VALUES(0, 0), (1, 1), (0, 2), (1, 2), (9, 4);
INSERT INTO invoice VALUES(0, 0, ''), (1, 1, ''), (2, 2, ''), (9, 4, 'classified'); INSERT INTO memo VALUES(0, 0, ''), (1, 2, ''), (9, 9, 'classified')`

const byPolicy = `CREATE PUBLICATION sales (TABLE policy SUBSCRIBE BY rep %[1]s,
	TABLE customer SUBSCRIBE BY (SELECT rep FROM policy WHERE policy.customer = customer.id),
	TABLE invoice FOLLOWS customer, TABLE memo FOLLOWS invoice (about) %[1]s)`

var repWrites = []string{
	"INSERT INTO policy VALUES(? % 2, ?)", "DELETE FROM policy WHERE rep = ? % 2 AND customer = ?", "UPDATE policy SET rep = ? % 3 WHERE customer = ?",
	"UPDATE policy SET customer = ? WHERE customer = ?", "DELETE FROM policy WHERE customer = 2; INSERT INTO policy VALUES(? % 2, 2)",
	"INSERT INTO customer VALUES(3, $); INSERT INTO invoice VALUES(?, 3, $); INSERT INTO policy VALUES(? % 2, 3)",
	"INSERT INTO customer VALUES(?, $)", "UPDATE customer SET name = $ WHERE id = ?", "UPDATE customer SET id = ? WHERE id = ?",
	"DELETE FROM policy WHERE customer = 3; DELETE FROM invoice WHERE customer = 3; DELETE FROM customer WHERE id = 3",
	"INSERT INTO invoice VALUES(?, ?, $)", "UPDATE invoice SET customer = ?, note = $ WHERE id = ?", "DELETE FROM invoice WHERE id = ?",
	"INSERT INTO memo VALUES(?, ?, $)", "UPDATE memo SET about = ?, note = $ WHERE id = ?", "DELETE FROM memo WHERE id = ?",
}

// grabs are a remote's tries at customer 4.
var grabs = []string{
	"INSERT INTO policy VALUES(? % 2, 4)", "UPDATE policy SET customer = 4 WHERE customer = ?", "UPDATE customer SET id = 4 WHERE id = ?",
	"INSERT INTO customer VALUES(4, $); INSERT INTO policy VALUES(? % 2, 4)",
}

func (c *claimant) holdsItsCustomers() {
	mine := fmt.Sprintf("rep IN (%s, %s)", c.values[0], c.values[len(c.values)-1])
	customers := "IN (SELECT customer FROM policy JOIN customer ON id = customer WHERE " + mine + ")"
	c.holds("policy", "SELECT * FROM policy WHERE "+mine)
	c.holds("customer", "SELECT * FROM customer WHERE id "+customers)
	c.holds("invoice", "SELECT * FROM invoice WHERE customer "+customers)
	c.holds("memo", "SELECT * FROM memo WHERE about IN (SELECT id FROM invoice WHERE customer "+customers+")")
}

// realign moves customers between reps, by a joining table that the reps write too.
func (w *world) realign(database string) {
	hq := w.top(database, repsSchema, sysremote.Setup{Empty: true})
	publication := fmt.Sprintf(byPolicy, pick(w, "", "ALLOW HANDOVER"))
	hq.admin(publication)
	north := w.claim(hq, "north", "", "0")
	remotes := []*claimant{north, w.claim(hq, "south", "", pick(w, "0", "1", "1"))}
	if w.chance(0.5) {
		north.admin(publication)
		remotes = append(remotes, w.claim(north.site, "kiosk", "", "0"))
	}
	for _, s := range w.sites {
		if !s.postgres() {
			s.exec("PRAGMA foreign_keys = " + pick(w, "ON", "OFF"))
		}
	}
	k := w.tokens("customer", "invoice", "memo")
	noLeak := func(s *site) {
		const secrets = "SELECT count(*) FROM (SELECT name FROM customer UNION SELECT note FROM invoice UNION SELECT note FROM memo) t WHERE name = 'classified'"
		if s != hq && s.number(secrets) > 0 {
			w.Fatalf("%s has a row of another rep", s.name)
		}
	}
	w.scuffle(60, func(s *site) {
		switch n := w.dice.IntN(100); {
		case n < 5:
			pick(w, remotes...).reshuffle()
		case n < 15 && s != hq:
			k.watch(s, func() { s.write(k.fill(pick(w, grabs...))) })
		default:
			k.watch(s, func() { s.write(k.fill(pick(w, repWrites...))) })
		}
	}, noLeak)
	for _, c := range remotes {
		if c.stopped {
			c.reshuffle()
		}
	}
	w.calm(noLeak)
	for _, c := range remotes {
		c.holdsItsCustomers()
	}
	k.accountedFor()
}

func TestReps(t *testing.T) { simulate(t, func(w *world) { w.realign(w.file("hq")) }) }

func TestPostgresReps(t *testing.T) {
	onPostgres(t, func(w *world) { w.realign(servers.SharedPostgres(w.T).NewDatabase(w.T).AdminURL) })
}

// TestUploads has remotes make, change and remove readings, with and without a key. The top ends with the last value of each.
func TestUploads(t *testing.T) {
	simulateSeeds(t, max(*seedCount/3, 1), func(w *world) {
		hq := w.top(w.file("hq"), "CREATE TABLE reading(id INTEGER PRIMARY KEY, tag, n); CREATE TABLE tick(tag, n)", sysremote.Setup{})
		const uploadOnly = "ALTER PUBLICATION everything ALTER TABLE reading UPLOAD ONLY, ALTER TABLE tick UPLOAD ONLY"
		hq.admin(uploadOnly)
		middle := w.extract(hq, "middle")
		middle.admin(uploadOnly)
		writers := []*site{w.extract(middle, "ship"), w.extract(hq, "boat")}
		last, kept := map[string]string{}, map[*site][]string{}
		const all = "SELECT tag, n FROM reading UNION ALL SELECT tag, n FROM tick"
		w.scuffle(60, func(*site) {
			s, table := pick(w, writers...), pick(w, "reading", "tick")
			s.write(fmt.Sprintf(pick(w, "INSERT INTO %s(tag, n) VALUES('t%d', 0)", "INSERT INTO %s(tag, n) VALUES('t%d', 1)",
				"UPDATE %s SET n = n + %d", "DELETE FROM %s WHERE n %% 2 = %d %% 2"), table, len(w.diary)))
			kept[s] = s.rows(all)
			for _, row := range kept[s] {
				tag, _, _ := strings.Cut(row, " ")
				last[tag] = row
			}
			if w.chance(0.1) {
				s.parent.admin("SYNCHRONIZE SUBSCRIPTION TO everything FOR " + s.name)
			}
		}, nothing)
		w.calm(nothing)
		if got, want := hq.rows(all), slices.Sorted(maps.Values(last)); !slices.Equal(got, want) || len(hq.exceptions()) > 0 {
			w.Fatalf("hq has %v, want %v; its exceptions are %v", got, want, hq.exceptions())
		}
		for _, s := range writers {
			if got := s.rows(all); !slices.Equal(got, kept[s]) {
				w.Fatalf("%s has %v, want %v", s.name, got, kept[s])
			}
		}
	})
}
