package sysremote_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const (
	noRows      = "CREATE TABLE t(id INTEGER PRIMARY KEY, a, b);"
	offlineWork = "UPDATE t SET a = 'late' WHERE id = 1; INSERT INTO t VALUES(3, 'a3', 'b3')"
	withOffline = "1 late b1; 2 a2 b2; 3 a3 b3"
	swapNames   = "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b;"
)

// plainlyAndUnderMigrate runs a test with both ways of changing a schema.
func plainlyAndUnderMigrate(t *testing.T, name string, test func(n *net, change func(*site, string))) {
	t.Run(name, func(t *testing.T) { test(newNet(t), (*site).write) })
	t.Run(name+" under migrate", func(t *testing.T) { test(newNet(t), func(s *site, script string) { s.migrate(false, script) }) })
}

// declareAsAdvised gives the statements that the exceptions print.
func (s *site) declareAsAdvised() {
	for _, e := range s.exceptions() {
		if statements := regexp.MustCompile("DECLARE .*;").FindString(e.Reason); statements != "" {
			s.admin(statements)
		}
	}
}

func TestTheApplicationDropsAColumn(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a, b NOT NULL); INSERT INTO t VALUES(1, 'a1', 'b1'), (2, 'a2', 'b2')")
	shop.write("UPDATE t SET a = 'late' WHERE id = 1")
	hq.write("INSERT INTO t VALUES(3, 'a3', 'b3'); ALTER TABLE t DROP b; INSERT INTO t VALUES(4, 'a4'); UPDATE t SET a = 'new' WHERE id IN (2, 4)")
	n.agreeOnSchema()
	n.everywhere("t", "1 late; 2 new; 3 a3; 4 new")
	n.everywhere("sysremoteexception", "")
}

func TestAnUpdateOfOnlyADroppedColumnIsAnswered(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	shop.write("INSERT INTO t VALUES(3, 'a3', NULL)")
	shop.send()
	shop.write("UPDATE t SET b = 'b3' WHERE id = 3")
	for _, columns := range []string{"id INTEGER PRIMARY KEY, a, c DEFAULT 7", "id INTEGER PRIMARY KEY, a, c"} {
		hq.write(rebuilt(columns, "id, a, 7"))
		hq.send()
	}
	hq.run()
	n.everywhere("t", "1 a1 7; 2 a2 7; 3 a3 NULL")
}

func TestALegacyRenameLeavesWritesWorking(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(twoRows)
	hq.write("PRAGMA legacy_alter_table = ON; ALTER TABLE t RENAME TO u; INSERT INTO u VALUES(3, 3, 3); UPDATE u SET id = 4 WHERE id = 2")
	n.everywhere("u", "1 a1 b1; 3 3 3; 4 a2 b2")
}

func TestATableIsWatchedFromItsFirstReplace(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	const watched = "(SELECT count(*) FROM sqlite_master WHERE name = 'sysremotecapture_1_before_insert')"
	shop.has(watched, "0")
	for _, v := range []string{"first", "second"} {
		hq.write("UPDATE t SET b = '" + v + "' WHERE id = 1")
		shop.write("REPLACE INTO t SELECT id, '" + v + "', b FROM t WHERE id = 1")
		n.everywhere("t", "1 "+v+" "+v+"; 2 a2 b2")
		shop.has(watched, "1")
	}
	n.everywhere("sysremoteexception", "")
}

