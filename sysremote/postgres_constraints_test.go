package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
)

func (n *net) postgresSince(version, schema string) *site {
	n.Helper()
	hq := n.postgres("hq", "")
	hq.needsVersion(version)
	hq.write(schema)
	return hq.top()
}

func TestForeignKeyThatIsNotEnforcedDoesNothing(t *testing.T) {
	n := newNet(t)
	hq := n.postgresSince("18", numbers+`CREATE TABLE c(id int PRIMARY KEY, t int REFERENCES t ON DELETE CASCADE NOT ENFORCED,
		CHECK (id < 0) NOT ENFORCED); INSERT INTO c VALUES(1, 1)`)
	shop := hq.extract("shop")
	branch := hq.extractInto(n.postgres("branch", ""), sysremote.Extraction{})
	branch.write("INSERT INTO c VALUES(2, 1), (3, 9)")
	shop.write("PRAGMA foreign_keys = ON; DELETE FROM t")
	n.everywhere("c", "1 1; 2 1; 3 9")
}

func TestRowsThatAnUnvalidatedConstraintSparesArrive(t *testing.T) {
	for name, c := range map[string]struct{ version, schema, constraint string }{
		"check":       {"14", numbers, "CHECK (v IS NOT NULL)"},
		"partitioned": {"14", partedNumbers, "CHECK (v IS NOT NULL)"},
		"inherited":   {"14", "CREATE TABLE base(id int, v int, w int); CREATE TABLE t(PRIMARY KEY (id)) INHERITS (base);", "CHECK (v IS NOT NULL)"},
		"not null":    {"18", numbers, "NOT NULL v"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgresSince(c.version, c.schema+"DELETE FROM t; INSERT INTO t VALUES(1, NULL, 1), (2, NULL, 2)")
			hq.admin("ALTER PUBLICATION everything ALTER TABLE t WHERE w = 1")
			hq.extract("shop")
			branch := hq.extractInto(n.postgres("branch", ""), sysremote.Extraction{})
			table := "t"
			if name == "inherited" {
				table = "base"
			}
			hq.write("ALTER TABLE " + table + " ADD CONSTRAINT later " + c.constraint + " NOT VALID")
			n.settle()
			hq.admin("ALTER PUBLICATION everything ALTER TABLE t WHERE w < 9")
			n.settle()
			for _, s := range n.sites {
				n.equal(s.query("SELECT count(*) FROM t")+s.lost(), 2)
			}
			n.equal(branch.query("SELECT count(*) FROM "+table), 2)
			_, err := branch.app.Exec("INSERT INTO t VALUES(3, NULL, 1)")
			n.refused(err, "later")
		})
	}
}

func TestForeignKeysThatAreNoPlainEqualitiesAreJudged(t *testing.T) {
	for name, c := range map[string]struct{ version, schema, sound, badChild string }{
		"period": {"18", `CREATE EXTENSION btree_gist; CREATE TABLE p(id int, span int4range, PRIMARY KEY (id, span WITHOUT OVERLAPS));
			CREATE TABLE c(id int PRIMARY KEY, p int, span int4range, FOREIGN KEY (p, PERIOD span) REFERENCES p)`,
			"INSERT INTO c VALUES(1, 1, '[2,8)'); INSERT INTO p VALUES(1, '[1,5)'), (1, '[5,9)')", "2, 1, '[2,12)'"},
		"generated": {"14", `CREATE TABLE p(id int PRIMARY KEY);
			CREATE TABLE c(id int PRIMARY KEY, code int, p int GENERATED ALWAYS AS (code / 10) STORED REFERENCES p)`,
			"INSERT INTO c(id, code) VALUES(1, 15); INSERT INTO p VALUES(1)", "2, 25"},
		"partition": {"14", `CREATE TABLE p(id int PRIMARY KEY); CREATE TABLE c(id int PRIMARY KEY, p int) PARTITION BY LIST (id);
			CREATE TABLE part PARTITION OF c DEFAULT; ALTER TABLE part ADD FOREIGN KEY (p) REFERENCES p`,
			"INSERT INTO c VALUES(1, 1); INSERT INTO p VALUES(1)", "2, 2"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgresSince(c.version, c.schema)
			shop := hq.extract("shop")
			shop.write("PRAGMA foreign_keys = ON; BEGIN;" + c.sound + "; COMMIT")
			n.settle()
			n.equal(hq.query("SELECT count(*) FROM c")+hq.lost(), 1)
			columns := map[bool]string{true: "(id, code)"}[name == "generated"]
			shop.write("INSERT INTO c" + columns + " VALUES(" + c.badChild + ")")
			n.settle()
			n.equal(len(hq.exceptions()), 1)
			parents := hq.content("p")
			shop.write("DELETE FROM p")
			n.settle()
			n.equal(hq.content("p"), parents)
			n.equal(shop.query("SELECT id FROM c"), 1)
			shop.write("BEGIN; DELETE FROM p; DELETE FROM c; COMMIT")
			n.settle()
			n.equal(hq.query("SELECT count(*) FROM c"), 0)
		})
	}
}

