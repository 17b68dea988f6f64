package sysremote_test

import (
	"regexp"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

const (
	// ledger has a table with only the most ordinary column names, so that nothing but its values can betray a copy.
	ledger = `CREATE TABLE t(id int PRIMARY KEY, v text); INSERT INTO t VALUES(1, 'public');
		CREATE TABLE payroll(id int PRIMARY KEY, name text, v text); INSERT INTO payroll VALUES(1, 'open', 'secret one'), (2, 'shut', 'secret two');`
	ownTables      = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sysremote%'"
	payrollColumns = "(id int PRIMARY KEY, name text, v text)"
)

// A restriction keeps the secrets of payroll from the shop.
type restriction struct {
	setup     sysremote.Setup
	statement string
	// share is what the shop has of payroll, or empty if it lacks the table.
	share string
}

var restrictions = map[string]restriction{
	"excluded": {setup: sysremote.Setup{Exclude: []string{"payroll"}}},
	"excepted": {statement: "ALTER PUBLICATION everything DROP TABLE payroll"},
	"filtered": {statement: "ALTER PUBLICATION everything ALTER TABLE payroll WHERE id > 2", share: "3 new plain"},
	"cut":      {statement: "ALTER PUBLICATION everything ALTER TABLE payroll (id, name)", share: "1 open; 2 shut; 3 new"},
}

// restricted returns a head office on one engine, and a shop on SQLite.
func (n *net) restricted(engine, schema string, r restriction) (hq, shop *site) {
	n.Helper()
	if engine == "postgres" {
		hq = n.postgres("hq", schema)
		n.must(hq.initialize(r.setup))
		hq.reopen(nil)
	} else {
		hq = n.top(schema, r.setup)
	}
	if r.statement != "" {
		hq.admin(r.statement)
	}
	return hq, hq.extract("shop")
}

func underEachRestriction(t *testing.T, name string, scenario func(n *net, hq, shop *site, r restriction)) {
	for kind, r := range restrictions {
		for _, engine := range []string{"sqlite", "postgres"} {
			if engine == "postgres" && (kind == "excepted" || kind == "cut") {
				continue // They differ from the other two only above the engines.
			}
			t.Run(name+"/"+kind+"/"+engine, func(t *testing.T) {
				n := newNet(t)
				hq, shop := n.restricted(engine, ledger, r)
				scenario(n, hq, shop, r)
			})
		}
	}
}

// step runs a script and the agents, and requires that no secret has reached a remote and that nobody is stopped,
// unless until the rebuild that is under way has finished.
func (s *site) step(script string, remotes ...*site) {
	s.net.Helper()
	s.write(script)
	s.net.settle()
	for _, remote := range remotes {
		s.net.must(remote.stopped())
		for table := range strings.SplitSeq(remote.query(ownTables), "; ") {
			if table == "" {
				continue
			}
			if rows := remote.query(`SELECT * FROM "` + table + `"`); strings.Contains(rows, "secret") {
				s.net.Fatalf("after %s, %s at %s has: %s", script, table, remote.name, rows)
			}
		}
	}
	if stop := s.stopped(); stop != nil {
		s.net.refused(stop, "in the middle of a rebuild")
	}
}

// questions returns the site's problems, a line each.
func (s *site) questions() string {
	status, err := s.Status()
	s.net.must(err)
	var lines []string
	for _, problem := range status.Problems {
		lines = append(lines, problem.Message)
	}
	return strings.Join(lines, "\n")
}

func (s *site) asksAbout(table string) {
	s.net.Helper()
	if asked := s.questions(); !strings.Contains(asked, "the table "+table+" is kept back") {
		s.net.Fatalf("%s does not ask about %s, but: %q", s.name, table, asked)
	}
}

// answer gives the printed statements that have a verb, ADD or DROP.
func (s *site) answer(verb string) {
	s.net.Helper()
	s.admin(strings.Join(regexp.MustCompile(`ALTER PUBLICATION \S+ `+verb+` TABLE [^;]+;`).FindAllString(s.questions(), -1), " "))
	s.net.equal(s.questions(), "")
}

func TestARestrictionFollowsItsTable(t *testing.T) {
	for name, script := range map[string]string{
		"widened":         "ALTER TABLE payroll RENAME TO pay; ALTER TABLE pay ADD COLUMN note text",
		"renamed columns": "ALTER TABLE payroll RENAME TO pay; ALTER TABLE pay RENAME v TO w; ALTER TABLE pay RENAME name TO who",
		"names swapped":   "ALTER TABLE payroll RENAME TO x; ALTER TABLE t RENAME TO pay; ALTER TABLE x RENAME TO t",
		"name taken":      "DROP TABLE t; ALTER TABLE payroll RENAME TO t",
	} {
		underEachRestriction(t, name, func(n *net, hq, shop *site, _ restriction) {
			hq.step(script, shop)
			hq.step("VACUUM", shop)
			n.equal(hq.questions(), "")
		})
	}
}

func TestARebuildEndsAsItBegan(t *testing.T) {
	through := func(name string) []string {
		return []string{
			"CREATE TABLE " + name + payrollColumns, "INSERT INTO " + name + " SELECT * FROM payroll",
			"DROP TABLE payroll", "ALTER TABLE " + name + " RENAME TO payroll",
		}
	}
	unnamed := through("n")
	for name, steps := range map[string][]string{
		"Django": through("new__payroll"), "alembic": through("_alembic_tmp_payroll"), "knex": through("_knex_temp_alter123"),
		"by hand":               unnamed,
		"by hand, seen empty":   {unnamed[0], strings.Join(unnamed[1:], ";")},
		"by hand, seen dropped": {strings.Join(unnamed[:3], ";"), unnamed[3]},
		"older Django": {
			"ALTER TABLE payroll RENAME TO payroll__old", "CREATE TABLE payroll" + payrollColumns,
			"INSERT INTO payroll SELECT * FROM payroll__old", "DROP TABLE payroll__old",
		},
		"Sequelize": {
			"CREATE TABLE payroll_backup" + payrollColumns, "INSERT INTO payroll_backup SELECT * FROM payroll", "DROP TABLE payroll",
			"CREATE TABLE payroll" + payrollColumns, "INSERT INTO payroll SELECT * FROM payroll_backup", "DROP TABLE payroll_backup",
		},
		// Its working copy is a temporary table, which no run can see.
		"Rails": {"DROP TABLE payroll", "CREATE TABLE payroll" + payrollColumns, "INSERT INTO payroll VALUES(1, 'open', 'secret'), (2, 'shut', 'secret')"},
	} {
		underEachRestriction(t, name, func(n *net, hq, shop *site, r restriction) {
			for _, step := range steps {
				hq.step(step, shop)
			}
			hq.step("INSERT INTO payroll VALUES(3, 'new', 'plain'), (0, 'none', 'secret'); DELETE FROM payroll WHERE id = 0", shop)
			n.equal(hq.questions(), "")
			if r.share != "" {
				shop.has("payroll", r.share)
			}
		})
	}
}

func TestACopyThatTakesAnExcludedNameIsExcluded(t *testing.T) {
	n := newNet(t)
	hq, shop := n.restricted("sqlite", ledger, restrictions["excluded"])
	hq.step("CREATE TABLE x AS SELECT * FROM payroll", shop)
	hq.step("ALTER TABLE payroll RENAME TO y; ALTER TABLE x RENAME TO payroll", shop)
	n.equal(hq.questions(), "")
	dump, err := hq.Dump()
	n.must(err)
	n.equal(strings.Contains(dump, "ALL TABLES EXCEPT 'y')"), true)
}

func TestACopyOfLargeValuesIsFound(t *testing.T) {
	for engine, value := range map[string]string{
		"sqlite":   "'secret' || hex(randomblob(9000))",
		"postgres": "(SELECT 'secret' || string_agg(md5(i::text), '') FROM generate_series(1, 900) i)",
	} {
		t.Run(engine, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.restricted(engine, ledger+"DELETE FROM payroll WHERE id = 2; UPDATE payroll SET v = "+value, restrictions["excluded"])
			hq.step("CREATE TABLE x AS SELECT v AS w FROM payroll", shop)
			hq.asksAbout("x")
		})
	}
}