func TestRunsBetweenTheStepsOfARebuildKeepOfflineWork(t *testing.T) {
	const columns = "(id INTEGER PRIMARY KEY, a NOT NULL, b)"
	for name, script := range map[string]string{
		"copy renamed": "CREATE TABLE new__t" + columns + "; INSERT INTO new__t SELECT * FROM t; DROP TABLE t; ALTER TABLE new__t RENAME TO t",
		"backup":       "CREATE TABLE t_backup AS SELECT * FROM t; DROP TABLE t; CREATE TABLE t" + columns + "; INSERT INTO t SELECT * FROM t_backup; DROP TABLE t_backup",
		"put aside":    "ALTER TABLE t RENAME TO t_old; CREATE TABLE t" + columns + "; INSERT INTO t SELECT * FROM t_old; DROP TABLE t_old",
		"any name":     "CREATE TABLE n" + columns + "; INSERT INTO n SELECT * FROM t; DROP TABLE t; ALTER TABLE n RENAME TO t",
	} {
		steps := strings.Split(script, "; ")
		for arrival := range steps {
			for _, everyStep := range []bool{false, true} {
				t.Run(name, func(t *testing.T) {
					n := newNet(t)
					hq, shop := n.pair(twoRows)
					shop.write(offlineWork)
					for i, step := range steps {
						if hq.write(step); i == arrival {
							shop.send()
						}
						if i == arrival || everyStep {
							hq.run()
						}
					}
					if n.agreeOnSchema(); name == "any name" && (everyStep || arrival < 2) {
						n.must(hq.retryAll()) // The copy was a table of its own, whose rows the shop had not seen.
					}
					n.everywhere("t", withOffline)
					n.everywhere("sysremoteexception", "")
				})
			}
		}
	}
}

func TestChangesThatASlowRebuildUndoesAreHeld(t *testing.T) {
	const columns = "(id INTEGER PRIMARY KEY, a, b)"
	const fill = "CREATE TABLE n" + columns + "; INSERT INTO n SELECT * FROM t"
	for name, c := range map[string]struct {
		first, rest, table string
		atRemote           bool
	}{
		"renamed":     {fill, "DROP TABLE t; ALTER TABLE n RENAME TO t", "t", false},
		"copied back": {fill, "DROP TABLE t; CREATE TABLE t" + columns + "; INSERT INTO t SELECT * FROM n; DROP TABLE n", "t", false},
		"left":        {fill, "DROP TABLE t", "n", false},
		"at a remote": {fill, "DROP TABLE t; ALTER TABLE n RENAME TO t", "t", true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			rebuilder, writer := n.pair(twoRows + "INSERT INTO t VALUES(9, 'a9', 'b9')")
			if c.atRemote {
				rebuilder, writer = writer, rebuilder
			}
			rebuilder.write(c.first)
			writer.write(offlineWork + "; DELETE FROM t WHERE id = 9; INSERT INTO t VALUES(4, 'unwanted', 0)")
			n.settle()
			rebuilder.write("DELETE FROM t WHERE id = 4;" + c.rest)
			n.settle()
			n.equal(len(rebuilder.exceptions()), 3)
			n.must(rebuilder.retryAll())
			n.everywhere(c.table, withOffline)
			n.everywhere("sysremoteuncopied", "")
		})
	}
}

func TestWhatOnlyLooksLikeARebuildCanBeDeclaredFinished(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair(twoRows)
	hq.write("CREATE TABLE t_backup AS SELECT * FROM t; DROP TABLE t")
	n.settle()
	n.refused(hq.stopped(), "DECLARE REBUILD FINISHED")
	hq.admin("DECLARE REBUILD FINISHED")
	n.agreeOnSchema()
	n.everywhere("t_backup", "1 a1 b1; 2 a2 b2")
}

func TestChangesWaitOnlyOneRunForABackupThatStays(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	hq.write("CREATE TABLE t_backup AS SELECT * FROM t")
	shop.write(offlineWork)
	shop.send()
	n.equal(hq.receive().Waiting, true)
	n.equal(hq.receive().Changes, 2)
	hq.write(rebuilt("id INTEGER PRIMARY KEY, a TEXT, b", "*"))
	n.everywhere("t", withOffline)
	n.everywhere("sysremoteexception", "")
}

func TestChangesAreKeptOnlyADayForABackupThatStays(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	hq.write("CREATE TABLE t_backup AS SELECT * FROM t")
	shop.write(offlineWork)
	n.settle()
	hq.has("(SELECT count(*) FROM sysremoteuncopied)", "2")
	n.Sleep(25 * time.Hour)
	shop.write("DELETE FROM t")
	n.everywhere("sysremoteuncopied", "")
}

