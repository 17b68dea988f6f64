package values

import (
	"fmt"
	"strings"

	"example.org/dbremote/sysremote/internal/change"
)

// A value that is made of others travels as text. Each part is checked as a column of its type would be, at any depth.
// Text that is malformed may pass, since the server refuses it.

// UserTypes holds the application's types that are made of others, by their qualified names.
type UserTypes map[string]UserType

// A UserType is a domain, a composite type, a range or a multirange.
type UserType struct {
	// Kind is pg_type.typtype.
	Kind string
	// Parts are its base type, its fields' types or its bounds' type, as format_type spells them.
	Parts []string
}

const domainKind, compositeKind = "d", "c"

// rangeBounds holds the server's own ranges whose bounds it might round.
var rangeBounds = map[string]string{
	"daterange": "date", "tsrange": "timestamp without time zone", "tstzrange": "timestamp with time zone",
	"datemultirange": "date", "tsmultirange": "timestamp without time zone", "tstzmultirange": "timestamp with time zone",
}

// whiteSpace is what the server passes over.
const whiteSpace = " \t\n\r\v\f"

// A check refuses text that the server would quietly alter. It is nil for a type that alters none.
type check func(string) error

// nestedCheck returns the check of a type that is made of others, and nil for any other.
func (types UserTypes) nestedCheck(name string) check {
	if bound, ok := rangeBounds[name]; ok {
		return rangeCheck(types.partCheck(bound))
	}
	switch t, ok := types[name]; {
	case !ok:
		return nil
	case t.Kind == domainKind:
		return types.partCheck(t.Parts[0])
	case t.Kind == compositeKind:
		var fields []check
		for _, field := range t.Parts {
			fields = append(fields, types.partCheck(field))
		}
		return compositeCheck(fields)
	default:
		return rangeCheck(types.partCheck(t.Parts[0]))
	}
}

// partCheck returns the check of a type where it stands within another.
func (types UserTypes) partCheck(declared string) check {
	if _, nested := types[declared]; nested {
		return types.nestedCheck(declared)
	}
	codec, ignored := types.For(declared), whiteSpace
	if plain, ok := codec.converter.(text); ok && plain.check == nil {
		return nil
	}
	switch codec.cast {
	case "bytea", "boolean":
		return nil
	case "character varying", "bpchar", "name", `"char"`:
		ignored = ""
	}
	return func(s string) error {
		if _, err := codec.write(nil, change.String(strings.Trim(s, ignored))); err != nil {
			return fmt.Errorf("of its part %s, %w", excerpt(change.String(s)), err)
		}
		return nil
	}
}

func arrayCheck(element check) check {
	if element == nil {
		return nil
	}
	return func(s string) error {
		_, s, _ = strings.Cut(s, "{") // The bounds may come first.
		for s != "" {
			s = strings.TrimLeft(s, "{},"+whiteSpace)
			value, rest := cutElement(s)
			if written := strings.Trim(s[:len(s)-len(rest)], whiteSpace); written != "" && !strings.EqualFold(written, "null") {
				if err := element(value); err != nil {
					return err
				}
			}
			s = rest
		}
		return nil
	}
}

// cutElement reads the element of an array that s starts with. White space after it counts only if it is quoted or escaped.
func cutElement(s string) (value, rest string) {
	var read []byte
	i, length := 0, 0
	for inQuotes := false; i < len(s) && (inQuotes || strings.IndexByte("{},", s[i]) < 0); i++ {
		switch c := s[i]; {
		case c == '"':
			inQuotes = !inQuotes
		case c == '\\' && i+1 < len(s):
			i++
			read = append(read, s[i])
			length = len(read)
		default:
			if read = append(read, c); inQuotes || strings.IndexByte(whiteSpace, c) < 0 {
				length = len(read)
			}
		}
	}
	return string(read[:length]), s[i:]
}

func compositeCheck(fields []check) check {
	return func(s string) error {
		_, s, _ = strings.Cut(s, "(")
		_, err := checkFields(s, ",)", fields...)
		return err
	}
}

// rangeCheck serves multiranges too.
func rangeCheck(bound check) check {
	if bound == nil {
		return nil
	}
	return func(s string) (err error) {
		for at := strings.IndexAny(s, "[("); at >= 0 && err == nil; at = strings.IndexAny(s, "[(") {
			s, err = checkFields(s[at+1:], ",)]", bound, bound)
		}
		return err
	}
}

// checkFields checks the fields of a composite value or a range, which s starts with, and returns what follows them.
func checkFields(s, ends string, fields ...check) (string, error) {
	for _, field := range fields {
		value, rest := cutField(s, ends)
		if isNull := len(rest) == len(s); !isNull && field != nil {
			if err := field(value); err != nil {
				return "", err
			}
		}
		s = strings.TrimPrefix(rest, ",")
	}
	return s, nil
}

// cutField reads the field that s starts with. Unlike in an array, all white space counts, and a quote may be doubled.
func cutField(s, ends string) (value, rest string) {
	var read []byte
	i := 0
	for inQuotes := false; i < len(s) && (inQuotes || strings.IndexByte(ends, s[i]) < 0); i++ {
		switch {
		case s[i] == '\\' && i+1 < len(s), inQuotes && strings.HasPrefix(s[i:], `""`):
			i++
			read = append(read, s[i])
		case s[i] == '"':
			inQuotes = !inQuotes
		default:
			read = append(read, s[i])
		}
	}
	return string(read), s[i:]
}
