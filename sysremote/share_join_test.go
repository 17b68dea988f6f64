package sysremote_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.org/dbremote/sysremote"
)

const bookSchema = `
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE policy(rep TEXT, customer INTEGER REFERENCES customer ON UPDATE CASCADE ON DELETE CASCADE, PRIMARY KEY(rep, customer));
CREATE TABLE invoice(id INTEGER PRIMARY KEY, customer INTEGER REFERENCES customer ON UPDATE CASCADE ON DELETE CASCADE);
CREATE TABLE line(id INTEGER PRIMARY KEY, invoice INTEGER);
CREATE TABLE reading(id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO customer VALUES(1, 'a'), (2, 'b'), (3, 'c');
INSERT INTO policy VALUES('north', 1), ('north', 2), ('south', 2), ('south', 3);
INSERT INTO invoice VALUES(1, 1), (2, 2), (3, 3); INSERT INTO line VALUES(1, 1), (2, 2), (3, 3); INSERT INTO reading VALUES(1, 'old')`

const (
	byPolicy = "TABLE customer SUBSCRIBE BY (SELECT rep FROM policy WHERE policy.customer = customer.id)"
	book     = "CREATE PUBLICATION book (TABLE policy SUBSCRIBE BY rep, " + byPolicy +
		", TABLE invoice FOLLOWS customer, TABLE line FOLLOWS invoice (invoice), TABLE reading UPLOAD ONLY);"
	reps = "GRANT REMOTE TO north, south; CREATE SUBSCRIPTION TO book ('north') FOR north; CREATE SUBSCRIPTION TO book ('south') FOR south"
)

// withReps runs a scenario on each engine. On PostgreSQL, south is on SQLite.
func withReps(t *testing.T, scenario func(n *net, hq, north, south *site)) {
	t.Run("sqlite", func(t *testing.T) {
		n := newNet(t)
		hq := n.top(bookSchema, sysremote.Setup{Empty: true})
		hq.admin(book + reps)
		scenario(n, hq, hq.extract("north"), hq.extract("south"))
	})
	t.Run("postgres", func(t *testing.T) {
		n := newNet(t)
		hq := n.postgres("hq", bookSchema).top(book + reps)
		scenario(n, hq, hq.extractInto(n.postgres("north", ""), sysremote.Extraction{}).reopen(nil), hq.extract("south"))
	})
}

// enforce runs one transaction with foreign keys on.
func (s *site) enforce(script string) {
	s.net.Helper()
	if script = "BEGIN; " + script + "; COMMIT"; !strings.HasPrefix(s.path, "postgres") {
		script = "PRAGMA foreign_keys = ON; " + script
	}
	s.write(script)
	s.net.settle()
}

func TestRepsShareCustomers(t *testing.T) {
	withReps(t, func(n *net, hq, north, south *site) {
		shares := func(want string) {
			n.Helper()
			n.equal(north.sales()+" "+south.sales(), want)
		}
		shares("1,2/1,2/1,2 2,3/2,3/2,3")
		hq.enforce("UPDATE policy SET rep = 'south' WHERE customer = 1")
		shares("2/2/2 1,2,3/1,2,3/1,2,3")
		north.enforce("INSERT INTO customer VALUES(7, 'new'); INSERT INTO invoice VALUES(7, 7); INSERT INTO line VALUES(7, 7);" +
			"INSERT INTO policy VALUES('north', 7)")
		north.enforce("UPDATE customer SET id = id + 10")
		shares("12,17/2,7/2,7 1,3,12/1,2,3/1,2,3")
		north.enforce("DELETE FROM line WHERE id = 7; DELETE FROM customer WHERE id = 17")
		n.equal(hq.sales()+hq.lost(), "1,3,12/1,2,3/1,2,3")
		south.write("INSERT INTO policy VALUES('north', 3)")
		north.enforce("DELETE FROM policy")
		shares("// 1,3,12/1,2,3/1,2,3")
		n.equal(len(hq.exceptions()), 1)
	})
}

func TestJoinFollowsRenames(t *testing.T) {
	withReps(t, func(n *net, hq, north, _ *site) {
		hq.enforce("ALTER TABLE policy RENAME TO cover; ALTER TABLE cover RENAME COLUMN rep TO agent; ALTER TABLE line RENAME COLUMN invoice TO bill")
		hq.enforce("INSERT INTO cover VALUES('north', 3)")
		n.equal(north.sales(), "1,2,3/1,2,3/1,2,3")
		dump, err := hq.Dump()
		n.must(err)
		for _, want := range []string{"(SELECT agent FROM cover WHERE cover.customer = customer.id)", "FOLLOWS invoice (bill)"} {
			if !strings.Contains(dump, want) {
				n.Fatalf("the dump lacks %s:\n%s", want, dump)
			}
		}
	})
}

