package ddl

import (
	"slices"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/sqltoken"
)

// describeTriggers returns those of a table and of its partitions.
func (l relationList) describeTriggers(r *relation) (found []catalog.Trigger) {
	for _, part := range append([]*relation{r}, l.partitions(r)...) {
		for _, g := range part.Triggers {
			described := catalog.Trigger{Name: g.Name, Action: g.Action, OnApply: g.Enabled != "O", OnlyOnApply: g.Enabled == "R"}
			if g.Enabled != "D" && !slices.Contains(found, described) {
				found = append(found, described)
			}
		}
	}
	return found
}

// Writes returns the tables, without their schemas, that a function's body writes by name, and whether it assigns to NEW.
func Writes(source string) (tables []string, setsRow bool) {
	body := Dialect().Scan(source)
	for i, t := range body {
		before, after := body.At(i-1), body.From(i+1)
		switch {
		case t.Is("INTO") && before.Is("INSERT", "MERGE"), t.Is("FROM") && before.Is("DELETE"), t.Is("UPDATE") && !before.Is("FOR"):
			tables = append(tables, lastName(after))
		case t.Is("NEW") && before.Is(";", "BEGIN", "THEN", "ELSE", "LOOP", "INTO", "STRICT"):
			setsRow = setsRow || !after.At(0).Is(";")
		}
	}
	return tables, setsRow
}

// queryWords start or belong to what reads a table, or takes a number whose order shows.
var queryWords = []string{
	"TABLE", "UPDATE", "MERGE", "CONFLICT", "EXECUTE", "CALL", "DO", "COPY", "TRUNCATE", "FETCH",
	"nextval", "currval", "lastval", "setval", "query_to_xml", "table_to_xml", "cursor_to_xml",
}

// MayQuery reports whether a function's body may itself read a table, or write one other than by a plain INSERT.
func MayQuery(source string) bool {
	body := Dialect().Scan(source)
	for i, t := range body {
		isOperator := body.At(i-1).Is("DISTINCT") || body.At(i-3).Is("EXTRACT") && body.At(i-2).Is("(")
		// A handler may learn from a refused insert what other rows there are.
		isHandler := t.Is("EXCEPTION") && body.At(i+1).Is("WHEN")
		if t.Is(queryWords...) || t.Is("FROM") && !isOperator || isHandler {
			return true
		}
	}
	return false
}

// Calls returns the names, without their schemas, of all that a function's body may call.
func Calls(source string) (names []string) {
	body := Dialect().Scan(source)
	for i, t := range body {
		// The columns of an INSERT follow its table's name, and a trigger's function often has that name too.
		isTable := body.At(i-1).Is("INTO") || body.At(i-1).Is(".") && body.At(i-3).Is("INTO")
		if t.IsName() && body.At(i+1).Is("(") && !isTable {
			names = append(names, t.Name())
		}
	}
	return names
}

// Condition returns the WHEN clause of the statement that makes a trigger, or "".
func Condition(definition string) string {
	beforeCall, _ := cutAt(definition, "EXECUTE")
	_, condition := cutAt(beforeCall, "WHEN")
	return condition
}

// lastName returns the last part of the qualified name that sql starts with.
func lastName(sql sqltoken.Tokens) string {
	if sql.At(0).Is("ONLY") {
		sql = sql[1:]
	}
	for sql.At(1).Is(".") {
		sql = sql[2:]
	}
	return sql.At(0).Name()
}
