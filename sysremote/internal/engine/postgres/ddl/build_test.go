package ddl

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const shop = `
	CREATE SCHEMA sales; CREATE EXTENSION citext; CREATE TYPE sales.mood AS ENUM ('calm', 'it''s rough');
	CREATE FUNCTION positive(n numeric) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT n > 0';
	CREATE DOMAIN price AS numeric(10, 2) DEFAULT 1 CHECK (positive(VALUE)); CREATE SEQUENCE tickets START 100;
	CREATE TABLE "Customer"(id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, mail citext NOT NULL UNIQUE, moods sales.mood[], active bool DEFAULT true,
		since timestamptz DEFAULT now(), token uuid DEFAULT gen_random_uuid(), note varchar(9) DEFAULT 'it''s', debt numeric(6, 2) DEFAULT -1.5);
	CREATE TABLE sales.line(id bigserial PRIMARY KEY, customer int REFERENCES "Customer" ON DELETE CASCADE, cost price, qty int CHECK (qty > 0),
		total numeric GENERATED ALWAYS AS (cost * qty) STORED, place int UNIQUE DEFERRABLE, ticket int DEFAULT nextval('tickets'), stay int4range, EXCLUDE USING gist (stay WITH &&));
	CREATE INDEX newest ON sales.line(customer, id DESC); CREATE INDEX big ON sales.line(abs(qty)) WHERE qty > 9;
	CREATE TABLE event(day int, what text, PRIMARY KEY (day)) PARTITION BY RANGE (day); CREATE INDEX ON event(what);
	CREATE TABLE early PARTITION OF event FOR VALUES FROM (0) TO (10) PARTITION BY HASH (day);
	CREATE TABLE sales.all_early PARTITION OF early FOR VALUES WITH (MODULUS 1, REMAINDER 0); CREATE INDEX own ON sales.all_early(day, what);
	CREATE FUNCTION record() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO event VALUES (new.qty, ''sold''); RETURN new; END';
	CREATE TRIGGER record AFTER INSERT ON sales.line FOR EACH ROW EXECUTE FUNCTION record();
	CREATE CONSTRAINT TRIGGER late AFTER DELETE ON sales.line DEFERRABLE FOR EACH ROW WHEN (old.qty > 99) EXECUTE FUNCTION record();
	CREATE VIEW totals AS SELECT customer, sum(total) FROM sales.line GROUP BY 1; CREATE VIEW best AS SELECT max(sum) FROM totals;
	INSERT INTO "Customer"(mail, moods) VALUES ('a', '{calm}'); INSERT INTO sales.line(customer, qty) VALUES (1, 2)`

// outline lists a database's objects in the server's own words.
const outline = `SELECT string_agg(line, E'\n' ORDER BY line) FROM (
	SELECT concat_ws(' ', attrelid::regclass, attname, format_type(atttypid, atttypmod), attnotnull, attidentity, attgenerated, pg_get_expr(adbin, adrelid))
	FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum) WHERE attrelid >= 16384 AND attnum > 0 AND attname !~ '^chunk_'
	UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid >= 16384 AND indrelid::regclass::text !~ 'toast'
	UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE oid >= 16384
	UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE NOT tgisinternal
	UNION ALL SELECT relname || pg_get_expr(relpartbound, oid) FROM pg_class
	UNION ALL SELECT enumsortorder || enumlabel FROM pg_enum) lines(line)`

func TestPostgresToPostgres(t *testing.T) {
	hq, branch := newPostgres(t, shop), newPostgres(t, "")
	equal(t, fmt.Sprint(extract(t, hq, branch)), "[]")
	equal(t, branch.ask(outline), hq.ask(outline))
	check(branch.write(`INSERT INTO "Customer"(mail) VALUES ('b'); INSERT INTO sales.line(customer, qty) VALUES (2, 3)`))
	equal(t, branch.ask("SELECT (id, ticket, total) FROM sales.line WHERE qty = 3"), "(2,101,3.00)")
	equal(t, branch.ask("SELECT count(*) FROM event"), "2")
	equal(t, branch.ask("pg_get_serial_sequence('sales.line', 'id')"), "sales.line_id_seq")

	before := must(branch.Fingerprint())
	equal(t, fmt.Sprint(update(hq, branch)), "[]")
	equal(t, must(branch.Fingerprint()), before)

	own, _ := blueprint(hq, share(hq))
	onward, _ := blueprint(branch, share(branch))
	equal(t, string(must(json.Marshal(onward))), string(must(json.Marshal(own))))
}