func TestJoiningTableIsRebuiltAndDropped(t *testing.T) {
	n := newNet(t)
	hq := n.top(bookSchema, sysremote.Setup{Empty: true})
	hq.admin("CREATE PUBLICATION book (" + byPolicy + ");" + reps)
	north := hq.extract("north")
	hq.write(`CREATE TABLE new_policy(since, customer INTEGER, rep TEXT); INSERT INTO new_policy SELECT 0, customer, rep FROM policy WHERE customer > 1;
		DROP TABLE policy; ALTER TABLE new_policy RENAME TO policy; INSERT INTO policy VALUES(0, 3, 'north')`)
	n.settle()
	north.has("customer", "2 b; 3 c")
	n.equal(north.query("SELECT name FROM sqlite_master WHERE name LIKE '%policy%'"), "")
	hq.write("ALTER TABLE policy DROP COLUMN rep")
	n.refused(hq.stopped(), "a column is gone")
	hq.write("DROP TABLE policy")
	n.refused(hq.stopped(), "selects from policy")
	hq.admin("ALTER PUBLICATION book ALTER TABLE customer SUBSCRIBE BY name")
	n.settle()
	north.has("customer", "")
}

func TestRemedyForABrokenJoinWorksAsPrinted(t *testing.T) {
	const followers = byPolicy + ", TABLE line FOLLOWS invoice (invoice), TABLE invoice FOLLOWS customer"
	for name, c := range map[string]struct{ articles, script, edit string }{
		"with followers": {
			followers + ", TABLE reading SUBSCRIBE BY value", "DROP TABLE policy", `DROP TABLE "customer", DROP TABLE "invoice", DROP TABLE "line"`,
		},
		"the only one that takes a value": {followers, "DROP TABLE policy", `ALTER TABLE "customer" SUBSCRIBE BY NULL`},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(bookSchema, sysremote.Setup{Empty: true})
			hq.admin("CREATE PUBLICATION book (" + c.articles + ");" + reps)
			north := hq.extract("north")
			hq.write(c.script)
			statement := `ALTER PUBLICATION "book" ` + c.edit
			n.refused(hq.stopped(), statement+"'")
			hq.admin(statement)
			n.settle()
			n.must(hq.stopped())
			north.has("line", "")
		})
	}
}