func TestACopyIsKeptBackUntilItIsDropped(t *testing.T) {
	for name, steps := range map[string][]string{
		"renamed columns": {"CREATE TABLE x AS SELECT id AS a, v AS b FROM payroll"},
		"join":            {"CREATE TABLE x AS SELECT t.v AS a, p.v AS b FROM t JOIN payroll p ON p.id = t.id"},
		"filled later":    {"CREATE TABLE x(a text)", "INSERT INTO t VALUES(5, '')", "INSERT INTO x SELECT v FROM payroll"},
		"copy of a copy":  {"CREATE TABLE y AS SELECT v FROM payroll", "DELETE FROM payroll; CREATE TABLE x AS SELECT v AS w FROM y", "DROP TABLE y"},
	} {
		underEachRestriction(t, name, func(n *net, hq, shop *site, _ restriction) {
			for _, step := range steps {
				hq.step(step, shop)
			}
			hq.asksAbout("x")
			hq.step("ALTER TABLE x RENAME TO z; UPDATE t SET v = 'goes on'", shop)
			hq.asksAbout("z")
			shop.has("(SELECT v FROM t WHERE id = 1)", "goes on")
			hq.step("DROP TABLE z", shop)
			n.equal(hq.questions(), "")
		})
	}
}

func TestAnUnrelatedTableFollows(t *testing.T) {
	underEachRestriction(t, "", func(n *net, hq, shop *site, _ restriction) {
		hq.step("CREATE TABLE pet"+payrollColumns+"; INSERT INTO pet VALUES(1, 'Rex', 'a dog'); CREATE TABLE later"+payrollColumns, shop)
		shop.has("pet", "1 Rex a dog")
		shop.has("later", "")
		n.equal(hq.questions(), "")
		hq.step("INSERT INTO later VALUES(2, 'Tom', 'a cat')", shop)
		shop.has("later", "2 Tom a cat")
		n.equal(hq.questions(), "")
	})
}