func TestLiveRemoteGainsWhatWasAdded(t *testing.T) {
	hq, branch := newPostgres(t, shop), newPostgres(t, "")
	extract(t, hq, branch)
	check(hq.write(`ALTER TYPE sales.mood ADD VALUE 'foggy' BEFORE 'calm'; ALTER TABLE event ADD n serial; CREATE INDEX ON event(n);
		CREATE TABLE late PARTITION OF event DEFAULT; CREATE TABLE more(id int REFERENCES "Customer")`))
	equal(t, fmt.Sprint(update(hq, branch)), "[]")
	equal(t, branch.ask(outline), hq.ask(outline))

	check(hq.write(`ALTER TABLE "Customer" ADD rank int NOT NULL DEFAULT 1; ALTER TABLE "Customer" ALTER rank DROP DEFAULT`))
	update(hq, branch)
	equal(t, branch.ask(`SELECT count(*) FROM "Customer" WHERE rank IS NULL`), "1")
}

func TestPostgresToSQLite(t *testing.T) {
	hq, laptop := newPostgres(t, shop), newSQLite(t, "")
	mentions(t, extract(t, hq, laptop), "generated column total", "trigger record", "index big", "line_qty_check", "column ticket", "view totals", "partitioning of event", "sales.mood")
	check(laptop.write(`INSERT INTO Customer(mail) VALUES ('b')`))
	equal(t, laptop.ask("SELECT id || active || note || debt FROM Customer WHERE mail = 'b'"), "21it's-1.5")
	mentions(t, laptop.write(`INSERT INTO Customer(mail) VALUES ('b')`), "UNIQUE")
	mentions(t, laptop.write(`INSERT INTO event VALUES (NULL, '')`), "NOT NULL")
	equal(t, fmt.Sprint(table(laptop, "sales.line").ForeignKeys), "[{[1] Customer [id] false false CASCADE  []}]")
	equal(t, laptop.ask("SELECT sql FROM sqlite_master WHERE name = 'sales.newest'"), `CREATE INDEX "sales.newest" ON "sales.line" ("customer", "id" DESC)`)

	// What the defaults made is spelt as PostgreSQL spells it.
	back := newPostgres(t, "")
	update(hq, back)
	check(back.write("DROP TRIGGER record ON sales.line"))
	extract(t, laptop, back)
}

const library = `
	CREATE TABLE "Author"(Id INTEGER PRIMARY KEY, Name TEXT NOT NULL UNIQUE COLLATE NOCASE, Seen TEXT DEFAULT CURRENT_TIMESTAMP, Live BOOLEAN DEFAULT TRUE, Fee NUMERIC DEFAULT (-1.5));
	CREATE TABLE "Book Loan"(author INT REFERENCES author ON DELETE SET NULL, day DATE, n INT CHECK (n > 0) DEFAULT (abs(1)), twice AS (n * 2), PRIMARY KEY (day, n));
	CREATE INDEX ByAuthor ON "Book Loan"(author DESC); CREATE INDEX part ON "Book Loan"(n) WHERE n > 1; CREATE VIEW v AS SELECT 1;
	CREATE TRIGGER stamp AFTER INSERT ON Author BEGIN SELECT 1; END;
	INSERT INTO Author(Id, Name) VALUES (5000000000, 'a'); INSERT INTO "Book Loan" VALUES (7, '2024-01-01', 1)`

func TestSQLiteToPostgres(t *testing.T) {
	hq, branch := newSQLite(t, library), newPostgres(t, "")
	mentions(t, extract(t, hq, branch), "collation of the column Name", "n > 0", "column twice", "index part", "view v", "trigger stamp", "default of the column n")
	check(branch.write(`INSERT INTO "Author"("Name") VALUES ('b')`))
	equal(t, branch.ask(`SELECT ("Id", "Live", "Fee", length("Seen")) FROM "Author" WHERE "Name" = 'b'`), "(5000000001,t,-1.5,19)")
	mentions(t, branch.ask(outline), `REFERENCES "Author"("Id") ON DELETE SET NULL NOT VALID`, `"ByAuthor" ON public."Book Loan" USING btree (author DESC)`,
		"PRIMARY KEY (day, n)", `UNIQUE INDEX "Author_Name_idx"`)
	before := must(branch.Fingerprint())
	update(hq, branch)
	equal(t, must(branch.Fingerprint()), before)
}

func TestTablesThatTheUserMadeAreKept(t *testing.T) {
	hq := newSQLite(t, `CREATE TABLE Author(Id INTEGER PRIMARY KEY, Name TEXT UNIQUE); CREATE TABLE Book(Author INT REFERENCES Author); INSERT INTO Author VALUES (1, 'a')`)
	branch := newPostgres(t, "CREATE TABLE author(id int PRIMARY KEY)")
	equal(t, fmt.Sprint(extract(t, hq, branch)), "[]")
	mentions(t, branch.ask(outline), "author id integer", "author Name text", "REFERENCES author(id)")
}