func TestMatchFullHoldsAKeyThatIsPartlyNull(t *testing.T) {
	n := newNet(t)
	hq := n.postgresSince("14", `CREATE TABLE p(a int, b int, PRIMARY KEY (a, b));
		CREATE TABLE c(id int PRIMARY KEY, a int, b int, FOREIGN KEY (a, b) REFERENCES p MATCH FULL)`)
	hq.extract("shop").write("INSERT INTO c VALUES(1, NULL, NULL), (2, 1, NULL)")
	n.settle()
	n.equal(hq.query("SELECT id FROM c"), 1)
	n.equal(len(hq.exceptions()), 1)
}

func TestSetDefaultThatSQLiteLacksEmptiesNothing(t *testing.T) {
	n := newNet(t)
	hq := n.postgresSince("14", numbers+`CREATE TABLE c(id int PRIMARY KEY, t int DEFAULT abs(-2) REFERENCES t ON DELETE SET DEFAULT);
		INSERT INTO t VALUES(2, 2, 2); INSERT INTO c VALUES(1, 1)`)
	_, err := hq.extract("shop").app.Exec("PRAGMA foreign_keys = ON; DELETE FROM t WHERE id = 1")
	n.refused(err, "FOREIGN KEY")
}

func TestHeirsStayInTheirParentThroughChanges(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(`CREATE TABLE t(id serial PRIMARY KEY, v varchar(3) CHECK (v <> '')); CREATE TABLE dated(day date NOT NULL);
		CREATE TABLE heir(PRIMARY KEY (id)) INHERITS (t, dated); CREATE TABLE last(own int) INHERITS (heir);
		INSERT INTO t VALUES(1, 'a'); INSERT INTO heir VALUES(2, 'b', '2024-01-01'); INSERT INTO last VALUES(3, 'c', '2024-01-02', 3)`)
	shop.write("UPDATE t SET v = 'x'")
	n.agree(shop, "t", "dated", "last")
	for _, change := range []string{
		"ALTER TABLE t ADD n int DEFAULT 7", "ALTER TABLE t RENAME v TO w; ALTER TABLE t ALTER w TYPE text", "ALTER TABLE heir RENAME TO child",
		"ALTER TABLE t DROP n; ALTER TABLE t DROP CONSTRAINT t_v_check", "ALTER TABLE child NO INHERIT dated", "DROP TABLE last",
	} {
		hq.write(change)
		n.agree(hq, "t", "dated")
	}
}

func TestCollationsKeepTheirMeaning(t *testing.T) {
	for name, c := range map[string]struct{ version, options string }{
		"rules":       {"16", "provider = icu, locale = 'und', rules = '&b < a'"},
		"builtin":     {"17", "provider = builtin, locale = 'C.UTF-8'"},
		"two locales": {"14", "lc_collate = 'C', lc_ctype = 'C.utf8'"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgresSince(c.version, "CREATE COLLATION own ("+c.options+`); CREATE TYPE pair AS (v text COLLATE own);
				CREATE TYPE span AS RANGE (subtype = text, collation = own, multirange_type_name = spans);
				CREATE TABLE t(v text COLLATE own PRIMARY KEY, p pair, s spans); INSERT INTO t VALUES('a'), ('b'), ('é'), ('C')`)
			shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{})
			const meaning = `SELECT string_agg(upper(v), '' ORDER BY v), min(pg_collation_for((p).v)),
				(SELECT rngcollation::regcollation::text FROM pg_range WHERE rngmultitypid = 'spans'::regtype) FROM t`
			n.equal(shop.query(meaning), hq.query(meaning))
		})
	}
}
