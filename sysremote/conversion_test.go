package sysremote_test

import (
	"testing"

	"example.org/dbremote/sysremote"
)

func TestAValueOnItsWayIsHeldOnlyIfItsColumnHasChangedItsMeaning(t *testing.T) {
	const rows = "INSERT INTO t VALUES(1, 5), (3, 0)"
	const many = "INSERT INTO t SELECT i, i FROM generate_series(10, 900) i"
	const tooMany = "INSERT INTO t SELECT i, i FROM generate_series(10, 5000) i"
	const busy = "UPDATE t SET v = v + 1 WHERE id IN (1, 11, 12); DELETE FROM t WHERE id = 13; INSERT INTO t SELECT max(id) + 9, 9 FROM t; "
	for name, c := range map[string]struct {
		rows, change string
		held         bool
	}{
		"wider":                {rows, "ALTER v TYPE bigint", false},
		"more decimals":        {rows, "ALTER v TYPE numeric(12, 2)", false},
		"wider while busy":     {many, "OWNER TO CURRENT_USER; " + busy + "ALTER TABLE t ALTER v TYPE bigint; " + busy, false},
		"wider key and large":  {tooMany, "OWNER TO CURRENT_USER; " + busy + "ALTER TABLE t ALTER id TYPE bigint; " + busy, false},
		"wider, middle scaled": {tooMany, "ALTER v TYPE bigint USING CASE id WHEN 4000 THEN v * 100 ELSE v END", true},
		"filled just before":   {"", "OWNER TO CURRENT_USER; " + rows + "; ALTER TABLE t ALTER v TYPE bigint", false},
		"required, clustered":  {tooMany, "ALTER v SET NOT NULL; CLUSTER t USING t_pkey", false},
		"required and empty":   {"", "ALTER v SET NOT NULL", false},
		"scaled while empty":   {"", "ALTER v TYPE bigint USING v * 100", true},
		"scaled, then filled":  {"", "ALTER v TYPE bigint USING v * 100; " + rows, true},
		"scaled NULL and zero": {"INSERT INTO t VALUES(1, NULL), (3, 0)", "ALTER v TYPE bigint USING v * 100", true},
		"emptied, then scaled": {rows, "OWNER TO CURRENT_USER; DELETE FROM t; ALTER TABLE t ALTER v TYPE bigint USING v * 100", true},
		"one row scaled":       {many, "ALTER v TYPE bigint USING CASE id WHEN 500 THEN v * 100 ELSE v END", true},
		"newest rows scaled":   {tooMany, "ALTER v TYPE bigint USING CASE WHEN id > 4998 THEN v * 100 ELSE v END", true},
		"beyond the sample":    {tooMany, "ALTER v TYPE int USING CASE id WHEN 4000 THEN v * 100 ELSE v END", true},
		"wider key":            {rows, "ALTER id TYPE bigint", false},
		"cast":                 {rows, "ALTER v TYPE smallint USING v::smallint", false},
		"copied by hand":       {rows, "ADD w bigint; UPDATE t SET w = v; ALTER TABLE t DROP v; ALTER TABLE t RENAME w TO v", false},
		"required":             {rows, "ALTER v SET NOT NULL", false},
		"scaled":               {rows, "ALTER v TYPE bigint USING v * 100", true},
		"scaled in its type":   {rows, "ALTER v TYPE int USING v * 100", true},
		"scaled key":           {rows, "ALTER id TYPE bigint USING id * 100", true},
		"narrower and empty":   {"", "ALTER v TYPE smallint USING v / 100", true},
		"replaced":             {rows, "DROP v; ALTER TABLE t ADD v int", true},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, shop := n.mixedPair("CREATE TABLE t(id int PRIMARY KEY, v int)")
			hq.write(c.rows)
			n.settle()
			shop.write("INSERT INTO t VALUES(2, 7)")
			hq.write("ALTER TABLE t " + c.change)
			n.settle()
			n.equal(len(hq.exceptions()) == 1, c.held)
			n.equal(hq.query("SELECT count(*) FROM t WHERE id = 2") == "0", c.held)
			shop.write("INSERT INTO t VALUES(4, 800)")
			n.settle()
			n.equal(hq.query("SELECT v::int FROM t WHERE id = 4"), "800")
		})
	}
}

