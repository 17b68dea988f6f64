package simulator

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

var shrinking = flag.Bool("shrink", false, "cut a failing history of foreign keys down to the steps that it needs")

// In every table, born names a row for life, up refers to its parent, and each v is written once.
const familySchema = `
CREATE TABLE firm(id PICKED, born TEXT, v TEXT);
CREATE TABLE bill(id PICKED, born TEXT, v TEXT, up BIGINT REFERENCES firm ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE line(id BIGINT NOT NULL, born TEXT, v TEXT, up BIGINT NOT NULL REFERENCES bill ON DELETE CASCADE ON UPDATE CASCADE,
	PRIMARY KEY(up, id));
CREATE TABLE note(id PICKED, born TEXT, v TEXT, up BIGINT REFERENCES bill ON DELETE SET NULL ON UPDATE CASCADE);
CREATE TABLE debt(id PICKED, born TEXT, v TEXT, up BIGINT REFERENCES firm);
CREATE TABLE visit(id PICKED, born TEXT, v TEXT, up BIGINT REFERENCES firm DEFERRABLE INITIALLY DEFERRED);
CREATE TABLE debit(id PICKED, born TEXT, v TEXT);
CREATE TABLE credit(id PICKED, born TEXT, v TEXT, receipt BIGINT UNIQUE);
INSERT INTO firm(born, v) VALUES('firmA.', 'vA.'), ('firmB.', 'vB.');
INSERT INTO bill(born, v, up) VALUES('billA.', 'vC.', 1), ('billB.', 'vD.', 2);
INSERT INTO line VALUES(1, 'lineA.', 'vE.', 1);
INSERT INTO note(born, v, up) VALUES('noteA.', 'vF.', 2)`

var (
	familyTables = []string{"firm", "bill", "line", "note", "debt", "visit", "debit", "credit"}
	parentOf     = map[string]string{"bill": "firm", "line": "bill", "note": "bill", "debt": "firm", "visit": "firm"}
	familySites  = []string{"hq", "a", "b"}
)

// A conduct says what the applications do. The less that is, the fewer excuses a missing row has.
type conduct string

const (
	// adding applications insert rows with picked ids, and update and move them.
	adding conduct = "adding"
	// deleting ones delete rows too, one statement at a time.
	deleting conduct = "deleting"
	// clashing ones also choose and change keys, want the same unique values, and write longer transactions.
	clashing conduct = "clashing"
)

// A history is all drawn before it is played, so that steps can be left out of it.
type history struct {
	conduct conduct
	// chain makes b a remote of a, and grouped deals the tables to the channels of an ATOMIC group.
	chain, grouped bool
	// served and marking list the sites on PostgreSQL, and those on SQLite that mark their transactions.
	served, marking []string
	blockSize       int64
	faulty          bool
	steps           []step
}

// A step is a transaction of a site's application, or else a run of its agent.
type step struct {
	site       string
	statements []string
	half       half
	// seed decides the faults of the run.
	seed uint64
}

func (h history) String() string {
	text := fmt.Sprintf("%s, chain %t, grouped %t, on PostgreSQL %v, marking %v, blocks of %d, faulty %t",
		h.conduct, h.chain, h.grouped, h.served, h.marking, h.blockSize, h.faulty)
	for _, s := range h.steps {
		text += fmt.Sprintf("\n  %s: %s%s", s.site, s.half, strings.Join(s.statements, "; "))
	}
	return text
}

// An author draws a history's statements.
type author struct {
	w       *world
	conduct conduct
	count   int
	// born lists each table's rows so far, and home says where each was inserted.
	born map[string][]string
	home map[string]string
	site string
}

func (w *world) drawHistory(served ...string) history {
	h := history{conduct: pick(w, adding, deleting, clashing, clashing), chain: w.chance(0.5), grouped: w.chance(0.3), served: served,
		blockSize: pick[int64](w, 10, 10, 1000), faulty: w.chance(0.5)}
	for _, name := range familySites {
		if !slices.Contains(served, name) && w.chance(0.5) {
			h.marking = append(h.marking, name)
		}
	}
	a := &author{w: w, conduct: h.conduct, home: map[string]string{},
		born: map[string][]string{"firm": {"firmA.", "firmB."}, "bill": {"billA.", "billB."}, "line": {"lineA."}, "note": {"noteA."}}}
	for range 50 {
		s := step{site: pick(w, familySites...), seed: w.dice.Uint64()}
		if a.site = s.site; w.chance(0.6) {
			s.statements = a.transaction()
		} else {
			s.half = pick(w, both, both, receiveOnly, sendOnly)
		}
		h.steps = append(h.steps, s)
	}
	return h
}

