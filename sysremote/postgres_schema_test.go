package sysremote_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.org/dbremote/sysremote"
)

// outlineSQL lists what a PostgreSQL application has, but for names that start with own.
const outlineSQL = `WITH ours AS (SELECT c.oid, relkind, relpartbound FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		WHERE nspname !~ '^(pg_|information_schema|sysremote)' AND relname !~ '^own')
	SELECT string_agg(line, E'\n' ORDER BY line) FROM (
		SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated, pg_get_expr(adbin, adrelid))
			FROM pg_attribute JOIN ours ON oid = attrelid LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum
			WHERE attnum > 0 AND NOT attisdropped AND relkind IN ('r', 'p') AND attname !~ '^own'
		UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(k.oid)) FROM pg_constraint k JOIN ours o ON o.oid = conrelid
			WHERE contype <> 'n' AND conparentid = 0
		UNION ALL SELECT concat_ws(' ', oid::regclass, pg_get_viewdef(oid), pg_get_expr(relpartbound, oid)) FROM ours WHERE relkind IN ('v', 'r')
		UNION ALL SELECT pg_get_indexdef(oid) FROM ours WHERE relkind IN ('i', 'I') AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = oid)
		UNION ALL SELECT pg_get_triggerdef(t.oid) || prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND tgname !~ '^(own|sysremote)'
		UNION ALL SELECT enumtypid::regtype || ' ' || string_agg(enumlabel, ' ' ORDER BY enumsortorder) FROM pg_enum GROUP BY enumtypid) lines(line)`

func (s *site) served() bool { return strings.HasPrefix(s.path, "postgres") }

func (s *site) tables() []string {
	query := "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite*' AND name NOT GLOB 'sysremote*' AND name NOT GLOB 'own*'"
	if s.served() {
		query = `SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition AND relname !~ '^own'
			AND relnamespace::regnamespace::text !~ '^(pg_|information_schema|sysremote)'`
	}
	return slices.Sorted(slices.Values(strings.Split(s.query(query), "; ")))
}

// sheet returns a table in words that do not depend on the engine, or on the order of its columns.
func (s *site) sheet(table string) string {
	s.net.Helper()
	from, query := `"`+table+`"`, "SELECT name FROM pragma_table_info('"+table+"') WHERE name NOT GLOB 'own*'"
	if s.served() {
		from, query = table, "SELECT attname FROM pg_attribute WHERE attrelid = '"+table+"'::regclass AND attnum > 0 AND NOT attisdropped AND attname !~ '^own'"
	}
	names := slices.Sorted(slices.Values(strings.Split(s.query(query), "; ")))
	rows := strings.Split(s.query(`SELECT CAST("`+strings.Join(names, `" AS text), CAST("`)+`" AS text) FROM `+from), "; ")
	slices.Sort(rows)
	return fmt.Sprint(names, rows)
}

// alike settles, and requires that every site has the first one's tables, and no exception.
func (n *net) alike() {
	n.Helper()
	n.settle()
	hq := n.sites[0]
	for _, s := range n.sites {
		n.must(s.stopped())
		n.equal(s.lost(), "")
		n.equal(s.tables(), hq.tables())
		for _, table := range hq.tables() {
			n.equal(s.name+" "+table+" "+s.sheet(table), s.name+" "+table+" "+hq.sheet(table))
		}
		if s.served() && hq.served() {
			got, want := strings.Split(s.query(outlineSQL), "\n"), strings.Split(hq.query(outlineSQL), "\n")
			n.equal(slices.DeleteFunc(slices.Clone(got), func(line string) bool { return slices.Contains(want, line) }),
				slices.DeleteFunc(want, func(line string) bool { return slices.Contains(got, line) }))
		}
	}
}

// An evolution is a schema and the changes to it. The agents run after each, and | parts its transactions.
type evolution struct {
	schema string
	steps  []string
}

func (n *net) evolve(hq *site, steps []string) {
	n.Helper()
	for _, step := range steps {
		n.Log(step)
		for script := range strings.SplitSeq(step, " | ") {
			hq.write(script)
		}
		n.alike()
	}
}

