package exceptions

import (
	"encoding/json"
	"math"
	"strings"
	"unicode/utf8"

	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/store"
)

// Values are some columns of a row, in the table's order.
type Values []Value

// A Value is one of them.
type Value struct {
	Column string
	// SQL is the value as a literal, exact and without control characters.
	SQL string

	id    change.ColumnID
	value change.Value
}

// ValuesOf returns stored cells as values.
func ValuesOf(cells store.Cells) (values Values) {
	for _, cell := range cells {
		values = append(values, Value{Column: cell.Name, SQL: cell.Value.String(), id: cell.Column, value: cell.Value})
	}
	return values
}

// String returns the values as in: a = 1, b = 'x'.
func (values Values) String() string {
	parts := make([]string, len(values))
	for i, v := range values {
		parts[i] = v.Column + " = " + v.SQL
	}
	return strings.Join(parts, ", ")
}

// MarshalJSON returns an object with a member for each column. What JSON has no
// form for (a blob, an infinity, text that is not UTF-8) is an object: {"sql": literal}.
func (values Values) MarshalJSON() ([]byte, error) {
	members := make([]string, len(values))
	for i, v := range values {
		members[i] = quoteJSON(v.Column) + ":" + v.json()
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func (v Value) json() string {
	switch kind := v.value.Kind(); {
	case kind == change.Null:
		return "null"
	case kind == change.Integer, kind == change.Real && math.Abs(v.value.Float()) <= math.MaxFloat64:
		return v.SQL
	case kind == change.Text && utf8.ValidString(v.value.Bytes()):
		return quoteJSON(v.value.Bytes())
	}
	return `{"sql":` + quoteJSON(v.SQL) + "}"
}

func quoteJSON(s string) string {
	quoted, _ := json.Marshal(s) // A string always encodes.
	return string(quoted)
}