func (a *author) fresh(prefix string) string {
	a.count++
	return fmt.Sprintf("%s%d.", prefix, a.count)
}

func (a *author) bear(table string) string {
	born := a.fresh(table)
	a.born[table], a.home[born] = append(a.born[table], born), a.site
	return born
}

// some returns the condition for one of a table's rows, mostly one that the site is sure to have heard of.
func (a *author) some(table string) string {
	born := append([]string{"none"}, a.born[table]...)
	if a.w.chance(0.6) {
		born = slices.DeleteFunc(born, func(row string) bool { return a.home[row] != "" && a.home[row] != a.site })
	}
	return fmt.Sprintf("born = '%s'", pick(a.w, born[min(1, len(born)-1):]...))
}

func (a *author) transaction() []string {
	if a.conduct != clashing {
		return []string{a.statement()}
	}
	var statements []string
	for range pick(a.w, 1, 1, 2, 3) {
		statements = append(statements, a.statement())
	}
	switch firm, key := a.some("firm"), -1-a.w.dice.IntN(3); a.w.dice.IntN(8) {
	case 0, 1:
		payment := a.fresh("")
		statements = append(statements, fmt.Sprintf("INSERT INTO debit(born) VALUES('debit%s')", payment),
			fmt.Sprintf("INSERT INTO credit(born, receipt) VALUES('credit%s', %d)", payment, a.w.dice.IntN(4)))
	case 2: // The deferred key lets the children move before their parent.
		statements = append(statements, fmt.Sprintf("UPDATE visit SET up = %d WHERE up IN (SELECT id FROM firm WHERE %s)", key, firm),
			fmt.Sprintf("UPDATE firm SET id = %d WHERE %s", key, firm))
	}
	return statements
}

func (a *author) statement() string {
	table := pick(a.w, "firm", "firm", "bill", "bill", "bill", "line", "note", "debt", "visit")
	parent, key := parentOf[table], -1-a.w.dice.IntN(3)
	switch roll := a.w.dice.IntN(20); {
	case roll < 2:
		return fmt.Sprintf("UPDATE %s SET v = '%s' WHERE %s", table, a.fresh("v"), a.some(table))
	case roll < 4 && parent != "":
		to := fmt.Sprintf("(SELECT id FROM %s WHERE %s)", parent, a.some(parent))
		return fmt.Sprintf("UPDATE %s SET up = %s WHERE %s AND EXISTS %[2]s", table, to, a.some(table))
	case roll < 6 && parent == "": // This overruns a small block.
		var rows []string
		for range 12 {
			rows = append(rows, fmt.Sprintf("('%s')", a.bear(table)))
		}
		return "INSERT INTO firm(born) VALUES" + strings.Join(rows, ", ")
	case roll < 9 && a.conduct != adding:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", table, a.some(table))
	case roll < 12 && a.conduct == clashing:
		return fmt.Sprintf("UPDATE %s SET id = %d WHERE %s", table, key, a.some(table))
	case roll < 14 && a.conduct == clashing:
		return a.insert(table, fmt.Sprint(key))
	case table == "line":
		return a.insert(table, fmt.Sprint(a.count+2))
	}
	return a.insert(table, "")
}

// insert leaves the id to the database if it is empty.
func (a *author) insert(table, id string) string {
	columns, values := "born, v", fmt.Sprintf("'%s', '%s'", a.bear(table), a.fresh("v"))
	if id != "" {
		columns, values = columns+", id", values+", "+id
	}
	if parent := parentOf[table]; parent != "" {
		return fmt.Sprintf("INSERT INTO %s(%s, up) SELECT %s, id FROM %s WHERE %s", table, columns, values, parent, a.some(parent))
	}
	return fmt.Sprintf("INSERT INTO %s(%s) VALUES(%s)", table, columns, values)
}