func TestAnOldCopyThatReplacesItsTableStopsThePeers(t *testing.T) {
	const fill = "CREATE TABLE n(id INTEGER PRIMARY KEY, a, b); INSERT INTO n SELECT * FROM t"
	const rename = "DROP TABLE t; ALTER TABLE n RENAME TO t"
	for name, c := range map[string]struct {
		script   string
		atRemote bool
	}{
		"renamed":     {rename, false},
		"copied back": {"DROP TABLE t;" + noRows + "INSERT INTO t SELECT * FROM n; DROP TABLE n", false},
		"at a remote": {rename, true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			rebuilder, writer := n.pair(twoRows)
			if c.atRemote {
				rebuilder, writer = writer, rebuilder
			}
			rebuilder.write(fill)
			n.settle()
			n.Sleep(25 * time.Hour)
			writer.write(offlineWork)
			n.settle()
			rebuilder.write(c.script)
			n.settle()
			writer.has("t", withOffline)
			n.refused(rebuilder.stopped(), "DECLARE REBUILD FINISHED")
			rebuilder.write("INSERT INTO t VALUES(3, 'a3', 'b3')")
			rebuilder.admin("DECLARE REBUILD FINISHED")
			n.everywhere("t", "1 a1 b1; 2 a2 b2; 3 a3 b3")
		})
	}
}

func TestAStagingTableReplacesATableThatNoPeerHasWritten(t *testing.T) {
	const stage = "CREATE TABLE stage(id INTEGER PRIMARY KEY, a, b)"
	for name, before := range map[string]string{"alone": "", "beside a backup": "CREATE TABLE t_backup AS SELECT * FROM t;"} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(twoRows)
			hq.write(before + stage)
			for _, week := range []string{"3", "4", "5"} {
				n.settle()
				n.Sleep(7 * 24 * time.Hour)
				hq.write("UPDATE t SET a = 'local'; INSERT INTO stage VALUES(" + week + ", 'a', 'b')")
				n.settle()
				hq.write("DROP TABLE t; ALTER TABLE stage RENAME TO t")
				n.settle()
				n.must(hq.stopped())
				shop.has("t", week+" a b")
				hq.write(stage)
			}
			n.noExceptions()
		})
	}
}

func TestAnOldCopyStopsThePeersThoughItsTableWasRebuiltMeanwhile(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	hq.write("CREATE TABLE old(id INTEGER PRIMARY KEY, a, b); INSERT INTO old SELECT * FROM t")
	n.settle()
	n.Sleep(25 * time.Hour)
	hq.write(rebuilt("id INTEGER PRIMARY KEY, a TEXT, b", "*"))
	shop.write(offlineWork)
	n.everywhere("t", withOffline)
	hq.write("DROP TABLE t; ALTER TABLE old RENAME TO t")
	n.settle()
	shop.has("t", withOffline)
	n.refused(hq.stopped(), "DECLARE REBUILD FINISHED")
}

func TestAnOldBackupDoesNotStopARebuildOfItsTable(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	hq.write("CREATE TABLE t_backup AS SELECT * FROM t")
	n.settle()
	n.Sleep(25 * time.Hour)
	shop.write(offlineWork)
	n.settle()
	hq.write(rebuilt("id INTEGER PRIMARY KEY, a TEXT, b", "*") + "INSERT INTO t VALUES(4, 'a4', 'b4')")
	n.everywhere("t", withOffline+"; 4 a4 b4")
	hq.write("DROP TABLE t_backup; DELETE FROM t WHERE id = 4")
	n.everywhere("t", withOffline)
}

