package sqlite

import (
	"fmt"
	"slices"
	"strings"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/change"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

var controlTypes = map[change.Kind]string{change.Integer: "INTEGER", change.Real: "REAL", change.Text: "TEXT", change.Blob: "BLOB"}

func (db *database) CreateControl(table engine.ControlTable) error {
	if !dbschema.HasPrefix(table.Name, dbschema.Prefix) {
		return db.errorf("the agent's table %s needs a name that starts with %s", table.Name, dbschema.Prefix)
	}
	location := "main."
	if table.Temporary {
		location = "temp."
	}
	err := db.conn.Run("CREATE TABLE IF NOT EXISTS " + location + syntax.Quote(table.Name) + controlDefinition(table))
	if err != nil || len(table.Index) == 0 {
		return err
	}
	return db.conn.Run(fmt.Sprintf("CREATE INDEX IF NOT EXISTS %s%s ON %s (%s)",
		location, syntax.Quote(table.Name+"_index"), syntax.Quote(table.Name), syntax.Commas(lists.Map(table.Index, syntax.Column))))
}

func controlDefinition(table engine.ControlTable) string {
	parts := lists.Map(table.Columns, func(c engine.ControlColumn) string {
		return strings.TrimSpace(syntax.Quote(c.Name) + " " + controlTypes[c.Kind])
	})
	if len(table.Key) == 0 {
		return " (" + syntax.Commas(parts) + ")"
	}
	definition := " (" + syntax.Commas(parts) + ", PRIMARY KEY (" + syntax.Commas(lists.Map(table.Key, syntax.Quote)) + "))"
	isRowid := len(table.Key) == 1 && slices.Contains(table.Columns, engine.ControlColumn{Name: table.Key[0], Kind: change.Integer})
	if isRowid || table.Large {
		return definition
	}
	return definition + " WITHOUT ROWID"
}

func (db *database) HasControl(name string) (bool, error) {
	row, err := db.conn.First(`SELECT 1 FROM main.sqlite_master WHERE type = 'table' AND name = ?1 COLLATE NOCASE
		UNION ALL SELECT 1 FROM temp.sqlite_master WHERE type = 'table' AND name = ?1 COLLATE NOCASE`, change.String(name))
	return row != nil, err
}

func (db *database) Exec(sql string, args ...change.Value) (int64, error) {
	switch start := strings.TrimSpace(sql); {
	case dbschema.HasPrefix(start, "CREATE") || dbschema.HasPrefix(start, "DROP") || dbschema.HasPrefix(start, "ALTER"):
		db.ddl.invalidate()
	case len(db.scratch.lookups)+len(db.scratch.children) > 0 && !strings.Contains(catalog.Fold(sql), dbschema.Prefix):
		db.scratch.markIndexesPartial()
	}
	return db.conn.Exec(sql, args...)
}

func (db *database) Query(sql string, args []change.Value, each func(change.Row) error) error {
	return db.conn.Query(sql, args, each)
}

func (db *database) Upsert(table engine.ControlTable, update []string, rows ...change.Row) (int64, error) {
	return db.Exec(table.OnConflictSQL(update, len(rows)), slices.Concat(rows...)...)
}

func (db *database) QueryPage(sql string, args []change.Value, page engine.Page, each func(change.Row) error) error {
	return db.Query(page.LimitSQL(sql), args, each)
}
