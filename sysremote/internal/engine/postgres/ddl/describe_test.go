package ddl

import (
	"errors"
	"fmt"
	"testing"

	"example.org/dbremote/sysremote/internal/catalog"
)

func TestDescribeListsOnlyTheApplicationsTables(t *testing.T) {
	s := newPostgres(t, `CREATE SCHEMA sysremote; CREATE TABLE sysremote.log(a int); CREATE SCHEMA "Sales"; CREATE TABLE "Sales"."a.b"(a int);
		CREATE TABLE "x.y"(a int); CREATE TEMP TABLE scratch(a int); CREATE VIEW v AS SELECT 1; CREATE MATERIALIZED VIEW m AS SELECT 1;
		CREATE TABLE p(a int) PARTITION BY LIST (a); CREATE TABLE p1 PARTITION OF p DEFAULT`)
	var names []string
	for _, table := range must(s.Describe()) {
		names = append(names, table.Name+"="+QuotedName(table))
	}
	equal(t, fmt.Sprint(names), `[Sales.a.b="Sales"."a.b" p="public"."p" public.x.y="public"."x.y"]`)
	mentions(t, must(s.Caveats(nil)), "materialized view m")
	equal(t, s.ask("current_setting('search_path')"), `"$user", public`)
}

func TestDescribeColumnsAndKeys(t *testing.T) {
	s := newPostgres(t, `CREATE DOMAIN code AS varchar(3) NOT NULL DEFAULT 'x'; CREATE TYPE mood AS ENUM ('calm');
		CREATE TABLE t(gone int, id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, twice int GENERATED ALWAYS AS (n * 2) STORED UNIQUE, n int, c code, m mood, s text COLLATE "C");
		ALTER TABLE t DROP gone; CREATE UNIQUE INDEX z ON t(lower(s)) WHERE m IS NULL;
		CREATE TABLE u(loose int UNIQUE, a int NOT NULL REFERENCES t, b serial, UNIQUE (b, a) INCLUDE (loose) DEFERRABLE)`)
	described := table(s, "t")
	equal(t, fmt.Sprint(described.Columns[1:]), fmt.Sprint([]catalog.Column{{Name: "n", Type: "integer"},
		{Name: "c", Type: "character varying(3)", NotNull: true, Default: "'x'::character varying"}, {Name: "m", Type: "public.mood"}, {Name: "s", Type: "text", Collation: `"C"`}}))
	equal(t, fmt.Sprint(described.Key, described.Uniques, described.AutoKey), "[0] [{[0]} {[1]} {[3 4]}] true")
	u := table(s, "u")
	equal(t, fmt.Sprint(u.Key, u.AutoKey, u.ForeignKeys), "[2 1] false [{[1] t [id] false false   []}]")

	facts := must(s.Facts(described))
	equal(t, fmt.Sprint(facts.IdentityAlways, facts.ForeignKeys, facts.Triggers, facts.DeferrableUniques), "[id] true false false")
	equal(t, must(s.Facts(u)).DeferrableUniques, true)
	_, err := s.Facts(&catalog.Table{Name: "missing"})
	equal(t, errors.Is(err, ErrNoTable), true)
}

func TestUnfitTables(t *testing.T) {
	s := newPostgres(t, `CREATE UNLOGGED TABLE quick(a int); CREATE TABLE twins(a int, "A" int); CREATE TABLE t(a int); CREATE TABLE "T"(a int); CREATE TABLE bare();
		CREATE TABLE guarded(a int); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`)
	for name, reason := range map[string]string{"quick": "SET LOGGED", "twins": "a and A", "bare": "no columns", "guarded": "row security"} {
		mentions(t, table(s, name).Unfit, reason)
	}
	equal(t, table(s, "t").Name+table(s, "t").Unfit, "t")
	mentions(t, must(s.Describe())[0].Unfit, "letter case from that of t")
}

func TestFingerprintFollowsTheSchemaAndNotTheRows(t *testing.T) {
	s := newPostgres(t, "CREATE TABLE t(id serial, v text); CREATE TYPE mood AS ENUM ('calm')")
	for _, step := range []struct {
		sql     string
		changes bool
	}{
		{"INSERT INTO t DEFAULT VALUES; TRUNCATE t; ANALYZE t; CREATE TEMP TABLE scratch(a int PRIMARY KEY)", false},
		{"CREATE SCHEMA sysremote; CREATE TABLE sysremote.log(a int PRIMARY KEY)", false},
		{"ALTER TYPE mood RENAME TO feeling", true}, {"ALTER TYPE feeling RENAME TO mood", true},
		{"ALTER TABLE t FORCE ROW LEVEL SECURITY", true}, {"ALTER TABLE t ENABLE ROW LEVEL SECURITY", true},
		{"ALTER TABLE t DISABLE ROW LEVEL SECURITY", true},
		{"ALTER TABLE t ADD n int", true}, {"ALTER TABLE t ALTER n TYPE bigint", true}, {"ALTER TABLE t RENAME v TO w", true},
		{"ALTER TABLE t ALTER n SET DEFAULT 1", true}, {"CREATE INDEX ON t(n)", true}, {"ALTER TABLE t REPLICA IDENTITY FULL", true},
		{"ALTER TYPE mood ADD VALUE 'rough'", true}, {"CREATE PUBLICATION p", true}, {"ALTER TABLE t RENAME TO u", true},
	} {
		before := must(s.Fingerprint())
		check(s.write(step.sql))
		if changed := must(s.Fingerprint()) != before; changed != step.changes {
			t.Errorf("%s: changed is %v", step.sql, changed)
		}
	}
}
