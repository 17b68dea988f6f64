package values

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// rangeBounds holds the ranges whose bounds the server might round.
var rangeBounds = map[string]string{
	"daterange": "date", "tsrange": "timestamp without time zone", "tstzrange": "timestamp with time zone",
	"datemultirange": "date", "tsmultirange": "timestamp without time zone", "tstzmultirange": "timestamp with time zone",
}

// arrayOf returns the converter of an array, whose elements are checked as a column's values are.
func arrayOf(element Codec) converter {
	if plain, ok := element.converter.(text); ok && plain.check == nil {
		return plain
	}
	if element.cast == "bytea" || element.cast == "boolean" {
		return text{}
	}
	return text{func(s string) error {
		if strings.HasPrefix(s, "[") {
			_, s, _ = strings.Cut(s, "=")
		}
		return checkItems(s, "{},", "null", element)
	}}
}

func rangeOf(bound Codec) converter {
	return text{func(s string) error { return checkItems(s, "{}[](),", "empty", bound) }}
}

// checkItems checks what stands between the separators, except the keyword.
func checkItems(s, separators, keyword string, codec Codec) error {
	var item, scratch []byte
	inQuotes, quoted := false, false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '\\' && i+1 < len(s):
			i++
			item = append(item, s[i])
		case c == '"':
			inQuotes, quoted = !inQuotes, true
		case inQuotes:
			item = append(item, c)
		case strings.IndexByte(separators, c) < 0:
			if c != ' ' || !quoted && len(item) > 0 {
				item = append(item, c)
			}
		default:
			value := string(item)
			if !quoted {
				value = strings.TrimSpace(value)
			}
			if quoted || value != "" && !strings.EqualFold(value, keyword) {
				var err error
				if scratch, err = codec.write(scratch[:0], change.String(value)); err != nil {
					return fmt.Errorf("of its part %s, %w", excerpt(change.String(value)), err)
				}
			}
			item, quoted = item[:0], false
		}
	}
	return nil
}