// plant makes the history's three sites.
func (w *world) plant(h history) {
	place := func(name string) string {
		if slices.Contains(h.served, name) {
			return servers.SharedPostgres(w.T).NewDatabase(w.T).AdminURL
		}
		return w.file(name)
	}
	picked := "INTEGER PRIMARY KEY"
	if slices.Contains(h.served, "hq") {
		picked = "bigserial PRIMARY KEY"
	}
	hq := w.top(place("hq"), strings.ReplaceAll(familySchema, "PICKED", picked), sysremote.Setup{GlobalKeys: true, KeyBlockSize: h.blockSize})
	if h.grouped {
		hq.admin(`CREATE CHANNEL one (TABLE bill, TABLE debt, TABLE debit); CREATE CHANNEL two (TABLE line, TABLE visit, TABLE credit);
			CREATE MCG g (CHANNEL main, CHANNEL one, CHANNEL two) SYNCHMODE ATOMIC`)
		w.vary("main", "one", "two")
	}
	above := w.extractInto(hq, "a", place("a"))
	if !h.chain {
		above = hq
	}
	w.extractInto(above, "b", place("b"))
	for _, s := range w.sites {
		if !s.postgres() {
			s.exec("PRAGMA foreign_keys = ON")
		}
	}
}

// play returns what is wrong after a history, by the invariant that it breaks.
func (w *world) play(h history) map[string][]string {
	w.plant(h)
	g := newGenealogy(w, h)
	w.faulty = h.faulty
	for _, step := range h.steps {
		w.dice = rand.New(rand.NewPCG(step.seed, 0))
		if s := w.site(step.site); step.half == "" {
			g.write(s, step.statements)
		} else {
			s.runChannel(step.half, s.someChannel())
			g.watch(s)
		}
		w.release()
	}
	w.calm(g.watch)
	return g.judge()
}

// shrink leaves out steps and statements for as long as the same invariant breaks.
func (w *world) shrink(h history, invariant string) history {
	try := func(shorter history) {
		w.Run("shorter", func(t *testing.T) {
			if newWorld(t, w.seed).play(shorter)[invariant] != nil {
				h = shorter
			}
		})
	}
	simpler := []func(*history){
		func(h *history) { h.faulty = false }, func(h *history) { h.grouped = false }, func(h *history) { h.served = nil },
		func(h *history) { h.chain = false }, func(h *history) { h.marking = nil }, func(h *history) { h.blockSize = 1000 },
	}
	for _, size := range []int{16, 8, 4, 2, 1, 1} {
		for _, simplify := range simpler {
			shorter := h
			if simplify(&shorter); shorter.String() != h.String() {
				try(shorter)
			}
		}
		for end := len(h.steps); end > 0; end -= size {
			shorter := h
			shorter.steps = slices.Delete(slices.Clone(h.steps), max(end-size, 0), end)
			try(shorter)
		}
	}
	for at := range h.steps {
		for i := len(h.steps[at].statements) - 1; i >= 0 && len(h.steps[at].statements) > 1; i-- {
			shorter := h
			shorter.steps = slices.Clone(h.steps)
			shorter.steps[at].statements = slices.Delete(slices.Clone(h.steps[at].statements), i, i+1)
			try(shorter)
		}
	}
	return h
}

func (w *world) tellFamily(h history) {
	wrong := w.play(h)
	if len(wrong) == 0 {
		return
	}
	w.Errorf("broken: %v", wrong)
	if *shrinking {
		h = w.shrink(h, slices.Min(slices.Collect(maps.Keys(wrong))))
		shortest := newWorld(w.T, w.seed)
		w.Logf("shrunk: %v in %v", shortest.play(h), h)
		w.diary = shortest.diary
	}
}

// TestFamilies has three sites that each keep their foreign keys write rows that refer to each other's.
func TestFamilies(t *testing.T) { simulate(t, tellAnyFamily) }

func tellAnyFamily(w *world) { w.tellFamily(w.drawHistory()) }

func TestFamiliesThatOnceWentWrong(t *testing.T) {
	for _, seed := range []uint64{300205, 300517, 310583, 310785} {
		simulateSeed(t, seed, false, tellAnyFamily)
	}
}

func TestPostgresFamilies(t *testing.T) {
	onPostgres(t, func(w *world) {
		w.tellFamily(w.drawHistory(pick(w, []string{"hq"}, []string{"a"}, []string{"hq", "a"}, []string{"hq", "b"})...))
	})
}
