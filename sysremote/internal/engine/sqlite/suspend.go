package sqlite

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// While capture is suspended, a table has a placeholder trigger that does nothing. It lists the columns after UPDATE OF, where
// SQLite rewrites a renamed column and does not refuse to drop one. The text is its name's suffix in users' files.
const placeholderSuffix = "witness"

func (c *capture) Suspend() error {
	for _, table := range c.tables {
		if err := c.db.auditor.verify(table.ID); err != nil {
			return err
		}
	}
	return c.suspend(func(string) bool { return true })
}

// suspend replaces the capture triggers with a placeholder on the tables that it picks by their current names.
func (c *capture) suspend(picks func(table string) bool) error {
	ps, err := c.db.loadSchema()
	if err != nil {
		return err
	}
	var statements []string
	for _, table := range c.tables {
		name, columns := ps.currentNames(table)
		placeholder := triggerPrefixOf(table) + placeholderSuffix
		if columns == nil || !picks(name) || ps.nameTaken(kindTrigger, placeholder) {
			continue
		}
		triggers := filtered(ps.triggers[catalog.Fold(name)], isCaptureTrigger)
		statements = append(statements, mapped(triggers, (*schemaObject).dropSQL)...)
		statements = append(statements, fmt.Sprintf("CREATE TRIGGER %s AFTER UPDATE OF %s ON %s WHEN 0 BEGIN SELECT 0; END",
			placeholder, commas(mapped(columns, syntax.Quote)), syntax.Quote(name)))
	}
	return c.db.ddl.run(statements...)
}