func TestValuesShowTheRenamesThatARebuildHides(t *testing.T) {
	for name, c := range map[string]struct{ script, rows string }{
		"column":           {"ALTER TABLE t RENAME a TO c;" + rebuilt("id INTEGER PRIMARY KEY, b, d, c", "id, b, 0, c"), "(SELECT id, c, b FROM t)"},
		"key":              {rebuilt("k INTEGER PRIMARY KEY, a, b", "*"), "t"},
		"swapped":          {swapNames + rebuilt("id INTEGER PRIMARY KEY, b, a", "*"), "(SELECT id, b, a FROM t)"},
		"swapped in order": {swapNames + rebuilt("id INTEGER PRIMARY KEY, a, b", "id, a, b"), "(SELECT id, b, a FROM t)"},
		"only reordered":   {rebuilt("id INTEGER PRIMARY KEY, b, a", "id, b, a"), "(SELECT id, a, b FROM t)"},
		"name taken again": {rebuilt("id INTEGER PRIMARY KEY, c, b, a", "*, 0"), "(SELECT id, c, b FROM t)"},
		"table and column": {rebuilt("id INTEGER PRIMARY KEY, c, b", "*") + "ALTER TABLE t RENAME TO u", "u"},
	} {
		plainlyAndUnderMigrate(t, name, func(n *net, change func(*site, string)) {
			hq, shop := n.pair(twoRows)
			shop.write(offlineWork)
			change(hq, c.script)
			n.agreeOnSchema()
			n.everywhere(c.rows, withOffline)
			n.everywhere("sysremoteexception", "")
		})
	}
}

func TestRenamesAreTracedThroughTheRebuildOfAnEmptyTable(t *testing.T) {
	const key = "id INTEGER PRIMARY KEY, "
	same := rebuilt(key+"a, b", "*")
	for name, c := range map[string]struct{ script, rows string }{
		"before":          {"ALTER TABLE t RENAME a TO c;" + rebuilt(key+"b, d, c", "id, b, 0, c"), "(SELECT id, c, b FROM t)"},
		"and moved":       {"ALTER TABLE t RENAME a TO c;" + rebuilt(key+"b, c", "id, b, c"), "(SELECT id, c, b FROM t)"},
		"after":           {same + "ALTER TABLE t RENAME a TO c; ALTER TABLE t ADD a", "(SELECT id, c, b FROM t)"},
		"swapped":         {swapNames + rebuilt(key+"b, a", "*"), "(SELECT id, b, a FROM t)"},
		"swapped in turn": {swapNames + same, "(SELECT id, b, a FROM t)"},
		"table":           {same + "ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME b TO c", "u"},
		"put aside":       {"ALTER TABLE t RENAME b TO c; ALTER TABLE t RENAME TO x; CREATE TABLE t(" + key + "a, c); DROP TABLE x", "t"},
		"moved by Django": {"CREATE TABLE django_migrations(id PRIMARY KEY, app, name);" + rebuilt(key+"b, a", "id, b, a"), "(SELECT id, a, b FROM t)"},
	} {
		plainlyAndUnderMigrate(t, name, func(n *net, change func(*site, string)) {
			hq, shop := n.pair(noRows)
			shop.write("INSERT INTO t VALUES(1, 'a1', 'b1')")
			change(hq, c.script)
			n.agreeOnSchema()
			n.everywhere(c.rows, "1 a1 b1")
			n.everywhere("sysremoteexception", "")
		})
	}
}

func TestAnEmptyColumnFollowsTheRenameOfItsParent(t *testing.T) {
	for column, want := range map[string]string{"client_id": "1 7", "editor_id": "1 NULL"} {
		t.Run(column, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE app_customer(id PRIMARY KEY); CREATE TABLE t(id PRIMARY KEY, customer_id REFERENCES app_customer)")
			shop.write("INSERT INTO app_customer VALUES(7); INSERT INTO t VALUES(1, 7)")
			hq.write("ALTER TABLE app_customer RENAME TO app_client;" + rebuilt("id PRIMARY KEY, "+column+" REFERENCES app_client", "*"))
			n.everywhere("t", want)
		})
	}
}

func TestChangesWaitForTheRebuildOfAnEmptyTable(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(noRows)
	shop.write("INSERT INTO t VALUES(1, 'a1', 'b1')")
	shop.send()
	hq.write("CREATE TABLE new__t(id INTEGER PRIMARY KEY, a, b); INSERT INTO new__t SELECT * FROM t")
	hq.run()
	hq.write("DROP TABLE t; ALTER TABLE new__t RENAME TO t")
	n.everywhere("t", "1 a1 b1")
}

