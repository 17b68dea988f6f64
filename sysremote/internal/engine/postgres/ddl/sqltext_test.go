package ddl

import (
	"slices"
	"testing"

	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/portable"
)

func TestKeywordsInsideQuotesAreText(t *testing.T) {
	const plain = `CREATE INDEX "a USING b" ON public.t USING btree (v) WHERE (v <> ' ON ONLY '::text)`
	if got := (index{SQL: plain}).withPartitionsSQL(); got != plain {
		t.Errorf("got %s", got)
	}
	if renamed := `CREATE INDEX c ON public.t USING btree (v) WHERE (v <> ' ON ONLY '::text)`; withoutNames(plain) != withoutNames(renamed) {
		t.Errorf("%s keeps its name", withoutNames(plain))
	}
	got := declarationOf(engine.Object{SQL: `public."a DEFAULT b" COLLATE "C" DEFAULT ('5" NOT NULL'::text) NOT NULL`})
	if want := (declaration{`public."a DEFAULT b"`, ` COLLATE "C"`, `DEFAULT ('5" NOT NULL'::text)`, true}); got != want {
		t.Errorf("got %+v", got)
	}
}

func TestDefaultsThatTranslate(t *testing.T) {
	for sql, want := range map[string][3]bool{
		`'a::b)'::character varying(3)[]`:  {true},
		`(('-1'::integer))::numeric(5,2)`:  {true},
		`('a'::text || 'b'::text)`:         {},
		`nextval('s'::regclass)`:           {},
		`NULL::text`:                       {},
		`(now() AT TIME ZONE 'utc'::text)`: {1: true},
		`(CURRENT_TIMESTAMP(3))::date`:     {1: true},
		`(now() + '1 day'::interval)`:      {1: true},
		`public.uuid_generate_v4()`:        {2: true},
	} {
		value := withoutCasts(Dialect().Scan(sql))
		if got := [3]bool{isConstant(value), portable.ParseClock(Dialect().Scan(sql), readClock) != nil, isRandomUUID(value)}; got != want {
			t.Errorf("%s is a constant, the clock, a UUID: %v", sql, got)
		}
	}
}

func TestWhatMayQuery(t *testing.T) {
	for body, want := range map[string]bool{
		`IF TG_OP = 'UPDATE' AND new.v IS DISTINCT FROM old.v THEN INSERT INTO audit VALUES(new.id); END IF`: false,
		`new.year := extract(year FROM new.at); RAISE EXCEPTION 'not from here'`:                             false,
		`new.total := (SELECT sum(v) FROM line)`:                                                             true,
		`UPDATE stock SET qty = qty - 1`:                                                                     true,
		`INSERT INTO seen VALUES(1) ON CONFLICT DO NOTHING`:                                                  true,
		`EXECUTE 'anything'`:               true,
		`new.number := nextval('invoice')`: true,
	} {
		if MayQuery(body) != want {
			t.Errorf("MayQuery(%s) is not %t", body, want)
		}
	}
}

func TestCallsOfATriggersCondition(t *testing.T) {
	const definition = `CREATE TRIGGER g AFTER UPDATE ON public.t FOR EACH ROW WHEN (public.is_due(new.id)) EXECUTE FUNCTION audit()`
	code := Condition(definition) + "; INSERT INTO public.audit(id) SELECT new.id"
	if calls := Calls(code); MayQuery(code) || !slices.Contains(calls, "is_due") || slices.Contains(calls, "audit") {
		t.Errorf("%s calls %v", code, calls)
	}
}
