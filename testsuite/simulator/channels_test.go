package simulator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// vary gives each channel a link with delays and losses of its own.
func (w *world) vary(channels ...string) {
	w.climates = map[string]climate{}
	for _, channel := range channels {
		w.climates[channel] = climate{slowness: pick(w, 0, 0, 0.3, 0.8), faults: pick(w, -0.2, 0, 0.3)}
	}
}

// An arranger deals a site's tables to channels, and those to a group, again and again.
type arranger struct {
	*site
	tables []string
	// undo drops the present arrangement.
	undo string
}

func (w *world) arranger(s *site, tables ...string) *arranger {
	w.vary("main", "one", "two")
	return &arranger{site: s, tables: tables}
}

func (a *arranger) deal() {
	dealt := map[string][]string{}
	for _, table := range a.tables {
		if channel := pick(a.w, "main", "one", "two"); channel != "main" {
			dealt[channel] = append(dealt[channel], "TABLE "+table)
		}
	}
	script, members := a.undo, []string{"CHANNEL main"}
	a.undo = ""
	for _, channel := range slices.Sorted(maps.Keys(dealt)) {
		script += fmt.Sprintf("CREATE CHANNEL %s (%s);", channel, strings.Join(dealt[channel], ", "))
		a.undo, members = a.undo+"DROP CHANNEL "+channel+";", append(members, "CHANNEL "+channel)
	}
	if members = members[a.w.dice.IntN(2):]; len(members) > 1 && a.w.chance(0.7) {
		script += fmt.Sprintf("CREATE MCG g (%s) SYNCHMODE %s;", strings.Join(members, ", "), pick(a.w, "UNBRIDLED", "IN STEP 4000", "ATOMIC"))
		a.undo = "DROP MCG g;" + a.undo
	}
	if script != "" {
		a.admin(script)
	}
}

// TestChannelBrawl moves tables between channels while every site of a tree writes the same few rows.
func TestChannelBrawl(t *testing.T) {
	simulate(t, func(w *world) {
		hq := w.top(w.file("hq"), brawlSchema, sysremote.Setup{})
		hq.admin("RESOLVE UPDATE OF qty ON stock BY SUM")
		a := w.arranger(hq, "t", "firm", "line", "bag", "stock")
		a.deal()
		w.grow(1 + w.dice.IntN(2))
		w.brawl(pick(w, brawlWrites[0], brawlWrites[0], brawlWrites[1], brawlWrites[2]), a.deal)
	})
}

// TestMovingTables requires that a table which changes its channel loses, repeats and reorders nothing, in either direction.
func TestMovingTables(t *testing.T) {
	simulate(t, func(w *world) {
		tables := []string{"a", "b", "c"}
		hq := w.top(w.file("hq"), "CREATE TABLE a(owner, n); CREATE TABLE b(owner, n); CREATE TABLE c(owner, n)", sysremote.Setup{})
		a := w.arranger(hq, tables...)
		w.grow(1 + w.dice.IntN(2))
		check := func(s *site) {
			for _, table := range tables {
				if broken := s.rows("SELECT owner FROM " + table + " GROUP BY owner HAVING count(*) <> max(n) OR count(DISTINCT n) <> max(n)"); len(broken) > 0 {
					w.Fatalf("%s has the rows of %s in table %s twice or out of order", s.name, broken, table)
				}
			}
		}
		w.scuffle(80, func(s *site) {
			if w.chance(0.2) {
				a.deal()
			}
			s.write(fmt.Sprintf("INSERT INTO %s SELECT '%s', count(*) + 1 FROM %[1]s WHERE owner = '%[2]s'", pick(w, tables...), s.name))
		}, check)
		w.calm(check)
		w.agree(tables...)
	})
}

// One transaction of the lowest site is passed up on two channels, of which the top has dropped one by the time that they arrive.
func TestARelayedChangeIsNoRepeatOfOneOnAnotherChannel(t *testing.T) {
	simulateSeed(t, 1, false, func(w *world) {
		w.faulty = false
		hq := w.top(w.file("hq"), "CREATE TABLE a(n); CREATE TABLE b(n)", sysremote.Setup{})
		depot := w.extract(hq, "depot")
		van := w.extract(depot, "van")
		hq.admin("CREATE CHANNEL one (TABLE b)")
		van.write("INSERT INTO a VALUES(1); INSERT INTO b VALUES(1)")
		van.run(sendOnly)
		hq.run(both)
		waiting := depot.inbox
		depot.inbox = slices.DeleteFunc(slices.Clone(waiting), func(p parcel) bool { return p.from == van })
		depot.run(receiveOnly)
		depot.inbox = waiting
		depot.run(both)
		hq.admin("DROP CHANNEL one")
		hq.runChannel(receiveOnly, "main")
		w.calm(func(*site) {})
		if n := hq.number("SELECT count(*) FROM b"); n != 1 {
			w.Fatalf("hq has %d rows in b", n)
		}
		w.agree("a", "b")
	})
}