func TestARenameIsTracedPastADroppedColumn(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(noRows)
	shop.write("INSERT INTO t VALUES(1, NULL, 'b1')")
	hq.write("ALTER TABLE t RENAME a TO x;" + rebuilt("id INTEGER PRIMARY KEY, b", "id, b") + "ALTER TABLE t RENAME b TO a")
	n.everywhere("(SELECT a FROM t)", "b1")
}

func TestTablesThatPassThroughOneNameStayApart(t *testing.T) {
	const columns = "(id INTEGER PRIMARY KEY, a, b);"
	for name, c := range map[string]struct{ script, t, u string }{
		"rebuilt": {"ALTER TABLE t RENAME TO x; CREATE TABLE t" + columns + "DROP TABLE x;" +
			"CREATE TABLE x" + columns + "DROP TABLE u; ALTER TABLE x RENAME TO u", "1 t t", "2 u u"},
		"swapped": {"ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; ALTER TABLE x RENAME TO u;" +
			"DROP TABLE t; DROP TABLE u; CREATE TABLE t" + columns + "CREATE TABLE u" + columns, "2 u u", "1 t t"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(noRows + "CREATE TABLE u" + columns)
			shop.write("INSERT INTO t VALUES(1, 't', 't'); INSERT INTO u VALUES(2, 'u', 'u')")
			hq.write(c.script)
			n.everywhere("t", c.t)
			n.everywhere("u", c.u)
		})
	}
}

func TestSwappedColumnsGetTheirOwnConstraints(t *testing.T) {
	n := newNet(t)
	hq, _ := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, a, b NOT NULL); INSERT INTO t VALUES(1, 'a1', 'b1')")
	hq.write(swapNames + rebuilt("id INTEGER PRIMARY KEY, b, a", "*"))
	n.agreeOnSchema()
}

func TestARenamedColumnIsKnownUnderAnotherType(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE t(id INTEGER PRIMARY KEY, zip INT); INSERT INTO t VALUES(1, 5), (2, 6)")
	shop.write("INSERT INTO t VALUES(3, 7); UPDATE t SET zip = 50 WHERE id = 1")
	hq.write(rebuilt("id INTEGER PRIMARY KEY, postcode TEXT", "*"))
	n.everywhere("(SELECT quote(postcode) FROM t)", "'50'; '6'; '7'")
	n.everywhere("sysremoteexception", "")
}

func TestWritesAfterARebuildDoNotHideItsRenames(t *testing.T) {
	for name, c := range map[string]struct{ columns, values, rows string }{
		"renamed": {"c, b, d", "a, b, 0", "(SELECT id, c, b FROM t)"},
		"swapped": {"a, b", "b, a", "(SELECT id, b, a FROM t)"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair(twoRows + "INSERT INTO t VALUES(9, 'a9', 'b9')")
			shop.write(offlineWork)
			hq.write(rebuilt("id INTEGER PRIMARY KEY, "+c.columns, "id, "+c.values) + "DELETE FROM t WHERE id = 9")
			n.everywhere(c.rows, withOffline)
		})
	}
}

func TestAMigrationThatFailsInTheMiddleOfARebuildCanBeFinished(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	shop.write(offlineWork)
	n.refused(hq.Migrate(n.Context(), sysremote.MigrateOptions{}, func() error {
		_, err := hq.app.Exec("CREATE TABLE new__t(id INTEGER PRIMARY KEY, a, b); INSERT INTO new__t SELECT * FROM t; DROP TABLE t; fail")
		return err
	}), "in the middle of a rebuild")
	n.settle()
	hq.write("ALTER TABLE new__t RENAME TO t")
	n.everywhere("t", withOffline)
}

