package values

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"example.org/dbremote/sysremote/internal/change"
)

var (
	str   = change.String
	num   = change.Float
	whole = change.Int[int64]
)

const (
	timestamp   = "timestamp without time zone"
	timestamptz = "timestamp with time zone"
)

type example struct {
	declared string
	value    change.Value
	want     string
}

func TestWhatAnApplicationReasonablyWritesIsTaken(t *testing.T) {
	for _, e := range []example{
		{"boolean", whole(1), "t"}, {"boolean", str("FALSE"), "f"}, {"integer", num(5), "5"}, {"integer", str("-5"), "-5"}, {"bigint", str("5.0"), "5"},
		{"real", num(0.1), "0.1"}, {"real", num(float64(float32(0.1))), "0.1"}, {"double precision", whole(5), "5"}, {"real", str("nan"), "NaN"},
		{"real[]", str("{8.999999e+09}"), "{8.999999e+09}"}, {"double precision", whole(1 << 60), "1.152921504606847e+18"},
		{"numeric(4,2)", num(99.9), "99.9"}, {"numeric(4,2)", str("1.2500"), "1.25"}, {"numeric(2,2)", whole(0), "0"}, {"numeric(30,10)", str("1.0e+19"), "10000000000000000000"},
		{"numeric", str("1.50"), "1.50"}, {"text", whole(5), "5"}, {"bytea", str("a"), `\x61`}, {"character varying(2)", str("éé"), "éé"},
		{"date", str("2024-02-29 00:00:00"), "2024-02-29 00:00:00"}, {timestamp, str("2024-02-29"), "2024-02-29"},
		{"timestamp(0) with time zone", str("2024-02-29T04:05:06.000Z"), "2024-02-29T04:05:06.000Z"}, {timestamptz, str("2024-02-29 04:05"), "2024-02-29 04:05"},
		{"numeric(10,2)", num(3.3000000000000003), "3.3"}, {"numeric(10,2)", num(0.09999999999999432), "0.1"},
		{"numeric(10,2)", num(5.551115123125783e-17), "0"}, {"numeric(20,2)", str("3.3000000000000003"), "3.3"},
		{"money", num(3.3000000000000003), "3.3000000000000003"}, {"integer", num(3.0000000000000004), "3"}, {"real", num(0.30000000000000004), "0.3"},
		{"time(3) without time zone", str("04:05:06.1239999"), "04:05:06.1239999"}, {"interval", str("00:00:01.1234567"), "00:00:01.1234567"},
		{"interval", str("PT1.5S"), "PT1.5S"}, {"integer[]", str("{1, 2 ,null}"), "{1, 2 ,null}"},
	} {
		if got, err := For(e.declared).ToText([]byte(">"), e.value); err != nil || string(got) != ">"+e.want {
			t.Errorf("%v as %s: %q, %v", e.value, e.declared, got, err)
		}
	}
}

func TestWhatWouldBeCutOrRoundedIsRefused(t *testing.T) {
	for _, e := range []example{
		{"boolean", whole(2), "none of"}, {"integer", str("many"), "not a number"}, {"integer", num(1.5), "whole"}, {"smallint", whole(32768), "range"},
		{"bigint", num(1e19), "range"}, {"bigint", str("1e99999999"), "range"}, {"integer", str(""), "not a number"},
		{"real", num(0.123456789), "digits"}, {"real", whole(16777217), "digits"}, {"real", num(1e39), "range"}, {"real", num(1e-50), "digits"},
		{"double precision", whole(1<<53 + 1), "digits"}, {"numeric(4,2)", num(1.005), "2 decimals"}, {"numeric(4,2)", whole(100), "range"},
		{"numeric(4,2)", num(math.Inf(1)), "range"}, {"numeric(3,-2)", whole(150), "rounded"}, {"numeric", str("x"), "not a number"}, {"money", str("1.005"), "rounded"},
		{"character varying(2)", str("ab "), "longer"}, {"character(1)", str("ab"), "longer"}, {"name", str(strings.Repeat("a", 64)), "63"}, {`"char"`, str("ab"), "one byte"},
		{"text", str("a\x00"), "NUL"}, {"jsonb", str("\xff"), "UTF-8"}, {"text", change.BlobOf("a"), "blob"}, {"bytea", whole(1), "number"},
		{"date", str("2024-02-29 00:00:00.5"), "time of day"}, {"date", str("today"), "written"}, {"date", str("01/02/03"), "written"}, {"date", whole(20240229), "written"},
		{timestamptz, str("now"), "written"}, {timestamp, str("2024-02-29T04:05:06Z"), "zone"}, {timestamp, str("2024-02-29 23:59:60"), "leap"},
		{"timestamp(3) without time zone", str("2024-02-29 04:05:06.1234567"), "3 decimals"},
		{"numeric(10,2)", num(10.0 / 3), "2 decimals"}, {"numeric(10,2)", num(1.000000001), "2 decimals"}, {"real", num(1.0 / 3), "digits"},
		{"timestamp(0) with time zone", str("2024-02-29 04:05:06.5"), "0 decimals"},
		{"time without time zone", str("2024-02-29 04:05"), "written"}, {"time without time zone", str("04:05+01"), "zone"},
		{"interval(1)", str("00:00:01.25"), "1 decimals"}, {"interval", str("1.7 years"), "fraction"}, {"interval year", str("1 year 1 mon"), "finer"},
		{"interval day to hour", str("01:30:00"), "finer"}, {"numeric(4,2)[]", str("{1,1.005}"), "rounded"}, {"character varying(1)[]", str(`{"a "}`), "longer"},
		{"daterange", str("[today,)"), "written"}, {"tsrange[]", str(`{"[now,)"}`), "written"},
	} {
		if got, err := For(e.declared).ToText([]byte(">"), e.value); err == nil || !strings.Contains(err.Error(), e.want) || string(got) != ">" {
			t.Errorf("%v as %s: %q, %v", e.value, e.declared, got, err)
		}
	}
}

