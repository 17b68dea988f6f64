package sysremote_test

import (
	"fmt"
	"testing"

	"example.org/dbremote/sysremote"
)

// mixedPair returns a PostgreSQL head office that publishes everything, and a SQLite shop extracted after the statements.
func (n *net) mixedPair(schema string, statements ...string) (hq, shop *site) {
	n.Helper()
	hq = n.postgres("hq", schema).top()
	for _, statement := range statements {
		hq.admin(statement)
	}
	return hq, hq.extract("shop")
}

// inStep settles, and requires that no site has kept an exception and that a verification of each remote finds nothing.
func (n *net) inStep(top *site, remotes ...string) {
	n.Helper()
	n.settle()
	for _, remote := range remotes {
		top.verified(remote, sysremote.VerifyOptions{}, "0 differ")
	}
	for _, s := range n.sites {
		n.equal(s.lost(), "")
	}
}

const (
	djangoRecord = "CREATE TABLE django_migrations(id bigserial PRIMARY KEY, app text, name text, applied timestamptz);"
	visits       = "CREATE TABLE visit(id uuid PRIMARY KEY, seen timestamptz, at time, wait interval, fee numeric(19, 4));"
	firstKey     = "9595ffd8-eaf7-4572-b12e-512c35e2ccb0"
	firstBare    = "9595ffd8eaf74572b12e512c35e2ccb0"
	secondBare   = "ffff0000eaf74572b12e512c35e2ccb0"
	firstVisit   = "INSERT INTO visit VALUES('" + firstKey + "', '2024-02-03 04:05:06.5Z', '04:05:06.25', '26 hours', 12.5);"
	visitsText   = "SELECT id, seen || '', at || '', quote(wait), quote(fee) FROM visit ORDER BY 1"
)

func TestADjangoRemoteHasDjangosSpelling(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(djangoRecord + visits + firstVisit)
	van := shop.extract("van")
	for _, s := range []*site{shop, van} {
		n.equal(s.query(visitsText), firstBare+" 2024-02-03 04:05:06.500000 04:05:06.250000 93600000000 12.5")
	}
	van.write("INSERT INTO visit VALUES('" + secondBare + "', '2024-02-03 04:05:06', '00:00:00.100000', -300000000, 1.1 + 2.2)")
	n.inStep(hq, "shop")
	shop.write("UPDATE visit SET wait = wait + 1000000")
	n.inStep(hq, "shop")
	n.equal(hq.query("SELECT wait::text, fee::text FROM visit ORDER BY id"), "1 day 02:00:01 12.5000; -1 days +23:55:01 3.3000")
	hq.write("ALTER TABLE visit ADD due interval NOT NULL DEFAULT '5 minutes', ADD token uuid DEFAULT gen_random_uuid(), " +
		"ADD made timestamptz DEFAULT now(); DELETE FROM visit WHERE fee > 10")
	n.inStep(hq, "shop")
	shop.write("INSERT INTO visit(id) VALUES('" + firstBare + "')")
	n.equal(shop.query("SELECT due, length(token), length(made) >= 19, made LIKE '%+%' FROM visit"), "300000000 32 1 0; 300000000 32 1 0")
	n.inStep(hq, "shop")
	shop.verified("van", sysremote.VerifyOptions{}, "0 differ")
}

func TestADjangoRemoteWithoutTimeZonesHoldsLocalTimes(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(djangoRecord+`CREATE TABLE t(id int PRIMARY KEY, at timestamptz DEFAULT '2024-01-01 00:00Z');
		INSERT INTO t VALUES(1, '2024-07-01 10:00:00.5Z')`, "GRANT REMOTE TO shop SPELLING DJANGO TIME ZONE 'Europe/Oslo'")
	van := shop.extract("van")
	van.write("INSERT INTO t VALUES(2, '2024-02-03 04:05:06'), (3, '2024-10-27 02:30:00'); INSERT INTO t(id) VALUES(4)")
	n.inStep(hq, "shop")
	n.equal(hq.query("SELECT (at AT TIME ZONE 'UTC')::text FROM t ORDER BY id"),
		"2024-07-01 10:00:00.5; 2024-02-03 03:05:06; 2024-10-27 01:30:00; 2024-01-01 00:00:00")
	for _, s := range []*site{shop, van} {
		n.equal(s.query("SELECT at || '' FROM t ORDER BY id"),
			"2024-07-01 12:00:00.500000; 2024-02-03 04:05:06; 2024-10-27 02:30:00; 2024-01-01 01:00:00")
	}
	hq.write("INSERT INTO t VALUES(5, '2024-10-27 00:30Z')")
	n.settle()
	n.equal(len(shop.exceptions()), 1)
}

