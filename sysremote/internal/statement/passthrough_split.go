package statement

import (
	"slices"

	"example.org/dbremote/sysremote/internal/sqltoken"
)

// headLength is how many tokens tell what kind a statement of SQL is.
const headLength = 4

// An sqlStatement is one statement inside a PASSTHROUGH. Only its first and last tokens are kept.
type sqlStatement struct {
	head sqltoken.Tokens
	last sqltoken.Token
	// depth counts open parentheses, which may hold semicolons, as in PostgreSQL's CREATE RULE.
	depth int
	// inBody is set between the BEGIN and the END of a trigger or a routine.
	inBody bool
}

// readSQLStatement reads up to a semicolon, a line that says go, or the end. It passes
// over empty statements, so the head is nil only at the end of the text.
func readSQLStatement(s *scanner) (sqlStatement, error) {
	var q sqlStatement
	for {
		t, err := s.next()
		if err != nil {
			return q, err
		}
		atEnd, isOpen := t.Kind == sqltoken.End, q.depth > 0 || q.inBody
		atStop := len(q.head) > 1 && q.last.Is("PASSTHROUGH") && t.Is("STOP") && s.atLineEnd()
		switch {
		case atStop, atEnd && isOpen:
			return q, q.unended()
		case isOpen || !s.endsStatement(q.last, t, 0):
			q.add(t)
		case atEnd || q.head != nil:
			return q, nil
		}
		if err := checkDepth(q.depth, t); err != nil {
			return q, err
		}
	}
}

func (q *sqlStatement) add(t sqltoken.Token) {
	if len(q.head) < headLength {
		q.head = append(q.head, t)
	}
	q.depth += t.Nesting()
	switch {
	case q.inBody:
		// The END of a CASE, or a column of that name, never starts a statement of the body.
		q.inBody = !t.Is("END") || !q.last.Is(";", "ATOMIC")
	case q.depth == 0 && q.last.Is("BEGIN"):
		q.inBody = q.creates("TRIGGER") && t.Is("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH", "VALUES") ||
			q.creates("FUNCTION", "PROCEDURE") && t.Is("ATOMIC")
	}
	q.last = t
}

// creates reports whether the statement makes an object of one of those kinds.
func (q *sqlStatement) creates(kinds ...string) bool {
	kind := slices.IndexFunc(q.head, func(t sqltoken.Token) bool { return !t.Is("CREATE", "OR", "REPLACE", "TEMP", "TEMPORARY") })
	return kind > 0 && q.head[kind].Is(kinds...)
}

// unended explains a statement that runs into PASSTHROUGH STOP, or the end of the script.
func (q *sqlStatement) unended() error {
	switch at := q.head[0].Offset; {
	case q.depth > 0:
		return failf(at, "this statement opens a parenthesis that it never closes")
	case q.inBody:
		return failf(at, "the BEGIN of this statement has no END: "+
			"put a semicolon after each statement of the body, and END after the last")
	}
	return failf(q.last.Offset, "the statement before PASSTHROUGH STOP has not ended: put a semicolon after it")
}
