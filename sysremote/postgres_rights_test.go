package sysremote_test

import (
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
	"example.org/dbremote/testsuite/servers"
)

// owned returns a database as its owner, who is no superuser, and as a superuser.
func (n *net) owned(schema string) (hq, admin *site) {
	n.Helper()
	database := servers.SharedPostgres(n).NewDatabase(n)
	return n.onServer("hq", database.OwnerURL, schema), n.onServer("admin", database.AdminURL, "")
}

// ownedPair makes that database a site whose warnings are kept, with a remote.
func (n *net) ownedPair(schema string) (hq, admin, shop *site) {
	n.Helper()
	hq, admin = n.owned(schema)
	n.must(hq.initialize(sysremote.Setup{}))
	return hq, admin, hq.open().extract("shop")
}

func TestLaterTableOfAnotherRoleWaitsForTheRight(t *testing.T) {
	for name, c := range map[string]struct{ table, create, remedy string }{
		"table": {"later", "CREATE TABLE later(i int)", `ALTER TABLE public.later OWNER TO "hq"`},
		"partition": {
			"later", "CREATE TABLE later(i int) PARTITION BY LIST (i); CREATE TABLE part PARTITION OF later DEFAULT; ALTER TABLE later OWNER TO hq",
			`ALTER TABLE public.part OWNER TO "hq"`,
		},
		"schema": {"dba.later", "CREATE SCHEMA dba; CREATE TABLE dba.later(i int)", `GRANT USAGE ON SCHEMA dba TO "hq"; ALTER TABLE dba.later OWNER TO "hq"`},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, admin, shop := n.ownedPair(plainTable)
			admin.write(c.create + "; INSERT INTO " + c.table + " VALUES(7)")
			hq.write("INSERT INTO t VALUES(1, 'a')")
			n.everywhere("t", "1 a")
			hq.write("CREATE TABLE other(i int)")
			hq.admin("RESOLVE UPDATE ON t BY CONSOLIDATED")
			n.settle()
			n.equal(strings.Count(hq.log.String(), "is not replicated"), 1)
			n.contains(hq.questions(), c.remedy)
			admin.write(c.remedy)
			n.settle()
			n.equal(hq.questions(), "")
			shop.has(`"`+c.table+`"`, "7")
		})
	}
}

func TestATableThatCannotBeCapturedMustBeExcluded(t *testing.T) {
	for name, create := range map[string]string{
		"unlogged":     "CREATE UNLOGGED TABLE odd(i int)",
		"hidden rows":  "CREATE TABLE odd(i int); ALTER TABLE odd ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
		"twin columns": `CREATE TABLE odd(i int, "I" int)`,
		"twin table":   `CREATE TABLE "T"(i int)`,
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.owned(plainTable + create)
			n.refused(hq.initialize(sysremote.Setup{}), "--exclude")
			hq.write(`DROP TABLE IF EXISTS odd, "T"`)
			hq.top().extract("shop")
			hq.write(create + "; INSERT INTO t VALUES(1, 'a')")
			n.everywhere("t", "1 a")
			n.contains(hq.questions(), "is not replicated")
			hq.answer("DROP")
		})
	}
}

func TestARemotesOwnUnloggedTableMattersOnlyOnceItHasRemotes(t *testing.T) {
	n := newNet(t)
	_, shop := n.postgresPair(plainTable)
	shop.write("CREATE UNLOGGED TABLE cache(i int)")
	n.settle()
	n.equal(shop.questions(), "")
	shop.extract("van")
	n.contains(shop.questions(), "the table cache is not replicated")
}

func TestForeignPartitionOfACapturedTableIsNamed(t *testing.T) {
	n := newNet(t)
	hq, admin, _ := n.ownedPair("CREATE TABLE p(i int PRIMARY KEY) PARTITION BY LIST (i)")
	admin.write("CREATE TABLE part PARTITION OF p DEFAULT; INSERT INTO p VALUES(1)")
	const remedy = `ALTER TABLE public.part OWNER TO "hq"`
	n.refused(hq.stopped(), remedy)
	admin.write(remedy)
	n.everywhere("p", "1")
}

func TestFirstForeignKeyHoldsUpOnlyApplying(t *testing.T) {
	n := newNet(t)
	hq, _, shop := n.ownedPair(plainTable)
	hq.write("CREATE TABLE child(t int REFERENCES t); INSERT INTO t VALUES(1, 'a'); INSERT INTO child VALUES(1)")
	n.everywhere("child", "1")
	shop.write("INSERT INTO child VALUES(1)")
	shop.send()
	hq.receive()
	n.refused(hq.stopped(), `GRANT SET ON PARAMETER session_replication_role TO "hq"`)
	hq.write("UPDATE t SET v = 'b'")
	hq.send()
	shop.receive()
	shop.has("t", "1 b")
	hq.write("ALTER TABLE child DROP CONSTRAINT child_t_fkey")
	n.everywhere("child", "1; 1")
	n.must(hq.stopped())
}

func TestInitNamesTheStatementThatItNeeds(t *testing.T) {
	for name, c := range map[string]struct{ cause, remedy string }{
		"temporary tables": {"REVOKE TEMPORARY ON DATABASE $db FROM PUBLIC, hq", `GRANT CREATE, TEMPORARY ON DATABASE "$db" TO "hq";`},
		"closed schema":    {"CREATE SCHEMA dba; CREATE TABLE dba.x(i int)", `GRANT USAGE ON SCHEMA dba TO "hq"; ALTER TABLE dba.x OWNER TO "hq";`},
		"publication":      {"CREATE PUBLICATION sysremote", `ALTER PUBLICATION sysremote OWNER TO "hq";`},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, admin := n.owned(plainTable)
			named := strings.NewReplacer("$db", hq.query("SELECT current_database()")).Replace
			admin.write(named(c.cause))
			n.refused(hq.initialize(sysremote.Setup{}), named(c.remedy))
			admin.write(named(c.remedy))
			n.must(hq.initialize(sysremote.Setup{}))
		})
	}
}

func TestInitCopesWithWhatAKilledOneLeft(t *testing.T) {
	const left = "CREATE PUBLICATION sysremote WITH (publish = 'insert, update, delete', publish_via_partition_root = true)"
	n := newNet(t)
	hq, admin := n.owned(plainTable + left)
	admin.write("CREATE TABLE barred(i int)")
	n.refused(hq.initialize(sysremote.Setup{}), "OWNER TO")
	n.equal(hq.query("SELECT count(*) FROM pg_publication"), 0)
	admin.write("DROP TABLE barred")
	hq.write(left)
	hq.write("SELECT pg_create_logical_replication_slot('sysremote_' || translate(left(md5(current_database()), 16), '0189', 'wxyz'), 'pgoutput')")
	hq.top().extract("shop")
	n.equal(hq.query("SELECT count(*)"+ownSlots), 1)
	hq.write("INSERT INTO t VALUES(1, 'a')")
	n.everywhere("t", "1 a")
}

func TestTableThatIsTakenInLateGetsGlobalKeys(t *testing.T) {
	n := newNet(t)
	hq, admin := n.owned(plainTable)
	n.must(hq.initialize(sysremote.Setup{GlobalKeys: true}))
	shop := hq.open().extract("shop")
	admin.write("CREATE TABLE later(id bigserial PRIMARY KEY)")
	n.settle()
	admin.write("ALTER TABLE later OWNER TO hq")
	n.settle()
	hq.write("INSERT INTO later DEFAULT VALUES")
	shop.write("INSERT INTO later DEFAULT VALUES")
	n.settle()
	n.equal(hq.query("SELECT count(*) FROM later"), 2)
}
