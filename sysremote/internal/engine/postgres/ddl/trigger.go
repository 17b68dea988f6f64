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
