package simulator

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// Each column has a number, which row 0 holds and its other values start with. So whatever
// a site calls a column at the time, a value that has strayed into another shows.
const perColumn = 1_000_000

// An evolution changes the schema at the top of a tree while every site writes under the one that it has.
type evolution struct {
	*world
	serial int
	// kept holds the values of rows that nobody touches again, and reached those that the top has had.
	kept    []string
	reached map[string]bool
}

// A layout is one table as a site has it, without the site's own columns.
type layout struct {
	name, key string
	columns   []string
}

func (s *site) words(query string) []string {
	rows := s.rows(query)
	for i, row := range rows {
		rows[i] = strings.Trim(row, "[]")
	}
	return rows
}

func (s *site) layouts() (all []layout) {
	for _, name := range s.words("SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 't%'") {
		from := "SELECT name FROM pragma_table_info('" + name + "') WHERE "
		all = append(all, layout{name: name, key: s.words(from + "pk")[0], columns: s.words(from + "NOT pk AND name NOT LIKE 'own%'")})
	}
	return all
}

func (e *evolution) next() int { e.serial++; return e.serial }

func (e *evolution) name(prefix string) string { return fmt.Sprint(prefix, e.next()) }

func (e *evolution) create() string {
	name, a, b := e.name("t"), e.next(), e.next()
	return fmt.Sprintf("CREATE TABLE %s(id INTEGER PRIMARY KEY, c%d, c%d); INSERT INTO %[1]s VALUES(0, %[4]d, %[5]d)", name, a, b, a*perColumn, b*perColumn)
}

// value returns a fresh one for a column, or NULL while the site lacks its number.
func (e *evolution) value(s *site, t layout, column string) string {
	base := s.number(fmt.Sprintf("SELECT coalesce(max(%s), 0) FROM %s WHERE %s = 0", column, t.name, t.key))
	if base == 0 {
		return "NULL"
	}
	return strconv.FormatInt(base+int64(e.next()), 10)
}

// work is the application's. Rows 1 to 3 are fought over, and those from 100 on are written once.
func (e *evolution) work(s *site) {
	t := pick(e.world, s.layouts()...)
	column, row := pick(e.world, t.columns...), 1+e.dice.IntN(3)
	var values []string
	for _, c := range t.columns {
		values = append(values, e.value(s, t, c))
	}
	insert := fmt.Sprintf("INSERT INTO %s(%s, %s) VALUES(%%d, %s)", t.name, t.key, strings.Join(t.columns, ", "), strings.Join(values, ", "))
	switch e.dice.IntN(6) {
	case 0:
		s.write(fmt.Sprintf(insert, row))
	case 1:
		s.write(fmt.Sprintf("DELETE FROM %s WHERE %s = %d", t.name, t.key, row))
	case 2, 3:
		s.write(fmt.Sprintf("UPDATE %s SET %s = %s WHERE %s = %d", t.name, column, e.value(s, t, column), t.key, row))
	default:
		if s.write(fmt.Sprintf(insert, 100+e.next())) {
			e.kept = append(e.kept, slices.DeleteFunc(values, func(v string) bool { return v == "NULL" })...)
		}
	}
}

func (e *evolution) rebuild(t layout) string {
	columns := slices.Clone(t.columns)
	e.dice.Shuffle(len(columns), func(i, j int) { columns[i], columns[j] = columns[j], columns[i] })
	if len(columns) > 1 && e.chance(0.3) {
		columns = columns[1:]
	}
	names, values := strings.Join(columns, ", "), strings.Join(columns, ", ")
	declared := strings.Join(columns, pick(e.world, ", ", " INTEGER, "))
	if n := e.next(); e.chance(0.4) {
		names, values = fmt.Sprintf("%s, c%d", names, n), fmt.Sprintf("%s, %d", values, n*perColumn)
		declared += fmt.Sprintf(", c%d NOT NULL DEFAULT %d", n, n*perColumn)
	}
	return fmt.Sprintf("CREATE TABLE new(%[2]s INTEGER PRIMARY KEY, %[3]s); INSERT INTO new(%[2]s, %[4]s) SELECT %[2]s, %[5]s FROM %[1]s; "+
		"DROP TABLE %[1]s; ALTER TABLE new RENAME TO %[1]s", t.name, t.key, declared, names, values)
}

