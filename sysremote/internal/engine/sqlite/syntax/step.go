package syntax

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A Step is one statement of a trigger.
type Step struct {
	// Event is insert, update or delete, and Target the table or view that is written. Both are empty for a SELECT.
	Event, Target string
	// Command is set for an INSERT that gives a full-text index an order, such as 'delete'.
	Command bool
	Tokens  Tokens
}

func parseStep(ts Tokens) Step {
	s := Step{Tokens: ts}
	switch first := ts.At(0); {
	case first.Is("INSERT", "REPLACE"):
		rest := ts.From(ts.Index("INTO") + 1)
		s.Event, s.Target = "insert", rest.At(0).Name()
		if columns, _ := rest.Group(); rest.At(1).Is("(") {
			s.Command = slices.ContainsFunc(columns.Heads(), func(name string) bool { return catalog.SameName(name, s.Target) })
		}
	case first.Is("UPDATE") && ts.At(1).Is("OR"):
		s.Event, s.Target = "update", ts.At(3).Name()
	case first.Is("UPDATE"):
		s.Event, s.Target = "update", ts.At(1).Name()
	case first.Is("DELETE"):
		s.Event, s.Target = "delete", ts.At(2).Name()
	}
	return s
}

// Ignores reports whether the step may end its trigger with RAISE(IGNORE).
func (s Step) Ignores() bool {
	for i, token := range s.Tokens {
		if token.Is("RAISE") && s.Tokens.At(i+2).Is("IGNORE") {
			return true
		}
	}
	return false
}

// Replacing returns a plain INSERT as one that replaces the row in its way, and any other step as it is.
func (s Step) Replacing() Step {
	if s.Tokens.At(0).Is("INSERT") && s.Tokens.At(1).Is("INTO") && !s.Command {
		s.Tokens = Scan("INSERT OR REPLACE " + s.Tokens[1:].String())
	}
	return s
}

// begin returns where BEGIN stands in the body. A column may have that name too.
func (t Trigger) begin() int {
	for i, token := range t.body {
		if token.Is("BEGIN") && t.body.At(i+1).Is("INSERT", "REPLACE", "UPDATE", "DELETE", "SELECT", "WITH", "VALUES") {
			return i
		}
	}
	return len(t.body)
}

// When returns the trigger's condition, which is 1 if it has none.
func (t Trigger) When() Tokens {
	head := t.body[:t.begin()]
	if when := head.From(head.Index("WHEN") + 1); len(when) > 0 {
		return when
	}
	return Scan("1")
}

// Steps returns the trigger's statements.
func (t Trigger) Steps() (steps []Step) {
	inside := t.body.From(t.begin() + 1)
	for _, ts := range inside[:max(len(inside)-1, 0)].Split(";") {
		steps = append(steps, parseStep(ts))
	}
	return steps
}

// NewTrigger returns a trigger with a timing such as AFTER INSERT.
func NewTrigger(timing, when string, steps []Step) Trigger {
	sql := "CREATE TRIGGER t " + timing + " ON t WHEN " + when + " BEGIN "
	for _, s := range steps {
		sql += s.Tokens.String() + "; "
	}
	return ParseTrigger(sql + "END")
}

// With returns the trigger with other statements.
func (t Trigger) With(steps []Step) Trigger {
	return NewTrigger(t.timing.String(), t.When().String(), steps)
}

// WithSteps returns the SQL of a trigger with other statements.
func WithSteps(sql string, steps []Step) string {
	all, t := Scan(sql), ParseTrigger(sql)
	sql = all[:len(all)-len(t.body)+t.begin()].String() + " BEGIN "
	for _, s := range steps {
		sql += s.Tokens.String() + "; "
	}
	return sql + "END"
}

// NewStep takes one statement apart.
func NewStep(sql string) Step { return parseStep(Scan(sql)) }

// NewColumns returns the columns of the new row that the trigger reads, once each.
func (t Trigger) NewColumns() (names []string) {
	for i, token := range t.body {
		if token.IsName() && catalog.SameName(token.Name(), "new") && t.body.At(i+1).Is(".") {
			names = append(names, catalog.Fold(t.body.At(i+2).Name()))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// WithoutRows returns SQL from a trigger with NULL for each value of the old and the new row, so that it compiles by itself.
func WithoutRows(ts Tokens) string {
	var plain Tokens
	for i := 0; i < len(ts); i++ {
		token := ts[i]
		if token.IsName() && slices.Contains([]string{"old", "new"}, catalog.Fold(token.Name())) && ts.At(i+1).Is(".") {
			token.Text, i = " NULL ", i+2
		}
		plain = append(plain, token)
	}
	return plain.String()
}