func TestTheQuestionIsAnsweredEitherWay(t *testing.T) {
	underEachRestriction(t, "", func(n *net, hq, shop *site, _ restriction) {
		hq.step(`CREATE TABLE "odd [x" AS SELECT v FROM payroll`, shop)
		dump, err := hq.Dump()
		n.must(err)
		n.equal(strings.Contains(dump, `'odd \[x'`), true)
		hq.answer("DROP")
		hq.step(`ALTER TABLE "odd [x" RENAME TO y`, shop)
		n.equal(hq.questions(), "")
		hq.write("CREATE TABLE wanted AS SELECT v FROM payroll")
		hq.answer("ADD")
		n.settle()
		shop.has("wanted", "secret one; secret two")
	})
}

func TestAnyCommandMayBeFirstToSeeACopy(t *testing.T) {
	const copied = "CREATE TABLE x AS SELECT v AS w FROM payroll"
	for name, command := range map[string]func(hq *site) []*site{
		"extract": func(hq *site) []*site { hq.write(copied); return []*site{hq.extract("depot")} },
		"sql":     func(hq *site) []*site { hq.write(copied); hq.admin("GRANT REMOTE TO depot"); return nil },
		"migrate": func(hq *site) []*site { hq.migrate(false, copied); return nil },
		"passthrough": func(hq *site) []*site {
			hq.admin("GRANT REMOTE TO depot; PASSTHROUGH FOR depot; " + copied + "; PASSTHROUGH STOP")
			return nil
		},
	} {
		underEachRestriction(t, name, func(_ *net, hq, shop *site, _ restriction) {
			hq.step("SELECT 1", append(command(hq), shop)...)
			hq.asksAbout("x")
		})
	}
}

func TestACopyGoesToRemotesThatHaveTheOriginal(t *testing.T) {
	n := newNet(t)
	hq, office := n.pair(ledger)
	hq.write("CREATE TABLE first AS SELECT name FROM payroll")
	n.settle()
	office.has("first", "open; shut")
	hq.admin("CREATE PUBLICATION rest (ALL TABLES EXCEPT 'payroll'); GRANT REMOTE TO depot; CREATE SUBSCRIPTION TO rest FOR depot")
	depot := hq.extract("depot")
	hq.step("CREATE TABLE x(w text)", depot)
	hq.step("INSERT INTO x SELECT v FROM payroll", depot)
	office.has("x", "secret one; secret two")
	hq.asksAbout("x")
	hq.admin("CREATE PUBLICATION pay (TABLE payroll); CREATE SUBSCRIPTION TO pay FOR depot; START SUBSCRIPTION TO pay FOR depot")
	n.equal(hq.questions(), "")
	n.everywhere("x", "secret one; secret two")
}

