package statement

import (
	"slices"
	"strconv"
	"strings"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// A clauseFinder watches a statement for WHERE and SUBSCRIBE BY, after which the database's own SQL
// begins. It must tell them from names, since a table or a column may be called "where".
type clauseFinder struct {
	previous sqltoken.Token
	// keyword is the previous token, unless that was a name.
	keyword       sqltoken.Token
	count         int
	inPublication bool
}

// startsFilter is given each token of the statement, and reports whether a filter follows it.
func (f *clauseFinder) startsFilter(t sqltoken.Token) bool {
	if f.count++; f.count == 2 {
		f.inPublication = t.Is("PUBLICATION")
	}
	afterHyphen := f.previous.Is("-") && !t.Spaced
	isName := afterHyphen || f.keyword.Is("PUBLICATION", "EXISTS", "TABLE", "FOLLOWS", "RENAME", "TO", ".")
	isListed := f.previous.Is("(", ",")
	starts := f.inPublication && !isName && !isListed && (t.Is("WHERE") || t.Is("BY") && f.keyword.Is("SUBSCRIBE"))
	isRenameTo := f.keyword.Is("RENAME") && t.Is("TO")
	f.previous, f.keyword = t, t
	if isName && t.Kind == sqltoken.Word && !isRenameTo {
		f.keyword = sqltoken.Token{}
	}
	return starts
}

// filterDialect returns how a script reads a filter in an engine's SQL. The script's // comments work there too.
func filterDialect(engine sqltoken.Dialect) sqltoken.Dialect {
	engine.SlashComments = true
	return inScript(engine)
}

// readFilter reads on in the database's dialect, and makes one token of all that belongs to the expression.
func (r *statementReader) readFilter() error {
	s := newScanner(filterDialect(r.engine), r.Source, r.Offset)
	start, outside := s.Peek().Offset, r.depth
	for last := (sqltoken.Token{}); ; last = r.last {
		t, err := s.next()
		if err != nil {
			return err
		}
		ends := s.endsStatement(r.last, t, r.depth) || r.depth == outside && endsFilter(last, t, s)
		switch {
		case !ends:
			if err := r.accept(t); err != nil {
				return err
			}
			continue
		case r.depth > outside:
			return failf(start, "this expression opens a parenthesis that it never closes")
		case last.Kind != sqltoken.End:
			r.tokens = append(r.tokens,
				lexer.Token{Type: filterToken, Value: r.Source[start:last.End()], Pos: lexer.Position{Offset: start}})
		}
		r.Offset = t.Offset
		return nil
	}
}

// endsFilter reports whether t, which s has just read after last, belongs to the statement again.
func endsFilter(last, t sqltoken.Token, s *scanner) bool {
	switch {
	case t.Is(",", ")", "]"):
		return true
	case last.Is("."):
		return false
	case t.Is("FOLLOWS"):
		return last.EndsOperand() // Otherwise it is a column of that name.
	}
	return t.Is("WHERE", "TABLE") || t.Is("SUBSCRIBE") && s.Peek().Is("BY") ||
		t.Is("READ", "UPLOAD") && s.Peek().Is("ONLY") || t.Is("ALLOW") && s.Peek().Is("HANDOVER")
}

// A filter is the expression after WHERE or SUBSCRIBE BY, from its first token to its last.
type filter struct {
	offset int
	source string
}

func (f *filter) Parse(lex *lexer.PeekingLexer) error {
	if lex.Peek().Type != filterToken {
		return participle.NextMatch
	}
	t := lex.Next()
	*f = filter{t.Pos.Offset, t.Value}
	return nil
}

// A checkFunc is one of the methods of a [Checker].
type checkFunc func(t *catalog.Table, sql string) error

// checkedFilter returns a filter's SQL if the database takes it.
func checkedFilter(s *script, f *filter, clause string, t *catalog.Table, check checkFunc) (string, error) {
	sql := forDatabase(filterDialect(s.check.Dialect()), f.source)
	cause := check(t, sql)
	if cause == nil {
		return sql, nil
	}
	err := refusedExpression(s, f.offset, clause, t, sql, cause)
	if s.check.Dialect().Scan(sql).Has("SELECT") {
		err.Cause += "; to send rows with those that they refer to, use FOLLOWS"
	}
	return "", err
}

// refusedExpression reports the database's complaint, with the column or clause that was probably meant.
func refusedExpression(s *script, at int, clause string, t *catalog.Table, sql string, cause error) *Error {
	err := failf(at, "the database refuses this %s on %s: %.300s", clause, show(t.Name), cause)
	err.err = cause
	// Only the database knows its functions and keywords, so a word is taken for
	// a typo only if the complaint names it, other than by quoting the whole expression.
	complaint := strings.Replace(cause.Error(), "expression "+strconv.Quote(sql), "", 1)
	blamed := strings.FieldsFunc(complaint, func(r rune) bool { return !inWord(r) })
	known := append(columnNames(t), "SUBSCRIBE", "FOLLOWS", "READ", "ONLY", "READ ONLY", "UPLOAD", "ALLOW", "HANDOVER")
	for _, token := range s.check.Dialect().Scan(sql) {
		word := token.Name()
		isKnown := slices.ContainsFunc(known, func(k string) bool { return catalog.SameName(k, word) })
		if token.IsName() && !isKnown && slices.Contains(blamed, word) && err.suggesting(word, known).Suggestion != "" {
			break
		}
	}
	return err
}