func TestJoinToTheParent(t *testing.T) {
	n := newNet(t)
	hq := n.top(regionsSchema, sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION book (TABLE customer SUBSCRIBE BY region, TABLE line FOLLOWS invoice,
		TABLE invoice SUBSCRIBE BY (SELECT region FROM customer WHERE invoice.customer = customer.id));` + reps)
	north, south := hq.extract("north"), hq.extract("south")
	north.enforce("UPDATE customer SET id = 5; INSERT INTO customer VALUES(6, 'north'); INSERT INTO invoice VALUES(6, 6)")
	n.equal(north.sales()+hq.lost(), "5,6/1,6/1")
	hq.enforce("UPDATE customer SET region = 'south' WHERE id = 5")
	n.equal(north.sales()+" "+south.sales(), "6/6/ 2,5/1,2/1,2")
}

func TestJoinOnColumnsThatAreNoKey(t *testing.T) {
	n := newNet(t)
	hq := n.top(`CREATE TABLE shop(id INTEGER PRIMARY KEY, land, zip); CREATE TABLE territory(rep, land, zip);
		INSERT INTO shop VALUES(1, 'no', 1), (2, 'no', 1), (3, 'se', 1);
		INSERT INTO territory VALUES('north', 'no', 1), ('south', 'se', 1), ('south', 'se', 2)`, sysremote.Setup{Empty: true})
	hq.admin(`CREATE PUBLICATION book (TABLE territory SUBSCRIBE BY rep,
		TABLE shop SUBSCRIBE BY (SELECT rep FROM territory t WHERE t.zip = shop.zip AND t.land = shop.land));` + reps)
	north := hq.extract("north")
	for _, place := range []string{"'se', 1", "'se', 2", "'no', 2"} {
		north.enforce("INSERT INTO territory VALUES('north', " + place + ")")
	}
	hq.enforce("INSERT INTO shop VALUES(4, 'se', 2), (5, 'no', 2)")
	north.has("shop", "1 no 1; 2 no 1; 5 no 2")
	n.equal(len(hq.exceptions()), 2)
}

func TestUploadedRowsStayWhereTheyAre(t *testing.T) {
	withReps(t, func(n *net, hq, north, south *site) {
		north.enforce("INSERT INTO reading VALUES(2, 'a'), (3, 'b')")
		south.enforce("INSERT INTO reading VALUES(4, 'c')")
		hq.enforce("ALTER TABLE reading ADD COLUMN unit TEXT")
		hq.admin("SYNCHRONIZE SUBSCRIPTION TO book ('north') FOR north")
		_, err := hq.Verify(n.Context(), "south", sysremote.VerifyOptions{Repair: true})
		n.must(err)
		north.enforce("UPDATE reading SET unit = 'm'; DELETE FROM reading WHERE id = 2")
		hq.has("reading", "1 old NULL; 2 a m; 3 b m; 4 c NULL")
		north.has("reading", "3 b m")
		south.has("reading", "4 c NULL")

		hq.admin("ALTER PUBLICATION book ALTER TABLE reading")
		n.everywhere("reading", "1 old NULL; 2 a m; 3 b m; 4 c NULL")
		hq.admin("ALTER PUBLICATION book ALTER TABLE reading UPLOAD ONLY")
		north.enforce("INSERT INTO reading VALUES(5, 'd', 'm')")
		north.has("reading", "5 d m")
		south.has("reading", "")
		n.equal(hq.query("SELECT count(*) FROM reading")+hq.lost(), "5")
	})
}

func TestDeletesOnTheirWayStayLocalWhenUploadOnlyEnds(t *testing.T) {
	withReps(t, func(n *net, hq, north, _ *site) {
		north.enforce("INSERT INTO reading VALUES(2, 'a'), (3, 'b')")
		north.write("DELETE FROM reading WHERE id = 2")
		north.send()
		hq.admin("ALTER PUBLICATION book ALTER TABLE reading")
		north.write("INSERT INTO reading VALUES(4, 'c'); DELETE FROM reading")
		n.everywhere("reading", "1 old; 2 a; 3 b; 4 c")
		north.write("DELETE FROM reading WHERE id = 2")
		n.everywhere("reading", "1 old; 3 b; 4 c")
		n.equal(hq.lost(), "")
	})
}

func TestUploadedRowsAreNotOrphanedByTheirRemote(t *testing.T) {
	for action, want := range map[string]struct{ meters, readings string }{
		"":                                     {"1; 2; 3; 44", "1 1; 2 2; 3 3; 4 44"},
		"ON DELETE SET NULL ON UPDATE CASCADE": {"33; 44", "1 NULL; 2 NULL; 3 33; 4 44"},
	} {
		t.Run(action, func(t *testing.T) {
			n := newNet(t)
			hq := n.top(`CREATE TABLE meter(id INTEGER PRIMARY KEY); INSERT INTO meter VALUES(1), (2), (3), (4);
				CREATE TABLE reading(id INTEGER PRIMARY KEY, meter REFERENCES meter `+action+")", sysremote.Setup{Empty: true})
			hq.admin("CREATE PUBLICATION p (TABLE meter, TABLE reading UPLOAD ONLY); GRANT REMOTE TO ship; CREATE SUBSCRIPTION TO p FOR ship")
			ship := hq.extract("ship")
			for _, script := range []string{
				"INSERT INTO reading SELECT id, id FROM meter",
				"DELETE FROM reading WHERE id IN (1, 3)",
				"DELETE FROM meter WHERE id = 1",
				"DELETE FROM meter WHERE id = 2; DELETE FROM reading WHERE id = 2",
				"UPDATE meter SET id = 33 WHERE id = 3",
				"UPDATE meter SET id = 44 WHERE id = 4; UPDATE reading SET meter = 44 WHERE id = 4",
			} {
				ship.write(script)
				n.settle()
			}
			n.everywhere("meter", want.meters)
			hq.has("reading", want.readings)
		})
	}
}

func TestEmptiedUploadTableGoesOnWithItsIDs(t *testing.T) {
	n := newNet(t)
	hq, shop := n.pair("CREATE TABLE reading(id INTEGER PRIMARY KEY, value)", "ALTER PUBLICATION everything ALTER TABLE reading UPLOAD ONLY")
	for i := range 3 {
		shop.enforce(fmt.Sprintf("DELETE FROM reading; INSERT INTO reading(value) VALUES(%d)", i))
	}
	n.equal(hq.query("SELECT value FROM reading ORDER BY id")+hq.lost(), "0; 1; 2")
}

func TestDryRun(t *testing.T) {
	withReps(t, func(n *net, hq, north, _ *site) {
		hq.write("INSERT INTO line VALUES(4, 3)")
		for statements, want := range map[string]string{
			"ALTER SUBSCRIPTION TO book ('north') FOR north SET VALUE 'south'; REVOKE REMOTE FROM south": "" +
				"[{north true false [{customer 1 1} {invoice 1 1} {line 2 1} {policy 2 2}]} " +
				"{south true true [{customer 0 2} {invoice 0 2} {line 0 3} {policy 0 2}]}]",
			"ALTER PUBLICATION book ALTER " + byPolicy + " WHERE id > 1, ALTER TABLE reading": "" +
				"[{north true false [{customer 0 1} {invoice 0 1} {line 0 1} {reading 1 0}]} {south true false [{reading 1 0}]}]",
			"GRANT REMOTE TO west; CREATE PUBLICATION all (TABLE customer); CREATE SUBSCRIPTION TO all FOR west, north": "" +
				"[{north true false []} {south true false []} {west false false [{customer 3 0}]}]",
		} {
			changes, _, err := hq.DryRun(n.Context(), statements)
			n.must(err)
			n.equal(changes, want)
		}
		_, _, err := hq.DryRun(n.Context(), "DROP PUBLICATION other")
		n.refused(err, "there is no publication")
		hq.enforce("INSERT INTO invoice VALUES(5, 1); INSERT INTO policy VALUES('north', 3)")
		n.equal(north.sales(), "1,2,3/1,2,3,5/1,2,3,4")
		subscriptions := hq.status("north").Subscriptions
		n.equal(fmt.Sprint(len(subscriptions), subscriptions[0].Publication, *subscriptions[0].Value, subscriptions[0].State), "1booknorthstarted")
	})
}

// uploadAndArchive leaves north with the readings 2 and 3, of which the top has removed the one and changed the other.
func uploadAndArchive(hq, north *site) {
	north.enforce("INSERT INTO reading VALUES(2, 'a'), (3, 'b'), (4, 'c')")
	north.enforce("DELETE FROM reading WHERE id = 4")
	hq.enforce("DELETE FROM reading WHERE id = 2; UPDATE reading SET value = 'checked' WHERE id = 3")
}

func TestSharesSurviveAPromotion(t *testing.T) {
	for _, late := range []bool{false, true} {
		t.Run(fmt.Sprint(late), func(t *testing.T) {
			n := newNet(t)
			hq := n.top(bookSchema, sysremote.Setup{Empty: true})
			hq.admin("CREATE PUBLICATION book (" + byPolicy + ", TABLE reading UPLOAD ONLY);" + reps + "; GRANT REMOTE TO depot;" +
				"CREATE SUBSCRIPTION TO book ('none') FOR depot")
			north, depot := hq.extract("north"), hq.extract("depot")
			if !late {
				hq.admin("GRANT STANDBY TO depot")
			}
			uploadAndArchive(hq, north)
			hq.admin("GRANT STANDBY TO depot")
			n.settle()
			n.lose(hq)
			north.write("INSERT INTO reading VALUES(5, 'd')")
			depot.promote()
			depot.enforce("UPDATE policy SET customer = 3 WHERE customer = 1")
			north.has("customer", "2 b; 3 c")
			depot.has("reading", "1 old; 3 checked; 4 c; 5 d")
			north.has("reading", "2 a; 3 b; 5 d")
			north.enforce("UPDATE reading SET value = 'later' WHERE id > 2")
			depot.has("reading", "1 old; 3 later; 4 c; 5 later")
			n.equal(depot.problems(), "[]")
		})
	}
}

func TestSharesSurviveARestore(t *testing.T) {
	for _, restored := range []int{0, 1} {
		t.Run(fmt.Sprint(restored), func(t *testing.T) {
			n := newNet(t)
			hq := n.top(bookSchema, sysremote.Setup{Empty: true})
			hq.admin(book + reps)
			north, victim := hq.extract("north"), n.sites[restored]
			uploadAndArchive(hq, north)
			backup := victim.file()
			north.enforce("INSERT INTO reading VALUES(5, 'd'); INSERT INTO customer VALUES(7, 'new'); INSERT INTO invoice VALUES(7, 7);" +
				"INSERT INTO policy VALUES('north', 7)")
			victim.restore(backup)
			n.Sleep(time.Minute)
			_, err := victim.Recover(n.Context(), n.sites[1-restored].name, sysremote.RecoverOptions{})
			n.must(err)
			n.settle()
			n.equal(north.sales()+" "+hq.sales(), "1,2,7/1,2,7/1,2 1,2,3,7/1,2,3,7/1,2,3")
			hq.has("reading", "1 old; 3 checked; 4 c; 5 d")
			north.has("reading WHERE id < 5", "2 a; 3 b")
			north.enforce("UPDATE reading SET value = 'later' WHERE id = 3")
			hq.has("reading WHERE id = 3", "3 later")
			n.equal(hq.problems(), "[]")
		})
	}
}

func TestUploadsSurviveANewExtraction(t *testing.T) {
	keepUploads(newNet(t), func(hq, north *site) {
		hq.extractInto(north, sysremote.Extraction{Replace: true, Existing: sysremote.KeepExisting})
	})
}

func TestUploadsSurviveANewInvitation(t *testing.T) {
	n := newNet(t)
	keepUploads(n, func(hq, north *site) {
		file := filepath.Join(n.dir, "north.invitation")
		_, err := hq.Invite(n.Context(), "north", file, sysremote.InviteOptions{Replace: true})
		n.must(err)
		text, err := os.ReadFile(file)
		n.must(err)
		_, err = sysremote.Uninstall(n.Context(), north.path, sysremote.Removal{Force: true}, sysremote.Options{Clock: n})
		n.must(err)
		_, err = sysremote.Join(n.Context(), north.path, sysremote.Joining{Invitation: string(text), KeepExisting: true}, sysremote.Options{Clock: n})
		n.must(err)
		north.open()
	})
}

func keepUploads(n *net, makeAnew func(hq, north *site)) {
	hq := n.top(bookSchema+"; CREATE TABLE tick(n)", sysremote.Setup{Empty: true})
	hq.admin("CREATE PUBLICATION book (TABLE reading UPLOAD ONLY, TABLE tick UPLOAD ONLY); GRANT REMOTE TO north; CREATE SUBSCRIPTION TO book FOR north")
	north := hq.extract("north")
	north.write("INSERT INTO tick VALUES(1)")
	uploadAndArchive(hq, north)
	north.write("INSERT INTO reading VALUES(5, 'd'); INSERT INTO tick VALUES(1)")
	n.must(north.Close())
	makeAnew(hq, north)
	n.settle()
	hq.has("reading", "1 old; 3 checked; 4 c; 5 d")
	hq.has("tick", "1; 1")
	north.has("reading", "2 a; 3 b; 5 d")
	n.equal(hq.problems(), "[]")
}

func TestRealignmentComesBackAfterARestore(t *testing.T) {
	for _, order := range [][]int{{1, 2}, {2, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			n := newNet(t)
			hq := n.top(bookSchema, sysremote.Setup{Empty: true})
			hq.admin(book + reps)
			north, south := hq.extract("north"), hq.extract("south")
			backup := hq.file()
			hq.enforce("UPDATE policy SET rep = 'south' WHERE customer = 1; UPDATE policy SET rep = 'north' WHERE customer = 3")
			north.enforce("DELETE FROM policy WHERE customer = 2; UPDATE customer SET name = 'C' WHERE id = 3; INSERT INTO invoice VALUES(7, 3)")
			hq.restore(backup)
			n.Sleep(time.Minute)
			north.write("INSERT INTO policy VALUES('north', 1)")
			for _, remote := range []string{"north", "south"} {
				_, err := hq.Recover(n.Context(), remote, sysremote.RecoverOptions{})
				n.must(err)
			}
			for range 4 {
				for _, i := range order {
					hq.run()
					n.sites[i].run()
				}
			}
			n.settle()
			hq.has("customer", "1 a; 2 b; 3 C")
			n.equal(hq.query("SELECT * FROM policy ORDER BY 2, 1"), "south 1; south 2; north 3")
			n.equal(north.sales()+" "+south.sales(), "3/3,7/3 1,2/1,2/1,2")
		})
	}
}