func TestAnUnprovedRenameIsHeldUntilItIsDeclared(t *testing.T) {
	for name, c := range map[string]struct{ script, declared, rows string }{
		"column":          {rebuilt("id INTEGER PRIMARY KEY, a, c", "*"), "", "t"},
		"required column": {rebuilt("id INTEGER PRIMARY KEY, a, c NOT NULL", "*"), "", "t"},
		"table":           {"CREATE TABLE u(id INTEGER PRIMARY KEY, a, b, c); DROP TABLE t", "", "(SELECT id, a, b FROM u)"},
		"table and column": {
			"CREATE TABLE u(id INTEGER PRIMARY KEY, a, c); DROP TABLE t", "DECLARE TABLE t RENAMED TO u; DECLARE COLUMN b OF u RENAMED TO c", "u",
		},
		"swapped": {rebuilt("id INTEGER PRIMARY KEY, b, a", "*"), "", "(SELECT id, b, a FROM t)"},
	} {
		plainlyAndUnderMigrate(t, name, func(n *net, change func(*site, string)) {
			hq, shop := n.pair(noRows)
			ship := hq.extract("ship")
			shop.write("INSERT INTO t VALUES(1, 'a1', 'b0'); UPDATE t SET b = 'b1'")
			ship.write("INSERT INTO t VALUES(2, 'a2', 'b2')")
			change(hq, c.script)
			shop.run()
			hq.run()
			n.equal(strings.Contains(hq.lost(), "'b1'"), true)
			n.refused(hq.retryAll(), "is gone")
			if c.declared == "" {
				hq.declareAsAdvised()
			}
			hq.admin(c.declared)
			n.must(hq.retryAll())
			n.everywhere(c.rows, "1 a1 b1; 2 a2 b2")
			n.everywhere("sysremoteexception", "")
		})
	}
}

func TestARestrictionFollowsARenameThatOnlyValuesShow(t *testing.T) {
	for _, kind := range []string{"filtered", "cut"} {
		t.Run(kind, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.restricted("sqlite", ledger, restrictions[kind])
			hq.step("CREATE TABLE x(a int PRIMARY KEY, name text, c text); INSERT INTO x SELECT id, v, name FROM payroll; DROP TABLE payroll", shop)
			hq.step("INSERT INTO x VALUES(3, 'plain', 'new')", shop)
			shop.has("(SELECT c FROM x WHERE a = 3)", "new")
		})
	}
}

func TestAnotherTableWithTheSameColumnsGetsNoOfflineWork(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair(twoRows)
	shop.write(offlineWork)
	hq.write("DROP TABLE t; CREATE TABLE u(id INTEGER PRIMARY KEY, a, b); INSERT INTO u VALUES(1, 'x', 'y'), (2, 'v', 'w')")
	n.everywhere("u", "1 x y; 2 v w")
	n.equal(len(hq.exceptions()), 2)
	_, err := hq.Exec(n.Context(), "DECLARE TABLE u RENAMED TO u")
	n.refused(err, "has been dropped")
	_, err = hq.Exec(n.Context(), "DECLARE COLUMN a OF u RENAMED TO b")
	n.refused(err, "has lost no column")
}

func TestUserVersionFollowsTheSchema(t *testing.T) {
	const version = "pragma_user_version"
	n := newNet(t)
	hq, shop, kiosk := n.tiers(twoRows + "PRAGMA user_version = 1")
	hq.write("ALTER TABLE t ADD c")
	hq.run()
	hq.write("PRAGMA user_version = 2")
	n.everywhere(version, "2")

	hq.migrate(true, "PRAGMA user_version = 3")
	n.settle()
	shop.has(version, "2")

	shop.admin("SET USER_VERSION LOCAL")
	hq.write("PRAGMA user_version = 4")
	shop.write("PRAGMA user_version = 3")
	n.settle()
	shop.has(version, "3")
	kiosk.has(version, "2")

	shop.admin("SET USER_VERSION REPLICATED")
	kiosk.write("PRAGMA user_version = 9")
	hq.write("PRAGMA user_version = 5")
	n.settle()
	shop.has(version, "5")
	kiosk.has(version, "9")
}

