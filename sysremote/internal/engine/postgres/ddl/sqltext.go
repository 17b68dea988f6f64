package ddl

import (
	"slices"
	"strings"
	"unicode"

	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Dialect returns how PostgreSQL reads SQL. A backslash is ordinary in a plain string, since every
// session turns standard_conforming_strings on.
func Dialect() sqltoken.Dialect {
	return sqltoken.Dialect{
		Subscripts: true, DollarQuotes: true, EscapeStrings: true, UnicodeEscapes: true, ContinuedStrings: true,
		NestedComments: true, ReturnEndsComment: true, ParameterSigns: "$",
	}
}

// Dialect implements [engine.Schema].
func (*Schema) Dialect() sqltoken.Dialect { return Dialect() }

// cutAt cuts sql before the first of some keywords that stands outside quotes and parentheses.
// The keywords are matched in capitals, as the server writes them, so a bare name is never taken for one.
func cutAt(sql string, keywords ...string) (before, from string) {
	depth := 0
	for _, t := range Dialect().Scan(sql) {
		if depth += t.Nesting(); depth == 0 && slices.Contains(keywords, t.Text) {
			return strings.TrimSuffix(sql[:t.Offset], " "), sql[t.Offset:]
		}
	}
	return sql, ""
}

// containsSQL reports whether the tokens of part stand in a row in sql.
func containsSQL(sql, part string) bool {
	tokens, wanted := Dialect().Scan(sql), Dialect().Scan(part)
	sameText := func(a, b sqltoken.Token) bool { return a.Text == b.Text }
	for ; len(tokens) >= len(wanted); tokens = tokens[1:] {
		if slices.EqualFunc(tokens[:len(wanted)], wanted, sameText) {
			return true
		}
	}
	return false
}

// anyStringContains reports whether text is part of a string in sql, such as an array or the body of a function.
func anyStringContains(sql, text string) bool {
	return slices.ContainsFunc(Dialect().Scan(sql), func(t sqltoken.Token) bool {
		quoted := strings.ReplaceAll(text, "'", "''")
		return t.Kind == sqltoken.String && (strings.Contains(t.Text, text) || strings.Contains(t.Text, quoted))
	})
}

// namedIn returns a test of whether a function's body or a trigger's arguments may name something.
// It errs towards yes: a string may be run as SQL, so the words inside strings and comments count too.
func namedIn(source string) func(name string) bool {
	isBreak := func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsNumber(r) }
	source = strings.ToLower(source)
	words := map[string]bool{}
	for t := range Dialect().All(source) {
		words[strings.ToLower(t.Name())] = true
		for word := range strings.FieldsFuncSeq(t.Text, isBreak) {
			// The server writes \000 between a trigger's arguments.
			words[word], words[strings.TrimPrefix(word, "000")] = true, true
		}
	}
	return func(name string) bool {
		name = strings.ToLower(name)
		return words[name] || strings.ContainsFunc(name, isBreak) && strings.Contains(source, strings.ReplaceAll(name, `"`, `""`))
	}
}