func TestWidens(t *testing.T) {
	for _, chain := range [][]string{
		{"smallint", "integer", "numeric(12,2)", "numeric(30,4)", "numeric", "text"}, {"integer", "bigint", "numeric(19,0)"},
		{"real", "double precision"}, {"character varying(3)", "character varying(9)", "character varying"},
		{"date", "timestamp(0) without time zone", timestamp}, {"integer[]", "bigint[]"},
	} {
		for i, wider := range chain[1:] {
			if !Widens(chain[i], wider) || Widens(wider, chain[i]) {
				t.Errorf("%s is not narrower than %s", chain[i], wider)
			}
		}
	}
}

func TestCastHasNoModifiers(t *testing.T) {
	for declared, want := range map[string]string{
		"character(4)[]": "bpchar[]", "bit(3)": `"bit"`, "numeric(5,2)": "numeric", "timestamp(3) with time zone": timestamptz,
		"interval day to second(3)": "interval", "public.geometry(Point,4326)": "public.geometry", `public."a(1)"`: `public."a(1)"`,
	} {
		if got := For(declared).Cast(); got != want {
			t.Errorf("%s is cast as %s, not %s", declared, got, want)
		}
	}
}

// confusable makes text that looks like the other classes.
var confusable = rapid.OneOf(rapid.String(), rapid.StringMatching(`'{0,2}(-?[015]{1,2}(\.[05]{1,2})?|Infinity|[xt]'[0fF]{0,2}')'{0,2}`))

func TestAnyTypeKeepsEveryValue(t *testing.T) {
	anyValue := rapid.OneOf(rapid.Map(rapid.Int64(), whole), rapid.Map(rapid.Float64(), num), rapid.Map(confusable, str),
		rapid.Map(rapid.SliceOf(rapid.Byte()), change.Bytes), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) change.Value { return str(string(b)) }))
	rapid.Check(t, func(t *rapid.T) {
		v := anyValue.Draw(t, "value")
		text, err := For(AnyType).ToText([]byte{}, v)
		if back := For(AnyType).FromText(text); err != nil || back != v || checkStorable(string(text)) != nil {
			t.Fatalf("%v is written %q and read as %v: %v", v, text, back, err)
		}
	})
}

func TestAnyTypeKeepsEveryText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := confusable.Filter(func(s string) bool { return checkStorable(s) == nil }).Draw(t, "text")
		if back, err := For(AnyType).ToText(nil, For(AnyType).FromText([]byte(text))); err != nil || string(back) != text {
			t.Fatalf("%q comes back as %q: %v", text, back, err)
		}
	})
}

func BenchmarkToText(b *testing.B) {
	for _, e := range []example{{"integer", whole(12345), ""}, {"numeric(10,2)", num(19.99), ""}, {"character(84)", str("filler"), ""}, {timestamptz, str("2024-02-29 04:05:06.789+00:00"), ""}} {
		b.Run(e.declared, func(b *testing.B) {
			codec, buffer := For(e.declared), make([]byte, 0, 64)
			for b.Loop() {
				if _, err := codec.ToText(buffer, e.value); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
