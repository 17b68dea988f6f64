package capturesql

import (
	"fmt"

	"example.org/dbremote/sysremote/internal/catalog"
	"example.org/dbremote/sysremote/internal/engine"
	"example.org/dbremote/sysremote/internal/engine/sqlite/dbschema"
	"example.org/dbremote/sysremote/internal/engine/sqlite/lists"
	"example.org/dbremote/sysremote/internal/engine/sqlite/syntax"
)

// A rebuild drops a table's triggers, and with them the trace of its renames. So each captured table also has a name list:
// a trigger on a view of the agent's, which never fires, and names the table and its columns in a WITH clause that nothing uses.
//
// SQLite rewrites those names with every RENAME, but does not mind if they name nothing, so the list is in no statement's way.
// The columns are the ORDER BY of a compound query, because only there does SQLite go on past one that has been dropped.
const nameListPrefix = dbschema.Prefix + "names_"

func isNameList(o *dbschema.Object) bool {
	return o.Kind == dbschema.KindTrigger && dbschema.HasPrefix(o.Name, nameListPrefix)
}

func nameListOf(table *catalog.Table) engine.Object {
	name := fmt.Sprint(nameListPrefix, table.ID)
	columns := lists.Map(table.Columns, func(c catalog.Column) string { return "r." + syntax.Quote(c.Name) })
	sql := fmt.Sprintf("CREATE TRIGGER %s INSTEAD OF UPDATE OF %[1]s ON %s WHEN 0 BEGIN "+
		"SELECT (WITH sysremoteunused AS (SELECT * FROM %[3]s AS r UNION ALL SELECT * FROM %[3]s AS r ORDER BY %s) SELECT 0); END",
		name, commitView, syntax.Quote(table.Name), syntax.Commas(columns))
	return engine.Object{Kind: dbschema.KindTrigger, Name: name, SQL: sql}
}

// RenewNameLists returns the statements that leave each of these tables with a list of its present names, and no other.
func RenewNameLists(ps *dbschema.Schema, tables []*catalog.Table) (statements []string) {
	missing := map[string]bool{}
	var wanted []string
	for _, table := range tables {
		if ps.Find(table.Name).Kind == dbschema.KindTable {
			sql := nameListOf(table).SQL
			wanted, missing[sql] = append(wanted, sql), true
		}
	}
	for _, o := range lists.Filter(ps.Triggers[commitView], isNameList) {
		if !missing[o.SQL] {
			statements = append(statements, o.DropSQL())
		}
		delete(missing, o.SQL)
	}
	return append(statements, lists.Filter(wanted, func(sql string) bool { return missing[sql] })...)
}

// listedNames is CurrentNames by a table's name list. The table that has the name may have been made anew since, or be gone.
func listedNames(ps *dbschema.Schema, table *catalog.Table) (name string, columns []string) {
	for _, o := range ps.Triggers[commitView] {
		if o.Name != fmt.Sprint(nameListPrefix, table.ID) {
			continue
		}
		tokens := syntax.Scan(o.SQL)
		for i, t := range tokens {
			if t.Is("FROM") {
				name = tokens.At(i + 1).Name()
			} else if t.Is(".") {
				columns = append(columns, tokens.At(i+1).Name())
			}
		}
		if len(columns) == len(table.Columns) {
			return name, withoutDropped(table, columns)
		}
	}
	return table.Name, nil
}

// traceRebuilt gives the drift of a table without capture triggers what its name list says.
func traceRebuilt(ps *dbschema.Schema, d *engine.Drift) error {
	name, columns := listedNames(ps, d.Table)
	s, err := ps.Table(name)
	if err != nil {
		return err
	}
	if s == nil || catalog.SameName(name, d.Table.Name) {
		// If no table has the listed name, the rebuild has begun by renaming the table.
		if d.Now != nil {
			engine.Trace(d.Table, d.Now, columns)
		}
		return nil
	}
	if d.Now != nil {
		engine.Trace(d.Table, d.Now, nil)
	}
	if d.Renamed, err = ps.Describe(s); err == nil {
		engine.Trace(d.Table, d.Renamed, columns)
	}
	return err
}
