package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
)

const serverSalesSchema = `CREATE TABLE product(id serial PRIMARY KEY, stock int NOT NULL DEFAULT 0); INSERT INTO product VALUES(1, 0);
	CREATE TABLE sale(id serial PRIMARY KEY, region varchar(9) CHECK (region <> ''), note text UNIQUE, receipt serial,
		product int DEFAULT 1 REFERENCES product, at timestamptz DEFAULT now(), price numeric(6, 2) DEFAULT 1.5,
		shout text GENERATED ALWAYS AS (upper(note)) STORED);
	CREATE INDEX sale_region ON sale(region); CREATE VIEW takings AS SELECT sum(price) FROM sale`

// schemaText is all that a server or a file says of the table sale.
func (s *site) schemaText() string {
	if s.name == "south" {
		return s.query("SELECT sql FROM sqlite_master WHERE tbl_name IN ('sale', 'takings') AND type <> 'trigger' ORDER BY 1")
	}
	return s.query(`SELECT concat_ws(' ', column_name, data_type, column_default, is_nullable) FROM information_schema.columns
		WHERE table_name IN ('sale', 'takings') UNION ALL SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'sale'::regclass
		UNION ALL SELECT indexdef FROM pg_indexes WHERE tablename = 'sale' ORDER BY 1`)
}

func TestStandbyOfEitherEngineTakesOver(t *testing.T) {
	for name, onServer := range map[string]struct{ top, standby bool }{
		"server for server": {true, true}, "file for server": {true, false}, "server for file": {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			var hq, depot *site
			if onServer.top {
				hq = n.postgres("hq", serverSalesSchema).top(salesStatements)
			} else {
				hq = n.top(salesSchema+"CREATE INDEX sale_region ON sale(region) WHERE region <> ''", sysremote.Setup{Empty: true})
				hq.admin(salesStatements)
			}
			if onServer.standby {
				depot = hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
			} else {
				depot = hq.extract("depot")
			}
			north, south := hq.extractInto(n.postgres("north", ""), sysremote.Extraction{}).reopen(nil), hq.extract("south")
			north.ringUp("everywhere")
			n.settle()
			before := north.schemaText() + south.schemaText()
			north.ringUp("confirmed")
			for _, s := range []*site{north, hq, north} {
				s.run()
			}
			south.ringUp("not sent")
			n.lose(hq)
			depot.promote()
			n.sold(depot, "everywhere", "confirmed", "not sent")
			n.equal(north.schemaText()+south.schemaText(), before)

			depot.write("ALTER TABLE product ADD COLUMN label text")
			n.settle()
			depot.write("ALTER TABLE product DROP COLUMN label")
			for _, s := range n.sites {
				s.ringUp(s.name)
			}
			n.sold(depot, "everywhere", "confirmed", "not sent", "depot", "north", "south")
			n.equal(north.schemaText()+south.schemaText(), before)
			n.equal(depot.lost(), "")
			if onServer.top {
				n.equal(depot.query("SELECT count(DISTINCT receipt) FROM sale"), 6)
			}
			if onServer.top && onServer.standby {
				n.equal(south.query("SELECT shout FROM sale ORDER BY 1"), "NOT SENT; SOUTH")
			}
		})
	}
}

func TestRemoteThatMissedAMigrationFollowsAStandbyOfAnotherEngine(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", serverSalesSchema).top(salesStatements)
	depot := hq.extract("depot")
	north, south := hq.extractInto(n.postgres("north", ""), sysremote.Extraction{}).reopen(nil), hq.extract("south")
	n.settle()
	hq.write("ALTER TABLE sale ADD COLUMN till text DEFAULT 'a'; ALTER TABLE sale RENAME COLUMN price TO amount; ALTER TABLE sale DROP COLUMN at")
	hq.run()
	depot.run()
	n.lose(hq)
	depot.promote()
	n.settle()
	north.ringUp("north")
	south.ringUp("south")
	n.sold(depot, "north", "south")
	n.equal(north.query("SELECT till, amount, pg_typeof(amount)::text FROM sale"), "a 1.50 numeric")
	n.equal(south.query("SELECT till, amount FROM sale"), "a 1.5")
}

func TestFilterOfAnotherEngineIsAProblemBeforeItMatters(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", serverSalesSchema).top(salesStatements + "ALTER PUBLICATION p ALTER TABLE product WHERE id::text ~ '1'")
	depot, north := hq.extract("depot"), hq.extract("north")
	n.settle()
	n.contains(depot.problems(), "could not be promoted")
	n.lose(hq)
	n.refused(depot.tryPromote(), "WHERE id::text ~ '1'")
	_, err := depot.Promote(n.Context(), sysremote.PromoteOptions{Statements: "ALTER PUBLICATION p ALTER TABLE product WHERE id LIKE '%1%'"})
	n.must(err)
	north.ringUp("north")
	n.sold(depot, "north")
}
