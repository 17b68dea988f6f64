package capturesql

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// While capture is suspended, a table has a placeholder trigger that does nothing. It lists the columns after UPDATE OF, where
// SQLite rewrites a renamed column and does not refuse to drop one. The text is its name's suffix in users' files.
const placeholderSuffix = "witness"

// SuspendSQL returns the statements that put a placeholder in the place of the capture triggers, on the tables that it picks.
func SuspendSQL(ps *dbschema.Schema, tables []*catalog.Table, picks func(currentName string) bool) (statements []string) {
	for _, table := range tables {
		name, columns := CurrentNames(ps, table)
		placeholder := triggerPrefixOf(table) + placeholderSuffix
		if columns == nil || !picks(name) || ps.NameTaken(dbschema.KindTrigger, placeholder) {
			continue
		}
		triggers := lists.Filter(ps.Triggers[catalog.Fold(name)], IsTrigger)
		statements = append(statements, lists.Map(triggers, (*dbschema.Object).DropSQL)...)
		statements = append(statements, fmt.Sprintf("CREATE TRIGGER %s AFTER UPDATE OF %s ON %s WHEN 0 BEGIN SELECT 0; END",
			placeholder, syntax.Commas(lists.Map(columns, syntax.Quote)), syntax.Quote(name)))
	}
	return statements
}