func TestRepeatedValuesStopTheBuild(t *testing.T) {
	hq, branch := newPostgres(t, "CREATE TABLE t(a int UNIQUE)"), newPostgres(t, "CREATE TABLE t(a int); INSERT INTO t VALUES (1), (1)")
	plan, _ := blueprint(hq, share(hq))
	branch.within(func() {
		_, err := branch.Build(plan, nil)
		mentions(t, err, "remove the rows that repeat")
	})
}

func TestNameThatPostgresWouldCutIsRefused(t *testing.T) {
	hq, branch := newSQLite(t, "CREATE TABLE t("+strings.Repeat("a", 64)+")"), newPostgres(t, "")
	plan, _ := blueprint(hq, share(hq))
	_, err := branch.Build(plan, nil)
	mentions(t, err, "longer than PostgreSQL's 63 bytes")
}

func TestNothingHiddenReachesTheBlueprint(t *testing.T) {
	hq := newPostgres(t, `CREATE TYPE secret_kind AS ENUM ('secret'); CREATE TABLE secret_table(id serial PRIMARY KEY);
		CREATE TABLE t(id int PRIMARY KEY, secret int, secret_e secret_kind, secret_words text, ref int REFERENCES secret_table, n int DEFAULT nextval('secret_table_id_seq'),
			derived int GENERATED ALWAYS AS (secret + 1) STORED, words tsvector, CHECK (secret > id), UNIQUE (id, secret));
		CREATE INDEX a ON t(id) INCLUDE (secret); CREATE INDEX b ON t(id) WHERE secret > 0; CREATE INDEX c ON t(derived); CREATE INDEX kept ON t(ref);
		CREATE FUNCTION inner_one() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM secret_table';
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.n = inner_one(); RETURN new; END';
		CREATE FUNCTION g() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.SECRET = 1; RETURN new; END';
		CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f(); CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION g();
		CREATE TRIGGER h BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.english', secret_words);
		CREATE TRIGGER i BEFORE UPDATE OF secret ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
		CREATE VIEW v AS SELECT secret FROM t; CREATE VIEW w AS SELECT * FROM v;
		CREATE TABLE p(id int, secret int) PARTITION BY LIST ((secret + 1)); CREATE TABLE secret_part PARTITION OF p DEFAULT; INSERT INTO p VALUES (1, 1)`)
	hidden := []string{"secret_table", "t.secret", "t.secret_e", "t.secret_words", "p.secret"}
	plan, _ := blueprint(hq, share(hq, hidden...))
	if encoded := strings.ToLower(string(must(json.Marshal(plan)))); strings.Contains(encoded, "secret") || strings.Contains(encoded, "derived") {
		t.Error(encoded)
	}
	branch := newPostgres(t, "")
	mentions(t, extract(t, hq, branch, hidden...), "index a", "trigger f", "trigger h", "view w", "partitions of p", "t_ref_fkey", "column n")
	mentions(t, branch.ask(outline), "INDEX kept")
	check(branch.write("INSERT INTO t(id) VALUES (1)"))
	extract(t, hq, newSQLite(t, ""), hidden...)
}

func TestNothingHiddenReachesThePortableFormFromSQLite(t *testing.T) {
	hq := newSQLite(t, `CREATE TABLE secret_table(id INTEGER PRIMARY KEY);
		CREATE TABLE t(id, secret UNIQUE CHECK (secret > 0), ref REFERENCES secret_table, CHECK (id < secret)); CREATE INDEX x ON t(secret) WHERE id`)
	plan, _ := blueprint(hq, share(hq, "secret_table", "t.secret"))
	if encoded := string(must(json.Marshal(plan))); strings.Contains(encoded, "secret") {
		t.Error(encoded)
	}
}

func TestDropColumn(t *testing.T) {
	s := newPostgres(t, `CREATE TABLE t(id int PRIMARY KEY, free int UNIQUE, viewed int NOT NULL, stamped int NOT NULL); CREATE VIEW v AS SELECT viewed FROM t;
		CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.stamped = 1; RETURN new; END';
		CREATE TRIGGER f BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION f(); INSERT INTO t VALUES (1, 2, 3)`)
	s.within(func() {
		for _, column := range []string{"free", "viewed", "stamped", "unknown"} {
			check(s.builder().dropColumn("t", column, nil))
		}
		mentions(t, s.builder().dropColumn("t", "id", nil), "primary key")
	})
	equal(t, s.ask("SELECT t FROM t"), "(1,,)")
}