func TestARowInTheOtherSpellingIsPutRightAtADjangoRemote(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(djangoRecord + visits)
	shop.write("INSERT INTO visit(id, seen) VALUES('" + firstBare + "', '2024-02-03 04:05:06.5+00:00')")
	n.inStep(hq, "shop")
	n.equal(shop.query("SELECT seen || '' FROM visit"), "2024-02-03 04:05:06.500000")
}

func TestADecimalThatDjangoCannotStoreIsHeld(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(djangoRecord + visits)
	hq.write("INSERT INTO visit(id, fee) VALUES('" + firstKey + "', 123456789012345.6789)")
	n.settle()
	n.equal(len(shop.exceptions()), 1)
	n.equal(shop.query("SELECT count(*) FROM visit"), "0")
}

func TestASpellingIsChosenOnceForEachRemote(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(djangoRecord+visits+firstVisit, "GRANT REMOTE TO shop SPELLING POSTGRES")
	hq.admin("ALTER REMOTE shop SPELLING DJANGO")
	hq.write("ALTER TABLE visit ADD other uuid DEFAULT '" + firstKey + "'")
	n.inStep(hq, "shop")
	n.equal(shop.query("SELECT id, other, wait FROM visit"), firstKey+" "+firstKey+" 26:00:00")
	shop.write("UPDATE visit SET wait = 300000000")
	n.settle()
	n.equal(len(hq.exceptions()), 1)
	n.equal(hq.query("SELECT wait::text FROM visit"), "26:00:00")
}

func TestARemoteThatJoinsGetsItsSpellingAndGeneratedValues(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", djangoRecord+visits+firstVisit+"ALTER TABLE visit ADD twice int GENERATED ALWAYS AS (fee * 2) STORED").top()
	shop, invitation := n.database("shop", ""), (&joinSite{Site: hq.Site, t: t}).invite("shop", sysremote.InviteOptions{})
	_, err := sysremote.Join(t.Context(), shop.path, sysremote.Joining{Invitation: invitation}, sysremote.Options{})
	n.must(err)
	shop.open()
	n.inStep(hq, "shop")
	n.equal(shop.query("SELECT id, twice FROM visit"), firstBare+" 25")
}

func TestAPostgresRemoteOfADjangoRemoteGetsTheValuesAsTheyTravel(t *testing.T) {
	n := newNet(t)
	_, shop := n.mixedPair(djangoRecord + visits + firstVisit)
	van := shop.extractInto(n.postgres("van", ""), sysremote.Extraction{})
	n.equal(van.query("SELECT id, wait, fee FROM visit"), firstKey+" 1 day 02:00:00 12.5000")
}

func TestAKeyIsFoundAgainAsItWasWritten(t *testing.T) {
	const key, upper = "'9595FFD8EAF74572B12E512C35E2CCB0'", "'{FFFF0000-EAF7-4572-B12E-512C35E2CCB0}'"
	const at = "'2024-02-03T05:05:06.1234567+01:00'"
	n := newNet(t)
	hq, shop := n.mixedPair(`CREATE TABLE person(id uuid PRIMARY KEY, token uuid UNIQUE, v int);
		CREATE TABLE reading(person uuid REFERENCES person, at timestamptz, v int, PRIMARY KEY (person, at))`)
	other := hq.extract("other")
	shop.write("INSERT INTO person VALUES(" + key + ", " + upper + ", 1); INSERT INTO reading VALUES(" + key + ", " + at + ", 1)")
	n.inStep(hq, "shop")
	hq.write("UPDATE person SET v = 2; UPDATE reading SET v = 2; INSERT INTO reading SELECT id, '2025-01-01Z', 3 FROM person")
	n.inStep(hq, "shop", "other")
	n.equal(shop.query("SELECT v FROM person WHERE id = "+key+" AND token = "+upper), "2")
	n.equal(shop.query("SELECT v, at = "+at+" FROM reading WHERE person = "+key+" ORDER BY v"), "2 1; 3 0")
	n.equal(other.query("SELECT id FROM person"), firstKey)

	// The same key in a second spelling is a duplicate, which must not take the first one's place.
	shop.write("INSERT INTO person VALUES('" + firstKey + "', NULL, 9)")
	n.settle()
	n.equal(len(hq.exceptions()), 1)
	n.equal(shop.query("SELECT id = "+key+", v FROM person"), "1 2")
	shop.write("DELETE FROM reading")
	n.settle()
	n.equal(hq.query("SELECT count(*) FROM reading"), "0")
	n.equal(shop.query("SELECT count(*) FROM sysremotespelling"), "2")
}

