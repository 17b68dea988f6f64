package syntax

import (
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
)

// A Table is a CREATE TABLE in parts.
type Table struct {
	Columns     []ColumnDefinition
	Constraints []Constraint
	// Options follow the closing parenthesis: STRICT, WITHOUT ROWID.
	Options Tokens
}

// A ColumnDefinition is one column of a Table.
type ColumnDefinition struct {
	Name        Token
	Type        Tokens
	Constraints []Constraint
}

// A Constraint is one clause of a column or a table, DEFAULT, COLLATE and AS included.
type Constraint struct {
	// Label is CONSTRAINT and its name, or empty.
	Label Tokens
	Body  Tokens
}

// Is reports whether the constraint starts with one of the words.
func (c Constraint) Is(words ...string) bool { return c.Body.At(0).Is(words...) }

// Inside returns what is in the constraint's first parentheses.
func (c Constraint) Inside() Tokens {
	inside, _ := c.Body.Group()
	return inside
}

// Parent returns the table that a foreign key refers to, and the columns that it names there.
func (c Constraint) Parent() (table string, columns []string) {
	rest := c.Body.From(c.Body.Index("REFERENCES") + 1)
	inside, _ := rest.Group()
	return rest.At(0).Name(), inside.Heads()
}

func (c Constraint) String() string {
	return strings.TrimSpace(c.Label.String() + " " + c.Body.String())
}

// ParseTable takes apart the SQL that SQLite keeps for an ordinary table.
func ParseTable(sql string) Table {
	inside, options := Scan(sql).Group()
	table := Table{Options: options}
	for _, part := range inside.Split(",") {
		if startsTableConstraint(part, 0) {
			_, constraints := cutConstraints(part, startsTableConstraint)
			table.Constraints = append(table.Constraints, constraints...)
			continue
		}
		column := ColumnDefinition{Name: part[0]}
		column.Type, column.Constraints = cutConstraints(part[1:], startsColumnConstraint)
		table.Columns = append(table.Columns, column)
	}
	return table
}

func startsTableConstraint(ts Tokens, i int) bool {
	return ts[i].Is("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN")
}

func startsColumnConstraint(ts Tokens, i int) bool {
	switch before, after := ts.At(i-1), ts.At(i+1); {
	case ts[i].Is("NOT"):
		return after.Is("NULL")
	case ts[i].Is("NULL"):
		return !before.Is("NOT", "SET", "DEFAULT")
	case ts[i].Is("DEFAULT"):
		return !before.Is("SET")
	case ts[i].Is("GENERATED"):
		return after.Is("ALWAYS")
	case ts[i].Is("AS"):
		return !before.Is("ALWAYS")
	default:
		return ts[i].Is("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "COLLATE", "REFERENCES")
	}
}

// cutConstraints returns what comes before the first constraint, and each of them.
func cutConstraints(ts Tokens, starts func(Tokens, int) bool) (before Tokens, constraints []Constraint) {
	var cuts []int
	depth := 0
	for i, t := range ts {
		if depth += t.Nesting(); depth == 0 && starts(ts, i) {
			cuts = append(cuts, i)
		}
	}
	cuts = append(cuts, len(ts))
	var label Tokens
	for i := 1; i < len(cuts); i++ {
		if piece := ts[cuts[i-1]:cuts[i]]; piece[0].Is("CONSTRAINT") {
			label = piece
		} else {
			constraints, label = append(constraints, Constraint{Label: label, Body: piece}), nil
		}
	}
	return ts[:cuts[0]], constraints
}

// Find returns the last of the column's constraints that starts with one of the words.
// Of several DEFAULT or COLLATE clauses, SQLite obeys the last.
func (c ColumnDefinition) Find(words ...string) (Constraint, bool) {
	for _, constraint := range slices.Backward(c.Constraints) {
		if constraint.Is(words...) {
			return constraint, true
		}
	}
	return Constraint{}, false
}

// Generated returns the expression of a generated column, or nil.
func (c ColumnDefinition) Generated() Tokens {
	constraint, _ := c.Find("GENERATED", "AS")
	return constraint.Inside()
}

// Without returns the column less the constraints that drop picks.
func (c ColumnDefinition) Without(drop func(Constraint) bool) ColumnDefinition {
	c.Constraints = slices.DeleteFunc(slices.Clone(c.Constraints), drop)
	return c
}

// Virtual returns a generated column without its STORED, and any other as it is.
func (c ColumnDefinition) Virtual() ColumnDefinition {
	c.Constraints = slices.Clone(c.Constraints)
	for i, k := range c.Constraints {
		if last := len(k.Body) - 1; k.Is("GENERATED", "AS") && k.Body[last].Is("STORED") {
			c.Constraints[i].Body = k.Body[:last]
		}
	}
	return c
}

func (c ColumnDefinition) String() string {
	text := strings.TrimSpace(c.Name.Text + " " + c.Type.String())
	for _, constraint := range c.Constraints {
		text += " " + constraint.String()
	}
	return text
}

// Column returns the position of the column of that name, or -1.
func (t Table) Column(name string) int {
	return slices.IndexFunc(t.Columns, func(c ColumnDefinition) bool { return catalog.SameName(c.Name.Name(), name) })
}

// All returns the constraints of the columns and of the table.
func (t Table) All() []Constraint {
	var all []Constraint
	for _, c := range t.Columns {
		all = append(all, c.Constraints...)
	}
	return append(all, t.Constraints...)
}

// SQL returns the statement that makes the table. It has no comments.
func (t Table) SQL(name string) string {
	var lines []string
	for _, c := range t.Columns {
		lines = append(lines, c.String())
	}
	for _, c := range t.Constraints {
		lines = append(lines, c.String())
	}
	return strings.TrimSpace("CREATE TABLE " + Quote(name) + " (\n  " + strings.Join(lines,
		",\n  ") + "\n) " + t.Options.String())
}

// Names returns the names in a constraint that may be columns of its own table.
func (c Constraint) Names() []string {
	switch {
	case c.Is("PRIMARY", "UNIQUE", "FOREIGN"):
		return c.Inside().Heads()
	case c.Is("CHECK"):
		var names []string
		for _, r := range c.Inside().References() {
			names = append(names, r.Name())
		}
		return names
	default:
		return nil
	}
}
