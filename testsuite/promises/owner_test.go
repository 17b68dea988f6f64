package promises

import (
	"testing"

	"example.org/dbremote/testsuite/rig"
	"example.org/dbremote/testsuite/servers"
)

func TestAnUpgradeByASuperuserLeavesTheSiteToItsOwner(t *testing.T) {
	n := rig.New(t)
	program, database := n.Program, servers.SharedPostgres(t).NewDatabase(t)
	hq := n.Postgres("hq")
	hq.Database = database.OwnerURL
	hq.Write("CREATE TABLE item(id int PRIMARY KEY, name text)").Use(rig.FirstRelease(t)).Init()
	shop := hq.Extract(n.SQLite("shop"))

	// The superuser's runs also make anew what was lost.
	hq.Use(program).Database = database.AdminURL
	hq.Do("run")
	hq.Write("DROP PUBLICATION sysremote", "DROP FUNCTION sysremote.sysremote_truncate CASCADE").Do("run")

	hq.Database = database.OwnerURL
	hq.Want(`SELECT string_agg(DISTINCT pg_get_userbyid(owner), ' ') FROM (
		SELECT relowner FROM pg_class WHERE relnamespace = 'sysremote'::regnamespace
		UNION SELECT proowner FROM pg_proc WHERE pronamespace = 'sysremote'::regnamespace
		UNION SELECT pubowner FROM pg_publication) ours(owner)`, "hq")
	hq.Write("INSERT INTO item VALUES(1, 'tea')")
	shop.Write("INSERT INTO item VALUES(2, 'rice')")
	endsWell(n, []*rig.Site{hq, shop}, "item")
	hq.Want("SELECT count(*) FROM item", "2")
}

func TestARoleThatWasOnlyGrantedASiteCanStillAddToIt(t *testing.T) {
	n := rig.New(t)
	database := servers.SharedPostgres(t).NewDatabase(t)
	hq := n.Postgres("hq")
	hq.Database = database.AdminURL
	hq.Write("CREATE TABLE item(id int PRIMARY KEY)", "ALTER TABLE item OWNER TO hq").Init()
	hq.Write("GRANT ALL ON SCHEMA sysremote TO hq", "GRANT ALL ON ALL TABLES IN SCHEMA sysremote TO hq",
		"GRANT ALL ON ALL SEQUENCES IN SCHEMA sysremote TO hq", "DROP TABLE sysremote.sysremotesample")

	hq.Database = database.OwnerURL
	hq.Write("ALTER TABLE item ADD name text").Do("run")
	hq.Want(`SELECT count(*) FROM pg_class, aclexplode(relacl)
		WHERE relname = 'sysremotesample' AND grantee <> relowner AND privilege_type = 'INSERT'`, "1")
}
