package values

import (
	"strings"
	"testing"
)

var shopTypes = UserTypes{
	"public.price":  {"d", []string{"numeric(6,2)"}},
	"public.prices": {"d", []string{"public.price[]"}},
	"public.code":   {"d", []string{"character varying(2)"}},
	"public.line":   {"c", []string{"text", "public.code", "public.price", "boolean"}},
	"public.bill":   {"c", []string{"public.line[]", "date"}},
	"public.band":   {"r", []string{"public.price"}},
	"public.bands":  {"m", []string{"public.price"}},
}

func TestPartsAreCheckedAtAnyDepth(t *testing.T) {
	for _, e := range []struct{ declared, written, refusal string }{
		{"public.price[]", `[0:1]={1.25, NULL }`, ""},
		{"public.price[]", `{{1.25},{1.255}}`, "rounded"},
		{"public.prices[]", `{"{1,2.5}",NULL}`, ""},
		{"public.prices[]", `{"{1,2.555}"}`, "rounded"},
		{"public.code[]", "{ ab ,\n\"a\\\"\" ,\"\"}", ""},
		{"public.code[]", `{ab\ }`, "longer"},
		{"public.code[]", `{"null"}`, "longer"},
		{"public.line", `("1.255,"")","a""", 1.25 ,yes)`, ""},
		{"public.line", `(,,,)`, ""},
		{"public.line", `("a,b",,1.255,t)`, "rounded"},
		{"public.line", `(a\,b,,1.255,t)`, "rounded"},
		{"public.line", `(a,ab ,1,t)`, "longer"},
		{"public.bill", `("{""(\\""a,b\\"",ab,1.25,t)""}",2024-02-29)`, ""},
		{"public.bill", `("{""(\\""a,b\\"",ab,1.255,t)""}",2024-02-29)`, "rounded"},
		{"public.bill", `({},2024-02-29 04:05)`, "time of day"},
		{"public.band", `empty`, ""},
		{"public.band", `(,1.255]`, "rounded"},
		{"public.bands", `{[1, 2.5), empty, (3,)}`, ""},
		{"public.bands", `{[1,2.5),(3,4.555]}`, "rounded"},
	} {
		got, err := shopTypes.For(e.declared).ToText(nil, str(e.written))
		if e.refusal == "" && string(got) != e.written || e.refusal != "" && (err == nil || !strings.Contains(err.Error(), e.refusal)) {
			t.Errorf("%s as %s: %q, %v", e.written, e.declared, got, err)
		}
	}
}