// change alters the schema at the top, in one of the ways that people have.
func (e *evolution) change(hq *site) {
	tables := hq.layouts()
	t, n := pick(e.world, tables...), e.next()
	alter, first, last := "ALTER TABLE "+t.name, t.columns[0], t.columns[len(t.columns)-1]
	script, announced := e.create(), e.chance(0.4)
	switch kind := e.dice.IntN(10); {
	case kind == 0:
		script = fmt.Sprintf("%s RENAME %s TO c%d", alter, pick(e.world, t.key, first, last), n)
	case kind == 1:
		script = fmt.Sprintf("%s RENAME TO t%d", alter, n)
	case kind == 2:
		script = fmt.Sprintf("%s ADD c%d; UPDATE %s SET c%[2]d = %[4]d + abs(%[5]s)", alter, n, t.name, n*perColumn, t.key)
	case kind == 3:
		script = fmt.Sprintf("CREATE INDEX x%d ON %s(%s)", n, t.name, t.key)
	case kind == 4 || kind == 5:
		script = e.rebuild(t)
	case kind == 6 && first != last:
		script = fmt.Sprintf("%[1]s RENAME %[2]s TO x; %[1]s RENAME %[3]s TO %[2]s; %[1]s RENAME x TO %[3]s", alter, first, last)
	case kind == 7 && first != last:
		hq.admin("-- nothing") // SQLite refuses to drop a column under a name that the agent has not seen.
		script = alter + " DROP " + first
	case kind == 8 && len(tables) > 1:
		script = "DROP TABLE " + t.name
	}
	switch {
	case !announced:
		hq.write(script)
	case e.chance(0.3):
		hq.admin("PASSTHROUGH FOR " + e.sites[1].name + "; " + script + "; PASSTHROUGH STOP")
	default:
		e.notef("hq migrates")
		e.must(hq.Migrate(context.Background(), sysremote.MigrateOptions{}, func() error { hq.write(script); return nil }))
	}
}

// meddle has a remote add a column of its own, or lose its capture.
func (e *evolution) meddle(s *site) {
	t := pick(e.world, s.layouts()...)
	if e.chance(0.5) {
		s.write(fmt.Sprintf("ALTER TABLE %s ADD %s", t.name, e.name("own")))
		return
	}
	for _, trigger := range s.words("SELECT name FROM sqlite_master WHERE type = 'trigger' AND tbl_name = '" + t.name + "'") {
		s.write("DROP TRIGGER " + trigger)
	}
}

// inspect requires that no value is in another column than its own.
func (e *evolution) inspect(s *site) {
	for _, t := range s.layouts() {
		for _, c := range t.columns {
			if n := s.number(fmt.Sprintf("SELECT count(DISTINCT %s / %d) FROM %s", c, perColumn, t.name)); n > 1 {
				e.Fatalf("%s has values of another column in %s.%s: %v", s.name, t.name, c, s.rows("SELECT * FROM "+t.name))
			}
			if s.parent == nil {
				for _, v := range s.words("SELECT " + c + " FROM " + t.name) {
					e.reached[v] = true
				}
			}
		}
	}
}

func (e *evolution) accountedFor() {
	var excepted strings.Builder
	for _, s := range e.sites {
		fmt.Fprint(&excepted, s.exceptions())
	}
	for _, v := range e.kept {
		if !e.reached[v] && !strings.Contains(excepted.String(), v) {
			e.Fatalf("the value %s has vanished", v)
		}
	}
}

func TestSchemaEvolves(t *testing.T) { simulateSeeds(t, max(*seedCount/2, 1), evolve) }

// These seeds once left sites apart. Most swap two columns' names and rebuild their table with no run in between.
func TestSchemaEvolvesAsItOnceFailedTo(t *testing.T) {
	for _, seed := range []uint64{70061, 910064, 3000637, 3000675, 3001101, 3001723, 3001909, 3001956, 3002041, 3002169} {
		simulateSeed(t, seed, false, evolve)
	}
}

func evolve(w *world) {
	e := &evolution{world: w, reached: map[string]bool{}}
	hq := w.top(w.file("hq"), e.create()+";"+e.create(), sysremote.Setup{})
	if w.chance(0.3) {
		hq.admin("CREATE CHANNEL bulk (TABLE t1)")
	}
	w.grow(1 + w.dice.IntN(3))
	w.scuffle(70, func(s *site) {
		switch {
		case w.chance(0.25):
			e.change(hq)
			e.inspect(hq)
		case s != hq && w.chance(0.1):
			e.meddle(s)
		default:
			e.work(s)
		}
	}, e.inspect)
	w.calm(e.inspect)
	for _, s := range w.sites[1:] {
		if got, want := fmt.Sprint(s.layouts()), fmt.Sprint(hq.layouts()); got != want {
			w.Fatalf("%s has the tables %s, and hq %s", s.name, got, want)
		}
		for _, t := range hq.layouts() {
			query := fmt.Sprintf("SELECT %s, %s FROM %s", t.key, strings.Join(t.columns, ", "), t.name)
			s.holds("("+query+")", query)
		}
	}
	e.accountedFor()
}
