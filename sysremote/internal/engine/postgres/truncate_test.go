package postgres

import (
	"slices"
	"testing"

	"github.com/jackc/pglogrepl"
)

func TestATruncatedRowKeepsNullsEmptyTextAndQuotesApart(t *testing.T) {
	const null = "<NULL>"
	for text, want := range map[string][]string{
		`()`:                   {null},
		`(,"",)`:               {null, "", null},
		`(1,"a ""b"", (c)",é)`: {"1", `a "b", (c)`, "é"},
		`("\\x00","""")`:       {`\x00`, `"`},
	} {
		columns, err := parseRecord([]byte(text))
		got := mapped(columns, func(c *pglogrepl.TupleDataColumn) string {
			if c.DataType == pglogrepl.TupleDataTypeNull {
				return null
			}
			return string(c.Data)
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "(", "1,2", `(1,"a)`} {
		if _, err := parseRecord([]byte(text)); err == nil {
			t.Errorf("%q was taken for a row", text)
		}
	}
}