func TestAPlainCastHoldsNothingUnderAKeyInAnotherOrderThanItsColumns(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TABLE t(a int, b int, v int, PRIMARY KEY (b, a)); INSERT INTO t VALUES(1, 2, 5)")
	shop.write("INSERT INTO t VALUES(3, 4, 7)")
	hq.write("ALTER TABLE t ALTER v TYPE bigint")
	n.everywhere("t", "1 2 5; 3 4 7")
	n.noExceptions()
}

func TestASampleFollowsTheAgentsWritesAfterAHarmlessAlter(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES(1, 5)")
	hq.write("ALTER TABLE t ALTER v SET STATISTICS 50")
	n.settle()
	shop.write("UPDATE t SET v = 6")
	n.settle()
	shop.write("INSERT INTO t VALUES(2, 7)")
	hq.write("ALTER TABLE t ALTER v TYPE bigint")
	n.everywhere("t", "1 6; 2 7")
}

func TestAMiddleSiteHoldsAValueOfTheFormerMeaning(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TABLE t(id int PRIMARY KEY, v int); INSERT INTO t VALUES(1, 5)")
	van := shop.extract("van")
	hq.write("ALTER TABLE t ALTER v TYPE bigint USING v * 100")
	hq.run()
	shop.run()
	van.write("INSERT INTO t VALUES(2, 7)")
	n.everywhere("t", "1 500")
	n.equal(len(shop.exceptions()), 1)
}

func TestTargetsFollowTheTypesOfTheirSource(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TABLE t(id int PRIMARY KEY, v varchar(3), price numeric(5, 2), code int);
		INSERT INTO t VALUES(1, 'a', 1.25, 7)`).top()
	hq.admin(`GRANT REMOTE TO shop, depot; CREATE SUBSCRIPTION TO everything FOR shop; CREATE SUBSCRIPTION TO everything FOR depot;
		CREATE TARGET FOR shop TABLE t NAME copy; CREATE TARGET FOR depot TABLE t NAME copy`)
	shop, depot := hq.extract("shop"), hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
	hq.write(`ALTER TABLE t ALTER id TYPE bigint, ALTER v TYPE text, ALTER price TYPE numeric(12, 1), ALTER code TYPE text;
		INSERT INTO t VALUES(5000000000, 'longer', 123456.5, '007')`)
	n.settle()
	for _, s := range []*site{shop, depot} {
		n.equal(s.query("SELECT id, v, CAST(price AS float), code FROM copy ORDER BY id"), "1 a 1.3 7; 5000000000 longer 123456.5 007")
		n.equal(s.lost(), "")
	}
}

func TestFiltersGoByANondeterministicCollation(t *testing.T) {
	for _, by := range []string{"region", "trim(region)"} {
		t.Run(by, func(t *testing.T) {
			n := newNet(t)
			hq := n.postgres("hq", `CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
				CREATE TABLE t(id int PRIMARY KEY, region varchar(9) COLLATE loose); CREATE TABLE line(id int PRIMARY KEY, t int REFERENCES t);
				INSERT INTO t VALUES(1, 'Süd'), (2, 'Nord'); INSERT INTO line VALUES(1, 1), (2, 2)`).
				top("CREATE PUBLICATION p (TABLE t SUBSCRIBE BY " + by + ", TABLE line FOLLOWS t); GRANT REMOTE TO shop; " +
					"CREATE SUBSCRIPTION TO p ('sud') FOR shop")
			shop := hq.extract("shop")
			shop.write("INSERT INTO t VALUES(3, 'SUD')")
			hq.write("INSERT INTO t VALUES(4, 'süd'), (5, 'sued')")
			n.inStep(hq, "shop")
			n.equal(shop.query("SELECT id FROM t ORDER BY id"), "1; 3; 4")
			shop.has("line", "1 1")
		})
	}
}
