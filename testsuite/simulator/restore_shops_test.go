package simulator

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.org/dbremote/sysremote"
)

const (
	shopsSchema = `
CREATE TABLE stock(id INT PRIMARY KEY, qty, note); CREATE TABLE tally(what); CREATE TABLE receipt(n);
CREATE TABLE ticket(id INTEGER PRIMARY KEY, n); CREATE TABLE remark(n PRIMARY KEY, ticket REFERENCES ticket);
CREATE TABLE customer(id INT PRIMARY KEY, region, name);
INSERT INTO stock VALUES(0, 0, 0), (1, 0, 0), (2, 0, 0);
INSERT INTO customer VALUES(-1, 0, 0), (-2, 0, 0), (-3, 1, 0), (-4, 1, 0)`
	shopsStatements = `CREATE PUBLICATION shop (TABLE stock, TABLE tally, TABLE receipt, TABLE ticket, TABLE remark, TABLE customer SUBSCRIBE BY region);
RESOLVE UPDATE OF qty ON stock BY SUM; SET GLOBAL AUTOINCREMENT ON ticket`
)

// shops is the oracle of "every change that survives counts once". Each act has a number, which it writes beside what it does.
type shops struct {
	w    *world
	acts int
	// sold has the product of each sale. A sale takes 1 from its stock, and adds a row that equals all others to the tally.
	sold map[int]int
	// owed holds the sales, tickets and customers that must be at the top in the end, and gone those that must not.
	owed, gone map[string]bool
	// moved holds the customers that have changed their region.
	moved map[string]bool
	// deleter is the site that has deleted each row.
	deleter map[string]*site
	// early holds the rows that were deleted before their insert had reached the next site, so that only the insert may survive.
	early []string
}

func shopsAreRestored(w *world) { tellOfShops(w, false) }

func shopsAreRestoredTwice(w *world) { tellOfShops(w, true) }

// tellOfShops has sites sell, issue tickets with picked ids, and add, move and delete customers.
func tellOfShops(w *world, twice bool) {
	hq := w.top(w.file("hq"), shopsSchema, sysremote.Setup{Empty: true})
	hq.admin(shopsStatements)
	if w.chance(0.4) {
		// What one act writes stays on one channel, so that it survives whole or not at all.
		hq.admin("CREATE CHANNEL one (TABLE ticket, TABLE remark); CREATE CHANNEL two (TABLE customer)" +
			pick(w, "", "; CREATE MCG g (CHANNEL main, CHANNEL one, CHANNEL two) SYNCHMODE ATOMIC"))
		w.vary("main", "one", "two")
	}
	regions := map[*site]string{}
	for i := range 1 + w.dice.IntN(3) {
		name, region := fmt.Sprint("shop", i), pick(w, "0", "1")
		if parent := pick(w, w.sites...); parent != hq {
			regions[w.extract(parent, name)] = regions[parent]
			continue
		}
		hq.admin(fmt.Sprintf("GRANT REMOTE TO %s; CREATE SUBSCRIPTION TO shop (%s) FOR %[1]s", name, region))
		regions[w.extract(hq, name)] = region
	}
	o := &shops{w: w, sold: map[int]int{}, owed: map[string]bool{}, gone: map[string]bool{}, moved: map[string]bool{}, deleter: map[string]*site{}}
	for _, row := range o.rowsAt(hq) {
		o.owed[row] = true
	}
	restoreStory{
		write: func(s *site) { o.write(s, regions[s]) }, beforeRestore: nothing, afterRestore: o.afterRestore, twice: twice,
	}.tell(w, pick(w, hq, pick(w, w.sites...)))
	w.agree("stock", "tally", "receipt", "ticket", "remark")
	for _, s := range w.sites[1:] {
		s.holds("customer", "SELECT * FROM customer WHERE region = "+regions[s])
	}
	if twice && w.doubted("stock") {
		w.Log("in doubt")
		return
	}
	o.check()
}

// exec marks every transaction or none, so that no sale is held for the sake of another act.
func (o *shops) exec(s *site, script string) {
	o.w.notef("%s writes: %s", s.name, script)
	if o.w.seed%2 == 0 {
		script += "; INSERT INTO sysremotecommit DEFAULT VALUES"
	}
	s.exec("BEGIN; " + script + "; COMMIT")
}

func (o *shops) rowsAt(s *site) []string {
	rows := s.rows(`SELECT 'sale ' || n FROM receipt UNION ALL SELECT 'ticket ' || n FROM ticket UNION ALL SELECT 'customer ' || id FROM customer`)
	for i := range rows {
		rows[i] = strings.Trim(rows[i], "[]")
	}
	return rows
}