func TestARowThatIsWrittenBeforeItsParentTravelsWithTheUsualKey(t *testing.T) {
	const key = "'9595FFD8EAF74572B12E512C35E2CCB0'"
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TABLE person(id uuid PRIMARY KEY); CREATE TABLE card(person uuid PRIMARY KEY REFERENCES person, v int)")
	van := shop.extract("van")
	shop.write("BEGIN; INSERT INTO card VALUES(" + key + ", 1); INSERT INTO person VALUES(" + key + "); COMMIT")
	n.settle()
	hq.write("UPDATE card SET v = 2")
	n.settle()
	van.has("card", firstKey+" 2")
	n.equal(shop.query("SELECT v FROM card WHERE person = "+key), "2")
}

func TestARespeltValueThatIsWrittenAgainMakesNoConflict(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair("CREATE TABLE t(id int PRIMARY KEY, price numeric(10, 2), at timestamp, doc jsonb)")
	shop.write(`INSERT INTO t VALUES(1, 1.1 + 2.2, '2024-02-03T04:05:06.1234567', '{"b":1,"a":2}'), (2, 0.1 + 0.2, NULL, NULL);
		UPDATE t SET price = 100.10 - 100, at = '2025-01-01', doc = '[]' WHERE id = 1; DELETE FROM t WHERE id = 2`)
	n.inStep(hq, "shop")
	shop.has("t", "1 0.1 2025-01-01 00:00:00 []")
}

func TestASQLiteRemoteGetsTheValuesOfGeneratedColumns(t *testing.T) {
	n := newNet(t)
	hq, shop := n.mixedPair(`CREATE TABLE t(id int PRIMARY KEY, low text GENERATED ALWAYS AS (lower(v)) STORED UNIQUE, v text);
		CREATE TABLE bare(n int NOT NULL, id int GENERATED ALWAYS AS (n + 1000) STORED PRIMARY KEY);
		INSERT INTO t(id, v) VALUES(1, 'A'); INSERT INTO bare VALUES(1)`)
	depot := hq.extractInto(n.postgres("depot", ""), sysremote.Extraction{}).reopen(nil)
	van := depot.extract("van")
	shop.write("INSERT INTO t(id, v) VALUES(2, 'B'), (5, 'E'); UPDATE t SET v = 'X' WHERE id = 1; INSERT INTO bare(n) VALUES(2), (3); " +
		"DELETE FROM bare WHERE n = 3; DELETE FROM t WHERE id = 5; UPDATE bare SET n = 7 WHERE n = 1")
	van.write("INSERT INTO t VALUES(4, 'wrong', 'D')")
	hq.write("INSERT INTO t(id, v) VALUES(3, 'C')")
	n.inStep(hq, "shop", "depot")
	for _, s := range n.sites {
		n.equal(s.query("SELECT * FROM t ORDER BY id"), "1 x X; 2 b B; 3 c C; 4 d D")
		n.equal(s.query("SELECT * FROM bare ORDER BY id"), "2 1002; 7 1007")
	}
	hq.write("UPDATE t SET v = 'YY' WHERE id = 1; ALTER TABLE t DROP low, ADD size int GENERATED ALWAYS AS (length(v)) STORED")
	n.inStep(hq, "shop", "depot")
	for _, s := range n.sites {
		n.equal(s.query("SELECT * FROM t WHERE id < 3 ORDER BY id"), "1 YY 2; 2 B 1")
	}
}

