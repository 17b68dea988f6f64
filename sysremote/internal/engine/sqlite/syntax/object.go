package syntax

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// An Index is a CREATE INDEX in parts.
type Index struct {
	Unique bool
	Table  string
	// Terms are the indexed columns and expressions, without ASC and DESC.
	Terms []Tokens
	Where Tokens
}

// ParseIndex takes apart the SQL that SQLite keeps for an index.
func ParseIndex(sql string) Index {
	ts := Scan(sql)
	inside, rest := ts.Group()
	index := Index{Unique: ts.At(1).Is("UNIQUE"), Table: ts.At(ts.Index("ON") + 1).Name(), Where: rest.From(1)}
	for _, term := range inside.Split(",") {
		if last := len(term) - 1; last > 0 && term[last].Is("ASC", "DESC") && (term[last-1].Kind != sqltoken.Symbol || term[last-1].Is(")")) {
			term = term[:last]
		}
		index.Terms = append(index.Terms, term)
	}
	return index
}

// Names returns the names that may be columns of the indexed table.
func (x Index) Names() []string {
	var names []string
	for _, part := range append(slices.Clone(x.Terms), x.Where) {
		for _, r := range part.References() {
			names = append(names, r.Name())
		}
	}
	for _, term := range x.Terms {
		if term[0].Kind == String {
			names = append(names, term[0].Name())
		}
	}
	return names
}

// A Trigger is a CREATE TRIGGER in parts.
type Trigger struct {
	// After is false for BEFORE and INSTEAD OF.
	After bool
	// Event is insert, update or delete.
	Event string
	// Writes names the tables and views that its statements write.
	Writes []string
	// Skips is set if it may end a row's work early and keep what was done: RAISE(IGNORE) or RAISE(FAIL).
	Skips bool
	// when runs from the timing to ON, and rest from after the table's name to the end.
	when, rest Tokens
}

// ParseTrigger takes apart the SQL that SQLite keeps for a trigger.
func ParseTrigger(sql string) Trigger {
	ts := afterName(Scan(sql).From(2))
	on := ts.Index("ON")
	t := Trigger{After: ts.At(0).Is("AFTER"), when: ts[:on], rest: afterName(ts.From(on + 1))}
	t.Event = catalog.Fold(t.when.At(t.when.Index("INSERT", "UPDATE", "DELETE")).Text)
	for i, token := range t.rest {
		switch before := t.rest.At(i - 1); {
		case token.Is("INTO"), token.Is("FROM") && before.Is("DELETE"):
			t.Writes = append(t.Writes, t.rest.At(i+1).Name())
		case token.Is("UPDATE") && t.rest.At(i+1).Is("OR"):
			t.Writes = append(t.Writes, t.rest.At(i+3).Name())
		case token.Is("UPDATE") && !before.Is("DO"):
			t.Writes = append(t.Writes, t.rest.At(i+1).Name())
		case token.Is("IGNORE", "FAIL") && t.rest.At(i-2).Is("RAISE"):
			t.Skips = true
		}
	}
	return t
}

func afterName(ts Tokens) Tokens {
	if ts.At(1).Is(".") {
		return ts.From(3)
	}
	return ts.From(1)
}

// Ignores reports whether the trigger may drop the write that fired it.
func (t Trigger) Ignores() bool {
	for i, token := range t.rest {
		if !t.After && token.Is("RAISE") && t.rest.At(i+2).Is("IGNORE") {
			return true
		}
	}
	return false
}

// Temporary returns the statement that makes a TEMP copy of the trigger. Where the
// original would roll the transaction back or leave half a write, the copy aborts the write.
func (t Trigger) Temporary(name, table string) string {
	rest := slices.Clone(t.rest)
	for i, token := range rest {
		if token.Is("ROLLBACK", "FAIL") && (rest.At(i-2).Is("RAISE") || rest.At(i-1).Is("OR") && rest.At(i-2).Is("INSERT", "UPDATE")) {
			rest[i].Text = "ABORT"
		}
	}
	return "CREATE TEMP TRIGGER " + Quote(name) + " " + t.when.String() + " ON main." + Quote(table) + " " + rest.String()
}

// A Virtual is a CREATE VIRTUAL TABLE in parts.
type Virtual struct {
	// Module is in lower case, as are the keys of Options, which holds the arguments of the form key=value.
	Module  string
	Options map[string]string
}

// ParseVirtual takes apart the SQL that SQLite keeps for a table, if it is a virtual one.
func ParseVirtual(sql string) (Virtual, bool) {
	const start = "CREATE VIRTUAL"
	if !catalog.SameName(sql[:min(len(sql), len(start))], start) {
		return Virtual{}, false
	}
	ts := Scan(sql)
	v := Virtual{Module: catalog.Fold(ts.At(ts.Index("USING") + 1).Name()), Options: map[string]string{}}
	inside, _ := ts.Group()
	for _, argument := range inside.Split(",") {
		if argument.At(1).Is("=") {
			v.Options[catalog.Fold(argument[0].Name())] = argument.At(2).Name()
		}
	}
	return v, true
}
