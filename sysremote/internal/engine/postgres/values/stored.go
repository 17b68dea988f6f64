package values

import (
	"regexp"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// plainDecimal matches the numbers that the server writes back as they are, but for zeros at the end.
var plainDecimal = regexp.MustCompile(`^(0|-?[1-9]\d*)(\.\d+)?$|^-0\.\d*[1-9]\d*$`)

// Stored returns v as a column of the type gives it back. It reports false if v does not fit, or only the server can tell.
func (c Codec) Stored(v change.Value) (stored change.Value, known bool) {
	switch t := c.converter.(type) {
	case integer:
		if v.Kind() == change.Integer {
			return v, t.least <= v.Int() && v.Int() <= t.most
		}
	case bytea:
		if v.Kind() == change.Blob {
			return v, true
		}
	case boolean, float, numeric, unconstrainedNumeric:
	default:
		if c.cast != "text" && c.cast != "character varying" {
			return v, false
		}
	}
	text, err := c.write([]byte{}, v)
	if err != nil || c.cast == "numeric" && !plainDecimal.Match(text) {
		return v, false
	}
	if t, scaled := c.converter.(numeric); scaled && t.scale > 0 {
		whole, fraction, _ := strings.Cut(string(text), ".")
		text = []byte(whole + "." + (fraction + strings.Repeat("0", t.scale))[:t.scale])
	}
	return c.read(text), true
}