func TestAGeneratedColumnRevealsNothingOutsideTheShare(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TABLE t(id int PRIMARY KEY, v int, secret int, open int GENERATED ALWAYS AS (v * 2) STORED,
		closed int GENERATED ALWAYS AS (secret + v) STORED); INSERT INTO t VALUES(1, 1, 5), (2, 9, 5)`).
		top("CREATE PUBLICATION p (TABLE t (id, v) WHERE open < 10); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop")
	shop := hq.extract("shop")
	hq.write("UPDATE t SET v = 3 WHERE id = 2")
	shop.write("UPDATE t SET v = 2 WHERE id = 1")
	n.inStep(hq, "shop")
	shop.has("t", "1 2 4; 2 3 6")
}

func TestTimeDefaultsOfSQLiteWorkInPostgres(t *testing.T) {
	const seconds, iso = "abs(%s::numeric - extract(epoch FROM now()) * ", `%s ~ '^\d{4}-\d\d-\d\d`
	const near = "abs(extract(epoch FROM %s::timestamp - timezone('UTC', now()) - '"
	defaults := [][2]string{
		{"TEXT DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now'))", iso + `T\d\d:\d\d:\d\d\.\d{3}Z$'`},
		{"TEXT DEFAULT (datetime('now', 'subsec'))", iso + ` \d\d:\d\d:\d\d\.\d{3}$'`},
		{"TEXT DEFAULT (datetime(CURRENT_TIMESTAMP, 'localtime'))", iso + ` \d\d:\d\d:\d\d$'`},
		{"TEXT DEFAULT (datetime('now') || 'Z')", iso + ` \d\d:\d\d:\d\dZ$'`},
		{"DATETIME DEFAULT (datetime('now', '+7 days', '-2 hours'))", near + "166 hours')) < 600"},
		{"INTEGER DEFAULT (strftime('%s', 'now'))", seconds + "1) < 600"},
		{"TEXT DEFAULT (unixepoch())", `%s ~ '^\d{10}$'`},
		{"INTEGER DEFAULT (CAST(strftime('%s', 'now') AS INTEGER) * 1000)", seconds + "1000) < 600000"},
		{"INTEGER DEFAULT (CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER))", seconds + "1000) < 600000"},
		{"REAL DEFAULT (julianday('now'))", seconds + "1 / 86400 - 2440587.5) < 0.01"},
		{"INTEGER DEFAULT (strftime('%Y', 'now'))", "%s > 2000"},
	}
	n := newNet(t)
	shop := n.top(tableWithDefaults(defaults), sysremote.Setup{}).extractInto(n.postgres("shop", ""), sysremote.Extraction{})
	shop.checkDefaults(defaults, "true")
}

func TestTimeDefaultsOfPostgresWorkInSQLite(t *testing.T) {
	const near = "abs(unixepoch(%s) - unixepoch() - "
	defaults := [][2]string{
		{"timestamptz DEFAULT now() + interval '1 day 2 hours'", near + "26 * 3600) < 600"},
		{"timestamptz DEFAULT CURRENT_TIMESTAMP - interval '30 minutes'", near + "-1800) < 600"},
		{"timestamp DEFAULT now()", near + "9 * 3600) < 600"},
		{"timestamp DEFAULT (now() AT TIME ZONE 'utc')", near + "0) < 600"},
		{"timestamptz DEFAULT date_trunc('second', now())", near + "0) < 600"},
		{"date DEFAULT CURRENT_DATE + 30", near + "30 * 86400) < 86400"},
		{"bigint DEFAULT extract(epoch FROM now())", "abs(%s - unixepoch()) < 600"},
		{"bigint DEFAULT (extract(epoch FROM now()) * 1000)::bigint", "abs(%s / 1000 - unixepoch()) < 600"},
		{"float8 DEFAULT date_part('epoch', clock_timestamp())", "abs(%s - unixepoch()) < 600"},
		{`text DEFAULT to_char(timezone('UTC', now()), 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`, "%s GLOB '????-??-??T??:??:??.???Z'"},
		{"timetz DEFAULT CURRENT_TIME", "%s GLOB '??:??:??+00'"},
	}
	n := newNet(t)
	hq, shop := n.mixedPair(tableWithDefaults(defaults) +
		"DO $$BEGIN EXECUTE format('ALTER DATABASE %I SET TimeZone = ''Asia/Tokyo''', current_database()); END$$")
	shop.checkDefaults(defaults, "1")
	n.settle()
	n.equal(hq.query("SELECT count(*) FROM t"), "1")
}

func tableWithDefaults(defaults [][2]string) string {
	sql := "CREATE TABLE t(id INTEGER PRIMARY KEY"
	for i, d := range defaults {
		sql += fmt.Sprintf(", c%d %s NOT NULL", i, d[0])
	}
	return sql + ");"
}

func (s *site) checkDefaults(defaults [][2]string, yes string) {
	s.net.Helper()
	s.write("INSERT INTO t(id) VALUES(1)")
	for i, d := range defaults {
		column := fmt.Sprintf("c%d", i)
		if s.query("SELECT "+fmt.Sprintf(d[1], column)+" FROM t") != yes {
			s.net.Errorf("%s gives %s", d[0], s.query("SELECT "+column+" FROM t"))
		}
	}
}
