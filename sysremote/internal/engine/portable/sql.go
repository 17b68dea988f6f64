package portable

import (
	"strings"

	"example.org/dbremote/sysremote/internal/sqltoken"
)

// Quote returns a name as standard SQL writes it.
func Quote(name string) string { return sqltoken.QuoteName(name) }

// List returns names in parentheses, as standard SQL writes them.
func List(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = Quote(name)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}

// Names returns the names of the index's columns.
func (x Index) Names() []string {
	names := make([]string, len(x.Columns))
	for i, term := range x.Columns {
		names[i] = term.Name
	}
	return names
}

// SQL returns the statement that makes the index. Without a name, the database picks one.
func (x Index) SQL(quotedTable string) string {
	sql := "CREATE INDEX "
	if x.Unique {
		sql = "CREATE UNIQUE INDEX "
	}
	if x.Name != "" {
		sql += Quote(x.Name) + " "
	}
	terms := make([]string, len(x.Columns))
	for i, term := range x.Columns {
		if terms[i] = Quote(term.Name); term.Descending {
			terms[i] += " DESC"
		}
	}
	return sql + "ON " + quotedTable + " (" + strings.Join(terms, ", ") + ")"
}

// SQL returns the key as a table's constraint.
func (k ForeignKey) SQL(quotedParent string) string {
	sql := "FOREIGN KEY " + List(k.Columns) + " REFERENCES " + quotedParent + " " + List(k.References) +
		action("UPDATE", k.OnUpdate) + action("DELETE", k.OnDelete)
	if k.Deferred {
		sql += " DEFERRABLE INITIALLY DEFERRED"
	}
	return sql
}

func action(event, what string) string {
	switch what {
	case "CASCADE", "RESTRICT", "SET NULL", "SET DEFAULT":
		return " ON " + event + " " + what
	}
	return ""
}