func TestAMiddleSiteKeepsBackCopiesFromAbove(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(ledger)
	shop.admin("ALTER PUBLICATION everything DROP TABLE payroll")
	kiosk := shop.extract("kiosk")
	hq.step("CREATE TABLE x AS SELECT v AS w FROM payroll; CREATE TABLE pet(v); INSERT INTO pet VALUES('Rex'); CREATE TABLE later(v)", kiosk)
	shop.asksAbout("x")
	n.everywhere("pet", "Rex")
	n.everywhere("later", "")
	shop.answer("DROP")
	for _, step := range []string{
		"CREATE TABLE new__payroll" + payrollColumns, "INSERT INTO new__payroll SELECT * FROM payroll", "DROP TABLE payroll",
		"ALTER TABLE new__payroll RENAME TO payroll",
	} {
		hq.step(step, kiosk)
	}
	n.equal(hq.questions()+shop.questions(), "")
	shop.step("CREATE TABLE own AS SELECT v FROM payroll", kiosk)
	shop.asksAbout("own")
}

func TestATableThatAPeerFillsLaterIsScreened(t *testing.T) {
	const create, fill = "CREATE TABLE x(w text); CREATE TABLE pet(v text)", "INSERT INTO pet VALUES('Rex'); INSERT INTO x SELECT v FROM payroll"
	t.Run("from above", func(t *testing.T) {
		n := newNet(t)
		hq, shop := n.pair(ledger)
		shop.admin("ALTER PUBLICATION everything DROP TABLE payroll")
		kiosk := shop.extract("kiosk")
		hq.step(create, kiosk)
		hq.step("CREATE TABLE other(v)", kiosk)
		hq.step(fill, kiosk)
		shop.has("x", "secret one; secret two")
		shop.asksAbout("x")
		n.everywhere("pet", "Rex")
	})
	underEachRestriction(t, "from below", func(n *net, hq, shop *site, _ restriction) {
		hq.admin("CREATE PUBLICATION whole (ALL TABLES, TABLE payroll); GRANT REMOTE TO office; CREATE SUBSCRIPTION TO whole FOR office")
		office := hq.extract("office")
		hq.step(create, shop)
		office.step(fill, shop)
		hq.has("x", "secret one; secret two")
		hq.asksAbout("x")
		n.everywhere("pet", "Rex")
	})
}

func TestRowsThatAreMovedUnderOtherNamesStayBack(t *testing.T) {
	for _, end := range []string{"DROP TABLE payroll", "DELETE FROM payroll"} {
		underEachRestriction(t, end, func(_ *net, hq, shop *site, _ restriction) {
			hq.step("ALTER TABLE payroll ADD note text", shop)
			hq.step("CREATE TABLE x(a int PRIMARY KEY, b text, c text, d text); INSERT INTO x SELECT id + 10, name, v, note FROM payroll;"+end, shop)
			hq.asksAbout("x")
		})
	}
}

func TestARebuiltTableKeepsItsTarget(t *testing.T) {
	n := newNet(t)
	hq, shop := n.restricted("sqlite", ledger, restriction{statement: `GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO everything FOR shop;
		CREATE TARGET FOR shop TABLE payroll NAME staff COLUMNS (id) EXPRESSION ('upper(:name)' TARGET who)`})
	for _, step := range []string{
		"CREATE TABLE x AS SELECT v FROM payroll", "CREATE TABLE n(v text, id int PRIMARY KEY, name text)",
		"INSERT INTO n SELECT v, id, name FROM payroll", "DROP TABLE payroll", "ALTER TABLE n RENAME TO payroll",
		"INSERT INTO payroll VALUES('secret', 3, 'new'); DELETE FROM payroll WHERE id = 1",
	} {
		hq.step(step, shop)
	}
	shop.has("staff", "2 SHUT; 3 NEW")
	hq.asksAbout("x")
}

func TestARebuiltTableKeepsWhatItFollows(t *testing.T) {
	n := newNet(t)
	hq, north, south := regions(n)
	before := north.sales() + south.sales()
	hq.admin("ALTER PUBLICATION sales ADD ALL TABLES")
	definition := hq.query("SELECT sql FROM sqlite_master WHERE name = 'line'")
	for _, step := range []string{
		strings.Replace(definition, "line", "new__line", 1), "INSERT INTO new__line SELECT * FROM line", "DROP TABLE line", "ALTER TABLE new__line RENAME TO line",
	} {
		hq.step(step)
	}
	n.equal(north.sales()+south.sales()+hq.questions(), before)
}