func TestAnOlderApplicationInsertsWithoutARequiredColumn(t *testing.T) {
	plainlyAndUnderMigrate(t, "one value", func(n *net, change func(*site, string)) {
		hq, _, kiosk := n.tiers(twoRows)
		change(hq, rebuilt("id INTEGER PRIMARY KEY, a, b, c TEXT NOT NULL", "*, 'O''' || char(10)"))
		n.settle()
		kiosk.write("INSERT INTO t(id) VALUES(3)")
		n.everywhere("(SELECT count(*) FROM t WHERE c = 'O''' || char(10))", "3")
	})
	plainlyAndUnderMigrate(t, "no value", func(n *net, change func(*site, string)) {
		hq, shop := n.pair(noRows)
		change(hq, rebuilt("id INTEGER PRIMARY KEY, a, b, c NOT NULL", "*, 0"))
		n.settle()
		shop.write("INSERT INTO t(id, a) VALUES(3, 'kept')")
		n.settle()
		n.equal(strings.Contains(hq.lost(), "'kept'"), true)
	})
}

func TestSitesThatBothRebuildAndPickOneIDKeepTheirChildrenApart(t *testing.T) {
	const parents = "(id INTEGER PRIMARY KEY, name)"
	for name, c := range map[string]struct{ rows, definition string }{
		"empty":          {"", parents},
		"with rows":      {"INSERT INTO p VALUES(1, 'old'), (2, 'older')", parents},
		"with a counter": {"INSERT INTO p VALUES(1, 'old')", "(id INTEGER PRIMARY KEY AUTOINCREMENT, name)"},
		"a column added": {"INSERT INTO p VALUES(1, 'old')", "(id INTEGER PRIMARY KEY, city, name)"},
		"last row gone":  {"INSERT INTO p VALUES(1, 'old'), (2, 'older')", parents},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.pair("CREATE TABLE p" + parents + "; CREATE TABLE c(name PRIMARY KEY, p REFERENCES p);" + c.rows)
			for _, s := range []*site{hq, shop} {
				if name == "last row gone" {
					s.write("DELETE FROM p WHERE id = 2")
				}
				s.write("CREATE TABLE n" + c.definition + "; INSERT INTO n(id, name) SELECT * FROM p; DROP TABLE p;" +
					"ALTER TABLE n RENAME TO p; INSERT INTO p(name) VALUES('" + s.name + "');" +
					"INSERT INTO c VALUES('" + s.name + "', last_insert_rowid())")
			}
			n.settle()
			want := "hq hq; shop shop"
			if name == "last row gone" {
				// An id that a deleted row had is not known to be picked, so the shop's rows are held.
				want = "hq hq"
				n.equal(strings.Count(hq.lost(), "name = 'shop'") >= 2, true)
			}
			n.everywhere("(SELECT c.name, p.name FROM c LEFT JOIN p ON id = p)", want)
		})
	}
}

func TestARecordOfMigrationsDoesNotGoUpAlone(t *testing.T) {
	for table, c := range map[string]struct{ schema, record, top string }{
		"django_migrations": {"(id INTEGER PRIMARY KEY, app, name, applied)", "INSERT INTO django_migrations VALUES(NULL, 'shop', '0002', 0)", ""},
		"schema_migrations": {"(version PRIMARY KEY); INSERT INTO schema_migrations VALUES('1')", "DELETE FROM schema_migrations", "1"},
		"alembic_version":   {"(version_num PRIMARY KEY); INSERT INTO alembic_version VALUES('a')", "UPDATE alembic_version SET version_num = 'b'", "a"},
	} {
		t.Run(table, func(t *testing.T) {
			n := newNet(t)
			hq := n.top("CREATE TABLE "+table+c.schema, sysremote.Setup{GlobalKeys: true})
			shop := hq.extract("shop")
			shop.write(c.record)
			recorded := shop.query("SELECT * FROM " + table)
			n.settle()
			hq.has(table, c.top)
			shop.has(table, recorded)
			n.equal(strings.Contains(hq.exceptions()[0].Reason, "migration by itself"), true)
		})
	}
}