var postgresEvolutions = map[string]evolution{
	"names": {`CREATE TABLE t(id int PRIMARY KEY, a text, b text, c int NOT NULL); CREATE INDEX by_a ON t(a); CREATE VIEW v AS SELECT id, a FROM t;
		CREATE TABLE u(id int PRIMARY KEY, t int REFERENCES t); CREATE TABLE loose(x text, y text);
		INSERT INTO t VALUES(1, 'a', 'b', 1); INSERT INTO u VALUES(1, 1); INSERT INTO loose VALUES('x', 'y'), ('x', 'z')`, []string{
		`UPDATE t SET a = 'a1'; ALTER TABLE t RENAME a TO x; INSERT INTO t VALUES(2, 'x', 'b', 2); ALTER TABLE t RENAME b TO a; UPDATE t SET a = 'was b' | ALTER TABLE t RENAME x TO b; ALTER TABLE t RENAME id TO k;
			INSERT INTO t VALUES(3, 'b', 'a', 3)`,
		`ALTER TABLE t RENAME TO x; ALTER TABLE u RENAME TO t; UPDATE t SET t = 2; ALTER TABLE x RENAME TO u; DELETE FROM u WHERE k = 3; ALTER INDEX by_a RENAME TO by_b`,
		`CREATE SCHEMA other; ALTER TABLE t SET SCHEMA other; INSERT INTO other.t VALUES(2, 1); ALTER TABLE u RENAME CONSTRAINT t_pkey TO main_key`,
		`UPDATE u SET c = 9; ALTER TABLE u DROP c; INSERT INTO u VALUES(4, 'b', 'a'); ALTER TABLE loose DROP x; DELETE FROM loose WHERE y = 'y'`,
		`DROP VIEW v; UPDATE u SET a = 'before'; ALTER TABLE u DROP b; ALTER TABLE u RENAME a TO b; ALTER TABLE u ADD a text DEFAULT 'new';
			INSERT INTO u VALUES(5, 'b', 'a'); TRUNCATE loose; CREATE TABLE copy AS SELECT * FROM u`,
		`ALTER TABLE u ADD name text DEFAULT 'in the body of the agent''s trigger'`,
		`ALTER TABLE u DROP name`,
		`ALTER TABLE u ADD b2 text; UPDATE u SET b2 = upper(b); ALTER TABLE u DROP b; ALTER TABLE u RENAME b2 TO b; INSERT INTO u VALUES(6, 'a', 'b')`,
		`INSERT INTO copy VALUES(7); DROP TABLE copy; DROP TABLE u CASCADE; ALTER TABLE loose RENAME TO u; INSERT INTO u VALUES('y')`,
	}},
	"types": {`CREATE TYPE mood AS ENUM('good', 'bad'); CREATE DOMAIN small AS int CHECK (VALUE < 10);
		CREATE TABLE t(id serial PRIMARY KEY, name varchar(3) NOT NULL, n text CHECK (n <> ''), m mood DEFAULT 'good', s small, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE u(id int PRIMARY KEY, t int REFERENCES t); CREATE VIEW v AS SELECT name FROM t;
		INSERT INTO t(name, n) VALUES('a', 'one'), ('b', 'three'); INSERT INTO u VALUES(1, 1)`, []string{
		`ALTER TYPE mood ADD VALUE 'so-so' BEFORE 'bad' | UPDATE t SET m = 'so-so' WHERE id = 1`,
		`DROP VIEW v; ALTER TABLE t ALTER name TYPE varchar(20), ALTER name DROP NOT NULL; CREATE VIEW v AS SELECT name FROM t;
			INSERT INTO t(name) VALUES('much longer'), (NULL)`,
		`UPDATE t SET n = 'four' WHERE id = 3; ALTER TABLE t DROP CONSTRAINT t_n_check, ALTER n TYPE int USING length(n); UPDATE t SET n = 0 WHERE id = 4`,
		`ALTER TABLE t DROP twice; ALTER TABLE t ALTER id TYPE bigint; ALTER TABLE u ALTER t TYPE bigint; INSERT INTO t(id) VALUES(5000000000);
			ALTER TABLE t ADD twice bigint GENERATED ALWAYS AS (id * 2) STORED`,
		`ALTER TYPE mood ADD VALUE 'fine' | ALTER TABLE t ALTER m SET DEFAULT 'fine', ADD m2 mood NOT NULL DEFAULT 'fine'`,
		`UPDATE t SET m = 'bad' WHERE id = 2; ALTER TYPE mood RENAME VALUE 'bad' TO 'poor'`,
		`ALTER TABLE t DROP m2; ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM('up', 'down');
			ALTER TABLE t ALTER m DROP DEFAULT, ALTER m TYPE mood USING CASE m WHEN 'good' THEN 'up'::mood ELSE 'down' END; DROP TYPE old`,
		`ALTER DOMAIN small DROP CONSTRAINT small_check; UPDATE t SET s = 50`,
	}},
	"rules": {`CREATE TABLE t(id int PRIMARY KEY, code text UNIQUE, n int CHECK (n > 0)); INSERT INTO t VALUES(1, 'a', 1), (2, 'b', NULL);
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'; CREATE TRIGGER g BEFORE UPDATE OF n ON t FOR EACH ROW EXECUTE FUNCTION f();
		CREATE TABLE p(id int PRIMARY KEY, v text) PARTITION BY RANGE (id); CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); INSERT INTO p VALUES(1, 'a')`, []string{
		`ALTER TABLE t DROP CONSTRAINT t_code_key, DROP CONSTRAINT t_n_check; INSERT INTO t VALUES(3, 'a', -1)`,
		`UPDATE t SET n = id; ALTER TABLE t ALTER n SET NOT NULL, ADD CHECK (n < 100), ALTER n SET DEFAULT 5; CREATE UNIQUE INDEX by_n ON t(n)`,
		`ALTER TABLE t ADD token text DEFAULT ''; UPDATE t SET token = 'x' || id; ALTER TABLE t ADD UNIQUE (token), ADD CHECK (token <> '')`,
		`ALTER TABLE t ADD kind text NOT NULL DEFAULT 'plain'; ALTER TABLE t ALTER kind DROP DEFAULT`,
		`CREATE OR REPLACE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.n := abs(NEW.n); RETURN NEW; END';
			DROP INDEX by_n; CREATE INDEX by_n ON t(n, id); ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (token); UPDATE t SET id = 1`,
		`CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20); INSERT INTO p VALUES(11, 'b'); DROP TRIGGER g ON t; DROP FUNCTION f`,
		`ALTER TABLE p DETACH PARTITION p1; ALTER TABLE p2 RENAME TO p3; ALTER TABLE p RENAME v TO w; UPDATE p SET w = 'c'`,
		`CREATE TABLE fresh(id int PRIMARY KEY, code text, more int NOT NULL DEFAULT 7); INSERT INTO fresh SELECT n, code FROM t; DROP TABLE t; ALTER TABLE fresh RENAME TO t`,
	}},
}