func TestAFilterThatNoLongerFitsLeavesAQuestion(t *testing.T) {
	n := newNet(t)
	hq, shop := n.restricted("sqlite", ledger, restriction{statement: "ALTER PUBLICATION everything ALTER TABLE payroll WHERE name = 'none'"})
	hq.step("DROP TABLE payroll", shop)
	hq.step("CREATE TABLE payroll(id int PRIMARY KEY, v text); INSERT INTO payroll VALUES(1, 'secret')", shop)
	hq.asksAbout("payroll")
}

func TestAFormerProgramsSiteKeepsItsTablesBack(t *testing.T) {
	const rename = "ALTER TABLE payroll RENAME TO x; ALTER TABLE x RENAME v TO w; ALTER TABLE x RENAME name TO who; ALTER TABLE x ADD note"
	for name, runsFirst := range map[string]bool{"renamed after the first run": true, "renamed before": false} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.restricted("sqlite", ledger, restrictions["excluded"])
			hq.write(`DROP TRIGGER sysremotemarker_2;
				UPDATE sysremotesite SET format = 1, catalog = json_remove(catalog, '$.tables[1].object_id')`)
			if runsFirst {
				n.settle()
			}
			hq.step(rename, shop)
			n.equal(hq.questions() == "", runsFirst)
		})
	}
}

func TestAnIdleRunWritesNothingWhileTablesAwaitScreening(t *testing.T) {
	n := newNet(t)
	hq, shop := n.restricted("sqlite", ledger, restrictions["excluded"])
	hq.step("CREATE TABLE later(v); CREATE TABLE x AS SELECT * FROM payroll", shop)
	before := string(hq.file())
	n.settle()
	n.equal(string(hq.file()) == before, true)
}

func TestACopyOfTheMiddleOfALargeTableIsFound(t *testing.T) {
	for _, engine := range []string{"sqlite", "postgres"} {
		t.Run(engine, func(t *testing.T) {
			n := newNet(t)
			rows := series(100_000) + "INSERT INTO payroll SELECT i + 2, 'n', 'secret ' || i FROM n"
			hq, shop := n.restricted(engine, ledger+rows, restrictions["excluded"])
			hq.step(`CREATE TABLE x AS SELECT id AS a, v AS b FROM payroll WHERE id BETWEEN 50000 AND 50010;
				CREATE TABLE y AS SELECT v AS b FROM payroll WHERE id > 99990;
				CREATE TABLE pet(k text PRIMARY KEY); INSERT INTO pet VALUES('Rex')`, shop)
			shop.has("pet", "Rex")
		})
	}
}

func TestPostgresPartsOfATableStayBack(t *testing.T) {
	const (
		plain       = "CREATE TABLE t(id int PRIMARY KEY, v text);"
		partitioned = plain + `CREATE TABLE payroll(id int PRIMARY KEY, v text) PARTITION BY LIST (id);
			CREATE TABLE one PARTITION OF payroll FOR VALUES IN (1); INSERT INTO payroll VALUES(1, 'secret');`
		child = "CREATE TABLE bonus(extra int) INHERITS (payroll); INSERT INTO bonus VALUES(1, 'a', 'secret bonus', 1);"
	)
	for name, c := range map[string]struct{ schema, script, asked string }{
		"detached": {partitioned, "ALTER TABLE payroll DETACH PARTITION one", "one"},
		"moved to a new parent": {partitioned, `ALTER TABLE payroll DETACH PARTITION one;
			CREATE TABLE x(id int PRIMARY KEY, v text) PARTITION BY LIST (id); ALTER TABLE x ATTACH PARTITION one DEFAULT`, "x"},
		"published table attached": {partitioned, "ALTER TABLE payroll ATTACH PARTITION t FOR VALUES IN (2); INSERT INTO payroll VALUES(2, 'secret')", ""},
		"child at init":            {ledger + child, "SELECT 1", "bonus"},
		"later child":              {ledger, child, "bonus"},
		"child set free":           {ledger + child, "ALTER TABLE bonus NO INHERIT payroll", "bonus"},
		"adopted child":            {ledger, "ALTER TABLE t ADD name text; ALTER TABLE t INHERIT payroll; INSERT INTO t VALUES(2, 'secret')", "t"},
		"other schema":             {ledger, "CREATE SCHEMA hr; ALTER TABLE payroll SET SCHEMA hr; ALTER TABLE hr.payroll ADD note text", ""},
		"copy in another schema":   {ledger, "CREATE SCHEMA hr; CREATE TABLE hr.payroll (LIKE payroll)", "hr.payroll"},
		"extension's tables": {ledger, `CREATE EXTENSION hstore; CREATE SCHEMA repack; ALTER EXTENSION hstore ADD SCHEMA repack;
			CREATE TABLE repack.table_1 AS SELECT * FROM payroll; CREATE TABLE repack.log_1(id int, v text); INSERT INTO repack.log_1 VALUES(1, 'secret')`, ""},
	} {
		for _, kind := range []string{"excluded", "filtered"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				n := newNet(t)
				hq, shop := n.restricted("postgres", c.schema, restrictions[kind])
				if hq.step(c.script, shop); c.asked == "" {
					n.equal(hq.questions(), "")
				} else {
					hq.asksAbout(c.asked)
				}
			})
		}
	}
}

