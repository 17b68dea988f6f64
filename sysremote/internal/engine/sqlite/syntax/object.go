package syntax

import (
	"crypto/sha256"
	"encoding/hex"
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
		// After an operator, or alone, ASC and DESC are names of columns.
		last := len(term) - 1
		followsOperand := last > 0 && (term[last-1].Kind != sqltoken.Symbol || term[last-1].Is(")"))
		if followsOperand && term[last].Is("ASC", "DESC") {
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
	// Skips is set if it may stop early without undoing its writes: RAISE(IGNORE) or RAISE(FAIL).
	Skips bool
	// timing is all between the trigger's name and ON, and body all after the table's name, a WHEN clause included.
	timing, body Tokens
}

// Digest is the same for triggers that differ only in their names and their layout.
func (t Trigger) Digest() string {
	sum := sha256.New()
	for _, token := range slices.Concat(t.timing, t.body) {
		sum.Write([]byte(token.Text + " "))
	}
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

// ParseTrigger takes apart the SQL that SQLite keeps for a trigger.
func ParseTrigger(sql string) Trigger {
	ts := afterName(Scan(sql).From(2))
	on := ts.Index("ON")
	t := Trigger{After: ts.At(0).Is("AFTER"), timing: ts[:on], body: afterName(ts.From(on + 1))}
	t.Event = catalog.Fold(t.timing.At(t.timing.Index("INSERT", "UPDATE", "DELETE")).Text)
	for i, token := range t.body {
		switch before := t.body.At(i - 1); {
		case token.Is("INTO"), token.Is("FROM") && before.Is("DELETE"):
			t.Writes = append(t.Writes, t.body.At(i+1).Name())
		case token.Is("UPDATE") && t.body.At(i+1).Is("OR"):
			t.Writes = append(t.Writes, t.body.At(i+3).Name())
		case token.Is("UPDATE") && !before.Is("DO"):
			t.Writes = append(t.Writes, t.body.At(i+1).Name())
		case token.Is("IGNORE", "FAIL") && t.body.At(i-2).Is("RAISE"):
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
func (t Trigger) Ignores() bool { return !t.After && slices.ContainsFunc(t.Steps(), Step.Ignores) }

// Temporary returns the statement that makes a TEMP copy of the trigger, on a table given in SQL. Where the
// original would roll the transaction back or leave half a write, the copy aborts the write.
func (t Trigger) Temporary(name, table string) string {
	rest := slices.Clone(t.body)
	for i, token := range rest {
		isConflictAction := rest.At(i-2).Is("RAISE") || rest.At(i-1).Is("OR") && rest.At(i-2).Is("INSERT", "UPDATE")
		if isConflictAction && token.Is("ROLLBACK", "FAIL") {
			rest[i].Text = "ABORT"
		}
	}
	return "CREATE TEMP TRIGGER " + Quote(name) + " " + t.timing.String() + " ON " + table + " " + rest.String()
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