func (o *shops) write(s *site, region string) {
	w := o.w
	o.acts++
	n, made := o.acts, ""
	customers := s.rows("SELECT id FROM customer")
	customer := strings.Trim(pick(w, append(customers, "0")...), "[]")
	switch act := w.dice.IntN(10); {
	case act < 4:
		o.sold[n], made = w.dice.IntN(3), "sale"
		o.exec(s, fmt.Sprintf("UPDATE stock SET qty = qty - 1 WHERE id = %d; INSERT INTO tally VALUES('sale'); INSERT INTO receipt VALUES(%d)", o.sold[n], n))
	case act < 6:
		made = "ticket"
		o.exec(s, fmt.Sprintf("INSERT INTO ticket(n) VALUES(%d); INSERT INTO remark VALUES(%[1]d, last_insert_rowid())", n))
	case act < 7:
		if made = "customer"; region == "" {
			region = pick(w, "0", "1")
		}
		o.exec(s, fmt.Sprintf("INSERT INTO customer VALUES(%d, %s, 0)", n, region))
	case act < 8 && customer != "0":
		o.exec(s, "DELETE FROM customer WHERE id = "+customer)
		o.owed["customer "+customer], o.gone["customer "+customer], o.deleter["customer "+customer] = false, true, s
		nextHasIt := func(other *site) bool {
			return (other == s.parent || s.parent == nil && other.parent == s) && slices.Contains(o.rowsAt(other), "customer "+customer)
		}
		if !slices.ContainsFunc(w.sites, nextHasIt) {
			o.early = append(o.early, "customer "+customer)
		}
	case act < 9 && s.parent == nil:
		o.exec(s, fmt.Sprintf("UPDATE customer SET region = %d WHERE id = %s", w.dice.IntN(3), customer))
		o.moved["customer "+customer] = true
	default:
		o.exec(s, fmt.Sprintf("UPDATE stock SET note = %d WHERE id = %d", n, w.dice.IntN(3)))
	}
	if made != "" {
		o.owed[fmt.Sprint(made, " ", n)] = true
	}
}

// afterRestore lets off what no database has any more. A delete that the restored site has made or passed on may be lost with it.
func (o *shops) afterRestore(victim *site) {
	survives, atVictim := map[string]bool{}, o.rowsAt(victim)
	for _, s := range o.w.sites {
		for _, row := range o.rowsAt(s) {
			survives[row] = true
		}
	}
	for row := range o.owed {
		// A remote that a row has left may still have it, and yet another may know better.
		o.owed[row] = o.owed[row] && survives[row] && (!o.moved[row] || slices.Contains(o.rowsAt(o.w.sites[0]), row))
	}
	for row := range o.gone {
		o.gone[row] = o.deleter[row] != victim || !slices.Contains(atVictim, row) && !survives[row] && !slices.Contains(o.early, row)
	}
}

func (o *shops) check() {
	w, hq := o.w, o.w.sites[0]
	rows, kept := o.rowsAt(hq), ""
	for _, s := range w.sites {
		for _, e := range s.exceptions() {
			w.notef("%s has the exception: %s", s.name, describe(e))
			key, _, _ := strings.Cut(e.Row.String(), ",")
			kept += e.Table + " " + key + ";"
			if harmless := e.Table == "customer" || strings.Contains(e.Reason, "picked the id") || strings.Contains(e.Reason, "before it was restored") ||
				e.Table == "stock" && !strings.Contains(e.Lost.String(), "qty"); !harmless {
				w.Errorf("%s has an exception though nothing conflicts: %s", s.name, describe(e))
			}
		}
	}
	if len(slices.Compact(slices.Clone(rows))) != len(rows) {
		w.Fatalf("a change has counted twice: %v", rows)
	}
	for row, owed := range o.owed {
		if owed && !slices.Contains(rows, row) {
			w.Fatalf("%s has gone, though nobody deleted it", row)
		}
	}
	for row, gone := range o.gone {
		// A delete is held if the row has moved meanwhile, and one that the restored site has forgotten may lose to an update.
		if gone && slices.Contains(rows, row) && !o.moved[row] && !strings.Contains(kept, "customer id = "+strings.TrimPrefix(row, "customer ")+";") {
			w.Fatalf("%s is back, though it was deleted", row)
		}
	}
	o.checkCounts(rows)
	if orphans := hq.rows("SELECT r.n FROM remark r LEFT JOIN ticket t ON t.id = r.ticket WHERE t.n IS NOT r.n"); len(orphans) > 0 {
		w.Fatalf("the remarks %v are not with their tickets", orphans)
	}
}

// checkCounts requires that the stock and the tally have exactly the sales whose receipts are there.
func (o *shops) checkCounts(rows []string) {
	hq, want, sales := o.w.sites[0], [3]int64{}, int64(0)
	for _, row := range rows {
		if number, isSale := strings.CutPrefix(row, "sale "); isSale {
			n, err := strconv.Atoi(number)
			o.w.must(err)
			want[o.sold[n]]--
			sales++
		}
	}
	for id, qty := range want {
		if got := hq.number(fmt.Sprint("SELECT qty FROM stock WHERE id = ", id)); got != qty {
			o.w.Fatalf("the stock of %d is %d, and the receipts make it %d", id, got, qty)
		}
	}
	if got := hq.number("SELECT count(*) FROM tally"); got != sales {
		o.w.Fatalf("the tally has %d sales, and there are %d receipts", got, sales)
	}
}