func TestPostgresAnExcludedTableThatTheAgentMayNotReadHoldsNothingUp(t *testing.T) {
	n := newNet(t)
	hq, admin := n.owned(plainTable)
	admin.write("CREATE TABLE payroll" + payrollColumns + "; INSERT INTO payroll VALUES(1, 'a', 'secret')")
	n.must(hq.initialize(restrictions["excluded"].setup))
	shop := hq.open().extract("shop")
	admin.write("CREATE TABLE x AS SELECT v FROM payroll; ALTER TABLE x OWNER TO " + hq.query("SELECT quote_ident(current_user)"))
	hq.step("CREATE TABLE pet(k text PRIMARY KEY); INSERT INTO pet VALUES('Rex')", shop)
	shop.has("pet", "Rex")
	hq.asksAbout("x")
}

func TestARebuildOfATableThatOthersFollowRevealsNothing(t *testing.T) {
	n := newNet(t)
	hq, north, south := regions(n)
	before := north.sales() + south.sales()
	hq.admin("ALTER PUBLICATION sales ADD ALL TABLES")
	definition := hq.query("SELECT sql FROM sqlite_master WHERE name = 'customer'")
	for _, step := range []string{
		strings.Replace(definition, "customer", "n", 1), "INSERT INTO n SELECT * FROM customer", "DROP TABLE customer", "ALTER TABLE n RENAME TO customer",
	} {
		hq.write(step)
		n.settle()
		n.equal(north.sales()+south.sales(), before)
	}
	north.has("n", "")
	n.equal(hq.questions(), "")
}

func TestWithoutAllTablesNothingIsAskedOrRevealed(t *testing.T) {
	setup := func(n *net) (hq, shop *site) {
		schema := ledger + "CREATE TABLE diary(day, entry); INSERT INTO diary VALUES(1, 'secret')"
		return n.restricted("sqlite", schema, restriction{setup: sysremote.Setup{Empty: true}, statement: `
			CREATE PUBLICATION p (TABLE t, TABLE payroll (id, name)); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop`})
	}
	t.Run("rebuilds", func(t *testing.T) {
		n := newNet(t)
		hq, shop := setup(n)
		for _, step := range []string{
			"CREATE TABLE n" + payrollColumns + "; INSERT INTO n SELECT * FROM payroll", "DROP TABLE payroll", "ALTER TABLE n RENAME TO payroll",
			"CREATE TABLE n(id int PRIMARY KEY, v text); INSERT INTO n VALUES(1, 'rebuilt')", "DROP TABLE t; ALTER TABLE n RENAME TO t",
		} {
			hq.step(step, shop)
			n.equal(hq.questions(), "")
		}
		shop.has("payroll", "1 open; 2 shut")
		shop.has("t", "1 rebuilt")
	})
	t.Run("an unpublished table takes a published name", func(t *testing.T) {
		hq, shop := setup(newNet(t))
		hq.step("DROP TABLE t; ALTER TABLE diary RENAME TO t", shop)
	})
}