func TestRemotesFollowAPostgresSchema(t *testing.T) {
	for name, e := range postgresEvolutions {
		t.Run(name, func(t *testing.T) {
			n := newNet(t)
			hq, _ := n.postgresPair(e.schema)
			hq.extract("laptop")
			n.evolve(hq, e.steps)
		})
	}
}

func TestPostgresRemoteFollowsASQLiteSchema(t *testing.T) {
	n := newNet(t)
	hq := n.top(`CREATE TABLE t(id INTEGER PRIMARY KEY, a TEXT, b TEXT NOT NULL); CREATE UNIQUE INDEX by_a ON t(a);
		CREATE TABLE u(id INTEGER PRIMARY KEY, t INT REFERENCES t(id)); INSERT INTO t VALUES(1, 'a', 'b'); INSERT INTO u VALUES(1, 1)`, sysremote.Setup{})
	shop := hq.extractInto(n.postgres("shop", ""), sysremote.Extraction{})
	n.evolve(hq, []string{
		"ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b; ALTER TABLE t RENAME TO w; INSERT INTO w VALUES(2, 'b', 'a')",
		"DROP INDEX by_a; UPDATE w SET b = 'same'; ALTER TABLE w ADD c INT NOT NULL DEFAULT 3; CREATE INDEX by_c ON w(c)",
		`CREATE TABLE fresh(id INTEGER PRIMARY KEY, a INT, c TEXT DEFAULT 'none'); INSERT INTO fresh SELECT id, length(a), 'c' FROM w;
			DROP TABLE w; ALTER TABLE fresh RENAME TO w; INSERT INTO w(id) VALUES(3)`,
		"CREATE TABLE fresh(id INT, t INT, PRIMARY KEY (id, t)); INSERT INTO fresh VALUES(1, 1), (1, 2); DROP TABLE u; ALTER TABLE fresh RENAME TO u",
	})
	n.equal(shop.query("SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'u'::regclass AND contype <> 'n'"), "PRIMARY KEY (id, t)")
	shop.write("INSERT INTO w(id, a) VALUES(4, 4)")
	n.alike()
	n.equal(hq.query("SELECT typeof(a), c FROM w WHERE id = 4"), "integer none")
	n.evolve(hq, []string{"DROP TABLE u"})
}

func TestPostgresRemoteKeepsItsOwnAdditionsAndUnsentWork(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, a varchar(5), b text); CREATE VIEW v AS SELECT id, a FROM t; INSERT INTO t VALUES(1, 'a', 'b')")
	shop.write(`ALTER TABLE t ADD own_gone text, ADD own_note text; UPDATE t SET own_note = 'mine'; CREATE INDEX own_index ON t(a);
		CREATE VIEW own_view AS SELECT a FROM v; GRANT SELECT ON v, own_view TO hq; CREATE TABLE own_table(t int REFERENCES t)`)
	n.alike()
	shop.write("INSERT INTO t VALUES(2, 'old', NULL); ALTER TABLE t DROP own_gone; INSERT INTO t VALUES(3, 'old', NULL, 'note')")
	hq.write(`DROP VIEW v; ALTER TABLE t DROP b; ALTER TABLE t ALTER a TYPE text, ALTER id TYPE bigint; ALTER TABLE t RENAME a TO name;
		ALTER TABLE t RENAME TO u; CREATE VIEW v AS SELECT id, name AS a FROM u`)
	n.alike()
	shop.has("u", "1 a mine; 2 old NULL; 3 old note")
	shop.has("own_view", "a; old; old")
	n.equal(shop.query(`SELECT has_table_privilege('hq', 'v', 'SELECT') AND has_table_privilege('hq', 'own_view', 'SELECT'), to_regclass('own_index')::text,
		(SELECT confrelid::regclass::text FROM pg_constraint WHERE conrelid = 'own_table'::regclass)`), "true own_index u")
}

func TestPostgresRemoteStopsOnAChangeOfItsOwnUntilThatIsUndone(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(plainTable + "INSERT INTO t VALUES(1, 'a')")
	for i, c := range []struct{ change, names, undo string }{
		{"ALTER TABLE t RENAME v TO mine", "mine", "ALTER TABLE t RENAME mine TO v"},
		{"ALTER TABLE t RENAME TO mine", "mine", "ALTER TABLE mine RENAME TO t"},
		{"ALTER TABLE t ALTER v TYPE varchar(9)", " v ", "ALTER TABLE t ALTER v TYPE text"},
		{"ALTER TABLE t DROP v", " v ", "ALTER TABLE t ADD v text"},
	} {
		shop.write(fmt.Sprintf("INSERT INTO t VALUES(%d, 'before');", 10+i) + c.change)
		hq.write(fmt.Sprintf("INSERT INTO t VALUES(%d, 'above')", 20+i))
		n.settle()
		n.refused(shop.stopped(), c.names)
		shop.write(c.undo)
		n.settle()
		n.must(shop.stopped())
		n.equal(shop.sheet("t"), hq.sheet("t"))
		n.equal(hq.query("SELECT count(v) FROM t"), 3+2*i)
	}
}

func TestFiltersOutliveRenamesOfTheirColumnsAndTypes(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TYPE state AS ENUM('open', 'shut');
		CREATE TABLE t(id serial8 PRIMARY KEY, s state, n int, big bool GENERATED ALWAYS AS (n > 5) STORED)`).top(
		`CREATE PUBLICATION p (TABLE t WHERE s = 'open' AND big); GRANT REMOTE TO shop; CREATE SUBSCRIPTION TO p FOR shop; SET GLOBAL AUTOINCREMENT ON t`)
	shop := hq.extract("shop")
	hq.write(`INSERT INTO t VALUES(1, 'open', 9), (2, 'shut', 9); ALTER TABLE t RENAME n TO m; ALTER TABLE t RENAME s TO z; ALTER TABLE t RENAME TO u;
		ALTER TYPE state RENAME TO status; INSERT INTO u VALUES(3, 'open', 1), (4, 'open', 8)`)
	hq.reopen(nil)
	n.settle()
	shop.has("u", "1 open 9 1; 4 open 8 1")
}

func TestNamesThatCameAndWentGarbleNothing(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", "CREATE TABLE t(id int PRIMARY KEY, a text, b text)").top()
	hq.extract("laptop")
	n.evolve(hq, []string{`ALTER TABLE t DROP a; ALTER TABLE t RENAME b TO a; ALTER TABLE t ADD b text; INSERT INTO t VALUES(1, 'kept', 'passing');
		ALTER TABLE t DROP b; ALTER TABLE t RENAME a TO z`})
}

func TestSchemaChangesThatResendNoRow(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(`CREATE TYPE e AS ENUM('x'); CREATE TABLE t(id int PRIMARY KEY, a varchar(1) NOT NULL, b text, e e, n int CHECK (n > 0));
		INSERT INTO t SELECT i, 'a' FROM generate_series(1, 50) i`)
	for _, script := range []string{
		"ALTER TABLE t RENAME a TO name; UPDATE t SET name = 'b' WHERE id = 1",
		"ALTER TABLE t DROP b; UPDATE t SET n = 1 WHERE id = 1",
		"ALTER TABLE t ALTER name TYPE text, ALTER name DROP NOT NULL; UPDATE t SET name = 'longer' WHERE id = 1",
		"ALTER TYPE e ADD VALUE 'y'; COMMIT; UPDATE t SET e = 'y' WHERE id = 1",
		"ALTER TABLE t DROP CONSTRAINT t_n_check, ALTER name SET NOT NULL, ADD UNIQUE (n); UPDATE t SET n = 0 WHERE id = 1",
	} {
		hq.write(script)
		hq.send()
		n.equal(shop.receive(), sysremote.Applied{Changes: 1})
	}
	n.alike()
}

func TestChangesPassThroughAPostgresMiddleSite(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair("CREATE TABLE t(id int PRIMARY KEY, a text, n text); INSERT INTO t VALUES(1, 'a', 'one'), (2, 'b', 'three')")
	kiosk := shop.extract("kiosk")
	kiosk.write("INSERT INTO t VALUES(3, 'below', NULL)")
	n.evolve(hq, []string{"ALTER TABLE t RENAME a TO b; ALTER TABLE t ALTER n TYPE int USING length(n); ALTER TABLE t RENAME TO u; ALTER TABLE u ADD c int DEFAULT 1"})
	hq.has("u", "1 a 3 1; 2 b 5 1; 3 below NULL 1")
}

// A restore gives every table another oid, and closes the gaps that dropped columns have left.
func TestRestoredTablesGoByTheirNames(t *testing.T) {
	n := newNet(t)
	hq := n.postgres("hq", `CREATE TABLE t(gone int, id int PRIMARY KEY, a text, b text); ALTER TABLE t DROP gone; INSERT INTO t VALUES(1, 'a', 'b');
		CREATE TABLE u(id int PRIMARY KEY, x text); INSERT INTO u VALUES(1, 'x')`).top()
	laptop := hq.extract("laptop")
	laptop.write("UPDATE t SET a = 'unsent'")
	hq.write(`UPDATE sysremote.sysremotecaptured SET era = 'of the dumped database', relation = CASE name WHEN 't' THEN 'u' ELSE 't' END::regclass::int8`)
	hq.write("SELECT pg_drop_replication_slot(slot_name)" + ownSlots)
	n.alike()
	hq.has("t", "1 unsent b")
	n.evolve(hq, []string{"ALTER TABLE t RENAME a TO c"})
}

func TestPassThroughOnPostgres(t *testing.T) {
	n := newNet(t)
	hq, shop := n.postgresPair(plainTable + "INSERT INTO t VALUES(1, 'a')")
	hq.admin("PASSTHROUGH ONLY FOR shop; SET search_path = pg_catalog; CREATE INDEX own_index ON public.t(v); PASSTHROUGH STOP")
	n.alike()
	n.equal(shop.query("SELECT to_regclass('own_index')::text")+" "+hq.query("SELECT to_regclass('own_index')::text"), "own_index NULL")
	hq.admin(`PASSTHROUGH FOR shop; INSERT INTO t VALUES(2, 'b'); ALTER TABLE t ADD n int; UPDATE t SET n = length(v) + id; ALTER TABLE t DROP v;
		INSERT INTO t VALUES(3, 0); PASSTHROUGH STOP`)
	n.alike()
	shop.has("t", "1 2; 2 3; 3 0")
	for _, statement := range []string{"COMMIT", "SELECT 1 / 0"} {
		_, err := hq.Exec(n.Context(), "PASSTHROUGH FOR shop; DELETE FROM t; "+statement+"; PASSTHROUGH STOP")
		n.equal(err != nil, true)
	}
	n.everywhere("t", "1 2; 2 3; 3 0")
}
